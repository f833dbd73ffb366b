"""Divide a study into tasks, run one shard of them, and merge the shards' outputs.

A task is the fits of one or a few groups, an analysis of all groups, or one chunk of a recovery. Each has its own
random numbers, so no result depends on how the tasks are assigned to shards.

``python -m catmodels.studies.work SHARD_DIRECTORY INDEX`` runs one shard.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from hashlib import file_digest, sha256
from itertools import batched
from pathlib import Path
from typing import Any

import pandas as pd

from catmodels.analysis.batching import create_batch
from catmodels.analysis.encoding import from_json_value, to_json_records, to_json_value
from catmodels.analysis.fit import FitJob, fit
from catmodels.analysis.fitted import GroupFit
from catmodels.analysis.model_settings import parse_setting_value
from catmodels.analysis.model_specs import ModelSpec, parse_model_specs
from catmodels.analysis.results import FitOptions, Result
from catmodels.analysis.saved import get_package_versions
from catmodels.exceptions import FitError, InputError
from catmodels.fitting.estimate import solve_problem
from catmodels.inference.recovery import Recovery, RecoverySimulation, recover
from catmodels.io.atomic import write_atomically
from catmodels.models.base import Model
from catmodels.observations.options import DataOptions
from catmodels.report.signatures import get_defaults
from catmodels.studies.analysis_requests import AnalysisRequest, list_requests
from catmodels.studies.config import RecoverySection, StudyConfig

CONFIG_FILE_NAME = "config.json"
# Without analyses, groups are fitted in batches, which is faster: in at most this many, if their size allows it.
TARGET_BATCH_COUNT = 64
MAX_BATCH_SIZE = 32
# In the table of fits, an empty cell in these columns is "" and not NaN.
TEXT_COLUMNS = ["problem", "strategy", "best", "evidence", "trade_off", "interval_method"]

# Lists of JSON values by name. The lists of all tasks are concatenated.
type TaskOutput = dict[str, list[Any]]


@contextmanager
def prefix_errors(location: str) -> Iterator[None]:
    """Prefix the message of an InputError in the block with a file name or a key."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


def get_shard_path(shard_directory: Path, shard_index: int) -> Path:
    return shard_directory / f"shard_{shard_index}.json"


def _encode_tables(tables: Mapping[str, pd.DataFrame]) -> TaskOutput:
    return {name: to_json_records(table) for name, table in tables.items()}


def _decode_table(records: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Return the records as a table, in which a column of integers stays one even if some of its cells are empty."""
    table = pd.DataFrame(records)
    for name in table.columns[table.isna().any() & table.notna().any()]:
        if all(type(record.get(name)) is int or pd.isna(record.get(name)) for record in records):
            table[name] = table[name].astype("Int64")
    return table


class Study:
    """A study's tasks. The constructor reads the data and validates `config` against them; an error names its key."""

    def __init__(self, config: StudyConfig) -> None:
        self.config = config
        with prefix_errors("models"):
            specs = parse_model_specs(config.models)
        with prefix_errors("fit"):
            values = get_defaults(fit) | config.fit.model_dump(exclude_defaults=True)
            fit_options = FitOptions(
                tuple(values["share"]), values["objective"], values["starts"], values["learners"], config.seed
            )
        with prefix_errors("data"):
            self.job = FitJob(specs, config.data.files, DataOptions(**config.data.get_options()), fit_options)
        self.inputs = list(self.job.dataset.inputs)
        self.requests = list_requests(config.analyses)
        for request in self.requests:
            with prefix_errors(f"analyses.{request.key}"):
                request.check_preconditions(self.job)
        self.tasks: list[Callable[[], TaskOutput]] = [
            *(partial(self._analyze_groups, groups) for groups in self._partition_groups()),
            *(partial(self._analyze_all_groups, request) for request in self._select_requests("all_groups")),
        ]
        if config.analyses.recovery:
            with prefix_errors("analyses.recovery"):
                simulation = self._create_recovery(specs, config.analyses.recovery)
            self.inputs += simulation.inputs
            self.tasks += [partial(self._run_recovery_chunk, simulation, chunk) for chunk in simulation.chunks]

    @property
    def shard_count(self) -> int:
        return min(self.config.shards, len(self.tasks))

    def _select_requests(self, scope: str) -> list[AnalysisRequest]:
        return [request for request in self.requests if request.analysis.scope == scope]

    def _partition_groups(self) -> list[Sequence[int]]:
        """Return the groups of each fitting task."""
        groups = range(self.job.dataset.group_count)
        if self.config.fit.share:
            return [groups]
        if self._select_requests("group"):
            return [[group] for group in groups]
        batch_size = min(len(groups) // TARGET_BATCH_COUNT + 1, MAX_BATCH_SIZE)
        return list(batched(groups, batch_size, strict=False))

    def _create_recovery(self, specs: Sequence[ModelSpec], section: RecoverySection) -> RecoverySimulation:
        options = {"datasets": get_defaults(recover)["datasets"], **section.get_options()}
        options |= self.config.fit.model_dump(include={"starts", "learners"}, exclude_defaults=True)
        options["draw"] = {name: parse_setting_value(text) for name, text in section.draw.items()}
        return RecoverySimulation(specs, section.files, seed=self.config.seed, **options)

    def compute_digest(self) -> str:
        """Return a hash of the configuration, the data and the software. A change to any invalidates the shards."""
        digest = sha256(json.dumps([self.config.model_dump(), get_package_versions()]).encode())
        for name in self.inputs:
            with Path(name).open("rb") as file:
                digest.update(os.fsencode(name) + file_digest(file, "sha256").digest())
        return f"v{digest.hexdigest()[:16]}"

    def create_shard_directory(self, parent: Path) -> Path:
        """Write the configuration for the shards into a directory that is named by the digest, and return that."""
        directory = parent / self.compute_digest()
        with write_atomically(directory / CONFIG_FILE_NAME) as temporary:
            temporary.write_text(json.dumps(self.config.model_dump()), encoding="utf-8")
        return directory

    def _analyze_groups(self, groups: Sequence[int]) -> TaskOutput:
        job = self.job
        result = Result(job.dataset, job.data_summary, job.models, job.fit(groups), job.settings)
        fitted_names = {group_fit.name for group_fit in result.fits if group_fit.fit}
        tables: dict[str, pd.DataFrame] = {}
        for request in self._select_requests("group"):
            if fitted_names and fitted_names.issuperset(request.model_names):
                result, new_tables = request.run(result, quiet=True)
                tables |= new_tables
        group_fits = [
            [item.name, item.group, to_json_value(item.fit.model) if item.fit else None, item.error_message]
            for item in result.fits
        ]
        return {"group_fits": group_fits, **_encode_tables({"fits": result.table, **tables})}

    def _analyze_all_groups(self, request: AnalysisRequest) -> TaskOutput:
        result = self.job.create_result(self.job.fit(range(self.job.dataset.group_count)))
        analyzed, tables = request.run(result)
        new_columns = analyzed.table.drop(columns=result.table.columns)
        return _encode_tables({f"{request.key}_columns": new_columns, **tables})

    @staticmethod
    def _run_recovery_chunk(simulation: RecoverySimulation, chunk: tuple[str, int]) -> TaskOutput:
        recovery = simulation.run(*chunk)
        return _encode_tables({"estimates": recovery.estimates, "scores": recovery.scores})

    def run_shard(self, shard_directory: Path, shard_index: int) -> None:
        outputs = [task() for task in self.tasks[shard_index :: self.shard_count]]
        with write_atomically(get_shard_path(shard_directory, shard_index)) as temporary:
            temporary.write_text(json.dumps(outputs), encoding="utf-8")

    def _read_task_outputs(self, shard_directory: Path) -> TaskOutput:
        """Return the outputs of all tasks, concatenated in the order of the tasks."""
        paths = (get_shard_path(shard_directory, index) for index in range(self.shard_count))
        shards = [json.loads(path.read_bytes(), object_hook=from_json_value) for path in paths]
        outputs: TaskOutput = {}
        for task_index in range(len(self.tasks)):
            index_in_shard, shard_index = divmod(task_index, self.shard_count)
            for name, entries in shards[shard_index][index_in_shard].items():
                outputs.setdefault(name, []).extend(entries)
        return outputs

    def merge_shards(self, shard_directory: Path) -> tuple[Result, dict[str, pd.DataFrame]]:
        """Return the study's result, and the tables of its analyses by name."""
        outputs = self._read_task_outputs(shard_directory)
        result = self.job.create_result([self._restore_fit(*entry) for entry in outputs.pop("group_fits")])
        tables = {name: _decode_table(records) for name, records in outputs.items()}
        # A restored fit has no free parameters, so the table comes from the shards.
        fits = tables.pop("fits")
        for name in fits.columns.intersection(TEXT_COLUMNS):
            fits[name] = fits[name].astype("str").fillna("")
        result.table = fits[[name for name in result.table if name in fits]]
        new_columns = [fits.drop(columns=result.table.columns)]
        new_columns += [tables.pop(f"{request.key}_columns") for request in self._select_requests("all_groups")]
        study_settings = self.config.model_dump(exclude_defaults=True)
        result = result.with_columns(pd.concat(new_columns, axis=1), study=study_settings)
        for request in self._select_requests("scores"):
            result, new_tables = request.run(result)
            tables |= new_tables
        if self.config.analyses.recovery:
            recovery = Recovery(tables.pop("estimates"), tables.pop("scores"))
            tables |= recovery.tables
        return result, tables

    def _restore_fit(self, name: str, group: int, model: Model | None, error_message: str) -> GroupFit:
        """Evaluate a shard's fitted model again at its values, for the predictions and the plots."""
        if model is None:
            return GroupFit(name, group, error_message=error_message)
        conditions = self.job.builders[name].build_conditions(group)
        fit_problem = create_batch([group], {group: conditions}).build_problem(model, self.job.settings.objective)
        return GroupFit(name, group, conditions, solve_problem(fit_problem, seed=self.config.seed)[0])


def main(shard_directory: Path, shard_index: int) -> None:
    """Run one shard. Bad input gives one message, which `catmodels study` quotes from the shard's log."""
    try:
        study = Study(StudyConfig.model_validate_json((shard_directory / CONFIG_FILE_NAME).read_bytes()))
        if study.compute_digest() != shard_directory.name:
            raise InputError("The data or the software have changed since the study began; run it again.")
        study.run_shard(shard_directory, shard_index)
    except (InputError, FitError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))

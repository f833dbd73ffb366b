"""Run the models through the command line and a study, on all cores and with start-up, against a script.

The script takes 8 starts where catmodels takes 32 or more. The learning models have no script. Deterministic RULEX is
left out, as in static_sweep.py.
"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import catmodels as cm
from benchmarks.commands import run_python
from benchmarks.designs import DesignSize, ModelCase
from benchmarks.equations import EQUATIONS
from benchmarks.harness import CORES, TimingRow, is_case_selected, limit_threads, measure_best_times, report_times
from benchmarks.learner_sweep import FITTED_SPECS, MODELS, get_items

SMALL = DesignSize(19, 11, 3)
LARGE = DesignSize(5003, 1999, 6, 3, 2, 1)


def format_spec(name: str, settings: dict) -> str:
    """Return the command-line specification of the model `name` with `settings`."""
    plain_values = {key: ",".join(map(str, np.ravel(value))) for key, value in settings.items() if key != "rules"}
    parts = [name, *(f"{key}={text}" for key, text in plain_values.items())]
    if "rules" in settings:
        parts.append("max_rules=6")
    return ":".join(parts)


def create_script_job(case: ModelCase, values: dict, participant_count: int = 0) -> dict:
    """Return the JOBS argument of equation_script.py for one model."""
    rules = None if case.rules is None else case.rules.tolist()
    plain_values = {key: value.tolist() for key, value in values.items()}
    return {
        case.name: {
            "values": plain_values,
            "geometry": case.size[4:6],
            "rules": rules,
            "participant_count": participant_count,
        }
    }


def build_count_table(case: ModelCase, participant_count: int) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return a table of simulated counts with a `replicate` for each participant, and its count columns by response.

    The script fits pooled counts. Under --by participant a mixture would keep each group to one observer type.
    """
    counts = case.simulate_counts(participant_count).reshape(-1, 2)
    table = pd.concat([case.build_item_table().assign(replicate=replicate) for replicate in range(participant_count)])
    names = ("old", "new") if case.name == "recognition" else ("C0", "C1")
    return table.assign(n_0=counts[:, 0], n_1=counts[:, 1]), dict(zip(names, ("n_0", "n_1"), strict=True))


def time_command(
    case_name: str, interface: str, size: str, arguments: list, script_arguments: list | None = None
) -> list[TimingRow]:
    """Time one catmodels command once and, if there are `script_arguments`, the peer script."""
    calls = {"catmodels": partial(run_python, "-m", "catmodels", *arguments)}
    if script_arguments:
        calls["pandas and SciPy script"] = partial(run_python, "-m", "benchmarks.equation_script", *script_arguments)
    times = measure_best_times(calls, round_count=1)
    return report_times(case_name, interface, size, times.pop("catmodels"), times)


def compare_static_model(name: str, task: str, size: DesignSize, participant_count: int, path: Path) -> list[TimingRow]:
    """Time the command `task` for a model without learning."""
    case = ModelCase(name, size._replace(probe_count=3001) if name == "gcm-augmented" and size == LARGE else size)
    values = case.draw_values()
    table = case.build_item_table()
    extra_options = ["--participants", participant_count] * (task == "simulate")
    settings = case.settings | values
    if task == "fit":
        table, columns = build_count_table(case, participant_count)
        extra_options = ["--by", "replicate", "--counts", ",".join(map("=".join, columns.items()))]
        settings = case.settings | ({"bias": "free"} if name == "guess" else {})
    table.to_csv(path, index=False)
    options = [
        "--dims",
        ",".join(table.filter(regex=r"^d\d")),
        "--category",
        "label",
        "--format",
        "csv",
        *extra_options,
    ]
    options += ["--memory", "final"]
    script_arguments = [task, path, json.dumps(create_script_job(case, values, participant_count))]
    size_text = f"{case.size}" + f", {participant_count} people" * bool(participant_count)
    return time_command(
        f"{name} {task}",
        "command line",
        size_text,
        [task, format_spec(name, settings), path, *options],
        script_arguments,
    )


def time_learner(name: str, path: Path) -> Iterator[TimingRow]:
    """Time the commands predict, simulate and fit for a learner, without a peer."""
    model = MODELS[name]
    items, options = get_items(name)
    model_spec = format_spec(
        name, {key: value for key in model.get_declarations() if (value := getattr(model, key)) is not None}
    )
    columns = ["--dims", ",".join(options["dims"]), "--category", "label", "--format", "csv"]
    items.to_csv(path, index=False)
    for task, size, extra_options in (
        ("predict", "23 blocks", []),
        ("simulate", "1000 people x 23 blocks", ["--participants", 1000]),
    ):
        yield from time_command(
            f"{name} {task}", "command line", size, [task, model_spec, path, *columns, "--blocks", 23, *extra_options]
        )
    cm.simulate(model, items, blocks=23, participants=4, **options).to_csv(path, index=False)
    fit_spec = f"{name}:lapse=0" if name in FITTED_SPECS else name
    fit_arguments = ["fit", fit_spec, path, *columns, "--response", "response", "--by", "participant"]
    yield from time_command(f"{name} fit", "command line", "4 people x 23 blocks", fit_arguments)


def compare_study(directory: Path, participant_count: int) -> list[TimingRow]:
    """Time a study of all categorization models in EQUATIONS. The study writes a report, and the script does not."""
    cases = [ModelCase(name, SMALL) for name in EQUATIONS if name != "recognition"]
    table, columns = build_count_table(ModelCase("rulex", SMALL), participant_count)
    table.to_csv(directory / "counts.csv", index=False)
    data = {"files": "counts.csv", "dims": "d0,d1,d2", "category": "label", "counts": columns, "by": "replicate"}
    config = {"data": data | {"memory": "final"}, "models": [format_spec(case.name, case.settings) for case in cases]}
    (directory / "study.yaml").write_text(json.dumps(config))
    jobs = {
        name: script_job for case in cases for name, script_job in create_script_job(case, case.draw_values()).items()
    }
    script_arguments = ["fit", directory / "counts.csv", json.dumps(jobs)]
    return time_command(
        "a study of 14 models",
        "workflow",
        f"{participant_count} people",
        ["study", directory / "study.yaml"],
        script_arguments,
    )


def run_suite() -> Iterator[TimingRow]:
    tasks = [("predict", LARGE, 0), ("fit", SMALL, 1), ("fit", SMALL, 61), ("simulate", SMALL, 10_000)]
    with limit_threads(len(CORES)), TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        for name in EQUATIONS:
            for task, size, participant_count in tasks:
                if is_case_selected(f"{name} {task}"):
                    yield from compare_static_model(name, task, size, participant_count, path)
        for name in filter(is_case_selected, MODELS):
            yield from time_learner(name, path)
        if is_case_selected("study"):
            for participant_count in (1, 61):
                yield from compare_study(Path(directory), participant_count)

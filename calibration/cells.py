"""The cells of the suite, each of which is one analysis of one model on one design, and their sample sizes."""

import hashlib
import json
import time
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import catmodels as cm
from calibration import criteria, group_analyses, model_analyses
from calibration.generators import GENERATORS
from calibration.scoring import RefusalError
from catmodels.io.atomic import write_atomically
from catmodels.models import REGISTRY

COSTS_PATH = Path(__file__).with_name("costs.csv")  # a run writes its own costs.csv, which can replace this one
MAX_CELL_CPU_SECONDS = 60  # a cell stays below its analysis's min_sample_size rather than exceed this
CELL_KEYS = ["analysis", "model", "design"]


class Analysis(NamedTuple):
    """A measurement. A cell's sample size is what `cpu_seconds` allows, between the two limits."""

    measure: Callable
    cpu_seconds: float
    min_sample_size: int
    max_sample_size: int
    case: tuple[str, str] | None = None  # the only model and design, if it does not run for every model


GCM_CASE = ("gcm", "five-four")
EBRW_CASE = ("ebrw", "five-four")
ANALYSES = {
    "optimum": Analysis(model_analyses.measure_optimum_gap, 8, 3, 100),
    "intervals": Analysis(model_analyses.measure_coverage, 30, 3, 600),
    "test": Analysis(model_analyses.measure_test_size, 15, 3, 600),
    "recovery": Analysis(model_analyses.measure_recovery, 6, 3, 300),
    "pooled-intervals": Analysis(group_analyses.measure_pooled_coverage, 60, 3, 600, GCM_CASE),
    "pooled-test": Analysis(group_analyses.measure_pooled_test_size, 40, 3, 600, GCM_CASE),
    "all-groups-test": Analysis(group_analyses.measure_group_test_size, 60, 3, 600, GCM_CASE),
    "shared-intervals": Analysis(group_analyses.measure_shared_coverage, 60, 3, 600, GCM_CASE),
    "shared-test": Analysis(group_analyses.measure_shared_test_size, 60, 3, 600, GCM_CASE),
    "shared-recovery": Analysis(group_analyses.measure_shared_recovery, 15, 3, 60, GCM_CASE),
    "rt-intervals": Analysis(group_analyses.measure_time_coverage, 60, 3, 600, EBRW_CASE),
    "rt-test": Analysis(group_analyses.measure_time_test_size, 60, 3, 600, EBRW_CASE),
    "frequencies": Analysis(group_analyses.measure_exceedance, 30, 3, 300, GCM_CASE),
    "cross-validation": Analysis(group_analyses.measure_cross_validation, 15, 60, 240, ("linear", "accurate")),
}
POOLED_STATISTICS = {  # by analysis, the start of the statistic's name and its criterion
    "optimum": ("reaches the optimum", criteria.OPTIMUM_RATE),
    "test": ("size of the test", criteria.TEST_SIZE),
    "recovery": ("wrong model with strong evidence", criteria.STRONG_ERROR_RATE),
}


class Cell(NamedTuple):
    analysis: str
    model: str
    design: str
    sample_size: int
    seed: int = 0

    @property
    def key(self):
        return self.analysis, self.model, self.design


def list_design_names(model_name):
    """Return a discrete design and, if the model accepts one, a continuous design."""
    if REGISTRY[model_name].capabilities.requires_binary_features:
        return ["five-four"]
    return ["five-four", "continuous-small" if GENERATORS[model_name].is_costly else "continuous"]


@cache
def read_unit_costs():
    """Return the recorded CPU seconds for one participant or experiment, by a cell's key."""
    return pd.read_csv(COSTS_PATH, index_col=CELL_KEYS).unit_cpu_seconds.to_dict()


def estimate_cpu_seconds(cell):
    return cell.sample_size * read_unit_costs().get(cell.key, 0)


def compute_sample_size(analysis, unit_cost):
    """Return the sample size at a scale of 1. Without a recorded `unit_cost` it is the analysis's minimum."""
    if unit_cost is None:
        return analysis.min_sample_size
    min_size = min(analysis.min_sample_size, MAX_CELL_CPU_SECONDS // unit_cost)
    return np.clip(analysis.cpu_seconds / unit_cost, min_size, analysis.max_sample_size)


def list_cells(scale=1, seed=0):
    """Return every cell, with its sample size multiplied by `scale`."""
    model_cases = [(name, design_name) for name in REGISTRY for design_name in list_design_names(name)]
    cells = []
    for name, analysis in ANALYSES.items():
        for case in [analysis.case] if analysis.case else model_cases:
            sample_size = scale * compute_sample_size(analysis, read_unit_costs().get((name, *case)))
            cells.append(Cell(name, *case, max(round(sample_size), 1), seed))
    return cells


def run_cell(cell):
    """Return the cell's rows. An exception becomes a failed row, so that the other cells still run."""
    rng = np.random.default_rng([cell.seed, *" ".join(cell.key).encode()])
    start_time = time.process_time()
    try:
        rows = ANALYSES[cell.analysis].measure(cell.model, cell.design, cell.sample_size, rng)
    except RefusalError as error:
        rows = [criteria.create_refused_row("every statistic", str(error))]
    except Exception as error:
        traceback.print_exc()
        rows = [criteria.create_error_row(f"{type(error).__name__}: {error}")]
    cost = {"unit_cpu_seconds": (time.process_time() - start_time) / cell.sample_size}
    return [dict(zip(CELL_KEYS, cell.key, strict=True)) | row | cost for row in rows]


def pool_rows(rows):
    """Return, for each of POOLED_STATISTICS, a row for all models together, which has far more power than any one.

    The participants are independent, and unequal rates among the cells make the binomial interval conservative.
    """
    pooled_rows = []
    for analysis, (statistic, criterion) in POOLED_STATISTICS.items():
        selected = [
            row
            for row in rows
            if row["analysis"] == analysis and row["statistic"].startswith(statistic) and "event_count" in row
        ]
        if len(selected) > 1:
            outcomes = np.concatenate([np.arange(row["sample_size"]) < row["event_count"] for row in selected])
            key = {"analysis": analysis, "model": "all", "design": "all"}
            pooled_rows.append(key | criteria.create_row(statistic, outcomes, criterion))
    return pooled_rows


def compute_source_digest():
    """Return a hash of the code of the library, with its compiled core, and of this suite."""
    digest = hashlib.sha256()
    for directory in (Path(cm.__file__).parent, Path(__file__).parent):
        for path in sorted(path for path in directory.rglob("*") if path.suffix in (".py", ".so", ".pyd")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def run_cached_cell(cell, cache_directory):
    """Return the cell's rows from `cache_directory`, or else compute them and, unless they are an error, store them."""
    path = cache_directory / f"{'_'.join(map(str, cell))}.json"
    if path.exists():
        return json.loads(path.read_text())
    rows = run_cell(cell)
    if rows[0]["statistic"] != "error":
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(json.dumps(rows))
    return rows

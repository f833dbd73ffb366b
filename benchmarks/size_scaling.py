"""Time and peak memory beyond the inputs, at a usual size and at ten times that size, each in a new process."""

import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import catmodels as cm
from benchmarks.commands import GRID, rng, simulate_participants

COLUMNS = {"dims": ["d1", "d2"], "category": "category", "memory": "final"}


def prepare_similarity(exemplar_count: int, probe_count: int = 5000) -> Callable[[], Any]:
    probes = rng.random((probe_count, 8))
    exemplars = rng.random((exemplar_count, 8))
    return partial(
        cm.summed_similarity, probes, exemplars, np.arange(exemplar_count) % 2, sensitivity=3, metric="euclidean"
    )


def prepare_alcove(learner_count: int = 10_000, trial_count: int = 1000) -> Callable[[], Any]:
    phases = [cm.Blocks(trial_count // 10), cm.Transfer()]
    training = cm.Training(rng.random((10, 3)), np.arange(10) % 2, phases, learners=learner_count)
    return cm.ALCOVE(sensitivity=3, phi=2, learning_rate=0.05, attention_rate=0.01, pooled=True).on(training).predict


def prepare_fit(models: str, stimuli: np.ndarray | None, participant_count: int, trial_count: int) -> Callable[[], Any]:
    return partial(
        cm.fit,
        models,
        simulate_participants(stimuli, participant_count, trial_count),
        response="response",
        by="participant",
        **COLUMNS,
    )


def prepare_simulation(participant_count: int) -> Callable[[], Any]:
    model = cm.GCM(sensitivity=2, gamma=1, attention=0.5)
    return partial(cm.simulate, model, simulate_participants(GRID, 1, 320), participants=participant_count, **COLUMNS)


def prepare_bootstrap(resample_count: int) -> Callable[[], Any]:
    return partial(cm.intervals, prepare_fit("gcm:lapse=0", GRID, 20, 320)(), "bootstrap", resamples=resample_count)


# By case: the usual size, and a function from a size to the call that is measured.
CASES = {
    "summed similarity: exemplars, for 5,000 probes": (10_000, prepare_similarity),
    "summed similarity: probes and exemplars": (5000, lambda size: prepare_similarity(size, size)),
    "ALCOVE: learners": (10_000, prepare_alcove),
    "ALCOVE: trials": (1000, lambda size: prepare_alcove(trial_count=size)),
    "GCM fits: people": (1000, lambda size: prepare_fit("gcm:lapse=0", GRID, size, 160)),
    "bounds: new stimuli for one person": (
        1000,
        lambda size: prepare_fit("conjunctive:lapse=0,quadratic:lapse=0", None, 1, size),
    ),
    "simulation: people": (1000, prepare_simulation),
    "bootstrap: resamples": (1000, prepare_bootstrap),
}


def read_memory_megabytes(field: str) -> float:
    """Return a memory field of /proc/self/status, in megabytes."""
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure_case(case: str, factor: int) -> dict[str, Any]:
    """Return the time and the extra peak memory of `case` at `factor` times its usual size."""
    size, prepare = CASES[case]
    call = prepare(size * factor)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    initial_megabytes = read_memory_megabytes("VmRSS")
    start_time = time.perf_counter()
    call()
    seconds = time.perf_counter() - start_time
    return {
        "case": case,
        "size": size * factor,
        "seconds": seconds,
        "extra_megabytes": read_memory_megabytes("VmHWM") - initial_megabytes,
    }


def run_suite() -> list[dict[str, Any]]:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        return [pool.submit(measure_case, case, factor).result() for case in CASES for factor in (1, 10)]

"""Whole commands on all cores, start-up included, against pandas and SciPy scripts. The data are simulated."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from io import StringIO
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks import command_peers
from benchmarks.harness import CORES, TimingRow, limit_threads, measure_best_times, report_times

GRID = np.array(list(product(range(4), repeat=2)))
# The scripts have final memory, no lapse rate, equal biases in guessing, and one conjunctive noise in common units.
SCRIPT_SETTINGS = {"guess": "bias=1", "conjunctive": "lapse=0:noise_by_dimension=false"}
rng = np.random.default_rng(0)


def simulate_participants(stimuli: np.ndarray | None, participant_count: int, trial_count: int) -> pd.DataFrame:
    """Return the trials of participants who each use a noisy linear bound. Without `stimuli`, none repeats."""
    coordinates = (
        rng.uniform(0, 3, (participant_count, trial_count, 2))
        if stimuli is None
        else rng.choice(stimuli, (participant_count, trial_count))
    )
    centered = coordinates - coordinates.mean(axis=(0, 1))
    evidence = np.einsum("ptd,pd->pt", centered, rng.uniform(0.2, 2, (participant_count, coordinates.shape[2])))
    columns = {f"d{dimension + 1}": column.ravel() for dimension, column in enumerate(coordinates.transpose(2, 0, 1))}
    return pd.DataFrame({"participant": np.arange(participant_count).repeat(trial_count), **columns}).assign(
        category=np.where(centered.sum(axis=2) > 0.1, "A", "B").ravel(),
        response=np.where(rng.random(evidence.shape) < expit(evidence), "A", "B").ravel(),
    )


def run_python(*arguments: object) -> str:
    """Run Python with `arguments`, and return its standard output."""
    # Allow bytecode caching, as in an installed package.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout


def run_fit_command(models: str, path: Path, dims: str, *extra_options: str) -> str:
    """Return the CSV output of `catmodels fit`, with the settings of the peer scripts."""
    options = f"--dims {dims} --category category --response response --by participant --memory final --format csv"
    specs = ",".join(f"{name}:{SCRIPT_SETTINGS.get(name, 'lapse=0')}" for name in models.split(","))
    return run_python("-m", "catmodels", "fit", specs, path, *options.split(), *extra_options)


def report_command(case: str, size: str, seconds: float, peer: str, peer_seconds: float) -> TimingRow:
    """Print and return the row of one command and its peer."""
    return report_times(case, "command line", size, seconds, {peer: peer_seconds})[0]


def store_output(outputs: dict[str, str], name: str, call: Callable[[], str]) -> None:
    outputs[name] = call()


def run_suite() -> Iterator[TimingRow]:
    binary_stimuli = rng.permutation(list(product([0, 1], repeat=6)))[:14]
    cases = [
        ("one small fit", "gcm", simulate_participants(GRID, 1, 320)),
        ("GCM and prototype", "gcm,prototype", simulate_participants(binary_stimuli, 60, 616)),
        ("all the bounds", "guess,unidimensional,conjunctive,linear,quadratic", simulate_participants(None, 50, 600)),
        ("read and group", "guess", simulate_participants(GRID, 2000, 500)),
        ("thousands of GCM fits", "gcm", simulate_participants(GRID, 3000, 160)),
    ]
    with limit_threads(len(CORES)), TemporaryDirectory() as directory:
        calls = {
            "catmodels": partial(run_python, "-m", "catmodels", "--help"),
            "peer": partial(run_python, "-c", "import pandas, scipy.optimize"),
        }
        times = measure_best_times(calls)
        yield report_command("--help", "", times["catmodels"], "importing pandas and SciPy", times["peer"])
        for case, models, table in cases:
            table.to_csv(path := Path(directory, "trials.csv"), index=False)
            calls = {
                "catmodels": partial(run_fit_command, models, path, ",".join(table.filter(regex=r"^d\d"))),
                "peer": partial(run_python, "-m", "benchmarks.command_peers", models, path),
            }
            outputs: dict[str, str] = {}
            timed_calls = {name: partial(store_output, outputs, name, call) for name, call in calls.items()}
            times = measure_best_times(timed_calls, round_count=1 if "thousands" in case else 3)
            losses, peer_losses = (pd.read_csv(StringIO(outputs[name])).nll for name in calls)
            np.testing.assert_array_less(losses - peer_losses, 1e-3, f"{case}: the script found a lower optimum")
            size = f"{table.participant.nunique()} x {len(table) // table.participant.nunique()} trials"
            yield report_command(case, size, times["catmodels"], "pandas and SciPy script", times["peer"])
        yield from compare_bootstrap(Path(directory, "trials.csv"))


def compare_bootstrap(path: Path) -> Iterator[TimingRow]:
    """Time bootstrap intervals. The peer refits from one start, and is timed on a sample of the refits."""
    table = simulate_participants(GRID, 60, 320)
    table.to_csv(path, index=False)
    commands = {
        str(resample_count): partial(
            run_fit_command, "gcm", path, "d1,d2", "--intervals", "bootstrap", "--resamples", str(resample_count)
        )
        for resample_count in (1000, 10_000)
    }
    times = measure_best_times(commands, round_count=2)
    refit_seconds = []
    for rows in command_peers.count_responses(table, ["d1", "d2"]):
        coordinates = rows[["d1", "d2"]].to_numpy(float)
        response_counts = rows.response_count.to_numpy()
        memory = np.abs(coordinates.T[:, :, None] - coordinates.T[:, None]), rows[["is_a", "is_b"]].to_numpy(float)
        refit = partial(command_peers.fit_gcm, *memory, response_counts=response_counts, is_gamma_free=True)
        start = refit(counts_a=rows.count_a.to_numpy()).x
        probabilities_a = (rows.count_a + 0.5) / (response_counts + 1)
        for counts_a in rng.binomial(response_counts, probabilities_a, (10, len(response_counts))):
            start_time = time.perf_counter()
            refit(counts_a=counts_a, starts=[start])
            refit_seconds.append(time.perf_counter() - start_time)
    for resample_count, command_seconds in times.items():
        peer_seconds = np.mean(refit_seconds) * 60 * int(resample_count)
        yield report_command(
            "bootstrap", f"60 x {resample_count} refits", command_seconds, "a single-start SciPy loop", peer_seconds
        )

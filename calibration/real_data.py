"""Compare default fits to real participants, over four seeds, with the best value known from far more starts.

The data are not distributed with the project. The directory needs devraj2024/trials.csv, of which the first ten
participants are used, and crossley/sub_*_data.csv, of which the 300 learning trials are.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

import catmodels as cm
from calibration.model_analyses import score_optimum_gap
from catmodels.io.table_writer import write_table
from catmodels.models import REGISTRY

SEEDS = range(4)
REFERENCE_SEED = 4
START_COUNT_FACTOR = 10


def read_devraj(directory):
    trials = pd.read_csv(directory / "devraj2024/trials.csv")
    trials = trials[trials.participant.isin(np.unique(trials.participant)[:10])]
    return trials, {"dims": [f"d{m}" for m in range(1, 7)], "category": "category", "response": "response"}


def read_crossley(directory):
    trials = pd.concat(map(pd.read_csv, sorted(directory.glob("crossley/sub_*_data.csv"))), ignore_index=True)
    trials = trials[trials.trial < 300].rename(columns={"subject": "participant"})
    trials["resp"] = trials.resp.where(trials.resp.isin(["A", "B"]))  # the other values are stray key codes
    return trials, {"dims": ["x", "y"], "category": "cat", "response": "resp"}


READERS = {"devraj": read_devraj, "crossley": read_crossley}


def count_starts(result):
    """Return the number of starts that a fit took. Each search by differential evolution has 32."""
    fit = result.fits[0].fit
    return int(fit.batch.start_counts.total[fit.dataset_index]) * (1 if fit.batch.is_smooth else 32)


def fit_participant(model_name, trials, options):
    """Return the default fit with each seed, with its CPU time and the best known -ln L."""
    start_time = time.process_time()
    results = [cm.fit(model_name, trials, seed=seed, quiet=True, **options) for seed in SEEDS]
    cpu_seconds = (time.process_time() - start_time) / len(SEEDS)
    start_counts = list(map(count_starts, results))
    starts = round(START_COUNT_FACTOR * np.mean(start_counts))
    reference = cm.fit(model_name, trials, seed=REFERENCE_SEED, starts=starts, quiet=True, **options)
    table = pd.concat([result.table for result in results], ignore_index=True)
    table = table.reindex(columns=["nll", "converged", "agreeing_start_count", "simulation_error"])
    best_nll = min(table.nll.min(), reference.table.nll[0])
    return table.assign(seed=SEEDS, starts=start_counts, cpu_seconds=cpu_seconds, best_nll=best_nll)


def measure_model(model_name, directory, output_directory):
    """Return the fits to every participant whom the model accepts. Those already in `output_directory` are reused."""
    tables = []
    for data_name, read_trials in READERS.items():
        trials, options = read_trials(directory)
        if REGISTRY[model_name].capabilities.requires_binary_features and data_name != "devraj":
            continue
        for participant, rows in trials.groupby("participant"):
            if not (path := output_directory / f"{model_name}_{data_name}_{participant}.csv").exists():
                write_table(fit_participant(model_name, rows, options), path)
            tables.append(pd.read_csv(path))
    return pd.concat(tables, ignore_index=True)


def main():
    model_names = [name for name, model in REGISTRY.items() if model.capabilities.response_names is None]
    parser = argparse.ArgumentParser(prog="python -m calibration.real_data", description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", nargs="+", choices=model_names, default=model_names, metavar="NAME")
    parser.add_argument("--out", type=Path, default=Path("results/calibration/real_data"), help="the output directory")
    arguments = parser.parse_args()
    print("| Model | Fits | At the optimum | Falsely converged | Not converged | Largest gap | Median starts |")
    print("|---" * 7 + "|")
    for name in arguments.model:
        table = measure_model(name, arguments.directory, arguments.out)
        counts = [row["event_count"] for row in score_optimum_gap(table, table.best_nll.to_numpy())]
        gap = (table.nll - table.best_nll).max()
        cells = [f"`{name}`", len(table), *counts, (~table.converged).sum(), f"{gap:.1f}", round(table.starts.median())]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()

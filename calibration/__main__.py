"""Measure the analyses of catmodels on data with a known truth. The exit status is 1 if a row fails."""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tqdm import tqdm

from calibration import cells, report
from calibration.designs import DESIGNS
from catmodels.models import REGISTRY


def parse_positive(convert, text):
    if not 0 < (value := convert(text)) < float("inf"):
        raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
    return value


def create_parser():
    parser = argparse.ArgumentParser(prog="python -m calibration", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/calibration"), help="the output directory")
    for name, choices in (("analysis", cells.ANALYSES), ("model", REGISTRY), ("design", DESIGNS)):
        parser.add_argument(f"--{name}", nargs="+", choices=list(choices), metavar="NAME", help=", ".join(choices))
    sizes = parser.add_mutually_exclusive_group()
    sizes.add_argument("--scale", type=partial(parse_positive, float), default=1, help="a factor on the sample sizes")
    sizes.add_argument("--sample-size", type=partial(parse_positive, int), help="one sample size for every cell")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the simulated participants")
    parser.add_argument("--jobs", type=partial(parse_positive, int), default=os.process_cpu_count(), help="processes")
    parser.add_argument("--list", action="store_true", help="print each cell's sample size and cost, and run nothing")
    return parser


def select_cells(arguments):
    return [
        cell._replace(sample_size=arguments.sample_size or cell.sample_size)
        for cell in cells.list_cells(arguments.scale, arguments.seed)
        if all(getattr(cell, key) in (getattr(arguments, key) or [getattr(cell, key)]) for key in cells.CELL_KEYS)
    ]


def run_cells(selected_cells, cache_directory, job_count):
    """Return the rows of the cells, in their order. The costliest start first, so that the processes end together."""
    run_cell = partial(cells.run_cached_cell, cache_directory=cache_directory)
    queue = sorted(selected_cells, key=cells.estimate_cpu_seconds, reverse=True)
    with ProcessPoolExecutor(job_count) as executor:
        results = map(run_cell, queue) if job_count == 1 else executor.map(run_cell, queue)
        rows_by_cell = dict(zip(queue, tqdm(results, "Cells", len(queue), disable=None), strict=True))
    return [row for cell in selected_cells for row in rows_by_cell[cell]]


def main(argv=None):
    parser = create_parser()
    arguments = parser.parse_args(argv)
    if not (selected_cells := select_cells(arguments)):
        parser.error("no cell has this combination of --analysis, --model and --design")
    if arguments.list:
        for cell in selected_cells:
            print(*cell.key, f"n={cell.sample_size}", f"{cells.estimate_cpu_seconds(cell):.0f} s")
        print(f"{sum(map(cells.estimate_cpu_seconds, selected_cells)) / 60:.0f} CPU minutes in all")
        return 0
    cache_directory = arguments.out / "cache" / cells.compute_source_digest()
    cache_directory.mkdir(parents=True, exist_ok=True)
    rows = run_cells(selected_cells, cache_directory, arguments.jobs)
    details = report.write_report([*rows, *cells.pool_rows(rows)], arguments.out)
    failures = details[details.passed == "False"]
    for row in failures.itertuples():
        counts = "" if row.statistic == "error" else f" {row.event_count:.0f} of {row.sample_size:.0f}"
        print(f"Failed: {row.analysis} {row.model} {row.design}, {row.statistic}{counts}. {row.note}")
    passed_count, refused_count = ((details.passed == value).sum() for value in ("True", "refused"))
    print(f"{passed_count} rows passed, {len(failures)} failed and {refused_count} were refused; see {arguments.out}.")
    return int(len(failures) > 0)


if __name__ == "__main__":
    os.environ.update(CATMODELS_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # for the worker processes
    sys.exit(main())

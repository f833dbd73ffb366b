"""Run the benchmark suites: python -m benchmarks OUTPUT_DIRECTORY [SUITE...]"""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

lazy import pandas as pd

lazy from benchmarks import harness, plot
lazy from catmodels._core import list_available_builds
lazy from catmodels.io.table_writer import write_table

KERNEL_SUITES = ["similarity", "rulex", "profiles", "learners", "binary_rulex", "covis", "learning_rulex"]
PEER_SUITES = [*KERNEL_SUITES, "fits", "sequential", "static_sweep", "learner_sweep", "commands", "command_sweep"]
# The suites without peers, and the file that each one writes.
TABLE_SUITES = {"arithmetic_limit": "ceiling.csv", "size_scaling": "growth.csv", "interrupts": "interrupts.csv"}

# These must be set before NumPy and JAX load, so the imports above are lazy.
# A forced BLAS kernel would slow the peers down.
os.environ.update(OPENBLAS_NUM_THREADS="1", JAX_ENABLE_X64="1", JAX_PLATFORMS="cpu")
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)


def run_module(suite: str) -> list:
    """Return the rows of one suite, run on one thread unless it asks for more."""
    with harness.limit_threads(1):
        return list(import_module(f"benchmarks.{suite}").run_suite())


def write_comparison(rows: list, output_directory: Path) -> None:
    """Write the rows of all peers, the row of each case's fastest peer, and the plot of their ratios."""
    table = pd.DataFrame(rows).eval("ratio = peer_seconds / seconds")
    summary = table.sort_values("peer_seconds").drop_duplicates(["case", "interface", "size", "threads"]).sort_index()
    write_table(table, output_directory / "peers.csv")
    write_table(summary, output_directory / "summary.csv")
    plot.plot_ratios(summary, output_directory / "ratios.png")


def benchmark_slower_builds(output_directory: Path) -> None:
    """Run the kernel suites in a subprocess for each available build of the core other than the fastest."""
    summaries = [pd.DataFrame(columns=["build"])]
    for build in list_available_builds()[1:]:
        with TemporaryDirectory() as directory, harness.limit_threads(len(harness.CORES)):
            command = [sys.executable, "-m", "benchmarks", directory, *KERNEL_SUITES]
            subprocess.run(command, env=os.environ | {"CATMODELS_BUILD": build}, check=True)
            summaries.append(pd.read_csv(Path(directory, "summary.csv")).assign(build=build))
    write_table(pd.concat(summaries), output_directory / "slower_builds.csv")


def main(output_directory: Path, suites: list[str]) -> None:
    rows = []
    for suite in suites:
        if suite in TABLE_SUITES:
            write_table(pd.DataFrame(run_module(suite)), output_directory / TABLE_SUITES[suite])
        elif suite != "builds":
            rows += run_module(suite)
    if rows:
        write_comparison(rows, output_directory)
    if "builds" in suites:
        benchmark_slower_builds(output_directory)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or [*PEER_SUITES, *TABLE_SUITES, "builds"])

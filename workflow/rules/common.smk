import csv
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(os.path.relpath(workflow.basedir))
DATA = ROOT / "data"
IS_CHECKOUT = (ROOT / "setup.py").exists()
PACKAGE = ROOT / "src/catmodels" if IS_CHECKOUT else ROOT.parent
SEED = config["seed"]

# Scripts import their helpers from the project, and BLAS threads do not speed up their small matrices.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT.resolve()), os.environ.get("PYTHONPATH")]))
os.environ["OPENBLAS_NUM_THREADS"] = "1"

# The code that each kind of rule depends on. These files are inputs, so that editing one reruns the rule.
CORE_EXTENSION = PACKAGE / f"_core/baseline{sysconfig.get_config_var('EXT_SUFFIX')}"
PLOT_SOURCES = sorted(path for path in PACKAGE.glob("plots/*") if path.is_file())
LIBRARY_SOURCES = [
    CORE_EXTENSION,
    *sorted(
        [
            *PACKAGE.glob("*.py"),
            *(path for name in ("_core", "models", "search", "fitting", "io") for path in PACKAGE.glob(f"{name}/*.py")),
        ]
    ),
]
SCRIPT_HELPERS = ("computed_values", "holdout_scores", "input_tables", "plot_layers")
ANALYSIS_SOURCES = [*LIBRARY_SOURCES, *(ROOT / f"workflow/scripts/{name}.py" for name in SCRIPT_HELPERS)]
FIGURE_SOURCES = [*PLOT_SOURCES, CORE_EXTENSION, ROOT / "paper_figures/common.py"]

with open(DATA / "items.csv", encoding="utf-8") as file:
    ITEMS = list(csv.DictReader(file))


with open(DATA / "external.csv", encoding="utf-8") as file:
    EXTERNAL_DATASETS = {row["folder"]: row for row in csv.DictReader(file)}


def find_external_files(dataset):
    """Return the files of a public data set, or an empty list unless they all exist."""
    paths = [Path(config["external_data"], dataset, name) for name in EXTERNAL_DATASETS[dataset]["files"].split()]
    return paths if all(path.is_file() for path in paths) else []


MISSING_DATA_MESSAGES = {
    dataset: f"Missing data: put {' and '.join(row['files'].split())} in the folder {dataset} under external_data "
    f"(data/external by default), laid out as docs/reproduction.md says. Source: {row['source']}."
    for dataset, row in EXTERNAL_DATASETS.items()
    if not find_external_files(dataset)
}


wildcard_constraints:
    paper="np98|nj00",


def list_item_names(paper, kind):
    """Return the names of the items of `paper` of this kind, "table" or "figure"."""
    return [row["item"] for row in ITEMS if row["paper"] == paper and row["item"].startswith(kind)]


def list_table_paths(paper, directory="results"):
    """Return the path of each table of `paper` under `directory`."""
    return [f"{directory}/{paper}/{item}.csv" for item in list_item_names(paper, "table")]


def list_figure_paths(paper, *numbers):
    """Return the PDF and PNG paths of the figures of `paper` with these numbers."""
    return [f"results/{paper}/figure_{number:02}.{suffix}" for number in numbers for suffix in ("pdf", "png")]


def list_item_paths(paper):
    """Return the paths of all tables and figures of `paper`."""
    figure_numbers = [int(item[-2:]) for item in list_item_names(paper, "figure")]
    return list_table_paths(paper) + list_figure_paths(paper, *figure_numbers)


if IS_CHECKOUT:

    rule core:
        input:
            sorted([*PACKAGE.glob("_core/*.pyx"), *PACKAGE.glob("_core/*.pxi")]),
            ROOT / "setup.py",
        output:
            CORE_EXTENSION,
        run:
            subprocess.run([sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"], cwd=ROOT, check=True)

    rule run_benchmarks:
        input:
            LIBRARY_SOURCES,
            sorted(ROOT.glob("benchmarks/*.py")),
        output:
            expand(
                "results/benchmarks/{name}.csv",
                name=["summary", "peers", "slower_builds", "ceiling", "growth", "interrupts"],
            ),
            "results/benchmarks/ratios.png",
        threads: workflow.cores
        shell:
            "{sys.executable:q} -m benchmarks results/benchmarks"

"""The workflow, run from a copy of the project so that files can be edited."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pandas as pd
import pytest

from catmodels.io.locking import acquire_directory_lock
from tests.conftest import ROOT, SHARED, get_shared_path
from workflow.scripts.verdicts import determine_verdict

EXTERNAL_RULES = ["np98_table_12", "nj00_smith", "beyond_six_types"]  # those of the target `all`


def run_snakemake(project, *arguments, check=True, external=SHARED / "external", threads=""):
    """Run Snakemake in `project`, and return its standard output followed by its standard error."""
    environment = {**os.environ, "PYTHONPATH": str(project / "src"), "CATMODELS_NUM_THREADS": threads}
    command = [sys.executable, "-m", "snakemake", *arguments, "--config", f"external_data={external}"]
    process = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    assert not check or process.returncode == 0, process.stderr[-3000:]
    return process.stdout + process.stderr


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A copy of the project in which the target `all` has been built."""
    project_copy = tmp_path_factory.mktemp("workflow") / "project"
    shutil.copytree(ROOT, project_copy, ignore=shutil.ignore_patterns(".*", "results", "build", "__pycache__"))
    # The compiled core must be newer than its sources, or Snakemake rebuilds it.
    for extension in project_copy.glob(f"src/catmodels/_core/*{sysconfig.get_config_var('EXT_SUFFIX')}"):
        extension.touch()
    run_snakemake(project_copy, "all")
    return project_copy


@pytest.fixture(scope="module")
def project_without_data(project, tmp_path_factory):
    """A copy of `project` rebuilt without external data, and the log of that run.

    EXTERNAL_RULES are forced, so the same jobs run whether or not `project` was built with the data.
    """
    project_copy = shutil.copytree(project, tmp_path_factory.mktemp("without_data") / "project")
    run_snakemake(project_copy, "all", "--touch")
    return project_copy, run_snakemake(
        project_copy, "all", "--forcerun", *EXTERNAL_RULES, external=project_copy / "absent"
    )


@pytest.fixture
def edit_file(project):
    """A function that replaces text in a file of `project` until the test ends."""
    originals = []

    def replace_text(name, old, new):
        path = project / name
        originals.append((path, path.read_text(), path.stat()))
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))

    yield replace_text
    for path, text, file_status in originals:
        path.write_text(text)
        os.utime(path, ns=(file_status.st_atime_ns, file_status.st_mtime_ns))


def read_claims(project):
    return pd.read_csv(project / "results/claims.csv").set_index(["paper", "item", "quantity"]).sort_index()


@pytest.fixture(scope="module")
def claims(project):
    return read_claims(project)


@pytest.fixture(params=["with_data", "without_data"])
def completed_run(request):
    """The directory of a completed run, and whether that run had the external data."""
    if request.param == "without_data":
        return request.getfixturevalue("project_without_data")[0], False
    get_shared_path("external")
    return request.getfixturevalue("project"), True


def test_every_listed_file_exists(completed_run):
    project, _ = completed_run
    inventory = pd.read_csv(project / "results/inventory.csv")
    assert list(inventory) == ["paper", "item", "status", "file", "note"]
    assert len(inventory) == 52
    for name in inventory.file:
        assert (project / name).stat().st_size
        assert (project / name.replace(".pdf", ".png")).stat().st_size


def test_only_the_documented_claims_differ(completed_run):
    project, has_data = completed_run
    claims = read_claims(project)
    mismatches = claims[claims.verdict.isin(["differs", "improved"])].reset_index()
    actual = {(row.item, row.quantity.partition("[")[0], row.verdict) for row in mismatches.itertuples()}
    # ALCOVE's loss is not smooth, so the optimum that is found depends on the processor's rounding.
    actual -= {("alcove", f"percent_variance_{name}", "improved") for name in ("transfer", "profiles")}
    actual -= {("alcove", "percent_variance_profiles", "differs")}
    external_mismatches = {
        ("table_12", "aic", "improved"),
        ("table_12", "aic", "differs"),
        ("nosofsky86_rulex", "mean_sigma", "differs"),
    }
    assert actual == (external_mismatches if has_data else set()) | {
        ("table_04", "pfm", "differs"),
        ("ncs89_pfm", "pct_var_distribution", "differs"),
        ("exp1_rulex_ml", "aic", "improved"),
        ("exp1_rulex_ml", "pct_var_transfer", "differs"),
        ("exp1_rulex_ml", "rmsd_transfer", "differs"),
        ("table_04", "printed column's percent_variance_transfer, as GCM", "differs"),
        ("table_05", "printed column's percent_variance_profiles, as GCM", "differs"),
        ("table_06", "neg_log_likelihood", "improved"),
        ("table_06", "percent_variance", "improved"),
        ("table_06", "ssd", "improved"),
    }


def read_computed_values(project, name):
    """Return the numbers that the analysis "paper/name" wrote, indexed by item and quantity."""
    table = pd.read_csv(project / f"results/{name.replace('/', '/computed/')}.csv", index_col=["item", "quantity"])
    return pd.to_numeric(table.computed, errors="coerce")


@pytest.mark.parametrize(
    ("name", "item", "quantity", "low", "high"),
    [
        ("nj00/atrium", "follow_up_atrium", "neg_log_likelihood", 190.4, 315),
        ("nj00/rulex", "binary_rulex", "percent_variance_transfer", 98, 100),
        ("nj00/rulex", "binary_rulex", "percent_variance_profiles", 81, 100),
        ("np98/illustrations", "figure_12", "pct_agreement", 98, 100),
    ],
)
def test_simulation_scores_are_in_the_expected_range(project, name, item, quantity, low, high):
    assert low <= read_computed_values(project, name)[item, quantity] <= high


def test_alcove_fit_reaches_its_best_optimum(project):
    scores = read_computed_values(project, "nj00/alcove")["alcove"]
    # The fit maximizes this sum, which is about 177 at the second-best optimum.
    assert scores.percent_variance_transfer + scores.percent_variance_profiles > 180


def test_alcove_fits_the_six_types(project):
    get_shared_path("external/nosofsky1994")
    errors = read_computed_values(project, "beyond/six_types")[:, "sse"]
    assert errors["ALCOVE"] <= 0.145
    assert errors["ALCOVE with background noise"] <= 0.065


def test_table_12_differs_only_in_the_quadratic_column(claims):
    get_shared_path("external/nosofsky1986")
    cells = claims.loc["np98", "table_12"]
    differing_cells = cells.index[cells.verdict == "differs"]
    assert not differing_cells.empty
    assert differing_cells.str.contains("QDBM").all()
    assert list(cells.filter(like="second_optimum", axis=0).verdict) == ["reproduced"] * 3


def test_report_has_every_item_and_no_external_resource(completed_run):
    project, _ = completed_run
    page = (project / "results/report.html").read_text()
    inventory = pd.read_csv(project / "results/inventory.csv")
    assert len(inventory) == 52
    for row in inventory.itertuples():
        assert f'id="{row.paper}-{row.item}"' in page
    verdict_counts = read_claims(project).verdict.value_counts()
    assert len(verdict_counts) == 5
    for count in verdict_counts:
        assert f"<b>{count}</b>" in page[: page.index("<nav>")]
    assert not re.search(r'(src|href)="(?!data:|#)', page)


def test_item_rebuilt_by_path_on_one_core_is_identical(project):
    paths = [project / "results/np98" / name for name in ("table_04.csv", "computed/fits.csv")]
    expected = [path.read_bytes() for path in paths]
    for path in paths:
        path.unlink()
    run_snakemake(project, "results/np98/table_04.csv", "--cores", "1", threads="1")
    assert [path.read_bytes() for path in paths] == expected
    run_snakemake(project, "all")


def test_claims_used_to_infer_the_spacings_are_calibrated(claims):
    calibration_claims = (
        claims.loc["np98"].reset_index().query("item == 'table_05' or quantity.str.startswith('rulex_composite')")
    )
    assert set(calibration_claims.verdict) == {"calibrated"}


def test_second_run_has_no_jobs(project):
    assert "Nothing to be done" in run_snakemake(project, "all")


def test_locked_directory_rejects_a_second_run(project):
    lock = acquire_directory_lock(project, "papers")
    try:
        log = run_snakemake(project, "results/claims.csv", "--force", check=False)
    finally:
        lock.release()
    assert "WorkflowError" in log
    assert "Another run is working" in log
    assert (project / "results/claims.csv").exists()


def test_editing_a_kernel_rebuilds_the_core_and_refits(project, edit_file):
    edit_file("src/catmodels/_core/rules.pxi", "cdef ", "cdef  ")
    dry_run_log = run_snakemake(project, "all", "--dry-run")
    assert "rule core:" in dry_run_log
    assert "rule np98_fits:" in dry_run_log


def test_editing_a_table_reruns_only_its_paper(project, edit_file):
    edit_file("data/nj00/table_04.csv", "0.770", "0.760")
    dry_run_log = run_snakemake(project, "all", "--dry-run")
    assert "rule nj00_subgroups:" in dry_run_log
    assert "rule np98_fits:" not in dry_run_log


def test_mistyped_proportion_is_rejected(project, edit_file):
    edit_file("data/np98/table_07.csv", "0.235,0.201", "0.235,0.210")
    assert "table_07: the proportions [0.21] match no count out of 164" in run_snakemake(project, "np98", check=False)


def test_missing_external_data_is_reported(project_without_data):
    project_copy, log = project_without_data
    assert "Missing data: put counts.csv" in log
    inventory = pd.read_csv(project_copy / "results/inventory.csv", index_col=["paper", "item"])
    assert inventory.status["np98", "table_12"] == "needs data"
    assert set(pd.read_csv(project_copy / "results/np98/claims.csv").query("item == 'table_12'").verdict) == {
        "needs data"
    }


def test_adding_external_data_reruns_only_its_rules(project_without_data, tmp_path):
    project_copy, _ = project_without_data
    assert "Nothing to be done" in run_snakemake(project_copy, "all", "--dry-run", external=tmp_path)
    for source in pd.read_csv(project_copy / "data/external.csv").itertuples():
        (tmp_path / source.folder).mkdir()
        for name in source.files.split():
            (tmp_path / source.folder / name).touch()
    dry_run_log = run_snakemake(project_copy, "all", "--dry-run", external=tmp_path)
    reading_rules = re.findall(rf"rule (\w+):\n +input: .*{re.escape(str(tmp_path))}", dry_run_log)
    assert sorted(reading_rules) == sorted(EXTERNAL_RULES)
    assert "rule np98_fits:" not in dry_run_log


@pytest.mark.parametrize(
    ("computed", "tolerance", "test", "expected"),
    [
        ("1.1", "0.1", "", "reproduced"),
        ("1.11", "0.1", "", "differs"),
        ("1.05", "0.1", "calibrated", "calibrated"),
        ("1.2", "0.1", "calibrated", "differs"),
        ("0.8", "0.1", "minimised", "improved"),
        ("1.2", "0.1", "external minimised", "differs"),
        ("1.2", "0.1", "maximised", "improved"),
        ("1.2", "0", "at least", "reproduced"),
        ("1.2", "0", "at most", "differs"),
        ("1", "", "", "differs"),
        (None, "", "unpublished", "needs data"),
        (None, "0.1", "external", "needs data"),
    ],
)
def test_verdict_depends_on_tolerance_and_test(computed, tolerance, test, expected):
    assert determine_verdict("1.0", computed, tolerance, test) == expected


def test_uncomputed_claim_raises():
    with pytest.raises(ValueError, match="no analysis computed"):
        determine_verdict("1.0", None, "0.1", "")

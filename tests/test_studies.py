"""Study files, run in shards."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import catmodels as cm
from catmodels.io.locking import acquire_directory_lock
from catmodels.observations.options import DECLARATIONS
from catmodels.report.analyses import ANALYSES
from catmodels.studies.config import AnalysesSection, StudyConfig, read_study_config
from catmodels.studies.work import Study
from tests.conftest import ROOT, TRIALS

DATA = "a b $(touch hacked) {n};.csv"
STUDY = f"""
shards: 3
data:
  files: ["{DATA}"]
  dims: x, y
  category: label
  response: response
  by: participant
  where: {{trial: 10..90}}
models: ["gcm:gamma=1", gcm]
analyses:
  intervals: {{method: bootstrap, resamples: 50}}
  cross_validation:
  likelihood_ratio: {{models: ["gcm:gamma=1", gcm], resamples: 20}}
  frequencies: true
  pooling: true
  recovery: {{files: items.csv, dims: [x, y], category: label, repeats: 5, datasets: 60}}
"""
STUDY_COMMAND = [sys.executable, "-m", "catmodels", "study", "study.yaml"]
FITS_ONLY = STUDY[: STUDY.index("analyses:")]
requires_posix = pytest.mark.skipif(os.name != "posix", reason="uses process groups or flock")


@pytest.fixture
def run_study(cli, trials, items, monkeypatch):
    """Write a study file, run it, and return the standard error."""
    monkeypatch.setattr("catmodels.report.page.MAX_PANELS", 1)
    trials.to_csv(DATA, index=False)
    items.to_csv("items.csv", index=False)

    def run(text=STUDY, options="", status=0):
        Path("study.yaml").write_text(text)
        return cli(f"study study.yaml {options}", status)[1]

    return run


def read_tables(directory):
    return {path.name: path.read_bytes() for path in Path(directory).glob("*.csv")}


def get_shard_times():
    return {path.name: path.stat().st_mtime_ns for path in Path("study_results").glob("shards/*/shard_*.json")}


def wait_until(condition, timeout=300):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_locked(name):
    try:
        acquire_directory_lock(Path("study_results"), name).release()
    except cm.InputError:
        return True
    return False


def inject_into_shard(monkeypatch, shard_index, statement):
    """Make one shard's process execute `statement` when it starts."""
    directory = Path("injected").absolute()
    directory.mkdir()
    condition = f"'catmodels.studies.work' in sys.orig_argv and sys.orig_argv[-1] == '{shard_index}'"
    (directory / "sitecustomize.py").write_text(f"import os, sys, time\nif {condition}:\n    {statement}\n")
    monkeypatch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)


def start_study(text):
    Path("study.yaml").write_text(text)
    return subprocess.Popen([*STUDY_COMMAND, "--cores", "1"], start_new_session=True, stderr=subprocess.DEVNULL)


def test_results_are_independent_of_shard_count_and_no_name_reaches_a_shell(run_study):
    run_study(options="--out three")
    run_study(STUDY.replace("shards: 3", "shards: 1"), "--out one")
    tables = read_tables("one")
    assert tables == read_tables("three")
    assert {"fits.csv", "likelihood_ratio.csv", "population.csv", "recovery_confusion.csv"} <= tables.keys()
    assert {"frequencies.csv", "cross_validation.csv"} <= tables.keys()
    assert {"sensitivity_low", "sensitivity_pooled"} <= set(pd.read_csv("one/fits.csv"))
    assert not list(Path().rglob("hacked"))


@requires_posix
def test_killed_study_reruns_only_its_unfinished_shards(run_study):
    with start_study(FITS_ONLY) as process:
        wait_until(lambda: len(get_shard_times()) >= 2 or process.poll() is not None)
        os.killpg(process.pid, signal.SIGKILL)
    first_name, first_time = min(get_shard_times().items(), key=lambda item: item[1])
    wait_until(lambda: not is_locked("shards"))
    run_study(FITS_ONLY)
    assert len(get_shard_times()) == 3
    assert get_shard_times()[first_name] == first_time


@requires_posix
def test_second_run_is_rejected_while_snakemake_outlives_the_killed_command(run_study, monkeypatch):
    inject_into_shard(monkeypatch, 0, "open('started', 'w').close(); time.sleep(600)")
    with start_study(FITS_ONLY.replace("shards: 3", "shards: 1")) as process:
        try:
            wait_until(lambda: Path("study_results/started").exists() or process.poll() is not None)
            assert "Another run is working" in run_study(FITS_ONLY, status=2)
            process.kill()
            process.wait()
            assert not is_locked("command")
            assert "Another run is working" in run_study(FITS_ONLY, status=2)
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@requires_posix
def test_lock_without_flock_excludes_a_second_run_and_does_not_outlive_a_killed_one(tmp_path):
    code = """
import errno, fcntl, pathlib, sys
def fail(*arguments):
    raise OSError(errno.ENOSYS, "Function not implemented")
fcntl.flock = fail
from catmodels.io.locking import acquire_directory_lock
lock = acquire_directory_lock(pathlib.Path.cwd(), "command")
print("acquired", flush=True)
sys.stdin.read()
"""
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"acquired\n"
        assert b"Another run is working" in subprocess.run(command, cwd=tmp_path, input=b"", capture_output=True).stderr
        holder.kill()
    resumed = subprocess.run(command, cwd=tmp_path, input=b"", capture_output=True)
    assert resumed.stdout == b"acquired\n", resumed.stderr


def test_failed_shard_does_not_invalidate_the_others(run_study, monkeypatch):
    with monkeypatch.context() as patch:
        inject_into_shard(patch, 1, "print('injected failure', file=sys.stderr); os._exit(9)")
        stderr = run_study(FITS_ONLY, status=1)
    assert "1 of 3 shards did not finish" in stderr
    assert "shard_1.log: injected failure" in stderr
    finished = get_shard_times()
    run_study(FITS_ONLY)
    assert len(finished) == 2
    assert finished.items() < get_shard_times().items()


def test_resource_flag_keeps_the_slurm_profiles_limits(run_study):
    Path("profile").mkdir()
    profile = (ROOT / "profiles/slurm/config.yaml").read_text()
    Path("profile/config.yaml").write_text(profile.replace("executor: slurm", ""))
    Path("study.yaml").write_text(FITS_ONLY)
    options = "--profile profile --resource slurm_partition=all --resource runtime=30 -- --dry-run --quiet progress"
    stderr = subprocess.run([*STUDY_COMMAND, *options.split()], capture_output=True, text=True).stderr
    jobs = re.findall(r"rule shard:.*?resources: ([^\n]*)", stderr, re.DOTALL)
    assert len(jobs) == 3, stderr
    for resources in jobs:
        assert {"mem_mb=2000", "runtime=30", "slurm_partition=all"} <= set(resources.split(", "))


def test_default_resources_option_gives_a_warning(run_study, monkeypatch):
    monkeypatch.setattr("catmodels.cli.workflows._run_snakemake", lambda *arguments: 1)
    stderr = run_study(FITS_ONLY, "--profile profile -- --default-resources slurm_partition=short", status=1)
    assert "--default-resources discards the profile's memory and time limits" in stderr


def test_every_analysis_has_a_key_in_the_study_file():
    assert set(AnalysesSection.model_fields) == {*ANALYSES, "recovery"}


@pytest.mark.parametrize("share", [[], ["bias"]])
def test_merged_shards_equal_the_analyses_of_one_result(trials, tmp_path, share):
    trials.assign(response=trials.response.mask(trials.participant == 2)).to_csv(
        path := tmp_path / "a.csv", index=False
    )
    options, models = {"by": "participant", **TRIALS}, ["guess", "unidimensional"]
    analyses = {"intervals": "true", "cross_validation": "true"}
    study = Study(
        StudyConfig(data={"files": str(path), **options}, models=models, fit={"share": share}, analyses=analyses)
    )
    for index in range(study.shard_count):
        study.run_shard(tmp_path, index)
    merged, tables = study.merge_shards(tmp_path)
    result = cm.fit(models, path, share=share, **options)
    expected = cm.intervals(result).table
    pd.testing.assert_frame_equal(merged.table, expected, check_dtype=False, check_like=True, atol=1e-4)
    pd.testing.assert_frame_equal(tables["cross_validation"], cm.cross_validate(result), check_dtype=False)


@pytest.mark.parametrize("key", ["frequencies", "pooling"])
@pytest.mark.parametrize(("group_count", "models"), [(1, "guess,linear"), (2, "guess,linear"), (3, "guess")])
def test_study_rejects_exactly_what_the_library_rejects(trials, tmp_path, key, group_count, models):
    def is_rejected(function, argument):
        try:
            function(argument)
        except cm.InputError:
            return True
        return False

    trials[trials.participant <= group_count].to_csv(path := tmp_path / "trials.csv", index=False)
    options = {"by": "participant", **TRIALS}
    result = cm.fit(models, path, **options)
    config = StudyConfig(data={"files": str(path), **options}, models=models.split(","), analyses={key: True})
    assert is_rejected(Study, config) == is_rejected(ANALYSES[key].run, result)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("response:", "responce:", "data.responce: There is no key responce. Did you mean response?"),
        ("resamples: 50", "resamples: many", "analyses.intervals.resamples: Input should be a valid integer"),
        ("method: bootstrap", "method: participants", "analyses.intervals: This needs one fit to several participants"),
        ("  dims: x, y\n", "", "data.dims: Field required"),
        ("dims: x, y", "dims: x, z", "data: .* has no column z"),
        (
            "gcm], resamples",
            "alcove], resamples",
            "analyses.likelihood_ratio: There is no model in this study called alcove",
        ),
        ("gcm]\n", "gcn]\n", "models: There is no model gcn"),
        ("shards: 3", "shards: 3\nshards: 4", "shards: the key is given twice"),
        ("shards: 3", "version: 2", "version: Input should be less than or equal to 1"),
        ("shards: 3", "shards: &a [1]\nseed: *a", "seed: aliases"),
        ("shards: 3", "shards: " + "[" * 5000, "study.yaml"),
        ("shards: 3", r'seed: "\UFFFFFFFF"', "study.yaml"),
        ("shards: 3", r'"\ud800": 1', "study.yaml"),
        ("items.csv", r'"items\0.csv"', "analyses.recovery: .*no such file"),
        ("shards: 3", "fit: {objective: mse}", "fit: objective must be one of"),
        ("method: bootstrap", "method: wald", "analyses.intervals: method must be one of"),
        ("cross_validation:", "cross_validation: maybe", "analyses.cross_validation: .*valid boolean"),
        ("cross_validation:", "cross_validation: {across: participant}", "analyses.cross_validation: .*more than one"),
        ("shards: 3", "fit: {share: bias}", "no model has bias free"),
        ("cross_validation:", "cross_validation: {across: block}", "analyses.cross_validation: across must be one of"),
        (
            "  by: participant\n",
            "  columns: [a, b, c, d, e, f, g, h, i, j]\n",
            "but columns=? names 10",
        ),  # the key, and not --columns
    ],
)
def test_invalid_study_is_reported_with_its_key_before_any_output(run_study, old, new, message):
    assert re.search(message, run_study(STUDY.replace(old, new), status=2))
    assert not Path("study_results").exists()


@pytest.mark.skipif(not os.environ.get("CATMODELS_TEST_SLURM"), reason="make test-slurm starts the cluster for this")
def test_slurm_gives_the_same_tables_as_a_local_run(run_study):
    run_study(options="--out local")
    run_study(
        options="--out 'on slurm' --profile slurm --resource slurm_partition=test -- --slurm-status-command squeue "
        "--slurm-no-account --slurm-init-seconds-before-status-checks 3"
    )
    assert read_tables("on slurm") == read_tables("local")
    states = subprocess.run(
        ["squeue", "--states=all", "--noheader", "--format=%T:%P:%m:%l"], capture_output=True, text=True
    )
    assert states.stdout.split() == ["COMPLETED:test:2000M:2:00:00"] * 3


def test_many_groups_are_fitted_in_batches_to_the_same_optima(run_study, trials):
    data = f'{{files: "{DATA}", dims: [x, y], category: label, response: response, by: participant, block_size: 4}}'
    run_study(f"data: {data}\nmodels: ['guess:bias=free']\nshards: 2")
    expected = cm.fit("guess:bias=free", trials, by="participant", block_size=4, **TRIALS).table
    assert len(expected) > 64
    columns = ["participant", "block", "n", "nll"]
    assert_allclose(cm.read_table("study_results/fits.csv")[columns], expected[columns], atol=1e-7)


# By kind of option: a value as a study file gives it, and as the Python keyword takes it.
OPTION_EXAMPLES = {
    "text": ("label", "label"),
    "names": ("a, b", ["a", "b"]),
    "texts": ("code=,", ["code=,"]),
    "pairs": ({"A": "a"}, {"A": "a"}),
    "filters": ({"trial": "2..5", "phase": ["a", "b"]}, {"trial": [(2, 5)], "phase": ["a", "b"]}),
    "amount": (12, 12),
    "integer": (3, 3),
}


@pytest.mark.parametrize("name", DECLARATIONS)
def test_study_file_accepts_every_data_option(name, tmp_path):
    declaration, path = DECLARATIONS[name], tmp_path / "study.yaml"
    examples = OPTION_EXAMPLES | {"table": ("items.csv", str(tmp_path / "items.csv"))}
    for value, expected in [(choice, choice) for choice in declaration.choices] or [examples[declaration.kind]]:
        path.write_text(json.dumps({"data": {"files": "trials.csv", "dims": "x", name: value}, "models": "gcm"}))
        assert read_study_config(path).data.get_options() == {"dims": ["x"], name: expected}


def test_study_with_sequential_memory_gives_the_table_of_fit(run_study, trials):
    models, options = ["gcm:gamma=1", "prototype"], {"by": "participant", "memory": "sequential", **TRIALS}
    run_study(json.dumps({"data": {"files": DATA, **options}, "models": models, "shards": 2}))
    expected, table = cm.fit(models, trials, **options).table, pd.read_csv("study_results/fits.csv")
    table = table.fillna(dict.fromkeys(["at_bound", "best", "evidence"], ""))
    pd.testing.assert_frame_equal(table, expected, check_dtype=False)
    assert cm.load("study_results").data_summary.memory == "sequential"

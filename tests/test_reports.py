"""The output directory, its report, and the plots of a result."""

import errno
import os
import re
from pathlib import Path

import matplotlib.style
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import catmodels as cm
from catmodels.plots import fits as plot
from catmodels.plots.summaries import PlotNotApplicableError
from catmodels.report.folder import write_result
from tests.conftest import POOLED_TRIAL_OPTIONS, POOLED_TRIALS, TRIAL_OPTIONS, TRIALS

FIT = f"fit gcm trials.csv {POOLED_TRIAL_OPTIONS}"


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.fixture
def previous_files(cli, trials):
    """The contents of the directory `out` after a first fit."""
    trials.to_csv("trials.csv", index=False)
    cli(f"fit guess trials.csv {TRIAL_OPTIONS} --out out")
    return read_files("out")


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_output_directory_is_complete_and_escapes_labels(cli, trials):
    names = {"A": "=1+1", "B": "<b>$x^$"}
    relabeled = trials.assign(label=trials.label.map(names), response=trials.response.map(names))
    relabeled.assign(participant="@" + trials.participant.astype(str)).to_csv("trials.csv", index=False)
    cli(f"fit gcm,rulex trials.csv {TRIAL_OPTIONS} --by participant --starts 4 --out out")
    expected_plots = {"agreement", "attention", "comparison", "learning", "profiles", "space"}
    assert {path.stem for path in Path("out/plots").iterdir()} == expected_plots
    for name in ("fits", "predictions", "strategies"):
        cells = pd.read_csv(f"out/{name}.csv", dtype=str, header=None).stack().dropna()
        assert not cells.str.match("[=@]").any()
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;$x^$" in page
    assert not re.search(r'<b>|(src|href)="(?!data:)', page)
    assert set(cm.read_table("out/predictions.csv").label.dropna()) == set(names.values())
    assert cm.load("out").settings["data"]["by"] == ["participant"]


def test_output_directory_does_not_overwrite_an_input(cli, trials):
    trials.to_csv("fits.csv", index=False)
    assert "is an input" in cli(f"fit gcm fits.csv {POOLED_TRIAL_OPTIONS} --out .", status=2)[1]


def test_write_failure_keeps_the_previous_files_and_prints_the_fit(cli, previous_files, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    assert "sensitivity" in cli(f"{FIT} --out out", status=2)[0]
    assert read_files("out") == previous_files


@pytest.mark.parametrize("name", ["fits.csv", "report.html"])  # the first file that is replaced, and the last
def test_file_that_is_open_on_windows_leaves_every_file_unchanged(cli, previous_files, monkeypatch, name):
    replace = os.replace

    def replace_unless_open(source, target):
        if name in (Path(source).name, Path(target).name):
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace_unless_open)
        stderr = cli(f"{FIT} --out out", status=2)[1]
    assert read_files("out") == previous_files
    assert f"{Path('out', name)} cannot be replaced" in stderr


def test_second_run_replaces_the_files_and_leaves_no_temporary_one(cli, previous_files):
    cli(f"{FIT} --out out")
    assert read_files("out")[Path("fits.csv")] != previous_files[Path("fits.csv")]
    assert not list(Path("out").rglob(".*"))


def test_report_is_independent_of_the_users_matplotlib_settings(trials, tmp_path):
    result = cm.fit("gcm", trials, **POOLED_TRIALS)
    write_result(result, tmp_path / "default")
    with matplotlib.style.context(["dark_background", {"font.family": "serif", "axes.grid": True}]):
        write_result(result, tmp_path / "dark")
        assert matplotlib.rcParams["axes.facecolor"] == "black"
    expected = read_files(tmp_path / "default/plots")
    assert len(expected) == 5
    assert read_files(tmp_path / "dark/plots") == expected


@pytest.fixture(scope="module")
def result(trials):
    return cm.fit("gcm,guess", trials, by="participant", **TRIALS)


@pytest.mark.parametrize(
    "plot_result", [plot.agreement, plot.space, plot.learning, plot.attention, plot.profiles, plot.comparison]
)
def test_plot_draws_on_the_given_axes_and_returns_them(result, ax, plot_result):
    assert plot_result(result, ax=ax) is ax
    assert ax.has_data()
    assert ax.get_xlabel()


def test_attention_plot_shows_the_mean_scaled_weights(result, ax):
    plot.attention(result, ax=ax)
    expected = result.table[["scaled_attention_x", "scaled_attention_y"]].mean()
    assert_allclose([bar.get_height() for bar in ax.patches], expected)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["x", "y"]


def test_attention_plot_shows_the_trajectory_of_a_learner(trials, ax):
    first_trials = trials[trials.participant == 1]
    model = cm.ALCOVE(sensitivity=2, phi=2, learning_rate=0.1, attention_rate=0.1)
    plot.attention(cm.fit(model, first_trials, **TRIALS), ax=ax)
    assert [line.get_label() for line in ax.lines] == ["x", "y"]
    assert_allclose(ax.lines[0].get_xdata(), first_trials.trial)
    assert np.ptp(ax.lines[0].get_ydata()) > 0


def test_times_plot_shows_each_stimulus_mean_against_its_prediction(trials, rng, ax):
    timed = trials.assign(rt=rng.lognormal(6.5, 0.2, len(trials)))
    options = {"rt": "rt", "by": "participant", "where": {"phase": "test", "participant": [1, 2]}}
    result = cm.fit("ebrw", timed, starts=2, **options, **TRIALS)
    assert plot.times(result, ax=ax) is ax
    expected = result.predictions.groupby(["participant", "x", "y"])[["predicted_rt", "observed_rt"]].mean()
    expected = expected.sort_values("observed_rt").to_numpy()
    points = ax.lines[0].get_xydata()
    assert len(points) == 2 * 16
    assert_allclose(points[points[:, 1].argsort()], expected)


def test_times_plot_rejects_a_fit_without_response_times(result, ax):
    with pytest.raises(PlotNotApplicableError, match="not fitted to response times"):
        plot.times(result, ax=ax)

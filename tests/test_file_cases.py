"""A file layout gives the result of its clean equivalent, or an error that names the option with which it does."""

import shlex

import pandas as pd
import pytest

from tests.conftest import ROOT, parse_csv_output

STIMULUS_OPTIONS = "--dims x,y --category category"
ALCOVE = "alcove:sensitivity=1:phi=2:attention_rate=0:lapse=0"


@pytest.fixture
def fit_case(cli):
    """Fit models to a file in tests/cases. Return the table, or the error message if `status` is not 0."""

    def run_fit(models, file_name, options, status=0):
        output = cli(
            f"fit {models} {shlex.quote(str(ROOT / 'tests/cases' / file_name))} {options} --format csv", status
        )
        return output[1] if status else parse_csv_output(output)

    return run_fit


@pytest.mark.parametrize("model", ["gcm", "prototype", ALCOVE])
@pytest.mark.parametrize("selection", ["", "--where screen=choice"])
def test_feedback_rows_need_train_where(fit_case, model, selection):
    options = f"{STIMULUS_OPTIONS} --response response"
    assert "--train-where" in fit_case(model, "feedback_rows/trials.csv", f"{options} {selection}", status=2)
    table = fit_case(model, "feedback_rows/trials.csv", f"{options} {selection} --train-where screen=choice")
    expected = fit_case(model, "feedback_rows/clean.csv", options)
    pd.testing.assert_frame_equal(table[expected.columns], expected)


def test_feedback_rows_do_not_count_as_lags(fit_case):
    model = "gcm:gamma=1:decay=0.1"
    options = f"{STIMULUS_OPTIONS} --response response"
    table = fit_case(model, "feedback_rows/trials.csv", f"{options} --where screen=choice --train-where screen=choice")
    pd.testing.assert_frame_equal(table, fit_case(model, "feedback_rows/clean.csv", options))


@pytest.mark.parametrize("responses", ["--accuracy correct", "--accuracy correct --n 1"])
def test_binary_accuracy_rows_are_read_as_trials(fit_case, responses):
    models = f"gcm:gamma=1,linear,{ALCOVE}"
    table = fit_case(models, "accuracy_only_trials/trials.csv", f"{STIMULUS_OPTIONS} {responses}")
    expected = fit_case(models, "accuracy_only_trials/clean.csv", f"{STIMULUS_OPTIONS} --response response")
    pd.testing.assert_frame_equal(table, expected)
    assert table.nll[2] == pytest.approx(11.404, abs=1e-3)


def test_file_with_only_the_test_phase_needs_memory(fit_case):
    model = "gcm:gamma=1:lapse=0"
    options = "--dims d1,d2,d3 --category category --response response --train-where status=old --where status=new"
    assert "--memory final" in fit_case(model, "test_only_memory/trials.csv", options, status=2)
    table = fit_case(model, "test_only_memory/trials.csv", f"{options} --memory final")
    pd.testing.assert_frame_equal(table, fit_case(model, "test_only_memory/clean.csv", options))
    assert table.nll[0] == pytest.approx(13.496, abs=1e-3)


@pytest.mark.parametrize(("file_name", "code"), [("trials.csv", 999), ("negative.csv", -999)])
@pytest.mark.parametrize("convention", ["", "--memory final --set lapse=0"])
def test_map_applies_to_a_numeric_column(fit_case, file_name, code, convention):
    options = f"{STIMULUS_OPTIONS} --response response --rt rt {convention}"
    table = fit_case("ebrw", f"numeric_map_ignored/{file_name}", f"{options} --map rt:{code}=")
    pd.testing.assert_frame_equal(table, fit_case("ebrw", "numeric_map_ignored/clean.csv", options))
    if convention:
        assert table.loc[0, ["nll", "rt_nll"]].tolist() == pytest.approx([11.155, -14.579], abs=1e-3)


def test_map_entry_without_effect_is_an_error(fit_case):
    options = f"{STIMULUS_OPTIONS} --response response --rt rt --map rt:999="
    assert "--map" in fit_case("ebrw", "numeric_map_ignored/clean.csv", options, status=2)

"""The command line and saved fits."""

import io
import json
import logging
import re
import subprocess
import sys
from argparse import ArgumentParser
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import catmodels as cm
from catmodels.cli.parser import COMMANDS
from catmodels.inference.design_search import search_design
from catmodels.inference.recovery import RecoverySimulation
from catmodels.messages import logger
from catmodels.models import REGISTRY
from catmodels.observations.training_history import SimulationOptions
from catmodels.report.signatures import get_choices, get_defaults
from tests.conftest import POOLED_TRIAL_OPTIONS, POOLED_TRIALS, ROOT, TRIAL_OPTIONS, TRIALS, parse_csv_output

FIT = f"fit gcm trials.csv {POOLED_TRIAL_OPTIONS}"
COMPARE = f"compare gcm,prototype trials.csv {POOLED_TRIAL_OPTIONS}"
RECOVER = "recover gcm items.csv --dims x,y --category label"
ITEMS = "guess items.csv --dims x,y"
FIVE_FOUR = ROOT / "examples/five_four.csv"
FEATURES = {"dims": ["d1", "d2", "d3", "d4"], "category": "category"}


@pytest.fixture(autouse=True)
def write_input_files(cli, trials, items):
    trials.to_csv("trials.csv", index=False)
    items.to_csv("items.csv", index=False)


def test_fit_command_prints_the_same_table_as_the_library(cli, trials):
    line = f"fit gcm,prototype trials.csv {TRIAL_OPTIONS} --by participant --set metric=euclidean --free bias"
    models = [model_class(metric="euclidean", bias=cm.Free()) for model_class in (cm.GCM, cm.Prototype)]
    expected = cm.fit(models, trials, by="participant", **TRIALS).table
    table = parse_csv_output(cli(f"{line} --format csv"))
    assert list(table)[:7] == ["participant", "model", "n", "k", "nll", "aic", "bic"]
    empty_texts = dict.fromkeys(["at_bound", "best", "evidence"], "")
    pd.testing.assert_frame_equal(table.fillna(empty_texts), expected, check_dtype=False, check_exact=False)
    assert_allclose(pd.DataFrame(json.loads(cli(f"{line} --format json")[0])).nll, expected.nll)
    assert f"{expected.nll[0]:.3f}" in cli(line)[0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (FIT.replace("gcm", "gmc"), "no model gmc. Did you mean gcm?"),
        (FIT.replace("trials", "trails"), "trails.csv: no such file"),
        (f"{FIT} --set gama=1", "Did you mean gamma?"),
        (f"{FIT} --set gamma=high", "gamma must be a number"),
        (f"{FIT} --set attention=.2,.3,.5", "attention has 3 values, but needs 2"),
        (f"{FIT} --set gamma=1 --free gamma", "gamma is given two meanings"),
        (f"{FIT} --bounds gamma=3", "LO..HI"),
        (f"{FIT} --share speed", "no parameter to share called speed"),
        (f"{FIT} --where phase=tset", "matches no row; phase holds test, training"),
        (f"{FIT} --by block", "--block-size"),
        (f"{FIT} --counts A=x,B=y", "one way"),
        (f"{FIT} --format xml", "invalid choice"),
        (f"{FIT} --out trials.csv", "is a file"),
        ("fit gcm trials.csv --dims x,y --response response", "--category"),
        (f"fit rulex-binary trials.csv {TRIAL_OPTIONS} --by participant", "needs binary features"),
        (f"fit gcm,recognition trials.csv {TRIAL_OPTIONS}", "different responses"),
        ("predict gcm items.csv --dims x,y --category label", "needs a value for sensitivity, gamma, attention"),
        ("predict guess items.csv --dims x,y --out items.csv", "is an input"),
        ("predict items.csv items.csv", "not a saved fit"),
        ("mds items.csv", "--similarities --distances is required"),
        ("mds items.csv --similarities", "--ceiling"),
        (f"{FIT} --objective mse", "must be one of 'nll', 'sse', not 'mse'"),
        (f"{FIT} --intervals wald", "--intervals must be one of 'auto'"),
        (f"{COMPARE} --across block", "--across must be one of 'auto', 'trial'"),
        (f"{FIT} --bounds gamma=1..2 --bounds gamma=1..3", "gamma is given two meanings"),
        (f"{RECOVER} --draw gamma=1 --draw gamma=2", "gamma is given two meanings"),
        (f"predict {ITEMS} --out .", "is a directory"),
        (f"{FIT} --columns ,", "--columns: ',' contains no name"),
        # Flags that would have no effect.
        (f"simulate {ITEMS} --learners 8", "unrecognized arguments: --learners"),
        (f"{FIT} --resamples 50", "--resamples applies only to --intervals bootstrap"),
        (f"{FIT} --intervals fisher --resamples 50", "--resamples applies only to --intervals bootstrap"),
        (f"{COMPARE} --resamples 50", "--resamples does not apply to --method cv"),
        (f"{COMPARE} --method lrt --folds 5", "--folds does not apply to --method lrt"),
        (f"{COMPARE} --method mimicry --across stimulus", "--across does not apply to --method mimicry"),
        (f"{RECOVER} --test-only", "--test-only needs --blocks"),
        (f"predict {ITEMS} --format json --out predicted.json", "omit --format json"),
        ("predict fit.json items.csv --set gamma=1", "omit --set"),
        ("mds items.csv --distances --ceiling 9", "--ceiling applies only to --similarities"),
    ],
)
def test_bad_input_gives_one_message_and_status_2(cli, line, message):
    original = Path("items.csv").read_bytes()
    stdout, stderr = cli(line, status=2)
    assert message in stderr
    assert stderr.count("\n") == 1
    assert stdout == ""
    assert Path("items.csv").read_bytes() == original


@pytest.mark.parametrize("command", ["fit", "compare", "predict", "simulate"])
def test_bug_in_a_users_model_keeps_its_traceback(cli, monkeypatch, command):
    @dataclass(frozen=True, kw_only=True)
    class BrokenModel(cm.Model):
        def on(self, design):
            def add_mismatched_arrays(values):
                return np.ones(2) + np.ones(3)

            return cm.Predictor(self, design, add_mismatched_arrays)

    monkeypatch.setitem(REGISTRY, "broken", BrokenModel)
    is_fitted = command in ("fit", "compare")
    data = f"trials.csv {POOLED_TRIAL_OPTIONS}" if is_fitted else "items.csv --dims x,y --category label"
    with pytest.raises(ValueError, match="could not be broadcast") as raised:
        cli(f"{command} broken {data}")
    assert raised.traceback[-1].name == "add_mismatched_arrays"


def test_notes_are_printed_once_and_logging_is_restored(cli, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [logging.StreamHandler(sys.stderr)])
    handlers = list(logger.handlers)
    lines = cli(f"fit guess trials.csv {TRIAL_OPTIONS}")[1].splitlines()
    assert len(set(lines)) == len(lines) > 0
    assert logger.handlers == handlers
    assert logger.propagate


@pytest.mark.parametrize("output_format", ["table", "csv"])
def test_label_outside_the_output_encoding_gives_one_message(cli, items, monkeypatch, output_format):
    items.replace({"label": {"A": "\N{GREEK SMALL LETTER ALPHA}"}}).to_csv("items.csv", index=False)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
        stderr = cli(f"predict {ITEMS} --category label --set bias=1 --format {output_format}", status=2)[1]
    assert "uses the encoding cp1252" in stderr


def test_help_imports_no_numerical_library():
    code = "import sys; from catmodels.cli.main import main; main([]); assert 'numpy' not in sys.modules"
    assert b"examples:" in subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout


def test_fit_without_output_directory_does_not_import_matplotlib():
    code = f"import sys; from catmodels.cli.main import main; main({FIT.split()}); print('matplotlib' in sys.modules)"
    stdout = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, text=True).stdout
    assert "sensitivity" in stdout
    assert stdout.endswith("False\n")


@pytest.mark.parametrize(
    ("command", "functions"),
    [
        ("fit", [cm.fit, cm.intervals]),
        ("compare", [cm.fit, cm.cross_validate, cm.likelihood_ratio, cm.cross_fit]),
        ("predict", [cm.predict, SimulationOptions]),
        ("simulate", [cm.simulate]),
        ("recover", [cm.recover, RecoverySimulation]),
        ("design", [search_design]),
        ("mds", [cm.mds]),
    ],
)
def test_help_states_the_library_defaults_and_choices(command, functions):
    parser = ArgumentParser()
    COMMANDS[command].add_arguments(parser)
    stated = [(action, re.search(r"\(default (\w+)\)", action.help)) for action in parser._actions]
    defaults = {action.dest: match[1] for action, match in stated if match and action.dest != "format"}
    assert defaults
    for name, default in defaults.items():
        library_defaults = {get_defaults(function).get(name) for function in functions} - {None}
        assert {str(value) for value in library_defaults} == {default}, name
        assert parser.get_default(name) is None
    for action in parser._actions:
        if (action.metavar or "").startswith("{"):
            name = "method" if action.dest == "intervals" else action.dest
            [function] = [function for function in functions if name in get_defaults(function)]
            assert action.metavar.strip("{}").split(",") == list(get_choices(function, name))


def test_models_command_describes_every_model(cli):
    table = parse_csv_output(cli("models --format csv"))
    assert set(table.model) == set(REGISTRY)
    assert table.source.notna().all()
    assert "P(J | i)" in cli("models gcm")[0]
    assert len(re.findall(r"^\S+: ", cli("models")[0], re.MULTILINE)) == len(REGISTRY)


@pytest.mark.parametrize("name", sorted(set(REGISTRY) - {"recognition"}))
def test_every_model_fits_saves_loads_predicts_and_simulates(name):
    generating_model = cm.GCM(sensitivity=6, gamma=1, attention=0.25)
    simulated_trials = cm.simulate(generating_model, FIVE_FOUR, blocks=8, **FEATURES)
    # Under sequential memory gcm-augmented keeps learning during the test, so those trials differ from a prediction.
    memory = "final" if name == "gcm-augmented" else None
    result = cm.fit(name, simulated_trials, response="response", memory=memory, starts=8, learners=32, **FEATURES)
    assert result.table.nll[0] <= len(simulated_trials) * np.log(2) + 1e-9
    result.save("fit.json")
    saved = cm.load("fit.json")
    pd.testing.assert_frame_equal(saved.table, result.table, check_dtype=False)
    predicted = saved.predict(FIVE_FOUR)
    pd.testing.assert_frame_equal(predicted, result.predict(FIVE_FOUR), check_dtype=False)
    assert_allclose(predicted.predicted_A, result.predictions.predicted_A[-16:], atol=1e-9)
    resimulated = cm.simulate(saved, FIVE_FOUR, participants=400)
    assert_allclose((resimulated.response == "A").groupby(resimulated.trial).mean(), predicted.predicted_A, atol=0.1)


def test_custom_rules_predict_the_same_after_loading(trials, items):
    rule = cm.Rule([cm.Box(0, {0: (1.5, "t"), 1: (1.5, np.inf)})], otherwise=1)
    result = cm.fit(cm.RULEX(rules=[rule]), trials, by="participant", starts=4, **TRIALS)
    result.save("fit.json")
    pd.testing.assert_frame_equal(cm.load("fit.json").predict(items), result.predict(items))


@pytest.mark.parametrize("name", ["version_1", "version_1_more"])
def test_format_version_1_gives_the_stored_predictions(name):
    expected = pd.read_csv(ROOT / f"tests/saved/{name}_predictions.csv")
    predicted = cm.load(ROOT / f"tests/saved/{name}.json").predict(FIVE_FOUR)
    assert list(predicted.model) == list(expected.model)
    assert_allclose(predicted.predicted_A, expected.predicted_A, atol=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 99', "format version 99.*upgrade"),
        ('"$": "gcm"', '"$": "os.system"', "'os.system' is not installed"),
        ('"memory": 0', '"memory": 99', "damaged"),
        ("{", "[" * 100_000, "nested past the limit"),
    ],
)
def test_damaged_or_newer_saved_fit_is_rejected(old, new, message):
    Path("fit.json").write_text((ROOT / "tests/saved/version_1.json").read_text().replace(old, new, 1))
    with pytest.raises(cm.InputError, match=message):
        cm.load("fit.json")


def test_fit_recovers_the_parameters_of_simulated_trials(cli):
    model_and_items = "gcm:sensitivity=2:gamma=1.5 items.csv --set attention=.7,.3 --dims x,y --category label"
    cli(f"simulate {model_and_items} --repeats 50 --participants 40 --out new.csv")
    table = parse_csv_output(cli(f"fit gcm new.csv {POOLED_TRIAL_OPTIONS} --format csv"))
    assert_allclose(table.loc[0, ["sensitivity", "gamma", "attention_x"]].astype(float), [2, 1.5, 0.7], rtol=0.08)


def test_saved_fit_matches_dimensions_by_name_and_rejects_inapplicable_options(cli):
    cli(f"{FIT} --out out")
    assert cli("predict out items.csv --dims y,x") == cli("predict out items.csv")
    for flag, value in (("--by", "participant"), ("--blocks", 2), ("--design", "items.csv")):
        assert f"leave out {flag}" in cli(f"predict out trials.csv {flag} {value}", status=2)[1]
    assert "leave out --blocks" in cli("simulate out items.csv --blocks 2", status=2)[1]
    with pytest.raises(cm.InputError, match="holds no responses"):
        cm.intervals(cm.load("out"))


def test_input_column_named_like_a_result_column_keeps_its_values(items):
    renamed = items.rename(columns={"x": "row", "y": "trial"})
    table = cm.simulate("guess", renamed, dims=["row", "trial"])
    assert_allclose(table[["row_data", "trial_data"]], items[["x", "y"]])


def test_saved_fit_with_sorted_keys_predicts_the_same(trials, items, tmp_path):
    result = cm.fit("gcm", trials, **POOLED_TRIALS | {"dims": ["y", "x"]})
    result.save(path := tmp_path / "fit.json")
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True))
    pd.testing.assert_frame_equal(cm.load(path).predict(items), result.predict(items))

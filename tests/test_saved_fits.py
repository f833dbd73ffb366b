"""Saving and loading fits, and the options of a prediction from one."""

import json
import pickle
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from functools import reduce
from operator import getitem

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import catmodels as cm
from catmodels.analysis.encoding import decode_json_value, to_json_value
from catmodels.analysis.saved import describe_settings
from catmodels.models import REGISTRY
from tests.conftest import ROOT, TRIALS

OPTIONS = {**TRIALS, "by": "participant", "starts": 2, "quiet": True}
VERSION_1_PATH = ROOT / "tests/golden/fit_counts.json"
DELETED = object()


@dataclass(frozen=True, kw_only=True)
class CustomGCM(cm.GCM):
    pass


@pytest.fixture(scope="module")
def result(trials):
    return cm.fit("gcm,rulex", trials, dimension_scaling="range", **OPTIONS)


@pytest.fixture(scope="module")
def fit_path(result, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.json"
    result.save(path)
    return path


@pytest.fixture
def reload_fit(tmp_path):
    def save_and_load(fit):
        fit.save(tmp_path / "again.json")
        return cm.load(tmp_path / "again.json")

    return save_and_load


def write_edited_copy(source_path, directory, keys, value):
    """Write the document with `value` at the path `keys`, and return the new file."""
    document = json.loads(source_path.read_text())
    parent = reduce(getitem, keys[:-1], document)
    if value is DELETED:
        del parent[keys[-1]]
    else:
        parent[keys[-1]] = value
    path = directory / "edited.json"
    path.write_text(json.dumps(document))
    return path


def test_stored_keys_are_those_of_format_version_2(fit_path):
    document = json.loads(fit_path.read_text())
    objects = {
        "format format_version settings data_summary notes by responses levels simulation table fits "
        "memories": document,
        "versions inputs data models search": document["settings"],
        "share objective starts learners seed": document["settings"]["search"],
        "learners seed": document["simulation"],
        "model memory share types time_sd": document["fits"][0][0],
        "categories stimuli labels frequencies order blocks dimensions scales": document["memories"][0],
        "row_kind participant_count participant_columns scored_count response_count feedback_count categories "
        "dimensions memory below_chance": document["data_summary"],
    }
    assert [set(entry) for entry in objects.values()] == [set(keys.split()) for keys in objects]
    assert document["format_version"] == 2


def test_loaded_fit_equals_the_result(result, fit_path, items):
    saved = cm.load(fit_path)
    assert_frame_equal(saved.table, result.table, check_dtype=False)
    assert_frame_equal(saved.predict(items), result.predict(items), check_dtype=False)
    for name in ("by", "responses", "notes", "settings", "data_summary", "simulation", "warning_messages"):
        assert getattr(saved, name) == getattr(result, name)


def test_saving_a_loaded_fit_writes_the_same_file(fit_path, tmp_path):
    cm.load(fit_path).save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == fit_path.read_text()


def test_order_of_keys_does_not_matter(trials, items, tmp_path):
    result = cm.fit("gcm", trials, **OPTIONS | {"dims": ["y", "x"]})
    result.save(path := tmp_path / "fit.json")
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True))
    assert_frame_equal(cm.load(path).predict(items), result.predict(items), check_dtype=False)


def test_saved_fit_pickles(fit_path, items):
    saved = cm.load(fit_path)
    assert_frame_equal(pickle.loads(pickle.dumps(saved)).predict(items), saved.predict(items))


def test_saved_fit_lacks_the_attributes_of_a_result(fit_path):
    assert not hasattr(cm.load(fit_path), "predictions")


def test_fit_and_predict_do_not_import_pydantic():
    code = """
import sys, catmodels as cm
path = "tests/golden/counts.csv"
cm.fit("gcm", path, dims=["x", "y"], category="label", counts={"A": "A", "B": "B"}, starts=1).predict(path)
sys.exit("pydantic" in sys.modules)
"""
    process = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (["notes"], DELETED, "notes is missing"),
        (["simulation", "learners"], 0, "simulation.learners: Input should be greater"),
        (["settings", "data", "dims"], "x", "settings.data.dims: Input should be a valid list"),
        (["levels", "y"], DELETED, "levels lacks 'y'"),
        (["by"], ["absent"], "table[0] lacks the column 'absent'"),
        (["responses"], ["A", "C"], "responses lacks 'B'"),
        (["table", 1, "nll"], "low", "table[1].nll: "),
        (["table", 1, "converged"], DELETED, "table[1].converged is missing"),
        (["table", 0], DELETED, "one for each row of table"),
        (["fits", 1, 0], [], "fits[1][0]: Input should be a JSON object"),
        (["fits", 0, 0, "memory"], 99, "memory in fits[0] holds the index 99"),
        (["fits", 0, 0, "share"], 0.5, "share in fits[0] must sum to 1"),
        (["fits", 1, 0, "types"], [0.5], "fits[1][0]: types must sum to 1"),
        (["fits", 0, 0, "model", "$"], 3, "fits[0][0].model: its key"),
        (["fits", 0, 0, "model", "gamma"], -1, "fits[0][0].model: GCM gamma"),
        (["fits", 0, 0, "model", "gama"], 1, "fits[0][0].model: There is no GCM setting gama"),
        (["fits", 1, 0, "model", "rules"], [3], "fits[1][0].model: RULEX rules must be"),
        (["fits", 1, 0, "model", "rules"], [{"$": "rule"}], "fits[1][0].model.rules[0].boxes is missing"),
        (["memories", 0, "labels", 0], 2, "memories[0]: labels holds the index 2"),
        (["memories", 0, "stimuli", 0], [1], "memories[0].stimuli has 1 values"),
        (["memories", 0, "frequencies", 0], float("nan"), "memories[0].frequencies[0]: "),
    ],
)
@pytest.mark.parametrize("format_version", [1, 2])
def test_damaged_file_names_the_field(fit_path, tmp_path, format_version, keys, value, message):
    source_path = fit_path if format_version == 2 else ROOT / "tests/golden/fit_pooled.json"
    with pytest.raises(cm.InputError, match=f"is damaged: .*{re.escape(message)}"):
        cm.load(write_edited_copy(source_path, tmp_path, keys, value))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"x,y\n1,2\n", "not valid JSON"),
        (b"\xff\x00\xfe", "not valid JSON"),
        (b"[]", "not a saved fit: Input should be a JSON object"),
        (b'{"format": "other", "format_version": 1}', "not a saved fit: format"),
        (b'{"format": "catmodels fit", "format_version": 3}', "format version 3.*upgrade catmodels"),
        (b"[" * 400_000, "nested past the limit"),
    ],
    ids=["csv", "binary", "array", "other_format", "newer_version", "deep"],
)
def test_other_files_are_rejected(tmp_path, content, message):
    (tmp_path / "fit.json").write_bytes(content)
    with pytest.raises(cm.InputError, match=message):
        cm.load(tmp_path)


@pytest.mark.parametrize("keys", [["settings", "search"], ["fits", 0, 0, "model", "gamma"]])
def test_deep_value_in_valid_json_is_rejected(fit_path, tmp_path, keys):
    path = write_edited_copy(fit_path, tmp_path, keys, "DEEP")
    path.write_text(path.read_text().replace('"DEEP"', "[" * 2000 + "]" * 2000))
    with pytest.raises(cm.InputError, match="nested past the limit"):
        cm.load(path)


def test_unregistered_model_is_named_on_saving_and_on_loading(trials, items, tmp_path, monkeypatch):
    result = cm.fit(CustomGCM(), trials, **OPTIONS)
    path = tmp_path / "fit.json"
    with pytest.raises(cm.InputError, match=r"REGISTRY\['customgcm'\] = CustomGCM"):
        result.save(path)
    assert not path.exists()
    with monkeypatch.context() as patch:
        patch.setitem(REGISTRY, "custom", CustomGCM)
        result.save(path)
        assert_frame_equal(cm.load(path).predict(items), result.predict(items), check_dtype=False)
    with pytest.raises(cm.InputError, match="the model 'custom' is not installed or registered") as caught:
        cm.load(path)
    assert "damaged" not in str(caught.value)


def test_deterministic_rulex_fit_saves(trials, items, reload_fit):
    rule = cm.Rule([cm.Box(0, {0: (1.5, 3.5)})], otherwise=1)
    result = cm.fit(cm.DeterministicRULEX(rule=rule), trials, **OPTIONS)
    assert_frame_equal(reload_fit(result).predict(items), result.predict(items), check_dtype=False)


@pytest.mark.parametrize(
    "value",
    [cm.Free(0, np.inf), cm.Rule([cm.Box(0, {1: (-np.inf, "t")})], 1, [2]), cm.GCM(gamma=1, bias=cm.Free()), -np.inf],
    ids=["free", "rule", "model", "infinity"],
)
def test_tagged_value_survives_json(value):
    assert decode_json_value(json.loads(json.dumps(to_json_value(value), allow_nan=False))) == value


@pytest.mark.parametrize("container", [pd.Index, pd.array, pd.Categorical])
def test_pandas_array_in_an_option_is_stored_as_a_list(result, container):
    options = replace(result.dataset.options, where={"participant": container(["s1", "s3"])})
    settings = describe_settings(replace(result.dataset, options=options), result.models, result.fit_options)
    assert settings["data"]["where"] == {"participant": ["s1", "s3"]}


@pytest.mark.parametrize("container", [np.array, pd.Series, set])
def test_array_in_where_saves_and_predicts(trials, items, reload_fit, container):
    named_trials = trials.assign(participant=trials.participant.map("s{}".format))
    result = cm.fit("gcm", named_trials, where={"participant": container(["s1", "s3"])}, **OPTIONS)
    saved = reload_fit(result)
    assert sorted(saved.settings["data"]["where"]["participant"]) == ["s1", "s3"]
    assert list(saved.predict(items).participant.unique()) == ["s1", "s3"]
    assert_frame_equal(saved.predict(items), result.predict(items), check_dtype=False)


def test_infinite_option_survives_a_second_save(trials, reload_fit):
    result = cm.fit("gcm", trials, where={"trial": (10, np.inf)}, **OPTIONS)
    assert reload_fit(reload_fit(result)).settings == result.settings


def test_learners_and_seed_apply_to_a_prediction_from_a_fit(items):
    saved = cm.load(ROOT / "tests/golden/fit_stochastic.json")
    default = cm.predict(saved, items)
    assert_frame_equal(cm.predict(saved, items, seed=saved.simulation.seed, learners=32), default)
    assert not cm.predict(saved, items, seed=1).equals(default)
    assert not cm.predict(saved, items, learners=1).equals(default)
    with pytest.raises(cm.InputError, match="learners must be"):
        cm.predict(saved, items, learners=0)


@pytest.mark.parametrize("function", [cm.predict, cm.simulate])
@pytest.mark.parametrize(("name", "value"), [("blocks", 2), ("by", "x"), ("memory", "final"), ("axes", "meaningful")])
def test_fit_rejects_training_options(items, function, name, value):
    with pytest.raises(cm.InputError, match=f"leave out {name}="):
        function(cm.load(VERSION_1_PATH), items, **{name: value})


def test_fit_rejects_a_response_column(trials):
    with pytest.raises(cm.InputError, match="leave out response="):
        cm.predict(cm.load(VERSION_1_PATH), trials, response="response")


def test_fit_accepts_options_at_their_defaults(result, items):
    assert_frame_equal(result.predict(items, dims=(), by=(), train_where={}, blocks=None), result.predict(items))


def test_fit_joins_a_table_of_stimuli(result, items):
    joined = cm.predict(result, items[["item"]], stimuli=items, on="item")
    assert joined.predicted_A.equals(result.predict(items).predicted_A)


def test_fit_simulates_rows_in_trial_order(result, items):
    simulated = cm.simulate(result, items.iloc[::-1], trial="item")
    assert list(simulated.item[:16]) == list(items.item)

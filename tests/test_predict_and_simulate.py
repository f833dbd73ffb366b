"""The keywords of `predict` and `simulate`, and the simulation of learners that are written in NumPy."""

import inspect
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import catmodels as cm
from catmodels.models import REGISTRY
from catmodels.observations.keywords import ItemKeywords
from tests.conftest import ROOT

COLUMNS = {"dims": ["x", "y"], "category": "label"}
GCM = cm.GCM(sensitivity=2, gamma=1, attention=0.5)


@dataclass(frozen=True, kw_only=True)
class RepeatFeedback(cm.Learner):
    """Responds with the label of the last trial that had feedback."""

    def initialize_state(self, training, parameters, run_count):
        return np.full((run_count, training.category_count), 1 / training.category_count)

    def predict_trial(self, state, stimuli, parameters):
        return state

    def update_state(self, state, stimuli, targets, parameters):
        return targets


@dataclass(frozen=True, kw_only=True)
class RandomPreference(RepeatFeedback):
    """Draws one category before the first trial, and always responds with it."""

    is_stochastic = True

    def initialize_state(self, training, parameters, run_count):
        categories = np.random.default_rng(training.seed).integers(training.category_count, size=run_count)
        return np.eye(training.category_count)[categories]

    def update_state(self, state, stimuli, targets, parameters):
        return state


@pytest.fixture(params=["predict", "simulate", "SavedFit.predict"])
def function_case(request):
    """Return the name of a function, the function, and a valid first argument."""
    if request.param == "SavedFit.predict":
        return request.param, cm.SavedFit.predict, cm.load(ROOT / "tests/golden/fit_counts.json")
    return request.param, getattr(cm, request.param), GCM


def test_signature_lists_every_keyword(function_case):
    _, function, _ = function_case
    assert inspect.signature(function).parameters.keys() >= {"quiet", "seed", *ItemKeywords.__annotations__}


def test_misspelled_keyword_names_the_function(function_case, items):
    name, function, model = function_case
    with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected keyword argument 'dim'"):
        function(model, items, dim="x")


@pytest.mark.parametrize("quiet", [False, True])
def test_notes_are_logged_unless_quiet(function_case, items, caplog, capsys, quiet):
    _, function, model = function_case
    function(model, pd.concat([items, pd.DataFrame({"item": [99]})], ignore_index=True), quiet=quiet, **COLUMNS)
    assert ("Skipped 1 row" in caplog.text) != quiet
    assert capsys.readouterr() == ("", "")


def test_simulate_has_no_learners_keyword(items):
    with pytest.raises(TypeError, match="'learners'"):
        cm.simulate(GCM, items, learners=10, **COLUMNS)


@pytest.mark.parametrize("blocks", [None, 3])
def test_numpy_learner_is_simulated_in_each_participants_order(items, blocks):
    simulated = cm.simulate(RepeatFeedback(), items, blocks=blocks, participants=5, repeats=2, **COLUMNS)
    expected = simulated.label.groupby(simulated.participant).transform(lambda labels: labels.ffill().shift()).dropna()
    assert len(expected) == len(simulated) - 5  # the first item is labelled
    assert list(simulated.response[expected.index]) == list(expected)


@pytest.mark.parametrize("blocks", [None, 3])
def test_stochastic_learner_is_a_separate_run_for_each_participant(items, blocks):
    options = {"blocks": blocks, "participants": 70, **COLUMNS}
    simulated = cm.simulate(RandomPreference(), items, **options)
    assert list(simulated.groupby("participant").response.nunique()) == [1] * 70
    assert set(simulated.response) == {"A", "B"}
    assert simulated.equals(cm.simulate(RandomPreference(), items, **options))
    assert not simulated.response.equals(cm.simulate(RandomPreference(), items, seed=1, **options).response)


def test_saved_fit_of_a_stochastic_learner_simulates(trials, items, tmp_path, monkeypatch):
    monkeypatch.setitem(REGISTRY, "preference", RandomPreference)
    cm.fit("preference", trials, response="response", by="participant", starts=1, **COLUMNS).save(tmp_path / "fit.json")
    simulated = cm.simulate(cm.load(tmp_path), items, participants=3)
    assert len(simulated) == 4 * 3 * len(items)
    assert set(simulated.response) == {"A", "B"}

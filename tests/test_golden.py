"""The published convention reproduces the fits of release 0.2.0, and its saved fits predict what they did."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import catmodels as cm
from tests.golden.record import DIRECTORY, JOBS, read_probes

# These models divide each coordinate by its range, which release 0.2.0 did not.
UNIT_FREE_MODELS = ["mixed", "conjunctive"]
DETERMINISTIC_FITS = [
    (name, model_name)
    for name, (model_names, _, _) in JOBS.items()
    for model_name in model_names.split(",")
    if name != "stochastic" and not (name == "unequal_ranges" and model_name in UNIT_FREE_MODELS)
]


@pytest.mark.parametrize("name", JOBS)
def test_version_1_fit_predicts_what_it_did(name, tmp_path):
    _, data_name, _ = JOBS[name]
    probes = read_probes(data_name)
    expected = pd.read_csv(DIRECTORY / f"predictions_{name}.csv")
    saved = cm.load(DIRECTORY / f"fit_{name}.json")
    saved.save(tmp_path / "fit.json")
    assert json.loads((tmp_path / "fit.json").read_text())["format_version"] == 2
    for fit in (saved, cm.load(tmp_path / "fit.json")):
        predicted = fit.predict(probes)[expected.columns]
        assert list(predicted.model) == list(expected.model)
        assert_allclose(predicted.drop(columns="model"), expected.drop(columns="model"), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("name", "model_name"), DETERMINISTIC_FITS)
def test_published_convention_gives_the_recorded_fits(name, model_name):
    _, data_name, options = JOBS[name]
    recorded = cm.load(DIRECTORY / f"fit_{name}.json").table
    expected = recorded[recorded.model == model_name]
    settings = "bias=1" if model_name == "guess" else "lapse=0"
    memory = None if model_name == "alcove" else "final"
    data = pd.read_csv(DIRECTORY / f"{data_name}.csv")
    actual = cm.fit(f"{model_name}:{settings}", data, memory=memory, **options).table
    assert len(actual) == len(expected)
    assert_allclose(actual.k, expected.k)
    # ALCOVE's loss has many shallow optima side by side, and 0.2.0 ended in ones up to 0.02 apart from seed to seed.
    max_improvement = 0.02 if model_name == "alcove" else 1e-3
    assert (actual.bic - expected.bic.to_numpy()).between(-max_improvement, 1e-3).all()

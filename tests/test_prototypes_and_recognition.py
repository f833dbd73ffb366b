import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import catmodels as cm
from calibration import equations
from tests.conftest import ROOT, get_shared_path


@pytest.fixture
def six_features():
    table = pd.read_csv(ROOT / "data/nj00/table_07.csv")
    stimuli = table.filter(regex=r"^d\d")
    return cm.Design(stimuli, stimuli, table.category == "B")


def test_prototype_is_the_frequency_weighted_mean_of_the_exemplars(rng):
    probes, exemplars = rng.random((5, 2)), np.array([[0, 0], [4, 8], [1, 1]])
    model = cm.Prototype(sensitivity=2, attention=[0.3, 0.7], metric="euclidean")
    expected = equations.predict_gcm(probes, [[1, 2], [1, 1]], [0, 1], 2, 1, [0.3, 0.7], metric="euclidean")
    assert_allclose(model.predict(probes, exemplars, [0, 0, 1], [3, 1, 1]).probabilities, expected)


def test_prototype_fits_reach_the_reference_optima(six_features):
    trials = pd.read_csv(get_shared_path("external/devraj2024/trials.csv"))
    reference = pd.read_csv(get_shared_path("external/devraj2024/reference_fits.csv")).sort_values("participant")
    items = trials.drop_duplicates("stimulus").sort_values("stimulus")
    stimuli = items.filter(regex=r"^d\d")
    counts = trials.groupby(["participant", "stimulus"]).response.value_counts().unstack(fill_value=0)
    objective = cm.Likelihood(counts[["A", "B"]].to_numpy().reshape(60, 14, 2))
    fits = cm.estimate_batch(cm.Prototype(), cm.Design(stimuli, stimuli, items.category == "B"), objective)
    assert_allclose(fits.losses, reference.prototype_nll, atol=2e-3)
    assert fits[0].k == 6


def test_additive_prototype_matches_equation_b1(six_features):
    population = cm.AdditivePrototype(attention=1, guessing=0.1).on(six_features).predict()
    assert_allclose(population.probabilities[:7, 0], [0.95, 0.8, 0.8, 0.8, 0.8, 0.8, 0.2])
    fit = cm.estimate(cm.AdditivePrototype(), six_features, cm.Likelihood(population.probabilities))
    assert_allclose(list(fit.parameters.values()), [*[1 / 6] * 6, 0.1, 0], atol=1e-4)


def test_gcm_response_surface_matches_the_known_boundaries(six_features):
    arguments = (six_features, six_features.categories, [0, 7], [6, 13])
    surface = cm.response_surface(cm.GCM(gamma=1), *arguments)
    x = [0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95]
    assert_allclose(np.interp(x, surface.x, surface.low), [0.5, 0.4, 0.3, 0.25, 0.2, 0.3, 0.44, 0.5], atol=0.02)
    assert_allclose(np.interp(x, surface.x, surface.high), [0.5, 0.5, 0.5, 0.75, 0.8, 0.85, 0.9, 0.95], atol=0.02)
    assert cm.response_surface(cm.GCM(), *arguments).low[-1] < 0.01


def test_recognition_fit_matches_shin_and_nosofsky():
    def read_tables(kind):
        paths = (
            get_shared_path(f"external/shin_nosofsky1992/shin_nosofsky_1992_{kind}{number}.csv") for number in (1, 2, 3)
        )
        return pd.concat(pd.read_csv(path, sep=";", decimal=",") for path in paths)

    patterns, responses = read_tables("cat"), read_tables("responses_cat")
    stimuli = patterns.iloc[:, 1:].to_numpy()
    old_counts = (150 * responses.Observed).round().to_numpy()
    design = cm.Design(stimuli, stimuli[patterns.Exemplar.str.startswith("O")], np.zeros(18))
    objective = cm.Likelihood(np.column_stack([old_counts, 150 - old_counts]))
    fit = cm.estimate(cm.Recognition(metric="euclidean"), design, objective)
    assert (round(fit.loss, 3), fit.k) == (2309.703, 7)
    expected = [4.903, 0.280, 0.006, 0.084, 0.102, 0.392, 0.218, 0.198, 0, 0]
    assert_allclose(list(fit.parameters.values()), expected, atol=2e-3)
    assert_allclose(fit.population.probabilities[:, 0], responses.Predicted, atol=1.5e-3)


def test_recognition_sums_over_every_category(rng):
    probes, exemplars = rng.random((6, 2)), rng.random((9, 2))
    familiarity = np.exp(-3 * equations.compute_distances(probes, exemplars, [0.4, 0.6])).sum(axis=1)
    model = cm.Recognition(sensitivity=3, criterion=2, attention=[0.4, 0.6])
    population = model.predict(probes, exemplars, np.arange(9) % 3)
    assert_allclose(population.probabilities[:, 0], familiarity / (familiarity + 2))

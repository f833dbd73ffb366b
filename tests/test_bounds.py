from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import catmodels as cm
from tests.conftest import get_shared_path, load_reference_cases


def create_likelihood(responses):
    return cm.Likelihood(np.eye(2)[np.asarray(responses, int)])


def create_noiseless_likelihood(model, design):
    """Return the likelihood of counts that equal the model's probabilities."""
    return cm.Likelihood(model.on(design).predict().probabilities)


def test_predictions_match_grt():
    cases = [case for case in load_reference_cases("bounds") if case["kind"] == "evaluate"]
    assert len(cases) == 3
    for case in cases:
        params = case["params"]
        common = {"coefficients": params["coeffs"], "offset": params["bias"]}
        if case["model"] == "linear":
            model = cm.LinearBound(noise=params["noise"], **common)
        else:
            model = cm.QuadraticBound(noise=params["cnoise"] ** 0.5, perceptual_noise=params["pnoise"] ** 0.5, **common)
        population = model.on(cm.Probes(case["inputs"]["stimuli"])).predict()
        assert_allclose(population.probabilities[:, 0], case["outputs"]["p_response0"], rtol=0, atol=1e-10)


def test_fits_match_grt():
    models = {
        "linear": cm.LinearBound(),
        "quadratic": cm.QuadraticBound(),
        "conjunctive": cm.ConjunctiveBound(noise_by_dimension=False),
    }
    cases = [case for case in load_reference_cases("bounds") if case["kind"] == "fit"]
    assert len(cases) == 5
    for case in cases:
        inputs, outputs = case["inputs"], case["outputs"]
        design = cm.Probes(inputs["stimuli"])
        objective = create_likelihood(inputs["responses"])
        fit = cm.estimate(models[case["model"]], design, objective)
        assert fit.loss == pytest.approx(-outputs["log_likelihood"], abs=1e-6)
        assert_allclose(fit.population.probabilities[:, 0], outputs["p_response0"], atol=1e-4)
        if case["model"] == "linear":
            params = outputs["params"]
            estimates = [*fit.model.coefficients, fit.model.offset, fit.model.noise]
            assert_allclose(estimates, [*params["coeffs"], params["bias"], params["noise"]], rtol=1e-3)
        for name, guess in (("unbiased", cm.Guess(bias=1)), ("biased", cm.Guess())):
            expected_loss = -outputs["guessing_log_likelihood"][name]
            assert cm.estimate(guess, design, objective).loss == pytest.approx(expected_loss)


@pytest.mark.parametrize(
    ("participant", "expected"),
    [
        (3, [58.562, 59.550, 32.697, 14.944]),
        (6, [50.934, 48.374, 11.638, 9.227]),
        (10, [65.876, 66.735, 65.874, 64.533]),
        (22, [64.306, 64.333, 64.195, 63.467]),
    ],
)
def test_fits_to_published_data_reach_the_reference_optima(participant, expected):
    trials = pd.read_csv(get_shared_path(f"external/crossley/sub_{participant}_data.csv"))
    trials = trials[trials.trial.between(200, 299) & trials.resp.isin(["A", "B"])]
    design = cm.Probes(trials[["x", "y"]])
    objective = create_likelihood(trials.resp == "B")
    models = [
        cm.UnidimensionalBound(dimension=0),
        cm.UnidimensionalBound(dimension=1),
        cm.LinearBound(),
        cm.QuadraticBound(),
    ]
    fits = [cm.estimate(model, design, objective) for model in models]
    assert_allclose([fit.loss for fit in fits], expected, atol=1e-3)
    assert [fit.k for fit in fits] == [2, 2, 3, 6]
    assert cm.estimate(cm.UnidimensionalBound(), design, objective).loss == pytest.approx(min(expected[:2]), abs=1e-3)


@pytest.mark.parametrize(("corner", "category"), list(product(range(4), range(2))))
def test_conjunctive_fit_recovers_each_corner_and_category(rng, corner, category):
    design = cm.Probes(rng.uniform(0, 100, (60, 2)))
    generating_model = cm.ConjunctiveBound(
        criteria=[35, 60], noise=7, noise_scales="range", corner=corner, category=category
    )
    fit = cm.estimate(cm.ConjunctiveBound(), design, create_noiseless_likelihood(generating_model, design))
    assert_allclose(list(fit.parameters.values()), [7, 35, 60, corner, category, 0], atol=1e-3)
    assert (fit.k, fit.at_bound) == (3, {})


@pytest.mark.parametrize(("dimension", "category"), list(product(range(3), range(2))))
def test_unidimensional_fit_recovers_each_dimension_and_category_in_any_units(rng, dimension, category):
    unit = [1e-3, 1, 1e4][dimension]
    design = cm.Probes(rng.uniform(5, 6, (40, 3)) * [1e-3, 1, 1e4])
    generating_model = cm.UnidimensionalBound(
        criterion=5.3 * unit, noise=0.1 * unit, dimension=dimension, category=category
    )
    fit = cm.estimate(cm.UnidimensionalBound(), design, create_noiseless_likelihood(generating_model, design), starts=1)
    assert_allclose(list(fit.parameters.values()), [0.1 * unit, 5.3 * unit, dimension, category, 0], rtol=1e-4)


def test_perceptual_noise_matches_the_moments_of_a_simulated_percept(rng):
    model = cm.QuadraticBound(coefficients=[1, -0.5, 0.7, 0.3, -1], offset=0.2, noise=0.3, perceptual_noise=[0.4, 0.7])
    x, y = rng.normal([0.5, 0.8], [0.4, 0.7], (10**6, 2)).T
    discriminant = x * x - 0.5 * y * y + 0.7 * x * y + 0.3 * x - y + 0.2 + rng.normal(0, 0.3, 10**6)
    expected = (
        cm.LinearBound(coefficients=[1], offset=0, noise=discriminant.std())
        .on(cm.Probes([[discriminant.mean()]]))
        .predict()
    )
    assert_allclose(model.on(cm.Probes([[0.5, 0.8]])).predict().probabilities, expected.probabilities, atol=2e-3)


@pytest.mark.parametrize(
    "model", [cm.UnidimensionalBound(), cm.ConjunctiveBound(), cm.LinearBound(), cm.QuadraticBound()]
)
def test_separable_and_constant_responses_have_zero_loss(rng, model):
    stimuli = rng.uniform(500, 510, (50, 2))
    for responses in (stimuli[:, 1] > 504, np.zeros(50)):
        fit = cm.estimate(model, cm.Probes(stimuli), create_likelihood(responses))
        assert fit.loss < 1e-3
        assert create_likelihood(responses)(fit.population) < 1e-3


def test_linear_fit_with_fixed_noise_recovers_the_direction_and_offset(rng):
    design = cm.Probes(rng.normal(size=(50, 2)))
    generating_model = cm.LinearBound(coefficients=[0.6, -0.8], offset=0.3, noise=0.5)
    fit = cm.estimate(cm.LinearBound(noise=0.5), design, create_noiseless_likelihood(generating_model, design))
    assert_allclose(fit.model.get_slope_and_intercept(), (0.75, 0.375), atol=1e-4)
    assert fit.k == 2


def test_invalid_designs_and_dimension_indices_are_rejected():
    with pytest.raises(cm.InputError, match="two categories"):
        cm.LinearBound().on(cm.Probes([[0]], category_names="ABC"))
    with pytest.raises(cm.InputError, match="dimension holds 2"):
        cm.UnidimensionalBound(dimension=2, category=0, criterion=0, noise=1).on(cm.Probes([[0, 0]])).predict()
    with pytest.raises(cm.InputError, match="needs exemplars"):
        cm.GCM().on(cm.Probes([[0]]))


def test_slope_of_a_vertical_boundary_is_rejected():
    with pytest.raises(cm.InputError, match="vertical"):
        cm.LinearBound(coefficients=[1, 0], offset=1).get_slope_and_intercept()

"""The gradients and information matrices of the losses equal finite differences of the predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, xlogy

import catmodels as cm
from calibration import equations
from catmodels.fitting.estimate import build_problem
from catmodels.search.fisher_scoring import compute_loss_derivatives

LAPSE = {"lapse": cm.Free()}
SIMILARITY_MODELS = [
    *(
        cm.GCM(metric=metric, gradient=gradient, bias=cm.Free(), background=cm.Free(), **LAPSE)
        for metric, gradient in equations.GEOMETRIES
    ),
    cm.GCM(sensitivity=cm.Free(0.5, 9)),
    cm.Prototype(**LAPSE),
    cm.Recognition(**LAPSE),
]
PROBIT_MODELS = [
    cm.LinearBound(),
    cm.LinearBound(**LAPSE),
    cm.QuadraticBound(**LAPSE),
    cm.UnidimensionalBound(**LAPSE),
    cm.ConjunctiveBound(**LAPSE),
]


def select_interior_values(space):
    """Return one row of values that is away from the bounds, and is not symmetric in any simplex."""
    starts = space.generate_starts(3, seed=0)
    values = space.to_values((starts[[0]] + starts[[2]]) / 2)
    values[:, space.choices] = 1
    return values


def compute_central_differences(function, values, slots):
    """Return the central differences of a function of a batch of values, with a row for each of `slots`."""
    steps = np.diag(1e-5 * (np.abs(values[0]) + 1e-2))[slots]
    return ((function(values + steps) - function(values - steps)).T / (2 * steps.sum(axis=1))).T


@pytest.mark.parametrize("model", [*SIMILARITY_MODELS, *PROBIT_MODELS], ids=lambda model: type(model).__name__)
def test_analytic_derivatives_on_a_static_design_match_finite_differences(model, rng):
    design = cm.Design(rng.random((40, 2)), rng.random((9, 2)), np.arange(9) % 2)
    counts = rng.integers(1, 9, (40, 2))
    problem = build_problem(model, [(design, cm.Likelihood(counts))])
    assert problem.analytic_likelihoods
    reparameterization = problem.reparameterization
    values, slots = select_interior_values(reparameterization.space), reparameterization.space.continuous_slots

    def predict(batch):
        return problem.predictor.compute_population(reparameterization.to_predictor_values(batch)).probabilities

    [loss], [gradient], [information] = compute_loss_derivatives(
        problem.create_evaluator(), values, np.zeros(1, np.intp)
    )
    [probabilities], jacobian = predict(values), compute_central_differences(predict, values, slots)
    expected_gradient = -np.einsum("sec,ec->s", jacobian, counts / probabilities)
    event_totals = counts.sum(axis=1, keepdims=True)
    expected_information = np.einsum("sec,tec,ec->st", jacobian, jacobian, event_totals / probabilities)
    assert_allclose(loss, -xlogy(counts, probabilities).sum(), rtol=1e-10)
    assert_allclose(gradient[slots], expected_gradient, rtol=1e-6, atol=1e-6)
    assert_allclose(information[np.ix_(slots, slots)], expected_information, rtol=1e-6, atol=1e-6)


def test_weighted_individual_likelihood_equals_repeated_participants(grid, rng):
    model = cm.RULEX(criterion=0.2)
    population = model.on(grid).predict(weights=np.arange(1, 8), sensitivity=2, noise=0.3)
    counts, weights = rng.multinomial(4, population.type_probabilities[[1, 4, 6]]), np.array([3, 0, 2])
    weighted = cm.IndividualLikelihood(counts, by_participant=True, weights=weights)
    repeated = cm.IndividualLikelihood(counts.repeat(weights, axis=0), by_participant=True)
    log_likelihoods = xlogy(counts[:, None], population.type_probabilities).sum(axis=(2, 3))
    assert weighted(population) == pytest.approx(-weights @ logsumexp(log_likelihoods, axis=1, b=population.weights))

    problems = [build_problem(model, [(grid, objective)]) for objective in (weighted, repeated)]
    space = problems[0].reparameterization.space
    values, datasets = select_interior_values(space), np.zeros(1, np.intp)
    actual, expected = (compute_loss_derivatives(each.create_evaluator(), values, datasets) for each in problems)
    for actual_array, expected_array in zip(actual, expected, strict=True):
        assert_allclose(actual_array, expected_array, rtol=1e-9, atol=1e-9)

    def compute_losses(batch):
        return problems[0].compute_search_losses(batch, np.zeros(len(batch), np.intp))

    assert_allclose(
        actual[1][0], compute_central_differences(compute_losses, values, space.continuous_slots), rtol=1e-4, atol=1e-5
    )

"""The compiled likelihoods and `Likelihood` apply the same floor to a probability."""

import numpy as np
import pytest

import catmodels as cm
from catmodels.trial_sequences import TrialSequences

LOSS_AT_FLOOR = -np.log(1e-250)
POINTS = np.array([[0.0], [1.0], [2.0]])
# In each dataset, one response is the category of a stimulus other than the one shown.
DATASETS = {
    "two categories": (cm.Design(POINTS[:2], POINTS[:2], [0, 1]), [[9, 1], [0, 10]]),
    "three categories": (cm.Design(POINTS, POINTS, [0, 1, 2]), [[9, 1, 0], [0, 10, 0], [0, 0, 10]]),
    "sequential": (TrialSequences(POINTS[:2], [0, 1], [0, 1, 0, 1]), [[1, 0], [0, 1], [0, 1], [0, 1]]),
}


def assert_loss_matches_likelihood(model, design, counts):
    objective = cm.Likelihood(counts)
    fit = cm.estimate(model, design, objective)
    assert fit.loss == pytest.approx(objective(fit.population), rel=1e-12)
    return fit.loss


@pytest.mark.parametrize("model_type", [cm.GCM, cm.Prototype])
@pytest.mark.parametrize("dataset", DATASETS)
def test_a_response_whose_probability_underflows_costs_the_floor(model_type, dataset):
    model = model_type(sensitivity=1000, gamma=1, bias=cm.Free())
    loss = assert_loss_matches_likelihood(model, *DATASETS[dataset])
    assert LOSS_AT_FLOOR - 1e-9 <= loss < LOSS_AT_FLOOR + 2


@pytest.mark.parametrize("model_type", [cm.GCM, cm.Prototype])
@pytest.mark.parametrize("dataset", DATASETS)
@pytest.mark.parametrize("small_bias", [0, 1e-200])
def test_a_fixed_bias_has_no_floor_of_its_own(model_type, dataset, small_bias):
    design, counts = DATASETS[dataset]
    bias = [1, small_bias] if design.category_count == 2 else [0.5, small_bias, 0.5]
    assert_loss_matches_likelihood(model_type(gamma=1, bias=bias), design, counts)


def test_a_decision_bound_has_the_same_floor():
    design = cm.Design(POINTS, POINTS[:2], [0, 1])
    loss = assert_loss_matches_likelihood(cm.UnidimensionalBound(noise=1e-3), design, [[10, 0], [0, 10], [1, 9]])
    assert loss == pytest.approx(LOSS_AT_FLOOR)

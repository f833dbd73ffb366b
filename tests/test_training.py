import tracemalloc
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

import catmodels as cm

CUBE = np.array(list(product([0, 1], repeat=3)))
SETTINGS = {"sensitivity": 2, "phi": 2, "learning_rate": 0.3, "attention_rate": 0.2}
ALCOVE = cm.ALCOVE(**SETTINGS)
XOR = CUBE[:, 0] ^ CUBE[:, 1]


def test_blocks_are_uniform_permutations_with_their_frequencies():
    stimuli, labels = [[0.0], [0.4], [1.5]], [0, 1, 1]
    orders = np.unique([np.random.default_rng(seed).permutation([0, 1, 2, 2]) for seed in range(200)], axis=0)
    weights_by_order = ALCOVE.learn(stimuli, labels, orders).weights.reshape(12, -1)
    final_weights = ALCOVE.run(cm.Training(stimuli, labels, [cm.Blocks(1)], [1, 1, 2], learners=6000)).weights
    matches = (final_weights.reshape(6000, 1, -1) == weights_by_order).all(axis=2)
    assert_array_equal(matches.sum(axis=1), 1)
    assert chisquare(matches.sum(axis=0)).pvalue > 1e-3


@pytest.mark.parametrize(("separately", "order_count"), [(False, 6), (True, 4)])
def test_recorded_block_is_the_mean_over_each_items_trials(separately, order_count):
    stimuli, labels = [[0.0], [0.4]], [0, 1]
    orders = np.array([[0, 1, 0, 1], [0, 1, 1, 0], [1, 0, 0, 1], [1, 0, 1, 0], [0, 0, 1, 1], [1, 1, 0, 0]])
    by_trial = ALCOVE.learn(stimuli, labels, orders).probabilities[:, :, 0]
    expected = [
        [probabilities[order == item].mean() for item in (0, 1)]
        for probabilities, order in zip(by_trial, orders, strict=True)
    ]
    training = cm.Training(stimuli, labels, [cm.Blocks(1, 2, separately, record=True)], learners=200)
    actual = np.unique(ALCOVE.run(training).probabilities[:, :, 0], axis=0)
    assert_allclose(actual, np.unique(expected[:order_count], axis=0))


def test_transfer_phase_does_not_change_the_state():
    order = np.arange(8)
    without_transfer = ALCOVE.run(cm.Training(CUBE, XOR, [cm.Trials(order), cm.Trials(order)]))
    with_transfer = ALCOVE.run(cm.Training(CUBE, XOR, [cm.Trials(order), cm.Transfer([0, 5]), cm.Trials(order)]))
    assert_array_equal(np.delete(with_transfer.probabilities, [8, 9], axis=1), without_transfer.probabilities)
    assert_array_equal(with_transfer.probabilities[0, 8], without_transfer.probabilities[0, 8])


@pytest.mark.parametrize("model", [ALCOVE, cm.BinaryRULEX(storage=0.6, criterion=0.8)])
def test_learner_is_independent_of_batch_size_learner_count_and_thread_count(model, monkeypatch):
    training = cm.Training(CUBE, XOR, [cm.Blocks(4, record=True), cm.Transfer()], learners=700)
    monkeypatch.setenv("CATMODELS_NUM_THREADS", "3")
    large_sample = model.on(training).predict()
    monkeypatch.setenv("CATMODELS_NUM_THREADS", "1")
    monkeypatch.setattr("catmodels.models.learner.POOLED_CELL_COUNT", 1)
    name = next(iter(model.get_declarations()))
    batch = model.on(training.with_seed(0, 45)).predict(**{name: [0.1, getattr(model, name)]})
    assert_array_equal(batch.type_probabilities[1], large_sample.type_probabilities[:45])
    assert_allclose(replace(model, pooled=True).on(training).predict().probabilities, large_sample.probabilities)
    assert not np.allclose(model.on(training.with_seed(1)).predict().probabilities, large_sample.probabilities)


def test_memory_does_not_grow_with_learners_times_trials():
    tracemalloc.start()
    ALCOVE.on(cm.Training(CUBE, XOR, [cm.Blocks(250), cm.Transfer()], learners=2000)).predict()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6  # the orders alone would take 4e6 even as bytes


def test_error_curve_weights_items_by_their_trial_counts():
    training = cm.Training([[0], [1], [2]], [0, 1, None], [cm.Blocks(2, record=True), cm.Transfer()], [3, 1, 1])
    a_probabilities = np.array([0.6, 0.2, 0.9, 0.5, 0, 0, 0])
    population = cm.Population.from_arrays([1], [np.column_stack([a_probabilities, 1 - a_probabilities])])
    assert_allclose(cm.ErrorCurve(training)(population), [0.35, 0.2])
    ordered_training = cm.Training([[0], [1]], [0, 1], [cm.Trials([0, 1, 0, 1, 1, 1, 0])])
    assert_allclose(cm.ErrorCurve(ordered_training, block_size=3)(population), [0.7 / 3, 0.5 / 3, 1])


def test_alcove_parameters_are_recovered_from_one_sequence(rng):
    training = cm.Training(CUBE, XOR, [cm.Trials(rng.integers(0, 8, 80))])
    fit = cm.estimate(cm.ALCOVE(), training, cm.IndividualLikelihood(ALCOVE.on(training).predict().probabilities))
    assert_allclose([fit.parameters[name] for name in SETTINGS], list(SETTINGS.values()), rtol=1e-3)
    assert (fit.converged, fit.simulation_error, fit.k) == (True, 0, 4)


def test_learning_curves_are_fitted_jointly_and_scored_on_independent_orders():
    conditions = []
    for labels in (CUBE[:, 0], XOR):
        training = cm.Training(CUBE, labels, [cm.Blocks(6, record=True)], learners=64)
        curve = cm.ErrorCurve(training)
        conditions.append((training, cm.SquaredError(curve(ALCOVE.on(training).predict()), curve)))
    fit = cm.estimate_jointly(replace(ALCOVE, phi=None, learning_rate=None), conditions, starts=12)
    assert_allclose([fit.model.phi, fit.model.learning_rate], [2, 0.3], rtol=0.05)
    # The data came from the search's own orders, on which the loss is 0. Independent orders add sampling error.
    assert 1e-5 < fit.loss < 1e-2
    assert 0 < fit.simulation_error < 1e-2
    assert len(fit.populations) == 2


def test_search_rejects_points_that_diverge(rng):
    training = cm.Training(CUBE, XOR, [cm.Trials(rng.integers(0, 8, 200))])
    objective = cm.Likelihood(ALCOVE.on(training).predict().probabilities)
    assert cm.evaluate(ALCOVE, training, objective, learning_rate=90, attention_rate=0) == np.inf
    fit = cm.estimate(replace(ALCOVE, learning_rate=cm.Free(0.1, 100)), training, objective)
    assert fit.model.learning_rate == pytest.approx(0.3, abs=1e-4)
    with pytest.raises(cm.FitError, match="no finite loss"):
        cm.estimate(replace(ALCOVE, phi=None, learning_rate=90, attention_rate=0), training, objective)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("order holds 8, which names no stimulus", lambda: ALCOVE.learn(CUBE, XOR, [[0, 8]])),
        ("order holds -1", lambda: ALCOVE.learn(CUBE, XOR, [[0, -1]])),
        ("order must hold integers", lambda: ALCOVE.learn(CUBE, XOR, [[0.5]])),
        ("categories has 2 values", lambda: ALCOVE.learn(CUBE, [0, 1], [[0]])),
        ("rows holds 9", lambda: cm.Training(CUBE, XOR, [cm.Transfer([9])])),
        ("frequencies", lambda: cm.Training(CUBE, XOR, [cm.Blocks(1)], np.full(8, 0.5))),
        ("limit of 10,000,000 trials", lambda: cm.Training(CUBE, XOR, [cm.Blocks(10**7)])),
        ("phases holds no trials", lambda: cm.Training(CUBE, XOR, [])),
        ("learners", lambda: cm.Training(CUBE, XOR, [cm.Blocks(1)], learners=0)),
        ("must be a Training", lambda: ALCOVE.predict(CUBE, CUBE, XOR)),
    ],
)
def test_invalid_training_argument_is_named_in_the_error(message, call):
    with pytest.raises(cm.InputError, match=message):
        call()

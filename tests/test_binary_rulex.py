from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import catmodels as cm
from calibration import learners
from tests.conftest import ROOT
from tests.test_networks import CUBE, SIX_TYPE_BLOCKS, compute_six_type_error_rates

MODEL = cm.BinaryRULEX(storage=0.498, criterion=0.8)


@pytest.fixture
def five_four():
    """The stimuli and labels of the 5-4 structure. A transfer item has the label -1."""
    table = pd.read_csv(ROOT / "data/nj00/table_03.csv")
    labels = table.category.map({"A": 0, "B": 1}).fillna(-1).astype(int)
    return table.filter(regex=r"^d\d").to_numpy(), labels.to_numpy()


def test_transfer_probabilities_match_the_reference_simulation(five_four):
    """The expected values are from an independent implementation, with 100,000 learners."""
    training = cm.Training(*five_four, [cm.Blocks(16), cm.Transfer()], learners=100_000)
    expected = [767, 813, 849, 663, 666, 408, 409, 210, 157, 570, 432, 833, 434, 383, 571, 211]
    # Three and a half standard errors of the difference between two such simulations, and rounding.
    assert_allclose(MODEL.on(training).predict().probabilities[:, 0], np.divide(expected, 1000), atol=0.008)


def test_six_type_error_rates_match_the_reference_simulation():
    """The expected values are from an independent implementation, at its fit to Nosofsky et al. (1994)."""
    model = cm.BinaryRULEX(
        storage=0.76,
        criterion=0.9,
        pair_criterion=0.95,
        lax_criterion=0.87,
        lax_window=2,
        window=12,
        pair_window=4,
        branching=0.08,
        capacity=0.7,
    )
    error_rates = compute_six_type_error_rates(model, SIX_TYPE_BLOCKS, 5000)
    assert_allclose(error_rates, [0.008, 0.073, 0.093, 0.092, 0.109, 0.204], atol=0.005)


def test_mean_probabilities_match_the_reference_implementation(rng, five_four):
    stimuli, labels = five_four
    order = np.concatenate([rng.permutation(9) for _ in range(7)])
    model = cm.BinaryRULEX(
        storage=0.75,
        criterion=0.8,
        criterion_spread=0.15,
        pair_criterion=0.9,
        lax_criterion=0.7,
        lax_window=3,
        window=6,
        pair_window=4,
        branching=0.6,
        capacity=0.8,
        lapse=0.1,
    )
    expected = np.empty((1200, len(order)))
    for row in expected:
        learner = learners.ReferenceBinaryRULEX(rng, 4, model)
        for trial, item in enumerate(order):
            row[trial] = 0.1 + 0.8 * learner.predict_category_a(stimuli[item])
            learner.update_state(stimuli[item], labels[item])
    actual = model.run(cm.Training(stimuli, labels, [cm.Trials(order)], learners=50_000)).probabilities[:, :, 0]
    standard_errors = actual.std(axis=0) / np.sqrt(len(expected))
    assert (np.abs(actual.mean(axis=0) - expected.mean(axis=0)) <= 4 * standard_errors + 1e-9).all()


def test_reported_strategies_reproduce_the_transfer_probabilities(five_four):
    stimuli, _ = five_four
    run = replace(MODEL, storage=0.7).run(cm.Training(*five_four, [cm.Blocks(16), cm.Transfer()], learners=200))

    def find_matching_categories(patterns, stimulus):
        return [
            category
            for pattern, category in patterns
            if all(required in (None, value) for required, value in zip(pattern, stimulus, strict=True))
        ]

    def predict_category_b(strategy, stimulus):
        by_exceptions = find_matching_categories(strategy.exceptions, stimulus)
        return np.mean(by_exceptions or find_matching_categories(strategy.rule.items(), stimulus) or [0.5])

    expected = [[predict_category_b(strategy, stimulus) for stimulus in stimuli] for strategy in run.strategies]
    assert_allclose(run.probabilities[:, :, 1], expected, atol=1e-15)
    assert {len(strategy.dimensions) for strategy in run.strategies} == {0, 1, 2}


def test_exceptions_beyond_the_initial_capacity_are_reported(rng):
    stimuli = np.unique(rng.integers(0, 2, (150, 12)), axis=0)
    training = cm.Training(stimuli, rng.integers(0, 2, len(stimuli)), [cm.Blocks(40), cm.Transfer()], learners=3)
    run = cm.BinaryRULEX(storage=1, criterion=1, window=20, pair_window=20).run(training)
    assert_array_equal(run.probabilities.argmax(axis=2), np.tile(training.labels, (3, 1)))
    assert min(len(strategy.exceptions) for strategy in run.strategies) > 40


def test_every_learner_finds_a_perfect_rule():
    run = replace(MODEL, lapse=0.05).run(cm.Training(CUBE, CUBE[:, 1], [cm.Blocks(16), cm.Transfer()]))
    expected = ((1,), {(None, 0, None): 0, (None, 1, None): 1}, [])
    assert run.strategies == [expected] * len(run.probabilities)
    assert_allclose(run.population.probabilities[:, 1], 0.05 + 0.9 * CUBE[:, 1])


def test_zero_storage_probability_stores_no_exceptions(five_four):
    run = replace(MODEL, storage=0).run(cm.Training(*five_four, [cm.Blocks(16)]))
    assert {len(strategy.exceptions) for strategy in run.strategies} == {0}


def test_lapse_rate_keeps_the_likelihood_of_an_outlier_finite(rng):
    order = rng.integers(0, 8, 60)
    responses = CUBE[order, 0] ^ (np.arange(60) == 55)
    training = cm.Training(CUBE, CUBE[:, 0], [cm.Trials(order)], learners=100)
    fit = cm.estimate(MODEL, training, cm.IndividualLikelihood(np.eye(2)[responses]), starts=8)
    assert (fit.k, len(fit.population.weights)) == (1, 1)
    assert 0.001 <= fit.model.lapse < 0.05
    assert fit.loss < 12


def test_nonbinary_features_and_three_categories_are_rejected():
    with pytest.raises(cm.InputError, match="stimuli has more than two values on dimension 2"):
        MODEL.learn([[0, 0], [1, 1], [0, 2]], [0, 1, 1], [[0]])
    with pytest.raises(cm.InputError, match="needs two categories"):
        MODEL.learn(CUBE, np.arange(8) % 3, [[0]])

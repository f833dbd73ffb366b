import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import catmodels as cm

RESPONSE = {"sensitivity": 2, "criterion": 0.3, "noise": 0.4}
SEARCH = {"salience": [0.7, 0.3], "storage": 0.4, "tolerance": 1.5, "doubling": 0.4, "edge": np.log(3)}


@pytest.fixture
def training(grid):
    labels = np.append(grid.categories, [-1] * 16)
    return cm.Training(
        np.vstack([grid.exemplars, grid.probes]), labels, [cm.Blocks(6), cm.Transfer(7 + np.arange(16))], learners=4000
    )


def simulate_reference_search(grid, rng):
    """Return one learner's dimension, low criterion == 2.5, whether it has two criteria, and its exception count.

    The parameters are those in SEARCH.
    """
    rule, exceptions = None, set()
    for row in np.concatenate([rng.permutation(7) for _ in range(6)]):
        stimulus, label = grid.exemplars[row], grid.categories[row]
        if rule:
            dimension, low, high, category_inside = rule
            if (low < stimulus[dimension] < high) == (category_inside == label) or row in exceptions:
                continue
            if rng.random() >= 1 / (1 + np.exp(2 * (1.5 - len(exceptions)))):
                if rng.random() < 0.4:
                    exceptions.add(row)
                continue
        dimension = int(rng.random() >= 0.7)
        criteria = rng.choice([1.5, 2.5, 3.5], 2, replace=False, p=[3 / 7, 1 / 7, 3 / 7])
        low, high = sorted(criteria) if rng.random() < 0.4 else (criteria[0], np.inf)
        rule = (dimension, low, high, label if low < stimulus[dimension] < high else 1 - label)
        exceptions = set()
    dimension, low, high, _ = rule
    return dimension, low == 2.5, high < np.inf, len(exceptions)


def test_final_rules_match_the_reference_implementation(grid, training, rng):
    rules = cm.LearningRULEX(**RESPONSE, **SEARCH, lapse=0).run(training).rules
    actual = np.array(
        [
            (dimension, low == 2.5, high < np.inf, len(rule.exceptions))
            for rule in rules
            for dimension, (low, high) in rule.boxes[0].sides.items()
        ]
    )
    expected = np.array([simulate_reference_search(grid, rng) for _ in range(4000)])
    standard_errors = np.hypot(stats.sem(actual), stats.sem(expected))
    assert (np.abs(actual.mean(axis=0) - expected.mean(axis=0)) < 4 * standard_errors).all()


@pytest.mark.parametrize("geometry", [{}, {"metric": "euclidean"}, {"metric": "euclidean", "gradient": "gaussian"}])
def test_transfer_probabilities_equal_rulex_with_the_final_rules(grid, training, geometry):
    run = cm.LearningRULEX(**RESPONSE, **SEARCH, lapse=0.1, **geometry).run(training.with_seed(0, learners=40))
    static = cm.RULEX(rules=run.rules, weights=1, **RESPONSE, **geometry).on(grid).predict()
    assert_allclose(run.probabilities, 0.05 + 0.9 * static.type_probabilities, atol=1e-12)

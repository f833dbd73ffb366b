from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import catmodels as cm
from calibration import equations
from catmodels.models import deterministic_rulex
from tests.conftest import ROOT

SEEDS = st.integers(0, 2**32)


def generate_rule(rng, dimension_count, category_count):
    """Return a rule with overlapping boxes whose bounds are finite, infinite or free."""

    def generate_side(dimension):
        low, high = np.sort(rng.random(2))
        lower_bounds = [low, -np.inf, f"a{dimension}", f"b{dimension}"]
        upper_bounds = [high, np.inf, f"c{dimension}"]
        return lower_bounds[rng.integers(4)], upper_bounds[rng.integers(3)]

    def generate_box():
        category = int(rng.integers(category_count))
        sides = {dimension: generate_side(dimension) for dimension in range(dimension_count) if rng.random() < 0.7}
        return cm.Box(category, sides)

    boxes = [generate_box() for _ in range(rng.integers(1, 4))]
    return cm.Rule(boxes, int(rng.integers(category_count)), rng.choice(8, rng.integers(4), replace=False))


@given(SEEDS, st.integers(1, 70), st.integers(1, 3), st.integers(2, 4), st.sampled_from([0, 0.01, 0.3]))
def test_overlapping_boxes_match_the_equations(seed, probe_count, dimension_count, category_count, noise):
    rng = np.random.default_rng(seed)
    design = cm.Design(
        rng.random((probe_count, dimension_count)), rng.random((8, dimension_count)), np.arange(8) % category_count
    )
    rules = [generate_rule(rng, dimension_count, category_count) for _ in range(3)]
    bounds = {name: rng.random() for rule in rules for name, _ in rule.free_bounds}
    metric, gradient = equations.GEOMETRIES[seed % 4]
    settings = {"sensitivity": 3, "criterion": 0.2, "noise": noise, "metric": metric, "gradient": gradient}
    settings["attention"] = rng.random(dimension_count)
    model = cm.RULEX(rules=rules, weights=[1, 2, 1], bounds=list(bounds.values()), **settings)
    population = model.on(design).predict()
    expected = [equations.predict_rulex(rule, rule.exceptions, design, bounds=bounds, **settings) for rule in rules]
    assert_allclose(population.type_probabilities, expected, atol=1e-13)
    assert_allclose(population.probabilities, np.average(expected, axis=0, weights=[1, 2, 1]), atol=1e-13)


def test_stimulus_on_a_noiseless_bound_has_probability_one_half(grid):
    rule = cm.Rule([cm.Box(0, {0: (2, np.inf)})], otherwise=1, exceptions=[])
    assert_array_equal(cm.RULEX(rules=[rule], noise=0).on(grid).predict().probabilities[:4, 0], [0, 0.5, 1, 1])


def test_tail_probabilities_keep_their_relative_accuracy(grid):
    rule = cm.Rule([cm.Box(0, {0: (3.5, 3.6)})], otherwise=1, exceptions=[])
    predicted = cm.RULEX(rules=[rule], noise=0.1).on(grid).predict().probabilities[0, 0]
    assert predicted == pytest.approx(norm.sf(25) - norm.sf(26), rel=1e-11, abs=0)


def test_batch_equals_separate_predictions(rng, grid):
    batch = {name: rng.random(45) for name in ("sensitivity", "criterion", "noise")}
    predictor = cm.RULEX(weights=1).on(grid)
    vectors = [{name: values[index] for name, values in batch.items()} for index in range(45)]
    expected = [predictor.predict(**vector).type_probabilities for vector in vectors]
    assert_array_equal(predictor.predict(**batch).type_probabilities, expected)


def test_find_rules_returns_the_seven_rules_of_table_3(grid):
    stimulus_numbers = np.array([6, 10, 11, 1, 3, 8, 13])
    actual = set()
    for rule in cm.find_rules(grid):
        (dimension,) = rule.boxes[0].sides
        levels = np.unique(grid.probes[rule.classify(grid.probes) == 1, dimension]).astype(int)
        exceptions = np.sort(stimulus_numbers[rule.find_exceptions(grid)])
        actual.add((dimension + 1, " ".join(map(str, levels)), " ".join(map(str, exceptions))))
    table = pd.read_csv(ROOT / "data/np98/table_03.csv", dtype={"b_levels": str, "exceptions": str})
    assert actual == set(table[["dimension", "b_levels", "exceptions"]].itertuples(index=False))
    assert len(cm.find_rules(grid)) == 7


@given(SEEDS, st.integers(5, 14), st.integers(1, 3), st.booleans())
def test_find_rules_matches_exhaustive_enumeration(seed, item_count, dimension_count, is_on_grid):
    rng = np.random.default_rng(seed)
    items = np.unique(rng.integers(0, 4 if is_on_grid else 10**6, (item_count, dimension_count)), axis=0)
    items = np.vstack([items, np.full(dimension_count, -1)])
    labels = rng.permutation(np.arange(len(items)) % 2)
    error_counts = {}
    for dimension, polarity in product(range(dimension_count), (0, 1)):
        for low, high in combinations([*np.unique(items[:, dimension])[1:], np.inf], 2):
            responses = ((low <= items[:, dimension]) & (items[:, dimension] < high)) ^ polarity
            error_counts[dimension, tuple(responses)] = (responses != labels).sum()
    max_error_count = max(2, min(error_counts.values()))
    rules = cm.find_rules(cm.Design(items, items, labels), max_rules=1000)
    actual = [(*rule.boxes[0].sides, tuple(rule.classify(items))) for rule in rules]
    assert sorted(actual) == sorted(key for key, count in error_counts.items() if count <= max_error_count)


def test_find_rules_separates_three_categories_on_one_dimension():
    line = np.arange(9.0)[:, None]
    labels = np.repeat([2, 0, 1], 3)
    (rule,) = cm.find_rules(cm.Design(line, line, labels), max_exceptions=0)
    assert_array_equal(rule.classify(line), labels)


def test_max_rules_keeps_the_rules_with_fewest_exceptions(grid):
    with pytest.warns(UserWarning, match="max_rules"):
        rules = cm.find_rules(grid, max_rules=4)
    assert [len(rule.find_exceptions(grid)) for rule in rules] == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("sides", cm.Rule([cm.Box(0, {2: (0, 1)})], 1)),
        ("sides", cm.Rule([cm.Box(0, {0: (1, 0)})], 1)),
        ("sides", cm.Rule([cm.Box(0, {0: (np.nan, 0)})], 1)),
        ("category", cm.Rule([cm.Box(2, {0: (0, 1)})], 1)),
        ("exceptions", cm.Rule([cm.Box(0, {0: (0, 1)})], 1, [7])),
    ],
)
def test_invalid_rule_field_is_named_in_the_error(grid, name, rule):
    with pytest.raises(cm.InputError, match=name):
        cm.RULEX(rules=[rule]).on(grid)


def test_rule_constructors_give_the_expected_regions(grid):
    x, y = grid.probes.T
    forms = [
        (cm.single_criterion_rule(1, 2.5, below=1, above=0), y < 2.5),
        (cm.conjunctive_rule(1, 0, above={0: 1.5}, below={1: 3.5}), (x > 1.5) & (y < 3.5)),
        (cm.biconditional_rule({0: 2.5, 1: 1.5}, same=1, different=0), (x > 2.5) == (y > 1.5)),
        (cm.extreme_value_rule({0: (1.5, 3.5), 1: (1.5, 3.5)}, 0, 1), np.isin(grid.probes, [1, 4]).any(axis=1)),
    ]
    for rule, expected in forms:
        assert_array_equal(rule.classify(grid.probes), expected)


def test_deterministic_rulex_with_a_vertical_rule_approximates_a_diagonal_bound(rng):
    stimuli = rng.normal([[[-0.7, 0.7]], [[0.7, -0.7]]], 1, (2, 150, 2)).reshape(-1, 2)
    diagonal = np.eye(2)[1 * (stimuli[:, 0] > stimuli[:, 1])]
    model = cm.DeterministicRULEX(rule=cm.single_criterion_rule(0, 0, below=0, above=1), sensitivity=5)
    fit = cm.estimate(model, cm.Probes(stimuli), cm.SquaredError(diagonal), starts=64)
    assert (fit.population.probabilities == diagonal).mean() >= 0.98
    assert (fit.k, fit.simulation_error) == (5, 0)


@pytest.mark.parametrize("metric", ["cityblock", "euclidean"])
@pytest.mark.parametrize("category_count", [2, 3])
def test_deterministic_rulex_batch_matches_the_equations(rng, monkeypatch, metric, category_count):
    monkeypatch.setattr(deterministic_rulex, "MAX_CATEGORIES", 64)  # divides the batch into several chunks
    # The second dimension separates the categories, so the default rule has its criteria at 0.5 and 1.5.
    categories = np.arange(category_count).repeat(2)
    exemplars = np.column_stack([np.tile([0, 2], category_count), categories])
    probes = rng.uniform(-0.5, 2.5, (20, 2))[rng.integers(20, size=30)]  # unsorted, with repeats
    rule_responses = np.digitize(probes[:, 1], [0.5, 1.5][: category_count - 1])
    batch_size = 100
    locations = rng.uniform(-1, 3, (batch_size, 2 * category_count))
    reach = rng.uniform(0, 1.5, batch_size)
    sensitivity = 10 ** rng.uniform(0, 2, batch_size)

    predictor = cm.DeterministicRULEX(metric=metric, lapse=0.1).on(cm.Design(probes, exemplars, categories))
    population = predictor.predict(locations=locations, reach=reach, sensitivity=sensitivity)

    expected = np.array(
        [
            equations.predict_deterministic_rulex(rule_responses, probes, *vector, metric)
            for vector in zip(locations, reach, sensitivity, strict=True)
        ]
    )
    assert 0.05 < (expected != rule_responses).mean() < 0.5  # both the rule and the exceptions give responses
    assert_allclose(population.probabilities, 0.9 * np.eye(category_count)[expected] + 0.1 / category_count, atol=1e-15)


def test_deterministic_rulex_rejects_a_free_bound(grid):
    with pytest.raises(cm.InputError, match="rule has the free bound t"):
        cm.DeterministicRULEX(rule=cm.single_criterion_rule(0, "t", below=0, above=1)).on(grid)


@pytest.mark.parametrize("value", [3, "abc", []])
@pytest.mark.parametrize(("model_class", "name"), [(cm.RULEX, "rules"), (cm.DeterministicRULEX, "rule")])
def test_rule_option_of_another_type_is_rejected(model_class, name, value):
    with pytest.raises(cm.InputError, match=f"{name} must be"):
        model_class(**{name: value})


def test_classify_needs_a_value_for_each_free_bound(grid):
    rule = cm.single_criterion_rule(0, "t", below=0, above=1)
    assert_array_equal(rule.classify(grid.probes, {"t": 2.5}), grid.probes[:, 0] > 2.5)
    with pytest.raises(cm.InputError, match="no value for the rule's free bounds t"):
        rule.classify(grid.probes)

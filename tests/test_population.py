import pickle
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import catmodels as cm
from calibration import equations


def create_random_population(rng, *shape):
    return cm.Population.from_arrays(rng.random(shape[:-2]), rng.dirichlet(np.ones(shape[-1]), shape[:-1]))


@given(st.integers(0, 2**32), st.integers(1, 100), st.integers(1, 8), st.integers(1, 12))
def test_profiles_match_the_binomial_formula(seed, type_count, event_count, presentations):
    population = create_random_population(np.random.default_rng(seed), type_count, event_count, 2)
    expected = equations.compute_profiles(population.weights, population.type_probabilities, presentations)
    listed = list(product([0, 1], repeat=event_count))
    assert_allclose(population.profiles(presentations=presentations), expected, rtol=1e-11)
    assert_allclose(population.profiles(listed=listed, presentations=presentations), expected, rtol=1e-11)


def test_profiles_of_an_event_subset_with_three_categories(rng):
    population = create_random_population(rng, 40, 9, 3)
    events = [7, 0, 3, 4, 8]
    assert_allclose(
        population.profiles(events),
        equations.compute_profiles(population.weights, population.type_probabilities[:, events]),
    )


def test_profiles_are_accurate_with_999_presentations(rng):
    population = create_random_population(rng, 50, 2, 2)
    expected = equations.compute_profiles(population.weights, population.type_probabilities, 999)
    assert_allclose(population.profiles(presentations=999), expected, atol=1e-12)


@pytest.mark.parametrize(("batch_size", "type_count"), [(3, 70), (70, 3), (33, 33), (5, 1)])
def test_batch_equals_its_members(rng, batch_size, type_count):
    batch = create_random_population(rng, batch_size, type_count, 4, 2)
    listed = [[0, 1, 1, 0], [1, 1, 1, 1]]
    assert_allclose(batch.probabilities, np.einsum("bt,btik->bik", batch.weights, batch.type_probabilities))
    assert_allclose(batch.profiles(), [batch[index].profiles() for index in range(batch_size)])
    assert_allclose(batch.profiles(listed=listed), batch.profiles()[:, [0b0110, 0b1111]])


def test_other_is_the_sum_or_mean_of_the_unlisted_profiles(rng):
    population = create_random_population(rng, 3, 3, 2)
    by_name = dict(zip(cm.list_profile_names(3), population.profiles(), strict=True))
    listed = [by_name.pop("ABB"), by_name.pop("BAA")]
    for other, aggregate in (("sum", np.sum), ("mean", np.mean)):
        measure = cm.Profiles([0, 1, 2], ["ABB", "BAA"], other=other)
        assert_allclose(measure(population), [*listed, aggregate(list(by_name.values()))])


def test_perfect_fitting_model_returns_the_observed_proportions():
    assert_allclose(cm.create_perfect_fitting_model([[3, 1], [0, 2]]).probabilities, [[0.75, 0.25], [0, 1]])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("events", {"events": [30]}),
        ("events", {}),
        ("listed", {"events": [0], "listed": [[2]]}),
        ("listed", {"events": [0], "listed": [[0, 1]]}),
        ("presentations", {"events": [0], "presentations": 0}),
    ],
)
def test_invalid_profile_argument_is_named_in_the_error(rng, name, arguments):
    with pytest.raises(cm.InputError, match=name):
        create_random_population(rng, 2, 30, 2).profiles(**arguments)


@pytest.mark.parametrize(
    ("name", "weights", "probabilities"),
    [
        ("weights", [-1], [[[0.5, 0.5]]]),
        ("weights", [0], [[[0.5, 0.5]]]),
        ("weights", [1, 1], [[[0.5, 0.5]]]),
        ("type_probabilities", [1], [[[0.5, 0.6]]]),
        ("type_probabilities", [1], [[[np.nan, 1]]]),
    ],
)
def test_invalid_population_array_is_named_in_the_error(name, weights, probabilities):
    with pytest.raises(cm.InputError, match=name):
        cm.Population.from_arrays(weights, probabilities)


@pytest.mark.parametrize("batch_shape", [(), (4,)])
def test_selected_observer_type_keeps_its_response_times(rng, batch_shape):
    untimed = create_random_population(rng, *batch_shape, 3, 5, 2)
    times = rng.uniform(300, 900, (*batch_shape, 3, 5))
    selected = cm.Population(untimed.weights, untimed.type_probabilities, times).select_observer_type(1)
    assert_array_equal(selected.times, times[..., 1, :])
    assert_array_equal(selected.probabilities, untimed.type_probabilities[..., 1, :, :])
    assert untimed.select_observer_type(1).type_times is None


@pytest.mark.parametrize("batch_shape", [(), (40,)])
def test_population_pickles(rng, batch_shape):
    untimed = create_random_population(rng, *batch_shape, 3, 5, 2)
    population = cm.Population(untimed.weights, untimed.type_probabilities, rng.random((*batch_shape, 3, 5)))
    restored = pickle.loads(pickle.dumps(population))
    assert_array_equal(restored.probabilities, population.probabilities)
    assert_array_equal(restored.times, population.times)
    assert_array_equal(restored.profiles(), population.profiles())


def test_draw_keeps_each_participants_observer_type(rng):
    population = cm.Population.from_arrays([1, 3], [[[1, 0], [0, 1]], [[0, 1], [1, 0]]])
    assert_array_equal(population.draw(rng, [[0, 1, 0]] * 2, [1, 0]), [[1, 0, 1], [0, 1, 0]])
    assert_array_equal(population.draw(rng, types=1), [1, 0])
    responses = population.draw(rng, [[0, 1]] * 2000)
    assert_array_equal(responses.sum(axis=1), 1)
    assert responses[:, 0].mean() == pytest.approx(0.75, abs=0.04)  # 4 standard errors


@pytest.mark.parametrize(
    ("message", "weights", "types"),
    [
        ("draw needs one population, but this is a batch of 1", [[0.5, 0.5]], None),
        ("weights must be nonnegative and sum to 1", [1, 2], None),
        ("types holds 2", [0.5, 0.5], 2),
        ("types has 2 values, but needs 1", [0.5, 0.5], [0, 1]),
    ],
)
def test_invalid_draw_is_rejected(rng, message, weights, types):
    population = cm.Population(weights, np.full((*np.shape(weights), 3, 2), 0.5))
    with pytest.raises(cm.InputError, match=message):
        population.draw(rng, types=types)

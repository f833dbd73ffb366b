import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import catmodels as cm
from calibration import equations
from catmodels.similarity import Geometry, compare_with_exemplars
from tests.conftest import load_reference_cases

seeds = st.integers(0, 2**32)
geometries = st.sampled_from([*equations.GEOMETRIES, (1.5, "exponential"), (3, "gaussian")])


def create_stimuli(rng, probe_count, exemplar_count, dimension_count, category_count):
    exemplar_count += category_count
    labels = rng.permutation(np.arange(exemplar_count) % category_count)
    return rng.random((probe_count, dimension_count)), rng.random((exemplar_count, dimension_count)), labels


@given(seeds, st.integers(1, 700), st.integers(0, 300), st.integers(1, 40), st.integers(1, 5), geometries)
def test_sums_match_the_equation(seed, probe_count, exemplar_count, dimension_count, category_count, geometry):
    rng = np.random.default_rng(seed)
    stimuli = create_stimuli(rng, probe_count, exemplar_count, dimension_count, category_count)
    settings = {
        "sensitivity": rng.uniform(0, 30, category_count if seed % 2 else ()),
        "attention": rng.dirichlet(np.ones(dimension_count)),
        "frequencies": rng.uniform(0.1, 5, len(stimuli[1])),
        "metric": geometry[0],
        "gradient": geometry[1],
    }
    expected = np.exp(equations.compute_log_summed_similarity(*stimuli, **settings))
    assert_allclose(cm.summed_similarity(*stimuli, **settings), expected, rtol=1e-12)


@pytest.mark.parametrize(("metric", "gradient"), equations.GEOMETRIES)
@pytest.mark.parametrize("dimension_count", [1, 2, 64])
@pytest.mark.parametrize("sensitivity", [0, 1, 100, 280, 440, 2000])
def test_fast_paths_are_accurate_at_large_offsets_and_zero_distances(
    rng, metric, gradient, dimension_count, sensitivity
):
    probes, exemplars, labels = create_stimuli(rng, 200, 100, dimension_count, 2)
    probes[:50], probes[50:100] = exemplars[:50], exemplars[:50] + 1e-7
    stimuli = (probes + 1e4, exemplars + 1e4, labels)
    settings = {"sensitivity": sensitivity, "metric": metric, "gradient": gradient}
    expected = equations.compute_log_summed_similarity(
        *stimuli, attention=np.full(dimension_count, 1 / dimension_count), **settings
    )
    assert_allclose(cm.summed_similarity(*stimuli, **settings), np.exp(expected), rtol=1e-12, atol=1e-300)


@given(seeds, st.integers(1, 200), st.integers(0, 200), st.integers(1, 5), st.integers(2, 5), geometries)
def test_gcm_matches_the_equation(seed, probe_count, exemplar_count, dimension_count, category_count, geometry):
    rng = np.random.default_rng(seed)
    stimuli = create_stimuli(rng, probe_count, exemplar_count, dimension_count, category_count)
    settings = {
        "sensitivity": 10 ** rng.uniform(-1, 3.5),
        "gamma": 10 ** rng.uniform(-1, 1),
        "attention": rng.dirichlet(np.ones(dimension_count)),
        "bias": rng.uniform(0.1, 1, category_count),
        "metric": geometry[0],
        "gradient": geometry[1],
    }
    predicted = cm.GCM(**settings).predict(*stimuli).probabilities
    assert_allclose(predicted, equations.predict_gcm(*stimuli, **settings), atol=1e-11)


def test_gcm_agrees_with_catlearn():
    cases = load_reference_cases("gcm")
    assert cases
    for case in cases:
        parameters, inputs = dict(case["params"]), case["inputs"]
        metric = parameters.pop("r")
        gradient = {1: "exponential", 2: "gaussian"}[parameters.pop("p")]
        model = cm.GCM(metric=metric, gradient=gradient, **parameters)
        population = model.predict(inputs["probes"], inputs["exemplars"], inputs["labels"], inputs["memory"])
        assert_allclose(population.probabilities, case["outputs"]["proba"], rtol=1e-10, err_msg=case["name"])


@pytest.mark.parametrize(("sensitivity", "gamma"), [(1e4, 1), (1e300, 1), (1e308, 1e308), (1, 1e300)])
def test_extreme_parameters_give_nearest_neighbor_responding(sensitivity, gamma):
    model = cm.GCM(sensitivity=sensitivity, gamma=gamma, attention=[1.0])
    population = model.predict([[4], [5], [6]], [[0], [10]], [0, 1])
    assert_array_equal(population.probabilities, [[1, 0], [0.5, 0.5], [0, 1]])


def test_category_with_zero_bias_has_zero_probability():
    model = cm.GCM(sensitivity=1e6, gamma=1e6, attention=[1], bias=[0, 1])
    assert_array_equal(model.predict([[0]], [[0], [1]], [0, 1]).probabilities, [[0, 1]])


def test_single_exemplar_and_empty_probes_are_accepted():
    assert_allclose(cm.summed_similarity([[2]], [[0]], [0], sensitivity=1), [[np.exp(-2)]])
    assert cm.summed_similarity(np.zeros((0, 1)), [[0]], [0], sensitivity=1).shape == (0, 1)


def make_read_only(array):
    array = array.astype(float)
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        make_read_only,
        lambda array: array.astype(np.float32),
        lambda array: array.astype(np.uint8),
        lambda array: array.astype(">f8"),
        lambda array: array.astype(float).repeat(2, axis=0)[::2],
        lambda array: array.tolist(),
    ],
)
def test_result_is_independent_of_dtype_and_memory_layout(rng, convert):
    arguments = {
        "probes": rng.integers(0, 5, (70, 3)),
        "exemplars": rng.integers(0, 5, (40, 3)),
        "categories": np.arange(40) % 2,
        "attention": np.array([1, 2, 0]),
        "frequencies": rng.integers(1, 4, 40),
        "sensitivity": np.array([1, 2]),
    }
    converted = {name: convert(value) for name, value in arguments.items()}
    assert_array_equal(cm.summed_similarity(**converted), cm.summed_similarity(**arguments))


def test_batch_equals_separate_calls(rng, grid):
    batch = {"sensitivity": rng.uniform(0, 9, 50), "attention": rng.dirichlet([1, 1], 50)}
    probabilities = cm.GCM(gamma=2).on(grid).predict(**batch).probabilities
    for index in range(50):
        model = cm.GCM(gamma=2, sensitivity=batch["sensitivity"][index], attention=batch["attention"][index])
        assert_array_equal(probabilities[index], model.on(grid).predict().probabilities)


def test_peak_memory_is_linear_in_the_stimulus_count(rng):
    stimuli = create_stimuli(rng, 5000, 5000, 2, 2)
    tracemalloc.start()
    cm.summed_similarity(*stimuli, sensitivity=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


VALID_ARGUMENTS = {"probes": [[0, 0]], "exemplars": [[0, 1], [1, 0]], "categories": [0, 1], "sensitivity": 1}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("probes", [[0, np.nan]]),
        ("probes", [[0, 1, 2]]),
        ("probes", [0, 1]),
        ("probes", [["a", "b"]]),
        ("probes", [[1j, 0]]),
        ("probes", [[0, 1], [2]]),
        ("probes", [[1e200, 0]]),
        ("exemplars", [[0, np.inf], [1, 0]]),
        ("exemplars", np.zeros((0, 2))),
        ("categories", [0]),
        ("categories", [0, 2]),
        ("categories", [0, -1]),
        ("categories", [0, 0.5]),
        ("categories", [0, 10**12]),
        ("categories", [[0, 1]]),
        ("frequencies", [1, -1]),
        ("frequencies", [1, 0]),
        ("frequencies", [1]),
        ("attention", [1, -1]),
        ("attention", [1]),
        ("sensitivity", -1),
        ("sensitivity", np.nan),
        ("sensitivity", None),
        ("sensitivity", [1, 2, 3]),
        ("metric", "manhattan"),
        ("gradient", "linear"),
    ],
)
def test_invalid_argument_is_named_in_the_error(name, value):
    with pytest.raises(cm.InputError, match=f"^{name}"):
        cm.summed_similarity(**{**VALID_ARGUMENTS, name: value})


@pytest.mark.parametrize(("metric", "gradient"), equations.GEOMETRIES)
@pytest.mark.parametrize(
    ("probe_count", "exemplar_count", "dimension_count", "batch_size"),
    [(1, 1001, 1, 1), (63, 1500, 9, 2), (33, 700, 130, 17), (5, 200, 3, 45), (65, 7, 2, 33), (7, 5, 3, 1)],
)
def test_every_lane_layout_matches_the_equation(
    rng, metric, gradient, probe_count, exemplar_count, dimension_count, batch_size
):
    stimuli = (
        rng.random((probe_count, dimension_count)),
        rng.random((exemplar_count, dimension_count)),
        np.arange(exemplar_count) % 3,
    )
    geometry = {"metric": metric, "gradient": gradient}
    attention = rng.dirichlet(np.ones(dimension_count))
    sensitivities = 10 ** rng.uniform(-1, 4, batch_size)
    model = cm.GCM(gamma=1.7, attention=attention, **geometry)
    batch = model.on(cm.Design(*stimuli)).predict(sensitivity=sensitivities).probabilities
    assert len(batch) == batch_size
    for sensitivity, predicted in zip(sensitivities[:3], batch[:3], strict=True):
        expected = equations.predict_gcm(*stimuli, sensitivity, 1.7, attention, **geometry)
        assert_allclose(predicted, expected, atol=1e-10)
        assert_allclose(replace(model, sensitivity=sensitivity).predict(*stimuli).probabilities, expected, atol=1e-10)


@pytest.mark.parametrize("is_sequential", [False, True])
def test_background_applies_with_default_bias_and_fills_out(grid, is_sequential):
    design = cm.TrialSequences(grid.exemplars, grid.categories, [0, 4, 1, 5, 0]) if is_sequential else grid
    arguments = (design, Geometry(1, 1), np.array([2.0]), np.array([[0.6, 0.4]]))
    out = np.zeros((1, design.event_count, 2))
    assert compare_with_exemplars(*arguments, gamma=np.array([1.5]), background=np.array([0.7]), out=out) is out
    strengths = (compare_with_exemplars(*arguments) + 0.7) ** 1.5
    assert_allclose(out, strengths / strengths.sum(axis=2, keepdims=True), rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "shape"),
    [("sensitivity", (2,)), ("sensitivity", (3, 5)), ("attention", (3, 5)), ("gamma", (2,)), ("out", (3, 2, 2))],
)
def test_batch_array_of_the_wrong_shape_is_rejected(grid, name, shape):
    arguments = {"sensitivity": np.ones(3), "attention": np.ones((3, 2)), name: np.ones(shape)}
    with pytest.raises(cm.InputError, match=f"^{name} .*shape"):
        compare_with_exemplars(grid, Geometry(1, 1), **arguments)

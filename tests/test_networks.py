"""ALCOVE and ATRIUM."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import catmodels as cm
from calibration import equations, learners
from tests.conftest import ROOT, load_reference_cases

CUBE = np.array(list(product([0, 1], repeat=3)))
SETTINGS = {"sensitivity": 2, "phi": 2, "learning_rate": 0.3, "attention_rate": 0.2}
ATRIUM = cm.ATRIUM(
    sensitivity=1,
    phi=2,
    learning_rate=0.3,
    attention_rate=0.5,
    rule_rate=0.3,
    rule_gain=1,
    boundary=4.5,
    gate_rate=1,
    gate_bias=-1,
    rule_dimension=1,
)
# The training in Nosofsky, Gluck, Palmeri, McKinley & Glauthier (1994).
SIX_TYPE_BLOCKS = [cm.Blocks(1, repeats=2, separately=True, record=True), cm.Blocks(15, repeats=2, record=True)]


@pytest.fixture
def rule_and_exceptions():
    """The training stimuli and labels of the follow-up experiment in Nosofsky & Johansen (2000)."""
    table = pd.read_csv(ROOT / "data/nj00/inferred/follow_up_training.csv")
    return table[["secondary", "primary"]].to_numpy(), table.category.to_numpy() - 1


def compute_six_type_error_rates(model, blocks, learner_count):
    """Return the mean error rate during `blocks` on each of the six types of Shepard, Hovland and Jenkins."""
    error_rates = []
    for members in pd.read_csv(ROOT / "data/beyond/six_types.csv").category_a:
        labels = np.ones(8, int)
        labels[[int(code, 2) for code in members.split()]] = 0
        training = cm.Training(CUBE, labels, blocks, learners=learner_count)
        probabilities = replace(model, pooled=True).on(training).predict().probabilities.reshape(-1, 8, 2)
        error_rates.append(probabilities[:, np.arange(8), 1 - labels].mean())
    return np.array(error_rates)


def test_alcove_matches_catlearn_trial_by_trial():
    cases = load_reference_cases("alcove")
    assert cases
    for case in cases:
        params, inputs, outputs = case["params"], case["inputs"], case["outputs"]
        model = cm.ALCOVE(
            sensitivity=params["c"],
            phi=params["phi"],
            learning_rate=params["lambda_w"],
            attention_rate=params["lambda_alpha"],
            metric=params["r"],
            gradient={1: "exponential", 2: "gaussian"}[params["q"]],
            humble=params["humble"],
            absent=params["absent_target"],
            attention_rule="centred" if params["normalize_attention"] else "free",
            **{name: inputs[name] for name in ("nodes", "initial_attention", "initial_weights")},
        )
        stimuli, labels = inputs["stimuli"] + inputs["probes"], inputs["labels"] + [None] * len(inputs["probes"])
        run = model.learn(stimuli, labels, [range(len(stimuli))])
        assert_allclose(run.probabilities[0], outputs["proba"] + outputs["probe_proba"], rtol=0, atol=1e-10)
        assert_allclose(run.attention[0], outputs["final_attention"], rtol=0, atol=1e-10)
        assert_allclose(run.weights[0], outputs["final_weights"], rtol=0, atol=1e-10)


@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 3, 40]),
    st.sampled_from([2, 3, 1000]),
    st.sampled_from([4, 20, 70, 300]),
    st.integers(1, 5),
    st.integers(2, 4),
)
def test_alcove_matches_the_equations_in_every_layout(
    seed, learner_count, level_count, node_count, dimension_count, category_count
):
    rng = np.random.default_rng(seed)
    stimuli, nodes = (
        rng.integers(0, level_count, (count, dimension_count)) / (level_count - 1) for count in (9, node_count)
    )
    labels = np.append(np.arange(8) % category_count, -1)
    orders = rng.integers(0, 9, (learner_count, 25))
    settings = {**SETTINGS, "learning_rate": 1 / node_count}
    is_rescaled = bool(seed % 2)
    model = cm.ALCOVE(nodes=nodes, attention_rule="rescaled" if is_rescaled else "free", **settings)
    trials = zip(stimuli[orders[-1]], labels[orders[-1]], strict=True)
    expected = list(learners.simulate_alcove(trials, nodes, category_count, is_rescaled=is_rescaled, **settings))
    assert_allclose(model.learn(stimuli, labels, orders).probabilities[-1], expected, atol=1e-10)


@pytest.mark.parametrize(("metric", "gradient"), equations.GEOMETRIES)
@pytest.mark.parametrize("node_count", [7, 45])
def test_alcove_update_matches_the_numerical_gradient(rng, metric, gradient, node_count):
    stimuli, nodes = rng.random((3, 3)), rng.random((node_count, 3))
    geometry = {"metric": metric, "gradient": gradient}
    attention = rng.uniform(0.5, 1, 3)
    weights = rng.normal(0, 0.2, (3, node_count))
    model = cm.ALCOVE(nodes=nodes, initial_attention=attention, initial_weights=weights, **geometry, **SETTINGS)
    run = model.learn(stimuli, [0, 1, 2], [[1]])

    def compute_loss(attention, weights):
        outputs = weights @ learners.compute_activations(stimuli[1], nodes, model.sensitivity, attention, **geometry)
        return 0.5 * (learners.compute_humble_errors(outputs, 1, -1) ** 2).sum()

    weight_gradient = learners.compute_numerical_gradient(lambda point: compute_loss(attention, point), weights)
    attention_gradient = learners.compute_numerical_gradient(lambda point: compute_loss(point, weights), attention)
    assert_allclose(run.weights[0], weights - model.learning_rate * weight_gradient, atol=1e-8)
    assert_allclose(run.attention[0], attention - model.attention_rate * attention_gradient, atol=1e-8)


@pytest.mark.parametrize(
    ("options", "expected", "attention"),
    [
        ({}, [0.785703, 0.295592, 0.597586, 0.743716, 0.184814], [0.886908, 0.350538]),
        (
            {"metric": "euclidean", "gradient": "gaussian"},
            [0.785703, 0.295592, 0.597586, 0.743716, 0.184814],
            [0.886908, 0.350538],
        ),
        ({"metric": "euclidean"}, [0.683101, 0.397931, 0.666696, 0.665961, 0.312692], [0.649219, 0.348093]),
        ({"background_noise": 0.05}, [0.882299, 0.348570, 0.679523, 0.546362, 0.393248], [0.510921, 0.244540]),
    ],
)
def test_alcove_matches_the_reference_traces(options, expected, attention):
    """The expected values are from an independent implementation of the equations in catlearn's slpALCOVE."""
    run = cm.ALCOVE(**SETTINGS, **options).learn(CUBE, CUBE[:, 0], [[0, 7, 3, 4, 0, 7]], trajectories=True)
    assert_allclose(run.probabilities[0, :, 0], [0.5, *expected], atol=1e-6)
    assert_allclose(run.attention[0, :2], attention, atol=1e-6)
    shorter = cm.ALCOVE(**SETTINGS, **options).learn(CUBE, CUBE[:, 0], [[0, 7, 3]])
    assert_array_equal(run.attention_trajectory[0, [0, 3]], [[1 / 3] * 3, shorter.attention[0]])


@pytest.mark.parametrize(
    ("model", "blocks", "expected"),
    [
        pytest.param(
            cm.ALCOVE(sensitivity=6.33, background_noise=0.011, learning_rate=0.179, attention_rate=0.409),
            SIX_TYPE_BLOCKS,
            [0.024, 0.041, 0.097, 0.104, 0.128, 0.184],
            id="the fit of Nosofsky et al. (1994)",
        ),
        pytest.param(
            cm.ALCOVE(sensitivity=5.8219, phi=1.9539, learning_rate=0.0754, attention_rate=0.9856),
            SIX_TYPE_BLOCKS,
            [0.035, 0.056, 0.121, 0.122, 0.123, 0.125],
            id="catlearn's fit",
        ),
        pytest.param(
            cm.ALCOVE(sensitivity=6.5, phi=2, learning_rate=0.03, attention_rate=0.0033),
            [cm.Blocks(50, record=True)],
            [0.100, 0.137, 0.167, 0.169, 0.186, 0.221],
            id="type II is easier than III and IV with attention learning",
        ),
        pytest.param(
            cm.ALCOVE(sensitivity=6.5, phi=2, learning_rate=0.03, attention_rate=0),
            [cm.Blocks(50, record=True)],
            [0.140, 0.196, 0.168, 0.169, 0.198, 0.262],
            id="type II is harder than III and IV without it",
        ),
    ],
)
def test_alcove_matches_the_reference_error_rates_on_the_six_types(model, blocks, expected):
    """The expected values are from an independent simulation with other random orders, rounded to 3 decimals."""
    assert_allclose(compute_six_type_error_rates(model, blocks, 1000), expected, atol=0.005)


def test_atrium_matches_the_reference_trace(rule_and_exceptions):
    """The expected values are from an independent implementation of the equations in catlearn's draft of ATRIUM."""
    run = ATRIUM.learn(*rule_and_exceptions, [[0, 10, 7, 10, 0]], trajectories=True)
    expected = [
        [0.250000, 0.250000, 0.250000, 0.250000],
        [0.293371, 0.235543, 0.235543, 0.235543],
        [0.271351, 0.236136, 0.256378, 0.236136],
        [0.255334, 0.233260, 0.296413, 0.214993],
        [0.246866, 0.237842, 0.308047, 0.207245],
    ]
    assert_allclose(run.probabilities[0], expected, atol=1e-6)
    assert_allclose(run.gate_trajectory[0], [0.268941, 0.268941, 0.269001, 0.269321, 0.267571], atol=1e-6)
    assert_allclose(run.attention[0], [0.997896, 0.994826], atol=1e-6)


@pytest.mark.parametrize("node_count", [12, 50])
@pytest.mark.parametrize(("name", "rate"), [("weights", 0.3), ("rule_weights", 0.4), ("gate_weights", 0.7)])
def test_atrium_update_matches_the_numerical_gradient(rng, rule_and_exceptions, node_count, name, rate):
    stimuli, labels = rule_and_exceptions
    order = rng.integers(0, 12, 30)
    model = replace(ATRIUM, nodes=rng.uniform(0, 9, (node_count, 2)), gate_rate=0.7, rule_rate=0.4)
    before = model.learn(stimuli, labels, [order[:-1]])
    after = model.learn(stimuli, labels, [order])
    state = {key: getattr(before, key)[0] for key in ("attention", "weights", "rule_weights", "gate_weights")}

    def compute_loss(point):
        return learners.compute_atrium_loss(model, stimuli[order[-1]], labels[order[-1]], **state | {name: point})

    gradient = learners.compute_numerical_gradient(compute_loss, state[name])
    assert np.abs(gradient).max() > 1e-4
    assert_allclose(getattr(after, name)[0], state[name] - rate * gradient, atol=1e-8)


def test_atrium_matches_the_reference_exception_responses_in_transfer(rule_and_exceptions):
    """The expected values are from an independent implementation, fitted to Nosofsky & Johansen (2000, Table A1)."""
    stimuli, labels = rule_and_exceptions
    model = replace(
        ATRIUM,
        sensitivity=0.431,
        phi=5.348,
        learning_rate=0.199,
        attention_rate=0.026,
        rule_rate=0.341,
        rule_gain=1.107,
        gate_rate=6.915,
        gate_bias=-1.610,
    )
    rows = np.repeat(np.arange(12), np.where(labels >= 2, 2, 1))  # an exception occurs twice in each block
    training = cm.Training(
        [*stimuli[rows], (0, 0), (0, 9)],
        [*labels[rows], None, None],
        [cm.Blocks(29), cm.Transfer([14, 15])],
        learners=2000,
    )
    probabilities = model.on(training).predict().probabilities
    assert_allclose([probabilities[0, 2], probabilities[1, 3]], [0.27, 0.06], atol=0.01)


def test_atrium_default_rule_is_on_the_most_predictive_dimension(rule_and_exceptions):
    default_rule = replace(ATRIUM, rule_dimension=None, boundary=None)
    runs = (model.learn(*rule_and_exceptions, [range(12)]).probabilities for model in (default_rule, ATRIUM))
    assert_array_equal(*runs)


def test_zero_learning_rates_give_uniform_probabilities():
    run = cm.ALCOVE(**{**SETTINGS, "learning_rate": 0, "attention_rate": 0}).learn(CUBE, CUBE[:, 0], [range(8)])
    assert_array_equal(run.probabilities, 0.5)


@pytest.mark.parametrize(
    "model",
    [
        cm.ALCOVE(**{**SETTINGS, "learning_rate": 50, "attention_rate": 0}),
        cm.ALCOVE(**{**SETTINGS, "learning_rate": 1e300}, attention_rule="rescaled"),
        replace(ATRIUM, boundary=0.5, learning_rate=1e6, gate_bias=1e20),
    ],
)
def test_divergence_raises_fit_error(model):
    training = cm.Training(CUBE, CUBE.sum(axis=1) % 2, [cm.Blocks(30), cm.Transfer()], learners=5)
    with pytest.raises(cm.FitError, match="diverged"):
        model.run(training)
    with pytest.raises(cm.FitError, match="diverged"):
        model.on(training).predict()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("nodes", {"nodes": [[0, 0]]}),
        ("initial_attention", {"initial_attention": [1, 1]}),
        ("initial_weights", {"initial_weights": np.zeros((2, 3))}),
        ("attention_rule", {"attention_rule": "normalised"}),
        ("learning_rate", {"learning_rate": -1}),
    ],
)
def test_invalid_option_is_named_in_the_error(name, options):
    with pytest.raises(cm.InputError, match=name):
        cm.ALCOVE(**{**SETTINGS, **options}).learn(CUBE, CUBE[:, 0], [[0]])

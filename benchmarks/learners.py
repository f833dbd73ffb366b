"""ALCOVE and ATRIUM against Numba and JAX, returning every trial's probabilities for given orders."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numba
import numpy as np

import catmodels as cm
from benchmarks.harness import TimingRow, compare_with_peers, measure_thread_scaling

FIVE_FOUR = np.array([[int(bit) for bit in f"{n:04b}"] for n in (1, 5, 4, 2, 8, 3, 9, 14, 15)], float)
RULE_ITEMS = np.array([(1, 4), (4, 1), (5, 3), (7, 2), (8, 4)], float)
# The order of the peers' parameters. ALCOVE has the first four.
PARAMETER_ORDER = (
    "sensitivity",
    "phi",
    "learning_rate",
    "attention_rate",
    "rule_rate",
    "rule_gain",
    "gate_rate",
    "gate_bias",
)
ATRIUM_ITEMS = np.vstack([RULE_ITEMS, 9 - RULE_ITEMS, [[2, 2], [7, 7]]])
ATRIUM_LABELS = np.repeat(range(4), [5, 5, 1, 1])
ATRIUM_MODEL = cm.ATRIUM(**dict(zip(PARAMETER_ORDER, (1, 3, 0.2, 0.05, 0.3, 1, 1, -1), strict=True)), rule_dimension=1)


@numba.njit(fastmath=True, inline="always")
def compute_outputs(differences, attention, sensitivity, weights, activations, outputs):
    """Write the nodes' activations and the network's outputs for one stimulus."""
    outputs[:] = 0
    for j in range(len(activations)):
        distance = 0.0
        for m in range(len(attention)):
            distance += attention[m] * differences[j, m]
        activations[j] = math.exp(-sensitivity * distance)
        for k in range(len(outputs)):
            outputs[k] += weights[j, k] * activations[j]


@numba.njit(fastmath=True, inline="always")
def update_network(differences, attention, weights, activations, errors, weight_rate, attention_rate):
    """Update the weights and attention in place from one trial's errors."""
    for j in range(len(activations)):
        backpropagated_error = 0.0
        for k in range(len(errors)):
            backpropagated_error += errors[k] * weights[j, k]
            weights[j, k] += weight_rate * errors[k] * activations[j]
        backpropagated_error *= attention_rate * activations[j]
        for m in range(len(attention)):
            attention[m] -= backpropagated_error * differences[j, m]
    for m in range(len(attention)):
        attention[m] = max(attention[m], 0)


@numba.njit(fastmath=True, inline="always", error_model="numpy")
def add_choices(out, outputs, phi, mixture_weight, scratch):
    """Add `mixture_weight` times softmax(phi * outputs) to `out`."""
    total = 0.0
    for k in range(len(out)):
        scratch[k] = math.exp(phi * outputs[k])
        total += scratch[k]
    for k in range(len(out)):
        out[k] += mixture_weight * scratch[k] / total


@numba.njit(fastmath=True, error_model="numpy")
def run_alcove_numba(differences, labels, orders, sensitivity, phi, weight_rate, attention_rate):
    """Return ALCOVE's probabilities, with shape (learner_count, trial_count, category_count)."""
    category_count = labels.max() + 1
    (_, node_count, dimension_count) = differences.shape
    out = np.zeros((*orders.shape, category_count))
    activations = np.empty(node_count)
    outputs = np.empty(category_count)
    errors = np.empty(category_count)
    for learner in range(len(orders)):
        attention = np.full(dimension_count, 1 / dimension_count)
        weights = np.zeros((node_count, category_count))
        for trial, item in enumerate(orders[learner]):
            compute_outputs(differences[item], attention, sensitivity, weights, activations, outputs)
            add_choices(out[learner, trial], outputs, phi, 1.0, errors)
            for k in range(category_count):
                errors[k] = max(1 - outputs[k], 0) if k == labels[item] else min(-1 - outputs[k], 0)
            update_network(
                differences[item], attention, weights, activations, errors, weight_rate, attention_rate * sensitivity
            )
    return out


@numba.njit(fastmath=True, error_model="numpy")
def run_atrium_numba(
    differences,
    offsets,
    labels,
    orders,
    sensitivity,
    phi,
    weight_rate,
    attention_rate,
    rule_rate,
    gain,
    gate_rate,
    bias,
):
    """Return ATRIUM's probabilities for four categories. `offsets` has each item's offset from the rule boundary."""
    out = np.zeros((*orders.shape, 4))
    node_count = differences.shape[1]
    activations = np.empty(node_count)
    outputs = np.empty(5)
    errors = np.empty(4)
    rule_outputs = np.empty(4)
    rule_errors = np.empty(4)
    large_units = 1 / (1 + np.exp(-gain * offsets))
    for learner in range(len(orders)):
        attention = np.ones(2)
        weights = np.zeros((node_count, 5))
        rule_weights = np.zeros((4, 2))
        for trial, item in enumerate(orders[learner]):
            compute_outputs(differences[item], attention, sensitivity / 2, weights, activations, outputs)
            large = large_units[item]
            log_odds = outputs[4] + bias
            gate = 1 / (1 + math.exp(-log_odds))
            for k in range(4):
                rule_outputs[k] = rule_weights[k, 0] * large + rule_weights[k, 1] * (1 - large)
            add_choices(out[learner, trial], outputs, phi, gate, errors)
            add_choices(out[learner, trial], rule_outputs, phi, 1 - gate, errors)
            for k in range(4):
                errors[k] = max(1 - outputs[k], 0) if k == labels[item] else min(-outputs[k], 0)
                rule_errors[k] = max(1 - rule_outputs[k], 0) if k == labels[item] else min(-rule_outputs[k], 0)
                log_odds += 0.5 * (rule_errors[k] ** 2 - errors[k] ** 2)
            gate_posterior = 1 / (1 + math.exp(-log_odds))
            for k in range(4):
                rule_weights[k, 0] += rule_rate * (1 - gate_posterior) * rule_errors[k] * large
                rule_weights[k, 1] += rule_rate * (1 - gate_posterior) * rule_errors[k] * (1 - large)
            for j in range(node_count):
                weights[j, 4] += gate_rate * (gate_posterior - gate) * activations[j]
            update_network(
                differences[item],
                attention,
                weights,
                activations,
                errors,
                weight_rate * gate_posterior,
                attention_rate * gate_posterior * sensitivity,
            )
    return out


def compute_errors_jax(outputs, label, absent_target):
    """Return the humble-teacher errors, with target 1 for `label` and `absent_target` for the other categories."""
    is_label = jnp.arange(len(outputs)) == label
    return jnp.where(is_label, jnp.maximum(1 - outputs, 0), jnp.minimum(absent_target - outputs, 0))


def update_network_jax(differences, attention, weights, activations, errors, weight_rate, attention_rate):
    """Return the attention and weights after one trial."""
    attention_gradient = (((errors[:, None] * weights).sum(axis=0) * activations)[:, None] * differences).sum(axis=0)
    return jnp.maximum(attention - attention_rate * attention_gradient, 0), weights + weight_rate * errors[
        :, None
    ] * activations


@partial(jax.jit, static_argnames="category_count")
def run_alcove_jax(differences, labels, orders, sensitivity, phi, weight_rate, attention_rate, category_count=2):
    """Return the same as `run_alcove_numba`."""

    def run_trial(state, item):
        activations = jnp.exp(-sensitivity * (differences[item] * state[0]).sum(axis=1))
        outputs = (state[1] * activations).sum(axis=1)
        errors = compute_errors_jax(outputs, labels[item], -1)
        state = update_network_jax(
            differences[item], *state, activations, errors, weight_rate, attention_rate * sensitivity
        )
        return state, jax.nn.softmax(phi * outputs)

    initial_state = (
        jnp.full(differences.shape[2], 1 / differences.shape[2]),
        jnp.zeros((category_count, differences.shape[1])),
    )
    return jax.vmap(lambda order: jax.lax.scan(run_trial, initial_state, order)[1])(orders)


@jax.jit
def run_atrium_jax(
    differences,
    offsets,
    labels,
    orders,
    sensitivity,
    phi,
    weight_rate,
    attention_rate,
    rule_rate,
    gain,
    gate_rate,
    bias,
):
    """Return the same as `run_atrium_numba`."""
    units = jax.nn.sigmoid(gain * jnp.column_stack([offsets, -offsets]))

    def run_trial(state, item):
        attention, weights, rule_weights, gate_weights = state
        activations = jnp.exp(-sensitivity / 2 * (differences[item] * attention).sum(axis=1))
        outputs = (weights * activations).sum(axis=1)
        rule_outputs = (rule_weights * units[item]).sum(axis=1)
        log_odds = (gate_weights * activations).sum() + bias
        errors = compute_errors_jax(outputs, labels[item], 0)
        rule_errors = compute_errors_jax(rule_outputs, labels[item], 0)
        gate = jax.nn.sigmoid(log_odds)
        gate_posterior = jax.nn.sigmoid(log_odds + 0.5 * (rule_errors**2 - errors**2).sum())
        state = (
            *update_network_jax(
                differences[item],
                attention,
                weights,
                activations,
                gate_posterior * errors,
                weight_rate,
                attention_rate * sensitivity,
            ),
            rule_weights + rule_rate * (1 - gate_posterior) * rule_errors[:, None] * units[item],
            gate_weights + gate_rate * (gate_posterior - gate) * activations,
        )
        return state, gate * jax.nn.softmax(phi * outputs) + (1 - gate) * jax.nn.softmax(phi * rule_outputs)

    initial_state = (
        jnp.ones(2),
        jnp.zeros((4, differences.shape[1])),
        jnp.zeros((4, 2)),
        jnp.zeros(differences.shape[1]),
    )
    return jax.vmap(lambda order: jax.lax.scan(run_trial, initial_state, order)[1])(orders)


def compare_learner(name, model, stimuli, labels, shape, peers, extra_arguments=()) -> Iterator[TimingRow]:
    """Time `model` on random orders of this shape. The peers' times exclude computing the coordinate differences."""
    orders = np.random.default_rng(0).integers(0, len(stimuli), shape)
    differences = np.abs(stimuli[:, None] - (stimuli if model.nodes is None else model.nodes)) ** model.geometry.r
    values = (float(getattr(model, name)) for name in PARAMETER_ORDER if hasattr(model, name))
    arguments = (differences, *extra_arguments, labels, orders, *values)
    calls = {"Numba": partial(peers[0], *arguments), "JAX": lambda: np.asarray(peers[1](*arguments))}

    def run_catmodels():
        return model.learn(stimuli, labels, orders).probabilities

    size = f"{shape[0]} learners x {shape[1]} trials, {differences.shape[1]} nodes"
    yield from compare_with_peers(name, size, run_catmodels, calls, absolute_tolerance=1e-12)
    if shape[0] > 300:
        yield from measure_thread_scaling(name, size, run_catmodels)


def run_suite() -> Iterator[TimingRow]:
    rng = np.random.default_rng(0)
    peers = (run_alcove_numba, run_alcove_jax)
    create_alcove = partial(cm.ALCOVE, sensitivity=6.5, phi=2, learning_rate=0.03, attention_rate=0.03)
    labels = np.repeat([0, 1], [5, 4])
    yield from compare_learner("ALCOVE", create_alcove(), FIVE_FOUR, labels, (1024, 144), peers)
    yield from compare_learner(
        "ALCOVE", create_alcove(nodes=list(product([0, 1], repeat=4))), FIVE_FOUR, labels, (1024, 144), peers
    )
    for item_count, dimension_count, shape in ((500, 2, (1, 2000)), (37, 3, (333, 250))):
        points = rng.random((item_count, dimension_count))
        model = create_alcove(learning_rate=0.005, attention_rate=0.001)
        yield from compare_learner("ALCOVE", model, points, 1 * (points.mean(axis=1) > 0.5), shape, peers)
    peers = (run_atrium_numba, run_atrium_jax)
    yield from compare_learner(
        "ATRIUM", ATRIUM_MODEL, ATRIUM_ITEMS, ATRIUM_LABELS, (1024, 406), peers, [ATRIUM_ITEMS[:, 1] - 4.5]
    )

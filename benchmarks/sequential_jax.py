"""The JAX peers of the sequential GCM, which sequential_problem.py defines."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.sequential_problem import (
    LAPSE_FACTOR,
    LOSS_FACTOR,
    Objective,
    Trials,
    group_counts,
)

jax.config.update("jax_enable_x64", True)

CHUNK_SIZE = 32  # pairs of trials per chunk in the JAX peer


def score_choices(point, sums_0, sums_1, signs):
    """Return the objective from the two categories' summed similarities. Trials with sign 0 are padding."""
    gamma = jnp.exp(point[-3])
    background = jnp.exp(point[-2])
    lapse = LAPSE_FACTOR * point[-1]
    logits = gamma * signs * (jnp.log(sums_0 + background) - jnp.log(sums_1 + background))
    return -LOSS_FACTOR * jnp.vdot(jnp.abs(signs), jnp.log((1 - lapse) * jax.nn.sigmoid(logits) + lapse / 2))


@jax.jit
def evaluate_repeated(point, differences, counts, signs):
    """Return the gradient followed by the objective, from the arrays of `group_counts`."""

    def compute_loss(point):
        similarities = jnp.exp(-jnp.expm1(point[:-3]) @ differences).reshape(counts.shape[:2])
        return score_choices(point, *jnp.split((similarities[:, :, None] * counts).sum(axis=1), 2, axis=1), signs)

    loss, gradient = jax.value_and_grad(compute_loss)(point)
    return jnp.append(gradient, loss)


@jax.jit
def evaluate_distinct(point, differences_x, differences_y, targets, signs):
    """Return the gradient followed by the objective.

    Each column of the differences is a chunk of pairs that add to one sum, `targets[column]`. Padding is negative.
    """
    scales = jnp.expm1(point[:-3])
    similarities = jnp.where(differences_x >= 0, jnp.exp(-scales[0] * differences_x - scales[1] * differences_y), 0)
    chunk_sums = jnp.stack(
        [(similarities * factor).sum(axis=0) for factor in (1, differences_x, differences_y)], axis=1
    )
    moments = jax.ops.segment_sum(chunk_sums, targets, 2 * len(signs), indices_are_sorted=True)
    score_with_gradients = jax.value_and_grad(score_choices, argnums=(0, 1, 2))
    loss, (gradient, *sum_gradients) = score_with_gradients(point, *moments[:, 0].reshape(2, -1), signs)
    scale_gradient = -jnp.concatenate(sum_gradients) @ moments[:, 1:]
    return jnp.append(gradient.at[:-3].set((scales + 1) * scale_gradient), loss)


def bind_arrays(function: Callable, *arrays: np.ndarray) -> Objective:
    """Transfer `arrays` to the device once. `function` returns the gradient and the loss in one array."""
    arrays = jax.device_put(arrays)

    def evaluate_point(point):
        packed = np.asarray(function(point, *arrays))
        return packed[-1], packed[:-1]

    return evaluate_point


def prepare_repeated_objective(trials: Trials) -> Objective:
    """Return an objective that uses automatic differentiation of the sums over exemplars."""
    return bind_arrays(evaluate_repeated, *group_counts(trials))


def prepare_distinct_objective(trials: Trials) -> Objective:
    """Return an objective over all pairs of trials, in chunks of CHUNK_SIZE pairs that add to the same sum."""
    trial_count = len(trials.signs)
    blocks = []
    targets = []
    for category in range(2):
        members = np.flatnonzero(trials.categories == category)
        members = np.append(members, np.full(-len(members) % CHUNK_SIZE, trial_count)).reshape(-1, CHUNK_SIZE)
        probes, chunks = np.nonzero(members[:, 0] < np.arange(trial_count)[:, None])
        exemplars = members.T[:, chunks]
        differences = [np.abs(column.take(exemplars, mode="clip") - column[probes]) for column in trials.stimuli.T]
        blocks.append(np.where(exemplars < probes, differences, -1))
        targets.append(category * trial_count + probes)
    # The chunk count is an upper bound that depends only on trial_count, so all participants share one compilation.
    chunk_count = trial_count * (trial_count - 1) // (2 * CHUNK_SIZE) + 2 * trial_count
    padding_count = chunk_count - sum(map(len, targets))
    blocks.append(np.full((2, CHUNK_SIZE, padding_count), -1.0))
    targets.append(np.full(padding_count, 2 * trial_count - 1))
    return bind_arrays(evaluate_distinct, *np.concatenate(blocks, axis=2), np.concatenate(targets), trials.signs)

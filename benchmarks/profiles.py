"""The distribution of generalization profiles over a population."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numba
import numpy as np

import catmodels as cm
from benchmarks.harness import TimingRow, compare_with_peers


def compute_by_matrix_product(xp, weights, probabilities):
    """Return the profile distribution, as the matrix product of the distributions of the two halves of the events."""
    p = probabilities.transpose(1, 2, 0).copy()
    majority = p * p * (3 - 2 * p)
    halves = []
    for table, events in (
        (weights[None], majority[: len(p) // 2]),
        (xp.ones_like(weights)[None], majority[len(p) // 2 :]),
    ):
        for event in events:
            table = (table[:, None] * event).reshape(-1, len(weights))
        halves.append(table)
    return (halves[0] @ halves[1].T).ravel()


@numba.njit(fastmath=True)
def run_numba(weights, probabilities):
    """Return the profile distribution for the majority of 3 presentations, one observer at a time."""
    out = np.zeros(2 ** probabilities.shape[1])
    table = np.empty(2 ** probabilities.shape[1])
    for observer in range(len(weights)):
        table[0] = weights[observer]
        size = 1
        for event in range(probabilities.shape[1] - 1, -1, -1):
            probability_a = probabilities[observer, event, 0]
            probability_b = probabilities[observer, event, 1]
            probability_a = probability_a * probability_a * (3 - 2 * probability_a)
            probability_b = probability_b * probability_b * (3 - 2 * probability_b)
            lower = table[:size]
            upper = table[size : 2 * size]
            for profile in range(size):
                upper[profile] = lower[profile] * probability_b
                lower[profile] *= probability_a
            size *= 2
        out += table
    return out


def compare_profiles(observer_count: int, event_count: int) -> list[TimingRow]:
    """Time the profile distribution of a random population."""
    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.ones(observer_count))
    probabilities = rng.dirichlet([1, 1], (observer_count, event_count))
    run_jax = jax.jit(lambda *arrays: compute_by_matrix_product(jnp, *arrays))
    peers = {
        "NumPy": lambda: compute_by_matrix_product(np, weights, probabilities),
        "Numba": lambda: run_numba(weights, probabilities),
        "JAX": lambda: np.asarray(run_jax(weights, probabilities)),
    }
    population = cm.Population(weights, probabilities)
    size = f"{observer_count} observers x 2^{event_count}"
    return compare_with_peers("profile distribution", size, lambda: population.profiles(presentations=3), peers)


def run_suite() -> Iterator[TimingRow]:
    yield from compare_profiles(1000, 9)
    yield from compare_profiles(4321, 13)

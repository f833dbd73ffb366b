"""Summed similarity, against SciPy, NumPy, Numba and JAX."""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numba
import numpy as np
from scipy.spatial.distance import cdist

import catmodels as cm
from benchmarks.harness import TimingRow, compare_with_peers, measure_thread_scaling

# Probes, exemplars, dimensions, metric.
SIZES = [
    (1000, 1000, 2, "cityblock"),
    (2000, 2000, 8, "euclidean"),
    (1000, 1000, 64, "euclidean"),
    (777, 3001, 5, "cityblock"),
    (5003, 211, 3, "euclidean"),
    (613, 907, 150, "euclidean"),
]


def run_scipy(probes, exemplars, membership, metric):
    """Return the summed similarities by `cdist`. Every peer takes coordinates that are already scaled."""
    out = np.empty((len(probes), membership.shape[1]))
    for start in range(0, len(probes), 64):  # a block that stays in cache
        block = cdist(probes[start : start + 64], exemplars, metric)
        out[start : start + 64] = np.exp(np.negative(block, out=block), out=block) @ membership
    return out


def run_blas(probes, exemplars, membership):
    """Return the Euclidean summed similarities, with the squared distances as one matrix product."""
    left = np.column_stack([-2 * probes, (probes * probes).sum(axis=1), np.ones(len(probes))])
    right = np.column_stack([exemplars, np.ones(len(exemplars)), (exemplars * exemplars).sum(axis=1)]).T.copy()
    out = np.empty((len(probes), membership.shape[1]))
    for start in range(0, len(probes), 128):
        block = left[start : start + 128] @ right
        np.sqrt(np.abs(block, out=block), out=block)
        out[start : start + 128] = np.exp(np.negative(block, out=block), out=block) @ membership
    return out


@numba.njit(fastmath=True)
def run_numba(probes, exemplars_by_dimension, labels, is_euclidean):
    """Return the summed similarities to two categories. The inner loop, over exemplars, vectorizes."""
    out = np.zeros((len(probes), 2))
    distance = np.empty(len(labels))
    for i in range(len(probes)):
        distance[:] = 0
        for m in range(probes.shape[1]):
            value = probes[i, m]
            for j in range(len(labels)):
                difference = value - exemplars_by_dimension[m, j]
                distance[j] += difference * difference if is_euclidean else abs(difference)
        for j in range(len(labels)):
            out[i, labels[j]] += np.exp(-np.sqrt(distance[j]) if is_euclidean else -distance[j])
    return out


@partial(jax.jit, static_argnums=3)
def run_jax(probes, exemplars, membership, is_euclidean):
    """Return the summed similarities, by a matrix product if the metric is Euclidean in over 8 dimensions."""
    if is_euclidean and probes.shape[1] > 8:
        distance = jnp.sqrt(
            jnp.abs(
                (probes * probes).sum(axis=1)[:, None] + (exemplars * exemplars).sum(axis=1) - 2 * probes @ exemplars.T
            )
        )
    elif is_euclidean:
        distance = jnp.sqrt(sum((probes[:, m, None] - exemplars[:, m]) ** 2 for m in range(probes.shape[1])))
    else:
        distance = sum(jnp.abs(probes[:, m, None] - exemplars[:, m]) for m in range(probes.shape[1]))
    return jnp.exp(-distance) @ membership


def compare_similarity(probe_count: int, exemplar_count: int, dimension_count: int, metric: str) -> Iterator[TimingRow]:
    """Time the summed similarities of random probes to random exemplars."""
    rng = np.random.default_rng(0)
    probes = rng.random((probe_count, dimension_count))
    exemplars = rng.random((exemplar_count, dimension_count))
    labels = rng.integers(0, 2, exemplar_count)
    attention = rng.dirichlet(np.full(dimension_count, 5))
    is_euclidean = metric == "euclidean"
    membership = np.eye(2)[labels]
    scale = 3 * (np.sqrt(attention) if is_euclidean else attention)
    run_catmodels = partial(
        cm.summed_similarity, probes, exemplars, labels, sensitivity=3, attention=attention, metric=metric
    )
    peers = {
        "SciPy": lambda: run_scipy(probes * scale, exemplars * scale, membership, metric),
        "Numba": lambda: run_numba(probes * scale, (exemplars * scale).T.copy(), labels, is_euclidean),
        "JAX": lambda: np.asarray(run_jax(probes * scale, exemplars * scale, membership, is_euclidean)),
    }
    if is_euclidean and dimension_count >= 8:  # in fewer dimensions its cancellation fails the test of agreement
        peers["NumPy"] = lambda: run_blas(probes * scale, exemplars * scale, membership)
    case = f"summed similarity, {dimension_count}-D {metric}"
    size = f"{probe_count} x {exemplar_count}"
    yield from compare_with_peers(case, size, run_catmodels, peers)
    if probe_count * exemplar_count * dimension_count > 3e7:
        yield from measure_thread_scaling(case, size, run_catmodels)


def run_suite() -> Iterator[TimingRow]:
    for size in SIZES:
        yield from compare_similarity(*size)

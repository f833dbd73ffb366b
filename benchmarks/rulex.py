"""RULEX's composite objective, SSD(T) + 4 SSD(D), for a batch of parameter vectors on the 4 x 4 structure."""

import math
from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numba
import numpy as np
from scipy.special import ndtr

import catmodels as cm
from benchmarks.harness import TimingRow, compare_with_peers, measure_thread_scaling

LEVELS = np.array([[0, 0.7, 2.1, 2.6], [0, 0.4, 1.9, 2.6]])
LEVEL_INDICES = np.array([(x, y) for y in range(4) for x in range(4)])
STIMULI = LEVELS[[0, 1], LEVEL_INDICES]
DESIGN = cm.Design(STIMULI, STIMULI[[5, 9, 10, 0, 2, 7, 12]], [0, 0, 0, 1, 1, 1, 1])
TRANSFER = np.array([1, 3, 4, 6, 8, 11, 13, 14, 15])


def precompute_tables():
    """Return what a peer computes once: each rule as signed steps at the six midpoints, and its exceptions."""
    rules = cm.find_rules(DESIGN)
    dimensions = np.array([next(iter(rule.boxes[0].sides)) for rule in rules])
    is_response_a = np.array([1.0 - rule.classify(LEVELS.T) for rule in rules])
    differences = (LEVELS[:, :-1] + LEVELS[:, 1:])[:, :, None] / 2 - LEVELS[:, None]  # (dims, cuts, levels)
    steps = np.zeros((len(rules), 16, 2, 3, 4))
    for rule, dimension in enumerate(dimensions):
        steps[rule, np.arange(16), dimension, :, LEVEL_INDICES[:, dimension]] = -np.diff(is_response_a[rule])
    is_exception = np.array([rule.classify(DESIGN.exemplars) != DESIGN.categories for rule in rules])
    is_stored = is_exception.any(axis=0)
    distances = np.abs(DESIGN.exemplars[is_stored, None] - STIMULI).sum(axis=2)
    stored = 1.0 * is_exception[:, is_stored]
    return (
        differences.ravel(),
        steps.reshape(-1, 24),
        is_response_a[:, -1],
        distances,
        stored,
        stored * (DESIGN.categories[is_stored] == 0),
    )


def compute_objective(xp, normal_cdf, tables, data, weights, kappa, nu, sigma):
    """Return SSD(C) for each parameter vector, with the array module `xp`."""
    differences, steps, base, distances, stored, stored_a = tables
    transfer, listed_profiles, distribution = data
    by_rule = (steps @ normal_cdf(differences[:, None] / sigma)).reshape(7, 16, -1) + base[:, None, None]
    similarity = xp.exp(-distances[:, :, None] * kappa)
    probabilities_a = (xp.tensordot(stored_a, similarity, 1) + nu * by_rule) / (
        xp.tensordot(stored, similarity, 1) + nu
    )
    mean = xp.einsum("br,rib->ib", weights, probabilities_a)
    majority = probabilities_a[:, TRANSFER]
    majority = majority * majority * (3 - 2 * majority)
    majority = xp.stack([majority, 1 - majority])
    product = weights.T
    for event in range(9):
        product = product * majority[listed_profiles[:, event], :, event]
    profiles = product.sum(axis=1)
    other = 1 - profiles.sum(axis=0) - distribution[-1]
    ssd_d = ((profiles - distribution[:-1, None]) ** 2).sum(axis=0) + other**2
    return 2 * ((mean - transfer[:, None]) ** 2).sum(axis=0) + 4 * ssd_d


@numba.njit(fastmath=True, error_model="numpy")
def run_numba(differences, terms, signs, base, distances, exceptions, is_a, data, weights, kappa, nu, sigma):
    """Return SSD(C) for each parameter vector, from the tables of `compress_tables`."""
    transfer, listed_profiles, distribution = data
    out = np.empty(len(nu))
    cumulative = np.empty(24)
    similarity = np.zeros((len(distances) + 1, 16))
    mean = np.empty(16)
    profiles = np.empty(len(listed_profiles))
    probabilities_a = np.empty(16)
    majority = np.empty((9, 2))
    for vector in range(len(nu)):
        for j in range(24):
            cumulative[j] = 0.5 * math.erfc(-differences[j] / (sigma[vector] * math.sqrt(2)))
        for j in range(len(distances)):
            for i in range(16):
                similarity[j, i] = math.exp(-kappa[vector] * distances[j, i])
        mean[:] = 0
        profiles[:] = 0
        for rule_index in range(7):
            for i in range(16):
                rule_probability = (
                    base[rule_index]
                    + signs[rule_index, i, 0] * cumulative[terms[rule_index, i, 0]]
                    + signs[rule_index, i, 1] * cumulative[terms[rule_index, i, 1]]
                )
                first_similarity = similarity[exceptions[rule_index, 0], i]
                second_similarity = similarity[exceptions[rule_index, 1], i]
                evidence_a = (
                    first_similarity * is_a[rule_index, 0]
                    + second_similarity * is_a[rule_index, 1]
                    + nu[vector] * rule_probability
                )
                probabilities_a[i] = evidence_a / (first_similarity + second_similarity + nu[vector])
                mean[i] += weights[vector, rule_index] * probabilities_a[i]
            for event in range(9):
                probability_a = probabilities_a[TRANSFER[event]]
                majority[event, 0] = probability_a * probability_a * (3 - 2 * probability_a)
                majority[event, 1] = 1 - majority[event, 0]
            for profile in range(len(listed_profiles)):
                product = weights[vector, rule_index]
                for event in range(9):
                    product *= majority[event, listed_profiles[profile, event]]
                profiles[profile] += product
        total = 4 * (1 - profiles.sum() - distribution[-1]) ** 2
        for profile in range(len(listed_profiles)):
            total += 4 * (profiles[profile] - distribution[profile]) ** 2
        for i in range(16):
            total += 2 * (mean[i] - transfer[i]) ** 2
        out[vector] = total
    return out


def compress_tables(tables):
    """Return the tables with only the two steps and two exceptions that a rule can have."""
    differences, steps, base, distances, stored, stored_a = tables
    terms = np.argsort(steps == 0, axis=1)[:, :2]
    signs = np.take_along_axis(steps, terms, axis=1).reshape(7, 16, 2)
    rows = np.argsort(-stored, axis=1)[:, :2]
    exceptions = np.where(np.take_along_axis(stored, rows, axis=1), rows, len(distances))
    return (
        differences,
        terms.reshape(7, 16, 2).copy(),
        signs,
        base,
        distances,
        exceptions,
        np.take_along_axis(stored_a, rows, 1),
    )


def run_suite() -> Iterator[TimingRow]:
    rng = np.random.default_rng(0)
    batch_size = 20_000
    listed_profiles = np.array([[int(bit) for bit in f"{index:09b}"] for index in rng.choice(512, 9, replace=False)])
    data = (rng.random(16), listed_profiles, rng.dirichlet(np.ones(10)))
    batch = (
        rng.dirichlet(np.ones(7), batch_size),
        *rng.uniform([[0.5], [0.05], [0.05]], [[4], [1], [1]], (3, batch_size)),
    )
    measure = cm.Profiles(TRANSFER, listed_profiles, presentations=3, other="sum")
    objective = 2 * cm.SquaredError(data[0], cm.Probabilities(0)) + 4 * cm.SquaredError(data[2], measure)
    values = dict(zip(("weights", "sensitivity", "criterion", "noise"), batch, strict=True))
    run_catmodels = partial(cm.evaluate, cm.RULEX(rules=cm.find_rules(DESIGN)), DESIGN, objective, **values)
    tables = precompute_tables()

    def evaluate_in_chunks(function, size):
        """Apply `function` to the batch, `size` parameter vectors at a time."""
        starts = range(0, batch_size, size)
        return np.concatenate([function(*(array[index : index + size] for array in batch)) for index in starts])

    peers = {
        "NumPy": partial(evaluate_in_chunks, partial(compute_objective, np, ndtr, tables, data), 500),
        "Numba": partial(run_numba, *compress_tables(tables), data, *batch),
        "JAX": partial(
            evaluate_in_chunks, jax.jit(partial(compute_objective, jnp, jax.scipy.special.ndtr, tables, data)), 1000
        ),
    }
    case = "RULEX composite objective"
    size = f"{batch_size} parameter vectors"
    yield from compare_with_peers(case, size, run_catmodels, peers)
    yield from measure_thread_scaling(case, size, run_catmodels)

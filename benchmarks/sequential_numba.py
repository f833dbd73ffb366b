"""The Numba peers of the sequential GCM, which sequential_problem.py defines."""

import numba
import numpy as np

from benchmarks.sequential_problem import (
    LAPSE_FACTOR,
    LOSS_FACTOR,
    MAX_FACTORIZED_SCALE,
    Objective,
    Trials,
    tabulate_exemplars,
)

compile_kernel = numba.njit(fastmath=True, error_model="numpy")


@compile_kernel
def score_choices(point, sums, signs):
    """Return the objective and its gradient with the scales' entries at 0. Overwrite `sums` with their gradient."""
    gamma = np.exp(point[-3])
    background = np.exp(point[-2])
    lapse = LAPSE_FACTOR * point[-1]
    trial_count = len(signs)
    logits = np.empty(trial_count)
    odds = np.empty(trial_count)
    probabilities = np.empty(trial_count)
    for t in range(trial_count):
        logits[t] = gamma * signs[t] * np.log((sums[0, t] + background) / (sums[1, t] + background))
    for t in range(trial_count):
        odds[t] = np.exp(min(-logits[t], 200.0))
    gamma_gradient = background_gradient = lapse_gradient = 0.0
    for t in range(trial_count):
        choice = 1 / (1 + odds[t])
        probabilities[t] = (1 - lapse) * choice + lapse / 2
        weight = -LOSS_FACTOR / probabilities[t]
        logit_gradient = (1 - lapse) * weight * choice * (1 - choice)
        sums[0, t] = logit_gradient * gamma * signs[t] / (sums[0, t] + background)
        sums[1, t] = -logit_gradient * gamma * signs[t] / (sums[1, t] + background)
        gamma_gradient += logit_gradient * logits[t]
        background_gradient += sums[0, t] + sums[1, t]
        lapse_gradient += weight * (0.5 - choice)
    loss = 0.0
    for first in range(0, trial_count, 32):  # (MIN_LAPSE / 2) ** 32 does not underflow
        loss -= np.log(probabilities[first : first + 32].prod())
    gradient = np.zeros(len(point))
    gradient[-3] = gamma_gradient
    gradient[-2] = background * background_gradient
    gradient[-1] = LAPSE_FACTOR * lapse_gradient
    return LOSS_FACTOR * loss, gradient


@compile_kernel
def evaluate_repeated(point, differences, counts, offsets, first_category_size, signs):
    """Trials are sorted by exemplar: those of exemplar i are offsets[i]:offsets[i + 1]."""
    exemplar_count = len(counts)
    scales = np.expm1(point[:-3])
    similarities = np.ones((exemplar_count, exemplar_count))
    sums = np.zeros((2, len(signs)))
    for i in range(exemplar_count):
        for j in range(i):
            distance = 0.0
            for m in range(len(scales)):
                distance += scales[m] * differences[m, i * exemplar_count + j]
            similarities[i, j] = similarities[j, i] = np.exp(-distance)
    for i in range(exemplar_count):
        for j in range(exemplar_count):
            category = int(j >= first_category_size)
            similarity = similarities[i, j]
            for t in range(offsets[i], offsets[i + 1]):
                sums[category, t] += similarity * counts[j, t]
    loss, gradient = score_choices(point, sums, signs)
    for i in range(exemplar_count):
        for j in range(exemplar_count):
            category = int(j >= first_category_size)
            similarity_gradient = 0.0
            for t in range(offsets[i], offsets[i + 1]):
                similarity_gradient += sums[category, t] * counts[j, t]
            similarities[i, j] *= similarity_gradient
    gradient[:-3] = -(scales + 1) * (differences @ similarities.ravel())
    return loss, gradient


def prepare_repeated_objective(trials: Trials) -> Objective:
    """Return an objective that uses compiled loops over the trials of each exemplar."""
    differences, indices, counts, first_category_size = tabulate_exemplars(trials)
    order = np.argsort(indices)
    offsets = np.r_[0, np.bincount(indices).cumsum()].astype(np.uint64)  # unsigned indices let the loops vectorize
    counts = counts[order].T.copy()
    signs = trials.signs[order]
    return lambda point: evaluate_repeated(point, differences, counts, offsets, first_category_size, signs)


@compile_kernel
def evaluate_distinct(point, x, y, limits, signs):
    """Trials are sorted by category: trial t has exemplars limits[t, J, 0]:limits[t, J, 1] in category J.

    exp(-c |a - b|) = min(exp(c a) exp(-c b), exp(-c a) exp(c b)), so the inner loop has no exponential and vectorizes.
    Recomputing the differences in it avoids reading them from memory.
    """
    scales = np.expm1(point[:-3])
    trial_count = len(signs)
    is_factorized = scales.max() < MAX_FACTORIZED_SCALE
    factor_x = np.exp(min(scales[0], MAX_FACTORIZED_SCALE) * x)
    factor_y = np.exp(min(scales[1], MAX_FACTORIZED_SCALE) * y)
    inverse_x = 1 / factor_x
    inverse_y = 1 / factor_y
    sums = np.empty((2, trial_count))
    moments = np.empty((2, 2, trial_count))
    for t in range(trial_count):
        for category in range(2):
            total = moment_x = moment_y = 0.0
            if is_factorized:
                for s in range(limits[t, category, 0], limits[t, category, 1]):
                    similarity_x = select_minimum(factor_x[t] * inverse_x[s], inverse_x[t] * factor_x[s])
                    similarity_y = select_minimum(factor_y[t] * inverse_y[s], inverse_y[t] * factor_y[s])
                    similarity = similarity_x * similarity_y
                    total += similarity
                    moment_x += similarity * abs(x[t] - x[s])
                    moment_y += similarity * abs(y[t] - y[s])
            else:
                for s in range(limits[t, category, 0], limits[t, category, 1]):
                    difference_x = abs(x[t] - x[s])
                    difference_y = abs(y[t] - y[s])
                    distance = scales[0] * difference_x + scales[1] * difference_y
                    if distance < 700:
                        similarity = np.exp(-distance)
                        total += similarity
                        moment_x += similarity * difference_x
                        moment_y += similarity * difference_y
            sums[category, t] = total
            moments[0, category, t] = moment_x
            moments[1, category, t] = moment_y
    loss, gradient = score_choices(point, sums, signs)
    gradient[:-3] = -(scales + 1) * (moments.reshape(2, -1) @ sums.ravel())
    return loss, gradient


@compile_kernel
def select_minimum(first, second):
    """Unlike `min`, this has no NaN handling and compiles to one instruction."""
    return first if first < second else second


def prepare_distinct_objective(trials: Trials) -> Objective:
    """Return an objective that uses compiled loops over all pairs of trials."""
    order = np.argsort(trials.categories, kind="stable")
    indicators = np.eye(2, dtype=int)[trials.categories]
    counts = (indicators.cumsum(axis=0) - indicators)[order]
    firsts = np.broadcast_to([0, indicators[:, 0].sum()], counts.shape)
    limits = np.stack([firsts, firsts + counts], axis=-1).astype(np.uint64)
    x, y = trials.stimuli[order].T.copy()
    signs = trials.signs[order]
    return lambda point: evaluate_distinct(point, x, y, limits, signs)

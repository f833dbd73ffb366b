"""The NumPy peers of the sequential GCM, which sequential_problem.py defines."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from benchmarks.sequential_problem import (
    LAPSE_FACTOR,
    LOSS_FACTOR,
    MAX_FACTORIZED_SCALE,
    Objective,
    Trials,
    group_counts,
)


def score_choices(point, sums_0, sums_1, signs, padding_count=0):
    """Return the objective, its gradient with the scales' entries unset, and its gradients by the two sums."""
    gamma, background = np.exp(point[-3:-1])
    lapse = LAPSE_FACTOR * point[-1]
    totals_0 = sums_0 + background
    totals_1 = sums_1 + background
    signed_gamma = gamma * signs
    logits = signed_gamma * np.log(totals_0 / totals_1)
    choices = expit(logits)
    probabilities = (1 - lapse) * choices + lapse / 2
    weights = -LOSS_FACTOR / probabilities
    logit_gradient = (1 - lapse) * weights * choices * (1 - choices)
    log_ratio_gradient = logit_gradient * signed_gamma
    sum_gradient_0 = log_ratio_gradient / totals_0
    sum_gradient_1 = -log_ratio_gradient / totals_1
    gradient = np.empty(len(point))
    gradient[-3] = np.vdot(logit_gradient, logits)
    gradient[-2] = background * (sum_gradient_0 + sum_gradient_1).sum()
    gradient[-1] = LAPSE_FACTOR * np.vdot(weights, 0.5 - choices)
    loss = -np.log(probabilities).sum() - padding_count * np.log(2)
    return LOSS_FACTOR * loss, gradient, sum_gradient_0, sum_gradient_1


def prepare_repeated_objective(trials: Trials) -> Objective:
    """Return an objective that uses one batched matrix product over the exemplars."""
    differences, counts, signs = group_counts(trials)
    exemplar_count, width = signs.shape
    padding_count = signs.size - len(trials.signs)

    def evaluate_point(point):
        scales = np.expm1(point[:-3])
        similarities = np.exp(-scales @ differences)
        sums = np.vecmat(similarities.reshape(exemplar_count, -1), counts)
        loss, gradient, *sum_gradients = score_choices(point, sums[:, :width], sums[:, width:], signs, padding_count)
        similarity_gradient = np.matvec(counts, np.concatenate(sum_gradients, axis=1)).ravel()
        gradient[:-3] = -(scales + 1) * (differences @ (similarity_gradient * similarities))
        return loss, gradient

    return evaluate_point


def prepare_distinct_objective(trials: Trials) -> Objective:
    """Within a quadrant around the probe, similarity is a factor of the probe times a factor of the exemplar.

    The sums are then one sparse matrix-vector product, and the adjoint is the transposed product. Scales at which the
    factors could overflow use one exponential per pair of trials.
    """
    stimuli = trials.stimuli
    categories = trials.categories
    trial_count = len(trials.signs)
    probes, exemplars = np.tril_indices(trial_count, -1)
    signed_differences = np.array([column[probes] - column[exemplars] for column in stimuli.T])
    differences = np.abs(signed_differences)
    quadrants = 2 * (signed_differences[0] < 0) + (signed_differences[1] < 0)
    targets = categories[exemplars] * trial_count + probes
    rows = quadrants * 2 * trial_count + targets
    columns = quadrants * trial_count + exemplars
    shape = (8 * trial_count, 4 * trial_count)
    pairs = csr_array((np.ones(len(rows)), (rows.astype(np.int32), columns.astype(np.int32))), shape)
    transposed = pairs.T
    reflected = (np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])[:, None] * stimuli).reshape(-1, 2)

    def evaluate_point(point):
        scales = np.expm1(point[:-3])
        if scales.sum() - point[-2] > MAX_FACTORIZED_SCALE:  # the adjoint also divides the factors by background
            similarities = np.exp(np.maximum(-scales @ differences, -700))
            sums = np.bincount(targets, similarities, 2 * trial_count).reshape(2, -1)
            loss, gradient, *sum_gradients = score_choices(point, *sums, trials.signs)
            scale_gradient = -differences @ (np.concatenate(sum_gradients)[targets] * similarities)
        else:
            factors = np.exp(reflected @ scales)
            inverses = 1 / factors.reshape(4, 1, -1)
            parts = (pairs @ factors).reshape(4, 2, -1) * inverses
            loss, gradient, *sum_gradients = score_choices(point, *parts.sum(axis=0), trials.signs)
            sum_gradients = np.array(sum_gradients)
            exponent_gradient = (transposed @ (sum_gradients * inverses).ravel()) * factors - (
                sum_gradients * parts
            ).sum(axis=1).ravel()
            scale_gradient = exponent_gradient @ reflected
        gradient[:-3] = (scales + 1) * scale_gradient
        return loss, gradient

    return evaluate_point

"""The sampling variance of estimates from mean response times, whose likelihood assumes one normal SD for every cell.

Real times vary more where they are longer, and a cell's mean varies less with more trials. The estimates are still
consistent, and their covariance is a sandwich, here with a fitted variance function.
"""

from typing import NamedTuple

import numpy as np

from catmodels.fitting.likelihood_surface import LikelihoodSurface
from catmodels.fitting.objectives import Composite, WeightedTimeLikelihood
from catmodels.fitting.problem import FitProblem
from catmodels.fitting.single_times import SingleTimeLikelihood
from catmodels.validation import Array

MAX_LEVERAGE = 0.99
MIN_RELATIVE_SD = 0.2  # of a cell, as a fraction of the median absolute residual
REWEIGHTING_COUNT = 3


class TimeVariance(NamedTuple):
    """How the times affect each estimate's variance."""

    variance_ratios: Array  # (dataset_count, column_count): the sandwich variance over that from the information
    time_shares: Array  # (dataset_count, column_count): the fraction of the sandwich variance that is due to times
    degrees_of_freedom: Array  # (dataset_count, 1): of the times' residuals


def list_time_terms(problem: FitProblem) -> list[tuple[int, WeightedTimeLikelihood]]:
    """Return each likelihood of mean times, with the index of its term. That of single times has its own SDs."""
    return [
        (index, part)
        for index, term in enumerate(problem.terms)
        if isinstance(term.objective, Composite)
        for _, part in term.objective.terms
        if isinstance(part, WeightedTimeLikelihood) and not isinstance(part, SingleTimeLikelihood)
    ]


def estimate_time_variance(problem: FitProblem, surface: LikelihoodSurface) -> TimeVariance:
    """Return the variances at the optima of `surface`, which is that of `problem`."""
    values = surface.best_values
    information = surface.compute_derivatives(values, np.arange(len(values)))[2]
    factors = surface.factor_inverse_information(values, information)
    column_factors = surface.compute_jacobian(values)[1].mT @ factors
    model_variances = (column_factors**2).sum(axis=2) + 1e-100
    perturbed, increments = surface.space.perturb_values(values, 1e-6)
    batch = surface.reparameterization.to_predictor_values(perturbed.reshape(-1, values.shape[1]))

    assumed_variances, time_variances = np.zeros((2, *model_variances.shape))
    degrees_of_freedom = np.zeros((len(values), 1))
    for index, likelihood in list_time_terms(problem):
        times = problem.predictors[index].compute_population(batch).times.reshape(*perturbed.shape[:2], -1)
        is_timed = np.broadcast_to(~np.isnan(likelihood.times), times.shape[1:])
        times = np.where(is_timed, times, 0)
        residuals = np.where(is_timed, likelihood.times - times[0], 0)
        sds = likelihood.compute_sds(times[0], np.arange(len(values)))
        jacobian = (times[1:] - times[0]).transpose(1, 2, 0) / increments[:, None] / sds[:, :, None]
        cell_factors = jacobian @ factors
        leverages = np.minimum((cell_factors**2).sum(axis=2), MAX_LEVERAGE)
        trial_counts = np.maximum(problem.terms[index].objective.likelihoods[0].counts.sum(axis=-1), 1)
        standardized = residuals / sds * np.sqrt(trial_counts / (1 - leverages))
        variances = _fit_variance_function(times[0], standardized, is_timed * (1 - leverages)) / trial_counts
        influences = (column_factors @ cell_factors.mT) ** 2
        assumed_variances += influences.sum(axis=2)
        time_variances += np.matvec(influences, variances)
        degrees_of_freedom += (is_timed - leverages).sum(axis=1, keepdims=True)
    totals = np.maximum(model_variances - assumed_variances, 1e-100) + time_variances
    return TimeVariance(totals / model_variances, time_variances / totals, np.maximum(degrees_of_freedom, 1))


def _fit_variance_function(times: Array, residuals: Array, weights: Array) -> Array:
    """Return each cell's variance, from an SD that rises linearly with its predicted time.

    The arrays have shape (dataset_count, cell_count). A cell's weight is the information in its residual.
    """
    magnitudes = np.abs(residuals)
    timed_magnitudes = np.where(weights > 0, magnitudes, np.nan)
    min_sds = MIN_RELATIVE_SD * np.nanmedian(timed_magnitudes, axis=1, keepdims=True) + 1e-10
    sds = np.maximum(times, 1e-10)
    for _ in range(REWEIGHTING_COUNT):
        shares = weights / sds**2
        shares /= shares.sum(axis=1, keepdims=True)
        deviations = times - np.vecdot(shares, times)[:, None]
        slopes = np.vecdot(shares * deviations, magnitudes) / (np.vecdot(shares * deviations, deviations) + 1e-100)
        sds = np.maximum(np.vecdot(shares, magnitudes)[:, None] + slopes.clip(0)[:, None] * deviations, min_sds)
    scales = np.vecdot(weights, (residuals / sds) ** 2) / weights.sum(axis=1)
    return np.asarray(scales[:, None] * sds**2)

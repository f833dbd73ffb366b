"""The value of 2 (-ln L - its minimum) at an interval's limits.

It is the quantile of chi-squared, except in the cases where that distribution is known to fail. Critical values have
shape (2, dataset_count, column_count), with the lower limits first.
"""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import chdtri, stdtrit

from catmodels.fitting.likelihood_surface import LikelihoodSurface
from catmodels.fitting.problem import FitProblem
from catmodels.fitting.time_variance import TimeVariance, estimate_time_variance, list_time_terms
from catmodels.validation import Array

MIN_RESPONSES_PER_PARAMETER = 20  # with fewer informative responses, the noise's limit is adjusted
MIN_RESPONSE_RATIO = 3  # with fewer, the adjustments grow no further
MAX_INFLATION_SLOPE = 6
MIN_INFLATION = 0.15  # of a boundary's deviance; less is ignored
LAPSE_BIAS_FRACTION = 0.5
VANISHING_FRACTION = 0.1  # of the lower end of a start range
MIN_LOG_INFORMATION = 0.1  # about the logarithm of a value whose order of magnitude matters


def compute_normal_quantile(level: float) -> float:
    """Return the z for which +-z holds the proportion `level` of the normal distribution."""
    return NormalDist().inv_cdf((1 + level) / 2)


def compute_t_quantile(level: float, degrees_of_freedom: Array | float) -> Array:
    """Return the same for Student's t distribution."""
    return np.asarray(stdtrit(degrees_of_freedom, (1 + level) / 2))


def compute_irregular_critical_value(level: float, degrees_of_freedom: int = 2) -> float:
    """Return a quantile of chi-squared with more than one degree of freedom, for a fit that has chosen among optima."""
    return float(chdtri(degrees_of_freedom, 1 - level))


def compute_critical_values(problem: FitProblem, surface: LikelihoodSurface, level: float, is_adjusted: bool) -> Array:
    """Return the critical values at the optima of `surface`, which is that of `problem`."""
    roots = np.full((2, len(surface.best_values), len(surface.columns.names)), compute_normal_quantile(level))
    if not is_adjusted:
        return np.asarray(roots**2)
    if any(each.is_noise for each in surface.columns.declarations):
        roots = _adjust_for_few_errors(roots, problem, surface)
    # A learner's likelihood is rough, and the best of its many optima fits better than chi-squared allows for.
    is_irregular = _find_irregular_ends(surface) | problem.predictor.model.capabilities.is_learner
    roots = np.where(is_irregular, np.sqrt(compute_irregular_critical_value(level)), roots)
    if not (roots.size and list_time_terms(problem)):
        return np.asarray(roots**2)
    variance = estimate_time_variance(problem, surface)
    return np.asarray(np.fmax(roots**2, _compute_time_critical_values(variance, level)))


def _find_irregular_ends(surface: LikelihoodSurface) -> NDArray[np.bool_]:
    """Return the ends for which an estimate at or just above an isolated lower bound costs a degree of freedom.

    The loss jumps at such a bound, so the fit has chosen between two models, which affects that parameter's upper end.
    If the order of magnitude of a tiny value matters, it is a threshold on a steep gradient. The fit has then also
    chosen where to put a step, which affects every parameter on a log scale.
    """
    space, values, columns = surface.space, surface.best_values, surface.columns
    is_irregular = np.zeros((2, len(values), len(columns.names)), bool)
    for bound in surface.reparameterization.parameters:
        if not (bound.search_range and bound.search_range.is_low_isolated):
            continue
        slot = space.slots[bound.name]
        datasets = np.flatnonzero(values[:, slot] < VANISHING_FRACTION * bound.search_range.starts[0])
        is_irregular[1, datasets] |= np.isin(columns.source_names, bound.name)
        information = surface.compute_derivatives(values[datasets], datasets)[2][:, slot, slot]
        is_threshold = values[datasets, slot] ** 2 * information.clip(max=1e100) > MIN_LOG_INFORMATION
        is_irregular[:, datasets[is_threshold]] |= columns.space.is_logarithmic[columns.slots]
    return is_irregular


def _count_informative_responses(problem: FitProblem, values: Array) -> Array:
    """Return the sum of 4 p (1 - p) over each data set's responses, where p is the prediction without lapses."""
    batch = problem.reparameterization.to_predictor_values(values)
    totals = np.zeros(len(values))
    for predictor, term in zip(problem.predictors, problem.terms, strict=True):
        probabilities = predictor.run(batch).probabilities
        response_counts = term.objective.likelihoods[0].counts.sum(axis=-1)
        totals += 2 * (response_counts * (1 - (probabilities**2).sum(axis=-1))).sum(axis=-1)
    return totals


def _adjust_for_few_errors(roots: Array, problem: FitProblem, surface: LikelihoodSurface) -> Array:
    """Return the root critical values of a noisy boundary, which only the responses near it locate.

    With m such responses and k parameters, the boundary overfits them as a regression does its residuals. The signed
    root deviance of the noise is then biased by about k / sqrt(m), and that of the lapse rate by less. The deviance of
    the other parameters is inflated by about k^2 / m.
    """
    is_noise = np.array([each.is_noise for each in surface.columns.declarations])
    is_lapse = np.array([each.is_lapse_rate for each in surface.columns.declarations])
    parameter_count = surface.space.degrees_of_freedom - int(is_lapse.sum())
    counts = _count_informative_responses(problem, surface.best_values)
    ratios = np.maximum(counts / parameter_count, MIN_RESPONSE_RATIO)[:, None]
    inflations = min(parameter_count, MAX_INFLATION_SLOPE) / ratios
    is_inflated = (inflations > MIN_INFLATION) & ~(is_noise | is_lapse)
    roots = roots * np.sqrt(1 + is_inflated * inflations)
    biases = np.sqrt(parameter_count / ratios)
    roots[1] += (ratios < MIN_RESPONSES_PER_PARAMETER) * (is_noise + LAPSE_BIAS_FRACTION * is_lapse) * biases
    return np.asarray(roots)


def _compute_time_critical_values(variance: TimeVariance, level: float) -> Array:
    """Return t^2 times the ratio of the variances, with Satterthwaite's degrees of freedom, for either limit."""
    quantiles = compute_t_quantile(level, variance.degrees_of_freedom / np.maximum(variance.time_shares, 1e-3) ** 2)
    # An estimate on a plateau depends on no time locally, but its limit does, so no ratio is below the mean.
    ratios = np.maximum(variance.variance_ratios, variance.variance_ratios.mean(axis=1, keepdims=True))
    return np.asarray(ratios * quantiles**2)

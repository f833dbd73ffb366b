"""Intervals for a batch of fits, from the Fisher information and the profile likelihood."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catmodels._core.parallel import map_parallel
from catmodels.exceptions import InputError
from catmodels.fitting.critical_values import compute_critical_values, compute_irregular_critical_value
from catmodels.fitting.free_columns import FreeColumns
from catmodels.fitting.likelihood_surface import LikelihoodSurface
from catmodels.fitting.profile_likelihood import find_profile_limits
from catmodels.fitting.results import FitBatch
from catmodels.validation import Array, Indices

MAX_QUADRATIC_ERROR = 0.3  # the largest standard error of a position for which -ln L is taken to be quadratic
MAX_REPORTED_ERROR = 2  # above this, a standard error is not reported
TRADE_OFF_CORRELATION = 0.9  # two estimates that correlate beyond this are reported as a trade-off
RARE_OPTIMUM_FRACTION = 0.045  # of the starts; a learner's optimum that fewer reach costs a further degree of freedom
MAX_CHUNK_SIZE = 128  # data sets that one thread profiles together
MAX_CHUNK_CELLS = 2**18  # of their information matrices, with one for each column


class IntervalLimits(NamedTuple):
    """The intervals of a batch. Each array has shape (dataset_count, column_count)."""

    columns: FreeColumns
    low: Array
    high: Array
    standard_errors: Array  # NaN at a bound, or where the parameter is barely identified
    is_profiled: NDArray[np.bool_]
    trade_offs: list[str]  # by data set
    critical_values: Array  # as for `compute_surface_limits`


def describe_interval_problem(fits: FitBatch, *, has_shared_parameters: bool = False) -> str:
    """Return why `fits` can have no intervals, or an empty string if they can."""
    if not (fits.k or has_shared_parameters):
        return ""
    if not fits.is_smooth and not fits.fit_problem.is_stochastic:
        return "its likelihood is a step function of the parameters; compare fits with the parameter fixed instead"
    if not fits.is_smooth:
        return (
            "its likelihood is simulated, and too rough to locate a limit; use recover to measure the estimates' error"
        )
    if fits.fit_problem.is_stochastic:
        return "its likelihood is simulated over random orders of trials; fit trial rows in their real order instead"
    return ""


def compute_interval_limits(
    fits: FitBatch,
    level: float = 0.95,
    *,
    always_profile: bool = True,
    is_adjusted: bool = True,
    include_derived: bool = True,
) -> IntervalLimits:
    """Return profile intervals or, if `always_profile` is False, Fisher intervals wherever -ln L is quadratic.

    With `is_adjusted`, the critical values are raised where chi-squared fails. Raise InputError if
    `describe_interval_problem` finds a problem.
    """
    if problem := describe_interval_problem(fits):
        raise InputError(f"{type(fits.model).__name__} has no intervals: {problem}.")
    columns = FreeColumns.from_fits(fits, include_derived=include_derived)
    surface = LikelihoodSurface.from_fits(fits, columns)
    critical_values = compute_critical_values(fits.fit_problem, surface, level, is_adjusted)
    if is_adjusted and fits.model.capabilities.is_learner and (counts := fits.start_counts):
        is_rare = counts.agreeing < RARE_OPTIMUM_FRACTION * counts.total
        critical_values[:, is_rare] = np.maximum(
            critical_values[:, is_rare], compute_irregular_critical_value(level, 3)
        )
    return compute_surface_limits(surface, critical_values, always_profile=always_profile)


def compute_surface_limits(
    surface: LikelihoodSurface, critical_values: Array, *, always_profile: bool, mask: NDArray[np.bool_] | bool = True
) -> IntervalLimits:
    """Return the limits at which 2 (-ln L - its minimum), or its quadratic approximation, is `critical_values`.

    That array has shape (2, dataset_count, column_count), with the lower limits first. Only the columns in `mask`
    are profiled.
    """
    columns, best_values = surface.columns, surface.best_values
    if not columns.names:
        empty = np.zeros((len(best_values), 0))
        return IntervalLimits(columns, empty, empty, empty, empty > 0, [""] * len(best_values), critical_values)
    estimates = surface.compute_positions(best_values)
    covariance = surface.compute_covariance(best_values, np.arange(len(best_values)))
    errors = np.sqrt(np.einsum("djj->dj", covariance))
    half_widths = np.sqrt(critical_values) * errors
    limits = columns.to_values(np.array([estimates - half_widths[0], estimates + half_widths[1]]))

    # An interval that crosses a search bound which is not the parameter's own limit needs the profile too.
    lower_bounds, upper_bounds = columns.space.lower_bounds[columns.slots], columns.space.upper_bounds[columns.slots]
    is_at_bound = surface.find_columns_at_bounds(best_values)
    is_profiled = (errors > MAX_QUADRATIC_ERROR) | always_profile
    is_profiled |= is_at_bound @ np.equal.outer(columns.source_names, columns.source_names)
    is_profiled |= (columns.lower_limits < lower_bounds) & (limits[0] <= lower_bounds)
    is_profiled |= (columns.upper_limits > upper_bounds) & (limits[1] >= upper_bounds)
    is_profiled |= surface.is_at_default_maximum(best_values).any(axis=1, keepdims=True)
    is_profiled &= mask
    low, high = limits.clip(columns.lower_limits, columns.upper_limits)

    def profile_chunk(datasets: Indices) -> None:
        is_requested = is_profiled[datasets]
        profiled = find_profile_limits(surface.select_datasets(datasets), critical_values[:, datasets], is_requested)
        low[datasets], high[datasets] = np.where(is_requested, profiled, (low[datasets], high[datasets]))

    profiled_datasets = np.flatnonzero(is_profiled.any(axis=1))
    chunk_size = max(1, min(MAX_CHUNK_SIZE, MAX_CHUNK_CELLS // (len(columns.names) * surface.space.size**2)))
    chunks = [profiled_datasets[first : first + chunk_size] for first in range(0, len(profiled_datasets), chunk_size)]
    map_parallel(profile_chunk, chunks)

    chain_factors = (columns.to_values(estimates + 1e-6) - columns.to_values(estimates)) / 1e-6
    standard_errors = np.where(is_at_bound | (errors > MAX_REPORTED_ERROR), np.nan, errors * chain_factors)
    trade_offs = _describe_trade_offs(columns.parameter_names, covariance, errors)
    return IntervalLimits(columns, low, high, standard_errors, is_profiled, trade_offs, critical_values)


def _describe_trade_offs(names: list[str], covariance: Array, errors: Array) -> list[str]:
    """Return, for each data set, the pairs of parameters with correlated estimates, given each column's parameter."""
    with np.errstate(invalid="ignore"):
        is_correlated = np.abs(covariance) > TRADE_OFF_CORRELATION * errors[:, :, None] * errors[:, None]
    labels = {
        (first, second): f"{names[first]} against {names[second]}"
        for first, second in combinations(range(len(names)), 2)
        if names[first] != names[second]
    }
    return [", ".join(dict.fromkeys(label for pair, label in labels.items() if mask[pair])) for mask in is_correlated]

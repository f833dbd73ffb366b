"""Partial pooling by empirical Bayes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from catmodels.analysis.results import Result
from catmodels.analysis.results_table import format_parameter_column
from catmodels.exceptions import InputError
from catmodels.fitting.free_columns import FreeColumns
from catmodels.fitting.likelihood_surface import LikelihoodSurface
from catmodels.fitting.results import Fit
from catmodels.inference.resampling import require_likelihood_result
from catmodels.messages import format_option
from catmodels.search.parameter_space import ParameterSpace
from catmodels.validation import Array

MIN_GROUP_COUNT = 3
MAX_ITERATIONS = 300
TOLERANCE = 1e-3  # on the change in each mean and SD of the prior, in coordinates
MIN_PRIOR_SD = 0.01
EXTRA_START_COUNT = 4  # in the first iteration, since an estimate on a plateau is a poor start


class _PooledEstimates(NamedTuple):
    """The result of EM. The prior is in coordinates."""

    modes: list[Array]  # for each surface, the searched values at each group's posterior mode
    prior_mean: Array
    prior_sd: Array
    is_converged: bool


def pool(result: Result) -> tuple[Result, pd.DataFrame]:
    """Shrink each group's estimates toward a distribution over the groups.

    Each parameter is normal over the groups, on the scale on which it is searched. EM alternates between each group's
    posterior mode and curvature, and the normal distribution that best accounts for those (Huys et al., 2011).

    Parameters
    ----------
    result : Result
        Separate fits by likelihood to at least three groups, of models with a smooth likelihood.

    Returns
    -------
    result : Result
        A copy whose table has the posterior modes, as ``<parameter>_pooled``.
    distribution : DataFrame
        A row for each model and parameter, with the `centre` of its distribution, the values `low` and `high` at one
        standard deviation from it, and whether EM `converged`.

    Raises
    ------
    InputError
        If `result` is a saved fit, or does not meet those conditions.
    """
    require_likelihood_result(result, "Partial pooling")
    rows: dict[int, dict[str, float]] = {}
    distributions: list[dict[str, Any]] = []
    for name in result.models:
        fits = {index: each.fit for index, each in enumerate(result.fits) if each.name == name and each.fit}
        if fits:
            model_rows, model_distributions = _pool_model(name, list(fits.values()))
            rows.update(zip(fits, model_rows, strict=True))
            distributions += model_distributions
    table = pd.DataFrame(list(rows.values()), index=list(rows)).reindex(result.table.index)
    return result.with_columns(table), pd.DataFrame(distributions)


def _pool_model(name: str, fits: Sequence[Fit]) -> tuple[list[dict[str, float]], list[dict[str, Any]]]:
    """Return the pooled cells for each fit of one model, and a row for each parameter's distribution."""
    batches = list(dict.fromkeys(fit.batch for fit in fits))
    columns, *other_columns = (FreeColumns.from_fits(batch, include_derived=False) for batch in batches)
    space = columns.space
    if not space.size:
        return [{}] * len(fits), []
    if len(fits) < MIN_GROUP_COUNT:
        raise InputError(f"Partial pooling needs three groups or more; add {format_option('by')}.")
    if space.choices or not all(batch.is_smooth for batch in batches):
        choices = ", ".join(space.columns[slot] for slot in space.choices)
        hint = f"; set {choices}" if choices else ""
        raise InputError(f"Partial pooling needs a smooth likelihood, which {name} lacks{hint}.")
    if any(other.space.columns != space.columns for other in other_columns):
        raise InputError(f"Partial pooling needs {name} to have the same parameters in every group.")

    surfaces = [LikelihoodSurface.from_fits(batch, columns) for batch in batches]
    estimates = _run_em(surfaces, space)
    pooled_values = {
        batch: surface.compute_column_values(modes)
        for batch, surface, modes in zip(batches, surfaces, estimates.modes, strict=True)
    }
    pooled_names = [f"{format_parameter_column(column)}_pooled" for column in space.columns]
    rows = [dict(zip(pooled_names, pooled_values[fit.batch][fit.dataset_index], strict=True)) for fit in fits]
    summaries = space.to_values(estimates.prior_mean + np.array([[0], [-1], [1]]) * estimates.prior_sd).T
    is_converged = estimates.is_converged
    return rows, [
        {"model": name, "parameter": column, "centre": center, "low": low, "high": high, "converged": is_converged}
        for column, (center, low, high) in zip(space.columns, summaries, strict=True)
    ]


def _run_em(surfaces: Sequence[LikelihoodSurface], space: ParameterSpace) -> _PooledEstimates:
    # Every entry of a simplex has a prior, but together they have one degree of freedom less.
    precision_factors = np.ones(space.size)
    for first, end in space.simplexes:
        precision_factors[first:end] = 1 - 1 / (end - first)
    modes = [surface.best_values for surface in surfaces]
    mean = np.median(np.vstack([surface.compute_positions(surface.best_values) for surface in surfaces]), axis=0)
    variance = np.ones(space.size)
    for iteration in range(MAX_ITERATIONS):
        precision = precision_factors / variance
        positions, posterior_variances = [], []
        for index, surface in enumerate(surfaces):
            datasets = np.arange(len(modes[index]))
            repeats = (len(datasets), 1)
            starts = [modes[index]]
            if iteration == 0:
                starts += [np.tile(start, repeats) for start in surface.generate_start_values(EXTRA_START_COUNT, 0)]
            targets, weights = np.tile(mean, repeats), np.tile(precision, repeats)
            modes[index] = surface.minimize_penalized(np.stack(starts, axis=1), datasets, targets, weights)
            positions.append(surface.compute_positions(modes[index]))
            covariance = surface.compute_covariance(modes[index], datasets, precision)
            posterior_variances.append(np.einsum("djj->dj", covariance))
        previous = np.array([mean, np.sqrt(variance)])
        mean = np.vstack(positions).mean(axis=0)
        total_variance: Array = np.vstack(positions).var(axis=0) + np.vstack(posterior_variances).mean(axis=0)
        variance = np.maximum(total_variance, MIN_PRIOR_SD**2)
        if np.abs(previous - [mean, np.sqrt(variance)]).max() < TOLERANCE:
            return _PooledEstimates(modes, mean, np.sqrt(variance), True)
    return _PooledEstimates(modes, mean, np.sqrt(variance), False)

"""Whether one model is nested in another, and whether their likelihood ratio has a chi-squared distribution."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np
from numpy.typing import NDArray

from catmodels.analysis.batching import create_outcome_measure
from catmodels.analysis.fitted import GroupFit
from catmodels.analysis.results import Result
from catmodels.exceptions import InputError
from catmodels.fitting.free_columns import FreeColumns
from catmodels.fitting.likelihood_surface import LikelihoodSurface
from catmodels.fitting.results import FitBatch
from catmodels.inference.comparison import FitPair
from catmodels.models.base import Model
from catmodels.parameters import BoundParameter, Free

MIN_MINORITY_RESPONSES = 20  # for each parameter: the expected responses that are not the likeliest one of their cell
MAX_STANDARD_ERROR = 0.5  # in coordinates, in which a step of 1 is large
MIN_BOUND_DISTANCE = 3  # in standard errors


def _list_parameters(group_fit: GroupFit) -> list[BoundParameter]:
    """Return the model's parameters, among which the shared ones of a joint fit are free."""
    shared = {bound.name: bound for bound in group_fit.shared.parameters}
    return [shared.get(bound.name, bound) for bound in group_fit.get_fit().batch.bound_parameters]


def _pair_parameters(result: Result, pair: FitPair) -> list[tuple[BoundParameter, BoundParameter]] | None:
    """Return each parameter in both models, or None if the models differ in their class or in an option."""
    null_model, full_model = (result.models[each.name] for each in pair)
    if type(null_model) is not type(full_model):
        return None
    option_names = [item.name for item in fields(null_model) if item.name not in null_model.get_declarations()]
    if any(repr(getattr(null_model, name)) != repr(getattr(full_model, name)) for name in option_names):
        return None
    return list(zip(_list_parameters(pair[0]), _list_parameters(pair[1]), strict=True))


def _is_included(null: BoundParameter, full: BoundParameter, full_model: Model) -> bool:
    """Return whether the full model allows every value that the null model allows for one parameter."""
    if full.search_range is None:
        return not null.is_free and np.array_equal(null.get_value(), full.get_value())
    low, high = full.search_range.low, full.search_range.high
    if full.search_range.scale == "simplex":
        return True
    if full.search_range.scale == "log":  # its default bounds only keep a search finite
        setting = getattr(full_model, full.name)
        bounds = setting if isinstance(setting, Free) else Free()
        low, high = -np.inf if bounds.low is None else low, np.inf if bounds.high is None else high
    limits = (null.search_range.low, null.search_range.high) if null.search_range else (null.get_value(),) * 2
    return bool(np.all(low <= limits[0]) and np.all(limits[1] <= high))


def _format_setting(bound: BoundParameter) -> str:
    if search := bound.search_range:
        return f"free from {np.min(search.low):g} to {np.max(search.high):g}"
    return "fixed at " + ", ".join(f"{value:g}" for value in bound.get_value().flat)


def count_added_parameters(pairs: Sequence[FitPair]) -> int:
    """Return how many more free parameters the second model has than the first, over these groups."""
    first_count, second_count = (
        sum(each.get_fit().k + each.shared.parameter_count for each in fits) for fits in zip(*pairs, strict=True)
    )
    return round(second_count - first_count)


def check_nesting(result: Result, pairs: Sequence[FitPair]) -> None:
    """Raise InputError if the full model has no more parameters, or if a setting of it excludes the null model.

    `pairs` holds one group, or the groups of a joint fit. The nesting of two different equations is not checked, and
    the bootstrap does not depend on it.
    """
    null, full = pairs[0]
    reason = "which has no more parameters" if count_added_parameters(pairs) <= 0 else ""
    for null_bound, full_bound in _pair_parameters(result, pairs[0]) or ():
        if not reason and not _is_included(null_bound, full_bound, result.models[full.name]):
            reason = f"in which {full_bound.name} is {_format_setting(full_bound)}, not {_format_setting(null_bound)}"
    if reason:
        raise InputError(f"{null.name} is not nested in {full.name}, {reason}; compare them by cross-validation.")


def _is_interior_setting(null: BoundParameter, full: BoundParameter) -> bool:
    """Return whether a parameter of nested models is free or fixed in both, or is fixed inside its full range."""
    if null.is_free or not (search := full.search_range):
        return True
    return bool(np.all((search.low < null.get_value()) & (null.get_value() < search.high)))


def _is_regular_pair(result: Result, pair: FitPair) -> bool:
    """Return whether the null model is interior to a smooth full model, and its fit is far from separating the data."""
    null, full = pair
    fit = full.get_fit()
    has_choice = any(bound.is_free and bound.declaration.is_discrete for bound in fit.batch.bound_parameters)
    is_mixture = bool(fit.batch.model.capabilities.mixture_weight_parameter)
    is_simulated = fit.batch.simulation_errors is not None
    # The SD of the mean times is estimated from few cells, and a shared value is biased by the groups' own estimates.
    has_small_sample_bias = full.conditions[0].times is not None or bool(full.shared.parameters)
    if has_choice or is_mixture or is_simulated or has_small_sample_bias or not fit.batch.is_smooth:
        return False
    if not result.models[full.name].has_interior_case(result.models[null.name]):
        parameters = _pair_parameters(result, pair)
        if parameters is None or not all(_is_interior_setting(*each) for each in parameters):
            return False
    if null.get_fit().at_bound or fit.at_bound:
        return False
    minority_count = 0.0
    for condition, population in zip(null.conditions, null.populations, strict=True):
        probabilities = create_outcome_measure(condition)(population)
        minority_count += condition.counts.sum(axis=(0, 2)) @ (1 - probabilities.max(axis=1))
    return bool(minority_count >= MIN_MINORITY_RESPONSES * fit.k)


def _find_identified_fits(fits: FitBatch) -> NDArray[np.bool_]:
    """Return, for each data set, whether every estimate is precise and is far from its bounds."""
    columns = FreeColumns.from_fits(fits, include_derived=False)
    surface = LikelihoodSurface.from_fits(fits, columns)
    covariances = surface.compute_covariance(surface.best_values, np.arange(len(fits)))
    errors = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    positions = surface.compute_positions(surface.best_values)
    distances = np.minimum(positions - columns.space.low[columns.slots], columns.space.high[columns.slots] - positions)
    return np.asarray(((errors <= MAX_STANDARD_ERROR) & (distances >= MIN_BOUND_DISTANCE * errors)).all(axis=1))


def find_chi_squared_pairs(result: Result, pairs: Sequence[FitPair]) -> list[bool]:
    """Return, for each pair of nested fits, whether its statistic is chi-squared for independent responses."""
    is_identified: dict[FitBatch, NDArray[np.bool_]] = {}
    flags = []
    for pair in pairs:
        fit = pair[1].get_fit()
        is_regular = _is_regular_pair(result, pair)
        if is_regular and fit.batch not in is_identified:
            is_identified[fit.batch] = _find_identified_fits(fit.batch)
        flags.append(is_regular and bool(is_identified[fit.batch][fit.dataset_index]))
    return flags

"""Confidence intervals for fitted parameters."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from catmodels._core.parallel import map_parallel
from catmodels.analysis.batching import create_batch
from catmodels.analysis.fitted import GroupFit
from catmodels.analysis.progress import track_progress
from catmodels.analysis.results import Result
from catmodels.analysis.results_table import format_parameter_column
from catmodels.exceptions import InputError
from catmodels.fitting.critical_values import compute_normal_quantile
from catmodels.fitting.free_columns import FreeColumns
from catmodels.fitting.interval_limits import IntervalLimits, compute_interval_limits, describe_interval_problem
from catmodels.fitting.joint_limits import JointLimits, ParticipantAdjustment
from catmodels.fitting.results import FitBatch
from catmodels.inference import resampling
from catmodels.inference.refits import list_fit_units, refit_groups
from catmodels.inference.resampled_limits import count_participants, resample_limits
from catmodels.observations.dataset import Dataset
from catmodels.parameters import Values
from catmodels.validation import Array, Indices, check_choice, validate_integer, validate_range

type IntervalMethod = Literal["auto", "fisher", "profile", "bootstrap", "participants"]
type Unit = Sequence[GroupFit]  # the groups that were fitted together: one, or all those of a joint fit

RESAMPLING_METHODS = ("bootstrap", "participants")
BIAS_RESAMPLE_COUNT = 16  # the bias of a shared estimate then has a quarter of its standard error


def intervals(
    result: Result,
    method: IntervalMethod = "auto",
    *,
    resamples: int = 1000,
    level: float = 0.95,
    quiet: bool = False,
) -> Result:
    """Add a confidence interval for each free parameter to a result.

    A parameter that is at a bound, or is too weakly identified for a standard error, gets its profile interval under
    "fisher" and "bootstrap", and the span of both intervals under "participants". An end that the data do not
    determine is the parameter's own limit, such as 0 or infinity. A model whose likelihood is simulated or is a step
    function gets no intervals.

    Parameters
    ----------
    result : Result
        Fits by likelihood.
    method : {"auto", "fisher", "profile", "bootstrap", "participants"}, default "auto"
        "profile" is the values at which 2 (-ln L - its minimum) is below z^2, with the other parameters refitted.
        "fisher" is the estimate +- z standard errors, on the scale on which the parameter is searched. "bootstrap" is
        percentiles of refits to data simulated from the fit, and "participants" of refits to samples of a group's
        participants. "auto" is "participants" for a group that has several. Otherwise it is "profile", with a critical
        value above z^2 in the cases where that covers too seldom, which the table calls "adjusted profile". If
        participants share a parameter, "auto" and "participants" widen its profile interval for their differences
        and its bias.
    resamples : int, default 1000
        The number of refits, for a method that makes any.
    level : float, default 0.95
        The confidence level, from 0.5 to 0.9999.
    quiet : bool, default False
        Whether to suppress the progress bar.

    Returns
    -------
    Result
        A copy whose table has ``<parameter>_low``, ``<parameter>_high``, `trade_off` and `interval_method`, which is
        the method that was used, or "none" with the reason. "fisher" adds ``<parameter>_se``, and refits add
        `failed_refits`.

    Raises
    ------
    InputError
        If `result` is a saved fit, if `method` does not apply to it, or if none of its models can have intervals.

    Examples
    --------
    >>> import catmodels as cm
    >>> frame = pd.DataFrame({"x": [0, 1], "label": ["A", "B"], "a": [10, 0], "b": [0, 10]})
    >>> result = cm.fit("gcm:gamma=1", frame, dims="x", category="label", counts={"A": "a", "B": "b"})
    >>> cm.intervals(result).table[["sensitivity_low", "sensitivity_high"]].round(1)
       sensitivity_low  sensitivity_high
    0              2.3               inf
    """
    resampling.require_likelihood_result(result, "An interval", shared=True)
    check_choice("method", method, *get_args(IntervalMethod.__value__))
    validate_range("level", level, 0.5, 0.9999, 0)
    validate_integer("resamples", resamples, resampling.MIN_RESAMPLES, resampling.MAX_RESAMPLES)
    rows: dict[GroupFit, dict[str, Any]] = {}
    methods: dict[Unit, str] = {}
    for name in result.models:
        for unit in map(tuple, list_fit_units(result, name)):
            if problem := _describe_problem(unit):
                rows |= {group_fit: {"interval_method": f"none: {problem}"} for group_fit in unit}
            else:
                methods[unit] = _select_method(method, unit, result.dataset)
    if not methods:
        first = next(iter(rows))
        raise InputError(f"{first.name} has no intervals: {rows[first]['interval_method'].removeprefix('none: ')}.")

    with track_progress(len(methods), "Intervals", quiet) as advance:
        limits = _compute_likelihood_limits(result, methods, level, is_adjusted=method != "profile")

        def create_rows(unit: Unit) -> dict[GroupFit, dict[str, Any]]:
            unit_rows = _create_rows(result, unit, [limits[each] for each in unit], methods[unit], resamples, level)
            advance(1)
            return dict(zip(unit, unit_rows, strict=True))

        for unit_rows in map_parallel(create_rows, list(methods)):
            rows |= unit_rows
    table = pd.DataFrame([rows.get(group_fit, {}) for group_fit in result.fits], index=result.table.index)
    settings = {"method": method, "level": level}
    if method in ("auto", *RESAMPLING_METHODS):
        settings["resamples"] = resamples
    return result.with_columns(table.fillna({"trade_off": "", "interval_method": ""}), intervals=settings)


def _describe_problem(unit: Unit) -> str:
    has_shared_parameters = bool(unit[0].shared.parameters)
    batches = dict.fromkeys(group_fit.get_fit().batch for group_fit in unit)
    return max(describe_interval_problem(fits, has_shared_parameters=has_shared_parameters) for fits in batches)


def _compute_participant_indices(unit: Unit, dataset: Dataset) -> Indices:
    """Return the number, from 0, of each group's first participant."""
    participants = [dataset.participant[group_fit.conditions[0].rows[0]] for group_fit in unit]
    return np.unique(participants, return_inverse=True)[1]


def _select_method(method: IntervalMethod, unit: Unit, dataset: Dataset) -> str:
    """Return the method for a unit. "adjusted profile" is for parameters that separately fitted participants share."""
    if method not in ("auto", "participants"):
        return method
    if any(count_participants(group_fit) > 1 for group_fit in unit):
        return "participants"
    if len(unit) > 1 and dataset.is_individual and _compute_participant_indices(unit, dataset).any():
        return "adjusted profile"
    if method == "participants":
        hint = resampling.format_pooling_hint()
        raise InputError(f"Resampling participants needs one fit to several of them; {hint}.")
    return "profile"


def _compute_likelihood_limits(
    result: Result, methods: Mapping[Unit, str], level: float, *, is_adjusted: bool
) -> dict[GroupFit, IntervalLimits]:
    """Return the profile or Fisher intervals of each group's batch. Those of a resampling method are its fallback."""
    limits: dict[GroupFit, IntervalLimits] = {}
    members: dict[tuple[FitBatch, bool], list[GroupFit]] = {}
    for unit, method in methods.items():
        if unit[0].shared.parameters:
            limits |= _compute_joint_limits(result, unit, method, level, is_adjusted)
        else:
            members.setdefault((unit[0].get_fit().batch, method == "profile"), []).extend(unit)

    def compute_batch_limits(key: tuple[FitBatch, bool]) -> IntervalLimits:
        return compute_interval_limits(key[0], level, always_profile=key[1], is_adjusted=is_adjusted)

    for group_fits, batch_limits in zip(
        members.values(), map_parallel(compute_batch_limits, list(members)), strict=True
    ):
        limits |= dict.fromkeys(group_fits, batch_limits)
    return limits


def _compute_joint_limits(
    result: Result, unit: Unit, method: str, level: float, is_adjusted: bool
) -> dict[GroupFit, IntervalLimits]:
    members: dict[FitBatch, list[GroupFit]] = {}
    for group_fit in sorted(unit, key=lambda each: each.get_fit().dataset_index):
        members.setdefault(group_fit.get_fit().batch, []).append(group_fit)
    conditions = {group_fit.group: group_fit.conditions for group_fit in unit}
    batches = (create_batch([each.group for each in group_fits], conditions) for group_fits in members.values())
    problems = [batch.build_problem(result.models[unit[0].name]) for batch in batches]
    ordered = [group_fit for group_fits in members.values() for group_fit in group_fits]
    adjustment = None
    if method == "adjusted profile":
        adjustment = ParticipantAdjustment(
            _compute_participant_indices(ordered, result.dataset), _simulate_estimates(result, unit)
        )
    joint = JointLimits(problems, list(members), unit[0].shared.values)
    batch_limits = joint.compute_limits(
        level, adjustment, always_profile=method.endswith("profile"), is_adjusted=is_adjusted
    )
    limits_by_batch = dict(zip(members, batch_limits, strict=True))
    return {group_fit: limits_by_batch[group_fit.get_fit().batch] for group_fit in unit}


def _simulate_estimates(result: Result, unit: Unit) -> Values:
    """Return the first group's values in joint refits to data that are simulated from the fit."""
    rngs = (resampling.create_group_rng(result, each, "interval bias", each.name) for each in unit)
    batches = [resampling.simulate_data(each, BIAS_RESAMPLE_COUNT, rng) for each, rng in zip(unit, rngs, strict=True)]
    return refit_groups(result, unit, batches)[0].values


def _create_rows(
    result: Result, unit: Unit, all_limits: Sequence[IntervalLimits], method: str, resamples: int, level: float
) -> list[dict[str, Any]]:
    """Return the new cells of each of the unit's groups, given the limits of its batch."""
    resampled = None
    if method in RESAMPLING_METHODS and all_limits[0].columns.names:
        columns = [limits.columns for limits in all_limits]
        resampled = resample_limits(result, unit, columns, resamples, level, by_participant=method == "participants")
    rows = []
    for index, (group_fit, limits) in enumerate(zip(unit, all_limits, strict=True)):
        dataset = group_fit.get_fit().dataset_index
        low, high = limits.low[dataset], limits.high[dataset]
        diagnostics: dict[str, Any] = {}
        if resampled:
            resampled_low, resampled_high = resampled.limits[index]
            if method == "participants":  # differences among participants can only widen a profile interval
                low, high = np.minimum(low, resampled_low), np.maximum(high, resampled_high)
            low, high = np.where(limits.is_profiled[dataset], (low, high), (resampled_low, resampled_high))
            diagnostics["failed_refits"] = resampled.failure_count
        errors = {"se": limits.standard_errors[dataset]} if method == "fisher" else {}
        cells = _create_cells(limits.columns, **errors, low=low, high=high)
        is_raised = (limits.critical_values[:, dataset] > 1.001 * compute_normal_quantile(level) ** 2).any()
        method_name = "adjusted profile" if method == "profile" and is_raised else method
        rows.append(cells | diagnostics | {"interval_method": method_name, "trade_off": limits.trade_offs[dataset]})
    return rows


def _create_cells(columns: FreeColumns, **statistics: Array) -> dict[str, Any]:
    """Return a cell <column>_<statistic> for each entry of the arrays, and for each derived column that equals one."""
    indices = {name: index for index, name in enumerate(columns.names)}
    indices |= {name: indices[source] for name, source in columns.identical_columns.items()}
    return {
        f"{format_parameter_column(name)}_{suffix}": values[index]
        for name, index in indices.items()
        for suffix, values in statistics.items()
    }

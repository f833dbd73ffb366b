"""Refits of a result's models to resampled data. They start from the original fit, whether it is separate or joint."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catmodels._core.parallel import map_parallel
from catmodels.analysis.batching import ConditionBatch, concatenate_batches, group_into_batches
from catmodels.analysis.fitted import GroupFit
from catmodels.analysis.results import Result
from catmodels.analysis.shared_parameters import SharedParameterOptimizer
from catmodels.exceptions import InputError
from catmodels.fitting.joint_search import JointSearch
from catmodels.fitting.likelihood_surface import compute_unbounded_values
from catmodels.fitting.problem import FitProblem
from catmodels.fitting.refitting import (
    TIE_TOLERANCE,
    compute_validated_losses,
    refit_from_optima,
    remove_warm_start_bias,
    retry_unconverged,
)
from catmodels.fitting.results import FitBatch
from catmodels.messages import format_option
from catmodels.models.base import Model
from catmodels.observations.conditions import Condition
from catmodels.parameters import Values
from catmodels.validation import Array, Indices

HELD_OUT_START_COUNT = 8  # for the own parameters of a joint fit
MIN_GROUP_WEIGHT = 1e-6  # in a repeated joint fit, which would not fit the own parameters of a group with weight 0


class Refits(NamedTuple):
    """One group's refits. The first axis of every array runs over the data sets."""

    values: Values  # every parameter, whether own, shared or fixed
    losses: Array  # of this group alone, including its response times
    is_converged: NDArray[np.bool_]  # for a joint fit, of the whole search
    unbounded_values: Values | None = None  # for separate fits that are not held out; see compute_unbounded_values

    def select_datasets(self, rows: slice) -> Refits:
        """Return the refits of some of the data sets."""

        def select_values(values: Values) -> Values:
            return {name: value[rows] for name, value in values.items()}

        unbounded_values = self.unbounded_values and select_values(self.unbounded_values)
        return Refits(select_values(self.values), self.losses[rows], self.is_converged[rows], unbounded_values)


def list_fit_units(result: Result, name: str) -> list[list[GroupFit]]:
    """Return the successful fits of the model `name`, as one list if they are a joint fit and else as one list each."""
    group_fits = [each for each in result.fits if each.name == name and each.fit]
    return [group_fits] if group_fits and group_fits[0].shared.parameters else [[each] for each in group_fits]


def refit_groups(
    result: Result,
    group_fits: Sequence[GroupFit],
    batches: Sequence[ConditionBatch],
    *,
    starts: int | None = 0,
    group_weights: Array | None = None,
    is_held_out: bool = False,
) -> list[Refits]:
    """Refit each of one model's `group_fits` to its batch, from its optimum and from `starts` seeded starts.

    With `starts` of None, the search is the default one of a fit. With 0, only the refits that do not converge get
    further starts, unless `is_held_out` says that they will be scored on data that the original fit has seen.

    If the fit is joint, `group_fits` should be all of its groups, and the batches must have one length: the data sets
    with the same index form a joint problem. `group_weights`, of shape (dataset_count, group_count), then multiplies
    the groups' losses in the search for the shared values.
    """
    model, seed = result.models[group_fits[0].name], result.fit_options.seed
    partition, merged = zip(*_merge_batches(model, group_fits, batches), strict=True)
    members = [[group_fits[index] for index in indices] for indices in partition]
    if group_fits[0].shared.parameters:
        weights = np.ones((len(batches[0]), len(batches))) if group_weights is None else group_weights
        design_weights = [weights.T[indices] for indices in partition]
        if group_fits[0].get_fit().batch.is_smooth:
            refits = _refit_jointly(model, members, merged, design_weights, starts, seed, is_held_out)
        else:
            refits = _repeat_joint_fit(result, members, merged, design_weights)
    else:
        pairs = list(zip(members, merged, strict=True))
        refits = map_parallel(lambda pair: _refit_separately(model, pair[0], pair[1], starts, seed, is_held_out), pairs)
    by_index = {}
    for indices, design_refits in zip(partition, refits, strict=True):
        ends = np.cumsum([len(batches[index]) for index in indices]).tolist()
        for index, end in zip(indices, ends, strict=True):
            by_index[index] = design_refits.select_datasets(slice(end - len(batches[index]), end))
    return [by_index[index] for index in range(len(group_fits))]


def _merge_batches(
    model: Model, group_fits: Sequence[GroupFit], batches: Sequence[ConditionBatch]
) -> Iterator[tuple[list[int], ConditionBatch]]:
    """Yield the indices of the batches that have one design, with their data sets as one batch."""
    conditions_by_fits: dict[FitBatch, dict[int, Sequence[Condition]]] = {}
    for index, (group_fit, batch) in enumerate(zip(group_fits, batches, strict=True)):
        conditions_by_fits.setdefault(group_fit.get_fit().batch, {})[index] = batch.conditions
    for conditions in conditions_by_fits.values():
        for design in group_into_batches(model, conditions, "nll"):
            members = [batches[index] for index in design.groups]
            merged = concatenate_batches(members)
            if design.histories is not None:  # they apply to the original design, in which no exemplar is withheld
                histories = design.histories.repeat(list(map(len, members)), axis=0)
                merged = replace(merged, conditions=group_fits[design.groups[0]].conditions, histories=histories)
            yield list(design.groups), merged


def _refit_separately(
    model: Model,
    group_fits: Sequence[GroupFit],
    batch: ConditionBatch,
    starts: int | None,
    seed: int,
    is_held_out: bool,
) -> Refits:
    def build_subproblem(datasets: Indices) -> FitProblem:
        return batch.select_datasets(datasets).build_problem(model)

    fits_by_group = {each.group: each.get_fit() for each in group_fits}
    originals = [fits_by_group[group] for group in batch.groups]
    fits = refit_from_optima(batch.build_problem(model), originals, starts, seed)
    if starts == 0:
        fits = retry_unconverged(fits, build_subproblem, seed)
    if is_held_out:
        fits = remove_warm_start_bias(fits, originals, build_subproblem, seed)
    unbounded_values = compute_unbounded_values(fits) if fits.k and not is_held_out else None
    return Refits(fits.values, fits.losses, fits.is_locally_converged, unbounded_values)


def _refit_jointly(
    model: Model,
    members: Sequence[Sequence[GroupFit]],
    batches: Sequence[ConditionBatch],
    weights: Sequence[Array],
    starts: int | None,
    seed: int,
    is_held_out: bool,
) -> list[Refits]:
    shared = members[0][0].shared
    problems = [batch.build_problem(model) for batch in batches]
    search = JointSearch(problems, shared.values.keys(), weights[0].shape[1], weights, TIE_TOLERANCE * is_held_out)
    own_values = search.get_own_values([[each.get_fit() for each in group_fits] for group_fits in members])
    other_starts = search.generate_own_starts(HELD_OUT_START_COUNT if is_held_out else starts, seed)
    # Another memory can give a mixture other observer types.
    if search.shared_space.columns != [column for bound in shared.parameters for column in bound.columns]:
        raise InputError(f"The parameters in {format_option('share')} do not have the same entries in every fold.")
    is_compatible = all(old.shape[2] == new.shape[2] for old, new in zip(own_values, other_starts, strict=True))
    shared_values = search.shared_space.pack_values(shared.values, 1)
    optima = search.minimize_loss(shared_values, own_values if is_compatible else None, other_starts)
    return [
        Refits(
            values,
            compute_validated_losses(problem, values, seed) if problem.is_stochastic else losses.ravel(),
            np.tile(optima.is_converged, len(losses)),
        )
        for problem, values, losses in zip(problems, search.to_model_values(optima), optima.losses, strict=True)
    ]


def _repeat_joint_fit(
    result: Result, members: Sequence[Sequence[GroupFit]], batches: Sequence[ConditionBatch], weights: Sequence[Array]
) -> list[Refits]:
    """Return the refits of a loss that is not smooth, for which each resample needs a whole joint fit."""
    first, options, dataset_count = members[0][0], result.fit_options, weights[0].shape[1]
    factors = [np.maximum(each.ravel(), MIN_GROUP_WEIGHT) for each in weights]
    weighted = [batch.scale_losses(each) for batch, each in zip(batches, factors, strict=True)]
    joint_fits = []
    for index in range(dataset_count):
        selected = [batch.select_datasets(np.arange(index, len(batch), dataset_count)) for batch in weighted]
        optimizer = SharedParameterOptimizer(
            result.models[first.name], selected, first.shared.values.keys(), "nll", options.starts, options.seed
        )
        joint_fits.append(optimizer.fit())
    is_converged = np.array([joint.is_converged for joint in joint_fits])
    refits = []
    for index, design_factors in enumerate(factors):
        fits = [joint.batches[index] for joint in joint_fits]
        values = {name: _interleave_arrays([each.values[name] for each in fits]) for name in fits[0].values}
        losses = _interleave_arrays([each.losses for each in fits]) / design_factors
        refits.append(Refits(values, losses, np.tile(is_converged, len(fits[0]))))
    return refits


def _interleave_arrays(arrays: Sequence[Array]) -> Array:
    """Return the first row of each array, then the second row of each, and so on."""
    return np.stack(arrays, axis=1).reshape(len(arrays) * len(arrays[0]), *arrays[0].shape[1:])

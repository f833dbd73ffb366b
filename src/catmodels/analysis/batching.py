"""Combine the groups that have the same design into batches, and build each batch's `FitProblem`."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any, Literal

import numpy as np

from catmodels.design import Design
from catmodels.exceptions import InputError
from catmodels.fitting.estimate import build_problem
from catmodels.fitting.measures import BlockAccuracy, ErrorCurve, EventAccuracy, Measure, MeasureSubset, Probabilities
from catmodels.fitting.objectives import (
    IndividualLikelihood,
    Likelihood,
    MeasuredLikelihood,
    Objective,
    SquaredError,
    WeightedTimeLikelihood,
)
from catmodels.fitting.problem import FitProblem, LossTerm, PerDatasetProblem
from catmodels.fitting.single_times import SingleTimeLikelihood
from catmodels.models.base import Model
from catmodels.models.verification import verify_model
from catmodels.observations.conditions import Condition, configure_model
from catmodels.training import Training
from catmodels.validation import Array, Indices

type ObjectiveName = Literal["nll", "sse"]
type GroupConditions = Mapping[int, Sequence[Condition]]  # by group index

MAX_BATCH_SIZE = 512  # in groups, so that the progress bar advances


def create_outcome_measure(condition: Condition) -> Measure:
    """Return the measure that gives the (cell_count, outcome_count) probabilities of the condition's outcomes."""
    if condition.correct is not None:
        return EventAccuracy(condition.correct)
    design = condition.design
    if isinstance(design, Training) and (design.event_blocks >= 0).any():
        return BlockAccuracy(ErrorCurve(design))
    return Probabilities()


def create_objective(
    model: Model, condition: Condition, counts: Array, objective_name: ObjectiveName, weights: Array | None = None
) -> Objective:
    """Return the objective for counts of shape (dataset_count, participant_count, cell_count, outcome_count).

    `weights` has shape (dataset_count, participant_count). For "sse", every data set must answer the same cells.
    """
    measure = create_outcome_measure(condition)
    counts_responses = isinstance(measure, Probabilities)
    weights = np.ones(counts.shape[:2]) if weights is None else weights
    pooled = np.einsum("dp,dpco->dco", weights, counts)
    if objective_name == "sse":
        is_answered = pooled[0].any(axis=1)
        outcome_count = 1 if pooled.shape[2] == 2 else pooled.shape[2]  # the second of two outcomes is redundant
        proportions = pooled[:, is_answered] / pooled[:, is_answered].sum(axis=2, keepdims=True)
        return SquaredError(proportions[..., :outcome_count], MeasureSubset(measure, is_answered, outcome_count))
    if condition.is_individual and model.capabilities.mixture_weight_parameter:
        if condition.correct is not None and len(condition.history.categories) == 2:
            counts = np.where(condition.correct[:, None] == 0, counts, counts[..., ::-1])
        elif not counts_responses:
            raise InputError(
                "Accuracy on more than two categories does not determine a participant's responses, which "
                f"{type(model).__name__} needs for their observer type; give counts of each response."
            )
        return IndividualLikelihood(counts, by_participant=True, weights=weights)
    return Likelihood(pooled) if counts_responses else MeasuredLikelihood(pooled, measure)


def create_time_likelihood(condition: Condition, times: Array, weights: Array) -> WeightedTimeLikelihood:
    """Return the likelihood of times and their weights, both of shape (dataset_count, cell_count)."""
    return (SingleTimeLikelihood if condition.has_trial_cells else WeightedTimeLikelihood)(times, weights)


@dataclass(frozen=True, eq=False)
class ConditionBatch:
    """Data sets with the same conditions. Each sequence of arrays has an entry for each condition."""

    groups: Sequence[int]  # of each data set
    conditions: Sequence[Condition]  # those of the first group
    counts: Sequence[Array]  # (dataset_count, participant_count, cell_count, outcome_count)
    histories: Any = None  # each data set's frequencies or order, if they differ; see Design.history
    times: Sequence[Array] | None = None  # mean response times, (dataset_count, cell_count)
    weights: Sequence[Array] | None = None  # each participant's multiplicity, (dataset_count, participant_count)
    time_weights: Sequence[Array] | None = None  # each mean time's multiplicity, (dataset_count, cell_count)

    def __len__(self) -> int:
        return len(self.groups)

    def get_weights(self, condition_index: int) -> Array:
        """Return a condition's entry in `weights`, which is 1 by default."""
        return self.weights[condition_index] if self.weights else np.ones(self.counts[condition_index].shape[:2])

    def get_time_weights(self, condition_index: int) -> Array:
        """Return a condition's entry in `time_weights`, which is 1 by default."""
        shape = (len(self), self.counts[condition_index].shape[2])
        return self.time_weights[condition_index] if self.time_weights else np.ones(shape)

    def scale_losses(self, factors: Array) -> ConditionBatch:
        """Return the batch in which each data set's -ln L is multiplied by its factor."""
        indices = range(len(self.conditions))
        return replace(
            self,
            weights=[factors[:, None] * self.get_weights(index) for index in indices],
            time_weights=[factors[:, None] * self.get_time_weights(index) for index in indices],
        )

    def select_datasets(self, datasets: Indices) -> ConditionBatch:
        """Return the batch of the data sets with these indices."""
        return ConditionBatch(
            [self.groups[index] for index in datasets.tolist()],
            self.conditions,
            [counts[datasets] for counts in self.counts],
            None if self.histories is None else self.histories[datasets],
            self.times and [times[datasets] for times in self.times],
            self.weights and [weights[datasets] for weights in self.weights],
            self.time_weights and [weights[datasets] for weights in self.time_weights],
        )

    def build_problem(self, model: Model, objective_name: ObjectiveName = "nll") -> FitProblem:
        """Return the problem of fitting `model` to each data set."""
        for condition in self.conditions:
            verify_model(model, condition.design)
        model = configure_model(model, self.conditions, objective_name == "nll")
        if self.histories is not None:
            likelihood = Likelihood(np.einsum("dp,dpco->dco", self.get_weights(0), self.counts[0]))
            return PerDatasetProblem(LossTerm(model, self.conditions[0].design, likelihood), self.histories)
        if model.capabilities.mixture_weight_parameter and len(self.conditions) > 1:
            # Observer types can have free weights only if every design has the same types.
            type_sets = {tuple(model.on(each.design).observer_types.descriptions) for each in self.conditions}
            if len(type_sets) > 1:
                model = model.configure_for_likelihood(True)
        return build_problem(model, self._create_objectives(model, objective_name))

    def _create_objectives(self, model: Model, objective_name: ObjectiveName) -> list[tuple[Design, Objective]]:
        objectives = []
        for index, condition in enumerate(self.conditions):
            objective = create_objective(model, condition, self.counts[index], objective_name, self.get_weights(index))
            if self.times is not None:
                objective += create_time_likelihood(condition, self.times[index], self.get_time_weights(index))
            objectives.append((condition.design, objective))
        return objectives


def concatenate_batches(batches: Sequence[ConditionBatch]) -> ConditionBatch:
    """Return the data sets of batches whose conditions have the same shapes, under the first one's conditions."""
    first = batches[0]
    if len(batches) == 1:
        return first

    def concatenate_by_condition(arrays_by_batch: Iterable[Sequence[Array]]) -> list[Array]:
        return [np.concatenate(arrays) for arrays in zip(*arrays_by_batch, strict=True)]

    indices = range(len(first.conditions))
    return ConditionBatch(
        [group for batch in batches for group in batch.groups],
        first.conditions,
        concatenate_by_condition(batch.counts for batch in batches),
        None if first.histories is None else np.concatenate([batch.histories for batch in batches]),
        first.times and concatenate_by_condition(batch.times or () for batch in batches),
        concatenate_by_condition([batch.get_weights(index) for index in indices] for batch in batches),
        first.times
        and concatenate_by_condition([batch.get_time_weights(index) for index in indices] for batch in batches),
    )


def group_into_batches(model: Model, groups: GroupConditions, objective_name: ObjectiveName) -> list[ConditionBatch]:
    """Return the fewest batches, of up to `MAX_BATCH_SIZE` groups, in which `model` can be fitted to the groups."""
    groups_by_key: dict[Hashable, list[int]] = {}
    supports_histories: dict[bool, bool] = {}  # by whether the design has an order of trials
    for group, conditions in groups.items():
        first = conditions[0]
        can_vary_history = False
        if objective_name == "nll" and len(conditions) == 1 and first.correct is None and first.times is None:
            if (is_ordered := first.history.order is not None) not in supports_histories:
                supports_histories[is_ordered] = _can_vary_history(model, first)
            can_vary_history = supports_histories[is_ordered]
        # The last entry of a signature is the history.
        signature_end = -1 if can_vary_history else None
        key: list[Hashable] = [(each.signature[:signature_end], len(each.counts)) for each in conditions]
        if objective_name == "sse":
            key += [each.counts.any(axis=(0, 2)).tobytes() for each in conditions]
        groups_by_key.setdefault(tuple(key), []).append(group)
    chunks = (chunk for members in groups_by_key.values() for chunk in batched(members, MAX_BATCH_SIZE, strict=False))
    return [create_batch(chunk, groups) for chunk in chunks]


def create_batch(members: Sequence[int], groups: GroupConditions) -> ConditionBatch:
    """Return the batch of the groups in `members`, whose conditions may differ only in their histories."""
    conditions = groups[members[0]]
    by_condition = list(zip(*(groups[group] for group in members), strict=True))
    counts = [np.stack([each.counts for each in column]) for column in by_condition]
    if conditions[0].times is not None:
        times = [np.stack([each.mean_times for each in column]) for column in by_condition]
        return ConditionBatch(members, conditions, counts, times=times)
    if all(each.signature == conditions[0].signature for each in by_condition[0]):
        return ConditionBatch(members, conditions, counts)
    histories = (each.history for each in by_condition[0])
    rows = [history.frequencies if history.order is None else history.order for history in histories]
    return ConditionBatch(members, conditions, counts, np.stack(rows))


def _can_vary_history(model: Model, condition: Condition) -> bool:
    """Return whether the model has an analytic likelihood for data sets with different histories."""
    try:
        likelihood = model.create_analytic_likelihood(model.on(condition.design))
    except InputError:  # each group's own fit reports it
        return False
    return bool(likelihood and likelihood.with_histories)

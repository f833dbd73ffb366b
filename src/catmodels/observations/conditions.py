"""Each group's rows as designs and counts that a model can be fitted to."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from catmodels.design import Design
from catmodels.exceptions import InputError
from catmodels.io.cell_parsing import format_value_list
from catmodels.messages import format_option
from catmodels.models.base import Model
from catmodels.observations.dataset import Dataset
from catmodels.observations.dimension_transform import (
    DimensionTransform,
    can_drop_dimensions,
    create_dimension_transform,
)
from catmodels.observations.training_history import SimulationOptions, TrainingHistory
from catmodels.parameters import FitCircumstance
from catmodels.training import Blocks, Trials
from catmodels.validation import Array, Indices, validate_integer

# If a participant saw at most this many stimuli, all of them are predicted, so that more fits share a design.
SMALL_STIMULUS_COUNT = 64
NO_RESPONSES_MESSAGE = "There are no responses."


@dataclass(frozen=True, kw_only=True, eq=False)
class Condition:
    """The participants of one group who have the same design, and their responses.

    A cell is an event of the design: a trial, a stimulus, or a block of a learning curve.
    """

    history: TrainingHistory
    signature: tuple[Hashable, ...]  # equal for the same design and measure; see TrainingHistory.signature
    create_design: Callable[[], Design]
    rows: Indices  # of the dataset
    cells: Indices  # each row's index on the second axis of `counts`
    participants: Indices  # and on the first
    outcomes: Indices  # the last axis of `counts`, as indices in the dataset's outcomes
    counts: Array  # (participant_count, cell_count, outcome_count)
    is_individual: bool
    scores_training: bool  # whether a response is scored while sequential memory is still growing
    correct: Indices | None = None  # by cell, the correct category, if the outcomes are correct responses and errors
    times: Array | None = None  # by row
    has_trial_cells: bool = False  # whether every scored trial has its own cell

    @cached_property
    def design(self) -> Design:
        return self.create_design()

    @property
    def mean_times(self) -> Array:
        """The mean response time in each cell, or NaN if it has none."""
        assert self.times is not None
        return np.asarray(self.average_times(self.times[None], np.ones((1, len(self.times))))[0][0])

    def average_times(self, times: Array, weights: Array) -> tuple[Array, Array]:
        """Return each cell's weighted mean time and its mean weight, given both as (dataset_count, row_count).

        Only the rows that have an observed time count. A cell without one has the mean NaN and the weight 0.
        """
        assert self.times is not None
        is_given = ~np.isnan(self.times)
        cells, weights = self.cells[is_given], weights[:, is_given]
        shape = (len(weights), self.counts.shape[1])
        indices = (shape[1] * np.arange(shape[0])[:, None] + cells).ravel()
        sums, totals = (
            np.bincount(indices, terms.ravel(), shape[0] * shape[1]).reshape(shape)
            for terms in (weights * times[:, is_given], weights)
        )
        means = sums / np.where(totals > 0, totals, np.nan)
        return means, totals / np.bincount(cells, minlength=shape[1]).clip(1)


def merge_conditions(conditions: Sequence[Condition]) -> Condition:
    """Return single participants with one signature as one condition."""
    first = conditions[0]
    if len(conditions) == 1:
        return first
    return replace(
        first,
        rows=np.concatenate([condition.rows for condition in conditions]),
        cells=np.concatenate([condition.cells for condition in conditions]),
        participants=np.arange(len(conditions)).repeat([len(condition.rows) for condition in conditions]),
        counts=np.concatenate([condition.counts for condition in conditions]),
        times=None
        if first.times is None
        else np.concatenate([np.asarray(condition.times) for condition in conditions]),
    )


class DesignRequirements(NamedTuple):
    """What a model needs of the data. Models with equal requirements have the same conditions."""

    is_learner: bool
    has_memory: bool
    needs_trial_order: bool
    uses_times: bool
    drops_dimensions: bool


class _Layout(NamedTuple):
    """How one participant's scored rows map to the events of a design."""

    create_design: Callable[[], Design]
    cells: Indices
    cell_count: int
    key: tuple[Hashable, ...]  # with the history, this determines the design


class ConditionBuilder:
    """Builds one model's conditions, a group at a time.

    Parameters
    ----------
    has_trial_cells : bool
        Give every scored trial its own cell and every participant their own condition. A loss on means over a cell is
        then comparable with that of a model whose predictions change from trial to trial.
    shares_dimensions : bool
        Choose one dimension transform for all groups, as a joint fit needs.
    """

    def __init__(
        self,
        dataset: Dataset,
        model: Model,
        simulation: SimulationOptions,
        *,
        has_trial_cells: bool = False,
        shares_dimensions: bool = False,
    ) -> None:
        self.dataset = dataset
        self.model = model
        self.simulation = simulation
        self.has_trial_cells = has_trial_cells
        self.shares_dimensions = shares_dimensions
        self.requirements = DesignRequirements(
            is_learner=model.capabilities.is_learner,
            has_memory=model.capabilities.has_memory,
            needs_trial_order=model.needs_trial_order,
            uses_times=model.capabilities.predicts_response_times and dataset.times is not None,
            drops_dimensions=can_drop_dimensions(model),
        )
        self._check_model()
        scored = dataset.order[dataset.is_scored[dataset.order]]
        scored = scored[np.argsort(dataset.group[scored], kind="stable")]
        self._scored_rows = np.split(scored, dataset.group[scored].searchsorted(np.arange(1, dataset.group_count)))
        self._transforms: dict[bytes, DimensionTransform] = {}

    def _check_model(self) -> None:
        dataset = self.dataset
        options = dataset.options
        name = type(self.model).__name__
        is_learner = self.requirements.is_learner
        is_curve = dataset.row_kind == "blocks"
        if self.requirements.has_memory and options.category is None:
            raise InputError(
                f"{name} learns from labelled stimuli; name the column of labels with {format_option('category')}."
            )
        if is_learner and not (dataset.has_trial_order or is_curve or options.blocks is not None):
            raise InputError(
                f"{name} learns trial by trial. Give it trials ({format_option('response')}), or the training items "
                f"({format_option('design')}) and their number of blocks ({format_option('blocks')})."
            )
        if is_curve and not is_learner:
            raise InputError(
                f"{dataset.get_source().sources[0]} has none of the columns in {format_option('dims')}, so it must be "
                f"a learning curve, which needs a learning model and not {name}."
            )
        if options.blocks is not None:
            validate_integer(format_option("blocks"), options.blocks, 1, 10**6)

    def build_conditions(self, group: int) -> list[Condition]:
        """Return a group's conditions. Raise InputError if its rows cannot form a design for the model."""
        dataset = self.dataset
        scored = self._scored_rows[group]
        if not len(scored):
            raise InputError(f"None of its rows meets {format_option('where')}.")
        if self._is_sequential:  # no stimulus after the last response may affect the design
            scored = dataset.truncate_at_last_response(scored)
        if dataset.has_responses and not dataset.is_answered[scored].any():
            raise InputError(NO_RESPONSES_MESSAGE)
        by_participant = np.split(scored, np.flatnonzero(np.diff(dataset.sequence_index[scored])) + 1)
        histories = [self._select_history_rows(rows) for rows in by_participant]
        history_rows = np.concatenate(histories)
        categories = self._find_categories(scored, history_rows)
        transform = self._create_transform(dataset.relevant_rows if self.shares_dimensions else history_rows)
        by_signature: dict[Hashable, list[Condition]] = {}
        for index, (rows, history) in enumerate(zip(by_participant, histories, strict=True)):
            if dataset.is_answered[rows].any() or not dataset.has_responses:
                condition = self._build_condition(rows, history, categories, transform)
                if condition.counts.any() or not dataset.has_responses:
                    key = index if self.has_trial_cells else condition.signature
                    by_signature.setdefault(key, []).append(condition)
        if not by_signature:
            raise InputError(NO_RESPONSES_MESSAGE)
        return [merge_conditions(conditions) for conditions in by_signature.values()]

    @property
    def _is_sequential(self) -> bool:
        return self.dataset.has_trial_order if self.requirements.is_learner else self.dataset.memory == "sequential"

    def _select_history_rows(self, scored: Indices) -> Indices:
        """Return the participant's rows that may affect the design. A sequential model uses none after `scored`."""
        sequence = self.dataset.sequences[self.dataset.sequence_index.item(scored.item(0))]
        return sequence[: self.dataset.trial_index.item(scored.item(-1)) + 1] if self._is_sequential else sequence

    def _find_categories(self, scored: Indices, history_rows: Indices) -> Indices:
        """Return the categories in this group's feedback or responses, since groups may have different ones."""
        dataset = self.dataset
        category_count = len(dataset.categories)
        has_own_labels = dataset.training_items is None and dataset.options.category
        if category_count <= 2 or not has_own_labels or self.model.capabilities.response_names:
            return np.arange(category_count)
        codes = [dataset.feedback[history_rows], dataset.response[scored]]
        if dataset.is_graded:
            codes.append(dataset.label[scored])
        elif dataset.counts is not None:
            codes.append(np.flatnonzero(dataset.counts[scored].any(axis=0)))
        frequencies = np.bincount(np.concatenate(codes) + 2, minlength=category_count + 2)[2:]  # codes start at -2
        used = np.flatnonzero(frequencies)
        return used if len(used) > 1 else np.arange(category_count)

    def _create_transform(self, rows: Indices) -> DimensionTransform:
        dataset = self.dataset
        scale_by_range = dataset.options.dimension_scaling == "range"
        if not (scale_by_range or self.requirements.drops_dimensions):
            return DimensionTransform()
        if self.shares_dimensions and self._transforms:
            return next(iter(self._transforms.values()))
        stimuli = np.unique(dataset.stimulus[rows])
        if (key := stimuli.tobytes()) not in self._transforms:
            points = dataset.points[stimuli[stimuli >= 0]]
            if dataset.training_items is not None:
                points = np.vstack([dataset.training_items.points, points])
            drop_redundant = self.requirements.drops_dimensions
            self._transforms[key] = create_dimension_transform(points, dataset.encoding, drop_redundant, scale_by_range)
        return self._transforms[key]

    def _build_condition(
        self, scored: Indices, history_rows: Indices, categories: Indices, transform: DimensionTransform
    ) -> Condition:
        """Return the condition of one participant."""
        dataset = self.dataset
        requirements = self.requirements
        category_indices = np.full(len(dataset.categories) + 1, -1)
        category_indices[categories] = np.arange(len(categories))
        feedback_trials = np.flatnonzero(dataset.feedback[history_rows] >= 0)
        last_feedback = feedback_trials[-1] if len(feedback_trials) and self._is_sequential else -1
        # Once all feedback lies before the scored trials, memory is static unless the model counts time.
        is_changing = last_feedback >= dataset.trial_index[scored[0]] or requirements.needs_trial_order
        is_ordered = self._is_sequential and requirements.has_memory and (requirements.is_learner or is_changing)
        history, item_stimuli = self._create_history(history_rows, categories, category_indices, is_ordered)
        history = replace(history, transform=transform)
        if dataset.block is not None:
            layout = self._create_block_layout(dataset.block[scored], history)
        elif is_ordered:
            layout = self._create_trial_layout(dataset.trial_index[scored], history)
        else:
            layout = self._create_stimulus_layout(scored, history_rows, history, item_stimuli)
        outcomes = np.arange(2) if dataset.is_graded or self.model.capabilities.response_names else categories
        correct = None
        if dataset.is_graded and dataset.block is None:
            correct = np.zeros(layout.cell_count, np.intp)
            correct[layout.cells] = category_indices[dataset.label[scored]].clip(0)
        answered = scored[dataset.is_answered[scored]] if dataset.has_responses else scored
        scores_training = bool(len(answered) and last_feedback >= dataset.trial_index[answered[0]])
        measure_key = None if correct is None else correct.tobytes()
        return Condition(
            history=history,
            signature=(layout.cell_count, *layout.key, measure_key, scores_training, *history.signature),
            create_design=layout.create_design,
            rows=scored,
            cells=layout.cells,
            participants=np.zeros(len(scored), np.intp),
            outcomes=outcomes,
            counts=self._count_responses(scored, layout)[None][..., outcomes],
            is_individual=dataset.is_individual,
            scores_training=scores_training,
            correct=correct,
            times=dataset.times[scored] if dataset.times is not None and requirements.uses_times else None,
            has_trial_cells=self.has_trial_cells,
        )

    def _count_responses(self, scored: Indices, layout: _Layout) -> Array:
        dataset = self.dataset
        counts = np.zeros((layout.cell_count, 2 if dataset.is_graded else len(dataset.outcomes)))
        if dataset.counts is not None:
            np.add.at(counts, layout.cells, dataset.counts[scored])
        else:
            indices = layout.cells * counts.shape[1] + dataset.response[scored]
            counts.flat[:] = np.bincount(indices[dataset.is_answered[scored]], minlength=counts.size)
        return counts

    def _create_block_layout(self, blocks: Indices, history: TrainingHistory) -> _Layout:
        phases = [Blocks(int(blocks.max()), record=True)]
        create_design = partial(history.create_training, phases, self.dataset.encoding, self.simulation)
        return _Layout(create_design, blocks - 1, int(blocks.max()), ())

    def _create_trial_layout(self, trials: Indices, history: TrainingHistory) -> _Layout:
        """Return the layout whose events are all trials from the first scored one to the last."""
        assert history.order is not None
        first = int(trials[0])
        order = history.order
        encoding = self.dataset.encoding
        create_design: Callable[[], Design]
        if self.requirements.is_learner:
            phases = [Trials(order[:first], record=False), Trials(order[first:])]
            create_design = partial(history.create_training, phases, encoding, self.simulation)
        else:
            create_design = partial(history.create_sequences, order, encoding, first_trial=first)
        feedback_count = int((history.labels[order] >= 0).sum())
        return _Layout(create_design, trials - first, len(order) - first, (first, feedback_count))

    def _create_stimulus_layout(
        self, scored: Indices, history_rows: Indices, history: TrainingHistory, item_stimuli: Indices
    ) -> _Layout:
        """Return the layout whose events are stimuli, which are tested after all the training."""
        dataset = self.dataset
        events = dataset.stimulus[scored]
        cell_indices = np.arange(len(scored))
        withheld = {}
        if not (dataset.counts is not None or self.has_trial_cells):
            presented = np.unique(dataset.stimulus[history_rows])
            events = presented if len(presented) <= SMALL_STIMULUS_COUNT else np.unique(events)
            cell_indices = events.searchsorted(dataset.stimulus[scored])
        if dataset.memory == "leave-one-out" and len(item_stimuli) and not self.requirements.is_learner:
            withheld = self._find_withheld_exemplars(events, history, item_stimuli)
        probes = dataset.points[events]
        create_design = partial(
            history.create_test_design, self.model, probes, dataset.encoding, self.simulation, **withheld
        )
        return _Layout(create_design, cell_indices, len(events), (events.tobytes(),))

    def _find_withheld_exemplars(
        self, events: Indices, history: TrainingHistory, item_stimuli: Indices
    ) -> dict[str, Any]:
        """Return the keywords of a Design in which no probe is compared with an exemplar at its own point."""
        if len(small_categories := np.flatnonzero(np.bincount(history.labels) < 2)):
            names = format_value_list(history.categories[index] for index in small_categories.tolist())
            option = format_option("memory", "leave-one-out")
            raise InputError(f"{option} needs two stimuli or more in each category, but {names} has one.")
        points = np.vstack([history.stimuli, self.dataset.points[events]])
        _, first_rows, indices = np.unique(points, axis=0, return_index=True, return_inverse=True)
        groups, withheld = np.split(first_rows[indices], [len(item_stimuli)])
        return {"withheld": np.where(withheld < len(groups), withheld, -1), "exemplar_groups": groups}

    def _create_history(
        self, rows: Indices, categories: Indices, category_indices: Indices, is_ordered: bool
    ) -> tuple[TrainingHistory, Indices]:
        """Return the history, and the index of each of its items' stimulus."""
        dataset = self.dataset
        names = [dataset.categories[index] for index in categories]
        if not self.requirements.has_memory:
            return TrainingHistory(names, dataset.points[:0], categories[:0], np.zeros(0)), categories[:0]
        points, stimulus, label, frequency = dataset.points, dataset.stimulus, dataset.feedback, dataset.frequency
        if (items := dataset.training_items) is not None:
            points, stimulus, label, frequency = items.points, items.stimulus, items.label, items.frequency
            rows = np.flatnonzero(items.condition == items.condition_of_row[rows[0]])
        if not is_ordered:
            rows = rows[(label[rows] >= 0) & (frequency[rows] > 0)]
        labels = category_indices[label[rows]]
        if self.model.capabilities.response_names:
            names = ["studied"]
            labels = np.minimum(labels, 0)
        radix = len(names) + 1  # the labels start at -1
        keys, order = np.unique(stimulus[rows] * radix + labels + 1, return_inverse=True)
        stimuli = keys // radix
        labels = keys % radix - 1
        is_empty = np.bincount(labels + 1, minlength=radix)[1:] == 0
        # Sequential exemplar memory starts empty, so it can predict while a category has no exemplar.
        allows_empty_category = is_ordered and not self.requirements.is_learner
        if is_empty.all() or (is_empty.any() and not allows_empty_category):
            raise InputError(f"Memory holds no exemplar of {format_value_list(np.array(names)[is_empty])}.")
        if is_ordered:
            return TrainingHistory(names, points[stimuli], labels, np.ones(len(keys)), order), stimuli
        frequencies = np.bincount(order, frequency[rows]).astype(float)
        blocks = dataset.options.blocks if self.requirements.is_learner else None
        return TrainingHistory(names, points[stimuli], labels, frequencies, blocks=blocks), stimuli


def configure_model(model: Model, conditions: Sequence[Condition], is_likelihood: bool = True) -> Model:
    """Return the model with the parameters freed that are free by default on these conditions."""
    circumstances: list[FitCircumstance] = []
    if is_likelihood and conditions[0].is_individual:
        circumstances.append("individual")
    if any(condition.scores_training for condition in conditions):
        circumstances.append("training")
    return model.configure_for_fit(*circumstances)

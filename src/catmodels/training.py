"""The description of a training, which every learning model reads."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from catmodels.design import MAX_CATEGORIES, Design
from catmodels.exceptions import InputError
from catmodels.validation import (
    MAX_SEED,
    Array,
    Indices,
    check_length,
    to_float_array,
    to_tuple,
    validate_boolean,
    validate_indices,
    validate_integer,
    validate_points,
)

MAX_LEARNERS = 10_000_000
MAX_TRIALS = 10_000_000
LISTED, SHUFFLED, BY_LEARNER = range(3)  # the kinds of segment, numbered as in the kernels


@dataclass(frozen=True)
class Blocks:
    """A phase of a `Training`: blocks of the labelled stimuli with feedback, each in a new random order.

    Parameters
    ----------
    count : int
        The number of blocks.
    repeats : int, default 1
        A block shows each labelled stimulus `repeats` times its frequency.
    separately : bool, default False
        Whether each repeat is shuffled by itself, so that it ends before the next begins.
    record : bool, default False
        Whether each block gives one event for each labelled stimulus: the mean of its response probabilities before
        feedback in that block.
    """

    count: int
    repeats: int = 1
    separately: bool = False
    record: bool = False


@dataclass(frozen=True, eq=False)
class Trials:
    """A phase of a `Training`: trials in a given order, with feedback for the labelled stimuli.

    Parameters
    ----------
    order : array_like of shape (trial_count,) or (learner_count, trial_count)
        The row of the training's stimuli on each trial. With two axes, each learner has its own order.
    record : bool, default True
        Whether each trial is an event.
    """

    order: ArrayLike
    record: bool = True


@dataclass(frozen=True, eq=False)
class Transfer:
    """A phase of a `Training`: a test without feedback, in which each trial is an event.

    Parameters
    ----------
    rows : array_like of shape (trial_count,), optional
        The rows of the training's stimuli that are tested. The default is all of them.
    """

    rows: ArrayLike | None = None


class Schedule(NamedTuple):
    """A training as the learners' loops read it: segments of trials, and the entries that they index."""

    stimuli: Array
    labels: Indices  # -1 for no feedback
    # (segment_count, 5): the kind, the first entry (for BY_LEARNER, the first column of `orders`), the length,
    # whether it gives feedback, and the first event or -1
    segments: Indices
    rows: Indices  # by entry, its row of `stimuli`
    event_offsets: Indices  # by entry of a SHUFFLED segment, its event, counted from the segment's first
    event_weights: Array  # and its weight in that event's mean
    orders: Indices  # (learner_count, trial_count), the rows of the BY_LEARNER segments


class Training(Design):
    """The design for a learning model: stimuli, their labels, and the phases in which they are presented.

    An *event* is one occasion for which a model predicts response probabilities: a recorded trial, a transfer trial,
    or one stimulus in a recorded block. The events of all phases are numbered consecutively. Each simulated learner is
    one *observer type* of the resulting `Population`.

    Parameters
    ----------
    stimuli : array_like of shape (stimulus_count, dimension_count)
        The coordinates. A stimulus that had different labels on different trials takes a row for each label.
    categories : array_like of shape (stimulus_count,)
        Each stimulus's category, numbered from 0. One with None, NaN or -1 is never given feedback.
    phases : sequence of Blocks, Trials or Transfer
        The phases, in order.
    frequencies : array_like of shape (stimulus_count,), optional
        The integer number of presentations of each stimulus in one repeat of a block. The default is 1.
    learners : int, default 1000
        The number of simulated learners, if the orders or the model are random. `Trials` with an order for each learner
        sets the number itself.
    seed : int, default 0
        The seed of the random orders, and of the model's own random numbers.
    dimension_names, category_names : sequence of str, optional
        As for `Design`.

    Attributes
    ----------
    labels : ndarray of shape (stimulus_count,)
        The categories, with -1 for no feedback.
    event_rows : ndarray of shape (event_count,)
        Each event's row of `stimuli`, for the first learner.
    event_blocks : ndarray of shape (event_count,)
        Each event's index among the recorded blocks, or -1 outside `Blocks`.
    event_trial_counts : ndarray of shape (event_count,)
        The number of training trials that each event averages, which is 0 in `Transfer`.
    trial_count : int
        The number of trials of one learner.
    is_shuffled : bool
        Whether any order is random.
    order_count : int or None
        The number of orders in `Trials`, if each learner has its own.

    Raises
    ------
    InputError
        If an argument has the wrong shape or an invalid value, or there are no trials or no labels.

    Examples
    --------
    >>> training = Training([[0], [1], [0.5]], [0, 1, None], [Blocks(3, record=True), Transfer([2])])
    >>> training.event_rows, training.event_blocks
    (array([0, 1, 0, 1, 0, 1, 2]), array([ 0,  0,  1,  1,  2,  2, -1]))
    """

    def __init__(
        self,
        stimuli: ArrayLike,
        categories: ArrayLike | Sequence[int | None],
        phases: Sequence[Blocks | Trials | Transfer],
        frequencies: ArrayLike | None = None,
        *,
        learners: int = 1000,
        seed: int = 0,
        dimension_names: Sequence[str] | None = None,
        category_names: Sequence[str] | None = None,
    ) -> None:
        self.stimuli = validate_points("stimuli", stimuli)
        stimulus_count = len(self.stimuli)
        labels = to_float_array("categories", cast(ArrayLike, categories), 1)  # None becomes NaN
        check_length("categories", len(labels), stimulus_count, "stimulus")
        has_label = ~np.isnan(labels) & (labels != -1)
        self.labels = np.full(stimulus_count, -1, np.intp)
        self.labels[has_label] = validate_indices("categories", labels[has_label], MAX_CATEGORIES, "category")
        presentation_counts = np.ones(stimulus_count, np.intp)
        if frequencies is not None:
            presentation_counts = validate_indices("frequencies", frequencies, MAX_TRIALS, "number of presentations", 1)
            check_length("frequencies", len(presentation_counts), stimulus_count, "stimulus")
        block_frequencies = has_label * presentation_counts
        if not block_frequencies.any():
            raise InputError("categories gives no label to any stimulus that is shown.")
        builder = _ScheduleBuilder(block_frequencies)
        for phase in to_tuple("phases", phases):
            builder.add_phase(phase)
        if not builder.segments:
            raise InputError("phases holds no trials.")
        self.schedule = builder.build_schedule(self.stimuli, self.labels)
        self.trial_count = builder.trial_count
        self.is_shuffled = builder.is_shuffled
        self.order_count = builder.order_count
        self.event_rows, self.event_blocks, self.event_trial_counts = np.hstack(builder.events)
        self.learners = validate_integer("learners", learners, 1, MAX_LEARNERS)
        self.seed = validate_integer("seed", seed, 0, MAX_SEED)
        super().__init__(
            self.stimuli[self.event_rows],
            self.stimuli[has_label],
            self.labels[has_label],
            presentation_counts[has_label],
            dimension_names=dimension_names,
            category_names=category_names,
        )

    def with_seed(self, seed: int, learners: int | None = None) -> Self:
        """Return the same training with other random numbers.

        Parameters
        ----------
        seed : int
            The new seed.
        learners : int, optional
            The number of simulated learners. By default it is unchanged.

        Returns
        -------
        Training
            A shallow copy.
        """
        training = copy(self)
        training.seed = validate_integer("seed", seed, 0, MAX_SEED)
        if learners is not None:
            training.learners = validate_integer("learners", learners, 1, MAX_LEARNERS)
        return training


class _ScheduleBuilder:
    """Converts phases to the segments and entries of a `Schedule`."""

    def __init__(self, block_frequencies: Indices) -> None:
        self.block_frequencies = block_frequencies  # by stimulus, in one repeat of a block
        self.segments: list[tuple[int, int, int, bool, int]] = []
        # Parts of the schedule's rows, event_offsets and event_weights.
        self.entries: list[tuple[Indices, Indices, Array]] = [(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))]
        self.orders: list[Indices] = []
        # Parts of the training's event_rows, event_blocks and event_trial_counts.
        self.events = [np.zeros((3, 0), np.intp)]
        self.entry_count = self.event_count = self.recorded_block_count = self.trial_count = 0
        self.is_shuffled = False
        self.order_count: int | None = None

    def add_phase(self, phase: Blocks | Trials | Transfer) -> None:
        stimulus_count = len(self.block_frequencies)
        if isinstance(phase, Blocks):
            self._add_blocks(phase)
        elif isinstance(phase, Trials):
            order = validate_indices("order", phase.order, stimulus_count, "stimulus", 1, 2)
            self._add_ordered_trials(order, has_feedback=True, is_recorded=validate_boolean("record", phase.record))
        elif isinstance(phase, Transfer):
            rows = np.arange(stimulus_count) if phase.rows is None else phase.rows
            order = validate_indices("rows", rows, stimulus_count, "stimulus", 1)
            self._add_ordered_trials(order, has_feedback=False, is_recorded=True)
        else:
            raise InputError(f"phases must hold Blocks, Trials and Transfer, not {phase!r}.")

    def build_schedule(self, stimuli: Array, labels: Indices) -> Schedule:
        rows, event_offsets, event_weights = map(np.concatenate, zip(*self.entries, strict=True))
        parts = self.orders or [np.zeros((1, 0), np.intp)]
        orders = parts[0] if len(parts) == 1 else np.hstack(parts)  # a single part is not copied
        return Schedule(stimuli, labels, np.array(self.segments, np.intp), rows, event_offsets, event_weights, orders)

    def _add_blocks(self, phase: Blocks) -> None:
        block_count = validate_integer("the count of Blocks", phase.count, 0, MAX_TRIALS)
        repeat_count = validate_integer("repeats", phase.repeats, 1, MAX_TRIALS)
        segments_per_block = repeat_count if validate_boolean("separately", phase.separately) else 1
        is_recorded = validate_boolean("record", phase.record)
        self._increase_trial_count(block_count * repeat_count * int(self.block_frequencies.sum()))
        if not block_count:
            return
        rows = np.flatnonzero(self.block_frequencies)
        trial_counts = self.block_frequencies[rows] * repeat_count
        event_offsets = np.arange(len(rows)).repeat(trial_counts // segments_per_block)
        first_entry = self._add_entries(rows[event_offsets], event_offsets, 1 / trial_counts[event_offsets])
        for _ in range(block_count):
            first_event = self.event_count if is_recorded else -1
            self.segments += [(SHUFFLED, first_entry, len(event_offsets), True, first_event)] * segments_per_block
            if is_recorded:
                self._add_events(rows, self.recorded_block_count, trial_counts)
                self.recorded_block_count += 1
        self.is_shuffled = True

    def _add_ordered_trials(self, order: Indices, *, has_feedback: bool, is_recorded: bool) -> None:
        if not order.size:
            return
        length = order.shape[-1]
        self._increase_trial_count(length)
        if order.ndim == 1:
            kind = LISTED
            first_entry = self._add_entries(order, np.zeros(length, np.intp), np.ones(length))
        else:
            check_length("order", len(order), self.order_count or len(order), "learner")
            kind = BY_LEARNER
            first_entry = sum(earlier_order.shape[1] for earlier_order in self.orders)
            self.orders.append(order)
            self.order_count = len(order)
        self.segments.append((kind, first_entry, length, has_feedback, self.event_count if is_recorded else -1))
        if is_recorded:
            self._add_events(order.reshape(-1, length)[0], -1, int(has_feedback))

    def _increase_trial_count(self, increment: int) -> None:
        self.trial_count += increment
        if self.trial_count > MAX_TRIALS:
            raise InputError(f"phases holds more than the limit of {MAX_TRIALS:,} trials.")

    def _add_entries(self, rows: Indices, event_offsets: Indices, event_weights: Array) -> int:
        """Append entries, and return the index of the first."""
        self.entries.append((rows, event_offsets, event_weights))
        self.entry_count += len(rows)
        return self.entry_count - len(rows)

    def _add_events(self, rows: Indices, block_index: int, trial_counts: Indices | int) -> None:
        self.events.append(np.array([rows, np.full(len(rows), block_index), np.full(len(rows), trial_counts)]))
        self.event_count += len(rows)

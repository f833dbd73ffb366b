"""Stimuli, feedback and responses as typed arrays, sorted into participants and groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from catmodels.observations.options import DataOptions, MemoryKind
from catmodels.observations.source_table import Mask, SourceTable
from catmodels.observations.stimulus_encoding import StimulusEncoding
from catmodels.validation import Array, Indices

# A row is a single trial, a stimulus with any counts, or a block of a learning curve.
type RowKind = Literal["trials", "items", "blocks"]


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainingItems:
    """The table given by the option `design`. The first four arrays have an entry for each of its rows."""

    stimulus: Indices  # its row of `points`
    label: Indices
    frequency: Array
    condition: Indices
    points: Array
    condition_of_row: Indices  # for each row of the data


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """Arrays with an entry for each row, in which -1 stands for none.

    Attributes
    ----------
    stimulus : ndarray
        The row of `points`.
    label : ndarray
        The correct category, as an index in `categories`.
    feedback : ndarray
        The label, if it was shown to the participant.
    participant : ndarray
        The number of the sequence of rows that forms one memory.
    group : ndarray
        The fit that the row belongs to, as a row of `group_keys`.
    order : ndarray
        The indices of the rows that have a stimulus, sorted by participant and then by trial.
    scored, answered : ndarray of bool
        Whether a model predicts the row, and whether it has a valid response.
    response : ndarray
        The index in `outcomes`, if `counts` is None.
    counts : ndarray of shape (row_count, outcome_count) or None
        The number of each response; see `is_graded`.
    source : SourceTable or None
        The cells, for error locations and for describing rows. It is None for simulated trials.
    """

    options: DataOptions
    row_kind: RowKind
    memory: MemoryKind
    encoding: StimulusEncoding
    points: Array
    categories: list[str]
    outcomes: list[str]
    stimulus: Indices
    label: Indices
    feedback: Indices
    frequency: Array
    participant: Indices
    group: Indices
    group_keys: pd.DataFrame
    order: Indices
    is_scored: Mask
    is_answered: Mask
    response: Indices
    has_responses: bool
    is_individual: bool  # False for counts that are pooled over participants
    counts: Array | None = None
    times: Array | None = None
    block: Indices | None = None  # of a learning curve, from 1
    training_items: TrainingItems | None = None
    participant_columns: Sequence[str] = ()
    source: SourceTable | None = None
    inputs: Sequence[str] = ()
    notes: Sequence[str] = ()

    @property
    def row_count(self) -> int:
        return len(self.stimulus)

    @property
    def group_count(self) -> int:
        return len(self.group_keys)

    @property
    def by(self) -> list[str]:
        return list(self.group_keys.columns)

    @property
    def is_graded(self) -> bool:
        """Whether the columns of `counts` are correct responses and errors, and not the `outcomes`."""
        return self.counts is not None and self.options.accuracy_column is not None

    @property
    def is_counted(self) -> bool:
        """Whether each row holds the responses of several trials."""
        return self.has_responses and self.row_kind != "trials"

    @property
    def has_trial_order(self) -> bool:
        """Whether a learner is trained on the rows themselves, in order."""
        return not self.is_counted and self.training_items is None and self.options.blocks is None

    @cached_property
    def sequences(self) -> list[Indices]:
        """Each participant's rows, in order."""
        return np.split(self.order, np.flatnonzero(np.diff(self.participant[self.order])) + 1)

    @cached_property
    def sequence_index(self) -> Indices:
        """Each row's index in `sequences`."""
        indices = np.full(self.row_count, -1)
        indices[self.order] = np.cumsum(np.diff(self.participant[self.order], prepend=-1) != 0) - 1
        return indices

    @cached_property
    def trial_index(self) -> Indices:
        """Each row's index in its own sequence."""
        indices = np.full(self.row_count, -1)
        lengths = np.bincount(self.sequence_index[self.order])
        indices[self.order] = np.arange(len(self.order)) - (np.cumsum(lengths) - lengths).repeat(lengths)
        return indices

    @cached_property
    def relevant_rows(self) -> Indices:
        """The rows, in order, that can affect a prediction. Under sequential memory they end at the last scored one."""
        rows = self.truncate_at_last_response(self.order)
        if self.memory == "sequential":
            return rows
        return self.order.compress(np.isin(self.participant[self.order], self.participant[rows]))

    def truncate_at_last_response(self, rows: Indices) -> Indices:
        """Return each participant's `rows` up to the last scored response among them.

        `rows` must be sorted as `order` is. If the dataset has no responses, every scored row counts as one.
        """
        is_target = self.is_scored[rows] & (self.is_answered[rows] | (not self.has_responses))
        participants = self.participant[rows]
        next_target = np.cumsum(is_target) - is_target  # each row's first target at or after it
        next_participant = np.append(participants[is_target], -1)[next_target]
        return rows.compress(next_participant == participants)

    def get_source(self) -> SourceTable:
        assert self.source is not None
        return self.source

    def get_columns(self, rows: Indices) -> dict[str, Any]:
        """Return these rows' files, groups, participants, stimuli and labels."""
        table = self.get_source()
        options = self.options
        is_curve = self.row_kind == "blocks"
        columns: dict[str, Any] = {}
        if len(table.file_labels) > 1:
            columns["file"] = np.array(table.file_labels, object)[table.file_index[rows]]
        names = [*self.by, *options.participant, *options.trial, *options.on]
        for name in dict.fromkeys([*names, "block"] if is_curve else names):
            if table.has_column(name) or name in self.by:
                columns[name] = decode_labels(*table.read_labels(name), rows)
        if not is_curve:
            columns |= self.encoding.decode_points(self.points[self.stimulus[rows]])
        if options.category and not is_curve:
            name = "category" if options.category == options.response else options.category
            columns[name] = np.array([*self.categories, ""], object)[self.label[rows]]
        return {"row_data" if name == "row" else name: column for name, column in columns.items()}

    def describe_rows(self, rows: Indices) -> pd.DataFrame:
        """Return the rows' numbers in their files, and the columns from `get_columns`."""
        table = self.get_source()
        frame = pd.DataFrame(self.get_columns(rows))
        frame.insert(int(len(table.file_labels) > 1), "row", table.row_numbers[rows])
        return frame


def decode_labels(codes: Indices, names: Sequence[str], rows: Indices) -> NDArray[Any]:
    """Return these rows' labels, as integers if they all are."""
    codes = codes[rows]
    is_integer = (codes >= 0).all() and all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)
    values = np.array(names).astype(int) if is_integer else np.array([*names, ""], object)
    return np.asarray(values.take(codes))


def create_trial_dataset(
    items: Dataset, rows: Indices, feedback: Indices, participant: Indices, scored: Mask | None = None
) -> Dataset:
    """Return trials that show these `rows` of `items`, with each participant as a group.

    With `scored`, those trials get a placeholder response, so that they can be fitted to simulated counts.
    """
    answered = np.zeros(len(rows), bool) if scored is None else scored
    options = items.options
    return Dataset(
        options=DataOptions(dims=options.dims, category=options.category, dimension_scaling=options.dimension_scaling),
        row_kind="trials",
        memory=options.memory or "sequential",
        encoding=items.encoding,
        points=items.points,
        categories=items.categories,
        outcomes=items.outcomes,
        stimulus=items.stimulus[rows],
        label=feedback,
        feedback=feedback,
        frequency=np.ones(len(rows)),
        participant=participant,
        group=participant,
        group_keys=pd.DataFrame(index=range(participant[-1] + 1)),
        order=np.arange(len(rows)),
        is_scored=np.ones(len(rows), bool) if scored is None else scored,
        is_answered=answered,
        response=answered - 1,
        has_responses=scored is not None,
        is_individual=True,
    )

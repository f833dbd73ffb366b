"""The division of each group's responses into folds, and the memory from which each fold is predicted."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from catmodels.analysis.results import FitOptions, get_row_counts
from catmodels.exceptions import InputError
from catmodels.inference import resampling
from catmodels.io.cell_parsing import format_value_list
from catmodels.messages import format_option
from catmodels.observations.conditions import Condition
from catmodels.observations.dataset import Dataset
from catmodels.observations.source_table import Mask
from catmodels.validation import Array, Indices

type FoldUnit = Literal["auto", "trial", "stimulus", "participant"]


class Folds(NamedTuple):
    """One group's folds. They depend on its responses alone, so every model gets the same ones."""

    unit: FoldUnit
    rows: Indices  # the sorted rows that have a response
    training_counts: Array  # (fold_count, row_count, outcome_count)
    is_time_held_out: Mask  # (fold_count, row_count)
    used_count: int  # of the folds that hold out any of this group's responses


def list_answered_rows(dataset: Dataset) -> dict[int, Indices]:
    """Return the sorted rows that have a scored response, for each group that has any."""
    rows = np.sort(dataset.order)
    rows = rows[dataset.is_scored[rows] & dataset.is_answered[rows]]
    rows = rows[np.argsort(dataset.group[rows], kind="stable")]
    groups, first_indices = np.unique(dataset.group[rows], return_index=True)
    return dict(zip(groups.tolist(), np.split(rows, first_indices[1:]), strict=False))


class FoldSplitter:
    """Divides groups into at most `fold_count` folds of the unit `across`."""

    def __init__(self, dataset: Dataset, options: FitOptions, across: FoldUnit, fold_count: int) -> None:
        self._dataset = dataset
        self._options = options
        self._across = across
        self._fold_count = fold_count
        self.rows_by_group = list_answered_rows(dataset)
        self._common_folds: dict[FoldUnit, tuple[Indices, Indices]] = {}

    def split_group(self, group: int) -> Folds:
        """Return a group's folds. Raise InputError if one of them would leave no response to fit."""
        dataset, rows, unit = self._dataset, self.rows_by_group[group], self._across
        if unit == "auto":
            unit = "participant" if np.ptp(dataset.participant[rows]) else "trial"
        rng = resampling.create_group_key_rng(dataset, self._options.seed, group, "folds")
        outcome_count = len(dataset.outcomes) if dataset.counts is None else dataset.counts.shape[1]
        counts = get_row_counts(dataset, rows, np.arange(outcome_count))
        row_folds = self._assign_rows(rows, unit, rng)
        splits_rows = unit == "trial" and dataset.counts is not None
        # The groups of a joint fit are refitted together, and so need the same number of folds.
        fold_count = self._fold_count if splits_rows or self._options.share else int(row_folds.max()) + 1
        is_held_out = row_folds == np.arange(fold_count)[:, None]
        held_out_counts = _split_counts(counts, fold_count, rng) if splits_rows else is_held_out[..., None] * counts
        used_count = int(held_out_counts.any(axis=(1, 2)).sum())
        if used_count < 2:
            hint = f"; {resampling.format_pooling_hint()}" if unit == "participant" else ""
            raise InputError(f"Cross-validation by {unit} needs more than one in each group{hint}.")
        return Folds(unit, rows, counts - held_out_counts, is_held_out, used_count)

    def _assign_rows(self, rows: Indices, unit: FoldUnit, rng: np.random.Generator) -> Indices:
        if unit == "trial":
            return np.asarray(rng.permutation(len(rows)) % self._fold_count)
        if not self._options.share:
            units, unit_folds = self._assign_units(rows, unit, rng)
        else:  # a unit that is held out of one group must not inform the shared parameters through another
            if unit not in self._common_folds:
                all_rows = np.concatenate(list(self.rows_by_group.values()))
                common_rng = resampling.create_rng(self._options.seed, "common folds")
                self._common_folds[unit] = self._assign_units(all_rows, unit, common_rng)
            units, unit_folds = self._common_folds[unit]
        return unit_folds[units.searchsorted(self._get_units(rows, unit))]

    def _get_units(self, rows: Indices, unit: FoldUnit) -> Indices:
        return (self._dataset.stimulus if unit == "stimulus" else self._dataset.participant)[rows]

    def _assign_units(self, rows: Indices, unit: FoldUnit, rng: np.random.Generator) -> tuple[Indices, Indices]:
        """Return the sorted units of `rows`, and their folds, which are stratified by group and a stimulus's label."""
        units, first_indices = np.unique(self._get_units(rows, unit), return_index=True)
        first_rows = rows[first_indices]
        labels = self._dataset.feedback[first_rows] * (unit == "stimulus")
        order = np.lexsort((rng.random(len(units)), labels, self._dataset.group[first_rows]))
        return units, np.argsort(order) % self._fold_count


def _split_counts(counts: Array, fold_count: int, rng: np.random.Generator) -> Array:
    """Assign each counted response to a random fold, and divide any fraction of one equally."""
    whole_counts = np.floor(counts)
    drawn = rng.multinomial(whole_counts.astype(np.int64), np.full(fold_count, 1 / fold_count))
    by_fold = drawn + (counts - whole_counts)[..., None] / fold_count
    return np.moveaxis(by_fold, 2, 0)


def has_unstudied_items(dataset: Dataset, folds: Folds) -> bool:
    """Return whether the labels of held-out items must leave memory, because nobody was taught them.

    Leave-one-out memory says so. It is also assumed for counts by stimulus if nothing indicates a training phase:
    neither an option that describes one, nor an item without a label.
    """
    if dataset.memory == "leave-one-out":
        return folds.unit != "participant"
    options = dataset.options
    training_options = (options.memory, options.design, options.frequency, options.blocks)
    if not dataset.is_counted or options.train_where or any(value is not None for value in training_options):
        return False
    return folds.unit == "stimulus" and bool((dataset.feedback[folds.rows] >= 0).all())


def withhold_items(dataset: Dataset, conditions: Sequence[Condition], folds: Folds) -> list[list[Condition]]:
    """Return each fold's conditions, whose memory lacks the stimuli that have no response left in its training set."""
    stimuli, row_indices = np.unique(dataset.stimulus[folds.rows], return_inverse=True)
    is_fitted = [np.bincount(row_indices, counts.sum(axis=1)) > 0 for counts in folds.training_counts]
    by_condition = []
    for condition in conditions:
        points = np.vstack([condition.history.stimuli, dataset.points[stimuli]])
        item_points, stimulus_points = np.split(np.unique(points, axis=0, return_inverse=True)[1], [-len(stimuli)])
        removals = (np.isin(item_points, stimulus_points[~mask]) for mask in is_fitted)
        by_condition.append([_remove_items(condition, is_removed) for is_removed in removals])
    return [list(fold_conditions) for fold_conditions in zip(*by_condition, strict=True)]


def _remove_items(condition: Condition, is_removed: Mask) -> Condition:
    history = replace(condition.history, frequencies=condition.history.frequencies * ~is_removed)
    is_empty = np.bincount(history.labels, history.frequencies) == 0
    if is_empty.any():
        names = format_value_list(np.array(history.categories)[is_empty])
        raise InputError(
            f"A fold holds out every item of {names}, which leaves it no exemplar. If participants studied the items, "
            f"give {format_option('memory', 'final')}."
        )
    return replace(
        condition,
        history=history,
        signature=(*condition.signature[:-1], history.signature[-1]),
        create_design=partial(condition.design.with_history, history.frequencies),
    )

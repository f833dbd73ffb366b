"""Reading a user's table as a Dataset. Cells are parsed here, once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from catmodels.exceptions import InputError
from catmodels.io.cell_parsing import format_value_list, make_comparison_key
from catmodels.messages import format_option
from catmodels.observations import responses
from catmodels.observations.dataset import Dataset, RowKind, TrainingItems, decode_labels
from catmodels.observations.options import DataOptions, MemoryKind
from catmodels.observations.participants import is_participant_column, is_participant_name
from catmodels.observations.responses import LabelColumn, read_label_column
from catmodels.observations.source_table import Data, Mask, SourceTable
from catmodels.observations.stimulus_encoding import StimulusEncoding, number_combinations, read_stimuli
from catmodels.observations.value_map import ValueMap
from catmodels.validation import Array, Indices, validate_integer


def read_dataset(
    data: Data,
    options: DataOptions,
    outcomes: Sequence[str] | None = None,
    encoding: StimulusEncoding | None = None,
    inherited_options: Sequence[str] = (),
) -> Dataset:
    """Read a DataFrame or files.

    Parameters
    ----------
    outcomes : sequence of str, optional
        The responses, if they are not the categories.
    encoding : StimulusEncoding, optional
        The encoding of a fit, whose levels the stimuli must have.
    inherited_options : sequence of str
        Those of "map" and "split_column" that come from a fit, and so need not apply to this table.
    """
    value_map = ValueMap(options.map)
    table, design, options = _open_tables(data, options, value_map, "split_column" in inherited_options)
    tables = [table, *filter(None, [design])]
    notes = list(dict.fromkeys(note for source in tables for note in source.notes))
    if design is not None:
        encoding, design_points, design_stimulus = read_stimuli(design, options.dims, encoding)
        design.raise_if_invalid(design_stimulus < 0, options.dims[0], "leaves a training item without a stimulus")
    # With a design, rows that describe no stimulus are the blocks of a learning curve.
    if is_curve := design is not None and not any(map(table.has_column, options.dims)):
        assert encoding is not None
        points = design_points[:0]
        stimulus = np.full(len(table), -1)
        has_stimulus = np.ones(len(table), bool)
    else:
        encoding, points, stimulus = read_stimuli(table, options.dims, encoding)
        has_stimulus = stimulus >= 0
    accuracy = None if is_curve else responses.read_trial_accuracy(table)
    row_kind: RowKind = "blocks" if is_curve else "trials" if options.response or accuracy is not None else "items"
    is_counted = bool(options.response_forms) and row_kind != "trials"
    memory = _select_memory(options, row_kind, is_counted)
    by = _list_group_columns(table)
    participant_columns = _list_participant_columns(table, by, is_counted, None if is_curve else stimulus)
    is_trial = has_stimulus & ~_find_display_rows(table, row_kind, notes)
    participant, order = _order_rows(table, participant_columns, by, is_trial)
    is_selected = table.match_rows(options.where, "where")
    labels = _read_labels(table, design, is_trial, outcomes)
    scored = is_trial & is_selected
    outcomes = list(outcomes or labels.categories)
    observed = _read_responses(table, outcomes, labels, accuracy, is_selected, scored, notes)
    if not is_curve:
        reason = f"leaves a response without a stimulus; fill it in, or exclude such rows with {format_option('where')}"
        table.raise_if_invalid(~has_stimulus & observed.is_answered & is_selected, options.dims[0], reason)
    if skipped_count := int((~has_stimulus).sum()):
        notes.append(
            f"Skipped {skipped_count:,} row{'s' * (skipped_count > 1)} with no stimulus, such as instructions."
        )
    group, group_keys = _group_rows(table, by, participant_columns, scored, is_trial)
    training_items = None
    if design is not None:
        condition, condition_of_row = _match_conditions(table, design, participant_columns)
        training_items = TrainingItems(
            stimulus=design_stimulus,
            label=labels.design_label,
            frequency=_read_frequencies(design, labels.design_label),
            condition=condition,
            points=design_points,
            condition_of_row=condition_of_row,
        )
    has_participant_column = bool(options.participant) or any(map(is_participant_name, participant_columns))
    dataset = Dataset(
        options=options,
        row_kind=row_kind,
        memory=memory,
        encoding=encoding,
        points=points,
        categories=labels.categories,
        outcomes=outcomes,
        stimulus=stimulus,
        label=labels.label,
        feedback=labels.feedback,
        frequency=_read_frequencies(table, labels.feedback) if design is None else np.ones(len(table)),
        participant=participant,
        group=group,
        group_keys=group_keys,
        order=order,
        is_scored=scored,
        has_responses=bool(options.response_forms),
        is_individual=row_kind == "trials" or has_participant_column,
        **observed._asdict(),
        times=_read_times(table, scored & observed.is_answered, notes),
        block=_read_blocks(table, scored) if is_curve else None,
        training_items=training_items,
        participant_columns=participant_columns,
        source=table,
        inputs=list(dict.fromkeys(path for source in tables for path in source.inputs)),
        notes=notes,
    )
    if "map" not in inherited_options:
        value_map.check_all_used()
    return dataset


def _open_tables(
    data: Data, options: DataOptions, value_map: ValueMap, is_split_optional: bool
) -> tuple[SourceTable, SourceTable | None, DataOptions]:
    """Return the data and any design, with `stimuli` joined to them, and the options with split `dims` expanded."""
    table = SourceTable(data, options, value_map)
    design, stimuli = (
        None if source is None else SourceTable(source, options, value_map, is_main=False)
        for source in (options.design, options.stimuli)
    )
    for name, _, separator in (entry.partition("=") for entry in options.split_column):
        tables_with_column = [source for source in (table, design, stimuli) if source and source.has_column(name)]
        if not (tables_with_column or is_split_optional):
            table.get_cells(name)  # raises, with the names that the table does have
        for source in tables_with_column:
            parts = source.split_column(name, separator)
            dims = (parts if make_comparison_key(dim) == make_comparison_key(name) else [dim] for dim in options.dims)
            options = replace(options, dims=[part for entry in dims for part in entry])
    if stimuli is not None:
        if design is None or all(map(table.has_column, options.on)):
            table.join_table(stimuli, options)
        if design is not None and all(map(design.has_column, options.on)):
            design.join_table(stimuli, options)
    return table, design, options


def _select_memory(options: DataOptions, row_kind: RowKind, is_counted: bool) -> MemoryKind:
    """Return the kind of memory, after checking that the options apply to this kind of row."""
    has_training_trials = row_kind == "trials" and options.design is None
    if is_counted and (options.trial or options.block_size is not None):
        raise InputError(
            f"{format_option('trial')} and {format_option('block_size')} apply only to rows that are trials, "
            f"given by {format_option('response')}."
        )
    if has_training_trials and (options.frequency is not None or options.blocks is not None):
        raise InputError(
            f"Trial rows are the training, unless {format_option('design')} gives it; "
            f"omit {format_option('frequency')} and {format_option('blocks')}."
        )
    if options.memory == "sequential" and (is_counted or options.design is not None):
        raise InputError(
            f"{format_option('memory', 'sequential')} needs the training as trial rows "
            f"({format_option('response')}), and no {format_option('design')}."
        )
    return options.memory or ("sequential" if has_training_trials else "final")


def _list_group_columns(table: SourceTable) -> list[str]:
    """Return the columns in `by`, and "block" if `block_size` is given and neither `by` nor `where` names it."""
    options = table.options
    by = list(options.by)
    size_option = format_option("block_size")
    if options.block_size is not None:
        validate_integer(size_option, options.block_size, 1, 10**9)
        if table.has_column("block"):
            raise InputError(
                f"{table.sources[0]} has a column block; use {format_option('by', 'block')} without {size_option}."
            )
        return by if "block" in map(make_comparison_key, (*by, *options.where)) else [*by, "block"]
    if "block" in map(make_comparison_key, by) and not table.has_column("block"):
        raise InputError(f"{table.sources[0]} has no column block; give the length of a block with {size_option}.")
    return by


def _list_participant_columns(
    table: SourceTable, by: Sequence[str], is_counted: bool, stimulus: Indices | None
) -> list[str]:
    """Return the columns whose combinations each have one memory. `stimulus` is None for a learning curve."""
    columns = list(table.options.participant)
    if not columns:
        columns = [name for name in by if is_counted or make_comparison_key(name) != "block"]
        # The memory of a participant whom `where` selects must not hold the other participants' trials.
        for name in filter(is_participant_name, table.options.where):
            if stimulus is None or is_participant_column(table, name, stimulus):
                columns.append(name)
    return list(dict.fromkeys([*columns, *(by if is_counted else ())]))


def _find_display_rows(table: SourceTable, row_kind: RowKind, notes: list[str]) -> Mask:
    """Return the rows that are not trials: they have no response, and both `where` and `train_where` exclude them."""
    options = table.options
    where = {name: value for name, value in options.where.items() if table.has_column(name)}
    if not (row_kind == "trials" and where and options.train_where and all(map(table.has_column, options.train_where))):
        return np.zeros(len(table), bool)
    is_used = table.match_rows(where, "where") | table.match_rows(options.train_where, "train_where")
    rows: Mask = ~is_used & (read_label_column(table, options.response or options.accuracy_column or "").codes < 0)
    if rows.any():
        filters = f"{format_option('where')} and {format_option('train_where')}"
        notes.append(f"Skipped {rows.sum():,} unanswered rows that are outside both {filters}.")
    return rows


def _order_rows(
    table: SourceTable, participant_columns: Sequence[str], by: Sequence[str], is_trial: Mask
) -> tuple[Indices, Indices]:
    """Return each row's participant and the order of the trials, and add the column block for `block_size`."""
    options = table.options
    codes = [table.read_labels(name)[0] for name in participant_columns]
    for name, column in zip(participant_columns, codes, strict=True):
        table.raise_if_invalid((column < 0) & is_trial, name, "leaves the row without a group; fill in every row")
    participant = number_combinations(codes, len(table))[0]
    trials = [table.read_numbers(name)[0] for name in options.trial]
    for name, values in zip(options.trial, trials, strict=True):
        table.raise_if_invalid(
            np.isnan(values) & is_trial, name, f"is not a number, which {format_option('trial')} needs"
        )
    order = np.lexsort((*trials[::-1], participant))
    order = order.compress(is_trial[order])
    if trials:
        is_repeat = np.all([np.diff(values[order]) == 0 for values in (*trials, participant)], axis=0)
        if is_repeat.any():
            hint = (
                f"name the column of participants with {format_option('participant')}, or give block numbers, "
                f"as in {format_option('trial', ['block', 'trial'])}"
            )
            row = order.item(int(is_repeat.argmax()) + 1)
            raise table.create_cell_error(row, options.trial[-1], f"occurs twice; {hint}")
    if options.block_size is not None:
        groups = (table.read_labels(name)[0] for name in by if make_comparison_key(name) != "block")
        runs = number_combinations([participant, *groups], len(table))[0][order]
        blocks = np.full(len(table), np.nan)
        blocks[order] = pd.Series(runs).groupby(runs).cumcount() // options.block_size + 1
        table.add_column("block", blocks)
    return participant, order


class _Labels(NamedTuple):
    categories: list[str]
    label: Indices
    feedback: Indices
    design_label: Indices


def _read_labels(
    table: SourceTable, design: SourceTable | None, is_trial: Mask, outcomes: Sequence[str] | None
) -> _Labels:
    """Return the categories, and the labels and feedback of the data and of any design."""
    options = table.options
    column = options.category
    missing = np.full(len(table), -1)
    gives_feedback = is_trial & table.match_rows(options.train_where, "train_where")
    if column is None:
        categories = [] if outcomes else responses.find_category_names(table, None, is_trial)
        return _Labels(categories, missing, missing, np.full(len(design or ()), -1))
    training_table, is_training = (table, gives_feedback) if design is None else (design, np.ones(len(design), bool))
    training_labels = read_label_column(training_table, column).select_rows(is_training)
    if not training_labels.names:
        raise InputError(
            f"No training row has a label in {column}. Give the training items with {format_option('design')}."
        )
    if outcomes and "new" in map(str.casefold, training_labels.names):
        raise InputError(
            "Every labelled row is studied, even one labelled new; "
            f"use {format_option('map', {f'{column}:new': ''})} or {format_option('train_where')}."
        )
    categories = (
        list(training_labels.names) if outcomes else responses.find_category_names(table, training_labels, is_trial)
    )

    def read_category_indices(source: SourceTable, rows: Mask) -> Indices:
        codes = read_label_column(source, column).find_indices(categories)
        hint = (
            f"rename it with {format_option('map', {'OLD': 'NEW'})}, or with {format_option('map', {'OLD': ''})} "
            "if it marks transfer items"
        )
        source.raise_if_invalid((codes == -2) & rows, column, f"is not one of {format_value_list(categories)}; {hint}")
        return np.maximum(codes, -1)

    label = read_category_indices(table, gives_feedback) if design is None or table.has_column(column) else missing
    if make_comparison_key(column) == make_comparison_key(options.response or ""):
        label = np.where(gives_feedback, label, -1)
    if design is None:
        return _Labels(categories, label, np.where(gives_feedback, label, -1), missing[:0])
    return _Labels(categories, label, missing, read_category_indices(design, is_training))


def _read_frequencies(table: SourceTable, labels: Indices) -> Array:
    source = table.options.frequency
    frequencies = table.read_amounts(1 if source is None else source, labels >= 0)
    table.raise_if_invalid(np.logical_and(np.isnan(frequencies), labels >= 0), str(source), "is not a frequency")
    return frequencies


class _Responses(NamedTuple):
    response: Indices
    counts: Array | None
    is_answered: Mask


def _read_responses(
    table: SourceTable,
    outcomes: Sequence[str],
    labels: _Labels,
    accuracy: Array | None,
    is_selected: Mask,
    scored: Mask,
    notes: list[str],
) -> _Responses:
    """Return the responses, and add a note on the scored rows that have none."""
    options = table.options
    response = np.full(len(table), -1)
    if not options.response_forms:
        return _Responses(response, None, response >= 0)
    if options.response:
        label_column = LabelColumn(labels.label, labels.categories) if outcomes == labels.categories else None
        response = responses.read_trial_responses(table, outcomes, label_column)
        observed = _Responses(response, None, response >= 0)
    else:
        if accuracy is None:
            counts = responses.read_counts(table, outcomes, is_selected)
        else:
            counts = np.column_stack([accuracy, 1 - accuracy])
        observed = _Responses(response, np.nan_to_num(counts), ~np.isnan(counts.sum(axis=1)))
    if options.accuracy_column and (options.design is None or any(map(table.has_column, options.dims))):
        reason = f"needs the row's correct category, but its label ({format_option('category')}) is empty"
        table.raise_if_invalid(scored & observed.is_answered & (labels.label < 0), options.accuracy_column, reason)
    if accuracy is not None and len(outcomes) == 2 and outcomes == labels.categories:
        # With two categories, the label and the accuracy determine the response.
        is_known = observed.is_answered & (labels.label >= 0)
        observed = _Responses(np.where(is_known, labels.label ^ (accuracy == 0), -1), None, is_known)
    if (unanswered := scored & ~observed.is_answered).any():
        prefix = f"Left out {unanswered.sum():,} of {scored.sum():,}"
        if options.response or accuracy is not None:
            notes.append(f"{prefix} responses: {responses.describe_invalid_responses(table, unanswered)}.")
        else:
            notes.append(f"{prefix} rows, which have no responses.")
    return observed


def _read_times(table: SourceTable, is_used: Mask, notes: list[str]) -> Array | None:
    if not (column := table.options.rt):
        return None
    times, is_text = table.read_numbers(column)
    hint = f"if it marks a missing time, use {format_option('map', {f'{column}:VALUE': ''})} to remove it"
    table.raise_if_invalid((is_text | (times <= 0)) & is_used, column, f"is not a response time above 0; {hint}")
    if missing_count := int((is_used & np.isnan(times)).sum()):
        notes.append(f"{missing_count:,} responses have no time, and count as choices alone.")
    return np.where(is_used, times, np.nan)


def _read_blocks(table: SourceTable, scored: Mask) -> Indices:
    if not (table.options.accuracy_column and table.has_column("block")):
        raise InputError(
            f"{table.sources[0]} has none of the columns in {format_option('dims')}, so it must be a learning curve, "
            f"with a column named block and {format_option('accuracy')} or {format_option('error')}."
        )
    numbers = table.read_numbers("block")[0]
    is_valid = (numbers >= 1) & (numbers <= 10**6) & (numbers == numbers.round())
    table.raise_if_invalid(~is_valid & scored, "block", "is not a block's number, from 1")
    return np.where(is_valid, numbers, -1).astype(np.intp)


def _match_conditions(
    table: SourceTable, design: SourceTable, participant_columns: Sequence[str]
) -> tuple[Indices, Indices]:
    """Return the condition of each training item and of each row, by the columns that the two tables share."""
    shared_columns = [
        name for name in dict.fromkeys([*participant_columns, *table.options.where]) if design.has_column(name)
    ]
    if not shared_columns:
        return np.zeros(len(design), np.intp), np.zeros(len(table), np.intp)
    keys = design.create_join_keys(shared_columns)
    return keys.unique().get_indexer(keys), keys.unique().get_indexer(table.create_join_keys(shared_columns))


def _group_rows(
    table: SourceTable, by: Sequence[str], participant_columns: Sequence[str], scored: Mask, is_trial: Mask
) -> tuple[Indices, pd.DataFrame]:
    """Return each row's group, and a row for each group with its values in the columns `by`."""
    if not scored.any():
        raise InputError(f"No row that {format_option('where')} selects has a stimulus.")
    codes = [table.read_labels(name)[0] for name in by]
    is_listed = scored
    if table.options.where and table.options.response_forms and participant_columns == by:
        # A filter that selects rows within groups does not omit a group that has none of them, such as a participant
        # who stopped before the test. Only a filter that selects whole groups does.
        candidates = number_combinations(codes, len(table))[0]
        is_listed = is_trial.copy()
        for name, value in table.options.where.items():
            matches = table.match_rows({name: value}, "where")
            if not np.intersect1d(candidates[matches & is_trial], candidates[~matches & is_trial]).size:
                is_listed &= matches
    rows = np.flatnonzero(is_listed)
    group = np.full(len(table), -1)
    group[rows], first_rows = number_combinations([column[rows] for column in codes], len(rows))
    keys = {name: decode_labels(*table.read_labels(name), rows[first_rows]) for name in by}
    return group, pd.DataFrame(keys, index=range(len(first_rows)))

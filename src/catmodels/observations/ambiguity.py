"""Checks for tables that can be read in more than one way. Each error names the option that resolves it."""

import re
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from catmodels.exceptions import InputError
from catmodels.io.cell_parsing import factorize_cells, format_value_list, make_comparison_key, parse_labels
from catmodels.messages import format_option
from catmodels.models.base import Model
from catmodels.observations.dataset import Dataset
from catmodels.observations.participants import count_values_per_key, find_participant_columns, is_participant_name
from catmodels.observations.source_table import Mask
from catmodels.observations.stimulus_encoding import number_combinations
from catmodels.observations.summary import compute_binomial_tail, count_correct_responses
from catmodels.observations.trial_order import check_trial_order
from catmodels.validation import Array, Indices

_TEST = r"(test(ing)?|transfer|generali[sz]ation|gen)"
TEST_VALUE = re.compile(
    rf"((pre|post|final)[ _-]?)?{_TEST}([ _-]?(phase|block|trials?|items?))?[ _-]?\d*|no[ _-]?feedback"
)
TEST_FLAG_NAME = re.compile(rf"(is[ _.]?)?{_TEST}([ _.]?(trial|item|phase))?")
FEEDBACK_FLAG_NAME = re.compile(r"((is|has|show|give)[ _.]?)?(feedback|fb)([ _.]?(given|shown|on|trial))?")
MAX_MARKER_COUNT = 50  # a column with more distinct values than this does not mark phases
FALSE_ALARM_RATE = 1e-4  # of the tests for contradictory runs and for feedback screens
PRIOR_KNOWLEDGE_LEVEL = 1e-3
PRIOR_KNOWLEDGE_GAIN = 0.4  # of the distance from chance to perfect accuracy
MAX_RANGE_RATIO = 3  # of the widest dimension to the narrowest, for a model that requires common units


class _MarkerColumn(NamedTuple):
    """A column that may mark phases or kinds of item."""

    name: str
    codes: Indices
    values: list[str]


def check_training_is_unambiguous(dataset: Dataset, models: Mapping[str, Model]) -> None:
    """Raise unless it is clear what feedback each participant had received, for the models that have a memory."""
    models = {name: model for name, model in models.items() if model.capabilities.has_memory}
    if not models or dataset.options.category is None:
        return
    if not dataset.options.participant:
        _check_participants(dataset, models)
    if dataset.training_items is not None:
        return
    if dataset.row_kind == "trials" and dataset.options.memory is None and not dataset.options.trial:
        check_trial_order(dataset)
    rows = dataset.relevant_rows
    feedback_rows = rows[dataset.feedback[rows] >= 0]
    scores_feedback = bool(dataset.is_scored[feedback_rows].any())
    markers = list(_find_marker_columns(dataset, rows))
    if not dataset.options.train_where:
        _check_test_labels(dataset, markers, feedback_rows)
        if dataset.row_kind == "trials":
            _check_feedback_flags(dataset, feedback_rows)
            _check_feedback_screens(dataset, rows)
        elif dataset.is_counted and dataset.options.where:
            _check_excluded_labels(dataset, feedback_rows)
    if dataset.row_kind == "trials" and dataset.options.memory is None and dataset.outcomes == dataset.categories:
        _check_old_items(dataset, markers, rows)
        if scores_feedback:
            _check_prior_knowledge(dataset, rows)
    if dataset.row_kind == "trials" and scores_feedback:
        check_learner_memory(dataset, models)


def check_learner_memory(dataset: Dataset, models: Mapping[str, Model]) -> None:
    """Raise if other models would use feedback that a learner, which is always sequential, does not."""
    learners = [name for name, model in models.items() if model.capabilities.is_learner]
    if learners and dataset.memory != "sequential":
        raise InputError(
            f"{learners[0]} predicts each trial from earlier trials, so {format_option('memory', dataset.memory)} does "
            f"not apply while trials with feedback are scored. Omit {format_option('memory')}, or score only the test "
            f"trials with {format_option('where')}."
        )


def _check_participants(dataset: Dataset, models: Mapping[str, Model]) -> None:
    """Raise if several participants would share one memory or one observer type."""
    table = dataset.get_source()
    rows = dataset.relevant_rows
    is_trials = dataset.row_kind == "trials"
    # A mixture assigns each participant one type, and a learner one state. The other models must distinguish
    # participants only if their memories differ.
    individual_models = [
        name
        for name, model in models.items()
        if (model.capabilities.mixture_weight_parameter and is_trials)
        or (model.capabilities.is_learner and dataset.has_trial_order)
    ]
    if not individual_models and dataset.training_items is not None:
        return
    columns = find_participant_columns(dataset)
    has_participant_column = bool(columns) or any(map(is_participant_name, dataset.participant_columns))
    candidates = dict(columns)
    if not has_participant_column and (is_trials or individual_models) and len(table.file_labels) > 1:
        candidates["file"] = table.file_index
    for column, codes in candidates.items():
        if _count_max_values(dataset.participant[rows], codes[rows]) <= 1:
            continue
        if individual_models or dataset.memory == "sequential" or not _has_equal_memories(dataset, rows, codes):
            raise InputError(
                f"{(individual_models or list(models))[0]} describes one participant at a time, but these rows differ "
                f"in {column}. Add {format_option('by', column)} for a fit to each, or "
                f"{format_option('participant', column)} for one fit to all."
            )
    if dataset.training_items is None and dataset.has_responses:
        if is_trials:
            _check_restarts(dataset, columns)
        if not (has_participant_column or "file" in map(make_comparison_key, dataset.by)):
            _check_contradictory_runs(dataset, rows[dataset.feedback[rows] >= 0])


def _has_equal_memories(dataset: Dataset, rows: Indices, participants: Indices) -> bool:
    """Return whether the `participants` who would share a memory all had the same items, in the same proportions."""
    rows = rows[dataset.feedback[rows] >= 0]
    columns = {
        "sequence": dataset.participant,
        "participant": participants,
        "stimulus": dataset.stimulus,
        "label": dataset.feedback,
        "frequency": dataset.frequency,
    }
    frame = pd.DataFrame({name: values[rows] for name, values in columns.items()})
    for _, sequence in frame.groupby("sequence"):
        counts = sequence.pivot_table("frequency", "participant", ["stimulus", "label"], "sum", fill_value=0).to_numpy()
        if not np.allclose(counts * counts[0].sum(), counts[0] * counts.sum(axis=1, keepdims=True)):
            return False
    return True


def _check_restarts(dataset: Dataset, participant_columns: Mapping[str, Indices]) -> None:
    """Raise if the option `by` would restart a participant's memory."""
    table = dataset.get_source()
    order = dataset.order
    by = {name: table.read_labels(name)[0][order] for name in dataset.by if make_comparison_key(name) != "block"}
    candidates = [(column, codes[order], name) for column, codes in participant_columns.items() for name in by]
    if not participant_columns and len(by) > 1:
        # Unless one column determines the group, any of them may identify participants.
        has_group_key = any(_count_max_values(codes, dataset.participant[order]) == 1 for codes in by.values())
        if not has_group_key:
            candidates = [(first, by[first], second) for first, second in combinations(by, 2)]
    for column, codes, name in candidates:
        if _count_max_values(codes, by[name]) > 1:
            raise InputError(
                f"The same {column} occurs under several values of {name}. If that is one participant whose memory "
                f"continues, add {format_option('participant', column)}. If the memory restarts, add "
                f"{format_option('participant', [column, name])}."
            )


def _count_max_values(keys: Indices, values: Indices) -> int:
    """Return the largest number of distinct values that occur with one key."""
    return int(count_values_per_key(keys, values).max(initial=0))


def _check_contradictory_runs(dataset: Dataset, rows: Indices) -> None:
    """Raise if a run of rows gives stimuli other labels than they mostly have, for longer than chance allows.

    Under probabilistic feedback a row has a minority label with probability 1 - 1 / categories at most.
    """
    if dataset.is_counted and dataset.options.frequency is not None:
        return  # frequencies are how counts state probabilistic feedback
    stimuli = number_combinations([dataset.participant[rows], dataset.stimulus[rows]], len(rows))[0]
    items, first_rows = number_combinations([stimuli, dataset.feedback[rows]], len(rows))
    if len(first_rows) == stimuli.max(initial=-1) + 1:
        return
    item_counts = np.bincount(items)
    stimulus_counts = np.bincount(stimuli)
    ranking = np.lexsort((first_rows, -item_counts, stimuli[first_rows]))
    majority_items = ranking[np.unique(stimuli[first_rows][ranking], return_index=True)[1]]
    # A stimulus that always has one label, over several presentations, says nothing about the runs.
    is_informative = (item_counts[majority_items] < stimulus_counts) | (stimulus_counts < 4)
    is_kept = is_informative[stimuli]
    is_minority = (items != majority_items[stimuli])[is_kept]
    rows = rows[is_kept]
    edges = np.flatnonzero(np.diff(is_minority, prepend=False, append=False))
    lengths = edges[1::2] - edges[::2]
    minority_chance = 1 - 1 / len(np.unique(dataset.feedback[rows]))
    limit = 4 if dataset.is_counted else np.log(FALSE_ALARM_RATE / len(rows)) / np.log(minority_chance)
    if lengths.max() >= limit:
        if dataset.is_counted and dataset.options.where and not dataset.options.train_where:
            _check_excluded_labels(dataset, rows)
        location = dataset.get_source().locate_row(rows[edges[2 * lengths.argmax()]])
        raise InputError(
            f"{location}: from here, {lengths.max():,} rows give stimuli other labels than they have elsewhere, as "
            "those of another participant or condition would. Name the column that distinguishes them with "
            f"{format_option('participant')} or {format_option('by')}. If it is one participant whose labels were "
            f"reversed, use {format_option('participant', 'file')}."
        )


def _find_marker_columns(dataset: Dataset, rows: Indices) -> Iterator[_MarkerColumn]:
    """Yield the columns that have no other role and few distinct values."""
    table = dataset.get_source()
    options = dataset.options
    roles = set(map(make_comparison_key, (*options.dims, options.category, options.response, *options.participant)))
    joined = table.joined_table.list_columns() if table.joined_table else []
    for name in dict.fromkeys([*table.list_columns(), *joined]):
        if make_comparison_key(name) in roles or is_participant_name(name):
            continue
        cells = table.get_cells(name)
        if pd.api.types.is_numeric_dtype(cells) and not TEST_FLAG_NAME.fullmatch(make_comparison_key(name)):
            continue
        sample = cells.iloc[rows[:: len(rows) // 1000 + 1]]
        if len(factorize_cells(sample)[1]) <= MAX_MARKER_COUNT:
            yield _MarkerColumn(name, *parse_labels(cells))


def _select_marked_rows(codes: Indices, values: list[str], marker_values: list[str]) -> Mask:
    return np.asarray(np.isin([*values, ""], marker_values)[codes])


def _number_items(dataset: Dataset, rows: Indices) -> Indices:
    """Return a number for each combination of stimulus and feedback in the labelled `rows`."""
    return dataset.stimulus[rows] * len(dataset.categories) + dataset.feedback[rows]


def _check_test_labels(dataset: Dataset, markers: list[_MarkerColumn], rows: Indices) -> None:
    """Raise if some of the labelled `rows` are marked as a test."""
    for name, codes, values in markers:
        keys = [value.casefold() for value in values]
        marker_values = [value for value, key in zip(values, keys, strict=True) if TEST_VALUE.fullmatch(key)]
        if TEST_FLAG_NAME.fullmatch(make_comparison_key(name)):
            marker_values += [value for value, key in zip(values, keys, strict=True) if key in ("1", "true", "yes")]
        if "old" in keys and "new" in keys and dataset.outcomes == dataset.categories:
            # A status belongs to the stimulus. A participant's old-new judgment varies for one stimulus.
            stimuli = number_combinations([dataset.participant[rows], dataset.stimulus[rows]], len(rows))[0]
            if _count_max_values(stimuli, codes[rows]) == 1:
                marker_values.append(values[keys.index("new")])
        if not marker_values:
            continue
        is_marked = _select_marked_rows(codes[rows], values, marker_values)
        if not is_marked.any():
            continue
        if dataset.memory != "sequential":
            # If the order has no effect, such labels matter only if they add items to those of the training.
            items = _number_items(dataset, rows)
            if is_marked.all() or (dataset.is_counted and np.isin(items[is_marked], items[~is_marked]).all()):
                continue
        raise _create_test_label_error(dataset, _MarkerColumn(name, codes[rows], values), is_marked)


def _create_test_label_error(dataset: Dataset, marker: _MarkerColumn, is_marked: Mask) -> InputError:
    def format_filter(codes: Indices) -> str:
        values = [marker.values[code] for code in np.unique(codes[codes >= 0])]
        return format_option("train_where", {marker.name: values[0] if len(values) == 1 else values})

    first_value = marker.values[marker.codes.item(int(is_marked.argmax()))]
    training_codes = marker.codes[~is_marked]
    example = f", as in {format_filter(training_codes)}" if (training_codes >= 0).any() else ""
    message = (
        f"{is_marked.sum():,} rows with {marker.name}={first_value} have a label in {dataset.options.category}, and "
        f"would be learned as feedback. Say which rows gave feedback with {format_option('train_where')}{example}. "
        f"If these did too, use {format_filter(marker.codes)}."
    )
    if is_marked.all():
        message += (
            f" If the file lacks the training, use {format_option('memory', 'final')} or {format_option('design')}."
        )
    return InputError(message)


def _check_feedback_flags(dataset: Dataset, rows: Indices) -> None:
    """Raise if a column says that some of the labelled `rows` gave no feedback."""
    table = dataset.get_source()
    for name in table.list_columns():
        key = make_comparison_key(name)
        if not FEEDBACK_FLAG_NAME.fullmatch(key) or key == make_comparison_key(dataset.options.category):
            continue
        codes, values = parse_labels(table.get_cells(name))
        false_values = [value for value in values if value.casefold() in ("0", "false", "no", "off")]
        marked_rows = rows.compress(_select_marked_rows(codes[rows], values, false_values))
        # Such a column can also record the feedback itself, and is then false on errors only.
        correct, total = (counts.sum() for counts in count_correct_responses(dataset, marked_rows))
        if len(values) == 2 and len(false_values) == 1 and correct > total / 4:
            true_value = values[1 - values.index(false_values[0])]
            raise InputError(
                f"{len(marked_rows):,} rows with {name}={false_values[0]} have a label in {dataset.options.category}, "
                "and would be learned as feedback. Say which rows gave feedback, as in "
                f"{format_option('train_where', {name: true_value})}."
            )


def _check_feedback_screens(dataset: Dataset, rows: Indices) -> None:
    """Raise if unanswered rows repeat the stimulus and label of an adjacent trial more often than chance allows."""
    items = np.where(dataset.feedback[rows] >= 0, _number_items(dataset, rows), -1)
    is_candidate = ~dataset.is_answered[rows] & (items >= 0)
    if not is_candidate.any():
        return
    is_pair = (np.diff(items) == 0) & (np.diff(dataset.participant[rows]) == 0)
    follows = np.append(False, is_pair & dataset.is_answered[rows[:-1]])
    precedes = np.append(is_pair & dataset.is_answered[rows[1:]], False)
    # Repeats among the answered trials give the chance, which is high where stimuli are presented in runs.
    answered = items[dataset.is_answered[rows]]
    chance = ((np.diff(answered) == 0).sum() + 1) / (len(answered) + 1)
    for is_repeat in (is_candidate & follows, is_candidate & precedes):
        repeat_count, candidate_count = (np.array([mask.sum()], float) for mask in (is_repeat, is_candidate))
        if (
            repeat_count[0] > max(candidate_count[0] / 4, 2)
            and compute_binomial_tail(repeat_count, candidate_count, chance)[0] < FALSE_ALARM_RATE
        ):
            raise InputError(
                f"{dataset.get_source().locate_row(rows[is_repeat.argmax()])}: this and {repeat_count[0] - 1:,.0f} "
                "more unanswered rows repeat the stimulus and label of the adjacent trial, as a feedback screen does, "
                "so each trial would be learned twice. Choose one row for each trial with "
                f"{format_option('train_where', {'COL': 'VALUE'})}."
            )


def _check_excluded_labels(dataset: Dataset, rows: Indices) -> None:
    """Raise if labelled rows of counts outside `where` contradict those inside it."""
    stimuli = number_combinations([dataset.participant[rows], dataset.stimulus[rows]], len(rows))[0]
    items = stimuli * len(dataset.categories) + dataset.feedback[rows]
    is_scored = dataset.is_scored[rows]
    relabeled_stimuli = np.setdiff1d(items[~is_scored], items[is_scored]) // len(dataset.categories)
    if np.isin(relabeled_stimuli, stimuli[is_scored]).any():
        raise InputError(
            f"Rows that {format_option('where')} excludes give the same stimuli other labels, and would be learned "
            f"too. Choose the rows to learn with {format_option('train_where')}, or fit each condition with "
            f"{format_option('by')}."
        )


def _format_missing_training_hint() -> str:
    return (
        f"If the file lacks the training, use {format_option('memory', 'final')}, or give a table of the training "
        f"items with {format_option('design')}. If these rows are the training, use "
        f"{format_option('memory', 'sequential')}."
    )


def _check_old_items(dataset: Dataset, markers: list[_MarkerColumn], rows: Indices) -> None:
    """Raise if the only rows with feedback are old items, mixed among the new items of a test."""
    rows = dataset.order[np.isin(dataset.participant[dataset.order], dataset.participant[rows])]
    is_feedback = dataset.feedback[rows] >= 0
    # True if feedback follows a trial without it, within one participant.
    is_interleaved = (is_feedback[1:] & ~is_feedback[:-1] & (np.diff(dataset.participant[rows]) == 0)).any()
    for name, codes, values in markers if is_interleaved else ():
        marker_values = [value for value in values if value.casefold() == "old"]
        if marker_values and _select_marked_rows(codes[rows[is_feedback]], values, marker_values).all():
            raise InputError(
                f"Every row with feedback has {name}={marker_values[0]}, as the old items of a test do. "
                f"{_format_missing_training_hint()}"
            )


def _check_prior_knowledge(dataset: Dataset, rows: Indices) -> None:
    """Raise if responses are accurate on the trials whose category has not yet been given as feedback."""
    if make_comparison_key(dataset.options.category) == make_comparison_key(dataset.options.response):
        return
    rows = rows[dataset.label[rows] >= 0]
    pairs, first_rows = number_combinations([dataset.participant[rows], dataset.label[rows]], len(rows))
    is_feedback = dataset.feedback[rows] >= 0
    first_feedback = np.full(len(first_rows), dataset.row_count)
    np.minimum.at(first_feedback, pairs[is_feedback], dataset.trial_index[rows[is_feedback]])
    rows_before_feedback = rows[dataset.trial_index[rows] <= first_feedback[pairs]]
    correct, total = (counts.sum(keepdims=True) for counts in count_correct_responses(dataset, rows_before_feedback))
    chance = 1 / max(_count_max_values(dataset.participant[rows], dataset.label[rows]), 2)
    is_accurate = correct[0] > total[0] * (chance + PRIOR_KNOWLEDGE_GAIN * (1 - chance))
    if is_accurate and compute_binomial_tail(correct, total, chance)[0] < PRIOR_KNOWLEDGE_LEVEL:
        raise InputError(
            f"{correct[0]:,.0f} of {total[0]:,.0f} responses are correct before any feedback on their category. "
            f"{_format_missing_training_hint()}"
        )


def check_coordinates_are_unambiguous(dataset: Dataset, models: Mapping[str, Model]) -> None:
    """Raise if the units or the orientation of the dimensions would decide a fit."""
    _check_units(dataset, [name for name, model in models.items() if model.capabilities.requires_common_units])
    _check_axes(dataset, [name for name, model in models.items() if model.depends_on_axes])


def _check_units(dataset: Dataset, affected_models: list[str]) -> None:
    if not affected_models or dataset.options.dimension_scaling is not None:
        return
    stimuli = np.flatnonzero(np.bincount(dataset.stimulus[dataset.relevant_rows] + 1)[1:])
    points = dataset.points[stimuli]
    if dataset.training_items is not None:
        points = np.vstack([points, dataset.training_items.points])
    if not len(points):  # there are no responses, which the fit reports
        return
    ranges = np.ptp(points, axis=0)
    widest = int(ranges.argmax())
    narrowest = int(np.where(ranges > 0, ranges, np.inf).argmin())
    if ranges[widest] > MAX_RANGE_RATIO * ranges[narrowest] * (1 + 1e-9) > 0:
        names = dataset.encoding.dimension_names
        raise InputError(
            f"{names[widest]} spans {ranges[widest]:.4g} and {names[narrowest]} {ranges[narrowest]:.4g}, but "
            f"{affected_models[0]} needs one unit on all dimensions. Use {format_option('dimension_scaling', 'range')} "
            f"if their units differ, or {format_option('dimension_scaling', 'none')} if they are coordinates in one "
            "psychological space."
        )


def _check_axes(dataset: Dataset, affected_models: list[str]) -> None:
    if affected_models and dataset.options.axes is None and any(map(_has_principal_axes, _list_point_sets(dataset))):
        raise InputError(
            f"The coordinates in {format_value_list(dataset.encoding.dimension_names)} are principal axes, as "
            f"Euclidean scaling gives them. Their orientation is arbitrary, but {affected_models[0]} depends on it. "
            f"Run mds with {format_option('target')} to rotate them, or with {format_option('metric', 'cityblock')}. "
            f"If these axes are the psychological dimensions, add {format_option('axes', 'meaningful')}."
        )


def _list_point_sets(dataset: Dataset) -> Iterator[Array]:
    """Yield the stimuli, and the whole of any joined table, which may hold more of a scaling solution."""
    yield dataset.points
    joined = dataset.get_source().joined_table
    dims = dataset.options.dims
    if joined and len(joined) > len(dataset.points) and all(map(joined.has_column, dims)):
        columns = np.column_stack([joined.read_numbers(name)[0] for name in dims])
        if not np.isnan(columns).any():
            yield columns


def _has_principal_axes(points: Array) -> bool:
    """Return whether the points are exactly centred and uncorrelated, though not by the symmetry of a design."""
    point_count, dimension_count = points.shape
    lengths = np.linalg.norm(points, axis=0)
    if dimension_count < 2 or point_count < dimension_count + 2 or not lengths.all():
        return False
    normalized = points / lengths
    is_centered = np.abs(normalized.sum(axis=0)).max() <= 1e-6
    is_orthogonal = np.abs(normalized.T @ normalized - np.eye(dimension_count)).max() <= 1e-6
    if not (is_centered and is_orthogonal):
        return False
    # A symmetric design repeats absolute values.
    return all(len(np.unique(np.abs(column).round(7))) > 0.75 * point_count for column in normalized.T)

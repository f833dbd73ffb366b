"""Reading the names of the categories, and the responses as trials, counts or proportions."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from catmodels.exceptions import InputError
from catmodels.io.cell_parsing import format_value_list, make_comparison_key, normalize_cell
from catmodels.messages import format_option
from catmodels.observations.source_table import MAX_AMOUNT, Mask, SourceTable
from catmodels.validation import Array, Indices

MAX_CATEGORIES = 1000
# A label with a larger proportion than the first, and a smaller one of the responses than the second, is suspect.
FREQUENT_LABEL_PROPORTION = 0.05
RARE_RESPONSE_PROPORTION = 0.01
MIN_ROUNDED_PROPORTION = 0.8  # of the values that must be rounded counts, for all to be read as such
CLEAR_AGREEMENT_Z = 3  # by how many standard errors a pairing of responses and labels must exceed their sorted order


class LabelColumn(NamedTuple):
    """Each row's index in `names`, or -1."""

    codes: Indices
    names: Sequence[str]

    def find_indices(self, targets: Sequence[str]) -> Indices:
        """Return the codes as indices in `targets`: -1 stays missing, and -2 is a name that is not in it."""
        indices = {make_comparison_key(name): index for index, name in enumerate(targets)}
        return np.array([*(indices.get(name.casefold(), -2) for name in self.names), -1], np.intp)[self.codes]

    def select_rows(self, rows: Mask) -> LabelColumn:
        """Return the column with every other row missing, and with only the names that remain in use."""
        codes = np.where(rows, self.codes, -1)
        used = np.flatnonzero(np.bincount(codes + 1, minlength=1)[1:])
        new_codes = np.full(len(self.names) + 1, -1)
        new_codes[used] = np.arange(len(used))
        return LabelColumn(new_codes[codes], [self.names[code] for code in used.tolist()])

    def compute_proportions(self) -> dict[str, float]:
        """Return each casefolded name's proportion of the rows that are not missing."""
        counts = np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]
        return dict(zip(map(str.casefold, self.names), counts / max(int(counts.sum()), 1), strict=True))


def read_label_column(table: SourceTable, name: str) -> LabelColumn:
    return LabelColumn(*table.read_labels(name, "labels"))


def find_category_names(table: SourceTable, labels: LabelColumn | None, has_stimulus: Mask) -> list[str]:
    """Return the categories. `labels` are those of the feedback; an invalid response never becomes a category."""
    options = table.options
    named_categories = [normalize_cell(name) for name in options.counts or options.proportion]
    responses = read_label_column(table, options.response).select_rows(has_stimulus) if options.response else None
    if options.categories or options.counts or (named_categories and not labels):
        names = [normalize_cell(name) for name in options.categories] or named_categories
    elif labels:
        names = list(labels.names)
        if responses and responses.names:
            _check_labels_are_answered(table, labels, responses)
    elif len(names := list(responses.names) if responses else []) != 2 and options.response_forms:
        raise InputError(
            f"The responses are {format_value_list(names) or 'not named'}. Say which of them are categories, "
            f"with the column of labels ({format_option('category')}) or by name "
            f"({format_option('categories', ['A', 'B'])})."
        )
    if len(names) == 1 and options.proportion:
        names.append(f"not {names[0]}")
    names = names or ["A", "B"]
    if not 2 <= len(names) <= MAX_CATEGORIES:
        raise InputError(f"There must be 2 to {MAX_CATEGORIES:,} categories, but they are {format_value_list(names)}.")
    return names


def _check_labels_are_answered(table: SourceTable, labels: LabelColumn, responses: LabelColumn) -> None:
    """Raise if a label more likely marks transfer items, or is spelled another way among the responses."""
    label_proportions = labels.compute_proportions()
    response_proportions = responses.compute_proportions()
    unanswered = [name for name in labels.names if name.casefold() not in response_proportions]
    invalid = [name for name in responses.names if name.casefold() not in label_proportions]
    rare = [
        name
        for name in labels.names
        if label_proportions[name.casefold()] > FREQUENT_LABEL_PROPORTION
        and response_proportions.get(name.casefold(), 0) < RARE_RESPONSE_PROPORTION
        and len(labels.names) > 2
    ]
    is_one_response = len(responses.names) == 1 and not invalid  # a participant may always give the same response
    if is_one_response or not (unanswered or rare):
        return
    message = (
        f"The labels are {format_value_list(labels.names)}, and the responses in {table.options.response} are "
        f"{format_value_list(responses.names)}."
    )
    if len(unanswered) == len(labels.names):
        raise InputError(f"{message} They share no name. {_format_map_hint(table, labels, responses)}")
    suspect = (unanswered or rare)[0]
    if count := round(response_proportions.get(suspect.casefold(), 0) * (responses.codes >= 0).sum()):
        message += f" Only {count:,} of the responses {'is' if count == 1 else 'are'} {suspect}."
    else:
        message += f" Nobody answered {suspect}."
    if invalid and unanswered:
        message += f" {_format_map_hint(table, labels, responses)}"
    raise InputError(
        f"{message} If {suspect} marks transfer items, use {format_option('map', {suspect: ''})} to remove it. "
        f"If it is a category, list all the categories with {format_option('categories')}."
    )


def _format_map_hint(table: SourceTable, labels: LabelColumn, responses: LabelColumn) -> str:
    """Return the advice to map the most frequent responses to the labels.

    They are paired in sorted order, unless another pairing gives a clearly higher accuracy.
    """
    label_count = len(labels.names)
    frequencies = np.bincount(responses.codes + 1, minlength=len(responses.names) + 1)[1:]
    frequent_codes = np.sort(np.argsort(-frequencies, kind="stable")[:label_count])
    confusions = np.zeros((len(responses.names) + 1, label_count + 1))  # the last row and column are for missing cells
    if len(labels.codes) == len(responses.codes):
        np.add.at(confusions, (responses.codes, labels.codes), 1)
    confusions = confusions[frequent_codes, :-1]
    total = confusions.sum()
    targets = np.arange(len(frequent_codes))
    correct_count = confusions.trace()
    best_rows, best_targets = linear_sum_assignment(confusions, maximize=True)
    best_correct_count = confusions[best_rows, best_targets].sum()
    if best_correct_count - correct_count > CLEAR_AGREEMENT_Z * np.sqrt(total):
        targets, correct_count = best_targets, best_correct_count
    pairs = zip(frequent_codes.tolist(), targets.tolist(), strict=True)
    renames = {responses.names[code]: labels.names[target] for code, target in pairs}
    renames = {old: new for old, new in renames.items() if old.casefold() != new.casefold()}
    if not renames or len(frequent_codes) < label_count:
        return (
            f"If the responses are coded differently, rename each with {format_option('map', {'RESPONSE': 'LABEL'})}."
        )
    if set(map(str.casefold, renames)) & set(map(str.casefold, labels.names)):  # the labels must not be renamed too
        renames = {f"{table.options.response}:{old}": new for old, new in renames.items()}
    accuracy = f" (which makes {correct_count / total:.0%} of them correct)" if total else ""
    return f"If the responses are coded differently, rename them, as in {format_option('map', renames)}{accuracy}."


def read_trial_responses(table: SourceTable, outcomes: Sequence[str], labels: LabelColumn | None) -> Indices:
    """Return each row's response as an index in `outcomes`, or a negative number."""
    column = read_label_column(table, table.options.response or "")
    responses = column.find_indices(outcomes)
    if column.names and not (responses >= 0).any():
        codes = labels.find_indices(outcomes).clip(-1) if labels else responses[:0]
        _check_labels_are_answered(table, LabelColumn(codes, outcomes), column)
    return responses


def describe_invalid_responses(table: SourceTable, rows: Mask) -> str:
    """Return the distinct responses in `rows` with their counts, the most frequent first."""
    codes, names = read_label_column(table, table.options.response or table.options.accuracy_column or "")
    return format_value_list(
        f"{format_value_list([names[code]])[:25] if code >= 0 else 'missing'} ({count:,})"
        for code, count in Counter(codes[rows].tolist()).most_common()
    )


def read_trial_accuracy(table: SourceTable) -> Array | None:
    """Return 1 for each correct trial, 0 for an error and NaN for neither; or None if the rows are not trials."""
    options = table.options
    if options.accuracy_column is None:
        return None
    values, is_text = table.read_numbers(options.accuracy_column)
    if is_text.any():
        booleans = LabelColumn(*table.read_labels(options.accuracy_column)).find_indices(["false", "true"])
        values = np.where(booleans >= 0, booleans, values)
        is_text = is_text & (booleans < 0)
    is_answered = ~np.isnan(values)
    totals = table.read_amounts(1 if options.n is None else options.n, is_answered)
    is_not_trial = is_text | (is_answered & ((totals != 1) | ((values != 0) & (values != 1))))
    if options.n is None:
        removal = format_option("map", {f"{options.accuracy_column}:CODE": ""})
        reason = (
            "is not 0 or 1, as a trial's accuracy is; for proportions, give their number of responses with "
            f"{format_option('n')}, and for a code that means no response, use {removal} to remove it"
        )
        table.raise_if_invalid(is_not_trial, options.accuracy_column, reason)
    elif is_not_trial.any() or (options.design is None and (options.frequency is not None or options.blocks)):
        return None
    return 1 - values if options.error else values


def read_counts(table: SourceTable, names: Sequence[str], scored: Mask) -> Array:
    """Return counts of shape (row_count, outcome_count), with NaN in a row that has none.

    The outcomes are the `names` or, for accuracy, correct responses and errors.
    """
    options = table.options
    columns = options.counts or options.proportion
    indices = LabelColumn(np.arange(len(columns)), [normalize_cell(name) for name in columns]).find_indices(names)
    if (indices < 0).any():
        unknown = list(columns)[indices.argmin()]
        raise InputError(
            f"{unknown} is not one of the categories, {format_value_list(names)}; "
            f"rename a label with {format_option('map')}."
        )
    if len(set(indices)) < len(names) - bool(options.proportion) and columns:
        raise InputError(f"Give a column for each of the categories, {format_value_list(names)}.")
    sources = list(columns.values()) or [options.accuracy_column or ""]
    maximum = MAX_AMOUNT if options.counts else 1
    values = np.column_stack([table.read_amounts(name, scored, maximum) for name in sources])
    is_blank = np.isnan(values)
    for name, is_missing in zip(sources, is_blank.T, strict=True):
        reason = "is missing beside other counts; write 0 for none"
        table.raise_if_invalid(is_missing & scored & ~is_blank.all(axis=1), name, reason)
    counts = np.zeros((len(table), len(names) if columns else 2))
    indices = indices if columns else np.array([int(bool(options.error))])
    if options.counts:
        counts[:, indices] = values
        return counts
    if options.n is None:
        raise InputError(f"A learning curve needs {format_option('n')}, the number of responses in each proportion.")
    totals = table.read_amounts(options.n, scored)
    is_given = scored & ~is_blank[:, 0]
    if isinstance(options.n, str):
        table.raise_if_invalid(np.isnan(totals) & is_given, options.n, "leaves a proportion without its number")
    rounding_error = _find_rounding_error(values[is_given])
    excess = values.sum(axis=1) - 1
    is_complete = len(indices) == counts.shape[1]
    is_inconsistent = (np.abs(excess) if is_complete else excess) > min(rounding_error * len(indices), 0.05) + 1e-9
    table.raise_if_invalid(is_inconsistent & scored, sources[-1], "and the row's other proportions do not sum to 1")
    products = values * totals[:, None]
    # Proportions that are rounded counts are converted back to those counts, even if a few are misprinted.
    is_near = np.abs(products - products.round()) <= rounding_error * totals[:, None] + 1e-9
    is_rounded = is_near[is_given].sum() >= MIN_ROUNDED_PROPORTION * is_near[is_given].size
    counts[:, indices] = products.round() if is_rounded else products
    if not is_complete:
        counts[:, np.setdiff1d(range(counts.shape[1]), indices)[0]] = np.maximum(totals - counts.sum(axis=1), 0)
    return counts


def _find_rounding_error(values: Array) -> float:
    """Return the largest error that rounding to their last decimal can have caused in `values`."""
    exact_digit_counts = (
        count for count in range(2, 9) if np.allclose(values, values.round(count), rtol=0, atol=1e-12)
    )
    return 0.5 * 10.0 ** -next(exact_digit_counts, 9)

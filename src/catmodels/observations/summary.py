"""The summary of how the data were read, which every fit reports."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import betainc

from catmodels.io.cell_parsing import format_value_list, parse_labels
from catmodels.observations.dataset import Dataset
from catmodels.observations.participants import count_values_per_key, find_participant_columns
from catmodels.observations.stimulus_encoding import number_combinations
from catmodels.validation import Array, Indices

SIGNIFICANCE_LEVEL = 0.05  # one-sided, and divided by the number of participants
MEMORY_DESCRIPTIONS = {
    "sequential": "each trial is predicted from the feedback on earlier trials",
    "final": "every row is predicted from all the feedback",
    "leave-one-out": "every row is predicted from all the feedback on other stimuli",
    "none": "no model uses the feedback",
}


@dataclass(frozen=True, kw_only=True)
class DataSummary:
    """How a fit interpreted the table. `str` gives the lines that the fit logs."""

    row_kind: str
    participant_count: int | None  # None for counts that are pooled over participants
    participant_columns: list[str]
    scored_count: int  # rows with a response
    response_count: float
    feedback_count: int  # rows, or training items if the option `design` is given
    categories: list[str]
    dimensions: list[str]
    memory: str
    below_chance: list[str]  # participants or groups, with their accuracy

    def __str__(self) -> str:
        columns = f" (by {', '.join(self.participant_columns)})" if self.participant_columns else ""
        participants = "pooled" if self.participant_count is None else f"{self.participant_count:,}{columns}"
        if self.row_kind == "trials":
            rows = f"Trials scored: {self.scored_count:,}. Trials with feedback: {self.feedback_count:,}."
        else:
            rows = f"Rows scored: {self.scored_count:,}, with {self.response_count:,.0f} responses."
            rows += f" Items with feedback: {self.feedback_count:,}."
        lines = [
            f"Participants: {participants}. {rows}",
            f"Categories: {format_value_list(self.categories)}. Dimensions: {format_value_list(self.dimensions)}.",
            f"Memory: {self.memory} ({MEMORY_DESCRIPTIONS[self.memory]}).",
        ]
        return "\n".join([*lines, *self.list_warnings()])

    def list_warnings(self) -> list[str]:
        if not self.below_chance:
            return []
        return [
            f"Significantly below chance: {'; '.join(self.below_chance)}. Check that the responses are not reversed."
        ]


def summarize_dataset(dataset: Dataset, has_memory: bool) -> DataSummary:
    """Return the summary. `has_memory` says whether any of the models uses the feedback."""
    table = dataset.get_source()
    items = dataset.training_items
    columns = {name: table.read_labels(name) for name in dataset.participant_columns}
    if dataset.row_kind == "trials" and not dataset.options.participant:
        # A model without a memory may pool several participants.
        for name, codes in find_participant_columns(dataset).items():
            if count_values_per_key(dataset.participant, codes).max(initial=0) > 1:
                columns[name] = parse_labels(table.get_cells(name))
    rows = np.flatnonzero(dataset.is_scored & dataset.is_answered)
    units, first_rows = number_combinations([codes[rows] for codes, _ in columns.values()], len(rows))
    accuracies = _find_low_accuracies(dataset, rows, units)
    below_chance = []
    for unit in np.flatnonzero(~np.isnan(accuracies)).tolist():
        row = rows.item(first_rows.item(unit))
        keys = (f"{name} {[*names, ''][codes.item(row)]}" for name, (codes, names) in columns.items())
        below_chance.append(f"{', '.join(keys) or 'the whole table'} ({accuracies[unit]:.0%} correct)")
    participant_columns = dataset.options.participant or list(columns)
    participants = number_combinations([columns[name][0][rows] for name in participant_columns], len(rows))[1]
    feedback = dataset.feedback[dataset.relevant_rows] if items is None else items.label
    return DataSummary(
        row_kind=dataset.row_kind,
        participant_count=len(participants) if dataset.is_individual else None,
        participant_columns=list(participant_columns),
        scored_count=len(rows),
        response_count=float(len(rows) if dataset.counts is None else dataset.counts[rows].sum()),
        feedback_count=int((feedback >= 0).sum()),
        categories=list(dataset.outcomes),
        dimensions=list(dataset.encoding.levels),
        memory=dataset.memory if has_memory else "none",
        below_chance=below_chance,
    )


def count_correct_responses(dataset: Dataset, rows: Indices) -> tuple[Array, Array]:
    """Return the numbers of correct responses and of all responses in these rows, or 0 for a row without a label."""
    labels = dataset.label[rows]
    is_labeled = (labels >= 0) & (dataset.outcomes == dataset.categories) & dataset.is_answered[rows]
    if dataset.counts is None:
        return 1.0 * (is_labeled & (dataset.response[rows] == labels)), 1.0 * is_labeled
    correct = dataset.counts[rows, 0 if dataset.is_graded else labels * is_labeled]
    return correct * is_labeled, dataset.counts[rows].sum(axis=1) * is_labeled


def compute_binomial_tail(successes: Array, trials: Array, chance: Array | float) -> Array:
    """Return P(X >= successes), or 1 unless `successes` is over one standard deviation above the mean."""
    is_high = successes - trials * chance > np.sqrt(trials * chance * (1 - np.asarray(chance)))
    return np.where(is_high, betainc(successes, trials - successes + 1, chance), 1) if is_high.any() else 1.0 - is_high


def _find_low_accuracies(dataset: Dataset, rows: Indices, units: Indices) -> Array:
    """Return the accuracy of each unit, a participant or group, if it is significantly below chance, or else NaN."""
    correct, totals = (np.bincount(units, counts) for counts in count_correct_responses(dataset, rows))
    label_counts = np.full(len(totals), 2)
    distinct_label_counts = count_values_per_key(units, dataset.label[rows])
    label_counts[: len(distinct_label_counts)] = np.maximum(distinct_label_counts, 2)
    p_values = compute_binomial_tail(totals - correct, totals, 1 - 1 / label_counts)
    return np.where(p_values < SIGNIFICANCE_LEVEL / max(len(totals), 1), correct / np.maximum(totals, 1e-300), np.nan)

"""Detection of the columns that identify participants."""

import re

import numpy as np

from catmodels.io.cell_parsing import make_comparison_key, parse_labels
from catmodels.observations.dataset import Dataset
from catmodels.observations.source_table import SourceTable
from catmodels.observations.stimulus_encoding import number_combinations
from catmodels.validation import Indices

PARTICIPANT_NAME = re.compile(
    r"(participant|subject|subj|sbj|sub|person|observer|respondent|individual|patient|child|animal|user|ppt|ppn|pp|vp"
    r"|worker|prolific|sona|mturk)s?([ _.-](private|public))?[ _.-]?(p?id|nr|no|num|number|code|name|idx|index)?"
    r"|[psu]?id|subno|snum|s|run_id"
)


def is_participant_name(name: str) -> bool:
    return PARTICIPANT_NAME.fullmatch(make_comparison_key(name)) is not None


def count_values_per_key(keys: Indices, values: Indices) -> Indices:
    """Return the number of distinct values, other than -1, that occur with each key."""
    is_present = (keys >= 0) & (values >= 0)
    keys, values = keys[is_present], values[is_present]
    return np.bincount(keys[number_combinations([keys, values], len(keys))[1]])


def is_participant_column(table: SourceTable, name: str, stimulus: Indices) -> bool:
    """Return whether a column is named like a participant's, has no other role, and does not number rows or stimuli.

    `stimulus` holds each row's stimulus, or -1.
    """
    options = table.options
    roles = map(make_comparison_key, (*options.dims, *options.trial, options.category, options.response))
    if not is_participant_name(name) or make_comparison_key(name) in roles:
        return False
    stimulus_counts = count_values_per_key(parse_labels(table.get_cells(name))[0], stimulus)
    return bool(stimulus_counts.sum() >= 2 * np.count_nonzero(stimulus_counts) > 0)


def find_participant_columns(dataset: Dataset) -> dict[str, Indices]:
    """Return each row's code in the columns that identify participants."""
    table = dataset.get_source()
    names = (name for name in table.list_columns() if is_participant_column(table, name, dataset.stimulus))
    return {name: parse_labels(table.get_cells(name))[0] for name in names}

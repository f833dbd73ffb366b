"""Checks that the order of a table's rows is the order of its trials."""

import re

import pandas as pd

from catmodels.exceptions import InputError
from catmodels.io.cell_parsing import make_comparison_key
from catmodels.messages import format_option
from catmodels.observations.dataset import Dataset

TRIAL_NUMBER_NAME = re.compile(r"trial[ _.-]?(n|nr|no|num|number|index|idx|count)?")


def check_trial_order(dataset: Dataset) -> None:
    """Raise if a column of trial numbers, or the order of a participant's files, contradicts the order of the rows."""
    table = dataset.get_source()
    order = dataset.order
    row_order_hint = f"If the rows are in the order of the trials, add {format_option('memory', 'sequential')}."
    participants = dataset.participant[order]
    for name in table.list_columns():
        if not TRIAL_NUMBER_NAME.fullmatch(make_comparison_key(name)):
            continue
        numbers = table.read_numbers(name)[0]
        trials = pd.DataFrame({"participant": participants, "number": numbers[order]}, index=order).dropna()
        is_decreasing = trials.groupby("participant").number.diff() < 0
        # Numbers that repeat restart in each block or session, and do not determine an order.
        if is_decreasing.any() and not trials.duplicated().any():
            location = table.locate_row(trials.index[int(is_decreasing.argmax())])
            raise InputError(
                f"{location}: {name} decreases, so the rows seem to be out of order. "
                f"Add {format_option('trial', name)} to sort them. {row_order_hint}"
            )
    if len(table.file_labels) == 1:
        return
    for rows in dataset.sequences:
        is_feedback = dataset.feedback[rows] >= 0
        files = table.file_index[rows]
        if is_feedback.any() and files[is_feedback.argmax()] != files[0]:
            raise InputError(
                f"{table.locate_row(rows.item(0))}: this file has no feedback, and is read before the same "
                "participant's training. Name the files in the order of the trials, or give a column of trial numbers "
                f"with {format_option('trial')}. {row_order_hint}"
            )

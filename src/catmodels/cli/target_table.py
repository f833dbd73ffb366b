"""Read the table that `catmodels mds --target` names."""

from pathlib import Path

import numpy as np
import pandas as pd

from catmodels.exceptions import InputError
from catmodels.io.cell_parsing import (
    CellError,
    DecimalMark,
    format_value_list,
    make_comparison_key,
    normalize_cell,
    parse_numbers,
)
from catmodels.io.table_reader import create_missing_column_error, find_column, read_cells
from catmodels.validation import Array


def read_target(
    path: Path, stimuli: list[str], dims: list[str], on: str | None, decimal: DecimalMark
) -> tuple[list[str], Array]:
    """Return the names of the columns `dims` as the file spells them, and their values in the order of `stimuli`."""
    table = read_cells(path, None, [*dims, *filter(None, [on])])
    if on is not None:
        table = table.iloc[_match_rows(path, _get_column(path, table, on), stimuli)]
    elif reordered_column := _find_reordered_names(table, stimuli):
        raise InputError(
            f"{path}: column {reordered_column} has the stimuli in another order than the matrix; "
            f"add --on {reordered_column}."
        )
    elif len(table) != len(stimuli):
        raise InputError(
            f"{path} has {len(table)} rows, but the matrix has {len(stimuli)} stimuli; "
            "match them by name with --on COL."
        )
    columns = [_get_column(path, table, name) for name in dims]
    names = [str(column.name) for column in columns]
    if len(set(names)) < len(names):
        raise InputError(f"--target-dims names the column {max(names, key=names.count)} more than once.")
    return names, np.column_stack([_parse_target_column(path, column, decimal) for column in columns])


def _find_reordered_names(table: pd.DataFrame, stimuli: list[str]) -> str | None:
    """Return a column that contains the names of the stimuli in another order, unless one has them in this order."""
    expected = list(map(make_comparison_key, stimuli))
    keys = {str(name): list(map(make_comparison_key, column)) for name, column in table.items()}
    if expected in keys.values():
        return None
    return next((name for name, values in keys.items() if sorted(values) == sorted(expected)), None)


def _get_column(path: Path, table: pd.DataFrame, name: str) -> pd.Series[str]:
    if (column := find_column(name, table.columns, path)) is None:
        raise create_missing_column_error(name, table.columns, path)
    return table[str(column)]


def _match_rows(path: Path, column: pd.Series[str], stimuli: list[str]) -> list[int]:
    """Return the index in `column` of each stimulus name. Rows for other stimuli are ignored."""
    indices: dict[str, list[int]] = {}
    for index, name in enumerate(column):
        indices.setdefault(make_comparison_key(name), []).append(index)
    if missing := [name for name in stimuli if make_comparison_key(name) not in indices]:
        raise InputError(
            f"{path} has no row for the stimuli {format_value_list(missing)}; "
            f"its column {column.name} contains {format_value_list(column)}."
        )
    if duplicates := [name for name in stimuli if len(indices[make_comparison_key(name)]) > 1]:
        raise InputError(f"{path} has more than one row for the stimuli {format_value_list(duplicates)}.")
    return [indices[make_comparison_key(name)][0] for name in stimuli]


def _parse_target_column(path: Path, column: pd.Series[str], decimal: DecimalMark) -> Array:
    def create_cell_error(index: int, problem: str) -> InputError:
        return InputError(f"{path}, row {column.index[index]}, column {column.name}: {problem}.")

    try:
        values, is_text = parse_numbers(column, decimal)
    except CellError as error:
        raise create_cell_error(error.index, f"{column.iloc[error.index]} {error}") from None
    if np.isnan(values).any():
        index = int(np.isnan(values).argmax())
        problem = f"{normalize_cell(column.iloc[index])} is not a number" if is_text[index] else "the value is missing"
        raise create_cell_error(index, problem)
    if np.ptp(values) == 0:
        raise InputError(f"{path}: column {column.name} is {values[0]:g} for every stimulus, so it defines no axis.")
    return values

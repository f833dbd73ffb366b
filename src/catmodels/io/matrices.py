"""Reading a square table of similarities or distances, with or without names for its rows and columns."""

from os import PathLike
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from catmodels.exceptions import InputError
from catmodels.io.cell_parsing import CellError, DecimalMark, is_missing, normalize_cell, parse_numbers
from catmodels.io.table_reader import list_data_files, read_cells
from catmodels.validation import Array

DIAGONAL_HINT = "A triangle needs a row for every stimulus, with 0 or - on the diagonal."


class _MatrixLayout(NamedTuple):
    """Each stimulus's name, and its row and column in the grid of cells."""

    names: list[str]
    rows: list[int]
    columns: list[int]


def read_matrix(
    path: str | PathLike[str], *, sheet: str | None = None, decimal: DecimalMark = None
) -> tuple[list[str], Array]:
    """Read a square or triangular matrix of similarities or distances.

    The first row, the first column or both may name the stimuli. A triangle must include its diagonal.

    Parameters
    ----------
    path : str or path-like
        A CSV, TSV, text or Excel file.
    sheet : str, optional
        The sheet of a workbook that has several.
    decimal : {"point", "comma"}, optional
        The decimal mark. By default it is detected, and a value such as 1,234 that leaves it ambiguous is an error.

    Returns
    -------
    names : list of str
        The names of the stimuli, which are "1", "2", ... if the file has none.
    matrix : ndarray of shape (stimulus_count, stimulus_count)
        The values, with NaN for an empty cell and for text on the diagonal.

    Raises
    ------
    InputError
        If the file does not exist, is not such a matrix, or has text off the diagonal.
    """
    grid = read_cells(list_data_files(path)[0], columns=(), sheet=sheet, is_ragged=True)
    cells = pd.Series(grid.to_numpy().ravel(), dtype=object)
    try:
        values, is_text = parse_numbers(cells, decimal)
    except CellError as error:
        row_number = grid.index[error.index // grid.shape[1]]
        raise InputError(f"{path}, row {row_number}: {cells.iloc[error.index]} {error}.") from None
    is_text = is_text.reshape(grid.shape)
    layout = _match_row_and_column_names(grid, is_text) or _infer_layout_from_shape(grid, is_text)
    if layout is None:
        raise InputError(f"{path} is not a square matrix whose rows and columns are the same stimuli. {DIAGONAL_HINT}")
    selection = np.ix_(layout.rows, layout.columns)
    is_invalid = is_text[selection] & ~np.eye(len(layout.names), dtype=bool)
    if is_invalid.any():
        row_stimulus, column_stimulus = np.argwhere(is_invalid)[0].tolist()
        row, column = layout.rows[row_stimulus], layout.columns[column_stimulus]
        text = normalize_cell(grid.iat[row, column])
        raise InputError(f"{path}, row {grid.index[row]}, column {column + 1}: {text} is not a number.")
    matrix = values.reshape(grid.shape)[selection]
    diagonal = matrix.diagonal()
    if _is_triangular(matrix) and len(np.unique(diagonal[~np.isnan(diagonal)])) > 1:
        raise InputError(f"{path} is a triangle whose edge varies, so it seems to lack its diagonal. {DIAGONAL_HINT}")
    return layout.names, matrix


def _is_triangular(matrix: Array) -> bool:
    upper = np.triu_indices(len(matrix), 1)
    return bool(np.isnan(matrix[upper]).all() or np.isnan(matrix.T[upper]).all())


def _match_row_and_column_names(grid: pd.DataFrame, is_text: NDArray[np.bool_]) -> _MatrixLayout | None:
    """Return the layout if one column holds names that the first row repeats, in any order."""
    header = [normalize_cell(cell) for cell in grid.iloc[0]]
    for name_column in range(grid.shape[1]):
        if not (is_text[0, name_column] or (name_column == 0 and is_missing(header[0]))):
            continue
        column_of_key = {name.casefold(): index for index, name in enumerate(header) if name and index != name_column}
        names = [normalize_cell(cell) for cell in grid.iloc[1:, name_column]]
        columns = [column_of_key.get(name.casefold(), -1) for name in names]
        if len(columns) > 1 and min(columns) >= 0 and len(set(columns)) == len(columns):
            return _MatrixLayout(names, list(range(1, len(grid))), columns)
    return None


def _infer_layout_from_shape(grid: pd.DataFrame, is_text: NDArray[np.bool_]) -> _MatrixLayout | None:
    """Return the layout of a square grid, or of one whose extra first row or first column holds the names."""
    row_count, column_count = grid.shape
    if abs(row_count - column_count) > 1 or (is_text[0, 1:].any() and is_text[1:, 0].any()):
        return None
    rows, columns = list(range(row_count)), list(range(column_count))
    if row_count > column_count:
        return _MatrixLayout([normalize_cell(cell) for cell in grid.iloc[0]], rows[1:], columns)
    if column_count > row_count:
        return _MatrixLayout([normalize_cell(cell) for cell in grid.iloc[:, 0]], rows, columns[1:])
    return _MatrixLayout([str(row + 1) for row in rows], rows, columns)

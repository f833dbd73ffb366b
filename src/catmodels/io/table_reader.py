"""Finding data files, and the header, rows and columns of the table in each."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from catmodels.exceptions import InputError
from catmodels.io.cell_parsing import (
    CellError,
    DecimalMark,
    format_value_list,
    make_comparison_key,
    make_natural_sort_key,
    normalize_cell,
    parse_labels,
    parse_numbers,
)
from catmodels.io.file_formats import HEADER_SEARCH_ROWS, WORKBOOK_SUFFIXES, read_grid
from catmodels.messages import format_option

type Paths = str | PathLike[str] | Sequence[str | PathLike[str]]

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", *WORKBOOK_SUFFIXES}
_NUMERIC_TEXT = re.compile(r"[\d.,+-]+")


def read_table(
    paths: Paths, *, columns: Sequence[str] | None = None, sheet: str | None = None, decimal: DecimalMark = None
) -> pd.DataFrame:
    """Read CSV, TSV, text or Excel files as one table.

    The delimiter, encoding, decimal mark and header row are detected in each file.

    Parameters
    ----------
    paths : str, path-like or sequence of these
        Files, or directories whose tables are all read, in natural order of their names.
    columns : sequence of str, optional
        The column names, for files that have no header.
    sheet : str, optional
        The sheet of a workbook that has several.
    decimal : {"point", "comma"}, optional
        The decimal mark. By default it is detected, and a value such as 1,234 that leaves it ambiguous is an error.

    Returns
    -------
    DataFrame
        A column is numeric if each of its cells is a number or missing. If there are several files, a column `file`
        holds each row's file name.

    Raises
    ------
    InputError
        If a file does not exist, is not a table, or exceeds a size limit.
    """
    files = list_data_files(paths)
    if columns is not None:
        columns = [columns] if isinstance(columns, str) else list(map(str, columns))
    tables = [_parse_columns(file, read_cells(file, columns, sheet=sheet), decimal) for file in files]
    if len(files) > 1:
        # A column's name is spelled as in the first file that has it.
        spellings = {make_comparison_key(name): name for table in reversed(tables) for name in table}
        tables = [table.rename(columns=lambda name: spellings[make_comparison_key(name)]) for table in tables]
        if "file" not in spellings:
            tables = [table.assign(file=label) for table, label in zip(tables, get_file_labels(files), strict=True)]
    return pd.concat(tables, ignore_index=True)


def _parse_columns(path: Path, table: pd.DataFrame, decimal: DecimalMark) -> pd.DataFrame:
    """Return the named columns of a table of cells as integers, floats or labels."""
    parsed = {}
    for name in filter(None, table.columns):
        cells = table[find_column(name, table, path)]
        try:
            values, is_text = parse_numbers(cells, decimal)
        except CellError as error:
            raise InputError(
                f"{path}, row {table.index[error.index]}, column {name}: {cells.iloc[error.index]} {error}."
            ) from None
        if is_text.any():
            codes, labels = parse_labels(cells)
            parsed[name] = pd.Series(np.array([*labels, None], object)[codes])
        else:
            is_integer = (values == np.round(values)).all() and (np.abs(values) < 2**53).all()
            parsed[name] = pd.Series(values.astype(int) if is_integer else values)
    return pd.DataFrame(parsed)


def list_data_files(paths: Paths) -> list[Path]:
    """Return the named files, and the tables in the named directories."""
    file_of_resolved_path: dict[Path, Path] = {}
    for path in _list_paths(paths):
        if not path.exists():
            raise InputError(f"{path}: no such file.")
        for file in _list_directory_tables(path) if path.is_dir() else [path]:
            if file.resolve() in file_of_resolved_path:
                raise InputError(f"{file} is given twice, which would count its rows twice.")
            file_of_resolved_path[file.resolve()] = file
    if not file_of_resolved_path:
        raise InputError("No file is given.")
    return list(file_of_resolved_path.values())


def _list_paths(paths: object) -> list[Path]:
    items: list[Any] = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str | Mapping) else [paths]
    for item in items:
        if not isinstance(item, str | PathLike):
            raise InputError(f"A file or directory must be given as a path, not as {type(item).__name__}.")
    return [Path(item) for item in items]


def _list_directory_tables(directory: Path) -> list[Path]:
    """Return the tables in natural order, without hidden files and Excel's lock files."""
    files = [
        file
        for file in directory.iterdir()
        if file.is_file() and file.suffix.lower() in TABLE_SUFFIXES and not file.name.startswith((".", "~$"))
    ]
    if not files:
        raise InputError(f"{directory}: the directory holds no tables.")
    return sorted(files, key=lambda file: make_natural_sort_key(file.name))


def get_file_labels(files: Sequence[Path]) -> list[str]:
    """Return the files' names if they are distinct, and otherwise their paths."""
    has_distinct_names = len({file.name.casefold() for file in files}) == len(files)
    return [file.name if has_distinct_names else str(file) for file in files]


def find_column(name: str, columns: Iterable[Any], source: object) -> Any | None:
    """Return the column that is `name` or, failing that, has its comparison key. `source` is for the error message."""
    columns = list(columns)
    matches = [column for column in columns if column == name]
    if not matches:
        matches = [column for column in columns if make_comparison_key(column) == make_comparison_key(name)]
    if len(matches) > 1:
        raise InputError(f"{source} has {len(matches)} columns named {name}; rename all but one.")
    return matches[0] if matches else None


def create_missing_column_error(name: str, columns: Iterable[Any], source: object) -> InputError:
    """Return the error for a `name` that is not among `columns`, with the similar names as suggestions."""
    spellings = {make_comparison_key(column): normalize_cell(column) for column in columns if normalize_cell(column)}
    missing_key = make_comparison_key(name)
    similar_keys = [*get_close_matches(missing_key, spellings), *(key for key in spellings if missing_key in key)]
    suggestions = dict.fromkeys(spellings[key] for key in similar_keys)
    hint = f"Did you mean {format_value_list(suggestions)}? " if suggestions else ""
    parts = [part.strip() for part in name.split(",")]
    if len(parts) > 1 and all(make_comparison_key(part) in spellings for part in parts):
        hint = f"Give several columns as a list: {parts}. "
    if sum(bool(_NUMERIC_TEXT.fullmatch(key)) for key in spellings) > 1:
        hint += f"If it has no header, name its columns with {format_option('columns')}. "
    return InputError(
        f"{source} has no column {name}. {hint}Its columns are {format_value_list(spellings.values(), 30)}."
    )


def read_cells(
    path: Path,
    columns: Sequence[str] | None = None,
    expected_names: Collection[str] = (),
    sheet: str | None = None,
    is_ragged: bool = False,
) -> pd.DataFrame:
    """Return the rows below the header, indexed by their row numbers in the file.

    Parameters
    ----------
    columns : sequence of str, optional
        The column names of a file that has no header. If it is empty, the columns are numbered from 1.
    expected_names : collection of str
        Column names that help to find the header.
    is_ragged : bool
        Whether a short first row that ends in a number is data, as in a triangular matrix, and not a title.
    """
    expected_keys = {make_comparison_key(name) for name in expected_names}
    grid = read_grid(path, expected_keys, sheet, len(columns or ()))
    grid = _drop_matching_rows(grid.set_axis(range(1, len(grid) + 1)), [""] * grid.shape[1])
    if grid.empty:
        raise InputError(f"{path} is empty.")
    first_rows = [[normalize_cell(cell) for cell in row] for row in grid.head(HEADER_SEARCH_ROWS).to_numpy()]
    if columns is None:
        header_index = _find_header_row(first_rows, expected_keys)
        names = first_rows[header_index]
        grid = _drop_matching_rows(grid.iloc[header_index + 1 :], names)  # concatenated files repeat their header
        if grid.empty:
            raise InputError(f"{path} has a header but no rows.")
    else:
        names = list(columns)
        grid = grid.iloc[_find_first_data_row(first_rows, columns, expected_keys, is_ragged) :]
    return _assign_column_names(path, grid, names, has_header=columns is None)


def _count_filled_cells(rows: list[list[str]]) -> NDArray[np.intp]:
    return np.array([sum(map(bool, row)) for row in rows])


def _find_header_row(rows: list[list[str]], expected_keys: set[str]) -> int:
    """Return the row with the most expected names or, if there are none, the first that is as full as the data."""
    match_counts = [len(expected_keys.intersection(map(str.casefold, row))) for row in rows]
    if any(match_counts):
        return int(np.argmax(match_counts))
    cell_counts = _count_filled_cells(rows)
    median_count = np.median(cell_counts)
    return int(np.argmax((cell_counts > median_count / 2) & (cell_counts >= median_count - 1)))


def _find_first_data_row(
    rows: list[list[str]], columns: Sequence[str], expected_keys: set[str], is_ragged: bool
) -> int:
    """Return the first row of a file without a header that is not a title or a note, which fill few cells."""
    cell_counts = _count_filled_cells(rows)
    is_data = cell_counts > np.median(cell_counts) / 2
    if is_ragged:
        last_cells = (row[count - 1] for row, count in zip(rows, cell_counts, strict=True))
        is_data |= (cell_counts <= 2) & [bool(_NUMERIC_TEXT.fullmatch(cell)) for cell in last_cells]
    if columns:  # a row with several cells, or with a number in an expected column, is not a title
        keys = map(make_comparison_key, columns[: len(rows[0])])
        expected_columns = [index for index, key in enumerate(keys) if key in expected_keys]
        has_number = [any(_NUMERIC_TEXT.fullmatch(row[index]) for index in expected_columns) for row in rows]
        is_data |= (cell_counts > 2) | has_number
    return int(is_data.argmax())


def _assign_column_names(path: Path, grid: pd.DataFrame, names: list[str], has_header: bool) -> pd.DataFrame:
    """Return the columns up to the last named one, after checking that no cell lies beyond it."""
    arrays = (column.to_numpy() for _, column in grid.items())
    # Testing the first rows alone is faster, and settles most columns.
    filled_columns = np.flatnonzero(
        [(cells[:HEADER_SEARCH_ROWS] != "").any() or (cells != "").any() for cells in arrays]
    )
    filled_count = filled_columns[-1] + 1
    names = names or [str(index + 1) for index in range(filled_count)]
    if not any(names):
        raise InputError(f"{path}: no column has a name.")
    named_count = max(index + 1 for index, name in enumerate(names) if name)
    if named_count > grid.shape[1] or (not has_header and filled_count < named_count - 1):
        raise InputError(f"{path} has {filled_count} columns, but {format_option('columns')} names {named_count}.")
    extra_cells = grid.iloc[:, filled_columns[filled_columns >= named_count]]
    is_blank = _match_rows(extra_cells, [""] * extra_cells.shape[1])
    if not is_blank.all():
        raise InputError(
            f"{path}, row {grid.index[int(is_blank.argmin())]}: there are more cells than the {named_count} named "
            "columns. Name every column, and put a value that holds the separator in quotation marks."
        )
    return grid.iloc[:, :named_count].set_axis(names[:named_count], axis=1)


def _drop_matching_rows(grid: pd.DataFrame, row: Sequence[str]) -> pd.DataFrame:
    is_match = _match_rows(grid, row)
    return grid[~is_match] if is_match.any() else grid


def _match_rows(grid: pd.DataFrame, row: Sequence[str]) -> NDArray[np.bool_]:
    """Return a mask of the rows that equal `row`. Each column is compared only in the rows that still match."""
    is_match = np.ones(len(grid), bool)
    for (_, column), text in zip(grid.items(), row, strict=False):
        cells = column.to_numpy()[is_match]
        if text:
            is_match[is_match] = cells == text
        else:
            is_match[is_match] = ~np.fromiter(map(str.strip, map(str, cells)), bool, len(cells))
        if not is_match.any():
            break
    return is_match

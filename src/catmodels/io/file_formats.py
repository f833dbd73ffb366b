"""Reading a text file or a workbook as a grid of cells, within size limits."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import islice
from pathlib import Path

import pandas as pd
lazy from charset_normalizer import from_bytes
lazy from python_calamine import CalamineWorkbook

from catmodels.exceptions import InputError
from catmodels.io.cell_parsing import format_value_list, make_comparison_key
from catmodels.messages import format_option

MAX_BYTES = 2**30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 5000
# Rows times columns, including empty cells.
MAX_TEXT_CELLS = 500_000_000
MAX_SHEET_CELLS = 100_000_000
HEADER_SEARCH_ROWS = 200
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}
DELIMITERS = "\t;,| "


def read_grid(path: Path, expected_names: set[str], sheet: str | None, min_column_count: int) -> pd.DataFrame:
    """Return all cells of a file, including any title and header.

    The casefolded `expected_names` help to select the delimiter or the sheet. For a file without a header, a positive
    `min_column_count` helps to select the delimiter.
    """
    _check_byte_count(path, path.stat().st_size)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _read_workbook_grid(path, expected_names, sheet)
    return _read_text_grid(path, expected_names, min_column_count)


def _check_byte_count(path: Path, byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise InputError(f"{path} holds more than the limit of {MAX_BYTES >> 20:,} MB; split it into several files.")


def _check_cell_count(path: Path, row_count: int, column_count: int, max_cell_count: int) -> None:
    if row_count * column_count > max_cell_count:
        raise InputError(
            f"{path} spans {row_count:,} rows and {column_count:,} columns, past the limit of {max_cell_count:,} "
            "cells; delete any stray cell far from the table, or split it into several files."
        )


def _read_text_grid(path: Path, expected_names: set[str], min_column_count: int) -> pd.DataFrame:
    text = str(from_bytes(path.read_bytes(), cp_isolation=["utf_8", "cp1252", "utf_16"], threshold=1e9).best() or "")
    if not text.strip() or "\0" in text:
        raise InputError(f"{path} is empty, or is not a table saved as CSV, TSV or Excel.")
    row_count = max(text.count("\n"), text.count("\r"))
    if row_count > MAX_ROWS:
        raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
    try:
        delimiter, column_count = _detect_delimiter(text, expected_names, min_column_count)
        if column_count > MAX_COLUMNS:
            raise InputError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns.")
        _check_cell_count(path, row_count, column_count, MAX_TEXT_CELLS)
        return pd.read_csv(
            io.StringIO(text),
            sep=r"\s+" if delimiter == " " else delimiter,
            names=range(column_count + 2),  # two spare columns, so that a row with extra cells can be reported
            index_col=False,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (pd.errors.ParserError, csv.Error) as error:
        reason = str(error).rpartition("C error: ")[2].strip()
        raise InputError(f"{path} has a stray separator or quotation mark ({reason}).") from None


def _detect_delimiter(text: str, expected_names: set[str], min_column_count: int) -> tuple[str, int]:
    """Return the delimiter, and the number of cells in the longest of the first rows."""
    lines = [line.rstrip() for line in islice(io.StringIO(text[: 2**22], newline=None), HEADER_SEARCH_ROWS)]
    rows = {delimiter: list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True)) for delimiter in DELIMITERS}
    best = max(
        rows, key=lambda delimiter: _score_delimiter(delimiter, rows[delimiter], expected_names, min_column_count)
    )
    first_line = text[:4096].splitlines()[0]  # with its trailing delimiters
    return best, max(first_line.count(best) + 1, *map(len, rows[best]))


def _score_delimiter(
    delimiter: str, rows: list[list[str]], expected_names: set[str], min_column_count: int
) -> tuple[int, bool, int]:
    """Return a sort key: the expected names that are found, then whether most rows have one length, then how many."""
    lengths = Counter(len(row) for row in rows if any(row))
    modal_length, row_count = max(lengths.items(), key=lambda pair: pair[::-1], default=(0, 0))
    is_regular = modal_length > 1 and modal_length >= min_column_count and row_count > lengths.total() / 2
    name_count = 0 if min_column_count else _count_header_matches(rows, expected_names)
    # Among regular splits the order of DELIMITERS decides. Spaces also split titles, so they must be regular.
    is_fallback = not is_regular and modal_length > 1 and delimiter != " "
    return name_count, is_regular, row_count if is_fallback else 0


def _count_header_matches(rows: Sequence[Sequence[object]], expected_names: set[str]) -> int:
    """Return the largest number of `expected_names` in one row, or -1 if there are no rows."""
    keys_by_row = ({str(cell).strip().casefold() for cell in row} for row in rows[:HEADER_SEARCH_ROWS])
    return max((len(keys & expected_names) for keys in keys_by_row), default=-1)


@contextmanager
def _convert_workbook_errors(path: Path) -> Iterator[None]:
    """Raise InputError if a call to zipfile or Calamine within the block fails on a corrupt file.

    Their exceptions have no common base: each decompressor has its own, and a Rust panic is a BaseException.
    """
    try:
        yield
    except InputError, MemoryError, PermissionError, ImportError:
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise InputError(f"{path} cannot be opened as a workbook ({error}).") from error


def _read_workbook_grid(path: Path, expected_names: set[str], sheet: str | None) -> pd.DataFrame:
    with _convert_workbook_errors(path):
        _check_archive_size(path)
        sheets = _read_sheets(path, sheet)
    match_counts = {title: _count_header_matches(rows, expected_names) for title, rows in sheets.items()}
    best_titles = [title for title, count in match_counts.items() if count == max(match_counts.values())]
    if len(best_titles) > 1:
        raise InputError(
            f"{path} has the sheets {format_value_list(best_titles)}; "
            f"choose one with {format_option('sheet', best_titles[0])} or another of these names."
        )
    return pd.DataFrame(sheets[best_titles[0]], dtype=object)


def _read_sheets(path: Path, sheet: str | None) -> dict[str, Sequence[Sequence[object]]]:
    """Return the rows of the sheet named `sheet`, or of every sheet, by title."""
    with CalamineWorkbook.from_path(path) as workbook:
        titles = workbook.sheet_names
        if sheet is not None:
            titles = [title for title in titles if make_comparison_key(title) == make_comparison_key(sheet)]
        if not titles:
            raise InputError(f"{path} has no sheet {sheet}; its sheets are {format_value_list(workbook.sheet_names)}.")
        return {
            title: workbook.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
            for title in titles
        }


def _check_archive_size(path: Path) -> None:
    """Raise InputError if a zipped workbook would take too much memory to read."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        _check_byte_count(path, sum(entry.file_size for entry in archive.infolist()))
        for name in archive.namelist():
            if re.search(r"worksheets/[^/]+xml$", name):
                _check_cell_count(path, *_measure_sheet_extent(archive.read(name)), MAX_SHEET_CELLS)


def _measure_sheet_extent(xml: bytes) -> tuple[int, int]:
    """Return the last row and column, at least 26, that hold a value. Calamine allocates every cell up to them."""
    last_cell_end = xml.rfind(b"</c>")
    last_cell = xml[xml.rfind(b"<c ", 0, last_cell_end) : last_cell_end] if last_cell_end > 0 else b""
    last_row = re.search(rb' r="[A-Z]+(\d{1,9})"', last_cell)
    column_names = {match[1] for match in re.finditer(rb'<c r="([A-Z]{2,7})\d+"[^>/]*>', xml)}
    columns = (reduce(lambda total, letter: 26 * total + letter - ord("A") + 1, name, 0) for name in column_names)
    return int(last_row[1]) if last_row else 0, max(columns, default=26)

"""A user's table as cells, with errors that name the file, the row and the column."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from catmodels.exceptions import InputError
from catmodels.io.cell_parsing import (
    CellError,
    format_value_list,
    is_missing,
    make_comparison_key,
    normalize_cell,
    parse_labels,
    parse_numbers,
)
from catmodels.io.file_formats import WORKBOOK_SUFFIXES
from catmodels.io.table_reader import (
    Paths,
    create_missing_column_error,
    find_column,
    get_file_labels,
    list_data_files,
    read_cells,
)
from catmodels.messages import format_option
from catmodels.observations.options import DataOptions, RowFilters
from catmodels.observations.split_columns import split_codes
from catmodels.observations.value_map import MapScope, ValueMap
from catmodels.validation import Array, Indices

type Data = pd.DataFrame | Paths
type Mask = np.typing.NDArray[np.bool_]

SUMMARY_ROW_NAME = re.compile(r"((grand )?totals?|sum|mean|average|sd):?")
MAX_AMOUNT = 1e15  # of a count or a frequency, so that it is exact as a float


class _Join(NamedTuple):
    table: SourceTable
    rows: Indices  # for each row of the main table, its row in `table`, or -1


class SourceTable:
    """The rows of one or more files or of a DataFrame, with the columns of any joined table.

    Attributes
    ----------
    parts : list of DataFrame
        The cells of each file.
    sources, file_labels : list of str
        Each part's name in messages, and its value in the column `file`.
    file_index, row_numbers : ndarray of shape (row_count,)
        Each row's index in `parts`, and its row number in that file.
    inputs : list of str
        The paths that were read, including those of the joined table.
    notes : list of str
        Messages about skipped rows.
    """

    def __init__(self, data: Data, options: DataOptions, value_map: ValueMap, *, is_main: bool = True) -> None:
        self.options = options
        self.value_map = value_map
        self.inputs: list[str] = []
        self.notes: list[str] = []
        if isinstance(data, pd.DataFrame):
            if data.empty:
                raise InputError("The table has no rows.")
            for name in ("columns", "sheet") if is_main else ():
                if getattr(options, name):
                    raise InputError(f"{format_option(name)} applies to a file, but the data are a DataFrame.")
            index_names = [name for name in data.index.names if name is not None and name not in data]
            if len(set(index_names)) < len(index_names):
                raise InputError(
                    f"The table's index has several levels with one name: {format_value_list(index_names)}."
                )
            self.parts = [data.reset_index(index_names) if index_names else data]
            self.sources = ["the DataFrame"]
            self.file_labels = ["table"]
        else:
            paths = list_data_files(data)
            # These two options describe the data, and not the tables `stimuli` and `design`.
            columns, sheet = (options.columns or None, options.sheet) if is_main else (None, None)
            if sheet and not any(path.suffix.lower() in WORKBOOK_SUFFIXES for path in paths):
                raise InputError(f"{format_option('sheet', sheet)} needs a workbook, but {paths[0]} is not one.")
            self.parts = [read_cells(path, columns, options.column_names, sheet) for path in paths]
            self.sources = list(map(str, paths))
            self.file_labels = get_file_labels(paths)
            self.inputs += self.sources
        self.parts = [self._drop_summary_rows(part, source) for part, source in self._list_parts()]
        self.file_index = np.arange(len(self.parts)).repeat([len(part) for part in self.parts])
        self.row_numbers = np.concatenate([part.index.to_numpy() for part in self.parts])
        self._added_columns: dict[str, pd.Series[Any]] = {}
        self._label_cache: dict[tuple[str, MapScope], tuple[Indices, list[str]]] = {}
        self._join: _Join | None = None
        self._coordinate_columns: Sequence[str] = ()

    def _drop_summary_rows(self, part: pd.DataFrame, source: str) -> pd.DataFrame:
        """Return `part` without a spreadsheet's final rows of totals, which would be read as stimuli."""
        if make_comparison_key(part.columns[0]) in map(make_comparison_key, (*self.options.on, self.options.category)):
            return part  # in these columns, a word such as "total" may be a stimulus's name or its label
        first_column = part.iloc[:, 0]
        row_count = len(part)
        while row_count > 1:
            cell = first_column.iloc[row_count - 1]
            if not SUMMARY_ROW_NAME.fullmatch(make_comparison_key(cell)) or (first_column == cell).sum() > 1:
                break
            row_count -= 1
            self.notes.append(f"{source}, row {part.index[row_count]}: skipped {normalize_cell(cell)}, as a summary.")
        return part if row_count == len(part) else part.iloc[:row_count]

    def __len__(self) -> int:
        return len(self.file_index)

    def _list_parts(self) -> list[tuple[pd.DataFrame, str]]:
        return list(zip(self.parts, self.sources, strict=True))

    def has_column(self, name: str, *, include_joined: bool = True) -> bool:
        if make_comparison_key(name) in self._added_columns:
            return True
        if any(find_column(name, part, source) is not None for part, source in self._list_parts()):
            return True
        return include_joined and self._join is not None and self._join.table.has_column(name)

    def list_columns(self) -> list[str]:
        """Return the names of the columns that every file has exactly once."""
        keys_by_part = [[make_comparison_key(name) for name in part.columns] for part in self.parts]
        return [
            str(name)
            for name in self.parts[0]
            if name != "" and all(keys.count(make_comparison_key(name)) == 1 for keys in keys_by_part)
        ]

    def add_column(self, name: str, values: Any) -> None:
        self._added_columns[make_comparison_key(name)] = pd.Series(values)

    def split_column(self, name: str, separator: str) -> list[str]:
        """Add a column for each part of the codes in the column `name`, and return the new names."""
        codes, texts = self.read_labels(name)
        parts = np.array(split_codes(name, texts, separator), object)
        new_names = [f"{name}_{index + 1}" for index in range(parts.shape[1])]
        for new_name, values in zip(new_names, parts.T, strict=True):
            if self.has_column(new_name):
                option = format_option("split_column", name)
                raise InputError(f"{option} would add {new_name}, which {self.sources[0]} already has.")
            self.add_column(new_name, np.append(values, "")[codes])
        return new_names

    def get_cells(self, name: str) -> pd.Series[Any]:
        """Return a column as it was written, without the option `map` applied."""
        if join := self._find_join(name):
            return join.table.get_cells(name).reset_index(drop=True).reindex(join.rows)
        key = make_comparison_key(name)
        if key in self._added_columns:
            return self._added_columns[key]
        if key == "file" and not self.has_column(name):
            return pd.Series(pd.Categorical.from_codes(self.file_index, pd.Index(self.file_labels)))
        columns: list[pd.Series[Any]] = []
        for part, source in self._list_parts():
            if (column_name := find_column(name, part, source)) is None:
                joined_names = self._join.table.parts[0] if self._join else ()
                raise create_missing_column_error(name, [*part, *joined_names], source)
            columns.append(part[column_name])
        return columns[0] if len(columns) == 1 else pd.concat(columns)

    def _find_join(self, name: str) -> _Join | None:
        """Return the join if the column `name` comes from it. Coordinates do so even if the data have them too."""
        if not (self._join and self._join.table.has_column(name)):
            return None
        is_joined = name in self._coordinate_columns or not self.has_column(name, include_joined=False)
        return self._join if is_joined else None

    def create_cell_error(self, row: int, name: str, reason: str) -> InputError:
        """Return an error with the cell's location and value, followed by `reason`."""
        if (join := self._find_join(name)) and join.rows[row] >= 0:
            return join.table.create_cell_error(int(join.rows[row]), name, reason)
        text = format_value_list(self.get_cells(name).iloc[[row]].dropna())
        return InputError(f"{self.locate_row(row)}, column {name}: {text or 'the empty cell'} {reason}.")

    def locate_row(self, row: int) -> str:
        """Return the file and the row number, for a message."""
        return f"{self.sources[self.file_index[row]]}, row {self.row_numbers[row]}"

    def raise_if_invalid(self, is_invalid: Mask, name: str, reason: str) -> None:
        """Raise the error for the first invalid cell of the column `name`, if there is one."""
        if is_invalid.any():
            raise self.create_cell_error(int(is_invalid.argmax()), name, reason)

    def read_labels(self, name: str, scope: MapScope = "none") -> tuple[Indices, list[str]]:
        """Return each cell's index in a sorted list of names, or -1 if it is missing, and that list."""
        if (name, scope) not in self._label_cache:
            self._label_cache[name, scope] = parse_labels(self.value_map.map_column(name, self.get_cells(name), scope))
        return self._label_cache[name, scope]

    def read_numbers(self, name: str, scope: MapScope = "none") -> tuple[Array, Mask]:
        """Return a column's numbers, and a mask of the cells that are neither a number nor missing."""
        try:
            return parse_numbers(self.value_map.map_column(name, self.get_cells(name), scope), self.options.decimal)
        except CellError as error:
            raise self.create_cell_error(error.index, name, str(error)) from None

    def read_amounts(self, source: str | float, is_used: Mask, maximum: float = MAX_AMOUNT) -> Array:
        """Return a column, or one number for every row. A used cell must be missing or from 0 to `maximum`."""
        if not isinstance(source, str):
            if not 0 <= source <= maximum:
                options = f"{format_option('n')} and {format_option('frequency')}"
                raise InputError(f"{options} must be a column or a number of 0 or more, not {source}.")
            return np.full(len(self), float(source))
        values, is_text = self.read_numbers(source)
        self.raise_if_invalid(is_text & is_used, source, "is not a number")
        self.raise_if_invalid((values < 0) & is_used, source, "is negative")
        reason = "is not a proportion from 0 to 1" if maximum == 1 else f"is above the limit of {maximum:g}"
        self.raise_if_invalid((values > maximum) & is_used, source, reason)
        return values

    def match_rows(self, filters: RowFilters, option_name: str) -> Mask:
        """Return a mask of the rows that match one of the filters on each column. `option_name` is for messages."""
        is_selected = np.ones(len(self), bool)
        for name, requested in filters.items():
            matches_column = np.zeros(len(self), bool)
            for value in requested if isinstance(requested, list) else [requested]:
                is_match = (
                    self._match_range(name, value) if isinstance(value, tuple) else self._match_value(name, value)
                )
                if not is_match.any():
                    raise self._create_filter_error(option_name, name, value)
                matches_column |= is_match
            is_selected &= matches_column
        if not is_selected.any():
            raise InputError(f"No row matches all the filters of {format_option(option_name)} at once.")
        return is_selected

    def _create_filter_error(self, option_name: str, name: str, value: Any) -> InputError:
        if isinstance(value, tuple):
            ends = "..".join("" if end is None else str(end) for end in value)
            description = f"The range {ends} of {name} in {format_option(option_name)}"
        else:
            description = format_option(option_name, {name: "" if value is None else normalize_cell(value)})
        return InputError(f"{description} matches no row; {name} holds {format_value_list(self.read_labels(name)[1])}.")

    def _match_range(self, name: str, ends: tuple[float | None, float | None]) -> Mask:
        numbers, is_text = self.read_numbers(name)
        self.raise_if_invalid(is_text, name, "is not a number, which a range needs")
        low, high = ends
        return (numbers >= (-np.inf if low is None else low)) & (numbers <= (np.inf if high is None else high))

    def _match_value(self, name: str, value: object) -> Mask:
        codes, labels = self.read_labels(name)
        text = "" if value is None else normalize_cell(value)
        keys = {text.casefold()}
        if text.replace(".", "").isdecimal():
            keys.add(text.replace(".", ","))  # the file may have decimal commas
        return np.array([*(label.casefold() in keys for label in labels), is_missing(text)])[codes]

    def create_join_keys(self, names: Sequence[str]) -> pd.MultiIndex:
        """Return each row's comparison keys in the columns `names`, with "" for a missing value."""
        columns = [self.read_labels(name) for name in names]
        levels = [[*(label.casefold() for label in labels), ""] for _, labels in columns]
        indices: Any = [codes % (len(labels) + 1) for codes, labels in columns]
        return pd.MultiIndex(levels, indices)

    def join_table(self, other: SourceTable, options: DataOptions) -> None:
        """Add the columns of `other`, matching rows by the columns `options.on`."""
        on = options.on
        keys = self.create_join_keys(on)
        other_keys = other.create_join_keys(on)
        for name in options.column_names:
            if other.has_column(name) and (name in options.dims or not self.has_column(name)):
                pairs = pd.MultiIndex.from_arrays([other_keys.factorize()[0], parse_labels(other.get_cells(name))[0]])
                is_conflict = other_keys.duplicated() & ~pairs.duplicated() & (other.read_labels(on[0])[0] >= 0)
                hint = f"add the column that distinguishes the rows to {format_option('on')}"
                other.raise_if_invalid(is_conflict, on[0], f"occurs twice, with another {name}; {hint}")
        first_rows = np.flatnonzero(~other_keys.duplicated())
        rows = np.append(first_rows, -1)[other_keys[first_rows].get_indexer(keys)]
        has_key = np.all([self.read_labels(name)[0] >= 0 for name in on], axis=0)
        reason = f"has no row in {other.sources[0]} (joined on {', '.join(on)})"
        self.raise_if_invalid(has_key & (rows < 0), on[-1], reason)
        self.inputs += other.inputs
        self.notes += other.notes
        self._label_cache.clear()
        self._join = _Join(other, np.where(has_key, rows, -1))
        self._coordinate_columns = options.dims

    @property
    def joined_table(self) -> SourceTable | None:
        return self._join.table if self._join else None

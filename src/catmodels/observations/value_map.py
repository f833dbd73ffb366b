"""The option `map`: new values for cells, with a record of the entries that had an effect."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from catmodels.exceptions import InputError
from catmodels.io.cell_parsing import factorize_cells, make_comparison_key, normalize_cell
from catmodels.messages import format_option

# Which cells of a column the entries without a column name act on: all, those that are not numbers, or none.
type MapScope = Literal["labels", "text", "none"]


def _parse_float(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


class ValueMap:
    """Replacements for cells. An entry's key is OLD, or COLUMN:OLD if it applies to one column."""

    def __init__(self, entries: Mapping[Any, Any]) -> None:
        self._entries = {
            make_comparison_key(old): (normalize_cell(old), "" if new is None else normalize_cell(new))
            for old, new in entries.items()
        }
        self._unused_keys = set(self._entries)

    def map_column(self, name: str, cells: pd.Series[Any], scope: MapScope) -> pd.Series[Any]:
        """Return the column `name` with its cells replaced. An entry COLUMN:OLD takes precedence over an entry OLD."""
        prefix = f"{make_comparison_key(name)}:"
        key_of_text = {key.removeprefix(prefix).strip(): key for key in self._entries if key.startswith(prefix)}
        is_out_of_scope = scope == "none" or (scope == "text" and pd.api.types.is_numeric_dtype(cells))
        if not self._entries or (is_out_of_scope and not key_of_text):
            return cells
        key_of_number = {number: key for old, key in key_of_text.items() if (number := _parse_float(old)) is not None}
        codes, distinct = factorize_cells(cells)
        values = np.append(distinct, np.array([None]))
        is_changed = False
        for index, value in enumerate(values[:-1]):
            text = make_comparison_key(value)
            number = _parse_float(text)
            key = key_of_text.get(text) or (None if number is None else key_of_number.get(number))
            if key is None and text in self._entries and (scope == "labels" or (scope == "text" and number is None)):
                key = text
            if key is not None:
                values[index] = self._entries[key][1]
                is_changed = True
                self._unused_keys.discard(key)
        return pd.Series(values[codes], cells.index, object) if is_changed else cells

    def check_all_used(self) -> None:
        """Raise InputError if an entry has matched no cell."""
        for key, (old, new) in self._entries.items():
            if key in self._unused_keys:
                raise InputError(
                    f"{format_option('map', {old: new})} has no effect. An old value must be among the labels, "
                    "responses or named features or, if it is written COLUMN:OLD, in a column that an option names."
                )

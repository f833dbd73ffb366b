"""Writing tables as CSV."""

import re
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from catmodels.io.atomic import write_atomically

_FORMULA = re.compile(r"(?![+-]?\d*\.?\d+$)\s*[=+@-]")


def write_csv(table: pd.DataFrame, target: TextIO | Path, encoding: str | None = None) -> None:
    """Write floats with ten significant digits. Trials repeat a few values, so each distinct one is formatted once."""
    formatted = table.copy(deep=False)
    for index in np.flatnonzero([pd.api.types.is_float_dtype(dtype) for dtype in table.dtypes]).tolist():
        codes, distinct = pd.factorize(table.iloc[:, index])
        texts = np.array([*(f"{value:.10g}" for value in distinct.tolist()), ""], object)
        formatted.isetitem(index, pd.Series(texts[codes], table.index, object))  # type: ignore[arg-type]
    # A file name that is not valid in the file system's encoding holds surrogates, which UTF-8 cannot encode.
    formatted.to_csv(target, index=False, lineterminator="\n", encoding=encoding, errors="backslashreplace")


def write_table(table: pd.DataFrame, path: str | PathLike[str], encoding: str = "utf-8") -> None:
    """Write a CSV file atomically."""
    with write_atomically(path) as temporary:
        write_csv(table, temporary, encoding)


def _escape_formula(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with an apostrophe before any text that a spreadsheet would evaluate as a formula."""
    table = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        distinct = table[name].dropna().unique()
        replacements = {value: escaped for value in distinct if (escaped := _escape_formula(value)) != value}
        if replacements:
            table[name] = table[name].astype(object).replace(replacements)
    return table.rename(columns=_escape_formula)


def write_for_spreadsheet(table: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Write a CSV file with formulas escaped, and with the byte-order mark by which Excel recognizes UTF-8."""
    write_table(escape_formulas(table), path, "utf-8-sig")

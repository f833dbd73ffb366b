"""Parsing of table cells as labels and numbers. Each distinct value is parsed once."""

import re
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from catmodels.exceptions import InputError
from catmodels.messages import format_option
from catmodels.validation import Array, Indices, check_choice

type DecimalMark = Literal["point", "comma"] | None

DECIMAL_MARKS = {"point": ".", "comma": ","}
MISSING_VALUES = {"", "na", "nan", "n/a", "#n/a", "null", "undefined", "[]"}
MAX_DISPLAY_LENGTH = 40  # characters of one value in a message
# PsychoPy's list of one key, or the apostrophe with which a spreadsheet escapes a formula.
_WRAPPED_TEXT = re.compile(r"\['([^']*)'\]|'([=+@-].*)")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u200b\ufeff]")
_FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # as East Asian keyboards type them
_INTEGER_WITH_DECIMALS = re.compile(r"([+-]?\d+)[.,]0{1,2}")
# By thousands separator, a number whose digits are grouped with it.
_GROUPED_NUMBER = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+(?:[^\d\{mark}]\d+)?") for mark in ".,"}


class CellError(InputError):
    """The cell at index `position` cannot be parsed. The caller adds the file, the column and the value."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(reason)
        self.index = index


def normalize_cell(value: object) -> str:
    """Return a cell as text, without extra whitespace or control characters, and with 1.0 as 1."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if type(value) is str and value.isascii() and value.isalnum():
        return value
    text = _CONTROL_CHARACTER.sub(" ", str(value).translate(_FULL_WIDTH_TO_ASCII))
    text = " ".join(text.split())
    match = _WRAPPED_TEXT.fullmatch(text) or _INTEGER_WITH_DECIMALS.fullmatch(text)
    return match[match.lastindex or 0] if match else text


def make_comparison_key(value: object) -> str:
    """Return a key that is equal for cells that differ only in letter case or in what `normalize_cell` removes."""
    return normalize_cell(value).casefold()


def is_missing(text: str) -> bool:
    # PsychoPy writes None for a missing value, whereas "none" can be a label.
    return text.casefold() in MISSING_VALUES or text == "None"


def make_natural_sort_key(text: str) -> list[str]:
    """Return a sort key that puts s2 before s10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", text.casefold())]


def format_value_list(values: Iterable[object], max_count: int = 8) -> str:
    """Return the first `max_count` values, separated by commas, and the number of the others."""
    texts = [
        text if len(text) <= MAX_DISPLAY_LENGTH else f"{text[: MAX_DISPLAY_LENGTH - 3]}..."
        for text in map(normalize_cell, values)
    ]
    suffix = f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix


def factorize_cells(cells: pd.Series[Any]) -> tuple[Indices, NDArray[np.object_]]:
    """Return each cell's index among the distinct values, or -1 if it is NA, and those values."""
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError:  # a DataFrame can hold unhashable cells, such as lists
        codes, distinct = pd.factorize(cells.map(str, na_action="ignore"))
    return codes, np.asarray(distinct, object)


def parse_labels(cells: pd.Series[Any]) -> tuple[Indices, list[str]]:
    """Return each cell's index in a sorted list of names, or -1 if it is missing, and that list.

    Names are compared without letter case, and each has its most frequent spelling.
    """
    codes, distinct = factorize_cells(cells)
    texts = [normalize_cell(value) for value in distinct]
    frequencies = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
    spellings: dict[str, str] = {}
    for code in np.argsort(-frequencies, kind="stable"):
        if not is_missing(texts[code]):
            spellings.setdefault(texts[code].casefold(), texts[code])
    index_of_key = {key: index for index, key in enumerate(sorted(spellings, key=make_natural_sort_key))}
    indices = [-1 if is_missing(text) else index_of_key[text.casefold()] for text in texts]
    return np.array([*indices, -1], np.intp)[codes], [spellings[key] for key in index_of_key]


def parse_numbers(cells: pd.Series[Any], decimal: DecimalMark = None) -> tuple[Array, NDArray[np.bool_]]:
    """Return the cells' values, and a mask of the cells that are neither missing nor a finite number.

    Those cells and the missing ones have the value NaN. Raise CellError if the decimal mark is ambiguous.
    """
    check_choice(format_option("decimal"), decimal, *DECIMAL_MARKS, None)
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.to_numpy(float, na_value=np.nan)
        return np.where(np.isinf(values), np.nan, values), np.isinf(values)
    codes, distinct = factorize_cells(cells)
    if (literals := _parse_float_literals(distinct, decimal)) is not None:
        return np.append(literals, np.nan)[codes], np.zeros(len(codes), bool)
    texts = [str(value).translate(_FULL_WIDTH_TO_ASCII).strip().replace("\N{MINUS SIGN}", "-") for value in distinct]
    decimal_mark = DECIMAL_MARKS[decimal] if decimal else _detect_decimal_mark(texts, codes)
    values = np.array([*(_parse_number(text, decimal_mark) for text in texts), np.nan])
    is_blank = np.array([*map(is_missing, texts), True])
    return values[codes], (np.isnan(values) & ~is_blank)[codes]


def _parse_float_literals(cells: NDArray[np.object_], decimal: DecimalMark) -> Array | None:
    """Return the values if `float` parses every cell as `_parse_number` would, and otherwise None."""
    try:
        values = np.where(cells == "", "nan", cells).astype(float)
    except ValueError, TypeError, OverflowError:
        return None
    return None if decimal == "comma" or np.isinf(values).any() or "_" in "".join(map(str, cells)) else values


def _detect_decimal_mark(texts: list[str], codes: Indices) -> str | None:
    """Return the column's decimal mark, or None if it varies between cells.

    A value such as 1,234 is ambiguous, and is accepted only if the other values show that its mark is decimal.
    """
    if not any("," in text for text in texts):
        return "."
    decimal_marks: set[str] = set()
    ambiguous_codes: list[int] = []
    for code, text in enumerate(texts):
        marks = re.findall("[.,]", text) if re.fullmatch(r"[\d\s.,+%eE-]+", text) else []
        if len(marks) == 1 and _GROUPED_NUMBER[marks[0]].fullmatch(text):
            ambiguous_codes.append(code)
        elif marks:
            # A mark that occurs twice separates thousands, so the other one is decimal.
            decimal_marks.add(marks[-1] if marks.count(marks[-1]) == 1 else ".,".replace(marks[-1], ""))
    if len(decimal_marks) == 1 and all(set(texts[code]) & decimal_marks for code in ambiguous_codes):
        return decimal_marks.pop()
    if ambiguous_codes:
        raise CellError(
            int(np.argmax(codes == ambiguous_codes[0])),
            "could be a decimal or a thousand; give the decimal mark with "
            f"{format_option('decimal', 'point')} or {format_option('decimal', 'comma')}",
        )
    return None


def _parse_number(text: str, decimal_mark: str | None) -> float:
    """Return a finite number, or NaN. Without `decimal_mark`, the last mark in `text` is decimal."""
    divisor = 100 if text.endswith("%") else 1
    text = re.sub(r"(?<=\d)\s(?=\d{3}\b)", "", text.removesuffix("%").strip())  # a space between thousands
    decimal_mark = decimal_mark or max(".,", key=text.rfind)
    thousands_mark = "," if decimal_mark == "." else "."
    if _GROUPED_NUMBER[thousands_mark].fullmatch(text):
        text = text.replace(thousands_mark, "")
    try:
        value = float(text.replace(decimal_mark, "."))
    except ValueError:
        return np.nan
    return value / divisor if np.isfinite(value) and "_" not in text else np.nan

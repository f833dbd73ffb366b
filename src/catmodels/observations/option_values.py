"""Conversion of the data options' values to built-in types, which a saved fit can store.

NumPy and pandas objects are recognized by their methods, because this module imports only the standard library.
"""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

from catmodels.exceptions import InputError
from catmodels.messages import format_option

type Scalar = str | int | float | None

PANDAS_MISSING_TYPES = ("NAType", "NaTType")


def _create_type_error(name: str, expected: str, value: object) -> InputError:
    return InputError(f"{format_option(name)} must be {expected}, not {value!r:.60}.")


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0


def _list_items(value: Any) -> list[Any]:
    """Return the items of a collection, or a list of `value` alone. A set is sorted, so that results reproduce."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return list(value) if _is_collection(value) else [value]


def _to_scalar(name: str, value: Any, expected: str) -> Scalar:
    """Return a number, None or a string. Any other single value, such as a date, becomes the text of such a cell."""
    if _is_collection(value):
        raise _create_type_error(name, expected, value)
    if hasattr(value, "dtype") and hasattr(value, "item"):
        value = value.item()
    if value is None or type(value).__name__ in PANDAS_MISSING_TYPES:
        return None
    return value if isinstance(value, int | float) else str(value)


def _list_pairs(name: str, value: Any) -> list[tuple[Any, Any]]:
    if value is not None and not hasattr(value, "items"):
        raise _create_type_error(name, "a mapping", value)
    return [] if value is None else list(value.items())


def normalize_text(name: str, value: Any) -> str | None:
    """Return a string, or None for None and for the empty string."""
    scalar = _to_scalar(name, value, "one string")
    return None if scalar in (None, "") else str(scalar)


def normalize_names(name: str, value: Any) -> tuple[str, ...]:
    """Return one name, or a collection of them, as a tuple of strings."""
    expected = "a name or a sequence of names"
    if isinstance(value, Mapping):
        raise _create_type_error(name, expected, value)
    items = [] if value is None else _list_items(value)
    return tuple(str(_to_scalar(name, item, expected)) for item in items)


def normalize_pairs(name: str, value: Any) -> dict[Scalar, Scalar]:
    """Return a mapping or a Series as a dict."""
    expected = "a mapping of single values"
    return {_to_scalar(name, key, expected): _to_scalar(name, item, expected) for key, item in _list_pairs(name, value)}


def normalize_filters(name: str, value: Any) -> dict[str, Any]:
    """Return, by column, a value, a (low, high) tuple, or a list of either."""
    filters: dict[str, Any] = {}
    for column, requested in _list_pairs(name, value):
        is_list = _is_collection(requested) and not isinstance(requested, tuple)
        items = [_normalize_filter(name, column, item) for item in (_list_items(requested) if is_list else [requested])]
        if not items:
            raise InputError(f"{format_option(name)} has an empty list of values for {column}.")
        filters[str(column)] = items if is_list else items[0]
    return filters


def _normalize_filter(name: str, column: object, value: Any) -> Scalar | tuple[Scalar, ...]:
    expected = f"a value, a (low, high) range or a list of these for {column}"
    if not isinstance(value, tuple):
        return _to_scalar(name, value, expected)
    ends = tuple(_to_scalar(name, end, expected) for end in value)
    if len(ends) != 2 or any(isinstance(end, str) for end in ends):
        raise InputError(
            f"A tuple in {format_option(name)} is a numeric range (low, high), but that of {column} is {ends}; "
            "give several values as a list."
        )
    return ends


def normalize_amount(name: str, value: Any) -> Scalar:
    expected = "a column's name or one number"
    if isinstance(scalar := _to_scalar(name, value, expected), bool):
        raise _create_type_error(name, expected, value)
    return scalar


def normalize_integer(name: str, value: Any) -> int | None:
    scalar = _to_scalar(name, value, "an integer")
    if scalar is not None and type(scalar) is not int:
        raise _create_type_error(name, "an integer", value)
    return scalar


def normalize_table(name: str, value: Any) -> Any:
    """Return None, a DataFrame or a path as it is, and a collection of paths as a list of strings."""
    if value is None or isinstance(value, str | PathLike) or hasattr(value, "columns"):
        return value
    paths = _list_items(value)
    if isinstance(value, Mapping) or not all(isinstance(path, str | PathLike) for path in paths):
        raise _create_type_error(name, "a DataFrame, a path or a sequence of paths", value)
    return [str(path) for path in paths]

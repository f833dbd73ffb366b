"""Convert arguments to arrays that the kernels can read without further checks. Every error names its argument."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from catmodels.exceptions import InputError

type Array = NDArray[np.float64]
type Indices = NDArray[np.intp]

MAX_COORDINATE = 1e60  # so that a distance can be raised to the fourth power and stay finite
MAX_ARRAY_SIZE = 2**30  # elements in one result, which is 8 GB
MAX_SEED = 2**63 - 1


def to_float_array(name: str, value: ArrayLike, *axis_counts: int) -> Array:
    """Return `value` as an aligned float64 array, whose number of axes is one of `axis_counts` if any are given."""
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "biufO":
            raise TypeError
        if array.dtype != np.float64 or not array.flags.aligned:
            array = np.require(array, np.float64, "A")
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{name} must be a number or a rectangular array of real numbers.") from None
    _check_axis_count(name, array.shape, axis_counts)
    return array


def validate_range(name: str, value: ArrayLike, low: float, high: float, *axis_counts: int) -> Array:
    """Return `value` as an array of finite floats from `low` to `high`."""
    array = to_float_array(name, value, *axis_counts)
    if array.size:
        minimum, maximum = array.min(), array.max()
        if not (math.isfinite(minimum) and math.isfinite(maximum)):
            raise InputError(f"{name} must be finite, but holds NaN or infinity.")
        if minimum < low:
            requirement = "must not be negative" if low == 0 else f"must be at least {low:g}"
            raise InputError(f"{name} {requirement}, but holds {minimum:g}.")
        if maximum > high:
            raise InputError(f"{name} must be at most {high:g}, but holds {maximum:g}.")
    return array


def validate_nonnegative(name: str, value: ArrayLike, *axis_counts: int) -> Array:
    """Return counts, frequencies or weights as an array of floats from 0 to 1e100."""
    return validate_range(name, value, 0, 1e100, *axis_counts)


def validate_points(name: str, value: ArrayLike) -> Array:
    """Return coordinates as a contiguous array of shape (stimulus_count, dimension_count)."""
    array = validate_range(name, value, -MAX_COORDINATE, MAX_COORDINATE)
    if array.ndim != 2 or array.shape[1] == 0:
        raise InputError(
            f"{name} must have a row for each stimulus and a column for each dimension, but its shape is {array.shape}."
        )
    return np.ascontiguousarray(array)


def validate_indices(
    name: str, value: ArrayLike, count: int, noun: str, *axis_counts: int, allows_missing: bool = False
) -> Indices:
    """Return `value` as contiguous integers from 0 to `count` - 1, or -1 for none if `allows_missing`.

    `noun` is what they index, such as "category".
    """
    array = np.asarray(value) if isinstance(value, np.ndarray) else to_float_array(name, value)
    if array.dtype.kind not in "iu":
        array = validate_range(name, array, -np.inf, np.inf)
        if (array != np.floor(array)).any():
            raise InputError(f"{name} must hold integers, each naming one {noun}.")
    _check_axis_count(name, array.shape, axis_counts)
    if array.size:
        minimum, maximum = array.min(), array.max()
        low = -1 if allows_missing else 0
        if minimum < low or maximum >= count:
            invalid = minimum if minimum < low else maximum
            hint = f"they run from 0 to {count - 1}{', with -1 for none' if allows_missing else ''}"
            raise InputError(f"{name} holds {invalid:g}, which names no {noun}; {hint}.")
    return np.ascontiguousarray(array, np.intp)


def validate_integer(name: str, value: object, low: int, high: int) -> int:
    """Return `value` as an int from `low` to `high`. A bool or a float is rejected."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not low <= value <= high:
        raise InputError(f"{name} must be an integer from {low} to {high:,}, not {value!r}.")
    return int(value)


def validate_boolean(name: str, value: object) -> bool:
    """Return `value`, which may also be 0 or 1, as a bool."""
    if not isinstance(value, int | np.integer | np.bool) or value not in (0, 1):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def to_tuple[Item](name: str, value: Iterable[Item]) -> tuple[Item, ...]:
    """Return the items of an iterable argument."""
    try:
        iterator = iter(value)
    except TypeError:
        raise InputError(f"{name} must be a sequence, not {value!r}.") from None
    return tuple(iterator)


def check_array_size(description: str, size: int, hint: str) -> None:
    """Raise InputError, ending in `hint`, if an array of `size` elements is too large to allocate."""
    if size > MAX_ARRAY_SIZE:
        raise InputError(f"{description} would take {size:,} numbers, past the limit of {MAX_ARRAY_SIZE:,}; {hint}.")


def check_length(name: str, length: int, expected_length: int, noun: str) -> None:
    """Raise InputError unless the argument `name` has one value for each `noun`."""
    if length != expected_length:
        raise InputError(f"{name} has {length} values, but needs {expected_length}: one for each {noun}.")


def check_choice(name: str, value: object, *choices: object) -> None:
    """Raise InputError unless `value` is one of `choices`."""
    # An array or pandas.NA has no truth value, so only values of the same type are compared.
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def _check_axis_count(name: str, shape: tuple[int, ...], axis_counts: tuple[int, ...]) -> None:
    if axis_counts and len(shape) not in axis_counts:
        raise InputError(f"{name} must have {' or '.join(map(str, axis_counts))} axes, but its shape is {shape}.")

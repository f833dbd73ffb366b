"""Coordinates from numeric columns and from named features."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catmodels.exceptions import InputError
from catmodels.io.cell_parsing import format_value_list
from catmodels.messages import format_option
from catmodels.observations.source_table import SourceTable
from catmodels.observations.split_columns import check_not_coded
from catmodels.validation import MAX_COORDINATE, Array, Indices

MAX_LEVELS = 100
MAX_DIMENSIONS = 2000


@dataclass(frozen=True)
class StimulusEncoding:
    """The levels of each named feature, or None for a numeric one.

    Two levels are coded as 0 and 1 on one dimension. With more, each level is an indicator dimension.
    """

    levels: Mapping[str, Sequence[str] | None]

    def _list_columns(self) -> list[tuple[str, str]]:
        """Return each dimension's feature and name."""
        columns = []
        for feature, levels in self.levels.items():
            names = [f"{feature}_{level}" for level in levels] if levels and len(levels) > 2 else [feature]
            columns += [(feature, name) for name in names]
        return columns

    @property
    def dimension_names(self) -> list[str]:
        return [column for _, column in self._list_columns()]

    @property
    def features(self) -> list[str] | None:
        """Each dimension's feature, or None if every feature has one dimension."""
        columns = self._list_columns()
        return [name for name, _ in columns] if len(columns) > len(self.levels) else None

    def decode_points(self, points: Array) -> dict[str, NDArray[Any]]:
        """Return the user's columns for `points` of shape (point_count, dimension_count)."""
        features = np.array([name for name, _ in self._list_columns()])
        columns = {}
        for name, levels in self.levels.items():
            coordinates = points[:, features == name]
            values = coordinates.argmax(axis=1) if coordinates.shape[1] > 1 else coordinates[:, 0]
            columns[name] = np.array(levels, object)[values.astype(int)] if levels else values
        return columns


def read_stimuli(
    table: SourceTable, dims: Sequence[str], encoding: StimulusEncoding | None = None
) -> tuple[StimulusEncoding, Array, Indices]:
    """Return the encoding, the distinct stimuli, and each row's stimulus, or -1 if it has none."""
    if encoding and len(encoding.levels) != len(dims):
        raise InputError(
            f"The fit has the dimensions {', '.join(encoding.levels)}, but {format_option('dims')} names {len(dims)}."
        )
    levels = {}
    columns = []
    for name, known_levels in zip(dims, encoding.levels.values() if encoding else [()] * len(dims), strict=True):
        levels[name], values = _read_dimension(table, name, known_levels)
        columns.append(values)
    is_missing = np.isnan(np.array([values[:, 0] for values in columns]))
    has_stimulus = ~is_missing.all(axis=0)
    for name, lacks_value in zip(dims, is_missing, strict=True):
        table.raise_if_invalid(lacks_value & has_stimulus, name, "leaves the stimulus without a coordinate")
    if not has_stimulus.any():
        raise InputError(f"{table.sources[0]} has no row with values in {', '.join(dims)}.")
    if sum(values.shape[1] for values in columns) > MAX_DIMENSIONS:
        raise InputError(f"{format_option('dims')} gives more than the limit of {MAX_DIMENSIONS:,} dimensions.")
    points = np.hstack(columns)[has_stimulus] + 0.0  # which turns -0.0 into 0.0
    stimulus = np.full(len(table), -1)
    stimulus[has_stimulus], first_rows = number_combinations(map(_rank_values, points.T), len(points))
    return encoding or StimulusEncoding(levels), points[first_rows], stimulus


def _rank_values(values: Array | Indices) -> Indices:
    """Return each value's index among the sorted distinct values."""
    return np.unique(values, return_inverse=True)[1]


def number_combinations(codes: Iterable[Indices], row_count: int) -> tuple[Indices, Indices]:
    """Return a number for each row's combination of codes, in sorted order, and the first row of each combination."""
    combined = np.zeros(row_count, np.intp)
    for column in codes:
        radix = int(column.max(initial=0)) + 2  # the codes start at -1
        if int(combined.max(initial=0) + 1) * radix > 2**62:
            combined = _rank_values(combined)  # to prevent overflow
        combined = combined * radix + column + 1
    is_dense = combined.max(initial=0) <= 4 * row_count
    numbers = (np.cumsum(np.bincount(combined) > 0) - 1)[combined] if is_dense else _rank_values(combined)
    first_rows = np.full(numbers.max(initial=-1) + 1, row_count)
    np.minimum.at(first_rows, numbers, np.arange(row_count))
    return numbers, first_rows


def _read_dimension(
    table: SourceTable, name: str, known_levels: Sequence[str] | None
) -> tuple[Sequence[str] | None, Array]:
    """Return a column's levels, and its coordinates of shape (row_count, dimension_count).

    `known_levels` is None if the column must be numeric, and is empty if its cells determine its kind.
    """
    if not known_levels:
        values, is_text = table.read_numbers(name, "text")
        if known_levels is None or not is_text.any() or not np.isnan(values).all():
            table.raise_if_invalid(is_text, name, "is not a number")
            table.raise_if_invalid(np.abs(values) > MAX_COORDINATE, name, "is too large")
            first_cell = table.get_cells(name).iloc[int(np.isnan(values).argmin())]
            first_text = first_cell.strip() if isinstance(first_cell, str) else ""
            if known_levels is not None and len(first_text) > 1 and first_text.isdecimal():
                check_not_coded(name, table.read_labels(name, "text")[1])
            return None, values[:, None]
    codes, labels = table.read_labels(name, "labels")
    if not known_levels:
        check_not_coded(name, labels)
    levels = known_levels or labels
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"{name} holds text with more than the limit of {MAX_LEVELS} levels: {format_value_list(levels, 3)}."
        )
    index_of_key = {level.casefold(): index for index, level in enumerate(levels)}
    indices = np.array([*(index_of_key.get(label.casefold(), -2) for label in labels), -1])[codes]
    table.raise_if_invalid(indices == -2, name, f"is not one of its levels in training, {format_value_list(levels)}")
    coordinates = indices[:, None] == np.arange(len(levels)) if len(levels) > 2 else indices[:, None]
    return levels, np.where(indices[:, None] < 0, np.nan, coordinates)

"""The prior of a marginal likelihood, which follows from the declared range of each searched quantity.

- A number is Cauchy in its search coordinate, with its quartiles at the ends of `Range.starts`, and is truncated to its
  bounds. The heavy tails limit the cost of an estimate outside `starts`.
- Shares are uniform on their simplex, and the alternatives of a choice are equally probable.
- A vector on a log scale from 0, such as a sensitivity for each dimension, is one such number divided into shares.
- A linear vector whose bounds are remote, such as regression coefficients, is multivariate Cauchy. Its density does not
  change if the vector is rotated.
- An *optional* parameter, whose default is its lower bound, has that value with probability 1/2.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import betainccinv, gammainc, log_ndtr, ndtr, ndtri

from catmodels.parameters import BoundParameter
from catmodels.search.parameter_space import ParameterSpace
from catmodels.validation import Array, Indices

REMOTE_BOUND_DISTANCE = 1e3  # in units of the Cauchy scale; truncation there is negligible
BOUND_TOLERANCE = 1e-7  # a quantile within this of 0 or 1 is at a bound
BOUND_QUANTILE = 0.03  # stands for a value at a bound, which no finite point maps to


class _Block(NamedTuple):
    """The slots of one parameter in a vector of values, and its entries in a point."""

    slots: Indices
    entries: slice


@cache
def _tabulate_radii(size: int) -> tuple[Array, Array]:
    """Return the logarithms of the lengths of a normal vector, and of a Cauchy vector at the same quantiles."""
    normal_radii = np.geomspace(0.05, math.sqrt(size) + 7, 2000)
    quantiles = gammainc(size / 2, normal_radii**2 / 2)
    is_resolved = (quantiles > 1e-12) & (quantiles < 1 - 1e-12)
    # For the length r of a Cauchy vector, 1 / (1 + r^2) has the distribution Beta(1/2, size / 2).
    squares = 1 / betainccinv(0.5, size / 2, quantiles[is_resolved]) - 1
    return np.log(normal_radii[is_resolved]), np.log(squares) / 2


def _rescale_vectors(vectors: Array, source: Array, target: Array) -> Array:
    """Return the vectors with each log length converted from the table `source` to the table `target`."""
    log_lengths = np.log(np.maximum(np.einsum("ij,ij->i", vectors, vectors), 1e-300)) / 2
    return np.asarray(vectors * np.exp(np.interp(log_lengths, source, target - source))[:, None])


def _convert_to_shares(points: Array) -> Array:
    """Return uniform shares by stick breaking, in which the fraction left after a share is Beta(later shares, 1)."""
    remainders = np.exp(np.cumsum(log_ndtr(points) / np.arange(points.shape[1], 0, -1), axis=1))
    return np.abs(np.diff(remainders, axis=1, prepend=1, append=0))


def _compute_share_quantiles(weights: Array) -> Array:
    """Return the quantiles of the point that `_convert_to_shares` maps to shares in proportion to `weights`."""
    remainders = np.cumsum(weights[:, ::-1] + 1e-100, axis=1)[:, ::-1]
    return np.asarray((remainders[:, 1:] / remainders[:, :-1]) ** np.arange(weights.shape[1] - 1, 0, -1))


class Prior:
    """The prior of the free entries of `parameters`, as a function of a point and a state.

    A *point* has `size` independent standard normal entries. A *state* is an integer that is uniform below
    `state_count`. Its lowest binary digits say which optional parameters are at their bounds, and the other digits are
    the choices.

    Attributes
    ----------
    directions : list of slice
        The entries of a point that form a vector whose length has no effect.
    """

    def __init__(self, parameters: Sequence[BoundParameter]) -> None:
        self.space = space = ParameterSpace(parameters)
        ranges = [
            (bound, bound.search_range, np.arange(space.size)[space.slots[bound.name]].ravel())
            for bound in parameters
            if bound.search_range and bound.columns
        ]
        self._starts = np.zeros((2, space.size))
        for _, search, slots in ranges:
            self._starts[0, slots], self._starts[1, slots] = search.starts
        first, last = space.to_coordinates(self._starts)
        self._centers, self._scales = (first + last) / 2, np.where(last > first, last - first, 1) / 2
        limits = (np.array([space.low, space.high]) - self._centers) / self._scales
        self._angles = np.arctan(limits)  # a Cauchy variable is the tangent of a uniform one

        self.size = 0
        self.directions: list[slice] = []
        self._simplexes: list[_Block] = []
        self._linear_vectors: list[_Block] = []
        self._positive_vectors: list[_Block] = []
        self._optional_slots: list[Indices] = []
        number_slots: list[int] = []
        for bound, search, slots in ranges:
            if search.scale == "choice":
                continue
            if search.scale == "simplex":
                self._simplexes.append(self._create_block(slots, len(slots) - 1))
                continue
            if len(slots) > 1 and search.scale == "log" and not np.any(search.low):
                self._positive_vectors.append(self._create_block(slots, len(slots)))
                self._angles[:, slots] = [[self._angles[0, slots].min()], [self._angles[1, slots].max()]]
            elif len(slots) > 1 and np.abs(limits[:, slots]).min() > REMOTE_BOUND_DISTANCE:
                self._linear_vectors.append(self._create_block(slots, len(slots)))
                if search.scale == "direction":
                    self.directions.append(self._linear_vectors[-1].entries)
            else:
                number_slots += slots.tolist()
            default = bound.declaration.default
            if search.is_low_isolated or (default is not None and np.all(np.equal(search.low, default))):
                self._optional_slots.append(slots)
        self._numbers = self._create_block(np.array(number_slots, np.intp), len(number_slots))
        self._choice_counts = [round(space.upper_bounds[slot]) + 1 for slot in space.choices]
        self.optional_state_count = 1 << len(self._optional_slots)
        self.state_count = self.optional_state_count * math.prod(self._choice_counts)

    def _create_block(self, slots: Indices, entry_count: int) -> _Block:
        self.size += entry_count
        return _Block(slots, slice(self.size - entry_count, self.size))

    def _convert_numbers(self, points: Array, slots: Indices) -> Array:
        """Return the values of numbers with the priors of `slots`. A single column of `points` serves all the slots."""
        low, high = self._angles[:, slots]
        standardized = np.tan(low + (high - low) * ndtr(points))
        return self.space.to_unclipped_values(self._centers[slots] + self._scales[slots] * standardized, slots)

    def to_values(self, points: Array, states: Indices) -> Array:
        """Return the (batch_size, space.size) searched values for (batch_size, size) points and their states."""
        space = self.space
        values = np.zeros((len(points), space.size))
        values[:, self._numbers.slots] = self._convert_numbers(points[:, self._numbers.entries], self._numbers.slots)
        for slots, entries in self._simplexes:
            values[:, slots] = _convert_to_shares(points[:, entries])
        for slots, entries in self._positive_vectors:
            means = self._convert_numbers(points[:, entries][:, :1], slots)
            values[:, slots] = means * len(slots) * _convert_to_shares(points[:, entries][:, 1:])
        for slots, entries in self._linear_vectors:
            standardized = _rescale_vectors(points[:, entries], *_tabulate_radii(len(slots)))
            coordinates = self._centers[slots] + self._scales[slots] * standardized
            values[:, slots] = space.to_unclipped_values(coordinates, slots)
        for slots in self._optional_slots:
            states, is_at_bound = np.divmod(states, 2)
            values[:, slots] = np.where(is_at_bound[:, None], space.lower_bounds[slots], values[:, slots])
        for slot, count in zip(space.choices, self._choice_counts, strict=True):
            states, values[:, slot] = np.divmod(states, count)
        return np.asarray(np.clip(values, space.lower_bounds, space.upper_bounds))

    def to_points(self, values: Array) -> tuple[Array, Indices]:
        """Return the points and states of `values`. A value at a bound gets a point near that bound."""
        space = self.space
        quantiles = np.full((len(values), self.size), 0.5)
        numbers = values.copy()
        for slots, entries in self._simplexes:
            quantiles[:, entries] = _compute_share_quantiles(values[:, slots])
        for slots, entries in self._positive_vectors:
            weights = values[:, slots] / self._starts[1, slots]
            quantiles[:, entries][:, 1:] = _compute_share_quantiles(weights)
            numbers[:, slots] = weights.mean(axis=1, keepdims=True) * self._starts[1, slots]
        standardized = (space.to_coordinates(numbers) - self._centers) / self._scales
        slot_quantiles = (np.arctan(standardized) - self._angles[0]) / (self._angles[1] - self._angles[0])
        quantiles[:, self._numbers.entries] = slot_quantiles[:, self._numbers.slots]
        for slots, entries in self._positive_vectors:
            quantiles[:, entries.start] = slot_quantiles[:, slots].mean(axis=1)
        quantiles[quantiles < BOUND_TOLERANCE] = BOUND_QUANTILE
        quantiles[quantiles > 1 - BOUND_TOLERANCE] = 1 - BOUND_QUANTILE
        points = ndtri(quantiles)
        for slots, entries in self._linear_vectors:
            normal_radii, cauchy_radii = _tabulate_radii(len(slots))
            points[:, entries] = _rescale_vectors(standardized[:, slots], cauchy_radii, normal_radii)

        states = np.zeros(len(values), np.intp)
        for slot, count in zip(space.choices[::-1], self._choice_counts[::-1], strict=True):
            states = count * states + np.abs(values[:, slot].round()).astype(np.intp)
        for slots in self._optional_slots[::-1]:
            states = 2 * states + (values[:, slots] <= space.lower_bounds[slots]).all(axis=1)
        return points, states

"""The region in which the limits of a profile likelihood are searched.

It is wider than a fit's search range, whose bounds on a log scale only keep a search finite. An *end* is one limit of
one column: the lower ends of all columns, and then the upper ends. An end's *extent* increases with the distance of its
column in that direction, so that every end is the maximum of its extent over the confidence region.
"""

import numpy as np

from catmodels.fitting.likelihood_surface import LikelihoodSurface
from catmodels.fitting.local_coordinates import LocalCoordinates
from catmodels.validation import Array, Indices

EXTENSION_FACTOR = 1e3  # a value this far beyond its search range or its start range stands for the parameter's limit
MAX_LINEAR_DISTANCE = 100  # the same on a linear scale, in widths of the start range
SHARE_TOLERANCE = 1e-6  # the same for the distance from a finite limit on a linear scale
LARGE_FACTOR = 5
DIFFERENCE_STEP = 1e-6


class ProfileDomain:
    """The bounds on the searched values of `surface`, and the extents that they give.

    Attributes
    ----------
    low, high : ndarray of shape (size,)
        The bounds.
    continuous_low : ndarray of shape (size,)
        The same lower bounds, but just above each isolated one.
    is_low_arbitrary, is_high_arbitrary : ndarray of shape (size,)
        Whether a slot's bound is not its parameter's limit.
    is_scale : ndarray of shape (size,)
        Whether a slot is on a log scale or replaces a parameter, as a probit's weights do.
    large_values : ndarray of shape (size,)
        The magnitude from which such a slot is well beyond its start range.
    isolated_slots : ndarray
        The slots at whose lower bound the loss is discontinuous.
    is_logarithmic_end : ndarray of shape (end_count,)
        Whether an end's column is on a log scale.
    max_extents : ndarray of shape (end_count,)
        The extent from which an end is the parameter's limit.
    """

    def __init__(self, surface: LikelihoodSurface) -> None:
        self.surface = surface
        space, columns = surface.space, surface.columns
        self.end_columns = np.tile(np.arange(len(columns.names)), 2)
        self.signs = np.repeat([-1.0, 1.0], len(columns.names))

        lower_limits, upper_limits = surface.slot_limits
        factors = np.where(space.is_logarithmic, EXTENSION_FACTOR, 1)
        self.low = np.maximum(lower_limits, space.lower_bounds / factors)
        self.high = np.minimum(upper_limits, space.upper_bounds * factors)
        self.is_low_arbitrary, self.is_high_arbitrary = self.low > lower_limits, self.high < upper_limits
        self.coordinates = LocalCoordinates(space)
        self.is_scale = space.is_logarithmic.copy()
        for name in surface.replaced_names:
            self.is_scale[space.slots[name]] = True
        max_starts = np.abs(space.to_unclipped_values(np.array(space.start_box))).max(axis=0)
        self.large_values = np.where(self.is_scale, LARGE_FACTOR * max_starts, np.inf)
        self.isolated_slots = np.array(space.isolated_slots, np.intp)
        # The coordinates in `space.low` exclude an isolated lower bound.
        self.continuous_low = self.low.copy()
        self.continuous_low[self.isolated_slots] = space.to_unclipped_values(space.low)[self.isolated_slots]

        first_start, last_start = (corner[columns.slots] for corner in columns.space.start_box)
        is_logarithmic = columns.space.is_logarithmic[columns.slots]
        self.is_logarithmic_end = is_logarithmic[self.end_columns]
        self._centers = (first_start + last_start) / 2
        self._is_unbounded = ~is_logarithmic & np.isinf(columns.upper_limits - columns.lower_limits)
        limits = columns.to_positions(np.array([columns.lower_limits, columns.upper_limits]))
        tolerances = np.where(is_logarithmic, 1 / EXTENSION_FACTOR, SHARE_TOLERANCE)
        min_positions = np.where(is_logarithmic, -np.inf, first_start - MAX_LINEAR_DISTANCE)
        max_positions = last_start + np.where(is_logarithmic, np.log(EXTENSION_FACTOR), MAX_LINEAR_DISTANCE)
        is_zero = is_logarithmic & (columns.lower_limits == 0)
        lowest_positions = limits[0] + np.where(is_zero, tolerances, SHARE_TOLERANCE)
        min_positions = np.where(np.isfinite(limits[0]), lowest_positions, min_positions)
        max_positions = np.where(np.isfinite(limits[1]), limits[1] - SHARE_TOLERANCE, max_positions)
        self.max_extents = self._to_extents(np.concatenate([min_positions, max_positions]))

    def get_bounds(self, values: Array) -> tuple[Array, Array]:
        """Return the bounds for searches from `values`. A search keeps its choices, and stays on an isolated bound."""
        isolated = self.isolated_slots
        is_fixed = np.zeros(values.shape, bool)
        is_fixed[:, self.surface.space.choices] = True
        is_fixed[:, isolated] = values[:, isolated] <= self.low[isolated]
        return np.where(is_fixed, values, self.continuous_low), np.where(is_fixed, values, self.high)

    def compute_branches(self, values: Array) -> Indices:
        """Return a number for each row's combination of choices and isolated bounds, which no search changes."""
        branches = np.zeros(values.shape[:-1], np.intp)
        for slot in self.surface.space.choices:
            branches = branches * round(self.high[slot] + 1) + values[..., slot].round().astype(np.intp)
        for slot in self.isolated_slots.tolist():
            branches = 2 * branches + (values[..., slot] <= self.low[slot])
        return branches

    def _to_extents(self, end_positions: Array) -> Array:
        centered = np.arcsinh(end_positions - self._centers[self.end_columns])
        return np.asarray(self.signs * np.where(self._is_unbounded[self.end_columns], centered, end_positions))

    def compute_extents(self, values: Array) -> Array:
        """Return the extents of shape (batch_size, end_count) at searched values."""
        return self._to_extents(self.surface.compute_positions(values)[:, self.end_columns])

    def differentiate_extents(self, values: Array, units: Array, ends: Indices) -> tuple[Array, Array]:
        """Return `compute_extents`, and the change in each row's own end for one of `units` in each slot."""
        count, size = values.shape
        perturbed = np.tile(values, (1 + size, 1, 1))
        slots = np.arange(size)
        perturbed[1 + slots, :, slots] += DIFFERENCE_STEP * units.T
        positions = self.surface.compute_positions(perturbed.reshape(-1, size)).reshape(1 + size, count, -1)
        columns = self.end_columns[ends]
        own = positions[:, np.arange(count), columns]
        own = np.where(self._is_unbounded[columns], np.arcsinh(own - self._centers[columns]), own)
        extent_gradients = (own[1:] - own[0]) * (self.signs[ends] / DIFFERENCE_STEP)
        return self._to_extents(positions[0][:, self.end_columns]), np.ascontiguousarray(extent_gradients.T)

    def convert_extents(self, extents: Array) -> Array:
        """Return the column value for each of the (..., end_count) extents, or its limit beyond `max_extents`."""
        columns = self.surface.columns
        positions = (self.signs * np.minimum(extents, self.max_extents)).reshape(*extents.shape[:-1], 2, -1)
        positions = np.where(self._is_unbounded, self._centers + np.sinh(positions.clip(-100, 100)), positions)
        limits = np.concatenate([columns.lower_limits, columns.upper_limits])
        return np.where(extents >= self.max_extents, limits, columns.to_values(positions).reshape(extents.shape))

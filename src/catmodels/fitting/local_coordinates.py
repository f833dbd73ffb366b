"""Coordinates that adapt to the position of a search, so that the loss is nearly quadratic over a long step."""

import numpy as np

from catmodels.search.parameter_space import ParameterSpace
from catmodels.validation import Array

LINEAR_SCALE = 3.0  # in widths of the start range
ERROR_SCALE = 2.0  # in standard errors
MIN_SCALE = 1e-12  # as a fraction of the center of the start range, or of a positive lower bound


class LocalCoordinates:
    """The coordinate of a value is asinh(value / scale): linear near 0, and logarithmic beyond the scale.

    A positive value that may be 0 has its conditional standard error as the scale. The loss is then smooth in the
    coordinate where the data cannot tell the value from 0, and a ridge of constant product is straight elsewhere. The
    entries of a simplex and the choices are their own coordinates.
    """

    def __init__(self, space: ParameterSpace) -> None:
        self._is_curved = np.isin(range(space.size), space.unconstrained)
        centers = space.compute_chain_factors(space.to_unclipped_values(np.mean(space.start_box, axis=0)))
        self._max_scales = np.where(space.is_logarithmic, centers, LINEAR_SCALE * centers)
        is_positive = space.is_logarithmic & (space.lower_bounds > 0)
        self._max_scales[is_positive] = MIN_SCALE * space.lower_bounds[is_positive]
        self._max_scales[~self._is_curved] = 1
        self._min_scales = self._max_scales * np.where(space.is_logarithmic & ~is_positive, MIN_SCALE, 1)

    def select_scales(self, information: Array) -> Array:
        """Return the scales for each of a batch of information matrices, which are in the units of the values."""
        errors = ERROR_SCALE / np.sqrt(np.einsum("bii->bi", information))
        return np.asarray(np.fmax(np.fmin(errors, self._max_scales), self._min_scales))

    def compute_units(self, values: Array, scales: Array) -> Array:
        """Return the derivative of each value with respect to its coordinate."""
        return np.asarray(np.hypot(values * self._is_curved, scales))

    def to_points(self, values: Array, scales: Array) -> Array:
        """Convert values to coordinates."""
        return np.where(self._is_curved, np.arcsinh(values / scales), values)

    def move_values(self, values: Array, scales: Array, steps: Array, low: Array, high: Array) -> Array:
        """Return the values after `steps` in coordinates. One that misses `low` or `high` by rounding is put there."""
        units = self.compute_units(values, scales)
        moved = np.where(self._is_curved, values * np.cosh(steps) + units * np.sinh(steps), values + steps)
        moved = np.where(moved < low + 1e-10 * units, low, moved)
        return np.where(moved > high - 1e-10 * units, high, moved)

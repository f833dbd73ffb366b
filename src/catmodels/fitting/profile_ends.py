"""What the searches have shown so far about the ends of profile-likelihood intervals."""

import numpy as np
from numpy.typing import NDArray

from catmodels.fitting.profile_domain import ProfileDomain
from catmodels.validation import Array, Indices

LOSS_TOLERANCE = 0.01  # on the distance of an end's loss from the threshold
EXTENT_TOLERANCE = 2e-3  # as a fraction of an end's distance from the estimate; it applies where the profile is steep
MIN_MULTIPLIER = 0.1  # keeps the tolerance on an extent finite where the profile is flat


class ProfileEnds:
    """The arrays have the leading shape (dataset_count, end_count). A point that one search visits informs every end.

    Attributes
    ----------
    thresholds : ndarray
        The loss at each end.
    best_extents : ndarray
        The extents at the optimum.
    inner_extents, inner_values : ndarray
        The largest extent that was seen with a loss below the threshold, and the searched values there.
    extents, values, multipliers : ndarray
        The farthest end at which a search converged, and the slope of the profile there. The extent is -inf without
        one, and inf for the parameter's limit.
    """

    def __init__(self, domain: ProfileDomain, thresholds: Array) -> None:
        self.domain = domain
        self.thresholds = thresholds
        self.best_extents = domain.compute_extents(domain.surface.best_values)
        self.inner_extents = self.best_extents.copy()
        self.inner_values = domain.surface.best_values[:, None].repeat(thresholds.shape[1], axis=1)
        self.extents = np.full(thresholds.shape, -np.inf)
        self.values = self.inner_values.copy()
        self.multipliers = np.ones(thresholds.shape)

    @property
    def tolerances(self) -> Array:
        """The change in each extent that changes the loss by `LOSS_TOLERANCE`, or is negligible in itself."""
        distances = self.inner_extents - self.best_extents
        return np.maximum(LOSS_TOLERANCE / np.maximum(self.multipliers, MIN_MULTIPLIER), EXTENT_TOLERANCE * distances)

    @property
    def is_solved(self) -> NDArray[np.bool_]:
        """Whether a search converged, and no point in the confidence region is known to lie farther."""
        return np.asarray(self.extents + self.tolerances >= self.inner_extents)

    def add_points(self, datasets: Indices, values: Array, losses: Array, extents: Array) -> None:
        """Record evaluated points. `extents` has a column for each end."""
        is_inside = losses[:, None] <= self.thresholds[datasets]
        rows, ends = np.nonzero(is_inside & (extents > self.inner_extents[datasets]))
        is_farthest = _raise_to_maximum(self.inner_extents, (datasets[rows], ends), extents[rows, ends])
        rows, ends = rows[is_farthest], ends[is_farthest]
        self.inner_values[datasets[rows], ends] = values[rows]
        self.extents[self.inner_extents >= self.domain.max_extents] = np.inf

    def add_ends(self, datasets: Indices, ends: Indices, values: Array, extents: Array, multipliers: Array) -> None:
        """Record the ends at which searches converged."""
        is_farthest = _raise_to_maximum(self.extents, (datasets, ends), extents)
        index = (datasets[is_farthest], ends[is_farthest])
        self.values[index], self.multipliers[index] = values[is_farthest], multipliers[is_farthest]


def _raise_to_maximum(maxima: Array, index: tuple[Indices, Indices], values: Array) -> NDArray[np.bool_]:
    """Raise `maxima[index]` to `values`, where an index may repeat, and return which values are now a maximum."""
    np.maximum.at(maxima, index, values)
    return np.asarray(maxima[index] == values)

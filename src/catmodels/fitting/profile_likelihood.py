"""Profile likelihood: how far each column can move, with the others refitted, before -ln L reaches a threshold.

The confidence region need not be convex or connected, so an end can have several local solutions. Every end is searched
from the best optimum, and then from the fit's other optima. Where the region is wide, it is also searched from variants
of its solution that a local search does not reach. Those searches stop as soon as they cannot move the end.
"""

import numpy as np
from numpy.typing import NDArray

from catmodels.fitting.likelihood_surface import LikelihoodSurface
from catmodels.fitting.limit_search import search_for_ends
from catmodels.fitting.profile_domain import ProfileDomain
from catmodels.fitting.profile_ends import ProfileEnds
from catmodels.validation import Array

MAX_OPTIMUM_COUNT = 3  # of one data set and branch, from which every end is searched
MAX_OPTIMUM_EXCESS = 1.0  # above the threshold; a fit's search may have been stopped before it converged
SAME_LOSS_TOLERANCE = 0.01
MIN_START_DISTANCE = 0.5  # in coordinates; a nearer start would repeat a search
MAX_NARROW_DISTANCE = 0.6  # in coordinates, from the optimum to every end of a region that needs no restarts
RESTART_FACTOR = 3
MAX_RESTART_ROUNDS = 2
MAX_RESUMPTIONS = 3

# Values of shape (dataset_count, end_count, size), or one that broadcasts, and which ends to search from them.
type Starts = tuple[Array, NDArray[np.bool_]]


def find_profile_limits(surface: LikelihoodSurface, critical_values: Array, is_requested: NDArray[np.bool_]) -> Array:
    """Return the lower and upper limits, of shape (2, dataset_count, column_count), as values of the columns.

    At a limit, 2 (-ln L - its minimum) equals the entry in `critical_values`, unless the limit is the parameter's own.
    That array has the shape of the result, and the mask `is_requested` has shape (dataset_count, column_count).
    """
    domain = ProfileDomain(surface)
    ends = ProfileEnds(domain, surface.search_losses.min(axis=1)[:, None] + np.hstack([*critical_values]) / 2)
    ends.extents[~np.tile(is_requested, 2)] = np.inf
    best_optimum, *other_optima = _select_optima(ends)
    _search_until_solved(ends, [best_optimum])

    distances = _compute_distances(domain, ends.inner_values, surface.best_values[:, None])
    is_doubtful = (distances > MAX_NARROW_DISTANCE).any(axis=1, keepdims=True)
    for _ in range(MAX_RESTART_ROUNDS):
        previous_limits = ends.extents + ends.tolerances
        restarts = [(values, is_doubtful & is_new) for values, is_new in _generate_restarts(ends)]
        _search_until_solved(ends, [*other_optima, *restarts])
        other_optima, is_doubtful = [], (previous_limits < ends.extents) & (ends.extents < np.inf)
        if not is_doubtful.any():
            break

    return np.stack(np.split(domain.convert_extents(ends.extents), 2, axis=1))


def _search_until_solved(ends: ProfileEnds, starts: list[Starts]) -> None:
    """Search from `starts`, and then for each end that is not solved from the farthest point inside its region."""
    for _ in range(1 + MAX_RESUMPTIONS):
        is_start = np.array([mask & (ends.extents < np.inf) for _, mask in starts])
        values = np.array([np.broadcast_to(each, ends.values.shape) for each, _ in starts])
        _, datasets, end_indices = np.nonzero(is_start)
        search_for_ends(ends, datasets, end_indices, values[is_start])
        if ends.is_solved.all():
            return
        starts = [(ends.inner_values, ~ends.is_solved)]
    # Where no search converges, as at a discontinuity, the data are not shown to exclude any value.
    ends.extents[~ends.is_solved] = np.inf


def _compute_distances(domain: ProfileDomain, values: Array, others: Array) -> Array:
    space = domain.surface.space
    return np.asarray(np.abs(space.to_coordinates(values) - space.to_coordinates(others)).max(axis=-1))


def _select_optima(ends: ProfileEnds) -> list[Starts]:
    """Record the ends of the fit's searches, and return the distinct optima among them in order of their loss."""
    domain = ends.domain
    values, losses = domain.surface.search_values, domain.surface.search_losses
    is_near = losses < ends.thresholds.max(axis=1, keepdims=True) + MAX_OPTIMUM_EXCESS
    values = np.where(is_near[:, :, None], values, domain.surface.best_values[:, None])
    ends.add_points(np.nonzero(is_near)[0], values[is_near], losses[is_near], domain.compute_extents(values[is_near]))

    branches = domain.compute_branches(values)
    remaining_losses = np.where(is_near, losses, np.inf)
    optimum_counts = np.zeros(losses.shape, int)  # in each search's branch
    optima: list[Starts] = []
    while np.isfinite(remaining_losses).any():
        best = (np.arange(len(losses))[:, None], remaining_losses.argmin(axis=1, keepdims=True))
        optima.append((values[best], np.isfinite(remaining_losses[best])))
        is_same_branch = branches == branches[best]
        optimum_counts += is_same_branch
        # Points with one loss lie on a ridge or a plateau, along which a search moves by itself.
        is_repeated = (losses < losses[best] + SAME_LOSS_TOLERANCE) | (optimum_counts >= MAX_OPTIMUM_COUNT)
        is_repeated |= _compute_distances(domain, values, values[best]) < MIN_START_DISTANCE
        remaining_losses[is_same_branch & is_repeated] = np.inf
    return optima


def _generate_restarts(ends: ProfileEnds) -> list[Starts]:
    """Return variants of each end's values, marked where they differ from them."""
    domain = ends.domain
    space = domain.surface.space
    values = ends.values
    first_start, last_start = (space.to_unclipped_values(corner) for corner in space.start_box)
    center = space.to_unclipped_values(np.mean(space.start_box, axis=0))
    is_unconstrained = np.isin(range(space.size), space.unconstrained)

    # On a plateau the gradient is 0, so a value outside its start range returns to the center, or to near its top.
    margins = RESTART_FACTOR * (last_start - first_start) * ~space.is_logarithmic
    is_outside = is_unconstrained & ((values < first_start - margins) | (values > last_start + margins))
    is_high = space.is_logarithmic & (values > last_start)
    variants = [np.where(is_outside, center, values), np.where(is_high, last_start / RESTART_FACTOR, values)]

    # Errors can be put down to a shallow model or to guesses, so a rate and the scales move together.
    is_rate = is_unconstrained & ~space.is_logarithmic & (domain.low >= 0) & (domain.high <= 1)
    for slot in np.flatnonzero(is_rate).tolist():
        is_raised = values[:, :, slot] < (domain.low[slot] + domain.high[slot]) / 2
        factors = np.where(is_raised, RESTART_FACTOR, 1 / RESTART_FACTOR)[:, :, None]
        variants.append(np.where(domain.is_scale, values * factors, values))
        variants[-1][:, :, slot] = np.where(is_raised, domain.high[slot], domain.low[slot])
    if not is_rate.any():
        variants.append(np.where(domain.is_scale, values * RESTART_FACTOR, values))

    for slot in domain.isolated_slots.tolist():
        variants.append(values.copy())
        is_on_bound = values[:, :, slot] <= domain.low[slot]
        variants[-1][:, :, slot] = np.where(is_on_bound, first_start[slot], domain.low[slot])
    return [(each, (each != values).any(axis=2)) for each in variants]

"""The modes of a posterior, each with its Laplace approximation, found from the optima of a fit.

Everything here is in the points of a `Prior`, so that a direction in which the likelihood is flat has the precision 1.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from catmodels.fitting.prior import Prior
from catmodels.search.fisher_scoring import MultistartResult
from catmodels.validation import Array, Indices

OPTIMUM_WINDOW = 6.0  # in -ln L above the best optimum; a worse one is not followed
OPTIMUM_RESOLUTION = 0.1  # searches whose losses are closer count as one optimum
MAX_OPTIMUM_COUNT = 8
MAX_OPTIMA_PER_CHOICE = 2
MAX_TOGGLE_COUNT = 2  # the optional parameters in which a start differs from its optimum
MAX_ITERATIONS = 20
UNPRUNED_ITERATIONS = 2
MODE_WINDOW = 6.0  # a search that is unlikely to end within this of the best is stopped
DECREASE_TOLERANCE = 0.1
INITIAL_RADIUS = 1.5  # of the trust region
MAX_CURVATURE = 1e12  # keeps the prior's precision above the rounding error


class Integrand(NamedTuple):
    """A prior and a -ln L. Both functions take (batch_size, size) points, their states and their data set indices."""

    prior: Prior
    compute_losses: Callable[[Array, Indices, Indices], Array]
    compute_derivatives: Callable[[Array, Indices, Indices], tuple[Array, Array, Array]]  # loss, gradient, curvature


class PosteriorModes(NamedTuple):
    """The normal approximation at each mode. A data set with fewer modes than another is padded with masses of 0."""

    masses: Array  # (dataset_count, mode_count), as fractions of a data set's total
    states: Indices  # (dataset_count, mode_count)
    centers: Array  # (dataset_count, mode_count, size)
    precisions: Array  # (dataset_count, mode_count, size, size)


def _select_optima(prior: Prior, searches: MultistartResult) -> tuple[Indices, Array, Indices, Array]:
    """Return the row in `searches`, the point and the state of each distinct optimum, and its rank in its choice."""
    row_count = len(searches.losses)
    rows, starts = np.nonzero(searches.losses <= searches.losses.min(axis=1, keepdims=True) + OPTIMUM_WINDOW)
    losses, values = searches.losses[rows, starts], searches.values[rows, starts]
    keys = np.column_stack([rows, values[:, prior.space.choices].round()])
    order = np.lexsort((losses, *keys.T[::-1]))
    is_new_choice = np.diff(keys[order], axis=0, prepend=np.nan).any(axis=1)
    distinct_counts = np.cumsum(is_new_choice | (np.diff(losses[order], prepend=0) > OPTIMUM_RESOLUTION))
    ranks = distinct_counts - np.maximum.accumulate(np.where(is_new_choice, distinct_counts, 0))
    is_kept = (np.diff(distinct_counts, prepend=0) > 0) & (ranks < MAX_OPTIMA_PER_CHOICE)
    kept, ranks = order[is_kept], ranks[is_kept]
    order = np.lexsort((losses[kept], rows[kept]))
    order = order[_compute_row_positions(rows[kept][order], row_count) < MAX_OPTIMUM_COUNT]
    return rows[kept[order]], *prior.to_points(values[kept[order]]), ranks[order]


def _compute_row_positions(sorted_rows: Indices, row_count: int) -> Indices:
    """Return the index of each entry among those that have the same row."""
    return np.arange(len(sorted_rows)) - np.searchsorted(sorted_rows, np.arange(row_count))[sorted_rows]


def _create_starts(prior: Prior, searches: MultistartResult) -> tuple[Indices, Array, Indices]:
    """Return the row, point and state of each start, ordered by row.

    Each choice's best optimum is also tried with optional parameters toggled. The prior's center is added because a
    wide mode can hold more mass than a narrow one with a lower loss.
    """
    rows, points, states, ranks = _select_optima(prior, searches)
    is_best = np.diff(rows, prepend=-1) > 0
    starts = [(rows, points, states)]
    if not prior.directions:  # a direction is undefined at the center
        starts.append((rows[is_best], np.zeros_like(points[is_best]), states[is_best]))
    for toggles in range(1, prior.optional_state_count):
        if toggles.bit_count() <= MAX_TOGGLE_COUNT:
            starts.append((rows[ranks == 0], points[ranks == 0], states[ranks == 0] ^ toggles))
    rows, points, states = (np.concatenate(parts) for parts in zip(*starts, strict=True))
    order = np.argsort(rows, kind="stable")
    return rows[order], points[order], states[order]


def _differentiate_posterior(
    integrand: Integrand, points: Array, states: Indices, datasets: Indices
) -> tuple[Array, Array, Array]:
    """Return -ln of the unnormalized posterior density, its gradient, and a positive definite curvature."""
    losses, gradients, curvatures = integrand.compute_derivatives(points, states, datasets)
    losses = losses + np.einsum("ij,ij->i", points, points) / 2
    gradients = gradients + points
    for entries in integrand.prior.directions:
        # The density of the length is used, since that of the point has its mode at 0, where no direction is defined.
        squares = np.einsum("ij,ij->i", points[:, entries], points[:, entries])
        losses -= (entries.stop - entries.start - 1) * np.log(squares / (entries.stop - entries.start)) / 2
        gradients[:, entries] -= (entries.stop - entries.start - 1) * points[:, entries] / squares[:, None]
    is_finite = np.isfinite(losses + gradients.sum(axis=1) + curvatures.sum(axis=(1, 2)))
    gradients[~is_finite], curvatures[~is_finite] = 0, 0
    largest = np.abs(curvatures).max(axis=(1, 2), keepdims=True, initial=0)
    precisions = curvatures / np.maximum(largest / MAX_CURVATURE, 1) + np.eye(points.shape[1])
    return np.where(np.isnan(losses), np.inf, losses), gradients, precisions


def find_posterior_modes(integrand: Integrand, searches: MultistartResult, datasets: Indices) -> PosteriorModes:
    """Return the normal approximation at each distinct mode, weighted by its mass.

    `searches` has a row for each entry of `datasets`. The modes are searched by Gauss-Newton steps in a trust region.
    """
    rows, points, states = _create_starts(integrand.prior, searches)
    losses, gradients, precisions = _differentiate_posterior(integrand, points, states, datasets[rows])
    first_starts = np.searchsorted(rows, np.arange(len(datasets)))
    radii = np.full(len(rows), INITIAL_RADIUS)
    active = np.arange(len(rows))
    for iteration in range(MAX_ITERATIONS):
        newton_steps = np.linalg.solve(precisions[active], -gradients[active, :, None])[:, :, 0]
        decreases = -np.einsum("ij,ij->i", newton_steps, gradients[active]) / 2
        lengths = np.linalg.norm(newton_steps, axis=1)
        fractions = np.minimum(radii[active] / np.maximum(lengths, 1e-300), 1)
        is_active = decreases * fractions > DECREASE_TOLERANCE
        if iteration >= UNPRUNED_ITERATIONS:
            best_losses = np.minimum.reduceat(losses, first_starts)[rows[active]]
            is_active &= losses[active] - 2 * decreases < best_losses + MODE_WINDOW
        if not is_active.any():
            break
        active, steps = active[is_active], (newton_steps * fractions[:, None])[is_active]
        trial_points = points[active] + steps
        trial = _differentiate_posterior(integrand, trial_points, states[active], datasets[rows[active]])
        is_lower = trial[0] < losses[active]
        radii[active] = np.linalg.norm(steps, axis=1) * np.where(is_lower, 2, 1 / 3)
        for array, update in zip((points, losses, gradients, precisions), (trial_points, *trial), strict=True):
            array[active[is_lower]] = update[is_lower]
    return _combine_modes(rows, losses, states, points, precisions)


def _combine_modes(rows: Indices, losses: Array, states: Indices, points: Array, precisions: Array) -> PosteriorModes:
    """Return each row's modes, without those that are negligible or within one SD of a higher one."""
    row_count = int(rows[-1]) + 1
    order = np.lexsort((losses, rows))
    positions = _compute_row_positions(rows, row_count)
    table = np.full((row_count, positions.max() + 1), -1)  # the indices of each row's modes, the highest first
    table[rows, positions] = order
    is_kept = table >= 0
    for column in range(table.shape[1] - 1):
        higher, lower = table[:, column], table[:, column + 1 :]
        differences = points[lower] - points[higher, None]
        is_near = ((differences @ precisions[higher]) * differences).sum(axis=2) < 1
        is_kept[:, column + 1 :] &= ~(is_near & (states[lower] == states[higher, None]) & is_kept[:, [column]])
    log_masses = -np.minimum(losses, 1e300) - np.linalg.slogdet(precisions)[1] / 2
    log_weights = np.where(is_kept, log_masses[table], -np.inf)
    log_weights -= log_weights.max(axis=1, keepdims=True)
    is_kept &= log_weights > -MODE_WINDOW
    columns = np.argsort(~is_kept, axis=1, kind="stable")[:, : is_kept.sum(axis=1).max()]
    weights = np.take_along_axis(np.exp(log_weights) * is_kept, columns, axis=1)
    modes = np.take_along_axis(table, columns, axis=1)
    return PosteriorModes(weights / weights.sum(axis=1, keepdims=True), states[modes], points[modes], precisions[modes])

"""Local searches for the ends of profile-likelihood intervals, all advancing together.

An end maximizes its extent subject to loss <= threshold. As in Venzon & Moolgavkar (1988), each step solves that
problem on a quadratic model of the loss, so that the limit and the other parameters converge together. As in Fischer &
Lewis (2021), a trust region makes that safe where the model is poor or singular. A step is judged by the Lagrangian,
loss - multiplier * extent, whose multiplier is the slope of the profile.
"""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from catmodels._core import kernels
from catmodels.fitting.likelihood_surface import cap_information
from catmodels.fitting.profile_domain import ProfileDomain
from catmodels.fitting.profile_ends import EXTENT_TOLERANCE, LOSS_TOLERANCE, ProfileEnds
from catmodels.validation import Array, Indices

MAX_ITERATIONS = 50
DECREASE_TOLERANCE = 1e-3  # on the decrease of the Lagrangian that the last step predicts; that step is not evaluated
REMAINING_DECREASE_FACTOR = 3  # the assumed bound on all further decrease, as a multiple of the next step's
INITIAL_RADIUS, MIN_RADIUS, MAX_RADIUS = 1.0, 1e-4, 4.0
NEGLIGIBLE_GRADIENT = 3e-3  # with less, a coordinate without curvature does not move to the edge of the trust region
MIN_ACTIVE_GRADIENT = 0.1  # with less, a bound does not constrain the optimum
SUFFICIENT_GAIN = 0.25  # of the most that one coordinate can gain in the trust region
MAX_SECANT_STEP = 0.7  # after a longer step, the curvature is the information alone
MAX_CURVATURE_GROWTH = 10
MAX_RETREAT = 0.1  # the fraction of its progress that a search may give up inside the confidence region
BOUNDARY_MARGIN = 0.2  # a loss this near the threshold is on the boundary of the confidence region
REPEAT_DISTANCE = 0.3  # a search that comes this near a known end would converge to it
BOUND_INFORMATION = 1e4  # see `cap_information`


@dataclass
class _Searches:
    """The state of the searches that are still running. Derivatives are with respect to the local coordinates."""

    datasets: Indices
    ends: Indices
    low: Array
    high: Array
    radii: Array
    min_extents: Array  # the largest that the search has reached in the confidence region
    values: Array
    scales: Array  # see `LocalCoordinates`
    losses: Array
    gradients: Array
    curvatures: Array
    extents: Array
    extent_gradients: Array

    def select(self, rows: Indices) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


class _Steps(NamedTuple):
    """A step for each search, with what the quadratic model predicts for it."""

    steps: Array
    multipliers: Array
    changes: Array  # of the loss
    gains: Array  # of the extent


def search_for_ends(known: ProfileEnds, datasets: Indices, ends: Indices, starts: Array) -> None:
    """Search for each end from its searched values in `starts`, and add the results to `known`.

    A search stops early once it is unlikely to exceed what is known of its end.
    """
    if not len(datasets):
        return
    domain = known.domain
    low, high = domain.get_bounds(starts)
    values = np.clip(starts, low, high)
    radii, min_extents = np.full(len(ends), INITIAL_RADIUS), np.full(len(ends), -np.inf)
    evaluation = _evaluate(known, datasets, ends, values)
    searches = _Searches(datasets, ends, low, high, radii, min_extents, values, *evaluation)
    searches = searches.select(np.flatnonzero(np.isfinite(searches.losses)))
    solver = kernels.LimitStepSolver(starts.shape[1])
    for _ in range(MAX_ITERATIONS):
        steps = _propose_steps(solver, known, searches)
        running = np.flatnonzero(~_finish_searches(known, searches, steps))
        if not len(running):
            return
        if len(running) < len(searches.ends):
            searches, steps = searches.select(running), _Steps._make(array[running] for array in steps)
        _take_steps(known, searches, steps)


def _evaluate(
    known: ProfileEnds, datasets: Indices, ends: Indices, values: Array
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """Return the scales, losses, gradients, curvatures, extents and their gradients. A failure has an infinite loss."""
    domain = known.domain
    with np.errstate(all="ignore"):
        losses, gradients, information = domain.surface.compute_derivatives(values, datasets)
        scales = known.domain.coordinates.select_scales(information)
        units = known.domain.coordinates.compute_units(values, scales)
        extents, extent_gradients = domain.differentiate_extents(values, units, ends)
        gradients *= units
        information *= units[:, :, None] * units[:, None]
        information = cap_information(domain.surface.space, values, information, BOUND_INFORMATION + gradients**2)
        totals = losses + (gradients + extent_gradients).sum(axis=1) + information.sum(axis=(1, 2))
    if (is_failed := ~(np.abs(totals) < 1e100)).any():
        losses[is_failed] = np.inf
        gradients[is_failed] = extent_gradients[is_failed] = information[is_failed] = 0
    known.add_points(datasets, values, losses, extents)
    return scales, losses, gradients, information, extents[np.arange(len(ends)), ends], extent_gradients


def _propose_steps(solver: kernels.LimitStepSolver, known: ProfileEnds, searches: _Searches) -> _Steps:
    values, radii = searches.values, searches.radii
    count, size = values.shape
    gradients, curvatures, extent_gradients = searches.gradients, searches.curvatures, searches.extent_gradients
    points = known.domain.coordinates.to_points(np.array([values, searches.low, searches.high]), searches.scales)
    low, high = points[1:] - points[0]

    # The largest entry of each simplex is 1 minus the others.
    rows, simplexes = np.arange(count), known.domain.surface.space.simplexes
    pivots = [first + values[:, first:end].argmax(axis=1) for first, end in simplexes]
    if pivots:
        basis = np.tile(np.eye(size), (count, 1, 1))
        for pivot, (first, end) in zip(pivots, simplexes, strict=True):
            basis[rows, pivot, first:end] -= 1
            low[rows, pivot] = high[rows, pivot] = 0
        gradients, extent_gradients = np.vecmat(gradients, basis), np.vecmat(extent_gradients, basis)
        curvatures = basis.mT @ curvatures @ basis

    damped = curvatures + np.eye(size) * (NEGLIGIBLE_GRADIENT / radii)[:, None, None]
    index = (searches.datasets, searches.ends)
    budgets = known.thresholds[index] - searches.losses
    known_extents = np.maximum(known.inner_extents[index], known.extents[index])
    min_gains = np.minimum(known_extents, known.domain.max_extents[searches.ends]) - searches.extents
    steps, multipliers = np.empty(values.shape), np.empty(count)
    max_gains = np.maximum(
        extent_gradients * np.minimum(high, radii[:, None]), extent_gradients * np.maximum(low, -radii[:, None])
    )
    sufficient_gains = SUFFICIENT_GAIN * max_gains.max(axis=1)
    solver.solve(
        gradients, damped, extent_gradients, low, high, radii, budgets, min_gains, sufficient_gains, steps, multipliers
    )
    is_failed = ~np.isfinite(steps.sum(axis=1) + multipliers)
    steps[is_failed] = multipliers[is_failed] = 0

    for pivot, (first, end) in zip(pivots, simplexes, strict=True):
        totals = steps[:, first:end].sum(axis=1)
        steps[rows, pivot] = -totals
        steps *= (values[rows, pivot] / np.maximum(totals, values[rows, pivot]))[:, None]
    changes = np.vecdot(searches.gradients + np.matvec(searches.curvatures, steps) / 2, steps)
    return _Steps(steps, multipliers, changes, np.vecdot(searches.extent_gradients, steps))


def _finish_searches(known: ProfileEnds, searches: _Searches, steps: _Steps) -> NDArray[np.bool_]:
    """Record the searches that have converged, and return which ones stop."""
    excesses = searches.losses - known.thresholds[searches.datasets, searches.ends]
    lengths = np.abs(steps.steps).max(axis=1)
    is_truncated = lengths >= 0.99 * searches.radii
    # A truncated step understates the decrease that remains.
    decreases = (steps.multipliers * steps.gains - steps.changes) / np.where(is_truncated, np.minimum(lengths, 1), 1)
    is_stalled = (searches.radii < MIN_RADIUS) | (lengths == 0)
    is_converged = (np.abs(excesses) < LOSS_TOLERANCE) & ((decreases < DECREASE_TOLERANCE) | is_stalled)
    is_open = (excesses < LOSS_TOLERANCE) & _is_bound_limited(known.domain, searches, steps, is_converged)

    # An extent can approach its maximum only as values grow without bound. The profile is then vertical at the end.
    tolerances = EXTENT_TOLERANCE * (searches.extents - known.best_extents[searches.datasets, searches.ends])
    loss_tolerances = steps.multipliers * tolerances / REMAINING_DECREASE_FACTOR
    is_saturated = (excesses < LOSS_TOLERANCE) & (np.abs(decreases) + np.abs(excesses) < loss_tolerances)
    is_saturated &= (np.abs(searches.values) > known.domain.large_values).any(axis=1)
    is_open |= is_saturated & (searches.extents + 5 * tolerances > known.domain.max_extents[searches.ends])
    is_converged |= is_saturated
    if (is_finished := is_converged | is_open).any():
        extents = np.where(is_open, np.inf, searches.extents + np.where(is_truncated, 0, steps.gains))
        arrays: tuple[NDArray[Any], ...] = (
            searches.datasets,
            searches.ends,
            searches.values,
            extents,
            steps.multipliers,
        )
        known.add_ends(*(array[is_finished] for array in arrays))
    return np.asarray(is_finished | is_stalled | _is_redundant(known, searches, steps, decreases))


def _is_bound_limited(
    domain: ProfileDomain, searches: _Searches, steps: _Steps, is_converged: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return which searches an arbitrary bound holds back: of the column itself, or of another slot at convergence."""
    is_high = domain.is_high_arbitrary & (searches.values >= domain.high)
    is_low = domain.is_low_arbitrary & (searches.values <= domain.low)
    # A value just above an isolated bound trades off without limit against a scale, but not against a share.
    is_above_isolated = (searches.values > domain.low) & (searches.values <= domain.continuous_low)
    is_low |= is_above_isolated & domain.is_logarithmic_end[searches.ends, None]
    outward = 1.0 * is_high - is_low
    if not outward.any():
        return np.zeros(len(outward), bool)
    min_extent_gradients = 0.01 * np.abs(searches.extent_gradients).max(axis=1, keepdims=True)
    residuals = searches.gradients + np.matvec(searches.curvatures, steps.steps)
    residuals -= steps.multipliers[:, None] * searches.extent_gradients
    # Beyond such a bound a value can only be multiplied or divided, so the gradient that counts is in its logarithm.
    residuals *= np.abs(searches.values) / domain.coordinates.compute_units(searches.values, searches.scales)
    is_active = is_converged[:, None] & (outward * residuals < -MIN_ACTIVE_GRADIENT)
    return np.asarray((is_active | (outward * searches.extent_gradients > min_extent_gradients)).any(axis=1))


def _is_redundant(known: ProfileEnds, searches: _Searches, steps: _Steps, decreases: Array) -> NDArray[np.bool_]:
    """Return which searches cannot move their end, given the decrease in the Lagrangian that `steps` predict."""
    domain, index = known.domain, (searches.datasets, searches.ends)
    is_open = known.extents[index] == np.inf
    is_solved = known.is_solved[index] & ~is_open
    shortfalls = np.where(is_solved, known.extents[index], known.inner_extents[index]) - searches.extents - steps.gains
    excesses = searches.losses + steps.changes + steps.multipliers * shortfalls - known.thresholds[index]
    is_worse = excesses - REMAINING_DECREASE_FACTOR * decreases > np.where(is_solved, -LOSS_TOLERANCE, LOSS_TOLERANCE)
    if not is_solved.any():
        return np.asarray(is_open | is_worse)
    solutions = known.values[index]
    offsets = (searches.values - solutions) / domain.coordinates.compute_units(searches.values, searches.scales)
    is_repeated = is_solved & (np.abs(offsets + steps.steps).max(axis=1) < REPEAT_DISTANCE)
    is_repeated &= excesses > -2 * LOSS_TOLERANCE
    is_repeated &= domain.compute_branches(searches.values) == domain.compute_branches(solutions)
    return np.asarray(is_open | is_worse | is_repeated)


def _take_steps(known: ProfileEnds, searches: _Searches, steps: _Steps) -> None:
    """Evaluate the steps, accept those that make progress, and adapt the radii and the curvatures."""
    coordinates = known.domain.coordinates
    values = coordinates.move_values(searches.values, searches.scales, steps.steps, searches.low, searches.high)
    scales, losses, gradients, information, extents, extent_gradients = _evaluate(
        known, searches.datasets, searches.ends, values
    )

    budgets = known.thresholds[searches.datasets, searches.ends] - searches.losses
    changes, gains = losses - searches.losses, extents - searches.extents
    predicted_decreases = np.maximum(steps.multipliers * steps.gains - steps.changes, 1e-100)
    ratios = (steps.multipliers * gains - changes) / predicted_decreases
    has_advanced = (budgets > 0) & (gains > 0.25 * np.abs(steps.gains))
    is_accepted = (ratios > 0.05) | (has_advanced & (changes < 1.5 * budgets))
    # The multiplier changes from step to step, so the Lagrangian alone would let a search cycle.
    searches.min_extents = np.maximum(
        searches.min_extents, np.where(budgets > -BOUNDARY_MARGIN, searches.extents, -np.inf)
    )
    distances = np.abs(searches.min_extents - known.best_extents[searches.datasets, searches.ends])
    is_accepted &= (extents > searches.min_extents - MAX_RETREAT * distances) | (budgets - changes < BOUNDARY_MARGIN)
    is_accurate = (ratios > 0.5) | (has_advanced & (changes - steps.changes < 0.3 * budgets))
    lengths = np.abs(steps.steps).max(axis=1)
    accepted_radii = np.where(is_accurate, np.clip(2 * lengths, searches.radii, MAX_RADIUS), searches.radii)
    searches.radii = np.where(is_accepted, accepted_radii, 0.4 * lengths)

    # The curvature is updated in the old coordinates. After a short step, it keeps most of its earlier updates.
    factors = coordinates.compute_units(values, searches.scales) / coordinates.compute_units(values, scales)
    outer_factors = factors[:, :, None] * factors[:, None]
    gradient_changes = gradients * factors - searches.gradients
    gradient_changes -= steps.multipliers[:, None] * (extent_gradients * factors - searches.extent_gradients)
    weights = is_accepted * np.minimum(lengths / MAX_SECANT_STEP, 1)
    searches.curvatures += weights[:, None, None] * (information * outer_factors - searches.curvatures)
    is_informative = np.isfinite(losses) & (lengths < MAX_SECANT_STEP)
    _apply_secant_update(searches.curvatures, steps.steps, gradient_changes, is_informative)
    searches.curvatures[is_accepted] /= outer_factors[is_accepted]
    for current, new in (
        (searches.values, values),
        (searches.scales, scales),
        (searches.losses, losses),
        (searches.gradients, gradients),
        (searches.extents, extents),
        (searches.extent_gradients, extent_gradients),
    ):
        np.copyto(current.T, new.T, where=is_accepted)


def _apply_secant_update(curvatures: Array, steps: Array, gradient_changes: Array, mask: NDArray[np.bool_]) -> None:
    """Make `curvatures` agree with the changes in gradient where `mask` is True, by Powell's damped BFGS update.

    The information omits the curvature of the extent, and differs from the Hessian wherever the model misfits.
    """
    predicted_changes = np.matvec(curvatures, steps)
    predicted, observed = np.vecdot(predicted_changes, steps), np.vecdot(gradient_changes, steps)
    # Along a direction without curvature, rounding errors would make the update indefinite.
    mask = mask & (predicted > 1e-30 + 1e-6 * np.einsum("bii,bi->b", curvatures, steps**2))
    # The update is also limited from above, since a step to where a response is nearly impossible says little of here.
    max_changes = np.where(observed < predicted, 0.8 * predicted, MAX_CURVATURE_GROWTH * (predicted + 0.3))
    weights = np.minimum(max_changes / np.maximum(np.abs(observed - predicted), 1e-100), 1)
    gradient_changes = predicted_changes + weights[:, None] * (gradient_changes - predicted_changes)
    observed = predicted + weights * (observed - predicted)
    added = gradient_changes * (mask / np.sqrt(np.maximum(observed, 1e-100)))[:, None]
    removed = predicted_changes * (mask / np.sqrt(np.maximum(predicted, 1e-100)))[:, None]
    curvatures += added[:, :, None] * added[:, None] - removed[:, :, None] * removed[:, None]

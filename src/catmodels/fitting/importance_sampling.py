"""Integrate a likelihood over a prior by importance sampling around the posterior's modes.

The proposal is a mixture of the prior and of t distributions. A posterior with a plateau or a curved ridge is much
wider than its curvature at the mode implies, so each mode has a component for each of several `TEMPERATURES`. After
each round, the draws are reallocated to the components that found the mass, and every draw is weighted against the
mixture of all the rounds, as in adaptive multiple importance sampling (Cornuet et al., 2012).

All data sets use the same random numbers, and each stops at its own precision, so that a result does not depend on
the rest of its batch.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv, ndtri

from catmodels.fitting.posterior_modes import Integrand, PosteriorModes
from catmodels.validation import Array, Indices

ROUND_SIZES = (96, 96, 128)
TARGET_ERROR = 0.25  # the standard error of the logarithm at which a data set stops
TEMPERATURES = np.array([1.2, 5, 20])  # each divides the curvature of -ln L
TAIL_DEGREES = 8  # the degrees of freedom of the t distributions
PRIOR_FRACTION = 1 / 16  # of the draws; it bounds the weights, and reaches the states that have no mode
MAX_LOSS = 1e300  # stands for an infinite loss


class _Components(NamedTuple):
    """The t distributions of each data set. The first two axes are those of the data set and the mode."""

    is_used: NDArray[np.bool_]
    states: Indices
    centers: Array
    axes: Array  # the eigenvectors of the curvature, as columns
    precisions: Array  # along each axis, of shape (dataset_count, mode_count, temperature_count, size)


def _create_components(modes: PosteriorModes) -> _Components:
    eigenvalues, axes = np.linalg.eigh(modes.precisions)
    precisions = 1 + np.maximum(eigenvalues - 1, 0)[:, :, None] / TEMPERATURES[:, None]
    return _Components(modes.masses > 0, modes.states, modes.centers, axes, precisions)


def _draw_points(
    components: _Components, fractions: Array, count: int, state_count: int, rng: np.random.Generator
) -> tuple[Array, Indices]:
    """Return (dataset_count, count, size) points and their states, from a Latin hypercube."""
    size = components.centers.shape[2]
    strata = rng.permuted(np.tile(np.arange(count), (1 + size, 1)), axis=1).T
    quantiles = (strata + rng.random(strata.shape)) / count
    normals = ndtri(quantiles[:, 1:])
    deviates = normals / np.sqrt(2 * gammaincinv(TAIL_DEGREES / 2, quantiles[:, :1]) / TAIL_DEGREES)
    selectors = (np.arange(count) + rng.random()) / count
    boundaries = np.cumsum(fractions.reshape(len(fractions), -1), axis=1)
    sources = (selectors >= boundaries[:, :, None]).sum(axis=1)
    source_modes, temperatures = np.divmod(sources, len(TEMPERATURES))
    points = np.tile(normals, (len(sources), 1, 1))  # the draws beyond the last component are from the prior
    states = np.tile(rng.integers(state_count, size=count), (len(sources), 1))
    for mode, is_used in enumerate(components.is_used.T):
        rows = np.flatnonzero(is_used)
        deviations = components.precisions[rows, mode] ** -0.5
        scaled = deviates * deviations[np.arange(len(rows))[:, None], temperatures[rows]]
        draws = components.centers[rows, mode, None] + scaled @ components.axes[rows, mode].swapaxes(1, 2)
        is_source = source_modes[rows] == mode
        points[rows] = np.where(is_source[:, :, None], draws, points[rows])
        states[rows] = np.where(is_source, components.states[rows, mode, None], states[rows])
    return points, states


def _compute_density_ratios(components: _Components, points: Array, states: Indices, state_count: int) -> Array:
    """Return the densities over the prior's, of shape (dataset_count, mode_count, temperature_count, count)."""
    size = points.shape[2]
    exponent = (TAIL_DEGREES + size) / 2
    constant = math.lgamma(exponent) - math.lgamma(TAIL_DEGREES / 2) - size * math.log(TAIL_DEGREES / 2) / 2
    prior_terms = np.einsum("dni,dni->dn", points, points) / 2 + constant + math.log(state_count)
    ratios = np.zeros((*components.precisions.shape[:3], points.shape[1]))
    for mode, is_used in enumerate(components.is_used.T):
        rows = np.flatnonzero(is_used)
        precisions = components.precisions[rows, mode]
        rotated = (points[rows] - components.centers[rows, mode, None]) @ components.axes[rows, mode]
        log_ratios = -exponent * np.log1p(precisions @ (rotated**2).swapaxes(1, 2) / TAIL_DEGREES)
        log_ratios += prior_terms[rows, None] + np.log(precisions).sum(axis=2, keepdims=True) / 2
        has_state = states[rows] == components.states[rows, mode, None]
        ratios[rows, mode] = np.exp(np.minimum(log_ratios, 690)) * has_state[:, None]
    return ratios


def _allocate_draws(masses: Array) -> Array:
    """Return each component's fraction of the draws. The masses are uncertain, so their differences are reduced."""
    roots = np.sqrt(masses)
    return np.asarray((1 - PRIOR_FRACTION) * roots / roots.sum(axis=(1, 2), keepdims=True))


def integrate_likelihood(
    integrand: Integrand, modes: PosteriorModes, datasets: Indices, seed: int
) -> tuple[Array, Array]:
    """Return -ln of each data set's marginal likelihood, and its Monte Carlo standard error."""
    state_count, size = integrand.prior.state_count, integrand.prior.size
    rng = np.random.default_rng(seed)
    estimates, errors = np.empty((2, len(datasets)))
    active = np.arange(len(datasets))
    components = _create_components(modes)
    masses = modes.masses[:, :, None].repeat(len(TEMPERATURES), axis=2) / len(TEMPERATURES)
    draw_counts = np.zeros(masses.shape)  # expected from each component, over the rounds
    losses, ratios = np.zeros((len(active), 0)), np.zeros((*masses.shape, 0))
    for count in ROUND_SIZES:
        fractions = _allocate_draws(masses)
        draw_counts += count * fractions
        points, states = _draw_points(components, fractions, count, state_count, rng)
        flat_points = points.reshape(states.size, size)
        new_losses = integrand.compute_losses(flat_points, states.ravel(), datasets[active].repeat(count))
        losses = np.hstack([losses, np.fmin(new_losses, MAX_LOSS).reshape(states.shape)])
        ratios = np.concatenate([ratios, _compute_density_ratios(components, points, states, state_count)], axis=3)

        densities = PRIOR_FRACTION * losses.shape[1] + np.einsum("dmt,dmtn->dn", draw_counts, ratios)
        log_weights = -losses - np.log(densities)
        largest = log_weights.max(axis=1, keepdims=True)
        weights = np.exp(log_weights - largest)
        totals = weights.sum(axis=1, keepdims=True)
        weights /= totals
        estimates[active] = -(largest + np.log(totals))[:, 0]
        errors[active] = np.sqrt(np.maximum((weights**2).sum(axis=1) - 1 / weights.shape[1], 0))

        is_active = errors[active] > TARGET_ERROR
        if not is_active.any():
            break
        masses = 0.2 * masses + 0.8 * draw_counts * np.einsum("dmtn,dn->dmt", ratios, weights / densities)
        components = _Components._make(array[is_active] for array in components)
        active = active[is_active]
        masses = masses[is_active]
        draw_counts = draw_counts[is_active]
        losses = losses[is_active]
        ratios = ratios[is_active]
    return estimates, errors

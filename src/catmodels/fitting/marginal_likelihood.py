"""The marginal likelihood of a fitted model: its likelihood, averaged over the `Prior` of its free parameters.

It is computed as a *penalty*, the amount by which -ln of the marginal likelihood exceeds the fit's -ln L.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from catmodels._core.parallel import limit_blas_threads, map_parallel
from catmodels.fitting.importance_sampling import integrate_likelihood
from catmodels.fitting.posterior_modes import Integrand, find_posterior_modes
from catmodels.fitting.prior import Prior
from catmodels.fitting.problem import FitProblem
from catmodels.fitting.refitting import evaluate_at_optima
from catmodels.fitting.results import FitBatch
from catmodels.parameters import BoundParameter, Values
from catmodels.search.fisher_scoring import MultistartResult, compute_evaluator_losses, compute_loss_derivatives
from catmodels.validation import Array, Indices

CHUNK_MATRIX_CELLS = 2**13  # the data sets that are integrated together, times the squared number of parameters
MAX_CHUNK_SIZE = 128
TRANSFORM_STEP = 1e-3  # of a finite difference in a point
NONSMOOTH_STEP = 0.2
ERROR_FACTOR = 2  # the weights have heavy tails, so the standard error understates the typical error by up to this


class Penalties(NamedTuple):
    """For each data set, -ln of the marginal likelihood less the fit's -ln L, and the margin of error of that."""

    values: Array
    errors: Array


def _create_integrand(problem: FitProblem, prior: Prior) -> Integrand:
    evaluator = problem.create_evaluator()

    def compute_losses(points: Array, states: Indices, datasets: Indices) -> Array:
        values = prior.to_values(points, states)
        if problem.analytic_likelihoods:
            return compute_evaluator_losses(evaluator, values, datasets)
        return problem.compute_search_losses(values, datasets)

    def compute_derivatives(points: Array, states: Indices, datasets: Indices) -> tuple[Array, Array, Array]:
        count, size = points.shape
        steps = TRANSFORM_STEP * np.vstack([np.zeros((1, size)), np.eye(size), -np.eye(size)])
        neighbors = (points[:, None] + steps).reshape(count * len(steps), size)
        all_values = prior.to_values(neighbors, states.repeat(len(steps))).reshape(count, len(steps), -1)
        values, above, below = np.split(all_values, [1, 1 + size], axis=1)
        jacobians = (above - below) / (2 * TRANSFORM_STEP)
        losses, gradients, information = compute_loss_derivatives(evaluator, values[:, 0], datasets)
        is_moved = jacobians.any(axis=1)  # at a bound, the derivative in a slot that does not move can be infinite
        gradients = np.where(is_moved, gradients, 0)
        information = np.where(is_moved[:, None] & is_moved[:, :, None], information, 0)
        curvatures = jacobians @ information @ jacobians.swapaxes(1, 2)
        # Near a bound the gradient is not 0 at the mode, and most of the curvature is that of the transformation.
        transform_terms = np.einsum("nij,nj->ni", above + below - 2 * values, gradients) / TRANSFORM_STEP**2
        curvatures += np.maximum(transform_terms, 0)[:, None] * np.eye(size)
        return losses, np.einsum("nij,nj->ni", jacobians, gradients), curvatures

    return Integrand(prior, compute_losses, compute_derivatives)


def _estimate_marginal_losses(
    integrand: Integrand, searches: MultistartResult, datasets: Indices, seed: int
) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):  # the prior's tails reach values at which a model overflows
        modes = find_posterior_modes(integrand, searches, datasets)
        estimates, standard_errors = integrate_likelihood(integrand, modes, datasets, seed)
    return estimates, ERROR_FACTOR * standard_errors


@limit_blas_threads()
def compute_penalties(fits: FitBatch, seed: int) -> Penalties:
    """Return the penalties of a batch that was fitted by likelihood, and in which every data set has a fit."""
    problem = fits.fit_problem
    prior = Prior(problem.reparameterization.parameters)
    if not prior.space.size:
        return Penalties(np.zeros(len(fits)), np.zeros(len(fits)))

    def integrate_chunk(datasets: Indices) -> tuple[Array, Array]:
        searches = MultistartResult._make(array[datasets] for array in fits.searches)
        return _estimate_marginal_losses(_create_integrand(problem, prior), searches, datasets, seed)

    datasets = np.arange(len(fits))
    chunk_size = min(max(CHUNK_MATRIX_CELLS // prior.space.size**2, 1), MAX_CHUNK_SIZE)
    estimates, errors = np.hstack(map_parallel(integrate_chunk, np.split(datasets, datasets[chunk_size::chunk_size])))
    if not problem.is_stochastic:
        return Penalties(estimates - fits.losses, errors)
    # The integral is of one simulation. If that is smooth, its loss at the optimum has the same error, which cancels.
    # Otherwise the weights favor points with a negative error, and the estimate can fall below the fit's loss.
    reference_losses = evaluate_at_optima(fits) if fits.is_smooth else fits.losses
    return Penalties(np.maximum(estimates - reference_losses, 0), errors)


def _create_shared_integrand(batches: Sequence[FitBatch], prior: Prior) -> Integrand:
    """Return the total -ln L of `batches` as a function of their shared parameters, with their own at the optimum."""
    own_values = [
        fits.fit_problem.reparameterization.to_predictor_values(fits.searches.best_values) for fits in batches
    ]
    step = TRANSFORM_STEP if all(fits.is_smooth for fits in batches) else NONSMOOTH_STEP

    def compute_losses(points: Array, states: Indices, datasets: Indices) -> Array:
        shared_values = prior.space.unpack_values(prior.to_values(points, states))
        totals = np.zeros(len(points))
        for fits, values in zip(batches, own_values, strict=True):
            members, draws = np.divmod(np.arange(len(fits) * len(points)), len(points))
            batch = {name: value[members] for name, value in values.items()}
            batch |= {name: value[draws] for name, value in shared_values.items()}
            totals += fits.fit_problem.compute_losses(batch, members).reshape(len(fits), -1).sum(axis=0)
        return totals

    def compute_derivatives(points: Array, states: Indices, datasets: Indices) -> tuple[Array, Array, Array]:
        count, size = points.shape
        first, second = np.triu_indices(size)
        steps = step * np.eye(size)
        offsets = np.vstack([np.zeros((1, size)), steps, steps[first] + steps[second]])
        neighbors = (points[:, None] + offsets).reshape(count * len(offsets), size)
        losses = compute_losses(neighbors, states.repeat(len(offsets)), datasets).reshape(count, -1)
        center, single, double = np.split(losses, [1, 1 + size], axis=1)
        hessians = np.zeros((count, size, size))
        second_differences = double - single[:, first] - single[:, second] + center
        hessians[:, first, second] = hessians[:, second, first] = second_differences / step**2
        gradients = (single - center) / step - step * np.einsum("nii->ni", hessians) / 2
        eigenvalues, axes = np.linalg.eigh(np.where(np.isfinite(hessians), hessians, 0))
        return center[:, 0], gradients, (axes * np.maximum(eigenvalues, 0)[:, None]) @ axes.swapaxes(1, 2)

    return Integrand(prior, compute_losses, compute_derivatives)


@limit_blas_threads()
def compute_shared_penalty(
    batches: Sequence[FitBatch], parameters: Sequence[BoundParameter], values: Values, seed: int
) -> Penalties:
    """Return the one penalty of the shared `parameters`, which `batches` hold fixed at their estimates `values`.

    The groups' own parameters stay at their optima, so the penalty is too high if they trade off with a shared one.
    """
    prior = Prior(parameters)
    total = sum(evaluate_at_optima(fits).sum() for fits in batches)
    searches = MultistartResult(prior.space.pack_values(values, 1)[None], np.full((1, 1), total), np.ones((1, 1), bool))
    estimates, errors = _estimate_marginal_losses(
        _create_shared_integrand(batches, prior), searches, np.zeros(1, np.intp), seed
    )
    return Penalties(np.maximum(estimates - total, 0), errors)

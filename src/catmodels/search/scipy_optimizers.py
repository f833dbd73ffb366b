"""SciPy's optimizers over a `ParameterSpace`, for losses without an information matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np
lazy from scipy.optimize import Bounds, LinearConstraint, differential_evolution, minimize

from catmodels._core.parallel import limit_blas_threads
from catmodels.search.parameter_space import Edge, ParameterSpace
from catmodels.validation import Array

MAX_GENERATIONS = 400
CHECK_INTERVAL = 5  # generations between two tests of convergence
NOISE_TOLERANCE = 0.4  # a difference in a simulated loss is negligible below this multiple of its SD between runs
BOUND_TOLERANCE = 1e-9  # a coordinate this close to a bound is set to it

# Maps (batch_size, size) values to their losses.
type BatchLoss = Callable[[Array], Array]


def minimize_from_starts(compute_losses: BatchLoss, space: ParameterSpace, start_count: int, seed: int) -> Array:
    """Return the values that minimize a smooth loss, by SLSQP from several starts."""
    starts = space.generate_starts(start_count, seed)
    optima = np.array([minimize_slsqp(compute_losses, space, start)[0] for start in starts])
    best_values: Array = optima[np.argmin(compute_losses(optima))]
    return best_values


@limit_blas_threads(uses_scipy=True)
def minimize_slsqp(
    compute_losses: BatchLoss, space: ParameterSpace, start: Array, tolerance: float = 1e-12
) -> tuple[Array, bool]:
    """Return the optimum that SLSQP finds from the point `start`, and whether it converged.

    Each call to `compute_losses` gets the current values in its first row, and their perturbations in the others.
    """

    def compute_loss_and_gradient(point: Array) -> tuple[float, Array]:
        values = space.to_values(point[None])
        perturbed, increments = space.perturb_values(values, 1e-7)
        losses = compute_losses(perturbed[:, 0])
        return losses[0], (losses[1:] - losses[0]) / increments[0] * space.compute_chain_factors(values[0])

    slots = np.arange(space.size)
    unit_sums = [LinearConstraint(1.0 * ((first <= slots) & (slots < end)), 1, 1) for first, end in space.simplexes]
    result = minimize(
        compute_loss_and_gradient,
        start,
        jac=True,
        method="SLSQP",
        bounds=Bounds(space.low, space.high),
        constraints=unit_sums,
        options={"ftol": tolerance, "maxiter": 200},
    )
    point = np.where(result.x > space.high - BOUND_TOLERANCE, space.high, result.x)
    point = np.where(result.x < space.low + BOUND_TOLERANCE, space.low, point)
    return space.to_values(space.project_points(point[None]))[0], bool(result.success)


@limit_blas_threads(uses_scipy=True)
def minimize_lbfgsb(
    differentiate_loss: Callable[[Array], tuple[float, Array]],
    space: ParameterSpace,
    start: Array,
    max_evaluations: int,
) -> tuple[Array, float, bool]:
    """Return the optimum that L-BFGS-B finds from the point `start`, its loss, and whether it converged.

    `differentiate_loss` maps one vector of values to the loss and its gradient.
    """

    def compute_loss_and_gradient(point: Array) -> tuple[float, Array]:
        projected = space.project_points(point[None])[0]
        values = np.clip(space.to_unclipped_values(projected), space.lower_bounds, space.upper_bounds)
        loss, gradient = differentiate_loss(values)
        # L-BFGS-B has no constraints, so the gradient includes that of the rescaling to a sum of 1.
        for first, end in space.simplexes:
            part = gradient[first:end]
            part[:] = (part - part @ values[first:end]) / max(point[first:end].sum(), 1e-9)
        return loss, gradient * space.compute_chain_factors(values)

    options: Any = {"maxfun": max_evaluations, "ftol": 1e-10, "gtol": 1e-6, "maxcor": 20}
    bounds = Bounds(space.low, space.high)
    result = minimize(compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return space.to_values(space.project_points(result.x[None]))[0], float(result.fun), bool(result.success)


@limit_blas_threads(uses_scipy=True)
def run_differential_evolution(
    compute_losses: BatchLoss,
    estimate_noise: Callable[[Array], float],
    space: ParameterSpace,
    first_generation: Array,
    rng: np.random.Generator,
    edge: Edge | None = None,
) -> tuple[Array, bool]:
    """Return the points of the last generation, sorted by loss, and whether the search converged.

    It has converged when the SD of a generation's losses is small against `estimate_noise` at the best values. With
    `edge`, the search stays at least as near that end of a slot's range as the first generation is.
    """
    if not space.size:
        return np.zeros((1, 0)), True

    def to_values(points: Array) -> Array:
        return space.to_values(space.project_points(points))

    def has_converged(intermediate_result: Any) -> bool:  # SciPy requires this parameter name
        if intermediate_result.nit % CHECK_INTERVAL:
            return False
        noise = estimate_noise(to_values(intermediate_result.x[None]))
        return bool(intermediate_result.population_energies.std() <= NOISE_TOLERANCE * noise)

    low, high = space.low.copy(), space.high.copy()
    if edge and edge.is_upper:
        low[edge.slot] = first_generation[:, edge.slot].min()
    elif edge:
        high[edge.slot] = first_generation[:, edge.slot].max()
    optimize: Any = differential_evolution  # its type stubs lack the vectorized form
    result = optimize(
        # The upper limit keeps the SD of the losses finite.
        lambda points: np.minimum(compute_losses(to_values(points.T)), 1e100),
        Bounds(low, high),
        init=first_generation,
        strategy="randtobest1bin",
        mutation=(0.5, 1),
        recombination=0.9,
        maxiter=MAX_GENERATIONS,
        tol=1e-7,
        callback=has_converged,
        polish=False,
        updating="deferred",
        vectorized=True,
        rng=rng,
    )
    return space.project_points(result.population[np.argsort(result.population_energies)]), result.nit < MAX_GENERATIONS

"""The -ln L of a batch of fits as a function of the columns that a table reports, whichever quantities are searched.

Here `values` are searched values of shape (batch_size, size), and `datasets` gives the data set index of each row. A
*position* has an entry for each column: its coordinate, which is a logarithm for a parameter on a log scale.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from catmodels.fitting.free_columns import FreeColumns, get_parameter_limits
from catmodels.fitting.problem import FitProblem
from catmodels.fitting.results import FitBatch
from catmodels.models.reparameterization import Reparameterization
from catmodels.parameters import Values
from catmodels.search.fisher_scoring import (
    DerivativeFunction,
    compute_loss_derivatives,
    create_callback_evaluator,
    run_fisher_scoring,
)
from catmodels.search.parameter_space import ParameterSpace
from catmodels.validation import Array, Indices

MIN_INFORMATION = 1e-8  # given to a direction in which the loss is flat
MAX_BOUND_INFORMATION = 1e8  # see `cap_information`
MIN_SHARE = 1e-10  # derivatives are taken here for a share of 0, where they cancel catastrophically
MAX_PENALIZED_EVALUATIONS = 60


def create_derivative_function(problem: FitProblem) -> DerivativeFunction:
    """Return one thread's function for the loss of `problem`, its gradient and its information."""
    evaluator, space = problem.create_evaluator(), problem.reparameterization.space
    min_values = np.full(space.size, -np.inf)
    for first, end in space.simplexes:
        min_values[first:end] = MIN_SHARE
    return lambda values, datasets: compute_loss_derivatives(evaluator, np.maximum(values, min_values), datasets)


def compute_unbounded_values(fits: FitBatch) -> Values:
    """Return `fits.values`, where a searched value at its default maximum stands for a much larger one."""
    surface = LikelihoodSurface.from_fits(fits, FreeColumns.from_fits(fits, include_derived=False))
    values = surface.best_values
    return surface.reparameterization.to_model_values(
        np.where(surface.is_at_default_maximum(values), 1e9 * values, values)
    )


def cap_information(
    space: ParameterSpace, values: Array, information: Array, max_information: Array | float = MAX_BOUND_INFORMATION
) -> Array:
    """Return `information` with the slots at their lower bound rescaled so that its diagonal is within the maximum.

    The information about a share diverges as the share goes to 0, although the loss is then nearly linear in it.
    """
    diagonal = np.einsum("bii->bi", information)
    is_capped = (diagonal > max_information) & (values - space.lower_bounds < 1e-9) & ~space.is_logarithmic
    if not is_capped.any():
        return information
    factors = np.sqrt(np.divide(max_information, diagonal, out=np.ones(diagonal.shape), where=is_capped))
    return np.asarray(information * factors[:, :, None] * factors[:, None])


@dataclass(frozen=True, eq=False)
class LikelihoodSurface:
    """The surface around each data set's optimum. One object must be used by one thread at a time.

    Parameters
    ----------
    reparameterization : Reparameterization
        The searched quantities.
    columns : FreeColumns
        The reported ones.
    create_derivative_function : callable
        Returns one thread's `compute_derivatives`.
    search_values : ndarray of shape (dataset_count, search_count, size)
        Where the fit's searches ended.
    search_losses : ndarray of shape (dataset_count, search_count)
        The losses there.
    """

    reparameterization: Reparameterization
    columns: FreeColumns
    create_derivative_function: Callable[[], DerivativeFunction]
    search_values: Array
    search_losses: Array

    @classmethod
    def from_fits(cls, fits: FitBatch, columns: FreeColumns) -> Self:
        """Return the surface of separate fits."""
        problem, searches = fits.fit_problem, fits.searches
        create_function = partial(create_derivative_function, problem)
        return cls(problem.reparameterization, columns, create_function, searches.values, searches.losses)

    def select_datasets(self, selected: Indices) -> Self:
        """Return the surface of the data sets with these indices, which another thread may use."""

        def create_function() -> DerivativeFunction:
            compute_derivatives = self.create_derivative_function()
            return lambda values, datasets: compute_derivatives(values, selected[datasets])

        values, losses = self.search_values[selected], self.search_losses[selected]
        return replace(self, create_derivative_function=create_function, search_values=values, search_losses=losses)

    @property
    def space(self) -> ParameterSpace:
        """The space of the searched values."""
        return self.reparameterization.space

    @cached_property
    def best_values(self) -> Array:
        """The optima, of shape (dataset_count, size)."""
        return np.asarray(self.search_values[np.arange(len(self.search_losses)), self.search_losses.argmin(axis=1)])

    @cached_property
    def compute_derivatives(self) -> DerivativeFunction:
        """The function that returns -ln L, its gradient and the information, with respect to the searched values."""
        return self.create_derivative_function()

    @cached_property
    def replaced_names(self) -> list[str]:
        """The parameters under whose name another quantity is searched."""
        pairs = zip(self.reparameterization.predictor.parameters, self.reparameterization.parameters, strict=True)
        return [bound.name for bound, searched in pairs if bound.is_free and searched.is_free and searched is not bound]

    @cached_property
    def slot_limits(self) -> tuple[Array, Array]:
        """The lowest and the highest legal value of each slot, which can lie outside its search range."""
        space, model = self.space, self.columns.model
        low, high = space.lower_bounds.copy(), space.upper_bounds.copy()
        for bound in self.reparameterization.parameters:
            if not bound.search_range or bound.search_range.scale in ("choice", "direction"):
                continue
            slot = space.slots[bound.name]
            if bound.name not in self.replaced_names:
                low[slot], high[slot] = get_parameter_limits(model, bound)
            elif bound.search_range.scale == "log" and model.has_default_bounds(bound.name):
                low[slot], high[slot] = 0, np.inf
        return low, high

    def _pack_model_values(self, values: Array) -> Array:
        return self.columns.pack_values(self.reparameterization.to_model_values(values), len(values))

    def compute_column_values(self, values: Array) -> Array:
        """Return the value of each column, of shape (batch_size, column_count)."""
        return np.asarray(self._pack_model_values(values)[:, self.columns.slots])

    def compute_positions(self, values: Array) -> Array:
        """Return positions of shape (batch_size, column_count)."""
        return np.asarray(self.columns.space.to_coordinates(self._pack_model_values(values))[:, self.columns.slots])

    def generate_start_values(self, count: int, seed: int) -> Array:
        """Return (count, size) searched values that are spread over the start ranges."""
        return self.space.to_values(self.space.generate_starts(count, seed))

    def compute_jacobian(self, values: Array) -> tuple[Array, Array]:
        """Return the positions, and their derivatives of shape (batch_size, size, column_count)."""
        perturbed, increments = self.space.perturb_values(values, 1e-7)
        flat_positions = self.compute_positions(perturbed.reshape(-1, perturbed.shape[2]))
        positions = flat_positions.reshape(*perturbed.shape[:2], -1)
        return positions[0], (positions[1:] - positions[0]).swapaxes(0, 1) / increments[:, :, None]

    def factor_inverse_information(self, values: Array, information: Array) -> Array:
        """Return matrices F for which F F' inverts `information` on the feasible directions at `values`.

        Those directions keep each choice and the sum of each simplex.
        """
        space = self.space
        projection = np.diag(1.0 * ~np.isin(range(space.size), space.choices))
        for first, end in space.simplexes:
            projection[first:end, first:end] -= 1 / (end - first)
        basis = space.compute_chain_factors(values)[:, :, None] * projection
        information = cap_information(space, values, information)
        projected = np.nan_to_num(basis.mT @ information @ basis, posinf=1e100, neginf=-1e100)
        eigenvalues, eigenvectors = np.linalg.eigh(projected)
        root_eigenvalues: Array = np.sqrt(np.maximum(eigenvalues, MIN_INFORMATION))
        return np.asarray(basis @ eigenvectors / root_eigenvalues[:, None])

    def compute_covariance(self, values: Array, datasets: Indices, prior_precision: Array | float = 0) -> Array:
        """Return the covariance matrices of the positions, from the Fisher information and a precision by column."""
        jacobian = self.compute_jacobian(values)[1]
        prior_information = (jacobian * np.atleast_2d(prior_precision)[:, None]) @ jacobian.mT
        information = self.compute_derivatives(values, datasets)[2] + prior_information
        factor: Array = jacobian.mT @ self.factor_inverse_information(values, information)
        return np.asarray(factor @ factor.mT)

    def find_columns_at_bounds(self, values: Array) -> NDArray[np.bool_]:
        """Return which columns are at a bound, for each row. A derived column is at one if its source is."""
        sources = [self.columns.source_columns.get(name, name) for name in self.columns.names]
        bound_sets = map(self.reparameterization.find_columns_at_bounds, values)
        return np.array([[source in bound_set for source in sources] for bound_set in bound_sets])

    def is_at_default_maximum(self, values: Array) -> NDArray[np.bool_]:
        """Return which entries of `values` are at an upper bound that exists only to keep a search finite."""
        space = self.space
        is_arbitrary = space.is_logarithmic & (self.slot_limits[1] > space.upper_bounds)
        return np.asarray(is_arbitrary & (values >= space.upper_bounds))

    def minimize_penalized(self, starts: Array, datasets: Indices, targets: Array, weights: Array) -> Array:
        """Return the (job_count, size) values that minimize -ln L + sum(weights * (position - targets)^2) / 2.

        `starts` are values of shape (job_count, start_count, size). `targets` and `weights` have a row for each job.
        """

        def compute_penalized_derivatives(values: Array, jobs: Indices) -> tuple[Array, Array, Array]:
            loss, gradient, information = self.compute_derivatives(values, datasets[jobs])
            positions, jacobian = self.compute_jacobian(values)
            deviations = positions - targets[jobs]
            weighted_jacobian = jacobian * weights[jobs, None]
            return (
                loss + (weights[jobs] * deviations**2).sum(axis=1) / 2,
                gradient + (weighted_jacobian * deviations[:, None]).sum(axis=2),
                information + weighted_jacobian @ jacobian.mT,
            )

        space, column_count = self.space, len(self.columns.names)
        create_evaluator = partial(create_callback_evaluator, compute_penalized_derivatives, space.size, column_count)
        points = space.to_coordinates(starts)
        return run_fisher_scoring(create_evaluator, space, points, None, MAX_PENALIZED_EVALUATIONS).best_values

"""Intervals for a joint fit, in which groups share some parameters.

A shared parameter is profiled with every group's own parameters refitted. An own parameter is profiled with the shared
ones free, under a quadratic approximation to the other groups' loss, so that its interval includes their uncertainty.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from catmodels.fitting.critical_values import compute_critical_values, compute_normal_quantile, compute_t_quantile
from catmodels.fitting.free_columns import FreeColumns
from catmodels.fitting.interval_limits import IntervalLimits, compute_surface_limits
from catmodels.fitting.joint_search import MAX_INNER_EVALUATIONS, SplitProblem
from catmodels.fitting.likelihood_surface import LikelihoodSurface, cap_information, create_derivative_function
from catmodels.fitting.problem import FitProblem
from catmodels.fitting.results import FitBatch
from catmodels.models.reparameterization import Reparameterization
from catmodels.parameters import Values
from catmodels.search.fisher_scoring import DerivativeFunction
from catmodels.validation import Array, Indices

MIN_SIDE_FACTOR = 0.1
JACKKNIFE_RIDGE = 1e-6  # keeps the variance finite if one participant holds all the information


class ParticipantAdjustment(NamedTuple):
    """What the intervals of parameters that individuals share must allow for.

    Participants can differ in a parameter that the model shares. Its estimate is also biased by the overfitting of
    their own parameters, and more participants do not reduce that bias.
    """

    participants: Indices  # of each group, numbered from 0
    simulated_estimates: Values  # a batch of joint refits to data that were simulated from the fit


class _Part:
    """The groups of one design, with their `fits` at the shared estimates."""

    def __init__(self, split: SplitProblem, fits: FitBatch) -> None:
        self.split, self.fits = split, fits
        # A group's best optimum can change with the shared values, so its own values are searched from several.
        space, best_values = split.own_space, fits.searches.best_values
        centers = np.tile(space.to_values(space.generate_starts(1, 0)), (len(fits), 1))
        centers[:, space.choices] = best_values[:, space.choices]
        runners_up = np.array([split.get_own_values(fit.optima[:2][-1]) for fit in fits])
        starts = np.stack([best_values, runners_up, centers], axis=1)
        toggled = space.toggle_isolated_bounds(best_values)[:, 1::2]
        self._starts = np.hstack([starts, toggled]) if space.size else starts[:, :1]

    def compute_profiles(self, shared_values: Array) -> list[Array]:
        """Return each group's loss, gradient and information, with the leading shape (group_count, batch_size)."""
        shape = (len(self.fits), len(shared_values))
        datasets, tiled = np.arange(shape[0]).repeat(shape[1]), np.tile(shared_values, (shape[0], 1))
        own_values = self.split.fit_own_values(
            tiled, self._starts[datasets], datasets, MAX_INNER_EVALUATIONS
        ).best_values
        derivatives = self.split.compute_profile(tiled, own_values, datasets)[1]
        return [array.reshape(*shape, *array.shape[1:]) for array in derivatives]


class JointLimits:
    """The intervals of one joint fit. Groups are numbered through the batches in order.

    Parameters
    ----------
    problems : sequence of FitProblem
        For each design, its groups' problem with the shared parameters free.
    batches : sequence of FitBatch
        The same groups' fits with those parameters fixed.
    shared_values : dict of ndarray
        The shared estimates, as a batch of size 1.
    """

    def __init__(self, problems: Sequence[FitProblem], batches: Sequence[FitBatch], shared_values: Values) -> None:
        self._shared_names = shared_values.keys()
        pairs = zip(problems, batches, strict=True)
        self._parts = [_Part(SplitProblem(problem, self._shared_names), fits) for problem, fits in pairs]
        self._space = self._parts[0].split.shared_space
        self._shared_values = self._space.pack_values(shared_values, 1)
        self._losses, self._gradients, information = (
            each[:, 0] for each in self._compute_profiles(self._shared_values)
        )
        self._information = cap_information(self._space, self._shared_values, information)

    def _compute_profiles(self, shared_values: Array) -> list[Array]:
        profiles = [part.compute_profiles(shared_values) for part in self._parts]
        return [np.concatenate(arrays) for arrays in zip(*profiles, strict=True)]

    def compute_limits(
        self, level: float, adjustment: ParticipantAdjustment | None, *, always_profile: bool, is_adjusted: bool
    ) -> list[IntervalLimits]:
        """Return each batch's intervals for its own and the shared columns."""
        shared_surface = self._create_shared_surface()
        shared_columns, z = shared_surface.columns, compute_normal_quantile(level)
        roots = np.full((2, 1, len(shared_columns.names)), z)
        if adjustment and shared_columns.names:
            roots = self._adjust_roots(shared_surface, adjustment, level)
        shared = compute_surface_limits(shared_surface, roots**2, always_profile=always_profile)

        side_factors = self._compute_side_factors(shared_surface, shared, z)
        all_limits, first = [], 0
        for part in self._parts:
            surface = self._create_own_surface(part, slice(first, first + len(part.fits)), side_factors)
            first += len(part.fits)
            critical_values = compute_critical_values(part.split.problem, surface, level, is_adjusted)
            is_own = ~np.isin(surface.columns.source_names, list(self._shared_names))
            limits = compute_surface_limits(surface, critical_values, always_profile=always_profile, mask=is_own)
            indices = [surface.columns.names.index(name) for name in shared_columns.names]
            for name in ("low", "high", "standard_errors", "is_profiled"):
                getattr(limits, name)[:, indices] = getattr(shared, name)
            all_limits.append(limits)
        return all_limits

    def _create_shared_surface(self) -> LikelihoodSurface:
        """Return the total loss as a function of the shared values alone, as one data set."""

        def compute_derivatives(shared_values: Array, _: Indices) -> tuple[Array, Array, Array]:
            losses, gradients, information = self._compute_profiles(shared_values)
            return losses.sum(axis=0), gradients.sum(axis=0), information.sum(axis=0)

        predictor = self._parts[0].split.problem.predictor
        unused_values = {bound.name: np.zeros(bound.shape) for bound in predictor.free_parameters}
        replacements = {name: value for name, value in unused_values.items() if name not in self._shared_names}
        return LikelihoodSurface(
            Reparameterization(predictor, replacements),
            FreeColumns(predictor, include_derived=True, selected_names=self._shared_names),
            lambda: compute_derivatives,
            self._shared_values[None],
            self._losses.sum().reshape(1, 1),
        )

    def _compute_side_factors(self, surface: LikelihoodSurface, limits: IntervalLimits, z: float) -> Array:
        """Return factors on each shared slot's deviations below and above its estimate, of shape (2, size).

        They flatten the quadratic approximation until it reaches the shared parameter's own interval on that side.
        """
        factors, slots = np.ones((2, self._space.size)), self._space.continuous_slots
        if len(slots):
            errors = np.sqrt(np.diag(surface.compute_covariance(self._shared_values, np.zeros(1, np.intp))[0]))
            positions = surface.columns.to_positions(np.vstack([limits.low, limits.high]))
            distances = np.abs(positions - surface.compute_positions(self._shared_values)) + 1e-100
            factors[:, slots] = np.clip(z * errors / distances, MIN_SIDE_FACTOR, 1)[:, : len(slots)]
        return factors

    def _create_own_surface(self, part: _Part, groups: slice, side_factors: Array) -> LikelihoodSurface:
        """Return the loss of each of the part's groups, plus the approximate change in that of all other groups."""
        space, slots, problem = self._space, part.split.shared_slots, part.split.problem
        center, factors = space.to_coordinates(self._shared_values), space.compute_chain_factors(self._shared_values)
        other_gradients = (self._gradients.sum(axis=0) - self._gradients[groups]) * factors
        other_information = (self._information.sum(axis=0) - self._information[groups]) * factors * factors.T

        def create_function() -> DerivativeFunction:
            compute_own_derivatives = create_derivative_function(problem)

            def compute_derivatives(values: Array, datasets: Indices) -> tuple[Array, Array, Array]:
                losses, gradients, information = compute_own_derivatives(values, datasets)
                deviations = space.to_coordinates(values[:, slots]) - center
                inverse_factors = 1 / space.compute_chain_factors(values[:, slots])
                weights = np.where(deviations < 0, side_factors[0], side_factors[1])
                curvatures = other_information[datasets] * weights[:, :, None] * weights[:, None]
                changes = np.matvec(curvatures, deviations)
                gradients[:, slots] += (other_gradients[datasets] + changes) * inverse_factors
                information[:, slots[:, None], slots] += (
                    curvatures * inverse_factors[:, :, None] * inverse_factors[:, None]
                )
                return losses + np.vecdot(other_gradients[datasets] + changes / 2, deviations), gradients, information

            return compute_derivatives

        own_values, losses = part.fits.searches.values, part.fits.searches.losses
        values = part.split.join_values(self._shared_values, own_values.reshape(losses.size, -1))
        columns = FreeColumns(problem.predictor, include_derived=True)
        values = values.reshape(*losses.shape, -1)
        return LikelihoodSurface(problem.reparameterization, columns, create_function, values, losses)

    def _adjust_roots(self, surface: LikelihoodSurface, adjustment: ParticipantAdjustment, level: float) -> Array:
        """Return the shared columns' root critical values, widened for the estimates' variance and bias.

        The variance is the larger of a jackknife's and that of the simulated estimates. The estimate without a
        participant is one scoring step from the full estimate.
        """
        values, columns, count = self._shared_values, surface.columns, int(adjustment.participants.max()) + 1
        [factor] = surface.factor_inverse_information(values, self._information.sum(axis=0, keepdims=True))
        [positions], [jacobian] = surface.compute_jacobian(values)
        column_factors = factor.T @ jacobian
        errors = np.sqrt((column_factors**2).sum(axis=0)) + 1e-100

        memberships = 1.0 * (np.arange(count)[:, None] == adjustment.participants)
        scores = memberships @ self._gradients @ factor
        leverages = np.einsum("pg,gij->pij", memberships, factor.T @ self._information @ factor)
        remainders = (1 + JACKKNIFE_RIDGE) * np.eye(self._space.size) - leverages
        steps = np.linalg.solve(remainders, (scores - scores.mean(axis=0))[:, :, None])[:, :, 0]
        jackknife_errors = np.sqrt((count - 1) * (steps @ column_factors).var(axis=0))

        simulated_count = len(next(iter(adjustment.simulated_estimates.values())))
        packed = columns.pack_values(adjustment.simulated_estimates, simulated_count)
        simulated = columns.to_positions(packed[:, columns.slots])
        half_widths = np.fmax(
            compute_t_quantile(level, count - 1) * jackknife_errors,
            compute_t_quantile(level, simulated_count - 1) * simulated.std(axis=0, ddof=1),
        )
        biases = simulated.mean(axis=0) - positions
        roots = (
            np.fmax(half_widths / errors, compute_normal_quantile(level)) + np.maximum([biases, -biases], 0) / errors
        )
        return np.asarray(roots[:, None])

"""Local searches of a joint loss: the sum of the losses of groups that share some parameters.

The information matrix of such a loss is arrow-shaped, since a group's own parameters interact only with the shared
ones. The shared values are therefore searched on their profile: at each point every group's own values are refitted
from their last optimum, and the profile's information is the sum of the groups' Schur complements.

A *replicate* is one joint problem, such as a resample of all the groups. Many are searched at once.
"""

import threading
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catmodels._core.parallel import limit_blas_threads, run_in_chunks
from catmodels.fitting.local_search import MAX_EVALUATIONS
from catmodels.fitting.problem import FitProblem
from catmodels.fitting.refitting import project_to_feasible_moves
from catmodels.fitting.results import Fit
from catmodels.parameters import Values
from catmodels.search.fisher_scoring import (
    DerivativeFunction,
    MultistartResult,
    compute_loss_derivatives,
    create_callback_evaluator,
    run_fisher_scoring,
)
from catmodels.search.parameter_space import ParameterSpace
from catmodels.validation import Array, Indices

DEFAULT_START_COUNT = 16
MAX_PROFILE_EVALUATIONS = 100
MAX_INNER_EVALUATIONS = 30  # for a group at one point of the profile; its search continues at the next point
MAX_RESTART_ROUNDS = 3
MIN_RESTART_GAIN = (
    1e-6  # as a fraction of a replicate's loss; after a smaller one the shared values are not searched again
)
RELATIVE_RIDGE = 1e-9  # added to the own information, which is singular where the loss is flat


class JointOptima(NamedTuple):
    """The end of each replicate's search. The lists have an entry for each problem."""

    shared_values: Array  # (replicate_count, shared_size)
    own_values: list[Array]  # (group_count, replicate_count, own_size), as searched values
    losses: list[Array]  # (group_count, replicate_count), without the groups' weights
    is_converged: NDArray[np.bool_]  # (replicate_count,)

    @property
    def total_losses(self) -> Array:
        """The sum of each replicate's `losses`."""
        return np.asarray(np.concatenate(self.losses).sum(axis=0))


def _search_by_callback(
    compute_derivatives: DerivativeFunction, space: ParameterSpace, starts: Array, max_evaluations: int
) -> MultistartResult:
    """Search from values of shape (job_count, start_count, size). The callback gets the index of each row's job."""
    create_evaluator = partial(create_callback_evaluator, compute_derivatives, space.size, space.size)
    points = space.to_coordinates(np.clip(starts, space.lower_bounds, space.upper_bounds))
    return run_fisher_scoring(create_evaluator, space, points, None, max_evaluations)


def _separate_shared_parameters(problem: FitProblem, shared_names: Collection[str]) -> FitProblem:
    """Return `problem` with the shared parameters searched as they are, and the others as when those are fixed.

    A model's usual quantities can mix the two, as a scale does sensitivity and attention.
    """
    shared = {bound.name: bound for bound in problem.predictor.free_parameters if bound.name in shared_names}
    if all(shared.get(bound.name, bound) is bound for bound in problem.reparameterization.parameters):
        return problem
    space = ParameterSpace(list(shared.values()))
    arbitrary_values = space.unpack_values(space.to_values(space.generate_starts(1, 0)))
    own_model = replace(problem.predictor.model, **{name: value[0] for name, value in arbitrary_values.items()})
    reparameterization = problem.with_model(own_model).reparameterization
    reparameterization.parameters = [shared.get(bound.name, bound) for bound in reparameterization.parameters]
    reparameterization.space = ParameterSpace(reparameterization.parameters)
    separated = problem.definition.create_problem()
    separated.reparameterization = reparameterization
    if problem.reparameterization.is_design_specific:  # the analytic likelihood reads the usual quantities
        separated.analytic_likelihoods = []
    return separated


class SplitProblem:
    """The groups of one design, with their searched quantities divided into the shared ones and their own."""

    def __init__(self, problem: FitProblem, shared_names: Collection[str]) -> None:
        self.problem = problem = _separate_shared_parameters(problem, shared_names)
        parameters, space = problem.reparameterization.parameters, problem.reparameterization.space
        self.shared_space = ParameterSpace([bound for bound in parameters if bound.name in shared_names])
        self.own_space = ParameterSpace([bound for bound in parameters if bound.name not in shared_names])
        is_shared = np.zeros(space.size, bool)
        for name in self.shared_space.slots:
            is_shared[space.slots[name]] = True
        self.shared_slots, self._own_slots = np.flatnonzero(is_shared), np.flatnonzero(~is_shared)
        self._thread_state = threading.local()

    def get_own_values(self, fit: Fit) -> Array:
        """Return the own searched values of a fit in which the shared parameters were fixed."""
        return np.asarray(fit.batch.searches.values[fit.dataset_index, fit.search_index])

    def _compute_derivatives(self, values: Array, datasets: Indices) -> tuple[Array, Array, Array]:
        """Return the loss, its gradient and its information. Finite differences use the threads by themselves."""
        outputs = (np.empty(len(values)), np.empty(values.shape), np.empty((*values.shape, values.shape[1])))

        def evaluate_chunk(first: int, end: int) -> None:
            if not hasattr(self._thread_state, "evaluator"):
                self._thread_state.evaluator = self.problem.create_evaluator()
            derivatives = compute_loss_derivatives(self._thread_state.evaluator, values[first:end], datasets[first:end])
            for output, array in zip(outputs, derivatives, strict=True):
                output[first:end] = array

        nanoseconds = 2 * self.problem.evaluation_nanoseconds if self.problem.analytic_likelihoods else 0
        run_in_chunks(evaluate_chunk, len(values), nanoseconds)
        return outputs

    def join_values(self, shared_values: Array, own_values: Array) -> Array:
        """Return rows of all the searched values."""
        values = np.empty((len(own_values), len(self.shared_slots) + len(self._own_slots)))
        values[:, self.shared_slots], values[:, self._own_slots] = shared_values, own_values
        return values

    def fit_own_values(
        self, shared_values: Array, starts: Array, datasets: Indices, max_evaluations: int
    ) -> MultistartResult:
        """Search each of `datasets` from its (start_count, own_size) `starts`, at its row of `shared_values`."""
        own = self._own_slots
        if not len(own):
            losses = self.problem.compute_search_losses(shared_values, datasets)[:, None]
            return MultistartResult(starts[:, :1], losses, np.isfinite(losses))

        def compute_derivatives(own_values: Array, jobs: Indices) -> tuple[Array, Array, Array]:
            values = self.join_values(shared_values[jobs], own_values)
            loss, gradient, information = self._compute_derivatives(values, datasets[jobs])
            return loss, gradient[:, own], information[:, own[:, None], own]

        return _search_by_callback(compute_derivatives, self.own_space, starts, max_evaluations)

    def compute_profile(
        self, shared_values: Array, starts: Array, datasets: Indices
    ) -> tuple[Array, tuple[Array, Array, Array]]:
        """Return the own values refitted from `starts`, and the derivatives of their loss in the shared values."""
        shared, own = self.shared_slots, self._own_slots
        if not len(own):
            return starts, self._compute_derivatives(shared_values, datasets)
        own_values = self.fit_own_values(shared_values, starts[:, None], datasets, MAX_INNER_EVALUATIONS).best_values
        values = self.join_values(shared_values, own_values)
        loss, gradient, information = self._compute_derivatives(values, datasets)
        basis = self.own_space.compute_chain_factors(own_values)[:, :, None] * project_to_feasible_moves(
            self.own_space, own_values
        )
        with np.errstate(all="ignore"):  # where the model fails, the search rejects the point
            cross_information = information[:, shared[:, None], own] @ basis
            own_information = basis.swapaxes(1, 2) @ information[:, own[:, None], own] @ basis
            ridge = RELATIVE_RIDGE * np.trace(own_information, axis1=1, axis2=2) + 1e-100
            own_information += ridge[:, None, None] * np.eye(len(own))
            explained = cross_information @ np.linalg.solve(own_information, cross_information.swapaxes(1, 2))
            profile_information = information[:, shared[:, None], shared] - explained
        # By the envelope theorem, the gradient of the profile is that at the own optima.
        return own_values, (loss, gradient[:, shared], profile_information)


class JointSearch:
    """Searches `replicate_count` joint problems. One object must be used by one thread at a time.

    Parameters
    ----------
    problems : sequence of FitProblem
        One for each design, with the shared parameters free. Data set ``group * replicate_count + replicate`` belongs
        to that group and replicate.
    shared_names : collection of str
        The shared parameters. At least one must be free.
    replicate_count : int
        The number of joint problems.
    weights : sequence of ndarray of shape (group_count, replicate_count), optional
        For each problem, the factor on each group's loss. The own values of a group with weight 0 are still fitted.
    tie_tolerance : float, default 0
        A group's search from another start replaces that from its last optimum unless it is worse by more than this.
    """

    def __init__(
        self,
        problems: Sequence[FitProblem],
        shared_names: Collection[str],
        replicate_count: int,
        weights: Sequence[Array] | None = None,
        tie_tolerance: float = 0,
    ) -> None:
        self._tie_tolerance = tie_tolerance
        self._parts = [SplitProblem(problem, shared_names) for problem in problems]
        self.shared_space = self._parts[0].shared_space
        self._replicate_count = replicate_count
        self._datasets = [np.arange(each.dataset_count or 1).reshape(-1, replicate_count) for each in problems]
        self._weights = weights or [np.ones(datasets.shape) for datasets in self._datasets]

    def get_own_values(self, fits: Sequence[Sequence[Fit]]) -> list[Array]:
        """Return own values of shape (group_count, 1, own_size), given each problem's fits at fixed shared values."""
        return [
            np.array([part.get_own_values(fit) for fit in part_fits])[:, None]
            for part, part_fits in zip(self._parts, fits, strict=True)
        ]

    def to_model_values(self, optima: JointOptima) -> list[Values]:
        """Return, for each problem, every parameter's value for each of its data sets."""
        batches: list[Values] = []
        for part, own_values in zip(self._parts, optima.own_values, strict=True):
            shared_values = np.tile(optima.shared_values, (len(own_values), 1))
            values = part.join_values(shared_values, own_values.reshape(len(shared_values), -1))
            batches.append(part.problem.reparameterization.to_model_values(values))
        return batches

    def generate_own_starts(self, start_count: int | None, seed: int) -> list[Array]:
        """Return each problem's seeded own values, of shape (1, count, own_size). They cover every choice.

        A `start_count` of None stands for `DEFAULT_START_COUNT`.
        """
        requested_count = DEFAULT_START_COUNT if start_count is None else start_count
        starts = []
        for space in (part.own_space for part in self._parts):
            count = max(requested_count, space.count_choice_combinations())
            starts.append(space.to_values(space.generate_starts(count, seed))[None, : count * (requested_count > 0)])
        return starts

    @limit_blas_threads()
    def minimize_loss(
        self, shared_values: Array, own_values: Sequence[Array] | None, other_starts: Sequence[Array]
    ) -> JointOptima:
        """Search from values that broadcast to the shapes in `JointOptima`.

        At the optimum the own values are also searched from `other_starts`, which broadcast to (group_count,
        start_count, own_size), and a replicate that gains from those is searched again. Without `own_values`, the
        search also begins with them. A replicate has converged if its shared search did, and the own searches that
        followed gained nothing.
        """
        shape = (self._replicate_count, self.shared_space.size)
        initial_values = [starts[:, :1] for starts in other_starts] if own_values is None else own_values
        optima = JointOptima(
            np.broadcast_to(shared_values, shape).copy(),
            [
                np.broadcast_to(values, (*datasets.shape, values.shape[-1])).copy()
                for values, datasets in zip(initial_values, self._datasets, strict=True)
            ],
            [np.full(datasets.shape, np.inf) for datasets in self._datasets],
            np.zeros(self._replicate_count, bool),
        )
        replicates = np.arange(self._replicate_count)
        if own_values is None:
            self._search_own_values(optima, replicates, [starts[:, 1:] for starts in other_starts])
        for _ in range(MAX_RESTART_ROUNDS):
            profile_losses = self._search_profile(optima, replicates)
            final_losses = self._search_own_values(optima, replicates, other_starts)
            with np.errstate(invalid="ignore"):
                min_gains = MIN_RESTART_GAIN * np.abs(final_losses).clip(1e-2)
                replicates = replicates[profile_losses - final_losses > min_gains]
            if not len(replicates):
                break
        optima.is_converged[replicates] = False
        return optima

    def _search_profile(self, optima: JointOptima, replicates: Indices) -> Array:
        """Move these replicates of `optima` to a minimum of the profile, and return their losses."""
        best_losses = np.full(len(replicates), np.inf)

        def compute_derivatives(shared_values: Array, jobs: Indices) -> tuple[Array, Array, Array]:
            selected, size = replicates[jobs], self.shared_space.size
            totals = (np.zeros(len(jobs)), np.zeros((len(jobs), size)), np.zeros((len(jobs), size, size)))
            refitted = []
            for index, part in enumerate(self._parts):
                datasets, weights = self._datasets[index][:, selected], self._weights[index][:, selected]
                starts = optima.own_values[index][:, selected]
                own_values, derivatives = part.compute_profile(
                    np.tile(shared_values, (len(datasets), 1)), starts.reshape(datasets.size, -1), datasets.ravel()
                )
                refitted.append(own_values.reshape(starts.shape))
                for total, array in zip(totals, derivatives, strict=True):
                    total += np.einsum("gr,gr...->r...", weights, array.reshape(*weights.shape, *array.shape[1:]))
            is_lower = totals[0] < best_losses[jobs]
            best_losses[jobs[is_lower]] = totals[0][is_lower]
            for current, own_values in zip(optima.own_values, refitted, strict=True):
                current[:, selected[is_lower]] = own_values[:, is_lower]
            return totals

        starts = optima.shared_values[replicates, None]
        searches = _search_by_callback(compute_derivatives, self.shared_space, starts, MAX_PROFILE_EVALUATIONS)
        optima.shared_values[replicates] = searches.best_values
        optima.is_converged[replicates] = searches.is_converged[:, 0]
        return np.asarray(searches.losses[:, 0])

    def _search_own_values(self, optima: JointOptima, replicates: Indices, other_starts: Sequence[Array]) -> Array:
        """Run the own searches of these replicates to convergence, and return the replicates' losses."""
        totals = np.zeros(len(replicates))
        for index, part in enumerate(self._parts):
            datasets, weights = self._datasets[index][:, replicates], self._weights[index][:, replicates]
            current = optima.own_values[index][:, replicates, None]
            others = np.broadcast_to(other_starts[index][:, None], (*datasets.shape, *other_starts[index].shape[1:]))
            starts = np.concatenate([current, others], axis=2).reshape(datasets.size, 1 + others.shape[2], -1)
            shared_values = np.tile(optima.shared_values[replicates], (len(datasets), 1))
            searches = part.fit_own_values(shared_values, starts, datasets.ravel(), MAX_EVALUATIONS)
            handicaps = self._tie_tolerance * (np.arange(searches.losses.shape[1]) == 0)
            best = (np.arange(datasets.size), (searches.losses + handicaps).argmin(axis=1))
            losses = searches.losses[best].reshape(datasets.shape)
            optima.own_values[index][:, replicates] = searches.values[best].reshape(*datasets.shape, -1)
            optima.losses[index][:, replicates] = losses
            totals += (weights * losses).sum(axis=0)
        return totals

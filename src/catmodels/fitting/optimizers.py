"""The global optimizers for a smooth loss that is not simulated."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from catmodels.fitting.local_search import LocalSearch, snap_to_bounds
from catmodels.fitting.multistart import MIN_AGREEING_STARTS, StartCounts, StartSchedule, search_until_agreement
from catmodels.fitting.problem import FitProblem
from catmodels.search.fisher_scoring import MultistartResult
from catmodels.validation import Array, Indices

MAX_DEFAULT_STARTS = 256
MAX_REQUIRED_AGREEMENT = 12  # on real data, the second-best optimum can draw half of the starts
UNPRUNED_EVALUATIONS = 8  # before these, a search's own estimate of its remaining decrease is unreliable
PRUNING_MARGIN = 10  # in loss tolerances; on a plateau, a search underestimates its remaining decrease
# For each stage of successive halving: the divisor of the number of searches that continue, and their evaluations.
HALVING_STAGES = ((1, 6), (2, 8), (4, 12), (8, 25))
LBFGS_HALVING_STAGES = ((1, 15), (4, 25), (8, None))
NEIGHBOR_SPREAD = 0.03  # the SD of the coordinates of the starts around an optimum
MAX_FINAL_SEARCHES = 4
MIN_FINAL_DECREASE = 1e-7  # as a fraction of the loss; with less, a last search is not repeated
STALL_FRACTION = 0.5  # a last search that lowers the loss by less than this fraction of its tolerance has converged


class Solution(NamedTuple):
    """The result of an optimizer."""

    searches: MultistartResult
    simulation_errors: Array | None  # by data set, the SD of a stochastic loss between runs
    start_counts: StartCounts


@dataclass(frozen=True)
class Optimizer:
    """A strategy for finding the minimum of each data set of `problem`."""

    problem: FitProblem

    def create_default_schedule(self, typical_count: int) -> StartSchedule:
        """Return the schedule for a model that typically needs `typical_count` starts."""
        raise NotImplementedError

    def minimize_loss(self, schedule: StartSchedule, seed: int, warm_starts: Sequence[Array] = ()) -> Solution:
        """Search from the seeded starts of `schedule`, and from each (dataset_count, size) warm start."""
        raise NotImplementedError


@dataclass(frozen=True)
class MultistartOptimizer(Optimizer):
    """For a smooth loss: a full search from every start, and then from the restarts that the best one suggests.

    The restarts depend only on the best optimum of the starts, so each start that reached it counts as agreeing on
    their result.
    """

    search: LocalSearch
    max_final_evaluations: int | None = None
    neighbor_count: int = 0  # further starts of the last search, around the best optimum
    max_required_agreement: int = MAX_REQUIRED_AGREEMENT

    def create_default_schedule(self, typical_count: int) -> StartSchedule:
        """Return the schedule for a model that typically needs `typical_count` starts.

        The first round has half of them, and is the last if three quarters of its starts agree. A start keeps its
        choices, such as a dimension and a polarity, so only those with the best combination can agree.
        """
        combination_count = self.problem.reparameterization.space.count_choice_combinations()
        first_count = max(typical_count // 2, MIN_AGREEING_STARTS * combination_count)
        agreement = min(
            max(3 * first_count // (4 * combination_count), MIN_AGREEING_STARTS), self.max_required_agreement
        )
        return StartSchedule(first_count, max(MAX_DEFAULT_STARTS, 4 * first_count), agreement)

    def minimize_loss(self, schedule: StartSchedule, seed: int, warm_starts: Sequence[Array] = ()) -> Solution:
        problem = self.problem

        def compute_tolerances(searches: MultistartResult) -> Array:
            return problem.compute_loss_tolerances(searches.best_losses)

        searches, counts = search_until_agreement(
            problem, self.search_round, schedule, seed, warm_starts, compute_tolerances
        )
        if searches.losses.shape[1] > 1:
            searches = self._refine_best_search(self._run_restarts(searches), seed)
        return Solution(snap_to_bounds(problem, searches), None, counts)

    def search_round(self, starts: Array, datasets: Indices, best_losses: Array) -> MultistartResult:
        """Run a `RoundSearch`."""
        return self.search(self.problem, starts, datasets)

    def _compute_targets(self, best_losses: Array, searches: MultistartResult) -> Array:
        """Return, by data set, the loss that a search must be likely to reach in order to continue."""
        losses = np.minimum(best_losses, searches.best_losses)
        return np.asarray(losses + PRUNING_MARGIN * self.problem.compute_loss_tolerances(losses))

    def _run_restarts(self, searches: MultistartResult) -> MultistartResult:
        reparameterization = self.problem.reparameterization
        restarts = reparameterization.generate_restarts(searches.best_values)
        if not restarts.size:
            return searches
        points, datasets = reparameterization.space.to_coordinates(restarts), np.arange(len(restarts))
        return searches.append_searches(self.search_round(points, datasets, searches.best_losses), datasets)

    def _refine_best_search(self, searches: MultistartResult, seed: int) -> MultistartResult:
        """Search again from each optimum that may be unfinished, and from points near it, until that gains nothing."""
        space, best = self.problem.reparameterization.space, searches.losses.argmin(axis=1)
        is_finished = searches.is_converged[np.arange(len(best)), best] & (self.neighbor_count == 0)
        datasets = np.flatnonzero(~is_finished & np.isfinite(searches.best_losses))
        for repetition in range(MAX_FINAL_SEARCHES):
            if not len(datasets):
                break
            rng = np.random.default_rng([seed, repetition])
            points = space.add_neighbors(searches.best_values[datasets], self.neighbor_count, NEIGHBOR_SPREAD, rng)
            final = self.search(self.problem, points, datasets, self.max_final_evaluations)
            losses = final.best_losses
            decreases = searches.best_losses[datasets] - losses
            is_converged = decreases <= STALL_FRACTION * self.problem.compute_loss_tolerances(losses)
            lowest = MultistartResult(final.best_values[:, None], losses[:, None], is_converged[:, None])
            searches = searches.replace_searches(datasets, best[datasets], lowest)
            datasets = datasets[decreases > MIN_FINAL_DECREASE * np.abs(losses)]
        return searches


@dataclass(frozen=True)
class PruningOptimizer(MultistartOptimizer):
    """For a loss over a sequence of trials: after a few steps, only the searches that may be the best continue."""

    def search_round(self, starts: Array, datasets: Indices, best_losses: Array) -> MultistartResult:
        problem, space = self.problem, self.problem.reparameterization.space
        if starts.shape[1] == 1:
            return self.search(problem, starts, datasets)
        initial = self.search(problem, starts, datasets, UNPRUNED_EVALUATIONS)
        leading_points = space.to_coordinates(initial.best_values)[:, None]
        leading = self.search(
            problem, leading_points, datasets, target_losses=self._compute_targets(best_losses, initial)
        )
        targets = self._compute_targets(best_losses, leading)
        pruned = self.search(problem, space.to_coordinates(initial.values), datasets, target_losses=targets)
        return pruned.replace_searches(np.arange(len(starts)), initial.losses.argmin(axis=1), leading)


@dataclass(frozen=True)
class HalvingOptimizer(MultistartOptimizer):
    """For a smooth loss whose searches are expensive: a few steps from every start, and more from fewer and fewer."""

    stages: Sequence[tuple[int, int | None]] = HALVING_STAGES

    def search_round(self, starts: Array, datasets: Indices, best_losses: Array) -> MultistartResult:
        problem, space = self.problem, self.problem.reparameterization.space
        if starts.shape[1] == 1:
            return self.search(problem, starts, datasets)
        searches = self.search(problem, starts, datasets, self.stages[0][1])
        rows = np.arange(len(starts))[:, None]
        for divisor, max_evaluations in self.stages[1:]:
            kept_count = max(starts.shape[1] // divisor, MIN_AGREEING_STARTS)
            kept = rows, np.argsort(searches.losses, axis=1, kind="stable")[:, :kept_count]
            targets = self._compute_targets(best_losses, searches)
            points = space.to_coordinates(searches.values[kept])
            continued = self.search(problem, points, datasets, max_evaluations, targets)
            for array, continued_array in zip(searches, continued, strict=True):
                array[kept] = continued_array
        return searches

"""The global optimizers for a loss that is simulated, or is not smooth.

A search uses common random numbers, so that differences in the loss are due to the parameters. It can still overfit
those numbers, so the best of its results is selected on a second set of runs, and scored on a third. The independent
searches are *coarse*: they simulate a fraction of the learners, and only the best continue with all of them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from catmodels.fitting.multistart import (
    MIN_AGREEING_STARTS,
    StartCounts,
    StartSchedule,
    count_agreeing_starts,
    search_until_agreement,
)
from catmodels.fitting.optimizers import HalvingOptimizer, Optimizer, Solution
from catmodels.fitting.problem import FitProblem
from catmodels.search.fisher_scoring import MultistartResult
from catmodels.search.parameter_space import Edge
from catmodels.search.scipy_optimizers import NOISE_TOLERANCE, run_differential_evolution
from catmodels.validation import Array

GENERATION_SIZE = 32  # more starts give more searches; a smaller generation would converge prematurely
WARM_GENERATION_SPREAD = 0.2  # the SD of the coordinates of a first generation around a warm start
EVOLUTION_SCHEDULE = StartSchedule(8 * GENERATION_SIZE, 12 * GENERATION_SIZE, required_agreement=3)
COARSE_DIVISOR = 8  # of the number of learners, in the independent searches
MIN_ROUGH_LEARNERS = 32  # in those searches, for a loss that is not smooth
MIN_SMOOTH_LEARNERS = 16
CONTINUED_SEARCH_COUNT = 16  # of the coarse searches by successive halving
FINALIST_COUNT = 3  # of each search by differential evolution, or of the continued searches
FINALIST_EVALUATIONS = 25
SELECTION_RUN_COUNT = 10
SCORING_RUN_COUNT = 20


def generate_validation_seeds(seed: int) -> list[int]:
    """Return the seeds of the selection runs and then the scoring runs. They exceed any seed that `fit` accepts."""
    return np.random.default_rng(seed).integers(2**62, 2**63, SELECTION_RUN_COUNT + SCORING_RUN_COUNT).tolist()


class _Optimum(NamedTuple):
    """The selected values for one data set."""

    values: Array
    is_converged: bool
    start_count: int
    agreeing_start_count: int


def _compute_dataset_losses(problem: FitProblem, dataset: int, values: Array) -> Array:
    return problem.compute_search_losses(values, np.full(len(values), dataset))


def _compute_run_losses(runs: Sequence[FitProblem], dataset: int, values: Array) -> Array:
    """Return losses of shape (run_count, batch_size). Their upper limit keeps their SD finite."""
    return np.minimum([_compute_dataset_losses(run, dataset, values) for run in runs], 1e100)


def _estimate_noise(runs: Sequence[FitProblem], dataset: int, values: Array) -> float:
    """Return the SD over `runs` of the loss at one row of values."""
    return float(_compute_run_losses(runs, dataset, values).std(ddof=1))


class _EvolutionResult(NamedTuple):
    generation: Array  # the points of the last one
    values: Array  # of its best finalist
    run_losses: Array  # there, on each selection run
    is_converged: bool


class _Stage(NamedTuple):
    """A problem with its selection runs."""

    problem: FitProblem
    selection_runs: Sequence[FitProblem]

    def create_coarse_stage(self) -> _Stage:
        problems = (self.problem, *self.selection_runs)
        coarse, *runs = (each.with_fewer_learners(COARSE_DIVISOR, MIN_ROUGH_LEARNERS) for each in problems)
        return _Stage(coarse, runs)

    def evolve_generation(
        self, dataset: int, generation: Array, rng: np.random.Generator, edge: Edge | None = None
    ) -> _EvolutionResult:
        space = self.problem.reparameterization.space
        compute_losses = partial(_compute_dataset_losses, self.problem, dataset)
        estimate_noise = partial(_estimate_noise, self.selection_runs, dataset)
        generation, is_converged = run_differential_evolution(
            compute_losses, estimate_noise, space, generation, rng, edge
        )
        # With a noisy loss, a generation's mean is often nearer the optimum than its best member is.
        finalists = space.to_values(np.array([generation.mean(axis=0), *generation[:FINALIST_COUNT]]))
        run_losses = _compute_run_losses(self.selection_runs, dataset, finalists)
        best = run_losses.mean(axis=0).argmin()
        return _EvolutionResult(generation, finalists[best], run_losses[:, best], is_converged)


@dataclass(frozen=True)
class ValidatingOptimizer(Optimizer):
    """The base of these optimizers, which scores their optima."""

    def minimize_loss(self, schedule: StartSchedule, seed: int, warm_starts: Sequence[Array] = ()) -> Solution:
        runs = [self.problem.with_seed(run_seed) for run_seed in generate_validation_seeds(seed)]
        optima = self._find_optima(schedule, seed, warm_starts, runs[:SELECTION_RUN_COUNT])
        values, convergence_flags, totals, agreeing_counts = map(np.array, zip(*optima, strict=True))
        datasets = np.arange(len(values))
        run_losses = np.array([run.compute_search_losses(values, datasets) for run in runs[SELECTION_RUN_COUNT:]])
        with np.errstate(invalid="ignore"):
            searches = MultistartResult(values[:, None], run_losses.mean(axis=0)[:, None], convergence_flags[:, None])
            errors = run_losses.std(axis=0, ddof=1) if self.problem.is_stochastic else None
        return Solution(searches, errors, StartCounts(totals, agreeing_counts))

    def _find_optima(
        self, schedule: StartSchedule, seed: int, warm_starts: Sequence[Array], selection_runs: Sequence[FitProblem]
    ) -> list[_Optimum]:
        raise NotImplementedError


@dataclass(frozen=True)
class SimulatedHalvingOptimizer(ValidatingOptimizer):
    """For a simulated loss that is smooth for fixed random numbers: successive halving."""

    halving: HalvingOptimizer

    def create_default_schedule(self, typical_count: int) -> StartSchedule:
        return self.halving.create_default_schedule(typical_count)

    def _find_optima(
        self, schedule: StartSchedule, seed: int, warm_starts: Sequence[Array], selection_runs: Sequence[FitProblem]
    ) -> list[_Optimum]:
        problem, datasets = self.problem, np.arange(self.problem.dataset_count or 1)
        coarse = problem.with_fewer_learners(COARSE_DIVISOR, MIN_SMOOTH_LEARNERS)

        def compute_tolerances(searches: MultistartResult) -> Array:
            run_losses = [run.compute_search_losses(searches.best_values, datasets) for run in selection_runs]
            noise = np.minimum(run_losses, 1e100).std(axis=0, ddof=1)
            return np.asarray(problem.compute_loss_tolerances(searches.best_losses) + NOISE_TOLERANCE * noise)

        search_round = replace(self.halving, problem=coarse).search_round
        searches, counts = search_until_agreement(coarse, search_round, schedule, seed, warm_starts, compute_tolerances)
        continued = self.halving.search_round(
            self._select_best_points(searches, CONTINUED_SEARCH_COUNT)[0], datasets, np.full(len(datasets), np.inf)
        )
        points, previous_losses = self._select_best_points(continued, FINALIST_COUNT)
        finalists = self.halving.search(problem, points, datasets, FINALIST_EVALUATIONS)
        with np.errstate(invalid="ignore"):
            decreases = previous_losses - finalists.losses
        optima = []
        for dataset, values in enumerate(finalists.values):
            run_losses = _compute_run_losses(selection_runs, dataset, values)
            best = run_losses.mean(axis=0).argmin()
            has_stalled = decreases[dataset, best] <= NOISE_TOLERANCE * run_losses[:, best].std(ddof=1)
            is_converged = bool(finalists.is_converged[dataset, best] or has_stalled)
            optima.append(_Optimum(values[best], is_converged, counts.total[dataset], counts.agreeing[dataset]))
        return optima

    def _select_best_points(self, searches: MultistartResult, count: int) -> tuple[Array, Array]:
        """Return the points at which each data set's best searches ended, and their losses."""
        kept = np.arange(len(searches.losses))[:, None], np.argsort(searches.losses, axis=1, kind="stable")[:, :count]
        return self.problem.reparameterization.space.to_coordinates(searches.values[kept]), searches.losses[kept]


@dataclass(frozen=True)
class DifferentialEvolutionOptimizer(ValidatingOptimizer):
    """For a loss that is not smooth: one search by differential evolution for every `GENERATION_SIZE` starts.

    The members of a generation depend on each other, so each search counts as one independent start. Two of them agree
    if their mean losses on the selection runs, with all the learners, are within twice the loss's SD between runs.

    A generation that is spread over the whole space nearly always ends in the widest basin. Most coarse searches are
    therefore confined to an *edge*, with one parameter near one end of its range. If too few agree, further searches
    start from new points at the edge of the best one.
    """

    def create_default_schedule(self, typical_count: int) -> StartSchedule:
        return EVOLUTION_SCHEDULE

    def _find_optima(
        self, schedule: StartSchedule, seed: int, warm_starts: Sequence[Array], selection_runs: Sequence[FitProblem]
    ) -> list[_Optimum]:
        full = _Stage(self.problem, selection_runs)
        has_one_search = math.ceil(schedule.max_count / GENERATION_SIZE) + len(warm_starts) == 1
        coarse = full if has_one_search else full.create_coarse_stage()
        return [
            self._find_optimum(dataset, schedule, seed, [values[dataset] for values in warm_starts], coarse, full)
            for dataset in range(self.problem.dataset_count or 1)
        ]

    def _find_optimum(
        self, dataset: int, schedule: StartSchedule, seed: int, warm_starts: list[Array], coarse: _Stage, full: _Stage
    ) -> _Optimum:
        space, rng = self.problem.reparameterization.space, np.random.default_rng(seed)
        results: list[_EvolutionResult] = []

        def run_search(generation: Array, edge: Edge | None = None) -> None:
            result = coarse.evolve_generation(dataset, generation, rng, edge)
            run_losses = _compute_run_losses(full.selection_runs, dataset, result.values[None])[:, 0]
            results.append(result._replace(run_losses=run_losses))

        def search_from_edge(edge: Edge | None) -> None:
            generation = self.problem.reparameterization.generate_starts(GENERATION_SIZE, seed, len(results))
            run_search(space.move_to_edge(generation, edge, rng) if edge else generation, edge)

        edges = self._list_edges(math.ceil(schedule.first_count / GENERATION_SIZE), rng)
        for edge in edges:
            search_from_edge(edge)
        for values in warm_starts:
            run_search(space.add_neighbors(values[None], GENERATION_SIZE - 1, WARM_GENERATION_SPREAD, rng)[0])
        best_index, agreeing_count = self._select_best_result(results)
        best_edge = edges[best_index] if best_index < len(edges) else None
        for _ in range((schedule.max_count - schedule.first_count) // GENERATION_SIZE):
            if agreeing_count >= schedule.required_agreement:
                break
            search_from_edge(best_edge)
            best_index, agreeing_count = self._select_best_result(results)
        best = results[best_index]
        if coarse.problem is not full.problem:
            # Few learners can favor another optimum, so new points fill the rest of this generation.
            generation = self.problem.reparameterization.generate_starts(GENERATION_SIZE, seed, len(results))
            ranked = sorted(results, key=lambda result: result.run_losses.mean())[: GENERATION_SIZE // 4]
            known = np.vstack(
                [space.to_coordinates(np.array([each.values for each in ranked])), best.generation[:FINALIST_COUNT]]
            )
            generation[: len(known)] = known
            best = full.evolve_generation(dataset, generation, rng)
        return _Optimum(best.values, best.is_converged, len(results), agreeing_count)

    def _list_edges(self, search_count: int, rng: np.random.Generator) -> list[Edge | None]:
        """Return the edge to which each search is confined, or None for one that is not."""
        slots = rng.permutation(self.problem.reparameterization.space.unconstrained).tolist()
        edges = [Edge(slot, is_upper) for is_upper in (True, False) for slot in slots]
        return list(islice(cycle([*[None] * MIN_AGREEING_STARTS, *edges]), search_count))

    def _select_best_result(self, results: Sequence[_EvolutionResult]) -> tuple[int, int]:
        """Return the index of the result with the lowest mean loss, and the number of results that agree with it."""
        mean_losses = np.array([result.run_losses.mean() for result in results])
        best = int(mean_losses.argmin())
        tolerance = self.problem.compute_loss_tolerances(mean_losses[[best]]) + 2 * results[best].run_losses.std(ddof=1)
        return best, int(count_agreeing_starts(mean_losses[None], tolerance)[0])

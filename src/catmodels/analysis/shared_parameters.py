"""A joint fit, in which some parameters have one value for all groups.

The shared values are searched on their profile likelihood, from several independent starts. If the loss is not smooth,
the shared and the own parameters are fitted alternately instead, until the loss falls by less than its simulation
error. The fit has converged only if two starts end at its loss.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from catmodels.analysis.batching import ConditionBatch, ObjectiveName
from catmodels.exceptions import InputError
from catmodels.fitting.estimate import solve_problem
from catmodels.fitting.joint_search import JointOptima, JointSearch
from catmodels.fitting.multistart import MIN_AGREEING_STARTS, count_agreeing_starts
from catmodels.fitting.problem import FitProblem
from catmodels.fitting.refitting import sum_problems
from catmodels.fitting.results import FitBatch
from catmodels.messages import format_option
from catmodels.models.base import Model
from catmodels.search.parameter_space import ParameterSpace
from catmodels.validation import Array

SHARED_START_COUNTS = (6, 24)  # in each round; the next one runs only if the starts disagree
OWN_START_COUNT = 4  # for each group at each start of the shared values
MAX_RESTART_ROUNDS = 4
MAX_ALTERNATIONS = 4


@dataclass(frozen=True)
class JointFit:
    """The shared values, and each batch's fits of its own parameters at those values."""

    batches: list[FitBatch]
    shared_values: Array
    is_converged: bool = True
    agreeing_start_count: int | None = None  # of the search for the shared values

    @property
    def loss(self) -> float:
        """The total over the groups."""
        return float(sum(fits.losses.sum() for fits in self.batches))

    @property
    def simulation_error(self) -> float:
        """The SD of `loss` between runs. The groups are simulated with the same seeds, so their errors add."""
        return sum(fit.simulation_error for fits in self.batches for fit in fits)


class SharedParameterOptimizer:
    """Fits `model` to all `batches`, with the parameters in `shared_names` shared, or all of them if it holds "all"."""

    def __init__(
        self,
        model: Model,
        batches: Sequence[ConditionBatch],
        shared_names: Collection[str],
        objective_name: ObjectiveName,
        starts: int | None,
        seed: int,
    ) -> None:
        self._model = model
        self._batches = batches
        self._objective_name = objective_name
        self._starts = starts
        self._seed = seed
        problems = [batch.build_problem(model, objective_name) for batch in batches]
        free_lists = [problem.predictor.free_parameters for problem in problems]
        shared_lists = [
            [bound for bound in free if bound.name in shared_names or "all" in shared_names] for free in free_lists
        ]
        if len({tuple(column for bound in shared for column in bound.columns) for shared in shared_lists}) > 1:
            raise InputError(f"The parameters in {format_option('share')} do not have the same entries in every group.")
        self.shared_parameters = shared_lists[0]
        self.space = ParameterSpace(self.shared_parameters)
        self._shares_all = all(len(free) == len(shared_lists[0]) for free in free_lists)
        self._first_problem = problems[0]
        self._is_smooth = all(problem.predictor.search.is_smooth for problem in problems)

    def fit(self) -> JointFit:
        """Return the joint fit with the lowest total loss."""
        if not self.space.size:
            return self._fit_own_parameters(np.zeros(0))
        if self._shares_all:
            return self._fit_shared_parameters(None)
        return self._search_until_starts_agree() if self._is_smooth else self._alternate_from_two_starts()

    def _build_own_problems(self, shared_values: Array) -> list[FitProblem]:
        fixed_values = {name: value[0] for name, value in self.space.unpack_values(shared_values[None]).items()}
        model = replace(self._model, **fixed_values)
        return [batch.build_problem(model, self._objective_name) for batch in self._batches]

    def _fit_own_parameters(self, shared_values: Array) -> JointFit:
        problems = self._build_own_problems(shared_values)
        return JointFit([solve_problem(problem, self._starts, self._seed) for problem in problems], shared_values)

    def _record_agreement(self, best: JointFit, losses: Array) -> JointFit:
        """Return `best` with the number of `losses` that match the lowest. It has converged only if several do."""
        tolerance = self._first_problem.compute_loss_tolerances(losses.min(keepdims=True)) + best.simulation_error
        count = int(count_agreeing_starts(losses[None], tolerance)[0])
        is_converged = best.is_converged and count >= MIN_AGREEING_STARTS
        return replace(best, is_converged=is_converged, agreeing_start_count=count)

    def _search_until_starts_agree(self) -> JointFit:
        rounds = []
        for start_count in SHARED_START_COUNTS:
            rounds.append(self._search_profile(max(start_count, 2 * self.space.count_choice_combinations())))
            lowest = min(rounds, key=lambda outcome: outcome[1].min())[0]
            best = self._record_agreement(lowest, np.concatenate([losses for _, losses in rounds]))
            if best.is_converged:
                break
        return best

    def _run_joint_search(self, start_count: int) -> tuple[JointSearch, JointOptima]:
        points = self.space.generate_search_starts(start_count, self._seed, 0)
        copies = (batch.select_datasets(np.arange(len(batch)).repeat(len(points))) for batch in self._batches)
        problems = [batch.build_problem(self._model, self._objective_name) for batch in copies]
        search = JointSearch(problems, self.space.slots.keys(), len(points))
        own_starts = search.generate_own_starts(OWN_START_COUNT, self._seed)
        return search, search.minimize_loss(self.space.to_values(points), None, own_starts)

    def _search_profile(self, start_count: int) -> tuple[JointFit, Array]:
        """Return the best fit from `start_count` starts of the shared values, and the loss at which each one ended."""
        search, optima = self._run_joint_search(start_count)
        # Those few starts can miss a group's best optimum, so the full search's optima are offered to every start.
        for _ in range(MAX_RESTART_ROUNDS):
            best = int(optima.total_losses.argmin())
            previous_loss = optima.total_losses[best]
            pairs = zip(self._build_own_problems(optima.shared_values[best]), optima.own_values, strict=True)
            own_fits = [solve_problem(problem, self._starts, self._seed, values[:, best]) for problem, values in pairs]
            joint = JointFit(own_fits, optima.shared_values[best])
            own_optima = search.get_own_values([list(fits) for fits in own_fits])
            optima = search.minimize_loss(optima.shared_values, optima.own_values, own_optima)
            losses = optima.total_losses
            tolerance = max(1e-6 * max(abs(previous_loss), 1e-2), joint.simulation_error)
            if losses.min() >= previous_loss - tolerance:
                is_converged = bool(optima.is_converged[losses <= losses.min() + tolerance].any())
                return replace(joint, is_converged=is_converged), losses
        return replace(joint, is_converged=False), losses

    def _alternate_from_two_starts(self) -> JointFit:
        # Alternation is slow where a shared and an own parameter trade off, so it needs starts near the optimum. The
        # separate fits give one, and a search of the profile with coarse finite differences gives another.
        problems = (batch.build_problem(self._model, self._objective_name) for batch in self._batches)
        separate_fits = [solve_problem(problem, self._starts, self._seed) for problem in problems]
        optima = self._run_joint_search(self.space.count_choice_combinations())[1]
        searched_values = optima.shared_values[optima.total_losses.argmin()]
        starts = (self._fit_shared_parameters(separate_fits), self._fit_own_parameters(searched_values))
        ends = [self._alternate_fits(start) for start in starts]
        return self._record_agreement(min(ends, key=attrgetter("loss")), np.array([end.loss for end in ends]))

    def _alternate_fits(self, best: JointFit) -> JointFit:
        for _ in range(MAX_ALTERNATIONS):
            joint = self._fit_shared_parameters(best.batches)
            if best.loss - joint.loss <= max(joint.simulation_error, 1e-6 * abs(best.loss)):
                return replace(min(best, joint, key=attrgetter("loss")), is_converged=joint.is_converged)
            best = joint
        return replace(best, is_converged=False)

    def _fit_shared_parameters(self, previous: Sequence[FitBatch] | None) -> JointFit:
        """Fit the shared parameters with the others fixed as in `previous`, and then refit the others."""
        groups = [batch.select_datasets(np.array([index])) for batch in self._batches for index in range(len(batch))]
        models = [self._model] * len(groups)
        if previous is not None:
            shared_settings = {name: getattr(self._model, name) for name in self.space.slots}
            models = [replace(fit.model, **shared_settings) for fits in previous for fit in fits]
        problems = [
            group.build_problem(model, self._objective_name) for group, model in zip(groups, models, strict=True)
        ]
        shared_fit = solve_problem(sum_problems(problems), self._starts, self._seed)
        joint = self._fit_own_parameters(self.space.pack_values(shared_fit.values, 1)[0])
        is_converged, count = bool(shared_fit.converged[0]), shared_fit[0].agreeing_start_count
        return replace(joint, is_converged=is_converged, agreeing_start_count=count)

"""Gradient-based searches of a `FitProblem`, from which the optimizers are composed."""

from functools import partial
from typing import Protocol

import numpy as np

from catmodels._core.parallel import run_in_chunks
from catmodels.fitting.problem import FitProblem
from catmodels.search.fisher_scoring import (
    MultistartResult,
    compute_evaluator_losses,
    compute_loss_and_gradient,
    run_fisher_scoring,
)
from catmodels.search.scipy_optimizers import minimize_lbfgsb
from catmodels.validation import Array, Indices

MAX_EVALUATIONS = 400  # of one Fisher-scoring search; L-BFGS-B gets ten times as many


class LocalSearch(Protocol):
    """One search from each point of `starts`, of shape (dataset_count, start_count, size), on each of `datasets`.

    A search may stop once it is unlikely to end below its data set's entry in `target_losses`.
    """

    def __call__(
        self,
        problem: FitProblem,
        starts: Array,
        datasets: Indices,
        max_evaluations: int | None = None,
        target_losses: Array | None = None,
    ) -> MultistartResult: ...


def search_by_fisher_scoring(
    problem: FitProblem,
    starts: Array,
    datasets: Indices,
    max_evaluations: int | None = None,
    target_losses: Array | None = None,
) -> MultistartResult:
    """Run a `LocalSearch` by damped Fisher scoring. With no free parameter, evaluate each data set once."""
    space, dataset_count = problem.reparameterization.space, len(starts)
    if not space.size:
        losses = problem.compute_search_losses(np.zeros((dataset_count, 0)), datasets)[:, None]
        return MultistartResult(np.zeros((dataset_count, 1, 0)), losses, np.ones(losses.shape, bool))
    nanoseconds = 2 * problem.evaluation_nanoseconds if problem.analytic_likelihoods else None
    evaluation_limit = max_evaluations or MAX_EVALUATIONS
    return run_fisher_scoring(
        problem.create_evaluator, space, starts, nanoseconds, evaluation_limit, target_losses, datasets
    )


def search_by_lbfgsb(
    problem: FitProblem,
    starts: Array,
    datasets: Indices,
    max_evaluations: int | None = None,
    target_losses: Array | None = None,
) -> MultistartResult:
    """Run a `LocalSearch` by L-BFGS-B, which needs no information matrix and does not stop early."""
    space, shape = problem.reparameterization.space, starts.shape[:2]
    evaluation_limit = max_evaluations or 10 * MAX_EVALUATIONS
    result = MultistartResult(np.empty(starts.shape), np.empty(shape), np.empty(shape, bool))
    indices = list(np.ndindex(*shape))

    def search_chunk(first: int, end: int) -> None:
        evaluator = problem.create_evaluator()
        for index in indices[first:end]:
            differentiate_loss = partial(compute_loss_and_gradient, evaluator, dataset=datasets.item(index[0]))
            optimum = minimize_lbfgsb(differentiate_loss, space, starts[index], evaluation_limit)
            result.values[index], result.losses[index], result.is_converged[index] = optimum

    run_in_chunks(search_chunk, len(indices), 100 * problem.evaluation_nanoseconds, multiple=1)
    return result


def snap_to_bounds(problem: FitProblem, searches: MultistartResult) -> MultistartResult:
    """Return the searches with each parameter of the best one moved to a bound wherever the loss is no higher there.

    A search can stop anywhere on a plateau, such as that of a negligible noise, and that value is arbitrary.
    """
    reparameterization = problem.reparameterization
    compute_losses = problem.compute_search_losses
    if problem.analytic_likelihoods and reparameterization.space.size:
        compute_losses = partial(compute_evaluator_losses, problem.create_evaluator())
    datasets = np.arange(len(searches.losses))
    best = (datasets, searches.losses.argmin(axis=1))
    values, losses = searches.values[best], searches.losses[best]
    max_losses = losses + 1e-9 * np.maximum(np.abs(losses), 1e-3)
    for candidates in reparameterization.generate_bound_candidates(values):
        candidate_losses = compute_losses(candidates, datasets)
        is_accepted = np.isfinite(candidate_losses) & (candidate_losses <= max_losses)
        values[is_accepted], losses[is_accepted] = candidates[is_accepted], candidate_losses[is_accepted]
    # The other losses are raised just above that of the moved point, so that it stays the best.
    all_losses = np.maximum(searches.losses, np.nextafter(losses, np.inf)[:, None])
    all_values = searches.values.copy()
    all_values[best], all_losses[best] = values, losses
    return MultistartResult(all_values, all_losses, searches.is_converged)

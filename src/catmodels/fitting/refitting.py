"""Start from an earlier fit, or evaluate it, on a problem with the same free parameters."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from catmodels.design import Design
from catmodels.fitting.estimate import solve_problem
from catmodels.fitting.problem import CHUNK_CELL_COUNT, FitProblem
from catmodels.fitting.results import Fit, FitBatch, create_fit_batch
from catmodels.fitting.simulated_optimizers import SELECTION_RUN_COUNT, generate_validation_seeds
from catmodels.models.base import Model
from catmodels.parameters import Values, fill_fixed_values
from catmodels.population import Population
from catmodels.search.fisher_scoring import MultistartResult, compute_loss_derivatives
from catmodels.search.parameter_space import ParameterSpace
from catmodels.validation import Array, Indices

RETRY_START_COUNT = 8
MAX_ALTERNATIVE_COUNT = 64  # of the other ends of a fit's searches, which are evaluated on a resample
MAX_SEARCHED_ALTERNATIVE_COUNT = 6
ALTERNATIVE_MARGIN = 1.0  # in -ln L; an optimum that is further above the refit on a resample is not searched from
TIE_TOLERANCE = 1e-4  # in -ln L
MIN_CURVATURE = 0.01  # in coordinates; a direction with less is flat, with a standard error of over 10
MIN_OPTIMUM_GAP = 0.01  # searches whose losses are closer found the same optimum


def refit_from_optima(problem: FitProblem, originals: Sequence[Fit], starts: int | None, seed: int) -> FitBatch:
    """Fit each data set from its own entry in `originals`, and from `starts` seeded starts, which may be 0."""
    vectors = [each.batch.searches.values[each.dataset_index, each.search_index] for each in originals]
    if len(vectors[0]) != problem.reparameterization.space.size:  # another memory can give a mixture other types
        return solve_problem(problem, None, seed)
    return solve_problem(problem, starts, seed, np.array(vectors))


def remove_warm_start_bias(
    fits: FitBatch, originals: Sequence[Fit], build_subproblem: Callable[[Indices], FitProblem], seed: int
) -> FitBatch:
    """Return `fits`, which each started from its entry in `originals`, with less dependence on the original data.

    Those data chose one optimum among several, and one point on any flat region. So a data set is also fitted from the
    original's other optima that nearly match it and, if its optimum is flat, from a seeded start, which wins a tie.
    `build_subproblem` returns the problem for the data sets with the given indices.
    """
    if fits.simulation_errors is not None or not fits.is_smooth or not fits.k:
        return fits
    alternatives = {original: _list_other_optima(original) for original in dict.fromkeys(originals)}
    starts = np.concatenate([alternatives[original] for original in originals])
    if len(starts) and starts.shape[1] == fits.searches.values.shape[2]:
        datasets = np.arange(len(originals)).repeat([len(alternatives[original]) for original in originals])
        losses = fits.fit_problem.compute_search_losses(starts, datasets)
        order = np.lexsort((losses, datasets))
        ranks = np.arange(len(order)) - datasets.searchsorted(datasets)
        is_close = losses[order] < fits.losses[datasets] + ALTERNATIVE_MARGIN
        if len(selected := order[is_close & (ranks < MAX_SEARCHED_ALTERNATIVE_COUNT)]):
            refits = solve_problem(build_subproblem(datasets[selected]), 0, seed, starts[selected])
            fits = _merge_best_refits(fits, refits, datasets[selected])
    if len(flat_datasets := np.flatnonzero(_is_optimum_flat(fits))):
        fits = _merge_best_refits(fits, solve_problem(build_subproblem(flat_datasets), 1, seed), flat_datasets)
    return fits


def project_to_feasible_moves(space: ParameterSpace, values: Array) -> Array:
    """Return a projection for each row of `values`, onto the moves that keep each bound, choice and simplex's sum."""
    is_movable = (values > space.lower_bounds) & (values < space.upper_bounds)
    is_movable[:, space.choices] = False
    projection: Array = is_movable[:, :, None] * np.eye(space.size)
    for first, end in space.simplexes:
        members = 1.0 * is_movable[:, first:end]
        shares = members / members.sum(axis=1, keepdims=True).clip(1)
        projection[:, first:end, first:end] -= members[:, :, None] * shares[:, None]
    return projection


def _is_optimum_flat(fits: FitBatch) -> NDArray[np.bool_]:
    space, values = fits.fit_problem.reparameterization.space, fits.searches.best_values
    information = compute_loss_derivatives(fits.fit_problem.create_evaluator(), values, np.arange(len(fits)))[2]
    projection = project_to_feasible_moves(space, values)
    basis = space.compute_chain_factors(values)[:, :, None] * projection
    curvature = basis.swapaxes(1, 2) @ np.nan_to_num(information).clip(-1e100, 1e100) @ basis
    return np.asarray(np.linalg.eigvalsh(curvature + np.eye(space.size) - projection)[:, 0] < MIN_CURVATURE)


def _list_other_optima(fit: Fit) -> Array:
    """Return the searched values at which a fit's other searches ended, one row for each distinct loss."""
    searches, dataset = fit.batch.searches, fit.dataset_index
    order = np.argsort(searches.losses[dataset], kind="stable")
    order = order[np.isfinite(searches.losses[dataset, order])]
    distinct = order[1:][np.diff(searches.losses[dataset, order]) > MIN_OPTIMUM_GAP]
    return np.asarray(searches.values[dataset, distinct[:MAX_ALTERNATIVE_COUNT]])


def _merge_best_refits(fits: FitBatch, refits: FitBatch, datasets: Indices) -> FitBatch:
    """Return `fits` with each data set's first search replaced by the best of its `refits`, unless that is worse."""
    order = np.lexsort((refits.losses, datasets))
    best = order[np.unique(datasets[order], return_index=True)[1]]
    best = best[refits.losses[best] <= fits.losses[datasets[best]] + TIE_TOLERANCE]
    arrays = (refits.searches.best_values, refits.losses, refits.is_locally_converged)
    replacements = MultistartResult._make(array[best, None] for array in arrays)
    return create_fit_batch(fits.fit_problem, fits.searches.replace_searches(datasets[best], 0, replacements), None)


def retry_unconverged(fits: FitBatch, build_subproblem: Callable[[Indices], FitProblem], seed: int) -> FitBatch:
    """Return `fits`, which have one search each, with those that did not converge repeated from more starts.

    `build_subproblem` returns the problem for the data sets with the given indices. A simulated fit is not repeated.
    """
    unconverged = np.flatnonzero(~fits.is_locally_converged)
    if fits.simulation_errors is not None or not len(unconverged):
        return fits
    warm_start = fits.searches.best_values[unconverged]
    retried = solve_problem(build_subproblem(unconverged), RETRY_START_COUNT, seed, warm_start)
    return _merge_best_refits(fits, retried, unconverged)


def sum_problems(problems: Sequence[FitProblem]) -> FitProblem:
    """Return the problem whose loss is the sum of those of `problems`, which have one data set each."""
    definitions = (problem.definition for problem in problems)
    pairs = (pair for each in definitions for pair in zip(each.terms, each.get_designs(0), strict=True))
    return FitProblem([term._replace(design=design) for term, design in pairs])


def compute_validated_losses(problem: FitProblem, values: Values, seed: int) -> Array:
    """Return each data set's simulated loss at `values`, as the mean over the runs on which a fit is scored."""
    datasets = np.arange(problem.dataset_count or 1)
    runs = map(problem.with_seed, generate_validation_seeds(seed)[SELECTION_RUN_COUNT:])
    return np.asarray(np.mean([run.compute_losses(values, datasets) for run in runs], axis=0))


def iter_populations(
    model: Model, designs: Sequence[Design], index: int, values: Values
) -> Iterator[tuple[Indices, Population]]:
    """Yield the predictions for `designs[index]` at a batch of `values`, in chunks, each with its indices.

    `values` has every parameter, as on the first design. It may change those that `model` holds fixed, as a joint fit
    does the shared ones.
    """
    predictor, batch_size = model.on(designs[index]), len(next(iter(values.values())))
    if index:  # the other fixed values can depend on the design, as equal weights do on its number of rules
        first_parameters = model.on(designs[0]).parameters
        names = [bound.name for bound in first_parameters if bound.is_free or (values[bound.name] != bound.value).any()]
        values = fill_fixed_values(predictor.parameters, {name: values[name] for name in names}, batch_size)
    cell_count = predictor.observer_types.type_count * predictor.design.event_count * predictor.response_count
    chunk_count = min(batch_size * cell_count // CHUNK_CELL_COUNT + 1, batch_size)
    for indices in np.array_split(np.arange(batch_size), chunk_count):
        yield indices, predictor.compute_population({name: value[indices] for name, value in values.items()})


def evaluate_at_optima(fits: FitBatch) -> Array:
    """Return the loss at each optimum. For a simulated model it is that of one run, and not the mean in `losses`."""
    return fits.fit_problem.compute_search_losses(fits.searches.best_values, np.arange(len(fits)))

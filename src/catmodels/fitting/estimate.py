"""Fit a model's free parameters to arrays of data."""

from collections.abc import Sequence

from catmodels._core.parallel import limit_blas_threads
from catmodels.design import Design
from catmodels.exceptions import InputError
from catmodels.fitting.multistart import StartSchedule
from catmodels.fitting.objectives import IndividualLikelihood, Objective
from catmodels.fitting.optimizer_selection import select_optimizer
from catmodels.fitting.optimizers import Solution
from catmodels.fitting.problem import FitProblem, LossTerm
from catmodels.fitting.results import Fit, FitBatch, create_fit_batch, create_nonfinite_loss_error
from catmodels.fitting.simulated_optimizers import generate_validation_seeds
from catmodels.models.base import Model
from catmodels.parameters import fill_fixed_values
from catmodels.validation import MAX_SEED, Array, validate_integer

MAX_STARTS = 100_000


def estimate(model: Model, design: Design, objective: Objective, *, starts: int | None = None, seed: int = 0) -> Fit:
    """Fit the free parameters of a model to one data set, by multistart optimization.

    Parameters
    ----------
    model : Model
        Parameters that have a value stay fixed.
    design : Design
        The memory, and the events to predict.
    objective : Objective
        The loss on one data set. `Likelihood` takes counts of shape (event_count, category_count).
    starts : int, optional
        The number of start points. By default, starts are added until several agree on the best optimum.
    seed : int, default 0
        The seed of the start points, and of the runs on which a simulated model is scored.

    Returns
    -------
    Fit
        The optimum with the lowest loss.

    Raises
    ------
    FitError
        If no start gives a finite loss.

    Examples
    --------
    >>> from catmodels import GCM, Likelihood
    >>> design = Design([[0.25], [0.75]], exemplars=[[0.0], [1.0]], categories=[0, 1])
    >>> fit = estimate(GCM(gamma=1), design, Likelihood([[9, 1], [1, 9]]))
    >>> round(fit.parameters["sensitivity"], 3), fit.converged
    (4.394, True)
    """
    return estimate_jointly(model, [(design, objective)], starts=starts, seed=seed)


def estimate_batch(
    model: Model, design: Design, objective: Objective, *, starts: int | None = None, seed: int = 0
) -> FitBatch:
    """Fit a model separately to each of a batch of data sets, from the same starts.

    Parameters
    ----------
    model : Model
        Parameters that have a value stay fixed.
    design : Design
        The memory, and the events to predict.
    objective : Objective
        The loss. The first axis of its data runs over the data sets.
    starts : int, optional
        The number of start points. By default, starts are added until several agree on the best optimum.
    seed : int, default 0
        As for `estimate`.

    Returns
    -------
    FitBatch
        A fit for each data set. One on which no start gives a finite loss is marked in `FitBatch.is_fitted`.

    Raises
    ------
    FitError
        If no data set has a finite loss.
    """
    problem = build_problem(model, [(design, objective)])
    if problem.dataset_count is None:
        raise InputError("objective holds one data set; use estimate.")
    return solve_problem(problem, starts, seed, allow_failures=True)


def estimate_jointly(
    model: Model, conditions: Sequence[tuple[Design, Objective]], *, starts: int | None = None, seed: int = 0
) -> Fit:
    """Fit one set of parameters to several designs, by minimizing the sum of their objectives.

    Parameters
    ----------
    model : Model
        It must have the same free parameters on every design.
    conditions : sequence of (Design, Objective)
        Each design with the loss on its one data set.
    starts : int, optional
        The number of start points. By default, starts are added until several agree on the best optimum.
    seed : int, default 0
        As for `estimate`.

    Returns
    -------
    Fit
        The optimum with the lowest total loss. Its `populations` has an entry for each condition.

    Raises
    ------
    FitError
        If no start gives a finite loss.
    """
    if not conditions:
        raise InputError("conditions is empty; give at least one design with its objective.")
    problem = build_problem(model, conditions)
    if problem.dataset_count is not None:
        raise InputError("objective holds a batch of data sets; use estimate_batch.")
    return solve_problem(problem, starts, seed)[0]


def build_problem(model: Model, conditions: Sequence[tuple[Design, Objective]]) -> FitProblem:
    """Return the problem of fitting `model`, with the parameters freed that are free by default for the objectives."""
    if likelihoods := [term for _, objective in conditions for term in objective.likelihoods]:
        individual_count = sum(term.participant_count for term in likelihoods if isinstance(term, IndividualLikelihood))
        model = model.configure_for_likelihood(individual_count == 1)
    model = model.configure_for_fit()
    return FitProblem([LossTerm(model, design, objective) for design, objective in conditions])


@limit_blas_threads()
def solve_problem(
    problem: FitProblem,
    starts: int | None = None,
    seed: int = 0,
    warm_start: Array | None = None,
    *,
    allow_failures: bool = False,
) -> FitBatch:
    """Fit every data set of `problem`.

    `warm_start` holds searched values of shape (dataset_count, size), and with it `starts` may be 0. FitError is raised
    if any data set has no finite loss or, with `allow_failures`, if all have none.
    """
    validate_integer("seed", seed, 0, MAX_SEED)
    solution = _run_optimizer(problem, starts, seed, warm_start)
    if problem.is_stochastic:  # predictions come from random numbers that the search did not use
        problem = problem.with_seed(generate_validation_seeds(seed)[-1])
    fits = create_fit_batch(problem, *solution)
    if not (fits.is_fitted.any() if allow_failures else fits.is_fitted.all()):
        raise create_nonfinite_loss_error(fits.model)
    return fits


def _run_optimizer(problem: FitProblem, starts: int | None, seed: int, warm_start: Array | None = None) -> Solution:
    optimizer, predictor = select_optimizer(problem), problem.predictor
    space = problem.reparameterization.space
    if starts is None:
        typical_count = predictor.search.start_count or predictor.model.default_start_count
        schedule = optimizer.create_default_schedule(typical_count)
    else:
        validate_integer("starts", starts, 1 if warm_start is None else 0, MAX_STARTS)
        # Every combination of the choices, such as a dimension and a polarity, gets at least one start.
        schedule = StartSchedule.from_count(starts and max(starts, space.count_choice_combinations()))
    if not space.size:
        return optimizer.minimize_loss(StartSchedule.from_count(1), seed)
    warm_starts = [] if warm_start is None else [warm_start]
    if starts is None or starts > 1:
        warm_starts += _find_nested_optima(problem, starts, seed)
    return optimizer.minimize_loss(schedule, seed, warm_starts)


def _find_nested_optima(problem: FitProblem, starts: int | None, seed: int) -> list[Array]:
    """Return each nested model's optima as searched values. From those, the full model never fits worse than it."""
    optima = []
    for model, embed in problem.predictor.model.list_nested_models(problem.predictor.design):
        nested_problem = problem.with_model(model)
        best_values = _run_optimizer(nested_problem, starts, seed).searches.best_values
        nested, dataset_count = nested_problem.reparameterization, len(best_values)
        if embed:
            values = embed(nested.to_model_values(best_values))
        else:
            values = fill_fixed_values(nested.parameters, nested.space.unpack_values(best_values), dataset_count)
        optima.append(problem.reparameterization.space.pack_values(values, dataset_count))
    return optima

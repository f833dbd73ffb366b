"""The loss of a model on its designs and objectives, evaluated in batches with bounded memory."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from catmodels._core import LANES, kernels
from catmodels._core.parallel import run_in_chunks
from catmodels.design import Design
from catmodels.exceptions import InputError
from catmodels.fitting.objectives import Likelihood, Objective, concatenate_predictions, sum_loss_functions
from catmodels.models.base import AnalyticLikelihood, Model
from catmodels.models.predictor import Predictor
from catmodels.models.reparameterization import Reparameterization
from catmodels.parameters import BoundParameter, Range, Values, fill_fixed_values
from catmodels.population import Population
from catmodels.search.fisher_scoring import (
    compute_evaluator_losses,
    create_callback_evaluator,
    create_finite_differences,
)
from catmodels.search.parameter_space import ParameterSpace
from catmodels.training import Training
from catmodels.validation import Array, Indices

# The probabilities that a thread holds at once: enough to amortize the Python overhead, and few enough for the cache.
CHUNK_CELL_COUNT = 2**18
# Finite-difference steps in coordinates. A loss that is not smooth has a gradient only across many discontinuities.
SMOOTH_STEP = 1e-7
NONSMOOTH_STEP = 0.05
NLL_TOLERANCE = 0.1  # a smaller difference in -ln L affects no conclusion
RELATIVE_TOLERANCE = 1e-3  # the same for any other loss, as a fraction of it
MIN_TOLERANCE = 1e-9  # for a perfect fit


class LossTerm(NamedTuple):
    """One condition of a fit."""

    model: Model
    design: Design
    objective: Objective


class ProblemDefinition(NamedTuple):
    """The plain data from which a `FitProblem` is built. A fit stores this, since a problem holds closures."""

    terms: tuple[LossTerm, ...]
    histories: Any = None  # a row of `Design.history` for each data set, if they differ; there is then one term

    def create_problem(self) -> FitProblem:
        return FitProblem(self.terms) if self.histories is None else PerDatasetProblem(self.terms[0], self.histories)

    def get_designs(self, dataset: int) -> list[Design]:
        """Return each term's design for one data set."""
        if self.histories is None:
            return [term.design for term in self.terms]
        return [term.design.with_history(self.histories[dataset]) for term in self.terms]


def _create_predictor(model: Model, design: Design) -> Predictor:
    predictor = model.on(design)
    if type(predictor.model) is not type(model):
        raise TypeError(
            f"{type(model).__name__}.on returned a predictor whose model is a {type(predictor.model).__name__}, so a "
            "fit would use that model's parameters and likelihood; return Predictor(self, design, run)."
        )
    return predictor


def _list_free_columns(predictor: Predictor) -> list[list[str]]:
    return [bound.columns for bound in predictor.free_parameters]


class FitProblem:
    """The sum of the losses of `terms`, as a function of the free parameters that they share.

    Attributes
    ----------
    predictor : Predictor
        The first term's, which defines the parameters.
    dataset_count : int or None
        None if the data are not a batch.
    evaluation_nanoseconds : float
        The approximate time to predict one parameter vector.
    """

    def __init__(self, terms: Sequence[LossTerm]) -> None:
        self.terms = tuple(terms)
        self.definition = ProblemDefinition(self.terms)
        self.predictors = [_create_predictor(term.model, term.design) for term in terms]
        self.predictor = self.predictors[0]
        self.evaluation_nanoseconds = 0.0
        loss_functions = []
        max_cell_count = 0
        for predictor, term in zip(self.predictors, terms, strict=True):
            if _list_free_columns(predictor) != _list_free_columns(self.predictor):
                raise InputError("conditions must give the model the same parameters, to share them.")
            shape = (predictor.observer_types.type_count, predictor.design.event_count, predictor.response_count)
            uniform_population = Population.alike(np.broadcast_to(1 / predictor.response_count, shape))
            loss_functions.append((1.0, term.objective.create_loss_function(uniform_population)))
            max_cell_count = max(max_cell_count, math.prod(shape))
            self.evaluation_nanoseconds += predictor.search.event_nanoseconds * shape[0] * shape[1]
        self._loss_function = sum_loss_functions(loss_functions) if len(terms) > 1 else loss_functions[0][1]
        self.dataset_count = self._loss_function.dataset_count
        self._chunk_size = max(1, CHUNK_CELL_COUNT // max_cell_count)

    @property
    def is_stochastic(self) -> bool:
        """Whether the loss depends on a seed."""
        return any(predictor.search.is_stochastic for predictor in self.predictors)

    @cached_property
    def reparameterization(self) -> Reparameterization:
        """The quantities that are searched."""
        return self.predictor.model.create_reparameterization(self.predictor)

    @cached_property
    def analytic_likelihoods(self) -> list[AnalyticLikelihood]:
        """The compiled likelihood of each term, or an empty list unless together they compute the whole loss."""
        if any(type(term.objective) is not Likelihood for term in self.terms):
            return []
        if len(self.terms) > 1 and self.reparameterization.is_design_specific:
            return []  # each design's likelihood is in terms of its own searched quantities
        likelihoods = [self._create_analytic_likelihood(predictor) for predictor in self.predictors]
        return [likelihood for likelihood in likelihoods if likelihood] if all(likelihoods) else []

    def _create_analytic_likelihood(self, predictor: Predictor) -> AnalyticLikelihood | None:
        return predictor.model.create_analytic_likelihood(predictor)

    def compute_loss_tolerances(self, losses: Array) -> Array:
        """Return, for each of `losses`, the largest difference from it that is negligible."""
        if any(term.objective.likelihoods for term in self.terms):
            return np.full(np.shape(losses), NLL_TOLERANCE)
        return np.maximum(RELATIVE_TOLERANCE * np.abs(losses), MIN_TOLERANCE)

    @cached_property
    def chance_losses(self) -> Array:
        """Each data set's -ln L for equally likely responses. It is infinite for any other loss than `Likelihood`."""
        if any(type(term.objective) is not Likelihood for term in self.terms):
            return np.full(self.dataset_count or 1, np.inf)
        counts = (term.objective.likelihoods[0].counts for term in self.terms)
        return np.atleast_1d(sum(each.sum(axis=(-2, -1)) * math.log(each.shape[-1]) for each in counts))

    def with_seed(self, seed: int) -> FitProblem:
        """Return the same problem with other random numbers, or this one if it uses none."""
        return self._replace_simulations(lambda training: training.with_seed(seed))

    def with_fewer_learners(self, divisor: int, min_count: int) -> FitProblem:
        """Return the problem with its simulated learners divided by `divisor`, or itself if they are few already."""
        if all(training.learners <= min_count for training in self._simulations.values()):
            return self

        def reduce_learners(training: Training) -> Training:
            count = min(max(training.learners // divisor, min_count), training.learners)
            return training.with_seed(training.seed, count)

        return self._replace_simulations(reduce_learners)

    @property
    def _simulations(self) -> dict[int, Training]:
        """By term, its design if the predictions on it are random."""
        return {
            index: term.design
            for index, (predictor, term) in enumerate(zip(self.predictors, self.terms, strict=True))
            if predictor.search.is_stochastic and isinstance(term.design, Training)
        }

    def _replace_simulations(self, convert: Callable[[Training], Training]) -> FitProblem:
        if not (simulations := self._simulations):
            return self
        terms = tuple(
            term._replace(design=convert(simulations[index])) if index in simulations else term
            for index, term in enumerate(self.terms)
        )
        return self.definition._replace(terms=terms).create_problem()

    def with_model(self, model: Model) -> FitProblem:
        """Return the problem of fitting another model to the same data."""
        terms = tuple(term._replace(model=model) for term in self.terms)
        return self.definition._replace(terms=terms).create_problem()

    def create_evaluator(self) -> Any:
        """Return one thread's `LossEvaluator` of the searched values: analytic, or else by finite differences."""
        reparameterization = self.reparameterization
        if self.analytic_likelihoods:
            return self._create_analytic_evaluator(reparameterization.parameters)

        def predict(values: Array, datasets: Indices) -> Array:
            return self.compute_predictions(reparameterization.to_predictor_values(values), datasets)

        space, loss_function = reparameterization.space, self._loss_function
        step = SMOOTH_STEP if self.predictor.search.is_smooth else NONSMOOTH_STEP
        compute_derivatives = create_finite_differences(predict, loss_function.compute_derivatives, space, step)
        return create_callback_evaluator(compute_derivatives, space.size, loss_function.prediction_count)

    def _create_analytic_evaluator(self, parameters: Sequence[BoundParameter]) -> Any:
        evaluators = []
        for likelihood, term in zip(self.analytic_likelihoods, self.terms, strict=True):
            counts = term.objective.likelihoods[0].counts
            evaluators.append(likelihood.create_evaluator(parameters, counts.reshape(-1, *counts.shape[-2:])))
        return evaluators[0] if len(evaluators) == 1 else kernels.SummedEvaluator(evaluators)

    def compute_predictions(self, batch: Values, datasets: Indices) -> Array:
        """Return the input of the loss for a batch of every parameter, with the data set index of each vector."""
        predictions = np.empty((len(datasets), self._loss_function.prediction_count))
        self._predict_in_chunks(batch, datasets, predictions.__setitem__)
        return predictions

    def compute_losses(self, batch: Values, datasets: Indices) -> Array:
        """Return the loss of each parameter vector on its data set. It is infinite where the model fails."""
        losses = np.empty(len(datasets))

        def store_losses(rows: slice, predictions: Array) -> None:
            with np.errstate(invalid="ignore"):
                losses[rows] = self._loss_function.compute_losses(predictions, datasets[rows])

        self._predict_in_chunks(batch, datasets, store_losses)
        return np.where(np.isnan(losses), np.inf, losses)

    def compute_search_losses(self, values: Array, datasets: Indices) -> Array:
        """Return `compute_losses` for (batch_size, size) searched values."""
        return self.compute_losses(self.reparameterization.to_predictor_values(values), datasets)

    def _predict_in_chunks(self, batch: Values, datasets: Indices, store: Callable[[slice, Array], None]) -> None:
        def process_chunk(first: int, end: int) -> None:
            chunk = {name: value[first:end] for name, value in batch.items()}
            store(slice(first, end), self._predict_chunk(chunk, datasets[first:end]))

        fills_lanes = self._chunk_size >= LANES
        max_size = self._chunk_size // LANES * LANES if fills_lanes else self._chunk_size
        multiple = LANES if fills_lanes and self.evaluation_nanoseconds < 1e5 else 1
        run_in_chunks(
            process_chunk, len(datasets), self.evaluation_nanoseconds, multiple=multiple, max_chunk_size=max_size
        )

    def _predict_chunk(self, chunk: Values, datasets: Indices) -> Array:
        parts = [self.terms[0].objective.extract_predictions(self.predictor.compute_population(chunk))]
        for predictor, term in zip(self.predictors[1:], self.terms[1:], strict=True):
            # Fixed values can depend on the design, as equal weights do on its number of rules.
            free_values = {bound.name: chunk[bound.name] for bound in predictor.free_parameters}
            values = fill_fixed_values(predictor.parameters, free_values, len(datasets))
            parts.append(term.objective.extract_predictions(predictor.compute_population(values)))
        return concatenate_predictions(parts)


class PerDatasetProblem(FitProblem):
    """A batch whose data sets share their stimuli, but each has its own `Design.history`: frequencies, or an order.

    It is fast only if the model's analytic likelihood supports `with_histories`.
    """

    def __init__(self, term: LossTerm, histories: Any) -> None:
        super().__init__([term])
        self.definition = ProblemDefinition(self.terms, histories)

    def _create_analytic_likelihood(self, predictor: Predictor) -> AnalyticLikelihood | None:
        likelihood = super()._create_analytic_likelihood(predictor)
        if not (likelihood and likelihood.with_histories):
            return None
        return likelihood.with_histories(self.definition.histories)

    def _predict_chunk(self, chunk: Values, datasets: Indices) -> Array:
        [term] = self.terms
        predictions = np.empty((len(datasets), self._loss_function.prediction_count))
        for dataset in np.unique(datasets).tolist():
            [design] = self.definition.get_designs(dataset)
            rows = datasets == dataset
            population = term.model.on(design).compute_population({name: value[rows] for name, value in chunk.items()})
            predictions[rows] = term.objective.extract_predictions(population)
        return predictions

    def compute_losses(self, batch: Values, datasets: Indices) -> Array:
        if not self.analytic_likelihoods:
            return super().compute_losses(batch, datasets)
        # The evaluator reads only free parameters, so every parameter that departs from its fixed value is freed.
        unbounded = Range(-np.inf, np.inf, (0, 1), "linear")
        parameters = [
            bound.with_setting(unbounded) if bound.is_free or (batch[bound.name] != bound.value).any() else bound
            for bound in self.predictor.parameters
        ]
        values = ParameterSpace(parameters).pack_values(batch, len(datasets))
        return compute_evaluator_losses(self._create_analytic_evaluator(parameters), values, datasets)


def evaluate(model: Model, design: Design, objective: Objective, **values: ArrayLike) -> Array:
    """Compute an objective at each of a batch of parameter vectors.

    Parameters
    ----------
    model : Model
        It supplies the parameters that are not in `values`.
    design : Design
        The memory, and the events to predict.
    objective : Objective
        The loss. If it holds a batch of data sets, each is paired with the parameter vector at the same index.
    **values : array_like
        A value for each free parameter, and for any fixed one that is to be overridden. The first axis is the batch.

    Returns
    -------
    ndarray of shape (batch_size,)
        The losses. A loss is infinite where the model fails.

    Examples
    --------
    >>> from catmodels import GCM, Likelihood
    >>> design = Design([[0.25]], [[0.0], [1.0]], [0, 1])
    >>> evaluate(GCM(gamma=1), design, Likelihood([[3, 1]]), sensitivity=[0, 2, 4]).round(3)
    array([2.773, 2.253, 2.508])
    """
    problem = FitProblem([LossTerm(model, design, objective)])
    batch, batch_size = problem.predictor.validate_values(values)
    dataset_count = problem.dataset_count
    if dataset_count is None:
        return problem.compute_losses(batch, np.zeros(1 if batch_size is None else batch_size, np.intp))
    if batch_size is None:
        batch = {name: value.repeat(dataset_count, axis=0) for name, value in batch.items()}
    elif batch_size != dataset_count:
        raise InputError(f"values has {batch_size} parameter vectors, but objective has {dataset_count} data sets.")
    return problem.compute_losses(batch, np.arange(dataset_count))

"""Objectives: losses that compare a population with data. They can be weighted and added.

Data with an extra first axis are a batch of data sets, each of which is fitted separately. An objective is immutable.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from catmodels.exceptions import InputError
from catmodels.fitting.measures import Measure, Probabilities
from catmodels.fitting.statistics import compute_total_sum_of_squares
from catmodels.population import Population
from catmodels.search.fisher_scoring import LossDerivatives
from catmodels.validation import Array, Indices, to_float_array, validate_nonnegative, validate_range

MIN_PROBABILITY = 1e-250  # in a likelihood, so that it is finite
MIN_RELATIVE_SD = 1e-6  # of response times, as a fraction of their mean, so that a perfect fit has a finite loss
MIN_CURVATURE_PROBABILITY = 1e-9  # in the information, so that it stays well conditioned


class LossFunction(NamedTuple):
    """An objective for populations of one shape.

    Both functions take predictions of shape (batch_size, prediction_count), and the data set index of each row.
    """

    dataset_count: int | None  # None if the data are not a batch
    prediction_count: int
    compute_losses: Callable[[Array, Indices], Array]
    compute_derivatives: Callable[[Array, Indices], LossDerivatives]


class Objective:
    """The base class of every objective. Calling it with one population returns the loss on its one data set."""

    title = "loss"

    def extract_predictions(self, batch: Population) -> Array:
        """Return the quantities that the loss depends on.

        Parameters
        ----------
        batch : Population
            A batch of populations.

        Returns
        -------
        ndarray of shape (batch_size, prediction_count)
            The input of the loss function.
        """
        raise NotImplementedError

    def create_loss_function(self, population: Population) -> LossFunction:
        """Return the loss as a function of `extract_predictions`.

        Parameters
        ----------
        population : Population
            One population with the shape of those that will be scored.

        Returns
        -------
        LossFunction
            The number of data sets and of predictions, and functions for the loss and its derivatives.

        Raises
        ------
        InputError
            If the shape of the data does not match that of the population.
        """
        raise NotImplementedError

    @property
    def likelihoods(self) -> list[Likelihood]:
        """The terms that are likelihoods of counts."""
        return [self] if isinstance(self, Likelihood) else []

    @property
    def _weighted_terms(self) -> Sequence[tuple[float, Objective]]:
        return [(1.0, self)]

    def __call__(self, population: Population) -> float:
        if population.weights.ndim != 1 or self.create_loss_function(population).dataset_count is not None:
            raise InputError("An objective is called on one population and one data set; use evaluate for a batch.")
        return compute_population_loss(self, population)

    def __add__(self, other: Objective) -> Objective:
        return Composite([*self._weighted_terms, *other._weighted_terms])

    def __mul__(self, factor: float) -> Objective:
        validate_nonnegative("an objective's weight", factor, 0)
        return Composite([(factor * weight, term) for weight, term in self._weighted_terms])

    __rmul__ = __mul__


def to_singleton_batch(population: Population) -> Population:
    """Return one population as a batch of size 1."""
    times = None if population.type_times is None else population.type_times[None]
    return Population(population.weights[None], population.type_probabilities[None], times)


def compute_population_loss(objective: Objective, population: Population) -> float:
    """Return the loss of one population on the first data set of `objective`."""
    predictions = objective.extract_predictions(to_singleton_batch(population))
    return float(objective.create_loss_function(population).compute_losses(predictions, np.zeros(1, np.intp))[0])


def concatenate_predictions(parts: Sequence[Array]) -> Array:
    """Join predictions along their second axis, and keep the batch axis contiguous."""
    return parts[0] if len(parts) == 1 else np.concatenate([part.T for part in parts]).T


def _count_datasets(name: str, data: Array, predicted: Array) -> int | None:
    """Return the length of the batch axis of `data`, or None if it has exactly the shape of `predicted`."""
    batch_rank = data.ndim - predicted.ndim
    if batch_rank not in (0, 1) or data.shape[batch_rank:] != predicted.shape or not data.size:
        raise InputError(f"{name} has shape {data.shape}, but the model's predictions have {predicted.shape}.")
    return len(data) if batch_rank else None


def select_datasets(data: Array, datasets: Indices) -> Array:
    """Return `data[datasets]`. A single data set is returned as it is, and broadcasts."""
    return data if len(data) == 1 else data[datasets]


def _select_rows(data: Array, predicted: Array, datasets: Indices) -> Array:
    """Return the flattened data set for each row of `predicted`."""
    return select_datasets(data.reshape(-1, predicted.shape[1]), datasets)


class Likelihood(Objective):
    """The -ln L of counts that are pooled over participants, without the multinomial constant.

    Parameters
    ----------
    counts : array_like of shape (event_count, category_count)
        The number of each response to each event. An extra first axis gives a batch of data sets.

    Examples
    --------
    >>> round(Likelihood([[3, 1]])(Population.from_arrays([1], [[[0.5, 0.5]]])), 4)
    2.7726
    """

    title = "-ln L"

    def __init__(self, counts: ArrayLike) -> None:
        self.counts = np.ascontiguousarray(validate_nonnegative("counts", counts, 2, 3))
        has_responses = self.counts.any(axis=(-2, -1))
        if not has_responses.all():
            location = f" in data set {np.argmin(has_responses)}" if self.counts.ndim == 3 else ""
            raise InputError(f"counts holds no responses{location}.")

    def extract_predictions(self, batch: Population) -> Array:
        return batch.probabilities.reshape(len(batch.weights), -1)

    def create_loss_function(self, population: Population) -> LossFunction:
        return self._match_predictions(population.type_probabilities[0])

    def _match_predictions(self, predicted: Array) -> LossFunction:
        dataset_count = _count_datasets("counts", self.counts, predicted)
        return LossFunction(dataset_count, predicted.size, self._compute_losses, self._compute_derivatives)

    def _compute_losses(self, predicted: Array, datasets: Indices) -> Array:
        log_probabilities = np.log(np.maximum(predicted, MIN_PROBABILITY))
        return np.asarray(-(_select_rows(self.counts, predicted, datasets) * log_probabilities).sum(axis=1))

    def _compute_derivatives(self, predicted: Array, datasets: Indices) -> LossDerivatives:
        counts = _select_rows(self.counts, predicted, datasets)
        by_event = counts.reshape(len(counts), -1, self.counts.shape[-1])
        event_totals = by_event.sum(axis=2).repeat(by_event.shape[2], axis=1)
        gradient = -(counts / np.maximum(predicted, MIN_PROBABILITY))
        curvature = event_totals / np.maximum(predicted, MIN_CURVATURE_PROBABILITY)
        return LossDerivatives(self._compute_losses(predicted, datasets), gradient, curvature)


class MeasuredLikelihood(Likelihood):
    """The -ln L of counts of any outcomes, such as correct and wrong, whose probabilities are given by `measure`."""

    def __init__(self, counts: ArrayLike, measure: Measure) -> None:
        super().__init__(counts)
        self.measure = measure

    def extract_predictions(self, batch: Population) -> Array:
        return self.measure(batch).reshape(len(batch.weights), -1)

    def create_loss_function(self, population: Population) -> LossFunction:
        return self._match_predictions(self.measure(population))


class IndividualLikelihood(Likelihood):
    """The -ln L of individuals' counts. A participant keeps one observer type, so the types are mixed last.

    One participant cannot identify the weights of the types, so a fit to one keeps them fixed.

    Parameters
    ----------
    counts : array_like of shape (event_count, category_count)
        One participant's number of each response to each event. An extra first axis gives a batch of data sets.
    by_participant : bool, default False
        Whether `counts` has a participant axis before the event axis. Each participant then has their own type.
    weights : array_like of shape (participant_count,), default 1
        The factor on each participant's -ln L. For a batch, the shape can also be (dataset_count, participant_count).
    """

    def __init__(self, counts: ArrayLike, *, by_participant: bool = False, weights: ArrayLike = 1) -> None:
        individual_counts = validate_nonnegative("counts", counts, *((3, 4) if by_participant else (2, 3)))
        super().__init__(individual_counts.sum(axis=-3) if by_participant else individual_counts)
        self.participant_count = individual_counts.shape[-3] if by_participant else 1
        cell_count = individual_counts.shape[-2] * individual_counts.shape[-1]
        self._participant_counts = individual_counts.reshape(-1, self.participant_count, cell_count)
        weight_array, shape = validate_nonnegative("weights", weights), self._participant_counts.shape[:2]
        try:
            self._weights = np.broadcast_to(weight_array, shape)
        except ValueError:
            raise InputError(
                f"weights has shape {weight_array.shape}, but (dataset_count, participant_count) is {shape}."
            ) from None

    def extract_predictions(self, batch: Population) -> Array:
        # Each type contributes its weight, followed by its probabilities.
        by_type = batch.type_probabilities.reshape(*batch.weights.shape, -1)
        return np.concatenate([batch.weights[:, :, None], by_type], axis=2).reshape(len(by_type), -1)

    def create_loss_function(self, population: Population) -> LossFunction:
        one_type = super().create_loss_function(population)
        return one_type._replace(prediction_count=len(population.weights) * (1 + one_type.prediction_count))

    def compute_posterior(self, population: Population, dataset: int = 0) -> Array:
        """Return the posterior probability of each observer type.

        Parameters
        ----------
        population : Population
            One population, whose weights are the prior.
        dataset : int, default 0
            The index of the data set, if the counts are a batch.

        Returns
        -------
        ndarray of shape (type_count,) or (participant_count, type_count)
            The second shape is for more than one participant.
        """
        _count_datasets("counts", self.counts, population.type_probabilities[0])
        posterior: Array = compute_type_posteriors(self, to_singleton_batch(population), np.array([dataset]))[0]
        return posterior if self.participant_count > 1 else posterior[0]

    def _split_types(self, predicted: Array) -> Array:
        return predicted.reshape(len(predicted), -1, 1 + self._participant_counts.shape[2])

    def _mix_types(self, predicted: Array, datasets: Indices) -> tuple[Array, Array]:
        """Return the losses, and the posteriors of shape (batch_size, type_count, participant_count)."""
        logarithms = np.log(np.maximum(self._split_types(predicted), MIN_PROBABILITY))
        counts = select_datasets(self._participant_counts, datasets)
        log_joint = logarithms[:, :, :1] + logarithms[:, :, 1:] @ counts.swapaxes(1, 2)
        log_marginal = np.logaddexp.reduce(log_joint, axis=1, keepdims=True)
        losses = -(log_marginal[:, 0] * select_datasets(self._weights, datasets)).sum(axis=1)
        return losses, np.exp(log_joint - log_marginal)

    def _compute_losses(self, predicted: Array, datasets: Indices) -> Array:
        return self._mix_types(predicted, datasets)[0]

    def _compute_derivatives(self, predicted: Array, datasets: Indices) -> LossDerivatives:
        losses, posterior = self._mix_types(predicted, datasets)
        by_type = self._split_types(predicted)
        # Each type is scored on its expected number of participants, and on their expected counts.
        memberships = posterior * select_datasets(self._weights, datasets)[:, None]
        member_counts = memberships.sum(axis=2, keepdims=True)
        counts = memberships @ select_datasets(self._participant_counts, datasets)
        by_event = counts.reshape(*counts.shape[:2], *self.counts.shape[-2:])
        event_totals = by_event.sum(axis=3).repeat(by_event.shape[3], axis=2)
        gradient = -np.concatenate([member_counts, counts], axis=2) / np.maximum(by_type, MIN_PROBABILITY)
        denominators = np.maximum(by_type, MIN_CURVATURE_PROBABILITY)
        curvature = np.concatenate([np.zeros(member_counts.shape), event_totals], axis=2) / denominators
        curvature[:, :, 0] = (memberships * posterior).sum(axis=2) / denominators[:, :, 0] ** 2
        return LossDerivatives(losses, gradient.reshape(predicted.shape), curvature.reshape(predicted.shape))


def compute_type_posteriors(likelihood: IndividualLikelihood, batch: Population, datasets: Indices) -> Array:
    """Return posteriors of shape (batch_size, participant_count, type_count), given each population's data set."""
    return likelihood._mix_types(likelihood.extract_predictions(batch), datasets)[1].swapaxes(1, 2)


class TimeDeviances(NamedTuple):
    """The terms of a time's -ln density, which is deviance / (2 dispersion) + ln(2 pi dispersion observed_scale^2) / 2.

    Its variance is dispersion * predicted_scale^2. The arrays broadcast to (batch_size, event_count).
    """

    residuals: Array  # the predicted time less the observed one
    deviances: Array
    predicted_scales: Array
    observed_scales: Array

    def estimate_dispersions(self, weights: Array) -> Array:
        """Return the maximum-likelihood dispersion of each row, as a column."""
        shares = weights / weights.sum(axis=1, keepdims=True)
        return np.asarray((shares * np.where(weights > 0, self.deviances, 0)).sum(axis=1, keepdims=True))


class TimeLikelihood(Objective):
    """The -ln L of mean response times that are normal about the predictions, at the maximum-likelihood SD.

    Parameters
    ----------
    times : array_like of shape (event_count,)
        Positive times, with NaN for an event that has none. An extra first axis gives a batch of data sets.
    """

    title = "-ln L of times"

    def __init__(self, times: ArrayLike) -> None:
        self.times = to_float_array("times", times, 1, 2)
        is_observed = ~np.isnan(self.times)
        if not (is_observed.any(axis=-1).all() and (validate_nonnegative("times", self.times[is_observed]) > 0).all()):
            raise InputError("times must hold response times above 0.")

    def extract_predictions(self, batch: Population) -> Array:
        return batch.times

    def create_loss_function(self, population: Population) -> LossFunction:
        dataset_count = _count_datasets("times", self.times, population.type_probabilities[0, :, 0])
        return LossFunction(dataset_count, population.event_count, self._compute_losses, self._compute_derivatives)

    def _compute_losses(self, predicted: Array, datasets: Indices) -> Array:
        return self._compute_derivatives(predicted, datasets).loss

    def _get_weights(self, predicted: Array, datasets: Indices) -> Array:
        return 1.0 * ~np.isnan(_select_rows(self.times, predicted, datasets))

    def _compute_deviances(self, predicted: Array, datasets: Indices) -> TimeDeviances:
        observed = _select_rows(self.times, predicted, datasets)
        residuals, scales = predicted - observed, np.ones((1, 1))
        min_variances = (MIN_RELATIVE_SD * np.nanmean(observed, axis=1, keepdims=True)) ** 2
        return TimeDeviances(residuals, residuals**2 + min_variances, scales, scales)

    def _compute_derivatives(self, predicted: Array, datasets: Indices) -> LossDerivatives:
        weights = self._get_weights(predicted, datasets)
        with np.errstate(all="ignore"):
            terms = self._compute_deviances(predicted, datasets)
            dispersions = terms.estimate_dispersions(weights)
            losses = weights.sum(axis=1) * (np.log(2 * np.pi * dispersions[:, 0]) + 1) / 2
            losses += np.nansum(weights * np.log(terms.observed_scales), axis=1)
            precisions = np.where(weights > 0, weights / (dispersions * terms.predicted_scales**2), 0)
            return LossDerivatives(losses, precisions * np.where(weights > 0, terms.residuals, 0), precisions)


class WeightedTimeLikelihood(TimeLikelihood):
    """`TimeLikelihood` with a factor on each event's term, for a batch of observed, resampled or simulated times.

    A time may be negative, as a normal draw can be. Every `predicted` argument has shape (batch_size, event_count), and
    `datasets` gives the data set of each of its rows.
    """

    def __init__(self, times: Array, weights: Array) -> None:
        if np.isnan(times).all(axis=-1).any():
            raise InputError("times must hold response times above 0.")
        self.times = times
        self._weights = np.where(np.isnan(times), 0, weights)

    def _get_weights(self, predicted: Array, datasets: Indices) -> Array:
        return select_datasets(self._weights, datasets)

    def compute_deviances(self, predicted: Array, datasets: Indices) -> TimeDeviances:
        """Return the terms of each time's density."""
        with np.errstate(all="ignore"):
            return self._compute_deviances(predicted, datasets)

    def compute_sds(self, predicted: Array, datasets: Indices) -> Array:
        """Return the SD of each time about `predicted`, at the maximum-likelihood dispersion."""
        terms = self.compute_deviances(predicted, datasets)
        dispersions = terms.estimate_dispersions(self._get_weights(predicted, datasets))
        return np.broadcast_to(np.sqrt(dispersions) * terms.predicted_scales, predicted.shape)

    def draw_times(self, predicted: Array, datasets: Indices, count: int, rng: np.random.Generator) -> Array:
        """Return `count` rows of times from the fitted distribution. `predicted` has that many rows, or one."""
        return predicted + self.compute_sds(predicted, datasets) * rng.standard_normal((count, predicted.shape[1]))


class SquaredError(Objective):
    """The sum of squared differences between observed values and a measure.

    Parameters
    ----------
    observed : array_like
        Values with the shape of the measure. An extra first axis gives a batch of data sets.
    measure : callable, optional
        Maps a population to an array, as `Probabilities`, `Profiles` and `ErrorCurve` do. The default is
        ``Probabilities()``. A fit can be pickled only if its measure can.

    Examples
    --------
    >>> SquaredError([0.75], Probabilities(category=0))(Population.from_arrays([1], [[[0.5, 0.5]]]))
    0.0625
    """

    title = "SSE"

    def __init__(self, observed: ArrayLike, measure: Measure | None = None) -> None:
        self.measure = measure or Probabilities()
        limits = (0, 1) if isinstance(self.measure, Probabilities) else (-np.inf, np.inf)
        self.observed = np.ascontiguousarray(validate_range("observed", observed, *limits))

    def extract_predictions(self, batch: Population) -> Array:
        return self.measure(batch).reshape(len(batch.weights), -1)

    def create_loss_function(self, population: Population) -> LossFunction:
        predicted = self.measure(population)
        dataset_count = _count_datasets("observed", self.observed, predicted)
        return LossFunction(dataset_count, predicted.size, self._compute_losses, self._compute_derivatives)

    def _compute_losses(self, predicted: Array, datasets: Indices) -> Array:
        residuals = predicted - _select_rows(self.observed, predicted, datasets)
        return np.asarray(np.einsum("ij,ij->i", residuals, residuals))

    def _compute_derivatives(self, predicted: Array, datasets: Indices) -> LossDerivatives:
        gradient = 2 * (predicted - _select_rows(self.observed, predicted, datasets))
        return LossDerivatives(self._compute_losses(predicted, datasets), gradient, np.full_like(gradient, 2))


def unexplained_variance(observed: ArrayLike, measure: Measure | None = None) -> Objective:
    """Return the objective that is the percentage of variance in one data set that is not accounted for.

    Parameters
    ----------
    observed : array_like
        Values with the shape of the measure.
    measure : callable, optional
        As for `SquaredError`.

    Returns
    -------
    Objective
        `SquaredError`, weighted by 100 over the total sum of squares of `observed`.

    Raises
    ------
    InputError
        If `observed` is constant.
    """
    squared_error = SquaredError(observed, measure)
    return squared_error * (100 / compute_total_sum_of_squares(squared_error.observed))


class Composite(Objective):
    """A weighted sum of objectives."""

    title = "composite loss"

    def __init__(self, terms: Sequence[tuple[float, Objective]]) -> None:
        self.terms = tuple(terms)

    def extract_predictions(self, batch: Population) -> Array:
        return concatenate_predictions([term.extract_predictions(batch) for _, term in self.terms])

    def create_loss_function(self, population: Population) -> LossFunction:
        return sum_loss_functions([(weight, term.create_loss_function(population)) for weight, term in self.terms])

    @property
    def likelihoods(self) -> list[Likelihood]:
        return [likelihood for _, term in self.terms for likelihood in term.likelihoods]

    @property
    def _weighted_terms(self) -> Sequence[tuple[float, Objective]]:
        return self.terms


def sum_loss_functions(terms: Sequence[tuple[float, LossFunction]]) -> LossFunction:
    """Return the weighted sum of loss functions, as a function of their concatenated predictions."""
    dataset_counts = {term.dataset_count for _, term in terms}
    if len(dataset_counts) > 1:
        raise InputError("Objectives that are fitted together must have the same number of data sets.")
    boundaries = [0, *accumulate(term.prediction_count for _, term in terms)]

    def split_predictions(predicted: Array) -> Iterator[tuple[float, LossFunction, Array]]:
        for (weight, term), (first, end) in zip(terms, pairwise(boundaries), strict=True):
            yield weight, term, predicted[:, first:end]

    def compute_losses(predicted: Array, datasets: Indices) -> Array:
        parts = split_predictions(predicted)
        return np.asarray(sum(weight * term.compute_losses(part, datasets) for weight, term, part in parts))

    def compute_derivatives(predicted: Array, datasets: Indices) -> LossDerivatives:
        weighted = [
            [weight * array for array in term.compute_derivatives(part, datasets)]
            for weight, term, part in split_predictions(predicted)
        ]
        losses, gradients, curvatures = zip(*weighted, strict=True)
        return LossDerivatives(np.sum(losses, axis=0), np.hstack(gradients), np.hstack(curvatures))

    return LossFunction(dataset_counts.pop(), boundaries[-1], compute_losses, compute_derivatives)

"""Damped Fisher scoring from many starts on many data sets at once.

An *evaluator* is a compiled `LossEvaluator`, which computes a loss, its gradient and its information on one thread.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catmodels._core import LANES, kernels
from catmodels._core.parallel import run_in_chunks
from catmodels.search.parameter_space import ParameterSpace
from catmodels.validation import Array, Indices

MAX_JACOBIAN_CELLS = 2**22  # held at once
MAX_CALLBACK_BLOCKS = 16  # of LANES searches each, in one call to a Python evaluator
TYPICAL_EVALUATION_COUNT = 20  # of one search; it only sets the size of the threads' chunks

# Maps (batch_size, size) values and their data set indices to the losses, gradients and information matrices.
type DerivativeFunction = Callable[[Array, Indices], tuple[Array, Array, Array]]


class MultistartResult(NamedTuple):
    """The end of each search."""

    values: Array  # (dataset_count, start_count, size)
    losses: Array  # (dataset_count, start_count)
    is_converged: NDArray[np.bool_]  # (dataset_count, start_count)

    @property
    def best_values(self) -> Array:
        """The values with the lowest loss, of shape (dataset_count, size)."""
        return np.asarray(self.values[np.arange(len(self.losses)), self.losses.argmin(axis=1)])

    @property
    def best_losses(self) -> Array:
        """The lowest loss on each data set."""
        return np.asarray(self.losses.min(axis=1))

    def append_searches(self, other: MultistartResult, datasets: Indices) -> MultistartResult:
        """Return these searches followed by those of `other`, which are on `datasets`.

        The other data sets are padded with their best values and infinite losses.
        """
        shape = (len(self.losses), other.losses.shape[1])
        values = self.best_values[:, None].repeat(shape[1], axis=1)
        padded = MultistartResult(values, np.full(shape, np.inf), np.zeros(shape, bool))
        for array, searched in zip(padded, other, strict=True):
            array[datasets] = searched
        return MultistartResult._make(np.concatenate(pair, axis=1) for pair in zip(self, padded, strict=True))

    def replace_searches(self, datasets: Indices, starts: Indices | int, other: MultistartResult) -> MultistartResult:
        """Return a copy in which search `starts[i]` on `datasets[i]` is the first search on data set i of `other`."""
        result = MultistartResult._make(array.copy() for array in self)
        for array, replacement in zip(result, other, strict=True):
            array[datasets, starts] = replacement[:, 0]
        return result


class LossDerivatives(NamedTuple):
    """A loss for each row of predictions, with its gradient and expected second derivative in each prediction."""

    loss: Array
    gradient: Array
    curvature: Array


def run_fisher_scoring(
    create_evaluator: Callable[[], Any],
    space: ParameterSpace,
    starts: Array,
    evaluation_nanoseconds: float | None,
    max_evaluations: int,
    target_losses: Array | None = None,
    datasets: Indices | None = None,
) -> MultistartResult:
    """Minimize from each of the (dataset_count, start_count, size) points in `starts`.

    `evaluation_nanoseconds` is the approximate time of one evaluation. It is None for a callback evaluator, which takes
    many searches in a call and uses the threads itself. A search stops once it is unlikely to end below its data set's
    entry in `target_losses`. `datasets` has the evaluator's index for each row of `starts`, by default its position.
    """
    shape = starts.shape[:2]
    points = starts.reshape(-1, space.size).copy()
    job_datasets = (np.arange(shape[0]) if datasets is None else datasets).repeat(shape[1])
    targets = np.full(len(points), np.inf) if target_losses is None else target_losses.repeat(shape[1])
    losses = np.empty(len(points))
    is_converged = np.empty(len(points), np.uint8)

    def search_chunk(first: int, end: int) -> None:
        block_count = 1 if evaluation_nanoseconds else min(math.ceil((end - first) / LANES), MAX_CALLBACK_BLOCKS)
        arrays = (array[first:end] for array in (points, job_datasets, targets, losses, is_converged))
        space.create_optimizer().run(create_evaluator(), block_count, max_evaluations, *arrays)

    if evaluation_nanoseconds:
        multiple = LANES // 4 if evaluation_nanoseconds > 2e4 else LANES
        run_in_chunks(search_chunk, len(points), TYPICAL_EVALUATION_COUNT * evaluation_nanoseconds, multiple=multiple)
    else:
        search_chunk(0, len(points))
    values = space.to_values(points).reshape(*shape, -1)
    return MultistartResult(values, losses.reshape(shape), is_converged.reshape(shape) > 0)


def _evaluate_points(
    evaluator: Any, values: Array, datasets: Indices, information: Array | None = None
) -> tuple[Array, Array]:
    losses = np.empty(len(values))
    gradients = np.empty(values.shape)
    arguments = (np.ascontiguousarray(values), np.ascontiguousarray(datasets))
    evaluator.evaluate_points(*arguments, losses, gradients, information)
    return losses, gradients


def compute_evaluator_losses(evaluator: Any, values: Array, datasets: Indices) -> Array:
    """Return the loss at each row of `values`."""
    return _evaluate_points(evaluator, values, datasets)[0]


def compute_loss_and_gradient(evaluator: Any, vector: Array, dataset: int) -> tuple[float, Array]:
    """Return the loss and its gradient at one vector of values."""
    losses, gradients = _evaluate_points(evaluator, vector[None], np.array([dataset], np.intp))
    return losses[0], gradients[0]


def compute_loss_derivatives(evaluator: Any, values: Array, datasets: Indices) -> tuple[Array, Array, Array]:
    """Return the loss, its gradient and the information matrix at each row of `values`."""
    information = np.empty((*values.shape, values.shape[1]))
    return *_evaluate_points(evaluator, values, datasets, information), information


def create_finite_differences(
    predict: Callable[[Array, Indices], Array],
    differentiate_loss: Callable[[Array, Indices], LossDerivatives],
    space: ParameterSpace,
    step: float,
) -> DerivativeFunction:
    """Return a function that computes the derivatives from forward differences of `predict`, in one call to it."""

    def compute_derivatives(values: Array, datasets: Indices) -> tuple[Array, Array, Array]:
        perturbed, increments = space.perturb_values(values, step)
        flat_predictions = predict(perturbed.swapaxes(0, 1).reshape(-1, space.size), datasets.repeat(len(perturbed)))
        predictions = flat_predictions.reshape(len(values), len(perturbed), -1)
        # Where the model fails, the loss is NaN or infinite, and the optimizer rejects the point.
        with np.errstate(all="ignore"):
            loss, loss_gradient, curvature = differentiate_loss(np.ascontiguousarray(predictions[:, 0]), datasets)
            differences = predictions[:, 1:] - predictions[:, :1]
            gradient = (differences @ loss_gradient[:, :, None])[:, :, 0] / increments
            information = (differences * curvature[:, None]) @ differences.swapaxes(1, 2)
            return loss, gradient, information / (increments[:, :, None] * increments[:, None])

    return compute_derivatives


def create_callback_evaluator(compute_derivatives: DerivativeFunction, size: int, prediction_count: int) -> Any:
    """Return an evaluator that calls Python, for as many searches at once as `MAX_JACOBIAN_CELLS` allows."""
    chunk_size = max(1, MAX_JACOBIAN_CELLS // (prediction_count * (1 + size)))

    def evaluate_lanes(*views: Any) -> None:
        values, datasets, loss, gradient, information = (np.moveaxis(np.asarray(view), -1, 1) for view in views)
        active_lanes = np.argwhere(datasets >= 0)
        for first in range(0, len(active_lanes), chunk_size):
            lanes = tuple(active_lanes[first : first + chunk_size].T)
            loss[lanes], gradient[lanes], information[lanes] = compute_derivatives(values[lanes], datasets[lanes])

    return kernels.CallbackEvaluator(evaluate_lanes, size)

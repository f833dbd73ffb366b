"""The parameter values with which a model classifies most accurately."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from catmodels.design import Design
from catmodels.models.base import Model
from catmodels.parameters import fill_fixed_values
from catmodels.search.parameter_space import ParameterSpace
from catmodels.search.scipy_optimizers import minimize_from_starts
from catmodels.validation import Array, check_length, validate_indices, validate_nonnegative


def compute_accuracy(probabilities: Array, correct: ArrayLike, frequencies: ArrayLike | None = None) -> Array:
    """Return the mean probability of the correct category.

    Parameters
    ----------
    probabilities : ndarray of shape (..., event_count, category_count)
        Response probabilities.
    correct : array_like of shape (event_count,)
        Each event's correct category, numbered from 0.
    frequencies : array_like of shape (event_count,), optional
        Each event's weight in the mean. The default is equal weights.

    Returns
    -------
    ndarray of shape (...)
        The weighted mean over the events.

    Examples
    --------
    >>> compute_accuracy(np.array([[0.75, 0.25], [0.5, 0.5]]), correct=[0, 1])
    array(0.625)
    """
    event_count, category_count = probabilities.shape[-2:]
    labels = validate_indices("correct", correct, category_count, "category", 1)
    check_length("correct", len(labels), event_count, "probe")
    weights = np.ones(event_count) if frequencies is None else validate_nonnegative("frequencies", frequencies, 1)
    check_length("frequencies", len(weights), event_count, "probe")
    return np.asarray(probabilities[..., np.arange(event_count), labels] @ weights / weights.sum())


def most_accurate[AnyModel: Model](
    model: AnyModel,
    design: Design,
    correct: ArrayLike,
    frequencies: ArrayLike | None = None,
    *,
    starts: int = 4,
    seed: int = 0,
) -> AnyModel:
    """Return the model with its free parameters set to maximize the mean probability of a correct response.

    Parameters
    ----------
    model : Model
        Parameters that have a value stay fixed.
    design : Design
        The probes to classify.
    correct : array_like of shape (event_count,)
        Each probe's correct category, numbered from 0.
    frequencies : array_like of shape (event_count,), optional
        Each probe's weight in the mean. The default is equal weights.
    starts : int, default 4
        The number of start points.
    seed : int, default 0
        The seed of the start points.

    Returns
    -------
    Model
        A model of the same class, with a value for each parameter that was free.

    Examples
    --------
    >>> from catmodels import GCM
    >>> square = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> design = Design(square, square, [0, 0, 1, 1])
    >>> most_accurate(GCM(sensitivity=2, gamma=1), design, correct=[0, 0, 1, 1]).attention
    (1.0, 0.0)
    """
    predictor = model.on(design)
    space = ParameterSpace(predictor.parameters)
    if not space.size:
        return model

    def compute_error_rate(values: Array) -> Array:
        batch = fill_fixed_values(predictor.parameters, space.unpack_values(values), len(values))
        return 1 - compute_accuracy(predictor.compute_population(batch).probabilities, correct, frequencies)

    best = space.unpack_values(minimize_from_starts(compute_error_rate, space, starts, seed)[None])
    return replace(model, **{name: value[0] for name, value in best.items()})

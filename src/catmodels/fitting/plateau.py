"""Attention weights where the likelihood has a plateau in one dimension's scale.

A dimension's scale is sensitivity^(r/p) times its attention weight. Once a mismatch on a dimension leaves no
similarity, a larger scale fits equally well, and the search ends at its default upper bound. The weights, which are the
scales divided by their sum, would then depend on that bound. They are reported where the plateau begins instead.
"""

import numpy as np
from numpy.typing import NDArray

from catmodels.fitting.problem import FitProblem
from catmodels.parameters import Values
from catmodels.validation import Array, Indices

TEST_FACTOR = 4  # a scale is on the plateau if this multiple of it is too
MIN_CEILING = 1e-8  # as a fraction of the largest scale
BISECTION_COUNT = 14


def move_to_plateau_onset(
    problem: FitProblem, values: Values, losses: Array
) -> tuple[Values, NDArray[np.bool_] | None]:
    """Lower the scales that lie on a plateau to the smallest common ceiling that is still on it.

    Parameters
    ----------
    problem : FitProblem
        The problem that was solved.
    values : dict of ndarray
        Every parameter's optimum, with the data sets as the first axis.
    losses : ndarray of shape (dataset_count,)
        The loss there.

    Returns
    -------
    values : dict of ndarray
        The same, with the sensitivity and attention changed for the data sets that have a plateau.
    is_lowered : ndarray of shape (dataset_count, dimension_count) or None
        Which scales were lowered. None if the model has no free scales.
    """
    predictor = problem.predictor
    attention_scales = predictor.reporting.attention_scales
    if not (attention_scales and attention_scales.geometry):
        return values, None
    sensitivity, attention = attention_scales.sensitivity, attention_scales.attention
    if not {sensitivity, attention} <= {bound.name for bound in predictor.free_parameters}:
        return values, None
    if values[attention].shape[1] < 2 or values[sensitivity].ndim > 1:
        return values, None
    if not predictor.model.has_default_bounds(sensitivity):
        return values, None  # a bound that the user set is not arbitrary
    power = attention_scales.geometry.r / attention_scales.geometry.p
    units = attention_scales.scale_by_ranges(np.ones(1))
    scales = values[sensitivity][:, None] ** power * values[attention] * units
    max_losses = losses + problem.compute_loss_tolerances(losses)

    def convert_scales(new_scales: Array) -> dict[str, Array]:
        totals = (new_scales / units).sum(axis=1)
        return {sensitivity: totals ** (1 / power), attention: new_scales / units / totals[:, None]}

    def is_on_plateau(datasets: Indices, new_scales: Array) -> NDArray[np.bool_]:
        batch = {name: value[datasets] for name, value in values.items()} | convert_scales(new_scales)
        return np.asarray(problem.compute_losses(batch, datasets) <= max_losses[datasets])

    largest = scales.max(axis=1, keepdims=True)
    raised_scales = scales * np.where(scales == largest, TEST_FACTOR, 1)
    datasets = np.flatnonzero(largest[:, 0] > 0)
    datasets = datasets[is_on_plateau(datasets, raised_scales[datasets])]
    is_lowered = np.zeros(scales.shape, bool)
    if not len(datasets):
        return values, is_lowered
    low, high = MIN_CEILING * largest[datasets], largest[datasets]
    for _ in range(BISECTION_COUNT):
        middle = np.sqrt(low * high)
        is_high_enough = is_on_plateau(datasets, np.minimum(scales[datasets], middle))[:, None]
        low, high = np.where(is_high_enough, low, middle), np.where(is_high_enough, middle, high)
    is_lowered[datasets] = scales[datasets] >= high
    reported = {name: np.array(value) for name, value in values.items()}
    for name, value in convert_scales(np.minimum(scales[datasets], high)).items():
        reported[name][datasets] = value
    return reported, is_lowered

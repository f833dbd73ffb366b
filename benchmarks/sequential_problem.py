"""What the peers of the sequential GCM share: the model, its coordinates and bounds, and SciPy's L-BFGS-B.

The model has two categories, equal biases, city-block distance, exponential similarity and no decay:

    S_J(t) = sum over s < t with feedback J of exp(-sum_m scale_m |x_tm - x_sm|)
    P(J) = (1 - lapse) (S_J + background)^gamma / sum_K (S_K + background)^gamma + lapse / 2

A parameter vector is (scale_1, ..., scale_M, gamma, background, lapse). A point is the same vector in the optimizer's
coordinates: log1p(scale * range), which reaches scale 0, log(gamma), log(background) and lapse / LAPSE_FACTOR.

Each of sequential_numpy.py, sequential_numba.py and sequential_jax.py has two functions that take one participant's
trials and return an objective, which maps a point to LOSS_FACTOR times the negative log-likelihood and its exact
gradient. `prepare_repeated_objective` suits few distinct stimuli. `prepare_distinct_objective` suits stimuli that
never repeat, in exactly two dimensions.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import OptimizeResult, minimize

type Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

# With every variable bounded, L-BFGS-B's first step is the whole gradient. Unscaled, it ends in a corner of the box.
LOSS_FACTOR = 0.02
LAPSE_FACTOR = 0.05  # lapse per unit of its coordinate
# MIN_BACKGROUND is the smallest positive background that catmodels searches. MIN_LAPSE
# adds less than 1e-9 per trial to the loss.
MIN_BACKGROUND = 1.25e-8
MIN_LAPSE = 1e-9
MAX_FACTORIZED_SCALE = 600.0  # a larger scale * range could overflow the factors of a similarity
OPTIMIZER_OPTIONS = {
    "ftol": 1e-11,
    "gtol": 1e-7,
}  # the default tolerances stop on plateaus, at about the same cost per success


class Trials(NamedTuple):
    """One participant's trials, in the order of presentation."""

    stimuli: np.ndarray  # (trials, dimensions), each dimension mapped to [-0.5, 0.5]
    ranges: np.ndarray  # of the original dimensions
    categories: np.ndarray  # 0 or 1
    signs: np.ndarray  # 1 where the response is category 0, otherwise -1


def extract_trials(table: pd.DataFrame, dims: list[str]) -> Trials:
    """Return the trials in one participant's rows, whose `category` and `response` are "A" or "B"."""
    stimuli = np.column_stack([table[dim].to_numpy(float) for dim in dims])
    ranges = np.ptp(stimuli, axis=0)
    categories = (table["category"].to_numpy() == "B").astype(np.int64)
    signs = np.where(table["response"].to_numpy() == "A", 1.0, -1.0)
    return Trials((stimuli - stimuli.min(axis=0)) / ranges - 0.5, ranges, categories, signs)


def encode_parameters(parameters: np.ndarray) -> np.ndarray:
    """Return the points of parameter vectors whose scales are multiplied by their dimensions' ranges."""
    scales, positives, lapse = np.split(parameters, [-3, -1], axis=-1)
    return np.concatenate([np.log1p(scales), np.log(positives), lapse / LAPSE_FACTOR], axis=-1)


def decode_point(point: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Return the parameter vector of `point`, with scales in the units of the original dimensions."""
    return np.r_[np.expm1(point[:-3]) / ranges, np.exp(point[-3:-1]), LAPSE_FACTOR * point[-1]]


def compute_bounds(trials: Trials) -> np.ndarray:
    """Return the lower and upper bound of each coordinate, with shape (coordinates, 2)."""
    differences = np.diff(np.sort(trials.stimuli, axis=0), axis=0)
    smallest_differences = np.maximum(differences.min(axis=0, where=differences > 0, initial=1), 1e-6)
    lower = np.r_[np.zeros(len(smallest_differences)), 0.01, MIN_BACKGROUND, MIN_LAPSE]
    return encode_parameters(np.array([lower, np.r_[50 / smallest_differences, 20, 1e4, 0.2]])).T


def minimize_loss(objective: Objective, start: np.ndarray, bounds: np.ndarray) -> OptimizeResult:
    """Run L-BFGS-B once. The result's `fun` is the negative log-likelihood."""
    result = minimize(objective, start, method="L-BFGS-B", jac=True, bounds=bounds, options=OPTIMIZER_OPTIONS)
    result.fun /= LOSS_FACTOR
    return result


def compute_reference_probabilities(stimuli: np.ndarray, categories: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """Return P(category 0) on each trial, by a literal statement of the equations."""
    *scales, gamma, background, lapse = parameters
    probabilities = np.empty(len(stimuli))
    for trial, stimulus in enumerate(stimuli):
        similarities = np.exp(-np.abs(stimuli[:trial] - stimulus) @ scales)
        sums = np.array([similarities[categories[:trial] == category].sum() for category in (0, 1)])
        strengths = (sums + background) ** gamma
        probabilities[trial] = (1 - lapse) * strengths[0] / strengths.sum() + lapse / 2
    return probabilities


def tabulate_exemplars(trials: Trials) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Reduce the trials to exemplars, the distinct pairs of category and stimulus, with category 0 first.

    Return the coordinate differences (dimensions, exemplars ** 2), each trial's exemplar index, the counts of earlier
    presentations (trials, exemplars) and the number of exemplars in category 0.
    """
    keys = trials.categories
    for column in trials.stimuli.T:
        codes, values = pd.factorize(column)
        keys = keys * len(values) + codes
    _, first_trials, indices = np.unique(keys, return_index=True, return_inverse=True)
    exemplars = trials.stimuli[first_trials].T
    differences = np.abs(exemplars[:, :, None] - exemplars[:, None]).reshape(len(exemplars), -1)
    indicators = np.eye(len(first_trials))[indices]
    first_category_size = int((trials.categories[first_trials] == 0).sum())
    return np.ascontiguousarray(differences), indices, indicators.cumsum(axis=0) - indicators, first_category_size


def group_counts(trials: Trials) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Group the trials by exemplar, so that all summed similarities are one batched matrix product.

    Return the coordinate differences, the counts (exemplars, exemplars, 2 * repetitions) with category 0 in the first
    half of the last axis, and the signs (exemplars, repetitions). Padding has sign 0.
    """
    differences, indices, counts, first_category_size = tabulate_exemplars(trials)
    repetitions = counts[np.arange(len(indices)), indices].astype(int)
    exemplar_count = counts.shape[1]
    width = repetitions.max() + 1
    grouped = np.zeros((exemplar_count, exemplar_count, 2, width))
    signs = np.zeros((exemplar_count, width))
    grouped[indices, :first_category_size, 0, repetitions] = counts[:, :first_category_size]
    grouped[indices, first_category_size:, 1, repetitions] = counts[:, first_category_size:]
    signs[indices, repetitions] = trials.signs
    return differences, grouped.reshape(exemplar_count, exemplar_count, -1), signs

"""Response surfaces: every pair of accuracies that a model can give on two groups of items."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from catmodels.design import Design
from catmodels.exceptions import InputError
from catmodels.models.base import Model
from catmodels.models.optimal import compute_accuracy
from catmodels.validation import Array, Indices, validate_indices, validate_integer

CANDIDATE_COUNT = 2000  # parameter vectors in each round
MAX_CHUNK_EVENTS = 2**22  # predicted at once, counted over parameter vectors and observer types


class ResponseSurface(NamedTuple):
    """For each accuracy `x` that the first group can have, the lowest and highest accuracy of the second group."""

    x: Array
    low: Array
    high: Array


def response_surface(
    model: Model,
    design: Design,
    correct: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    *,
    bins: int = 200,
    rounds: int = 40,
    seed: int = 0,
) -> ResponseSurface:
    """Find the pairs of accuracies on two groups of probes that the model's free parameters can produce.

    Random parameter values rarely lie on the region's boundary, so each round perturbs the values that give each bin's
    extremes. The result lies inside the true region, to within the width of a bin.

    Parameters
    ----------
    model : Model
        Parameters that have a value stay fixed.
    design : Design
        The probes and exemplars.
    correct : array_like of shape (event_count,)
        Each probe's correct category, numbered from 0.
    first, second : array_like of int
        The rows of the probes in each group.
    bins : int, default 200
        The number of intervals into which the first group's accuracy, from 0 to 1, is divided.
    rounds : int, default 40
        The number of rounds, each of 2,000 parameter vectors.
    seed : int, default 0
        The seed of the random search.

    Returns
    -------
    ResponseSurface
        A named tuple of three arrays, with an entry for each bin that was reached: `x` is the first group's accuracy,
        and `low` and `high` are the extremes of the second group's.

    Examples
    --------
    >>> from catmodels import GCM
    >>> design = Design([[0], [1]], exemplars=[[0], [1]], categories=[0, 1])
    >>> surface = response_surface(GCM(gamma=1), design, [0, 1], [0], [1], bins=2, rounds=3)
    >>> surface.x, surface.low.round(2), surface.high.round(2)
    (array([0.5, 1. ]), array([0.5 , 0.75]), array([0.75, 1.  ]))
    """
    validate_integer("bins", bins, 1, 10_000)
    round_count = validate_integer("rounds", rounds, 1, 10_000)
    group_weights = [_count_rows("first", first, design), _count_rows("second", second, design)]
    predictor = model.on(design)
    reparameterization = model.create_reparameterization(predictor)
    space = reparameterization.space
    chunk_size = max(1, MAX_CHUNK_EVENTS // (predictor.observer_types.type_count * design.event_count))

    def compute_group_accuracies(points: Array) -> Array:
        chunks = []
        for start in range(0, len(points), chunk_size):
            batch = reparameterization.to_predictor_values(space.to_values(points[start : start + chunk_size]))
            probabilities = predictor.compute_population(batch).probabilities
            chunks.append(np.column_stack([compute_accuracy(probabilities, correct, group) for group in group_weights]))
        return np.vstack(chunks)

    rng = np.random.default_rng(seed)
    points, accuracies = np.zeros((0, space.size)), np.zeros((0, 2))
    candidates = space.generate_starts(CANDIDATE_COUNT, seed)
    for _ in range(round_count):
        points = np.vstack([points, candidates])
        accuracies = np.vstack([accuracies, compute_group_accuracies(candidates)])
        bin_indices, extreme_rows = _find_bin_extremes(accuracies, bins)
        points, accuracies = points[extreme_rows], accuracies[extreme_rows]
        candidates = space.project_points(_perturb_points(points, rng))
    return ResponseSurface(bin_indices / bins, *np.split(accuracies[:, 1], 2))


def _count_rows(name: str, rows: ArrayLike, design: Design) -> Indices:
    """Return how often each probe occurs in `rows`."""
    indices = validate_indices(name, rows, design.event_count, "probe", 1)
    if not len(indices):
        raise InputError(f"{name} is empty, but must have the row of at least one probe.")
    return np.bincount(indices, minlength=design.event_count)


def _find_bin_extremes(accuracies: Array, bin_count: int) -> tuple[Array, Indices]:
    """Return the occupied bins of column 0, and the rows with each bin's minimum and then maximum in column 1."""
    row_bins: Array = np.rint(accuracies[:, 0] * bin_count)
    finite_rows = np.flatnonzero(np.isfinite(accuracies).all(axis=1))
    order = finite_rows[np.lexsort((accuracies[finite_rows, 1], row_bins[finite_rows]))]
    bin_indices, offsets, sizes = np.unique(row_bins[order], return_index=True, return_counts=True)
    return bin_indices, order[np.concatenate([offsets, offsets + sizes - 1])]


def _perturb_points(points: Array, rng: np.random.Generator) -> Array:
    """Return a random sample of `points`, each with a normal step in some of its coordinates."""
    sample = points[rng.integers(len(points), size=CANDIDATE_COUNT)]
    is_perturbed = rng.random(sample.shape) < rng.uniform(0.1, 1, (CANDIDATE_COUNT, 1))
    steps: Array = is_perturbed * rng.normal(size=sample.shape)
    # The step sizes are log-uniform: large steps reach the bounds, and small ones refine an extreme.
    step_sizes: Array = 10 ** rng.uniform(-2, 1.3, (CANDIDATE_COUNT, 1))
    return sample + steps * step_sizes

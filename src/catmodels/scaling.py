"""Multidimensional scaling: coordinates from similarities or distances."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.optimize import isotonic_regression, minimize
lazy from scipy.stats import rankdata

from catmodels import rotation
from catmodels._core.parallel import limit_blas_threads
from catmodels.exceptions import InputError
from catmodels.validation import (
    MAX_COORDINATE,
    MAX_SEED,
    Array,
    Indices,
    check_choice,
    to_float_array,
    validate_integer,
    validate_points,
    validate_range,
)

MAX_STIMULI = 3000
MAX_START_COUNT = 10_000
MIN_DISTANCE = 1e-100  # the largest distance must reach this, so that its square does not underflow
Scale = Literal["ratio", "interval", "ordinal"]
Axes = Literal["target", "cityblock", "levels", "arbitrary"]

# City-block stress has a local minimum for every order of the points. Replacing abs(x) by sqrt(x^2 + radius^2) lets
# points change order, so a search reduces the radius in these steps.
SMOOTHING_RADII = (1, 0.3, 0.1, 0.03, 0.01, 1e-3)
FINAL_RADIUS = 1e-9

# A Euclidean solution takes city-block axes only if both thresholds are met; see _rotate_to_cityblock_axes.
MAX_ERROR_RATIO = 0.8
MIN_LIKELIHOOD_RATIO_STATISTIC = 20
MAX_ORIENTED_DIMENSIONS = 4  # with more, noisy Euclidean data often meet the thresholds
EXACT_FIT_STRESS = 1e-4  # below this stress-1, a ratio of errors measures only convergence error
MAX_ROTATION_PAIRS = 2000  # the rotation search samples this many pairs; the comparison of errors uses all


@dataclass(frozen=True, eq=False)
class Scaling:
    """A multidimensional scaling solution, as `mds` returns it.

    Attributes
    ----------
    coordinates : ndarray of shape (stimulus_count, dimension_count)
        The points, centered on 0.
    stress : float
        Stress-1: the square root of `raw_stress` divided by the sum of the squared disparities. A *disparity* is a
        datum after the transformation that `scale` permits.
    raw_stress : float
        The sum over pairs of (distance - disparity)^2.
    agreeing_start_count : int
        The number of starts that reached this stress.
    axes : {"target", "cityblock", "levels", "arbitrary"}
        What determines the orientation. "arbitrary" is principal axes, which a model must not weight by attention.
    target_correlations : ndarray of shape (target_column_count,) or None
        The correlation of each leading axis with its column of `target`.
    """

    coordinates: Array
    stress: float
    raw_stress: float
    agreeing_start_count: int
    axes: Axes
    target_correlations: Array | None = None


@limit_blas_threads(uses_scipy=True)
def mds(
    matrix: ArrayLike,
    *,
    kind: Literal["similarity", "distance"],
    dimensions: int | None = None,
    metric: Literal["cityblock", "euclidean"] = "euclidean",
    scale: Scale = "ratio",
    ceiling: float | None = None,
    levels: ArrayLike | None = None,
    target: ArrayLike | None = None,
    starts: int = 20,
    seed: int = 0,
) -> Scaling:
    """Find the points whose distances best match a matrix of similarities or distances.

    Without `levels` or `target`, a Euclidean solution in up to 4 dimensions is rotated to the axes of a city-block
    solution if that fits clearly better, and otherwise to its principal axes. No rotation changes its distances or its
    stress. `Scaling.axes` names the case.

    Parameters
    ----------
    matrix : array_like of shape (stimulus_count, stimulus_count)
        The data. The diagonal is ignored, the two triangles are averaged, and NaN marks a pair that was not rated.
    kind : {"similarity", "distance"}
        What `matrix` holds.
    dimensions : int, optional
        The number of dimensions. The default is the column count of `levels` or `target`, or else 2.
    metric : {"euclidean", "cityblock"}, default "euclidean"
        The distance between points.
    scale : {"ratio", "interval", "ordinal"}, default "ratio"
        What the distances match: the data, a linear function of the data, or any increasing function of the data
        (non-metric scaling).
    ceiling : float, optional
        The similarity of identical stimuli, so that a similarity s is the distance `ceiling` - s. Similarities on a
        ratio scale require it.
    levels : array_like of shape (stimulus_count, dimensions), optional
        Physical levels. Stimuli with the same level on a dimension are constrained to have the same coordinate on it.
    target : array_like of shape (stimulus_count, column_count), optional
        Known values of the leading axes in any units, with at most `dimensions` columns. A Euclidean solution is
        rotated to the standardized columns, and its remaining axes are principal axes. A city-block solution is only
        reordered and reflected.
    starts : int, default 20
        The number of start points. The first is the classical solution, or evenly spaced levels; the rest are random.
    seed : int, default 0
        The seed of the random start points.

    Returns
    -------
    Scaling
        The `coordinates`, of shape (stimulus_count, dimensions), with their `stress` and the origin of their `axes`.

    Raises
    ------
    InputError
        If an argument is invalid, a stimulus has no ratings, or `levels` is combined with `target`.

    Examples
    --------
    >>> line = mds([[0, 1, 3], [1, 0, 2], [3, 2, 0]], kind="distance", dimensions=1)
    >>> np.abs(np.diff(line.coordinates[:, 0])).round(3), round(line.stress, 4)
    (array([1., 2.]), 0.0)
    """
    check_choice("metric", metric, "cityblock", "euclidean")
    check_choice("scale", scale, "ratio", "interval", "ordinal")
    dissimilarities = _to_dissimilarities(matrix, kind, scale, ceiling)
    if target is not None:
        if levels is not None:
            raise InputError("target cannot be combined with levels, which already determines the axes.")
        target = rotation.standardize_target(target, len(dissimilarities))
        dimensions = target.shape[1] if dimensions is None else dimensions
    variable_indices = _assign_variables(len(dissimilarities), dimensions, levels)
    dimension_count = variable_indices.shape[1]
    if target is not None and target.shape[1] > dimension_count:
        raise InputError(f"target has {target.shape[1]} columns, but dimensions is only {dimensions}.")
    start_count = validate_integer("starts", starts, 1, MAX_START_COUNT)
    rng = np.random.default_rng(validate_integer("seed", seed, 0, MAX_SEED))
    stress = _Stress(dissimilarities, variable_indices, scale, is_euclidean=metric == "euclidean")
    if levels is None:
        first_start = _compute_classical_solution(dissimilarities / stress.unit, dimension_count).ravel()
    else:  # evenly spaced levels
        first_start = np.arange(stress.variable_count) / len(np.unique(variable_indices[:, 0]))
    is_cityblock = metric == "cityblock" or dimension_count == 1  # in one dimension the metrics are identical
    radii = SMOOTHING_RADII if is_cityblock else ()
    optima = [stress.find_local_minimum(first_start, [*radii[3:], FINAL_RADIUS])]  # a good start needs less smoothing
    for _ in range(start_count - 1):
        random_start = rng.normal(0, 0.5, stress.variable_count)
        optima.append(stress.find_local_minimum(random_start, [*radii, FINAL_RADIUS]))
    losses = [stress(variables, 1e-12)[0] for variables in optima]
    min_loss = min(losses)
    points = optima[losses.index(min_loss)][variable_indices]
    points = (points - points.mean(axis=0)) * stress.unit
    axes: Axes = "cityblock"
    if levels is not None:
        is_decreasing = (points * variable_indices).sum(axis=0) < 0
        points, axes = points * np.where(is_decreasing, -1, 1), "levels"
    elif target is not None and metric == "euclidean":
        points, axes = rotation.rotate_to_target(points, target), "target"
    elif target is not None:
        points = rotation.permute_to_target(points, target)
    elif is_cityblock:
        points = rotation.normalize_signs(points)
    elif (oriented := _rotate_to_cityblock_axes(points, min_loss, dissimilarities, stress, rng)) is not None:
        points = rotation.normalize_signs(oriented)
    else:
        points, axes = rotation.normalize_signs(rotation.rotate_to_principal_axes(points)), "arbitrary"
    return Scaling(
        coordinates=points,
        stress=float(np.sqrt(min_loss / len(stress.data))),
        raw_stress=float(min_loss * stress.unit**2),
        agreeing_start_count=sum(loss <= min_loss * (1 + 1e-4) + 1e-10 for loss in losses),
        axes=axes,
        target_correlations=None if target is None else rotation.compute_correlations(points, target).diagonal().copy(),
    )


def _rotate_to_cityblock_axes(
    points: Array, raw_stress: float, dissimilarities: Array, euclidean: _Stress, rng: np.random.Generator
) -> Array | None:
    """Return Euclidean `points` rotated to the axes of a city-block solution, or None unless that fits clearly better.

    Two conditions must hold, and neither is sufficient. First, city-block distances at the best rigid rotation must
    have a lower prediction error than the Euclidean ones. No margin is required, as `points` is optimized for the
    Euclidean metric. Second, after one city-block descent from there, the ratio of the errors must be at most
    MAX_ERROR_RATIO, and -(pairs - coordinates) ln(ratio) at least MIN_LIKELIHOOD_RATIO_STATISTIC plus the AIC penalty
    of the angles. The descent alone would overfit noise in many dimensions, and structure in omitted dimensions.
    """
    pair_count = len(euclidean.data)
    degrees_of_freedom = pair_count - points.size
    if (
        points.shape[1] > MAX_ORIENTED_DIMENSIONS
        or degrees_of_freedom <= 0
        or raw_stress < pair_count * EXACT_FIT_STRESS**2
    ):
        return None
    sampled = cityblock = _Stress(dissimilarities, euclidean.variable_indices, euclidean.scale, is_euclidean=False)
    if pair_count > MAX_ROTATION_PAIRS:
        indices = rng.choice(pair_count, MAX_ROTATION_PAIRS, replace=False)
        pairs = (cityblock.first_rows[indices], cityblock.second_rows[indices])
        sample = np.full_like(dissimilarities, np.nan)
        sample[pairs] = dissimilarities[pairs]
        if sample[pairs].any():
            sampled = _Stress(sample, euclidean.variable_indices, euclidean.scale, is_euclidean=False)
    differences = sampled.compute_differences(points) / euclidean.unit
    start = points @ rotation.find_cityblock_rotation(differences, sampled.compute_disparities, rng)
    distances = np.abs(cityblock.compute_differences(start)).sum(axis=1)
    start *= (distances @ cityblock.compute_disparities(distances)) / (distances @ distances)
    euclidean_error = euclidean.compute_prediction_error(points / euclidean.unit)
    if cityblock.compute_prediction_error(start) >= euclidean_error:
        return None
    refined = cityblock.find_local_minimum(start.ravel(), [0.03, 1e-3])[cityblock.variable_indices]
    angle_count = math.comb(points.shape[1], 2)
    max_ratio = min(MAX_ERROR_RATIO, math.exp(-(MIN_LIKELIHOOD_RATIO_STATISTIC + 2 * angle_count) / degrees_of_freedom))
    if cityblock.compute_prediction_error(refined) >= max_ratio * euclidean_error:
        return None
    oriented = rotation.rotate_to_target(points, refined)
    return oriented[:, np.argsort(-oriented.var(axis=0))]


def _to_dissimilarities(matrix: ArrayLike, kind: str, scale: Scale, ceiling: float | None) -> Array:
    """Return `matrix` as symmetric dissimilarities, with NaN on the diagonal and for the pairs that were not rated."""
    check_choice("kind", kind, "similarity", "distance")
    data = to_float_array("matrix", matrix, 2).copy()
    if data.shape[0] != data.shape[1] or not 2 <= len(data) <= MAX_STIMULI:
        raise InputError(f"matrix must be square, with 2 to {MAX_STIMULI:,} rows, but its shape is {data.shape}.")
    np.fill_diagonal(data, np.nan)
    validate_range("matrix", data[~np.isnan(data)], -MAX_COORDINATE, MAX_COORDINATE)
    data = np.where(np.isnan(data), data.T, data)
    data = (data + data.T) / 2
    ratings = validate_range("matrix", data[~np.isnan(data)], 0 if kind == "distance" else -np.inf, np.inf)
    if (is_unrated := np.isnan(data).all(axis=1)).any():
        raise InputError(f"matrix has no ratings in row {is_unrated.argmax()}.")
    if kind == "similarity":
        if ceiling is None and scale == "ratio":
            raise InputError("ceiling, the similarity of identical stimuli, is required on a ratio scale.")
        if ceiling is None:
            ceiling = ratings.max() + np.ptp(ratings) / 10
        ceiling = float(validate_range("ceiling", ceiling, -np.inf, 2 * MAX_COORDINATE, 0))
        if ceiling < ratings.max():
            raise InputError(f"ceiling is {ceiling:g}, but matrix holds the higher similarity {ratings.max():g}.")
        data = ceiling - data
    if (max_distance := np.nanmax(data)) < MIN_DISTANCE:
        raise InputError(f"matrix does not distinguish any two stimuli: its largest distance is {max_distance:g}.")
    return data


def _assign_variables(stimulus_count: int, dimensions: int | None, levels: ArrayLike | None) -> Indices:
    """Return the index of each coordinate among the optimizer's variables, of shape (stimulus_count, dimensions)."""
    if levels is None:
        dimension_count = validate_integer("dimensions", 2 if dimensions is None else dimensions, 1, stimulus_count - 1)
        return np.arange(stimulus_count * dimension_count).reshape(stimulus_count, dimension_count)
    physical_levels = validate_points("levels", levels)
    if dimensions is None:
        dimensions = physical_levels.shape[1]
    expected_shape = (stimulus_count, validate_integer("dimensions", dimensions, 1, MAX_STIMULI))
    if physical_levels.shape != expected_shape:
        raise InputError(
            f"levels has shape {physical_levels.shape}, but needs {expected_shape}: "
            "a row for each stimulus and a column for each dimension."
        )
    ranks: Indices = np.column_stack([np.unique(column, return_inverse=True)[1] for column in physical_levels.T])
    level_counts: Indices = ranks.max(axis=0) + 1
    return ranks + (level_counts.cumsum() - level_counts)


def _compute_classical_solution(dissimilarities: Array, dimension_count: int) -> Array:
    """Return Torgerson's solution, with a dissimilarity of 1 for the pairs that were not rated."""
    squares: Array = np.nan_to_num(dissimilarities, nan=1) ** 2
    np.fill_diagonal(squares, 0)
    centered: Array = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    eigenvalues, eigenvectors = np.linalg.eigh(-centered / 2)
    points: Array = eigenvectors * np.sqrt(np.maximum(eigenvalues, 1e-6))
    return np.fliplr(points)[:, :dimension_count]


class _Stress:
    """Raw stress and its gradient, with the data and the disparities scaled to a mean square of 1."""

    def __init__(self, dissimilarities: Array, variable_indices: Indices, scale: Scale, *, is_euclidean: bool) -> None:
        # The two stimuli of each rated pair.
        self.first_rows, self.second_rows = np.nonzero(np.triu(~np.isnan(dissimilarities), 1))
        ratings = dissimilarities[self.first_rows, self.second_rows]
        self.unit = float(np.sqrt((ratings**2).mean()))
        self.data = ratings / self.unit
        self.variable_indices = variable_indices
        self.variable_count = int(variable_indices.max()) + 1
        self.scale = scale
        self.is_euclidean = is_euclidean

    def compute_differences(self, points: Array) -> Array:
        """Return the difference between the points of each rated pair, of shape (pair_count, dimension_count)."""
        return points[self.first_rows] - points[self.second_rows]

    def compute_disparities(self, distances: Array) -> Array:
        """Return the transformation of the data that `scale` permits and that best matches `distances`."""
        if self.scale == "ratio":
            return self.data
        if self.scale == "interval":
            centered = self.data - self.data.mean()
            fitted = distances.mean() + centered * max(centered @ distances, 0) / max(centered @ centered, 1e-300)
        else:
            order = np.lexsort((distances, self.data))  # tied data may get different disparities
            fitted = np.empty_like(distances)
            fitted[order] = isotonic_regression(distances[order]).x
        return np.asarray(fitted / np.sqrt((fitted**2).mean()))

    def compute_prediction_error(self, points: Array) -> float:
        """Return the squared error with which the distances between `points` predict the data, or the data's ranks.

        Interval and ordinal stress is not comparable between metrics: nearly equidistant points have a low stress
        for any data, and the city-block metric admits more such points. There the error is 1 - r^2.
        """
        distances = np.linalg.norm(self.compute_differences(points), 2 if self.is_euclidean else 1, axis=1)
        if self.scale == "ratio":
            return float(np.square(distances - self.data).sum())
        columns = np.column_stack([distances, self.data])
        columns = rankdata(columns, axis=0) if self.scale == "ordinal" else columns
        return float(1 - rotation.compute_correlations(columns, columns)[0, 1] ** 2)

    def find_local_minimum(self, variables: Array, radii: list[float]) -> Array:
        """Return the variables after one L-BFGS-B descent for each smoothing radius."""
        for radius in radii:
            variables = minimize(
                self, variables, (radius,), "L-BFGS-B", jac=True, options={"ftol": 1e-13, "gtol": 1e-9}
            ).x
        return variables

    def __call__(self, variables: Array, radius: float) -> tuple[float, Array]:
        first_indices = self.variable_indices[self.first_rows]
        second_indices = self.variable_indices[self.second_rows]
        differences = variables[first_indices] - variables[second_indices]
        squares: Array = np.square(differences)
        if self.is_euclidean:
            squares = squares.sum(axis=1, keepdims=True)
        lengths = np.sqrt(squares + radius**2)
        distances = lengths.sum(axis=1)
        residuals = distances - self.compute_disparities(distances)
        pair_gradients = (2 * residuals[:, None] * differences / lengths).ravel()
        first_gradient = np.bincount(first_indices.ravel(), pair_gradients, len(variables))
        second_gradient = np.bincount(second_indices.ravel(), pair_gradients, len(variables))
        return float(residuals @ residuals), (first_gradient - second_gradient).astype(float)

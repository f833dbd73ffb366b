"""Orthogonal transformations of a scaling solution. Each leaves the Euclidean distances unchanged."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.optimize import linear_sum_assignment

from catmodels.exceptions import InputError
from catmodels.validation import Array, validate_points

ROTATION_START_COUNT = 10
MAX_SWEEPS = 20
# City-block distances have a period of 90 degrees in each plane. The step is 5 degrees, and smaller near 0.
ANGLES = np.radians([0, -0.3, 0.3, -1, 1, -2.5, 2.5, *range(5, 90, 5)])


def standardize_target(target: ArrayLike, stimulus_count: int) -> Array:
    """Validate `target`, and return its columns centered and scaled to unit norm."""
    columns = validate_points("target", target)
    if len(columns) != stimulus_count:
        raise InputError(f"target has {len(columns)} rows, but needs {stimulus_count}: one for each stimulus.")
    if (is_constant := np.ptp(columns, axis=0) == 0).any():
        raise InputError(f"target column {is_constant.argmax()} is constant, so it defines no axis.")
    standardized = _standardize_columns(columns)
    if np.linalg.matrix_rank(standardized, tol=1e-8) < columns.shape[1]:
        raise InputError("target columns are linearly dependent, so they do not define one axis each.")
    return standardized


def compute_correlations(points: Array, target: Array) -> Array:
    """Return Pearson correlations of shape (axis_count, target_column_count), which are 0 for a constant axis."""
    return np.asarray(_standardize_columns(points).T @ _standardize_columns(target))


def rotate_to_principal_axes(points: Array) -> Array:
    """Return centered `points` on uncorrelated axes, in descending order of variance."""
    axes: Array = np.linalg.eigh(points.T @ points)[1]
    return np.asarray(points @ np.fliplr(axes))


def normalize_signs(points: Array) -> Array:
    """Reflect each axis on which the first stimulus is positive."""
    return np.asarray(points * np.where(points[0] > 0, -1, 1))


def rotate_to_target(points: Array, target: Array) -> Array:
    """Rotate the leading axes to `target` by orthogonal Procrustes, and their complement to its principal axes."""
    left, _, right = np.linalg.svd(points.T @ target)
    matched, remaining = np.hsplit(points @ left, [target.shape[1]])
    return np.hstack([matched @ right, normalize_signs(rotate_to_principal_axes(remaining))])


def permute_to_target(points: Array, target: Array) -> Array:
    """Reorder and reflect the axes to maximize the sum of their correlations with the columns of `target`."""
    correlations = compute_correlations(points, target).T
    columns, axes = linear_sum_assignment(np.abs(correlations), maximize=True)
    is_reflected = correlations[columns, axes] < 0
    matched = points.take(axes, axis=1) * np.where(is_reflected, -1, 1)
    return np.hstack([matched, normalize_signs(np.delete(points, axes, axis=1))])


def find_cityblock_rotation(
    differences: Array, compute_disparities: Callable[[Array], Array], rng: np.random.Generator
) -> Array:
    """Return the orthogonal matrix that minimizes the city-block stress of `differences`.

    `differences` has shape (pair_count, dimension_count). The search is coordinate descent over plane rotations, from
    random starts. The overall scale is free, so minimizing stress is maximizing the cosine between the distances and
    their disparities.
    """
    dimension_count = differences.shape[1]
    cosines, sines = np.cos(ANGLES), np.sin(ANGLES)
    plane_rotations = np.array([[cosines, sines], [-sines, cosines]]).transpose(2, 0, 1)
    candidates = []
    for _ in range(ROTATION_START_COUNT):
        rotation = np.linalg.qr(rng.normal(size=(dimension_count, dimension_count)))[0]
        for _ in range(MAX_SWEEPS):
            distances = np.abs(differences @ rotation).sum(axis=1)
            disparities = compute_disparities(distances)
            has_converged = True
            for plane in map(list, combinations(range(dimension_count), 2)):
                plane_differences = differences @ rotation[:, plane]
                plane_distances = np.abs(plane_rotations @ plane_differences.T).sum(axis=1)
                distances_by_angle = distances + plane_distances - plane_distances[0]
                best_index = int(_compute_cosine(distances_by_angle, disparities).argmax())
                rotation[:, plane] = rotation[:, plane] @ plane_rotations[best_index].T
                distances = distances_by_angle[best_index]
                has_converged = has_converged and best_index == 0
            if has_converged:
                break
        cosine = float(_compute_cosine(distances, compute_disparities(distances)))
        candidates.append((cosine, rotation))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _compute_cosine(distances: Array, disparities: Array) -> Array:
    return np.asarray(distances @ disparities / np.linalg.norm(distances, axis=-1) / np.linalg.norm(disparities))


def _standardize_columns(columns: Array) -> Array:
    centered = columns - columns.mean(axis=0)
    magnitudes: Array = np.abs(centered).max(axis=0)
    scaled = centered / magnitudes.clip(np.finfo(float).tiny)  # avoids underflow in the norm
    return np.asarray(scaled / np.maximum(np.linalg.norm(scaled, axis=0), 1))

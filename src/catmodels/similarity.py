"""Similarity, exp(-sensitivity * d^p), with d = (sum of attention * |difference|^r)^(1/r)."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from catmodels._core import LANES, kernels
from catmodels._core.parallel import run_in_chunks
from catmodels.design import Design
from catmodels.exceptions import InputError
from catmodels.memory_kernels import KernelParameters, create_sequential_kernel, predict_with_kernel
from catmodels.parameters import Range
from catmodels.population import allocate_batch_array
from catmodels.trial_sequences import TrialSequences
from catmodels.validation import (
    Array,
    Indices,
    check_array_size,
    check_choice,
    check_length,
    to_float_array,
    validate_boolean,
    validate_nonnegative,
    validate_range,
)

type Metric = Literal["cityblock", "euclidean"] | float
type Gradient = Literal["exponential", "gaussian"]

MAX_ATTENTION = 1e20
MIN_DEDUPLICATION_NANOSECONDS = 5000  # for one parameter vector; a faster one is cheaper to compute again
MAX_CHUNK_SIMILARITY_COUNT = 2**16  # similarities that `multiply_similarities` stores at once in each thread


class Geometry(NamedTuple):
    """The exponents of the similarity function."""

    r: float  # of the Minkowski metric: 1 for city-block, and 2 for Euclidean
    p: float  # of the distance: 1 for an exponential gradient, and 2 for a Gaussian one

    @classmethod
    def from_names(cls, metric: Metric, gradient: Gradient) -> Geometry:
        """Return the exponents that the options `metric` and `gradient` select."""
        if isinstance(metric, str) and isinstance(gradient, str) and (metric, gradient) in _NAMED_GEOMETRIES:
            return _NAMED_GEOMETRIES[metric, gradient]
        check_choice("gradient", gradient, "exponential", "gaussian")
        if isinstance(metric, str):
            check_choice("metric", metric, "cityblock", "euclidean")
        return cls(float(validate_range("metric", metric, 1, 4, 0)), 1.0 if gradient == "exponential" else 2.0)


_NAMED_GEOMETRIES = {
    (metric, gradient): Geometry(r, p)
    for metric, r in (("cityblock", 1.0), ("euclidean", 2.0))
    for gradient, p in (("exponential", 1.0), ("gaussian", 2.0))
}


def summed_similarity(
    probes: ArrayLike,
    exemplars: ArrayLike,
    categories: ArrayLike,
    *,
    sensitivity: ArrayLike,
    attention: ArrayLike | None = None,
    metric: Metric = "cityblock",
    gradient: Gradient = "exponential",
    frequencies: ArrayLike | None = None,
) -> Array:
    """Sum each probe's similarity to the exemplars of each category.

    A *probe* is a stimulus to be classified, and an *exemplar* is a labelled stimulus in memory. Their similarity is
    exp(-sensitivity * d^p), where d = (sum over dimensions of attention * abs(difference)^r)^(1/r).

    Parameters
    ----------
    probes : array_like of shape (probe_count, dimension_count)
        The coordinates of the probes.
    exemplars : array_like of shape (exemplar_count, dimension_count)
        The coordinates of the exemplars.
    categories : array_like of shape (exemplar_count,)
        Each exemplar's category, numbered from 0. Every category needs an exemplar.
    sensitivity : float or array_like of shape (category_count,)
        The rate at which similarity decreases with distance.
    attention : array_like of shape (dimension_count,), optional
        The weight of each dimension, which is not rescaled. The default is 1 / dimension_count.
    metric : {"cityblock", "euclidean"} or float, default "cityblock"
        The exponent r: 1, 2, or any number from 1 to 4.
    gradient : {"exponential", "gaussian"}, default "exponential"
        The exponent p: 1 or 2.
    frequencies : array_like of shape (exemplar_count,), optional
        The weight of each exemplar in its sum. The default is 1.

    Returns
    -------
    ndarray of shape (probe_count, category_count)
        The summed similarities.

    Raises
    ------
    InputError
        If an argument has the wrong shape or an invalid value, or a category is empty.

    Examples
    --------
    >>> summed_similarity([[0.0]], [[0.0], [1.0], [2.0]], [0, 0, 1], sensitivity=1).round(3)
    array([[1.368, 0.135]])
    """
    geometry = Geometry.from_names(metric, gradient)
    design = Design(probes, exemplars, categories, frequencies)
    sensitivities = validate_range("sensitivity", sensitivity, 0, np.inf, 0, 1)
    if sensitivities.ndim:
        check_length("sensitivity", len(sensitivities), design.category_count, "category")
    if attention is None:
        weights = np.full(design.dimension_count, 1 / design.dimension_count)
    else:
        weights = validate_range("attention", attention, 0, MAX_ATTENTION, 1)
        check_length("attention", len(weights), design.dimension_count, "dimension")
    return np.asarray(compare_with_exemplars(design, geometry, sensitivities[None], weights[None])[0])


def compare_with_exemplars(
    design: Design,
    geometry: Geometry,
    sensitivity: Array,
    attention: Array,
    gamma: Array | None = None,
    bias: Array | None = None,
    out: Array | None = None,
    *,
    background: Array | None = None,
    decay: Array | None = None,
    is_power_decay: bool = False,
) -> Array:
    """Compute summed similarities or, given `gamma`, the GCM's choice probabilities, for a batch of parameter vectors.

    The memory is the design's: it excludes withheld exemplars, and in `TrialSequences` it holds only the earlier
    trials. With sums S, P(J) is proportional to bias_J * (S_J + background)^gamma.

    Parameters
    ----------
    design : Design
        The probes and the memory.
    geometry : Geometry
        The exponents of the similarity function, as in `SimilarityModel.geometry`.
    sensitivity : ndarray of shape (batch_size,) or (batch_size, category_count)
        The rate at which similarity decreases with distance.
    attention : ndarray of shape (batch_size, dimension_count)
        The weight of each dimension.
    gamma : ndarray of shape (batch_size,), optional
        The response-scaling exponent. Without it, the sums are returned.
    bias : ndarray of shape (batch_size, category_count), optional
        The response biases, which are equal by default.
    out : ndarray of shape (batch_size, event_count, category_count), optional
        An array in which to store the result.
    background : ndarray of shape (batch_size,), optional
        A constant that the choice rule adds to each sum. The default is 0.
    decay : ndarray of shape (batch_size,), optional
        In `TrialSequences`, the rate at which a trial's weight decreases with its lag. The default is 0.
    is_power_decay : bool, default False
        Whether that weight is lag^(-decay) instead of exp(-decay * (lag - 1)).

    Returns
    -------
    ndarray of shape (batch_size, event_count, category_count)
        The sums or the probabilities.

    Raises
    ------
    InputError
        If an array has the wrong shape. The values are not checked, because a search calls this function at each step.
    """
    attention = to_float_array("attention", attention, 2)
    sensitivity = to_float_array("sensitivity", sensitivity, 1, 2)
    batch_size, probe_count = len(attention), len(design.probes)
    shape = (batch_size, probe_count, design.category_count)
    check_array_size("The predictions", math.prod(shape), "take fewer probes or parameter vectors at a time")
    scalar_shape, category_shape = (batch_size,), (batch_size, design.category_count)
    attention = _broadcast_parameter("attention", attention, (batch_size, design.dimension_count))
    sensitivity = _broadcast_parameter("sensitivity", sensitivity, category_shape[: sensitivity.ndim])
    gamma = None if gamma is None else _broadcast_parameter("gamma", gamma, scalar_shape)
    bias = None if bias is None else _broadcast_parameter("bias", bias, category_shape)
    background = None if background is None else _broadcast_parameter("background", background, scalar_shape)
    decay = None if decay is None else _broadcast_parameter("decay", decay, scalar_shape)
    if out is not None and not _is_writable_array(out, shape):
        raise InputError(f"out must be a writable float64 array of shape {shape}.")
    probe_nanoseconds = len(design.members) * (0.3 + 0.1 * design.dimension_count) + 5 * design.category_count
    if isinstance(design, TrialSequences):
        parameters = KernelParameters(sensitivity, gamma, background, decay, None, attention, bias)
        create_kernel = create_sequential_kernel(design, validate_boolean("is_power_decay", is_power_decay))
        out = np.empty(shape) if out is None else out
        return predict_with_kernel(create_kernel, geometry, parameters, out, len(design.orders), probe_nanoseconds)
    if gamma is not None and background is not None and background.any():
        bias = np.ones(category_shape) if bias is None else bias
        sums = compare_with_exemplars(design, geometry, sensitivity, attention)
        probabilities = apply_power_choice_rule(sums + background[:, None, None], gamma, bias)
        if (has_no_background := background == 0).any():  # there a sum may have underflowed
            arguments = (array[has_no_background] for array in (sensitivity, attention, gamma, bias))
            probabilities[has_no_background] = compare_with_exemplars(design, geometry, *arguments)
        if out is None:
            return probabilities
        out[...] = probabilities
        return out
    if batch_size > 1 and out is None and probe_count * probe_nanoseconds > MIN_DEDUPLICATION_NANOSECONDS:
        # Finite differences in other parameters repeat the same vector.
        arrays = [array for array in (sensitivity, attention, gamma, bias) if array is not None]
        first_rows, inverse = _deduplicate_vectors(np.column_stack(arrays))
        if len(first_rows) < batch_size:
            return compare_with_exemplars(design, geometry, *(array[first_rows] for array in arrays))[inverse]
    # The SIMD lanes hold parameter vectors if there are many of them and few probes.
    has_vector_lanes = probe_count < kernels.FEW_PROBE_COUNT and batch_size >= LANES // 2
    if out is None:
        out = allocate_batch_array(*shape) if has_vector_lanes else np.empty(shape)
    inputs = (design, *geometry, sensitivity, attention, gamma, bias, out)
    probe_multiple = LANES if probe_count > LANES else 1
    run_in_chunks(
        lambda start, stop: kernels.SummedSimilarity(*inputs).run(start, stop),
        batch_size * probe_count,
        probe_nanoseconds,
        multiple=LANES * probe_count if has_vector_lanes else probe_multiple,
    )
    return out


def _broadcast_parameter(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Return `value` as floats of `shape`, in which an axis of length 1 is repeated."""
    array = to_float_array(name, value, len(shape))
    try:
        return array if array.shape == shape else np.broadcast_to(array, shape)
    except ValueError:
        raise InputError(f"{name} has shape {array.shape}, but needs {shape}.") from None


def _is_writable_array(value: object, shape: tuple[int, ...]) -> bool:
    return isinstance(value, np.ndarray) and value.shape == shape and value.dtype == np.float64 and value.flags.behaved


def _deduplicate_vectors(vectors: Array) -> tuple[Indices, Indices]:
    """Return the first row of each distinct vector, and for each row the index of its vector among those."""
    row_by_vector: dict[bytes, int] = {}
    rows = [row_by_vector.setdefault(vector.tobytes(), row) for row, vector in enumerate(vectors)]
    return np.unique(rows, return_inverse=True)


def multiply_similarities(
    design: Design, geometry: Geometry, sensitivity: Array, attention: Array, weights: Array
) -> Array:
    """Return the matrix product of the probes' similarities to the exemplars with `weights`, in chunks of probes.

    Each exemplar of `design` must be a category of its own. `weights` has shape (batch_size, exemplar_count,
    column_count), and the result (batch_size, probe_count, column_count).
    """
    batch_size, exemplar_count, column_count = weights.shape
    probe_count = len(design.probes)
    if probe_count < kernels.FEW_PROBE_COUNT:
        return np.asarray(compare_with_exemplars(design, geometry, sensitivity, attention) @ weights)
    out = np.empty((batch_size, probe_count, column_count))

    def multiply_chunk(start: int, stop: int) -> None:
        chunk_design = design.with_probes(design.probes[start:stop])
        buffer = np.empty((batch_size, exemplar_count, stop - start)).swapaxes(1, 2)
        similarities = compare_with_exemplars(chunk_design, geometry, sensitivity, attention, out=buffer)
        out[:, start:stop] = similarities @ weights

    similarities_per_probe = max(batch_size * exemplar_count, 1)
    max_chunk_size = max(MAX_CHUNK_SIMILARITY_COUNT // similarities_per_probe // LANES, 1) * LANES
    run_in_chunks(multiply_chunk, probe_count, 2.0 * similarities_per_probe, max_chunk_size=max_chunk_size)
    return out


def apply_power_choice_rule(sums: Array, gamma: Array, bias: Array) -> Array:
    """Return probabilities proportional to bias * sums^gamma, of shape (batch_size, probe_count, category_count)."""
    out = allocate_batch_array(*sums.shape)
    kernels.apply_power_choice_rule(sums, gamma, bias, out)
    return out


def sensitivity_range(design: Design, geometry: Geometry, attention: ArrayLike | None = None) -> Range:
    """Return the default search range of the sensitivity, which depends on the spacing of the stimuli.

    Parameters
    ----------
    design : Design
        The stimuli.
    geometry : Geometry
        The exponents r and p of the similarity function, as in `SimilarityModel.geometry`.
    attention : array_like of shape (dimension_count,), optional
        The attention weights, if they are fixed. Equal weights are used if they are omitted, are all 0, or are not one
        for each dimension.

    Returns
    -------
    Range
        From 0 to (50 / d)^p, where d is the smallest weighted distance along one dimension; there the nearest exemplar
        determines the response. Start points run from 0.5 / D^p to 30 p / D^p, where D is the weighted diagonal of the
        stimuli's bounding box.
    """
    r, p = geometry
    weights = validate_nonnegative("attention", 0 if attention is None else attention, 0, 1)
    if weights.shape != (design.dimension_count,) or not weights.any():
        weights = np.full(design.dimension_count, 1 / design.dimension_count)
    diagonal = (weights @ design.ranges**r) ** (1 / r)
    weighted_gaps = weights ** (1 / r) * design.smallest_gaps
    min_distance = weighted_gaps[weights > 0].min()
    return Range(0, (50 / min_distance) ** p, starts=(0.5 / diagonal**p, 30 * p / diagonal**p))

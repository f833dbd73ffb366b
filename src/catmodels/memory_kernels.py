"""The compiled kernels that sum similarities over a memory: static, sequential, or one prototype for each event."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from catmodels._core import LANES, kernels
from catmodels._core.parallel import run_in_chunks
from catmodels.design import Design
from catmodels.trial_sequences import TrialSequences
from catmodels.validation import Array, Indices

# Returns one thread's kernel, given (r, p, parameter vector, free indices, has_criterion) and the response counts.
type KernelFactory = Callable[[tuple[Any, ...], Array], Any]


class KernelParameters(NamedTuple):
    """The kernels' parameter vector, in its order. An entry is a batch, a parameter's name or a fixed number."""

    sensitivity: Any
    gamma: Any
    background: Any
    decay: Any
    lapse: Any
    attention: Any
    bias: Any


def create_static_kernel(
    design: Design, exemplars: Array | None = None, frequencies: Array | None = None, merge_categories: bool = False
) -> KernelFactory:
    """Return the factory for a memory that is the same on every event.

    `exemplars` and `frequencies` replace the design's, and have the data sets as their first axis. With
    `merge_categories`, the similarities to all exemplars form one sum.
    """
    no_indices = design.members[:0]
    arguments = (
        design.probes,
        no_indices if design.withheld is None else design.withheld,
        no_indices if design.exemplar_groups is None else design.exemplar_groups,
        design.exemplars[None] if exemplars is None else np.ascontiguousarray(exemplars),
        design.frequencies[None] if frequencies is None else np.ascontiguousarray(frequencies),
        design.members,
        np.array([0, len(design.members)]) if merge_categories else design.offsets,
    )
    return lambda parameters, counts: kernels.StaticLikelihood(*arguments, parameters, counts)


def create_sequential_kernel(
    design: TrialSequences, is_power_decay: bool, orders: Indices | None = None, merge_categories: bool = False
) -> KernelFactory:
    """Return the factory for a memory of the earlier trials.

    `orders`, of shape (dataset_count, trial_count), replaces the design's. With `merge_categories`, the similarities to
    all exemplars form one sum.
    """
    orders = design.orders if orders is None else np.ascontiguousarray(orders)
    labels = np.minimum(design.labels, 0) if merge_categories else design.labels
    category_count = 1 if merge_categories else design.category_count
    # Under power decay every presentation is a trace of its own, and otherwise every item.
    labels_by_sequence = labels[orders] if is_power_decay else [labels]
    trace_counts = [np.bincount(row + 1, minlength=category_count + 1)[1:] for row in labels_by_sequence]
    capacities = np.max(trace_counts, axis=0) + LANES
    offsets = np.append(0, np.cumsum(capacities))
    low, high = design.extent
    centered_items = design.items - (low + high) / 2
    arguments = (centered_items, labels, orders, offsets, high - low)
    timing = (design.first_trial, design.last_time, is_power_decay)
    return lambda parameters, counts: kernels.SequentialLikelihood(*arguments, *timing, parameters, counts)


def create_prototype_kernel(differences: Array, weights: Array) -> KernelFactory:
    """Return the factory for prototypes that may differ from event to event.

    `differences` has shape (dataset_count, event_count, category_count, dimension_count), and `weights` has the first
    three of those axes.
    """
    # The kernel reads the events as the last axis.
    differences = np.ascontiguousarray(np.moveaxis(differences, 1, -1))
    weights = np.ascontiguousarray(np.moveaxis(weights, 1, -1))
    return lambda parameters, counts: kernels.PrototypeLikelihood(differences, weights, parameters, counts)


def predict_with_kernel(
    create_kernel: KernelFactory,
    geometry: tuple[float, float],
    parameters: KernelParameters,
    out: Array,
    sequence_count: int,
    event_nanoseconds: float,
) -> Array:
    """Fill `out` with choice probabilities or, if `parameters.gamma` is None, with summed similarities, and return it.

    `out` has shape (batch_size, event_count, category_count), with the events of each sequence in turn.
    """
    batch_size, event_count, category_count = out.shape
    if not out.size:
        return out
    sensitivities = parameters.sensitivity.reshape(batch_size, -1)
    biases = np.ones((batch_size, category_count)) if parameters.bias is None else parameters.bias
    columns = parameters._replace(sensitivity=None, bias=biases)
    vectors = np.column_stack([np.zeros(batch_size) if column is None else column for column in columns])
    vectors = np.ascontiguousarray(vectors)
    by_sequence = out.reshape(batch_size, sequence_count, -1, category_count, copy=False)
    settings = (*geometry, vectors[0], np.zeros(0, np.intp), False)

    def predict_jobs(start: int, stop: int) -> None:
        kernel = create_kernel(settings, np.zeros((0, 0, 0)))
        kernel.predict(vectors, sensitivities, by_sequence, parameters.gamma is not None, start, stop)

    job_nanoseconds = event_nanoseconds * event_count / sequence_count
    run_in_chunks(predict_jobs, batch_size * sequence_count, job_nanoseconds, multiple=1)
    return out

"""The arrangement of an exemplar network's nodes in the kernel's SIMD lanes."""

from typing import NamedTuple

import numpy as np

from catmodels._core import LANES
from catmodels.similarity import Geometry
from catmodels.training import Training
from catmodels.validation import Array, Indices

# The kernel's methods of computing the activations.
BY_NODE = 0  # one exponential for each node
BY_LEVEL = 1  # if r = p, a product of one exponential for each distinct value (level) of each dimension
BY_DIMENSION = 2  # if also every stimulus is on one of a dimension's two levels, one exponential for each dimension

MIN_LEARNERS_FOR_LANES = 8  # fewer learners than this leave most lanes empty, if each lane holds one


class NetworkLayout(NamedTuple):
    """The fields of `NetworkArguments` that depend on the arrangement."""

    levels: Array
    level_dimensions: Indices
    node_levels: Indices
    lane_mask: Array
    initial_weights: Array
    lane_count: int
    activation_method: int


def select_layout(nodes: Array, weights: Array, training: Training, geometry: Geometry) -> NetworkLayout:
    """Return the fastest layout. `weights` has shape (node_count, output_count)."""
    learner_count = training.order_count or (training.learners if training.is_shuffled else 1)
    min_node_count = LANES if learner_count < MIN_LEARNERS_FOR_LANES else 8 * LANES
    if len(nodes) >= min_node_count:
        return _create_node_lane_layout(nodes, weights)
    return _create_learner_lane_layout(nodes, weights, training.stimuli, geometry)


def _create_learner_lane_layout(nodes: Array, weights: Array, stimuli: Array, geometry: Geometry) -> NetworkLayout:
    """Return a layout in which each lane is one learner, with every node."""
    layout = NetworkLayout(
        levels=nodes,
        level_dimensions=np.zeros(0, np.intp),
        node_levels=np.zeros((len(nodes), 0), np.intp),
        lane_mask=np.ones(LANES),
        initial_weights=weights[..., None].repeat(LANES, axis=2),
        lane_count=LANES,
        activation_method=BY_NODE,
    )
    level_counts = (np.diff(np.sort(nodes, axis=0), axis=0) > 0).sum(axis=0) + 1
    is_binary = (level_counts == 2).all() and ((stimuli == nodes.min(axis=0)) | (stimuli == nodes.max(axis=0))).all()
    is_separable = geometry.r == geometry.p  # then an activation is a product over the dimensions
    if not (is_separable and (is_binary or level_counts.sum() < len(nodes))):
        return layout
    levels, level_indices = zip(*(np.unique(column, return_inverse=True) for column in nodes.T), strict=True)
    level_offsets = level_counts.cumsum() - level_counts
    return layout._replace(
        levels=np.concatenate(levels)[:, None].repeat(LANES, axis=1),
        level_dimensions=np.arange(len(level_counts)).repeat(level_counts),
        node_levels=np.column_stack(level_indices) + level_offsets,
        activation_method=BY_DIMENSION if is_binary else BY_LEVEL,
    )


def _create_node_lane_layout(nodes: Array, weights: Array) -> NetworkLayout:
    """Return a layout in which the lanes hold different nodes of one learner."""
    coordinates = _split_into_lanes(nodes)
    return NetworkLayout(
        levels=coordinates.reshape(-1, LANES),
        level_dimensions=np.zeros(0, np.intp),
        node_levels=np.zeros((len(coordinates), 0), np.intp),
        lane_mask=_split_into_lanes(np.ones((len(nodes), 1)))[-1, 0],  # 0 for the padding of the last block
        initial_weights=_split_into_lanes(weights),
        lane_count=1,
        activation_method=BY_NODE,
    )


def _split_into_lanes(table: Array) -> Array:
    """Return the rows of `table`, padded with zeros, with shape (block_count, column_count, LANES)."""
    padded = np.pad(table, ((0, -len(table) % LANES), (0, 0)))
    return padded.reshape(-1, LANES, table.shape[1]).swapaxes(1, 2).copy()

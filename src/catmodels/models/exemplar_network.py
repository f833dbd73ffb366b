"""The exemplar nodes, weights and attention that ALCOVE and ATRIUM share."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from catmodels._core import LANES
from catmodels.design import find_distinct_rows
from catmodels.exceptions import InputError
from catmodels.models.base import ModelCapabilities
from catmodels.models.compiled_learner import CompiledLearner
from catmodels.models.learner import Run
from catmodels.models.network_layout import select_layout
from catmodels.models.similarity_model import SimilarityModel
from catmodels.parameters import Range, Setting, parameter
from catmodels.training import Training
from catmodels.validation import Array, Indices, check_length, validate_nonnegative, validate_points, validate_range

type AttentionRule = Literal["free", "rescaled", "centred"]
ATTENTION_RULES = ("free", "rescaled", "centred")  # in the order of the kernel's codes


@dataclass(frozen=True, eq=False)
class NetworkRun(Run):
    """Simulated learners, with their final networks.

    Attributes
    ----------
    nodes : ndarray of shape (node_count, dimension_count)
        The coordinates of the exemplar nodes.
    attention : ndarray of shape (learner_count, dimension_count)
        The final attention.
    weights : ndarray of shape (learner_count, category_count, node_count)
        The final association weights.
    attention_trajectory : ndarray of shape (learner_count, trial_count, dimension_count) or None
        The attention before each trial's feedback, if trajectories were requested.
    """

    nodes: Array
    attention: Array
    weights: Array
    attention_trajectory: Array | None


class NetworkArguments(NamedTuple):
    """The network as the kernel reads it."""

    levels: Array
    level_dimensions: Indices
    node_levels: Indices
    lane_mask: Array
    initial_attention: Array
    initial_weights: Array
    lane_count: int
    activation_method: int
    r: float
    p: float
    attention_rule: int
    is_humble: bool
    absent: float
    is_mirrored: bool


class Network(NamedTuple):
    """An exemplar network for one training."""

    arguments: NetworkArguments
    nodes: Array
    output_count: int

    @property
    def trial_nanoseconds(self) -> float:
        """The approximate time for one trial of one learner."""
        node_count, dimension_count = self.nodes.shape
        return float(8 + node_count * (dimension_count + self.output_count) / 5)

    @property
    def final_size(self) -> int:
        """The number of values in a learner's final state: the attention, and the weights with their padding."""
        padded_node_count = len(self.arguments.initial_weights) * (LANES // self.arguments.lane_count)
        return int(self.nodes.shape[1] + padded_node_count * self.output_count)

    def unpack_state(self, final_state: Array) -> tuple[Array, Array]:
        """Return the learners' attention, and their weights of shape (learner_count, output_count, node_count)."""
        node_count, dimension_count = self.nodes.shape
        weights = final_state[:, dimension_count : dimension_count + node_count * self.output_count]
        return final_state[:, :dimension_count], weights.reshape(-1, node_count, self.output_count).swapaxes(1, 2)


@dataclass(frozen=True, kw_only=True)
class ExemplarNetwork(SimilarityModel, CompiledLearner):
    """The base class of a learner with exemplar nodes, whose weights and attention learn by gradient descent."""

    capabilities = ModelCapabilities(training_data="trial_sequence", requires_common_units=True)

    phi: Setting = parameter(
        "phi", "the inverse temperature of the softmax over the outputs", Range(0, 50, (0.7, 7)), legal=(0, 1e100)
    )
    learning_rate: Setting = parameter(
        "lambda_w", "the learning rate of the exemplar weights", Range(0, 2, (0.01, 0.6))
    )
    attention_rate: Setting = parameter("lambda_a", "the learning rate of attention", Range(0, 200, (0.003, 30)))
    nodes: ArrayLike | None = None
    initial_attention: ArrayLike | None = None
    humble: bool = True

    def _create_network(
        self,
        training: Training,
        *,
        default_attention: float,
        absent: float,
        attention_rule: AttentionRule = "free",
        initial_weights: ArrayLike | None = None,
        extra_output_count: int = 0,
    ) -> Network:
        """Validate the options, and return a network with an output for each category and `extra_output_count` more."""
        nodes = self._get_nodes(training)
        output_count = training.category_count + extra_output_count
        attention = self._get_initial_attention(training.dimension_count, default_attention, attention_rule)
        weights = _validate_initial_weights(initial_weights, (output_count, len(nodes))).T
        arguments = NetworkArguments(
            **select_layout(nodes, weights, training, self.geometry)._asdict(),
            initial_attention=attention,
            r=self.geometry.r,
            p=self.geometry.p,
            attention_rule=ATTENTION_RULES.index(attention_rule),
            is_humble=self.humble,
            absent=float(validate_range("absent", absent, -100, 1, 0)),
            # The two categories' weights then stay each other's negatives, so the kernel updates only one set.
            is_mirrored=output_count == 2 and not extra_output_count and absent == -1 and not weights.any(),
        )
        return Network(arguments, nodes, output_count)

    def _get_nodes(self, training: Training) -> Array:
        """Return `nodes`, or else the distinct training stimuli."""
        if self.nodes is None:
            stimuli = training.exemplars[np.sort(training.members)] + 0.0  # -0.0 becomes 0.0
            return np.asarray(stimuli[np.sort(find_distinct_rows(stimuli))])
        return validate_receptive_fields("nodes", self.nodes, training.dimension_count)

    def _get_initial_attention(self, dimension_count: int, default: float, attention_rule: AttentionRule) -> Array:
        attention = np.full(dimension_count, default)
        if self.initial_attention is not None:
            attention = np.ascontiguousarray(validate_nonnegative("initial_attention", self.initial_attention, 1))
            check_length("initial_attention", len(attention), dimension_count, "dimension")
        if attention_rule == "free":
            return attention
        return attention / attention.sum() if attention.any() else np.full(dimension_count, 1 / dimension_count)


def validate_receptive_fields(name: str, centers: ArrayLike, dimension_count: int) -> Array:
    """Return the centers of a network's input nodes as an array of shape (node_count, dimension_count)."""
    points = validate_points(name, centers)
    if points.shape[1] != dimension_count or not len(points):
        raise InputError(f"{name} has shape {points.shape}, but needs one or more rows of {dimension_count} values.")
    return points


def _validate_initial_weights(initial_weights: ArrayLike | None, shape: tuple[int, int]) -> Array:
    if initial_weights is None:
        return np.zeros(shape)
    weights = validate_range("initial_weights", initial_weights, -1e3, 1e3, 2)
    if weights.shape != shape:
        raise InputError(f"initial_weights must have shape {shape}, categories by nodes, not {weights.shape}.")
    return weights

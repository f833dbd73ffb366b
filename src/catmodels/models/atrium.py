"""ATRIUM: a rule module and an exemplar module, with a gate between them."""

from dataclasses import dataclass, field, replace

import numpy as np

from catmodels._core import kernels
from catmodels.models.compiled_learner import KernelSimulator
from catmodels.models.exemplar_network import ExemplarNetwork, Network, NetworkRun
from catmodels.models.predictor import ParameterResolution
from catmodels.parameters import UNBOUNDED, Range, Setting, Values, parameter
from catmodels.similarity import sensitivity_range
from catmodels.training import Training
from catmodels.validation import Array, validate_integer

KERNEL_ORDER = (
    "sensitivity",
    "learning_rate",
    "attention_rate",
    "phi",
    "rule_rate",
    "rule_gain",
    "boundary",
    "gate_rate",
    "gate_bias",
)


@dataclass(frozen=True, eq=False)
class ATRIUMRun(NetworkRun):
    """Simulated learners, with the final state of the exemplar module, the rule module and the gate.

    Attributes
    ----------
    gate_weights : ndarray of shape (learner_count, node_count)
        The weights from the exemplar nodes to the gate.
    rule_weights : ndarray of shape (learner_count, category_count, 2)
        The weights from the rule units for large and for small values.
    gate_trajectory : ndarray of shape (learner_count, trial_count) or None
        The exemplar module's weight in each trial's response, if trajectories were requested.
    """

    gate_weights: Array
    rule_weights: Array
    gate_trajectory: Array | None


@dataclass(frozen=True, kw_only=True)
class ATRIUM(ExemplarNetwork):
    """ATRIUM (Erickson & Kruschke, 1998): a rule module and an exemplar module, with a gate between them.

    With s as the logistic function, and x as the stimulus's value on `rule_dimension`::

        large = s(rule_gain (x - boundary))      r_k = V_k1 large + V_k2 (1 - large)
        a_j = exp(-c d_j / 2)      e_k = sum_j W_kj a_j      g = s(sum_j u_j a_j + gate_bias)
        P = g softmax(phi e) + (1 - g) softmax(phi r)

    Each module learns from its own targets, in proportion to its part of the gated accuracy, and the gate moves toward
    the more accurate module. The equations follow a public implementation of the article, and not the article itself.

    Parameters
    ----------
    lapse : float or Free, optional
        The proportion of responses that are random (lambda). Fixed at 0 by default, but free in a likelihood fit to
        individuals, from 0 to 0.2.
    pooled : bool, default False
        Whether the population is the mean over the learners, so that memory use does not grow with their number.
    sensitivity : float or Free, optional
        The rate at which similarity decreases with distance (c). Free by default, from 0 to the value that gives
        nearest-neighbor responding.
    metric : {"cityblock", "euclidean"} or float, default "cityblock"
        The distance's exponent r: 1, 2, or a number from 1 to 4.
    gradient : {"exponential", "gaussian"}, default "exponential"
        The similarity function's exponent p: 1 or 2.
    phi : float or Free, optional
        The inverse temperature of the softmax over the outputs. Free by default, from 0 to 50.
    learning_rate : float or Free, optional
        The learning rate of the exemplar weights (lambda_w). Free by default, from 0 to 2.
    attention_rate : float or Free, optional
        The learning rate of attention (lambda_a). Free by default, from 0 to 200.
    nodes : array_like of shape (node_count, dimension_count), optional
        The exemplar nodes. The default is the distinct training stimuli.
    initial_attention : array_like of shape (dimension_count,), optional
        The attention before the first trial. The default is 1 on each dimension.
    humble : bool, default True
        Whether the teacher is humble, so that an output beyond its target is not an error.
    rule_rate : float or Free, optional
        The learning rate of the rule weights (lambda_r). Free by default, from 0 to 2.
    rule_gain : float or Free, optional
        The gain of the logistic function at the rule's boundary (gamma_r). Free by default, from 0 to 500 divided by
        the range of the rule's dimension.
    boundary : float or Free, optional
        The position of the rule's boundary (beta_r). Fixed at the midpoint of the training items by default; if freed,
        it is searched over the stimuli's range.
    gate_rate : float or Free, optional
        The learning rate of the gate (lambda_g). Free by default, from 0 to 50.
    gate_bias : float or Free, optional
        The gate's bias; below 0 it favors the rule (beta_g). Free by default, from -10 to 10.
    rule_dimension : int, optional
        The dimension that the rule tests, numbered from 0. The default is the one on which a split at the midpoint of
        the training items best predicts their categories.
    absent : float, default 0
        The target for the incorrect categories.

    References
    ----------
    Erickson, M. A., & Kruschke, J. K. (1998). Rules and exemplars in category learning. Journal of Experimental
    Psychology: General, 127, 107-140.

    Examples
    --------
    >>> model = ATRIUM(
    ...     sensitivity=1, phi=2, learning_rate=0.3, attention_rate=0.5,
    ...     rule_rate=0.3, rule_gain=1, gate_rate=1, gate_bias=-1,
    ... )
    >>> model.learn([[0], [4]], [0, 1], orders=[[0, 1, 0]]).probabilities[0, :, 0].round(3)
    array([0.5  , 0.52 , 0.554])
    """

    source = "a gate between a rule and an exemplar network (Erickson & Kruschke, 1998)"
    capabilities = replace(ExemplarNetwork.capabilities, derives_structure_from_labels=True)
    default_start_count = 64  # most searches end in a local optimum

    rule_rate: Setting = parameter("lambda_r", "the learning rate of the rule weights", Range(0, 2, (0.02, 1)))
    rule_gain: Setting = parameter("gamma_r", "the gain of the logistic function at the rule's boundary")
    boundary: Setting = parameter("beta_r", "the position of the rule's boundary", legal=UNBOUNDED, derived=True)
    gate_rate: Setting = parameter("lambda_g", "the learning rate of the gate", Range(0, 50, (0.2, 15)))
    gate_bias: Setting = parameter(
        "beta_g", "the gate's bias; below 0 it favors the rule", Range(-10, 10, (-3, 1), "linear"), legal=UNBOUNDED
    )
    rule_dimension: int | None = field(default=None, metadata={"selects": "dimension"})
    absent: float = 0

    def select_rule_dimension(self, training: Training) -> int:
        """Return the dimension that the rule tests.

        Parameters
        ----------
        training : Training
            It supplies the training items.

        Returns
        -------
        int
            `rule_dimension`, or else the dimension on which a split at the midpoint best predicts the categories.
        """
        if self.rule_dimension is not None:
            return validate_integer("rule_dimension", self.rule_dimension, 0, training.dimension_count - 1)
        is_large = training.exemplars > _compute_training_midpoint(training)
        category_frequencies = np.eye(training.category_count)[training.categories] * training.frequencies[:, None]
        counts_above: Array = is_large.T @ category_frequencies
        counts_below: Array = ~is_large.T @ category_frequencies
        return int(np.argmax(counts_above.max(axis=1) + counts_below.max(axis=1)))

    def run(self, training: Training, *, trajectories: bool = False) -> ATRIUMRun:
        """Simulate a training as `Learner.run` does, and return the final modules and gates too."""
        network = self._configure_network(training)
        simulator = self._create_simulator(training, network)
        rule_weight_count = 2 * training.category_count
        trace_size = training.dimension_count + 1 if trajectories else 0  # the attention, and then the gate
        final_size = network.final_size + rule_weight_count
        population, trace, final_state = self._simulate_with_state(training, simulator, trace_size, final_size)
        attention, weights = network.unpack_state(final_state)
        return ATRIUMRun(
            population,
            nodes=network.nodes,
            attention=attention,
            weights=weights[:, :-1],
            attention_trajectory=trace[:, :, :-1] if trajectories else None,
            gate_weights=weights[:, -1],
            rule_weights=final_state[:, -rule_weight_count:].reshape(len(final_state), -1, 2),
            gate_trajectory=trace[:, :, -1] if trajectories else None,
        )

    def _configure_network(self, training: Training) -> Network:
        """Return the exemplar module, whose last output is the gate's input."""
        return self._create_network(training, default_attention=1.0, absent=self.absent, extra_output_count=1)

    def _create_simulator(self, training: Training, network: Network | None = None) -> KernelSimulator:
        network = network or self._configure_network(training)
        arguments = network.arguments
        dimension = self.select_rule_dimension(training)

        def get_search_ranges() -> dict[str, Range]:
            low, high = (limit[dimension] for limit in training.extent)
            width = training.ranges[dimension]
            return {
                "sensitivity": sensitivity_range(training, self.geometry, arguments.initial_attention),
                "rule_gain": Range(0, 500 / width, (2 / width, 30 / width)),
                "boundary": Range(low, low + width, (low, high), "linear"),
            }

        return KernelSimulator(
            create_kernel=lambda simulation: kernels.ATRIUM(simulation, arguments, dimension),
            get_columns=_get_kernel_columns,
            trial_nanoseconds=network.trial_nanoseconds + 12,
            ranges=get_search_ranges,
            resolution=ParameterResolution(defaults={"boundary": _compute_training_midpoint(training)[dimension]}),
            lane_count=arguments.lane_count,
        )


def _get_kernel_columns(values: Values) -> list[Array]:
    # The source halves c in the activation but not in the attention step, so that step is twice the gradient.
    converted = {"sensitivity": values["sensitivity"] / 2, "attention_rate": 2 * values["attention_rate"]}
    return [converted.get(name, values[name]) for name in KERNEL_ORDER]


def _compute_training_midpoint(training: Training) -> Array:
    """Return the middle of the training items' range on each dimension."""
    return np.asarray((training.exemplars.min(axis=0) + training.exemplars.max(axis=0)) / 2)

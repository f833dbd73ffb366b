"""ALCOVE: an exemplar network that learns its attention."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from catmodels._core import kernels
from catmodels.models.compiled_learner import KernelSimulator
from catmodels.models.exemplar_network import ATTENTION_RULES, AttentionRule, ExemplarNetwork, Network, NetworkRun
from catmodels.models.predictor import ParameterResolution, Predictor
from catmodels.models.reparameterization import Reparameterization
from catmodels.parameters import Range, Setting, parameter
from catmodels.similarity import sensitivity_range
from catmodels.training import Training
from catmodels.validation import Array, check_choice

KERNEL_ORDER = ("sensitivity", "learning_rate", "attention_rate", "phi", "background_noise")


@dataclass(frozen=True, kw_only=True)
class ALCOVE(ExemplarNetwork):
    """ALCOVE (Kruschke, 1992): an exemplar network that learns its attention.

    With d_j as the attention-weighted distance from the stimulus to node j::

        a_j = exp(-c d_j^p)      o_k = sum_j W_kj a_j      P(k) = exp(phi o_k) / sum_l exp(phi o_l)

    The weights W and the attention learn by gradient descent on the squared error of the outputs, and attention is
    clipped at 0. The target is 1 for the correct category, and `absent` for the others.

    Setting `background_noise` b gives the variant of Nosofsky et al. (1994), in which P(k) is proportional to
    max(o_k, 0) + b.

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
        The attention before the first trial. The default is 1 / dimension_count on each dimension.
    humble : bool, default True
        Whether the teacher is humble, so that an output beyond its target is not an error.
    background_noise : float or Free, optional
        The background noise, which replaces phi (b). Fixed at 0 by default; if freed, it is searched from 0.0001 to 10.
    attention_rule : {"free", "rescaled", "centred"}, optional
        With "rescaled", attention is divided by its sum after each step. With "centred", the mean is also subtracted
        from each step. The default is "free", which does neither, or "centred" with `background_noise`.
    absent : float, optional
        The target for the incorrect categories. The default is -1, or 0 with `background_noise`.
    initial_weights : array_like of shape (category_count, node_count), optional
        The weights before the first trial. The default is 0.

    References
    ----------
    Kruschke, J. K. (1992). ALCOVE: An exemplar-based connectionist model of category learning. Psychological Review,
    99, 22-44.

    Nosofsky, R. M., Gluck, M. A., Palmeri, T. J., McKinley, S. C., & Glauthier, P. (1994). Comparing models of
    rule-based classification learning: A replication and extension of Shepard, Hovland, and Jenkins (1961). Memory &
    Cognition, 22, 352-369.

    Examples
    --------
    >>> model = ALCOVE(sensitivity=2, phi=2, learning_rate=0.3, attention_rate=0.2)
    >>> model.learn([[0], [1]], [0, 1], orders=[[0, 1, 0]]).probabilities[0, :, 0].round(3)
    array([0.5  , 0.58 , 0.707])
    """

    source = "an exemplar network that learns its attention (Kruschke, 1992)"

    background_noise: Setting = parameter(
        "b", "the background noise, which replaces phi", Range(1e-4, 10, (0.003, 0.3)), default=0, legal=(0, 1e100)
    )
    attention_rule: AttentionRule | None = None
    absent: float | None = None
    initial_weights: ArrayLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("attention_rule", self.attention_rule, *ATTENTION_RULES, None)

    def run(self, training: Training, *, trajectories: bool = False) -> NetworkRun:
        """Simulate a training as `Learner.run` does, and return the final networks too."""
        network = self._configure_network(training)
        simulator = self._create_simulator(training, network)
        trace_size = training.dimension_count if trajectories else 0
        population, trace, final_state = self._simulate_with_state(training, simulator, trace_size, network.final_size)
        attention, weights = network.unpack_state(final_state)
        return NetworkRun(population, network.nodes, attention, weights, trace if trajectories else None)

    def create_reparameterization(self, predictor: Predictor) -> Reparameterization:
        if predictor.search.is_stochastic or not isinstance(predictor.design, Training):
            return Reparameterization(predictor)
        return _RecencyStarts(predictor, len(self._get_nodes(predictor.design)))

    def _configure_network(self, training: Training) -> Network:
        default_absent = 0 if self.background_noise else -1
        return self._create_network(
            training,
            default_attention=1 / training.dimension_count,
            absent=default_absent if self.absent is None else self.absent,
            attention_rule=self.attention_rule or ("centred" if self.background_noise else "free"),
            initial_weights=self.initial_weights,
        )

    def _create_simulator(self, training: Training, network: Network | None = None) -> KernelSimulator:
        network = network or self._configure_network(training)
        arguments = network.arguments
        has_background_noise = bool(self.background_noise)
        return KernelSimulator(
            create_kernel=lambda simulation: kernels.ALCOVE(simulation, arguments, has_background_noise),
            get_columns=lambda values: [values[name] for name in KERNEL_ORDER],
            trial_nanoseconds=network.trial_nanoseconds,
            ranges=lambda: {"sensitivity": sensitivity_range(training, self.geometry, arguments.initial_attention)},
            resolution=ParameterResolution(unused={"phi": 1} if has_background_noise else {}),
            lane_count=arguments.lane_count,
            is_chaotic=True,
        )


class _RecencyStarts(Reparameterization):
    """The free parameters, with every eighth start where the network repeats the last feedback.

    With a sensitivity of 0 every node is fully active, and the weights become unstable at a learning rate of
    2 / node_count. Near that rate the outputs are large and follow the last label, which describes a participant who
    does the same. The region is too narrow for other starts to find.
    """

    def __init__(self, predictor: Predictor, node_count: int) -> None:
        super().__init__(predictor)
        self._node_count = node_count

    def generate_starts(self, count: int, seed: int, round_index: int) -> Array:
        points, space = super().generate_starts(count, seed, round_index), self.space
        if not {"sensitivity", "learning_rate", "phi"} <= space.slots.keys():
            return points
        values, rng = space.to_values(points[7::8]), np.random.default_rng([seed, round_index, count])
        values[:, space.slots["learning_rate"]] = rng.uniform(1.5, 3, len(values)) / self._node_count
        values[:, space.slots["phi"]] = 10 ** rng.uniform(-2.5, -0.5, len(values))
        for name in space.slots.keys() & {"sensitivity", "attention_rate"}:
            values[:, space.slots[name]] = 0
        points[7::8] = space.to_coordinates(np.clip(values, space.lower_bounds, space.upper_bounds))
        return points

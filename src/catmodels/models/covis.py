"""COVIS: a rule system and a procedural system that compete to respond."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from catmodels._core import kernels
from catmodels.exceptions import InputError
from catmodels.models.base import ModelCapabilities
from catmodels.models.compiled_learner import CompiledLearner, KernelSimulator
from catmodels.models.exemplar_network import validate_receptive_fields
from catmodels.models.learner import Run
from catmodels.models.predictor import ParameterResolution
from catmodels.parameters import Range, Setting, parameter
from catmodels.training import Training
from catmodels.validation import (
    Array,
    Indices,
    check_choice,
    check_length,
    validate_indices,
    validate_nonnegative,
    validate_points,
    validate_range,
)

GRID_SIZE = 12  # sensory units along each of two dimensions, if the stimuli are too many to have one each
MAX_DEFAULT_UNIT_COUNT = GRID_SIZE**2
KERNEL_ORDER = (
    "rule_noise",
    "salience_gain",
    "salience_loss",
    "perseveration",
    "selection",
    "determinism",
    "unit_width",
    "striatal_noise",
    "strengthening",
    "weakening",
    "decay",
    "baseline",
    "nmda",
    "ampa",
    "largest_weight",
    "trust",
    "trust_gain",
    "trust_loss",
    "lapse",
)
TRAJECTORY_NAMES = (
    "response",
    "explicit_response",
    "procedural_response",
    "used_procedural",
    "striatum_a",
    "striatum_b",
    "dopamine",
    "predicted_reward",
    "trust",
    "rule",
)


def _declare_published_parameter(
    symbol: str, meaning: str, default: float, max_searched: float = 1, max_legal: float = 1, **options: Any
) -> Any:
    """Declare a parameter with a published, positive `default`. A search starts within a factor of 5 of that."""
    search = Range(0, max_searched, (default / 5, min(5 * default, max_searched)))
    return parameter(symbol, meaning, search, default=default, legal=(0, max_legal), **options)


@dataclass(frozen=True, eq=False)
class COVISRun(Run):
    """Simulated learners, with the final state of both systems.

    Attributes
    ----------
    trust : ndarray of shape (learner_count,)
        The trust in the explicit system.
    salience : ndarray of shape (learner_count, rule_count)
        The salience of each rule.
    weights : ndarray of shape (learner_count, unit_count, 2)
        The weights from the sensory units to the striatal units.
    trajectories : mapping or None
        If trajectories were requested, an array of shape (learner_count, trial_count) for each of `TRAJECTORY_NAMES`.
    """

    trust: Array
    salience: Array
    weights: Array
    trajectories: Mapping[str, Array] | None


@dataclass(frozen=True, kw_only=True)
class COVIS(CompiledLearner):
    """COVIS in the form of Ashby, Paul & Maddox (2011), for two categories.

    The explicit system keeps a one-dimension rule until it makes an error, and then samples another by salience. The
    procedural system has sensory units, whose weights to two striatal units change with dopamine::

        I = exp(-distance^2 / unit_width)
        the rule responds if trust * its confidence > (1 - trust) * the procedural system's confidence

    The parameters default to the published values. The equations and those values follow a public implementation of the
    chapter, and not the chapter itself.

    Parameters
    ----------
    lapse : float or Free, optional
        The probability of giving the opposite of the intended response (derr). Fixed at 0 by default, but free in a
        likelihood fit, from 0.001 to 0.5.
    pooled : bool, default False
        Whether the population is the mean over the learners, so that memory use does not grow with their number.
    rule_noise : float or Free, optional
        The SD of a rule's criterial noise (sigma_E). Fixed at 0 by default; if freed, it is searched from 0 to 20 times
        the rules' mean largest distance.
    salience_gain : float or Free, optional
        The increase in a rule's salience after a correct response (delta_C). Fixed at 0.0025 by default; if freed, it
        is searched from 0 to 1.
    salience_loss : float or Free, optional
        The decrease in a rule's salience after an error (delta_E). Fixed at 0.02 by default; if freed, it is searched
        from 0 to 1.
    perseveration : float or Free, optional
        The salience added to the current rule in rule selection (gamma). Fixed at 1 by default, but free in a
        likelihood fit, from 0 to 100.
    selection : float or Free, optional
        The mean of the Poisson salience added to a random rule (lambda). Fixed at 5 by default, but free in a
        likelihood fit, from 0 to 50.
    determinism : float or Free, optional
        The exponent of salience in rule selection (a). Fixed at 1 by default; if freed, it is searched from 0 to 10.
    unit_width : float or Free, optional
        The squared width of a sensory unit (alpha). Fixed at a value that suits the spacing of the units by default; if
        freed, it is searched from 0.01 to 10000 times that value.
    striatal_noise : float or Free, optional
        The SD of a striatal unit's noise (sigma_P). Fixed at 0.0125 by default; if freed, it is searched from 0 to 1.
    strengthening : float or Free, optional
        The rate at which weights increase when dopamine is above baseline (alpha_w). Fixed at 0.65 by default; if
        freed, it is searched from 0 to 1.
    weakening : float or Free, optional
        The rate at which weights decrease when dopamine is below baseline (beta_w). Fixed at 0.19 by default; if freed,
        it is searched from 0 to 1.
    decay : float or Free, optional
        The rate at which weights decrease when activation is below the NMDA threshold (gamma_w). Fixed at 0.02 by
        default; if freed, it is searched from 0 to 1.
    baseline : float or Free, optional
        The baseline dopamine level (D_base). Fixed at 0.2 by default; if freed, it is searched from 0 to 1.
    nmda : float or Free, optional
        The NMDA threshold (theta_NMDA). Fixed at 0.0022 by default; if freed, it is searched from 0 to 1.
    ampa : float or Free, optional
        The AMPA threshold (theta_AMPA). Fixed at 0.01 by default; if freed, it is searched from 0 to 1.
    largest_weight : float or Free, optional
        The upper limit of a weight (w_max). Fixed at 1 by default; if freed, it is searched from 0 to 10.
    trust : float or Free, optional
        The initial trust in the explicit system (theta). Fixed at 0.99 by default; if freed, it is searched from 0 to
        1.
    trust_gain : float or Free, optional
        The rate at which trust increases when the rule is correct (delta_OC). Fixed at 0.01 by default; if freed, it is
        searched from 0 to 1.
    trust_loss : float or Free, optional
        The rate at which trust decreases when the rule is incorrect (delta_OE). Fixed at 0.04 by default; if freed, it
        is searched from 0 to 1.
    rules : array_like of shape (rule_count, 4), optional
        Each row has a dimension, a criterion, a polarity (1 if high values indicate the second category, and otherwise
        -1), and the largest distance from the criterion. By default each dimension has one rule, at its midpoint, with
        the more accurate polarity.
    units : array_like of shape (unit_count, dimension_count), optional
        The sensory units. The default is the distinct training stimuli. If those are more than 144, it is a grid with
        12 units a side or, in three or more dimensions, 144 of the stimuli.
    initial_salience : array_like of shape (rule_count,), optional
        Each rule's salience before the first trial. The default is 1 / rule_count.
    initial_weights : array_like of shape (unit_count, 2), optional
        The weights before the first trial. By default they are uniform random numbers from 0.001 to 0.0035.
    rule_sequence : array_like of shape (trial_count,), optional
        The rule on each trial, as a row of `rules`. By default the rules are sampled.
    feedback : {"own", "overall"}, default "own"
        Whether each system learns from the accuracy of its own response, or from that of the response that was given.

    References
    ----------
    Ashby, F. G., Paul, E. J., & Maddox, W. T. (2011). COVIS. In Formal Approaches in Categorization.

    Examples
    --------
    >>> COVIS().learn([[0], [1]], [0, 1], orders=[[0, 1, 1]]).probabilities[0, :, 0]
    array([1., 0., 0.])
    """

    source = "competing verbal and implicit systems (Ashby, Paul & Maddox, 2011)"
    capabilities = ModelCapabilities(
        training_data="trial_sequence",
        max_category_count=2,
        requires_common_units=True,
        derives_structure_from_labels=True,
    )

    rule_noise: Setting = parameter("sigma_E", "the SD of a rule's criterial noise", default=0, legal=(0, 1e50))
    salience_gain: Setting = _declare_published_parameter(
        "delta_C", "the increase in a rule's salience after a correct response", 0.0025
    )
    salience_loss: Setting = _declare_published_parameter(
        "delta_E", "the decrease in a rule's salience after an error", 0.02
    )
    perseveration: Setting = _declare_published_parameter(
        "gamma",
        "the salience added to the current rule in rule selection",
        1,
        max_searched=100,
        max_legal=1e6,
        free_when="likelihood",
    )
    selection: Setting = _declare_published_parameter(
        "lambda",
        "the mean of the Poisson salience added to a random rule",
        5,
        max_searched=50,
        max_legal=500,
        free_when="likelihood",
    )
    determinism: Setting = _declare_published_parameter(
        "a", "the exponent of salience in rule selection", 1, max_searched=10, max_legal=20
    )
    unit_width: Setting = parameter("alpha", "the squared width of a sensory unit", legal=(1e-200, 1e200), derived=True)
    striatal_noise: Setting = _declare_published_parameter(
        "sigma_P", "the SD of a striatal unit's noise", 0.0125, max_legal=1e6
    )
    strengthening: Setting = _declare_published_parameter(
        "alpha_w", "the rate at which weights increase when dopamine is above baseline", 0.65, max_legal=100
    )
    weakening: Setting = _declare_published_parameter(
        "beta_w", "the rate at which weights decrease when dopamine is below baseline", 0.19, max_legal=100
    )
    decay: Setting = _declare_published_parameter(
        "gamma_w", "the rate at which weights decrease when activation is below the NMDA threshold", 0.02, max_legal=100
    )
    baseline: Setting = _declare_published_parameter("D_base", "the baseline dopamine level", 0.2)
    nmda: Setting = _declare_published_parameter("theta_NMDA", "the NMDA threshold", 0.0022)
    ampa: Setting = _declare_published_parameter("theta_AMPA", "the AMPA threshold", 0.01)
    largest_weight: Setting = _declare_published_parameter(
        "w_max", "the upper limit of a weight", 1, max_searched=10, max_legal=1e6
    )
    trust: Setting = _declare_published_parameter("theta", "the initial trust in the explicit system", 0.99)
    trust_gain: Setting = _declare_published_parameter(
        "delta_OC", "the rate at which trust increases when the rule is correct", 0.01
    )
    trust_loss: Setting = _declare_published_parameter(
        "delta_OE", "the rate at which trust decreases when the rule is incorrect", 0.04
    )
    lapse: Setting = parameter(
        "derr",
        "the probability of giving the opposite of the intended response",
        Range(0.001, 0.5, (0.001, 0.5), "linear"),
        legal=(0, 1),
        default=0,
        free_when="likelihood",
        sort_key=3,
    )
    rules: ArrayLike | None = None
    units: ArrayLike | None = None
    initial_salience: ArrayLike | None = None
    initial_weights: ArrayLike | None = None
    rule_sequence: ArrayLike | None = None
    feedback: Literal["own", "overall"] = "own"

    def run(self, training: Training, *, trajectories: bool = False) -> COVISRun:
        """Simulate a training as `Learner.run` does, and return the final state of both systems too."""
        simulator = self._create_simulator(training)
        rule_count = len(self._get_rules(training))
        unit_count = len(self._get_sensory_units(training)[0])
        trace_size = len(TRAJECTORY_NAMES) if trajectories else 0
        final_size = 1 + rule_count + 2 * unit_count
        population, trace, final_state = self._simulate_with_state(training, simulator, trace_size, final_size)
        return COVISRun(
            population,
            trust=final_state[:, 0],
            salience=final_state[:, 1 : 1 + rule_count],
            weights=final_state[:, 1 + rule_count :].reshape(len(final_state), unit_count, 2),
            trajectories=dict(zip(TRAJECTORY_NAMES, np.moveaxis(trace, 2, 0), strict=True)) if trajectories else None,
        )

    def _create_simulator(self, training: Training) -> KernelSimulator:
        check_choice("feedback", self.feedback, "own", "overall")
        rules = self._get_rules(training)
        units, unit_width = self._get_sensory_units(training)
        _, criteria, polarities, max_distances = rules.T
        dimensions = validate_indices("a rule's dimension", rules[:, 0], training.dimension_count, "dimension")
        evidence: Array = (training.stimuli[:, dimensions] - criteria) * polarities  # for the second category, by rule
        arguments = (
            np.ascontiguousarray(evidence),
            np.ascontiguousarray(max_distances),
            np.ascontiguousarray(self._get_initial_salience(len(rules))),
            np.ascontiguousarray(units),
            np.ascontiguousarray(self._get_initial_weights(len(units))),
            np.ascontiguousarray(self._get_rule_sequence(len(rules), training.trial_count)),
            self.feedback == "own",
        )

        def get_search_ranges() -> dict[str, Range]:
            distance = max_distances.mean()
            return {
                "rule_noise": Range(0, 20 * distance, (distance / 20, 2 * distance)),
                "unit_width": Range(unit_width / 100, 1e4 * unit_width, (unit_width, 100 * unit_width)),
            }

        return KernelSimulator(
            create_kernel=lambda simulation: kernels.COVIS(simulation, arguments),
            get_columns=lambda values: [values[name] for name in KERNEL_ORDER],
            trial_nanoseconds=15 + len(units),
            ranges=get_search_ranges,
            resolution=ParameterResolution(defaults={"unit_width": unit_width}),
            is_stochastic=True,
            is_chaotic=True,
        )

    def _get_rules(self, training: Training) -> Array:
        """Return `rules`, or else a rule at the midpoint of each dimension, with the more accurate polarity."""
        if self.rules is not None:
            rules = validate_points("rules", self.rules)
            if rules.shape[1] != 4 or not len(rules) or (np.abs(rules[:, 2]) != 1).any() or (rules[:, 3] <= 0).any():
                raise InputError(
                    "rules must each be a dimension, a criterion, a polarity of 1 or -1, and a distance above 0."
                )
            return rules
        low, high = training.exemplars.min(axis=0), training.exemplars.max(axis=0)
        midpoint = (low + high) / 2
        signed_frequencies = training.frequencies * (2 * training.categories - 1)
        polarities = np.where(signed_frequencies @ np.sign(training.exemplars - midpoint) < 0, -1, 1)
        max_distances = np.where(high > low, high - low, 1) / 2
        return np.column_stack([np.arange(training.dimension_count), midpoint, polarities, max_distances])

    def _get_sensory_units(self, training: Training) -> tuple[Array, float]:
        """Return the units, and a default `unit_width` in proportion to the squared distance between neighbors."""
        units = np.unique(training.exemplars[training.members], axis=0)
        relative_width = 0.01  # only the unit at the stimulus is active
        if self.units is not None:
            units = validate_receptive_fields("units", self.units, training.dimension_count)
        elif len(units) > MAX_DEFAULT_UNIT_COUNT:
            relative_width = 0.35  # neighboring units overlap
            if training.dimension_count <= 2:
                axes = np.linspace(units.min(axis=0), units.max(axis=0), GRID_SIZE).T
                units = np.array(list(product(*axes)))
            else:
                units = units[np.linspace(0, len(units) - 1, MAX_DEFAULT_UNIT_COUNT).astype(int)]
        squared_distances: Array = ((units[:MAX_DEFAULT_UNIT_COUNT, None] - units) ** 2).sum(axis=2)
        # A unit is not its own nearest neighbor.
        squared_distances[squared_distances == 0] = max(squared_distances.max(), 1e-100)
        return units, relative_width * float(np.median(squared_distances.min(axis=1)))

    def _get_initial_salience(self, rule_count: int) -> Array:
        if self.initial_salience is None:
            return np.full(rule_count, 1 / rule_count)
        salience = validate_range("initial_salience", self.initial_salience, 0, 1e6, 1)
        check_length("initial_salience", len(salience), rule_count, "rule")
        return salience

    def _get_initial_weights(self, unit_count: int) -> Array:
        """Return `initial_weights`, or else an empty array, for which the kernel samples the weights."""
        if self.initial_weights is None:
            return np.zeros((0, 2))
        weights = validate_nonnegative("initial_weights", self.initial_weights, 2)
        if weights.shape != (unit_count, 2):
            raise InputError(
                f"initial_weights must have shape {unit_count, 2}, units by categories, not {weights.shape}."
            )
        return weights

    def _get_rule_sequence(self, rule_count: int, trial_count: int) -> Indices:
        """Return `rule_sequence`, or else an empty array, for which the kernel samples the rules."""
        if self.rule_sequence is None:
            return np.zeros(0, np.intp)
        sequence = validate_indices("rule_sequence", self.rule_sequence, rule_count, "rule", 1)
        check_length("rule_sequence", len(sequence), trial_count, "trial")
        return sequence

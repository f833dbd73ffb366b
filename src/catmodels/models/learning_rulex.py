"""RULEX that learns its rule and exceptions, on continuous dimensions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from catmodels._core import kernels
from catmodels.exceptions import InputError
from catmodels.models.base import ModelCapabilities
from catmodels.models.compiled_learner import CompiledLearner, KernelSimulator
from catmodels.models.learner import Run
from catmodels.models.rules import Box, Rule
from catmodels.models.rulex import declare_criterial_noise, declare_exception_criterion, declare_exception_sensitivity
from catmodels.models.similarity_model import SimilarityModel
from catmodels.parameters import PROBABILITY, SHARES, Range, Setting, parameter
from catmodels.similarity import sensitivity_range
from catmodels.training import Training
from catmodels.validation import Array

KERNEL_ORDER = ("sensitivity", "criterion", "noise", "storage", "tolerance", "doubling", "lapse", "edge", "salience")
MAX_EXCEPTION_COUNT = 16  # the kernel's limit for one learner
FINAL_SIZE = 5 + MAX_EXCEPTION_COUNT  # the values that `_decode_rule` reads


@dataclass(frozen=True, eq=False)
class LearningRULEXRun(Run):
    """Simulated learners, with their final rules and exceptions."""

    final_state: Array  # (learner_count, FINAL_SIZE), as the kernel writes it

    @cached_property
    def rules(self) -> list[Rule | None]:
        """Each learner's final rule, or None if it has none. Exceptions are rows of the training's stimuli."""
        return [_decode_rule(row) for row in self.final_state.tolist()]


def _decode_rule(final_state: list[float]) -> Rule | None:
    dimension, low, high, category, exception_count, *exception_rows = final_state
    if dimension < 0:
        return None
    exceptions = sorted(map(int, exception_rows[: int(exception_count)]))
    return Rule([Box(int(category), {int(dimension): (low, high)})], 1 - int(category), exceptions)


@dataclass(frozen=True, kw_only=True)
class LearningRULEX(SimilarityModel, CompiledLearner):
    """This project's proposal for the learning model that Nosofsky & Palmeri (1998) call for, for two categories.

    A learner samples a dimension by `salience`, one criterion or with probability `doubling` two, and the polarity that
    classifies the current trial correctly. Criteria lie midway between adjacent training values, and the middle one is
    sampled exp(-edge) times as often as an outermost one. When the rule misclassifies an item that is not one of its m
    exceptions, the learner discards the rule and the exceptions, and samples again, with the probability::

        1 / (1 + exp(2 (tolerance - m)))

    Otherwise it stores the item with probability `storage`, up to 16 exceptions. Responses follow RULEX's equation for
    the current rule and exceptions. The distribution of rules is therefore predicted, and not fitted.

    Parameters
    ----------
    lapse : float or Free, optional
        The probability of guessing (g). Free by default, from 0.002 to 1.
    pooled : bool, default False
        Whether the population is the mean over the learners, so that memory use does not grow with their number.
    sensitivity : float or Free, optional
        The rate at which similarity to an exception decreases with distance (kappa). Free by default, from 0 to the
        value that gives nearest-neighbor responding.
    metric : {"cityblock", "euclidean"} or float, default "cityblock"
        The distance's exponent r: 1, 2, or a number from 1 to 4.
    gradient : {"exponential", "gaussian"}, default "exponential"
        The similarity function's exponent p: 1 or 2.
    criterion : float or Free, optional
        The summed similarity at which the exceptions and the rule have equal weight (nu). Free by default, from 0.0001
        to 100.
    noise : float or Free, optional
        The standard deviation of criterial noise (sigma). Free by default, from 0 to 3 times the largest range of a
        dimension.
    salience : float, array_like or Free, optional
        The probability of sampling each dimension (z). Free by default, over weights that sum to 1.
    storage : float or Free, optional
        The probability of storing a misclassified item (s). Free by default, from 0 to 1.
    tolerance : float or Free, optional
        The number of exceptions at which an error discards the rule with probability 0.5 (m0). Free by default, from -2
        to 12.
    doubling : float or Free, optional
        The probability that a new rule has two criteria (d). Free by default, from 0 to 1.
    edge : float or Free, optional
        The preference for criteria near the ends of a dimension (e). Free by default, from 0 to 10.

    References
    ----------
    Nosofsky, R. M., & Palmeri, T. J. (1998). A rule-plus-exception model for classifying objects in
    continuous-dimension spaces. Psychonomic Bulletin & Review, 5, 345-369.

    Examples
    --------
    >>> from catmodels import Blocks, Training
    >>> search = {"salience": 1, "storage": 0, "tolerance": 0, "doubling": 0.5, "edge": 0}
    >>> model = LearningRULEX(**search, sensitivity=9, criterion=0.1, noise=0, lapse=0)
    >>> model.run(Training([[1], [2], [3]], [0, 1, 0], [Blocks(200)], learners=1)).rules[0].boxes
    [Box(category=1, sides={0: (1.5, 2.5)})]
    """

    source = "a trial-by-trial search for a rule and its exceptions (this project's proposal)"
    capabilities = ModelCapabilities(training_data="trial_sequence", max_category_count=2, requires_common_units=True)

    sensitivity: Setting = declare_exception_sensitivity()
    criterion: Setting = declare_exception_criterion(Range(1e-4, 100, (0.02, 1)))
    noise: Setting = declare_criterial_noise()
    salience: Setting = parameter(
        "z", "the probability of sampling each dimension", SHARES, per="dimension", relative=True
    )
    storage: Setting = parameter("s", "the probability of storing a misclassified item", PROBABILITY, legal=(0, 1))
    tolerance: Setting = parameter(
        "m0",
        "the number of exceptions at which an error discards the rule with probability 0.5",
        Range(-2, 12, (0, 3), "linear"),
        legal=(-100, 100),
    )
    doubling: Setting = parameter("d", "the probability that a new rule has two criteria", PROBABILITY, legal=(0, 1))
    edge: Setting = parameter(
        "e", "the preference for criteria near the ends of a dimension", Range(0, 10, (0, 4), "linear"), legal=(0, 100)
    )
    lapse: Setting = parameter(
        "g", "the probability of guessing", Range(0.002, 1, (0.002, 0.3), "linear"), legal=(0, 1), sort_key=3
    )

    def run(self, training: Training, *, trajectories: bool = False) -> LearningRULEXRun:
        """Simulate a training as `Learner.run` does, and return the final rules too."""
        self._check_no_trajectories(trajectories)
        simulator = self._create_simulator(training)
        population, _, final_state = self._simulate_with_state(training, simulator, 0, FINAL_SIZE)
        return LearningRULEXRun(population, final_state)

    def _create_simulator(self, training: Training) -> KernelSimulator:
        levels = [np.unique(column) for column in training.exemplars[training.members].T]
        criteria = np.concatenate([(values[:-1] + values[1:]) / 2 for values in levels])
        if not len(criteria):
            raise InputError("exemplars must differ on some dimension for there to be a rule.")
        criterion_counts = [len(values) - 1 for values in levels]
        offsets = np.cumsum([0, *criterion_counts], dtype=np.intp)
        # From 0 for an outermost criterion to 1 for the middle one.
        centralities = np.concatenate([1 - np.abs(np.linspace(-1, 1, count)) for count in criterion_counts])
        arguments = (criteria, offsets, centralities, *self.geometry)

        def get_search_ranges() -> dict[str, Range]:
            widths = training.ranges
            return {
                "sensitivity": sensitivity_range(training, self.geometry, np.ones(training.dimension_count)),
                "noise": Range(0, 3 * widths.max(), (widths.min() / 50, widths.max() / 4)),
            }

        return KernelSimulator(
            create_kernel=lambda simulation: kernels.LearningRULEX(simulation, *arguments),
            get_columns=lambda values: [values[name] for name in KERNEL_ORDER],
            trial_nanoseconds=10,
            ranges=get_search_ranges,
            is_stochastic=True,
            is_chaotic=True,
        )

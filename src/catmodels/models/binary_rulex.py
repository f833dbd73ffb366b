"""RULEX for binary features: a learner that tests rules, and then stores exceptions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from catmodels._core import kernels
from catmodels.exceptions import InputError
from catmodels.models.base import ModelCapabilities
from catmodels.models.compiled_learner import CompiledLearner, KernelSimulator
from catmodels.models.learner import Run
from catmodels.models.predictor import ParameterResolution
from catmodels.parameters import Range, Setting, parameter
from catmodels.training import Training
from catmodels.validation import Array

MAX_DIMENSIONS = 52  # the kernel returns a pattern's bits in a float64
KERNEL_ORDER = (
    "storage",
    "criterion",
    "criterion_spread",
    "pair_criterion",
    "lax_criterion",
    "lax_window",
    "window",
    "pair_window",
    "branching",
    "capacity",
    "lapse",
)
WINDOW_NAMES = ("lax_window", "window", "pair_window")

# A learner's final state is a header, and then a dimension mask, value bits and a category for each exception. The
# header has the rule's kind (0 for none), its two dimensions, P(A) in its four cells, and the number of exceptions.
HEADER_SIZE = 8
EXCEPTION_SIZE = 3
INITIAL_EXCEPTION_CAPACITY = 24  # a simulation is repeated if a learner ends with more exceptions

type Pattern = tuple[float | None, ...]  # a value for each dimension, or None for a dimension that matches any value


def _declare_proportion(symbol: str, meaning: str, low: float = 0, high: float = 1, **options: Any) -> Any:
    """Declare a parameter from 0 to 1 that is searched from `low` to `high`."""
    return parameter(symbol, meaning, Range(low, high, (low, high), "linear"), legal=(0, 1), **options)


class Strategy(NamedTuple):
    """One learner's final rule and exceptions.

    Attributes
    ----------
    dimensions : tuple of int
        The dimensions that the rule tests. It is empty if there is no rule.
    rule : dict
        By pattern, the rule's category. A pattern has a value for each dimension, or None where any value matches. The
        patterns on which the rule guesses are omitted.
    exceptions : list of tuple
        The pattern and category of each exception.
    """

    dimensions: tuple[int, ...]
    rule: dict[Pattern, int]
    exceptions: list[tuple[Pattern, int]]


@dataclass(frozen=True, eq=False)
class BinaryRULEXRun(Run):
    """Simulated learners, with their final rules and exceptions."""

    levels: Array  # (2, dimension_count): each dimension's lower and higher value
    final_state: Array  # a row for each learner, as the kernel writes it

    @cached_property
    def strategies(self) -> list[Strategy]:
        """Each learner's final rule and exceptions."""
        return [self._decode_strategy(row) for row in self.final_state.tolist()]

    def _decode_strategy(self, final_state: list[float]) -> Strategy:
        rule_kind, first, second = map(int, final_state[:3])
        rule_mask = 1 << first | 1 << second
        rule = {
            self._decode_pattern(rule_mask, (cell >> 1) << first | (cell & 1) << second): int(probability_a == 0)
            for cell, probability_a in enumerate(final_state[3:7])
            if probability_a != 0.5
        }
        exception_count = int(final_state[HEADER_SIZE - 1])
        records = np.array(final_state[HEADER_SIZE:][: EXCEPTION_SIZE * exception_count], np.int64)
        exceptions = [
            (self._decode_pattern(mask, bits), category)
            for mask, bits, category in records.reshape(-1, EXCEPTION_SIZE).tolist()
        ]
        return Strategy(tuple(sorted({first, second})) if rule_kind else (), rule, exceptions)

    def _decode_pattern(self, mask: int, bits: int) -> Pattern:
        return tuple(
            levels[bits >> dimension & 1] if mask >> dimension & 1 else None
            for dimension, levels in enumerate(self.levels.T.tolist())
        )


@dataclass(frozen=True, kw_only=True)
class BinaryRULEX(CompiledLearner):
    """RULEX for two categories and binary features, after Nosofsky, Palmeri & McKinley (1994).

    This is a reconstruction from secondary descriptions of the model, so fitted values are not comparable with
    published ones.

    A learner tests each dimension as a perfect rule, then as an imperfect rule, and then each pair of dimensions. A
    rule that reaches its criterion within its window becomes permanent. After that, an error can store an exception.
    With m exceptions in memory, one that has k dimensions is stored with the probability::

        storage^k capacity^m

    Parameters
    ----------
    lapse : float or Free, optional
        The probability of giving the opposite of the intended response (derr). Fixed at 0 by default, but free in a
        likelihood fit, from 0.001 to 0.5.
    pooled : bool, default False
        Whether the population is the mean over the learners, so that memory use does not grow with their number.
    storage : float or Free, optional
        The probability of sampling a dimension into an exception, and of storing it (pstor). Free by default, from 0 to
        1.
    criterion : float or Free, optional
        The accuracy at which a one-dimension rule becomes permanent (scrit). Free by default, from 0.5 to 1.
    criterion_spread : float or Free, optional
        The half-width of the uniform distribution of criterion among learners (vcrit). Fixed at 0 by default; if freed,
        it is searched from 0 to 0.5.
    pair_criterion : float or Free, optional
        The accuracy at which a two-dimension rule becomes permanent (ccrit). Fixed at 1 by default; if freed, it is
        searched from 0.5 to 1.
    lax_criterion : float or Free, optional
        The accuracy below which a rule is discarded early (lcrit). Fixed at 0.55 by default; if freed, it is searched
        from 0.5 to 1.
    lax_window : float or Free, optional
        The number of trials before a rule can be discarded early (lwind). Fixed at the number of training items by
        default; if freed, it is searched from 1 to 8 times that number.
    window : float or Free, optional
        The number of trials on which a one-dimension rule is tested (uwind). Fixed at the number of training items by
        default; if freed, it is searched from 1 to 8 times that number.
    pair_window : float or Free, optional
        The number of trials on which a two-dimension rule is tested (cwind). Fixed at the number of training items by
        default; if freed, it is searched from 1 to 8 times that number.
    branching : float or Free, optional
        The probability of testing imperfect rules before pairs (branch). Fixed at 1 by default; if freed, it is
        searched from 0 to 1.
    capacity : float or Free, optional
        The factor on the storage probability for each exception in memory (capac). Fixed at 1 by default; if freed, it
        is searched from 0 to 1.

    References
    ----------
    Nosofsky, R. M., Palmeri, T. J., & McKinley, S. C. (1994). Rule-plus-exception model of classification learning.
    Psychological Review, 101, 53-79.

    Examples
    --------
    >>> from catmodels import Blocks, Training
    >>> training = Training([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1], [Blocks(10)], learners=1)
    >>> BinaryRULEX(storage=0.5, criterion=0.8).run(training).strategies
    [Strategy(dimensions=(0,), rule={(0.0, None): 0, (1.0, None): 1}, exceptions=[])]
    """

    source = "a reconstruction of RULEX for binary features (Nosofsky, Palmeri & McKinley, 1994)"
    capabilities = ModelCapabilities(
        training_data="trial_sequence", max_category_count=2, requires_binary_features=True
    )

    storage: Setting = _declare_proportion(
        "pstor", "the probability of sampling a dimension into an exception, and of storing it"
    )
    criterion: Setting = _declare_proportion(
        "scrit", "the accuracy at which a one-dimension rule becomes permanent", low=0.5
    )
    criterion_spread: Setting = _declare_proportion(
        "vcrit", "the half-width of the uniform distribution of criterion among learners", high=0.5, default=0
    )
    pair_criterion: Setting = _declare_proportion(
        "ccrit", "the accuracy at which a two-dimension rule becomes permanent", low=0.5, default=1
    )
    lax_criterion: Setting = _declare_proportion(
        "lcrit", "the accuracy below which a rule is discarded early", low=0.5, default=0.55
    )
    lax_window: Setting = parameter("lwind", "the number of trials before a rule can be discarded early", derived=True)
    window: Setting = parameter("uwind", "the number of trials on which a one-dimension rule is tested", derived=True)
    pair_window: Setting = parameter(
        "cwind", "the number of trials on which a two-dimension rule is tested", derived=True
    )
    branching: Setting = _declare_proportion(
        "branch", "the probability of testing imperfect rules before pairs", default=1
    )
    capacity: Setting = _declare_proportion(
        "capac", "the factor on the storage probability for each exception in memory", default=1
    )
    lapse: Setting = _declare_proportion(
        "derr",
        "the probability of giving the opposite of the intended response",
        low=0.001,
        high=0.5,
        default=0,
        free_when="likelihood",
        sort_key=3,
    )

    def run(self, training: Training, *, trajectories: bool = False) -> BinaryRULEXRun:
        """Simulate a training as `Learner.run` does, and return the final strategies too."""
        self._check_no_trajectories(trajectories)
        simulator = self._create_simulator(training)
        exception_capacity = INITIAL_EXCEPTION_CAPACITY
        while True:
            final_size = HEADER_SIZE + EXCEPTION_SIZE * exception_capacity
            population, _, final_state = self._simulate_with_state(training, simulator, 0, final_size)
            max_exception_count = int(final_state[:, HEADER_SIZE - 1].max())
            if max_exception_count <= exception_capacity:
                return BinaryRULEXRun(population, _find_binary_levels(training), final_state)
            exception_capacity = max_exception_count

    def _create_simulator(self, training: Training) -> KernelSimulator:
        is_high = training.stimuli > _find_binary_levels(training)[0]
        patterns = (is_high @ (1 << np.arange(training.dimension_count))).astype(np.uint64)
        item_count = len(np.unique(training.exemplars[training.members], axis=0))
        return KernelSimulator(
            create_kernel=lambda simulation: kernels.BinaryRULEX(simulation, patterns, training.trial_count),
            get_columns=lambda values: [values[name] for name in KERNEL_ORDER],
            trial_nanoseconds=15,
            ranges=lambda: dict.fromkeys(WINDOW_NAMES, Range(1, 8 * item_count, (1.5, 2 * item_count))),
            resolution=ParameterResolution(defaults=dict.fromkeys(WINDOW_NAMES, item_count)),
            is_stochastic=True,
            is_chaotic=True,
        )


def _find_binary_levels(training: Training) -> Array:
    """Return each dimension's two values, with shape (2, dimension_count). Raise InputError if one has more."""
    if training.dimension_count > MAX_DIMENSIONS:
        raise InputError(
            f"stimuli has {training.dimension_count} dimensions, but BinaryRULEX has a limit of {MAX_DIMENSIONS}."
        )
    levels = np.array([training.stimuli.min(axis=0), training.stimuli.max(axis=0)])
    is_binary = (training.stimuli[:, None] == levels).any(axis=1).all(axis=0)
    if not is_binary.all():
        name = training.dimension_names[np.argmin(is_binary)]
        raise InputError(
            f"stimuli has more than two values on dimension {name}, but BinaryRULEX needs binary features."
        )
    return levels

"""The experiments that simulated participants take part in. Every dimension ranges from 0 to 1."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from calibration import equations

MAX_EXCEPTION_COUNT = 2
FIVE_FOUR_PATTERNS = "0001 0101 0100 0010 1000 0011 1001 1110 1111 0110 0111 0000 1101 1010 1100 1011"


class IntervalRule(NamedTuple):
    """A rule that gives the category `inside` between `low` and `high` on one dimension, and the other elsewhere."""

    dimension: int
    low: float
    high: float
    inside: int

    def classify_points(self, points):
        values = points[..., self.dimension]
        return np.where((self.low < values) & (values < self.high), self.inside, 1 - self.inside)


@dataclass(frozen=True, eq=False)
class Design:
    """Shuffled blocks of the training items with feedback, and then shuffled blocks of the test items without."""

    name: str
    stimuli: np.ndarray  # (stimulus_count, dimension_count)
    labels: np.ndarray  # (stimulus_count,): 0, 1, or -1 for a transfer item
    training_block_count: int
    test_items: np.ndarray  # rows of `stimuli`
    test_block_count: int

    @property
    def dimension_count(self):
        return self.stimuli.shape[1]

    @property
    def dimension_names(self):
        return [f"d{index + 1}" for index in range(self.dimension_count)]

    @property
    def is_binary(self):
        return bool(np.isin(self.stimuli, (0, 1)).all())

    @cached_property
    def exemplars(self):
        return self.stimuli[self.labels >= 0]

    @cached_property
    def categories(self):
        return self.labels[self.labels >= 0]

    @cached_property
    def criteria(self):
        """For each dimension, the midpoints between adjacent values of the training items."""
        return [(levels[:-1] + levels[1:]) / 2 for levels in map(np.unique, self.exemplars.T)]

    @cached_property
    def rules(self):
        """RULEX's default rules by exhaustive search, sorted by exception count, criterion count and dimension."""
        candidates = [
            IntervalRule(dimension, low, high, inside)
            for dimension, criteria in enumerate(self.criteria)
            for low, high in combinations([*criteria, np.inf], 2)
            for inside in (0, 1)
        ]
        candidates.sort(key=lambda rule: rule.high < np.inf)
        counts = np.array([(rule.classify_points(self.exemplars) != self.categories).sum() for rule in candidates])
        max_count = max(counts.min(), MAX_EXCEPTION_COUNT)
        return [candidates[index] for index in np.argsort(counts, kind="stable") if counts[index] <= max_count]

    @cached_property
    def optimal_attention(self):
        """The attention that maximizes the accuracy on the training items of a GCM with sensitivity 4 and gamma 1."""

        def compute_error_rate(attention):
            probabilities = equations.predict_gcm(self.exemplars, self.exemplars, self.categories, 4, 1, attention)
            return probabilities[np.arange(len(self.categories)), 1 - self.categories].mean()

        start = np.full(self.dimension_count, 1 / self.dimension_count)
        constraint = {"type": "eq", "fun": lambda attention: attention.sum() - 1}
        return minimize(compute_error_rate, start, bounds=[(0, 1)] * len(start), constraints=constraint, tol=1e-15).x

    def draw_trials(self, rng):
        """Return one participant's trials, in a random order within each block."""
        training = [rng.permutation(np.flatnonzero(self.labels >= 0)) for _ in range(self.training_block_count)]
        items = np.concatenate([*training, *(rng.permutation(self.test_items) for _ in range(self.test_block_count))])
        has_feedback = np.arange(len(items)) < len(self.exemplars) * self.training_block_count
        return Trials(self, items, np.where(has_feedback, self.labels[items], -1))


class Trials(NamedTuple):
    design: Design
    items: np.ndarray  # (trial_count,): rows of the design's stimuli
    labels: np.ndarray  # (trial_count,): the feedback, or -1 for none

    @property
    def points(self):
        return self.design.stimuli[self.items]

    @property
    def is_first_presentation(self):
        return np.isin(np.arange(len(self.items)), np.unique(self.items, return_index=True)[1])


def create_five_four_design():
    """Return Medin and Schaffer's (1978) structure: 16 blocks of 9 items, and then 3 tests of all 16."""
    stimuli = np.array([list(pattern) for pattern in FIVE_FOUR_PATTERNS.split()], float)
    return Design("five-four", stimuli, np.repeat([0, 1, -1], [5, 4, 7]), 16, np.arange(16), 3)


def create_continuous_design(name, training_item_count, block_count, transfer_item_count):
    """Return two overlapping normal categories on either side of the diagonal, and uniform transfer items."""
    rng = np.random.default_rng(0)
    categories = np.arange(training_item_count) % 2
    along = rng.normal(0, 1, training_item_count)
    across = rng.normal(0.9 * categories, 0.3)
    exemplars = np.column_stack([along + across, along - across])
    exemplars = (exemplars - exemplars.min(axis=0)) / np.ptp(exemplars, axis=0)
    stimuli = np.vstack([exemplars, rng.random((transfer_item_count, 2))])
    labels = np.append(categories, [-1] * transfer_item_count)
    return Design(name, stimuli, labels, block_count, np.flatnonzero(labels < 0), 1)


DESIGNS = {
    design.name: design
    for design in (
        create_five_four_design(),
        create_continuous_design("continuous", 160, 1, 40),
        create_continuous_design("continuous-small", 20, 5, 20),  # for the models whose cost grows with the item count
    )
}

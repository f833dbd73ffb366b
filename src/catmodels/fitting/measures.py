"""Measures: the quantities that are computed from a population and compared with data.

A measure also accepts a batch of populations, and then returns one more leading axis. A fit stores its measures, so
each is an instance of a class and not a closure.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from catmodels.exceptions import InputError
from catmodels.population import Population
from catmodels.training import Training
from catmodels.validation import Array, Indices, check_choice, validate_indices, validate_integer

type Measure = Callable[[Population], Array]


@dataclass(frozen=True)
class Probabilities:
    """The measure of response probabilities, averaged over the observer types.

    Parameters
    ----------
    category : int, optional
        The index of one category, which gives shape (event_count,). The default gives (event_count, category_count).
    """

    category: int | None = None

    def __call__(self, population: Population) -> Array:
        if self.category is None:
            return population.probabilities
        validate_indices("category", self.category, population.category_count, "category")
        return population.probabilities[..., self.category]


class Profiles:
    """The measure of the probabilities of listed generalization profiles.

    Parameters
    ----------
    events : array_like of shape (event_count,)
        The indices of the events that form a profile.
    listed : sequence of str, or array_like of shape (profile_count, event_count)
        The profiles, each as a string with A for category 0, B for 1 and so on, or as a row of category indices.
    presentations : int, default 1
        The number of presentations of each event. A profile holds the majority response to them.
    other : {"sum", "mean"}, optional
        Appends an entry for the unlisted profiles: the sum or the mean of their probabilities.

    Examples
    --------
    >>> population = Population.from_arrays([1], [[[0.9, 0.1], [0.5, 0.5]]])
    >>> Profiles([0, 1], ["AB", "BB"], other="sum")(population)
    array([0.45, 0.05, 0.5 ])
    """

    def __init__(
        self,
        events: ArrayLike,
        listed: Sequence[str] | ArrayLike,
        *,
        presentations: int = 1,
        other: Literal["sum", "mean"] | None = None,
    ) -> None:
        check_choice("other", other, "sum", "mean", None)
        if np.asarray(listed).dtype.kind in "UO" and np.ndim(listed) == 1:
            listed = [[ord(letter) - ord("A") for letter in profile] for profile in np.asarray(listed)]
        self.events = validate_indices("events", events, 2**62, "event", 1)
        self.listed = validate_indices("listed", listed, 2**62, "category", 2)
        if other and len(np.unique(self.listed, axis=0)) < len(self.listed):
            raise InputError(f"listed holds a profile twice, but other={other!r} needs distinct profiles.")
        self.presentations = presentations
        self.other = other

    def __call__(self, population: Population) -> Array:
        listed = population.profiles(self.events, self.listed, presentations=self.presentations)
        if self.other is None:
            return listed
        unlisted = np.maximum(1 - listed.sum(axis=-1), 0)
        if self.other == "mean":
            unlisted = unlisted / max(population.category_count ** len(self.events) - len(self.listed), 1.0)
        return np.concatenate([listed.T, [unlisted]]).T


class ErrorCurve:
    """The measure of the mean probability of an error in each block of a training's recorded trials.

    Parameters
    ----------
    training : Training
        It must record either `Blocks` alone, or `Trials` with feedback in one order.
    block_size : int, optional
        The number of trials in a block. It is required for `Trials`.
    """

    def __init__(self, training: Training, block_size: int | None = None) -> None:
        labels = training.labels[training.event_rows]
        self.events = np.flatnonzero((training.event_trial_counts > 0) & (labels >= 0))
        self.labels = labels[self.events]
        blocks = training.event_blocks[self.events]
        if not len(blocks):
            raise InputError("training records no trials with feedback; give its Blocks record=True.")
        if (blocks < 0).any():
            if block_size is None or training.order_count or (blocks >= 0).any():
                raise InputError("A curve needs recorded Blocks alone, or Trials in one order with a block_size.")
            blocks = np.arange(len(blocks)) // validate_integer("block_size", block_size, 1, 10**9)
        trial_counts = training.event_trial_counts[self.events]
        self._event_weights = trial_counts / np.bincount(blocks, trial_counts)[blocks]
        self._block_starts = np.unique(blocks, return_index=True)[1]

    def __call__(self, population: Population) -> Array:
        errors = 1 - population.probabilities[..., self.events, self.labels]
        return np.add.reduceat(errors * self._event_weights, self._block_starts, axis=-1)


@dataclass(frozen=True, eq=False)
class EventAccuracy:
    """The (event_count, 2) probabilities of each event's correct category and of any other."""

    correct_categories: Indices

    def __call__(self, population: Population) -> Array:
        accuracy = population.probabilities[..., np.arange(len(self.correct_categories)), self.correct_categories]
        return np.stack([accuracy, 1 - accuracy], axis=-1)


@dataclass(frozen=True, eq=False)
class BlockAccuracy:
    """The (block_count, 2) probabilities of a correct response and of an error."""

    curve: ErrorCurve

    def __call__(self, population: Population) -> Array:
        errors = self.curve(population)
        return np.stack([1 - errors, errors], axis=-1)


@dataclass(frozen=True, eq=False)
class MeasureSubset:
    """The rows of a (cell_count, outcome_count) measure in `cell_mask`, and its first `outcome_count` columns."""

    measure: Measure
    cell_mask: NDArray[np.bool_]
    outcome_count: int

    def __call__(self, population: Population) -> Array:
        return self.measure(population)[..., self.cell_mask, : self.outcome_count]


def list_profile_names(event_count: int, categories: Sequence[str] = "AB") -> list[str]:
    """List the names of all generalization profiles, in the order of `Population.profiles`.

    Parameters
    ----------
    event_count : int
        The number of events in a profile.
    categories : sequence of str, default "AB"
        The letter of each category.

    Returns
    -------
    list of str
        One name for each assignment of categories to the events.
    """
    return ["".join(profile) for profile in product(categories, repeat=event_count)]

"""A design in which each trial is predicted from the feedback on the trials before it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from catmodels.design import MAX_CATEGORIES, Design
from catmodels.exceptions import InputError
from catmodels.validation import (
    Array,
    Indices,
    check_length,
    validate_indices,
    validate_integer,
    validate_points,
    validate_range,
)


class TrialSequences(Design):
    """Sequences of trials of equal length, each starting with an empty memory.

    An *event* is one occasion for which a model predicts response probabilities. Here the events are the trials from
    `first_trial` on, of each sequence in turn. The attributes `exemplars` and `frequencies` describe all the feedback.
    A model may read them for its structure, such as candidate rules, but not as its memory.

    Parameters
    ----------
    items : array_like of shape (item_count, dimension_count)
        The coordinates. A stimulus takes one row for each kind of feedback that it received.
    labels : array_like of shape (item_count,)
        The category given as feedback, numbered from 0, or -1 for none.
    orders : array_like of shape (trial_count,) or (sequence_count, trial_count)
        The row of `items` on each trial.
    first_trial : int, default 0
        The index of the first trial that is predicted. Earlier trials only enter memory.
    last_time : int, optional
        Trials after this index have its lags, so that every test item can directly follow the training. By default
        each trial has its own lags.
    dimension_names, category_names, features : sequence of str, optional
        As for `Design`.

    Raises
    ------
    InputError
        If an argument has the wrong shape or an invalid value, or no item has feedback.

    Examples
    --------
    >>> from catmodels import GCM
    >>> design = TrialSequences([[0.0], [1.0]], [0, 1], [0, 1, 0])
    >>> GCM(sensitivity=2, gamma=1).on(design).predict().probabilities[:, 0].round(3)
    array([0.5  , 0.5  , 0.881])
    """

    _allows_empty_categories = True

    def __init__(
        self,
        items: ArrayLike,
        labels: ArrayLike,
        orders: ArrayLike,
        *,
        first_trial: int = 0,
        last_time: int | None = None,
        dimension_names: Sequence[str] | None = None,
        category_names: Sequence[str] | None = None,
        features: Sequence[str] | None = None,
    ) -> None:
        self.items = validate_points("items", items)
        self.labels = validate_indices("labels", labels, MAX_CATEGORIES, "category", 1, allows_missing=True)
        check_length("labels", len(self.labels), len(self.items), "item")
        self.orders = np.atleast_2d(validate_indices("orders", orders, len(self.items), "item", 1, 2))
        sequence_count, trial_count = self.orders.shape
        if not sequence_count:
            raise InputError(f"orders has no sequences; its shape is {self.orders.shape}.")
        self.first_trial = validate_integer("first_trial", first_trial, 0, trial_count)
        self.last_time = validate_integer("last_time", trial_count if last_time is None else last_time, 0, 2**53)
        self.exemplar_items = np.flatnonzero(self.labels >= 0)
        if not len(self.exemplar_items):
            raise InputError("labels is -1 for every item; at least one item must have feedback.")
        presentation_counts = np.bincount(self.orders.ravel(), minlength=len(self.items)) / sequence_count
        super().__init__(
            self.items[self.orders[:, first_trial:].ravel()],
            self.items[self.exemplar_items],
            self.labels[self.exemplar_items],
            presentation_counts[self.exemplar_items],
            dimension_names=dimension_names,
            category_names=category_names,
            features=features,
        )

    @property
    def _point_sets(self) -> list[Array]:
        return [self.items]

    def count_presentations(self) -> Array:
        self._check_count_size()
        is_exemplar = self.orders[..., None] == self.exemplar_items
        counts: Array = is_exemplar.cumsum(axis=1, dtype=float) - is_exemplar
        return counts[:, self.first_trial :].reshape(self.event_count, len(self.exemplars))

    @property
    def history(self) -> Indices:
        return self.orders

    def with_history(self, history: Any) -> TrialSequences:
        return self.with_trials(history, self.first_trial)

    def with_trials(self, orders: ArrayLike, first_trial: int) -> TrialSequences:
        """Return a design with the same items in other orders.

        Parameters
        ----------
        orders : array_like of shape (trial_count,) or (sequence_count, trial_count)
            The row of `items` on each trial.
        first_trial : int
            The index of the first trial that is predicted.

        Returns
        -------
        TrialSequences
            It keeps the labels, the names and `last_time`.
        """
        return TrialSequences(
            self.items, self.labels, orders, first_trial=first_trial, last_time=self.last_time, **self.name_keywords
        )

    @property
    def event_times(self) -> Indices:
        """For each event of one sequence, the index of the trial from which its lags are counted."""
        return np.minimum(np.arange(self.first_trial, self.orders.shape[1]), self.last_time)

    def find_first_presentations(self, keys: Indices, key_count: int) -> Indices:
        """Find the first trial on which each group of items occurs.

        Parameters
        ----------
        keys : ndarray of shape (item_count,)
            Each item's group, from 0 to `key_count` - 1, or -1 to ignore the item.
        key_count : int
            The number of groups.

        Returns
        -------
        ndarray of shape (sequence_count, key_count)
            The index of the trial, or trial_count if the group does not occur in the sequence.
        """
        key_count = validate_integer("key_count", key_count, 0, 2**53)
        keys = validate_indices("keys", keys, key_count, "group", 1, allows_missing=True)
        check_length("keys", len(keys), len(self.items), "item")
        sequence_count, trial_count = self.orders.shape
        first_trials = np.full((sequence_count, key_count + 1), trial_count)  # key -1 is the last column
        sequence_indices = np.arange(sequence_count)[:, None]
        np.minimum.at(first_trials, (sequence_indices, keys[self.orders]), np.arange(trial_count))
        return first_trials[:, :-1]

    def sum_earlier_trials(self, values: Array) -> Array:
        """Sum the items' values over the trials before each event.

        Parameters
        ----------
        values : ndarray of shape (item_count, ...)
            What each presentation of an item adds.

        Returns
        -------
        ndarray of shape (sequence_count, trial_count - first_trial, ...)
            The sums, which exclude the event's own trial.
        """
        values = np.atleast_1d(validate_range("values", values, -1e250, 1e250))  # so that the sums are finite
        check_length("values", len(values), len(self.items), "item")
        totals = np.zeros((*self.orders.shape, *values.shape[1:]))
        np.cumsum(values[self.orders[:, :-1]], axis=1, out=totals[:, 1:])
        return totals[:, self.first_trial :]

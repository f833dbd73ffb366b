"""Designs: the exemplars that are in memory, and the probes whose classification a model predicts."""

from collections.abc import Sequence
from functools import cached_property
from string import ascii_uppercase
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from catmodels.exceptions import InputError
from catmodels.validation import (
    Array,
    Indices,
    check_array_size,
    check_length,
    to_float_array,
    to_tuple,
    validate_indices,
    validate_nonnegative,
    validate_points,
)

MAX_CATEGORIES = 100_000


def find_distinct_rows(points: Array) -> Indices:
    """Return the index of the first row of each distinct point, in lexicographic order of the points."""
    # np.unique(axis=0, return_index=True) gives the same result, but is several times slower if most rows repeat.
    order = np.lexsort(points.T[::-1])
    sorted_points = points[order]
    differs_from_previous = (sorted_points[1:] != sorted_points[:-1]).any(axis=1)
    return np.asarray(order[np.append(True, differs_from_previous)])


def _find_extremes(points: Array) -> tuple[Array, Array]:
    """Return the minimum and the maximum of each column."""
    # NumPy's reductions are slow if the contiguous axis is short, so few dimensions are stored by column.
    stored = np.asfortranarray(points) if points.shape[1] < 32 else points
    return stored.min(axis=0), stored.max(axis=0)


def _validate_names(name: str, values: Sequence[str]) -> tuple[str, ...]:
    if not (names := tuple(map(str, to_tuple(name, values)))):
        raise InputError(f"{name} is empty; give at least one name.")
    return names


class Design:
    """Labelled exemplars in memory, and the probes whose classification is predicted.

    An *exemplar* is a stimulus that was shown with its category. A *probe* is a stimulus to which a response is
    predicted, and may or may not also be an exemplar. An *event* is one occasion for which a model predicts response
    probabilities. Here each probe is one event; in `TrialSequences` and `Training` an event can be one trial.

    Parameters
    ----------
    probes : array_like of shape (probe_count, dimension_count)
        The coordinates of the stimuli to predict.
    exemplars : array_like of shape (exemplar_count, dimension_count)
        The coordinates of the stimuli in memory.
    categories : array_like of shape (exemplar_count,)
        Each exemplar's category, from 0 to category_count - 1. Every category needs an exemplar.
    frequencies : array_like of shape (exemplar_count,), optional
        How often each exemplar was shown. The default is 1.
    dimension_names : sequence of str, optional
        The labels in parameter names such as attention_size. The default is 1, 2, and so on.
    category_names : sequence of str, optional
        The labels in parameter names such as bias_A. The default is A, B, and so on.
    features : sequence of str, optional
        For each dimension, the feature that it belongs to, if some dimensions are 0/1 indicators of one feature's
        levels. By default each dimension is a feature.
    withheld : array_like of shape (probe_count,), optional
        For each probe, the index of an exemplar that is not in memory for it, or -1 for none, as in leave-one-out
        prediction. A category's only exemplar is never withheld.
    exemplar_groups : array_like of shape (exemplar_count,), optional
        For each exemplar, a number from 0 to exemplar_count - 1. Exemplars with the same number are withheld together.

    Attributes
    ----------
    dimension_count, category_count : int
        The numbers of dimensions and categories.
    members : ndarray of int
        The indices of the exemplars with a positive frequency, sorted by category.
    offsets : ndarray of shape (category_count + 1,)
        The exemplars of category k are ``members[offsets[k]:offsets[k + 1]]``.

    Raises
    ------
    InputError
        If an argument has the wrong shape or an invalid value, or a category is empty.

    Examples
    --------
    >>> design = Design(probes=[[0.5, 2]], exemplars=[[0, 0], [1, 4]], categories=[0, 1])
    >>> design.event_count, design.category_names, design.ranges
    (1, ('A', 'B'), array([1., 4.]))
    """

    features: Sequence[str] | None = None
    withheld: Indices | None = None
    exemplar_groups: Indices | None = None
    _allows_empty_categories = False

    def __init__(
        self,
        probes: ArrayLike,
        exemplars: ArrayLike,
        categories: ArrayLike,
        frequencies: ArrayLike | None = None,
        *,
        dimension_names: Sequence[str] | None = None,
        category_names: Sequence[str] | None = None,
        features: Sequence[str] | None = None,
        withheld: ArrayLike | None = None,
        exemplar_groups: ArrayLike | None = None,
    ) -> None:
        self.probes = validate_points("probes", probes)
        self.exemplars = validate_points("exemplars", exemplars)
        exemplar_count, self.dimension_count = self.exemplars.shape
        if exemplar_count == 0:
            raise InputError("exemplars is empty; give at least one.")
        if self.probes.shape[1] != self.dimension_count:
            raise InputError(f"probes has {self.probes.shape[1]} dimensions, but exemplars has {self.dimension_count}.")
        self._set_names(dimension_names, category_names, features)
        category_limit = MAX_CATEGORIES if self._category_names is None else len(self._category_names)
        self.categories = validate_indices("categories", categories, category_limit, "category", 1)
        check_length("categories", len(self.categories), exemplar_count, "exemplar")
        self.category_count = int(self.categories.max()) + 1 if category_names is None else category_limit
        if frequencies is None:
            self.frequencies = np.ones(exemplar_count)
        else:
            self.frequencies = np.ascontiguousarray(validate_nonnegative("frequencies", frequencies, 1))
            check_length("frequencies", len(self.frequencies), exemplar_count, "exemplar")
        self.members, self.offsets = self._group_members()
        if withheld is not None:
            self._set_withheld(withheld, exemplar_groups)

    def _set_names(
        self,
        dimension_names: Sequence[str] | None,
        category_names: Sequence[str] | None,
        features: Sequence[str] | None = None,
    ) -> None:
        self._dimension_names = None if dimension_names is None else _validate_names("dimension_names", dimension_names)
        self._category_names = None if category_names is None else _validate_names("category_names", category_names)
        self.features = None if features is None else _validate_names("features", features)
        for name, values in (("dimension_names", self._dimension_names), ("features", self.features)):
            if values is not None:
                check_length(name, len(values), self.dimension_count, "dimension")

    @property
    def name_keywords(self) -> dict[str, Any]:
        """The constructor's keywords that name the dimensions, categories and features."""
        names = {"dimension_names": self._dimension_names, "category_names": self._category_names}
        return {**names, "features": self.features}

    def _group_members(self) -> tuple[Indices, Indices]:
        """Return `members` and `offsets`, with which the kernels read the exemplars category by category."""
        # Exemplars that were never shown get the last key. Keys of up to 16 bits get a radix sort.
        sort_keys = self.categories.astype(np.min_scalar_type(self.category_count))
        sort_keys[self.frequencies == 0] = self.category_count
        order = sort_keys.argsort(kind="stable")
        offsets = sort_keys.searchsorted(np.arange(self.category_count + 1, dtype=sort_keys.dtype), sorter=order)
        member_counts = offsets[1:] - offsets[:-1]
        if not (member_counts.all() or self._allows_empty_categories):
            raise self._create_empty_category_error(int(member_counts.argmin()))
        return order[: offsets[-1]], offsets

    def _create_empty_category_error(self, category: int) -> InputError:
        if category in self.categories:
            return InputError(f"frequencies is 0 for every exemplar of category {category}, which leaves it empty.")
        return InputError(
            f"categories has no exemplar of category {category}; "
            f"labels must run from 0 to {self.category_count - 1} with none empty."
        )

    def _set_withheld(self, withheld: ArrayLike, exemplar_groups: ArrayLike | None) -> None:
        exemplar_count = len(self.exemplars)
        rows = validate_indices("withheld", withheld, exemplar_count, "exemplar", 1, allows_missing=True)
        check_length("withheld", len(rows), len(self.probes), "probe")
        self.exemplar_groups = np.arange(exemplar_count)
        if exemplar_groups is not None:
            groups = validate_indices("exemplar_groups", exemplar_groups, exemplar_count, "exemplar group", 1)
            check_length("exemplar_groups", len(groups), exemplar_count, "exemplar")
            # The kernels compare `withheld` with `exemplar_groups`, so both identify a group by its first exemplar.
            _, first_rows, inverse = np.unique(groups, return_index=True, return_inverse=True)
            self.exemplar_groups = first_rows[inverse]
        is_only_member = np.diff(self.offsets)[self.categories[rows]] == 1
        is_withheld = (rows >= 0) & ~is_only_member
        self.withheld = np.where(is_withheld, self.exemplar_groups[rows], -1) if is_withheld.any() else None

    def with_probes(self, probes: ArrayLike) -> Design:
        """Return a design with the same exemplars and other probes.

        Parameters
        ----------
        probes : array_like of shape (probe_count, dimension_count)
            The stimuli to predict.

        Returns
        -------
        Design
            Every exemplar is in its memory for every probe.
        """
        return Design(probes, self.exemplars, self.categories, self.frequencies, **self.name_keywords)

    def count_presentations(self) -> Array:
        """Count how many times each exemplar is in memory for each event.

        A model that weights `exemplars` by these counts is right under final, leave-one-out and sequential memory.

        Returns
        -------
        ndarray of shape (event_count, exemplar_count)
            The frequencies, with 0 for a withheld exemplar. In `TrialSequences`, the number of earlier trials.
        """
        self._check_count_size()
        counts = np.tile(self.frequencies, (self.event_count, 1))
        if self.withheld is not None:
            counts[self.withheld[:, None] == self.exemplar_groups] = 0
        return counts

    def _check_count_size(self) -> None:
        check_array_size(
            "The presentation counts", self.event_count * len(self.exemplars), "take fewer events at a time"
        )

    @property
    def history(self) -> Any:
        """What may differ among the data sets of one batch, with a first axis of length 1: here the frequencies."""
        return self.frequencies[None]

    def with_history(self, history: Any) -> Design:
        """Return a design with the same stimuli and another training history.

        Parameters
        ----------
        history : array_like
            One data set's row of the attribute `history`: the exemplars' frequencies or, in `TrialSequences`, the item
            of each trial.

        Returns
        -------
        Design
            That data set's design.
        """
        return Design(
            self.probes,
            self.exemplars,
            self.categories,
            history,
            withheld=self.withheld,
            exemplar_groups=self.exemplar_groups,
            **self.name_keywords,
        )

    @property
    def feature_indices(self) -> Indices:
        """For each dimension, the index of its feature. A feature is one dimension, or a set of indicator columns."""
        if self.features is None:
            return np.arange(self.dimension_count)
        names = list(dict.fromkeys(self.features))
        return np.array([names.index(name) for name in self.features])

    def select_features(self, by_dimension: Array) -> Array:
        """Reduce one value for each dimension to one for each feature.

        Parameters
        ----------
        by_dimension : ndarray of shape (dimension_count,)
            The values.

        Returns
        -------
        ndarray of shape (feature_count,)
            The value of each feature's first dimension.
        """
        values = to_float_array("by_dimension", by_dimension, 1)
        check_length("by_dimension", len(values), self.dimension_count, "dimension")
        first_dimensions = np.unique(self.feature_indices, return_index=True)[1]
        return values[first_dimensions]

    @property
    def feature_ranges(self) -> Array:
        """The range of each feature's first dimension."""
        return self.ranges if self.features is None else self.select_features(self.ranges)

    @property
    def event_count(self) -> int:
        """The number of events for which a model predicts response probabilities."""
        return len(self.probes)

    @property
    def dimension_names(self) -> tuple[str, ...]:
        """The given names, or else the numbers from 1."""
        return self._dimension_names or tuple(map(str, range(1, self.dimension_count + 1)))

    @property
    def category_names(self) -> tuple[str, ...]:
        """The given names, or else the letters from A, or the numbers from 0 if there are over 26 categories."""
        if self._category_names is not None:
            return self._category_names
        if self.category_count <= len(ascii_uppercase):
            return tuple(ascii_uppercase[: self.category_count])
        return tuple(map(str, range(self.category_count)))

    @property
    def _point_sets(self) -> list[Array]:
        """The stimuli that determine `extent`, `ranges` and `smallest_gaps`."""
        return [self.exemplars, self.probes]

    @cached_property
    def extent(self) -> tuple[Array, Array]:
        """The lowest and the highest coordinate on each dimension."""
        lows, highs = zip(*(_find_extremes(points) for points in self._point_sets if len(points)), strict=True)
        return np.minimum.reduce(lows), np.maximum.reduce(highs)

    @property
    def ranges(self) -> Array:
        """Each dimension's range, or 1 where the stimuli do not vary."""
        low, high = self.extent
        return np.where(high > low, high - low, 1.0)

    @property
    def smallest_gaps(self) -> Array:
        """The smallest difference between distinct values on each dimension, but at least 1e-6 of its range."""
        sorted_values = np.sort(np.vstack(self._point_sets), axis=0)
        gaps = np.diff(sorted_values, axis=0)
        smallest = np.where(gaps > 0, gaps, np.inf).min(axis=0, initial=np.inf)
        return np.asarray(np.clip(smallest, 1e-6 * self.ranges, self.ranges))


class MissingExemplarsError(InputError, AttributeError):
    """A model read the memory of `Probes`. As an AttributeError it also makes `hasattr` return False."""


def _raise_missing_exemplars(probes: Probes) -> NoReturn:
    raise MissingExemplarsError("This model needs exemplars, which Probes does not have; give it a Design.")


_MISSING_ATTRIBUTE: Any = property(_raise_missing_exemplars)


class Probes(Design):
    """A design without exemplars, for the models that do not depend on the training, such as decision bounds.

    A *probe* is a stimulus to which a response is predicted. A model that needs exemplars raises `InputError`.

    Parameters
    ----------
    probes : array_like of shape (probe_count, dimension_count)
        The coordinates of the stimuli to predict.
    dimension_names : sequence of str, optional
        The labels in parameter names. The default is 1, 2, and so on.
    category_names : sequence of str, default "AB"
        A label for each category, which also sets their number.

    Raises
    ------
    InputError
        If an argument is empty, or has the wrong shape or an invalid value.
    """

    exemplars = categories = frequencies = members = offsets = _MISSING_ATTRIBUTE

    def __init__(
        self, probes: ArrayLike, *, dimension_names: Sequence[str] | None = None, category_names: Sequence[str] = "AB"
    ) -> None:
        self.probes = validate_points("probes", probes)
        if not len(self.probes):
            raise InputError("probes is empty; give at least one.")
        self.dimension_count = self.probes.shape[1]
        self._set_names(dimension_names, to_tuple("category_names", category_names))
        self.category_count = len(self.category_names)

    @property
    def _point_sets(self) -> list[Array]:
        return [self.probes]

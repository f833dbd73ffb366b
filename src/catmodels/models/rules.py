"""Rules: unions of axis-aligned boxes, with exceptions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from catmodels.design import Design, find_distinct_rows
from catmodels.exceptions import InputError
from catmodels.validation import Array, Indices, validate_indices

type Bound = float | str  # a number, or the name of a free bound


@dataclass(frozen=True)
class Box:
    """An axis-aligned region of the stimulus space, and its category.

    Parameters
    ----------
    category : int
        The category of the stimuli inside the box, numbered from 0.
    sides : mapping of int to tuple
        By dimension, the interval (low, high). A dimension that is omitted is unrestricted. A bound is a number, which
        may be infinite, or the name of a free bound. Bounds with equal names are one parameter.
    """

    category: int
    sides: Mapping[int, tuple[Bound, Bound]]


@dataclass(frozen=True)
class Rule:
    """A partition of the stimulus space into categories, with the training items that are exceptions to it.

    Parameters
    ----------
    boxes : sequence of Box
        The first box that contains a stimulus gives its category.
    otherwise : int
        The category outside all the boxes.
    exceptions : sequence of int, optional
        Rows of the exemplars. The default is those that the rule misclassifies, or none if it has free bounds.

    Examples
    --------
    >>> Rule([Box(0, {0: (1.5, 3.5)})], otherwise=1).classify(np.array([[1.0], [2.0], [4.0]]))
    array([1, 0, 1])
    """

    boxes: Sequence[Box]
    otherwise: int
    exceptions: Sequence[int] | None = None

    @property
    def free_bounds(self) -> list[tuple[str, int]]:
        """The name and dimension of each use of a free bound."""
        sides = (side for box in self.boxes for side in box.sides.items())
        return [(bound, dimension) for dimension, bounds in sides for bound in bounds if isinstance(bound, str)]

    def classify(self, stimuli: Array, bounds: Mapping[str, float] | None = None) -> Indices:
        """Return the rule's category for each stimulus, without noise or exceptions.

        Parameters
        ----------
        stimuli : ndarray of shape (stimulus_count, dimension_count)
            The coordinates.
        bounds : mapping of str to float, optional
            The value of each free bound.

        Returns
        -------
        ndarray of shape (stimulus_count,)
            The categories. A stimulus on a bound is outside that box.

        Raises
        ------
        InputError
            If a free bound has no value.
        """
        values = bounds or {}
        if missing := sorted({name for name, _ in self.free_bounds} - values.keys()):
            raise InputError(f"bounds has no value for the rule's free bounds {', '.join(missing)}.")
        labels = np.full(len(stimuli), self.otherwise, np.intp)
        for box in reversed(self.boxes):
            is_inside = np.ones(len(stimuli), bool)
            for dimension, side in box.sides.items():
                low, high = (values[bound] if isinstance(bound, str) else bound for bound in side)
                is_inside &= (low < stimuli[:, dimension]) & (stimuli[:, dimension] < high)
            labels[is_inside] = box.category
        return labels

    def describe_regions(self, design: Design) -> str:
        """Return the rule as text.

        Parameters
        ----------
        design : Design
            It supplies the names of the dimensions and categories.

        Returns
        -------
        str
            For example, "A if 1.5 < size < 3.5, else B".
        """
        clauses = []
        for box in self.boxes:
            intervals = (_format_interval(design.dimension_names[index], *side) for index, side in box.sides.items())
            clauses.append(f"{design.category_names[box.category]} if {' and '.join(intervals)}")
        return ", ".join([*clauses, f"else {design.category_names[self.otherwise]}"])

    def find_exceptions(self, design: Design) -> Indices:
        """Return `exceptions` or, if that is None, its default for a design.

        Parameters
        ----------
        design : Design
            Its exemplars are the training items.

        Returns
        -------
        ndarray of int
            Rows of the exemplars.
        """
        if self.exceptions is not None:
            return validate_indices("a rule's exceptions", self.exceptions, len(design.exemplars), "exemplar", 1)
        if self.free_bounds:
            return np.zeros(0, np.intp)
        rows = find_distinct_items(design)
        return rows.compress(self.classify(design.exemplars[rows]) != design.categories[rows])


def check_rule(rule: Rule, design: Design) -> None:
    """Raise InputError unless the rule's categories and dimensions are in `design`, and its intervals are valid."""
    categories = [rule.otherwise, *(box.category for box in rule.boxes)]
    validate_indices("a rule's category", categories, design.category_count, "category")
    for box in rule.boxes:
        validate_indices("a box's sides", list(box.sides), design.dimension_count, "dimension")
        for side in box.sides.values():
            fixed = [bound for bound in side if not isinstance(bound, str)]
            if len(side) != 2 or np.isnan(fixed).any() or (len(fixed) == 2 and fixed[0] >= fixed[1]):
                raise InputError(f"a box's sides must each be (low, high) with low below high, not {side}.")


def find_distinct_items(design: Design) -> Indices:
    """Return the first exemplar row of each pair of a stimulus and a category that was presented."""
    rows = np.sort(design.members)
    labeled_points = np.column_stack([design.exemplars[rows] + 0.0, design.categories[rows]])  # -0.0 becomes 0.0
    return np.sort(rows[find_distinct_rows(labeled_points)])


def _format_interval(name: str, low: Bound, high: Bound) -> str:
    low_text, high_text = (bound if isinstance(bound, str) else f"{bound:.4g}" for bound in (low, high))
    if high == np.inf:
        return name if low == -np.inf else f"{name} > {low_text}"
    return f"{name} < {high_text}" if low == -np.inf else f"{low_text} < {name} < {high_text}"

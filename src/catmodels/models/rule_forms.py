"""Constructors for the common forms of rule."""

from collections.abc import Mapping, Sequence

import numpy as np

from catmodels.exceptions import InputError
from catmodels.models.rules import Bound, Box, Rule


def single_criterion_rule(
    dimension: int, bound: Bound, below: int, above: int, exceptions: Sequence[int] | None = None
) -> Rule:
    """Return a rule with one criterion on one dimension.

    Parameters
    ----------
    dimension : int
        The dimension that is tested, numbered from 0.
    bound : float or str
        The criterion, or a name if it is to be fitted.
    below, above : int
        The category on each side of the criterion.
    exceptions : sequence of int, optional
        Rows of the exemplars, as for `Rule`.

    Returns
    -------
    Rule
        A rule with one box.
    """
    return Rule([Box(below, {dimension: (-np.inf, bound)})], above, exceptions)


def conjunctive_rule(
    inside: int,
    outside: int,
    *,
    above: Mapping[int, Bound] | None = None,
    below: Mapping[int, Bound] | None = None,
    exceptions: Sequence[int] | None = None,
) -> Rule:
    """Return a rule that gives one category to the stimuli that satisfy several criteria.

    Parameters
    ----------
    inside : int
        The category of a stimulus that satisfies every criterion.
    outside : int
        The category of any other stimulus.
    above, below : mapping of int to float or str, optional
        By dimension, the bound that a stimulus must lie above, or below. A name in place of a number is fitted.
    exceptions : sequence of int, optional
        Rows of the exemplars, as for `Rule`.

    Returns
    -------
    Rule
        A rule with one box.
    """
    lower_bounds, upper_bounds = above or {}, below or {}
    sides = {
        dimension: (lower_bounds.get(dimension, -np.inf), upper_bounds.get(dimension, np.inf))
        for dimension in sorted({*lower_bounds, *upper_bounds})
    }
    return Rule([Box(inside, sides)], outside, exceptions)


def extreme_value_rule(
    sides: Mapping[int, tuple[Bound, Bound]], moderate: int, extreme: int, exceptions: Sequence[int] | None = None
) -> Rule:
    """Return a rule that gives one category to the stimuli with an extreme value on any dimension.

    Parameters
    ----------
    sides : mapping of int to tuple
        By dimension, the interval (low, high) of the moderate values. A name in place of a number is fitted.
    moderate : int
        The category of a stimulus inside every interval.
    extreme : int
        The category of any other stimulus.
    exceptions : sequence of int, optional
        Rows of the exemplars, as for `Rule`.

    Returns
    -------
    Rule
        A rule with one box.
    """
    return Rule([Box(moderate, sides)], extreme, exceptions)


def biconditional_rule(
    bounds: Mapping[int, Bound], same: int, different: int, exceptions: Sequence[int] | None = None
) -> Rule:
    """Return a rule that tests whether a stimulus is on the same side of the criteria on two dimensions.

    Parameters
    ----------
    bounds : mapping of int to float or str
        The criterion on each of two dimensions. A name in place of a number is fitted.
    same : int
        The category of a stimulus that is below both criteria, or above both.
    different : int
        The category of any other stimulus.
    exceptions : sequence of int, optional
        Rows of the exemplars, as for `Rule`.

    Returns
    -------
    Rule
        A rule with two boxes.

    Raises
    ------
    InputError
        If `bounds` does not have two entries.

    Examples
    --------
    >>> biconditional_rule({0: 0, 1: 0}, same=1, different=0).classify(np.array([[1, 1], [1, -1], [-1, -1]]))
    array([1, 0, 1])
    """
    if len(bounds) != 2:
        raise InputError(f"bounds must have one bound on each of two dimensions, not {len(bounds)}.")
    below_both = Box(same, {dimension: (-np.inf, bound) for dimension, bound in bounds.items()})
    above_both = Box(same, {dimension: (bound, np.inf) for dimension, bound in bounds.items()})
    return Rule([below_both, above_both], different, exceptions)

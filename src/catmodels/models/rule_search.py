"""The search for rules with one or two criteria on one dimension that need few exceptions."""

import warnings
from collections.abc import Iterator
from itertools import islice

import numpy as np

from catmodels.design import Design
from catmodels.exceptions import InputError
from catmodels.models.rules import Box, Rule, find_distinct_items
from catmodels.validation import Array, Indices, validate_integer

MAX_RULE_COUNT = 1000


def find_rules(design: Design, *, max_exceptions: int = 2, max_rules: int = 32) -> list[Rule]:
    """Find the rules with one or two criteria on one dimension that need few exceptions.

    Criteria lie midway between adjacent values of the training items, so each partition of the items on a dimension
    gives one rule.

    Parameters
    ----------
    design : Design
        Its exemplars are the training items.
    max_exceptions : int, default 2
        The most items that a rule may misclassify. If no rule qualifies, those with the fewest exceptions are returned.
    max_rules : int, default 32
        The most rules to return, up to 1,000. Any others are dropped, with a warning.

    Returns
    -------
    list of Rule
        Sorted by the number of exceptions, then by the number of criteria, and then by dimension.

    Raises
    ------
    InputError
        If a category has no exemplar, or the exemplars do not differ.

    Examples
    --------
    >>> line = [[1], [2], [3], [4]]
    >>> [rule.boxes for rule in find_rules(Design(line, line, [1, 0, 0, 1]), max_exceptions=0)]
    [[Box(category=0, sides={0: (1.5, 3.5)})]]
    """
    validate_integer("max_exceptions", max_exceptions, 0, 1000)
    validate_integer("max_rules", max_rules, 1, MAX_RULE_COUNT)
    rules = list(islice(_iter_rules(design, max_exceptions), max_rules + 1))
    if len(rules) > max_rules:
        warnings.warn(f"More than max_rules = {max_rules} rules qualify; the simplest are kept.", stacklevel=2)
    return rules[:max_rules]


def find_best_rule(design: Design) -> Rule:
    """Return the first rule in the order of `find_rules`, which is the simplest of those with fewest exceptions."""
    return next(_iter_rules(design, 0))


def _iter_rules(design: Design, max_exceptions: int) -> Iterator[Rule]:
    if not (exemplar_counts := np.diff(design.offsets)).all():
        name = design.category_names[np.argmin(exemplar_counts)]
        raise InputError(f"Category {name} has no exemplar, but the search for rules needs one in every category.")
    rows = find_distinct_items(design)
    tables = [
        _ErrorTable(dimension, values, design.categories[rows], design.category_count)
        for dimension, values in enumerate(design.exemplars[rows].T)
        if np.ptp(values) > 0
    ]
    if not tables or design.category_count < 2:
        raise InputError("exemplars must differ on some dimension, and in category, for there to be a rule.")
    min_error_count = min(table.min_error_count for table in tables)
    for error_count in range(min_error_count, max(min_error_count, max_exceptions) + 1):
        for table in tables:
            yield from table.iter_single_criterion_rules(error_count)
        for table in tables:
            yield from table.iter_double_criterion_rules(error_count)


class _ErrorTable:
    """The error counts of all the rules on one dimension. Each array has shape (criterion_count, category_count).

    A rule that gives category k between criteria i and j makes lower_terms[i, k] + upper_terms[j, k] errors. It gives
    lower_categories[i, k] below that interval, and upper_categories[j, k] above it.
    """

    def __init__(self, dimension: int, values: Array, categories: Indices, category_count: int) -> None:
        levels, level_indices = np.unique(values, return_inverse=True)
        self.dimension = dimension
        self.criteria = ((levels[:-1] + levels[1:]) / 2).tolist()

        counts = np.zeros((len(levels), category_count), np.intp)
        np.add.at(counts, (level_indices, categories), 1)
        totals = counts.sum(axis=0)
        counts_below = counts.cumsum(axis=0)[:-1]
        counts_above = totals - counts_below

        # A tie goes to the category whose mean lies further to that side, so that the labels' order does not matter.
        category_means = levels @ counts / totals
        tie_breakers = np.unique(category_means, return_inverse=True)[1] / category_count
        self.lower_categories = _find_most_frequent_other(counts_below - tie_breakers)
        self.upper_categories = _find_most_frequent_other(counts_above + tie_breakers)

        self.lower_terms = len(values) - np.take_along_axis(counts_below, self.lower_categories, axis=1) + counts_below
        self.upper_terms = -counts_below - np.take_along_axis(counts_above, self.upper_categories, axis=1)
        self.single_errors = self.lower_terms - totals
        # Row j - 1 has the minimum over all the lower criteria i < j.
        self.min_double_errors = np.minimum.accumulate(self.lower_terms, axis=0)[:-1] + self.upper_terms[1:]
        self.min_error_count = int(self.min_double_errors.min(initial=self.single_errors.min()))

    def iter_single_criterion_rules(self, error_count: int) -> Iterator[Rule]:
        for index, category in np.argwhere(self.single_errors == error_count).tolist():
            box = self._create_box(category, self.criteria[index], np.inf)
            yield Rule([box], int(self.lower_categories[index, category]))

    def iter_double_criterion_rules(self, error_count: int) -> Iterator[Rule]:
        for row, category in np.argwhere(self.min_double_errors <= error_count).tolist():
            upper = row + 1
            error_counts = self.lower_terms[:upper, category] + self.upper_terms[upper, category]
            for lower in np.flatnonzero(error_counts == error_count):
                category_below = int(self.lower_categories[lower, category])
                category_above = int(self.upper_categories[upper, category])
                boxes = [self._create_box(category, self.criteria[lower], self.criteria[upper])]
                if category_above != category_below:
                    boxes.append(self._create_box(category_above, self.criteria[upper], np.inf))
                yield Rule(boxes, category_below)

    def _create_box(self, category: int, low: float, high: float) -> Box:
        return Box(category, {self.dimension: (low, high)})


def _find_most_frequent_other(counts: Array) -> Indices:
    """Return, for each row and category, the other category with the highest count."""
    order = np.argsort(-counts, axis=1, kind="stable")
    return np.where(order[:, :1] == np.arange(counts.shape[1]), order[:, 1:2], order[:, :1])

"""The translation of rules into the arrays that `compute_rule_mixture` reads.

A cut is a criterion on one dimension, a span is the interval between two cuts, and a piece is a product of spans with a
category. A rule's pieces partition the stimulus space.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from catmodels.design import Design
from catmodels.exceptions import InputError
from catmodels.models.rules import Bound, Rule, check_rule
from catmodels.trial_sequences import TrialSequences
from catmodels.validation import Array, Indices

MAX_PIECE_COUNT = 10_000


class Cut(NamedTuple):
    """The maximum (`sign` is 1) or minimum (-1) of some bounds. Which bound that is can depend on free values."""

    sign: int
    bounds: frozenset[Bound]


type Piece = Mapping[int, tuple[Cut, Cut]]  # by dimension, the lower and upper cut

MINUS_INFINITY = Cut(1, frozenset({-np.inf}))
PLUS_INFINITY = Cut(1, frozenset({np.inf}))
UNBOUNDED_SPAN = (MINUS_INFINITY, PLUS_INFINITY)


class RuleTables:
    """Rules as the kernel's tables of cuts, spans, pieces and exceptions.

    Attributes
    ----------
    arrays : tuple of ndarray
        The kernel's arguments that do not depend on the parameters.
    free_bounds : dict
        By name, the dimension of each free bound, in the order of the parameter `bounds`.
    exception_rows : ndarray of int
        The exemplars that are an exception to some rule.
    probe_nanoseconds : float
        The approximate time to apply all the rules to one probe, with one parameter vector.
    """

    def __init__(self, rules: Sequence[Rule], design: Design) -> None:
        cut_indices = {(0, MINUS_INFINITY): 0, (0, PLUS_INFINITY): 1}  # by dimension and cut
        exception_indices: dict[int, int] = {}  # by exemplar row
        spans: list[list[int]] = []  # lower cut, upper cut
        pieces: list[list[int]] = []  # first span, end of the spans, category
        entries: list[list[int]] = []  # exception, category
        rule_offsets: list[list[int]] = []  # first piece, end of the pieces, first entry, end of the entries
        for rule in rules:
            check_rule(rule, design)
            first_piece, first_entry = len(pieces), len(entries)
            for piece, category in _iter_pieces(rule):
                pieces.append([len(spans), len(spans) + len(piece), category])
                for dimension, span in piece.items():
                    keys = ((0 if cut in UNBOUNDED_SPAN else dimension, cut) for cut in span)
                    spans.append([cut_indices.setdefault(key, len(cut_indices)) for key in keys])
            for row in rule.find_exceptions(design):
                entries.append([exception_indices.setdefault(row, len(exception_indices)), design.categories[row]])
            rule_offsets.append([first_piece, len(pieces), first_entry, len(entries)])

        self.free_bounds = dict(use for rule in rules for use in rule.free_bounds)
        self.exception_rows = np.array(list(exception_indices), np.intp)
        self.probe_nanoseconds = (
            4 * len(cut_indices) + 2 * len(exception_indices) + len(spans) + len(entries) + 2 * len(rules)
        )
        self.arrays = (
            np.array([dimension for dimension, _ in cut_indices], np.intp),
            np.array(spans, np.intp).reshape(-1, 2),
            np.array(pieces, np.intp).reshape(-1, 3),
            np.array(rule_offsets, np.intp).reshape(-1, 4),
            np.array(entries, np.intp).reshape(-1, 2),
            design.exemplars[self.exception_rows],
        )
        self._cuts = [cut for _, cut in cut_indices]
        self._fixed_positions = None if self.free_bounds else self._compute_cut_positions(np.zeros((1, 0)))

    def locate_cuts(self, bounds: Array) -> Array:
        """Return positions of shape (batch_size, cut_count), given `bounds` of shape (batch_size, free_bound_count)."""
        if self._fixed_positions is None:
            return self._compute_cut_positions(bounds)
        return np.broadcast_to(self._fixed_positions, (len(bounds), len(self._cuts)))

    def _compute_cut_positions(self, bounds: Array) -> Array:
        free_values = dict(zip(self.free_bounds, bounds.T, strict=True))
        positions = np.full((len(self._cuts), len(bounds)), -np.inf)
        for row, cut in zip(positions, self._cuts, strict=True):
            for bound in cut.bounds:
                value = free_values[bound] if isinstance(bound, str) else bound
                np.maximum(row, cut.sign * value, out=row)
            row *= cut.sign
        return positions.T


def find_hidden_exceptions(design: Design, exception_rows: Indices) -> tuple[Indices, Indices]:
    """Return a key for each event of a sequence, and the range of keys for which each exception is not in memory.

    The ranges have shape (sequence_count, exception_count, 2). There are no keys if no exception is ever hidden.
    """
    if isinstance(design, TrialSequences):
        item_exceptions = np.full(len(design.items), -1)
        item_exceptions[design.exemplar_items[exception_rows]] = np.arange(len(exception_rows))
        first_feedback = design.find_first_presentations(item_exceptions, len(exception_rows))
        return design.event_times, np.stack([np.zeros_like(first_feedback), first_feedback], axis=-1)
    if design.withheld is None or design.exemplar_groups is None:
        return exception_rows[:0], np.zeros((1, 0, 2), np.intp)
    return design.withheld, design.exemplar_groups[exception_rows][None, :, None].repeat(2, axis=2)


def _iter_pieces(rule: Rule) -> Iterator[tuple[Piece, int]]:
    """Yield disjoint pieces that cover the stimulus space, each with its category."""
    remaining: list[Piece] = [{}]
    for box in rule.boxes:
        inside, outside = remaining, []
        for dimension, (low, high) in box.sides.items():
            outside += _clip_pieces(inside, dimension, -np.inf, low)
            inside = _clip_pieces(inside, dimension, low, np.inf)
            outside += _clip_pieces(inside, dimension, high, np.inf)
            inside = _clip_pieces(inside, dimension, -np.inf, high)
        yield from ((piece, box.category) for piece in inside)
        remaining = outside
        if len(remaining) > MAX_PIECE_COUNT:
            raise InputError(f"a rule's boxes divide the stimulus space into more than {MAX_PIECE_COUNT:,} regions.")
    yield from ((piece, rule.otherwise) for piece in remaining)


def _clip_pieces(pieces: Sequence[Piece], dimension: int, low: Bound, high: Bound) -> list[Piece]:
    """Return the parts of `pieces` from `low` to `high`, without those that are empty for all free values."""
    clipped: list[Piece] = []
    for piece in pieces:
        lower, upper = piece.get(dimension, UNBOUNDED_SPAN)
        lower = _create_cut(1, lower.bounds | {low})
        upper = _create_cut(-1, upper.bounds | {high})
        has_width = _reduce_fixed_bounds(1, lower.bounds) < _reduce_fixed_bounds(-1, upper.bounds)
        if has_width and lower.bounds.isdisjoint(upper.bounds):
            clipped.append(piece if (lower, upper) == UNBOUNDED_SPAN else {**piece, dimension: (lower, upper)})
    return clipped


def _create_cut(sign: int, bounds: frozenset[Bound]) -> Cut:
    """Return a cut in canonical form, so that equal cuts share one row of the tables."""
    names: frozenset[Bound] = frozenset(bound for bound in bounds if isinstance(bound, str))
    fixed = _reduce_fixed_bounds(sign, bounds)
    members = names if names and fixed == -sign * np.inf else names | {fixed}
    return Cut(sign if len(members) > 1 else 1, members)


def _reduce_fixed_bounds(sign: int, bounds: frozenset[Bound]) -> float:
    """Return the maximum (`sign` is 1) or minimum (-1) of the numbers among `bounds`."""
    return float(sign * max((sign * bound for bound in bounds if not isinstance(bound, str)), default=-np.inf))

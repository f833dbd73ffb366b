"""The free parameters as one vector, and its conversion to the coordinates that an optimizer moves."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from catmodels._core import kernels
from catmodels.parameters import BoundParameter, Values
from catmodels.validation import Array, Indices

ISOLATION_GAP = 1e-6  # in coordinates, between an isolated lower bound and the rest of the range
MAX_EXPONENT = 700  # exp() overflows a little above this
EDGE_FRACTION = 0.2  # of the wide box, on each side
WIDE_FACTORS = (0.01, 10)  # by which wide starts exceed the ends of the start range, on a log scale


class Edge(NamedTuple):
    """One end of the range of an unconstrained slot."""

    slot: int
    is_upper: bool


def _sample_latin_hypercube(count: int, size: int, rng: np.random.Generator) -> Array:
    """Return (count, size) fractions strictly between 0 and 1."""
    strata = rng.permuted(np.tile(np.arange(float(count)), (size, 1)), axis=1).T
    return np.asarray((strata + rng.uniform(0.01, 0.99, strata.shape)) / max(count, 1))


class ParameterSpace:
    """The free entries of `parameters` as a vector, in which each entry has a slot.

    A vector of *values* is in the parameters' units. A *point* is the same vector in coordinates, in which a step of
    1 is large. For the coordinate x, the value is exp(x) - offset on a log scale, which lets it reach 0, and
    x * width on a linear scale.

    Attributes
    ----------
    size : int
        The number of slots.
    degrees_of_freedom : int
        The same, less one for each simplex, direction and choice.
    columns : list of str
        The table column of each slot.
    slots : dict
        By parameter, its slot or, for a vector, its slice of slots.
    simplexes : ndarray of shape (simplex_count, 2)
        The first slot and the end slot of each simplex.
    choices : list of int
        The slots that hold the index of an alternative.
    isolated_slots : list of int
        The slots at whose lower bound the loss is discontinuous.
    lower_bounds, upper_bounds : ndarray of shape (size,)
        The bounds as values.
    low, high : ndarray of shape (size,)
        The bounds as coordinates, excluding an isolated lower bound.
    start_box : tuple of two ndarrays of shape (size,)
        The coordinates between which start points are drawn.
    """

    def __init__(self, parameters: Sequence[BoundParameter]) -> None:
        self.columns: list[str] = []
        self.slots: dict[str, int | slice] = {}
        self.choices: list[int] = []
        self.isolated_slots: list[int] = []
        direction_count = 0
        simplexes = []
        range_tables = [np.zeros((5, 0))]
        for bound in parameters:
            if not (search := bound.search_range):
                continue
            first = len(self.columns)
            self.columns += bound.columns
            self.slots[bound.name] = slice(first, len(self.columns)) if bound.shape else first
            if search.scale == "simplex":
                simplexes.append((first, len(self.columns)))
            if search.scale == "choice":
                self.choices.append(first)
            if search.is_low_isolated:
                self.isolated_slots.append(first)
            direction_count += search.scale == "direction"
            entries = (search.low, search.high, *search.starts, search.scale == "log")
            range_tables.append(np.array([np.full(len(bound.columns), entry, float) for entry in entries]))
        self.lower_bounds, self.upper_bounds, first_start, last_start, is_logarithmic = np.hstack(range_tables)
        self.simplexes = np.array(simplexes, np.intp).reshape(-1, 2)
        self.size = len(self.columns)
        self.degrees_of_freedom = self.size - len(simplexes) - direction_count - len(self.choices)

        zero_offset = np.where(first_start > 0, first_start, last_start / 100) / 4
        self._offset = is_logarithmic * np.where(self.lower_bounds > 0, 1e-300, zero_offset)
        self.is_logarithmic = self._offset > 0
        bound_width = self.upper_bounds - self.lower_bounds
        self._width = np.where(last_start > first_start, last_start - first_start, bound_width)
        self._width[self.choices] = 1

        self.low = self.to_coordinates(self.lower_bounds)
        self.high = self.to_coordinates(self.upper_bounds)
        self._floor = self.low.copy()  # a coordinate at or below this stands for the lower bound exactly
        self._floor[self.isolated_slots] += ISOLATION_GAP / 2
        self.low[self.isolated_slots] += ISOLATION_GAP
        self.start_box = self.to_coordinates(first_start), self.to_coordinates(last_start)

    @property
    def unconstrained(self) -> list[int]:
        """The slots that are neither a choice nor part of a simplex."""
        constrained = {*self.choices, *(slot for first, end in self.simplexes for slot in range(first, end))}
        return [slot for slot in range(self.size) if slot not in constrained]

    @property
    def continuous_slots(self) -> Indices:
        """The slots that are not a choice."""
        return np.setdiff1d(range(self.size), self.choices).astype(np.intp)

    def to_coordinates(self, values: Array) -> Array:
        """Convert values of shape (..., size) to points."""
        logarithms = np.log(np.where(self.is_logarithmic, values + self._offset, 1))
        return np.where(self.is_logarithmic, logarithms, values / self._width)

    def to_values(self, points: Array) -> Array:
        """Convert (batch_size, size) points to values within the bounds, bit for bit as the compiled optimizer does."""
        values = np.empty(points.shape)
        if self.size:
            self.create_optimizer().compute_values(np.ascontiguousarray(points), values)
        return values

    def to_unclipped_values(self, points: Array, slots: Indices | slice = slice(None)) -> Array:
        """Convert the coordinates of `slots`, on the last axis, to values that may lie outside the bounds."""
        exponentials = np.exp(np.minimum(points, MAX_EXPONENT))
        return np.where(self.is_logarithmic[slots], exponentials - self._offset[slots], points * self._width[slots])

    def compute_chain_factors(self, values: Array) -> Array:
        """Return the derivative of each of the (..., size) values with respect to its coordinate."""
        return np.where(self.is_logarithmic, values + self._offset, self._width)

    def unpack_values(self, values: Array) -> dict[str, Array]:
        """Split (batch_size, size) values by parameter, with each choice rounded to an index."""
        if self.choices:
            values = values.copy()
            values[:, self.choices] = np.abs(values[:, self.choices].round())
        return {name: values[:, slot] for name, slot in self.slots.items()}

    def pack_values(self, values_by_name: Values, batch_size: int) -> Array:
        """Return the (batch_size, size) values that `unpack_values` splits into `values_by_name`."""
        values = np.empty((batch_size, self.size))
        for name, slot in self.slots.items():
            values[:, slot] = values_by_name[name]
        return values

    def find_bound_sides(self, vector: Array) -> dict[str, str]:
        """Return, for each column that is not a choice, "lower" or "upper" if `vector` is at that bound, or else ""."""
        lower_bounds = self.lower_bounds.copy()
        lower_bounds[self.isolated_slots] += 2 * ISOLATION_GAP * self._offset[self.isolated_slots]
        sides = np.where(vector <= lower_bounds, "lower", np.where(vector >= self.upper_bounds, "upper", "")).tolist()
        return {column: sides[slot] for slot, column in enumerate(self.columns) if slot not in self.choices}

    def create_optimizer(self) -> Any:
        """Return a compiled Fisher-scoring optimizer over this space, for one thread."""
        bounds = (self._floor, self.low, self.high, self.lower_bounds, self.upper_bounds)
        return kernels.FisherScoringOptimizer(*bounds, self._offset, self._width, self.simplexes)

    def count_choice_combinations(self) -> int:
        """Return the number of combinations of the choices' alternatives, which is 1 if there is no choice."""
        return int(np.prod(self.upper_bounds[self.choices].round() + 1))

    def generate_starts(self, count: int, seed: int) -> Array:
        """Return (count, size) points: the center of `start_box`, and then a Latin hypercube sample of it.

        Every second point is biased toward the vertices of the simplexes. The choices cycle through all combinations.
        """
        hypercube = _sample_latin_hypercube(count - 1, self.size, np.random.default_rng(seed))
        return self._convert_fractions(np.vstack([np.full(self.size, 0.5), hypercube]))

    def generate_search_starts(self, count: int, seed: int, round_index: int) -> Array:
        """Return (count, size) points for one round of a search, which are independent of those of other rounds.

        The first half lie in `start_box`, as for `generate_starts`. The rest come from a much wider box, since the
        optimum for a participant who barely learned, or who responded oddly, is far from any typical value.
        """
        typical_count = min(count, max(math.ceil(count / 2), self.count_choice_combinations()))
        rng = np.random.default_rng([seed, round_index])
        fractions = _sample_latin_hypercube(typical_count, self.size, rng)
        if round_index == 0:
            fractions[:1] = 0.5
        points = self._convert_fractions(fractions)
        if count > typical_count:
            wide_fractions = _sample_latin_hypercube(count - typical_count, self.size, rng)
            points = np.vstack([points, self._convert_wide_fractions(wide_fractions)])
        # No search reaches an isolated bound from elsewhere.
        points[2::3, self.isolated_slots] = self.to_coordinates(self.lower_bounds)[self.isolated_slots]
        return points

    def move_to_edge(self, points: Array, edge: Edge, rng: np.random.Generator) -> Array:
        """Return the points with one slot redrawn from an end of the wide box."""
        fractions = EDGE_FRACTION * _sample_latin_hypercube(len(points), self.size, rng)
        moved = points.copy()
        moved[:, edge.slot] = self._convert_wide_fractions(1 - fractions if edge.is_upper else fractions)[:, edge.slot]
        return moved

    def _convert_wide_fractions(self, fractions: Array) -> Array:
        first, last = (self.to_unclipped_values(corner) for corner in self.start_box)
        smallest = np.where(self.lower_bounds > 0, first, 4 * self._offset)  # positive even if `first` is 0
        low = np.maximum(np.where(self.is_logarithmic, smallest * WIDE_FACTORS[0], 2 * first - last), self.lower_bounds)
        high = np.minimum(np.where(self.is_logarithmic, last * WIDE_FACTORS[1], 2 * last - first), self.upper_bounds)
        ratios = np.divide(high, low, out=np.ones(self.size), where=self.is_logarithmic)
        values = np.where(self.is_logarithmic, low * ratios**fractions, low + fractions * (high - low))
        points, slots = self._convert_fractions(fractions), self.unconstrained
        points[:, slots] = self.to_coordinates(values)[:, slots]
        return points

    def _convert_fractions(self, fractions: Array) -> Array:
        """Return the point in `start_box` for each row of the unit cube, with valid simplexes and choices."""
        points: Array = self.start_box[0] + fractions * (self.start_box[1] - self.start_box[0])
        combination = np.arange(len(fractions))
        exponents = 1 + 2 * (combination[:, None] % 2)
        for first, end in self.simplexes:
            weights = (-np.log(fractions[:, first:end])) ** exponents
            points[:, first:end] = weights / weights.sum(axis=1, keepdims=True)
        for slot in self.choices:
            combination, points[:, slot] = np.divmod(combination, round(self.upper_bounds[slot]) + 1)
        return points

    def project_points(self, points: Array) -> Array:
        """Return the points clipped to the bounds, with each simplex rescaled to sum to 1."""
        points = np.clip(points, self.low, self.high)
        for first, end in self.simplexes:
            weights = points[:, first:end]
            weights += ~weights.any(axis=1, keepdims=True)
            weights /= weights.sum(axis=1, keepdims=True)
        return points

    def add_neighbors(self, values: Array, count: int, spread: float, rng: np.random.Generator) -> Array:
        """Return (batch_size, 1 + count, size) points: each row of `values`, and neighbors with the SD `spread`."""
        offsets = rng.normal(0, spread, (count, self.size))
        offsets[:, self.choices] = 0
        points = self.to_coordinates(values)[:, None]
        neighbors = self.project_points((points + offsets).reshape(-1, self.size))
        return np.concatenate([points, neighbors.reshape(len(values), count, self.size)], axis=1)

    def toggle_isolated_bounds(self, values: Array) -> Array:
        """Return (batch_size, 2 * isolated_count, size) values with each isolated slot in turn set to two other values.

        One is the smallest value above its lower bound. The other is the bound or, from the bound, a small value.
        """
        toggled = values[:, None].repeat(2 * len(self.isolated_slots), axis=1)
        for index, slot in enumerate(self.isolated_slots):
            lower_bound, offset = self.lower_bounds[slot], self._offset[slot]
            toggled[:, 2 * index, slot] = lower_bound + ISOLATION_GAP * offset
            toggled[:, 2 * index + 1, slot] = min(lower_bound + offset, self.upper_bounds[slot])
            toggled[values[:, slot] > lower_bound, 2 * index + 1, slot] = lower_bound
        return toggled

    def perturb_values(self, values: Array, step: float) -> tuple[Array, Array]:
        """Return the values for finite differences with a `step` in coordinates, and the increment of each slot.

        The first array, of shape (1 + size, batch_size, size), holds `values` and then a copy with each slot moved.
        """
        increments = step * self.compute_chain_factors(values)
        increments = np.where(values + increments > self.upper_bounds, -increments, increments)
        perturbed = np.tile(values, (1 + self.size, 1, 1))
        slots = np.arange(self.size)
        perturbed[1 + slots, :, slots] += increments.T
        return perturbed, perturbed[1 + slots, :, slots].T - values

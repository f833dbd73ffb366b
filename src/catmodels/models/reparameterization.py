"""The quantities that an optimizer searches, and their conversion to a model's parameters.

Every `values` argument here is an array of shape (batch_size, space.size), in the units of the searched quantities.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from catmodels.models.predictor import Predictor
from catmodels.parameters import BoundParameter, Range, Values, fill_fixed_values
from catmodels.search.parameter_space import ParameterSpace
from catmodels.validation import Array

SHARPENING_FACTORS = (4, 16, 100)
MAX_CAPPED_RESTARTS = 3
LARGE_SCALE_FRACTION = 0.05  # of a dimension's largest scale; above it, a mismatch leaves little similarity


class Reparameterization:
    """The searched quantities of a predictor. In this base class they are its free parameters.

    Parameters
    ----------
    predictor : Predictor
        The model on a design.
    replacements : mapping, optional
        For a subclass: by parameter, the range of the quantity that is searched under its name, or a fixed value.
    sizes : mapping, optional
        For a subclass: the vectors that are searched as fewer quantities than they have entries.

    Attributes
    ----------
    parameters : list of BoundParameter
        The predictor's parameters, with the replacements.
    space : ParameterSpace
        The free ones among them, as one vector.
    is_design_specific : bool
        Whether an analytic likelihood on another design would read the searched quantities differently.
    """

    is_design_specific = False

    def __init__(
        self,
        predictor: Predictor,
        replacements: Mapping[str, Array | Range] | None = None,
        sizes: Mapping[str, int] | None = None,
    ) -> None:
        self.predictor = predictor
        self.parameters: list[BoundParameter] = []
        for bound in predictor.parameters:
            if replacements and bound.name in replacements:
                bound = bound.with_setting(replacements[bound.name])
            if sizes and bound.name in sizes:
                bound = replace(bound, labels=(bound.labels or ())[: sizes[bound.name]])
            self.parameters.append(bound)
        self.space = ParameterSpace(self.parameters)

    def to_predictor_values(self, values: Array) -> dict[str, Array]:
        """Return a batch of every parameter, on which `predictor.run` gives the predictions at `values`."""
        return fill_fixed_values(self.parameters, self.space.unpack_values(values), len(values))

    def to_model_values(self, values: Array) -> dict[str, Array]:
        """Return the same batch in the form that a fit reports."""
        return self.to_predictor_values(values)

    def find_columns_at_bounds(self, vector: Array) -> dict[str, str]:
        """Return the model's columns that one row of values puts at their "lower" or "upper" bound."""
        return {column: side for column, side in self._find_bound_sides(vector).items() if side}

    def _find_bound_sides(self, vector: Array) -> dict[str, str]:
        return self.space.find_bound_sides(vector)

    def generate_bound_candidates(self, values: Array) -> Iterator[Array]:
        """Yield copies of `values` with each quantity in turn at a bound. The caller may update `values` in between."""
        for slot in self.space.unconstrained:
            for bound in (self.space.upper_bounds[slot], self.space.lower_bounds[slot]):
                candidate = values.copy()
                candidate[:, slot] = bound
                yield candidate

    def generate_starts(self, count: int, seed: int, round_index: int) -> Array:
        """Return the (count, size) points from which one round of a search starts."""
        return self.space.generate_search_starts(count, seed, round_index)

    def generate_restarts(self, values: Array) -> Array:
        """Return values of shape (batch_size, restart_count, size) that a search from `values` is unlikely to reach."""
        ridges = (
            self._generate_ridge_points(values, bound.name, *self._get_scaled_quantity(other))
            for bound in self.parameters
            if (other := bound.declaration.trades_off_with)
        )
        toggled = self.space.toggle_isolated_bounds(values)
        return np.concatenate([*ridges, toggled, self._generate_sharpened_points(values)], axis=1)

    def _list_sharpness_names(self) -> list[str]:
        """Return the searched quantities that, if multiplied by a large factor, make the responses deterministic."""
        return []

    def _generate_sharpened_points(self, values: Array) -> Array:
        """Return points at which responses are nearly deterministic, and errors are lapses.

        With a free lapse rate, that is a second account of the same errors, and often a second optimum.
        """
        space, names = self.space, self._list_sharpness_names()
        lapse_names = [bound.name for bound in self.parameters if bound.is_free and bound.declaration.is_lapse_rate]
        if not (names and lapse_names):
            return np.zeros((len(values), 0, space.size))
        points = values[:, None].repeat(len(SHARPENING_FACTORS), axis=1)
        for name in names:
            slots = np.arange(space.size)[space.slots[name]].ravel()
            points[:, :, slots] *= np.array(SHARPENING_FACTORS)[:, None]
        lapse_slot = space.slots[lapse_names[0]]
        points[:, :, lapse_slot] = (space.lower_bounds[lapse_slot] + space.upper_bounds[lapse_slot]) / 2
        # A quantity with an isolated bound is added to the evidence, and would swamp it after the change.
        points[:, :, space.isolated_slots] = space.lower_bounds[space.isolated_slots]
        return np.asarray(np.clip(points, space.lower_bounds, space.upper_bounds))

    def _get_scaled_quantity(self, name: str) -> tuple[str, float]:
        """Return the searched quantity that is proportional to a power of the parameter `name`, and that power."""
        return name, 1

    def _generate_ridge_points(self, values: Array, name: str, scale_name: str, power: float) -> Array:
        """Return points with the same product of two parameters, out to both ends of that ridge.

        Either end can hold a better optimum that few starts reach.
        """
        space = self.space
        if not {name, scale_name} <= space.slots.keys():
            return np.zeros((len(values), 0, space.size))
        scale_slots, slot = (np.arange(space.size)[space.slots[key]].ravel() for key in (scale_name, name))
        with np.errstate(all="ignore"):
            scale_ratios = space.upper_bounds[scale_slots] / values[:, scale_slots]
            scale_limit = scale_ratios.min(axis=1, keepdims=True) ** (1 / power)
            largest, smallest = values[:, slot] / space.lower_bounds[slot], values[:, slot] / space.upper_bounds[slot]
            end_factors = np.hstack([np.fmin(scale_limit, largest), smallest])
        end_factors = np.clip(end_factors, 1e-6, 1e6)
        factors = np.hstack([end_factors, np.sqrt(end_factors)])[:, :, None]
        points = values[:, None].repeat(factors.shape[1], axis=1)
        points[:, :, scale_slots] *= factors**power
        points[:, :, slot] /= factors
        return np.asarray(np.clip(points, space.lower_bounds, space.upper_bounds))


class DimensionScales(Reparameterization):
    """One scale for each dimension, sensitivity^(r/p) * attention, for predictions that depend on those products alone.

    The scales have no curved valley where one dimension dominates, and make a fit independent of each dimension's
    unit. They replace the two parameters in `predictor.reporting.attention_scales` if both are free with their default
    bounds.
    """

    def __init__(self, predictor: Predictor) -> None:
        scales, design = predictor.reporting.attention_scales, predictor.design
        assert scales and scales.geometry
        self._sensitivity, self._attention, self._geometry = scales.sensitivity, scales.attention, scales.geometry
        names = {scales.sensitivity, scales.attention}
        self._are_both_free = names <= {bound.name for bound in predictor.free_parameters}
        self._searches_scales = self._are_both_free and predictor.model.has_default_bounds(*names)
        replacements: dict[str, Array | Range] = {}
        if self._searches_scales:
            r = self._geometry.r
            first, last = ((steepness / design.ranges) ** r / design.dimension_count for steepness in (0.2, 60))
            replacements[scales.sensitivity] = np.ones(())
            replacements[scales.attention] = Range(0, (50 / design.smallest_gaps) ** r, (first, last))
        super().__init__(predictor, replacements)

    def to_model_values(self, values: Array) -> dict[str, Array]:
        batch = self.to_predictor_values(values)
        if self._searches_scales:
            total = batch[self._attention].sum(axis=1)
            scales = batch[self._attention] + (total == 0)[:, None]
            batch[self._attention] = scales / scales.sum(axis=1, keepdims=True)
            batch[self._sensitivity] = total ** (self._geometry.p / self._geometry.r)
        return batch

    def generate_restarts(self, values: Array) -> Array:
        """Add points with each of the largest scales in turn at its bound, where the loss can have another optimum."""
        restarts = super().generate_restarts(values)
        if not self._searches_scales:
            return restarts
        slots = np.arange(self.space.size)[self.space.slots[self._attention]]
        fractions = values[:, slots] / self.space.upper_bounds[slots]
        largest = np.argsort(-fractions, axis=1, kind="stable")[:, :MAX_CAPPED_RESTARTS]
        points = values[:, None].repeat(largest.shape[1], axis=1)
        rows, ranks = np.nonzero(np.take_along_axis(fractions, largest, axis=1) > LARGE_SCALE_FRACTION)
        capped_slots = slots[largest[rows, ranks]]
        points[rows, ranks, capped_slots] = self.space.upper_bounds[capped_slots]
        return np.concatenate([restarts, points], axis=1)

    def _list_sharpness_names(self) -> list[str]:
        name = self._get_scaled_quantity(self._sensitivity)[0]
        return [name] if name in self.space.slots else []

    def _get_scaled_quantity(self, name: str) -> tuple[str, float]:
        if self._searches_scales and name == self._sensitivity:
            return self._attention, self._geometry.r / self._geometry.p
        return name, 1

    def generate_bound_candidates(self, values: Array) -> Iterator[Array]:
        yield from super().generate_bound_candidates(values)
        if self._are_both_free and not self._searches_scales:
            # The sensitivity can also rise to its bound on the dimension with the largest weight alone.
            candidate, slot = values.copy(), self.space.slots[self._sensitivity]
            limit, weights = self.space.upper_bounds[slot], candidate[:, self.space.slots[self._attention]]
            largest = (np.arange(len(candidate)), weights.argmax(axis=1))
            weights *= (candidate[:, slot, None] / limit) ** (self._geometry.r / self._geometry.p)
            weights[largest] += 1 - weights.sum(axis=1)
            candidate[:, slot] = limit
            yield candidate

    def _find_bound_sides(self, vector: Array) -> dict[str, str]:
        sides = super()._find_bound_sides(vector)
        if not self._searches_scales:
            return sides
        columns = next(bound.columns for bound in self.parameters if bound.name == self._attention)
        nonzero = [column for column in columns if sides[column] != "lower"]
        is_capped = any(sides[column] == "upper" for column in columns)
        sides |= dict.fromkeys(nonzero or columns, "upper" if len(nonzero) == 1 else "")
        return {self._sensitivity: "upper" if is_capped else "" if nonzero else "lower", **sides}


class DecodedReparameterization(Reparameterization):
    """Quantities that a function converts to some of the parameters: the slopes and intercepts of a probit regression.

    Parameters
    ----------
    predictor, replacements, sizes
        As for `Reparameterization`.
    decode : callable
        Maps a batch of all the searched quantities to the values of the replaced parameters.
    inverted : collection of str, optional
        The parameters that decrease as their quantity increases.
    """

    is_design_specific = True

    def __init__(
        self,
        predictor: Predictor,
        replacements: Mapping[str, Array | Range],
        decode: Callable[[Values], Values],
        *,
        inverted: Collection[str] = (),
        sizes: Mapping[str, int] | None = None,
    ) -> None:
        super().__init__(predictor, replacements, sizes)
        self._decode, self._inverted = decode, inverted
        self._decoded_names = [name for name, setting in replacements.items() if isinstance(setting, Range)]

    def _list_sharpness_names(self) -> list[str]:
        return self._decoded_names

    def to_predictor_values(self, values: Array) -> dict[str, Array]:
        batch = super().to_predictor_values(values)
        return {**batch, **self._decode(batch)}

    def _find_bound_sides(self, vector: Array) -> dict[str, str]:
        sides = super()._find_bound_sides(vector)
        for column in (column for bound in self.parameters if bound.name in self._inverted for column in bound.columns):
            sides[column] = {"lower": "upper", "upper": "lower", "": ""}[sides[column]]
        return sides

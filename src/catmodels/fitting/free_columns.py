"""The columns of a fit that can have an interval, and the limits of their values."""

from collections.abc import Collection
from itertools import cycle

import numpy as np

from catmodels.fitting.results import FitBatch
from catmodels.models.base import Model
from catmodels.models.predictor import Predictor
from catmodels.parameters import BoundParameter, Free, Parameter, Values
from catmodels.search.parameter_space import ParameterSpace
from catmodels.validation import Array

SCALE_LIMITS = {"simplex": (0, 1), "direction": (-1, 1)}  # a direction is reported with unit length


def get_parameter_limits(model: Model, bound: BoundParameter) -> tuple[float, float]:
    """Return the legal range of a free parameter's entries, within any bounds that the user set."""
    assert bound.search_range
    low, high = SCALE_LIMITS.get(bound.search_range.scale, bound.declaration.legal)
    if bound.declaration.is_lapse_rate:  # its range is an assumption, which separates lapses from noise
        low, high = float(bound.search_range.low), float(bound.search_range.high)
    # A legal limit that only prevents underflow or overflow stands for 0 or infinity.
    low = 0 if 0 < low < 1e-99 else low
    high = np.inf if high > 1e19 else high
    if isinstance(setting := getattr(model, bound.name, None), Free):
        low = low if setting.low is None else max(low, setting.low)
        high = high if setting.high is None else min(high, setting.high)
    return low, high


class FreeColumns:
    """The entries of a predictor's continuous free parameters, in the form that a table reports.

    Parameters
    ----------
    predictor : Predictor
        The model on its design.
    include_derived : bool
        Whether to append the derived parameters that vary with a free one and differ from it.
    selected_names : collection of str, optional
        The free parameters to include. The default is all of them.

    Attributes
    ----------
    names : list of str
        The column names. An array "by column" has them on its last axis.
    space : ParameterSpace
        The space of these parameters, and of any free choices.
    slots : ndarray of shape (column_count,)
        The slot of each column in `space`.
    lower_limits, upper_limits : ndarray of shape (column_count,)
        The legal range of each column, within any bounds that the user set. It can exceed the search range.
    parameter_names : list of str
        The parameter of each column that is not derived. Those columns come first.
    declarations : list of Parameter
        The declaration of each column's parameter.
    source_names : list of str
        The free parameter that each column is an entry of, or is derived from.
    source_columns : dict
        For each derived column, the column that it is computed from.
    identical_columns : dict
        The same for the derived columns that equal their source, and are therefore not in `names`.
    """

    def __init__(
        self, predictor: Predictor, *, include_derived: bool, selected_names: Collection[str] | None = None
    ) -> None:
        self.model = predictor.model
        free = {bound.name: bound for bound in predictor.free_parameters}
        if selected_names is not None:
            free = {name: bound for name, bound in free.items() if name in selected_names}
        derived = [entry for entry in predictor.derived_parameters if include_derived and entry.source in free]
        self.source_columns: dict[str, str] = {}
        self.identical_columns: dict[str, str] = {}
        for entry in derived:
            columns = self.identical_columns if entry.is_identical else self.source_columns
            columns.update(zip(entry.parameter.columns, cycle(free[entry.source].columns)))
        self._derived = [entry for entry in derived if not entry.is_identical]
        parameters = [*free.values(), *(entry.parameter for entry in self._derived)]
        self.space = ParameterSpace(parameters)
        self.slots = self.space.continuous_slots
        self.names = [self.space.columns[slot] for slot in self.slots.tolist()]

        self.parameter_names: list[str] = []
        self.source_names: list[str] = []
        self.declarations: list[Parameter] = []
        sources = {entry.parameter.name: entry.source for entry in self._derived}
        limits = []
        for bound in parameters:
            if not bound.search_range or bound.search_range.scale == "choice":
                continue
            limits += [get_parameter_limits(predictor.model, bound)] * len(bound.columns)
            self.declarations += [bound.declaration] * len(bound.columns)
            self.source_names += [sources.get(bound.name, bound.name)] * len(bound.columns)
            self.parameter_names += [bound.name] * len(bound.columns) if bound.name in free else []
        self.lower_limits, self.upper_limits = np.array(limits, float).reshape(-1, 2).T

    @classmethod
    def from_fits(cls, fits: FitBatch, *, include_derived: bool) -> FreeColumns:
        """Return the columns of the model that `fits` are of."""
        return cls(fits.fit_problem.predictor, include_derived=include_derived)

    def pack_values(self, values: Values, batch_size: int) -> Array:
        """Return a batch of the model's parameters, with the derived ones, as (batch_size, space.size) values."""
        derived_values = {entry.parameter.name: entry.compute(values[entry.source]) for entry in self._derived}
        return self.space.pack_values({**values, **derived_values}, batch_size)

    def to_positions(self, column_values: Array) -> Array:
        """Convert values by column to coordinates, which are logarithms for a parameter on a log scale."""
        values = np.zeros((*column_values.shape[:-1], self.space.size))
        values[..., self.slots] = column_values
        return np.asarray(self.space.to_coordinates(values)[..., self.slots])

    def to_values(self, positions: Array) -> Array:
        """Convert positions to values by column, which may lie outside the limits."""
        return self.space.to_unclipped_values(positions, self.slots)

    def extend_to_parameter_limits(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Move each interval end that is at a search bound to the legal limit, since the data did not determine it."""
        lower_bounds = self.space.lower_bounds[self.slots]
        upper_bounds = self.space.upper_bounds[self.slots]
        is_low_open = low <= lower_bounds + 1e-9 * np.abs(lower_bounds).clip(1e-3)
        is_high_open = high >= upper_bounds - 1e-9 * np.abs(upper_bounds).clip(1e-3)
        low = np.where(is_low_open, self.lower_limits, np.maximum(low, self.lower_limits))
        return low, np.where(is_high_open, self.upper_limits, np.minimum(high, self.upper_limits))

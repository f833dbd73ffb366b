"""The coordinates that a model receives: without redundant dimensions, and with `dimension_scaling` applied."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from catmodels.models.base import Model
from catmodels.observations.stimulus_encoding import StimulusEncoding
from catmodels.parameters import Free, Parameter
from catmodels.validation import Array


@dataclass(frozen=True)
class DimensionTransform:
    """Keeps the `dimensions`, and divides them by `scales`. None keeps all, or divides by 1."""

    dimensions: tuple[int, ...] | None = None
    scales: tuple[float, ...] | None = None
    notes: tuple[str, ...] = field(default=(), compare=False)  # why each other dimension is dropped

    def transform_points(self, points: Array) -> Array:
        points = points if self.dimensions is None else points[:, self.dimensions]
        return points if self.scales is None else points / self.scales

    def select_names(self, names: Sequence[str] | None) -> Any:
        """Return the entries of `names` for the dimensions that are kept."""
        return names if names is None or self.dimensions is None else [names[index] for index in self.dimensions]


def _depends_on_dimension_count(declaration: Parameter) -> bool:
    """Return whether the number of entries may depend on the dimensions, as that of any axis but the categories may."""
    return declaration.per not in (None, "category")


def _refers_to_dimensions(model: Model, name: str) -> bool:
    """Return whether a field's setting may change its meaning if a dimension is dropped."""
    setting = getattr(model, name)
    declaration = model.get_declarations().get(name)
    if isinstance(setting, Free | None):
        return False
    if model.get_index_settings().get(name) == "dimension":
        return True
    if declaration is None:  # an option; one that is not a scalar, such as a rule, may hold indices
        return not isinstance(setting, str | int | float)
    return declaration.is_discrete or (_depends_on_dimension_count(declaration) and isinstance(setting, tuple))


def can_drop_dimensions(model: Model) -> bool:
    """Return whether a redundant dimension would add free parameters, and no setting refers to the dimensions."""
    if any(_refers_to_dimensions(model, item.name) for item in fields(model)):
        return False
    declarations = model.get_declarations().items()
    return any(_depends_on_dimension_count(declaration) and model.is_free(name) for name, declaration in declarations)


def create_dimension_transform(
    points: Array, encoding: StimulusEncoding, drop_redundant: bool, scale_by_range: bool
) -> DimensionTransform:
    """Return the transform for a group whose stimuli are `points`.

    A feature is redundant if it is constant, or is one dimension that is a linear function of an earlier one.
    """
    ranges = np.ptp(points, axis=0)
    divisors = np.where(ranges > 0, ranges, 1)
    notes = {}
    features = encoding.features or encoding.dimension_names
    if drop_redundant and ranges.any():
        columns: dict[str, list[int]] = {}
        for index, feature in enumerate(features):
            columns.setdefault(feature, []).append(index)
        # Columns that are linear functions of each other are equal once their origin, range and sign are removed.
        offsets = (points - points[0]) / divisors
        signs = np.sign(offsets[(offsets != 0).argmax(axis=0), np.arange(len(ranges))])
        patterns = (offsets * signs).round(8) + 0.0  # adding 0.0 turns -0.0 into 0.0
        first_with_pattern: dict[bytes, str] = {}
        for feature, indices in columns.items():
            if not ranges[indices].any():
                notes[feature] = f"{feature} is constant"
            elif (original := first_with_pattern.setdefault(patterns[:, indices].tobytes(), feature)) != feature:
                notes[feature] = f"{feature} duplicates {original}"
    kept = [index for index, feature in enumerate(features) if feature not in notes]
    scales = tuple(divisors[kept].tolist()) if scale_by_range else None
    return DimensionTransform(tuple(kept) if notes else None, scales, tuple(notes.values()))

"""Whether redundant dimensions are dropped follows from a model's declarations."""

from dataclasses import dataclass, field

import pytest

import catmodels as cm
from catmodels.observations.dimension_transform import can_drop_dimensions


@dataclass(frozen=True, kw_only=True)
class PairwiseModel(cm.Model):
    interactions: object = cm.parameter("w", "the weight of each pair of dimensions", per="pair")
    bias: object = cm.parameter("b", "the bias toward each category", per="category")
    anchor: int | None = field(default=None, metadata={"selects": "dimension"})
    exponent: int = 1
    mask: tuple[bool, ...] | None = None


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, True),
        ({"interactions": cm.Free(0, 1), "bias": [1, 2], "exponent": 2}, True),
        ({"interactions": 1}, False),
        ({"interactions": [1, 2, 3]}, False),
        ({"anchor": 0}, False),
        ({"mask": (True, False, True)}, False),
    ],
)
def test_dimensions_are_dropped_if_they_add_parameters_and_no_setting_indexes_them(settings, expected):
    assert can_drop_dimensions(PairwiseModel(**settings)) is expected

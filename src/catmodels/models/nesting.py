"""Building blocks for the `list_nested_models` of a model that combines others."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from catmodels.design import Design
from catmodels.models.base import Model
from catmodels.parameters import Values


def convert_model[Other: Model](model: Model, model_class: type[Other], **changes: Any) -> Other:
    """Return an instance of `model_class` with the settings of `model` that it has too, and then `changes`."""
    common_settings = {
        item.name: getattr(model, item.name) for item in fields(model_class) if hasattr(model, item.name)
    }
    return model_class(**common_settings | changes)


def create_nested_embedding(model: Model, design: Design, **fixed: float) -> Callable[[Values], Values]:
    """Return a function that maps a nested model's values to those of `model`.

    The parameters in `fixed` take those values. Other free parameters that the nested model lacks take the lower end
    of their start range, or equal shares.
    """

    def embed_values(values: Values) -> Values:
        start_values = {
            bound.name: np.asarray(1 / len(bound.columns) if search.scale == "simplex" else search.starts[0])
            for bound in model.on(design).parameters
            if (search := bound.search_range)
        }
        return {**start_values, **values, **{name: np.asarray(value) for name, value in fixed.items()}}

    return embed_values

"""Models, settings and tables as JSON values, and back. Decoding constructs no model that is not registered.

A value that JSON has no type for becomes an object whose key "$" holds a tag: "number" for infinity or NaN, a key of
`TAGGED_CLASSES`, or a model's name.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from catmodels.analysis.model_settings import create_model
from catmodels.exceptions import InputError
from catmodels.models.base import Model
from catmodels.models.registry import ENTRY_POINT_GROUP, find_model_class, find_model_name, is_model_name
from catmodels.models.rules import Box, Rule
from catmodels.parameters import Free

TAG_KEY = "$"
TAGGED_CLASSES: dict[str, type[Free | Rule | Box]] = {"free": Free, "rule": Rule, "box": Box}


class UnknownModelError(InputError):
    """A stored model is neither built in, registered nor declared by an installed package."""


def to_json_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return an object for each row of a table, with None for a missing value."""
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return [to_json_value(row) for row in rows]


def to_json_value(value: Any) -> Any:
    """Return `value` in JSON's types. Every array or collection becomes a list."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {TAG_KEY: "number", "value": str(value)}
    if isinstance(value, str | int | float | None):
        return value
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, Model | Free | Rule | Box):
        settings = {item.name: to_json_value(getattr(value, item.name)) for item in fields(value) if item.init}
        return {TAG_KEY: _get_tag(value), **settings}
    if isinstance(value, Mapping):
        return {str(name): to_json_value(item) for name, item in value.items()}
    if isinstance(value, np.ndarray | pd.DataFrame):
        array = np.asarray(value)
        is_plain = array.dtype.kind in "biuf" and np.isfinite(array).all()
        return array.tolist() if is_plain else to_json_value(array.tolist())
    if isinstance(value, Collection):
        return [to_json_value(item) for item in value]
    raise InputError(f"{value!r:.80} cannot be saved, because JSON has no form for a {type(value).__name__}.")


def from_json_value(entry: dict[str, Any]) -> Any:
    """Return the value that one JSON object stands for, given that its members are decoded, as an `object_hook`."""
    tag = entry.get(TAG_KEY)
    if not isinstance(tag, str):
        return entry
    members = {name: value for name, value in entry.items() if name != TAG_KEY}
    if tag == "number":
        return float(members["value"])
    if tag == "box":
        members["sides"] = {int(dimension): tuple(bounds) for dimension, bounds in members["sides"].items()}
    return TAGGED_CLASSES[tag](**members) if tag in TAGGED_CLASSES else create_stored_model(tag, members)


def decode_json_value(value: Any) -> Any:
    """Apply `from_json_value` to every object in a parsed JSON value, from the innermost outward."""
    if isinstance(value, dict):
        return from_json_value({name: decode_json_value(item) for name, item in value.items()})
    return [decode_json_value(item) for item in value] if isinstance(value, list) else value


def create_stored_model(name: str, settings: Mapping[str, Any]) -> Model:
    """Construct the model that was stored under `name` with these decoded settings."""
    if not is_model_name(name):
        raise UnknownModelError(
            f"the model {name!r} is not installed or registered. Install the package that provides it, or first set "
            f"catmodels.models.REGISTRY[{name!r}] to its class."
        )
    return create_model(find_model_class(name), settings)


def _get_tag(value: Model | Free | Rule | Box) -> str:
    if not isinstance(value, Model):
        return next(tag for tag, tagged_class in TAGGED_CLASSES.items() if isinstance(value, tagged_class))
    if (name := find_model_name(type(value))) is None:
        class_name = type(value).__name__
        raise InputError(
            f"{class_name} cannot be saved, because it is not registered. Set catmodels.models.REGISTRY"
            f"[{class_name.lower()!r}] = {class_name} before saving and before loading, or declare it in the "
            f"entry-point group {ENTRY_POINT_GROUP!r} of an installed package."
        )
    return name

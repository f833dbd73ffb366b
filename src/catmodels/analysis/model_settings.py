"""A model's settings from text or from a file, checked against the annotations of its fields."""

from annotationlib import Format
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, fields
from types import NoneType
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import ArrayLike

from catmodels.exceptions import InputError
from catmodels.messages import create_unknown_name_error
from catmodels.models.base import Model
from catmodels.models.rules import Box, Rule
from catmodels.observations.options import parse_range
from catmodels.parameters import Free

RESERVED_WORDS = {"free": Free(), "true": True, "false": False, "none": None}
BOOLEAN_WORDS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def parse_setting_value(text: str) -> Any:
    """Return the value of a reserved word, a range LO..HI, a number or a list of numbers, or else `text` itself."""
    if text.casefold() in RESERVED_WORDS:
        return RESERVED_WORDS[text.casefold()]
    if bounds := parse_range(text):
        return Free(*bounds)
    try:
        numbers = [int(part) if part.strip().lstrip("-").isdecimal() else float(part) for part in text.split(",")]
    except ValueError:
        return text
    return numbers if len(numbers) > 1 else numbers[0]


def parse_setting(model_class: type[Model], name: str, text: str) -> Any:
    """Return the value of the field `name` that `text` stands for. A `Literal` choice matches in any letter case."""
    types = list(_iter_union_members(_get_annotations(model_class)[name]))
    choices = [choice for member in types if get_origin(member) is Literal for choice in get_args(member)]
    if text in choices or types == [str]:
        return text
    for choice in choices:
        if isinstance(choice, str) and choice.casefold() == text.casefold():
            return choice
    value = parse_setting_value(text)
    if set(types) == {str, NoneType}:
        return None if value is None else text
    if bool in types and all(member in (bool, NoneType) for member in types) and value is not None:
        if text.casefold() not in BOOLEAN_WORDS:
            raise InputError(f"{model_class.__name__} {name} must be true or false, not {text!r}.")
        return BOOLEAN_WORDS[text.casefold()]
    return value


def create_model(model_class: type[Model], settings: Mapping[str, Any]) -> Model:
    """Construct a model from settings that came from text or from a file.

    An unknown, missing or mistyped setting raises InputError before the constructor runs, so that a TypeError from the
    constructor is a bug in the model.
    """
    title, annotations = model_class.__name__, _get_annotations(model_class)
    model_fields = {item.name: item for item in fields(model_class) if item.init}
    for name, value in settings.items():
        if name not in model_fields:
            raise create_unknown_name_error(f"{title} setting", name, list(model_fields))
        is_parameter = name in model_class.get_declarations()  # `Model.__post_init__` validates those
        is_default = value is model_fields[name].default
        if not (is_parameter or is_default or _matches_annotation(value, annotations[name])):
            raise InputError(f"{title} {name} must be {_describe_annotation(annotations[name])}, not {value!r:.80}.")
    for name, item in model_fields.items():
        if name not in settings and item.default is MISSING and item.default_factory is MISSING:
            raise InputError(f"{title} {name} has no default, and must be set.")
    return model_class(**settings)


def _get_annotations(model_class: type[Model]) -> dict[str, Any]:
    return get_type_hints(model_class, format=Format.FORWARDREF)


def _iter_union_members(annotation: Any) -> Iterator[Any]:
    """Yield the alternatives in an annotation, with every type alias except `ArrayLike` expanded."""
    if isinstance(annotation, TypeAliasType) and annotation is not ArrayLike:
        yield from _iter_union_members(annotation.__value__)
    elif get_origin(annotation) is Union:
        for member in get_args(annotation):
            yield from _iter_union_members(member)
    else:
        yield annotation


def _matches_annotation(value: Any, annotation: Any) -> bool:
    return any(_matches_type(value, member) for member in _iter_union_members(annotation))


def _matches_type(value: Any, member: Any) -> bool:
    """Return whether `value` can stand for the type `member`. A type that is not listed here accepts any value."""
    if get_origin(member) is Literal:
        return value in get_args(member)
    if get_origin(member) is Sequence:
        return isinstance(value, list | tuple) and all(_matches_annotation(item, *get_args(member)) for item in value)
    if member is ArrayLike:
        return isinstance(value, int | float | list | tuple | np.ndarray)
    if member in (int, float):
        return isinstance(value, int | float)
    if member in (NoneType, str, Rule, Box):
        return isinstance(value, member)
    return True


def _describe_annotation(annotation: Any) -> str:
    descriptions = {ArrayLike: "an array", int: "an integer", float: "a number", str: "text", NoneType: "None"}
    alternatives: list[str] = []
    for member in _iter_union_members(annotation):
        if get_origin(member) is Literal:
            alternatives += map(repr, get_args(member))
        elif get_origin(member) is Sequence:
            alternatives.append(f"a list, each item of which is {_describe_annotation(*get_args(member))},")
        else:
            alternatives.append(descriptions.get(member) or f"a {getattr(member, '__name__', member)}")
    return " or ".join(alternatives).removesuffix(",")

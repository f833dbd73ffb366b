"""Defaults and choices as the library's signatures declare them, so that no interface has a copy of its own."""

import inspect
from collections.abc import Callable
from typing import Any, Literal, TypeAliasType, get_args, get_origin, get_type_hints


def get_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the default of each parameter that has one."""
    parameters = inspect.signature(function).parameters
    return {name: item.default for name, item in parameters.items() if item.default is not item.empty}


def get_choices(function: Callable[..., Any], name: str) -> tuple[str, ...]:
    """Return the values that the parameter `name` accepts, or () if it is not annotated with a `Literal`."""
    annotation = get_type_hints(function)[name]
    if isinstance(annotation, TypeAliasType):
        annotation = annotation.__value__
    return get_args(annotation) if get_origin(annotation) is Literal else ()

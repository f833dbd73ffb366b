"""The data options as typed keywords of `fit` and its relatives. `DataOptions` declares and describes them."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from os import PathLike
from typing import Any, Literal, TypedDict, cast, get_args
lazy from difflib import get_close_matches

import pandas as pd

from catmodels.observations.options import DECLARATIONS, MemoryKind, Names, RowFilters, expand_docstring
from catmodels.validation import validate_boolean


class ItemKeywords(TypedDict, total=False):
    """The keywords that describe stimuli, labels, groups and rows."""

    dims: Names
    category: str | None
    categories: Names
    split_column: Names
    dimension_scaling: Literal["range", "none"] | None
    axes: Literal["meaningful"] | None
    stimuli: str | PathLike[str] | pd.DataFrame | None
    on: Names
    frequency: str | float | None
    design: str | PathLike[str] | pd.DataFrame | None
    blocks: int | None
    map: Mapping[Any, Any]
    columns: Names
    sheet: str | None
    decimal: Literal["point", "comma"] | None
    by: Names
    block_size: int | None
    participant: Names
    trial: Names
    where: RowFilters
    train_where: RowFilters
    memory: MemoryKind | None


class DataKeywords(ItemKeywords, total=False):
    """The keywords of `ItemKeywords`, and those that describe responses."""

    response: str | None
    counts: Mapping[str, str]
    proportion: Mapping[str, str]
    accuracy: str | None
    error: str | None
    n: str | float | None
    rt: str | None


EMPTY_VALUES: dict[str, Any] = {"names": (), "texts": (), "pairs": {}, "filters": {}}


def expand_keywords[Function: Callable[..., Any]](function: Function) -> Function:
    """List the keywords of a last parameter `**options: Unpack[...]` in a function's signature and docstring.

    Type checkers read them from the annotation, and this gives them to `help` and to completion in a notebook. They
    replace the line "**options" in the docstring's Parameters section. Any other keyword raises TypeError, and
    a boolean keyword with another value raises InputError.
    """
    signature = inspect.signature(function)
    *parameters, options = signature.parameters.values()
    [keywords] = get_args(options.annotation)
    for name, annotation in keywords.__annotations__.items():
        default = EMPTY_VALUES.get(DECLARATIONS[name].kind)
        parameters.append(inspect.Parameter(name, options.KEYWORD_ONLY, default=default, annotation=annotation))

    @wraps(function)
    def call_function(*arguments: Any, **given: Any) -> Any:
        for name in given.keys() - {parameter.name for parameter in parameters}:
            matches = get_close_matches(name, [parameter.name for parameter in parameters], 1)
            hint = f". Did you mean {matches[0]!r}?" if matches else ""
            raise TypeError(f"{function.__qualname__}() got an unexpected keyword argument {name!r}{hint}")
        for parameter in parameters:
            if parameter.annotation is bool and parameter.name in given:
                validate_boolean(parameter.name, given[parameter.name])
        return function(*arguments, **given)

    call_function.__doc__ = expand_docstring(function.__doc__, keywords.__annotations__)
    call_function.__dict__["__signature__"] = signature.replace(parameters=parameters)
    return cast(Function, call_function)

"""The available models and their parameters as a table, read from their declarations."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import MISSING, Field, fields
from typing import Any

import pandas as pd

from catmodels.analysis.model_specs import parse_model_spec
from catmodels.messages import logger
from catmodels.models.base import Model
from catmodels.models.registry import find_model_class, list_model_names
from catmodels.parameters import Parameter

COLUMNS = ["model", "name", "default", "bounds", "per", "meaning", "source"]
FREE_WHEN_DESCRIPTIONS = {
    "any": "free in a fit",
    "likelihood": "free in a fit by likelihood",
    "response_times": "free in a fit to response times",
    "individual": "free unless counts are pooled",
    "training": "free if training trials are scored",
}


def describe_models(name: str | None = None) -> pd.DataFrame:
    """List the parameters and options of every available model, or of one.

    Parameters
    ----------
    name : str, optional
        A model's name, such as "gcm". The default is every built-in and registered model, and those of other installed
        packages. One that cannot be imported is omitted, with a logged warning.

    Returns
    -------
    DataFrame
        A row for each parameter and option, with the columns model, name, default, bounds, per, meaning and source.

    Raises
    ------
    InputError
        If no model has this `name`.

    Examples
    --------
    >>> describe_models("gcm").loc[1, ["name", "default", "bounds"]].tolist()
    ['gamma', 'free', '0.01..20']
    """
    if name is None:
        model_classes = _load_model_classes()
    else:
        spec = parse_model_spec(name)
        model_classes = {spec.name: spec.model_class}
    rows = [
        (model_name, *cells, model_class.source)
        for model_name, model_class in model_classes.items()
        for cells in _describe_settings(model_class)
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def get_model_description(name: str) -> str:
    """Return a model's equations and the meanings of its options, from its numpydoc docstring."""
    model_class = parse_model_spec(name).model_class
    summary, *sections = re.split(r"\n([A-Z][A-Za-z ]+)\n-{3,}\n", inspect.getdoc(model_class) or "")
    parameter_section = dict(zip(sections[::2], sections[1::2], strict=True)).get("Parameters", "")
    entries = re.finditer(r"^(\w+) : .*(?:\n    .*)*", parameter_section, re.MULTILINE)
    options = "\n".join(entry[0] for entry in entries if entry[1] not in model_class.get_declarations())
    equations = summary.partition("\n>>>")[0].replace("::\n", ":\n")
    return f"{equations.strip()}\n\n{options}".strip()


def _load_model_classes() -> dict[str, type[Model]]:
    model_classes = {}
    for name in list_model_names():
        try:
            model_classes[name] = find_model_class(name)
        except Exception as error:  # importing another package can raise any exception
            logger.warning("The model %s cannot be loaded (%s: %s).", name, type(error).__name__, error)
    return model_classes


def _describe_settings(model_class: type[Model]) -> Iterator[tuple[str, str, str, str, str]]:
    """Yield the cells from name to meaning for each parameter, and then for each option."""
    declarations = model_class.get_declarations()
    for name, parameter in declarations.items():
        yield name, _format_default(parameter), _format_bounds(parameter), parameter.per or "", parameter.meaning
    for option in fields(model_class):
        if option.name not in declarations:
            yield option.name, _format_option_default(option), "", "", "an option"


def _format_option_default(option: Field[Any]) -> str:
    default = option.default if option.default_factory is MISSING else option.default_factory()
    if default is MISSING:
        return "required"
    return str(default).lower() if isinstance(default, bool | None) else str(default)


def _format_default(parameter: Parameter) -> str:
    if parameter.default is None:
        if parameter.derived:
            return "from the design"
        return "searched" if parameter.is_discrete else "free"
    value = "equal" if parameter.relative else f"{parameter.default:g}"
    return value if parameter.free_when is None else f"{value}; {FREE_WHEN_DESCRIPTIONS[parameter.free_when]}"


def _format_bounds(parameter: Parameter) -> str:
    if parameter.is_discrete:
        return ""
    if parameter.search is None:
        return "from the stimuli"
    return "sums to 1" if parameter.is_simplex else f"{parameter.search.low:g}..{parameter.search.high:g}"

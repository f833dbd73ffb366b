"""Convert parsed arguments to the library's keywords. Only what the user gave is passed on."""

from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from catmodels.analysis.model_settings import parse_setting_value
from catmodels.analysis.model_specs import ModelSpec, apply_settings, parse_model_specs
from catmodels.exceptions import InputError
from catmodels.io.table_reader import list_data_files
from catmodels.messages import format_flag
from catmodels.observations.options import DECLARATIONS, parse_filters, parse_range
from catmodels.parameters import Free


def select_options(arguments: Namespace, *names: str) -> dict[str, Any]:
    """Return those of these arguments that the command has and the user gave."""
    return {name: value for name in names if (value := getattr(arguments, name, None)) not in (None, [])}


def _merge_assignments(flag: str, assignments: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in assignments:
        if values.setdefault(name, value) != value:
            raise InputError(f"{name} is given two meanings in {flag}.")
    return values


def select_data_options(arguments: Namespace) -> dict[str, Any]:
    """Return the keywords of `DataOptions`."""
    options = select_options(arguments, *DECLARATIONS)
    for name, value in options.items():
        if DECLARATIONS[name].kind == "pairs":
            options[name] = _merge_assignments(format_flag(name), value)
        elif DECLARATIONS[name].kind == "filters":
            options[name] = parse_filters(value)
    return options


def parse_draws(arguments: Namespace) -> dict[str, Any]:
    """Return the keyword `draw`."""
    return _merge_assignments("--draw", ((name, parse_setting_value(text)) for name, text in arguments.draw))


def create_model_specs(arguments: Namespace) -> list[ModelSpec]:
    """Return the models, with --set, --free and --bounds applied."""
    bounded = []
    for name, text in getattr(arguments, "bounds", ()):
        if (bounds := parse_range(text)) is None:
            raise InputError(f"--bounds {name} must be of the form LO..HI, such as 0..20, not {text!r}.")
        bounded.append((name, Free(*bounds)))
    unbounded = [(name, Free()) for name in getattr(arguments, "free", ()) if name not in dict(bounded)]
    settings = _merge_assignments("--set, --free and --bounds", [*arguments.set, *unbounded, *bounded])
    return apply_settings(parse_model_specs(arguments.model), settings)


def list_input_files(arguments: Namespace) -> list[str]:
    """Return every data file that the arguments name."""
    table_names = [name for name, declaration in DECLARATIONS.items() if declaration.kind == "table"]
    sources = select_options(arguments, "files", *table_names).values()
    return [str(path) for source in sources if source for path in list_data_files(source)]

"""Types of flags, and the groups of flags that several commands share. This module imports no numerical library.

A flag that the user omits is None or empty and is not passed on, so that the library's default applies. The library
also validates the values. A test compares the defaults and choices that a help text states with its signatures.
"""

from argparse import ArgumentParser, ArgumentTypeError, _ActionsContainer, _ArgumentGroup
from collections.abc import Callable
from typing import Any

from catmodels.messages import format_flag
from catmodels.observations.options import DECLARATIONS, SECTIONS


def parse_names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not any(names):
        raise ArgumentTypeError(f"{text!r} contains no name")
    return names


def parse_assignment(text: str) -> tuple[str, str]:
    """Return the two sides of NAME=VALUE. The name may start with =, as a label in a spreadsheet can."""
    name, separator, value = text.rpartition("=") if text.startswith("=") else text.partition("=")
    if not (separator and name.strip()):
        raise ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name.strip(), value.strip()


def parse_assignments(text: str) -> list[tuple[str, str]]:
    return [parse_assignment(part) for part in text.split(",")]


def parse_column_or_number(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text


def add_integer_flag(group: _ActionsContainer, flag: str, description: str, is_required: bool = False) -> None:
    group.add_argument(flag, type=int, required=is_required, metavar="N", help=description)


def add_list_flag(
    group: _ActionsContainer, flag: str, metavar: str, description: str, parse: Callable[[str], list[Any]] = parse_names
) -> None:
    """Add a repeatable flag whose values `parse` converts to lists, which are concatenated."""
    group.add_argument(flag, type=parse, action="extend", default=[], metavar=metavar, help=description)


def add_assignment_flag(group: _ActionsContainer, flag: str, metavar: str, description: str) -> None:
    """Add a repeatable flag that takes one NAME=VALUE, in which the value may contain commas."""
    add_list_flag(group, flag, metavar, description, lambda text: [parse_assignment(text)])


def add_data_flag(group: _ActionsContainer, name: str) -> None:
    """Add the flag for the field `name` of `DataOptions`."""
    declaration = DECLARATIONS[name]
    flag = format_flag(name)
    metavar = declaration.metavar or ""
    match declaration.kind:
        case "names":
            add_list_flag(group, flag, metavar, declaration.description)
        case "pairs":
            add_list_flag(group, flag, metavar, declaration.description, parse_assignments)
        case "texts":
            add_list_flag(group, flag, metavar, declaration.description, lambda text: [text])
        case "filters":
            add_assignment_flag(group, flag, metavar, declaration.description)
        case kind:
            parsers: dict[str, Callable[[str], Any]] = {"integer": int, "amount": parse_column_or_number}
            group.add_argument(
                flag,
                type=parsers.get(kind, str),
                choices=declaration.choices or None,
                metavar=declaration.metavar,
                help=declaration.description,
            )


def add_data_flags(parser: ArgumentParser, *sections: str) -> None:
    """Add a group with the data flags of each of these keys of `SECTIONS`."""
    for section in sections:
        group = parser.add_argument_group(SECTIONS[section])
        for name, declaration in DECLARATIONS.items():
            if declaration.section == section:
                add_data_flag(group, name)


def add_file_format_flags(group: _ActionsContainer) -> None:
    add_data_flag(group, "sheet")
    add_data_flag(group, "decimal")


def add_seed_flag(group: _ActionsContainer) -> None:
    add_integer_flag(group, "--seed", "the seed of all random numbers (default 0)")


def add_set_flag(group: _ActionsContainer) -> None:
    add_assignment_flag(group, "--set", "NAME=VALUE", "fix a parameter or choose an option, in each model that has it")


def add_draw_flag(group: _ActionsContainer) -> None:
    add_assignment_flag(group, "--draw", "NAME=LO..HI", "a parameter's true values: a range, or one value")


def add_learners_flag(group: _ActionsContainer) -> None:
    add_integer_flag(group, "--learners", "the number of simulated runs of a stochastic learner (default 256)")


def add_parameter_flags(parser: ArgumentParser) -> _ArgumentGroup:
    """Add and return the group of flags that configure a model."""
    group = parser.add_argument_group("parameters")
    add_set_flag(group)
    add_seed_flag(group)
    return group


def add_search_flags(group: _ActionsContainer) -> None:
    add_list_flag(group, "--free", "NAME", "fit a parameter that is fixed by default")
    add_assignment_flag(group, "--bounds", "NAME=LO..HI", "fit a parameter within this range")
    add_integer_flag(group, "--starts", "the number of start points of each fit; the default depends on the model")
    add_learners_flag(group)


def add_output_flags(parser: ArgumentParser, default_format: str = "table") -> _ArgumentGroup:
    """Add and return the group with --format."""
    group = parser.add_argument_group("output")
    description = f"the format of standard output (default {default_format})"
    group.add_argument("--format", choices=["table", "csv", "json"], help=description)
    parser.set_defaults(default_format=default_format)
    return group


def add_output_file_flags(parser: ArgumentParser, default_format: str = "table") -> None:
    group = add_output_flags(parser, default_format)
    group.add_argument("--out", dest="output_file", metavar="FILE", help="write the table to this CSV file")


def add_output_directory_flags(parser: ArgumentParser, description: str) -> None:
    add_output_flags(parser).add_argument("--out", dest="output_directory", metavar="DIR", help=description)

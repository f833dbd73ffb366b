"""The package's logger, and option names as the caller typed them. This module imports only the standard library."""

import json
import logging
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
lazy from difflib import get_close_matches

from catmodels.exceptions import InputError

_is_command_line = ContextVar("is_command_line", default=False)


class _DefaultHandler(logging.Handler):
    """Write to the current `sys.stderr`, unless the application has configured a handler of its own."""

    def emit(self, record: logging.LogRecord) -> None:
        if len(logger.handlers) == 1 and not logging.getLogger().handlers:
            print(self.format(record), file=sys.stderr)


# The summary of how the data were read is logged at INFO, and must be visible without any configuration.
logger = logging.getLogger("catmodels")
logger.setLevel(logging.INFO)
logger.addHandler(_DefaultHandler())


@contextmanager
def use_command_line_names() -> Iterator[None]:
    """Make `format_option` return command-line flags within the block."""
    token = _is_command_line.set(True)
    try:
        yield
    finally:
        _is_command_line.reset(token)


def format_flag(name: str) -> str:
    """Return the command-line flag for the Python keyword `name`."""
    return f"--{name.replace('_', '-')}"


def format_option(
    name: str, value: str | float | Sequence[str] | Mapping[str, str | Sequence[str]] | None = None
) -> str:
    """Return an option for a message: as a Python keyword or, in the command line, as a flag.

    A list within a mapping holds alternatives, for each of which the command line repeats the flag.

    >>> format_option("train_where"), format_option("memory", "final")
    ('train_where=', 'memory="final"')
    >>> with use_command_line_names():
    ...     format_option("map", {"d": "A", "k": "B"}), format_option("where", {"day": ["1", "2"]})
    ('--map d=A,k=B', '--where day=1 --where day=2')
    """
    if not _is_command_line.get():
        return f"{name}={'' if value is None else json.dumps(value, ensure_ascii=False)}"
    if value is None:
        return format_flag(name)
    if isinstance(value, Mapping):
        if all(isinstance(items, list) for items in value.values()):
            return " ".join(format_option(name, {key: item}) for key, items in value.items() for item in items)
        value = [f"{key}={item}" for key, item in value.items()]
    text = str(value) if isinstance(value, str | int | float) else ",".join(value)
    # argparse takes a separate word that starts with a hyphen for another flag.
    separator = "=" if text.startswith("-") else " "
    return f"{format_flag(name)}{separator}{shlex.quote(text)}"


def create_unknown_name_error(kind: str, name: str, known_names: Sequence[str]) -> InputError:
    """Return the error for a `name` that is not one of `known_names`, with the closest of them as a suggestion."""
    matches = get_close_matches(str(name), known_names, 1)
    hint = f"Did you mean {matches[0]}? " if matches else ""
    return InputError(f"There is no {kind} {name}. {hint}There are: {', '.join(known_names) or 'none'}.")

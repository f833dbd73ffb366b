"""Run one command. Bad input gives one message on standard error and the exit status 2."""

import logging
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module

from catmodels.cli.parser import COMMANDS, build_parser
from catmodels.exceptions import FitError, InputError
from catmodels.messages import logger, use_command_line_names


@contextmanager
def _log_to_stderr() -> Iterator[None]:
    """Write each of the package's log messages once to standard error, without a prefix, within the block."""
    handler = logging.StreamHandler(sys.stderr)
    was_propagating = logger.propagate
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.propagate = was_propagating
        logger.removeHandler(handler)


def _run_command(arguments: Namespace) -> int:
    """Run the command, print each distinct warning, and return the exit status."""
    # A study's options are keys of its file, which are spelled as the Python keywords.
    option_names = nullcontext() if arguments.command == "study" else use_command_line_names()
    with _log_to_stderr(), option_names, warnings.catch_warnings(record=True) as recorded_warnings:
        warnings.simplefilter("always", UserWarning)
        module = import_module(f"catmodels.cli.{COMMANDS[arguments.command].module_name}")
        status: int | None = getattr(module, f"run_{arguments.command}")(arguments)
    for message in dict.fromkeys(str(warning.message) for warning in recorded_warnings):
        print(message, file=sys.stderr)
    sys.stdout.flush()
    return status or 0


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, by default that of the process, and return the exit status."""
    tokens = list(sys.argv[1:] if argv is None else argv)
    separator_index = tokens.index("--") if tokens[:1] == ["study"] and "--" in tokens else len(tokens)
    parser = build_parser()
    arguments = parser.parse_args(tokens[:separator_index])
    arguments.snakemake_arguments = tokens[separator_index + 1 :]
    if arguments.command is None:
        parser.print_help()
        return 0
    # The library limits BLAS only in its parallel regions. This covers the rest of the command and a study's shards,
    # and keeps OpenBLAS from starting its threads when NumPy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        return _run_command(arguments)
    except BrokenPipeError:  # the reader, such as head, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (InputError, FitError, OSError, MemoryError) as error:
        message = str(error) or ("out of memory" if isinstance(error, MemoryError) else type(error).__name__)
        print(f"catmodels {arguments.command}: {message}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130

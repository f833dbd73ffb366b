"""Data go to standard output, and messages to standard error."""

import json
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from catmodels.analysis.encoding import to_json_records
from catmodels.analysis.formatting import format_table
from catmodels.exceptions import InputError
from catmodels.io.atomic import check_no_input_overwrite
from catmodels.io.table_writer import escape_formulas, write_csv, write_for_spreadsheet


def print_messages(*messages: str) -> None:
    for message in messages:
        print(message, file=sys.stderr)


@contextmanager
def _convert_encoding_errors() -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError as error:
        text = error.object[error.start : error.end]
        raise InputError(
            f"Standard output uses the encoding {sys.stdout.encoding}, which cannot represent {text!a}; "
            "set PYTHONIOENCODING=utf-8, or use --out."
        ) from None


def print_text(text: str) -> None:
    with _convert_encoding_errors():
        print(text)


def get_terminal_width() -> int | None:
    """Return the width at which tables wrap, or None if standard output is not a terminal."""
    return shutil.get_terminal_size().columns - 1 if sys.stdout.isatty() else None


def get_output_format(arguments: Namespace) -> str:
    return str(arguments.format or arguments.default_format)


def print_table(table: pd.DataFrame, arguments: Namespace) -> None:
    """Print a table in the format that --format selects."""
    match get_output_format(arguments):
        case "csv":
            with _convert_encoding_errors():
                write_csv(escape_formulas(table), sys.stdout)
        case "json":
            print_text(json.dumps(to_json_records(table.replace({np.inf: "inf", -np.inf: "-inf"})), indent=1))
        case _:
            print_text(format_table(table, width=get_terminal_width()))


def print_titled_tables(tables: Mapping[str, pd.DataFrame]) -> None:
    """Print each table that has rows as plain text, under a title derived from its name."""
    for name, table in tables.items():
        if len(table):
            title = name.replace("_", " ").capitalize()
            print_text(f"\n{format_table(table, title=title, width=get_terminal_width())}")


def check_output_file_flags(arguments: Namespace) -> None:
    """Raise InputError if --out FILE names a directory, or --format asks for another format than CSV with it."""
    if arguments.output_file is None:
        return
    if Path(arguments.output_file).is_dir():
        raise InputError(f"--out {arguments.output_file!r} is a directory; name a CSV file.")
    if arguments.format not in (None, "csv"):
        raise InputError(f"--out writes a CSV file; omit --format {arguments.format}, or redirect standard output.")


def write_output(table: pd.DataFrame, arguments: Namespace, inputs: Iterable[str]) -> None:
    """Write a table to the file in --out if there is one, and otherwise to standard output."""
    if arguments.output_file is None:
        print_table(table, arguments)
    else:
        check_no_input_overwrite([arguments.output_file], inputs)
        write_for_spreadsheet(table, arguments.output_file)
        print_messages(f"Wrote {len(table):,} rows to {arguments.output_file}.")

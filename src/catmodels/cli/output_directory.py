"""The directory in --out. Matplotlib is imported only if there is one."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

import pandas as pd

from catmodels.analysis.results import Result
from catmodels.cli.printing import print_messages
from catmodels.exceptions import InputError
from catmodels.io.atomic import check_no_input_overwrite
lazy from catmodels.report.folder import list_output_paths, write_result


def check_output_directory(directory: str | PathLike[str], inputs: Iterable[str | PathLike[str]]) -> None:
    """Raise InputError if results cannot be written there. Call this before the computation."""
    if Path(directory).exists() and not Path(directory).is_dir():
        raise InputError(f"--out {directory} is a file; name a directory.")
    check_no_input_overwrite(list_output_paths(directory), inputs)


def write_results(result: Result, directory: Path, tables: Mapping[str, pd.DataFrame]) -> None:
    write_result(result, directory, tables)
    print_messages(f"Wrote {directory / 'report.html'}, with its tables and plots beside it.")

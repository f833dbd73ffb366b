"""The commands fit and compare, which fit models to data and then analyze the result."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from catmodels.analysis.fit import fit
from catmodels.analysis.formatting import format_for_terminal
from catmodels.analysis.results import Result
from catmodels.cli import printing
from catmodels.cli.options import create_model_specs, list_input_files, select_data_options, select_options
from catmodels.cli.output_directory import check_output_directory, write_results
from catmodels.exceptions import InputError
from catmodels.messages import format_flag
from catmodels.report.analyses import ANALYSES, COMPARE_METHODS, Analysis

RESAMPLING_INTERVAL_METHODS = ("auto", "bootstrap", "participants")


def _fit_and_analyze(
    arguments: Namespace, analyses: Sequence[tuple[Analysis, Mapping[str, Any]]]
) -> tuple[Result, dict[str, pd.DataFrame]]:
    """Fit the models, and run each analysis with its options."""
    if arguments.output_directory is not None:
        check_output_directory(arguments.output_directory, list_input_files(arguments))
    fit_options = select_options(arguments, "share", "objective", "starts", "learners", "seed")
    result = fit(create_model_specs(arguments), arguments.files, **fit_options, **select_data_options(arguments))
    tables: dict[str, pd.DataFrame] = {}
    for analysis, options in analyses:
        result, new_tables = analysis.run(result, **options)
        tables |= new_tables
    return result, tables


def run_fit(arguments: Namespace) -> None:
    analyses: list[tuple[Analysis, dict[str, Any]]] = []
    if arguments.intervals is not None:
        options = {"method": arguments.intervals, **select_options(arguments, "resamples")}
        ANALYSES["intervals"].check_choices(options, lambda _: "--intervals")
        analyses.append((ANALYSES["intervals"], options))
    if arguments.resamples is not None and arguments.intervals not in RESAMPLING_INTERVAL_METHODS:
        raise InputError("--resamples applies only to --intervals bootstrap, participants or auto.")
    if arguments.pool:
        analyses.append((ANALYSES["pooling"], {}))
    result, tables = _fit_and_analyze(arguments, analyses)
    try:
        if arguments.output_directory is not None:
            write_results(result, Path(arguments.output_directory), tables)
    finally:  # print the fits even if they cannot be written
        if printing.get_output_format(arguments) == "table":
            printing.print_text(format_for_terminal(result.table, result.by, printing.get_terminal_width()))
            printing.print_titled_tables(tables)
        else:
            printing.print_table(result.table, arguments)
    printing.print_messages(*result.warning_messages)


def run_compare(arguments: Namespace) -> None:
    analysis = COMPARE_METHODS[arguments.method]
    options = select_options(arguments, *(name for other in COMPARE_METHODS.values() for name in other.option_names))
    for name in options:
        if name not in analysis.option_names:
            raise InputError(f"{format_flag(name)} does not apply to --method {arguments.method}.")
    analysis.check_choices(options, format_flag)
    result, tables = _fit_and_analyze(arguments, [(analysis, options)])
    try:
        if arguments.output_directory is not None:
            write_results(result, Path(arguments.output_directory), tables)
    finally:  # print the comparison even if it cannot be written
        printing.print_table(tables[analysis.table_names[0]], arguments)
    for _, row in result.table[result.table.nll.isna()].iterrows():
        printing.print_messages(f"Left out {' '.join(map(str, row[[*result.by, 'model']]))}: {row.problem}")

"""The commands recover and design, which evaluate an experiment's design by simulation."""

from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from catmodels.analysis.encoding import to_json_value
from catmodels.analysis.saved import get_package_versions
from catmodels.cli import printing
from catmodels.cli.options import create_model_specs, list_input_files, parse_draws, select_data_options, select_options
from catmodels.cli.output_directory import check_output_directory
from catmodels.exceptions import InputError
from catmodels.inference.design_search import search_design
from catmodels.inference.recovery import RecoverySimulation, recover
from catmodels.report.analyses import RECOVERY_SUMMARY_NAMES, create_sections
from catmodels.report.signatures import get_defaults
lazy from catmodels.report.folder import write_output_directory
lazy from catmodels.report.page import render_page

RECOVERY_OPTION_NAMES = ("datasets", "repeats", "test_only", "starts", "learners", "seed")


def run_recover(arguments: Namespace) -> None:
    if arguments.output_directory is not None:
        check_output_directory(arguments.output_directory, list_input_files(arguments))
    specs = create_model_specs(arguments)
    if arguments.table in ("confusion", "mimicry") and len(specs) < 2:
        raise InputError(f"--table {arguments.table} needs at least 2 models.")
    if arguments.test_only and arguments.blocks is None:
        raise InputError("--test-only needs --blocks, the training that precedes the test.")
    options = select_data_options(arguments) | select_options(arguments, *RECOVERY_OPTION_NAMES)
    options["draw"] = parse_draws(arguments)
    tables = recover(specs, arguments.files, **options).tables
    try:
        if arguments.output_directory is not None:
            _write_recovery(arguments, tables, {"models": {spec.name: spec.settings for spec in specs}, **options})
    finally:  # print the tables even if they cannot be written
        if printing.get_output_format(arguments) == "table" and not arguments.table:
            printing.print_titled_tables({name: tables[name] for name in RECOVERY_SUMMARY_NAMES if name in tables})
        else:
            name = arguments.table or ("confusion" if len(specs) > 1 else "parameters")
            printing.print_table(tables[f"recovery_{name}"], arguments)


def _write_recovery(arguments: Namespace, tables: Mapping[str, pd.DataFrame], options: Mapping[str, Any]) -> None:
    inputs = list_input_files(arguments)
    defaults = get_defaults(RecoverySimulation) | get_defaults(recover)
    settings = {"versions": get_package_versions(), "inputs": inputs, **options}
    settings |= {name: defaults[name] for name in RECOVERY_OPTION_NAMES if name not in options}
    page = render_page("Recovery on a design", [], list(create_sections(tables)), to_json_value(settings))
    write_output_directory(arguments.output_directory, inputs, tables, page)
    printing.print_messages(f"Wrote {Path(arguments.output_directory, 'report.html')}, with its tables beside it.")


def run_design(arguments: Namespace) -> None:
    printing.check_output_file_flags(arguments)
    options = select_options(arguments, "training", "transfer", "repeats", "blocks", "steps", "seed")
    options |= select_data_options(arguments)
    items, score = search_design(create_model_specs(arguments), arguments.files, draw=parse_draws(arguments), **options)
    printing.write_output(items, arguments, list_input_files(arguments))
    printing.print_messages(
        f"The design's score is {score:.3f}, where 0.5 is chance. It is optimistic; check the design with recover."
    )

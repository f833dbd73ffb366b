"""The command models."""

import textwrap
from argparse import Namespace

from catmodels.analysis.catalogue import describe_models, get_model_description
from catmodels.analysis.formatting import format_table
from catmodels.cli.printing import get_output_format, print_table, print_text


def run_models(arguments: Namespace) -> None:
    table = describe_models(arguments.model)
    if get_output_format(arguments) != "table":
        print_table(table, arguments)
        return
    for (name, source), rows in table.groupby(["model", "source"], sort=False):
        is_option = rows.meaning == "an option"
        parameters, options = rows[~is_option], rows[is_option]
        lines = [f"{name}: {source}"]
        if arguments.model:
            lines.append(f"\n{get_model_description(arguments.model)}\n")
        if len(parameters):
            text = format_table(parameters[["name", "default", "bounds", "per", "meaning"]], align="left")
            lines.append(textwrap.indent(text, "  "))
        if len(options):
            lines.append(f"  options: {', '.join(options['name'] + '=' + options['default'])}")
        print_text("\n".join([*lines, ""]))

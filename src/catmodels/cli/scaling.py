"""The command mds."""

from argparse import Namespace
from pathlib import Path

import pandas as pd

from catmodels import scaling
from catmodels.cli.options import select_options
from catmodels.cli.printing import check_output_file_flags, print_messages, write_output
from catmodels.cli.target_table import read_target
from catmodels.exceptions import InputError
from catmodels.io.cell_parsing import make_comparison_key
from catmodels.io.matrices import read_matrix
from catmodels.io.table_reader import list_data_files
from catmodels.report.signatures import get_defaults


def run_mds(arguments: Namespace) -> None:
    options = select_options(arguments, "kind", "dimensions", "metric", "scale", "ceiling", "starts", "seed")
    settings = get_defaults(scaling.mds) | options
    _check_flags(arguments, settings["scale"])
    stimuli, matrix = read_matrix(Path(arguments.file), sheet=arguments.sheet, decimal=arguments.decimal)
    inputs = [arguments.file]
    target_names: list[str] = []
    if arguments.target is not None:
        target_path, *other_paths = list_data_files(arguments.target)
        if other_paths:
            raise InputError(f"--target {arguments.target} contains {len(other_paths) + 1} data files; name one.")
        target_names, options["target"] = read_target(
            target_path, stimuli, arguments.target_dims, arguments.on, arguments.decimal
        )
        inputs.append(str(target_path))
    solution = scaling.mds(matrix, **options)
    generated_names = [f"dim{index + 1}" for index in range(len(target_names), solution.coordinates.shape[1])]
    for name in target_names:
        if make_comparison_key(name) in {"stimulus", *generated_names}:
            raise InputError(f"{arguments.target}: column {name} has the name of another output column; rename it.")
    axis_names = [*target_names, *generated_names]
    columns = dict(zip(axis_names, solution.coordinates.T, strict=True))
    write_output(pd.DataFrame({"stimulus": stimuli, **columns}), arguments, inputs)
    print_messages(
        f"Stress-1 {solution.stress:.4f}, raw stress {solution.raw_stress:.6g}; "
        f"{solution.agreeing_start_count} of {settings['starts']} starts reached it.",
        *_describe_axes(solution, axis_names, settings["metric"]),
    )


def _check_flags(arguments: Namespace, scale: str) -> None:
    check_output_file_flags(arguments)
    if arguments.kind == "similarity" and scale == "ratio" and arguments.ceiling is None:
        raise InputError(
            "Give the similarity of identical stimuli, such as the top of the rating scale, with --ceiling; "
            "or use --scale interval or --scale ordinal."
        )
    if arguments.kind == "distance" and arguments.ceiling is not None:
        raise InputError("--ceiling applies only to --similarities.")
    if arguments.target is None and (arguments.target_dims or arguments.on is not None):
        raise InputError("--target-dims and --on name columns of --target FILE, which is not given.")
    if arguments.target is not None and not arguments.target_dims:
        raise InputError("--target needs --target-dims, the columns that the axes should match.")


def _describe_axes(solution: scaling.Scaling, axis_names: list[str], metric: str) -> list[str]:
    if solution.axes == "arbitrary":
        reason = (
            "These are principal axes; any rotation fits equally well. Models that weight axes will refuse these "
            "coordinates: use --target or --metric cityblock."
        )
    elif solution.axes == "target":
        reason = "The solution is rotated to match --target-dims."
    elif metric == "cityblock":
        reason = "The city-block metric determines them."
    elif len(axis_names) == 1:
        reason = "In one dimension the two metrics are identical."
    else:
        reason = (
            "City-block distances fit clearly better, so the Euclidean solution is rotated to their axes; "
            "--metric cityblock gives the city-block solution itself."
        )
    messages = [f"Axes: {solution.axes}. {reason}"]
    if (correlations := solution.target_correlations) is not None:
        text = ", ".join(f"{name} {value:.3f}" for name, value in zip(axis_names, correlations, strict=False))
        messages.append(f"Correlations with the target: {text}.")
        if solution.axes == "target" and len(other_names := axis_names[len(correlations) :]) > 1:
            messages.append(
                f"The orientation of {', '.join(other_names)} is arbitrary; do not interpret their weights."
            )
    return messages

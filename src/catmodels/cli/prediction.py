"""The commands predict and simulate."""

from argparse import Namespace
from pathlib import Path

from catmodels.analysis.model_specs import ModelSpec
from catmodels.analysis.predict import predict
from catmodels.analysis.saved import SavedFit, load
from catmodels.analysis.simulate import simulate
from catmodels.cli.options import create_model_specs, list_input_files, select_data_options, select_options
from catmodels.cli.printing import check_output_file_flags, write_output
from catmodels.exceptions import InputError
from catmodels.models.registry import is_model_name


def _load_model(arguments: Namespace) -> tuple[list[ModelSpec] | SavedFit, list[str]]:
    """Return the model or the saved fit, and every file that the command reads."""
    path = Path(arguments.model)
    if is_model_name(arguments.model.partition(":")[0]) or not (path.suffix == ".json" or path.exists()):
        return create_model_specs(arguments), list_input_files(arguments)
    if arguments.set:
        raise InputError("A saved fit has its own parameters; omit --set.")
    return load(path), [*list_input_files(arguments), arguments.model, str(path / "fit.json")]


def run_predict(arguments: Namespace) -> None:
    check_output_file_flags(arguments)
    model, inputs = _load_model(arguments)
    options = select_options(arguments, "learners", "seed") | select_data_options(arguments)
    write_output(predict(model, arguments.files, **options), arguments, inputs)


def run_simulate(arguments: Namespace) -> None:
    check_output_file_flags(arguments)
    model, inputs = _load_model(arguments)
    options = select_options(arguments, "participants", "repeats", "rt_sd", "seed") | select_data_options(arguments)
    write_output(simulate(model, arguments.files, **options), arguments, inputs)

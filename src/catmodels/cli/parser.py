"""The commands and their arguments. This module imports no numerical library, so that --help is fast."""

from argparse import Action, ArgumentParser, RawDescriptionHelpFormatter, _ArgumentGroup
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn
lazy from importlib.metadata import version

from catmodels.cli import flags
from catmodels.cli.examples import EXAMPLES
from catmodels.observations.options import SECTIONS
from catmodels.report.analyses import COMPARE_METHODS, RECOVERY_TABLE_NAMES

DATA_FILES_HELP = "CSV, TSV, text or Excel files, or directories of them"
CORES_HELP = "the number of CPU cores; the default is all that are available"
INTERVAL_METHODS = ("auto", "fisher", "profile", "bootstrap", "participants")


class OneLineErrorParser(ArgumentParser):
    """A parser that reports an error without the usage."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        return super().parse_known_args(args and _attach_optional_values(args), namespace)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


class LazyVersionAction(Action):
    """Print the version. Unlike argparse's own action, this reads the package's metadata only when it is used."""

    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        print("catmodels", version("catmodels"))
        parser.exit()


def _add_models_and_files(parser: ArgumentParser, files_help: str) -> None:
    description = "see `catmodels models`; gcm:gamma=1 sets a parameter in one model only"
    parser.add_argument("model", metavar="MODEL[,MODEL...]", help=description)
    parser.add_argument("files", nargs="+", metavar="FILE", help=files_help)


def _add_fitting_arguments(parser: ArgumentParser) -> _ArgumentGroup:
    """Add the arguments that fit and compare share, and return the group for their analyses."""
    parser.usage = "%(prog)s MODEL[,MODEL...] FILE... --dims COL,COL --category COL --response COL [options]"
    _add_models_and_files(parser, DATA_FILES_HELP)
    flags.add_data_flags(parser, *SECTIONS)
    parameters = flags.add_parameter_flags(parser)
    flags.add_search_flags(parameters)
    flags.add_list_flag(
        parameters, "--share", "NAME", "fit one value to all groups jointly; all shares every parameter"
    )
    parameters.add_argument("--objective", metavar="{nll,sse}", help="the loss to minimize (default nll)")
    inference = parser.add_argument_group("inference")
    flags.add_output_directory_flags(parser, "also write the fits, predictions, plots and a report here")
    return inference


def _add_fit_arguments(parser: ArgumentParser) -> None:
    group = _add_fitting_arguments(parser)
    group.add_argument(
        "--intervals",
        nargs="?",
        const=INTERVAL_METHODS[0],
        metavar=f"{{{','.join(INTERVAL_METHODS)}}}",
        help="add 95%% intervals; auto, which needs no value, is participants for a fit to several, and else profile",
    )
    flags.add_integer_flag(group, "--resamples", "for bootstrap and participants intervals (default 1000)")
    group.add_argument("--pool", action="store_true", help="add estimates that are shrunk toward the other groups'")


def _add_compare_arguments(parser: ArgumentParser) -> None:
    group = _add_fitting_arguments(parser)
    group.add_argument(
        "--method",
        choices=list(COMPARE_METHODS),
        default="cv",
        help="a likelihood-ratio test, cross-validation (the default), frequencies among groups, or cross-fitting",
    )
    group.add_argument(
        "--across",
        metavar="{auto,trial,stimulus,participant}",
        help="for cv, the unit that is held out: participants where a fit has several, else trials (default auto)",
    )
    flags.add_integer_flag(group, "--folds", "for cv, the number of folds (default 10)")
    flags.add_integer_flag(
        group, "--resamples", "for lrt and mimicry, the number of simulated data sets (default 1000)"
    )


def _add_prediction_arguments(parser: ArgumentParser) -> _ArgumentGroup:
    """Add the arguments that predict and simulate share, and return the group of parameters."""
    parser.usage = "%(prog)s MODEL FILE... [options]"
    parser.add_argument("model", metavar="MODEL", help="a model's name, or a saved fit: fit.json or its directory")
    parser.add_argument("files", nargs="+", metavar="FILE", help=DATA_FILES_HELP)
    flags.add_data_flags(parser, "stimuli", "rows")
    return flags.add_parameter_flags(parser)


def _add_predict_arguments(parser: ArgumentParser) -> None:
    flags.add_learners_flag(_add_prediction_arguments(parser))
    flags.add_data_flag(parser, "response")
    flags.add_output_file_flags(parser)


def _add_simulate_arguments(parser: ArgumentParser) -> None:
    _add_prediction_arguments(parser)
    flags.add_integer_flag(parser, "--participants", "the number of simulated participants (default 1)")
    flags.add_integer_flag(parser, "--repeats", "the number of passes through the rows (default 1)")
    parser.add_argument(
        "--rt-sd",
        type=float,
        metavar="SD",
        help="the SD of a trial's response time (default: a fit's residual SD, or 0)",
    )
    flags.add_output_file_flags(parser, "csv")


def _add_recover_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL[,MODEL...] FILE --dims COL,COL --category COL --repeats N [options]"
    _add_models_and_files(parser, "the design, with one row per item")
    group = parser.add_argument_group("simulation")
    flags.add_integer_flag(group, "--datasets", "the number of participants simulated from each model (default 200)")
    flags.add_integer_flag(group, "--repeats", "the number of passes through the items (default 1)")
    group.add_argument(
        "--test-only", action="store_true", default=None, help="with --blocks, score only the test that follows them"
    )
    flags.add_draw_flag(group)
    group.add_argument(
        "--table",
        choices=[name.removeprefix("recovery_") for name in RECOVERY_TABLE_NAMES],
        help="print only this table; in csv or json the default is confusion, or parameters for one model",
    )
    flags.add_data_flags(parser, "stimuli", "rows")
    flags.add_search_flags(flags.add_parameter_flags(parser))
    flags.add_output_directory_flags(parser, "also write every table and a report here")


def _add_design_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL,MODEL FILE --dims COL,COL --training N --transfer N [options]"
    _add_models_and_files(parser, "the candidate stimuli, with one row per stimulus")
    flags.add_data_flag(parser, "dims")
    flags.add_integer_flag(parser, "--training", "the number of training items", is_required=True)
    flags.add_integer_flag(parser, "--transfer", "the number of transfer items", is_required=True)
    flags.add_integer_flag(parser, "--repeats", "the number of tests of each item (default 1)")
    flags.add_integer_flag(parser, "--blocks", "the number of training blocks, for a learner (default 10)")
    flags.add_integer_flag(parser, "--steps", "the number of designs to evaluate (default 400)")
    flags.add_seed_flag(parser)
    flags.add_draw_flag(parser)
    flags.add_set_flag(parser)
    flags.add_file_format_flags(parser)
    flags.add_output_file_flags(parser)


def _add_study_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s STUDY.yaml [options] [-- OPTIONS FOR SNAKEMAKE]"
    parser.add_argument("file", metavar="STUDY.yaml", help="see docs/studies.md")
    parser.add_argument(
        "--out", dest="output_directory", metavar="DIR", help="the output directory; the default is STUDY_results"
    )
    flags.add_integer_flag(parser, "--cores", CORES_HELP)
    parser.add_argument("--profile", metavar="DIR", help="a Snakemake profile, or slurm for the built-in one")
    flags.add_assignment_flag(
        parser,
        "--resource",
        "NAME=VALUE",
        "set one resource of each shard's job, such as slurm_partition, slurm_account, mem_mb or runtime, and keep "
        "the profile's others; can be repeated",
    )


def _add_mds_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a square matrix or one triangle of it, with or without names")
    kinds = parser.add_mutually_exclusive_group(required=True)
    kinds.add_argument(
        "--similarities", dest="kind", action="store_const", const="similarity", help="higher values are more similar"
    )
    kinds.add_argument(
        "--distances", dest="kind", action="store_const", const="distance", help="higher values are less similar"
    )
    flags.add_integer_flag(parser, "--dimensions", "the default is 2, or the number of --target-dims")
    parser.add_argument("--metric", metavar="{cityblock,euclidean}", help="the distance metric (default euclidean)")
    parser.add_argument(
        "--scale", metavar="{ratio,interval,ordinal}", help="ordinal is non-metric scaling (default ratio)"
    )
    parser.add_argument(
        "--ceiling", type=float, metavar="X", help="on a ratio scale, the similarity of identical stimuli"
    )
    flags.add_integer_flag(parser, "--starts", "the number of start points (default 20)")
    flags.add_seed_flag(parser)
    flags.add_file_format_flags(parser)
    group = parser.add_argument_group("rotation to known dimensions")
    group.add_argument("--target", metavar="FILE", help="a table with a row for each stimulus")
    description = "its columns that the leading axes should match, in any units"
    flags.add_list_flag(group, "--target-dims", "COL,COL", description)
    group.add_argument("--on", metavar="COL", help="its column of stimulus names; by default rows match by order")
    flags.add_output_file_flags(parser)


def _add_models_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="MODEL", help="show its equation, parameters, bounds and source")
    flags.add_output_flags(parser)


def _add_reproduce_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "targets", nargs="*", default=["all"], metavar="TARGET", help="all, np98, nj00, beyond or a file"
    )
    parser.add_argument(
        "--out", dest="output_directory", default=".", metavar="DIR", help="the directory in which results/ is written"
    )
    parser.add_argument("--external-data", metavar="DIR", help="the public data sets; see docs/reproduction.md")
    flags.add_integer_flag(parser, "--cores", CORES_HELP)
    flags.add_seed_flag(parser)


class Command(NamedTuple):
    """A subcommand. The function run_<name> in catmodels.cli.<module_name> runs it, and is imported only then."""

    module_name: str
    add_arguments: Callable[[ArgumentParser], None]
    summary: str


COMMANDS = {
    "fit": Command("fitting", _add_fit_arguments, "fit models to your data"),
    "compare": Command(
        "fitting", _add_compare_arguments, "compare models by a test, cross-validation, frequency or mimicry"
    ),
    "predict": Command(
        "prediction", _add_predict_arguments, "predict response probabilities, from given values or a saved fit"
    ),
    "simulate": Command(
        "prediction", _add_simulate_arguments, "simulate participants' trials, from given values or a saved fit"
    ),
    "recover": Command("designs", _add_recover_arguments, "simulate and refit, to see what a design can identify"),
    "design": Command("designs", _add_design_arguments, "find the items and labels that best distinguish two models"),
    "study": Command(
        "workflows", _add_study_arguments, "run the analyses in a study file, in shards, locally or on a cluster"
    ),
    "mds": Command("scaling", _add_mds_arguments, "find coordinates from similarities or distances"),
    "models": Command("catalogue", _add_models_arguments, "list the models, or describe one"),
    "reproduce": Command(
        "workflows", _add_reproduce_arguments, "regenerate both papers' tables and figures, and check them"
    ),
}


def _attach_optional_values(tokens: Sequence[str]) -> list[str]:
    """Give --intervals its default value where a file follows it, which argparse would take as the value."""
    attached = list(tokens)
    for index, following in enumerate(tokens[1:]):
        if tokens[index] != "--intervals" or following in ("", *INTERVAL_METHODS):
            continue
        if not following.isalpha() or Path(following).exists():
            attached[index] = f"--intervals={INTERVAL_METHODS[0]}"
    return attached


def build_parser() -> ArgumentParser:
    settings: dict[str, Any] = {"formatter_class": RawDescriptionHelpFormatter, "allow_abbrev": False}
    parser = OneLineErrorParser(
        prog="catmodels",
        description="Formal models of human categorization.",
        epilog=f"examples:{EXAMPLES['catmodels']}",
        **settings,
    )
    parser.add_argument("--version", action=LazyVersionAction, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, command in COMMANDS.items():
        description = f"{command.summary[0].upper()}{command.summary[1:]}."
        subparser = subparsers.add_parser(
            name, help=command.summary, description=description, epilog=f"examples:{EXAMPLES[name]}", **settings
        )
        command.add_arguments(subparser)
    return parser

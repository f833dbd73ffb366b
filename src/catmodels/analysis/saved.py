"""A fit without its data, which is enough to read the results and to predict new stimuli."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any, Unpack
lazy from importlib.metadata import version

import numpy as np
import pandas as pd

from catmodels.analysis.encoding import decode_json_value, to_json_value
from catmodels.analysis.fitted import FittedModel
from catmodels.analysis.formatting import format_as_html, format_for_terminal
from catmodels.analysis.prediction_table import create_response_columns, rename_conflicting_columns
from catmodels.analysis.progress import log_notes
from catmodels.analysis.results_table import describe_ranking_limits, summarize_fits
from catmodels.exceptions import FitError, InputError
from catmodels.io.atomic import check_no_input_overwrite
from catmodels.io.cell_parsing import make_comparison_key
from catmodels.messages import format_option
from catmodels.models.base import Model
from catmodels.observations.dataset import Dataset
from catmodels.observations.dataset_reader import read_dataset
from catmodels.observations.keywords import ItemKeywords, expand_keywords
from catmodels.observations.options import DECLARATIONS, DataOptions
from catmodels.observations.source_table import Data
from catmodels.observations.stimulus_encoding import StimulusEncoding
from catmodels.observations.summary import DataSummary
from catmodels.observations.training_history import SimulationOptions
from catmodels.population import Population
from catmodels.training import MAX_LEARNERS
from catmodels.validation import Array, validate_integer
lazy from catmodels.analysis.serialization import read_fit, write_fit

# The data options that describe the training, the groups or the responses. A fit has its own.
TRAINING_OPTIONS = (
    "frequency",
    "train_where",
    "design",
    "blocks",
    "by",
    "participant",
    "block_size",
    "memory",
    "dimension_scaling",
    "axes",
    "response",
)
# The data options that new stimuli take from the fit, unless they are given.
INHERITED_OPTIONS = ("map", "split_column")
MAX_ATTENTION_DIFFERENCE = 0.05  # between a weight and its scaled value, above which the units matter


class SavedFit:
    """Fitted models and their table of results, without the responses that they were fitted to.

    `load` returns one, and the `Result` of `fit` is one. Each parameter is also an attribute.

    Parameters
    ----------
    table : DataFrame
        A row for each group and model, with its scores and parameter values.
    by : list of str
        The columns of `table` that identify a group.
    observers : list of list of FittedModel
        For each row of `table`, the fitted model with each distinct training in the group. Empty if the fit failed.
    responses : list of str
        The names of the responses.
    encoding : StimulusEncoding
        How the columns of a table become coordinates.
    data_summary : DataSummary or None
        How the data were read. None for a fit that was saved in format version 1.
    simulation : SimulationOptions
        The number of simulated learners, and the seed with which the fits were scored.
    notes : list of str
        Messages on the rows and dimensions that were not used.
    settings : dict
        The versions, input files and options that produced the fit, as JSON values.
    """

    def __init__(
        self,
        *,
        table: pd.DataFrame,
        by: list[str],
        observers: list[list[FittedModel]],
        responses: list[str],
        encoding: StimulusEncoding,
        data_summary: DataSummary | None,
        simulation: SimulationOptions,
        notes: list[str],
        settings: dict[str, Any],
    ) -> None:
        self.table = table
        self.by = by
        self.observers = observers
        self.responses = responses
        self.encoding = encoding
        self.data_summary = data_summary
        self.simulation = simulation
        self.notes = notes
        self.settings = settings

    @property
    def summary(self) -> pd.DataFrame:
        """Each model's totals, and the number of groups for which it is best, best with strong evidence, or tied."""
        return summarize_fits(self.table)

    @property
    def warning_messages(self) -> list[str]:
        """A message for each kind of problem in `table`, such as fits that failed or did not converge."""
        table = self.table
        has_failed = table.nll.isna()
        unconverged_text = (
            "did not converge: their starts did not agree on the best optimum, or the search did not finish; "
            f"try {format_option('starts', 1000)}"
        )
        counts = {
            "could not be made; the column problem says why": has_failed.sum(),
            unconverged_text: (~has_failed & ~table.converged).sum(),
            "ended with a parameter at a bound, named in the column at_bound": (table.at_bound != "").sum(),
        }
        if "failed_refits" in table:
            counts["had refits that did not converge, counted in failed_refits"] = (table.failed_refits > 0).sum()
        if "interval_method" in table:
            is_refused = table.interval_method.astype(str).str.startswith("none")
            counts["have no intervals; the column interval_method says why"] = is_refused.sum()
        messages = [f"{count:,} of {len(table):,} fits {text}." for text, count in counts.items() if count]
        messages += describe_ranking_limits(table)
        numbers = table.drop(columns=self.by).select_dtypes("number")
        differences = (numbers[name] - numbers[f"scaled_{name}"] for name in numbers if f"scaled_{name}" in numbers)
        if any(difference.abs().max() > MAX_ATTENTION_DIFFERENCE for difference in differences):
            messages.append("The weights in attention depend on the units; compare dimensions by scaled_attention.")
        return messages

    @expand_keywords
    def predict(
        self,
        data: Data,
        *,
        learners: int | None = None,
        seed: int | None = None,
        quiet: bool = False,
        **options: Unpack[ItemKeywords],
    ) -> pd.DataFrame:
        """Predict the responses to new stimuli from each fit, after its own training and without feedback.

        `dims`, `map` and `split_column` default to those of the fit. The options that describe a training or groups
        are rejected, because a fit has its own.

        Parameters
        ----------
        data : DataFrame, path or list of paths
            A row for each stimulus.
        learners : int, optional
            The number of simulated learners, for a model whose orders or choices are random. The default is the fit's.
        seed : int, optional
            The seed of those learners. The default is the one with which the fit was scored.
        quiet : bool, default False
            Whether to suppress the notes on how the table was read.
        **options

        Returns
        -------
        DataFrame
            A row for each successful fit and stimulus, with a column ``predicted_<response>`` for each response, and
            ``predicted_rt`` if response times were fitted.

        Raises
        ------
        InputError
            If the stimuli lack the fit's dimensions, or an option does not apply to a fit.
        """
        simulation = override_simulation_options(self.simulation, learners, seed)
        stimulus_table, probes = read_probes(self, data, options, quiet)
        row_indices = list_fitted_rows(self)
        predictions = [_predict_row(self, index, probes, simulation) for index in row_indices]
        probabilities, times = (np.concatenate(parts) for parts in zip(*predictions, strict=True))
        has_times = bool(self.settings["data"].get("rt"))
        columns = create_response_columns("predicted", self.responses, probabilities, times if has_times else None)
        return cross_fits_with_stimuli(self, row_indices, stimulus_table, columns).assign(**columns)

    def predict_probabilities(self, row_index: int, probes: Array) -> Array:
        """Predict the responses to coordinates from one fit, after its own training.

        Parameters
        ----------
        row_index : int
            The position of the fit in `table`.
        probes : ndarray of shape (probe_count, dimension_count)
            The coordinates, in the order of ``encoding.dimension_names``.

        Returns
        -------
        ndarray of shape (probe_count, response_count)
            The probability of each of `responses`.
        """
        return _predict_row(self, row_index, probes, self.simulation)[0]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit as JSON, which `load` reads. It holds the training stimuli, but no responses.

        Parameters
        ----------
        path : str or path
            The file. An existing one is replaced atomically.

        Raises
        ------
        InputError
            If `path` is an input of the fit, or a model's class is not registered.
        """
        check_no_input_overwrite([path], self.settings["inputs"])
        write_fit(self, Path(path))

    def __repr__(self) -> str:
        return f"{self.data_summary or ''}\n\n{format_for_terminal(self.table, self.by)}".lstrip()

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self.data_summary or ''))}</pre>{format_as_html(self.table, self.by)}"


def load(path: str | PathLike[str]) -> SavedFit:
    """Read a saved fit. It may come from any earlier release.

    The file is data: no code in it runs, and it can name only the models that are registered or installed.

    Parameters
    ----------
    path : str or path
        The file that `SavedFit.save` wrote, or an output directory that holds fit.json.

    Returns
    -------
    SavedFit
        It can predict and simulate. The analyses that need the responses require the `Result` of `fit`.

    Raises
    ------
    InputError
        If the file is missing or damaged, has a newer format version, or names a model that is not available.
    """
    return SavedFit(**read_fit(Path(path, "fit.json") if Path(path).is_dir() else Path(path)))


def override_simulation_options(
    defaults: SimulationOptions, learners: int | None, seed: int | None
) -> SimulationOptions:
    """Return `defaults` with whichever of `learners` and `seed` is not None."""
    return SimulationOptions(
        defaults.learners if learners is None else validate_integer("learners", learners, 1, MAX_LEARNERS),
        defaults.seed if seed is None else validate_integer("seed", seed, 0, 2**63 - 1),
    )


def check_no_training_options(options: Mapping[str, Any]) -> None:
    """Raise InputError if one of `TRAINING_OPTIONS` is set."""
    for name in TRAINING_OPTIONS:
        if _is_set(options.get(name)):
            raise InputError(
                f"A fit has its own training and groups, and each predicts every row; leave out {format_option(name)}."
            )


def read_probes(fit: SavedFit, data: Data, options: Mapping[str, Any], quiet: bool) -> tuple[pd.DataFrame, Array]:
    """Read new stimuli for a fit. Return their table, and coordinates of shape (probe_count, dimension_count)."""
    check_no_training_options(options)
    fit_options, fit_dimensions = fit.settings["data"], list(fit.encoding.levels)
    inherited = {
        name: decode_json_value(fit_options[name])
        for name in INHERITED_OPTIONS
        if name in fit_options and options.get(name) is None
    }
    keywords = {**options, **inherited}
    if not _is_set(keywords.get("dims")):
        keywords["dims"] = fit_dimensions
    data_options = DataOptions(**keywords)
    if sorted(map(make_comparison_key, data_options.dims)) == sorted(map(make_comparison_key, fit_dimensions)):
        data_options = replace(data_options, dims=fit_dimensions)  # the fit's own names match in any order
    dataset = read_dataset(data, data_options, encoding=fit.encoding, inherited_options=list(inherited))
    log_notes(dataset.notes, quiet)
    rows = dataset.order[dataset.is_scored[dataset.order]]
    return dataset.describe_rows(rows), dataset.points[dataset.stimulus[rows]]


def list_fitted_rows(fit: SavedFit) -> list[int]:
    """Return the positions in `fit.table` of the fits that succeeded."""
    return [index for index, observers in enumerate(fit.observers) if observers]


def predict_populations(
    fit: SavedFit, row_index: int, probes: Array, simulation: SimulationOptions
) -> list[Population]:
    """Return a population on `probes` for each observer in one row of `fit.table`."""
    try:
        return [observer.predict_population(probes, fit.encoding, simulation) for observer in fit.observers[row_index]]
    except FitError as error:
        # The result was finite when the model was fitted, so the cause is in the stimuli or in an edited file.
        raise InputError(f"The fit in row {row_index} of the table cannot predict these stimuli: {error}") from None


def cross_fits_with_stimuli(
    fit: SavedFit, row_indices: Sequence[int], stimulus_table: pd.DataFrame, reserved_names: Iterable[str] = ()
) -> pd.DataFrame:
    """Return a row for each pair of a fit's key columns and a row of `stimulus_table`, ordered by fit."""
    keys = fit.table.iloc[list(row_indices)][[*fit.by, "model"]]
    return keys.merge(rename_conflicting_columns(stimulus_table, {*keys.columns, *reserved_names}), how="cross")


def get_package_versions() -> dict[str, str]:
    """Return the versions of this package and of its numerical dependencies."""
    return {name: version(name) for name in ("catmodels", "numpy", "scipy", "pandas")}


def describe_settings(dataset: Dataset, models: Mapping[str, Model], fit_options: Any) -> dict[str, Any]:
    """Return everything that produced a result, as JSON values. `fit_options` is the fit's `FitOptions`."""
    data_options = {name: getattr(dataset.options, name) for name in DECLARATIONS}
    search = {
        "share": fit_options.share,
        "objective": fit_options.objective,
        "starts": fit_options.starts,
        "learners": fit_options.learners,
        "seed": fit_options.seed,
    }
    return {
        "versions": get_package_versions(),
        "inputs": list(dataset.inputs),
        "data": {name: _describe_option(value) for name, value in data_options.items() if _is_set(value)},
        "models": {name: repr(model) for name, model in models.items()},
        "search": to_json_value(search),
    }


def _is_set(option: Any) -> bool:
    return option is not None and not (isinstance(option, list | tuple | Mapping) and not option)


def _describe_option(value: Any) -> Any:
    """Return a data option as a JSON value, with text for whatever JSON has no form for, such as a path or a date."""
    if isinstance(value, pd.DataFrame):
        return "a DataFrame"
    if isinstance(value, Mapping):
        return {str(name): _describe_option(item) for name, item in value.items()}
    if isinstance(value, Collection) and not isinstance(value, str) and np.iterable(value):
        return [_describe_option(item) for item in value]
    try:
        return to_json_value(value)
    except InputError:
        return str(value)


def _predict_row(fit: SavedFit, row_index: int, probes: Array, simulation: SimulationOptions) -> tuple[Array, Array]:
    """Return the probabilities and response times of one row of `fit.table`. Times that are not predicted are NaN."""
    probabilities = np.zeros((len(probes), len(fit.responses)))
    times = np.zeros(len(probes))
    populations = predict_populations(fit, row_index, probes, simulation)
    for observer, population in zip(fit.observers[row_index], populations, strict=True):
        response_indices = [fit.responses.index(name) for name in observer.responses]
        probabilities[:, response_indices] += observer.share * population.probabilities
        times += np.nan if population.type_times is None else observer.share * population.times
    return probabilities, times

"""Response probabilities for the rows of a table, from given parameter values or from a fit."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from catmodels.analysis.model_specs import Models, parse_model_specs
from catmodels.analysis.prediction_table import create_response_columns
from catmodels.analysis.progress import log_notes
from catmodels.analysis.results import append_result_columns
from catmodels.analysis.saved import SavedFit, check_no_training_options, override_simulation_options
from catmodels.exceptions import InputError
from catmodels.messages import format_option
from catmodels.models.base import Model
from catmodels.models.verification import verify_model
from catmodels.observations.ambiguity import check_training_is_unambiguous
from catmodels.observations.conditions import Condition, ConditionBuilder
from catmodels.observations.dataset import Dataset
from catmodels.observations.dataset_reader import read_dataset
from catmodels.observations.keywords import ItemKeywords, expand_keywords
from catmodels.observations.option_values import normalize_text
from catmodels.observations.options import DataOptions
from catmodels.observations.source_table import Data
from catmodels.observations.training_history import SimulationOptions


@expand_keywords
def predict(
    model: Models | SavedFit,
    data: Data,
    *,
    response: str | None = None,
    learners: int | None = None,
    seed: int | None = None,
    quiet: bool = False,
    **options: Unpack[ItemKeywords],
) -> pd.DataFrame:
    """Predict the response probabilities for each row of a table.

    By default the rows are items, and the model holds all the labelled ones in memory. They are trials, each predicted
    from the earlier ones, with ``memory="sequential"``, or if an option or a column is named `response` or `trial`.
    A learner is trained on the rows in order or, with `blocks`, is tested on them after that many shuffled blocks.

    Parameters
    ----------
    model : Model, str or SavedFit
        One model whose parameters all have values, such as ``"gcm:sensitivity=2:gamma=1"``. For a fit, this function
        is `SavedFit.predict`.
    data : DataFrame, path or list of paths
        A row for each item or trial.
    response : str, optional
        A column of responses. Naming it declares that the rows are trials; its values are not used.
    learners : int, optional
        The number of simulated learners, for a model whose orders or choices are random. The default is 256, or the
        fit's.
    seed : int, optional
        The seed of those learners. The default is 0, or the one with which the fit was scored.
    quiet : bool, default False
        Whether to suppress the notes on how the table was read.
    **options

    Returns
    -------
    DataFrame
        A row for each selected row of `data`, with a column ``predicted_<response>`` for each response, and
        ``predicted_rt`` if the model predicts response times.

    Raises
    ------
    InputError
        If the table or an option is invalid, or a parameter has no value.
    FitError
        If the model gives no finite result.

    Examples
    --------
    >>> import catmodels as cm
    >>> frame = pd.DataFrame({"x": [0, 1, 0.25], "label": ["A", "B", None]})
    >>> cm.predict(cm.GCM(sensitivity=2, gamma=1), frame, dims="x", category="label").predicted_A.round(3).tolist()
    [0.881, 0.119, 0.731]
    """
    if isinstance(model, SavedFit):
        check_no_training_options({"response": response})
        return model.predict(data, learners=learners, seed=seed, quiet=quiet, **options)
    simulation = override_simulation_options(SimulationOptions(), learners, seed)
    dataset, model_name, model = read_items(model, data, options, quiet=quiet)
    if (response := normalize_text("response", response)) is not None:
        dataset.get_source().get_cells(response)  # raises if there is no such column
    if dataset.options.memory is None and _has_trial_rows(dataset, response):
        dataset = replace(dataset, memory="sequential")
    check_training_is_unambiguous(dataset, {model_name: model})
    has_times = model.capabilities.predicts_response_times
    probabilities = np.zeros((dataset.row_count, len(dataset.outcomes)))
    times = np.zeros(dataset.row_count)
    for condition in build_all_conditions(dataset, model, simulation):
        population = model.on(condition.design).predict()
        probabilities[condition.rows[:, None], condition.outcomes] = population.probabilities[condition.cells]
        if has_times:
            times[condition.rows] = population.times[condition.cells]
    rows = dataset.order[dataset.is_scored[dataset.order]]
    columns = create_response_columns(
        "predicted", dataset.outcomes, probabilities[rows], times[rows] if has_times else None
    )
    return append_result_columns(dataset.describe_rows(rows), {"model": model_name, **columns})


def read_items(
    model: Models, data: Data, options: Mapping[str, Any], *, quiet: bool = False
) -> tuple[Dataset, str, Model]:
    """Read a table without responses for one model. Return the dataset, the model's name and the model."""
    specs = parse_model_specs(model)
    data_options = DataOptions(**options)
    if len(specs) > 1:
        raise InputError(f"model must be one model, but holds {len(specs)}: {', '.join(spec.name for spec in specs)}.")
    if data_options.response_forms:
        raise InputError(f"Only a fit reads responses; leave out {format_option(data_options.response_forms[0])}.")
    [spec] = specs
    dataset = read_dataset(data, data_options, spec.model_class.capabilities.response_names)
    log_notes(dataset.notes, quiet)
    return dataset, spec.name, spec.create_model(dataset.encoding.dimension_names, dataset.categories)


def build_all_conditions(dataset: Dataset, model: Model, simulation: SimulationOptions) -> Iterator[Condition]:
    """Yield the conditions of every group, in order."""
    builder = ConditionBuilder(dataset, model, simulation)
    for group in range(dataset.group_count):
        for condition in builder.build_conditions(group):
            verify_model(model, condition.design)
            yield condition


def _has_trial_rows(dataset: Dataset, response: str | None) -> bool:
    """Return whether an option, or a column named trial or response, says that the rows are trials."""
    options = dataset.options
    if not dataset.has_trial_order or options.frequency is not None:
        return False
    names = (name for name in ("trial", "response") if name not in options.dims)
    return bool(response or options.trial or options.block_size or any(map(dataset.get_source().has_column, names)))

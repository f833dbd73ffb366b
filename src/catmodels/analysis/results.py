"""The options and the result of `fit`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from catmodels.analysis.batching import ObjectiveName
from catmodels.analysis.fitted import FittedModel, GroupFit
from catmodels.analysis.prediction_table import create_response_columns, rename_conflicting_columns
from catmodels.analysis.results_table import tabulate_fits
from catmodels.analysis.saved import SavedFit, describe_settings
from catmodels.exceptions import InputError
from catmodels.fitting.estimate import MAX_STARTS
from catmodels.fitting.simulated_optimizers import generate_validation_seeds
from catmodels.io.cell_parsing import make_comparison_key
from catmodels.models.base import Model
from catmodels.observations.conditions import Condition
from catmodels.observations.dataset import Dataset
from catmodels.observations.summary import DataSummary
from catmodels.observations.training_history import SimulationOptions
from catmodels.training import MAX_LEARNERS
from catmodels.validation import Array, Indices, check_choice, validate_integer


@dataclass(frozen=True)
class FitOptions:
    """The keywords of `fit` that control the search. A saved fit stores the field names."""

    share: tuple[str, ...]
    objective: ObjectiveName
    starts: int | None
    learners: int
    seed: int

    def __post_init__(self) -> None:
        check_choice("objective", self.objective, "nll", "sse")
        validate_integer("seed", self.seed, 0, 2**62)
        if self.starts is not None:
            validate_integer("starts", self.starts, 1, MAX_STARTS)
        validate_integer("learners", self.learners, 1, MAX_LEARNERS)

    @property
    def simulation(self) -> SimulationOptions:
        """The simulation that the search uses."""
        return SimulationOptions(self.learners, self.seed)


def describe_dropped_dimensions(
    model_conditions: Sequence[tuple[str, Sequence[Condition]]], dataset: Dataset
) -> list[str]:
    """Return a note on each redundant dimension, given each fit's model name and conditions."""
    group_counts: dict[str, Counter[str]] = {}
    for name, conditions in model_conditions:
        for note in conditions[0].history.transform.notes:
            group_counts.setdefault(note, Counter())[name] += 1
    notes = []
    for note, counts in group_counts.items():
        count = max(counts.values())
        scope = f" in {count:,} of {dataset.group_count:,} groups" if count < dataset.group_count else ""
        notes.append(f"{note}{scope}, and is left out of {', '.join(counts)}.")
    return notes


class Result(SavedFit):
    """Fits together with their data, as `fit` returns them. A result can be pickled and copied.

    It has the attributes and methods of `SavedFit`. Its `table` has a row for each group and model.

    Parameters
    ----------
    dataset : Dataset
        The stimuli, feedback and responses.
    data_summary : DataSummary
        How the data were read.
    models : dict of Model
        The models before fitting, by their names in the table.
    fits : sequence of GroupFit
        An entry for each row of the table. Its attribute `fit` is the `Fit`, or None if that failed.
    settings : FitOptions
        The options of the search. The attribute is `fit_options`.
    """

    def __init__(
        self,
        dataset: Dataset,
        data_summary: DataSummary,
        models: Mapping[str, Model],
        fits: Sequence[GroupFit],
        settings: FitOptions,
    ) -> None:
        self.dataset = dataset
        self.data_summary = data_summary
        self.models = models
        self.fits = fits
        self.fit_options = settings
        self.table, self.by = tabulate_fits(dataset, fits, settings.objective, settings.seed)
        self.encoding = dataset.encoding
        self.responses = dataset.outcomes
        model_conditions = [(group_fit.name, group_fit.conditions) for group_fit in fits if group_fit.fit]
        dimension_notes = describe_dropped_dimensions(model_conditions, dataset)
        self.notes = [*data_summary.list_warnings(), *dataset.notes, *dimension_notes]
        # New stimuli are predicted with the seed of the last run on which the fits were scored.
        self.simulation = SimulationOptions(settings.learners, generate_validation_seeds(settings.seed)[-1])
        self._analysis_settings: dict[str, Any] = {}  # of the analyses that added columns to the table

    # SavedFit stores the next two. Here they are computed on first use, since most results are never saved.
    @cached_property
    def observers(self) -> list[list[FittedModel]]:  # type: ignore[override]
        """For each row of the table, the fitted model with each distinct training history in the group."""
        return [group_fit.observers for group_fit in self.fits]

    @cached_property
    def settings(self) -> dict[str, Any]:  # type: ignore[override]
        """The versions, input files and options that produced the result, as JSON values."""
        return describe_settings(self.dataset, self.models, self.fit_options) | self._analysis_settings

    @property
    def outcomes(self) -> list[str]:
        """The names of what the data count: the responses, or right and wrong."""
        return ["right", "wrong"] if self.dataset.is_graded else self.responses

    @property
    def is_comparable(self) -> bool:
        """Whether all the models were scored on the same data, which fails if only some predict response times."""
        return self.dataset.times is None or all(
            model.capabilities.predicts_response_times for model in self.models.values()
        )

    def _list_successful_fits(self, model: str) -> list[GroupFit]:
        return [group_fit for group_fit in self.fits if group_fit.name == model and group_fit.fit]

    def get_row_predictions(self, model: str) -> tuple[Indices, Array, Array]:
        """Return a model's predictions for the rows of the data that it was scored on.

        Parameters
        ----------
        model : str
            A name in the table's column `model`.

        Returns
        -------
        rows : ndarray of shape (row_count,)
            Indices in `dataset`, ordered by participant and trial.
        counts : ndarray of shape (row_count, outcome_count)
            The observed count of each of `outcomes`.
        probabilities : ndarray of shape (row_count, outcome_count)
            The predicted probability of each.
        """
        dataset = self.dataset
        probabilities = np.full((dataset.row_count, len(self.outcomes)), np.nan)
        for group_fit in self._list_successful_fits(model):
            for index, condition in enumerate(group_fit.conditions):
                by_row = group_fit.predict_outcomes(index)[condition.participants, condition.cells]
                probabilities[condition.rows] = 0
                probabilities[condition.rows[:, None], condition.outcomes] = by_row
        rows = dataset.order[~np.isnan(probabilities[dataset.order, 0])]
        return rows, get_row_counts(dataset, rows, np.arange(len(self.outcomes))), probabilities[rows]

    def _predict_row_times(self, model: str) -> Array:
        times = np.full(self.dataset.row_count, np.nan)
        for group_fit in self._list_successful_fits(model):
            for condition, population in zip(group_fit.conditions, group_fit.populations, strict=True):
                times[condition.rows] = population.times[condition.cells]
        return times

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each model and scored row of the data, with the observed and predicted proportions."""
        tables = []
        for name, model in self.models.items():
            rows, counts, probabilities = self.get_row_predictions(name)
            totals = counts.sum(axis=1)
            proportions = counts / np.where(totals > 0, totals, np.nan)[:, None]
            columns = {
                "model": name,
                "n": totals,
                **create_response_columns("observed", self.outcomes, proportions),
                **create_response_columns("predicted", self.outcomes, probabilities),
            }
            if self.dataset.times is not None and model.capabilities.predicts_response_times:
                columns["observed_rt"] = self.dataset.times[rows]
                columns["predicted_rt"] = self._predict_row_times(name)[rows]
            tables.append(append_result_columns(self.dataset.describe_rows(rows), columns))
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def strategies(self) -> pd.DataFrame:
        """For each fit of a mixture, each observer type's description, weight and mean posterior probability."""
        records = []
        for fit_index, group_fit in enumerate(self.fits):
            if (fit := group_fit.fit) is None:
                continue
            for type_index, description in enumerate(fit.type_descriptions):
                posteriors = fit.posteriors[0]
                posterior = np.nan if posteriors is None else posteriors[:, type_index].mean()
                records.append((fit_index, type_index + 1, description, fit.population.weights[type_index], posterior))
        table = pd.DataFrame(records, columns=["fit", "number", "strategy", "weight", "posterior"])
        keys = self.table.loc[table.fit, [*self.by, "model"]].reset_index(drop=True)
        return append_result_columns(keys, dict(table.drop(columns="fit").items()))

    def with_columns(self, columns: pd.DataFrame, **settings: Any) -> Self:
        """Return the same fits with more columns in the table.

        Parameters
        ----------
        columns : DataFrame
            It has the index of `table`. A column such as gamma_low is inserted after gamma and its other columns.
        **settings : object
            JSON values that describe the analysis. They are added to `settings`.

        Returns
        -------
        Result
            A shallow copy. This result is not changed.
        """
        names = list(self.table.columns.difference(columns.columns, sort=False))
        for name in columns.columns:
            stem = name.rpartition("_")[0]
            related = [index for index, other in enumerate(names) if stem in (other, other.rpartition("_")[0])]
            names.insert(related[-1] + 1 if stem in names else len(names), name)
        result = copy(self)
        result.table = self.table.assign(**{name: columns[name] for name in columns.columns})[names]
        result._analysis_settings = {**self._analysis_settings, **settings}
        vars(result).pop("settings", None)
        return result

    def select_fits(self, model: str | None = None, group: Any = None) -> list[GroupFit]:
        """Return one model's successful fits.

        Parameters
        ----------
        model : str, optional
            A name in the table's column `model`. The default is the first model with a successful fit.
        group : object or tuple, optional
            The value of each `by` column for one group. The default is all groups.

        Returns
        -------
        list of GroupFit
            At least one.

        Raises
        ------
        InputError
            If there is no such fit.
        """
        name = next(group_fit.name for group_fit in self.fits if group_fit.fit) if model is None else model
        selected = self._list_successful_fits(name)
        if group is not None:
            requested_key = list(map(make_comparison_key, group if isinstance(group, tuple) else [group]))
            keys = self.dataset.group_keys.to_numpy()
            selected = [each for each in selected if list(map(make_comparison_key, keys[each.group])) == requested_key]
        if not selected:
            raise InputError(f"There is no fit of {name}" + ("." if group is None else f" to the group {group}."))
        return selected


def get_row_counts(dataset: Dataset, rows: Indices, outcomes: Indices) -> Array:
    """Return the (row_count, outcome_count) counts of these outcomes. A trial counts 1 for its response."""
    if dataset.counts is None:
        return np.asarray(dataset.response[rows, None] == outcomes, float)
    return dataset.counts[rows][:, outcomes]


def append_result_columns(table: pd.DataFrame, columns: Mapping[Any, Any]) -> pd.DataFrame:
    """Return the user's `table` followed by `columns`. A user's column with one of their names is renamed."""
    return rename_conflicting_columns(table, columns).assign(**columns)

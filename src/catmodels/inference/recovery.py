"""Parameter recovery and model recovery on a design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from catmodels.analysis.fitted import GroupFit
from catmodels.analysis.model_specs import Models, parse_model_specs
from catmodels.analysis.predict import read_items
from catmodels.analysis.progress import log_notes, track_progress
from catmodels.analysis.ranking import STRONG_GRADES, compute_leads, grade_leads
from catmodels.analysis.simulate import create_schedules
from catmodels.exceptions import InputError
from catmodels.fitting.estimate import solve_problem
from catmodels.fitting.free_columns import FreeColumns
from catmodels.fitting.interval_limits import compute_interval_limits, describe_interval_problem
from catmodels.fitting.marginal_likelihood import compute_penalties
from catmodels.fitting.results import FitBatch
from catmodels.fitting.statistics import compute_bic
from catmodels.inference import resampling
from catmodels.inference.cross_fitting import find_optimal_criterion
from catmodels.messages import create_unknown_name_error, format_option
from catmodels.models.predictor import Predictor
from catmodels.observations.ambiguity import (
    check_coordinates_are_unambiguous,
    check_learner_memory,
    check_training_is_unambiguous,
)
from catmodels.observations.conditions import ConditionBuilder, configure_model
from catmodels.observations.dataset import create_trial_dataset
from catmodels.observations.keywords import ItemKeywords, expand_keywords
from catmodels.observations.source_table import Data
from catmodels.observations.training_history import DEFAULT_LEARNER_COUNT, SimulationOptions
from catmodels.parameters import Free, Setting, Values
from catmodels.search.parameter_space import ParameterSpace
from catmodels.validation import Array, Indices, to_float_array, validate_integer

CHUNK_SIZE = 50  # data sets that share a random number generator, and are fitted as one batch
DEFAULT_DRAW_INTERVAL = (0.4, 0.7)  # as fractions of a parameter's start range, in coordinates
DEFAULT_DRAW_CONCENTRATION = 3  # of the symmetric Dirichlet distribution for a simplex


@dataclass(frozen=True)
class Recovery:
    """The result of `recover`. Its properties are summaries of its two tables.

    Parameters
    ----------
    estimates : DataFrame
        A row for each simulated data set and free parameter of its source model, with the `true` value, the
        `estimate`, and the limits `low` and `high` of its 95% profile interval. For a model that `intervals` refuses,
        the limits are NaN, and `interval_problem` gives the reason.
    scores : DataFrame
        A row for each simulated data set and fitted model, with `nll`, `bic` and `converged`. With several models it
        also has `marginal_nll`, `marginal_error`, `best` and `evidence`, as the table of `fit` does.
    """

    estimates: pd.DataFrame
    scores: pd.DataFrame

    @property
    def parameters(self) -> pd.DataFrame:
        """Each parameter's bias, RMSE and correlation with the true value, and the coverage of its interval."""
        if self.estimates.empty:
            return pd.DataFrame()
        summaries = []
        for (model, name), rows in self.estimates.groupby(["model", "parameter"], sort=False):
            errors = rows.estimate - rows.true
            has_variance = min(np.ptp(rows.true), np.ptp(rows.estimate)) > 1e-12
            summaries.append(
                {
                    "model": model,
                    "parameter": name,
                    "bias": errors.mean(),
                    "median_error": errors.median(),
                    "rmse": np.sqrt((errors**2).mean()),
                    "correlation": rows.true.corr(rows.estimate) if has_variance else np.nan,
                    "coverage": rows.true.between(rows.low, rows.high)[rows.low.notna()].mean(),
                    "failed_fits": int((~rows.converged).sum()),
                }
            )
        return pd.DataFrame(summaries)

    @property
    def confusion(self) -> pd.DataFrame:
        """For each source, the proportion of its data sets on which each model is named as best.

        With `tied`, the proportion on which none is named, a row sums to 1. `wrong_strong` is the proportion on which
        another model than the source is named with strong or very strong evidence.
        """
        scores, names = self.scores, list(self.scores.model.unique())
        if len(names) < 2:
            raise InputError(f"A confusion matrix needs at least 2 models, but only {names[0]} was fitted.")
        is_named = scores.best == "yes"
        is_wrong = scores.evidence.isin(STRONG_GRADES) & (scores.model != scores.source)
        matrix = is_named.groupby([scores.source, scores.model]).mean().unstack().reindex(index=names, columns=names)
        totals = {
            "tied": (~is_named.groupby([scores.source, scores.dataset]).any()).groupby(level=0).mean(),
            "wrong_strong": is_wrong.groupby([scores.source, scores.dataset]).any().groupby(level=0).mean(),
            "failed_fits": (~scores.converged).groupby(scores.source).sum(),
        }
        return matrix.assign(**totals).rename_axis(columns=None).reset_index()

    @property
    def mimicry(self) -> pd.DataFrame:
        """For each pair of models, the optimal criterion on the second's advantage in -ln L, and its accuracy."""
        nll = self.scores.pivot(index=["source", "dataset"], columns="model", values="nll")
        rows = []
        for first, second in combinations(self.scores.model.unique(), 2):
            advantages = nll[first] - nll[second]
            decision_rule = find_optimal_criterion(np.asarray(advantages[first]), np.asarray(advantages[second]))
            rows.append({"first": first, "second": second, **decision_rule})
        return pd.DataFrame(rows)

    @property
    def notes(self) -> list[str]:
        """A message for each model that has no intervals, and therefore no coverage."""
        if "interval_problem" not in self.estimates:
            return []
        rows = self.estimates[["model", "interval_problem"]].dropna().drop_duplicates()
        return [f"{model} has no intervals, so its coverage is empty: {problem}." for model, problem in rows.to_numpy()]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that apply to this number of models, by the names of their files."""
        comparisons = ["confusion", "mimicry"] if self.scores.model.nunique() > 1 else []
        return {f"recovery_{name}": getattr(self, name) for name in ["parameters", *comparisons, "estimates", "scores"]}


@expand_keywords
def recover(
    models: Models,
    items: Data,
    *,
    datasets: int = 200,
    draw: Mapping[str, Setting] | None = None,
    repeats: int = 1,
    test_only: bool = False,
    starts: int | None = None,
    learners: int = DEFAULT_LEARNER_COUNT,
    seed: int = 0,
    quiet: bool = False,
    **options: Unpack[ItemKeywords],
) -> Recovery:
    """Simulate participants from each model on a design, and fit every model to each of them.

    The design is given by `items`, `repeats` and `blocks`, as for `simulate`. All participants have the same order of
    trials.

    Parameters
    ----------
    models : Model or str, or a list or dict of them
        The models, as for `fit`.
    items : DataFrame, path or list of paths
        A row for each stimulus, with a label if it is a training item.
    datasets : int, default 200
        The number of participants that are simulated from each model.
    draw : dict, optional
        By free parameter, its true values: a number, a vector, or ``Free(low, high)`` for a uniform distribution. The
        default is the middle of the range in which searches start.
    repeats : int, default 1
        The number of passes through `items`, after any `blocks` of training.
    test_only : bool, default False
        Whether to score only the trials that follow the `blocks` of training.
    starts : int, optional
        The number of start points of each fit, as for `fit`.
    learners : int, default 256
        The number of simulated learners, for a model whose choices are random.
    seed : int, default 0
        The seed of the trial order, the true values, the responses and the fits.
    quiet : bool, default False
        Whether to suppress the notes on how the table was read, and the progress bar.
    **options

    Returns
    -------
    Recovery
        The estimates and scores, and their summaries.

    Raises
    ------
    InputError
        If the table or an option is invalid, or a model does not apply to the design.

    Examples
    --------
    >>> import catmodels as cm
    >>> items = pd.DataFrame({"x": [0, 1, 0.3], "label": ["A", "B", None]})
    >>> truth = {"sensitivity": cm.Free(1, 3)}
    >>> model = cm.GCM(gamma=1, background=0, lapse=0)
    >>> recovery = cm.recover(model, items, dims="x", category="label", repeats=200, draw=truth, datasets=50)
    >>> bool(recovery.parameters.correlation[0] > 0.9)
    True
    """
    simulation = RecoverySimulation(
        models,
        items,
        datasets=datasets,
        draw=draw,
        repeats=repeats,
        test_only=test_only,
        starts=starts,
        learners=learners,
        seed=seed,
        quiet=quiet,
        **options,
    )
    parts = []
    with track_progress(len(simulation.chunks), "Recovering", quiet) as advance:
        for chunk in simulation.chunks:
            parts.append(simulation.run(*chunk))
            advance(1)
    recovery = _concatenate_recoveries(parts)
    log_notes(recovery.notes, quiet)
    return recovery


def _concatenate_recoveries(parts: Sequence[Recovery]) -> Recovery:
    estimates = pd.concat([part.estimates for part in parts], ignore_index=True)
    return Recovery(estimates, pd.concat([part.scores for part in parts], ignore_index=True))


class RecoverySimulation:
    """The work of `recover`, which documents the parameters, divided into independent chunks.

    Attributes
    ----------
    chunks : list of (str, int)
        The arguments of `run` for each chunk.
    inputs : list of str
        The files that were read.
    """

    def __init__(
        self,
        models: Models,
        items: Data,
        *,
        datasets: int,
        draw: Mapping[str, Setting] | None = None,
        repeats: int = 1,
        blocks: int | None = None,
        test_only: bool = False,
        starts: int | None = None,
        learners: int = DEFAULT_LEARNER_COUNT,
        seed: int = 0,
        quiet: bool = False,
        **options: Any,
    ) -> None:
        specs = parse_model_specs(models)
        self._draw = validate_draw(draw)
        self._starts = starts
        self._seed = seed
        self._dataset_count = validate_integer("datasets", datasets, 2, resampling.MAX_RESAMPLES)
        validate_integer("repeats", repeats, 1, 10**7)
        table, _, _ = read_items(specs[:1], items, options, quiet=quiet)
        if table.options.by or table.options.participant:
            raise InputError(
                f"Recovery is for one design; choose its rows with {format_option('where')}, and leave out "
                f"{format_option('by')} and {format_option('participant')}."
            )
        self.inputs = list(table.inputs)
        schedule = create_schedules(table, blocks, 1, repeats, resampling.create_rng(seed, "order"))[0]
        rows, feedback, is_test = (array[0] for array in schedule)
        is_scored = is_test if test_only and blocks else np.ones(len(rows), bool)
        trials = create_trial_dataset(table, rows, feedback, np.zeros_like(rows), is_scored)
        self.models = {spec.name: spec.create_model(table.encoding.dimension_names, table.categories) for spec in specs}
        check_training_is_unambiguous(table, self.models)
        check_coordinates_are_unambiguous(table, self.models)
        if (is_scored & (feedback >= 0)).any():
            check_learner_memory(trials, self.models)

        self._groups: dict[str, GroupFit] = {}  # each model's conditions, without a fit
        self._sources: dict[str, Predictor] = {}
        for name, model in self.models.items():
            conditions = ConditionBuilder(trials, model, SimulationOptions(learners, seed)).build_conditions(0)
            source_model = configure_model(model, conditions).configure_for_likelihood(True)
            self._groups[name] = GroupFit(name, 0, conditions)
            self._sources[name] = source_model.on(conditions[0].design)
        free_names = dict.fromkeys(bound.name for source in self._sources.values() for bound in source.free_parameters)
        if unknown_names := self._draw.keys() - free_names:
            raise create_unknown_name_error("free parameter to draw called", min(unknown_names), list(free_names))
        self.chunks = [(name, first) for name in self.models for first in range(0, self._dataset_count, CHUNK_SIZE)]

    def run(self, source_name: str, first_dataset: int) -> Recovery:
        """Simulate and fit the chunk of data sets from the model `source_name` that starts at `first_dataset`."""
        rng = resampling.create_rng(self._seed, "recovery", source_name, first_dataset)
        dataset_count = min(CHUNK_SIZE, self._dataset_count - first_dataset)
        source, condition = self._sources[source_name], self._groups[source_name].conditions[0]
        true_values = draw_true_values(source, self._draw, dataset_count, rng)
        responses = np.zeros((dataset_count, len(condition.rows)), np.intp)
        for index in range(dataset_count):
            predictor = source.with_seed(int(rng.integers(2**62))) if source.search.is_stochastic else source
            population = predictor.predict(**{name: value[index] for name, value in true_values.items()})
            responses[index] = population.draw(rng, condition.cells)
        row_counts = np.eye(len(condition.outcomes))[responses]
        dataset_numbers = first_dataset + np.arange(dataset_count) + 1
        batches: dict[str, FitBatch] = {}
        for name, group in self._groups.items():
            counts = resampling.aggregate_counts(group, condition.rows, row_counts)
            problem = resampling.create_resampled_batch(group, counts).build_problem(self.models[name])
            batches[name] = solve_problem(problem, self._starts, self._seed)
        estimates = _tabulate_estimates(source_name, dataset_numbers, true_values, batches[source_name])
        keys = {
            "source": source_name,
            "dataset": np.tile(dataset_numbers, len(batches)),
            "model": np.repeat(list(batches), dataset_count),
        }
        scores = _compute_scores(list(batches.values()), len(condition.rows), self._seed)
        return Recovery(estimates, pd.DataFrame(keys | {name: values.T.ravel() for name, values in scores.items()}))


def _compute_scores(batches: Sequence[FitBatch], response_count: int, seed: int) -> dict[str, NDArray[Any]]:
    """Return the columns of `Recovery.scores`, each of shape (dataset_count, model_count)."""
    scores: dict[str, NDArray[Any]] = {
        "nll": np.column_stack([fits.losses for fits in batches]),
        "bic": np.column_stack([compute_bic(fits.losses, fits.k, response_count) for fits in batches]),
        "converged": np.column_stack([fits.converged for fits in batches]),
    }
    if len(batches) == 1:
        return scores
    penalties, errors = np.stack([compute_penalties(fits, seed) for fits in batches], axis=2)
    scores |= {"marginal_nll": scores["nll"] + penalties, "marginal_error": errors}
    simulation_errors = np.array([[fit.simulation_error for fit in fits] for fits in batches], float).T
    leads = compute_leads(scores["marginal_nll"], np.hypot(errors, simulation_errors))
    return scores | grade_leads(leads, scores["nll"], simulation_errors, scores["converged"])


def validate_draw(draw: Any) -> dict[str, Setting]:
    """Return the `draw` of `recover` as a dict. Raise InputError unless it is a mapping or None."""
    if not isinstance(draw, Mapping | None):
        raise InputError(f"draw must be a mapping from parameters to values or ranges, not {draw!r}.")
    return dict(draw or {})


def draw_true_values(
    source: Predictor, draw: Mapping[str, Setting], count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """Return a batch of `count` values for each free parameter, as the `draw` of `recover` describes."""
    space = ParameterSpace(source.parameters)
    low, high = space.start_box
    points = low + (high - low) * rng.uniform(*DEFAULT_DRAW_INTERVAL, (count, space.size))
    for first, end in space.simplexes:
        points[:, first:end] = rng.dirichlet(np.full(end - first, DEFAULT_DRAW_CONCENTRATION), count)
    for slot in space.choices:
        points[:, slot] = rng.integers(round(space.upper_bounds[slot]) + 1, size=count)
    values = space.unpack_values(space.to_values(points))
    for bound in source.free_parameters:
        name = bound.name
        if name in draw:
            values[name] = _draw_setting(name, draw[name], values[name].shape, rng)
        if bound.search_range and bound.search_range.scale == "simplex":
            values[name] /= np.maximum(values[name].sum(axis=1, keepdims=True), 1e-300)
    return source.model.canonicalize_values(values)


def _draw_setting(name: str, setting: Any, batch_shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    if isinstance(setting, Free):
        if setting.low is None or setting.high is None or not setting.low <= setting.high:
            raise InputError(f"The range to draw {name} from needs a low end and a high one, but is {setting}.")
        return rng.uniform(setting.low, setting.high, batch_shape)
    value = to_float_array(name, setting, 0, 1)
    entry_count = batch_shape[1] if len(batch_shape) > 1 else 1
    if value.size not in (1, entry_count):
        raise InputError(
            f"The value to draw for {name} has {value.size} entries, but needs {entry_count}; "
            "a range is Free(low, high) in Python, and LO..HI in text."
        )
    return np.broadcast_to(value, batch_shape).copy()


def _tabulate_estimates(name: str, dataset_numbers: Indices, true_values: Values, fits: FitBatch) -> pd.DataFrame:
    if problem := describe_interval_problem(fits):
        columns = FreeColumns.from_fits(fits, include_derived=False)
        interval_columns: dict[str, Any] = {"low": np.nan, "high": np.nan, "interval_problem": problem}
    else:
        limits = compute_interval_limits(fits, include_derived=False)
        columns, interval_columns = limits.columns, {"low": limits.low.ravel(), "high": limits.high.ravel()}
    return pd.DataFrame(
        {
            "model": name,
            "dataset": dataset_numbers.repeat(len(columns.names)),
            "parameter": np.tile(columns.names, len(fits)),
            "true": columns.pack_values(true_values, len(fits))[:, columns.slots].ravel(),
            "estimate": columns.pack_values(fits.reported_values, len(fits))[:, columns.slots].ravel(),
            **interval_columns,
            "converged": fits.converged.repeat(len(columns.names)),
        }
    )

"""Simulated participants' trials, from given parameter values or from a fit."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from catmodels.analysis.model_specs import Models
from catmodels.analysis.predict import build_all_conditions, read_items
from catmodels.analysis.prediction_table import rename_conflicting_columns
from catmodels.analysis.results import append_result_columns
from catmodels.analysis.saved import (
    SavedFit,
    cross_fits_with_stimuli,
    list_fitted_rows,
    predict_populations,
    read_probes,
)
from catmodels.exceptions import InputError
from catmodels.io.file_formats import MAX_ROWS
from catmodels.messages import format_option
from catmodels.models.base import Model
from catmodels.observations.ambiguity import check_training_is_unambiguous
from catmodels.observations.conditions import Condition
from catmodels.observations.dataset import Dataset, create_trial_dataset
from catmodels.observations.keywords import ItemKeywords, expand_keywords
from catmodels.observations.source_table import Data, Mask
from catmodels.observations.stimulus_encoding import StimulusEncoding
from catmodels.observations.training_history import SimulationOptions
from catmodels.population import Population
from catmodels.training import Trials
from catmodels.validation import Array, Indices, validate_integer, validate_nonnegative

CHUNK_TRIAL_COUNT = 2**17  # trials whose probabilities are held at once


class Schedule(NamedTuple):
    """The trials of one condition, as arrays of shape (participant_count, trial_count)."""

    rows: Indices  # of the table of items
    labels: Indices  # the feedback, or -1
    is_test: Mask  # whether the trial follows the shuffled blocks


class _Draws(NamedTuple):
    """Simulated trials, as arrays of one shape."""

    responses: Indices
    mean_times: Array | None  # None if the model does not predict response times


@expand_keywords
def simulate(
    model: Models | SavedFit,
    data: Data,
    *,
    participants: int = 1,
    repeats: int = 1,
    rt_sd: float | None = None,
    seed: int = 0,
    quiet: bool = False,
    **options: Unpack[ItemKeywords],
) -> pd.DataFrame:
    """Simulate participants' trials, in a table that `fit` reads.

    Each participant keeps one observer type throughout, and sees the table's rows in order. With `blocks`, that many
    shuffled blocks of the labelled rows come first, and the rows are then a test without feedback. A fit is tested
    without feedback after its own training. Each response depends on the feedback on earlier trials, unless `memory`
    says otherwise.

    Parameters
    ----------
    model : Model, str or SavedFit
        One model whose parameters all have values, or a fit. A fit takes the options that `SavedFit.predict` does.
    data : DataFrame, path or list of paths
        A row for each item.
    participants : int, default 1
        The number of simulated participants for each participant in `data`, or for each row of a fit's table.
    repeats : int, default 1
        The number of passes through the rows.
    rt_sd : float, optional
        For a model that predicts response times, the SD of a trial's time, which is normal about its predicted mean and
        truncated at 0. The default is the fitted SD of a typical row for a fit to times, and otherwise 0.
    seed : int, default 0
        The seed of the orders and the responses.
    quiet : bool, default False
        Whether to suppress the notes on how the table was read.
    **options

    Returns
    -------
    DataFrame
        A row for each trial, with the columns participant, trial and response, the stimulus and its feedback, and with
        `blocks` the column phase. A model that predicts response times adds the column rt.

    Raises
    ------
    InputError
        If the table or an option is invalid, or a parameter has no value.
    FitError
        If the model gives no finite result.

    Examples
    --------
    >>> import catmodels as cm
    >>> frame = pd.DataFrame({"x": [0, 1], "label": ["A", "B"]})
    >>> cm.simulate(cm.GCM(sensitivity=50, gamma=1), frame, dims="x", category="label", repeats=2).tail(2)
       participant  trial    x label response
    2            1      3  0.0     A        A
    3            1      4  1.0     B        B
    """
    validate_integer("participants", participants, 1, MAX_ROWS)
    validate_integer("repeats", repeats, 1, MAX_ROWS)
    if rt_sd is not None:
        rt_sd = float(validate_nonnegative("rt_sd", rt_sd, 0))
    rng = np.random.default_rng(validate_integer("seed", seed, 0, 2**62))
    if isinstance(model, SavedFit):
        stimulus_table, probes = read_probes(model, data, options, quiet)
        return _simulate_fit(model, stimulus_table, probes, participants, repeats, rt_sd, rng)
    blocks = options.pop("blocks", None)
    items, model_name, model = read_items(model, data, options, quiet=quiet)
    check_training_is_unambiguous(items, {model_name: model})
    schedules = create_schedules(items, blocks, participants, repeats, rng)
    conditions = list(build_all_conditions(_create_first_participants(items, schedules), model, SimulationOptions()))
    _check_time_sd(rt_sd, [model])
    draws = [
        _draw_responses(model, condition, schedule, items.encoding, rng)
        for schedule, condition in zip(schedules, conditions, strict=True)
    ]
    pairs = zip(conditions, draws, strict=True)
    responses = _concatenate_flat(condition.outcomes[each.responses] for condition, each in pairs)
    columns = {"response": _decode_names(items.outcomes, responses)}
    if (mean_times := _concatenate_draws(draws).mean_times) is not None:
        columns["rt"] = _draw_times(mean_times, rt_sd or 0, rng)
    return _tabulate_trials(items, schedules, columns, has_phases=blocks is not None)


def _check_time_sd(rt_sd: float | None, models: Iterable[Model]) -> None:
    if rt_sd is not None and not any(model.capabilities.predicts_response_times for model in models):
        raise InputError(f"{format_option('rt_sd')} needs a model that predicts response times, such as ebrw.")


def _draw_trials(
    population: Population, rng: np.random.Generator, events: Indices, types: Indices | None = None
) -> _Draws:
    """Return the trials of participants with these (participant_count, trial_count) events and observer types."""
    if population.type_times is None:
        return _Draws(population.draw(rng, events, types), None)
    if types is None and len(population.weights) > 1:
        types = rng.choice(len(population.weights), len(events), p=population.weights)
    mean_times = population.type_times[0 if types is None else types[:, None], events]
    return _Draws(population.draw(rng, events, types), mean_times)


def _draw_times(mean_times: Array, sd: float, rng: np.random.Generator) -> Array:
    """Return positive times that are normal about `mean_times`, or NaN where those are not positive and finite."""
    is_valid = np.isfinite(mean_times) & (mean_times > 0)
    times, is_pending = np.full(mean_times.shape, np.nan), is_valid
    while is_pending.any():
        times[is_pending] = rng.normal(mean_times[is_pending], sd)
        is_pending = times <= 0
    return times


def _concatenate_draws(draws: Sequence[_Draws]) -> _Draws:
    """Flatten and concatenate the draws of one model."""
    mean_times = [each.mean_times for each in draws if each.mean_times is not None]
    responses = _concatenate_flat(each.responses for each in draws)
    return _Draws(responses, _concatenate_flat(mean_times) if mean_times else None)


def create_schedules(
    items: Dataset, blocks: int | None, participants: int, repeats: int, rng: np.random.Generator
) -> list[Schedule]:
    """Return a schedule for each participant in `items`, whose rows are one condition."""
    if items.training_items is not None:
        raise InputError(f"The training comes from the table of items itself; leave out {format_option('design')}.")
    ordered_rows = items.order[items.is_scored[items.order]]
    block_count = 0 if blocks is None else validate_integer("blocks", blocks, 1, MAX_ROWS)
    frequencies = np.where(items.feedback >= 0, items.frequency, 0)
    if (frequencies % 1).any() or (not block_count and items.options.frequency is not None):
        raise InputError(
            f"{format_option('frequency')} must be a whole number of presentations in each block, and requires "
            f"{format_option('blocks')}."
        )
    _check_trial_count(participants * (block_count * frequencies[ordered_rows].sum() + repeats * len(ordered_rows)))
    condition_starts = np.flatnonzero(np.diff(items.participant[ordered_rows])) + 1
    schedules = []
    for condition_rows in np.split(ordered_rows, condition_starts):
        block_rows = condition_rows.repeat(frequencies[condition_rows].astype(int))
        shuffled_blocks = rng.permuted(np.tile(block_rows, (participants, block_count, 1)), axis=2)
        training_rows = shuffled_blocks.reshape(participants, -1)
        rows: Indices = np.hstack([training_rows, np.tile(condition_rows, (participants, repeats))])
        is_test = (np.arange(rows.shape[1]) >= training_rows.shape[1]) & bool(block_count)
        labels = items.feedback[rows]
        labels[:, is_test] = -1
        schedules.append(Schedule(rows, labels, np.broadcast_to(is_test, rows.shape)))
    return schedules


def _check_trial_count(trial_count: float) -> None:
    if trial_count > MAX_ROWS:
        raise InputError(f"The simulation would have {trial_count:,.0f} trials, past the limit of {MAX_ROWS:,}.")


def _create_first_participants(items: Dataset, schedules: Sequence[Schedule]) -> Dataset:
    """Return the trials of each condition's first participant, from whom the others differ only in their orders."""
    rows = np.concatenate([schedule.rows[0] for schedule in schedules])
    labels = np.concatenate([schedule.labels[0] for schedule in schedules])
    trial_counts = [schedule.rows.shape[1] for schedule in schedules]
    return create_trial_dataset(items, rows, labels, np.arange(len(schedules)).repeat(trial_counts))


def _draw_responses(
    model: Model, condition: Condition, schedule: Schedule, encoding: StimulusEncoding, rng: np.random.Generator
) -> _Draws:
    """Return every participant's trials in turn. The responses are indices into `condition.outcomes`."""
    history = condition.history
    is_shuffled = schedule.is_test[0, -1]
    if history.order is None or not (is_shuffled or model.capabilities.is_learner):
        return _draw_trials(
            model.on(condition.design).predict(), rng, _expand_to_participants(condition.cells, schedule)
        )
    orders = _expand_to_participants(history.order, schedule)
    participant_count, trial_count = orders.shape
    if not model.capabilities.is_learner:
        draws = []
        for chunk in np.array_split(orders, min(math.ceil(orders.size / CHUNK_TRIAL_COUNT), participant_count)):
            population = model.on(history.create_sequences(chunk, encoding)).predict()
            draws.append(_draw_trials(population, rng, np.arange(chunk.size).reshape(chunk.shape)))
        return _concatenate_draws(draws)
    simulation = SimulationOptions(participant_count, int(rng.integers(2**62)))
    training = history.create_training([Trials(orders if is_shuffled else orders[0])], encoding, simulation)
    population = model.configure_for_simulation().on(training).predict()
    # Each participant is one simulated learner, unless nothing is random and there is only one.
    learner_indices = np.arange(participant_count) % len(population.weights)
    return _draw_trials(population, rng, np.broadcast_to(np.arange(trial_count), orders.shape), learner_indices)


def _expand_to_participants(first_values: Indices, schedule: Schedule) -> Indices:
    """Return a value for every participant's trials, given one for each trial of the first participant.

    A trial takes the value that the same item has in the same phase for the first participant.
    """
    if not schedule.is_test[0, -1]:  # there are no shuffled blocks, so all the orders are equal
        return np.broadcast_to(first_values, schedule.rows.shape)
    item_phase_keys = 2 * (schedule.rows - schedule.rows[0].min()) + schedule.is_test
    values_by_key = np.zeros(item_phase_keys[0].max() + 1, np.intp)
    values_by_key[item_phase_keys[0]] = first_values
    return np.asarray(values_by_key[item_phase_keys])


def _tabulate_trials(
    items: Dataset, schedules: Sequence[Schedule], drawn_columns: Mapping[str, Any], has_phases: bool
) -> pd.DataFrame:
    """Return a row for each trial of `schedules`, which ends with `drawn_columns`."""
    participant_count = len(schedules[0].rows)
    trial_counts = np.array([schedule.rows.shape[1] for schedule in schedules])
    trial_columns: dict[str, Any] = {
        "participant": np.arange(1, len(schedules) * participant_count + 1).repeat(
            trial_counts.repeat(participant_count)
        ),
        "trial": _concatenate_flat(np.tile(np.arange(1, count + 1), participant_count) for count in trial_counts),
    }
    if has_phases:
        is_test = _concatenate_flat(schedule.is_test for schedule in schedules)
        trial_columns["phase"] = _decode_names(["training", "test"], is_test.astype(np.intp))
    rows = _concatenate_flat(schedule.rows for schedule in schedules)
    item_columns = {}
    for name, column in items.get_columns(np.arange(items.row_count)).items():
        if name == items.options.category:
            labels = _concatenate_flat(schedule.labels for schedule in schedules)
            item_columns[name] = _decode_names(items.categories, labels)
        elif name not in items.options.trial:
            item_columns[name] = pd.array(column, "str").take(rows) if column.dtype == object else column[rows]
    item_table = rename_conflicting_columns(pd.DataFrame(item_columns, copy=False), {*trial_columns, *drawn_columns})
    table = pd.concat([pd.DataFrame(trial_columns, copy=False), item_table], axis=1)
    return table.assign(**drawn_columns)


def _simulate_fit(
    fit: SavedFit,
    stimulus_table: pd.DataFrame,
    probes: Array,
    participants: int,
    repeats: int,
    rt_sd: float | None,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Return the test trials of `participants` simulated participants for each successful row of `fit.table`."""
    row_indices = list_fitted_rows(fit)
    _check_trial_count(len(row_indices) * participants * repeats * len(probes))
    events = np.tile(np.arange(len(probes)), repeats)
    _check_time_sd(rt_sd, (observer.model for index in row_indices for observer in fit.observers[index]))
    draws = [_draw_fit_trials(fit, index, probes, events, participants, rt_sd, rng) for index in row_indices]
    responses, times = map(_concatenate_flat, zip(*draws, strict=True))
    trials = stimulus_table.drop(columns="row").iloc[events]
    table = cross_fits_with_stimuli(fit, np.repeat(row_indices, participants).tolist(), trials)
    participant_indices, trial_indices = np.divmod(np.arange(len(table)), len(events))
    columns = {
        "participant": participant_indices + 1,
        "trial": trial_indices + 1,
        "response": _decode_names(fit.responses, responses),
    }
    return append_result_columns(table, columns if np.isnan(times).all() else {**columns, "rt": times})


def _draw_fit_trials(
    fit: SavedFit,
    row_index: int,
    probes: Array,
    events: Indices,
    participant_count: int,
    rt_sd: float | None,
    rng: np.random.Generator,
) -> tuple[Indices, Array]:
    """Return indices into `fit.responses`, and times or NaN, from one row of `fit.table`.

    Both have shape (participant_count, event_count).
    """
    observers = fit.observers[row_index]
    populations = predict_populations(fit, row_index, probes, fit.simulation)
    shares = np.array([observer.share for observer in observers])
    observer_indices = rng.choice(len(observers), participant_count, p=shares / shares.sum())
    responses = np.empty((participant_count, len(events)), np.intp)
    times = np.full(responses.shape, np.nan)
    for index, (observer, population) in enumerate(zip(observers, populations, strict=True)):
        is_assigned = observer_indices == index
        response_indices = np.array([fit.responses.index(name) for name in observer.responses])
        draws = _draw_trials(population, rng, events[None].repeat(is_assigned.sum(), axis=0))
        responses[is_assigned] = response_indices[draws.responses]
        if draws.mean_times is not None:
            times[is_assigned] = _draw_times(draws.mean_times, observer.time_sd if rt_sd is None else rt_sd, rng)
    return responses, times


def _concatenate_flat(arrays: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """Flatten and concatenate arrays, without a copy if there is only one."""
    flat_arrays = [array.ravel() for array in arrays]
    return flat_arrays[0] if len(flat_arrays) == 1 else np.concatenate(flat_arrays)


def _decode_names(names: Sequence[str], indices: Indices) -> Any:
    """Return a pandas string array of the `names` at `indices`, in which -1 is missing."""
    return pd.array([*names, None], "str").take(indices)

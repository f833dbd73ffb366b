"""Simulated, resampled and held-out data sets for one group.

A batch of them is a `ConditionBatch`, which holds their response times too if the fit was to times. Counts "by
condition" are a list with an array for each of the group's conditions, of shape (dataset_count, participant_count,
cell_count, outcome_count).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from hashlib import sha256

import numpy as np

from catmodels.analysis.batching import (
    ConditionBatch,
    create_batch,
    create_objective,
    create_outcome_measure,
    create_time_likelihood,
)
from catmodels.analysis.fitted import GroupFit
from catmodels.analysis.results import FitOptions, Result, get_row_counts
from catmodels.analysis.saved import SavedFit
from catmodels.exceptions import InputError
from catmodels.fitting.objectives import (
    IndividualLikelihood,
    compute_type_posteriors,
    to_singleton_batch,
)
from catmodels.fitting.refitting import iter_populations
from catmodels.messages import format_option
from catmodels.observations.dataset import Dataset
from catmodels.parameters import Values
from catmodels.population import Population
from catmodels.validation import Array, Indices, validate_integer

MIN_RESAMPLES = 20  # for a quantile or a p-value
MAX_RESAMPLES = 1_000_000
MAX_CHUNK_SIZE = 1024  # data sets held at once
MAX_CHUNK_CELLS = 2**20  # counts held at once
NEGLIGIBLE_WEIGHT = 1e-300  # for the data that a data set excludes, since no condition may be empty


def create_rng(seed: int, *names: object) -> np.random.Generator:
    """Return a generator that depends only on `seed` and `names`, and not on the order or location of the work."""
    digest = sha256(repr([str(name) for name in names]).encode()).digest()
    return np.random.default_rng([validate_integer("seed", seed, 0, 2**62), int.from_bytes(digest[:8])])


def create_group_rng(result: Result, group_fit: GroupFit, *names: str) -> np.random.Generator:
    """Return the generator for `names` and the key of one group."""
    return create_group_key_rng(result.dataset, result.fit_options.seed, group_fit.group, *names)


def create_group_key_rng(dataset: Dataset, seed: int, group: int, *names: str) -> np.random.Generator:
    """Return the generator of `create_group_rng`, without a result."""
    return create_rng(seed, *names, *dataset.group_keys.iloc[group])


def require_likelihood(options: FitOptions, analysis_name: str, *, shared: bool = False) -> None:
    """Raise InputError unless the fits are by likelihood and, unless `shared` is True, have no shared parameters."""
    if options.objective != "nll":
        raise InputError(f"{analysis_name} needs fits by likelihood; leave out {format_option('objective', 'sse')}.")
    if options.share and not shared:
        raise InputError(f"{analysis_name} is for separate fits; leave out {format_option('share')}.")


def require_likelihood_result(result: Result, analysis_name: str, *, shared: bool = False) -> None:
    """Raise InputError unless `result` is a `Result` that meets `require_likelihood`."""
    if not isinstance(result, Result):
        reason = f"is a {type(result).__name__}"
        if isinstance(result, SavedFit):
            reason = "is a saved fit, which holds no responses; fit them again"
        raise InputError(f"{analysis_name} needs the Result of fit, but result {reason}.")
    require_likelihood(result.fit_options, analysis_name, shared=shared)


def iter_chunk_sizes(resamples: int, *group_fits: GroupFit) -> Iterator[int]:
    """Split `resamples` data sets of these groups into chunks that fit in memory, and yield their sizes."""
    validate_integer("resamples", resamples, 1, MAX_RESAMPLES)
    cell_count = sum(condition.counts.size for each in group_fits for condition in each.conditions)
    size = int(np.clip(MAX_CHUNK_CELLS // cell_count, 1, MAX_CHUNK_SIZE))
    return (min(size, resamples - first) for first in range(0, resamples, size))


def repeat_observed_data(group_fit: GroupFit, dataset_count: int) -> ConditionBatch:
    """Return a batch in which every data set is the observed one."""
    observed = create_batch([group_fit.group], {group_fit.group: group_fit.conditions})
    return observed.select_datasets(np.zeros(dataset_count, np.intp))


def simulate_data(group_fit: GroupFit, dataset_count: int, rng: np.random.Generator) -> ConditionBatch:
    """Return data sets that are drawn from the fitted model. A participant keeps one observer type."""
    observed = repeat_observed_data(group_fit, 1)
    draws = []
    for index, population in enumerate(group_fit.populations):
        populations = to_singleton_batch(population)
        draws.append(_simulate_condition(group_fit, observed, index, populations, dataset_count, rng))
    return _create_simulated_batch(group_fit, draws)


def simulate_from_refits(
    group_fit: GroupFit, batch: ConditionBatch, values: Values, rng: np.random.Generator
) -> ConditionBatch:
    """Return one data set from each row of `values`, which were fitted to `batch`, on the observed trials."""
    fit, draws = group_fit.get_fit(), []
    for index in range(len(group_fit.conditions)):
        chunks = [
            _simulate_condition(group_fit, batch.select_datasets(datasets), index, populations, len(datasets), rng)
            for datasets, populations in iter_populations(fit.batch.model, fit.designs, index, values)
        ]
        counts, times = map(np.concatenate, zip(*chunks, strict=True))
        draws.append((counts, times))
    return _create_simulated_batch(group_fit, draws)


def _create_simulated_batch(group_fit: GroupFit, draws: Sequence[tuple[Array, Array]]) -> ConditionBatch:
    counts, times = zip(*draws, strict=True)
    has_times = group_fit.conditions[0].times is not None
    groups = [group_fit.group] * len(counts[0])
    return ConditionBatch(groups, group_fit.conditions, counts, times=times if has_times else None)


def _simulate_condition(
    group_fit: GroupFit,
    fitted: ConditionBatch,
    index: int,
    populations: Population,
    dataset_count: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Return the counts and mean times of condition `index`, given a population for each data set of `fitted`.

    There is either one population, or one for each simulated data set.
    """
    condition, sources = group_fit.conditions[index], np.arange(len(fitted))
    participant_count = len(condition.counts)
    measure = create_outcome_measure(condition)
    objective = create_objective(group_fit.get_fit().batch.model, condition, fitted.counts[index], "nll")
    if isinstance(objective, IndividualLikelihood):
        weights = populations.weights[:, None]
        if len(group_fit.conditions) == participant_count == 1:  # the type is part of what was fitted
            weights = compute_type_posteriors(objective, populations, sources)
        thresholds = weights.cumsum(axis=2)[..., :-1]
        types = (rng.random((dataset_count, participant_count, 1)) >= thresholds).sum(axis=2)
        selected = populations.type_probabilities[sources[:, None], types]
        probabilities = measure(Population.alike(selected.reshape(types.size, 1, *selected.shape[2:])))
        probabilities = probabilities.reshape(dataset_count, *condition.counts.shape)
    else:
        probabilities = measure(populations)[:, None]
    probabilities = probabilities.clip(0)
    probabilities /= probabilities.sum(axis=-1, keepdims=True)
    totals = np.ceil(condition.counts.sum(axis=2) - 1e-6).astype(np.int64)
    counts = rng.multinomial(totals, probabilities, (dataset_count, *totals.shape)).astype(float)
    if fitted.times is None:
        return counts, np.zeros((dataset_count, 0))
    likelihood = create_time_likelihood(condition, fitted.times[index], fitted.get_time_weights(index))
    times = likelihood.draw_times(populations.times, sources, dataset_count, rng)
    return counts, np.where(np.isnan(condition.mean_times), np.nan, times)


def create_resampled_batch(group_fit: GroupFit, counts: Sequence[Array]) -> ConditionBatch:
    """Return the conditions of a group that has no response times, with other counts by condition."""
    return ConditionBatch([group_fit.group] * len(counts[0]), group_fit.conditions, counts)


def _reweight_times(batch: ConditionBatch, row_weights: Iterable[Array]) -> ConditionBatch:
    """Return `batch` with its observed times averaged under each condition's (dataset_count, row_count) weights."""
    if batch.conditions[0].times is None:
        return batch
    averages = [
        condition.average_times(np.atleast_2d(np.asarray(condition.times)), weights.clip(NEGLIGIBLE_WEIGHT))
        for condition, weights in zip(batch.conditions, row_weights, strict=True)
    ]
    times, time_weights = zip(*averages, strict=True)
    return replace(batch, times=times, time_weights=time_weights)


def create_row_batch(group_fit: GroupFit, rows: Indices, row_counts: Array, row_weights: Array) -> ConditionBatch:
    """Return data sets with these counts of the sorted `rows`, and these weights on the rows' observed times.

    The shapes are (dataset_count, row_count, outcome_count) and (dataset_count, row_count).
    """
    counts = [
        np.maximum(each, NEGLIGIBLE_WEIGHT * (condition.counts > 0))
        for each, condition in zip(aggregate_counts(group_fit, rows, row_counts), group_fit.conditions, strict=True)
    ]
    batch = ConditionBatch([group_fit.group] * len(row_counts), group_fit.conditions, counts)
    return _reweight_times(batch, (row_weights[:, rows.searchsorted(each.rows)] for each in group_fit.conditions))


def resample_trials(
    group_fit: GroupFit, dataset: Dataset, dataset_count: int, rng: np.random.Generator
) -> ConditionBatch:
    """Return data sets that are samples, with replacement, of each participant's responses and their times.

    The training is unchanged, so a response is still predicted from all the feedback before it. Equal generators give
    every model the same samples. A row of counts has one mean time, so those rows' times are sampled as units.
    """
    rows = get_sorted_rows(group_fit)
    counts = get_row_counts(dataset, rows, group_fit.conditions[0].outcomes)
    row_counts = np.zeros((dataset_count, *counts.shape))
    row_weights = np.zeros((dataset_count, len(rows)))
    answered = np.flatnonzero(counts.any(axis=1))
    participants = dataset.participant[rows[answered]]
    for participant in np.unique(participants):
        own = answered[participants == participant]
        row_indices, outcomes = np.nonzero(counts[own])
        frequencies = counts[own[row_indices], outcomes]
        total = frequencies.sum()
        sample = rng.multinomial(max(round(total), 1), frequencies / total, dataset_count)
        row_counts[:, own[row_indices], outcomes] = sample
        if dataset.counts is not None:
            row_weights[:, own] = rng.multinomial(len(own), np.full(len(own), 1 / len(own)), dataset_count)
    if dataset.counts is None:
        row_weights = row_counts.sum(axis=2)
    return create_row_batch(group_fit, rows, row_counts, row_weights)


def format_pooling_hint() -> str:
    """Return the advice for a group that has only one participant."""
    return f"use {format_option('participant')} in place of {format_option('by')}"


def resample_participants(group_fit: GroupFit, dataset_count: int, rng: np.random.Generator) -> ConditionBatch:
    """Return data sets that are samples, with replacement, of the group's participants."""
    condition_sizes = [len(condition.counts) for condition in group_fit.conditions]
    participant_count = sum(condition_sizes)
    if participant_count < 2:
        raise InputError(f"Resampling participants needs one fit to several of them; {format_pooling_hint()}.")
    probabilities = np.full(participant_count, 1 / participant_count)
    weights = rng.multinomial(participant_count, probabilities, dataset_count) + NEGLIGIBLE_WEIGHT
    condition_weights = np.split(weights, np.cumsum(condition_sizes)[:-1], axis=1)
    batch = replace(repeat_observed_data(group_fit, dataset_count), weights=condition_weights)
    pairs = zip(condition_weights, group_fit.conditions, strict=True)
    return _reweight_times(batch, (each[:, condition.participants] for each, condition in pairs))


def aggregate_counts(group_fit: GroupFit, rows: Indices, row_counts: Array) -> list[Array]:
    """Convert (dataset_count, row_count, outcome_count) counts of the sorted `rows` to counts by condition."""
    aggregated = []
    for condition in group_fit.conditions:
        size, outcome_count = condition.counts.size, condition.counts.shape[2]
        cells = condition.participants * condition.counts.shape[1] + condition.cells
        indices = (cells[:, None] * outcome_count + np.arange(outcome_count)).ravel()
        flat_indices = (size * np.arange(len(row_counts))[:, None] + indices).ravel()
        by_row = row_counts[:, rows.searchsorted(condition.rows)]
        counts = np.bincount(flat_indices, by_row.ravel(), size * len(row_counts))
        aggregated.append(counts.reshape(-1, *condition.counts.shape).astype(float, copy=False))
    return aggregated


def get_sorted_rows(*group_fits: GroupFit) -> Indices:
    """Return the rows of the data set that any of these fits scores."""
    return np.unique(np.concatenate([condition.rows for each in group_fits for condition in each.conditions]))


def convert_data(
    batch: ConditionBatch, source: GroupFit, target: GroupFit, dataset: Dataset, rng: np.random.Generator
) -> ConditionBatch:
    """Convert data that were simulated from `source` to the conditions of `target`, another model's fit to the group.

    If `target` was fitted to response times, `source` must have been too.
    """
    if source.conditions is target.conditions:
        return batch
    counts = _redistribute_counts(batch.counts, source, target, dataset, rng)
    converted = ConditionBatch(batch.groups, target.conditions, counts)
    if target.conditions[0].times is None:
        return converted
    assert batch.times is not None
    rows = get_sorted_rows(source, target)
    row_times = np.full((len(batch), len(rows)), np.nan)
    for condition, times in zip(source.conditions, batch.times, strict=True):
        row_times[:, rows.searchsorted(condition.rows)] = times[:, condition.cells]
    selections = [row_times[:, rows.searchsorted(condition.rows)] for condition in target.conditions]
    pairs = zip(target.conditions, selections, strict=True)
    return replace(converted, times=[each.average_times(times, np.ones(times.shape))[0] for each, times in pairs])


def _redistribute_counts(
    counts: Sequence[Array], source: GroupFit, target: GroupFit, dataset: Dataset, rng: np.random.Generator
) -> Sequence[Array]:
    """Convert counts by the conditions of `source` to those of `target`, another model's fit to the same group.

    A cell's responses are assigned to its trials at random.
    """
    rows = get_sorted_rows(source, target)
    dataset_count, outcome_count = len(counts[0]), counts[0].shape[-1]
    row_counts = np.zeros((dataset_count, len(rows), outcome_count))
    for condition, condition_counts in zip(source.conditions, counts, strict=True):
        is_answered = dataset.is_answered[condition.rows]
        cells = (condition.participants * condition_counts.shape[2] + condition.cells)[is_answered]
        row_indices = rows.searchsorted(condition.rows[is_answered])
        flat_counts = condition_counts.reshape(dataset_count, -1, outcome_count)
        if dataset.counts is not None:
            row_counts[:, row_indices] = flat_counts[:, cells]
            continue
        for index, cell_counts in enumerate(flat_counts):
            responses = np.tile(np.arange(outcome_count), len(cell_counts)).repeat(cell_counts.astype(int).ravel())
            shuffled_within_cells = np.lexsort((rng.random(len(cells)), cells))
            row_counts[index, row_indices[shuffled_within_cells], responses] = 1
    return aggregate_counts(target, rows, row_counts)

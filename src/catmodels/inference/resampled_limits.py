"""Interval limits from refits to simulated data, or to samples of participants."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from catmodels.analysis.fitted import GroupFit
from catmodels.analysis.results import Result
from catmodels.fitting.critical_values import compute_normal_quantile, compute_t_quantile
from catmodels.fitting.free_columns import FreeColumns
from catmodels.inference import resampling
from catmodels.inference.refits import refit_groups
from catmodels.validation import Array


class ResampledLimits(NamedTuple):
    """The intervals of groups that were fitted together."""

    limits: list[tuple[Array, Array]]  # for each group, the lower and the upper limits by column
    failure_count: int  # the refits that did not converge, which are included


def count_participants(group_fit: GroupFit) -> int:
    """Return the number of participants in a group. Counts that are pooled over participants are one."""
    return sum(len(condition.counts) for condition in group_fit.conditions)


def resample_limits(
    result: Result,
    group_fits: Sequence[GroupFit],
    columns: Sequence[FreeColumns],
    resamples: int,
    level: float,
    *,
    by_participant: bool,
) -> ResampledLimits:
    """Return percentile intervals for one separate fit, or for all the groups of a joint fit."""
    name, dataset = group_fits[0].name, result.dataset
    rngs = [resampling.create_group_rng(result, each, "intervals", name) for each in group_fits]
    samples = [tuple(np.unique(dataset.participant[resampling.get_sorted_rows(each)])) for each in group_fits]
    if by_participant:  # groups that hold the same participants, such as blocks, get the same samples of them
        rngs = [
            resampling.create_group_rng(result, group_fits[samples.index(each)], "intervals", name) for each in samples
        ]

    estimates: list[list[Array]] = [[] for _ in group_fits]
    failure_count = 0
    for count in resampling.iter_chunk_sizes(resamples, *group_fits):
        batches = [
            resampling.resample_participants(each, count, rng)
            if by_participant and count_participants(each) > 1
            else resampling.simulate_data(each, count, rng)
            for each, rng in zip(group_fits, rngs, strict=True)
        ]
        all_refits = refit_groups(result, group_fits, batches)
        failure_count += int((~all_refits[0].is_converged).sum())
        for chunks, refits, group_columns in zip(estimates, all_refits, columns, strict=True):
            chunks.append(
                group_columns.pack_values(refits.unbounded_values or refits.values, count)[:, group_columns.slots]
            )

    limits = []
    for group_fit, chunks, group_columns in zip(group_fits, estimates, columns, strict=True):
        probabilities = [(1 - level) / 2, 0.5, (1 + level) / 2]
        quantiles = np.quantile(np.vstack(chunks), probabilities, axis=0, method="inverted_cdf")
        low, median, high = group_columns.to_positions(quantiles)
        is_shared = np.isin(group_columns.source_names, list(group_fit.shared.values))
        if by_participant:
            shared_factor = _compute_expansion([len(sample) for sample in set(samples)], level)
            factors = np.where(is_shared, shared_factor, _compute_expansion([count_participants(group_fit)], level))
            low, high = median + factors * (low - median), median + factors * (high - median)
        elif is_shared.any():
            # A shared estimate is biased, and refits add that bias again, so their interval moves back by twice it.
            fit = group_fit.get_fit()
            fitted = group_columns.pack_values(fit.batch.values, len(fit.batch))[fit.dataset_index, group_columns.slots]
            estimate = group_columns.to_positions(fitted)
            shifted = np.array([low, high]) + 2 * (estimate - median)
            low = np.where(is_shared, np.minimum(shifted[0], estimate), low)
            high = np.where(is_shared, np.maximum(shifted[1], estimate), high)
        limits.append(group_columns.extend_to_parameter_limits(*group_columns.to_values(np.array([low, high]))))
    return ResampledLimits(limits, failure_count)


def _compute_expansion(sample_sizes: Sequence[int], level: float) -> float:
    """Return the factor on a percentile's distance from the median, for samples of participants of these sizes.

    Resamples of n participants have (n - 1) / n of the sampling variance, and their percentiles treat it as known. The
    factor sqrt(n / (n - 1)) t / z corrects both (Hesterberg, 2014).
    """
    count = sum(sample_sizes)
    if not (degrees_of_freedom := count - len(sample_sizes)):
        return 1.0
    t_ratio = compute_t_quantile(level, degrees_of_freedom) / compute_normal_quantile(level)
    return float(t_ratio * np.sqrt(count / degrees_of_freedom))

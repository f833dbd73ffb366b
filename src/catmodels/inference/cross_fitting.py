"""Cross-fitting, which measures how well two models mimic each other."""

from typing import Any

import numpy as np
import pandas as pd

from catmodels.analysis.fitted import GroupFit
from catmodels.analysis.progress import track_progress
from catmodels.analysis.results import Result
from catmodels.inference import resampling
from catmodels.inference.comparison import (
    FitPair,
    compute_advantage,
    convert_to_pair,
    pair_fits,
    refit_pairs,
    tabulate_by_group,
)
from catmodels.inference.refits import refit_groups
from catmodels.validation import Array, to_float_array, validate_integer

FOLD_COUNT = 10
DEFAULT_REFIT_STARTS = 8


def find_optimal_criterion(under_first: Array, under_second: Array) -> dict[str, float]:
    """Find the criterion that best identifies which of two models generated a data set.

    Parameters
    ----------
    under_first, under_second : ndarray of shape (dataset_count,)
        The second model's advantage, such as the first model's -ln L less the second's, on data sets that were
        simulated from the first model and from the second. NaN stands for a failed fit, and is ignored.

    Returns
    -------
    dict
        The `criterion` above which a data set is attributed to the second model, and the `accuracy` of that rule, in
        which both models have equal weight. The accuracy is from ten-fold cross-validation, so that no data set is
        classified by a criterion that it helped to choose. It is NaN unless each model has two data sets or more.

    Examples
    --------
    >>> find_optimal_criterion([-3.0, -2.0, -1.0], [2.0, 3.0, 4.0])
    {'criterion': 0.5, 'accuracy': 1.0}
    """
    first, second = to_float_array("under_first", under_first, 1), to_float_array("under_second", under_second, 1)
    first, second = first[~np.isnan(first)], second[~np.isnan(second)]
    fold_count = min(FOLD_COUNT, len(first), len(second))
    if fold_count < 2:
        return {"criterion": _select_criterion(first, second) if fold_count else np.nan, "accuracy": np.nan}
    first_folds, second_folds = np.arange(len(first)) % fold_count, np.arange(len(second)) % fold_count
    criteria = np.array(
        [_select_criterion(first[first_folds != fold], second[second_folds != fold]) for fold in range(fold_count)]
    )
    accuracy = (np.mean(first <= criteria[first_folds]) + np.mean(second > criteria[second_folds])) / 2
    return {"criterion": _select_criterion(first, second), "accuracy": float(accuracy)}


def _select_criterion(first: Array, second: Array) -> float:
    """Return the threshold that separates the two samples best."""
    thresholds = np.unique(np.concatenate([first, second]))
    first_cdf, second_cdf = (np.sort(each).searchsorted(thresholds, "right") / len(each) for each in (first, second))
    best = int((first_cdf - second_cdf).argmax())
    return float(thresholds[best : best + 2].mean())


def _simulate_advantages(result: Result, source: GroupFit, pair: FitPair, resamples: int) -> tuple[Array, int]:
    """Return the advantage on data that are simulated from refits of `source`, and the number of unconverged refits."""
    sample_rng = resampling.create_group_rng(result, source, "cross-fitting samples")  # the same for both sources
    rng = resampling.create_group_rng(result, source, "cross-fitting", source.name)
    starts = result.fit_options.starts or DEFAULT_REFIT_STARTS
    has_several_participants = sum(len(condition.counts) for condition in source.conditions) > 1
    advantages, failure_count = [], 0
    for dataset_count in resampling.iter_chunk_sizes(resamples, *pair):
        if has_several_participants:
            samples = resampling.resample_participants(source, dataset_count, sample_rng)
        else:
            samples = resampling.resample_trials(source, result.dataset, dataset_count, sample_rng)
        [sources] = refit_groups(result, [source], [samples])
        simulated = resampling.simulate_from_refits(source, samples, sources.values, rng)
        [refits] = refit_pairs(result, [pair], [convert_to_pair(result, simulated, source, pair, rng)], starts)
        advantages.append(refits.advantages)
        failure_count += int((~sources.is_converged).sum() + refits.failure_counts.sum())
    return np.concatenate(advantages), failure_count


def cross_fit(
    result: Result, first: str | None = None, second: str | None = None, *, resamples: int = 1000, quiet: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Measure how well two models mimic each other (Wagenmakers, Ratcliff, Gomez & Iverson, 2004).

    This is the data-informed method. Each model is refitted to a sample with replacement of the group's responses, or
    of its participants if it has several. One data set is simulated from that refit, and both models are fitted to it.
    The advantage is the first model's -ln L less the second's.

    Parameters
    ----------
    result : Result
        Separate fits by likelihood.
    first, second : str, optional
        The names of the two models in the table. If there are only two, an omitted name is the other model.
    resamples : int, default 1000
        The number of simulated data sets for each group and source model.
    quiet : bool, default False
        Whether to suppress the progress bar.

    Returns
    -------
    summary : DataFrame
        A row for each group, with the observed `advantage`, the `criterion` that best identifies the source, its
        cross-validated `accuracy` (0.5 is perfect mimicry), and the model that is `favoured` by that criterion.
    draws : DataFrame
        A row for each simulated data set, with its `source` and `advantage`.

    Raises
    ------
    InputError
        If `result` is a saved fit, or the names do not determine two of its models.
    """
    resampling.require_likelihood_result(result, "Cross-fitting")
    validate_integer("resamples", resamples, resampling.MIN_RESAMPLES, resampling.MAX_RESAMPLES)
    pairs = pair_fits(result, first, second)
    rows: list[dict[str, Any]] = []
    draws: list[dict[str, Any]] = []
    draw_groups: list[int] = []
    with track_progress(len(pairs), "Cross-fitting", quiet) as advance:
        for pair in pairs:
            advantages_by_source, total_failure_count = [], 0
            for source in pair:
                advantages, failure_count = _simulate_advantages(result, source, pair, resamples)
                advantages_by_source.append(advantages)
                total_failure_count += failure_count
                draws += [{"source": source.name, "advantage": advantage} for advantage in advantages]
                draw_groups += [source.group] * len(advantages)
            decision_rule = find_optimal_criterion(*advantages_by_source)
            observed_advantage = compute_advantage(pair)
            rows.append(
                {
                    "first": pair[0].name,
                    "second": pair[1].name,
                    "advantage": observed_advantage,
                    **decision_rule,
                    "favoured": pair[int(observed_advantage > decision_rule["criterion"])].name,
                    "failed_refits": total_failure_count,
                }
            )
            advance(1)
    summary = tabulate_by_group(result, [pair[0].group for pair in pairs], rows)
    return summary, tabulate_by_group(result, draw_groups, draws)

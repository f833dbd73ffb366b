"""Scores of fits on held-out responses."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import batched
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from catmodels.analysis.batching import MAX_BATCH_SIZE, ConditionBatch
from catmodels.analysis.fitted import GroupFit
from catmodels.analysis.progress import track_progress
from catmodels.analysis.results import FitOptions, Result
from catmodels.inference import resampling
from catmodels.inference.comparison import tabulate_by_group
from catmodels.inference.folds import Folds, FoldSplitter, FoldUnit, has_unstudied_items, withhold_items
from catmodels.inference.held_out_scores import score_folds
from catmodels.inference.refits import Refits, refit_groups
from catmodels.models.base import Model
from catmodels.observations.dataset import Dataset
from catmodels.validation import Array, check_choice, validate_integer

DEFAULT_FOLD_COUNT = 10
MAX_FOLD_COUNT = 1000
MAX_CHUNK_CELLS = 2**22  # counts of training sets held at once


def cross_validate(
    result: Result,
    across: Literal["auto", "trial", "stimulus", "participant"] = "auto",
    *,
    folds: int = DEFAULT_FOLD_COUNT,
    quiet: bool = False,
) -> pd.DataFrame:
    """Score each fit on responses that are held out of it.

    All models get the same folds. A held-out response is scored by (n p + 1/K) / (n + 1), where p is its probability
    under the fit to the group's n other responses, and K is the number of categories.

    Feedback that a participant received stays in memory. Held-out items that nobody studied are removed from it: under
    leave-one-out memory, and when stimuli are held out of counts in which every item has a label, unless the fit was
    given `memory`, `design`, `frequency`, `blocks` or `train_where`.

    Parameters
    ----------
    result : Result
        Fits by likelihood, separate or with shared parameters.
    across : {"auto", "trial", "stimulus", "participant"}, default "auto"
        The units that are assigned to folds. "auto" is participants in a group that has several, and otherwise trials.
    folds : int, default 10
        The number of folds. A group with fewer units has one fold for each.
    quiet : bool, default False
        Whether to suppress the progress bar.

    Returns
    -------
    DataFrame
        A row for each fit, in which `cv_nll` is the -ln L of the held-out responses, summed over the folds. For a fit
        to response times, `cv_rt_nll` is that of the held-out rows' times. `across` is the unit, and `held_out_labels`
        says whether they were "kept" in memory or "removed".

    Raises
    ------
    InputError
        If `result` is a saved fit, or a group has fewer than two units.

    Examples
    --------
    >>> import catmodels as cm
    >>> frame = pd.DataFrame({"x": [0, 1], "response": ["A", "B"]})
    >>> result = cm.fit("guess", frame, dims="x", response="response")
    >>> cm.cross_validate(result)[["across", "folds", "nll", "cv_nll"]].round(2)
      across  folds   nll  cv_nll
    0  trial      2  1.39    2.77
    """
    resampling.require_likelihood_result(result, "Cross-validation", shared=True)
    splitter = _create_splitter(result.dataset, result.fit_options, across, folds)
    fitted = [group_fit for group_fit in result.fits if group_fit.fit]
    groups = list(dict.fromkeys(group_fit.group for group_fit in fitted))
    cell_count = folds * max(len(splitter.rows_by_group[group]) for group in groups) * len(result.outcomes)
    chunk_size = (
        len(groups) if result.fit_options.share else int(np.clip(MAX_CHUNK_CELLS // cell_count, 1, MAX_BATCH_SIZE))
    )
    rows: dict[GroupFit, dict[str, Any]] = {}
    with track_progress(len(fitted), "Cross-validating", quiet) as advance:
        for chunk in batched(groups, chunk_size, strict=False):
            folds_by_group = {group: splitter.split_group(group) for group in chunk}
            for name in result.models:
                group_fits = [each for each in fitted if each.name == name and each.group in folds_by_group]
                if group_fits:
                    rows |= _cross_validate_model(result, group_fits, folds_by_group)
                advance(len(group_fits))
    return tabulate_by_group(result, [each.group for each in fitted], [rows[each] for each in fitted])


def _create_splitter(dataset: Dataset, options: FitOptions, across: FoldUnit, folds: int) -> FoldSplitter:
    check_choice("across", across, *get_args(FoldUnit.__value__))
    return FoldSplitter(dataset, options, across, validate_integer("folds", folds, 2, MAX_FOLD_COUNT))


def check_cross_validation(
    dataset: Dataset,
    models: Mapping[str, Model],
    options: FitOptions,
    across: FoldUnit = "auto",
    folds: int = DEFAULT_FOLD_COUNT,
) -> None:
    """Raise the InputError that `cross_validate` would raise for these options and groups. This needs no fit."""
    resampling.require_likelihood(options, "Cross-validation", shared=True)
    splitter = _create_splitter(dataset, options, across, folds)
    for group in splitter.rows_by_group:
        splitter.split_group(group)


class _TrainingSets(NamedTuple):
    """Those folds of one fit that have the same memory."""

    group_fit: GroupFit
    batch: ConditionBatch
    row_weights: list[Array]  # for each condition, (fold_count, row_count), with 0 for a held-out time


def _create_training_sets(
    dataset: Dataset, group_fit: GroupFit, folds: Folds, removes_items: bool
) -> list[_TrainingSets]:
    rows = resampling.get_sorted_rows(group_fit)
    answered, outcomes = rows.searchsorted(folds.rows), group_fit.conditions[0].outcomes
    counts = np.zeros((len(folds.training_counts), len(rows), len(outcomes)))
    weights = np.ones(counts.shape[:2])
    counts[:, answered], weights[:, answered] = folds.training_counts[..., outcomes], ~folds.is_time_held_out
    batch = resampling.create_row_batch(group_fit, rows, counts, weights)
    row_weights = [weights[:, rows.searchsorted(condition.rows)] for condition in group_fit.conditions]
    if not removes_items:
        return [_TrainingSets(group_fit, batch, row_weights)]
    return [
        _TrainingSets(
            group_fit,
            replace(batch.select_datasets(np.array([index])), conditions=conditions),
            [each[[index]] for each in row_weights],
        )
        for index, conditions in enumerate(withhold_items(dataset, group_fit.conditions, folds))
    ]


def _refit_training_sets(result: Result, training_sets: Sequence[_TrainingSets]) -> list[Refits]:
    group_fits, batches = [each.group_fit for each in training_sets], [each.batch for each in training_sets]
    return refit_groups(result, group_fits, batches, is_held_out=True)


def _cross_validate_model(
    result: Result, group_fits: Sequence[GroupFit], folds_by_group: Mapping[int, Folds]
) -> dict[GroupFit, dict[str, Any]]:
    """Return the row of each of one model's fits."""
    dataset, capabilities = result.dataset, result.models[group_fits[0].name].capabilities
    is_joint = bool(group_fits[0].shared.parameters)
    is_unstudied = {each: has_unstudied_items(dataset, folds_by_group[each.group]) for each in group_fits}
    if is_joint:
        is_unstudied = dict.fromkeys(group_fits, all(is_unstudied.values()))
    stores_items = capabilities.has_memory and not capabilities.is_learner  # a learner's items are those it is taught
    by_fit = [
        _create_training_sets(dataset, each, folds_by_group[each.group], stores_items and is_unstudied[each])
        for each in group_fits
    ]
    # Each refit of a joint fit has all the groups, and separate fits are all refitted at once.
    calls = list(zip(*by_fit, strict=True)) if is_joint else [tuple(sets for each in by_fit for sets in each)]
    totals = {each: np.zeros(3) for each in group_fits}
    for training_sets in calls:
        for sets, refits in zip(training_sets, _refit_training_sets(result, training_sets), strict=True):
            scores = score_folds(sets.group_fit, sets.batch, refits.values, sets.row_weights)
            totals[sets.group_fit] += np.append(scores, (~refits.is_converged).sum())
    rows = {}
    for group_fit, (choice_loss, time_loss, failure_count) in totals.items():
        folds, has_times = folds_by_group[group_fit.group], group_fit.conditions[0].times is not None
        rows[group_fit] = {
            "model": group_fit.name,
            "n": group_fit.response_count,
            "across": folds.unit,
            "folds": folds.used_count,
            "held_out_labels": "removed" if is_unstudied[group_fit] and not capabilities.is_learner else "kept",
            "nll": group_fit.compute_nll() if has_times else group_fit.get_fit().loss,
            "cv_nll": choice_loss,
            **({"cv_rt_nll": time_loss} if dataset.times is not None else {}),
            "failed_refits": int(failure_count),
        }
    return rows

"""The factor by which differences between participants inflate a likelihood-ratio statistic.

The statistic T is a sum over participants. To second order, half of a participant's deviation from their expected part
of T is their score along the line from the null fit to the full one. The design effect is the variance of the sum of
those scores, estimated between participants, divided by T, which is its value for independent responses. This is a
first-order correction in the manner of Rao and Scott (1981), estimated in one direction.

For normal scores, T / (df * design effect) has an F distribution if df is 1 or the design effect is the same in every
direction. Otherwise it is stochastically smaller, by the Cauchy-Schwarz inequality.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from catmodels.analysis.batching import create_objective, create_outcome_measure, create_time_likelihood
from catmodels.analysis.fitted import GroupFit
from catmodels.analysis.results import get_row_counts
from catmodels.fitting.objectives import to_singleton_batch
from catmodels.inference.comparison import FitPair, compute_statistic
from catmodels.observations.dataset import Dataset
from catmodels.observations.participants import is_participant_name
from catmodels.observations.stimulus_encoding import number_combinations
from catmodels.validation import Array, Indices

MIN_ROW_INFORMATION = 1e-12  # so that the leverages are defined where the two fits predict the same choices
MAX_LEVERAGE = 1 - 1e-6
MIN_STATISTIC = 1e-6  # below which the fits define no direction


class ParticipantScores(NamedTuple):
    """The scores of the participants in one fit."""

    statistic: float
    participants: Indices  # their numbers in the dataset
    residuals: Array  # the sum of their squares is the jackknife variance of the total score
    df: float  # of that variance


class DesignEffect(NamedTuple):
    """An estimated design effect, and its degrees of freedom."""

    ratio: float
    df: float

    def draw_factors(self, count: int, rng: np.random.Generator) -> Array:
        """Return factors of at least 1 on simulated statistics, which include the sampling error of `ratio`."""
        return np.asarray(np.maximum(self.ratio * self.df / rng.chisquare(self.df, count), 1))


def compute_participant_scores(dataset: Dataset, units: Sequence[Sequence[FitPair]]) -> list[ParticipantScores | None]:
    """Return the scores in each unit, which is one group or a joint fit, or None unless it has several participants."""
    names = dataset.options.participant or list(filter(is_participant_name, dataset.participant_columns))
    if dataset.is_counted and names:  # a participant's counts then have another number in each group
        codes = [dataset.get_source().read_labels(name)[0] for name in names]
        dataset = replace(dataset, participant=number_combinations(codes, dataset.row_count)[0])
    return [_compute_unit_scores(dataset, pairs) for pairs in units]


def _compute_unit_scores(dataset: Dataset, pairs: Sequence[FitPair]) -> ParticipantScores | None:
    rows = np.concatenate([condition.rows for pair in pairs for condition in pair[0].conditions])
    participants = np.unique(dataset.participant[rows])
    if len(participants) < 2 or not dataset.is_individual:
        return None
    gains, information = np.zeros((2, len(participants)))
    for null, full in pairs:
        gains += _compute_choice_losses(dataset, null, participants) - _compute_choice_losses(
            dataset, full, participants
        )
        if full.conditions[0].times is not None:
            gains += _compute_time_gains(dataset, null, full, participants)
        information += _compute_information(dataset, null, full, participants)
    leverages = np.minimum(information / information.sum(), MAX_LEVERAGE)
    concentration = float(leverages @ leverages)
    residuals = (gains - leverages * gains.sum()) / (1 - leverages) * np.sqrt(1 - concentration)
    # The gains add to half the statistic, except with times or a simulated loss.
    statistic = compute_statistic(pairs)
    residuals *= statistic / max(2 * gains.sum(), MIN_STATISTIC)
    # Where participants differ most, the variance of a score is proportional to the square of its leverage.
    df = max(concentration**2 / float((leverages**4).sum()) - 1, 1)
    return ParticipantScores(statistic, participants, residuals, df)


def estimate_design_effect(scores: Sequence[ParticipantScores], other_statistic: float = 0) -> DesignEffect | None:
    """Return the design effect of a sum of statistics, or None if `scores` is empty.

    `other_statistic` is the part of the sum that comes from fits to one participant each. A participant's scores in
    several fits are added, since they are correlated.
    """
    if not scores:
        return None
    participants, indices = np.unique(np.concatenate([each.participants for each in scores]), return_inverse=True)
    residuals = np.bincount(indices, np.concatenate([each.residuals for each in scores]))
    statistics = np.array([each.statistic for each in scores]) + MIN_STATISTIC
    total = statistics.sum() + other_statistic
    satterthwaite_df = statistics.sum() ** 2 / (statistics**2 / [each.df for each in scores]).sum()
    ratio = (residuals @ residuals + other_statistic) / total
    return DesignEffect(float(ratio), float(min(satterthwaite_df, len(participants) - 1)))


def _sum_by_participant(dataset: Dataset, rows: Indices, values: Array, participants: Indices) -> Array:
    return np.bincount(participants.searchsorted(dataset.participant[rows]), values, len(participants))


def _compute_choice_losses(dataset: Dataset, group_fit: GroupFit, participants: Indices) -> Array:
    """Return the -ln L of each participant's choices."""
    losses = np.zeros(len(participants))
    for condition, population in zip(group_fit.conditions, group_fit.populations, strict=True):
        objective = create_objective(group_fit.get_fit().model, condition, condition.counts[:, None], "nll")
        predictions = objective.extract_predictions(to_singleton_batch(population))
        indices, first_rows = np.unique(condition.participants, return_index=True)
        loss_function = objective.create_loss_function(population)
        own_losses = loss_function.compute_losses(predictions.repeat(len(indices), axis=0), indices)
        losses += _sum_by_participant(dataset, condition.rows[first_rows], own_losses, participants)
    return losses


def _compute_time_gains(dataset: Dataset, null: GroupFit, full: GroupFit, participants: Indices) -> Array:
    """Return each participant's part of the full model's advantage on the response times.

    Both get a normal likelihood with the full model's SDs, which makes the advantage linear in the observed times.
    """
    null_rows = np.concatenate([condition.rows for condition in null.conditions])
    null_times = [
        each.times[condition.cells] for condition, each in zip(null.conditions, null.populations, strict=True)
    ]
    null_by_row = pd.Series(np.concatenate(null_times), null_rows)
    gains = np.zeros(len(participants))
    for condition, population in zip(full.conditions, full.populations, strict=True):
        assert condition.times is not None
        means, cells = condition.mean_times[None], condition.cells
        likelihood = create_time_likelihood(condition, means, np.ones(means.shape))
        sds = likelihood.compute_sds(population.times[None], np.zeros(1, np.intp))[0, cells]
        null_errors = condition.times - null_by_row.reindex(condition.rows).to_numpy()
        full_errors = condition.times - population.times[cells]
        time_counts = np.bincount(cells, ~np.isnan(condition.times))[cells].clip(1)
        row_gains = np.nan_to_num(null_errors**2 - full_errors**2) / (2 * sds**2 * time_counts)
        gains += _sum_by_participant(dataset, condition.rows, row_gains, participants)
    return gains


def _compute_information(dataset: Dataset, null: GroupFit, full: GroupFit, participants: Indices) -> Array:
    """Return each participant's information about the difference between the fits, as a squared Hellinger distance."""
    (null_rows, null_probabilities), (full_rows, full_probabilities) = map(_predict_rows, (null, full))
    rows, null_indices, full_indices = np.intersect1d(null_rows, full_rows, return_indices=True)
    differences = np.sqrt(null_probabilities[null_indices]) - np.sqrt(full_probabilities[full_indices])
    totals = get_row_counts(dataset, rows, null.conditions[0].outcomes).sum(axis=1)
    distances = (differences**2).sum(axis=1) + MIN_ROW_INFORMATION
    return _sum_by_participant(dataset, rows, totals * distances, participants)


def _predict_rows(group_fit: GroupFit) -> tuple[Indices, Array]:
    """Return the fit's rows, and their (row_count, outcome_count) probabilities."""
    probabilities = [
        create_outcome_measure(condition)(population)[condition.cells]
        for condition, population in zip(group_fit.conditions, group_fit.populations, strict=True)
    ]
    return np.concatenate([each.rows for each in group_fit.conditions]), np.concatenate(probabilities).clip(0)

"""The observed and predicted quantities that `catmodels.plots.fits` draws. Nothing here uses Matplotlib."""

from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd

from catmodels.analysis.fitted import GroupFit
from catmodels.analysis.results import Result
from catmodels.exceptions import InputError
from catmodels.observations.conditions import Condition
from catmodels.observations.dataset import Dataset
from catmodels.validation import Array, Indices

if TYPE_CHECKING:
    from catmodels.models.learner import Learner
    from catmodels.training import Training

BIN_COUNT = 16
MAX_PROFILE_BITS = 16  # there are at most 2**16 possible profiles


class PlotNotApplicableError(InputError):
    """The plot does not apply to these data or to this model. A report omits it."""


class RowCounts(NamedTuple):
    """The rows of the data that have responses, and their counts of shape (row_count, outcome_count)."""

    rows: Indices
    observed: Array
    expected: Array


def get_row_counts(result: Result, model: str | None, group: Any) -> RowCounts:
    """Return the observed and expected counts for one model, in one group or, if `group` is None, in all."""
    fits = result.select_fits(model, group)
    rows, counts, probabilities = result.get_row_predictions(fits[0].name)
    is_selected = np.isin(result.dataset.group[rows], [fit.group for fit in fits]) & counts.any(axis=1)
    observed = counts[is_selected]
    return RowCounts(rows[is_selected], observed, probabilities[is_selected] * observed.sum(axis=1, keepdims=True))


def compute_proportions(cell_indices: Indices, counts: Array) -> Array:
    """Return the proportion of each outcome in each cell, of shape (cell_count, outcome_count), in cell order."""
    sums = pd.DataFrame(counts).groupby(cell_indices).sum().to_numpy()
    return np.asarray(sums / sums.sum(axis=1, keepdims=True))


def compute_error_curves(result: Result, group: Any) -> pd.DataFrame:
    """Return the observed error rate and each model's, indexed by block or by the center of a bin of trials."""
    dataset = result.dataset
    if not (dataset.row_kind == "blocks" or (dataset.row_kind == "trials" and result.responses == dataset.categories)):
        raise PlotNotApplicableError("A learning curve needs trials with category labels, or blocks.")
    has_blocks = dataset.block is not None
    steps = dataset.trial_index + 1 if dataset.block is None else dataset.block
    # The index of each row's correct outcome, or -1. Accuracy data count correct responses as outcome 0.
    correct_outcomes = np.where(has_blocks | (dataset.label >= 0), 0, -1) if dataset.is_graded else dataset.label
    labeled_steps = steps[dataset.is_scored & (correct_outcomes >= 0)]
    step_count = len(np.unique(labeled_steps))
    if step_count < 2:
        raise PlotNotApplicableError("A learning curve needs category labels on at least 2 scored trials or blocks.")
    first_step = labeled_steps.min()
    bin_width = 1 if has_blocks else np.ceil((np.ptp(labeled_steps) + 1) / min(BIN_COUNT, step_count / 4))
    curves: dict[str, pd.Series[float]] = {}
    for model in list_fitted_models(result):
        rows, observed, expected = get_row_counts(result, model, group)
        labeled = np.flatnonzero(correct_outcomes[rows] >= 0)
        bin_indices = (steps[rows[labeled]] - first_step) // bin_width
        bin_centers = first_step + bin_indices * bin_width + (bin_width - 1) / 2
        totals = pd.Series(observed[labeled].sum(axis=1)).groupby(bin_centers).sum()
        outcomes = correct_outcomes.take(rows[labeled])
        for name, counts in (("Observed", observed), (model, expected)):
            curves[name] = 1 - pd.Series(counts[labeled, outcomes]).groupby(bin_centers).sum() / totals
    return pd.DataFrame(curves)


def list_fitted_models(result: Result) -> list[str]:
    """Return the names of the models that were fitted to at least one group."""
    return list(dict.fromkeys(fit.name for fit in result.fits if fit.fit))


def simulate_attention_curves(fit: GroupFit) -> pd.DataFrame | None:
    """Return a learner's mean attention by trial and dimension, or None if its runs have no `attention_trajectory`."""
    model, design = fit.observers[0].model, fit.conditions[0].design
    if not model.capabilities.is_learner or design.dimension_count < 2:
        return None
    try:
        run = cast("Learner", model).run(cast("Training", design), trajectories=True)
    except InputError:  # the learner records no trajectories
        return None
    trajectory = getattr(run, "attention_trajectory", None)
    if trajectory is None:
        return None
    trial_numbers = np.arange(trajectory.shape[1]) + 1
    return pd.DataFrame(trajectory.mean(axis=0), index=trial_numbers, columns=list(design.dimension_names))


def get_scaled_attention(result: Result, fits: list[GroupFit]) -> pd.DataFrame:
    """Return the scaled weights in one model's fits, with a row for each fit and a column for each dimension."""
    reported = pd.DataFrame([fit.fit.reported_parameters for fit in fits if fit.fit])
    prefixes = [f"scaled_{name}_" for name in result.models[fits[0].name].get_declarations()]
    dimension_names = {
        column: column.removeprefix(prefix)
        for column in reported.columns
        for prefix in prefixes
        if column.startswith(prefix)
    }
    return reported[list(dimension_names)].rename(columns=dimension_names)


class ProfileDistribution(NamedTuple):
    """Probabilities of shape (response_count ** item_count,), in the order of `np.ravel_multi_index`."""

    item_count: int
    predicted: Array
    observed: Array | None  # None unless at least two participants responded to every item


def compute_profile_distribution(result: Result, model: str | None, group: Any) -> ProfileDistribution:
    """Return the distribution of the participants' majority responses to the transfer items."""
    dataset = result.dataset
    scored_stimuli = dataset.stimulus[get_row_counts(result, model, group).rows]
    items = np.setdiff1d(scored_stimuli, dataset.stimulus[dataset.feedback >= 0])
    if not len(items):
        items = np.unique(scored_stimuli)
    response_count = len(result.responses)
    max_item_count = int(MAX_PROFILE_BITS / np.log2(response_count))
    if result.outcomes != result.responses or not 1 < len(items) <= max_item_count:
        raise PlotNotApplicableError(f"Profiles need the responses to between 2 and {max_item_count} transfer items.")
    shape = (response_count,) * len(items)
    expected_counts = np.zeros(response_count ** len(items))
    observed_counts = np.zeros_like(expected_counts)
    participant_count = 0
    for fit in result.select_fits(model, group):
        for condition, fitted in zip(fit.conditions, fit.observers, strict=True):
            # A learner's fitted profiles follow its training only if the training is not scored itself.
            scores_learning = fitted.model.capabilities.is_learner and condition.scores_training
            if len(condition.outcomes) < response_count or scores_learning:
                raise PlotNotApplicableError("Profiles need a test that follows the training.")
            counts = _count_responses(dataset, condition, items, response_count)
            presentations = 1
            if condition.is_individual:
                profiles = _find_majority_responses(counts, np.random.default_rng(fit.group))
                np.add.at(observed_counts, np.ravel_multi_index(tuple(profiles.T), shape), 1)
                if response_count == 2:
                    presentations = int(np.clip(np.median(counts.sum(axis=2)), 1, 999))
            population = fitted.predict_population(dataset.points[items], result.encoding, result.simulation)
            expected_counts += len(counts) * population.profiles(presentations=presentations)
            participant_count += len(counts)
    observed = observed_counts / observed_counts.sum() if observed_counts.sum() > 1 else None
    return ProfileDistribution(len(items), expected_counts / participant_count, observed)


def _count_responses(dataset: Dataset, condition: Condition, items: Indices, response_count: int) -> Array:
    """Return the responses to the sorted stimuli `items`, of shape (participant_count, item_count, response_count)."""
    is_item = np.isin(dataset.stimulus[condition.rows], items)
    rows = condition.rows[is_item]
    if dataset.counts is None:
        row_counts: Array = 1.0 * (dataset.response[rows, None] == np.arange(response_count))
    else:
        row_counts = dataset.counts[rows]
    counts = np.zeros((len(condition.counts), len(items), response_count))
    np.add.at(counts, (condition.participants[is_item], items.searchsorted(dataset.stimulus[rows])), row_counts)
    return counts


def _find_majority_responses(counts: Array, rng: np.random.Generator) -> Indices:
    """Return the profile of each participant who responded to every item. Ties are broken at random."""
    tie_breakers = rng.random(counts.shape) / 2
    profiles: Indices = (counts + tie_breakers).argmax(axis=2)
    is_complete = counts.sum(axis=2).min(axis=1) > 0
    return np.asarray(profiles[is_complete])

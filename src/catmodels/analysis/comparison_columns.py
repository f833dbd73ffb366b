"""The columns of the table of fits that compare the models within each group."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import xlogy

from catmodels._core.parallel import map_parallel
from catmodels.analysis.batching import ObjectiveName
from catmodels.analysis.fitted import GroupFit
from catmodels.analysis.ranking import compute_leads, find_leaders, grade_leads, limit_by_participants, mark_best
from catmodels.fitting.marginal_likelihood import compute_penalties, compute_shared_penalty
from catmodels.fitting.objectives import MIN_PROBABILITY
from catmodels.fitting.results import FitBatch
from catmodels.observations.dataset import Dataset
from catmodels.validation import Array

SSE_TIE_TOLERANCE = 1e-6


def compute_comparison_columns(
    table: pd.DataFrame, dataset: Dataset, group_fits: Sequence[GroupFit], objective_name: ObjectiveName, seed: int
) -> dict[str, NDArray[Any]]:
    """Return the columns by name. `table` has the scores of `group_fits`, which are ordered by group and then model."""
    shape = (-1, table.model.nunique())
    fits = [group_fit.fit for group_fit in group_fits]
    simulation_errors = np.reshape([fit.simulation_error if fit else 0.0 for fit in fits], shape)
    losses = np.reshape([fit.loss if fit else np.nan for fit in fits], shape)
    if objective_name == "sse":
        return {"best": mark_best(compute_leads(losses, simulation_errors), SSE_TIE_TOLERANCE).ravel()}

    # A model is ranked only against those that were scored on the same data: with response times, or without.
    has_times = table.rt_nll.notna().to_numpy() if "rt_nll" in table else np.zeros(len(table), bool)
    comparison_sets = 2 * np.array([group_fit.group for group_fit in group_fits]) + has_times
    columns = {f"{name}_weight": _compute_weights(table[name], comparison_sets) for name in ("aic", "bic")}
    scores, errors = _compute_marginal_scores(group_fits, seed)
    columns |= {"marginal_nll": scores, "marginal_error": errors}
    total_errors = np.hypot(errors.reshape(shape), simulation_errors)
    is_converged = np.reshape([group_fit.is_converged for group_fit in group_fits], shape)
    for is_timed in np.unique(has_times).tolist():
        is_member = has_times == is_timed
        leads = compute_leads(np.where(is_member, scores, np.nan).reshape(shape), total_errors)
        is_pooled = _discount_pooled_leads(leads, dataset, group_fits)
        # Only the choices' -ln L is divided among the participants, so a lead in pooled times has no such limit.
        is_reliable = is_converged & ~(is_pooled[:, None] & is_timed)
        for name, labels in grade_leads(leads, losses, simulation_errors, is_reliable).items():
            columns[name] = np.where(is_member, labels.ravel(), columns.get(name, ""))
    return columns


def _compute_weights(criteria: pd.Series[float], comparison_sets: NDArray[Any]) -> NDArray[Any]:
    differences = criteria - criteria.groupby(comparison_sets).transform("min")
    relative_likelihoods = pd.Series(np.exp(-differences / 2))
    return np.asarray(relative_likelihoods / relative_likelihoods.groupby(comparison_sets).transform("sum"))


def _list_batches(group_fits: Sequence[GroupFit]) -> list[FitBatch]:
    return list(dict.fromkeys(group_fit.fit.batch for group_fit in group_fits if group_fit.fit))


def _compute_marginal_scores(group_fits: Sequence[GroupFit], seed: int) -> tuple[Array, Array]:
    """Return each fit's -ln marginal likelihood and its error. Shared parameters are charged equally to the groups."""
    batches = _list_batches(group_fits)
    penalties = dict(zip(batches, map_parallel(lambda fits: compute_penalties(fits, seed), batches), strict=True))
    scores, errors = np.full((2, len(group_fits)), np.nan)
    joint_rows: dict[str, list[int]] = {}
    for row, group_fit in enumerate(group_fits):
        if fit := group_fit.fit:
            scores[row] = fit.loss + penalties[fit.batch].values[fit.dataset_index]
            errors[row] = penalties[fit.batch].errors[fit.dataset_index]
            if group_fit.shared.parameters:
                joint_rows.setdefault(group_fit.name, []).append(row)
    for rows in joint_rows.values():
        members, shared = [group_fits[row] for row in rows], group_fits[rows[0]].shared
        penalty = compute_shared_penalty(_list_batches(members), shared.parameters, shared.values, seed)
        scores[rows] += penalty.values / len(rows)
        errors[rows] = np.hypot(errors[rows], penalty.errors / len(rows))
    return scores, errors


def _discount_pooled_leads(leads: Array, dataset: Dataset, group_fits: Sequence[GroupFit]) -> NDArray[np.bool_]:
    """Reduce in place the leads of the groups that pool participants, and return which groups those are.

    A likelihood treats all responses as independent, so it overstates the evidence if the participants differ.
    """
    is_pooled = np.zeros(len(leads), bool)
    for group, leader in enumerate(find_leaders(leads).tolist()):
        members = group_fits[group * leads.shape[1] : (group + 1) * leads.shape[1]]
        if np.isnan(leads[group, leader]):
            continue
        if sum(len(condition.counts) for condition in members[leader].conditions) > 1:
            is_pooled[group] = True
            losses = pd.DataFrame([_compute_participant_losses(member, dataset) for member in members])
            leads[group] = limit_by_participants(leads[group], losses.to_numpy(float))
        elif not dataset.is_individual:
            is_pooled[group] = True
            leads[group] /= _estimate_dispersion(members[leader])
    return is_pooled


def _compute_participant_losses(group_fit: GroupFit, dataset: Dataset) -> dict[int, float]:
    """Return the -ln L of each participant's choices, by their number in `dataset`. A failed fit has none."""
    losses: dict[int, float] = {}
    for index, condition in enumerate(group_fit.conditions):
        probabilities = np.maximum(group_fit.predict_outcomes(index), MIN_PROBABILITY)
        participants = np.zeros(len(condition.counts), int)
        participants[condition.participants] = dataset.participant[condition.rows]
        losses |= dict(zip(participants, -xlogy(condition.counts, probabilities).sum(axis=(1, 2)), strict=True))
    return losses


def _estimate_dispersion(group_fit: GroupFit) -> float:
    """Return the deviance for each degree of freedom, which is the factor on the variance of counts, or at least 1."""
    deviance, degrees_of_freedom = 2 * group_fit.compute_nll(), -group_fit.get_fit().k
    for condition in group_fit.conditions:
        totals = condition.counts.sum(axis=2)
        deviance += 2 * (xlogy(condition.counts, condition.counts).sum() - xlogy(totals, totals).sum())
        degrees_of_freedom += int((totals > 0).sum()) * (condition.counts.shape[2] - 1)
    return max(deviance / degrees_of_freedom, 1) if degrees_of_freedom > 0 else 1

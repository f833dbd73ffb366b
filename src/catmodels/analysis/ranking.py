"""Which of several models is best, and how strong the evidence for it is.

Every array has the shape (group_count, model_count). A score is lower for a better model, and NaN if it has no fit.
The *leader* of a group is the model with the lowest score, and a *lead* is the leader's advantage over another model.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtr

from catmodels.validation import Array, Indices

# Kass and Raftery's (1995) grades, each with the logarithm of the Bayes factor above which it applies.
EVIDENCE_THRESHOLDS = {"weak": -np.inf, "positive": 1.0, "strong": 3.0, "very strong": 5.0}
STRONG_GRADES = ("strong", "very strong")

type Labels = NDArray[np.str_]


def find_leaders(scores: Array) -> Indices:
    """Return the index of each group's leader."""
    return np.asarray(np.where(np.isnan(scores), np.inf, scores).argmin(axis=1))


def compute_leads(scores: Array, errors: Array) -> Array:
    """Return each lead, less the combined error of the two scores. The leader's own entry is -inf."""
    leaders = np.arange(len(scores)), find_leaders(scores)
    leads: Array = scores - scores[leaders][:, None] - np.hypot(errors, errors[leaders][:, None])
    leads[leaders] = np.where(np.isnan(scores[leaders]), np.nan, -np.inf)
    return leads


def limit_by_participants(leads: Array, participant_losses: Array) -> Array:
    """Return one group's (model_count,) leads, limited to what the differences among its participants support.

    `participant_losses` has shape (model_count, participant_count). A lead is divided by its standard error between
    participants, and that t statistic is converted to a normal score z. A normal estimate has a likelihood ratio of at
    most exp(z^2 / 2) against 0, so that is the limit.
    """
    count = participant_losses.shape[1]
    differences = participant_losses - participant_losses[find_leaders(leads[None])[0]]
    standard_errors = np.sqrt(count * differences.var(axis=1, ddof=1))
    z_scores = ndtri(stdtr(count - 1, -np.maximum(leads, 0) / np.maximum(standard_errors, 1e-100)))
    return np.asarray(np.minimum(leads, z_scores**2 / 2))


def mark_best(leads: Array, tolerance: float) -> Labels:
    """Return "yes" for a leader whose leads all exceed `tolerance`, or else "tie" for it and the models within that.

    A model without a rival is not marked.
    """
    is_best = (leads <= tolerance) & ((~np.isnan(leads)).sum(axis=1, keepdims=True) > 1)
    return np.where(is_best, np.where(is_best.sum(axis=1, keepdims=True) > 1, "tie", "yes"), "")


def grade_leads(
    leads: Array, losses: Array, simulation_errors: Array, is_reliable: NDArray[np.bool_]
) -> dict[str, Labels]:
    """Return the columns `best` and `evidence`, for leads that are logarithms of Bayes factors.

    A lead is at most "positive" over a model that is not `is_reliable`, such as one whose optimum may not have been
    found. So is a lead over a model whose -ln L in `losses` is about as low as the leader's, or lower: that lead is due
    to the priors alone, and the data cannot exclude a small effect of the other model's parameters.
    """
    best = mark_best(leads, EVIDENCE_THRESHOLDS["positive"])
    leaders = np.arange(len(leads))[:, None], find_leaders(leads)[:, None]
    loss_differences = losses - losses[leaders] - np.hypot(simulation_errors, simulation_errors[leaders])
    has_worse_fit = loss_differences > EVIDENCE_THRESHOLDS["positive"]
    leads = np.where(is_reliable & has_worse_fit, leads, np.minimum(leads, EVIDENCE_THRESHOLDS["strong"]))
    smallest_leads = np.where(leads > -np.inf, leads, np.inf).min(axis=1, keepdims=True)
    grade_indices = np.searchsorted(list(EVIDENCE_THRESHOLDS.values()), smallest_leads) - 1
    return {"best": best, "evidence": np.where(best != "", np.array(list(EVIDENCE_THRESHOLDS))[grade_indices], "")}

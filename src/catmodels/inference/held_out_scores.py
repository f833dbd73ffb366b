"""The regularized predictive distributions of held-out responses and response times.

A maximum-likelihood fit to n observations can give probability 0 to what it has not seen, and one such response would
then outweigh all the others. Each fitted distribution p is therefore mixed with a vague one, q, as (n p + q) / (n + 1).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from catmodels.analysis.batching import ConditionBatch, create_objective, create_time_likelihood
from catmodels.analysis.fitted import GroupFit
from catmodels.design import Design
from catmodels.fitting.objectives import MIN_RELATIVE_SD, IndividualLikelihood, Objective
from catmodels.fitting.refitting import iter_populations
from catmodels.observations.conditions import Condition
from catmodels.parameters import Values
from catmodels.population import Population
from catmodels.validation import Array, Indices


class HeldOutScores(NamedTuple):
    """The -ln L of what some folds hold out."""

    choices: float
    times: float


def score_folds(
    group_fit: GroupFit, training: ConditionBatch, values: Values, row_weights: Sequence[Array]
) -> HeldOutScores:
    """Score what the data sets of `training` lack of the group's data, given the `values` that were fitted to them.

    `row_weights` has an array of shape (fold_count, row_count) for each condition, with 0 for a held-out time.
    """
    fit = group_fit.get_fit()
    model, has_own_designs = fit.batch.model, training.conditions is group_fit.conditions
    designs: Sequence[Design] = fit.designs if has_own_designs else [each.design for each in training.conditions]
    response_counts = np.sum([counts.sum(axis=(1, 2, 3)) for counts in training.counts], axis=0)
    participant_counts = np.sum([(counts.sum(axis=(2, 3)) > 1e-9).sum(axis=1) for counts in training.counts], axis=0)
    free_names = {bound.name for bound in (*fit.batch.bound_parameters, *group_fit.shared.parameters) if bound.is_free}
    choice_loss, predicted_times = 0.0, []
    for index, condition in enumerate(training.conditions):
        observed_objective = create_objective(model, condition, condition.counts[None], "nll")
        training_objective = create_objective(model, condition, training.counts[index], "nll")
        has_fitted_weights = model.capabilities.mixture_weight_parameter in free_names
        times = np.empty((len(training), condition.counts.shape[1]))
        for folds, fitted in iter_populations(model, designs, index, values):
            predictive = fitted.apply_lapse_rate(1 / (response_counts[folds] + 1))
            if has_fitted_weights and isinstance(observed_objective, IndividualLikelihood):
                sizes = participant_counts[folds, None]
                weights = (sizes * fitted.weights + 1 / fitted.weights.shape[1]) / (sizes + 1)
                predictive = Population(weights, predictive.type_probabilities)
            # The difference is -ln P(held-out | training), which for a mixture includes the posterior over the types.
            choice_loss += _sum_losses(observed_objective, predictive, folds)
            choice_loss -= _sum_losses(training_objective, predictive, folds)
            if condition.times is not None:
                times[folds] = fitted.times
        predicted_times.append(times[:, condition.cells])
    if training.times is None:
        return HeldOutScores(choice_loss, np.nan)
    return HeldOutScores(choice_loss, _score_times(training.conditions, np.hstack(predicted_times), row_weights))


def _sum_losses(objective: Objective, batch: Population, datasets: Indices) -> float:
    compute_losses = objective.create_loss_function(batch[0]).compute_losses
    return float(compute_losses(objective.extract_predictions(batch), datasets).sum())


def _score_times(conditions: Sequence[Condition], predicted: Array, row_weights: Sequence[Array]) -> float:
    """Return the summed -ln density of the held-out rows' times, given (fold_count, row_count) predictions.

    p is of the fit's family, with the dispersion of the condition's training rows, to which the group's adds one row.
    q is a Cauchy distribution at the mean and SD of the group's training times.
    """
    all_times = np.concatenate([np.asarray(condition.times) for condition in conditions])
    is_given = ~np.isnan(all_times)
    indices = np.arange(len(conditions)).repeat([len(condition.rows) for condition in conditions])[is_given]
    times, total = all_times[is_given], 0.0
    for means, weights in zip(predicted[:, is_given], np.hstack(row_weights)[:, is_given], strict=True):
        is_training = weights > 0
        if not (count := is_training.sum()):
            return np.nan
        likelihood = create_time_likelihood(conditions[0], times[None], weights[None])
        terms = likelihood.compute_deviances(means[None], np.zeros(1, np.intp))
        [deviances], [scales] = terms.deviances, terms.observed_scales
        sums = np.bincount(indices[is_training], deviances[is_training], len(conditions))
        sizes = np.bincount(indices[is_training], minlength=len(conditions))
        dispersions = (sums + sums.sum() / count)[indices] / (sizes[indices] + 1)
        log_fitted = -(np.log(2 * np.pi * dispersions * scales**2) + deviances / dispersions) / 2
        center = times[is_training].mean()
        spread = times[is_training].std() + MIN_RELATIVE_SD * center
        log_vague = -np.log(np.pi * spread) - np.log1p(((times - center) / spread) ** 2)
        log_densities = np.logaddexp(np.log(count) + log_fitted, log_vague) - np.log(count + 1)
        total -= log_densities[~is_training].sum()
    return total

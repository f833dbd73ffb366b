"""The models that have no learning rule, under sequential memory, for two categories.

Each `predict_*` function takes one participant's trials and the parameters, under the names that catmodels gives them.
It returns the probability of the second response before lapses, of shape (trial_count,), or
(observer_type_count, trial_count) for a mixture.
"""

from itertools import combinations

import numpy as np
from scipy.special import ndtr

from calibration import equations


def sum_similarities(trials, sensitivity, attention, labels=None):
    """Return the similarity summed over the earlier trials with each label, of shape (trial_count, 2)."""
    labels = trials.labels if labels is None else labels
    strengths = equations.compute_strengths(labels)
    return equations.sum_earlier_similarities(trials.points, labels, 2, sensitivity, attention, strengths)


def predict_gcm(trials, sensitivity, gamma, attention, background):
    return equations.apply_choice_rule(sum_similarities(trials, sensitivity, attention), gamma, background)[:, 1]


def predict_subgroup_gcm(trials, focus, **parameters):
    design = trials.design
    attentions = np.where(np.eye(design.dimension_count), focus, (1 - focus) / (design.dimension_count - 1))
    return np.array(
        [predict_gcm(trials, attention=row, **parameters) for row in (*attentions, design.optimal_attention)]
    )


def predict_augmented_gcm(trials, sensitivity, gamma, attention, background, strength):
    sums = sum_similarities(trials, sensitivity, attention)
    is_inferred = trials.is_first_presentation & (trials.design.labels[trials.items] < 0)
    similarities = np.exp(-sensitivity * equations.compute_distances(trials.points, trials.points, attention))
    inferred_sums = np.tril(similarities, -1) * is_inferred @ equations.apply_choice_rule(sums, gamma, background)
    mean_frequency = trials.design.training_block_count  # transfer items follow all of the training
    return equations.apply_choice_rule(sums + strength * mean_frequency * inferred_sums, gamma, background)[:, 1]


def predict_prototype(trials, sensitivity, attention, background):
    means, counts = equations.compute_running_means(trials.points, trials.labels, 2)
    similarities = np.exp(-sensitivity * np.abs(trials.points[:, None] - means) @ attention)
    sums = similarities * (counts > 0) * counts.mean(axis=1, keepdims=True)
    return equations.apply_choice_rule(sums, 1, background)[:, 1]


def predict_additive_prototype(trials, attention, guessing):
    means, counts = equations.compute_running_means(trials.points, trials.labels, 2)
    distances = np.abs(trials.points[:, None] - means)
    votes = np.heaviside((distances[:, 0] - distances[:, 1]).round(12), 0.5)
    return (1 - guessing) * np.where(counts.all(axis=1), votes @ attention, 0.5) + guessing / 2


def predict_mixed(trials, sensitivity, attention, background, reliance, guessing):
    by_exemplars = predict_gcm(trials, sensitivity, 1, attention, background)
    by_prototypes = predict_additive_prototype(trials, attention, 0)
    return (1 - guessing) * (reliance * by_exemplars + (1 - reliance) * by_prototypes) + guessing / 2


def predict_ebrw(trials, threshold, **parameters):
    return predict_gcm(trials, gamma=threshold, **parameters)


def simulate_random_walks(trials, rng, sensitivity, attention, background, threshold, step_time, time_scale, residual):
    """Return EBRW's responses and times from one random walk on each trial, for an integer `threshold`."""
    sums = sum_similarities(trials, sensitivity, attention) + background
    rates = sums.sum(axis=1)
    positions, durations = np.zeros((2, len(rates)))
    while (is_active := np.abs(positions) < threshold).any():
        positions += is_active * np.where(rng.random(len(rates)) < sums[:, 1] / rates, 1, -1)
        durations += is_active * (step_time + rng.exponential(1 / rates))
    return 1 * (positions > 0), residual + time_scale * durations


def predict_recognition(trials, sensitivity, attention, criterion):
    return criterion / (sum_similarities(trials, sensitivity, attention).sum(axis=1) + criterion)


def apply_rule_with_exceptions(rule, points, exception_sums, criterion, noise):
    """Return RULEX's probability of the second category, given the summed similarity to each category's exceptions."""
    values = points[..., rule.dimension]
    inside_probability = ndtr((rule.high - values) / noise) - ndtr((rule.low - values) / noise)
    by_rule = inside_probability if rule.inside else 1 - inside_probability
    return (exception_sums[..., 1] + criterion * by_rule) / (exception_sums.sum(axis=-1) + criterion)


def predict_rulex(trials, sensitivity, criterion, noise):
    def predict_observer_type(rule):
        is_stored = trials.is_first_presentation & (rule.classify_points(trials.points) != trials.labels)
        attention = np.ones(trials.design.dimension_count)
        sums = sum_similarities(trials, sensitivity, attention, np.where(is_stored, trials.labels, -1))
        return apply_rule_with_exceptions(rule, trials.points, sums, criterion, noise)

    return np.array([predict_observer_type(rule) for rule in trials.design.rules])


def predict_deterministic_rulex(trials, locations, reach, sensitivity):
    by_rule = trials.design.rules[0].classify_points(trials.points)
    return equations.predict_deterministic_rulex(by_rule, trials.points, locations, reach, sensitivity)


def predict_hybrid(trials, reliance, exemplar_sensitivity, exemplar_attention, gamma, background, **rule_parameters):
    by_exemplars = predict_gcm(trials, exemplar_sensitivity, gamma, exemplar_attention, background)
    return (1 - reliance) * predict_rulex(trials, **rule_parameters) + reliance * by_exemplars


def predict_unidimensional(trials, dimension, category, criterion, noise):
    below_probability = ndtr((criterion - trials.points[:, dimension]) / noise)
    return below_probability if category else 1 - below_probability


def predict_conjunctive(trials, corner, category, criteria, noise):
    is_above = corner >> np.arange(len(criteria))[::-1] & 1
    inside_probability = ndtr((2 * is_above - 1) * (trials.points - criteria) / noise).prod(axis=1)
    return inside_probability if category else 1 - inside_probability


def predict_linear(trials, coefficients, offset, noise):
    return ndtr((trials.points @ coefficients + offset) / noise)


def compute_quadratic_terms(points):
    """Return the squares, the products of two dimensions and the coordinates, of shape (point_count, term_count)."""
    return np.column_stack([points**2, *(first * second for first, second in combinations(points.T, 2)), points])


def predict_quadratic(trials, coefficients, offset, noise):
    return ndtr((compute_quadratic_terms(trials.points) @ coefficients + offset) / noise)


def predict_guess(trials, bias):
    return np.full(len(trials.items), bias[1])

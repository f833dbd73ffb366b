"""Reference implementations of the static models in NumPy and SciPy. They share no code with the library."""

from itertools import pairwise, product

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import binom, norm

GEOMETRIES = list(product(("cityblock", "euclidean"), ("exponential", "gaussian")))
EXPONENT = {"cityblock": 1, "euclidean": 2, "exponential": 1, "gaussian": 2}


def compute_distances(probes, exemplars, attention, metric="cityblock", gradient="exponential"):
    """Return d^p, of shape (probe_count, exemplar_count)."""
    r, p = EXPONENT.get(metric, metric), EXPONENT[gradient]
    differences = np.abs(np.asarray(probes, float)[:, None] - np.asarray(exemplars, float)[None])
    return (differences**r @ np.asarray(attention, float)) ** (p / r)


def compute_log_summed_similarity(probes, exemplars, categories, sensitivity, attention, frequencies=None, **geometry):
    """Return ln S, of shape (probe_count, category_count)."""
    categories = np.asarray(categories)
    category_count = categories.max() + 1
    sensitivities = np.full(category_count, sensitivity)[categories]
    log_similarities = -sensitivities * compute_distances(probes, exemplars, attention, **geometry)
    weights = np.ones(len(categories)) if frequencies is None else np.asarray(frequencies)
    masks = [(categories == category) & (weights > 0) for category in range(category_count)]
    return np.column_stack([logsumexp(log_similarities[:, mask], b=weights[mask], axis=1) for mask in masks])


def predict_gcm(probes, exemplars, categories, sensitivity, gamma, attention, bias=1, frequencies=None, **geometry):
    """Return the GCM's probabilities, of shape (probe_count, category_count)."""
    log_sums = compute_log_summed_similarity(
        probes, exemplars, categories, sensitivity, attention, frequencies, **geometry
    )
    return softmax(gamma * log_sums + np.log(bias), axis=1)


def compute_rule_probabilities(rule, probes, noise, category_count, bounds):
    """Divide the space at every bound, classify each cell by an interior point, and sum the cells' normal masses."""
    boxes = [
        (box.category, {dimension: [bounds.get(end, end) for end in side] for dimension, side in box.sides.items()})
        for box in rule.boxes
    ]
    edges = [
        sorted({-np.inf, np.inf, *(end for _, sides in boxes for end in sides.get(dimension, ()))})
        for dimension in range(probes.shape[1])
    ]
    probabilities = np.zeros((len(probes), category_count))
    for cell in product(*map(pairwise, edges)):
        low, high = np.array(cell).T
        point = (np.maximum(low, -1e6) + np.minimum(high, 1e6)) / 2
        containing_categories = (
            category
            for category, sides in boxes
            if all(lower < point[dimension] < upper for dimension, (lower, upper) in sides.items())
        )
        if noise:
            mass = norm.cdf(high, probes, noise) - norm.cdf(low, probes, noise)
        else:
            mass = np.heaviside(high - probes, 0.5) - np.heaviside(low - probes, 0.5)
        probabilities[:, next(containing_categories, rule.otherwise)] += mass.prod(axis=1)
    return probabilities


def predict_rulex(rule, exceptions, design, sensitivity, criterion, noise, attention, bounds=None, **geometry):
    """Return RULEX's probabilities for one rule, of shape (probe_count, category_count)."""
    similarities = np.exp(
        -sensitivity * compute_distances(design.probes, design.exemplars[exceptions], attention, **geometry)
    )
    sums = similarities @ np.eye(design.category_count)[design.categories[exceptions]]
    by_rule = compute_rule_probabilities(rule, design.probes, noise, design.category_count, bounds or {})
    return (sums + criterion * by_rule) / (sums.sum(axis=1, keepdims=True) + criterion)


def predict_deterministic_rulex(rule_responses, probes, locations, reach, sensitivity, metric="cityblock"):
    """Return each probe's response, given the rule's response and each category's exception in turn."""
    dimension_count = probes.shape[1]
    exceptions = np.reshape(locations, (-1, dimension_count))
    exception_distances = compute_distances(probes, exceptions, np.ones(dimension_count), metric)
    is_overridden = logsumexp(-sensitivity * exception_distances, axis=1) > -sensitivity * reach
    return np.where(is_overridden, exception_distances.argmin(axis=1), rule_responses)


def compute_profiles(weights, probabilities, presentations=1):
    """Return each profile's probability, from `probabilities` of shape (type_count, event_count, category_count)."""
    half = presentations / 2
    majority = binom.sf(half, presentations, probabilities) + binom.pmf(half, presentations, probabilities) / 2
    _, event_count, category_count = probabilities.shape
    all_profiles = product(range(category_count), repeat=event_count)
    return np.array([weights @ majority[:, np.arange(event_count), profile].prod(axis=1) for profile in all_profiles])


def compute_strengths(labels, decay=0, decay_function="exponential"):
    """Return m(t - s) for each trial t and each earlier trial s with feedback, and 0 elsewhere."""
    lags = np.subtract.outer(np.arange(len(labels)), np.arange(len(labels))).astype(float)
    strengths = lags.clip(1) ** -decay if decay_function == "power" else np.exp(-decay * (lags.clip(1) - 1))
    return strengths * (lags > 0) * (np.asarray(labels) >= 0)


def sum_earlier_similarities(points, labels, category_count, sensitivity, attention, strengths, **geometry):
    similarities = strengths * np.exp(-sensitivity * compute_distances(points, points, attention, **geometry))
    return similarities @ (np.asarray(labels)[:, None] == np.arange(category_count))


def compute_running_means(points, labels, category_count):
    """Return each category's mean and count before each trial, with the trials and categories as the first axes."""
    members = compute_strengths(labels)[:, None] * (np.asarray(labels) == np.arange(category_count)[:, None])
    counts = members.sum(axis=2)
    return members @ points / np.maximum(counts, 1)[..., None], counts


def apply_choice_rule(sums, gamma=1, background=0, bias=1, lapse=0):
    evidence = np.where((sums + background > 0).all(axis=1, keepdims=True), sums + background, 1)
    weights = np.asarray(bias) * evidence**gamma
    return (1 - lapse) * weights / weights.sum(axis=1, keepdims=True) + lapse / sums.shape[1]

"""The learners at their default options, for two categories.

Each function returns one learner's probability of the second response on each trial, before lapses. A `simulate_*`
function is stochastic, and takes a random generator.
"""

from itertools import product
from types import SimpleNamespace

import numpy as np
from scipy.special import expit

from calibration import learners
from calibration.choice_models import apply_rule_with_exceptions
from calibration.designs import IntervalRule

COVIS_GRID_SIZE = 12
MAX_STORED_EXCEPTION_COUNT = 16


def predict_alcove(trials, **parameters):
    pairs = zip(trials.points, trials.labels, strict=True)
    return np.array(list(learners.simulate_alcove(pairs, trials.design.exemplars, 2, **parameters)))[:, 1]


def predict_atrium(trials, sensitivity, phi, learning_rate, attention_rate, rule_rate, rule_gain, gate_rate, gate_bias):
    nodes = trials.design.exemplars
    agreements = ((nodes > 0.5) == trials.design.categories[:, None]).mean(axis=0)
    rule_dimension = np.abs(agreements - 0.5).argmax()
    attention = np.ones(nodes.shape[1])
    weights, rule_weights, gate_weights = np.zeros((2, len(nodes))), np.zeros((2, 2)), np.zeros(len(nodes))
    probabilities = []
    for stimulus, label in zip(trials.points, trials.labels, strict=True):
        activations = learners.compute_activations(stimulus, nodes, sensitivity / 2, attention)
        rule_activations = expit(rule_gain * (stimulus[rule_dimension] - 0.5) * np.array([1, -1]))
        outputs = np.array([weights @ activations, rule_weights @ rule_activations])
        gate = expit(gate_weights @ activations + gate_bias)
        priors = np.array([gate, 1 - gate])
        probabilities.append(priors @ expit(phi * (outputs[:, 1] - outputs[:, 0])))
        if label < 0:
            continue
        errors = np.array([learners.compute_humble_errors(row, label, 0) for row in outputs])
        posteriors = priors * np.exp(-0.5 * (errors**2).sum(axis=1))
        posteriors /= posteriors.sum()
        exemplar_errors, rule_errors = posteriors[:, None] * errors
        node_errors = exemplar_errors @ weights * activations  # attention ignores its effect on the gate
        attention = np.maximum(attention - attention_rate * sensitivity * node_errors @ np.abs(nodes - stimulus), 0)
        weights += learning_rate * np.outer(exemplar_errors, activations)
        rule_weights += rule_rate * np.outer(rule_errors, rule_activations)
        gate_weights += gate_rate * (posteriors[0] - gate) * activations
    return np.array(probabilities)


def compute_sensory_activations(trials):
    """Return the activations of COVIS's default sensory units, of shape (trial_count, unit_count)."""
    units, relative_width = trials.design.exemplars, 0.01
    if len(units) > COVIS_GRID_SIZE**2:
        units, relative_width = np.array(list(product(np.linspace(0, 1, COVIS_GRID_SIZE), repeat=2))), 0.35
    neighbor_distances = np.sort(((units[:, None] - units) ** 2).sum(axis=2), axis=1)[:, 1]
    return np.exp(
        -((trials.points[:, None] - units) ** 2).sum(axis=2) / (relative_width * np.median(neighbor_distances))
    )


def simulate_covis(trials, rng, perseveration, selection):
    """The constants are the published values of the other parameters."""
    design, rule_count = trials.design, trials.design.dimension_count
    polarities = np.where((2 * design.categories - 1) @ np.sign(design.exemplars - 0.5) < 0, -1, 1)
    all_activations = compute_sensory_activations(trials)
    weights = rng.uniform(0.001, 0.0035, (2, all_activations.shape[1]))
    salience, rule = np.full(rule_count, 1 / rule_count), rng.integers(rule_count)
    trust, max_difference, predicted_reward, reward = 0.99, 0, 0, 0
    responses = []
    for stimulus, activations, label in zip(trials.points, all_activations, trials.labels, strict=True):
        rule_evidence = 2 * polarities[rule] * (stimulus[rule] - 0.5)
        striatum = weights @ activations + rng.normal(0, 0.0125, 2)
        difference = striatum[1] - striatum[0]
        max_difference = max(max_difference, abs(difference))
        is_explicit = trust * abs(rule_evidence) > (1 - trust) * abs(difference) / max_difference
        responses.append((rule_evidence if is_explicit else difference) > 0)
        if label < 0:
            continue
        predicted_reward += 0.025 * (reward - predicted_reward)
        reward = 1 if (difference > 0) == label else -1
        dopamine_change = min(max(0.2 + 0.8 * (reward - predicted_reward), 0), 1) - 0.2
        excess = striatum[:, None] - 0.0022
        increase = 0.65 * np.maximum(excess, 0) * max(dopamine_change, 0)
        decrease = 0.19 * np.maximum(excess, 0) * max(-dopamine_change, 0) + 0.02 * np.maximum(-excess - 0.01, 0)
        weights += activations * (increase * np.maximum(1 - weights, 0) - decrease * weights)
        if (rule_evidence > 0) == label:
            salience[rule] += 0.0025
            trust += 0.01 * (1 - trust)
        else:
            salience[rule] = max(salience[rule] - 0.02, 0)
            trust *= 0.96
            rule_weights = salience + perseveration * (np.arange(rule_count) == rule)
            rule_weights[rng.integers(rule_count)] += rng.poisson(selection)
            rule = draw_index(rng, rule_weights)
    return np.array(responses, float)


def draw_index(rng, weights):
    """Return an index with a probability in proportion to its weight."""
    totals = np.cumsum(weights)
    return int(np.searchsorted(totals, rng.random() * totals[-1]))


def simulate_binary_rulex(trials, rng, storage, criterion):
    windows = dict.fromkeys(("lax_window", "window", "pair_window"), len(trials.design.exemplars))
    defaults = {"criterion_spread": 0, "pair_criterion": 1, "lax_criterion": 0.55, "branching": 1, "capacity": 1}
    parameters = SimpleNamespace(storage=storage, criterion=criterion, **windows, **defaults)
    learner = learners.ReferenceBinaryRULEX(rng, trials.design.dimension_count, parameters)
    probabilities = []
    for stimulus, label in zip(trials.points.tolist(), trials.labels.tolist(), strict=True):
        probabilities.append(1 - learner.predict_category_a(stimulus))
        if label >= 0:
            learner.update_state(stimulus, label)
    return np.array(probabilities)


def draw_rule(design, rng, stimulus, label, salience, doubling, edge):
    """Return a random rule that classifies `stimulus` as `label`."""
    dimension = draw_index(rng, salience)
    criteria = design.criteria[dimension]
    weights = np.exp(-edge * (1 - np.abs(np.linspace(-1, 1, len(criteria)))))
    first = draw_index(rng, weights)
    low, high = criteria[first], np.inf
    if len(criteria) > 1 and rng.random() < doubling:
        weights[first] = 0
        low, high = sorted((low, criteria[draw_index(rng, weights)]))
    return IntervalRule(dimension, low, high, label if low < stimulus[dimension] < high else 1 - label)


def simulate_learning_rulex(trials, rng, sensitivity, criterion, noise, storage, tolerance, **rule_parameters):
    design = trials.design
    rule, exceptions, probabilities = None, [], []
    for item, stimulus, label in zip(trials.items, trials.points, trials.labels, strict=True):
        similarities = np.exp(-sensitivity * np.abs(design.stimuli[exceptions] - stimulus).sum(axis=1))
        sums = np.bincount(design.labels[exceptions], similarities, minlength=2)
        probabilities.append(apply_rule_with_exceptions(rule, stimulus, sums, criterion, noise) if rule else 0.5)
        if label < 0 or (rule and (item in exceptions or rule.classify_points(stimulus) == label)):
            continue
        if rule is None or rng.random() < expit(2 * (len(exceptions) - tolerance)):
            rule, exceptions = draw_rule(design, rng, stimulus, label, **rule_parameters), []
        elif len(exceptions) < MAX_STORED_EXCEPTION_COUNT and rng.random() < storage:
            exceptions.append(item)
    return np.array(probabilities)

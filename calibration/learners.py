"""Reference implementations of the learning models, for one learner. They share no code with the library."""

from itertools import combinations

import numpy as np
from scipy.special import expit, softmax

from calibration import equations


def compute_activations(stimulus, nodes, sensitivity, attention, **geometry):
    return np.exp(-sensitivity * equations.compute_distances([stimulus], nodes, attention, **geometry)[0])


def compute_humble_errors(outputs, label, absent):
    """Return the targets of a humble teacher minus the outputs."""
    return np.where(np.arange(len(outputs)) == label, np.maximum(1, outputs), np.minimum(absent, outputs)) - outputs


def compute_numerical_gradient(function, point):
    """Return the gradient by central differences."""
    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    return np.reshape([(function(point + step) - function(point - step)) / 2e-6 for step in steps], point.shape)


def simulate_alcove(trials, nodes, category_count, sensitivity, phi, learning_rate, attention_rate, is_rescaled=False):
    """Yield each trial's probabilities, with city-block exponential similarity. A label of -1 gives no feedback."""
    equal_attention = np.full(nodes.shape[1], 1 / nodes.shape[1])
    attention = equal_attention
    weights = np.zeros((category_count, len(nodes)))
    for stimulus, label in trials:
        activations = compute_activations(stimulus, nodes, sensitivity, attention)
        outputs = weights @ activations
        yield softmax(phi * outputs)
        errors = compute_humble_errors(outputs, label, -1) * (label >= 0)
        step = attention_rate * sensitivity * (errors @ weights * activations) @ np.abs(nodes - stimulus)
        attention = np.maximum(attention - step, 0)
        if is_rescaled:
            attention = attention / attention.sum() if attention.any() else equal_attention
        weights = weights + learning_rate * np.outer(errors, activations)


def compute_atrium_loss(model, stimulus, label, attention, weights, rule_weights, gate_weights):
    """Return -ln of the gated accuracy on one trial."""
    activations = compute_activations(stimulus, model.nodes, model.sensitivity / 2, attention)
    large = expit(model.rule_gain * (stimulus[model.rule_dimension] - model.boundary))
    gate = expit(gate_weights @ activations + model.gate_bias)
    exemplar_accuracy, rule_accuracy = (
        np.exp(-0.5 * (compute_humble_errors(outputs, label, 0) ** 2).sum())
        for outputs in (weights @ activations, rule_weights @ [large, 1 - large])
    )
    return -np.log(gate * exemplar_accuracy + (1 - gate) * rule_accuracy)


class ReferenceBinaryRULEX:
    """One learner, with the parameters of the `BinaryRULEX` instance `model`."""

    def __init__(self, rng, dimension_count, model):
        self.rng = rng
        self.model = model
        self.dimension_count = dimension_count
        self.criterion = model.criterion + model.criterion_spread * rng.uniform(-1, 1)
        perfect = [("perfect", (dimension,)) for dimension in rng.permutation(dimension_count)]
        imperfect = [("imperfect", (dimension,)) for dimension in rng.permutation(dimension_count)]
        pairs = [("pair", tuple(pair)) for pair in rng.permutation(list(combinations(range(dimension_count), 2)))]
        self.candidates = perfect + (imperfect + pairs if rng.random() < model.branching else pairs + imperfect)
        self.is_rule_permanent = False
        self.exceptions = []
        self.clear_rule()

    def clear_rule(self):
        self.rule_kind = None
        self.rule_dimensions = ()
        self.rule_trials = []  # the values on the rule's dimensions and the label, since the rule was selected

    def get_rule_values(self, stimulus):
        return tuple(stimulus[dimension] for dimension in self.rule_dimensions)

    def count_evidence(self, values):
        """Return the number of the rule's trials that support each category for a stimulus with these values."""
        if len(self.rule_dimensions) == 1:  # then one value's trials are evidence against the same label for the other
            return [sum((past == values) == (label == k) for past, label in self.rule_trials) for k in (0, 1)]
        return [sum(past == values and label == k for past, label in self.rule_trials) for k in (0, 1)]

    def find_matching_exceptions(self, stimulus):
        return [
            (pattern, label)
            for pattern, label in self.exceptions
            if all(stimulus[dimension] == value for dimension, value in pattern)
        ]

    def predict_category_a(self, stimulus):
        if matches := self.find_matching_exceptions(stimulus):
            return np.mean([label == 0 for _, label in matches])
        evidence_a, evidence_b = self.count_evidence(self.get_rule_values(stimulus))
        return (1 + np.sign(evidence_a - evidence_b)) / 2

    def update_state(self, stimulus, label):
        is_error = (self.rng.random() < self.predict_category_a(stimulus)) != (label == 0)
        if self.is_rule_permanent:
            self.update_exceptions(stimulus, label, is_error)
        elif self.rule_kind is not None:
            self.rule_trials.append((self.get_rule_values(stimulus), label))
            self.evaluate_rule()
        elif self.candidates:
            self.rule_kind, self.rule_dimensions = self.candidates.pop(0)
            self.rule_trials = [(self.get_rule_values(stimulus), label)]
        else:
            self.is_rule_permanent = True

    def update_exceptions(self, stimulus, label, is_error):
        contradicted = [exception for exception in self.find_matching_exceptions(stimulus) if exception[1] != label]
        self.exceptions = [exception for exception in self.exceptions if exception not in contradicted]
        pattern = [
            (dimension, stimulus[dimension])
            for dimension in range(self.dimension_count)
            if dimension in self.rule_dimensions or self.rng.random() < self.model.storage
        ]
        probability = self.model.storage ** len(pattern) * self.model.capacity ** len(self.exceptions)
        if is_error and pattern and self.rng.random() < probability:
            self.exceptions.append((pattern, label))

    def evaluate_rule(self):
        """Discard the current rule, make it permanent, or leave it under test."""
        model = self.model
        trial_count = len(self.rule_trials)
        is_pair = self.rule_kind == "pair"
        cells = {values for values, _ in self.rule_trials} if is_pair else [self.rule_trials[0][0]]
        accuracy = sum(max(self.count_evidence(values)) for values in cells) / trial_count
        if self.rule_kind == "perfect":
            if accuracy < 1:
                self.clear_rule()
        elif trial_count >= model.lax_window and accuracy < model.lax_criterion:
            self.clear_rule()
        elif trial_count >= (model.pair_window if is_pair else model.window):
            self.is_rule_permanent = accuracy >= (model.pair_criterion if is_pair else self.criterion)
            if not self.is_rule_permanent:
                self.clear_rule()

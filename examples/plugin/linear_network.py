from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

import catmodels as cm


@dataclass(frozen=True, kw_only=True)
class LinearNetwork(cm.Learner):
    """One layer of weights learns by the normalized delta rule, and P = softmax(phi * outputs)."""

    source = "a linear network with the delta rule"
    capabilities = cm.ModelCapabilities(requires_common_units=True)

    learning_rate: cm.Setting = cm.parameter("beta", "the learning rate", cm.Range(0, 1, starts=(0.01, 0.5)))
    phi: cm.Setting = cm.parameter("phi", "the softmax inverse temperature", cm.Range(0, 50, starts=(0.5, 5)))

    def initialize_state(self, training, parameters, run_count):
        return np.zeros((run_count, training.dimension_count + 1, training.category_count))

    def predict_trial(self, state, stimuli, parameters):
        outputs = np.einsum("ri,rik->rk", append_bias_unit(stimuli), state)
        return softmax(parameters["phi"][:, None] * outputs, axis=1)

    def update_state(self, state, stimuli, targets, parameters):
        inputs = append_bias_unit(stimuli)
        errors = targets - np.einsum("ri,rik->rk", inputs, state)
        steps = parameters["learning_rate"] / (inputs**2).sum(axis=1)
        return state + np.einsum("r,ri,rk->rik", steps, inputs, errors)


def append_bias_unit(stimuli):
    return np.column_stack([stimuli, np.ones(len(stimuli))])

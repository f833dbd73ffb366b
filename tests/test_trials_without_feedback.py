"""A trial whose stimulus has no label changes nothing that a learner has learned."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import catmodels as cm
from catmodels.models import REGISTRY
from catmodels.search.parameter_space import ParameterSpace

STIMULI = np.array(list(product([0.0, 1.0], repeat=4)))
LABELS = [0, 0, 1, 0, 1, 1, 0, 1, 1, 0] + [None] * 6
UNLABELED_ROWS = np.tile(np.arange(10, 16), 5)
LEARNER_NAMES = ["alcove", "atrium", "covis", "rulex-binary", "rulex-learning"]


def create_training(test_phase):
    """Return a training in which feedback resumes after `test_phase`, so that a change of hidden state shows."""
    order = np.tile(np.arange(10), 4)
    return cm.Training(STIMULI, LABELS, [cm.Blocks(4), test_phase, cm.Trials(order), test_phase], learners=40)


def test_every_registered_learner_is_covered():
    assert sorted(name for name, model in REGISTRY.items() if issubclass(model, cm.Learner)) == LEARNER_NAMES


@pytest.mark.parametrize("name", LEARNER_NAMES)
def test_unlabeled_trials_predict_as_a_transfer_phase(name):
    model = REGISTRY[name]()
    in_trials, in_transfer = (model.on(create_training(phase(UNLABELED_ROWS))) for phase in (cm.Trials, cm.Transfer))
    space = ParameterSpace(in_trials.parameters)
    values = space.unpack_values(space.to_values(space.generate_starts(1, 0))) if space.size else {}
    expected = in_transfer.predict(**values).type_probabilities
    assert expected.std() > 0.05
    assert_allclose(in_trials.predict(**values).type_probabilities, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("feedback", ["own", "overall"])
def test_the_state_of_covis_is_the_same_after_unlabeled_trials_as_after_a_transfer_phase(feedback):
    # With an AMPA threshold of 0 and strong noise, weak activation would decay the weights on many trials.
    model = cm.COVIS(feedback=feedback, nmda=0.1, ampa=0, striatal_noise=0.1, baseline=0.3)
    actual, expected = (
        model.run(create_training(phase(UNLABELED_ROWS)), trajectories=True) for phase in (cm.Trials, cm.Transfer)
    )
    for name in ("trust", "salience", "weights"):
        assert_allclose(getattr(actual, name), getattr(expected, name), rtol=0, atol=1e-9, err_msg=name)
    for name in ("dopamine", "predicted_reward", "trust", "rule"):
        assert_allclose(actual.trajectories[name], expected.trajectories[name], rtol=0, atol=1e-9, err_msg=name)

"""Cases in which the equations of COVIS (Ashby, Paul & Maddox, 2011) have an exact solution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import catmodels as cm

TRIAL_COUNT = 20


@pytest.mark.parametrize(
    ("polarity", "expected_trust", "expected_salience"),
    [
        (1, 1 - (1 - 0.6) * (1 - 0.01) ** TRIAL_COUNT, 1 + 0.0025 * TRIAL_COUNT),
        (-1, 0.6 * (1 - 0.04) ** TRIAL_COUNT, 1 - 0.02 * TRIAL_COUNT),
    ],
    ids=["always correct", "always incorrect"],
)
def test_trust_is_geometric_and_salience_linear_for_a_single_rule(polarity, expected_trust, expected_salience):
    model = cm.COVIS(trust=0.6, rules=[[0, 0.5, polarity, 0.5]])
    run = model.learn([[0], [1]], [0, 1], [np.arange(TRIAL_COUNT) % 2])
    assert_allclose(run.trust, expected_trust, rtol=1e-12)
    assert_allclose(run.salience, expected_salience, rtol=1e-12)

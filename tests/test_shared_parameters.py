"""Joint fits: their convergence, their penalties and the values of `share`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import catmodels as cm
from catmodels.parameters import Setting
from tests.conftest import STATIC_TRIALS

COUNTS = {"dims": "x", "counts": {"A": "a", "B": "b"}, "by": "condition"}


@dataclass(frozen=True, kw_only=True)
class WaveModel(cm.Model):
    """Its frequency has an optimum near every integer, each at another loss."""

    capabilities = cm.ModelCapabilities(training_data="none")

    frequency: Setting = cm.parameter("f", "the frequency", cm.Range(0, 1e4, (0, 1e4), "linear"))
    amplitude: Setting = cm.parameter("a", "the amplitude", cm.Range(0, 0.4, (0.1, 0.3), "linear"))

    def on(self, design):
        def run(values):
            waves = np.sin(values["frequency"][:, None] * design.probes[:, 0])
            first = 0.5 + values["amplitude"][:, None] * waves
            return cm.Population.alike(np.stack([first, 1 - first], axis=-1)[:, None])

        return cm.Predictor(self, design, run)


def test_joint_fit_converges_only_if_starts_agree(rng):
    counts = rng.binomial(1000, rng.uniform(0.3, 0.7, 20).repeat(2))
    table = pd.DataFrame(
        {"x": rng.uniform(0, 6, 20).repeat(2), "condition": [1, 2] * 20, "a": counts, "b": 1000 - counts}
    )
    rugged = cm.fit(WaveModel(), table, share="frequency", **COUNTS)
    assert rugged.fits[0].agreeing_start_count == 1
    assert not rugged.table.converged.any()
    smooth = cm.fit(WaveModel(frequency=cm.Free(1, 1.01)), table, share="frequency", **COUNTS)
    assert smooth.fits[0].agreeing_start_count > 1
    assert smooth.table.converged.all()


def test_sharing_leaves_the_penalty_of_other_parameters_unchanged(trials):
    table = trials.assign(y=trials.y.where(trials.participant != 1, 2))  # one group drops a constant dimension
    shared, separate = (
        cm.fit(models, table, by="participant", share=share, **STATIC_TRIALS).table
        for models, share in (("gcm,prototype:gamma=1", "gamma"), ("gcm:gamma=1.5,prototype:gamma=1", ()))
    )
    differences = (shared.bic - 2 * shared.nll) - (separate.bic - 2 * separate.nll)
    assert_allclose(differences, np.tile([np.log(len(table)) / 4, 0], 4), atol=1e-9)


@pytest.mark.parametrize(
    ("model", "share", "message"),
    [
        ("gcm", {"attention": "condition"}, "share.* must be a name or a sequence of names"),
        ("gcm", [["gamma"]], "share.* must be a name or a sequence of names"),
        ("gcm:gamma=1,guess", "gamma", "no model has gamma free"),
        ("gcm", ["gamma", "background"], "no model has background free"),
        ("guess:bias=1", "all", "no model has a free parameter"),
    ],
)
def test_share_that_cannot_apply_is_an_error(trials, model, share, message):
    with pytest.raises(cm.InputError, match=message):
        cm.fit(model, trials, by="participant", share=share, **STATIC_TRIALS)

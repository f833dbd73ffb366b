"""The baseline for every other model."""

from dataclasses import dataclass

import numpy as np

from catmodels.design import Design
from catmodels.models.base import Model, ModelCapabilities
from catmodels.models.predictor import Predictor
from catmodels.parameters import SHARES, Setting, Values, parameter
from catmodels.population import Population


@dataclass(frozen=True, kw_only=True)
class Guess(Model):
    """A baseline whose responses do not depend on the stimulus: P(J) = bias_J.

    Parameters
    ----------
    bias : float, array_like or Free, optional
        Each response's probability (b). Equal by default, but free in any fit, over weights that sum to 1.

    Examples
    --------
    >>> from catmodels import Probes
    >>> Guess(bias=[3, 1]).on(Probes([[0.0]])).predict().probabilities
    array([[0.75, 0.25]])
    """

    source = "responses that ignore the stimulus"
    default_start_count = 1
    capabilities = ModelCapabilities(training_data="none")

    bias: Setting = parameter(
        "b", "each response's probability", SHARES, per="category", default=1, relative=True, free_when="any"
    )

    @property
    def depends_on_axes(self) -> bool:
        return False

    def on(self, design: Design) -> Predictor:
        def run(values: Values) -> Population:
            shape = (len(values["bias"]), 1, design.event_count, design.category_count)
            return Population.alike(np.broadcast_to(values["bias"][:, None, None], shape).copy("F"))

        return Predictor(self, design, run)

"""The exemplar-based random walk: choices and mean response times."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from catmodels._core import kernels
from catmodels.design import Design
from catmodels.models.attention import create_similarity_reparameterization, share_attention_by_feature
from catmodels.models.base import AnalyticLikelihood, ModelCapabilities, NestedModel
from catmodels.models.predictor import Predictor, Reporting, SearchHints
from catmodels.models.reparameterization import Reparameterization
from catmodels.models.similarity_likelihood import GCM_LAYOUT, create_similarity_likelihood
from catmodels.models.similarity_model import (
    UNDERFLOW_THRESHOLD,
    ExemplarModel,
    declare_attention,
    declare_background,
    declare_bias,
    estimate_similarity_nanoseconds,
)
from catmodels.parameters import Free, Range, Setting, Values, parameter
from catmodels.population import Population
from catmodels.similarity import sensitivity_range
from catmodels.trial_sequences import TrialSequences
from catmodels.validation import Array


@dataclass(frozen=True, kw_only=True)
class EBRW(ExemplarModel):
    """The exemplar-based random walk (Nosofsky & Palmeri, 1997), for two categories.

    Exemplars race to be retrieved, and each retrieval moves a counter one step, toward A with probability
    S_A / (S_A + S_B). The walk ends 2 * threshold * bias_B steps up or 2 * threshold * bias_A steps down. With equal
    biases its choices are those of the GCM at gamma = threshold. The response time is::

        mean time = residual + time_scale * mean step count * (step_time + 1 / (S_A + S_B))

    Each S is the GCM's summed similarity, and includes the background. With neither a background nor an exemplar there
    is no race, and a step takes `step_time` alone.

    Parameters
    ----------
    lapse : float or Free, optional
        The proportion of responses that are random (lambda). Fixed at 0 by default, but free in a likelihood fit to
        individuals, from 0 to 0.2.
    sensitivity : float or Free, optional
        The rate at which similarity decreases with distance (c). Free by default, from 0 to the value that gives
        nearest-neighbor responding.
    metric : {"cityblock", "euclidean"} or float, default "cityblock"
        The distance's exponent r: 1, 2, or a number from 1 to 4.
    gradient : {"exponential", "gaussian"}, default "exponential"
        The similarity function's exponent p: 1 or 2.
    decay : float or Free, optional
        The rate at which an exemplar's memory strength decays (delta). Fixed at 0 by default; if freed, it is searched
        from 0 to 10. It needs sequential memory.
    decay_function : {"exponential", "power"}, default "exponential"
        An exemplar's strength after `lag` trials: exp(-decay (lag - 1)), or lag^-decay.
    attention : float, array_like or Free, optional
        The weight of each dimension (w). Free by default, over weights that sum to 1. Given weights are not rescaled.
    threshold : float or Free, optional
        The mean number of steps from the start to a boundary (K). Free by default, from 0.01 to 20.
    bias : float, array_like or Free, optional
        The response bias toward each category (b). Equal by default; if freed, it is searched over weights that sum to
        1.
    background : float or Free, optional
        A constant added to each category's summed similarity (beta). Fixed at 0 by default, but free if training trials
        are scored under sequential memory, from 0 to 10000.
    step_time : float or Free, optional
        The constant part of a step's duration (alpha). Fixed at 0 by default, but free in a fit to response times, from
        0 to 1000.
    time_scale : float or Free, optional
        The response time for one unit of the walk's duration (k). Fixed at 1 by default, but free in a fit to response
        times, from 0 to 1e7.
    residual : float or Free, optional
        The non-decision time (mu). Fixed at 0 by default, but free in a fit to response times, from 0 to 1e7.

    References
    ----------
    Nosofsky, R. M., & Palmeri, T. J. (1997). An exemplar-based random walk model of speeded classification.
    Psychological Review, 104, 266-300.

    Examples
    --------
    >>> population = EBRW(sensitivity=0, attention=[1], threshold=3).predict([[0]], [[0], [1]], [0, 1])
    >>> population.probabilities, population.times
    (array([[0.5, 0.5]]), array([4.5]))
    """

    source = "the exemplar-based random walk (Nosofsky & Palmeri, 1997)"
    capabilities = ModelCapabilities(max_category_count=2, predicts_response_times=True)

    attention: Setting = declare_attention()
    threshold: Setting = parameter(
        "K",
        "the mean number of steps from the start to a boundary",
        Range(0.01, 20, (0.5, 8)),
        legal=(1e-6, 1e6),
        trades_off_with="sensitivity",
    )
    bias: Setting = declare_bias()
    background: Setting = declare_background()
    step_time: Setting = parameter(
        "alpha",
        "the constant part of a step's duration",
        Range(0, 1e3, (0.003, 1)),
        default=0,
        free_when="response_times",
    )
    time_scale: Setting = parameter(
        "k",
        "the response time for one unit of the walk's duration",
        Range(0, 1e7, (0.01, 300)),
        default=1,
        free_when="response_times",
    )
    residual: Setting = parameter(
        "mu", "the non-decision time", Range(0, 1e7, (0.2, 1000)), default=0, free_when="response_times"
    )

    def list_nested_models(self, design: Design) -> list[NestedModel]:
        nested = [NestedModel(replace(self, bias=1))] if isinstance(self.bias, Free) else []
        return [*nested, *super().list_nested_models(design)]

    def on(self, design: Design) -> Predictor:
        self._check_memory(design)
        is_memory_empty = np.zeros((1, 1), bool)
        if isinstance(design, TrialSequences):
            is_memory_empty = design.sum_earlier_trials(1.0 * (design.labels >= 0)).reshape(-1, 1) == 0

        def run(values: Values) -> Population:
            batch_size = len(values["bias"])
            sums = np.empty((2, design.event_count, batch_size))
            self._compare_with_exemplars(design, values, out=sums.T)
            sums += values["background"]
            step_odds = sums
            has_underflowed = np.minimum(*sums) < UNDERFLOW_THRESHOLD
            if has_underflowed.any():  # the GCM's probabilities at gamma = 1 have the same ratio, and do not underflow
                exact = self._compare_with_exemplars(design, values, gamma=np.ones(batch_size))
                step_odds = np.where(has_underflowed, exact.T, sums)
            probabilities, step_counts = _solve_random_walk(step_odds, values["threshold"], values["bias"])
            with np.errstate(all="ignore"):  # the response time is infinite when the summed similarity is 0
                race_time = np.where(is_memory_empty & (values["background"] == 0), 0, 1 / (sums[0] + sums[1]))
                times = values["residual"] + values["time_scale"] * step_counts * (values["step_time"] + race_time)
            return Population(np.ones((batch_size, 1)), probabilities.T[:, None], times.T[:, None])

        similarity_nanoseconds = estimate_similarity_nanoseconds(len(design.members), design.dimension_count)
        predictor = Predictor(
            self,
            design,
            run,
            ranges=lambda: {"sensitivity": sensitivity_range(design, self.geometry)},
            search=SearchHints(event_nanoseconds=2 * similarity_nanoseconds + 100),
            reporting=Reporting(self._create_attention_scales(design)),
        )
        return share_attention_by_feature(predictor)

    def create_reparameterization(self, predictor: Predictor) -> Reparameterization:
        return create_similarity_reparameterization(predictor)

    def create_analytic_likelihood(self, predictor: Predictor) -> AnalyticLikelihood | None:
        """Return the GCM's likelihood with gamma = threshold, which holds if the biases are equal."""
        if self.bias is not None:
            return None
        layout = GCM_LAYOUT._replace(gamma="threshold", bias=(1, 1))
        create_kernel = partial(self._create_kernel, predictor.design)
        return create_similarity_likelihood(predictor, create_kernel, self.geometry, layout)


def _solve_random_walk(step_odds: Array, threshold: Array, bias: Array) -> tuple[Array, Array]:
    """Return the choice probabilities and the mean step counts.

    `step_odds` and the probabilities have shape (2, event_count, batch_size). The counts lack the first axis.
    """
    boundaries = np.empty(step_odds.shape)
    boundaries[::-1] = (2 * threshold * np.maximum(bias, 1e-9).T)[:, None]  # a bias moves the other boundary away
    out = np.empty((3, *step_odds.shape[1:]))
    flat_odds = np.ascontiguousarray(step_odds).reshape(2, -1)
    kernels.compute_random_walk(flat_odds, boundaries.reshape(2, -1), out.reshape(3, -1))
    return out[:2], out[2]

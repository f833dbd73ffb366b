"""The generalized context model."""

from dataclasses import dataclass
from functools import partial

from catmodels.design import Design
from catmodels.models.attention import (
    create_similarity_reparameterization,
    get_fixed_weights,
    share_attention_by_feature,
)
from catmodels.models.base import AnalyticLikelihood
from catmodels.models.predictor import Predictor, Reporting, SearchHints
from catmodels.models.reparameterization import Reparameterization
from catmodels.models.similarity_likelihood import GCM_LAYOUT, create_similarity_likelihood
from catmodels.models.similarity_model import (
    ContextModel,
    ExemplarModel,
    SimilarityModel,
    declare_attention,
    declare_sensitivity,
    estimate_similarity_nanoseconds,
    resolve_sensitivity_shape,
)
from catmodels.parameters import Setting, Values
from catmodels.population import Population
from catmodels.similarity import sensitivity_range

__all__ = ["GCM", "SimilarityModel"]  # the documentation imports SimilarityModel from this module


@dataclass(frozen=True, kw_only=True)
class GCM(ContextModel, ExemplarModel):
    """The generalized context model (Nosofsky, 1986), as in Nosofsky & Johansen (2000, Equations 1-3).

    For probe i, exemplars j with frequencies n_j, and K categories::

        d_ij = (sum_m w_m |x_im - x_jm|^r)^(1/r)      S_iJ = sum_{j in J} n_j exp(-c d_ij^p)
        P(J | i) = (1 - lapse) b_J (S_iJ + background)^gamma / (its sum over categories) + lapse / K

    Under sequential memory, n_j is the sum of the memory strengths of j's earlier presentations.

    Parameters
    ----------
    lapse : float or Free, optional
        The proportion of responses that are random (lambda). Fixed at 0 by default, but free in a likelihood fit to
        individuals, from 0 to 0.2.
    sensitivity : float, array_like or Free, optional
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
    gamma : float or Free, optional
        The response-scaling exponent. Free by default, from 0.01 to 20.
    bias : float, array_like or Free, optional
        The response bias toward each category (b). Equal by default; if freed, it is searched over weights that sum to
        1.
    background : float or Free, optional
        A constant added to each category's summed similarity (beta). Fixed at 0 by default, but free if training trials
        are scored under sequential memory, from 0 to 10000.
    attention : float, array_like or Free, optional
        The weight of each dimension (w). Free by default, over weights that sum to 1. Given weights are not rescaled.
    sensitivity_by_category : bool, default False
        Whether each category has its own sensitivity. A sequence for `sensitivity` has the same effect.

    References
    ----------
    Nosofsky, R. M. (1986). Attention, similarity, and the identification-categorization relationship. Journal of
    Experimental Psychology: General, 115, 39-57.

    Nosofsky, R. M., & Johansen, M. K. (2000). Exemplar-based accounts of "multiple-system" phenomena in perceptual
    categorization. Psychonomic Bulletin & Review, 7, 375-402.

    Examples
    --------
    >>> model = GCM(sensitivity=2, gamma=1, attention=[1.0])
    >>> model.predict([[0.25]], exemplars=[[0.0], [1.0]], categories=[0, 1]).probabilities.round(3)
    array([[0.731, 0.269]])
    """

    source = "the generalized context model (Nosofsky, 1986)"

    sensitivity: Setting = declare_sensitivity(per="category")
    attention: Setting = declare_attention()
    sensitivity_by_category: bool = False

    def on(self, design: Design) -> Predictor:
        self._check_memory(design)

        def run(values: Values) -> Population:
            return Population.alike(self._compute_gcm_probabilities(design, values)[:, None])

        nanoseconds = estimate_similarity_nanoseconds(len(design.members), design.dimension_count)
        predictor = Predictor(
            self,
            design,
            run,
            ranges=lambda: {"sensitivity": sensitivity_range(design, self.geometry, get_fixed_weights(self.attention))},
            resolution=resolve_sensitivity_shape(self.sensitivity, self.sensitivity_by_category),
            search=SearchHints(event_nanoseconds=nanoseconds),
            reporting=Reporting(self._create_attention_scales(design)),
        )
        return share_attention_by_feature(predictor)

    def create_reparameterization(self, predictor: Predictor) -> Reparameterization:
        return create_similarity_reparameterization(predictor)

    def create_analytic_likelihood(self, predictor: Predictor) -> AnalyticLikelihood | None:
        create_kernel = partial(self._create_kernel, predictor.design)
        return create_similarity_likelihood(predictor, create_kernel, self.geometry, GCM_LAYOUT)

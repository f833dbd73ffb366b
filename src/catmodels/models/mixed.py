"""A mixture of the GCM and the additive prototype model."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from catmodels.design import Design
from catmodels.models.attention import get_fixed_weights
from catmodels.models.base import NestedModel
from catmodels.models.gcm import GCM
from catmodels.models.guessing_model import GuessingModel
from catmodels.models.nesting import convert_model, create_nested_embedding
from catmodels.models.predictor import Predictor
from catmodels.models.prototype import AdditivePrototype
from catmodels.models.similarity_model import declare_gamma
from catmodels.parameters import PROBABILITY, SHARES, Free, Range, Setting, Values, parameter
from catmodels.population import Population
from catmodels.similarity import sensitivity_range
from catmodels.validation import Array, check_length, validate_range


@dataclass(frozen=True, kw_only=True)
class Mixed(GCM, GuessingModel):
    """A mixture of the GCM and the additive prototype model, with one set of attention weights.

    It is a graded form of Smith and Minda's mixed account, which Nosofsky & Johansen (2000) describe in words. The
    equation is this project's. With K categories::

        P = (1 - guessing) (reliance * P_exemplar + (1 - reliance) * P_prototype) + guessing / K

    The exemplar component divides each coordinate by its entry in `dimension_ranges`, so that the attention weights
    have the same meaning in both components, whatever the units.

    Parameters
    ----------
    lapse : float or Free, optional
        The proportion of responses that are random (lambda). Fixed at 0 by default, but free in a likelihood fit to
        individuals, from 0 to 0.2. A fit does not free it while `guessing` is free.
    guessing : float or Free, optional
        The probability of guessing (g). Free by default, from 0 to 1.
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
        The exemplar component's response-scaling exponent. Fixed at 1 by default; if freed, it is searched from 0.01 to
        20.
    bias : float, array_like or Free, optional
        The response bias toward each category (b). Equal by default; if freed, it is searched over weights that sum to
        1.
    background : float or Free, optional
        A constant added to each category's summed similarity (beta). Fixed at 0 by default, but free if training trials
        are scored under sequential memory, from 0 to 10000.
    attention : float, array_like or Free, optional
        The weight of each dimension (w). Free by default, over weights that sum to 1.
    sensitivity_by_category : bool, default False
        Whether each category has its own sensitivity. A sequence for `sensitivity` has the same effect.
    reliance : float or Free, optional
        The weight of the exemplar component (e). Free by default, from 0 to 1.
    dimension_ranges : float or array_like of shape (dimension_count,), optional
        The length that the exemplar component divides each coordinate by. The default is the exemplars' range.

    References
    ----------
    Nosofsky, R. M., & Johansen, M. K. (2000). Exemplar-based accounts of "multiple-system" phenomena in perceptual
    categorization. Psychonomic Bulletin & Review, 7, 375-402.

    Smith, J. D., & Minda, J. P. (1998). Prototypes in the mist: The early epochs of category learning. Journal of
    Experimental Psychology: Learning, Memory, and Cognition, 24, 1411-1436.

    Examples
    --------
    >>> model = Mixed(sensitivity=0, attention=[1], reliance=0.5, guessing=0)
    >>> model.predict([[0]], exemplars=[[0], [1]], categories=[0, 1]).probabilities
    array([[0.75, 0.25]])
    """

    source = "prototypes plus exemplars, after Smith and Minda as Nosofsky & Johansen (2000) describe them"

    gamma: Setting = declare_gamma("the exemplar component's response-scaling exponent", default=1)
    attention: Setting = parameter("w", "the weight of each dimension", SHARES, per="dimension", relative=True)
    reliance: Setting = parameter("e", "the weight of the exemplar component", PROBABILITY, legal=(0, 1))
    dimension_ranges: ArrayLike | None = None

    @property
    def depends_on_axes(self) -> bool:
        return True

    def list_nested_models(self, design: Design) -> list[NestedModel]:
        if not self.has_default_bounds("reliance", "guessing"):
            return super().list_nested_models(design)

        def embed_gcm(values: Values) -> Values:
            """Convert the GCM's values to coordinates divided by their ranges, and its lapse rate to guessing."""
            scales = values["attention"] * self._get_dimension_ranges(design) ** self.geometry.r
            total = scales.sum(axis=1, keepdims=True)
            factor = total ** (self.geometry.p / self.geometry.r)
            return {
                **values,
                "sensitivity": values["sensitivity"] * (factor if values["sensitivity"].ndim == 2 else factor[:, 0]),
                "attention": scales / total,
                "reliance": np.ones(()),
                "guessing": values["lapse"],
                "lapse": np.zeros(()),
            }

        gcm = convert_model(self, GCM, gamma=1 if self.gamma is None else self.gamma, lapse=Free(0, 1))
        return [
            NestedModel(gcm, embed_gcm),
            NestedModel(convert_model(self, AdditivePrototype), create_nested_embedding(self, design, reliance=0)),
        ]

    def on(self, design: Design) -> Predictor:
        exemplar_predictor = super().on(design)
        prototype_predictor = AdditivePrototype().on(design)
        dimension_ranges = self._get_dimension_ranges(design)
        attention_factors = dimension_ranges**-self.geometry.r

        def run(values: Values) -> Population:
            reliance, guessing = values["reliance"], values["guessing"]
            exemplar_values = {**values, "attention": values["attention"] * attention_factors}
            mixture = exemplar_predictor.run(exemplar_values).type_probabilities
            mixture *= (reliance * (1 - guessing))[:, None, None, None]
            mixture += guessing[:, None, None, None] / design.category_count
            # The prototype component is linear in its attention, which can therefore carry its mixture weight.
            weighted_attention = values["attention"] * ((1 - reliance) * (1 - guessing))[:, None]
            prototype_values = {"attention": weighted_attention, "guessing": np.zeros_like(guessing)}
            mixture += prototype_predictor.run(prototype_values).type_probabilities
            return Population.alike(mixture)

        def get_search_ranges() -> dict[str, Range]:
            weights = np.full(len(attention_factors), get_fixed_weights(self.attention) or 1.0)
            weights = (weights / weights.sum() * attention_factors)[design.feature_indices]
            return {"sensitivity": sensitivity_range(design, self.geometry, weights)}

        return replace(
            exemplar_predictor,
            run=run,
            ranges=get_search_ranges,
            resolution=exemplar_predictor.resolution._replace(options={"dimension_ranges": dimension_ranges.tolist()}),
            reporting=prototype_predictor.reporting,
        )

    def _get_dimension_ranges(self, design: Design) -> Array:
        """Return the length that each feature's coordinate is divided by."""
        if self.dimension_ranges is None:
            ranges = np.ptp(design.exemplars, axis=0)
            return design.select_features(np.where(ranges > 0, ranges, design.ranges))
        ranges = validate_range("dimension_ranges", self.dimension_ranges, 1e-100, 1e100, 0, 1)
        if ranges.ndim:
            check_length("dimension_ranges", len(ranges), len(design.feature_ranges), "dimension")
        return np.broadcast_to(ranges, design.feature_ranges.shape)

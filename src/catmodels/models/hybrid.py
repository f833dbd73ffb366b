"""A mixture of RULEX and the GCM."""

from dataclasses import dataclass, replace

from catmodels.design import Design
from catmodels.models.base import NestedModel
from catmodels.models.gcm import GCM
from catmodels.models.nesting import convert_model, create_nested_embedding
from catmodels.models.predictor import Predictor, Reporting
from catmodels.models.rulex import RULEX
from catmodels.models.similarity_model import ExemplarModel, declare_background, declare_bias, declare_gamma
from catmodels.parameters import PROBABILITY, SHARES, Range, Setting, Values, parameter
from catmodels.population import Population
from catmodels.similarity import MAX_ATTENTION

# By parameter of the GCM, its name in Hybrid.
HYBRID_NAMES = {name: name for name in GCM.get_declarations()}
HYBRID_NAMES |= {"sensitivity": "exemplar_sensitivity", "attention": "exemplar_attention"}


@dataclass(frozen=True, kw_only=True)
class Hybrid(RULEX, ExemplarModel):
    """This project's proposal for the hybrid of rules and exemplars that Nosofsky & Palmeri (1998) call for.

    Each observer has one rule with its exceptions, and on some trials responds from all the exemplars instead::

        P = (1 - reliance) P_RULEX + reliance * P_GCM

    A reliance of 0 gives RULEX, and 1 gives the GCM with its gamma, bias, background and decay.

    Parameters
    ----------
    lapse : float or Free, optional
        The proportion of responses that are random (lambda). Fixed at 0 by default, but free in a likelihood fit to
        individuals, from 0 to 0.2.
    sensitivity : float or Free, optional
        The rate at which similarity to an exception decreases with distance (kappa). Free by default, from 0 to the
        value that gives nearest-neighbor responding.
    metric : {"cityblock", "euclidean"} or float, default "cityblock"
        The distance's exponent r: 1, 2, or a number from 1 to 4.
    gradient : {"exponential", "gaussian"}, default "exponential"
        The similarity function's exponent p: 1 or 2.
    decay : float or Free, optional
        The rate at which an exemplar's memory strength decays (delta). Fixed at 0 by default; if freed, it is searched
        from 0 to 10. It needs sequential memory.
    decay_function : {"exponential", "power"}, default "exponential"
        An exemplar's strength after `lag` trials: exp(-decay (lag - 1)), or lag^-decay.
    weights : float, array_like or Free, optional
        The proportion of observers with each rule (R). Free by default, over weights that sum to 1. In a likelihood fit
        to one participant they are equal unless they are set.
    criterion : float or Free, optional
        The summed similarity at which the exceptions and the rule have equal weight (nu). Free by default, from 1e-6 to
        1000.
    noise : float or Free, optional
        The standard deviation of criterial noise (sigma). Free by default, from 0 to 100 times the largest range of a
        dimension.
    attention : float, array_like or Free, optional
        The weight of each dimension in the distance to an exception (w). Fixed at 1 by default; if freed, it is
        searched over weights that sum to 1.
    bounds : float, array_like or Free, optional
        The position of each named bound (t). Free by default, up to one range of its dimension beyond the stimuli.
    rules : sequence of Rule, optional
        The rules in the population. The default is the result of `find_rules`: the rules with one or two criteria on
        one dimension that need few exceptions.
    max_exceptions : int, default 2
        The most exceptions that a default rule may have. If no rule qualifies, those with the fewest are used.
    max_rules : int, default 32
        The largest number of default rules.
    reliance : float or Free, optional
        The weight of the exemplar component (e). Free by default, from 0 to 1.
    exemplar_sensitivity : float or Free, optional
        The rate at which similarity to an exemplar decreases with distance (c). Free by default, from 0 to the value
        that gives nearest-neighbor responding.
    exemplar_attention : float, array_like or Free, optional
        The exemplar component's weight of each dimension (v). Free by default, over weights that sum to 1. Given
        weights are not rescaled.
    gamma : float or Free, optional
        The exemplar component's response-scaling exponent. Free by default, from 0.01 to 20.
    bias : float, array_like or Free, optional
        The exemplar component's bias toward each category (b). Equal by default; if freed, it is searched over weights
        that sum to 1.
    background : float or Free, optional
        A constant added to each category's summed similarity (beta). Fixed at 0 by default, but free if training trials
        are scored under sequential memory, from 0 to 10000.

    References
    ----------
    Nosofsky, R. M., & Palmeri, T. J. (1998). A rule-plus-exception model for classifying objects in
    continuous-dimension spaces. Psychonomic Bulletin & Review, 5, 345-369.

    Examples
    --------
    >>> line = [[1], [2], [3]]
    >>> rule = {"weights": 1, "sensitivity": 1, "criterion": 1, "noise": 0, "max_exceptions": 0}
    >>> model = Hybrid(**rule, reliance=0.3, exemplar_sensitivity=0, gamma=1)
    >>> model.predict(line, line, categories=[0, 1, 1]).probabilities[:, 0]
    array([0.8, 0.1, 0.1])
    """

    source = "RULEX with exemplars (this project's proposal)"

    reliance: Setting = parameter("e", "the weight of the exemplar component", PROBABILITY, legal=(0, 1))
    exemplar_sensitivity: Setting = parameter(
        "c", "the rate at which similarity to an exemplar decreases with distance"
    )
    exemplar_attention: Setting = parameter(
        "v", "the exemplar component's weight of each dimension", SHARES, per="dimension", legal=(0, MAX_ATTENTION)
    )
    gamma: Setting = declare_gamma(
        "the exemplar component's response-scaling exponent", trades_off_with="exemplar_sensitivity"
    )
    bias: Setting = declare_bias("the exemplar component's bias toward each category")
    background: Setting = declare_background()

    @property
    def depends_on_axes(self) -> bool:
        return True

    @property
    def exemplar_model(self) -> GCM:
        """The exemplar component alone."""
        settings = {gcm_name: getattr(self, name) for gcm_name, name in HYBRID_NAMES.items()}
        return convert_model(self, GCM, **settings)

    def list_nested_models(self, design: Design) -> list[NestedModel]:
        if not self.has_default_bounds("reliance"):
            return []
        embed_renamed_values = create_nested_embedding(self, design, reliance=1)

        def embed_gcm(values: Values) -> Values:
            return embed_renamed_values({HYBRID_NAMES[name]: value for name, value in values.items()})

        return [
            NestedModel(convert_model(self, RULEX), create_nested_embedding(self, design, reliance=0)),
            NestedModel(self.exemplar_model, embed_gcm),
        ]

    def on(self, design: Design) -> Predictor:
        rule_predictor = super().on(design)
        exemplar_predictor = self.exemplar_model.on(design)

        def run(values: Values) -> Population:
            reliance = values["reliance"][:, None, None, None]
            gcm_values = {gcm_name: values[name] for gcm_name, name in HYBRID_NAMES.items()}
            mixture = rule_predictor.run(values).type_probabilities
            mixture *= 1 - reliance
            mixture += reliance * exemplar_predictor.run(gcm_values).type_probabilities
            return Population(values["weights"], mixture)

        def get_search_ranges() -> dict[str, Range]:
            return {**rule_predictor.ranges(), "exemplar_sensitivity": exemplar_predictor.ranges()["sensitivity"]}

        scales = self._create_attention_scales(design)
        scales = scales._replace(sensitivity="exemplar_sensitivity", attention="exemplar_attention")
        predictor = replace(rule_predictor, run=run, ranges=get_search_ranges, reporting=Reporting(scales))
        if design.features:
            return predictor.with_labels({"exemplar_attention": exemplar_predictor.resolution.labels["attention"]})
        return predictor

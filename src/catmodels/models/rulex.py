"""The rule-plus-exception model for continuous dimensions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from catmodels._core import kernels
from catmodels._core.parallel import run_in_chunks
from catmodels.design import Design
from catmodels.exceptions import InputError
from catmodels.models.base import ModelCapabilities
from catmodels.models.predictor import ObserverTypes, ParameterResolution, Predictor, Reporting, SearchHints
from catmodels.models.rule_search import find_rules
from catmodels.models.rule_tables import RuleTables, find_hidden_exceptions
from catmodels.models.rules import Rule
from catmodels.models.similarity_model import SimilarityModel, declare_attention
from catmodels.parameters import SHARES, UNBOUNDED, Free, Range, Setting, Values, parameter
from catmodels.population import Population, allocate_batch_array
from catmodels.similarity import sensitivity_range
from catmodels.validation import check_array_size


def declare_exception_sensitivity() -> Any:
    return parameter("kappa", "the rate at which similarity to an exception decreases with distance")


def declare_exception_criterion(search: Range) -> Any:
    meaning = "the summed similarity at which the exceptions and the rule have equal weight"
    return parameter("nu", meaning, search, legal=(1e-300, 1e100))


def declare_criterial_noise() -> Any:
    return parameter("sigma", "the standard deviation of criterial noise")


@dataclass(frozen=True, kw_only=True)
class RULEX(SimilarityModel):
    """Continuous-dimension RULEX (Nosofsky & Palmeri, 1998, Equations 1-5).

    Each observer has one rule and its exceptions, and the population is a mixture over the rules. S_J is the summed
    similarity of a stimulus to the rule's exceptions from category J, and r_J is the probability that, under normal
    noise, the stimulus falls in the rule's region for J::

        P(J) = (S_J + criterion * r_J) / (sum_K S_K + criterion)

    Under sequential memory an exception is stored after its first feedback. If no rule has an exception, `sensitivity`,
    `criterion` and `attention` have no effect, and are not fitted.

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

    References
    ----------
    Nosofsky, R. M., & Palmeri, T. J. (1998). A rule-plus-exception model for classifying objects in
    continuous-dimension spaces. Psychonomic Bulletin & Review, 5, 345-369.

    Examples
    --------
    >>> line = [[1], [2], [3], [4], [5]]
    >>> model = RULEX(weights=1, sensitivity=2, criterion=0.2, noise=0, max_exceptions=0)
    >>> model.predict(line, line, categories=[1, 0, 0, 1, 1]).probabilities[:, 0]
    array([0., 1., 1., 0., 0.])
    """

    source = "rules plus exceptions on continuous dimensions (Nosofsky & Palmeri, 1998)"
    default_start_count = 64
    capabilities = ModelCapabilities(
        mixture_weight_parameter="weights", requires_common_units=True, derives_structure_from_labels=True
    )

    sensitivity: Setting = declare_exception_sensitivity()
    weights: Setting = parameter("R", "the proportion of observers with each rule", SHARES, per="rule", relative=True)
    criterion: Setting = declare_exception_criterion(Range(1e-6, 1e3, (3e-3, 3)))
    noise: Setting = declare_criterial_noise()
    attention: Setting = declare_attention("the weight of each dimension in the distance to an exception", default=1)
    bounds: Setting = parameter("t", "the position of each named bound", per="free bound", legal=UNBOUNDED)
    rules: Sequence[Rule] | None = None
    max_exceptions: int = 2
    max_rules: int = 32

    def __post_init__(self) -> None:
        super().__post_init__()
        rules = self.rules
        is_valid = isinstance(rules, Sequence) and rules and all(isinstance(rule, Rule) for rule in rules)
        if not (rules is None or is_valid):
            raise InputError(f"RULEX rules must be a sequence of at least one Rule, or None, not {rules!r}.")

    def get_rules(self, design: Design) -> Sequence[Rule]:
        """Return the rules that the model uses on a design.

        Parameters
        ----------
        design : Design
            Its exemplars are the training items.

        Returns
        -------
        sequence of Rule
            `rules`, or else the result of `find_rules`. They are in the order of `weights`.
        """
        return self.rules or find_rules(design, max_exceptions=self.max_exceptions, max_rules=self.max_rules)

    def on(self, design: Design) -> Predictor:
        rules, geometry = self.get_rules(design), self.geometry
        tables = RuleTables(rules, design)
        event_keys, hidden_ranges = find_hidden_exceptions(design, tables.exception_rows)

        def run(values: Values) -> Population:
            cuts = tables.locate_cuts(values["bounds"])
            batch = (cuts, values["attention"], values["sensitivity"], values["criterion"], values["noise"])
            shape = (len(cuts), len(rules), len(design.probes), design.category_count)
            hint = "use fewer probes, rules or parameter vectors in one call"
            check_array_size("The predictions", math.prod(shape), hint)
            out = allocate_batch_array(*shape)

            def predict_probes(first: int, last: int) -> None:
                events = (design.probes[first:last], first, event_keys, hidden_ranges)
                arguments = (*events, *tables.arrays, geometry.r, geometry.p, *batch)
                kernels.compute_rule_mixture(*arguments, out[:, :, first:last])

            run_in_chunks(predict_probes, len(design.probes), len(cuts) * tables.probe_nanoseconds)
            return Population(values["weights"], out)

        labels = {"weights": [str(index + 1) for index in range(len(rules))], "bounds": list(tables.free_bounds)}
        unused = {} if len(tables.exception_rows) else {"sensitivity": 1, "criterion": 1, "attention": 1}
        # RULEX has a weight for each column of the design, also where several columns encode one feature.
        scales = self._create_attention_scales(design)._replace(get_ranges=lambda: design.ranges)
        return Predictor(
            self,
            design,
            run,
            ranges=lambda: self._get_search_ranges(design, list(tables.free_bounds.values())),
            resolution=ParameterResolution(labels=labels, unused=unused),
            observer_types=ObserverTypes(len(rules), [rule.describe_regions(design) for rule in rules]),
            search=SearchHints(event_nanoseconds=tables.probe_nanoseconds / len(rules)),
            reporting=Reporting(None if self.attention is None else scales),
        )

    def _get_search_ranges(self, design: Design, bound_dimensions: list[int]) -> dict[str, Range]:
        attention = None if isinstance(self.attention, Free) else np.full(design.dimension_count, self.attention or 1)
        low, high = (limit[bound_dimensions] for limit in design.extent)
        margin = design.ranges[bound_dimensions]
        return {
            "sensitivity": sensitivity_range(design, self.geometry, attention),
            "noise": Range(0, 100 * design.ranges.max(), (design.ranges.min() / 30, design.ranges.max() / 2)),
            "bounds": Range(low - margin, high + margin, (low, high), "linear"),
        }

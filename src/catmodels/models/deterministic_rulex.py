"""RULEX without noise, with exceptions whose positions are parameters."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from catmodels.design import MAX_CATEGORIES, Design, Probes
from catmodels.exceptions import InputError
from catmodels.models.base import ChoiceModel, ModelCapabilities, declare_lapse_rate
from catmodels.models.predictor import ParameterResolution, Predictor, SearchHints
from catmodels.models.reparameterization import Reparameterization
from catmodels.models.rule_search import find_best_rule
from catmodels.models.rules import Rule, check_rule
from catmodels.models.rulex import declare_exception_sensitivity
from catmodels.parameters import Range, Setting, Values, parameter
from catmodels.population import Population
from catmodels.similarity import Geometry, Metric, compare_with_exemplars
from catmodels.validation import MAX_COORDINATE, Array, Indices


@dataclass(frozen=True, kw_only=True)
class DeterministicRULEX(ChoiceModel):
    """The deterministic RULEX of Nosofsky & Palmeri (1998, Note 8), with one exception for each category.

    With d_J as the distance from the stimulus to category J's exception::

        s_J = exp(-sensitivity * d_J)
        response = argmax_J s_J if sum_J s_J > exp(-sensitivity * reach), and otherwise the rule's category

    `reach` replaces the paper's criterion nu.

    Parameters
    ----------
    lapse : float or Free, optional
        The proportion of responses that are random (lambda). Fixed at 0 by default, but free in a likelihood fit, from
        0.001 to 1.
    rule : Rule, optional
        A rule without free bounds. The default is the first that `find_rules` returns, which has the fewest exceptions.
    locations : float, array_like or Free, optional
        The coordinates of each category's exception (x). Free by default, up to half of each dimension's range beyond
        the stimuli. The categories follow one another.
    reach : float or Free, optional
        The distance within which a single exception overrides the rule (-ln(nu) / kappa). Free by default, from 0 to
        the sum of the dimensions' ranges.
    sensitivity : float or Free, optional
        The rate at which similarity to an exception decreases with distance (kappa). Free by default, from 1 to 600
        divided by the sum of the dimensions' ranges.
    metric : {"cityblock", "euclidean"} or float, default "cityblock"
        The distance's exponent r: 1, 2, or a number from 1 to 4.

    References
    ----------
    Nosofsky, R. M., & Palmeri, T. J. (1998). A rule-plus-exception model for classifying objects in
    continuous-dimension spaces. Psychonomic Bulletin & Review, 5, 345-369.

    Examples
    --------
    >>> from catmodels import Probes, single_criterion_rule
    >>> rule = single_criterion_rule(0, 0, below=0, above=1)
    >>> model = DeterministicRULEX(rule=rule, locations=[5, -5], reach=1, sensitivity=5)
    >>> model.on(Probes([[-5], [-1], [1], [5]])).predict().probabilities[:, 0]
    array([0., 1., 0., 1.])
    """

    source = "a rule without noise, with one exception for each category (Nosofsky & Palmeri, 1998, Note 8)"
    capabilities = ModelCapabilities(requires_common_units=True, derives_structure_from_labels=True)

    rule: Rule | None = None
    locations: Setting = parameter(
        "x",
        "the coordinates of each category's exception",
        per="category and dimension",
        legal=(-MAX_COORDINATE, MAX_COORDINATE),
    )
    reach: Setting = parameter("-ln(nu) / kappa", "the distance within which a single exception overrides the rule")
    sensitivity: Setting = declare_exception_sensitivity()
    lapse: Setting = declare_lapse_rate(Range(0.001, 1, (0.01, 0.5)), "likelihood")
    metric: Metric = "cityblock"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.rule, Rule | None):
            raise InputError(f"DeterministicRULEX rule must be a Rule, or None to find one, not {self.rule!r}.")

    def on(self, design: Design) -> Predictor:
        rule = self.rule or find_best_rule(design)
        check_rule(rule, design)
        if rule.free_bounds:
            raise InputError(f"rule has the free bound {rule.free_bounds[0][0]}, but DeterministicRULEX needs numbers.")
        category_count = design.category_count
        geometry = Geometry.from_names(self.metric, "exponential")
        stimuli, event_stimuli = np.unique(design.probes, axis=0, return_inverse=True)
        rule_responses = rule.classify(stimuli)
        attention = np.ones((1, design.dimension_count))
        chunk_size = max(MAX_CATEGORIES // category_count, 1)

        def select_responses(locations: Array, reach: Array, sensitivity: Array) -> Indices:
            """Return the responses, of shape (batch_size, stimulus_count)."""
            exceptions = locations.reshape(-1, design.dimension_count)
            # Each exception of each parameter vector is a category of its own, with that vector's sensitivity.
            pairwise_design = Design(stimuli, exceptions, np.arange(len(exceptions)))
            sensitivities = sensitivity.repeat(category_count)[None]
            similarities = compare_with_exemplars(pairwise_design, geometry, sensitivities, attention)
            similarities = similarities.reshape(len(stimuli), len(reach), category_count).swapaxes(0, 1)
            is_overridden = similarities.sum(axis=2) > np.exp(-sensitivity * reach)[:, None]
            return np.where(is_overridden, similarities.argmax(axis=2), rule_responses)

        def run(values: Values) -> Population:
            locations, reach, sensitivity = values["locations"], values["reach"], values["sensitivity"]
            responses = np.empty((len(reach), len(stimuli)), np.intp)
            for first in range(0, len(responses), chunk_size):
                chunk = slice(first, first + chunk_size)
                responses[chunk] = select_responses(locations[chunk], reach[chunk], sensitivity[chunk])
            return Population.alike(np.eye(category_count).take(responses[:, None, event_stimuli], axis=0))

        labels = {"locations": ["_".join(pair) for pair in product(design.category_names, design.dimension_names)]}
        return Predictor(
            self,
            design,
            run,
            ranges=lambda: _get_search_ranges(design),
            resolution=ParameterResolution(labels, options={"rule": rule}),
            search=SearchHints(is_smooth=False),
        )

    def create_reparameterization(self, predictor: Predictor) -> Reparameterization:
        return (Reparameterization if isinstance(predictor.design, Probes) else _ExemplarStarts)(predictor)


class _ExemplarStarts(Reparameterization):
    """The free parameters, with half of the starts putting each category's exception on one of its exemplars.

    An exception that covers no stimulus has no effect, so the loss is flat around most other points.
    """

    def generate_starts(self, count: int, seed: int, round_index: int) -> Array:
        points, design = super().generate_starts(count, seed, round_index), self.predictor.design
        members = [design.exemplars[design.categories == category] for category in range(design.category_count)]
        if "locations" not in self.space.slots or not all(map(len, members)):
            return points
        rng, values = np.random.default_rng([seed, round_index, count]), self.space.to_values(points)
        locations = np.hstack([rng.choice(exemplars, count) for exemplars in members])
        values[::2, self.space.slots["locations"]] = locations[::2]
        return self.space.project_points(self.space.to_coordinates(values))


def _get_search_ranges(design: Design) -> dict[str, Range]:
    low, high, width = (np.tile(array, design.category_count) for array in (*design.extent, design.ranges))
    diameter = design.ranges.sum()
    return {
        "locations": Range(low - width / 2, high + width / 2, (low, high), "linear"),
        "reach": Range(0, diameter, (diameter / 20, diameter / 3), "linear"),
        # The lowest threshold is then exp(-600), which does not underflow.
        "sensitivity": Range(1 / diameter, 600 / diameter, (20 / diameter, 300 / diameter)),
    }

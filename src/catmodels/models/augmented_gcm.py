"""The GCM for observers who also store the transfer items."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from catmodels.design import Design, find_distinct_rows
from catmodels.exceptions import InputError
from catmodels.models.attention import share_attention_by_feature
from catmodels.models.base import AnalyticLikelihood, NestedModel
from catmodels.models.gcm import GCM
from catmodels.models.nesting import convert_model, create_nested_embedding
from catmodels.models.predictor import Predictor, SearchHints
from catmodels.models.reparameterization import Reparameterization
from catmodels.models.similarity_model import UNDERFLOW_THRESHOLD
from catmodels.parameters import Range, Setting, Values, parameter
from catmodels.population import Population
from catmodels.similarity import apply_power_choice_rule, compare_with_exemplars, multiply_similarities
from catmodels.trial_sequences import TrialSequences
from catmodels.validation import Array, check_length, validate_points

MAX_INFERRED_COUNT = 2000


@dataclass(frozen=True, kw_only=True)
class AugmentedGCM(GCM):
    """The GCM with inferred exemplars, which Nosofsky & Palmeri (1998) discuss without giving an equation.

    The equation is this project's. Each transfer item t is added to every category, with a weight proportional to the
    probability that the standard GCM assigns it to that category::

        S_iJ = sum_{j in J} n_j s_ij + strength * mean(n) * sum_t P_GCM(J | t) s_it

    A strength of 0 gives the GCM. Under sequential memory an item is added after its first presentation, with the GCM's
    probabilities on that trial, and does not decay.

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
        It must be False, because an inferred exemplar belongs to several categories.
    strength : float or Free, optional
        An inferred exemplar's memory strength, relative to a training exemplar's (m). Free by default, from 0 to 100.
    inferred : array_like of shape (item_count, dimension_count), optional
        The transfer items, at most 2,000. The default is the distinct probes that are not exemplars.

    References
    ----------
    Nosofsky, R. M. (1986). Attention, similarity, and the identification-categorization relationship. Journal of
    Experimental Psychology: General, 115, 39-57.

    Nosofsky, R. M., & Palmeri, T. J. (1998). A rule-plus-exception model for classifying objects in
    continuous-dimension spaces. Psychonomic Bulletin & Review, 5, 345-369.

    Examples
    --------
    >>> model = AugmentedGCM(sensitivity=2, gamma=2, attention=[1], strength=1)
    >>> model.predict([[0.25]], exemplars=[[0.0], [1.0]], categories=[0, 1]).probabilities.round(3)
    array([[0.95, 0.05]])
    """

    source = "the GCM with transfer items as inferred exemplars, after Nosofsky (1986)"

    strength: Setting = parameter(
        "m",
        "an inferred exemplar's memory strength, relative to a training exemplar's",
        Range(0, 100, (0.05, 5)),
        legal=(0, 1e50),
    )
    inferred: ArrayLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sensitivity_by_category or isinstance(self.sensitivity, tuple):
            raise InputError(
                "AugmentedGCM takes one sensitivity, because an inferred exemplar belongs to several categories."
            )

    @property
    def needs_trial_order(self) -> bool:
        return True

    def list_nested_models(self, design: Design) -> list[NestedModel]:
        if not self.has_default_bounds("strength"):
            return []
        return [NestedModel(convert_model(self, GCM), create_nested_embedding(self, design, strength=0))]

    def on(self, design: Design) -> Predictor:
        inferred = self._get_inferred_exemplars(design)
        standard = super().on(design)
        resolution = standard.resolution._replace(options={"inferred": inferred.tolist()})
        if not len(inferred):
            return replace(standard, resolution=resolution._replace(unused={"strength": 0}))
        if isinstance(design, TrialSequences):
            sum_inferred = self._create_sequential_sum(design, inferred)
        else:
            sum_inferred = self._create_static_sum(design, inferred)

        def run(values: Values) -> Population:
            gamma, bias = values["gamma"], values["bias"]
            sums = self._compare_with_exemplars(design, values)
            sums += sum_inferred(values)
            sums += values["background"][:, None, None]
            # Where a sum has underflowed or is empty, the inferred exemplars add nothing, and the GCM's rule is exact.
            has_underflowed = (reduce(np.minimum, np.moveaxis(sums, 2, 0)) < UNDERFLOW_THRESHOLD)[..., None]
            probabilities = apply_power_choice_rule(sums, gamma, bias)
            if has_underflowed.any():
                exact = self._compare_with_exemplars(design, values, gamma=gamma, bias=bias)
                probabilities = np.where(has_underflowed, exact, probabilities)
            return Population.alike(probabilities[:, None])

        hints = SearchHints(event_nanoseconds=standard.search.event_nanoseconds + 5 * len(inferred))
        return share_attention_by_feature(replace(standard, run=run, resolution=resolution, search=hints))

    def create_reparameterization(self, predictor: Predictor) -> Reparameterization:
        is_standard = not predictor.resolution.options["inferred"]
        return super().create_reparameterization(predictor) if is_standard else Reparameterization(predictor)

    def create_analytic_likelihood(self, predictor: Predictor) -> AnalyticLikelihood | None:
        is_standard = not predictor.resolution.options["inferred"]
        return super().create_analytic_likelihood(predictor) if is_standard else None

    def _get_inferred_exemplars(self, design: Design) -> Array:
        """Return `inferred`, or else the distinct probes that are not exemplars."""
        if self.inferred is None:
            probes = design.items if isinstance(design, TrialSequences) else design.probes
            points = np.vstack([design.exemplars[design.members], probes])
            first_rows = find_distinct_rows(points)
            inferred: Array = points[first_rows[first_rows >= len(design.members)]]
        else:
            inferred = validate_points("inferred", self.inferred) if np.size(self.inferred) else design.probes[:0]
            check_length("each row of inferred", inferred.shape[1], design.dimension_count, "dimension")
        if len(inferred) > MAX_INFERRED_COUNT:
            raise InputError(
                f"AugmentedGCM has {len(inferred):,} transfer items, which exceeds its limit of {MAX_INFERRED_COUNT:,}."
            )
        return inferred

    def _create_static_sum(self, design: Design, inferred: Array) -> Callable[[Values], Array]:
        """Return a function for the inferred exemplars' term of S: (batch_size, event_count, category_count)."""
        classification_design = design.with_probes(inferred)
        pairwise_design = Design(design.probes, inferred, np.arange(len(inferred)))
        mean_frequency = design.frequencies.sum() / len(find_distinct_rows(design.exemplars[design.members]))

        def sum_inferred(values: Values) -> Array:
            probabilities = self._compute_gcm_probabilities(classification_design, values)
            weights = mean_frequency * values["strength"][:, None, None] * probabilities
            sensitivity, attention = values["sensitivity"], values["attention"]
            return multiply_similarities(pairwise_design, self.geometry, sensitivity, attention, weights)

        return sum_inferred

    def _create_sequential_sum(self, design: TrialSequences, inferred: Array) -> Callable[[Values], Array]:
        """As `_create_static_sum`, over the items that were presented before each event."""
        sequence_count, trial_count = design.orders.shape
        # Adding 0.0 converts -0.0 to 0.0, so that equal points get one index.
        stimulus_indices = np.unique(np.vstack([design.items, inferred]) + 0.0, axis=0, return_inverse=True)[1]
        stimulus_count = int(stimulus_indices.max()) + 1
        item_stimuli, inferred_stimuli = np.split(stimulus_indices, [len(design.items)])

        first_trials = design.find_first_presentations(item_stimuli, stimulus_count)[:, inferred_stimuli]
        is_stored = first_trials[:, None] < design.event_times[:, None]  # (sequence_count, event_count, inferred_count)
        first_events = np.arange(sequence_count)[:, None] * trial_count + np.minimum(first_trials, trial_count - 1)

        has_feedback = design.labels >= 0
        first_feedback = design.find_first_presentations(np.where(has_feedback, item_stimuli, -1), stimulus_count)
        exemplar_counts = np.array([trials.searchsorted(design.event_times) for trials in np.sort(first_feedback)])
        mean_frequencies = design.sum_earlier_trials(1.0 * has_feedback) / np.maximum(exemplar_counts, 1)

        classification_design = design.with_trials(design.orders, 0)
        pairwise_design = Design(design.items, inferred, np.arange(len(inferred)))
        event_items = design.orders[:, design.first_trial :]

        def sum_inferred(values: Values) -> Array:
            weights = self._compute_gcm_probabilities(classification_design, values)[:, first_events]
            sums = np.empty((len(weights), *is_stored.shape[:2], design.category_count))
            for index in range(len(sums)):
                sensitivity, attention = values["sensitivity"][[index]], values["attention"][[index]]
                similarities = compare_with_exemplars(pairwise_design, self.geometry, sensitivity, attention)[0]
                sums[index] = similarities[event_items] * is_stored @ weights[index]
            sums *= (values["strength"][:, None, None] * mean_frequencies)[..., None]
            return sums.reshape(len(sums), design.event_count, design.category_count)

        return sum_inferred

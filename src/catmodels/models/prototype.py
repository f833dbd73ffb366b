"""Prototype models: a category is represented by one central point."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from catmodels.design import Design
from catmodels.exceptions import InputError
from catmodels.memory_kernels import (
    KernelFactory,
    KernelParameters,
    create_prototype_kernel,
    create_static_kernel,
    predict_with_kernel,
)
from catmodels.models.attention import (
    create_similarity_reparameterization,
    get_fixed_weights,
    share_attention_by_feature,
)
from catmodels.models.base import AnalyticLikelihood
from catmodels.models.guessing_model import GuessingModel
from catmodels.models.predictor import AttentionScales, ParameterResolution, Predictor, Reporting, SearchHints
from catmodels.models.reparameterization import Reparameterization
from catmodels.models.similarity_likelihood import GCM_LAYOUT, create_similarity_likelihood
from catmodels.models.similarity_model import (
    ContextModel,
    declare_attention,
    declare_gamma,
    declare_sensitivity,
    estimate_similarity_nanoseconds,
    resolve_sensitivity_shape,
)
from catmodels.parameters import SHARES, Setting, Values, parameter
from catmodels.population import Population
from catmodels.similarity import compare_with_exemplars, sensitivity_range
from catmodels.trial_sequences import TrialSequences
from catmodels.validation import Array, check_array_size, validate_points

TIE_TOLERANCE = 1e-12  # on the distances to two prototypes, relative to the dimension's range


def has_static_memory(design: Design) -> bool:
    """Return whether every event is predicted from the same exemplars."""
    return design.withheld is None and not isinstance(design, TrialSequences)


def compute_prototypes(design: Design, given: ArrayLike | None = None, histories: Any = None) -> tuple[Array, Array]:
    """Return the prototypes and their weights, for each sequence or each row of `histories`, and each event.

    A prototype is the `given` point, or else the mean of its category's exemplars in memory. Its weight is the mean
    number of exemplars in a category, or 0 if its own category has none.

    Returns
    -------
    prototypes : ndarray of shape (sequence_count, event_count, category_count, dimension_count)
        The second axis has length 1 for a static memory.
    weights : ndarray of shape (sequence_count, event_count, category_count)
    """
    totals = _sum_category_members(design, design.history if histories is None else histories)
    counts = totals[..., -1]
    weights = (counts > 0) * counts.mean(axis=2, keepdims=True)
    if given is None:
        return totals[..., :-1] / np.where(counts > 0, counts, 1)[..., None], weights
    points = validate_points("prototypes", given)
    expected_shape = (design.category_count, design.dimension_count)
    if points.shape != expected_shape:
        raise InputError(f"prototypes must have shape {expected_shape}, not {points.shape}.")
    return np.broadcast_to(points, (*weights.shape, design.dimension_count)), weights


def _sum_category_members(design: Design, histories: Any) -> Array:
    """Return the sums of each category's coordinates in memory, with its exemplar count as a last column."""
    categories = np.arange(design.category_count)
    if not has_static_memory(design):
        event_count = histories.size if isinstance(design, TrialSequences) else len(histories) * design.event_count
        size = event_count * design.category_count * (design.dimension_count + 1)
        check_array_size("The prototypes", size, "use fewer trials in one call")
    if isinstance(design, TrialSequences):
        is_member = design.labels[:, None] == categories
        moments = is_member[..., None] * _append_ones(design.items)[:, None]
        return design.with_history(histories).sum_earlier_trials(moments)
    member_frequencies = (design.categories == categories[:, None]) * histories[:, None]
    totals: Array = (member_frequencies @ _append_ones(design.exemplars))[:, None]
    if design.withheld is None:
        return totals
    group_totals = np.zeros((len(histories), len(design.exemplars) + 1, *totals.shape[2:]))
    moments = histories[..., None] * _append_ones(design.exemplars)
    np.add.at(group_totals, (slice(None), design.exemplar_groups, design.categories), moments)
    return totals - group_totals[:, design.withheld]


def _append_ones(points: Array) -> Array:
    return np.column_stack([points, np.ones(len(points))])


def _get_probes_by_sequence(design: Design, histories: Any = None) -> Array:
    """Return the probes with shape (sequence_count, event_count, 1, dimension_count)."""
    if isinstance(design, TrialSequences):
        orders = design.orders if histories is None else histories
        return design.items[orders[:, design.first_trial :], None]
    return design.probes[None, :, None]


@dataclass(frozen=True, kw_only=True)
class Prototype(ContextModel):
    """The multiplicative prototype model: the GCM with one exemplar, the prototype, for each category.

    A prototype is the mean of its category's exemplars in memory. With d_J as the distance to it, and n as the mean
    number of exemplars in a category::

        S_J = n exp(-c d_J^p)      P(J) is proportional to b_J (S_J + background)^gamma

    The factor n is this project's extension. It lets `background` give a learning curve as in the GCM, and cancels at a
    background of 0. Gamma is fixed at 1 by default, because it then cannot be distinguished from the sensitivity.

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
    gamma : float or Free, optional
        The response-scaling exponent. Fixed at 1 by default; if freed, it is searched from 0.01 to 20.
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
    prototypes : array_like of shape (category_count, dimension_count), optional
        Points to use in place of the categories' means.

    References
    ----------
    Nosofsky, R. M. (1987). Attention and learning processes in the identification and categorization of integral
    stimuli. Journal of Experimental Psychology: Learning, Memory, and Cognition, 13, 87-109.

    Examples
    --------
    >>> model = Prototype(sensitivity=1, attention=[1])
    >>> model.predict([[2]], exemplars=[[0], [2], [3]], categories=[0, 0, 1]).probabilities
    array([[0.5, 0.5]])
    """

    source = "the multiplicative prototype model (Nosofsky, 1987)"

    sensitivity: Setting = declare_sensitivity(per="category")
    gamma: Setting = declare_gamma(default=1)
    attention: Setting = declare_attention()
    sensitivity_by_category: bool = False
    prototypes: ArrayLike | None = None

    @property
    def depends_on_axes(self) -> bool:
        return not self._is_isotropic

    def on(self, design: Design) -> Predictor:
        geometry = self.geometry
        prototype_design = self._create_prototype_design(design)
        get_kernel = cache(partial(self._create_kernel, design, None))
        nanoseconds = estimate_similarity_nanoseconds(design.category_count, design.dimension_count)

        def run(values: Values) -> Population:
            sensitivity, attention = values["sensitivity"], values["attention"]
            gamma, bias, background = values["gamma"], values["bias"], values["background"]
            if has_static_memory(design):
                probabilities = compare_with_exemplars(
                    prototype_design, geometry, sensitivity, attention, gamma, bias, background=background
                )
            else:
                batch = KernelParameters(sensitivity, gamma, background, None, None, attention, bias)
                out = np.empty((len(gamma), design.event_count, design.category_count))
                probabilities = predict_with_kernel(
                    get_kernel(), geometry, batch, out, len(design.history), nanoseconds
                )
            return Population.alike(probabilities[:, None])

        fixed_weights = get_fixed_weights(self.attention)
        predictor = Predictor(
            self,
            design,
            run,
            ranges=lambda: {"sensitivity": sensitivity_range(prototype_design, geometry, fixed_weights)},
            resolution=resolve_sensitivity_shape(self.sensitivity, self.sensitivity_by_category),
            search=SearchHints(event_nanoseconds=nanoseconds),
            reporting=Reporting(self._create_attention_scales(design)),
        )
        return share_attention_by_feature(predictor)

    def create_reparameterization(self, predictor: Predictor) -> Reparameterization:
        return create_similarity_reparameterization(predictor)

    def create_analytic_likelihood(self, predictor: Predictor) -> AnalyticLikelihood | None:
        create_kernel = partial(self._create_kernel, predictor.design)
        return create_similarity_likelihood(predictor, create_kernel, self.geometry, GCM_LAYOUT._replace(decay=0))

    def _create_prototype_design(self, design: Design) -> Design:
        """Return a static design with the prototypes as its exemplars. Any other design is returned as it is."""
        if not has_static_memory(design):
            return design
        prototypes, weights = compute_prototypes(design, self.prototypes)
        return Design(design.probes, prototypes[0, 0], np.arange(design.category_count), weights[0, 0])

    def _create_kernel(self, design: Design, histories: Any) -> KernelFactory:
        prototypes, weights = compute_prototypes(design, self.prototypes, histories)
        if has_static_memory(design):
            return create_static_kernel(self._create_prototype_design(design), prototypes[:, 0], weights[:, 0])
        return create_prototype_kernel(_get_probes_by_sequence(design, histories) - prototypes, weights)


@dataclass(frozen=True, kw_only=True)
class AdditivePrototype(GuessingModel):
    """The additive prototype model (Nosofsky & Johansen, 2000, Equation B1).

    With K categories::

        P(J) = (1 - g) sum_m w_m [the stimulus matches prototype J on dimension m] + g / K

    A stimulus matches the nearest prototype on a dimension, and a tie divides that dimension's weight equally. Until
    every category has an exemplar, all dimensions are tied.

    Parameters
    ----------
    lapse : float or Free, optional
        The proportion of responses that are random (lambda). Fixed at 0 by default, but free in a likelihood fit to
        individuals, from 0 to 0.2. A fit does not free it while `guessing` is free.
    guessing : float or Free, optional
        The probability of guessing (g). Free by default, from 0 to 1.
    attention : float, array_like or Free, optional
        The weight of each dimension (w). Free by default, over weights that sum to 1.
    prototypes : array_like of shape (category_count, dimension_count), optional
        Points to use in place of the categories' means.

    References
    ----------
    Nosofsky, R. M., & Johansen, M. K. (2000). Exemplar-based accounts of "multiple-system" phenomena in perceptual
    categorization. Psychonomic Bulletin & Review, 7, 375-402.

    Examples
    --------
    >>> model = AdditivePrototype(attention=[3, 1], guessing=0.2)
    >>> model.predict([[0, 1]], exemplars=[[0, 0], [1, 1]], categories=[0, 1]).probabilities
    array([[0.7, 0.3]])
    """

    source = "the additive prototype model (Nosofsky & Johansen, 2000, Appendix B)"
    default_start_count = 4

    attention: Setting = parameter("w", "the weight of each dimension", SHARES, per="dimension", relative=True)
    prototypes: ArrayLike | None = None

    def on(self, design: Design) -> Predictor:
        matches = self._compute_matches(design)
        labels = {}
        if design.features is not None:
            labels["attention"] = feature_names = list(dict.fromkeys(design.features))
            matches = np.stack([matches[:, np.equal(design.features, name)].mean(axis=1) for name in feature_names], 1)
        # Guessing acts as one more dimension, on which all categories are tied.
        matches = np.concatenate([matches, np.full_like(matches[:, :1], 1 / design.category_count)], axis=1)

        def run(values: Values) -> Population:
            guessing = values["guessing"]
            weights = np.vstack([values["attention"].T * (1 - guessing), guessing])
            return Population.alike((matches.swapaxes(1, 2) @ weights).T[:, None])

        scales = AttentionScales("", "attention", None, lambda: design.feature_ranges)
        return Predictor(self, design, run, resolution=ParameterResolution(labels), reporting=Reporting(scales))

    def _compute_matches(self, design: Design) -> Array:
        """Return each category's fraction of a match, of shape (category_count, dimension_count, event_count)."""
        prototypes, weights = compute_prototypes(design, self.prototypes)
        axes = (2, 3, 0, 1)  # the events come last, so that each operation runs along them
        distances = np.abs(
            np.subtract(_get_probes_by_sequence(design).transpose(axes), prototypes.transpose(axes), order="C")
        )
        distances *= weights.all(axis=2)  # a tie while a category has no exemplar
        distances = distances.reshape(design.category_count, design.dimension_count, design.event_count)
        is_nearest = distances <= distances.min(axis=0) + TIE_TOLERANCE * design.ranges[:, None]
        tie_counts: Array = is_nearest.sum(axis=0, dtype=np.float32).astype(float)
        return np.asarray(is_nearest * (1 / tie_counts))

"""The GCM in a population whose members attend to different dimensions."""

from dataclasses import dataclass

import numpy as np

from catmodels.design import Design
from catmodels.exceptions import InputError
from catmodels.models.base import ModelCapabilities
from catmodels.models.gcm import GCM
from catmodels.models.optimal import most_accurate
from catmodels.models.predictor import ObserverTypes, ParameterResolution, Predictor, SearchHints
from catmodels.models.similarity_model import ContextModel, ExemplarModel, estimate_similarity_nanoseconds
from catmodels.parameters import PROBABILITY, SHARES, Range, Setting, Values, parameter
from catmodels.population import Population
from catmodels.similarity import sensitivity_range
from catmodels.validation import Array, validate_nonnegative

COMMON_PARAMETERS = ("sensitivity", "gamma", "bias", "background", "decay")  # the same in every subgroup


@dataclass(frozen=True, kw_only=True)
class SubgroupGCM(ContextModel, ExemplarModel):
    """The subgroup GCM of Nosofsky & Johansen (2000): a mixture of GCMs that differ in their attention.

    Each dimension has a subgroup, which gives that dimension the weight `focus` and divides the remainder equally among
    the others. One more subgroup attends optimally: its weights maximize the accuracy on the training items.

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
    focus : float or Free, optional
        A subgroup's weight on its own dimension (w). Free by default, from 0 to 1, or from 0.5 with two dimensions.
    shares : float, array_like or Free, optional
        The proportion of observers in each subgroup (p). Free by default, over weights that sum to 1. In a likelihood
        fit to one participant they are equal unless they are set.
    optimal_group : float or None, default 4.0
        The sensitivity, for coordinates divided by their mean range, of the GCM with gamma = 1 whose accuracy the
        optimal subgroup's attention maximizes. None omits that subgroup.

    References
    ----------
    Nosofsky, R. M., & Johansen, M. K. (2000). Exemplar-based accounts of "multiple-system" phenomena in perceptual
    categorization. Psychonomic Bulletin & Review, 7, 375-402.

    Examples
    --------
    >>> model = SubgroupGCM(sensitivity=5, gamma=1, focus=1, shares=[3, 1], optimal_group=None)
    >>> model.predict([[0, 1]], exemplars=[[0, 0], [1, 1]], categories=[0, 1]).probabilities.round(2)
    array([[0.75, 0.25]])
    """

    source = "the GCM with subgroups that attend differently (Nosofsky & Johansen, 2000)"
    capabilities = ModelCapabilities(
        mixture_weight_parameter="shares", requires_common_units=True, derives_structure_from_labels=True
    )

    focus: Setting = parameter("w", "a subgroup's weight on its own dimension", legal=(0, 1))
    shares: Setting = parameter(
        "p", "the proportion of observers in each subgroup", SHARES, per="subgroup", relative=True
    )
    optimal_group: float | None = 4.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.optimal_group is not None:
            validate_nonnegative("SubgroupGCM optimal_group", self.optimal_group, 0)

    def find_optimal_attention(self, design: Design) -> Array:
        """Return the attention weights of the subgroup that attends optimally.

        Parameters
        ----------
        design : Design
            Its exemplars are the training items.

        Returns
        -------
        ndarray of shape (dimension_count,)
            Weights that sum to 1.

        Raises
        ------
        InputError
            If `optimal_group` is None.
        """
        if self.optimal_group is None:
            raise InputError("optimal_group is None, so no subgroup attends optimally.")
        training = Design(design.exemplars, design.exemplars, design.categories, design.frequencies)
        sensitivity = self.optimal_group / training.ranges.mean() ** self.geometry.p
        observer = GCM(sensitivity=sensitivity, gamma=1, metric=self.metric, gradient=self.gradient)
        return np.array(most_accurate(observer, training, design.categories, design.frequencies).attention)

    def on(self, design: Design) -> Predictor:
        self._check_memory(design)
        dimension_count = design.dimension_count
        if dimension_count < 2:
            raise InputError("exemplars has one dimension, but SubgroupGCM needs two or more.")
        labels = list(design.dimension_names)
        descriptions = [f"attends to {name}" for name in design.dimension_names]
        optimal_attention = np.zeros((0, dimension_count))
        if self.optimal_group is not None:
            labels.append("optimal")
            descriptions.append("attends optimally")
            optimal_attention = self.find_optimal_attention(design)
        subgroup_count = len(labels)

        def run(values: Values) -> Population:
            focus = values["focus"][:, None, None]
            other_weight = (1 - focus) / (dimension_count - 1)
            attention = np.empty((len(focus), subgroup_count, dimension_count))
            attention[:, :dimension_count] = np.where(np.eye(dimension_count), focus, other_weight)
            attention[:, dimension_count:] = optimal_attention
            # Each subgroup of each parameter vector is one row of a larger batch.
            batch = {name: values[name].repeat(subgroup_count, axis=0) for name in COMMON_PARAMETERS}
            batch["attention"] = attention.reshape(-1, dimension_count)
            probabilities = self._compute_gcm_probabilities(design, batch)
            shape = (len(focus), subgroup_count, *probabilities.shape[1:])
            return Population(values["shares"], probabilities.reshape(shape))

        # With two dimensions, 1 - focus describes the same two subgroups in the other order.
        focus_range = Range(0.5, 1, (0.5, 1), "linear") if dimension_count == 2 else PROBABILITY
        return Predictor(
            self,
            design,
            run,
            ranges=lambda: {"sensitivity": sensitivity_range(design, self.geometry), "focus": focus_range},
            resolution=ParameterResolution(labels={"shares": labels}),
            observer_types=ObserverTypes(subgroup_count, descriptions),
            search=SearchHints(event_nanoseconds=estimate_similarity_nanoseconds(len(design.members), dimension_count)),
        )

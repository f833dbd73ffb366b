"""Old-new recognition by summed similarity."""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from catmodels.design import Design
from catmodels.models.attention import (
    create_similarity_reparameterization,
    get_fixed_weights,
    share_attention_by_feature,
)
from catmodels.models.base import AnalyticLikelihood, ModelCapabilities
from catmodels.models.predictor import Predictor, Reporting, SearchHints
from catmodels.models.reparameterization import Reparameterization
from catmodels.models.similarity_likelihood import GCM_LAYOUT, create_similarity_likelihood
from catmodels.models.similarity_model import ExemplarModel, declare_attention, estimate_similarity_nanoseconds
from catmodels.parameters import Range, Setting, Values, parameter
from catmodels.population import Population
from catmodels.similarity import sensitivity_range


@dataclass(frozen=True, kw_only=True)
class Recognition(ExemplarModel):
    """Old-new recognition by summed similarity (Shin & Nosofsky, 1992).

    With the familiarity F as the GCM's similarity, summed over every exemplar that was studied before::

        P(old) = F / (F + criterion)

    The responses are old (0) and new (1), whatever the exemplars' categories. The same rule gives judgments of
    membership in one category, and a lower sensitivity is Nosofsky & Zaki's (1998) account of amnesia.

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
    criterion : float or Free, optional
        The familiarity at which old and new are equally likely (k). Free by default, from 1e-30 to 1e4 times the
        exemplars' total frequency.
    attention : float, array_like or Free, optional
        The weight of each dimension (w). Free by default, over weights that sum to 1. Given weights are not rescaled.

    References
    ----------
    Nosofsky, R. M., & Zaki, S. R. (1998). Dissociations between categorization and recognition in amnesic and normal
    individuals: An exemplar-based interpretation. Psychological Science, 9, 247-255.

    Shin, H. J., & Nosofsky, R. M. (1992). Similarity-scaling studies of dot-pattern classification and recognition.
    Journal of Experimental Psychology: General, 121, 278-304.

    Examples
    --------
    >>> Recognition(sensitivity=50, criterion=0.25, attention=[1]).predict([[0]], [[0], [1]], [0, 0]).probabilities
    array([[0.8, 0.2]])
    """

    source = "old-new recognition by summed similarity (Shin & Nosofsky, 1992)"
    capabilities = ModelCapabilities(response_names=("old", "new"))

    criterion: Setting = parameter(
        "k", "the familiarity at which old and new are equally likely", legal=(1e-300, 1e100)
    )
    attention: Setting = declare_attention()

    def on(self, design: Design) -> Predictor:
        self._check_memory(design)

        def run(values: Values) -> Population:
            sums = self._compare_with_exemplars(design, values)
            evidence = np.empty_like(sums, shape=(*sums.shape[:2], 2))
            evidence[..., 0] = reduce(np.add, np.moveaxis(sums, 2, 0))
            evidence[..., 1] = values["criterion"][:, None]
            evidence /= (evidence[..., 0] + evidence[..., 1])[..., None]
            return Population.alike(evidence[:, None])

        def get_search_ranges() -> dict[str, Range]:
            max_familiarity = design.frequencies.sum()
            criterion_starts = (1e-3 * max_familiarity, max_familiarity)
            return {
                "sensitivity": sensitivity_range(design, self.geometry, get_fixed_weights(self.attention)),
                "criterion": Range(1e-30 * max_familiarity, 1e4 * max_familiarity, criterion_starts),
            }

        nanoseconds = estimate_similarity_nanoseconds(len(design.members), design.dimension_count) + 10
        predictor = Predictor(
            self,
            design,
            run,
            ranges=get_search_ranges,
            search=SearchHints(event_nanoseconds=nanoseconds),
            reporting=Reporting(self._create_attention_scales(design)),
        )
        return share_attention_by_feature(predictor)

    def create_reparameterization(self, predictor: Predictor) -> Reparameterization:
        return create_similarity_reparameterization(predictor)

    def create_analytic_likelihood(self, predictor: Predictor) -> AnalyticLikelihood | None:
        """Return the GCM's likelihood with every exemplar old, and the criterion as the bias of an empty category."""
        layout = GCM_LAYOUT._replace(gamma=1, background=0, bias=(1, "criterion"))
        create_kernel = partial(self._create_kernel, predictor.design, merge_categories=True)
        likelihood = create_similarity_likelihood(predictor, create_kernel, self.geometry, layout, has_criterion=True)
        if likelihood is None or likelihood.is_sequential:
            return likelihood
        # The criterion's range depends on the number of studied trials, which only the sequences of one batch share.
        return likelihood._replace(with_histories=None)

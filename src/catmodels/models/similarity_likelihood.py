"""The analytic likelihood of the models that choose by summed similarity."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from catmodels.memory_kernels import KernelFactory, KernelParameters
from catmodels.models.attention import has_dimension_scales
from catmodels.models.base import AnalyticLikelihood
from catmodels.models.predictor import Predictor
from catmodels.parameters import BoundParameter
from catmodels.similarity import Geometry
from catmodels.trial_sequences import TrialSequences
from catmodels.validation import Array, Indices

GCM_LAYOUT = KernelParameters("sensitivity", "gamma", "background", "decay", "lapse", "attention", "bias")


def create_similarity_likelihood(
    predictor: Predictor,
    create_kernel: Callable[[Any], KernelFactory],
    geometry: Geometry,
    layout: KernelParameters,
    has_criterion: bool = False,
) -> AnalyticLikelihood | None:
    """Return the likelihood of `predictor`, or None if the kernel does not cover its parameters.

    The kernel has one sensitivity and a weight for each dimension, and `layout` must name every free parameter.

    Parameters
    ----------
    create_kernel : callable
        Returns the kernel for the data sets' histories or, given None, for the design's own. It is called on first use.
    layout : KernelParameters
        Each entry is a parameter's name, a fixed number, or a tuple of those.
    has_criterion : bool, default False
        Whether the last bias is the evidence for a response that has no exemplars.
    """
    entries = [part for entry in layout for part in (entry if isinstance(entry, tuple) else [entry])]
    if not has_dimension_scales(predictor) or any(bound.name not in entries for bound in predictor.free_parameters):
        return None

    def create_likelihood(histories: Any) -> AnalyticLikelihood:
        get_kernel = cache(lambda: create_kernel(histories))

        def create_evaluator(parameters: Sequence[BoundParameter], counts: Array) -> Any:
            return get_kernel()((*geometry, *_pack_parameters(entries, parameters), has_criterion), counts)

        return AnalyticLikelihood(create_evaluator, create_likelihood, isinstance(predictor.design, TrialSequences))

    return create_likelihood(None)


def _pack_parameters(entries: Sequence[str | float], parameters: Sequence[BoundParameter]) -> tuple[Array, Indices]:
    """Return the kernel's parameter vector with 0 for each free entry, and the indices of the free entries."""
    by_name = {bound.name: bound for bound in parameters}
    vector: list[float] = []
    indices = {}
    for entry in entries:
        if isinstance(entry, str):
            bound = by_name[entry]
            indices[entry] = range(len(vector), len(vector) + len(bound.columns))
            vector.extend([0.0] * len(bound.columns) if bound.is_free else bound.get_value().ravel())
        else:
            vector.append(entry)
    free_indices = [index for bound in parameters if bound.is_free for index in indices[bound.name]]
    return np.array(vector, float), np.array(free_indices, np.intp)

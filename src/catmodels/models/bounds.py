"""What the decision bounds share. A noisy percept is classified by the side of a boundary on which it falls.

These models describe the responses alone, so they need no exemplars. They have two categories.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from catmodels._core import kernels
from catmodels.models.base import AnalyticLikelihood, ChoiceModel, ModelCapabilities
from catmodels.parameters import BoundParameter, Setting, parameter
from catmodels.population import Population
from catmodels.validation import Array

NOT_SEARCHED = -1  # the kernel's index for a parameter that is fixed


def declare_boundary_noise(per: str | None = None) -> Any:
    return parameter("sigma", "the standard deviation of the noise at the boundary", per=per, is_noise=True)


@dataclass(frozen=True, kw_only=True)
class DecisionBound(ChoiceModel):
    """The base class of the decision bounds."""

    capabilities = ModelCapabilities(training_data="none", max_category_count=2)

    noise: Setting = declare_boundary_noise()

    @property
    def _probit_start_count(self) -> int:
        """The starts for a probit regression. It has one optimum, but with a lapse rate it can have several."""
        return 16 if self.lapse else 2


def compute_probit_population(distances: Array, noise: Array, category: Array | None = None) -> Population:
    """Return the population that responds `category`, by default 0, if the percept falls above every boundary.

    `distances` has shape (boundary_count, batch_size, probe_count), and is positive above a boundary. This function
    overwrites it.
    """
    with np.errstate(over="ignore"):
        distances /= np.maximum(noise, 1e-300)
    z_scores = np.ascontiguousarray(distances.reshape(len(distances), -1))
    is_second_category = None if category is None else (category > 0.5).repeat(distances.shape[2]).view(np.uint8)
    out = np.empty((2, z_scores.shape[1]))
    kernels.compute_probit_choices(z_scores, is_second_category, out)
    return Population.alike(out.reshape(2, *distances.shape[1:]).transpose(1, 2, 0)[:, None])


def create_probit_likelihood(terms: Mapping[str, Array]) -> AnalyticLikelihood:
    """Return the likelihood of a bound whose z scores are linear in the searched quantities.

    By searched parameter, `terms` has its coefficients in z, of shape (probe_count, boundary_count, entry_count,
    alternative_count), where the alternatives are those of the parameter `dimension`.
    """
    column_shape = np.broadcast_shapes(*(term[:, :, :1].shape for term in terms.values()))

    def create_evaluator(parameters: Sequence[BoundParameter], counts: Array) -> Any:
        columns: list[Array] = []
        # The parameters in which z is not linear, each as its index among the searched quantities and its fixed value.
        nonlinear = {
            "dimension": (NOT_SEARCHED, 0.0),
            "corner": (NOT_SEARCHED, 1.0),
            "category": (NOT_SEARCHED, 0.0),
            "lapse": (NOT_SEARCHED, 0.0),
        }
        for bound in parameters:
            if bound.name in nonlinear:
                nonlinear[bound.name] = (
                    (len(columns), 0.0) if bound.is_free else (NOT_SEARCHED, float(bound.get_value()))
                )
            if bound.is_free:
                for index in range(len(bound.columns)):
                    coefficients = terms[bound.name][:, :, [index]] if bound.name in terms else 0.0
                    columns.append(np.broadcast_to(coefficients, column_shape))
        table = np.ascontiguousarray(np.concatenate(columns, axis=2).transpose(1, 2, 3, 0))
        *choices, lapse = nonlinear.values()
        return kernels.ProbitLikelihood(table, np.array(choices, np.intp), *lapse, counts)

    return AnalyticLikelihood(create_evaluator)

"""Decision bounds that are parallel to the axes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from catmodels.design import Design
from catmodels.exceptions import InputError
from catmodels.models.base import AnalyticLikelihood, NestedModel
from catmodels.models.bounds import (
    DecisionBound,
    compute_probit_population,
    create_probit_likelihood,
    declare_boundary_noise,
)
from catmodels.models.predictor import DerivedParameter, ParameterResolution, Predictor, Reporting, SearchHints
from catmodels.models.reparameterization import DecodedReparameterization, Reparameterization
from catmodels.parameters import UNBOUNDED, BoundParameter, Range, Setting, Values, create_choice_range, parameter
from catmodels.population import Population
from catmodels.validation import Array, check_choice, check_length, validate_range

MAX_CONJUNCTION_DIMENSIONS = 8  # a fit searches each of the 2^dimension_count corners


def _compute_midpoint(design: Design) -> Array:
    """Return the middle of the stimuli's range on each dimension."""
    low, high = design.extent
    return (low + high) / 2


@dataclass(frozen=True, kw_only=True)
class UnidimensionalBound(DecisionBound):
    """A noisy criterion on one dimension (Ashby & Gott, 1988), for two categories.

    With x as the stimulus's value on `dimension`, and Phi as the standard normal distribution function::

        P(category) = Phi((criterion - x) / noise)

    Parameters
    ----------
    lapse : float or Free, optional
        The proportion of responses that are random (lambda). Fixed at 0 by default, but free in a likelihood fit to
        individuals, from 0 to 0.2.
    noise : float or Free, optional
        The standard deviation of the noise at the boundary (sigma). Free by default, over a range that the stimuli
        determine.
    criterion : float or Free, optional
        The position of the boundary (t). Free by default, over a range that the stimuli determine.
    dimension : int or Free, optional
        The dimension that is tested, numbered from 0. Searched by default, without counting as a free parameter.
    category : int or Free, optional
        The category below the criterion. Searched by default, without counting as a free parameter.

    References
    ----------
    Ashby, F. G., & Gott, R. (1988). Decision rules in the perception and categorization of multidimensional stimuli.
    Journal of Experimental Psychology: Learning, Memory, and Cognition, 14, 33-53.

    Examples
    --------
    >>> from catmodels import Probes
    >>> model = UnidimensionalBound(dimension=1, category=0, criterion=2, noise=1)
    >>> model.on(Probes([[5, 1], [5, 2]])).predict().probabilities[:, 0].round(3)
    array([0.841, 0.5  ])
    """

    source = "a noisy criterion on one dimension (Ashby & Gott, 1988)"

    criterion: Setting = parameter("t", "the position of the boundary", legal=UNBOUNDED)
    dimension: Setting = parameter(
        "", "the dimension that is tested, numbered from 0", is_discrete=True, selects="dimension"
    )
    category: Setting = parameter(
        "", "the category below the criterion", create_choice_range(2), is_discrete=True, selects="category"
    )

    @property
    def _is_probit_search(self) -> bool:
        return self.has_default_bounds("noise", "criterion")

    def on(self, design: Design) -> Predictor:
        def run(values: Values) -> Population:
            distances = values["criterion"][:, None] - design.probes.T[values["dimension"].round().astype(int)]
            return compute_probit_population(distances[None], values["noise"][:, None], values["category"])

        def get_search_ranges() -> dict[str, Range]:
            low, high = design.extent
            widths = design.ranges
            criterion_bounds = (low - 100 * widths).min(), (high + 100 * widths).max()
            return {
                "criterion": Range(*criterion_bounds, (low.min(), high.max()), "linear"),
                "noise": Range(0, 1000 * widths.max(), (widths.min() / 10, widths.max())),
                "dimension": create_choice_range(design.dimension_count),
            }

        starts_per_dimension = self._probit_start_count if self._is_probit_search else 16
        hints = SearchHints(start_count=starts_per_dimension * design.dimension_count)
        return Predictor(self, design, run, ranges=get_search_ranges, search=hints)

    def create_reparameterization(self, predictor: Predictor) -> Reparameterization:
        """Search a probit's slope and intercept on the scaled dimension, so that each choice has a single optimum."""
        if not self._is_probit_search:
            return Reparameterization(predictor)
        midpoint, widths = _compute_midpoint(predictor.design), predictor.design.ranges

        def decode_values(searched: Values) -> dict[str, Array]:
            dimension = searched["dimension"].round().astype(int)
            noise = widths[dimension] / searched["noise"]
            return {"noise": noise, "criterion": midpoint[dimension] + searched["criterion"] * noise}

        ranges = {"noise": Range(1e-6, 1e6, (3, 20)), "criterion": Range(-1e6, 1e6, (-1, 1), "linear")}
        return DecodedReparameterization(predictor, ranges, decode_values, inverted={"noise"})

    def create_analytic_likelihood(self, predictor: Predictor) -> AnalyticLikelihood | None:
        if not self._is_probit_search:
            return None
        design = predictor.design
        distances = (_compute_midpoint(design) - design.probes) / design.ranges
        return create_probit_likelihood({"noise": distances[:, None, None], "criterion": np.ones((1, 1, 1, 1))})


@dataclass(frozen=True, kw_only=True)
class ConjunctiveBound(DecisionBound):
    """A noisy criterion on every dimension (Ashby & Gott, 1988), for two categories.

    One category occupies a corner of the stimulus space. With Phi as the standard normal distribution function, and
    sign_m as 1 if the corner lies above the criterion on dimension m and otherwise -1::

        P(category) = prod_m Phi(sign_m (x_m - criteria_m) / SD_m)

    By default a fitted noise is one parameter, and SD_m is `noise` times the dimension's entry in `noise_scales`, so
    that the fit does not depend on the units. A noise that is given is the SD on every dimension.

    Parameters
    ----------
    lapse : float or Free, optional
        The proportion of responses that are random (lambda). Fixed at 0 by default, but free in a likelihood fit to
        individuals, from 0 to 0.2.
    noise : float, array_like or Free, optional
        The standard deviation of the noise at the boundary (sigma). Free by default, over a range that the stimuli
        determine.
    criteria : float, array_like or Free, optional
        The criterion on each dimension (t). Free by default, over a range that the stimuli determine.
    corner : int or Free, optional
        The side of each criterion on which the corner lies. Searched by default, without counting as a free parameter.
        It has one binary digit for each dimension, the first dimension's being the most significant, with 1 for values
        above the criterion.
    category : int or Free, optional
        The category inside the corner. Searched by default, without counting as a free parameter.
    noise_by_dimension : bool, optional
        If True, each dimension's SD is a parameter. If False, one SD applies to every dimension, in common units. By
        default a free noise is multiplied by `noise_scales`.
    noise_scales : "range" or array_like of shape (dimension_count,), optional
        Each dimension's SD in units of a scalar `noise`. "range" is the dimension's range over the mean range, and is
        the default if `noise` is free and `noise_by_dimension` is unset.

    References
    ----------
    Ashby, F. G., & Gott, R. (1988). Decision rules in the perception and categorization of multidimensional stimuli.
    Journal of Experimental Psychology: Learning, Memory, and Cognition, 14, 33-53.

    Examples
    --------
    >>> from catmodels import Probes
    >>> model = ConjunctiveBound(criteria=[0, 0], noise=1, corner=0b11, category=0)
    >>> model.on(Probes([[0, 0], [9, 0]])).predict().probabilities[:, 0]
    array([0.25, 0.5 ])
    """

    source = "a noisy criterion on every dimension (Ashby & Gott, 1988)"

    noise: Setting = declare_boundary_noise(per="dimension")
    criteria: Setting = parameter("t", "the criterion on each dimension", per="dimension", legal=UNBOUNDED)
    corner: Setting = parameter("", "the side of each criterion on which the corner lies", is_discrete=True)
    category: Setting = parameter(
        "", "the category inside the corner", create_choice_range(2), is_discrete=True, selects="category"
    )
    noise_by_dimension: bool | None = None
    noise_scales: ArrayLike | Literal["range"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.noise_scales, str):
            check_choice("noise_scales", self.noise_scales, "range")
        elif self.noise_scales is None and self.noise_by_dimension is None and self.is_free("noise"):
            object.__setattr__(self, "noise_scales", "range")

    @property
    def _has_noise_vector(self) -> bool:
        return isinstance(self.noise, tuple) or bool(self.noise_by_dimension and self.is_free("noise"))

    @property
    def _is_probit_search(self) -> bool:
        return self.has_default_bounds("noise", "criteria")

    def list_nested_models(self, design: Design) -> list[NestedModel]:
        if not self.has_default_bounds("noise", "criteria", "corner", "category"):
            return []

        def embed_unidimensional(values: Values) -> Values:
            """Return probit slopes and intercepts. Each unused criterion lies 10 SDs or more above every stimulus."""
            is_tested = np.arange(design.dimension_count) == values["dimension"].round()[:, None]
            lengths = self._get_noise_units(design) * self._get_noise_scales(design)
            slope = lengths[is_tested.argmax(axis=1)] / values["noise"]
            intercepts = (values["criterion"][:, None] - _compute_midpoint(design)) / values["noise"][:, None]
            return {
                **values,
                "noise": slope[:, None] if self._has_noise_vector else slope,
                "criteria": np.where(is_tested, intercepts, 10 + slope[:, None] / 2),
                "corner": np.zeros(len(is_tested)),
            }

        return [NestedModel(UnidimensionalBound(lapse=self.lapse), embed_unidimensional)]

    def on(self, design: Design) -> Predictor:
        if design.dimension_count > MAX_CONJUNCTION_DIMENSIONS:
            raise InputError(
                f"probes has {design.dimension_count} dimensions, "
                f"but ConjunctiveBound has a limit of {MAX_CONJUNCTION_DIMENSIONS}."
            )
        bit_positions = np.arange(design.dimension_count)[::-1, None]
        scales = self._get_noise_scales(design)

        def run(values: Values) -> Population:
            signs = 2.0 * (values["corner"].round().astype(int) >> bit_positions & 1) - 1
            distances = np.subtract(design.probes.T[:, None], values["criteria"].T[..., None], order="C")
            distances *= (signs / scales[:, None])[..., None]
            return compute_probit_population(distances, values["noise"].T[..., None], values["category"])

        resolution = ParameterResolution(labels={} if self._has_noise_vector else {"noise": None})
        reporting = Reporting()
        if self.noise_scales is not None and not self._has_noise_vector:
            resolution = resolution._replace(options={"noise_scales": scales.tolist()})
            reporting = Reporting(derived=[self._create_dimension_noise(design, scales)])
        corner_count = 2**design.dimension_count if self.has_default_bounds("corner") else 2
        return Predictor(
            self,
            design,
            run,
            ranges=lambda: self._get_search_ranges(design),
            resolution=resolution,
            search=SearchHints(start_count=32 * corner_count, event_nanoseconds=5 * design.dimension_count),
            reporting=reporting,
        )

    def create_reparameterization(self, predictor: Predictor) -> Reparameterization:
        """Search a probit's slope and intercept on each dimension, so that an unused criterion moves away quickly."""
        if not self._is_probit_search:
            return Reparameterization(predictor)
        design = predictor.design
        midpoint = _compute_midpoint(design)
        units, scales = self._get_noise_units(design), self._get_noise_scales(design)
        limit = 1e6 * (units * scales / design.ranges).max()

        def decode_values(searched: Values) -> dict[str, Array]:
            noise = units / searched["noise"]
            criteria = midpoint + searched["criteria"] * noise.reshape(len(noise), -1) * scales
            return {"noise": noise, "criteria": criteria}

        ranges = {"noise": Range(1e-6, limit, (3, 20)), "criteria": Range(-limit, limit, (-1.5, 1.5), "linear")}
        return DecodedReparameterization(predictor, ranges, decode_values, inverted={"noise"})

    def create_analytic_likelihood(self, predictor: Predictor) -> AnalyticLikelihood | None:
        if not self._is_probit_search:
            return None
        design = predictor.design
        lengths = self._get_noise_units(design) * self._get_noise_scales(design)
        coordinates = ((design.probes - _compute_midpoint(design)) / lengths)[..., None, None]
        identity = np.eye(design.dimension_count)[None, ..., None]
        slope_terms = coordinates * identity if self._has_noise_vector else coordinates
        return create_probit_likelihood({"noise": slope_terms, "criteria": -identity})

    def _get_noise_scales(self, design: Design) -> Array:
        """Return each dimension's SD in units of `noise`."""
        if self.noise_scales is None or self._has_noise_vector:
            return np.ones(design.dimension_count)
        if isinstance(self.noise_scales, str):
            return np.asarray(design.ranges / design.ranges.mean())
        scales = validate_range("noise_scales", self.noise_scales, 1e-100, 1e100, 1)
        check_length("noise_scales", len(scales), design.dimension_count, "dimension")
        return scales

    def _get_noise_units(self, design: Design) -> Array:
        """Return the length in whose units the noise is searched: one number, or one for each dimension."""
        lengths = design.ranges / self._get_noise_scales(design)
        return lengths if self._has_noise_vector else np.asarray(lengths.max())

    def _get_search_ranges(self, design: Design) -> dict[str, Range]:
        low, high = design.extent
        widths, units = design.ranges, self._get_noise_units(design)
        shortest = widths if self._has_noise_vector else (widths / self._get_noise_scales(design)).min()
        return {
            "criteria": Range(low - 100 * widths, high + 100 * widths, (low, high), "linear"),
            "noise": Range(0, 1000 * units, (shortest / 10, units)),
            "corner": create_choice_range(2**design.dimension_count),
        }

    def _create_dimension_noise(self, design: Design, scales: Array) -> DerivedParameter:
        """Return each dimension's SD as a quantity that tables report beside the single `noise`."""
        dimension_noise = BoundParameter(
            "dimension_noise",
            self.get_declarations()["noise"],
            design.dimension_names,
            search_range=Range(0, 1000 * design.ranges, (design.ranges / 10, design.ranges)),
            column_prefix="noise",
        )
        return DerivedParameter(dimension_noise, "noise", lambda noise: noise[:, None] * scales)

"""Decision bounds that are linear or quadratic in the dimensions."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Literal

import numpy as np

from catmodels.design import Design
from catmodels.exceptions import InputError
from catmodels.models.base import AnalyticLikelihood, Model, NestedModel
from catmodels.models.bounds import DecisionBound, compute_probit_population, create_probit_likelihood
from catmodels.models.criterion_bounds import UnidimensionalBound
from catmodels.models.predictor import ParameterResolution, Predictor, SearchHints
from catmodels.models.reparameterization import DecodedReparameterization, Reparameterization
from catmodels.parameters import UNBOUNDED, Free, Range, Setting, Values, parameter
from catmodels.population import Population
from catmodels.validation import Array

MAX_TERM_COUNT = 1000
RANK_TOLERANCE = 1e-12  # on the eigenvalues of the terms' correlation matrix


def compute_whitening(term_values: Array) -> tuple[Array, Array]:
    """Return the terms' means, and a matrix of shape (rank, term_count) that makes them uncorrelated with SD 1.

    `term_values` has shape (term_count, probe_count). A term that is constant, or a linear function of others, adds no
    row, and so no free parameter.
    """
    scales = np.where(np.ptp(term_values, axis=1) > 0, term_values.std(axis=1), np.inf)
    standardized: Array = term_values / scales[:, None]
    covariance: Array = np.cov(standardized, bias=True).reshape(len(term_values), -1)
    axes, variances, _ = np.linalg.svd(covariance)
    rank = max(int((variances > RANK_TOLERANCE).sum()), 1)
    deviations: Array = np.sqrt(np.maximum(variances[:rank], RANK_TOLERANCE))
    return term_values.mean(axis=1), (axes[:, :rank] / deviations).T / scales


def _unwhiten_coefficients(whitened: Array, whitening: Array) -> tuple[Array, Array]:
    """Return a batch of coefficients of the terms, and their lengths."""
    coefficients = whitened @ whitening
    coefficients[:, 0] += 1e-100 * ~coefficients.any(axis=1)  # a zero vector cannot be normalized
    return coefficients, np.linalg.norm(coefficients, axis=1)


@dataclass(frozen=True, kw_only=True)
class LinearBound(DecisionBound):
    """The general linear classifier (Maddox & Ashby, 1993), for two categories.

    With Phi as the standard normal distribution function::

        P(category 0) = Phi(-(coefficients . x + offset) / noise)

    Parameters
    ----------
    lapse : float or Free, optional
        The proportion of responses that are random (lambda). Fixed at 0 by default, but free in a likelihood fit to
        individuals, from 0 to 0.2.
    noise : float or Free, optional
        The standard deviation of the noise at the boundary (sigma). Free by default, over a range that the stimuli
        determine.
    coefficients : float, array_like or Free, optional
        The coefficients of the discriminant function (b). Free by default, over all directions, with unit length.
    offset : float or Free, optional
        The constant term of the discriminant function (b0). Free by default, over a range that the stimuli determine.

    References
    ----------
    Maddox, W. T., & Ashby, F. G. (1993). Comparing decision bound and exemplar models of categorization. Perception &
    Psychophysics, 53, 49-70.

    Examples
    --------
    >>> from catmodels import Probes
    >>> model = LinearBound(coefficients=[0.6, -0.8], offset=0, noise=1)
    >>> model.on(Probes([[4, 3], [0, 1]])).predict().probabilities[:, 0].round(3)
    array([0.5  , 0.788])
    """

    source = "the general linear classifier (Maddox & Ashby, 1993)"

    coefficients: Setting = parameter("b", "the coefficients of the discriminant function", per="term", legal=UNBOUNDED)
    offset: Setting = parameter("b0", "the constant term of the discriminant function", legal=UNBOUNDED)

    @property
    def depends_on_axes(self) -> bool:
        return False

    def get_slope_and_intercept(self) -> tuple[float, float]:
        """Return a linear boundary in two dimensions as the line y = slope * x + intercept.

        Returns
        -------
        slope : float
            The change in the second dimension for one unit of the first.
        intercept : float
            The second dimension's value where the first is 0.

        Raises
        ------
        InputError
            Unless the model has values for `offset` and for exactly two `coefficients`, of which the second is not 0.
        """
        coefficients, offset = self.coefficients, self.offset
        if not (isinstance(coefficients, tuple) and len(coefficients) == 2 and isinstance(offset, float)):
            raise InputError(
                f"A line needs two coefficients and an offset, but coefficients is {coefficients} and offset {offset}."
            )
        if not coefficients[1]:
            raise InputError(f"coefficients is {coefficients}, so the boundary is vertical and has no slope.")
        return -coefficients[0] / coefficients[1], -offset / coefficients[1]

    def canonicalize_values(self, values: dict[str, Array]) -> dict[str, Array]:
        if not self._has_unit_length:
            return values
        lengths = np.linalg.norm(values["coefficients"], axis=1, keepdims=True)
        return {**values, "coefficients": values["coefficients"] / lengths}

    @property
    def _has_unit_length(self) -> bool:
        """Whether the coefficients are a free direction. If they have bounds, a fixed noise or offset scales them."""
        is_scale_fixed = any(isinstance(setting, float) and setting != 0 for setting in (self.noise, self.offset))
        return self.has_default_bounds("coefficients") or (self.is_free("coefficients") and not is_scale_fixed)

    @property
    def _needs_nested_start(self) -> bool:
        """Without a lapse rate there is one optimum, so the fit of a nested model cannot be better."""
        return bool(self.lapse) and self.has_default_bounds("coefficients", "offset", "noise")

    def list_nested_models(self, design: Design) -> list[NestedModel]:
        def embed_unidimensional(values: Values) -> Values:
            signs = 1 - 2 * values["category"].round()
            coefficients = np.eye(design.dimension_count)[values["dimension"].round().astype(int)] * signs[:, None]
            linear_values = {**values, "coefficients": coefficients, "offset": -signs * values["criterion"]}
            return self._embed_linear(design, linear_values)

        if not self._needs_nested_start:
            return self._list_unconstrained_models(design)
        return [
            NestedModel(UnidimensionalBound(lapse=self.lapse), embed_unidimensional),
            *self._list_lapseless_models(),
        ]

    def _list_unconstrained_models(self, design: Design) -> list[NestedModel]:
        """Return the model without the constraints on its boundary, whose optimum is the best start under them."""
        if not self._has_unit_length or self.has_default_bounds("coefficients", "offset"):
            return []
        unwhitening = np.linalg.pinv(self._compute_direction_basis(design))

        def embed_unconstrained(values: Values) -> Values:
            direction = values["coefficients"] @ unwhitening
            return {**values, "coefficients": direction / np.linalg.norm(direction, axis=1, keepdims=True)}

        return [NestedModel(replace(self, coefficients=None, offset=None), embed_unconstrained)]

    def on(self, design: Design) -> Predictor:
        dimension_count = design.dimension_count
        if dimension_count > MAX_TERM_COUNT or len(terms := self._list_terms(dimension_count)) > MAX_TERM_COUNT:
            raise InputError(
                f"probes has {dimension_count} dimensions, "
                f"for which {type(self).__name__} exceeds its limit of {MAX_TERM_COUNT} terms."
            )
        term_values = self._compute_term_values(design)

        def run(values: Values) -> Population:
            discriminant = values["coefficients"] @ term_values + values["offset"][:, None]
            mean, deviation = self._compute_moments(design, values, discriminant)
            return compute_probit_population(-mean[None], deviation)

        term_names = ["*".join(design.dimension_names[dimension] for dimension in term) for term in terms]
        return Predictor(
            self,
            design,
            run,
            ranges=lambda: self._get_search_ranges(design, term_values),
            resolution=ParameterResolution(labels={"coefficients": term_names}),
            search=SearchHints(start_count=self._probit_start_count if self._is_probit_search(design) else 16),
        )

    def create_reparameterization(self, predictor: Predictor) -> Reparameterization:
        """Search a probit regression on whitened terms, which has one optimum whatever the units."""
        if not (self._has_unit_length and predictor.design.event_count):
            return Reparameterization(predictor)
        if not self._is_probit_search(predictor.design):
            return self._create_direction_search(predictor)
        mean, whitening = compute_whitening(self._compute_term_values(predictor.design))
        has_free_noise = self.has_default_bounds("noise")  # then the coefficients' length is 1 / noise

        def decode_values(searched: Values) -> dict[str, Array]:
            coefficients, length = _unwhiten_coefficients(searched["coefficients"], whitening)
            normalized = {
                "coefficients": coefficients / length[:, None],
                "offset": (searched["offset"] - coefficients @ mean) / length,
            }
            return {**normalized, "noise": 1 / length} if has_free_noise else normalized

        replacements: dict[str, Array | Range] = {
            "coefficients": Range(-1e5, 1e5, (-1, 1.2), "linear" if has_free_noise else "direction"),
            "offset": Range(-1e5, 1e5, (-1, 1), "linear"),
        }
        if has_free_noise:
            replacements["noise"] = np.ones(())
        return DecodedReparameterization(predictor, replacements, decode_values, sizes={"coefficients": len(whitening)})

    def _create_direction_search(self, predictor: Predictor) -> Reparameterization:
        """Search the coefficients' direction, so that the settings of the offset and the noise apply at unit length."""
        low, high = self._get_sign_bounds()
        basis = self._compute_direction_basis(predictor.design)

        def decode_values(searched: Values) -> dict[str, Array]:
            coefficients, length = _unwhiten_coefficients(searched["coefficients"], basis)
            return {"coefficients": coefficients / length[:, None]}

        direction = Range(1e5 * low, 1e5 * high, (low, 1.2 * high), "direction")
        return DecodedReparameterization(
            predictor, {"coefficients": direction}, decode_values, sizes={"coefficients": len(basis)}
        )

    def _get_sign_bounds(self) -> tuple[float, float]:
        """Return the bounds on an entry of a direction. Raise InputError unless they constrain at most its sign."""
        bounds = self.coefficients if isinstance(self.coefficients, Free) else Free()
        low = -1.0 if bounds.low is None else max(bounds.low, -1.0)
        high = 1.0 if bounds.high is None else min(bounds.high, 1.0)
        if (low, high) not in ((-1, 1), (0, 1), (-1, 0)):
            raise InputError(
                f"{type(self).__name__} coefficients has unit length, so its bounds can set only the sign, as 0..1 "
                f"does, but they run from {low:g} to {high:g}; to bound its size, fix noise."
            )
        return low, high

    def _compute_direction_basis(self, design: Design) -> Array:
        """Return the matrix from a searched direction to the coefficients. Bounds on their signs rule out whitening."""
        term_values = self._compute_term_values(design)
        return compute_whitening(term_values)[1] if self._get_sign_bounds() == (-1, 1) else np.eye(len(term_values))

    def create_analytic_likelihood(self, predictor: Predictor) -> AnalyticLikelihood | None:
        if not (self._is_probit_search(predictor.design) and self.has_default_bounds("noise")):
            return None
        term_values = self._compute_term_values(predictor.design)
        mean, whitening = compute_whitening(term_values)
        whitened = (mean - term_values.T) @ whitening.T
        return create_probit_likelihood({"coefficients": whitened[:, None, :, None], "offset": -np.ones((1, 1, 1, 1))})

    def _list_lapseless_models(self) -> list[NestedModel]:
        """Return the probit regression, whose one optimum few starts reach if it nearly separates the responses."""
        return [NestedModel(replace(self, lapse=0))] if self.lapse == Free() else []

    def _is_probit_search(self, design: Design) -> bool:
        return design.event_count > 0 and self.has_default_bounds("coefficients", "offset")

    def _list_terms(self, dimension_count: int) -> list[tuple[int, ...]]:
        """Return the dimensions that each coefficient multiplies."""
        return [(dimension,) for dimension in range(dimension_count)]

    def _compute_term_values(self, design: Design) -> Array:
        """Return the values that the coefficients multiply, of shape (term_count, probe_count)."""
        coordinates = design.probes.T
        if products := [term for term in self._list_terms(design.dimension_count) if len(term) == 2]:
            first, second = np.transpose(products)
            return np.vstack([coordinates[first] * coordinates[second], coordinates])
        return coordinates

    def _compute_moments(self, design: Design, values: Values, discriminant: Array) -> tuple[Array, Array]:
        """Return the mean and SD of the noisy discriminant function, given its value at each probe."""
        return discriminant, values["noise"][:, None]

    def _embed_linear(self, design: Design, values: Values) -> Values:
        """Return the searched values that are equivalent to a `LinearBound` with the parameters `values`."""
        term_values = self._compute_term_values(design)
        mean, whitening = compute_whitening(term_values)
        whitened = whitening @ (term_values - mean[:, None])
        # Regress the nested bound's z scores on the whitened terms. These span them, so the regression is exact.
        z_scores = (values["coefficients"] @ design.probes.T + values["offset"][:, None]) / values["noise"][:, None]
        coefficients = z_scores @ whitened.T / design.event_count
        return {"coefficients": coefficients, "offset": z_scores.mean(axis=1), "lapse": values["lapse"]}

    def _get_search_ranges(self, design: Design, term_values: Array) -> dict[str, Range]:
        max_norm = float(np.linalg.norm(term_values, axis=0).max(initial=0)) or 1.0
        deviation = float(np.linalg.norm(term_values.std(axis=1))) or 1.0
        scale: Literal["direction", "linear"] = "direction" if self._has_unit_length else "linear"
        return {
            "coefficients": Range(-1e6, 1e6, (-1, 1), scale),
            "offset": Range(-1e6 * max_norm, 1e6 * max_norm, (-max_norm, max_norm), "linear"),
            "noise": Range(0, 1e6 * max_norm, (deviation / 3, deviation + max_norm)),
        }


@dataclass(frozen=True, kw_only=True)
class QuadraticBound(LinearBound):
    """The general quadratic classifier (Maddox & Ashby, 1993), for two categories.

    With Phi as the standard normal distribution function::

        h(x) = x'Ax + b . x + offset      P(category 0) = Phi(-m / s)

    Here m and s are the mean and SD of h at the noisy percept, plus criterial `noise`. Without `perceptual_noise`,
    which is the default, this is a probit regression.

    Parameters
    ----------
    lapse : float or Free, optional
        The proportion of responses that are random (lambda). Fixed at 0 by default, but free in a likelihood fit to
        individuals, from 0 to 0.2.
    noise : float or Free, optional
        The standard deviation of the noise at the boundary (sigma). Free by default, over a range that the stimuli
        determine.
    coefficients : float, array_like or Free, optional
        The coefficients of the discriminant function (b). Free by default, over all directions, with unit length. Their
        order is the squares, the products of two dimensions, and then the dimensions.
    offset : float or Free, optional
        The constant term of the discriminant function (b0). Free by default, over a range that the stimuli determine.
    perceptual_noise : float, array_like or Free, optional
        The standard deviation of the percept (sigma_p). Fixed at 0 by default; if freed, it is searched from 0 to 10
        times the stimuli's range.
    noise_by_dimension : bool, default False
        Whether each dimension has its own `perceptual_noise`. A sequence for that parameter has the same effect.

    References
    ----------
    Maddox, W. T., & Ashby, F. G. (1993). Comparing decision bound and exemplar models of categorization. Perception &
    Psychophysics, 53, 49-70.

    Examples
    --------
    >>> from catmodels import Probes
    >>> circle = QuadraticBound(coefficients=[1, 1, 0, 0, 0], offset=-1, noise=0.5)
    >>> circle.on(Probes([[0, 0], [1, 0]])).predict().probabilities[:, 0].round(3)
    array([0.977, 0.5  ])
    """

    source = "the general quadratic classifier (Maddox & Ashby, 1993)"

    perceptual_noise: Setting = parameter(
        "sigma_p", "the standard deviation of the percept", per="dimension", default=0
    )
    noise_by_dimension: bool = False

    @property
    def _has_noise_vector(self) -> bool:
        return self.noise_by_dimension or isinstance(self.perceptual_noise, tuple)

    def list_nested_models(self, design: Design) -> list[NestedModel]:
        if self.perceptual_noise:
            is_nested = self.perceptual_noise == Free() and self.noise != 0
            return [NestedModel(replace(self, perceptual_noise=0))] if is_nested else []
        if not self._needs_nested_start:
            return self._list_unconstrained_models(design)
        return [
            NestedModel(LinearBound(lapse=self.lapse), partial(self._embed_linear, design)),
            *self._list_lapseless_models(),
        ]

    def has_interior_case(self, other: Model) -> bool:
        return other == LinearBound(lapse=self.lapse) and self == type(self)(lapse=self.lapse)

    def on(self, design: Design) -> Predictor:
        predictor = super().on(design)
        if self.perceptual_noise and self._is_probit_search(design):
            predictor = replace(predictor, search=SearchHints(start_count=64))
        return predictor if self._has_noise_vector else predictor.with_labels({"perceptual_noise": None})

    def create_reparameterization(self, predictor: Predictor) -> Reparameterization:
        # Without this override, overriding `on` would discard the inherited method.
        return super().create_reparameterization(predictor)

    def create_analytic_likelihood(self, predictor: Predictor) -> AnalyticLikelihood | None:
        return None if self.perceptual_noise else super().create_analytic_likelihood(predictor)

    def _list_terms(self, dimension_count: int) -> list[tuple[int, ...]]:
        squares = [(dimension, dimension) for dimension in range(dimension_count)]
        return [*squares, *combinations(range(dimension_count), 2), *super()._list_terms(dimension_count)]

    def _get_search_ranges(self, design: Design, term_values: Array) -> dict[str, Range]:
        width = design.ranges if self._has_noise_vector else design.ranges.mean()
        perceptual_noise = Range(0, 10 * width, (width / 30, width / 3))
        return {**super()._get_search_ranges(design, term_values), "perceptual_noise": perceptual_noise}

    def _compute_moments(self, design: Design, values: Values, discriminant: Array) -> tuple[Array, Array]:
        """Return the moments of a quadratic form of a normal percept with the diagonal covariance V.

        The mean is h(x) + tr(AV), and the variance is noise^2 + 2 tr(AVAV) + g'Vg, with g as the gradient of h at x.
        """
        if not values["perceptual_noise"].any():
            return super()._compute_moments(design, values, discriminant)
        batch_size, dimension_count = len(discriminant), design.dimension_count
        variances = values["perceptual_noise"].reshape(batch_size, -1) ** 2
        variances = np.broadcast_to(variances, (batch_size, dimension_count))
        quadratic_coefficients, linear_coefficients = np.split(values["coefficients"], [-dimension_count], axis=1)
        rows, columns = np.transpose(self._list_terms(dimension_count)[:-dimension_count])
        matrix = np.zeros((batch_size, dimension_count, dimension_count))
        matrix[:, rows, columns] = quadratic_coefficients / 2
        matrix += matrix.swapaxes(1, 2).copy()
        gradients = linear_coefficients[:, None] + 2 * design.probes @ matrix
        constant_variance = values["noise"] ** 2 + 2 * np.einsum("bmn,bm,bn->b", matrix**2, variances, variances)
        variance = constant_variance[:, None] + np.einsum("bim,bm->bi", gradients**2, variances)
        return discriminant + np.einsum("bmm,bm->b", matrix, variances)[:, None], np.sqrt(variance)

"""The base classes of the models in which similarity decreases with distance, and the parameters that they share."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from catmodels.design import Design
from catmodels.exceptions import InputError
from catmodels.memory_kernels import KernelFactory, create_sequential_kernel, create_static_kernel
from catmodels.messages import format_option
from catmodels.models.base import ChoiceModel, NestedModel
from catmodels.models.predictor import AttentionScales, ParameterResolution
from catmodels.parameters import SHARES, Free, Range, Setting, Values, parameter
from catmodels.similarity import MAX_ATTENTION, Geometry, Gradient, Metric, compare_with_exemplars
from catmodels.trial_sequences import TrialSequences
from catmodels.validation import Array, check_choice

UNDERFLOW_THRESHOLD = 1e-290  # a summed similarity below this may have lost its relative accuracy


def declare_sensitivity(per: str | None = None) -> Any:
    return parameter("c", "the rate at which similarity decreases with distance", per=per)


def declare_attention(meaning: str = "the weight of each dimension", **options: Any) -> Any:
    return parameter("w", meaning, SHARES, per="dimension", legal=(0, MAX_ATTENTION), **options)


def declare_gamma(
    meaning: str = "the response-scaling exponent", default: float | None = None, trades_off_with: str = "sensitivity"
) -> Any:
    return parameter("gamma", meaning, Range(0.01, 20, (0.05, 20)), default=default, trades_off_with=trades_off_with)


def declare_bias(meaning: str = "the response bias toward each category") -> Any:
    return parameter("b", meaning, SHARES, per="category", default=1, relative=True)


def declare_background() -> Any:
    search = Range(0, 1e4, (0.05, 10), is_low_isolated=True)
    meaning = "a constant added to each category's summed similarity"
    return parameter("beta", meaning, search, legal=(0, 1e100), default=0, free_when="training", sort_key=1)


def resolve_sensitivity_shape(sensitivity: Setting, is_by_category: bool) -> ParameterResolution:
    """Make a sensitivity that is declared per category a scalar, unless the settings ask for a vector."""
    is_vector = is_by_category or isinstance(sensitivity, tuple)
    return ParameterResolution(labels={} if is_vector else {"sensitivity": None})


def estimate_similarity_nanoseconds(point_count: int, dimension_count: int) -> float:
    """Return the approximate time to compare one probe with `point_count` points and to apply a choice rule."""
    return point_count * (1 + 0.2 * dimension_count) + 10


@dataclass(frozen=True, kw_only=True)
class SimilarityModel(ChoiceModel):
    """The base class of a model in which similarity decreases with distance.

    For stimuli x and y, with the attention weights w that a subclass supplies::

        d = (sum_m w_m |x_m - y_m|^r)^(1/r)      s = exp(-c d^p)

    A subclass passes `geometry` to `compare_with_exemplars`, and gives its predictor a search range for `sensitivity`,
    such as that from `sensitivity_range`.

    Parameters
    ----------
    lapse : float or Free, optional
        The proportion of responses that are random (lambda). Fixed at 0 by default, but free in a likelihood fit to
        individuals, from 0 to 0.2.
    sensitivity : float or Free, optional
        The rate at which similarity decreases with distance (c). Free by default, over the range that the predictor
        supplies.
    metric : {"cityblock", "euclidean"} or float, default "cityblock"
        The distance's exponent r: 1, 2, or a number from 1 to 4.
    gradient : {"exponential", "gaussian"}, default "exponential"
        The similarity function's exponent p: 1 or 2.
    """

    sensitivity: Setting = declare_sensitivity()
    metric: Metric = "cityblock"
    gradient: Gradient = "exponential"

    def __post_init__(self) -> None:
        super().__post_init__()
        Geometry.from_names(self.metric, self.gradient)  # validates both

    @property
    def geometry(self) -> Geometry:
        """The exponents r and p."""
        return Geometry.from_names(self.metric, self.gradient)

    def _create_attention_scales(self, design: Design) -> AttentionScales:
        return AttentionScales("sensitivity", "attention", self.geometry, lambda: design.feature_ranges)

    @property
    def _is_isotropic(self) -> bool:
        """Whether the distance is Euclidean, with attention fixed at one weight for all dimensions."""
        attention = getattr(self, "attention", None)
        is_equal = isinstance(attention, float) or (isinstance(attention, tuple) and len(set(attention)) == 1)
        return self.geometry.r == 2 and is_equal


@dataclass(frozen=True, kw_only=True)
class ExemplarModel(SimilarityModel):
    """The base class of a model that stores every trial with feedback.

    After `lag` trials an exemplar has the strength exp(-decay (lag - 1)), or lag^-decay with decay_function="power".
    """

    decay: Setting = parameter(
        "delta",
        "the rate at which an exemplar's memory strength decays",
        Range(0, 10, (0.002, 1)),
        legal=(0, 100),
        default=0,
        sort_key=2,
    )
    decay_function: Literal["exponential", "power"] = "exponential"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("decay_function", self.decay_function, "exponential", "power")

    @property
    def needs_trial_order(self) -> bool:
        return bool(self.decay)

    @property
    def depends_on_axes(self) -> bool:
        return not self._is_isotropic

    def list_nested_models(self, design: Design) -> list[NestedModel]:
        nested = super().list_nested_models(design)
        if isinstance(self.decay, Free) and not self.decay.low:
            nested.append(NestedModel(replace(self, decay=0)))
        return nested

    def _check_memory(self, design: Design) -> None:
        """Raise InputError if exemplars decay but the design has no trial order."""
        if self.decay and not isinstance(design, TrialSequences):
            raise InputError(
                f"{type(self).__name__} decay needs the order of trials: "
                f"one row for each trial, and {format_option('memory', 'sequential')}."
            )

    def _compare_with_exemplars(self, design: Design, values: Values, **options: Any) -> Array:
        """Call `compare_with_exemplars` with the sensitivity, attention and decay in `values`, and with `options`."""
        return compare_with_exemplars(
            design,
            self.geometry,
            values["sensitivity"],
            values["attention"],
            decay=values["decay"],
            is_power_decay=self.decay_function == "power",
            **options,
        )

    def _compute_gcm_probabilities(self, design: Design, values: Values) -> Array:
        """Return the GCM's probabilities, of shape (batch_size, event_count, category_count)."""
        return self._compare_with_exemplars(
            design, values, gamma=values["gamma"], bias=values["bias"], background=values["background"]
        )

    def _create_kernel(self, design: Design, histories: Any = None, merge_categories: bool = False) -> KernelFactory:
        """Return the kernel for the design's memory or, given `histories`, for each data set's own."""
        if isinstance(design, TrialSequences):
            return create_sequential_kernel(design, self.decay_function == "power", histories, merge_categories)
        return create_static_kernel(design, frequencies=histories, merge_categories=merge_categories)


@dataclass(frozen=True, kw_only=True)
class ContextModel(SimilarityModel):
    """The base class of a model in which P(J) is proportional to bias_J * (S_J + background)^gamma."""

    gamma: Setting = declare_gamma()
    bias: Setting = declare_bias()
    background: Setting = declare_background()

    def list_nested_models(self, design: Design) -> list[NestedModel]:
        nested = [NestedModel(replace(self, bias=1))] if isinstance(self.bias, Free) else []
        gamma_bounds = self.gamma if isinstance(self.gamma, Free) else Free()
        if self.is_free("gamma") and (gamma_bounds.low or 0) <= 1 <= (gamma_bounds.high or 1):
            nested.append(NestedModel(replace(self, gamma=1)))
        return [*nested, *super().list_nested_models(design)]

"""Parameter declarations. Validation, searches and reports all read them, and never a parameter's name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from catmodels.exceptions import InputError
from catmodels.validation import Array, check_choice, validate_range


@dataclass(frozen=True)
class Free:
    """A setting that makes a parameter free, so that a fit estimates it.

    Parameters
    ----------
    low, high : float, optional
        Bounds on the estimate. An omitted bound is that of the parameter's default search range.
    """

    low: float | None = None
    high: float | None = None


type Setting = float | Sequence[float] | Array | Free | None
# By parameter name, an array of shape (batch_size,) or, for a vector parameter, (batch_size, entry_count).
type Values = Mapping[str, Array]
# Every fit; one by likelihood; one by likelihood to responses that are not pooled; one that scores trials during
# training; one to response times.
type FitCircumstance = Literal["any", "likelihood", "individual", "training", "response_times"]
type IndexKind = Literal["dimension", "category"]


@dataclass(frozen=True)
class Range:
    """The search range of a free parameter.

    Parameters
    ----------
    low, high : float or ndarray of shape (entry_count,)
        The bounds of the search.
    starts : tuple of two floats or ndarrays
        The interval from which start points are drawn. It should hold the values that real data give.
    scale : {"log", "linear", "simplex", "direction", "choice"}, default "log"
        The coordinate that the optimizer moves. A "log" range may start at 0, and one that reaches below 0 is
        "linear". The entries of a "simplex" sum to 1. A "direction" is a linear vector whose length has no effect. A
        "choice" is an integer index that a search keeps at its start value.
    is_low_isolated : bool, default False
        Whether the loss is discontinuous at `low`. Some searches then start on that bound, since no other reaches it.
    """

    low: float | Array
    high: float | Array
    starts: tuple[float | Array, float | Array]
    scale: Literal["log", "linear", "simplex", "direction", "choice"] = "log"
    is_low_isolated: bool = False

    def __post_init__(self) -> None:
        check_choice("scale", self.scale, "log", "linear", "simplex", "direction", "choice")
        if self.scale == "log" and np.any(np.less(self.low, 0)):
            object.__setattr__(self, "scale", "linear")


UNBOUNDED = (-np.inf, np.inf)
SHARES = Range(0, 1, starts=(0, 1), scale="simplex")
PROBABILITY = Range(0, 1, starts=(0, 1), scale="linear")


def create_choice_range(alternative_count: int) -> Range:
    """Return the range of an index from 0 to `alternative_count` - 1. It is searched, but does not count in k."""
    return Range(-0.49, alternative_count - 0.51, (0, alternative_count - 1), "choice")


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """The declaration of one parameter of a model. `parameter` documents the fields."""

    symbol: str
    meaning: str
    search: Range | None
    legal: tuple[float, float]
    per: str | None
    default: float | None
    derived: bool
    relative: bool
    free_when: FitCircumstance | None
    is_discrete: bool
    trades_off_with: str | None
    is_lapse_rate: bool
    is_noise: bool
    sort_key: int

    @property
    def is_simplex(self) -> bool:
        """Whether the fitted entries sum to 1."""
        return self.search is not None and self.search.scale == "simplex"

    def validate_value(self, name: str, value: ArrayLike) -> Array:
        """Return `value` as an array within the legal range, rescaled to sum to 1 if the parameter is `relative`."""
        array = validate_range(name, value, *((0, 1e100) if self.relative else self.legal))
        if self.is_simplex and array.ndim:
            totals = np.einsum("...i->...", array)[..., None]
            if not totals.all():
                raise InputError(f"{name} is all zeros; at least one value must be positive.")
            if self.relative:
                return np.asarray(array / totals)
        return array

    def check_bounds(self, name: str, free: Free) -> None:
        """Raise InputError unless the bounds in `free` are legal and increasing."""
        bounds = [bound for bound in (free.low, free.high) if bound is not None]
        if bounds and self.is_simplex:
            raise InputError(f"{name} is a set of shares that sum to 1, and takes no bounds; use Free().")
        validate_range(f"a bound of {name}", bounds, *self.legal)
        if len(bounds) == 2 and bounds[0] >= bounds[1]:
            raise InputError(f"the bounds of {name} must increase, but run from {bounds[0]:g} to {bounds[1]:g}.")


def _get_default_legal_range(search: Range | None) -> tuple[float, float]:
    if search is PROBABILITY:
        return 0, 1
    return UNBOUNDED if search and search.scale != "choice" and np.min(search.low) < 0 else (0, np.inf)


def parameter(
    symbol: str,
    meaning: str,
    search: Range | None = None,
    *,
    legal: tuple[float, float] | None = None,
    per: str | None = None,
    default: float | None = None,
    derived: bool = False,
    relative: bool = False,
    free_when: FitCircumstance | None = None,
    is_discrete: bool = False,
    selects: IndexKind | None = None,
    trades_off_with: str | None = None,
    is_lapse_rate: bool = False,
    is_noise: bool = False,
    sort_key: int = 0,
) -> Any:
    """Declare a field of a model's dataclass as a parameter.

    Parameters
    ----------
    symbol : str
        The symbol in the model's equations.
    meaning : str
        A phrase for ``catmodels models``.
    search : Range, optional
        The default search range. If it is omitted, the predictor's `ranges` must supply one for each design.
    legal : tuple of two floats, optional
        The lowest and highest value that a user may set, and the widest that an interval can be. The default is from 0
        to 1 if `search` is `PROBABILITY`, has no limits if `search` reaches below 0, and is otherwise from 0 to
        infinity.
    per : str, optional
        Makes the parameter a vector with an entry for each "dimension" or "category" of the design. Any other word
        needs labels in the predictor's `resolution`.
    default : float, optional
        The value at which the parameter is fixed unless it is set. Without one, the parameter is free.
    derived : bool, default False
        Whether the parameter is fixed by default at a value from the predictor's `resolution`.
    relative : bool, default False
        Whether only the ratios of the entries matter, so that given values are rescaled to sum to 1.
    free_when : {"any", "likelihood", "individual", "training", "response_times"}, optional
        The fits in which the parameter is free although it has a `default`: all of them, those by likelihood, those
        by likelihood to responses that are not pooled, those that score training trials, or those to response times.
    is_discrete : bool, default False
        Whether the value is the index of one alternative. Its range comes from `create_choice_range`.
    selects : {"dimension", "category"}, optional
        What a discrete value is an index of. The command line accepts the name, and tables report it.
    trades_off_with : str, optional
        A parameter whose product with this one is nearly all that the data determine. A fit restarts from both ends of
        that ridge.
    is_lapse_rate : bool, default False
        Whether the predictor mixes the model's probabilities with uniform guesses at this rate.
    is_noise : bool, default False
        Whether it is the noise of a boundary. A fit underestimates that if few responses lie near the boundary, and
        intervals then allow for the bias.
    sort_key : int, default 0
        Parameters are listed by this key, and then in the order of their declarations.

    Returns
    -------
    dataclasses.Field
        A field whose default is None, which stands for the parameter's default setting.
    """
    if not isinstance(search, Range | None):
        raise TypeError(f"search must be a Range, such as Range(0, 10, starts=(0.1, 5)), not {search!r}.")
    check_choice("free_when", free_when, *get_args(FitCircumstance.__value__), None)
    check_choice("selects", selects, *get_args(IndexKind.__value__), None)
    declaration = Parameter(
        symbol=symbol,
        meaning=meaning,
        search=search,
        legal=legal or _get_default_legal_range(search),
        per=per,
        default=default,
        derived=derived,
        relative=relative,
        free_when=free_when,
        is_discrete=is_discrete,
        trades_off_with=trades_off_with,
        is_lapse_rate=is_lapse_rate,
        is_noise=is_noise,
        sort_key=sort_key,
    )
    return field(default=None, metadata={"parameter": declaration, "selects": selects})


@dataclass(frozen=True)
class BoundParameter:
    """A parameter bound to one design. It has a `value` if it is fixed, and a `search_range` if it is free."""

    name: str
    declaration: Parameter
    labels: tuple[str, ...] | None  # of the entries; None for a scalar
    value: Array | None = None
    search_range: Range | None = None
    column_prefix: str | None = None  # if it is not the name

    @property
    def is_free(self) -> bool:
        """Whether a fit searches the parameter."""
        return self.search_range is not None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one value."""
        return () if self.labels is None else (len(self.labels),)

    @property
    def columns(self) -> list[str]:
        """A table column name for each entry, such as attention_size."""
        if self.labels is None:
            return [self.name]
        return [f"{self.column_prefix or self.name}_{label}" for label in self.labels]

    def get_value(self) -> Array:
        """Return the value of a fixed parameter."""
        assert self.value is not None
        return self.value

    def with_setting(self, setting: Array | Range) -> BoundParameter:
        """Return the parameter free in the range `setting`, or fixed at the array `setting`."""
        if isinstance(setting, Range):
            return replace(self, value=None, search_range=setting)
        return replace(self, value=setting, search_range=None)


def broadcast_batch(batch: Array, batch_size: int) -> Array:
    """Return a batch of size 1 as a read-only view of size `batch_size`. A batch of that size is returned as it is."""
    return batch if len(batch) == batch_size else np.broadcast_to(batch, (batch_size, *batch.shape[1:]))


def fill_fixed_values(parameters: Sequence[BoundParameter], values: Values, batch_size: int) -> dict[str, Array]:
    """Return a batch of every parameter: its entry in `values`, or else its fixed value."""
    batch = {}
    for bound in parameters:
        value = values[bound.name] if bound.name in values else bound.get_value()
        batch[bound.name] = value if value.ndim > len(bound.shape) else broadcast_batch(value[None], batch_size)
    return batch


def apply_user_bounds(name: str, search: Range, free: Free) -> Range:
    """Return the range `search` with the bounds in `free` in place of its own, and its starts clipped to them."""
    if search.scale == "choice":
        if free != Free():
            raise InputError(f"{name} is a choice among alternatives, and takes no bounds; use Free().")
        return search
    low = search.low if free.low is None else free.low
    high = search.high if free.high is None else free.high
    if np.any(np.greater_equal(low, high)):
        raise InputError(f"the bounds of {name} must increase, but run from {np.max(low):g} to {np.min(high):g}.")
    first, last = (np.clip(start, low, high) for start in search.starts)
    has_width = first < last
    starts = (np.where(has_width, first, low), np.where(has_width, last, high))
    return replace(search, low=low, high=high, starts=starts, is_low_isolated=search.is_low_isolated and not free.low)

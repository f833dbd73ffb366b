"""A model bound to a design: its parameters' shapes and ranges, and its predictions for a batch of values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from catmodels.design import Design
from catmodels.exceptions import FitError, InputError
from catmodels.parameters import (
    SHARES,
    BoundParameter,
    Free,
    Parameter,
    Range,
    Values,
    apply_user_bounds,
    broadcast_batch,
)
from catmodels.population import Population
from catmodels.similarity import Geometry
from catmodels.training import Training
from catmodels.validation import Array, check_length, to_float_array, validate_indices
lazy from catmodels.models.base import Model


class ParameterResolution(NamedTuple):
    """What the design determines about a model's settings.

    Attributes
    ----------
    labels : mapping
        By parameter, the labels of its entries if they are not the design's dimensions or categories. None makes it a
        scalar.
    unused : mapping
        The parameters that have no effect on this design, each with the value at which it is fixed if it was free.
    defaults : mapping
        The value of each parameter that is declared as `derived`.
    options : mapping
        The options that the model computed from the design. A fitted model keeps them for new stimuli.
    """

    labels: Mapping[str, Sequence[str] | None] = {}
    unused: Mapping[str, float] = {}
    defaults: Mapping[str, float] = {}
    options: Mapping[str, Any] = {}


class ObserverTypes(NamedTuple):
    """The number of observer types in a predicted population and, for a mixture, a description of each."""

    type_count: int = 1
    descriptions: Sequence[str] = ()


class SearchHints(NamedTuple):
    """The properties of the predictions from which `select_optimizer` chooses.

    Attributes
    ----------
    is_smooth : bool
        Whether the predictions are differentiable in the parameters.
    is_stochastic : bool
        Whether they depend on the seed of the design, which is then a `Training`.
    is_expensive : bool
        Whether one prediction costs so much that poor starts should be dropped early.
    start_count : int or None
        The number of starts that a fit typically needs, if it is not the model's `default_start_count`.
    event_nanoseconds : float
        The approximate time for one observer type and event. It sets the size of the chunks that threads take, and
        affects no result. With 0, a batch is not split among threads.
    """

    is_smooth: bool = True
    is_stochastic: bool = False
    is_expensive: bool = False
    start_count: int | None = None
    event_nanoseconds: float = 20


class DerivedParameter(NamedTuple):
    """A quantity that is computed from the parameter `source`, and is reported beside it."""

    parameter: BoundParameter  # with the range of its values
    source: str
    compute: Callable[[Array], Array]  # from a batch of the source's values
    is_identical: bool = False  # whether it equals the source on this design


class AttentionScales(NamedTuple):
    """The names of two parameters that act as one scale for each dimension: sensitivity^(r/p) * attention."""

    sensitivity: str
    attention: str
    geometry: Geometry | None  # None if the weights are not part of a distance
    get_ranges: Callable[[], Array]  # of the coordinates that the weights multiply

    def scale_by_ranges(self, weights: Array) -> Array:
        """Return the weights that have the same effect on coordinates which are divided by their ranges."""
        return np.asarray(weights * self.get_ranges() ** (self.geometry.r if self.geometry else 0))


class Reporting(NamedTuple):
    """What tables report beside the parameters: scaled attention weights, and other derived quantities."""

    attention_scales: AttentionScales | None = None
    derived: Sequence[DerivedParameter] = ()


def _format_scalar_values(values: Values, index: int) -> str:
    return ", ".join(f"{name}={value[index]:g}" for name, value in values.items() if value.ndim == 1)


@dataclass(frozen=True, eq=False)
class Predictor:
    """A model on a design, as `Model.on` returns it.

    Parameters
    ----------
    model : Model
        The model whose `on` creates this predictor.
    design : Design
        The events to predict.
    run : callable
        Maps a dict with every parameter's values to a batch of populations. A value has shape (batch_size,), or
        (batch_size, entry_count) for a vector, and must not be modified. The population's probabilities have shape
        (batch_size, type_count, event_count, response_count), and exclude the lapse rate.
    ranges : callable, optional
        Returns the search `Range` of each parameter that is declared without one.
    resolution : ParameterResolution, optional
        Labels, values and options that depend on the design.
    observer_types : ObserverTypes, optional
        Needed if the population has more than one type.
    search : SearchHints, optional
        Needed if the predictions are not smooth.
    reporting : Reporting, optional
        Quantities that tables report beside the parameters.
    """

    model: Model
    design: Design
    run: Callable[[Values], Population]
    ranges: Callable[[], Mapping[str, Range]] = field(default=dict, kw_only=True)
    resolution: ParameterResolution = field(default=ParameterResolution(), kw_only=True)
    observer_types: ObserverTypes = field(default=ObserverTypes(), kw_only=True)
    search: SearchHints = field(default=SearchHints(), kw_only=True)
    reporting: Reporting = field(default=Reporting(), kw_only=True)

    def __post_init__(self) -> None:
        limit, category_count = self.model.capabilities.max_category_count, self.design.category_count
        if limit is not None and not 2 <= category_count <= limit:
            expected = "two" if limit == 2 else f"2 to {limit}"
            raise InputError(f"{self._model_name} needs {expected} categories, but the design has {category_count}.")

    @property
    def _model_name(self) -> str:
        return type(self.model).__name__

    @property
    def response_count(self) -> int:
        """The number of responses that each event has a probability for."""
        return len(self.model.capabilities.response_names or ()) or self.design.category_count

    @cached_property
    def parameters(self) -> list[BoundParameter]:
        """Every parameter of the model, with its labels and either its value or its search range."""
        parameters = []
        for name, declaration in self.model.get_declarations().items():
            labels, setting = self._settings[name]
            if isinstance(setting, Free):
                search = apply_user_bounds(f"{self._model_name} {name}", self._get_default_range(name), setting)
                parameters.append(BoundParameter(name, declaration, labels, search_range=search))
            else:
                parameters.append(BoundParameter(name, declaration, labels, value=setting))
        return parameters

    @cached_property
    def free_parameters(self) -> list[BoundParameter]:
        """The parameters that a fit searches."""
        return [bound for bound in self.parameters if bound.is_free]

    @cached_property
    def derived_parameters(self) -> list[DerivedParameter]:
        """The quantities in `reporting`, with the attention weights for coordinates divided by their ranges."""
        scales, derived = self.reporting
        if scales is None:
            return list(derived)

        def compute_scaled_attention(weights: Array) -> Array:
            scaled = scales.scale_by_ranges(weights)
            return np.asarray(scaled / np.maximum(scaled.sum(axis=1, keepdims=True), 1e-300))

        source = next(bound for bound in self.parameters if bound.name == scales.attention)
        scaled_source = replace(source, name=f"scaled_{source.name}").with_setting(SHARES)
        is_identical = not np.ptp(scales.scale_by_ranges(np.ones(1)))
        return [*derived, DerivedParameter(scaled_source, source.name, compute_scaled_attention, is_identical)]

    def predict(self, **values: ArrayLike) -> Population:
        """Return the predicted population.

        Parameters
        ----------
        **values : array_like
            A value for each free parameter, and for any fixed one that is to be overridden. A value with an extra
            first axis gives a batch.

        Returns
        -------
        Population
            A batch of populations if any value is a batch.

        Raises
        ------
        FitError
            If a learner diverges.
        """
        batch, batch_size = self.validate_values(values)
        population = self.compute_population(batch)
        if isinstance(self.design, Training):
            self.raise_if_diverged(population.type_probabilities[..., :1, :1], batch)
        return population[0] if batch_size is None else population

    def compute_population(self, values: Values) -> Population:
        """Call `run` and apply the lapse rate, without validating the values.

        Parameters
        ----------
        values : dict of ndarray
            Every parameter, with the batch as the first axis.

        Returns
        -------
        Population
            A batch of populations.
        """
        population = self.run(values)
        if not self.model.is_built_in():
            self._check_population(population, values)
        return self.apply_lapse_rate(population, values)

    def _check_population(self, population: Population, values: Values) -> None:
        """Raise an error, which is not an InputError, unless `run` gave probabilities of the right shape or NaN."""
        if not isinstance(population, Population):
            raise TypeError(
                f"{self._model_name}'s run must return a Population, such as Population.alike(probabilities[:, None]), "
                f"not a {type(population).__name__}."
            )
        probabilities = population.type_probabilities
        batch_size = len(next(iter(values.values()), probabilities))
        shape = (batch_size, self.observer_types.type_count, self.design.event_count, self.response_count)
        if probabilities.shape != shape:
            raise TypeError(
                f"{self._model_name}'s run must give probabilities of shape (batch_size, type_count, event_count, "
                f"response_count) = {shape}, not {probabilities.shape}."
            )
        # A finite difference moves one entry of a simplex, so that the entries sum to 1 only within its step.
        tolerance = 1e-4 if self.search.is_smooth else 0.1
        totals = np.einsum("...k->...", probabilities)
        is_invalid = np.abs(totals - 1) > tolerance
        if (probabilities < -tolerance).any():
            is_invalid = (probabilities < -tolerance).any(axis=-1)
        if is_invalid.any():
            index = tuple(np.argwhere(is_invalid)[0])
            raise ValueError(
                f"{self._model_name} gave the probabilities {probabilities[index].round(4).tolist()} with "
                f"{_format_scalar_values(values, int(index[0]))}; they must not be negative, and must sum to 1."
            )

    def apply_lapse_rate(self, population: Population, values: Values) -> Population:
        """Mix a batch of populations with uniform guesses, if the model declares a lapse rate.

        Parameters
        ----------
        population : Population
            The result of `run`.
        values : dict of ndarray
            Every parameter, with the batch as the first axis.

        Returns
        -------
        Population
            The batch with the lapse rate applied.
        """
        for name, declaration in self.model.get_declarations().items():
            if declaration.is_lapse_rate:
                return population.apply_lapse_rate(values[name])
        return population

    def with_seed(self, seed: int) -> Predictor:
        """Return the same model on the same design, with other random numbers.

        Parameters
        ----------
        seed : int
            The seed of the new training.

        Returns
        -------
        Predictor
            This predictor itself if it uses no random numbers.
        """
        if not (self.search.is_stochastic and isinstance(self.design, Training)):
            return self
        return self.model.on(self.design.with_seed(seed))

    def with_labels(self, labels: Mapping[str, Sequence[str] | None]) -> Predictor:
        """Return the predictor with other labels for some parameters' entries.

        Parameters
        ----------
        labels : mapping
            Entries to add to `resolution.labels`.

        Returns
        -------
        Predictor
            A copy with those labels.
        """
        return replace(self, resolution=self.resolution._replace(labels={**self.resolution.labels, **labels}))

    def validate_values(self, given: Mapping[str, ArrayLike]) -> tuple[dict[str, Array], int | None]:
        """Validate the arguments of `predict`, and complete them with the fixed values.

        Parameters
        ----------
        given : mapping
            As the keywords of `predict`.

        Returns
        -------
        values : dict of ndarray
            Every parameter, with the batch as the first axis.
        batch_size : int or None
            None if no entry of `given` is a batch.
        """
        owner, declarations = self._model_name, self.model.get_declarations()
        if unknown := given.keys() - declarations.keys():
            raise InputError(f"{owner} has no parameter {min(unknown)}; it has {', '.join(declarations)}.")
        free_names = [name for name, (_, setting) in self._settings.items() if isinstance(setting, Free)]
        if missing := [name for name in free_names if name not in given]:
            raise InputError(f"{owner} needs a value for {', '.join(missing)} to predict; give one, or fit it.")
        values, batch_size = {}, None
        for name, declaration in declarations.items():
            labels, value = self._settings[name]
            title, rank = f"{owner} {name}", int(labels is not None)
            if name in given or isinstance(value, Free):
                value = declaration.validate_value(title, to_float_array(title, given[name], rank, rank + 1))
                if labels is not None:
                    check_length(title, value.shape[-1], len(labels), declaration.per or "")
            if value.ndim > rank:
                batch_size = len(value) if batch_size is None else batch_size
                check_length(title, len(value), batch_size, "member of the batch")
            values[name] = value if value.ndim > rank else value[None]
        size = 1 if batch_size is None else batch_size
        return {name: broadcast_batch(value, size) for name, value in values.items()}, batch_size

    def raise_if_diverged(self, outputs: Array, values: Values) -> None:
        """Raise FitError if a learner has diverged, which a simulation marks with NaN.

        Parameters
        ----------
        outputs : ndarray of shape (batch_size, ...)
            Results of a simulation.
        values : dict of ndarray
            Every parameter, with the batch as the first axis.
        """
        if np.isnan(outputs).any():
            index = np.argwhere(np.isnan(outputs)).item(0)
            listed = _format_scalar_values(values, index)
            raise FitError(f"{self._model_name} diverged with {listed}; reduce its learning rates.")

    @cached_property
    def _design_ranges(self) -> Mapping[str, Range]:
        return self.ranges()

    def _get_default_range(self, name: str) -> Range:
        search = self.model.get_declarations()[name].search or self._design_ranges.get(name)
        if search is None:
            raise TypeError(f"{self._model_name} {name} has no search range; give one to `parameter` or in `ranges`.")
        return search

    @cached_property
    def _settings(self) -> dict[str, tuple[tuple[str, ...] | None, Array | Free]]:
        """Each parameter's labels and its value or bounds. A prediction needs these, but no search ranges."""
        declarations = self.model.get_declarations()
        return {name: self._resolve_setting(name, declaration) for name, declaration in declarations.items()}

    def _resolve_setting(self, name: str, declaration: Parameter) -> tuple[tuple[str, ...] | None, Array | Free]:
        labels, title = self._get_labels(name, declaration), f"{self._model_name} {name}"
        shape = () if labels is None else (len(labels),)
        setting = getattr(self.model, name)
        if setting is None:
            default = self.resolution.defaults.get(name, declaration.default)
            setting = Free() if default is None else default
        if isinstance(setting, Free):
            if not (name in self.resolution.unused or shape == (0,) or (declaration.is_simplex and shape == (1,))):
                return labels, setting
            setting = self.resolution.unused.get(name, 1.0)
        if declaration.is_discrete and setting:
            validate_indices(title, setting, round(float(self._get_default_range(name).high)) + 1, "alternative")
        if isinstance(setting, tuple):
            if labels is None:
                raise InputError(
                    f"{title} must be one number, not {len(setting)}; to fit it within bounds, use Free(low, high)."
                )
            check_length(title, len(setting), len(labels), declaration.per or "")
        value = np.empty(shape)
        value[...] = setting
        return labels, value / value.sum() if declaration.relative and shape else value

    def _get_labels(self, name: str, declaration: Parameter) -> tuple[str, ...] | None:
        if name in self.resolution.labels:
            labels = self.resolution.labels[name]
            return None if labels is None else tuple(labels)
        if declaration.per == "dimension":
            return self.design.dimension_names
        if declaration.per not in ("category", None):
            raise TypeError(
                f"{self._model_name} {name} has per={declaration.per!r}, which must be 'dimension' or 'category' "
                "unless the predictor's resolution has labels for it."
            )
        return self.design.category_names if declaration.per else None

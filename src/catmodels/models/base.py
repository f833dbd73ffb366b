"""The contract between a model and the rest of the library."""

from collections.abc import Callable, Sequence
from dataclasses import Field, dataclass, fields, replace
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple, Self

from numpy.typing import ArrayLike

from catmodels.design import Design
from catmodels.exceptions import InputError
from catmodels.models.predictor import Predictor
from catmodels.models.reparameterization import Reparameterization
from catmodels.parameters import (
    BoundParameter,
    FitCircumstance,
    Free,
    IndexKind,
    Parameter,
    Range,
    Setting,
    Values,
    parameter,
)
from catmodels.population import Population
from catmodels.validation import Array, check_choice, to_float_array

__all__ = [
    "AnalyticLikelihood",
    "ChoiceModel",
    "Model",
    "ModelCapabilities",
    "NestedModel",
    "Predictor",
    "declare_lapse_rate",
]

# Each of these describes the equation of one implementation of `on`.
EQUATION_METHODS = (
    "create_analytic_likelihood",
    "create_reparameterization",
    "list_nested_models",
    "has_interior_case",
)


@dataclass(frozen=True, kw_only=True)
class ModelCapabilities:
    """What a model needs of the data, and what it predicts.

    Parameters
    ----------
    training_data : {"none", "exemplars", "trial_sequence"}, default "exemplars"
        What the model is given of the training: nothing, the labelled stimuli in memory, or the trials in order. The
        last is for a `Learner`.
    max_category_count : int, optional
        The largest number of categories. The default is no limit.
    response_names : tuple of str, optional
        The responses, if they are not the categories.
    predicts_response_times : bool, default False
        Whether its populations have `type_times`.
    mixture_weight_parameter : str, optional
        The parameter that holds the weights of the observer types, if the model is a mixture.
    requires_common_units : bool, default False
        Whether a unit on one dimension must equal a unit on another, because no parameter rescales them.
    requires_binary_features : bool, default False
        Whether each dimension must have at most two values.
    derives_structure_from_labels : bool, default False
        Whether structure that acts as a fitted choice, such as the candidate rules, comes from the labels of all
        trials. Otherwise no prediction may depend on the feedback of its own trial or a later one.
    """

    training_data: Literal["none", "exemplars", "trial_sequence"] = "exemplars"
    max_category_count: int | None = None
    response_names: tuple[str, ...] | None = None
    predicts_response_times: bool = False
    mixture_weight_parameter: str | None = None
    requires_common_units: bool = False
    requires_binary_features: bool = False
    derives_structure_from_labels: bool = False

    def __post_init__(self) -> None:
        check_choice("training_data", self.training_data, "none", "exemplars", "trial_sequence")

    @property
    def has_memory(self) -> bool:
        """Whether the predictions depend on the feedback."""
        return self.training_data != "none"

    @property
    def is_learner(self) -> bool:
        """Whether the design must be a `Training`."""
        return self.training_data == "trial_sequence"


class NestedModel(NamedTuple):
    """A special case of a model. Its optimum is one start of the full model's search."""

    model: Model
    # Maps its parameters to the full model's searched values. None if it is that model with more parameters fixed.
    embed: Callable[[Values], Values] | None = None


class AnalyticLikelihood(NamedTuple):
    """A compiled -ln L with its gradient and Fisher information.

    Attributes
    ----------
    create_evaluator : callable
        Returns one thread's `LossEvaluator`, given the reparameterization's `parameters` and counts of shape
        (dataset_count, event_count, response_count).
    with_histories : callable or None
        Returns the same likelihood for data sets that each have their own row of `Design.history`.
    is_sequential : bool
        Whether an evaluation runs through a sequence of trials, which makes it worth pruning poor searches.
    """

    create_evaluator: Callable[[Sequence[BoundParameter], Array], Any]
    with_histories: Callable[[Any], AnalyticLikelihood] | None = None
    is_sequential: bool = False


@dataclass(frozen=True, kw_only=True)
class Model:
    """The base class of every model: a frozen dataclass whose fields are parameters and options.

    A parameter that is given a value is fixed, one that is given `Free()` is fitted, and None selects its default.
    A subclass declares its parameters with `parameter`, and implements `on`.

    A subclass that overrides `on` has another equation than its parent. It therefore loses the parent's
    `create_analytic_likelihood`, `create_reparameterization`, `list_nested_models` and `has_interior_case` unless it
    overrides them too, as a class that overrides ``__eq__`` loses ``__hash__``.

    Attributes
    ----------
    capabilities : ModelCapabilities
        What the model needs and predicts.
    source : str
        A phrase that names the model and its origin, for ``catmodels models``.
    default_start_count : int
        The number of starts that a fit typically needs. Unless `starts` is given, the first round has half as many.
    """

    capabilities: ClassVar[ModelCapabilities] = ModelCapabilities()
    source: ClassVar[str] = ""
    default_start_count: ClassVar[int] = 32

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        for name in EQUATION_METHODS:
            owners = (base for base in cls.__mro__ if name in vars(base))
            owner = next(base for base in owners if getattr(base, "on", Model.on) in (cls.on, Model.on))
            if getattr(cls, name) is not vars(owner)[name]:
                setattr(cls, name, vars(owner)[name])

    def __post_init__(self) -> None:
        for name, declaration in self.get_declarations().items():
            setting, title = getattr(self, name), f"{type(self).__name__} {name}"
            if isinstance(setting, Free):
                declaration.check_bounds(title, setting)
            elif isinstance(setting, str):
                raise InputError(f"{title} must be a number, or Free() to fit it, not the text {setting!r}.")
            elif setting is not None:
                value = declaration.validate_value(title, to_float_array(title, setting, 0, 1))
                if declaration.is_simplex and not value.any():
                    raise InputError(f"{title} is all zeros; at least one value must be positive.")
                object.__setattr__(self, name, tuple(value.tolist()) if value.ndim else float(value))

    def on(self, design: Design) -> Predictor:
        """Bind the model to a design. This is the only method that a subclass must implement.

        Parameters
        ----------
        design : Design
            The memory, and the events to predict.

        Returns
        -------
        Predictor
            It predicts any number of parameter vectors on `design`.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement on(design).")

    def predict(
        self,
        probes: ArrayLike,
        exemplars: ArrayLike,
        categories: ArrayLike,
        frequencies: ArrayLike | None = None,
    ) -> Population:
        """Predict the responses to probes after training. Every parameter must have a value.

        Parameters
        ----------
        probes : array_like of shape (probe_count, dimension_count)
            The stimuli to predict.
        exemplars : array_like of shape (exemplar_count, dimension_count)
            The stimuli in memory.
        categories : array_like of shape (exemplar_count,)
            Each exemplar's category, numbered from 0.
        frequencies : array_like of shape (exemplar_count,), optional
            How often each exemplar was presented. The default is 1.

        Returns
        -------
        Population
            Its `probabilities` have shape (probe_count, category_count).
        """
        return self.on(Design(probes, exemplars, categories, frequencies)).predict()

    def create_analytic_likelihood(self, predictor: Predictor) -> AnalyticLikelihood | None:
        """Return compiled derivatives of the likelihood, if there are any.

        Parameters
        ----------
        predictor : Predictor
            This model on a design.

        Returns
        -------
        AnalyticLikelihood or None
            With None, which is the default, a fit uses finite differences of `predictor.run`.
        """
        return None

    def create_reparameterization(self, predictor: Predictor) -> Reparameterization:
        """Return the quantities that a fit searches.

        Parameters
        ----------
        predictor : Predictor
            This model on a design.

        Returns
        -------
        Reparameterization
            By default, the free parameters themselves.
        """
        return Reparameterization(predictor)

    def list_nested_models(self, design: Design) -> list[NestedModel]:
        """List the special cases whose optima a fit also starts from, so that it is never worse than they are.

        Parameters
        ----------
        design : Design
            The design that is fitted.

        Returns
        -------
        list of NestedModel
            Empty by default.
        """
        return []

    def has_interior_case(self, other: Model) -> bool:
        """Tell whether a model of another class is this one with parameters fixed inside their ranges.

        Parameters
        ----------
        other : Model
            The null model of a likelihood-ratio test.

        Returns
        -------
        bool
            If True, the test's statistic has a chi-squared distribution. The default is False.
        """
        return False

    def canonicalize_values(self, values: dict[str, Array]) -> dict[str, Array]:
        """Convert parameter values to the equivalent ones that a fit would report.

        Parameters
        ----------
        values : dict of ndarray
            The free parameters, with the batch as the first axis.

        Returns
        -------
        dict of ndarray
            Values with the same predictions. By default they are unchanged.
        """
        return values

    @property
    def needs_trial_order(self) -> bool:
        """Whether trials without feedback change the predictions, so that a test is not a static design."""
        return False

    @property
    def depends_on_axes(self) -> bool:
        """Whether a rotation of the stimulus space would change the best fit."""
        return True

    @classmethod
    def is_built_in(cls) -> bool:
        """Tell whether the class is part of catmodels. Any other model's predictions are validated on every call.

        Returns
        -------
        bool
            False for a user's model, even if it is a subclass of a built-in one.
        """
        return cls.__module__.startswith("catmodels.models.")

    @classmethod
    @cache
    def get_declarations(cls) -> dict[str, Parameter]:
        """Return the declarations of the parameters.

        Returns
        -------
        dict of Parameter
            By name, in the order of a table's columns.
        """
        declared = ((item.name, item.metadata["parameter"]) for item in fields(cls) if "parameter" in item.metadata)
        declarations = dict(sorted(declared, key=lambda entry: entry[1].sort_key))
        _check_class_definition(cls, declarations)
        return declarations

    @classmethod
    def get_index_settings(cls) -> dict[str, IndexKind]:
        """Return the parameters and options whose value is the index of a dimension or a category.

        Returns
        -------
        dict of str
            By name, "dimension" or "category".
        """
        return {item.name: item.metadata["selects"] for item in fields(cls) if item.metadata.get("selects")}

    def is_free(self, name: str) -> bool:
        """Tell whether a parameter is searched, within any bounds.

        Parameters
        ----------
        name : str
            The parameter.

        Returns
        -------
        bool
            True if it is set to `Free`, or is unset and has no default value.
        """
        setting, declaration = getattr(self, name), self.get_declarations()[name]
        return isinstance(setting, Free) or (
            setting is None and declaration.default is None and not declaration.derived
        )

    def has_default_bounds(self, *names: str) -> bool:
        """Tell whether parameters that are free by default are neither fixed nor bounded by the user.

        Parameters
        ----------
        *names : str
            The parameters.

        Returns
        -------
        bool
            True if each is None or `Free()`.
        """
        return all(getattr(self, name) in (None, Free()) for name in names)

    def configure_for_fit(self, *circumstances: FitCircumstance) -> Self:
        """Free the unset parameters that are free by default in a fit.

        Parameters
        ----------
        *circumstances : str
            The values of `free_when` that apply, beside "any".

        Returns
        -------
        Model
            The model with those parameters set to `Free()`.
        """
        return self._free_parameters("any", *circumstances)

    def configure_for_likelihood(self, is_individual: bool) -> Self:
        """Return the model as a fit by likelihood uses it.

        Parameters
        ----------
        is_individual : bool
            Whether the counts are one participant's. Those cannot identify a mixture's weights, which become equal
            unless they are set.

        Returns
        -------
        Model
            The model with the parameters freed whose `free_when` is "likelihood".
        """
        model, name = self._free_parameters("likelihood"), self.capabilities.mixture_weight_parameter
        if not (is_individual and name):
            return model
        if isinstance(getattr(self, name), Free):
            raise InputError(f"One participant's responses cannot identify {name}; leave it unset or fix it.")
        equal_weights: dict[str, Any] = {name: 1.0}
        return replace(model, **equal_weights) if getattr(self, name) is None else model

    def configure_for_simulation(self) -> Self:
        """Return the model as simulated participants are drawn from it.

        Returns
        -------
        Model
            A model whose population has an observer type for every individual that it distinguishes.
        """
        return self

    def _free_parameters(self, *circumstances: FitCircumstance) -> Self:
        freed: dict[str, Any] = {
            name: Free()
            for name, declaration in self.get_declarations().items()
            if declaration.free_when in circumstances and getattr(self, name) is None
        }
        return replace(self, **freed) if freed else self


def _check_class_definition(model_class: type[Model], declarations: dict[str, Parameter]) -> None:
    """Raise TypeError for a mistake in a class's definition that would leave a parameter undeclared or ignored."""
    title = model_class.__name__
    for base in model_class.__mro__:
        own_fields = vars(base).get("__dataclass_fields__")
        for name, value in vars(base).items():
            if own_fields is None and (isinstance(value, Field) or name in declarations):
                raise TypeError(f"{base.__name__} sets {name}, so it needs @dataclass(frozen=True, kw_only=True).")
        for name, item in (own_fields or {}).items():
            if "parameter" in item.metadata and name not in declarations:
                raise TypeError(
                    f"{title} must redeclare {name} with parameter(..., default=value), not as a plain field."
                )
    references = [model_class.capabilities.mixture_weight_parameter]
    references += [declaration.trades_off_with for declaration in declarations.values()]
    for reference in references:
        if reference and reference not in declarations:
            raise TypeError(f"{title} refers to the parameter {reference}, which it does not declare.")


def declare_lapse_rate(search: Range, free_when: FitCircumstance = "individual") -> Any:
    """Declare the proportion of responses that are uniform guesses, with the search range `search`."""
    meaning = "the proportion of responses that are random"
    return parameter(
        "lambda", meaning, search, legal=(0, 1), default=0, free_when=free_when, is_lapse_rate=True, sort_key=3
    )


@dataclass(frozen=True, kw_only=True)
class ChoiceModel(Model):
    """A model with a lapse rate: P = (1 - lapse) P_model + lapse / response_count. `Predictor.run` gives P_model.

    Parameters
    ----------
    lapse : float or Free, optional
        The proportion of responses that are uniform guesses. It is free from 0 to 0.2 in a likelihood fit to
        individuals, and otherwise 0.
    """

    lapse: Setting = declare_lapse_rate(Range(0, 0.2, (0.005, 0.12), "linear"))

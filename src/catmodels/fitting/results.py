"""The results of fitting arrays of data.

They are plain data: models, designs, objectives and arrays. Everything else is computed on first use, and is left out
of a pickle or a copy. The attributes `definition`, `searches`, `start_counts`, `fit_problem` and `search_index` are
private to this package.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catmodels.design import Design
from catmodels.exceptions import FitError, InputError
from catmodels.fitting.multistart import StartCounts
from catmodels.fitting.objectives import Composite, IndividualLikelihood, Likelihood
from catmodels.fitting.plateau import move_to_plateau_onset
from catmodels.fitting.problem import FitProblem, ProblemDefinition
from catmodels.fitting.statistics import compute_aic, compute_bic
from catmodels.models.base import Model
from catmodels.parameters import BoundParameter, Values
from catmodels.population import Population
from catmodels.search.fisher_scoring import MultistartResult
from catmodels.validation import Array, Indices

SAME_LOSS_TOLERANCE = 1e-5  # searches whose losses differ by less than this fraction found the same optimum


def create_nonfinite_loss_error(model: Model) -> FitError:
    """Return the error for a data set on which no search found a finite loss."""
    return FitError(f"{type(model).__name__} gave no finite loss from any start; check its fixed values.")


def _is_same_loss(losses: Array, loss: Array | float) -> NDArray[np.bool_]:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.abs(losses - loss) <= SAME_LOSS_TOLERANCE * np.maximum(np.abs(loss), 1e-3))


@dataclass(frozen=True, eq=False, repr=False)
class FitBatch:
    """The fits to a batch of data sets, as `estimate_batch` returns them. Index it for one `Fit`, or read its arrays.

    Parameters
    ----------
    definition : ProblemDefinition
        The model, designs and objectives that were fitted.
    searches : MultistartResult
        The end of every search, in the optimizer's terms.
    simulation_errors : ndarray of shape (dataset_count,), optional
        For a simulated model, the SD of each loss between runs.
    start_counts : StartCounts, optional
        The numbers of independent starts, and of those that agree. By default each data set had one.
    """

    definition: ProblemDefinition
    searches: MultistartResult
    simulation_errors: Array | None = None
    start_counts: StartCounts | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.definition, self.searches, self.simulation_errors, self.start_counts)

    def __len__(self) -> int:
        return len(self.searches.losses)

    def __getitem__(self, index: int) -> Fit:
        dataset = range(len(self))[index]
        losses = self.searches.losses[dataset]
        if not np.isfinite(losses).any():
            raise create_nonfinite_loss_error(self.model)
        return Fit(self, dataset, int(losses.argmin()))

    def __iter__(self) -> Iterator[Fit]:
        return (self[dataset] for dataset in range(len(self)))

    def __repr__(self) -> str:
        return f"<FitBatch of {type(self.model).__name__}: {self.converged.sum()} of {len(self)} fits converged>"

    @cached_property
    def fit_problem(self) -> FitProblem:
        return self.definition.create_problem()

    @property
    def model(self) -> Model:
        """The model that was fitted, in which the fitted parameters are still free."""
        return self.fit_problem.predictor.model

    @property
    def bound_parameters(self) -> list[BoundParameter]:
        """Every parameter, with its labels and either its fixed value or its search range."""
        return self.fit_problem.predictor.parameters

    @property
    def is_smooth(self) -> bool:
        """Whether the loss is differentiable in the parameters."""
        return self.fit_problem.predictor.search.is_smooth

    @property
    def k(self) -> int:
        """The number of free parameters. A simplex counts one less than its size."""
        return self.fit_problem.reparameterization.space.degrees_of_freedom

    @property
    def losses(self) -> Array:
        """The lowest loss on each data set."""
        return self.searches.best_losses

    @property
    def is_fitted(self) -> NDArray[np.bool_]:
        """Whether each data set has a finite loss. If not, its values are NaN, and indexing it raises FitError."""
        return np.asarray(np.isfinite(self.searches.losses).any(axis=1))

    @cached_property
    def converged(self) -> NDArray[np.bool_]:
        """Whether, for each data set, independent starts agree on the optimum, and its search met its criterion."""
        space = self.fit_problem.reparameterization.space
        if not space.size:
            return self.is_locally_converged
        if self.start_counts is None:
            return np.zeros(len(self), bool)
        return self.is_locally_converged & self.start_counts.has_agreement(space.count_choice_combinations())

    @property
    def agreeing_start_counts(self) -> Indices:
        """For each data set, the number of independent starts that reached the best optimum."""
        return self.start_counts.agreeing if self.start_counts else self.is_fitted.astype(np.intp)

    @property
    def is_locally_converged(self) -> NDArray[np.bool_]:
        """Whether, for each data set, a search that reached the lowest loss met the convergence criterion."""
        is_best = _is_same_loss(self.searches.losses, self.losses[:, None])
        return np.asarray((is_best & self.searches.is_converged).any(axis=1))

    @cached_property
    def values(self) -> Values:
        """By parameter, its best value for each data set."""
        values = self.fit_problem.reparameterization.to_model_values(self.searches.best_values)
        if self.is_fitted.all():
            return values
        return {name: np.where(self.is_fitted, value.T, np.nan).T for name, value in values.items()}

    @cached_property
    def reported_values(self) -> Values:
        """`values`, with attention scales that lie on a plateau at its onset, and with the derived parameters."""
        values = self._plateau_onsets[0]
        derived = self.fit_problem.predictor.derived_parameters
        return {**values, **{entry.parameter.name: entry.compute(values[entry.source]) for entry in derived}}

    @cached_property
    def _plateau_onsets(self) -> tuple[Values, NDArray[np.bool_] | None]:
        return move_to_plateau_onset(self.fit_problem, self.values, self.losses)


def create_fit_batch(
    problem: FitProblem,
    searches: MultistartResult,
    simulation_errors: Array | None,
    start_counts: StartCounts | None = None,
) -> FitBatch:
    """Return the fits of `problem`, which use that object instead of building an equal one."""
    fits = FitBatch(problem.definition, searches, simulation_errors, start_counts)
    vars(fits)["fit_problem"] = problem
    return fits


def _flatten_values(parameters: Sequence[BoundParameter], values: Values, index: int) -> dict[str, float]:
    """Return one member of the batch `values` by column name."""
    return {
        column: float(value)
        for bound in parameters
        for column, value in zip(bound.columns, values[bound.name][index].flat, strict=True)
    }


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """One optimum for one data set, as `estimate` returns it. Print it for a report.

    Parameters
    ----------
    batch : FitBatch
        The batch that it belongs to.
    dataset_index : int
        The index of its data set in `batch`.
    search_index : int
        The index of the search that found it.
    """

    batch: FitBatch
    dataset_index: int
    search_index: int

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.batch, self.dataset_index, self.search_index)

    @property
    def loss(self) -> float:
        """The value of the objective."""
        return float(self.batch.searches.losses[self.dataset_index, self.search_index])

    @property
    def simulation_error(self) -> float:
        """For a simulated model, the SD of the loss between the validation runs of which `loss` is the mean; else 0."""
        errors = self.batch.simulation_errors
        return 0.0 if errors is None else float(errors[self.dataset_index])

    @property
    def k(self) -> int:
        """The number of free parameters. A simplex counts one less than its size."""
        return self.batch.k

    @property
    def n(self) -> float:
        """The number of responses. It needs a fit by likelihood."""
        return float(sum(counts[self.dataset_index].sum() for counts in self._get_counts()))

    @property
    def aic(self) -> float:
        """Akaike's information criterion. It needs a fit by likelihood."""
        self._get_counts()  # raises for any other objective
        return compute_aic(self.loss, self.k)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. It needs a fit by likelihood."""
        return compute_bic(self.loss, self.k, self.n)

    @property
    def agreeing_start_count(self) -> int:
        """The number of independent starts that reached this optimum."""
        return int(self.batch.agreeing_start_counts[self.dataset_index] if self._is_best else self._is_agreeing.sum())

    @property
    def converged(self) -> bool:
        """Whether independent starts agree on the best optimum of the data set, and its search met its criterion."""
        return bool(self.batch.converged[self.dataset_index])

    @property
    def at_bound(self) -> dict[str, str]:
        """The free parameters that are at a bound: "lower" or "upper", by column name."""
        vector = self.batch.searches.values[self.dataset_index, self.search_index]
        return self.batch.fit_problem.reparameterization.find_columns_at_bounds(vector)

    @property
    def plateau_columns(self) -> list[str]:
        """The columns that the data bound only from below, and that `reported_parameters` gives at that bound."""
        is_lowered = self.batch._plateau_onsets[1]
        scales = self.batch.fit_problem.predictor.reporting.attention_scales
        if is_lowered is None or scales is None or not is_lowered[self.dataset_index].any():
            return []
        attention = next(bound for bound in self.batch.bound_parameters if bound.name == scales.attention)
        return [scales.sensitivity, *compress(attention.columns, is_lowered[self.dataset_index])]

    @property
    def parameters(self) -> dict[str, float]:
        """Every parameter, fixed or fitted, under column names such as gamma and attention_size."""
        return _flatten_values(self.batch.bound_parameters, self._values, 0)

    @property
    def reported_parameters(self) -> dict[str, float]:
        """The parameters of this data set's best fit as a table gives them; see `FitBatch.reported_values`."""
        derived = [entry.parameter for entry in self.batch.fit_problem.predictor.derived_parameters]
        parameters = [*self.batch.bound_parameters, *derived]
        return _flatten_values(parameters, self.batch.reported_values, self.dataset_index)

    @cached_property
    def model(self) -> Model:
        """The model with every parameter fixed at this fit."""
        return self._fix_parameters() if self._is_joint else self.models[0]

    @cached_property
    def models(self) -> list[Model]:
        """The same for each condition, with the options that it computed from its design."""
        fitted = self._fix_parameters()
        option_sets = (predictor.resolution.options for predictor in self.batch.fit_problem.predictors)
        return [replace(fitted, **options) if options else fitted for options in option_sets]

    @property
    def designs(self) -> list[Design]:
        """The design of each condition."""
        return self.batch.definition.get_designs(self.dataset_index)

    @cached_property
    def populations(self) -> list[Population]:
        """The prediction for each condition."""
        return [model.on(design).predict() for model, design in zip(self.models, self.designs, strict=True)]

    @property
    def population(self) -> Population:
        """The fitted model's prediction; for a simulated model, from random numbers that the search did not use."""
        if self._is_joint:
            raise InputError("A joint fit has a population for each condition; use populations.")
        return self.populations[0]

    @property
    def type_descriptions(self) -> Sequence[str]:
        """For a mixture on one design, a description of each observer type; otherwise empty."""
        return () if self._is_joint else self.batch.fit_problem.predictor.observer_types.descriptions

    @cached_property
    def posteriors(self) -> list[Array | None]:
        """For each condition, (participant_count, type_count) posteriors, or None without `IndividualLikelihood`."""
        return [
            np.atleast_2d(term.objective.compute_posterior(self.populations[index], self.dataset_index))
            if isinstance(term.objective, IndividualLikelihood)
            else None
            for index, term in enumerate(self.batch.definition.terms)
        ]

    @property
    def posterior(self) -> Array:
        """The posterior over observer types, of shape (type_count,), or (participant_count, type_count) for several."""
        if self._is_joint or (posterior := self.posteriors[0]) is None:
            raise InputError("A posterior over types needs a fit of one condition by IndividualLikelihood.")
        return posterior if len(posterior) > 1 else np.asarray(posterior[0])

    @property
    def optima(self) -> list[Fit]:
        """The distinct optima at which searches converged, in order of their loss."""
        losses = self.batch.searches.losses[self.dataset_index]
        is_converged = self.batch.searches.is_converged[self.dataset_index]
        optima = [self.batch[self.dataset_index]]
        for index in np.argsort(losses, kind="stable").tolist():
            if is_converged[index] and not _is_same_loss(losses[index], optima[-1].loss):
                optima.append(Fit(self.batch, self.dataset_index, index))
        return optima

    @property
    def _is_joint(self) -> bool:
        return len(self.batch.definition.terms) > 1

    @property
    def _is_best(self) -> bool:
        return bool(self.search_index == self.batch.searches.losses[self.dataset_index].argmin())

    @property
    def _is_agreeing(self) -> NDArray[np.bool_]:
        return _is_same_loss(self.batch.searches.losses[self.dataset_index], self.loss)

    @cached_property
    def _values(self) -> Values:
        """Every parameter, as a batch of size 1."""
        searches, dataset = self.batch.searches, self.dataset_index
        if self._is_best:
            return {name: value[dataset : dataset + 1] for name, value in self.batch.values.items()}
        return self.batch.fit_problem.reparameterization.to_model_values(searches.values[dataset, [self.search_index]])

    def _get_counts(self) -> list[Array]:
        """Return each condition's counts with a row for each data set. Raise InputError for any other objective."""
        counts = []
        for _, _, objective in self.batch.definition.terms:
            if not isinstance(objective, Likelihood):
                raise InputError(f"n, AIC and BIC need a likelihood, but this fit minimized the {objective.title}.")
            counts.append(objective.counts.reshape(len(self.batch), -1))
        return counts

    def _fix_parameters(self) -> Model:
        # In a joint fit, each design determines the values of the parameters that were not fitted.
        names = [bound.name for bound in self.batch.bound_parameters if bound.is_free or not self._is_joint]
        return replace(self.batch.model, **{name: self._values[name][0] for name in names if self._values[name].size})

    def __repr__(self) -> str:
        title = Composite.title if self._is_joint else self.batch.definition.terms[0].objective.title
        start_count = self.batch.start_counts.total[self.dataset_index] if self.batch.start_counts else 1
        diagnostics = f"{self.agreeing_start_count} of {start_count} starts reached this minimum"
        if self.batch.simulation_errors is not None:
            diagnostics += f"   SD {self.simulation_error:.2g} over fresh simulations"
        if not self.converged:
            diagnostics += "   NOT CONVERGED"
        model_name = type(self.batch.model).__name__
        lines = [f"{model_name}, {self.k} free parameters   {title} {self.loss:.6g}   {diagnostics}"]
        statuses = {
            column: "free" for bound in self.batch.bound_parameters if bound.is_free for column in bound.columns
        }
        statuses |= {column: f"free, at its {side} bound" for column, side in self.at_bound.items()}
        width = max(map(len, self.parameters), default=0)
        for column, value in self.parameters.items():
            lines.append(f"  {column:{width}}  {value:<10.4g} {statuses.get(column, 'fixed')}")
        return "\n".join(lines)

"""One model's fit to one group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from catmodels.analysis.batching import create_objective, create_outcome_measure, create_time_likelihood
from catmodels.fitting.objectives import compute_population_loss
from catmodels.fitting.results import Fit
from catmodels.models.base import Model
from catmodels.observations.conditions import Condition
from catmodels.observations.stimulus_encoding import StimulusEncoding
from catmodels.observations.training_history import SimulationOptions, TrainingHistory
from catmodels.parameters import BoundParameter
from catmodels.population import Population
from catmodels.validation import Array


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A fitted model with a training history, which together predict new stimuli."""

    model: Model
    history: TrainingHistory
    share: float = 1  # the fraction of the group's participants who have this history
    types: Array | None = None  # for a mixture, their mean posterior over the observer types
    time_sd: float = 0  # for a fit to response times, the typical SD of a row's time about its prediction

    @property
    def responses(self) -> Sequence[str]:
        """The names of the predicted responses."""
        return self.model.capabilities.response_names or self.history.categories

    def predict_population(
        self, probes: Array, encoding: StimulusEncoding, simulation: SimulationOptions
    ) -> Population:
        """Return the prediction for a test of `probes` without feedback, directly after the training."""
        population = self.model.on(self.history.create_test_design(self.model, probes, encoding, simulation)).predict()
        return population if self.types is None else Population(self.types, population.type_probabilities)


class SharedFitSummary(NamedTuple):
    """What the shared parameters of a joint fit add to each group's row. The default adds nothing."""

    parameter_count: float = 0  # divided equally among the groups
    is_converged: bool = True
    columns_at_bounds: Sequence[str] = ()
    response_count: float | None = None  # of all groups, for BIC
    parameters: Sequence[BoundParameter] = ()  # the shared ones, still free; empty if the groups were fitted separately
    values: Mapping[str, Array] = {}  # of those parameters, as a batch of size 1
    agreeing_start_count: int | None = None  # of the search for them


@dataclass(frozen=True, eq=False)
class GroupFit:
    """The fit of the model `name` to one group. If it failed, `fit` is None and `error_message` gives the cause."""

    name: str
    group: int
    conditions: Sequence[Condition] = ()
    fit: Fit | None = None
    error_message: str = ""
    shared: SharedFitSummary = SharedFitSummary()

    def get_fit(self) -> Fit:
        """Return `fit`, for a group that was fitted."""
        assert self.fit is not None
        return self.fit

    @property
    def response_count(self) -> float:
        """The number of responses that were scored."""
        return float(sum(condition.counts.sum() for condition in self.conditions))

    @property
    def is_converged(self) -> bool:
        """Whether the group was fitted, and the searches for its own and any shared parameters converged."""
        return self.fit is not None and self.fit.converged and self.shared.is_converged

    @property
    def agreeing_start_count(self) -> int:
        """The number of starts that reached the optimum. In a joint fit they are starts of the shared values."""
        return self.shared.agreeing_start_count or self.get_fit().agreeing_start_count

    @property
    def populations(self) -> list[Population]:
        """The prediction for each condition."""
        return self.fit.populations if self.fit else []

    @property
    def observers(self) -> list[FittedModel]:
        """The fitted model with each condition's history."""
        if self.fit is None:
            return []
        participant_count = sum(len(condition.counts) for condition in self.conditions)
        observers = []
        triples = zip(self.fit.models, self.conditions, self.fit.posteriors, strict=True)
        for index, (model, condition, posteriors) in enumerate(triples):
            type_weights = None if posteriors is None else posteriors.mean(axis=0)
            fraction = len(condition.counts) / participant_count
            history = condition.history.drop_trailing_tests() if model.capabilities.is_learner else condition.history
            observers.append(FittedModel(model, history, fraction, type_weights, self._estimate_time_sd(index)))
        return observers

    def _estimate_time_sd(self, condition_index: int) -> float:
        condition = self.conditions[condition_index]
        if condition.times is None:
            return 0
        times, predicted = condition.times[None], self.populations[condition_index].times[None, condition.cells]
        likelihood = create_time_likelihood(condition, times, np.ones(times.shape))
        return float(np.median(likelihood.compute_sds(predicted, np.zeros(1, np.intp))))

    def predict_outcomes(self, condition_index: int) -> Array:
        """Return probabilities with the shape of a condition's counts. A mixture uses each participant's posterior."""
        condition, population = self.conditions[condition_index], self.populations[condition_index]
        if (posteriors := self.get_fit().posteriors[condition_index]) is not None:
            batch_shape = (len(posteriors), *population.type_probabilities.shape)
            population = Population(posteriors, np.broadcast_to(population.type_probabilities, batch_shape))
        return np.broadcast_to(create_outcome_measure(condition)(population), condition.counts.shape)

    def compute_nll(self) -> float:
        """Return the -ln L of the choices at the fitted values, whichever objective was minimized."""
        total = 0.0
        for condition, population in zip(self.conditions, self.populations, strict=True):
            objective = create_objective(self.get_fit().model, condition, condition.counts[None], "nll")
            total += compute_population_loss(objective, population)
        return total

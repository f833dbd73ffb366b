"""The base class of the models that learn trial by trial. Each simulated learner is one observer type."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from catmodels._core import LANES
from catmodels.design import Design
from catmodels.exceptions import InputError
from catmodels.models.base import ChoiceModel, ModelCapabilities
from catmodels.models.predictor import ObserverTypes, ParameterResolution, Predictor, SearchHints
from catmodels.models.trial_loop import simulate_learners
from catmodels.parameters import Range, Values
from catmodels.population import Population
from catmodels.training import Training, Trials
from catmodels.validation import Array

POOLED_CELL_COUNT = 2**20  # probabilities held at once while a mean over learners is accumulated


@dataclass(frozen=True, kw_only=True)
class Simulator:
    """How one model is simulated on one training."""

    trial_nanoseconds: float  # approximately, for one learner
    ranges: Callable[[], Mapping[str, Range]] = dict
    resolution: ParameterResolution = ParameterResolution()
    is_stochastic: bool = False  # whether the model draws random numbers of its own
    is_chaotic: bool = False  # whether a tiny change of a parameter can change a learner's trajectory entirely

    def simulate_learners(self, training: Training, values: Values, first_learner: int, learner_count: int) -> Array:
        """Return probabilities of shape (batch_size, learner_count, event_count, category_count)."""
        raise NotImplementedError

    def count_learners(self, training: Training) -> int:
        """Return the number of distinct learners, which is 1 if neither the orders nor the model vary."""
        return training.order_count or (training.learners if training.is_shuffled or self.is_stochastic else 1)


@dataclass(frozen=True, kw_only=True)
class NumPySimulator(Simulator):
    """The simulator that calls a learner's three NumPy methods."""

    learner: Learner

    def simulate_learners(self, training: Training, values: Values, first_learner: int, learner_count: int) -> Array:
        return simulate_learners(self.learner, training, values, first_learner, learner_count)


@dataclass(frozen=True, eq=False)
class Run:
    """Simulated learners, as `Learner.run` returns them.

    Attributes
    ----------
    population : Population
        It has one observer type for each learner.
    """

    population: Population

    @property
    def probabilities(self) -> Array:
        """The probabilities before each event's feedback, of shape (learner_count, event_count, category_count)."""
        return self.population.type_probabilities


@dataclass(frozen=True, kw_only=True)
class Learner(ChoiceModel):
    """The base class of a model that learns trial by trial.

    A subclass declares its parameters, and implements `initialize_state`, `predict_trial` and `update_state` in NumPy.
    The base class supplies the loop over trials, the random orders and the lapse rate. The methods work on a batch of
    runs, where a run is one simulated learner with one parameter vector.

    Parameters
    ----------
    lapse : float or Free, optional
        The proportion of responses that are uniform guesses. It is free from 0 to 0.2 in a likelihood fit to
        individuals, and otherwise 0.
    pooled : bool, default False
        Whether the population is the mean over the learners, so that memory does not grow with their number.

    Attributes
    ----------
    is_stochastic : bool
        Set this class attribute to True if the methods draw random numbers. They must come from a generator that
        `initialize_state` creates as ``np.random.default_rng(training.seed)``.
    """

    capabilities = ModelCapabilities(training_data="trial_sequence")
    is_stochastic: ClassVar[bool] = False

    pooled: bool = False

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if not cls.capabilities.is_learner:
            cls.capabilities = replace(cls.capabilities, training_data="trial_sequence")

    def initialize_state(self, training: Training, parameters: Values, run_count: int) -> Any:
        """Return the state of the runs before their first trial.

        Parameters
        ----------
        training : Training
            It has the `stimuli`, `dimension_count` and `category_count`.
        parameters : dict of ndarray
            Each parameter's value for each run, of shape (run_count,), or (run_count, entry_count) for a vector.
        run_count : int
            The number of runs.

        Returns
        -------
        object
            Any object, such as an array of weights with the runs as its first axis.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement initialize_state.")

    def predict_trial(self, state: Any, stimuli: Array, parameters: Values) -> Array:
        """Return each run's response probabilities on one trial, before its feedback.

        Parameters
        ----------
        state : object
            The current state. This method must not change what was learned.
        stimuli : ndarray of shape (run_count, dimension_count)
            The stimulus that each run sees.
        parameters : dict of ndarray
            As for `initialize_state`.

        Returns
        -------
        ndarray of shape (run_count, category_count)
            Probabilities that sum to 1 in each row, without the lapse rate.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement predict_trial.")

    def update_state(self, state: Any, stimuli: Array, targets: Array, parameters: Values) -> Any:
        """Learn from one trial. It is called after `predict_trial`, and only on a trial with feedback.

        Parameters
        ----------
        state : object
            The current state.
        stimuli : ndarray of shape (run_count, dimension_count)
            The stimulus that each run sees.
        targets : ndarray of shape (run_count, category_count)
            1 for the category that was given as feedback, and 0 for the others.
        parameters : dict of ndarray
            As for `initialize_state`.

        Returns
        -------
        object or None
            The new state, or None if `state` was modified in place.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement update_state.")

    def get_search_ranges(self, training: Training) -> Mapping[str, Range]:
        """Return the search ranges that depend on the stimuli.

        Parameters
        ----------
        training : Training
            The design that is fitted.

        Returns
        -------
        dict of Range
            An entry for each parameter that is declared without a range. Empty by default.
        """
        return {}

    def run(self, training: Training, *, trajectories: bool = False) -> Run:
        """Simulate a training. Every parameter must have a value.

        Parameters
        ----------
        training : Training
            The stimuli and phases.
        trajectories : bool, default False
            Whether to record the state on every trial. ALCOVE, ATRIUM and COVIS can.

        Returns
        -------
        Run
            Each learner's probabilities. A built-in model adds each learner's final state.
        """
        self._check_no_trajectories(trajectories)
        return Run(self.configure_for_simulation().on(training).predict())

    def learn(self, stimuli: ArrayLike, categories: ArrayLike, orders: ArrayLike, *, trajectories: bool = False) -> Any:
        """Simulate one learner for each of the given orders of trials.

        Parameters
        ----------
        stimuli : array_like of shape (stimulus_count, dimension_count)
            The coordinates.
        categories : array_like of shape (stimulus_count,)
            The feedback for each stimulus, numbered from 0, or None for no feedback.
        orders : array_like of shape (learner_count, trial_count)
            The row of `stimuli` on each trial.
        trajectories : bool, default False
            As for `run`.

        Returns
        -------
        Run
            As for `run`. Each trial is an event.
        """
        training = Training(stimuli, categories, [Trials(orders)], learners=1)
        return self.run(training, trajectories=trajectories)

    def configure_for_likelihood(self, is_individual: bool) -> Self:
        # A participant does not keep one run's random numbers, so the likelihood is that of the mean over runs.
        return replace(super().configure_for_likelihood(is_individual), pooled=True)

    def configure_for_simulation(self) -> Self:
        return replace(self, pooled=False)

    def on(self, design: Design) -> Predictor:
        if not isinstance(design, Training):
            raise InputError(f"{type(self).__name__} learns trial by trial, so its design must be a Training.")
        return self._create_predictor(design, self._create_simulator(design))

    def _check_no_trajectories(self, trajectories: bool) -> None:
        if trajectories:
            raise InputError(f"{type(self).__name__} records no trajectories; leave out trajectories=True.")

    def _create_simulator(self, training: Training) -> Simulator:
        # The loop holds the GIL, so a time of 0 keeps a batch on one thread.
        return NumPySimulator(
            learner=self,
            trial_nanoseconds=0,
            ranges=lambda: self.get_search_ranges(training),
            is_stochastic=self.is_stochastic,
            is_chaotic=self.is_stochastic,
        )

    def _create_predictor(self, training: Training, simulator: Simulator) -> Predictor:
        learner_count, event_count = simulator.count_learners(training), max(training.event_count, 1)
        chunk_size = max(POOLED_CELL_COUNT // (event_count * training.category_count * LANES), 1) * LANES

        def compute_mean_probabilities(vector: Values) -> Array:
            chunks = ((first, min(chunk_size, learner_count - first)) for first in range(0, learner_count, chunk_size))
            total = sum(simulator.simulate_learners(training, vector, *chunk).sum(axis=1) for chunk in chunks)
            return np.asarray(total / learner_count)

        def run(values: Values) -> Population:
            if not self.pooled or learner_count == 1:
                return Population.alike(simulator.simulate_learners(training, values, 0, learner_count))
            batch_size = len(next(iter(values.values())))
            means = np.empty((batch_size, 1, training.event_count, training.category_count))
            for index in range(batch_size):
                means[index] = compute_mean_probabilities({name: value[[index]] for name, value in values.items()})
            return Population.alike(means)

        type_count = 1 if self.pooled else learner_count
        is_stochastic = training.is_shuffled or simulator.is_stochastic
        nanoseconds = simulator.trial_nanoseconds * training.trial_count * learner_count
        search = SearchHints(
            is_smooth=not (is_stochastic and simulator.is_chaotic),
            is_stochastic=is_stochastic,
            is_expensive=True,
            event_nanoseconds=nanoseconds / (type_count * event_count),
        )
        return Predictor(
            self,
            training,
            run,
            ranges=simulator.ranges,
            resolution=simulator.resolution,
            observer_types=ObserverTypes(type_count),
            search=search,
        )

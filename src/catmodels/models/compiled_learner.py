"""The base class of the learners whose loop over trials is a kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from catmodels._core import LANES
from catmodels._core.parallel import run_in_chunks
from catmodels.models.learner import Learner, Simulator
from catmodels.parameters import Values
from catmodels.population import Population
from catmodels.training import Training
from catmodels.validation import Array, check_array_size


@dataclass(frozen=True, kw_only=True)
class KernelSimulator(Simulator):
    """The simulator that runs a kernel."""

    create_kernel: Callable[[tuple[Any, ...]], Any]  # from the arguments that all learners' kernels share
    get_columns: Callable[[Values], list[Array]]  # the kernel's parameters, in its order
    lane_count: int = LANES  # learners that the kernel simulates at once

    def simulate_learners(self, training: Training, values: Values, first_learner: int, learner_count: int) -> Array:
        return self.run_kernel(training, values, first_learner, learner_count)[0]

    def run_kernel(
        self,
        training: Training,
        values: Values,
        first_learner: int,
        learner_count: int,
        trace_size: int = 0,
        final_size: int = 0,
    ) -> tuple[Array, Array, Array]:
        """Simulate each parameter vector with each learner, which makes run_count = batch_size * learner_count runs.

        Returns
        -------
        probabilities : ndarray of shape (batch_size, learner_count, event_count, category_count)
        trace : ndarray of shape (trial_count, trace_size, run_count)
        final_state : ndarray of shape (final_size, run_count)
        """
        table = np.ascontiguousarray(np.column_stack(self.get_columns(values)))
        run_count, event_shape = len(table) * learner_count, (training.event_count, training.category_count)
        run_size = event_shape[0] * event_shape[1] + training.trial_count * trace_size + final_size
        check_array_size(
            "The learners' results", run_count * run_size, "use fewer learners, or predict with pooled=True"
        )
        out = (np.zeros if training.is_shuffled else np.empty)((*event_shape, run_count))
        trace = np.empty((training.trial_count if trace_size else 0, trace_size, run_count))
        final_state = np.zeros((final_size, run_count))
        arguments = (training.schedule, training.seed, first_learner, learner_count, table, out, trace, final_state)

        def simulate_runs(first: int, last: int) -> None:
            self.create_kernel(arguments).run(first, last, self.trial_nanoseconds)

        run_in_chunks(simulate_runs, run_count, self.trial_nanoseconds * training.trial_count, multiple=self.lane_count)
        return out.reshape(*event_shape, len(table), learner_count).transpose(2, 3, 0, 1), trace, final_state


@dataclass(frozen=True, kw_only=True)
class CompiledLearner(Learner):
    """A learner whose `_create_simulator` returns a `KernelSimulator`, in place of the three NumPy methods."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        for name in ("initialize_state", "predict_trial", "update_state"):
            if getattr(cls, name) is not getattr(Learner, name):
                raise TypeError(
                    f"{cls.__name__} inherits a kernel, which would ignore {name}; subclass Learner instead."
                )

    def _simulate_with_state(
        self, training: Training, simulator: KernelSimulator, trace_size: int, final_size: int
    ) -> tuple[Population, Array, Array]:
        """Return the population, the trace and the final state. The arrays have the learners as their first axis."""
        predictor = self._create_predictor(training, simulator)
        values, learner_count = predictor.validate_values({})[0], simulator.count_learners(training)
        probabilities, trace, final = simulator.run_kernel(training, values, 0, learner_count, trace_size, final_size)
        predictor.raise_if_diverged(final[:1], values)
        return predictor.apply_lapse_rate(Population.alike(probabilities), values)[0], trace.transpose(2, 0, 1), final.T

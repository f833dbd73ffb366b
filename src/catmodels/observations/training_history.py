"""A participant's training, and the designs that are created from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from catmodels.design import Design, Probes
from catmodels.models.base import Model
from catmodels.observations.dimension_transform import DimensionTransform
from catmodels.observations.stimulus_encoding import StimulusEncoding
from catmodels.training import Blocks, Training, Transfer, Trials
from catmodels.trial_sequences import TrialSequences
from catmodels.validation import Array, Indices

DEFAULT_LEARNER_COUNT = 256


@dataclass(frozen=True)
class SimulationOptions:
    """The number of runs of a learner whose trial orders or choices are random, and their seed."""

    learners: int = DEFAULT_LEARNER_COUNT
    seed: int = 0


@dataclass(frozen=True, eq=False)
class TrainingHistory:
    """Items, which are stimuli in the user's coordinates with a label or -1, and how they were presented.

    They were presented in an `order` of items, in shuffled `blocks`, or else are stored with their `frequencies`.
    """

    categories: Sequence[str]
    stimuli: Array
    labels: Indices
    frequencies: Array
    order: Indices | None = None
    blocks: int | None = None
    transform: DimensionTransform = field(default_factory=DimensionTransform)

    def _get_name_keywords(self, encoding: StimulusEncoding) -> dict[str, Any]:
        return {
            "dimension_names": self.transform.select_names(encoding.dimension_names),
            "category_names": self.categories,
        }

    def _append_probes(self, probes: Array | None) -> tuple[Array, Indices]:
        """Return the transformed points and the labels of the items, followed by the probes."""
        if probes is None:
            return self.transform.transform_points(self.stimuli), self.labels
        return self.transform.transform_points(np.vstack([self.stimuli, probes])), np.append(
            self.labels, np.full(len(probes), -1)
        )

    def create_training(
        self,
        phases: Sequence[Blocks | Trials | Transfer],
        encoding: StimulusEncoding,
        simulation: SimulationOptions,
        probes: Array | None = None,
    ) -> Training:
        """Return a learner's design with these phases, whose stimuli are the items and then the probes."""
        stimuli, labels = self._append_probes(probes)
        frequencies = np.append(self.frequencies, np.zeros(len(labels) - len(self.labels)))
        options = {"learners": simulation.learners, "seed": simulation.seed, **self._get_name_keywords(encoding)}
        return Training(stimuli, labels, phases, frequencies, **options)

    def create_sequences(
        self, orders: Any, encoding: StimulusEncoding, probes: Array | None = None, **timing: Any
    ) -> TrialSequences:
        """Return the design in which the items, and then the probes, are presented in these `orders`."""
        features = self.transform.select_names(encoding.features)
        items, labels = self._append_probes(probes)
        return TrialSequences(items, labels, orders, features=features, **timing, **self._get_name_keywords(encoding))

    def drop_trailing_tests(self) -> TrainingHistory:
        """Return the history up to its last feedback. Later trials teach a learner nothing, but use random numbers."""
        if self.order is None:
            return self
        return replace(self, order=self.order[: np.flatnonzero(self.labels[self.order] >= 0).max(initial=-1) + 1])

    def create_test_design(
        self,
        model: Model,
        probes: Array,
        encoding: StimulusEncoding,
        simulation: SimulationOptions,
        **withheld: Any,
    ) -> Design:
        """Return a test without feedback, directly after all the training. `withheld` is as for a Design."""
        if not len(self.labels):
            return Probes(self.transform.transform_points(probes), **self._get_name_keywords(encoding))
        probe_items = len(self.labels) + np.arange(len(probes))
        if model.capabilities.is_learner:
            training = Blocks(self.blocks or 0) if self.order is None else Trials(self.order, record=False)
            return self.create_training([training, Transfer(probe_items)], encoding, simulation, probes)
        if self.order is not None:
            timing = dict.fromkeys(("first_trial", "last_time"), len(self.order))
            return self.create_sequences(np.append(self.order, probe_items), encoding, probes, **timing)
        probes = self.transform.transform_points(probes)
        exemplars = self.transform.transform_points(self.stimuli)
        features = self.transform.select_names(encoding.features)
        return Design(
            probes,
            exemplars,
            self.labels,
            self.frequencies,
            features=features,
            **withheld,
            **self._get_name_keywords(encoding),
        )

    @property
    def signature(self) -> tuple[Any, ...]:
        """A key for equality. Its last entry is the part that may differ within a batch: `Design.history`."""
        arrays = (self.stimuli, self.labels, self.frequencies, *(() if self.order is None else [self.order]))
        return (*self.categories, self.blocks, self.transform, *(array.tobytes() for array in arrays))

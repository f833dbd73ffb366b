"""The prediction of every model: observer types, each with a weight and response probabilities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from catmodels._core import LANES, kernels
from catmodels._core.parallel import run_in_chunks
from catmodels.exceptions import InputError
from catmodels.validation import (
    Array,
    Indices,
    check_array_size,
    check_length,
    to_float_array,
    validate_indices,
    validate_integer,
    validate_nonnegative,
    validate_range,
)

MAX_PROFILES = 2**24
MAX_PRESENTATIONS = 1000


def allocate_batch_array(*shape: int) -> Array:
    """Return an uninitialized array whose first axis, the batch, is contiguous if it fills half the SIMD lanes."""
    if shape[0] < LANES // 2:
        return np.empty(shape)
    return np.empty((*shape[1:], shape[0])).transpose(-1, *range(len(shape) - 1))


@dataclass(frozen=True, eq=False)
class Population:
    """A model's prediction: observer types, each with a weight and response probabilities.

    An *observer type* is a group of participants who all have the same response probabilities. The GCM has one type,
    RULEX one for each rule, and a learner one for each simulated participant. An *event* is one occasion for which
    those probabilities are predicted, such as a test stimulus or a trial; the design numbers the events.

    A batch of predictions has one more axis at the front of every array, and indexing it selects one prediction. The
    constructor checks only the shapes; `from_arrays` also checks the values.

    Parameters
    ----------
    weights : ndarray of shape (type_count,)
        The proportion of participants of each type.
    type_probabilities : ndarray of shape (type_count, event_count, category_count)
        Each type's response probabilities.
    type_times : ndarray of shape (type_count, event_count), optional
        Each type's mean response times, if the model predicts them.

    Raises
    ------
    InputError
        If the shapes do not match.

    Examples
    --------
    >>> population = Population.from_arrays([0.5, 0.5], [[[1, 0], [1, 0]], [[0, 1], [0, 1]]])
    >>> population.probabilities[:, 0]
    array([0.5, 0.5])
    >>> population.profiles()  # AA, AB, BA, BB
    array([0.5, 0. , 0. , 0.5])
    """

    weights: Array
    type_probabilities: Array
    type_times: Array | None = None

    def __post_init__(self) -> None:
        for name in ("weights", "type_probabilities"):
            object.__setattr__(self, name, to_float_array(name, getattr(self, name)))
        type_shape, shape = self.weights.shape, self.type_probabilities.shape
        if len(type_shape) not in (1, 2) or shape[:-2] != type_shape or 0 in (type_shape[-1], shape[-1]):
            raise InputError(
                f"weights has shape {type_shape} and type_probabilities {shape}, "
                "but they must be (type_count,) and (type_count, event_count, category_count)."
            )
        if self.type_times is not None:
            times = to_float_array("type_times", self.type_times)
            if times.shape != shape[:-1]:
                raise InputError(f"type_times has shape {times.shape}, but type_probabilities requires {shape[:-1]}.")
            object.__setattr__(self, "type_times", times)

    @classmethod
    def from_arrays(cls, weights: ArrayLike, type_probabilities: ArrayLike) -> Population:
        """Create a population from arrays, and check their values.

        Parameters
        ----------
        weights : array_like of shape (type_count,) or (batch_size, type_count)
            Nonnegative weights, which are rescaled to sum to 1.
        type_probabilities : array_like of shape (..., type_count, event_count, category_count)
            Probabilities that sum to 1 over the categories.

        Returns
        -------
        Population
            A batch, if `weights` has two axes.

        Raises
        ------
        InputError
            If a shape or a value is invalid.
        """
        raw_weights = validate_nonnegative("weights", weights, 1, 2)
        totals = raw_weights.sum(axis=-1, keepdims=True)
        if not totals.all():
            raise InputError("weights is all zeros; at least one value must be positive.")
        probabilities = validate_range("type_probabilities", type_probabilities, 0, 1, 3, 4)
        if not np.allclose(probabilities.sum(axis=-1), 1, rtol=0, atol=1e-6):
            raise InputError("type_probabilities must sum to 1 over the categories, its last axis.")
        return cls(raw_weights / totals, probabilities)

    @classmethod
    def alike(cls, type_probabilities: Array) -> Population:
        """Create a population whose observer types have equal weights.

        Parameters
        ----------
        type_probabilities : ndarray of shape (..., type_count, event_count, category_count)
            Each type's response probabilities. Their values are not checked.

        Returns
        -------
        Population
            A batch, if `type_probabilities` has four axes.
        """
        probabilities = to_float_array("type_probabilities", type_probabilities, 3, 4)
        type_shape = probabilities.shape[:-2]
        return cls(np.full(type_shape, 1 / max(type_shape[-1], 1)), probabilities)  # the constructor rejects 0 types

    def __getitem__(self, index: int) -> Population:
        """Return one member of a batch."""
        if self.weights.ndim == 1:
            raise TypeError("This population is not a batch.")
        times = None if self.type_times is None else self.type_times[index]
        return Population(self.weights[index], self.type_probabilities[index], times)

    def select_observer_type(self, observer_type: int) -> Population:
        """Return the population that consists of one observer type.

        Parameters
        ----------
        observer_type : int
            The index of the type, from 0.

        Returns
        -------
        Population
            Its only type has weight 1, and keeps its probabilities and response times.
        """
        indices = [validate_integer("observer_type", observer_type, 0, self.weights.shape[-1] - 1)]
        times = None if self.type_times is None else self.type_times[..., indices, :]
        return Population(np.ones((*self.weights.shape[:-1], 1)), self.type_probabilities[..., indices, :, :], times)

    def apply_lapse_rate(self, lapse: Array) -> Population:
        """Mix the probabilities of a batch with uniform guesses.

        Parameters
        ----------
        lapse : ndarray of shape (batch_size,)
            The proportion of responses that are guesses.

        Returns
        -------
        Population
            Its probabilities are (1 - lapse) * type_probabilities + lapse / category_count.
        """
        lapse = to_float_array("lapse", lapse, 1)
        if not lapse.any():
            return self
        if (batch_shape := self.weights.shape[:-1]) != lapse.shape and not (batch_shape and len(lapse) == 1):
            raise InputError(f"lapse has shape {lapse.shape}, but the population's batch has shape {batch_shape}.")
        rate = lapse[:, None, None, None]
        probabilities = self.type_probabilities * (1 - rate)
        probabilities += rate / self.category_count
        return Population(self.weights, probabilities, self.type_times)

    @property
    def event_count(self) -> int:
        """The number of events."""
        return int(self.type_probabilities.shape[-2])

    @property
    def category_count(self) -> int:
        """The number of response categories."""
        return int(self.type_probabilities.shape[-1])

    @cached_property
    def probabilities(self) -> Array:
        """The response probabilities averaged over the types, of shape (event_count, category_count)."""
        if self.weights.shape[-1] == 1:
            return self.type_probabilities[..., 0, :, :]
        weights, probabilities = self._get_batch_arrays()
        out = allocate_batch_array(len(weights), self.event_count, self.category_count)
        kernels.mix_types(weights, probabilities, out)
        return self._restore_shape(out)

    @property
    def times(self) -> Array:
        """The mean response times averaged over the types, of shape (event_count,)."""
        if self.type_times is None:
            raise InputError("This model does not predict response times.")
        times: Array = (self.weights[..., None] * self.type_times).sum(axis=-2)
        if times.ndim == 1 and not np.isfinite(times).all():
            raise InputError("A response time is infinite, because a summed similarity is 0; lower the sensitivity.")
        return times

    def draw(
        self, rng: np.random.Generator, events: ArrayLike | None = None, types: ArrayLike | None = None
    ) -> Indices:
        """Sample the responses of participants, each of whom keeps one observer type throughout.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of random numbers.
        events : array_like of shape (trial_count,) or (participant_count, trial_count), optional
            The index of each trial's event. The default is one participant who has every event in turn.
        types : array_like of shape (participant_count,), optional
            Each participant's observer type. By default it is sampled with the probabilities `weights`.

        Returns
        -------
        ndarray of int
            The category chosen on each trial, with the shape of `events`.

        Raises
        ------
        InputError
            If an argument is invalid, or the population is a batch.
        """
        if self.weights.ndim == 2:
            raise InputError(f"draw needs one population, but this is a batch of {len(self.weights)}; index it first.")
        if not isinstance(rng, np.random.Generator):
            raise InputError(f"rng must be a numpy.random.Generator, not {rng!r}.")
        event_indices = self._validate_events(events, 1, 2)
        flat_indices = event_indices
        if types is not None or len(self.weights) > 1:
            type_indices = self._select_types(rng, types, len(np.atleast_2d(event_indices)))
            flat_indices = type_indices.reshape(*event_indices.shape[:-1], 1) * self.event_count + event_indices
        uniform_draws = rng.random(event_indices.shape)
        cumulative_probabilities = np.zeros(self.type_probabilities.shape[:2])
        responses = np.zeros(event_indices.shape, np.intp)
        for category in range(self.category_count - 1):
            cumulative_probabilities += self.type_probabilities[..., category]
            responses += uniform_draws >= cumulative_probabilities.ravel()[flat_indices]
        return responses

    def profiles(
        self, events: ArrayLike | None = None, listed: ArrayLike | None = None, *, presentations: int = 1
    ) -> Array:
        """Compute the probability that a participant shows each generalization profile.

        A *profile* assigns one category to each of `events`: the category that is chosen on a majority of the event's
        presentations, with ties broken at random.

        Parameters
        ----------
        events : array_like of int, optional
            The indices of the events in a profile. The default is all events.
        listed : array_like of shape (profile_count, len(events)), optional
            The categories in each requested profile. The default is every profile, in lexicographic order.
        presentations : int, default 1
            The number of presentations of each event. More than 1 requires two categories.

        Returns
        -------
        ndarray of shape (profile_count,) or (batch_size, profile_count)
            The probabilities.

        Raises
        ------
        InputError
            If an argument is invalid, or `listed` is omitted and there are more than 2^24 profiles.
        """
        weights, probabilities = self._get_batch_arrays()
        event_indices = self._validate_events(events, 1)
        # Random tie-breaking makes an even number of presentations equivalent to one fewer.
        majority_count = (validate_integer("presentations", presentations, 1, MAX_PRESENTATIONS) + 1) // 2
        if presentations > 1 and self.category_count != 2:
            raise InputError(
                f"presentations must be 1 unless there are 2 categories, but there are {self.category_count}."
            )
        if listed is None:
            return self._restore_shape(_compute_all_profiles(weights, probabilities, event_indices, majority_count))
        profiles = validate_indices("listed", listed, self.category_count, "category", 2)
        check_length("each row of listed", profiles.shape[1], len(event_indices), "event")
        out = allocate_batch_array(len(weights), len(profiles))
        kernels.compute_listed_profiles(weights, probabilities, event_indices, majority_count, profiles, out)
        return self._restore_shape(out)

    def _select_types(self, rng: np.random.Generator, types: ArrayLike | None, participant_count: int) -> Indices:
        """Return each participant's observer type: the validated `types`, or else a random sample."""
        if types is None:
            try:
                return np.asarray(rng.choice(len(self.weights), participant_count, p=self.weights))
            except ValueError:
                raise InputError(f"weights must be nonnegative and sum to 1, but is {self.weights}.") from None
        type_indices = validate_indices("types", types, len(self.weights), "observer type", 0, 1)
        check_length("types", len(type_indices), participant_count, "participant")
        return type_indices

    def _validate_events(self, events: ArrayLike | None, *axis_counts: int) -> Indices:
        if events is None:
            return np.arange(self.event_count)
        return validate_indices("events", events, self.event_count, "event", *axis_counts)

    def _get_batch_arrays(self) -> tuple[Array, Array]:
        """Return `weights` and `type_probabilities` with a batch axis."""
        if self.weights.ndim == 2:
            return self.weights, self.type_probabilities
        return self.weights[None], self.type_probabilities[None]

    def _restore_shape(self, batch: Array) -> Array:
        """Remove the batch axis of a result, unless this population is a batch."""
        return batch if self.weights.ndim == 2 else batch.reshape(batch.shape[1:])


def _compute_all_profiles(weights: Array, probabilities: Array, events: Indices, majority_count: int) -> Array:
    """Return the probability of every profile, of shape (batch_size, category_count ** len(events))."""
    batch_size, category_count, event_count = len(weights), probabilities.shape[-1], len(events)
    if event_count * np.log2(category_count) > np.log2(MAX_PROFILES):
        raise InputError(
            f"events gives {category_count}^{event_count} profiles, past the limit of {MAX_PROFILES:,}; "
            "select the profiles that you need with listed."
        )
    profile_count = category_count**event_count
    check_array_size("The batch's profiles", batch_size * profile_count, "take a smaller batch")
    # The result is a matrix, with a row for each profile of the leading events and a column for each of the rest.
    leading_event_count = event_count // 2
    row_count = category_count**leading_event_count
    column_count = profile_count // row_count
    out = np.empty((batch_size, row_count, column_count))

    def compute_rows(start: int, stop: int) -> None:
        kernels.compute_all_profiles(
            weights, probabilities, events, majority_count, leading_event_count, out, start, stop
        )

    run_in_chunks(compute_rows, row_count, 0.1 * weights.size * column_count)
    return out.reshape(batch_size, profile_count)

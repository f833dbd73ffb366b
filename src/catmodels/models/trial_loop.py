"""The loop over trials for a learner that is written in NumPy."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catmodels._core import LANES
from catmodels.parameters import Values
from catmodels.training import BY_LEARNER, SHUFFLED, Training
from catmodels.validation import Array, Indices, check_array_size
lazy from catmodels.models.learner import Learner


class _LearnerTrials(NamedTuple):
    """Each learner's trials, as arrays of shape (learner_count, trial_count)."""

    rows: Indices  # of the training's stimuli
    has_feedback: NDArray[np.bool_]
    events: Indices  # the event that the trial's probabilities are added to, or -1
    weights: Array  # their weight in that event's mean

    def select_learners(self, learners: Indices) -> _LearnerTrials:
        return _LearnerTrials._make(array[learners] for array in self)


def simulate_learners(
    learner: Learner, training: Training, values: Values, first_learner: int, learner_count: int
) -> Array:
    """Return probabilities of shape (batch_size, learner_count, event_count, category_count).

    A run that gives a probability which is not finite has diverged, and is NaN for every event.
    """
    batch_size = len(next(iter(values.values())))
    shape = (batch_size, learner_count, training.event_count, training.category_count)
    check_array_size("The learners' results", int(np.prod(shape)), "use fewer learners, or predict with pooled=True")
    out = np.empty(shape)
    if not out.size:
        return out
    trials = _expand_schedule(training, first_learner, learner_count)
    # `update_state` acts on all of its runs, so they must have feedback on the same trials.
    groups: dict[bytes, list[int]] = {}
    for index, has_feedback in enumerate(trials.has_feedback):
        groups.setdefault(has_feedback.tobytes(), []).append(index)
    # Each parameter vector of a stochastic learner gets the same random numbers, so that their losses are comparable.
    batches = [slice(index, index + 1) for index in range(batch_size)] if learner.is_stochastic else [slice(None)]
    for learners in map(np.array, groups.values()):
        seed = np.random.default_rng([training.seed, 1, first_learner + learners.item(0)]).integers(2**62)
        seeded_training, group_trials = training.with_seed(int(seed)), trials.select_learners(learners)
        for batch in batches:
            batch_values = {name: value[batch] for name, value in values.items()}
            out[batch, learners] = _run_trials(learner, seeded_training, batch_values, group_trials)
    out[~np.isfinite(out).all(axis=(2, 3))] = np.nan
    return out


def _run_trials(learner: Learner, training: Training, values: Values, trials: _LearnerTrials) -> Array:
    """Simulate each parameter vector with each learner in `trials`, who all have feedback on the same trials."""
    batch_size, learner_count = len(next(iter(values.values()))), len(trials.rows)
    run_count, category_count = batch_size * learner_count, training.category_count
    parameters = {name: value.repeat(learner_count, axis=0) for name, value in values.items()}
    targets = np.eye(category_count + 1, category_count)[training.labels]
    out = np.zeros((training.event_count, learner_count, batch_size, category_count))
    learners, learner_of_run = np.arange(learner_count), np.tile(np.arange(learner_count), batch_size)
    with np.errstate(all="ignore"):
        state = learner.initialize_state(training, parameters, run_count)
        for rows, has_feedback, events, weights in zip(*(array.T for array in trials), strict=True):
            run_rows = rows.take(learner_of_run)
            stimuli = training.stimuli.take(run_rows, axis=0)
            probabilities = np.asarray(learner.predict_trial(state, stimuli, parameters))
            if probabilities.shape != (run_count, category_count):
                raise TypeError(
                    f"{type(learner).__name__}.predict_trial must return shape (run_count, category_count) = "
                    f"{run_count, category_count}, but returned {probabilities.shape}."
                )
            if events[0] >= 0:
                by_learner = probabilities.reshape(batch_size, learner_count, category_count).swapaxes(0, 1)
                out[events, learners] += weights[:, None, None] * by_learner
            if has_feedback[0]:
                new_state = learner.update_state(state, stimuli, targets.take(run_rows, axis=0), parameters)
                state = state if new_state is None else new_state
    return out.transpose(2, 1, 0, 3)


def _expand_schedule(training: Training, first_learner: int, learner_count: int) -> _LearnerTrials:
    """Return the trials of the learners from `first_learner` on, which is a multiple of LANES."""
    schedule, shape = training.schedule, (learner_count, training.trial_count)
    trials = _LearnerTrials(np.empty(shape, np.intp), np.empty(shape, bool), np.empty(shape, np.intp), np.ones(shape))
    # One generator for each LANES learners makes a learner's order independent of how many others are simulated.
    first_learners = range(first_learner, first_learner + learner_count, LANES) if training.is_shuffled else ()
    generators = [np.random.default_rng([training.seed, 0, first]) for first in first_learners]
    end = 0
    for kind, first, length, gives_feedback, first_event in schedule.segments.tolist():
        span, end = slice(end, end + length), end + length
        entries = np.arange(first, first + length)
        event_offsets = entries - first
        if kind == SHUFFLED:
            orders = [rng.permuted(np.tile(entries, (LANES, 1)), axis=1) for rng in generators]
            entries = np.vstack(orders)[:learner_count]
            event_offsets, trials.weights[:, span] = schedule.event_offsets[entries], schedule.event_weights[entries]
        if kind == BY_LEARNER:
            rows = schedule.orders[first_learner : first_learner + learner_count, entries]
        else:
            rows = schedule.rows[entries]
        trials.rows[:, span] = rows
        trials.has_feedback[:, span] = bool(gives_feedback) & (training.labels[rows] >= 0)
        trials.events[:, span] = first_event + event_offsets if first_event >= 0 else -1
    return trials

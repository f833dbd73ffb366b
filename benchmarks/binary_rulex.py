"""Binary RULEX on the 5-4 structure. The peer draws its own random numbers, so agreement is statistical."""

from collections.abc import Iterator

import numba
import numpy as np

import catmodels as cm
from benchmarks.harness import TimingRow, compare_with_peers

PATTERNS = np.array([1, 5, 4, 2, 8, 3, 9, 14, 15, 6, 7, 0, 13, 10, 12, 11])
LABELS = np.repeat([0, 1, -1], [5, 4, 7])
PAIRS = np.array([(a, b) for a in range(4) for b in range(a)])

# Patterns are bit masks of the four dimensions. An exception is a row of (mask, masked pattern, label).


@numba.njit
def compute_probability_a(pattern, exceptions, exception_count, cell_counts, first_dimension, second_dimension):
    """Return P(A) from the matching exceptions or, if there is none, from the rule."""
    match_count = match_count_a = 0
    for j in range(exception_count):
        if pattern & exceptions[j, 0] == exceptions[j, 1]:
            match_count += 1
            match_count_a += exceptions[j, 2] == 0
    if match_count:
        return match_count_a / match_count
    cell = 2 * (pattern >> first_dimension & 1) + (pattern >> second_dimension & 1)
    return 0.5 * (1 + np.sign(cell_counts[cell, 0] - cell_counts[cell, 1]))


@numba.njit
def shuffle_range(values, start, stop):
    """Shuffle values[start:stop] in place."""
    for index in range(start, stop - 1):
        other_index = index + int(np.random.random() * (stop - index))
        values[index], values[other_index] = values[other_index], values[index]


@numba.njit(fastmath=True, error_model="numpy")
def run_numba(learner_count, storage, criterion):
    """Return the mean P(A) of each pattern under the default model, with the other parameters as constants."""
    out = np.empty((learner_count, 16))
    order = np.arange(9)
    cell_counts = np.zeros((4, 2), np.int64)
    exceptions = np.empty((144, 3), np.int64)
    rule_queue = np.concatenate((np.arange(4), np.arange(4), np.arange(6)))
    for learner in range(learner_count):
        for start, stop in ((0, 4), (4, 8), (8, 14)):
            shuffle_range(rule_queue, start, stop)
        tried_rule_count = rule_trial_count = exception_count = first_dimension = second_dimension = 0
        is_rule_final = False
        cell_counts[:] = 0
        for _ in range(16):
            shuffle_range(order, 0, 9)
            for item in order:
                pattern = PATTERNS[item]
                label = LABELS[item]
                if is_rule_final:
                    probability_a = compute_probability_a(
                        pattern, exceptions, exception_count, cell_counts, first_dimension, second_dimension
                    )
                    if probability_a == 1 - label:
                        continue
                    kept_count = 0
                    for j in range(exception_count):
                        if pattern & exceptions[j, 0] != exceptions[j, 1] or exceptions[j, 2] == label:
                            for column in range(3):
                                exceptions[kept_count, column] = exceptions[j, column]
                            kept_count += 1
                    exception_count = kept_count
                    if (np.random.random() < probability_a) != (label == 0):
                        mask = (1 << first_dimension | 1 << second_dimension) * (rule_trial_count > 0)
                        storage_probability = 1.0
                        for m in range(4):
                            if mask >> m & 1 or np.random.random() < storage:
                                mask = mask | 1 << m
                                storage_probability = storage_probability * storage
                        if mask and np.random.random() < storage_probability:
                            exceptions[kept_count, 0] = mask
                            exceptions[kept_count, 1] = pattern & mask
                            exceptions[kept_count, 2] = label
                            exception_count += 1
                    continue
                if rule_trial_count == 0:
                    if tried_rule_count == 14:
                        is_rule_final = True
                        continue
                    first_dimension = second_dimension = rule_queue[tried_rule_count]
                    if tried_rule_count >= 8:
                        first_dimension, second_dimension = PAIRS[first_dimension, 0], PAIRS[first_dimension, 1]
                    tried_rule_count += 1
                rule_trial_count = rule_trial_count + 1
                cell = 2 * (pattern >> first_dimension & 1) + (pattern >> second_dimension & 1)
                cell_counts[cell, label] += 1
                correct_count = max(cell_counts[cell, 0], cell_counts[cell, 1])
                if tried_rule_count <= 8:
                    cell_counts[3 - cell, 1 - label] += 1
                elif rule_trial_count >= 9:
                    correct_count = 0
                    for other_cell in range(4):
                        correct_count += max(cell_counts[other_cell, 0], cell_counts[other_cell, 1])
                required_count = 1.0 * rule_trial_count
                if tried_rule_count > 4 and tried_rule_count <= 8:
                    required_count *= criterion
                if tried_rule_count > 4 and rule_trial_count >= 9 and correct_count >= required_count:
                    is_rule_final = True
                elif (tried_rule_count <= 4 or rule_trial_count >= 9) and correct_count < required_count:
                    rule_trial_count = 0
                    cell_counts[:] = 0
        for item in range(16):
            out[learner, item] = compute_probability_a(
                PATTERNS[item], exceptions, exception_count, cell_counts, first_dimension, second_dimension
            )
    return out.sum(axis=0) / learner_count


def run_suite(learner_count: int = 20_000) -> Iterator[TimingRow]:
    stimuli = PATTERNS[:, None] >> np.arange(4) & 1

    def run_catmodels():
        training = cm.Training(stimuli, LABELS, [cm.Blocks(16), cm.Transfer()], learners=learner_count)
        return cm.BinaryRULEX(storage=0.5, criterion=0.8).on(training).predict().probabilities[:, 0]

    peers = {"Numba": lambda: run_numba(learner_count, 0.5, 0.8)}
    # Five standard errors of the difference between two simulations.
    yield from compare_with_peers(
        "binary RULEX",
        f"{learner_count} learners x 144 trials",
        run_catmodels,
        peers,
        absolute_tolerance=3.5 / learner_count**0.5,
    )

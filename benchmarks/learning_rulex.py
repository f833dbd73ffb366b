"""The learning RULEX, against Numba. The random numbers differ, so only the means are compared."""

import math
from collections.abc import Iterator

import numba
import numpy as np

import catmodels as cm
from benchmarks.harness import TimingRow, compare_with_peers

GRID = np.array([(x, y) for y in range(1, 5) for x in range(1, 5)], float)
ITEMS = GRID[[5, 9, 10, 0, 2, 7, 12]]
LABELS = np.array([0, 0, 0, 1, 1, 1, 1])
SETTINGS = {"sensitivity": 2, "criterion": 0.3, "noise": 0.4, "storage": 0.4, "tolerance": 1.5, "doubling": 0.4}


@numba.njit(error_model="numpy")
def run_numba(items, labels, probes, learner_count, block_count, rng):
    """Return the mean P(B) of each probe after `block_count` blocks, with the values of SETTINGS as constants."""
    similarity = np.exp(-2 * np.abs(np.expand_dims(probes, 1) - items).sum(axis=2))
    drop_probabilities = 1 / (1 + np.exp(2 * (1.5 - np.arange(8))))
    probability_sums_b = np.zeros(len(probes))
    order = np.arange(7)
    for _ in range(learner_count):
        dimension = -1
        low = 0.0
        high = 0.0
        inside_category = 0
        exception_mask = 0
        exception_count = 0
        for trial in range(7 * block_count):
            position = trial % 7
            swap_index = position + int(rng.random() * (7 - position))
            order[position], order[swap_index] = order[swap_index], order[position]
            item = order[position]
            if dimension >= 0:
                is_correct = (low < items[item, dimension] < high) == (inside_category == labels[item])
                if is_correct or exception_mask >> item & 1:
                    continue
                if rng.random() >= drop_probabilities[exception_count]:
                    if rng.random() < 0.4:
                        exception_mask = exception_mask | 1 << item
                        exception_count = exception_count + 1
                    continue
            dimension = int(rng.random() >= 0.7)
            first = int(rng.random() * 3)
            exception_mask = 0
            exception_count = 0
            low = first + 1.5
            high = np.inf
            if rng.random() < 0.4:
                second = (first + 1 + int(rng.random() * 2)) % 3 + 1.5
                low, high = min(low, second), max(low, second)
            inside_category = labels[item] if low < items[item, dimension] < high else 1 - labels[item]
        for i in range(len(probes)):
            x = probes[i, dimension]
            scale = 0.4 * math.sqrt(2)
            inside_probability = (math.erf((high - x) / scale) - math.erf((low - x) / scale)) / 2
            evidence_b = 0.3 * (inside_probability if inside_category else 1 - inside_probability)
            total = 0.3
            for item in range(7):
                if exception_mask >> item & 1:
                    evidence_b = evidence_b + similarity[i, item] * labels[item]
                    total = total + similarity[i, item]
            probability_sums_b[i] += evidence_b / total
    return probability_sums_b / learner_count


def run_suite(learner_count: int = 8192) -> Iterator[TimingRow]:
    rng = np.random.default_rng(0)
    phases = [cm.Blocks(40), cm.Transfer(7 + np.arange(16))]
    training = cm.Training(np.vstack([ITEMS, GRID]), np.append(LABELS, [-1] * 16), phases, learners=learner_count)
    model = cm.LearningRULEX(**SETTINGS, salience=[0.7, 0.3], edge=0, lapse=0, pooled=True)
    yield from compare_with_peers(
        "learning RULEX",
        f"{learner_count} learners x 280 trials",
        lambda: model.on(training).predict().probabilities[:, 1],
        {"Numba": lambda: run_numba(ITEMS, LABELS, GRID, learner_count, 40, rng)},
        absolute_tolerance=4.5 * np.sqrt(2 * 0.25 / learner_count),
    )

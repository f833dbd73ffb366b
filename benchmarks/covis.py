"""COVIS at its published values, against Numba. The random numbers differ, so only the means are compared."""

from collections.abc import Iterator
from itertools import product

import numba
import numpy as np

import catmodels as cm
from benchmarks.harness import TimingRow, compare_with_peers

CUBE = np.array(list(product([0.0, 1.0], repeat=4)))


@numba.njit(error_model="numpy")
def run_numba(stimuli, labels, orders, width, rng):
    """Return the proportion of B responses on each trial, over the learners whose trial orders are `orders`."""
    unit_count, rule_count = stimuli.shape
    activations = np.empty((unit_count, unit_count))
    for item in range(unit_count):
        activations[item] = np.exp(np.maximum(-((stimuli - stimuli[item]) ** 2).sum(axis=1) / width, -300))
    counts_b = np.zeros(orders.shape[1])
    rule_weights = np.empty(rule_count)
    for order in orders:
        weights = rng.uniform(0.001, 0.0035, (2, unit_count))
        salience = np.full(rule_count, 1 / rule_count)
        rule = int(rng.random() * rule_count)
        explicit_trust = 0.99
        max_difference = 0.0
        expected_reward = 0.0
        reward = 0.0
        for trial, item in enumerate(order):
            discriminant = stimuli[item, rule] - 0.5
            unit_activations = activations[item]
            output_a = 0.0125 * rng.standard_normal()
            output_b = 0.0125 * rng.standard_normal()
            for j in range(unit_count):
                output_a = output_a + weights[0, j] * unit_activations[j]
                output_b = output_b + weights[1, j] * unit_activations[j]
            max_difference = max(max_difference, abs(output_b - output_a))
            is_explicit = (
                explicit_trust * abs(discriminant) / 0.5
                > (1 - explicit_trust) * abs(output_b - output_a) / max_difference
            )
            counts_b[trial] += discriminant > 0 if is_explicit else output_b > output_a
            expected_reward += 0.025 * (reward - expected_reward)
            reward = 1.0 if (output_b > output_a) == labels[item] else -1.0
            dopamine_change = min(max(0.2 + 0.8 * (reward - expected_reward), 0.0), 1.0) - 0.2
            for k in range(2):
                excess = (output_b if k else output_a) - 0.0022
                potentiation = 0.65 * max(excess, 0.0) * max(dopamine_change, 0.0)
                depression = 0.19 * max(excess, 0.0) * max(-dopamine_change, 0.0) + 0.02 * max(
                    max(-excess, 0.0) - 0.01, 0.0
                )
                for j in range(unit_count):
                    weights[k, j] += unit_activations[j] * (
                        potentiation * max(1 - weights[k, j], 0.0) - depression * weights[k, j]
                    )
            if (discriminant > 0) == labels[item]:
                salience[rule] = salience[rule] + 0.0025
                explicit_trust = explicit_trust + 0.01 * (1 - explicit_trust)
                continue
            salience[rule] = max(salience[rule] - 0.02, 0.0)
            explicit_trust = explicit_trust * 0.96
            rule_weights[:] = salience
            rule_weights[rule] += 1
            rule_weights[int(rng.random() * rule_count)] += rng.poisson(5)
            remaining_weight = rng.random() * rule_weights.sum() - rule_weights[0]
            rule = 0
            while remaining_weight > 0 and rule < rule_count - 1:
                rule += 1
                remaining_weight -= rule_weights[rule]
    return counts_b / len(orders)


def run_suite(learner_count: int = 4096) -> Iterator[TimingRow]:
    rng = np.random.default_rng(0)
    labels = 1 * (CUBE[:, :3].sum(axis=1) >= 2)
    order = rng.integers(16, size=200)
    training = cm.Training(CUBE, labels, [cm.Trials(order)], learners=learner_count)
    model = cm.COVIS(rules=[[m, 0.5, 1, 0.5] for m in range(4)], pooled=True)
    orders = np.tile(order, (learner_count, 1))
    yield from compare_with_peers(
        "COVIS",
        f"{learner_count} learners x 200 trials",
        lambda: model.on(training).predict().probabilities[:, 1],
        {"Numba": lambda: run_numba(CUBE, labels, orders, 0.01, rng)},
        absolute_tolerance=4.5 * np.sqrt(2 * 0.25 / learner_count),
    )

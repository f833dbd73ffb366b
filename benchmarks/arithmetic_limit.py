"""Measure each kernel's rate as a fraction of the processor's arithmetic limit, on one thread.

The limit is the rate of multiply-adds in a large matrix product by BLAS. A kernel's operations are counted from its
source, with a multiply-add, a division, a root or a comparison as one each, so its fraction is approximate.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import catmodels as cm
from benchmarks.harness import measure_best_times
from catmodels._core import kernels
from catmodels.fitting.estimate import build_problem
from catmodels.search.fisher_scoring import compute_loss_derivatives

# Operation counts of 2^x, ln x and the normal tail probability
EXP_COST = 14
LOG_COST = 17
TAIL_COST = 42
rng = np.random.default_rng(0)


def prepare_similarity(dimension_count: int, **settings: Any) -> Callable[[], Any]:
    """Return a call that sums the similarities of 1,024 probes to 1,024 exemplars."""
    return partial(
        cm.summed_similarity, *rng.random((2, 1024, dimension_count)), np.arange(1024) % 2, sensitivity=3, **settings
    )


def prepare_likelihood(model: cm.Model, design: cm.Design, batch_size: int) -> Callable[[], Any]:
    """Return a call that computes the likelihood and its derivatives at `batch_size` parameter vectors."""
    problem = build_problem(model, [(design, cm.Likelihood(rng.integers(1, 9, (design.event_count, 2))))])
    reparameterization = problem.reparameterization
    values = reparameterization.space.to_values(reparameterization.space.generate_starts(batch_size, 0))
    return partial(
        compute_loss_derivatives,
        problem.create_evaluator(),
        values,
        np.zeros(batch_size, np.intp),
    )


def prepare_learning(model: cm.Learner) -> Callable[[], Any]:
    """Return a call that trains 1,024 learners for 256 trials on 32 stimuli."""
    training = cm.Training(rng.random((32, 3)), np.arange(32) % 2, [cm.Blocks(8), cm.Transfer([0])], learners=1024)
    return model.on(training).predict


def generate_cases() -> Iterator[tuple[str, Callable[[], Any], float]]:
    """Yield each kernel's name, a call that runs it, and the operation count of that call."""
    yield "similarity, 2-D city-block", prepare_similarity(2), 2**20 * 4
    yield "similarity, 8-D Euclidean", prepare_similarity(8, metric="euclidean"), 2**20 * (8 + 5 + EXP_COST)
    yield "similarity, 256-D Euclidean", prepare_similarity(256, metric="euclidean"), 2**20 * (256 + 5 + EXP_COST)
    yield (
        "similarity, 8-D city-block Gaussian",
        prepare_similarity(8, gradient="gaussian"),
        2**20 * (3 * 8 + 6 + EXP_COST),
    )
    design = cm.Design(*rng.random((2, 32, 4)), np.arange(32) % 2)
    yield (
        "GCM likelihood",
        prepare_likelihood(cm.GCM(), design, 1024),
        1024 * 32 * (32 * (2 * 4 + 6 + EXP_COST) + 3 * LOG_COST + EXP_COST + 90),
    )
    yield (
        "bound likelihood",
        prepare_likelihood(cm.LinearBound(), cm.Probes(rng.random((1024, 2))), 256),
        2**18 * (TAIL_COST + EXP_COST + 2 * LOG_COST + 45),
    )
    rules = [
        cm.Rule([cm.Box(0, {dimension: (0.3, 0.7)})], 1, exceptions=[2 * dimension, 2 * dimension + 1])
        for dimension in range(4)
    ]
    mixture = cm.RULEX(rules=rules, weights=1, sensitivity=2, criterion=0.3).on(design)
    yield (
        "rule mixture",
        partial(mixture.predict, noise=rng.random(256)),
        256 * 32 * (8 * (TAIL_COST + 8) + 8 * (16 + EXP_COST) + 4 * 20),
    )
    yield "profiles", cm.Population.from_arrays(np.ones(1024), rng.dirichlet([1, 1], (1024, 14))).profiles, 2**24
    yield (
        "random walk",
        partial(kernels.compute_random_walk, *rng.random((2, 2, 2**14)), np.empty((3, 2**14))),
        2**14 * (LOG_COST + 4 * EXP_COST + 75),
    )
    network_values = {"sensitivity": 3, "phi": 2, "learning_rate": 0.02, "attention_rate": 0.001}
    trial_count = 1024 * 256
    yield "ALCOVE", prepare_learning(cm.ALCOVE(**network_values)), trial_count * (32 * (6 * 3 + 7 + EXP_COST) + 30)
    atrium = cm.ATRIUM(**network_values, rule_rate=0.1, rule_gain=2, gate_rate=0.1, gate_bias=0)
    yield "ATRIUM", prepare_learning(atrium), trial_count * (32 * (6 * 3 + 12 + EXP_COST) + 3 * EXP_COST + 90)
    yield "COVIS", prepare_learning(cm.COVIS()), trial_count * (32 * (2 * 3 + 14 + EXP_COST) + 250)


def run_suite() -> list[dict[str, Any]]:
    matrix = rng.random((1000, 1000))
    rows = []
    for kernel, call, operation_count in generate_cases():
        times = measure_best_times({"kernel": call, "BLAS": partial(np.matmul, matrix, matrix)})
        rate = operation_count / times["kernel"]
        limit = 1e9 / times["BLAS"]
        rows.append({"kernel": kernel, "operations_a_second": rate, "limit": limit, "share": rate / limit})
    return rows

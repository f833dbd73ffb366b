"""Many small GCM fits, against L-BFGS-B on a NumPy model with an analytic gradient."""

import sys
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

import catmodels as cm
from benchmarks.harness import TimingRow, measure_best_times, measure_thread_scaling

STIMULI = np.array([(x, y) for y in range(4) for x in range(4)], float)
DESIGN = cm.Design(STIMULI, STIMULI[[5, 9, 10, 0, 2, 7, 12]], [0, 0, 0, 1, 1, 1, 1])
DIFFERENCES = np.abs(STIMULI[:, None] - DESIGN.exemplars).transpose(2, 0, 1).reshape(2, -1)
MEMBERSHIP = np.eye(2)[DESIGN.categories]
SIGN = np.array([1.0, -1.0])
BOUNDS = np.log([(1e-4, 50), (1e-4, 50), (0.01, 20)])  # sensitivity * attention on each dimension, and gamma


def compute_loss_and_gradient(point, counts_a, response_counts):
    """Return -ln L and its gradient. `point` holds the logarithms of the two scales and of gamma."""
    values = np.exp(point)
    similarity = np.exp(-values[:2] @ DIFFERENCES)
    sums = similarity.reshape(16, 7) @ MEMBERSHIP
    logit = values[2] * (np.log(sums) @ SIGN)
    residual = response_counts * expit(logit) - counts_a
    scale_gradient = ((DIFFERENCES * similarity).reshape(2, 16, 7) @ MEMBERSHIP / sums) @ SIGN @ residual
    gradient = np.append(-values[2] * values[:2] * scale_gradient, logit @ residual)
    return response_counts @ np.logaddexp(0, logit) - counts_a @ logit, gradient


def run_scipy(counts, starts):
    """Return the lowest loss over `starts` for each table of `counts`."""

    def fit_from_start(start, table):
        data = (table[:, 0], table.sum(axis=1))
        return minimize(compute_loss_and_gradient, start, data, "L-BFGS-B", jac=True, bounds=BOUNDS).fun

    return np.array([min(fit_from_start(start, table) for start in starts) for table in counts])


def run_suite() -> Iterator[TimingRow]:
    rng = np.random.default_rng(0)
    fit_count = 2000
    true_values = {
        "sensitivity": rng.uniform(0.7, 4, fit_count),
        "gamma": rng.uniform(0.7, 2.5, fit_count),
        "attention": rng.dirichlet([3, 3], fit_count),
    }
    counts = 1.0 * rng.multinomial(20, cm.GCM().on(DESIGN).predict(**true_values).probabilities)

    def run_catmodels(starts):
        return cm.estimate_batch(cm.GCM(lapse=0), DESIGN, cm.Likelihood(counts), starts=starts).losses

    starts = np.vstack([np.zeros(3), rng.uniform(*np.log([(0.1, 10)] * 3).T, (cm.GCM.default_start_count - 1, 3))])
    for start_count, peer_start_count in (
        (cm.GCM.default_start_count, cm.GCM.default_start_count),
        (cm.GCM.default_start_count, 1),
        (1, 1),
    ):
        seconds = measure_best_times({"catmodels": partial(run_catmodels, start_count)}, round_count=3)["catmodels"]
        start_time = time.perf_counter()
        peer_losses = run_scipy(counts, starts[:peer_start_count])
        peer_seconds = time.perf_counter() - start_time
        excess = run_catmodels(start_count) - peer_losses
        size = f"{fit_count} fits; {start_count} starts against {peer_start_count}"
        print(
            f"GCM fits, {size}: {peer_seconds / seconds:.0f}x; "
            f"lower in {(excess < -1e-6).sum()}, higher in {(excess > 1e-6).sum()}",
            file=sys.stderr,
        )
        if start_count == cm.GCM.default_start_count:
            np.testing.assert_array_less(excess, 1e-6, "SciPy found a lower optimum")
        yield TimingRow("GCM fits", "python", size, 1, seconds, "SciPy L-BFGS-B", peer_seconds)
    yield from measure_thread_scaling("GCM fits", f"{fit_count} fits", partial(run_catmodels, None))

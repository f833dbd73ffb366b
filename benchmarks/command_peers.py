"""Scripts in pandas and SciPy, as peers for the whole commands.

python -m benchmarks.command_peers CASE FILE prints -ln L for each fit. Every fit has an analytic gradient. Those that
can have several optima take 8 starts, a quarter of catmodels' default.
"""

import sys

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, log_ndtr

START_COUNT = 8
rng = np.random.default_rng(0)


def minimize_from_starts(compute_loss, starts, bounds=None):
    """Return the best L-BFGS-B result over `starts`. `compute_loss` returns the loss and its gradient."""
    results = (minimize(compute_loss, start, jac=True, method="L-BFGS-B", bounds=bounds) for start in starts)
    return min(results, key=lambda result: result.fun)


def fit_gcm(differences, strengths, counts_a, response_counts, is_gamma_free, starts=START_COUNT):
    """Fit the GCM's sensitivity * attention on each dimension and, if `is_gamma_free`, its gamma.

    `differences` has shape (dimensions, probes, exemplars), and `strengths` (exemplars, 2). `starts` is a number of
    random starts, or a list of points.
    """
    sign = np.array([1.0, -1.0])
    dimension_count = len(differences)
    flat_differences = differences.reshape(dimension_count, -1)

    def compute_loss(point):
        gamma = point[-1] if is_gamma_free else 1
        similarity = np.exp(-point[:dimension_count] @ flat_differences).reshape(differences.shape[1:])
        sums = similarity @ strengths + 1e-300
        evidence = np.log(sums) @ sign
        residual = response_counts * expit(gamma * evidence) - counts_a
        scale_gradient = -gamma * ((differences * similarity) @ strengths / sums) @ sign @ residual
        value = response_counts @ np.logaddexp(0, gamma * evidence) - gamma * counts_a @ evidence
        return value, np.append(scale_gradient, evidence @ residual) if is_gamma_free else scale_gradient

    bounds = [(0, 50)] * dimension_count + [(0.01, 20)] * is_gamma_free
    points = np.exp(rng.uniform(-2, 1.5, (starts, len(bounds)))) if isinstance(starts, int) else starts
    return minimize_from_starts(compute_loss, points, bounds)


def count_responses(table, dims):
    """Return an iterator of each participant's response and feedback counts by stimulus."""
    table = table.assign(count_a=table.response == "A", is_a=table.category == "A", is_b=table.category == "B")
    sums = {name: (name, "sum") for name in ("count_a", "is_a", "is_b")}
    cells = table.groupby(["participant", *dims]).agg(**sums, response_count=("count_a", "size")).reset_index()
    return (rows for _, rows in cells.groupby("participant"))


def fit_similarity_models(table, has_prototype_fit):
    """Yield each participant's -ln L under the GCM and, if `has_prototype_fit`, the prototype model."""
    dims = [name for name in table if name.startswith("d")]
    for rows in count_responses(table, dims):
        x = rows[dims].to_numpy(float)
        strengths = rows[["is_a", "is_b"]].to_numpy(float)
        data = rows.count_a.to_numpy(float), rows.response_count.to_numpy(float)
        yield fit_gcm(np.abs(x.T[:, :, None] - x.T[:, None]), strengths, *data, True).fun
        if has_prototype_fit:
            means = x.T @ strengths / strengths.sum(axis=0)
            yield fit_gcm(np.abs(x.T[:, :, None] - means[:, None]), np.eye(2), *data, False, 1).fun


def fit_probit(features, is_response_a):
    """Return -ln L of the probit regression of the responses on `features`."""
    signed_features = np.column_stack([np.ones(len(features)), features]) * np.where(is_response_a, 1, -1)[:, None]

    def compute_loss(coefficients):
        z = signed_features @ coefficients
        log_probabilities = log_ndtr(z)
        return -log_probabilities.sum(), -np.exp(-z * z / 2 - log_probabilities) @ signed_features / np.sqrt(2 * np.pi)

    return minimize_from_starts(compute_loss, [np.zeros(signed_features.shape[1])]).fun


def fit_conjunctive_bound(x, is_inside):
    """Return -ln L of the conjunctive bound whose region is the upper corner of `x`."""

    def compute_loss(coefficients):
        z = coefficients[0] * x - coefficients[1:]
        log_probabilities = log_ndtr(z)
        log_in = np.minimum(log_probabilities.sum(axis=1), -1e-300)
        log_out = np.log(-np.expm1(log_in))
        z_gradient = (
            np.where(is_inside, -1, np.exp(log_in - log_out))[:, None]
            * np.exp(-z * z / 2 - log_probabilities)
            / np.sqrt(2 * np.pi)
        )
        return -np.where(is_inside, log_in, log_out).sum(), np.append((z_gradient * x).sum(), -z_gradient.sum(axis=0))

    return minimize_from_starts(compute_loss, [[1, 0, 0]], [(0, None), (None, None), (None, None)]).fun


def fit_bounds(table):
    """Yield each participant's -ln L under guessing, and unidimensional, conjunctive, linear and quadratic bounds."""
    for _, rows in table.groupby("participant"):
        x = rows[["d1", "d2"]].to_numpy()
        is_response_a = (rows.response == "A").to_numpy()
        x = (x - x.mean(axis=0)) / x.std()
        yield len(x) * np.log(2)
        yield min(fit_probit(column, is_response_a) for column in x.T)
        signs = ([1, 1], [1, -1], [-1, 1], [-1, -1])
        yield min(fit_conjunctive_bound(x * sign, is_response_a == side) for sign in signs for side in (True, False))
        yield fit_probit(x, is_response_a)
        yield fit_probit(np.column_stack([x, x**2, x.prod(axis=1)]), is_response_a)


CASES = {
    "gcm": lambda table: fit_similarity_models(table, False),
    "gcm,prototype": lambda table: fit_similarity_models(table, True),
    "guess,unidimensional,conjunctive,linear,quadratic": fit_bounds,
    "guess": lambda table: (rows.response_count.sum() * np.log(2) for rows in count_responses(table, ["d1", "d2"])),
}

if __name__ == "__main__":
    print("nll", *CASES[sys.argv[1]](pd.read_csv(sys.argv[2])), sep="\n")

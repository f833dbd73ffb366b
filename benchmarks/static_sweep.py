"""Predict, fit and simulate from Python with each model in EQUATIONS, over a range of sizes.

Deterministic RULEX is left out. Its loss is a step function, which the peers' L-BFGS-B cannot minimize.
"""

import time
from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import catmodels as cm
from benchmarks.designs import DesignSize, ModelCase
from benchmarks.equation_fitting import ParameterVector
from benchmarks.equations import EQUATIONS
from benchmarks.harness import TimingRow, compare_with_peers, is_case_selected, measure_best_times, report_times

GEOMETRIES = [(1, 1), (2, 1), (2, 2), (1, 2)]
PREDICTION_SIZES = [
    DesignSize(1, 100_000, 3),
    DesignSize(33, 100_000, 17, 30, 2, 1),
    DesignSize(997, 1009, 256, 7),
    DesignSize(997, 1009, 256, 7, 2, 2),
    DesignSize(100_003, 8, 1, 3),
    *(DesignSize(503, 2011, 5, 4, *geometry) for geometry in GEOMETRIES),
    DesignSize(503, 2011, 5, 4, 2, 1, 1000),
    DesignSize(503, 2011, 5, 4, 1, 1, 1000),
    DesignSize(503, 2011, 5, 4, 1, 1, 1e-6),
]
# Participant count, design size
FIT_SIZES = [
    (10_000, DesignSize(13, 9, 4)),
    (1, DesignSize(301, 299, 3, 2, 2, 1)),
    (1, DesignSize(51, 20_011, 1)),
    (1, DesignSize(121, 91, 8, 30, 2, 2)),
    (1, DesignSize(91, 31, 64, 5, 1, 2)),
    (1, DesignSize(301, 61, 256)),
]
PEER_SAMPLE_SIZE = 5  # participants on whom the peer's fits are timed


def compare_prediction(case: ModelCase, *batch_shape: int) -> list[TimingRow]:
    """Time one prediction, or a batch. The times of both sides include building the design from arrays."""
    values = case.draw_values(*batch_shape)
    is_cached = bool(batch_shape)
    if batch_shape:
        model = case.create_model()

        def run_catmodels():
            return model.on(case.design).predict(**values).probabilities
    else:
        model = case.create_model(**values)

        def run_catmodels():
            return model.predict(case.probes, case.exemplars, case.labels).probabilities

    predict_jax = jax.jit(
        lambda *arrays, **values: case.bind_equation(jnp, case.build_stimuli(is_cached, *arrays))(**values)
    )
    peers = {
        "NumPy": lambda: case.bind_equation(np, case.build_stimuli(is_cached))(**values),
        "JAX": lambda: np.asarray(predict_jax(*case.arrays, **values)),
    }
    size = f"{case.size}" + "".join(f", {batch_size} parameter vectors" for batch_size in batch_shape)
    return compare_with_peers(
        f"{case.name} predict", size, run_catmodels, peers, absolute_tolerance=1e-6, round_count=3
    )


def compare_fit(case: ModelCase, participant_count: int) -> list[TimingRow]:
    """Time fits. A peer counts one start if the loss is convex, else as many as catmodels; it is timed on 8 of them."""
    counts = case.simulate_counts(participant_count)
    stimuli = case.build_stimuli(is_cached=True)
    vector = ParameterVector(case.name, {name: value.shape for name, value in case.draw_values().items()})
    evaluate_jax = jax.jit(jax.value_and_grad(partial(vector.compute_loss, jnp, case.bind_equation(jnp, stimuli))))
    evaluate_jax(np.full(len(vector.kinds), 0.5), counts[0])
    objectives = {"JAX and SciPy": lambda point, data: tuple(map(np.asarray, evaluate_jax(point, data)))}
    # Above this size, finite differences in NumPy are far slower than JAX.
    if len(vector.kinds) * case.size.probe_count * case.size.exemplar_count < 1e5:
        objectives["NumPy and SciPy"] = vector.create_finite_difference_objective(case.bind_equation(np, stimuli))
    outputs = {}
    model = case.create_model()

    def run_catmodels():
        fits = cm.estimate_batch(model, case.design, cm.Likelihood(counts))
        outputs.update(losses=fits.losses, start_count=fits.start_counts.total.mean())

    seconds = measure_best_times({"catmodels": run_catmodels}, round_count=1)["catmodels"]
    times = {}
    for name, objective in objectives.items():
        start_time = time.perf_counter()
        peer_losses = [vector.minimize_loss(objective, data) for data in counts[:PEER_SAMPLE_SIZE]]
        start_ratio = outputs["start_count"] / vector.start_count if vector.start_count > 1 else 1
        times[name] = (time.perf_counter() - start_time) * participant_count / len(peer_losses) * start_ratio
        np.testing.assert_array_less(
            outputs["losses"][:PEER_SAMPLE_SIZE] - peer_losses, 1e-3, f"{case.name}: {name} fits better"
        )
    return report_times(f"{case.name} fit", "python", f"{case.size}, {participant_count} people", seconds, times)


def compare_simulation(case: ModelCase, participant_count: int) -> list[TimingRow]:
    """Time simulating a table of trials from a table of items. The peer draws from the mean over observer types."""
    values = case.draw_values()
    items = case.build_item_table()
    rng = np.random.default_rng(0)
    dims = list(items.columns[:-1])
    names = np.array([f"C{category}" for category in range(case.size.category_count)], object)

    def run_peer():
        cumulative = case.bind_equation(np, case.build_stimuli(is_cached=False))(**values)[:, :-1].cumsum(axis=1)
        responses = (rng.random((participant_count, len(items), 1)) >= cumulative).sum(axis=2).ravel()
        participant, row = np.indices((participant_count, len(items))).reshape(2, -1)
        return (
            items.take(row)
            .reset_index(drop=True)
            .assign(participant=participant + 1, trial=row + 1, response=names[responses])
        )

    run_catmodels = partial(
        cm.simulate,
        case.create_model(**values),
        items,
        dims=dims,
        category="label",
        memory="final",
        participants=participant_count,
    )
    if participant_count > 1000 and case.name != "recognition":  # the peer does not name its responses "old" and "new"
        means = [pd.factorize(call().response, sort=True)[0].mean() for call in (run_catmodels, run_peer)]
        assert abs(means[0] - means[1]) < 0.02, f"{case.name}: the mean response indices {means} differ"
    times = measure_best_times({"catmodels": run_catmodels, "NumPy and pandas": run_peer}, round_count=2)
    return report_times(
        f"{case.name} simulate", "python", f"{case.size}, {participant_count} people", times.pop("catmodels"), times
    )


TASKS = {"predict": compare_prediction, "fit": compare_fit, "simulate": compare_simulation}


def generate_cases() -> Iterator[tuple]:
    """Yield each case's task, model name, design size and further arguments."""
    yield from (("predict", "gcm", size) for size in PREDICTION_SIZES)
    yield from (("fit", "gcm", size, participant_count) for participant_count, size in FIT_SIZES)
    for index, name in enumerate(EQUATIONS):
        small = DesignSize(19, 11, 3, 3, *GEOMETRIES[index % 4])
        large = DesignSize(2003, 701, 6, 5, *GEOMETRIES[(index + 1) % 4])
        yield "predict", name, small, 1001
        yield "predict", name, large
        yield from (("fit", name, small, participant_count) for participant_count in (1, 101))
        yield "fit", name, large._replace(probe_count=203, exemplar_count=71), 1
        yield from (("simulate", name, small, participant_count) for participant_count in (1, 10_000))


def run_suite() -> Iterator[TimingRow]:
    for task, name, size, *arguments in generate_cases():
        if is_case_selected(f"{name} {task} {size} {arguments}"):
            yield from TASKS[task](ModelCase(name, size), *arguments)

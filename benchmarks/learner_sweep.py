"""Predict, fit and simulate from Python with the learning models, over a range of sizes."""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import catmodels as cm
from benchmarks import binary_rulex, covis, learners, learning_rulex
from benchmarks.equation_fitting import START_COUNT
from benchmarks.harness import TimingRow, is_case_selected, measure_best_times, report_times

NETWORK = cm.ALCOVE(sensitivity=6.5, phi=2, learning_rate=0.005, attention_rate=0.001)
# Learners, trials, nodes, dimensions, categories
SIZES = [(1, 301, 8, 1, 2), (1, 301, 2003, 3, 30), (7, 301, 101, 17, 5), (101, 53, 61, 256, 3), (10_001, 53, 13, 2, 2)]
FIVE_FOUR = pd.DataFrame(learners.FIVE_FOUR).add_prefix("d").assign(label=np.repeat([0, 1], [5, 4]))
MODELS = {
    "alcove": replace(NETWORK, learning_rate=0.05, attention_rate=0.02),
    "atrium": learners.ATRIUM_MODEL,
    "covis": cm.COVIS(lapse=0.1),
    "rulex-binary": cm.BinaryRULEX(storage=0.5, criterion=0.7, lapse=0.1),
    "rulex-learning": cm.LearningRULEX(**learning_rulex.SETTINGS, salience=1, edge=0, lapse=0.1),
}
# The networks as their peers fit them, without a lapse rate.
FITTED_SPECS = {"alcove": "alcove:lapse=0", "atrium": "atrium:rule_dimension=1:lapse=0"}


def get_items(name: str) -> tuple[pd.DataFrame, dict]:
    """Return the table of training items for the model `name`, and the options that name its columns."""
    atrium_items = pd.DataFrame(learners.ATRIUM_ITEMS).add_prefix("d").assign(label=learners.ATRIUM_LABELS)
    items = atrium_items if name == "atrium" else FIVE_FOUR
    return items, {"dims": list(items.columns[:-1]), "category": "label"}


def create_numba_peer(name: str):
    """Return a function from orders and parameter values to probabilities, and those values.

    The function is None for the stochastic learners, whose peers are written for other designs.
    """
    items = get_items(name)[0]
    coordinates = items.iloc[:, :-1].to_numpy()
    labels = items.label.to_numpy()
    differences = np.abs(coordinates[:, None] - coordinates)
    peers = {
        "alcove": partial(learners.run_alcove_numba, differences, labels),
        "atrium": partial(learners.run_atrium_numba, differences, coordinates[:, 1] - 4.5, labels),
    }
    values = [
        float(getattr(MODELS[name], key))
        for key in learners.PARAMETER_ORDER
        if name in peers and hasattr(MODELS[name], key)
    ]
    return peers.get(name), values


def compare_simulation(name: str, participant_count: int) -> list[TimingRow]:
    """Time simulating 11 training blocks and a transfer test."""
    items, options = get_items(name)
    peer, values = create_numba_peer(name)
    rng = np.random.default_rng(0)

    def run_numba():
        item_indices = np.arange(len(items))
        blocks = rng.permuted(np.tile(item_indices, (participant_count, 11, 1)), axis=2)
        orders = np.hstack([blocks.reshape(participant_count, -1), np.tile(item_indices, (participant_count, 1))])
        responses = (rng.random((*orders.shape, 1)) >= peer(orders, *values)[..., :-1].cumsum(axis=2)).sum(axis=2)
        participant, trial = np.indices(orders.shape).reshape(2, -1)
        return items.take(orders.ravel()).assign(participant=participant, trial=trial, response=responses.ravel())

    calls = {
        "catmodels": partial(cm.simulate, MODELS[name], items, blocks=11, participants=participant_count, **options)
    }
    times = measure_best_times(calls | ({"Numba and pandas": run_numba} if peer else {}), round_count=3)
    return report_times(
        f"{name} simulate",
        "python",
        f"{participant_count} people x {12 * len(items)} trials",
        times.pop("catmodels"),
        times,
    )


def compare_fit(name: str, participant_count: int) -> list[TimingRow]:
    """Time fits. The peer counts as many starts as catmodels, and is timed on 8 of them for one participant."""
    items, options = get_items(name)
    peer, values = create_numba_peer(name)
    trials = cm.simulate(MODELS[name], items, blocks=23, participants=participant_count, **options)
    trials = trials.query("phase == 'training'")
    start_time = time.perf_counter()
    model = FITTED_SPECS.get(name, name)
    result = cm.fit(model, trials, response="response", by="participant", quiet=True, **options)
    seconds = time.perf_counter() - start_time
    losses = result.table.nll
    times = {}
    if peer:
        first_participant_trials = trials.query("participant == 1")
        order = first_participant_trials.merge(items.reset_index(), on=options["dims"])["index"].to_numpy()[None].copy()
        responses = first_participant_trials.response.astype(int).to_numpy()
        response_indices = (np.arange(len(responses)), responses)

        def compute_loss(point):
            parameters = np.where(np.arange(len(point)) == 7, point, np.exp(point))  # the gate's bias has a sign
            return np.nan_to_num(-np.log(peer(order, *parameters)[0][response_indices] + 1e-200).sum(), nan=1e9)

        bounds = [(-7, upper) for upper in np.log([50, 50, 2, 200, 2, 70, 50, 1e4])[: len(values)]]
        starts = np.log(np.abs(values)) + np.random.default_rng(0).uniform(-1.5, 1, (START_COUNT, len(values)))
        compute_loss(starts[0])  # compiles the peer
        start_time = time.perf_counter()
        best = min(
            (minimize(compute_loss, start, method="L-BFGS-B", bounds=bounds) for start in starts),
            key=lambda result: result.fun,
        )
        peer_loss = best.fun
        start_ratio = np.mean([each.fit.batch.start_counts.total.mean() for each in result.fits]) / START_COUNT
        times["Numba and SciPy"] = (time.perf_counter() - start_time) * participant_count * start_ratio
        print(
            f"{name}: -ln L {losses[0]:.2f}, and {peer_loss:.2f} by the peer at {np.exp(best.x).round(3)}",
            file=sys.stderr,
        )
    return report_times(
        f"{name} fit", "python", f"{participant_count} people x {23 * len(items)} trials", seconds, times
    )


def run_suite() -> Iterator[TimingRow]:
    rng = np.random.default_rng(0)
    if is_case_selected("alcove predict"):
        for index, (*shape, node_count, dimension_count, category_count) in enumerate(SIZES):
            model = replace(NETWORK, metric="euclidean", gradient="gaussian") if index % 2 else NETWORK
            peers = (learners.run_alcove_numba, partial(learners.run_alcove_jax, category_count=category_count))
            points = rng.random((node_count, dimension_count))
            labels = np.arange(node_count) % category_count
            case = f"alcove predict, {dimension_count}-D, {category_count} categories"
            yield from learners.compare_learner(case, model, points, labels, shape, peers)
    if is_case_selected("atrium predict"):
        points = learners.ATRIUM_ITEMS
        labels = learners.ATRIUM_LABELS
        peers = (learners.run_atrium_numba, learners.run_atrium_jax)
        for learner_count in (1, 101):
            yield from learners.compare_learner(
                "atrium predict",
                learners.ATRIUM_MODEL,
                points,
                labels,
                (learner_count, 301),
                peers,
                [points[:, 1] - 4.5],
            )
    if is_case_selected("random learners predict"):
        for suite in (covis, binary_rulex, learning_rulex):
            yield from suite.run_suite(257)
    for name in MODELS:
        if is_case_selected(f"{name} simulate"):
            for participant_count in (1, 10_000):
                yield from compare_simulation(name, participant_count)
        if is_case_selected(f"{name} fit"):
            for participant_count in (1, 9):
                yield from compare_fit(name, participant_count)

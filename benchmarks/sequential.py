"""Sequential GCM fits to each participant's trials, against L-BFGS-B on NumPy, Numba and JAX models.

The comparison is the time to reach the same optimum. All participants share one seeded list of starts. A participant's
reference loss is max(the library's loss, the peer's best over all starts) + TOLERANCE. In the main row the peer uses
the fewest leading starts with which every participant reaches the reference. In the oracle row each participant gets
only the leading starts that this participant needs.
"""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import catmodels as cm
from benchmarks import sequential_jax, sequential_numba, sequential_numpy, sequential_problem
from benchmarks.harness import TimingRow, is_case_selected, measure_best_times, report_times

DEVRAJ_PATH = Path(__file__).resolve().parents[2] / "shared/external/devraj2024/trials.csv"
START_COUNT = 64
TOLERANCE = 0.01  # losses within this are the same optimum
MAX_EXCESS = 0.5  # the suite fails if the library's loss exceeds the peer's best by more
MAX_SLOWDOWN = 2  # a peer whose time per start exceeds this multiple of the fastest peer's is omitted

PEER_MODULES = {"Numba": sequential_numba, "NumPy": sequential_numpy, "JAX": sequential_jax}
REPEATED_PEERS = {name: module.prepare_repeated_objective for name, module in PEER_MODULES.items()}
DISTINCT_PEERS = {name: module.prepare_distinct_objective for name, module in PEER_MODULES.items()}


class Case(NamedTuple):
    """A table of trials, and the peers that suit its stimuli."""

    name: str
    table: pd.DataFrame
    dims: list[str]
    peers: Mapping[str, Callable[[sequential_problem.Trials], sequential_problem.Objective]]


class StartResults(NamedTuple):
    """The result of each start, with participants in sorted order. A start that was not run has an infinite loss."""

    participants: np.ndarray
    losses: np.ndarray  # (participants, starts)
    seconds: np.ndarray  # (participants, starts); the first start includes the participant's preparation


def load_devraj_case() -> Case:
    """Load Devraj, Griffiths and Zhang (2024): 60 participants, 616 trials, 14 stimuli with 6 binary dimensions."""
    dims = [f"d{number}" for number in range(1, 7)]
    table = pd.read_csv(DEVRAJ_PATH).sort_values(["participant", "trial"], ignore_index=True)
    return Case("sequential GCM fit, repeated stimuli", table, dims, REPEATED_PEERS)


def simulate_continuous_case(participant_count: int = 12, trial_count: int = 600) -> Case:
    """Simulate information integration: two normal categories, elongated along the diagonal that separates them."""
    rng = np.random.default_rng(0)
    tables = []
    labels = np.array(["A", "B"])
    for participant in range(1, participant_count + 1):
        categories = rng.permutation(np.arange(trial_count) % 2)
        parallel = rng.normal(0, 18, trial_count)
        perpendicular = rng.normal(20 * categories - 10, 5)
        stimuli = 50 + np.column_stack([parallel + perpendicular, parallel - perpendicular]) / np.sqrt(2)
        scales_gamma_background = np.exp(rng.uniform(np.log([0.04, 0.04, 0.8, 0.1]), np.log([0.25, 0.25, 3, 3])))
        parameters = np.append(scales_gamma_background, rng.uniform(0, 0.12))
        probabilities = sequential_problem.compute_reference_probabilities(stimuli, categories, parameters)
        responses = (rng.random(trial_count) >= probabilities).astype(int)
        columns = {
            "participant": participant,
            "trial": np.arange(1, trial_count + 1),
            "x": stimuli[:, 0],
            "y": stimuli[:, 1],
        }
        tables.append(pd.DataFrame(columns | {"category": labels[categories], "response": labels[responses]}))
    table = pd.concat(tables, ignore_index=True)
    return Case("sequential GCM fit, distinct stimuli", table, ["x", "y"], DISTINCT_PEERS)


def draw_starts(dimension_count: int) -> np.ndarray:
    """Return START_COUNT points: a central guess, then log-uniform scales, gamma and background, and a uniform lapse.

    Scales are per range of the dimension. Large ones are on a plateau of the loss and make poor starts.
    """
    rng = np.random.default_rng(0)
    scale = 4 / dimension_count
    lower, upper = np.log([[scale / 30] * dimension_count + [0.3, 0.01], [scale * 10] * dimension_count + [20, 300]])
    positives = np.exp(rng.uniform(lower, upper, (START_COUNT - 1, dimension_count + 2)))
    random_starts = np.column_stack([positives, rng.uniform(0.01, 0.19, START_COUNT - 1)])
    return sequential_problem.encode_parameters(np.vstack([[scale] * dimension_count + [2, 3, 0.05], random_starts]))


def run_starts(case: Case, peer: str = "Numba", start_counts: int | np.ndarray = START_COUNT) -> StartResults:
    """Fit from the leading `start_counts` starts: one count, or one per participant.

    Call `check_peers` first to exclude compilation from the times.
    """
    starts = draw_starts(len(case.dims))
    groups = case.table.groupby("participant")
    shape = (groups.ngroups, np.max(start_counts))
    losses = np.full(shape, np.inf)
    seconds = np.zeros(shape)
    participants = []
    start_counts = np.broadcast_to(start_counts, groups.ngroups)
    previous_time = time.perf_counter()
    for row, (participant, table) in enumerate(groups):
        trials = sequential_problem.extract_trials(table, case.dims)
        objective = case.peers[peer](trials)
        bounds = sequential_problem.compute_bounds(trials)
        participants.append(participant)
        for column, start in enumerate(starts[: start_counts[row]]):
            losses[row, column] = sequential_problem.minimize_loss(objective, start, bounds).fun
            current_time = time.perf_counter()
            seconds[row, column] = current_time - previous_time
            previous_time = current_time
    return StartResults(np.array(participants), losses, seconds)


def count_required_starts(losses: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Return for each participant the fewest leading starts that reach the reference, or 0 if none does."""
    is_reached = losses <= references[:, None]
    return np.where(is_reached.any(axis=1), is_reached.argmax(axis=1) + 1, 0)


def check_peers(case: Case) -> None:
    """Check each peer's loss against the equations and its gradient against central differences. This compiles them."""
    table = case.table[case.table.participant == case.table.participant.min()]
    trials = sequential_problem.extract_trials(table, case.dims)
    stimuli = table[case.dims].to_numpy(float)
    # These select the unfactorized paths, through large scales and through a tiny background.
    extremes = [[700] * len(case.dims) + [0.05, 1e-30, 0.1], [45] * len(case.dims) + [0.02, 1e-240, 1e-3]]
    for point in (*draw_starts(len(case.dims))[:4], *sequential_problem.encode_parameters(np.array(extremes))):
        parameters = sequential_problem.decode_point(point, trials.ranges)
        probabilities = sequential_problem.compute_reference_probabilities(stimuli, trials.categories, parameters)
        expected_loss = -np.log(np.where(table.response == "A", probabilities, 1 - probabilities)).sum()
        for name, prepare_objective in case.peers.items():
            objective = prepare_objective(trials)
            message = f"{case.name}: {name} at parameters {parameters}"
            loss, gradient = objective(point)
            np.testing.assert_allclose(
                loss / sequential_problem.LOSS_FACTOR, expected_loss, rtol=1e-11, err_msg=message
            )
            steps = 1e-6 * np.eye(len(point))
            expected_gradient = [(objective(point + step)[0] - objective(point - step)[0]) / 2e-6 for step in steps]
            np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-5, atol=1e-7 * loss, err_msg=message)


def select_peers(case: Case) -> list[str]:
    """Return the peers within MAX_SLOWDOWN of the fastest on 3 participants, fastest first, excluding preparation."""
    sample = case._replace(table=case.table[case.table.participant.isin(case.table.participant.unique()[:3])])
    seconds = dict.fromkeys(case.peers, np.inf)
    for _ in range(2):
        for name in case.peers:
            seconds[name] = min(seconds[name], run_starts(sample, name, 5).seconds[:, 1:].mean())
    names = sorted(seconds, key=seconds.get)
    fastest_seconds = min(seconds.values())
    selected = [name for name in names if seconds[name] <= MAX_SLOWDOWN * fastest_seconds]
    for name in names[len(selected) :]:
        print(
            f"{case.name}: {name} omitted; {seconds[name] * 1e3:.1f} ms per start in the sample, "
            f"against {fastest_seconds * 1e3:.1f} ms for {names[0]}",
            file=sys.stderr,
        )
    return selected


def fit_library(case: Case) -> np.ndarray:
    """Return the library's -ln L values. `case.table` is sorted by participant, as the peers' results are."""
    fit = cm.fit(
        "gcm", case.table, dims=case.dims, category="category", response="response", by="participant", quiet=True
    )
    return fit.table.nll.to_numpy()


def compare_case(case: Case) -> Iterator[TimingRow]:
    """Check that catmodels reaches the peer's optima, then time both to the reference losses."""
    check_peers(case)
    library_losses = fit_library(case)
    names = select_peers(case)
    start_results = run_starts(case, names[0])
    best_losses = start_results.losses.min(axis=1)
    excess = library_losses - best_losses
    print(
        f"{case.name}: against the best of {START_COUNT} {names[0]} starts, catmodels is lower for "
        f"{(excess < -TOLERANCE).sum()} of {len(excess)} participants (largest gap {max(0, -excess.min()):.3f}) and "
        f"higher for {(excess > TOLERANCE).sum()} (largest gap {max(0, excess.max()):.3f})",
        file=sys.stderr,
    )
    if (is_failed := ~(excess <= MAX_EXCESS)).any():
        raise AssertionError(
            f"{case.name}: catmodels' nll exceeds the peer's best by more than {MAX_EXCESS} for participants "
            f"{start_results.participants[is_failed]}: {excess[is_failed]}"
        )
    references = np.maximum(library_losses, best_losses) + TOLERANCE
    required_counts = count_required_starts(start_results.losses, references)
    schedules = {
        f"peer starts: {required_counts.max()} each": required_counts.max(),
        f"oracle peer starts: {required_counts.mean():.1f} on average": required_counts,
    }

    losses = {}

    def fit_peer(label: str, name: str) -> None:
        losses[label, name] = run_starts(case, name, schedules[label]).losses.min(axis=1)

    calls = {(label, name): partial(fit_peer, label, name) for label in schedules for name in names}
    # Long runs average out their own noise, so they are repeated less.
    round_count = int(np.clip(15 // start_results.seconds[:, : required_counts.max()].sum(), 1, 5))
    seconds = measure_best_times({"catmodels": partial(fit_library, case), **calls}, round_count)
    for (label, name), peer_losses in losses.items():
        # Rounding differences can send another peer to another local optimum from the same start.
        if missed_count := (peer_losses > references).sum():
            print(f"{case.name}, {label}: {name} misses the reference for {missed_count} participants", file=sys.stderr)
    for label in schedules:
        size = f"{len(excess)} participants x {len(case.table) // len(excess)} trials; {label}"
        peer_seconds = {f"{name} with L-BFGS-B": seconds[label, name] for name in names}
        yield from report_times(case.name, "python", size, seconds["catmodels"], peer_seconds)


def run_suite() -> Iterator[TimingRow]:
    cases = [simulate_continuous_case()]
    if DEVRAJ_PATH.exists():
        cases.insert(0, load_devraj_case())
    else:
        print(f"sequential GCM fit, repeated stimuli: skipped; {DEVRAJ_PATH} does not exist", file=sys.stderr)
    for case in cases:
        if is_case_selected(case.name):
            yield from compare_case(case)

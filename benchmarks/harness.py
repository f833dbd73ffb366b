"""Time catmodels and its peers alternately, after checking that their results agree."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

CORES = os.sched_getaffinity(0)


class TimingRow(NamedTuple):
    """The times of catmodels and of one peer on one case. The fields are the columns of peers.csv."""

    case: str
    interface: str
    size: str
    threads: int
    seconds: float
    peer: str
    peer_seconds: float


@contextmanager
def limit_threads(thread_count: int) -> Iterator[None]:
    """Confine this thread, and those it starts, to `thread_count` cores. JAX has no other reliable limit."""
    os.environ["CATMODELS_NUM_THREADS"] = str(thread_count)
    os.sched_setaffinity(0, sorted(CORES)[:thread_count])
    try:
        yield
    finally:
        os.environ["CATMODELS_NUM_THREADS"] = "1"
        os.sched_setaffinity(0, sorted(CORES)[:1])


def measure_best_times(
    calls: Mapping[str, Callable[[], Any]], round_count: int = 5, seconds_per_round: float = 0.1
) -> dict[str, float]:
    """Return each call's shortest time in seconds. The calls alternate, so that system load affects all of them."""
    best_seconds = dict.fromkeys(calls, np.inf)
    for _ in range(round_count):
        for name, call in calls.items():
            deadline = time.perf_counter() + seconds_per_round
            while (start := time.perf_counter()) < deadline:
                call()
                best_seconds[name] = min(best_seconds[name], time.perf_counter() - start)
    return best_seconds


def is_case_selected(case: str) -> bool:
    """Return whether `case` matches the regular expression in the environment variable CASES, if that is set."""
    return bool(re.search(os.environ.get("CASES", ""), case))


def report_times(
    case: str, interface: str, size: str, seconds: float, seconds_by_peer: Mapping[str, float]
) -> list[TimingRow]:
    """Print the speed ratios and return a row for each peer, or one row without a peer if there is none."""
    ratios = ", ".join(f"{name} {peer_seconds / seconds:.2f}x" for name, peer_seconds in seconds_by_peer.items())
    print(f"{case}, {size}: {seconds * 1e3:.3f} ms; {ratios}", file=sys.stderr)
    thread_count = int(os.environ["CATMODELS_NUM_THREADS"])
    return [
        TimingRow(case, interface, size, thread_count, seconds, *peer)
        for peer in seconds_by_peer.items() or [("", np.nan)]
    ]


def compare_with_peers(
    case: str,
    size: str,
    run_catmodels: Callable[[], Any],
    peers: Mapping[str, Callable[[], Any]],
    absolute_tolerance: float = 0,
    round_count: int = 5,
) -> list[TimingRow]:
    """Assert that each peer's result agrees with that of catmodels, then time them all."""
    expected = run_catmodels()
    for name, peer in peers.items():
        np.testing.assert_allclose(
            peer(), expected, rtol=1e-12, atol=absolute_tolerance, err_msg=f"{case}: {name} disagrees"
        )
    times = measure_best_times({"catmodels": run_catmodels, **peers}, round_count)
    return report_times(case, "python", size, times.pop("catmodels"), times)


def measure_thread_scaling(case: str, size: str, run_catmodels: Callable[[], Any]) -> list[TimingRow]:
    """Return a row that compares two threads with one, or no row on a single core."""
    if len(CORES) < 2:
        return []

    def run_on_two_threads() -> None:
        with limit_threads(2):
            run_catmodels()

    times = measure_best_times({"one": run_catmodels, "two": run_on_two_threads}, round_count=10)
    print(f"{case}, {size}: two threads {times['one'] / times['two']:.2f}x", file=sys.stderr)
    return [TimingRow(case, "python", size, 2, times["two"], "catmodels, one thread", times["one"])]

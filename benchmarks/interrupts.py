"""Measure how long after Ctrl-C a long run ends."""

import os
import signal
import threading
import time
from typing import Any

from benchmarks.harness import CORES, limit_threads
from tests.long_runs import LONG_RUNS


def measure_latency(call, delay: float) -> float:
    """Send SIGINT to this process `delay` seconds into `call`, and return the seconds until it raises."""
    threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
    start_time = time.perf_counter()
    try:
        call()
    except KeyboardInterrupt:
        return time.perf_counter() - start_time - delay
    raise AssertionError(f"The call returned before SIGINT was sent after {delay} s.")


def run_suite() -> list[dict[str, Any]]:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    rows = []
    for thread_count in {1, len(CORES)}:
        with limit_threads(thread_count):
            for case, call in LONG_RUNS.items():
                rows.append(
                    {
                        "case": case,
                        "threads": thread_count,
                        "seconds": max(measure_latency(call, delay) for delay in (0.5, 1.5)),
                    }
                )
    return rows

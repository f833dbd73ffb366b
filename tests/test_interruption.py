"""Interruption by SIGINT, and write errors on a full disk."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import catmodels as cm
from tests.conftest import POOLED_TRIAL_OPTIONS
from tests.long_runs import LABELS, LONG_RUNS, POINTS


@pytest.mark.skipif(sys.platform == "win32", reason="os.kill with SIGINT terminates the process")
@pytest.mark.parametrize("thread_count", ["1", "3"])
@pytest.mark.parametrize("name", LONG_RUNS)
def test_sigint_interrupts_a_long_run_and_leaves_the_thread_pool_usable(name, thread_count, monkeypatch):
    monkeypatch.setenv("CATMODELS_NUM_THREADS", thread_count)
    # Python discards an interrupt that lands in a ctypes callback or a finalizer, as during an import, so two follow.
    timers = [threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT)) for seconds in (0.4, 15, 30)]
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    try:
        for timer in timers:
            timer.start()
        with pytest.raises(KeyboardInterrupt):
            LONG_RUNS[name]()
    finally:
        for timer in timers:
            timer.cancel()
        signal.signal(signal.SIGINT, previous_handler)
    sums = cm.summed_similarity(POINTS[:999], POINTS[:999], LABELS[:999], sensitivity=0)
    np.testing.assert_allclose(sums.sum(axis=1), 999)


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.fixture
def existing_outputs(cli, trials, monkeypatch):
    monkeypatch.setattr("catmodels.report.page.MAX_PANELS", 1)
    trials.to_csv("trials.csv", index=False)
    cli(f"fit guess trials.csv {POOLED_TRIAL_OPTIONS} --out fits")
    cli("simulate guess trials.csv --dims x,y --out fits/simulated.csv")
    return read_files("fits")


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_FSIZE and /dev/full")
def test_a_full_disk_leaves_existing_outputs_unchanged(existing_outputs):
    import resource

    def run_failing_command(arguments, **streams):
        def limit_file_size():
            resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))

        command = [sys.executable, "-B", "-m", "catmodels", *arguments.split()]
        process = subprocess.run(command, preexec_fn=limit_file_size, stderr=subprocess.PIPE, text=True, **streams)
        assert process.returncode == 2 and "Traceback" not in process.stderr and "ignored" not in process.stderr, (
            process.stderr
        )
        return process.stdout

    assert "sensitivity" in run_failing_command(
        f"fit gcm trials.csv {POOLED_TRIAL_OPTIONS} --out fits", stdout=subprocess.PIPE
    )
    run_failing_command("simulate guess trials.csv --dims x,y --participants 9 --out fits/simulated.csv")
    with Path("/dev/full").open("w") as full_device:
        run_failing_command(f"fit gcm trials.csv {POOLED_TRIAL_OPTIONS}", stdout=full_device)
    assert read_files("fits") == existing_outputs


def test_an_interrupt_while_writing_leaves_existing_outputs_unchanged(existing_outputs, cli, monkeypatch):
    def write_partially(self, path):
        Path(path).write_text("{")
        raise KeyboardInterrupt

    monkeypatch.setattr(cm.SavedFit, "save", write_partially)
    cli(f"fit gcm trials.csv {POOLED_TRIAL_OPTIONS} --out fits", 130)
    assert read_files("fits") == existing_outputs

"""An exclusive lock on a workflow's directory, which the operating system releases if the process is killed."""

from pathlib import Path

lazy from filelock import BaseFileLock, FileLock, Timeout

from catmodels.exceptions import InputError


def acquire_directory_lock(directory: Path, name: str) -> BaseFileLock:
    """Return the acquired lock `name` of `directory`. It is held until it is released or garbage-collected.

    Snakemake's own lock outlives a killed run, and would keep it from resuming.
    """
    lock = FileLock(directory / ".snakemake" / f"{name}.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is working in {directory.resolve()}.") from None
    return lock

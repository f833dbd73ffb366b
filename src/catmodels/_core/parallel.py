"""Run a batch in chunks on a thread pool, within the caller's thread limits. The kernels release the GIL."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from importlib import import_module

lazy from threadpoolctl import get_cached_controller  # type: ignore[import-untyped]

from catmodels._core import LANES
from catmodels._core.cgroup import read_cpu_quota
from catmodels.exceptions import InputError

# Chunk duration limits in ns: the minimum amortizes thread wake-up, and the maximum bounds load imbalance.
MIN_CHUNK_NANOSECONDS = 150_000
MAX_CHUNK_NANOSECONDS = 50_000_000
CHUNKS_PER_THREAD = 4

# While a thread works for a parallel call, its `errors` is the list of exceptions that the call's threads share.
_worker_state = threading.local()
_blas_lock = threading.Lock()


def get_thread_count() -> int:
    """Return CATMODELS_NUM_THREADS, or else the lowest limit that the operating system, Slurm or OpenMP sets."""
    if setting := os.environ.get("CATMODELS_NUM_THREADS"):
        if thread_count := _parse_positive_integer(setting):
            return thread_count
        raise InputError(f"CATMODELS_NUM_THREADS must be a positive integer, not {setting!r}.")
    # OMP_NUM_THREADS has an entry for each level of nested parallelism, the outermost first.
    openmp_limits = [_parse_positive_integer(entry) for entry in os.environ.get("OMP_NUM_THREADS", "").split(",")]
    limits = (
        os.process_cpu_count() or 1,
        read_cpu_quota(),
        _parse_positive_integer(os.environ.get("SLURM_CPUS_PER_TASK", "")),
        openmp_limits[0] if all(openmp_limits) else None,
    )
    return min(filter(None, limits))


def _parse_positive_integer(text: str) -> int | None:
    return int(text) or None if text.strip().isdecimal() else None


@contextmanager
def limit_blas_threads(*, uses_scipy: bool = False) -> Iterator[None]:
    """Limit BLAS to one thread, in a `with` block or in a function that is decorated with `@limit_blas_threads()`.

    On small matrices BLAS threads mostly spin, which is very slow if the CPUs are busy. Only libraries that are loaded
    on entry are limited. SciPy has a BLAS of its own, so a block that imports SciPy lazily needs `uses_scipy`.

    A call restores only the limits that it lowered, so calls may nest, or overlap in several threads. If a library's
    limit is process-wide, as in OpenBLAS with pthreads, it lasts until the call that lowered it returns.
    """
    if uses_scipy:
        import_module("scipy.linalg")
    libraries = get_cached_controller().select(user_api="blas")  # rebuilt only after an import
    with _blas_lock:  # so that no call saves another's limit of 1 as the value to restore
        paths = [library.filepath for library in libraries.lib_controllers if library.num_threads != 1]
        limiter = libraries.select(filepath=paths).limit(limits=1)
    with limiter:
        yield


@cache
def _get_executor(worker_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(worker_count, thread_name_prefix="catmodels")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_executor.cache_clear)
    os.register_at_fork(
        before=_blas_lock.acquire, after_in_parent=_blas_lock.release, after_in_child=_blas_lock.release
    )


class TaskCancelledError(BaseException):
    """Ends a thread's chunk after another thread of the same call has raised an exception or been interrupted."""


def raise_if_cancelled() -> None:
    if getattr(_worker_state, "errors", None):
        raise TaskCancelledError


def run_in_chunks(
    process_range: Callable[[int, int], object],
    item_count: int,
    item_nanoseconds: float,
    *,
    multiple: int = LANES,
    max_chunk_size: int | None = None,
) -> None:
    """Call `process_range(start, stop)` on ranges that cover `item_count` items, in parallel if that is faster.

    `item_nanoseconds` is the approximate time for one item. The length of each range but the last is a multiple of
    `multiple`, and at most `max_chunk_size` rounded up to such a multiple. A call from within a parallel call is
    serial.
    """
    raise_if_cancelled()
    if not item_count:
        return
    max_chunk_size = max_chunk_size or item_count
    nanoseconds = item_count * item_nanoseconds
    is_short = nanoseconds < 2 * MIN_CHUNK_NANOSECONDS
    if is_short and item_count <= max_chunk_size:
        process_range(0, item_count)
        return
    thread_count = 1 if is_short or hasattr(_worker_state, "errors") else get_thread_count()
    chunk_count = 1
    if thread_count > 1:
        preferred_count = min(nanoseconds // MIN_CHUNK_NANOSECONDS, CHUNKS_PER_THREAD * thread_count)
        chunk_count = int(max(nanoseconds // MAX_CHUNK_NANOSECONDS, preferred_count))
    chunk_size = min(_divide_rounding_up(item_count, chunk_count), max_chunk_size)
    chunk_size = _divide_rounding_up(chunk_size, multiple) * multiple
    starts = range(0, item_count, chunk_size)

    def process_chunk(start: int) -> None:
        process_range(start, min(start + chunk_size, item_count))

    if thread_count == 1 or len(starts) == 1:
        for start in starts:
            process_chunk(start)
    else:
        _run_on_threads(process_chunk, starts, thread_count)


def map_parallel[Item, Output](function: Callable[[Item], Output], items: Sequence[Item]) -> list[Output]:
    """Return `function(item)` for each item. A few items run serially, which leaves the threads to the kernels."""
    if len(items) < CHUNKS_PER_THREAD * get_thread_count():
        return [function(item) for item in items]
    outputs: dict[int, Output] = {}

    def process_item(index: int, _: int) -> None:
        outputs[index] = function(items[index])

    run_in_chunks(process_item, len(items), MAX_CHUNK_NANOSECONDS, multiple=1, max_chunk_size=1)
    return [outputs[index] for index in range(len(items))]


def _divide_rounding_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


@limit_blas_threads()
def _run_on_threads(process_chunk: Callable[[int], None], starts: range, thread_count: int) -> None:
    """Process the chunks on the calling thread and the pool. The first exception cancels the rest, and is raised."""
    pending_starts = iter(starts)
    errors: list[BaseException] = []

    def process_pending_chunks() -> None:
        _worker_state.errors = errors
        try:
            with limit_blas_threads():  # the limit is per thread in MKL, and in OpenBLAS with OpenMP
                for start in pending_starts:
                    raise_if_cancelled()
                    process_chunk(start)
        except BaseException as error:
            errors.append(error)
        finally:
            del _worker_state.errors

    executor = _get_executor(thread_count - 1)
    futures: list[Future[None]] = []
    try:
        for _ in range(min(thread_count, len(starts)) - 1):
            futures.append(executor.submit(copy_context().run, process_pending_chunks))
        process_pending_chunks()
        for future in futures:
            if not future.cancel():
                future.result()
    except BaseException as error:  # an interrupt while waiting
        errors.insert(0, error)
    if errors:
        wait([future for future in futures if not future.cancel()])
        raise errors[0]

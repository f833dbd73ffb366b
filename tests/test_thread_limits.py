import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import catmodels as cm
from catmodels._core import cgroup
from catmodels._core.parallel import get_thread_count, limit_blas_threads, run_in_chunks

TIMEOUT = 60


@pytest.fixture
def write_cgroup_files(monkeypatch, tmp_path):
    """Simulate 16 CPUs with no other limit, and return a function that writes the cgroup files."""
    for name in ("CATMODELS_NUM_THREADS", "SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    monkeypatch.setattr(cgroup, "MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(cgroup, "MOUNT_DIRECTORY", tmp_path)

    def write_files(membership, contents):
        for name, text in {"membership": membership, **contents}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    cgroup.read_cpu_quota.cache_clear()
    yield write_files
    cgroup.read_cpu_quota.cache_clear()


@pytest.mark.usefixtures("write_cgroup_files")
@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, 16),
        ({"CATMODELS_NUM_THREADS": "32", "SLURM_CPUS_PER_TASK": "2", "OMP_NUM_THREADS": "1"}, 32),
        ({"CATMODELS_NUM_THREADS": "", "SLURM_CPUS_PER_TASK": "3", "OMP_NUM_THREADS": "5"}, 3),
        ({"SLURM_CPUS_PER_TASK": "6", "OMP_NUM_THREADS": "5"}, 5),
        ({"SLURM_CPUS_PER_TASK": "64", "OMP_NUM_THREADS": "64"}, 16),
        ({"OMP_NUM_THREADS": "4, 2,1"}, 4),
        *(({"SLURM_CPUS_PER_TASK": text, "OMP_NUM_THREADS": text}, 16) for text in ["", "0", "-1", "2.5", "2,x"]),
    ],
)
def test_thread_count_follows_environment_variables(monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert get_thread_count() == expected


@pytest.mark.parametrize("setting", ["0", "-1", "two", "2,1"])
def test_invalid_catmodels_variable_is_rejected(monkeypatch, setting):
    monkeypatch.setenv("CATMODELS_NUM_THREADS", setting)
    with pytest.raises(cm.InputError, match=f"CATMODELS_NUM_THREADS must be a positive integer, not '{setting}'"):
        get_thread_count()


def create_v1_files(group, quota):
    return {f"cpu/{group}cpu.cfs_quota_us": quota, f"cpu/{group}cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("membership", "contents", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/", {"cpu.max": "100000 0"}, 16),
        ("0::/", {"cpu.max": ""}, 16),
        ("0::/job/step", {"job/cpu.max": "100000 50000", "job/step/cpu.max": "400000 100000"}, 2),
        ("0::/job", {"job/cpu.max": "max 100000", "other/cpu.max": "100000 100000"}, 16),
        ("1:cpu:/\n0::/", create_v1_files("", -1), 16),
        ("3:cpuset:/other\n2:cpu,cpuacct:/job", create_v1_files("job/", 400_000) | create_v1_files("other/", 1000), 4),
        ("2:cpu,cpuacct:/docker/container", create_v1_files("", 200_000), 2),
    ],
)
def test_thread_count_follows_cgroup_quota(write_cgroup_files, membership, contents, expected):
    write_cgroup_files(membership, contents)
    assert get_thread_count() == expected


def test_cgroup_quota_is_read_once(write_cgroup_files):
    write_cgroup_files("0::/", {"cpu.max": "200000 100000"})
    assert get_thread_count() == 2
    write_cgroup_files("0::/", {"cpu.max": "400000 100000"})
    assert get_thread_count() == 2


def get_blas_limits():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture
def threaded_blas():
    """Set every BLAS to 3 threads. No `with` block is held, as threadpoolctl would ignore other threads' changes."""
    with limit_blas_threads(uses_scipy=True):
        if not get_blas_limits():
            pytest.skip("threadpoolctl cannot control this BLAS")
    with ThreadPoolExecutor(1) as executor:
        limiter = executor.submit(threadpool_limits, 3, "blas").result()
    if get_blas_limits() != {3}:
        pytest.skip("this BLAS has no process-wide limit")
    yield
    with limiter:
        pass


@pytest.mark.usefixtures("threaded_blas")
@pytest.mark.parametrize("caller_limit", [1, 2])
def test_nested_calls_restore_the_callers_limit(caller_limit):
    with threadpool_limits(caller_limit, "blas"):
        with limit_blas_threads():
            assert limit_blas_threads()(get_blas_limits)() == {1}
            assert get_blas_limits() == {1}
        assert get_blas_limits() == {caller_limit}
    assert get_blas_limits() == {3}


@pytest.mark.usefixtures("threaded_blas")
def test_limit_is_restored_after_an_exception():
    with pytest.raises(ZeroDivisionError), limit_blas_threads():
        raise ZeroDivisionError
    assert get_blas_limits() == {3}


@pytest.mark.usefixtures("threaded_blas")
def test_limit_is_restored_when_the_first_of_two_overlapping_calls_returns_first():
    has_entered, may_exit = threading.Event(), threading.Event()

    @limit_blas_threads()
    def wait_for_exit():
        has_entered.set()
        assert may_exit.wait(TIMEOUT)

    with ThreadPoolExecutor(1) as executor:
        with limit_blas_threads():
            future = executor.submit(wait_for_exit)
            assert has_entered.wait(TIMEOUT)
            assert get_blas_limits() == {1}
        may_exit.set()
        future.result()
        assert get_blas_limits() == {3}
        assert executor.submit(limit_blas_threads()(get_blas_limits)).result() == {1}
    assert get_blas_limits() == {3}


@pytest.mark.usefixtures("threaded_blas")
def test_every_pool_thread_has_one_blas_thread(monkeypatch):
    monkeypatch.setenv("CATMODELS_NUM_THREADS", "3")
    barrier, limits = threading.Barrier(3, timeout=TIMEOUT), []

    def record_limits(start, stop):
        barrier.wait()
        limits.append(get_blas_limits())

    run_in_chunks(record_limits, 3, 1e9, multiple=1)
    assert limits == [{1}] * 3
    assert get_blas_limits() == {3}


@pytest.mark.usefixtures("threaded_blas")
def test_mds_has_one_blas_thread(monkeypatch):
    limits = set()

    def record_limits(function, start, *arguments, **options):
        limits.update(get_blas_limits())
        return SimpleNamespace(x=start)

    monkeypatch.setattr("catmodels.scaling.minimize", record_limits)
    cm.mds([[0, 1], [1, 0]], kind="distance", dimensions=1, starts=1)
    assert (limits, get_blas_limits()) == ({1}, {3})


@pytest.mark.usefixtures("threaded_blas")
def test_scipy_blas_is_limited_although_it_loads_after_the_first_call():
    script = """
import sys, numpy
from catmodels._core.parallel import limit_blas_threads
assert "threadpoolctl" not in sys.modules
from threadpoolctl import threadpool_info
with limit_blas_threads():
    assert "scipy" not in sys.modules
with limit_blas_threads(uses_scipy=True):
    from scipy.optimize import minimize
    print({library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"})
"""
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "{1}\n"

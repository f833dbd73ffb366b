"""The CPU quota of this process's Linux control group, which containers set and CPU affinity does not show."""

import math
import os
from functools import cache
from pathlib import Path, PurePosixPath

MEMBERSHIP_FILE = Path("/proc/self/cgroup")
MOUNT_DIRECTORY = Path("/sys/fs/cgroup")


@cache
def read_cpu_quota() -> int | None:
    """Return the lowest quota of the process's cgroup and its ancestors in CPUs, rounded up, or None without one."""
    try:
        lines = os.fsdecode(MEMBERSHIP_FILE.read_bytes()).splitlines()
    except OSError:
        return None
    quotas = []
    for line in lines:
        # A line is hierarchy-ID:controller-list:cgroup-path. The list is empty in cgroup v2.
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:
            root, file_names = MOUNT_DIRECTORY, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, file_names = MOUNT_DIRECTORY / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container may have its own cgroup mounted as the root, in which case only the last ancestor exists.
        group = PurePosixPath(path.lstrip("/"))
        quotas += [_read_group_quota(root / ancestor, file_names) for ancestor in (group, *group.parents)]
    return min(filter(None, quotas), default=None)


def _read_group_quota(directory: Path, file_names: list[str]) -> int | None:
    """Return quota / period from files that hold the two in microseconds. No limit is "max" in v2, and -1 in v1."""
    try:
        quota, period = (int(word) for name in file_names for word in (directory / name).read_bytes().split())
    except OSError, ValueError:
        return None
    return math.ceil(quota / period) if quota > 0 and period > 0 else None

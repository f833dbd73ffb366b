"""The commands reproduce and study, which run Snakemake."""

import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from catmodels.exceptions import InputError
from catmodels.io.locking import acquire_directory_lock
lazy from catmodels._core.parallel import get_thread_count
lazy from catmodels.cli.output_directory import check_output_directory, write_results
lazy from catmodels.cli.printing import print_messages
lazy from catmodels.studies.config import read_study_config
lazy from catmodels.studies.work import Study, get_shard_path, prefix_errors

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# An installed package contains a copy of the workflow and the profiles; a checkout has the originals.
_INSTALLED_COPY = PACKAGE_DIRECTORY / "_papers"
WORKFLOW_DIRECTORY = _INSTALLED_COPY if _INSTALLED_COPY.is_dir() else PACKAGE_DIRECTORY.parents[1]
STDERR_DESCRIPTOR = 2


def _check_workflow_setup(arguments: Namespace) -> None:
    requirements = {"snakemake": "workflow", "filelock": "workflow"}
    if getattr(arguments, "profile", None) == "slurm":
        requirements["snakemake_executor_plugin_slurm"] = "slurm"
    for module_name, extra in requirements.items():
        if find_spec(module_name) is None:
            raise InputError(
                f"This needs {module_name}; install catmodels with its extra, as in pip install '.[{extra}]'."
            )
    if arguments.cores is not None and arguments.cores < 1:
        raise InputError(f"--cores must be at least 1, not {arguments.cores}.")


@contextmanager
def _lock_directory(directory: Path, snakefile_lock_name: str) -> Iterator[None]:
    """Exclude other runs from `directory` within the block.

    Snakemake keeps running if this process is killed, so each Snakefile takes a second lock in `onstart`.
    """
    lock = acquire_directory_lock(directory, "command")
    try:
        acquire_directory_lock(directory, snakefile_lock_name).release()
        yield
    finally:
        lock.release()


def _run_snakemake(snakefile: Path, directory: Path, cores: int | str, options: Sequence[str]) -> int:
    """Run Snakemake in `directory`, with its output on standard error, and return its exit status."""
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(snakefile), "--cores", str(cores)]
    command += ["--nolock", "--rerun-incomplete", *options]
    return subprocess.run(command, cwd=directory, stdout=STDERR_DESCRIPTOR).returncode


def run_reproduce(arguments: Namespace) -> int:
    _check_workflow_setup(arguments)
    directory = Path(arguments.output_directory)
    settings = [] if arguments.seed is None else [f"seed={arguments.seed}"]
    if arguments.external_data is not None:
        if not Path(arguments.external_data).is_dir():
            raise InputError(f"--external-data {arguments.external_data} is not a directory.")
        settings.append(f"external_data={Path(arguments.external_data).resolve()}")
    options = [*(["--config", *settings] if settings else []), "--", *arguments.targets]
    with _lock_directory(directory, "papers"):
        status = _run_snakemake(
            WORKFLOW_DIRECTORY / "Snakefile", directory, arguments.cores or get_thread_count(), options
        )
    if status == 0:
        print_messages(f"The results are in {directory / 'results'}.")
    return status


def run_study(arguments: Namespace) -> int:
    _check_workflow_setup(arguments)
    path = Path(arguments.file)
    config = read_study_config(path)
    with prefix_errors(str(path)):
        study = Study(config)
    directory = Path(arguments.output_directory or path.with_name(f"{path.stem}_results"))
    check_output_directory(directory, [path, *study.inputs])
    print_messages(*study.job.describe_data())
    with _lock_directory(directory, "shards"):
        shard_directory = study.create_shard_directory(directory / "shards")
        status = _run_shards(arguments, directory, shard_directory, study.shard_count)
        shard_paths = [get_shard_path(shard_directory, index) for index in range(study.shard_count)]
        if missing_paths := [shard_path for shard_path in shard_paths if not shard_path.exists()]:
            _print_shard_failures(missing_paths, study.shard_count)
            return status or 1
        result, tables = study.merge_shards(shard_directory)
        print_messages(*result.warning_messages)
        write_results(result, directory, tables)
    return 0


def _run_shards(arguments: Namespace, directory: Path, shard_directory: Path, shard_count: int) -> int:
    # The rule only waits for a subprocess, so a thread can run it in place of a second Snakemake process.
    options = ["--keep-going", "--rerun-triggers", "mtime", "--quiet", "rules", "--force-use-threads"]
    cores: int | str
    if arguments.profile:
        profile = WORKFLOW_DIRECTORY / "profiles/slurm" if arguments.profile == "slurm" else Path(arguments.profile)
        options += ["--profile", str(profile.resolve())]
        cores = arguments.cores or "all"
        thread_count = 1
        if "--default-resources" in arguments.snakemake_arguments:
            print_messages(
                "--default-resources discards the profile's memory and time limits; --resource NAME=VALUE keeps them."
            )
    else:
        cores = core_count = arguments.cores or get_thread_count()
        thread_count = max(core_count // shard_count, 1)
    if arguments.resource:
        # Snakemake evaluates a value as Python, so text is quoted: a partition may be named all.
        values = ((name, value if value.isdecimal() else repr(value)) for name, value in arguments.resource)
        options += ["--set-resources", *(f"shard:{name}={value}" for name, value in values)]
    options += [
        "--config",
        f"shard_directory={shard_directory.relative_to(directory).as_posix()}",
        f"shard_count={shard_count}",
        f"thread_count={thread_count}",
    ]
    snakefile = PACKAGE_DIRECTORY / "studies/Snakefile"
    return _run_snakemake(snakefile, directory, cores, [*options, *arguments.snakemake_arguments])


def _print_shard_failures(missing_paths: Sequence[Path], shard_count: int) -> None:
    """Print how many shards have no output, and the last line of each one's log."""
    print_messages(
        f"{len(missing_paths)} of {shard_count} shards did not finish. The others are kept; run the study again."
    )
    for log_path in (path.with_suffix(".log") for path in missing_paths):
        lines = log_path.read_text(encoding="utf-8", errors="replace").splitlines() if log_path.is_file() else []
        if lines:
            print_messages(f"{log_path}: {lines[-1]}")

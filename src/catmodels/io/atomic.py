"""Atomic file writes, and the check that an output does not overwrite an input."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from uuid import uuid4

from catmodels.exceptions import InputError


def create_hidden_path(target: Path) -> Path:
    """Return an unused path in the directory of `target`, with the same suffix."""
    return target.with_name(f".{uuid4().hex}{target.suffix}")


@contextmanager
def write_atomically(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the suffix of `path`. The file there replaces `path` if the block succeeds."""
    target = Path(path)
    if not target.name or "\0" in str(target):
        raise InputError(f"{str(path)!r} is not a valid file name.")
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = create_hidden_path(target)
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def check_no_input_overwrite(outputs: Iterable[str | PathLike[str]], inputs: Iterable[str | PathLike[str]]) -> None:
    """Raise InputError if one of `outputs` is the same file as one of `inputs`."""
    existing_inputs = [path for path in map(Path, inputs) if path.exists()]
    for output in map(Path, outputs):
        if output.exists() and any(map(output.samefile, existing_inputs)):
            raise InputError(f"{output} is an input, and would be overwritten; choose another output path.")

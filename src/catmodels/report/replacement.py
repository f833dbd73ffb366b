"""Replace several files as one transaction."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from catmodels.io.atomic import create_hidden_path


@contextmanager
def replace_files_together() -> Iterator[Callable[[Path], Path]]:
    """Yield a function that returns a temporary path for a target. On success, every target is replaced, or none."""
    temporary_paths: dict[Path, Path] = {}

    def get_temporary_path(target: Path) -> Path:
        target.parent.mkdir(parents=True, exist_ok=True)
        return temporary_paths.setdefault(target, create_hidden_path(target))

    try:
        yield get_temporary_path
        _commit_files(temporary_paths)
    finally:
        for path in temporary_paths.values():
            path.unlink(missing_ok=True)


def _commit_files(temporary_paths: Mapping[Path, Path]) -> None:
    """Move each temporary file to its target. After an error or an interrupt, restore the previous files."""
    backups = []
    with ExitStack() as rollback:
        for target, temporary in temporary_paths.items():
            try:
                if target.is_file():
                    # On Windows this fails for a file that is open in another program, such as Excel.
                    backup = target.replace(create_hidden_path(target))
                    rollback.callback(backup.replace, target)
                    backups.append(backup)
                    temporary.replace(target)
                else:
                    temporary.replace(target)
                    rollback.callback(target.unlink)
            except OSError as error:
                raise type(error)(
                    f"{target} cannot be replaced ({error.strerror or error}), so no output file was changed; "
                    "close any program that has it open."
                ) from error
        rollback.pop_all()
    for backup in backups:
        backup.unlink()

"""The notes that a running analysis logs, and its progress bar."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

lazy from tqdm import tqdm

from catmodels.messages import logger
from catmodels.validation import validate_boolean


def log_notes(notes: Iterable[str], quiet: bool = False) -> None:
    """Log each note at the INFO level, unless `quiet` is True."""
    if not quiet:
        for note in notes:
            logger.info(note)


@contextmanager
def track_progress(total: int, title: str, quiet: bool = False) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a progress bar by a number of fits. Only a terminal or notebook shows the bar."""
    is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    if validate_boolean("quiet", quiet) or not is_interactive:
        yield lambda count: None
        return
    with tqdm(total=total, desc=title, unit="fit", delay=1, leave=False) as bar:
        yield bar.update

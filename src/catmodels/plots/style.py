"""One style for every figure, in which no distinction depends on color alone."""

from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
lazy from matplotlib import pyplot

from catmodels.io.atomic import write_atomically

MARKERS = "o^sDvP<X>*"


def use_journal_style() -> AbstractContextManager[None]:
    """Apply the package's style within the block, on top of Matplotlib's defaults and not of the user's settings."""
    return matplotlib.style.context(Path(__file__).with_name("journal.mplstyle"), after_reset=True)


def ensure_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure if it is None."""
    if ax is not None:
        return ax
    return pyplot.subplots()[1]


def escape_label(text: object) -> str:
    """Return text that Matplotlib shows literally: it is neither parsed as mathtext nor hidden from a legend."""
    escaped = str(text).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{escaped}" if escaped.startswith("_") else escaped


def save_figure(figure: Figure, path: str | PathLike[str]) -> None:
    """Write a figure in the format of the path's suffix, without a timestamp, so that reruns give the same bytes."""
    with write_atomically(path) as temporary:
        figure.savefig(temporary, metadata={"CreationDate": None} if temporary.suffix == ".pdf" else None)

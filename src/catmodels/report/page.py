"""A self-contained HTML page of titled tables and figures."""

import json
import math
import textwrap
import warnings
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from catmodels.analysis.formatting import format_cells
from catmodels.plots.style import escape_label, use_journal_style
from catmodels.plots.summaries import PlotNotApplicableError

MAX_TABLE_ROWS = 1000
MAX_PANELS = 12
MAX_PARAMETER_PANELS = 60
MAX_PANEL_COLUMNS = 3
MAX_LEGEND_ENTRIES = 20
MAX_TITLE_LENGTH = 120
TITLE_CHARACTERS_PER_INCH = 14
_matplotlib_lock = Lock()  # Matplotlib's settings and the warning filters are global to the process


class Section(NamedTuple):
    """One section of a page. `image` is a PNG."""

    title: str
    text: str = ""
    table: pd.DataFrame | None = None
    image: bytes | None = None


def render_panels(
    plots: Mapping[str, Callable[..., Any]],
    panel_size: tuple[float, float] = (2.9, 2.8),
    has_legend: bool = False,
    *,
    is_per_parameter: bool = False,
) -> bytes | None:
    """Return a PNG with a panel for each plot that applies, or None if none does.

    `plots` maps a title to a function that takes the keyword `ax`. `panel_size` is (width, height) in inches.
    """
    panel_width, panel_height = panel_size
    with _matplotlib_lock, use_journal_style(), warnings.catch_warnings():
        # Users' labels can cause both warnings.
        warnings.filterwarnings("ignore", "Glyph .* missing|.*constrained_layout not applied")
        figure = Figure()
        for title, plot in list(plots.items())[: MAX_PARAMETER_PANELS if is_per_parameter else MAX_PANELS]:
            ax = figure.add_subplot()
            try:
                plot(ax=ax)
            except PlotNotApplicableError:
                ax.remove()
            else:
                line_length = int(panel_width * TITLE_CHARACTERS_PER_INCH)
                ax.set_title(escape_label(textwrap.fill(title[:MAX_TITLE_LENGTH], line_length)))
        if not (panels := figure.axes):
            return None
        column_count = min(len(panels), MAX_PANEL_COLUMNS)
        grid = figure.add_gridspec(math.ceil(len(panels) / column_count), column_count)
        for index, ax in enumerate(panels):
            ax.set_subplotspec(grid[index])
        handles = {
            label: artist for ax in panels for artist, label in zip(*ax.get_legend_handles_labels(), strict=True)
        }
        legend_width = 0
        if has_legend and 0 < len(handles) <= MAX_LEGEND_ENTRIES:
            figure.legend(handles.values(), handles.keys(), loc="outside right upper")
            legend_width = 1
        figure.set_size_inches(panel_width * column_count + legend_width, panel_height * grid.nrows)
        figure.savefig(image := BytesIO(), format="png", dpi=150)
    return image.getvalue()


def render_page(title: str, notes: Sequence[str], sections: Sequence[Section], settings: Mapping[str, Any]) -> str:
    """Return the HTML of a page, with all text escaped and the images embedded."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {
        "base64": lambda data: b64encode(data).decode(),
        "format_cells": lambda table: format_cells(table.head(MAX_TABLE_ROWS)),
    }
    template = environment.from_string(Path(__file__).with_name("page.html.j2").read_text(encoding="utf-8"))
    return template.render(
        title=title,
        notes=notes,
        sections=sections,
        max_rows=MAX_TABLE_ROWS,
        settings=json.dumps(settings, indent=2, ensure_ascii=False),
    )

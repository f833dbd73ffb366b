"""Tables as plain text and as HTML."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import Any, Literal

import pandas as pd

from catmodels.analysis.results_table import SCORE_COLUMNS, summarize_fits

FIXED_POINT_COLUMNS = {"nll", "rt_nll", "aic", "bic", "marginal_nll", "marginal_error"}
MAX_HTML_ROWS = 60


def format_cell(column: Any, value: Any) -> str:
    """Return one value as text. A missing value is empty, and the precision depends on the name `column`."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if column in FIXED_POINT_COLUMNS or str(column).endswith("_weight"):
        return f"{value:.3f}"
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def format_cells(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with every cell as text."""
    columns = {name: [format_cell(name, value) for value in table[name].tolist()] for name in table}
    return pd.DataFrame(columns, dtype=object)


def add_title(title: str | None, text: str) -> str:
    """Return `text` below the underlined `title`, if there is one."""
    return text if title is None else f"{title}\n{'-' * len(title)}\n{text}"


def format_table(
    table: pd.DataFrame,
    *,
    title: str | None = None,
    key_columns: Sequence[str] = (),
    width: int | None = None,
    align: Literal["left", "right"] = "right",
) -> str:
    """Return plain text: ``format_table(table, *, title=None, key_columns=(), width=None, align="right")``.

    The cells go through `format_cells`, and `title` is underlined. A table wider than `width` wraps, and each part
    repeats the `key_columns`. There is no final newline.
    """
    cells = format_cells(table)
    if align == "left":
        for name in cells:
            column_width = max(map(len, [str(name), *cells[name]]))
            cells[name] = [cell.ljust(column_width + 1) for cell in cells[name]]
    if key_columns:
        cells = cells.set_index(list(key_columns))
    text = cells.to_string(index=bool(key_columns), line_width=width, sparsify=False, justify=align)
    if align == "left":
        text = "\n".join(line.rstrip() for line in text.splitlines())
    return add_title(title, text)


def iter_table_sections(table: pd.DataFrame, by: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield a title and text cells for each model, with only that model's columns, and then for the comparison."""
    for model_name, rows in table.groupby("model", sort=False):
        # The attention weights depend on the units, so only the scaled weights are shown.
        names = rows.dropna(axis=1, how="all").columns
        unscaled_names = [name.removeprefix("scaled_") for name in names if name.startswith("scaled_")]
        hidden_names = [name for name in unscaled_names if name in rows and name not in by]
        cells = format_cells(rows.drop(columns=["model", *hidden_names]))
        yield str(model_name), cells[[name for name in cells if name in by or (cells[name] != "").any()]]
    if table.model.nunique() > 1:
        yield "Comparison", format_cells(summarize_fits(table))


def _format_section(title: str, cells: pd.DataFrame, by: Sequence[str], width: int | None) -> str:
    key_columns = [name for name in cells.columns if name in by or name == "model"]
    if not key_columns:  # there is one row, which is shown as a line for each column
        return add_title(title, cells.T.to_string(header=False))
    constant_columns = [
        name
        for name in cells
        if name not in (*key_columns, *SCORE_COLUMNS) and len(cells) > 1 and cells[name].nunique() == 1
    ]
    text = format_table(cells.drop(columns=constant_columns), title=title, key_columns=key_columns, width=width)
    constants = ", ".join(f"{name} {cells[name].iloc[0]}" for name in constant_columns)
    return f"{text}\nIn every row: {constants}" if constants else text


def format_for_terminal(table: pd.DataFrame, by: Sequence[str], width: int | None = None) -> str:
    """Return a table of fits as plain text that wraps at `width`. `by` has the columns that identify a group."""
    return "\n\n".join(_format_section(title, cells, by, width) for title, cells in iter_table_sections(table, by))


def format_as_html(table: pd.DataFrame, by: Sequence[str]) -> str:
    """Return a table of fits as HTML. `by` has the columns that identify a group."""
    return "".join(
        f"<h4>{escape(title)}</h4>{cells.to_html(index=False, border=0, max_rows=MAX_HTML_ROWS)}"
        for title, cells in iter_table_sections(table, by)
    )

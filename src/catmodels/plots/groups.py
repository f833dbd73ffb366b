"""Labels for the groups in a table of results."""

import pandas as pd
from matplotlib.axes import Axes

from catmodels.plots.style import escape_label

MAX_TICK_LABELS = 30
MAX_LABEL_LENGTH = 20


def format_group_labels(table: pd.DataFrame, first_result_column: str) -> pd.Series[str]:
    """Return each row's group as text, from the columns that precede `first_result_column`."""
    keys = table.loc[:, :first_result_column].iloc[:, :-1]
    return pd.Series([" ".join(map(str, row)) for row in keys.to_numpy()], dtype=str)


def set_group_ticks(ax: Axes, group_labels: pd.Series[str], xlabel: str) -> None:
    """Give the x axis one position for each group, and label the positions unless there are too many."""
    group_count = len(group_labels)
    labels = [escape_label(text[:MAX_LABEL_LENGTH]) for text in group_labels] if group_count <= MAX_TICK_LABELS else []
    ax.set_xticks(range(len(labels)), labels, rotation=90 if group_count > 6 else 0)
    ax.set(xlabel=xlabel, xlim=(-0.7, group_count - 0.3))

"""The columns that every table of predictions has."""

from collections.abc import Container, Sequence
from typing import Any, Literal

import pandas as pd

from catmodels.validation import Array


def create_response_columns(
    prefix: Literal["predicted", "observed"], responses: Sequence[str], proportions: Array, times: Array | None = None
) -> dict[str, Array]:
    """Return a column <prefix>_<response> for each response, and then <prefix>_rt if `times` is given.

    `proportions` has shape (row_count, response_count), and `times` has shape (row_count,).
    """
    columns = {f"{prefix}_{name}": column for name, column in zip(responses, proportions.T, strict=True)}
    return columns if times is None else columns | {f"{prefix}_rt": times}


def rename_conflicting_columns(table: pd.DataFrame, reserved_names: Container[Any]) -> pd.DataFrame:
    """Return the user's table with the suffix _data on each column whose name is in `reserved_names`."""
    return table.rename(columns=lambda name: f"{name}_data" if name in reserved_names else name)

"""Read and validate the tables that the analyses take as input."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd


def read_tables(paths: Iterable[str], **options: Any) -> dict[str, pd.DataFrame]:
    """Return the CSV files at `paths`, keyed by file name without the suffix."""
    return {Path(path).stem: pd.read_csv(path, **options) for path in paths}


def require_valid(is_valid: Any, source: str, message: str) -> None:
    """Raise ValueError with `message` about the table or analysis `source`, unless `is_valid`."""
    if not is_valid:
        raise ValueError(f"{source}: {message}.")


def recover_counts(proportions: pd.Series, total: int, decimals: int, source: str) -> pd.Series:
    """Return the integer counts out of `total` that round to the printed `proportions`."""
    require_valid(proportions.between(0, 1).all(), source, "a proportion is missing or outside 0 to 1")
    counts = (proportions * total).round()
    # The tolerance exceeds half of the last digit because a proportion may have been rounded twice.
    is_close = (counts / total - proportions).abs() <= 0.56 * 10.0**-decimals
    require_valid(
        is_close.all(), source, f"the proportions {proportions[~is_close].tolist()} match no count out of {total}"
    )
    return counts.astype(int)

"""Decide whether a computed value reproduces a printed number."""

from fnmatch import fnmatchcase

import pandas as pd


def determine_verdict(printed: str, computed: str | None, tolerance: str, test: str) -> str:
    """Return the verdict on one claim. The values of `test` are described in data/README.md."""
    if computed is None:
        if test.startswith(("unpublished", "external")):
            return "needs data"
        raise ValueError("no analysis computed this claim")
    test = test.removeprefix("external").strip()
    if not tolerance:
        is_within_tolerance = printed == computed
    else:
        difference = float(computed) - float(printed)
        margin = float(tolerance) + 1e-9  # so that a difference of exactly the tolerance survives binary rounding
        if (test == "minimised" and difference < -margin) or (test == "maximised" and difference > margin):
            return "improved"
        is_within_tolerance = {"at least": difference >= -margin, "at most": difference <= margin}.get(
            test, abs(difference) <= margin
        )
    if not is_within_tolerance:
        return "differs"
    return "calibrated" if test == "calibrated" else "reproduced"


def format_row_keys(table: pd.DataFrame, key_columns: str) -> pd.Series:
    """Return each row's values in the space-separated `key_columns`, joined by spaces."""
    return table[key_columns.split()].agg(" ".join, axis=1)


def expand_column_claims(claims: pd.DataFrame, tables: dict[str, pd.DataFrame], key_columns: pd.Series) -> pd.DataFrame:
    """Replace each claim such as column[*] or column[exp1 R*] by one claim per printed cell that it matches."""
    rows = []
    for claim in claims.to_dict("records"):
        if claim["printed"]:
            rows.append(claim)
            continue
        column, pattern = claim["quantity"].removesuffix("]").split("[")
        table = tables[claim["item"]]
        cells = zip(format_row_keys(table, key_columns[claim["item"]]), table[column], strict=True)
        matched = [
            {**claim, "quantity": f"{column}[{row_key}]", "printed": value}
            for row_key, value in cells
            if fnmatchcase(row_key, pattern)
        ]
        if not matched:
            raise ValueError(f"{claim['item']} has no cell {claim['quantity']}.")
        rows += matched
    return pd.DataFrame(rows).drop_duplicates(["item", "quantity"])

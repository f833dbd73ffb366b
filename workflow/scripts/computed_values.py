"""The table in which every analysis writes its numbers, with the columns item, quantity and computed."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

import catmodels as cm
from catmodels.io.table_writer import write_table
from workflow.scripts.input_tables import require_valid


class ComputedValues:
    """Rows of (item, quantity, value), which compare.py matches with the printed claims."""

    def __init__(self) -> None:
        self.rows: list[tuple[str, str, str]] = []

    def add(self, item: str, values: Mapping[str, Any] | None = None, **named_values: Any) -> None:
        """Add a row for each quantity of `item`. Numbers keep 6 significant digits."""
        for quantity, value in {**(values or {}), **named_values}.items():
            self.rows.append((item, quantity, value if isinstance(value, str) else f"{value:.6g}"))

    def add_column(self, table: str, column: str, keys: Iterable[Any], values: Iterable[Any]) -> None:
        """Add the cells of one column of a printed table. A key of several parts is joined by spaces."""
        self.add(table, {f"{column}[{key}]": value for key, value in zip(keys, values, strict=True)})

    def add_fit(self, item: str, fit: cm.Fit, *, requires_convergence: bool = True) -> None:
        """Add a fit's parameters and optimizer diagnostics. By default, raise ValueError if it did not converge."""
        require_valid(fit.converged or not requires_convergence, item, "the search did not converge")
        self.add(item, fit.parameters, free_parameters=fit.k, agreeing_start_count=fit.agreeing_start_count)
        if fit.simulation_error:
            self.add(item, simulation_error=fit.simulation_error)
        self.add(item, at_bound=" ".join(fit.at_bound))

    def write(self, path: str) -> None:
        """Write the rows as CSV."""
        write_table(pd.DataFrame(self.rows, columns=["item", "quantity", "computed"]), path)

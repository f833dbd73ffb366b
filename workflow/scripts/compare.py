"""Compare each printed number of one paper with its computed value. No analysis runs after this."""

from pathlib import Path

import pandas as pd

from catmodels.io.table_writer import write_table
from workflow.scripts.input_tables import read_tables, require_valid
from workflow.scripts.verdicts import determine_verdict, expand_column_claims, format_row_keys

AS_TEXT = {"dtype": str, "keep_default_na": False}

paper = snakemake.params.paper
printed_tables = read_tables(snakemake.input.printed, **AS_TEXT)
key_columns = pd.read_csv(snakemake.input.item_table, **AS_TEXT).query("paper == @paper").set_index("item").key
computed_values = pd.concat(read_tables(snakemake.input.computed, **AS_TEXT).values())
require_valid(
    not computed_values.duplicated(["item", "quantity"]).any(), paper, "two analyses computed the same quantity"
)

cells = computed_values.reset_index(drop=True)
cells = cells.join(cells.quantity.str.extract(r"^(?P<column>\w+)\[(?P<key>.*)\]$")).dropna()
for path in snakemake.output.tables:
    item = Path(path).stem
    table = printed_tables[item].copy()
    for column, values in cells[cells["item"] == item].groupby("column", sort=False):
        column_index = table.columns.get_loc(column) + 1 if column in table else len(table.columns)
        computed_column = format_row_keys(table, key_columns[item]).map(values.set_index("key").computed)
        table.insert(column_index, f"{column}_computed", computed_column)
    write_table(table, path)

value_by_quantity = computed_values.set_index(["item", "quantity"]).computed.to_dict()
claims = expand_column_claims(pd.read_csv(snakemake.input.claims, **AS_TEXT), printed_tables, key_columns)
rows = []
for claim in claims.itertuples():
    value = value_by_quantity.get((claim.item, claim.quantity))
    tolerance = claim.tolerance
    if claim.test == "range":  # the distance from the median to the end of the range on the printed value's side
        limit_suffix = "_from[" if float(claim.printed) < float(value) else "_to["
        range_limit = value_by_quantity[claim.item, claim.quantity.replace("[", limit_suffix)]
        tolerance = f"{abs(float(range_limit) - float(value)):.6g}"
    try:
        verdict_name = determine_verdict(claim.printed, value, tolerance, claim.test)
    except ValueError as error:
        raise ValueError(f"{paper} {claim.item} {claim.quantity}: {error}") from error
    rows.append((paper, claim.item, claim.quantity, claim.printed, value, tolerance, claim.basis, verdict_name))
columns = ["paper", "item", "quantity", "printed", "computed", "tolerance", "basis", "verdict"]
write_table(pd.DataFrame(rows, columns=columns), snakemake.output.claims)

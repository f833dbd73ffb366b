"""Write both papers' claims to one file, and the inventory of tables and figures."""

import pandas as pd

from catmodels.io.table_writer import write_table

claims = pd.concat(pd.read_csv(path, dtype=str, keep_default_na=False) for path in snakemake.input.claims)
write_table(claims, snakemake.output.claims)

items = pd.read_csv(snakemake.input.item_table, keep_default_na=False)
suffix = items["item"].str.startswith("table").map({True: ".csv", False: ".pdf"})
items["file"] = "results/" + items.paper + "/" + items["item"] + suffix
is_data_missing = items.external.isin(list(snakemake.params.missing))
items.loc[is_data_missing & (items.status != "stand-in"), "status"] = "needs data"
items.loc[is_data_missing, "note"] += " " + items.external[is_data_missing].map(snakemake.params.missing).astype(str)
write_table(items[["paper", "item", "status", "file", "note"]], snakemake.output.inventory)
print(claims.groupby(["paper", "verdict"]).size().unstack(fill_value=0))
print(*snakemake.params.missing.values(), sep="\n")

"""Fit the mixed model and the GCM to each participant and block of a replication of Smith and Minda's study."""

import pandas as pd

import catmodels as cm
from catmodels.io.table_writer import write_table

MODELS = {
    "GCM, gamma = 1": "gcm:gamma=1:lapse=0",
    "GCM": "gcm:lapse=0",
    "Additive prototype": "prototype-additive:lapse=0",
    "Mixed": "mixed:lapse=0",
}

table = pd.DataFrame({"missing": [snakemake.params.missing]})
if snakemake.input.external:
    columns = {"dims": [f"d{number}" for number in range(1, 7)], "category": "category", "response": "response"}
    fits = cm.fit(
        MODELS,
        snakemake.input.external[0],
        by="participant",
        block_size=56,
        memory="final",
        starts=8,
        seed=snakemake.params.seed,
        **columns,
    ).table
    # A model is best if no other is within 0.02 of its BIC.
    is_lowest = fits.bic <= fits.groupby(["participant", "block"]).bic.transform("min") + 0.02
    is_alone = is_lowest.groupby([fits.participant, fits.block]).transform("sum") == 1
    fits = fits.assign(best_by_bic=is_lowest & is_alone, unconverged=~fits.converged)
    means = dict.fromkeys(["k", "nll", "bic", "reliance"], "mean")
    sums = dict.fromkeys(["best_by_bic", "unconverged"], "sum")
    table = fits.groupby(["block", "model"], sort=False).agg(means | sums).reset_index()
write_table(table, snakemake.output.table)

"""Concatenate the rows of the input tables."""

import pandas as pd

from catmodels.io.table_writer import write_table

write_table(pd.concat(map(pd.read_csv, snakemake.input)), snakemake.output[0])

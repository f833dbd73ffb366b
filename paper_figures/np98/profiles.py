"""Figure 1: generalization profiles on the 5-4 structure."""

import pandas as pd

from catmodels.plots.profiles import plot_profiles
from paper_figures.common import create_figure

profiles = pd.read_csv(snakemake.input.profiles)
predicted = pd.read_csv(snakemake.input.rulex, index_col="quantity").query("item == 'table_05'").computed.astype(float)
panels = {"Observed": profiles.observed, "Binary RULEX, refitted": predicted["rulex[" + profiles.profile + "]"]}
note = (
    "Stand-in: the observed profiles are those listed by Nosofsky and Johansen (2000), and the model is a "
    "reconstruction. Other is the mean of the 92 unlisted profiles."
)
with create_figure(snakemake.output, 1, (6.5, 4.6), note, nrows=2, sharex=True, sharey=True) as axes:
    for ax, (title, proportions) in zip(axes, panels.items(), strict=True):
        plot_profiles(profiles.profile, proportions, ax=ax).set_title(title)
        ax.label_outer()

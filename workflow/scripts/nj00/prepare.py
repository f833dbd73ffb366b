"""Validate the printed tables, and separate their observed columns from the printed predictions."""

import numpy as np
import pandas as pd

import catmodels as cm
from catmodels.io.table_writer import write_table
from workflow.scripts.computed_values import ComputedValues
from workflow.scripts.input_tables import read_tables, recover_counts, require_valid

tables = read_tables(snakemake.input.tables)
experiments = pd.read_csv(snakemake.input.experiments, index_col="dataset")
computed_values = ComputedValues()


def prepare_five_four() -> pd.DataFrame:
    """Return the structure of Table 3 with the observed proportions of Table 4."""
    structure = tables["table_03"]
    transfer = tables["table_04"]
    features = structure.filter(regex=r"^d\d")
    require_valid(
        features.isin([1, 2]).all(axis=None) and len(features.drop_duplicates()) == 16,
        "table_03",
        "the rows are not the 16 patterns of 1s and 2s",
    )
    is_np98_structure = features.equals(pd.read_csv(snakemake.input.np98_structure)[features.columns])
    require_valid(is_np98_structure, "table_03", "it is not the structure of np98's table_01")
    require_valid(
        (features @ [1000, 100, 10, 1]).equals(transfer.pattern),
        "table_04",
        "the patterns are not table_03's",
    )
    require_valid(transfer.observed.between(0, 1).all(), "table_04", "a proportion is missing or outside 0 to 1")
    return structure.assign(observed=transfer.observed)


def prepare_profiles() -> pd.DataFrame:
    """Return the observed profile proportions of Table 5."""
    table = tables["table_05"][["profile", "observed"]]
    observer_count = experiments.observers["five_four"]
    listed_profiles = table.iloc[:-1]
    require_valid(
        listed_profiles.profile.str.fullmatch("[AB]{7}").all() and listed_profiles.profile.is_unique,
        "table_05",
        "the profiles are not distinct strings of 7 letters A or B",
    )
    unlisted_proportion = (
        1 - recover_counts(listed_profiles.observed, observer_count, 3, "table_05").sum() / observer_count
    )
    unlisted_mean = unlisted_proportion / (2**7 - len(listed_profiles))
    require_valid(
        abs(unlisted_mean - table.observed.iloc[-1]) < 5e-4,
        "table_05",
        "Other is not the mean of the unlisted profiles",
    )
    return table


def prepare_follow_up() -> pd.DataFrame:
    """Return each stimulus of Table A1, with its coordinates and its count for each category."""
    table = tables["table_A1"]
    observer_count = experiments.observers["follow_up"]
    counts = table.assign(n=recover_counts(table.observed, observer_count, 2, "table_A1"))
    counts = counts.pivot(index="stimulus", columns="category", values="n")
    require_valid(
        counts.shape == (50, 4) and (counts.sum(axis=1) == observer_count).all(),
        "table_A1",
        f"there are not 50 stimuli whose 4 counts sum to {observer_count}",
    )
    # Appendix A: every other level of the secondary dimension, and each level of the primary one.
    secondary, primary = np.divmod(counts.index - 1, 10)
    items = counts.add_prefix("count_").assign(secondary=2 * secondary, primary=primary)
    return items.assign(label=pd.Series({1: "T_E", 10: "T_R"})).reset_index()


items = prepare_follow_up()
write_table(prepare_five_four(), snakemake.output.five_four)
write_table(prepare_profiles(), snakemake.output.profiles)
write_table(items, snakemake.output.follow_up)

proportions = items.set_index("label").filter(like="count_") / experiments.observers["follow_up"]
computed_values.add(
    "follow_up", p_nearest_exception_T_E=proportions.count_3["T_E"], p_nearest_exception_T_R=proportions.count_4["T_R"]
)
trials_per_block = pd.read_csv(snakemake.input.training).frequency.sum()
computed_values.add(
    "follow_up_design",
    trials_per_block=trials_per_block,
    training_trials=trials_per_block * experiments.blocks["follow_up"],
)
computed_values.add(
    "npm94_design", training_trials=experiments.blocks["five_four"] * tables["table_03"].category.count()
)
original = tables["table_06"].query("study == 'original'").set_index("model")[["neg_log_likelihood", "ssd"]]
computed_values.add(
    "erickson_kruschke_original", (original.loc["GCM"] / original.loc["ATRIUM"]).add_suffix("_ratio").to_dict()
)
totals = tables["table_08"].sum()
better_model = "exemplar" if totals.exemplar_neg_log_likelihood < totals.prototype_neg_log_likelihood else "prototype"
computed_values.add("table_08", better_model_overall=better_model)
structure = tables["table_07"].filter(regex=r"^d\d")
require_valid(
    structure.isin([1, 2]).all(axis=None) and not structure.duplicated().any(),
    "table_07",
    "the patterns are not distinct rows of 1s and 2s",
)
# These score the printed columns themselves, to learn which model they belong to.
for name, part in (("table_04", "transfer"), ("table_05", "profiles")):
    score = cm.compute_percent_variance(tables[name].observed, tables[name].printed_gcm)
    computed_values.add(
        name, {f"printed column's percent_variance_{part}, as {model}": score for model in ("GCM", "ALCOVE")}
    )
computed_values.write(snakemake.output.computed)

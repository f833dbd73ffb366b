"""Validate the printed tables, and separate their observed columns from the printed predictions."""

import pandas as pd

from catmodels.io.table_writer import write_table
from workflow.scripts.computed_values import ComputedValues
from workflow.scripts.input_tables import read_tables, recover_counts, require_valid

tables = read_tables(snakemake.input.tables)
experiments = pd.read_csv(snakemake.input.experiments, index_col="dataset")
roles = tables["table_02"].role
computed_values = ComputedValues()


def check_stimuli(table_name: str) -> None:
    """Raise ValueError unless the table has the stimuli and roles of Table 2."""
    require_valid(tables[table_name].stimulus.tolist() == list(range(1, 17)), table_name, "the stimuli are not 1 to 16")
    require_valid(tables[table_name].role.equals(roles), table_name, "the training items are not those of table_02")
    require_valid(set(roles) == {"A", "B", "transfer"}, table_name, "the roles are not A, B and transfer")


def prepare_transfer(
    dataset: str, table_name: str, observer_count: int, presentation_count: int, decimals: int
) -> pd.DataFrame:
    """Return the observed proportions of a transfer table, with the response counts that they imply."""
    check_stimuli(table_name)
    table = tables[table_name][["stimulus", "role", "observed"]]
    response_count = observer_count * presentation_count
    counts = recover_counts(table.observed, response_count, decimals, table_name)
    if response_count > 10**decimals:  # too few decimals to fix the count, so it stays fractional
        counts = table.observed * response_count
    return table.assign(
        dataset=dataset, count_a=counts, count_b=response_count - counts, presentations=presentation_count
    )


def prepare_profiles(dataset: str, table_name: str, observer_count: int) -> pd.DataFrame:
    """Return the observed proportions of a profile table, with the observer counts that they imply."""
    table = tables[table_name][["profile", "observed"]]
    *listed_profiles, last_profile = table.profile
    is_well_formed = table.profile.iloc[:-1].str.fullmatch("[AB]{9}").all() and last_profile == "Other"
    require_valid(
        is_well_formed and len(set(listed_profiles)) == len(listed_profiles),
        table_name,
        "the rows are not distinct profiles, then Other",
    )
    counts = recover_counts(table.observed.iloc[:-1], observer_count, 3, table_name).tolist()
    counts.append(observer_count - sum(counts))
    require_valid(
        abs(counts[-1] / observer_count - table.observed.iloc[-1]) < 0.002, table_name, "the rows do not sum to 1"
    )
    return table.assign(dataset=dataset, observers=counts)


rows = list(experiments.itertuples())
transfer = pd.concat(
    prepare_transfer(row.Index, row.transfer, row.observers, row.presentations, row.decimals) for row in rows
)
profiles = pd.concat(prepare_profiles(row.Index, row.profiles, row.observers) for row in rows)
write_table(transfer, snakemake.output.transfer)
write_table(profiles, snakemake.output.profiles)
write_table(tables["table_03"][["rule", "dimension", "b_levels"]], snakemake.output.rules)

top_profile_count = profiles.query("dataset == 'ncs89' and profile != 'Other'").observers.max()
computed_values.add(
    "ncs89_top_profile", count=top_profile_count, pct=100 * top_profile_count / experiments.observers["ncs89"]
)
for dataset in ("exp1", "exp2"):
    computed_values.add(
        f"{dataset}_design", pct_removed=100 * (1 - experiments.observers / experiments.tested)[dataset]
    )
for table_name, response_count, ranked_test_count in (
    ("table_08", 3 * experiments.observers["exp1"], 2),
    ("table_11", experiments.observers["exp2"], 1),
):
    check_stimuli(table_name)
    table = tables[table_name].set_index(roles + tables[table_name].stimulus.astype(str))
    for test in (1, 2):
        counts_a = recover_counts(table[f"test_{test}"], response_count, 3, table_name)
        errors_a = response_count - counts_a[table.role == "A"]
        errors_b = counts_a[table.role == "B"]
        if test <= ranked_test_count:
            ranked = {
                "most errors": pd.concat([errors_a, errors_b]).nlargest(2),
                "most errors among B": errors_b.nlargest(1),
            }
            ranked |= {
                "second most among B": errors_b.nlargest(2)[1:],
                "fewest among B": errors_b.nsmallest(1),
                "fewest among A": errors_a.nsmallest(1),
            }
            computed_values.add(
                table_name,
                {f"{description}, test {test}": " ".join(items.index) for description, items in ranked.items()},
            )
computed_values.write(snakemake.output.computed)

# Regenerate the tables and figures of both papers, and check each printed number.

from pathlib import Path

from catmodels.exceptions import InputError
from catmodels.io.locking import acquire_directory_lock


configfile: f"{workflow.basedir}/workflow/config.yaml"


include: "workflow/rules/common.smk"
include: "workflow/rules/np98.smk"
include: "workflow/rules/nj00.smk"
include: "workflow/rules/beyond.smk"
include: "workflow/rules/checks.smk"


# Snakemake's own lock outlives a killed run and keeps it from resuming, so profiles/default disables that lock.
onstart:
    try:
        # The attribute keeps the lock from being garbage-collected, which would release it.
        workflow.directory_lock = acquire_directory_lock(Path.cwd(), "papers")
    except InputError as error:
        raise WorkflowError(str(error)) from None


rule all:
    default_target: True
    input:
        list_item_paths("np98"),
        list_item_paths("nj00"),
        "results/claims.csv",
        "results/inventory.csv",
        "results/report.html",
        BEYOND_FIGURES,


rule np98:
    input:
        list_item_paths("np98"),
        "results/np98/claims.csv",


rule nj00:
    input:
        list_item_paths("nj00"),
        "results/nj00/claims.csv",
        rules.nj00_smith.output.table,


rule beyond:
    input:
        BEYOND_FIGURES,
        "results/beyond/report.html",


rule benchmarks:
    input:
        "results/benchmarks/summary.csv",

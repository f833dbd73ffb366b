"""Measure how well RULEX and the GCM mimic each other on the 4 x 4 design, in pooled counts and in single observers."""

import pandas as pd

import catmodels as cm
from catmodels.io.table_writer import write_table
from workflow.scripts.np98.experiment import Experiment

RESAMPLE_COUNT = 300
COLUMNS = {"dims": ["x", "y"], "category": "label", "memory": "final"}
MODELS = {"GCM": cm.GCM(bias=cm.Free(), lapse=0), "RULEX": cm.RULEX(lapse=0)}
seed = snakemake.params.seed

summaries = []
draws = []
for dataset in ("ncs89", "exp1", "exp2"):
    experiment, design = Experiment.read_with_design(snakemake.input, dataset)
    table = experiment.build_count_table(design)
    pooled_result = cm.fit(MODELS, table, counts={"A": "count_a", "B": "count_b"}, seed=seed, **COLUMNS)
    summary, dataset_draws = cm.cross_fit(pooled_result, resamples=RESAMPLE_COUNT)
    summaries.append(summary.assign(dataset=dataset, level="pooled counts"))
    draws.append(dataset_draws.assign(dataset=dataset))
    # One simulated observer at a time, with the parameters of the pooled fits.
    gcm, rulex = (fit.fit.model for fit in pooled_result.fits)
    repeats = experiment.profile_measure.presentations
    advantages = []
    failed_refit_count = 0
    for generating_model in (gcm, rulex):
        trials = cm.simulate(
            generating_model, table, repeats=repeats, participants=RESAMPLE_COUNT, seed=seed, **COLUMNS
        )
        fits = cm.fit(MODELS, trials, response="response", by="participant", seed=seed, **COLUMNS).table
        nll = fits.pivot(index="participant", columns="model", values="nll")
        advantages.append((nll.GCM - nll.RULEX).to_numpy())
        failed_refit_count += (~fits.converged).sum()
    observer_summary = cm.find_optimal_criterion(*advantages) | {"failed_refits": failed_refit_count}
    summaries.append(pd.DataFrame([observer_summary]).assign(dataset=dataset, level="one observer"))

column_names = ["dataset", "level", "accuracy", "criterion", "advantage", "favoured", "failed_refits"]
write_table(pd.concat(summaries)[column_names], snakemake.output.table)
write_table(pd.concat(draws), snakemake.output.draws)

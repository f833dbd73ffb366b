"""Fit ALCOVE and RULEX to Nosofsky et al.'s (1994) learning curves for Shepard, Hovland and Jenkins's six types."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

import catmodels as cm
from workflow.scripts.computed_values import ComputedValues
from workflow.scripts.plot_layers import PlotLayers

CUBE = list(product([0, 1], repeat=3))
PHASES = [cm.Blocks(1, repeats=2, separately=True, record=True), cm.Blocks(15, repeats=2, record=True)]
RULEX_SEARCH_PARAMETERS = (
    "pair_criterion",
    "lax_criterion",
    "lax_window",
    "window",
    "pair_window",
    "branching",
    "capacity",
)
MODELS = {
    "ALCOVE": cm.ALCOVE(),
    "ALCOVE with background noise": cm.ALCOVE(background_noise=cm.Free()),
    "RULEX": cm.BinaryRULEX(**dict.fromkeys(RULEX_SEARCH_PARAMETERS, cm.Free())),
}
# Without the curves there is nothing to fit, and the models run at round values.
FALLBACK_VALUES = {
    "ALCOVE": {"sensitivity": 6, "phi": 2, "learning_rate": 0.05, "attention_rate": 0.1},
    "ALCOVE with background noise": {
        "sensitivity": 6,
        "background_noise": 0.02,
        "learning_rate": 0.1,
        "attention_rate": 0.3,
    },
    "RULEX": dict(
        zip(("storage", "criterion", *RULEX_SEARCH_PARAMETERS), (0.8, 0.9, 1, 0.8, 4, 8, 8, 0.5, 0.8), strict=True)
    ),
}

computed_values = ComputedValues()
plot_layers = PlotLayers()
seed = snakemake.params.seed
trainings = {
    name: cm.Training(
        CUBE,
        ["".join(map(str, stimulus)) not in members.split() for stimulus in CUBE],
        PHASES,
        learners=2000,
        seed=seed + 1,
    )
    for name, members in pd.read_csv(snakemake.input.types).itertuples(index=False)
}
observed = None
if snakemake.input.external:
    observed = pd.read_csv(snakemake.input.external[0]).pivot(index="type", columns="block", values="error").to_numpy()
    curves = {"Observed": observed}
else:
    curves = {}

for name, model in MODELS.items():
    if observed is None:
        fitted_model = replace(model, **FALLBACK_VALUES[name])
    else:
        learner_count = 128 if name == "RULEX" else 32
        pairs = zip(trainings.values(), observed, strict=True)
        conditions = [
            (training.with_seed(seed, learner_count), cm.SquaredError(error_curve, cm.ErrorCurve(training)))
            for training, error_curve in pairs
        ]
        fit = cm.estimate_jointly(model, conditions, starts=96, seed=seed)
        computed_values.add_fit(name, fit)
        fitted_model = fit.model
    curves[name] = np.array(
        [cm.ErrorCurve(training)(fitted_model.on(training).predict()) for training in trainings.values()]
    )
    if observed is not None:
        computed_values.add(name, sse=cm.compute_ssd(observed, curves[name]))

for name, table in curves.items():
    for category_type, errors in zip(trainings, table, strict=True):
        plot_layers.add(name, np.arange(len(errors)) + 1, errors, category_type)
        computed_values.add(name, {f"mean_error_type_{category_type}": errors.mean()})
computed_values.write(snakemake.output.computed)
plot_layers.write(snakemake.output.plotted)

"""Refit RULEX and the GCM to the observed data of the 4 x 4 experiments."""

import numpy as np
import pandas as pd

import catmodels as cm
from catmodels.io.table_writer import write_table
from workflow.scripts.computed_values import ComputedValues
from workflow.scripts.np98.experiment import Experiment, describe_rule

START_COUNT = 128
TABLES = {
    "ncs89": ("table_02", "table_04"),
    "exp1": ("table_06", "table_07"),
    "exp2": ("table_09", "table_10"),
    "nonlearners": ("table_B1", "table_B2"),
}

stimuli = pd.read_csv(snakemake.input.stimuli)
computed_values = ComputedValues()


def load_experiment(dataset: str) -> tuple[Experiment, cm.Design]:
    """Return the data and the design of `dataset`."""
    return Experiment.read_with_design(snakemake.input, dataset)


def add_table_columns(dataset: str, column: str, population: cm.Population) -> None:
    """Add the population's predictions as `column` of the two tables of `dataset`."""
    experiment = load_experiment(dataset)[0]
    transfer_table, profile_table = TABLES[dataset]
    computed_values.add_column(transfer_table, column, experiment.transfer.stimulus, population.probabilities[:, 0])
    computed_values.add_column(
        profile_table, column, experiment.profiles.profile, experiment.profile_measure(population)
    )


def fit_composite(dataset: str) -> cm.Fit:
    """Fit RULEX to `dataset` by SSD(C), and add its parameters, statistics and predictions."""
    experiment, design = load_experiment(dataset)
    model = cm.RULEX(rules=experiment.find_rules(design))
    fit = cm.estimate(model, design, experiment.composite_objective, starts=START_COUNT, seed=snakemake.params.seed)
    computed_values.add_fit(f"{dataset}_rulex_composite", fit)
    computed_values.add(f"{dataset}_rulex_composite", experiment.compute_statistics(fit.population))
    add_table_columns(dataset, "rulex_composite", fit.population)
    if dataset != "nonlearners":
        keys = [f"{dataset} {name}" for name in (*(f"R{number}" for number in range(1, 8)), "nu", "kappa", "sigma")]
        values = [*fit.model.weights, fit.model.criterion, fit.model.sensitivity, fit.model.noise]
        computed_values.add_column("table_05", "value", keys, values)
    return fit


def add_likelihood_fit(item: str, experiment: Experiment, fit: cm.Fit) -> None:
    """Add the parameters, statistics and AIC of a maximum-likelihood fit."""
    nll = fit.loss - cm.compute_log_multinomial_constant(experiment.counts)
    computed_values.add_fit(item, fit)
    # The paper's "AIC" counts -ln L once, against its own Equation 6.
    computed_values.add(
        item, experiment.compute_statistics(fit.population), aic=nll + 2 * fit.k, aic_by_equation_6=2 * (nll + fit.k)
    )


def fit_by_likelihood(dataset: str) -> cm.Fit:
    """Fit RULEX and the GCM to `dataset` by maximum likelihood, add both fits, and return RULEX's."""
    experiment, design = load_experiment(dataset)
    rulex, gcm = (
        cm.estimate(model, design, cm.Likelihood(experiment.counts), starts=START_COUNT, seed=snakemake.params.seed)
        for model in (cm.RULEX(rules=experiment.find_rules(design)), cm.GCM(gamma=1, bias=cm.Free()))
    )
    add_likelihood_fit(f"{dataset}_rulex_ml", experiment, rulex)
    add_likelihood_fit(f"{dataset}_gcm", experiment, gcm)
    return rulex


def add_rule_table() -> None:
    """Add Table 3, and the accuracy of the best rule that has more than two exceptions."""
    experiment, design = load_experiment("ncs89")
    rules = experiment.find_rules(design)
    computed_values.add("ncs89_design", n_rules=len(rules))
    for rule_number, rule in enumerate(rules, 1):
        dimension, levels = describe_rule(rule, design)
        cells = {
            "dimension": dimension,
            "b_levels": levels,
            "exceptions": experiment.format_exceptions(rule, design),
        }
        computed_values.add("table_03", {f"{column}[{rule_number}]": value for column, value in cells.items()})
    exception_counts = [len(rule.find_exceptions(design)) for rule in cm.find_rules(design, max_exceptions=7)]
    next_exception_count = min(count for count in exception_counts if count > 2)
    computed_values.add(
        "ncs89_design", max_pct_correct_three_exceptions=100 * (1 - next_exception_count / len(design.exemplars))
    )


def add_ranked_profile(figure: str, dataset: str, fit: cm.Fit, rule_number: int, rank: int) -> dict[str, object]:
    """Add the profile of this rank among all 512 for observers who use one rule, and return its figure panel."""
    experiment, design = load_experiment(dataset)
    rule = fit.model.rules[rule_number - 1]
    events = experiment.profile_measure.events
    presentations = experiment.profile_measure.presentations
    distribution = fit.population.select_observer_type(rule_number - 1).profiles(events, presentations=presentations)
    index = np.argsort(-distribution)[rank - 1]
    profile = cm.list_profile_names(len(events))[index]
    computed_values.add(figure, {f"rule {rule_number}, profile of rank {rank}": profile})
    ((dimension, (low, high)),) = rule.boxes[0].sides.items()
    return {
        "figure": figure,
        "dataset": dataset,
        "rule": rule_number,
        "dimension": dimension + 1,
        "low": low,
        "high": high,
        "exceptions": experiment.format_exceptions(rule, design),
        "profile": profile,
        "probability": distribution[index],
    }


add_rule_table()
composite_fits = {dataset: fit_composite(dataset) for dataset in stimuli.dataset.unique()}
add_table_columns("ncs89", "rulex_ml", fit_by_likelihood("ncs89").population)
add_likelihood_fit("exp1_rulex_ml_second_optimum", load_experiment("exp1")[0], fit_by_likelihood("exp1").optima[1])

learners = composite_fits["exp2"].model
nonlearners = composite_fits["nonlearners"].model
is_on_dimension_2 = [1 in rule.boxes[0].sides for rule in learners.rules]
proportions = np.dot([nonlearners.weights, learners.weights], is_on_dimension_2)
computed_values.add(
    "table_B1", broader_gradients_than_learners="yes" if nonlearners.sensitivity < learners.sensitivity else "no"
)
computed_values.add(
    "table_B2", mostly_dimension_2_but_less_than_learners="yes" if 0.5 < proportions[0] < proportions[1] else "no"
)
computed_values.add("table_B2", share_on_dimension_2=proportions[0], learners_share_on_dimension_2=proportions[1])

ncs89 = load_experiment("ncs89")[0]
average_model = cm.create_perfect_fitting_model(ncs89.observed)
computed_values.add_column("table_04", "pfm", ncs89.profiles.profile, ncs89.profile_measure(average_model))
computed_values.add("ncs89_pfm", pct_var_distribution=ncs89.compute_statistics(average_model)["pct_var_distribution"])
for presentations in (1, 3):
    measure = cm.Profiles(
        ncs89.profile_measure.events, ncs89.profile_measure.listed, presentations=presentations, other="sum"
    )
    score = cm.compute_percent_variance(ncs89.profiles.observed, measure(average_model))
    computed_values.add("ncs89_pfm", {f"pct_var_distribution_majority_of_{presentations}": score})

# Figure, data set, rule number, profile rank
panels = [
    ("figure_03", "ncs89", 1, 1),
    ("figure_03", "ncs89", 1, 2),
    ("figure_05", "exp1", 4, 1),
    ("figure_05", "exp1", 1, 1),
]
rows = [
    add_ranked_profile(figure, dataset, composite_fits[dataset], rule_number, rank)
    for figure, dataset, rule_number, rank in panels
]
write_table(pd.DataFrame(rows), snakemake.output.rule_profiles)
computed_values.write(snakemake.output.computed)

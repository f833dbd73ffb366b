"""Fit the learning RULEX to all six tests of Experiments 1 and 2, with a salience for each physical dimension."""

from collections import Counter

import numpy as np
import pandas as pd

import catmodels as cm
from catmodels.io.table_writer import write_table
from workflow.scripts.np98.experiment import LEVELS, PROFILE_WEIGHT, Experiment

BLOCK_COUNTS = {"exp1": (10, 10, 20), "exp2": (5, 5, 10)}  # before each test
input_files = snakemake.input
seed = snakemake.params.seed


class LearningExperiment:
    """The training, three tests and objective of one experiment, with brightness as the first dimension."""

    def __init__(self, dataset: str, early_tests_path: str) -> None:
        self.experiment, design = Experiment.read_with_design(input_files, dataset)
        self.roles = self.experiment.transfer.role.to_numpy()
        self.dimension_order = [0, 1] if dataset == "exp1" else [1, 0]
        self.observed = np.append(
            pd.read_csv(early_tests_path)[["test_1", "test_2"]].T, self.experiment.transfer.observed
        )
        phases = [phase for block_count in BLOCK_COUNTS[dataset] for phase in (cm.Blocks(block_count), cm.Transfer())]
        labels = pd.Series(self.roles).map({"A": 0, "B": 1})
        self.training = cm.Training(
            design.probes[:, self.dimension_order],
            labels,
            phases,
            learners=400,
            seed=seed,
            dimension_names=["brightness", "shape"],
        )
        final_measure = self.experiment.profile_measure
        self.profiles = cm.Profiles(
            32 + final_measure.events, final_measure.listed, presentations=final_measure.presentations, other="sum"
        )
        transfer_ssd = cm.SquaredError(self.observed, cm.Probabilities(0))
        profile_ssd = cm.SquaredError(self.experiment.profiles.observed, self.profiles)
        self.objective = 2 * transfer_ssd + PROFILE_WEIGHT * profile_ssd

    def compute_rule_proportions(self, rules: list[cm.Rule]) -> dict[str, float]:
        """Return the proportion of `rules` equal to each rule that the paper numbers, and the remainder."""
        rule_numbers = self.experiment.rule_numbers.set_index(["dimension", "b_levels"]).rule
        rule_counts = Counter()
        for rule in rules:
            dimension = self.dimension_order[next(iter(rule.boxes[0].sides))]
            is_response_b = rule.classify(self.training.stimuli) == 1
            b_levels = " ".join(map(str, np.unique(LEVELS[is_response_b, dimension])))
            rule_counts[rule_numbers.get((dimension + 1, b_levels), 0)] += 1
        return {
            f"share with {f'Rule {number}' if number else 'another rule'}": rule_counts[number] / len(rules)
            for number in (*range(1, 8), 0)
        }

    def find_hardest_b_item(self, probabilities_a: np.ndarray) -> str:
        """Return the name of the B item with the highest P(A) in the first test."""
        return f"B{np.where(self.roles == 'B', probabilities_a[:16], -1).argmax() + 1}"


conditions = {
    "exp1": LearningExperiment("exp1", input_files.table_08),
    "exp2": LearningExperiment("exp2", input_files.table_11),
}
fit = cm.estimate_jointly(
    cm.LearningRULEX(), [(condition.training, condition.objective) for condition in conditions.values()], seed=seed
)
summary = {}
point_tables = []
for dataset, condition in conditions.items():
    run = fit.model.run(condition.training.with_seed(seed + 1, 5000))
    probabilities_a = run.population.probabilities[:, 0]
    last_test = cm.Population.alike(run.probabilities[:, 32:])
    summary[dataset] = {
        "percent of variance, three tests": cm.compute_percent_variance(condition.observed, probabilities_a),
        "SSD(C), last test": condition.experiment.composite_objective(last_test),
        "hardest B item in the first test, observed": condition.find_hardest_b_item(condition.observed),
        "hardest B item in the first test, predicted": condition.find_hardest_b_item(probabilities_a),
        **condition.compute_rule_proportions(run.rules),
    }
    point_tables.append(
        pd.DataFrame(
            {
                "dataset": dataset,
                "test": np.repeat([1, 2, 3], 16),
                "observed": condition.observed,
                "predicted": probabilities_a,
            }
        )
    )
plotted_points = pd.concat(point_tables)
summary["both"] = {
    "percent of variance, six tests": cm.compute_percent_variance(plotted_points.observed, plotted_points.predicted),
    "search settled": str(fit.converged),
    **fit.parameters,
}
table = pd.DataFrame(summary).map(
    lambda value: f"{value:.4g}" if isinstance(value, float) and value == value else value
)
write_table(table.rename_axis("quantity").reset_index(), snakemake.output.table)
write_table(plotted_points, snakemake.output.plotted)

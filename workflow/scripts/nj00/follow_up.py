"""The rule-plus-exception experiment of Appendix A, as a design and response counts."""

from typing import Any

import pandas as pd

import catmodels as cm
from workflow.scripts.computed_values import ComputedValues

DIMENSIONS = ["secondary", "primary"]


class FollowUp:
    """The design and the counts of Table A1. `input_files` is a rule's input."""

    def __init__(self, input_files: Any) -> None:
        self.items = pd.read_csv(input_files.follow_up)
        training = pd.read_csv(input_files.training)
        self.counts = self.items.filter(like="count_").to_numpy()
        self.design = cm.Design(
            self.items[DIMENSIONS],
            training[DIMENSIONS],
            training.category - 1,
            training.frequency,
            dimension_names=DIMENSIONS,
            category_names=["1", "2", "3", "4"],
        )

    def compute_scores(self, population: cm.Population) -> dict[str, float]:
        """Return the three fit statistics of Table 6."""
        proportions = self.counts / self.counts.sum(axis=1, keepdims=True)
        constant = cm.compute_log_multinomial_constant(self.counts)
        return {
            "neg_log_likelihood": cm.Likelihood(self.counts)(population) - constant,
            "percent_variance": cm.compute_percent_variance(proportions, population.probabilities),
            "ssd": cm.compute_ssd(proportions, population.probabilities),
        }

    def add_to_tables(
        self, computed_values: ComputedValues, model_name: str, population: cm.Population, scores: dict[str, float]
    ) -> None:
        """Add `scores` to Table 6, and the population's predictions to Table A1."""
        computed_values.add(
            "table_06", {f"{name}[follow-up {model_name}]": scores[name] for name in self.compute_scores(population)}
        )
        keys = [f"{stimulus} {category}" for stimulus in self.items.stimulus for category in range(1, 5)]
        computed_values.add_column(
            "table_A1", f"{model_name.lower()}_predicted", keys, population.probabilities.ravel()
        )

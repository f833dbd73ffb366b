"""The 5-4 transfer data of Tables 3 to 5, as a design, a measure and an objective."""

from typing import Any

import numpy as np
import pandas as pd

import catmodels as cm
from workflow.scripts.computed_values import ComputedValues


class FiveFour:
    """The observed transfer proportions and generalization profiles. `input_files` is a rule's input."""

    def __init__(self, input_files: Any) -> None:
        self.items = pd.read_csv(input_files.five_four)
        self.profiles = pd.read_csv(input_files.profiles)
        self.block_count = int(pd.read_csv(input_files.experiments, index_col="dataset").blocks["five_four"])
        is_trained = self.items.category.notna().to_numpy()
        stimuli = self.items.filter(regex=r"^d\d").to_numpy()
        self.design = cm.Design(stimuli, stimuli[is_trained], self.items.category[is_trained] == "B")
        # One response for each transfer item; the last row is the mean of the unlisted profiles.
        self.profile_measure = cm.Profiles(np.flatnonzero(~is_trained), self.profiles.profile.iloc[:-1], other="mean")
        transfer_objective = cm.unexplained_variance(self.items.observed, cm.Probabilities(category=0))
        self.objective = transfer_objective + cm.unexplained_variance(self.profiles.observed, self.profile_measure)

    def build_training(self, learner_count: int, seed: int) -> cm.Training:
        """Return the experiment's training blocks, followed by one transfer test."""
        phases = [cm.Blocks(self.block_count), cm.Transfer()]
        return cm.Training(
            self.design.probes, self.items.category.map({"A": 0, "B": 1}), phases, learners=learner_count, seed=seed
        )

    def compute_scores(self, population: cm.Population) -> dict[str, float]:
        """Return the percent of variance explained in the transfer proportions and in the profiles."""
        return {
            "percent_variance_transfer": cm.compute_percent_variance(
                self.items.observed, population.probabilities[:, 0]
            ),
            "percent_variance_profiles": cm.compute_percent_variance(
                self.profiles.observed, self.profile_measure(population)
            ),
        }

    def add_table_columns(self, computed_values: ComputedValues, column: str, population: cm.Population) -> None:
        """Add the population's predictions as `column` of Tables 4 and 5."""
        computed_values.add_column("table_04", column, self.items.stimulus, population.probabilities[:, 0])
        computed_values.add_column("table_05", column, self.profiles.profile, self.profile_measure(population))

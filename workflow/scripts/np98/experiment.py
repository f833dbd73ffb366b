"""One of the paper's data sets on the 4 x 4 structure, with its design, measure and objective."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import catmodels as cm

PROFILE_WEIGHT = 4  # SSD(C) = SSD(T) + 4 SSD(D)
LEVELS = np.array([(x, y) for y in range(1, 5) for x in range(1, 5)])


def describe_rule(rule: cm.Rule, design: cm.Design) -> tuple[int, str]:
    """Return a rule's dimension, counted from 1, and the levels that it assigns to B."""
    (dimension,) = rule.boxes[0].sides
    return dimension + 1, " ".join(map(str, np.unique(LEVELS[rule.classify(design.probes) == 1, dimension])))


@dataclass
class Experiment:
    """The observed transfer proportions and generalization profiles of one data set."""

    transfer: pd.DataFrame
    profiles: pd.DataFrame
    rule_numbers: pd.DataFrame

    @classmethod
    def read(cls, input_files: Any, dataset: str) -> Experiment:
        """Read `dataset` from the files `transfer`, `profiles` and `rules` of a rule's input."""
        transfer, profiles = (pd.read_csv(path) for path in (input_files.transfer, input_files.profiles))
        rule_numbers = pd.read_csv(input_files.rules, dtype={"b_levels": str})
        return cls(transfer[transfer.dataset == dataset], profiles[profiles.dataset == dataset], rule_numbers)

    @classmethod
    def read_with_design(cls, input_files: Any, dataset: str) -> tuple[Experiment, cm.Design]:
        """Read `dataset`, and build its design from the coordinates in `input_files.stimuli`."""
        experiment = cls.read(input_files, dataset)
        stimuli = pd.read_csv(input_files.stimuli)
        return experiment, experiment.build_design(stimuli.loc[stimuli.dataset == dataset, ["x", "y"]].to_numpy())

    def build_count_table(self, design: cm.Design) -> pd.DataFrame:
        """Return the stimuli, labels and pooled counts as a table for `cm.fit`."""
        label = self.transfer.role.where(self.transfer.role != "transfer")
        return self.transfer[["count_a", "count_b"]].assign(x=design.probes[:, 0], y=design.probes[:, 1], label=label)

    def build_design(self, coordinates: np.ndarray) -> cm.Design:
        """Return the design whose 16 stimuli have these coordinates."""
        roles = self.transfer.role
        is_trained = (roles != "transfer").to_numpy()
        return cm.Design(coordinates, coordinates[is_trained], roles[is_trained] == "B")

    def find_rules(self, design: cm.Design) -> list[cm.Rule]:
        """Return the rules that `cm.find_rules` finds, in the order in which the paper numbers them."""
        rule_numbers = self.rule_numbers.set_index(["dimension", "b_levels"]).rule
        return sorted(cm.find_rules(design), key=lambda rule: rule_numbers[describe_rule(rule, design)])

    def format_exceptions(self, rule: cm.Rule, design: cm.Design) -> str:
        """Return the space-separated numbers of the training stimuli that `rule` misclassifies."""
        trained_stimuli = self.transfer.stimulus[self.transfer.role != "transfer"].to_numpy()
        return " ".join(map(str, trained_stimuli[rule.find_exceptions(design)]))

    @property
    def observed(self) -> np.ndarray:
        """The observed proportions of A and B, with shape (16, 2)."""
        return np.column_stack([self.transfer.observed, 1 - self.transfer.observed])

    @property
    def counts(self) -> np.ndarray:
        """The pooled counts of A and B, with shape (16, 2)."""
        return self.transfer[["count_a", "count_b"]].to_numpy()

    @property
    def profile_measure(self) -> cm.Profiles:
        """The measure of the listed profiles, followed by the sum of all others."""
        events = np.flatnonzero(self.transfer.role == "transfer")
        presentations = int(self.transfer.presentations.iloc[0])
        return cm.Profiles(events, self.profiles.profile.iloc[:-1], presentations=presentations, other="sum")

    @property
    def composite_objective(self) -> Any:
        """The objective SSD(C)."""
        profile_ssd = cm.SquaredError(self.profiles.observed, self.profile_measure)
        return cm.SquaredError(self.observed) + PROFILE_WEIGHT * profile_ssd

    def compute_statistics(self, population: cm.Population) -> dict[str, float]:
        """Return the paper's fit statistics for the population's predictions."""
        transfer = (self.observed, population.probabilities)
        distribution = (self.profiles.observed, self.profile_measure(population))
        return {
            "ssd_c": self.composite_objective(population),
            "ssd_t": cm.compute_ssd(*transfer),
            "ssd_d": cm.compute_ssd(*distribution),
            "pct_var_transfer": cm.compute_percent_variance(*transfer),
            "rmsd_transfer": cm.compute_rmsd(*transfer),
            "pct_var_distribution": cm.compute_percent_variance(*distribution),
            "rmsd_distribution": cm.compute_rmsd(*distribution),
        }

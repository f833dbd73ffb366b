"""Random designs of any size, and true parameter values, for the sweep over models."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

import catmodels as cm
from benchmarks.equation_fitting import SIMPLEX_PARAMETERS
from benchmarks.equations import EQUATIONS, Stimuli
from catmodels.models import REGISTRY

# The settings that the peers' equations assume.
PEER_SETTINGS = {
    "gcm-subgroups": {"optimal_group": None},
    "unidimensional": {"dimension": 0, "category": 0},
    "conjunctive": {"corner": 0, "category": 0, "noise_by_dimension": False},
    "mixed": {"dimension_ranges": 1},
}
TWO_CATEGORY_MODELS = {"ebrw", "recognition", "rulex", "hybrid", "unidimensional", "conjunctive", "linear", "quadratic"}


class DesignSize(NamedTuple):
    """The size of a random design, with the metric exponent `r` and the gradient exponent `p`."""

    probe_count: int
    exemplar_count: int
    dimension_count: int
    category_count: int = 2
    r: int = 1
    p: int = 1
    sensitivity: float = 6

    def __str__(self) -> str:
        shape = (
            f"{self.probe_count} x {self.exemplar_count}, {self.dimension_count}-D, {self.category_count} categories"
        )
        return f"{shape}, r={self.r} p={self.p} c={self.sensitivity:g}"


class ModelCase:
    """One model on one random design. The probes begin with the exemplars, if there are more probes than exemplars."""

    def __init__(self, name: str, size: DesignSize) -> None:
        self.name = name
        self.size = size._replace(category_count=2) if name in TWO_CATEGORY_MODELS else size
        probe_count, exemplar_count, dimension_count, category_count = self.size[:4]
        self.rng = rng = np.random.default_rng(0)
        self.exemplars = rng.random((exemplar_count, dimension_count))
        self.probes = rng.random((probe_count, dimension_count))
        if probe_count > exemplar_count:
            self.probes[:exemplar_count] = self.exemplars
        score = self.exemplars[:, 0] + 0.3 * self.exemplars[:, -1] + rng.normal(0, 0.1, exemplar_count)
        self.labels = score.argsort().argsort() * category_count // exemplar_count
        self.labels[score.argmin()] = self.labels.max() if "rules" in self.field_names else 0  # an exception
        geometry = {
            "metric": ("cityblock", "euclidean")[size.r - 1],
            "gradient": ("exponential", "gaussian")[size.p - 1],
        }
        self.settings = PEER_SETTINGS.get(name, {}) | (geometry if "metric" in self.field_names else {})
        self.settings |= {"lapse": 0} if "lapse" in self.field_names else {}  # the peers' equations have none
        self.rules = None
        if "rules" in self.field_names:
            with warnings.catch_warnings(action="ignore"):
                self.settings["rules"] = rules = cm.find_rules(self.design, max_rules=6)
            boxes = [rule.boxes[0] for rule in rules]
            self.rules = np.array(
                [[dimension, *side, box.category] for box in boxes for dimension, side in box.sides.items()]
            )

    @property
    def field_names(self) -> list[str]:
        return list(REGISTRY[self.name].__dataclass_fields__)

    @property
    def design(self) -> cm.Design:
        return cm.Design(self.probes, self.exemplars, self.labels)

    def create_model(self, **values: object) -> cm.Model:
        """Return the model with the peers' settings, and with `values` fixed."""
        free_bias = {"bias": cm.Free()} if self.name == "guess" else {}
        return REGISTRY[self.name](**(self.settings | free_bias | values))

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.probes, self.exemplars, self.labels

    def build_stimuli(self, is_cached: bool, *traced_arrays: object) -> Stimuli:
        """Return the design for the peers. Under `jax.jit`, `traced_arrays` replace `self.arrays`."""
        size = self.size
        untraced = self.build_stimuli(is_cached) if traced_arrays else None
        is_steep = size.sensitivity > 99
        return Stimuli(*(traced_arrays or self.arrays), size.r, size.p, self.rules, is_cached, is_steep, untraced)

    def draw_values(self, *batch_shape: int) -> dict[str, np.ndarray]:
        """Return plausible random values of the free parameters, with leading axes `batch_shape`."""
        values = {}
        required_names = {"weights", *(["attention"] * (self.rules is None))}
        for parameter in self.create_model().on(self.design).parameters:
            if parameter.is_free or parameter.name in required_names:
                value = self.rng.uniform(0.5, 1, (*batch_shape, *parameter.shape))
                scale = {
                    "gamma": 2,
                    "threshold": 2,
                    "guessing": 0.2,
                    "noise": 0.3,
                    "offset": -value.size / np.prod(batch_shape),
                }
                value *= self.size.sensitivity if "sensitivity" in parameter.name else scale.get(parameter.name, 1)
                if parameter.name in (*SIMPLEX_PARAMETERS, "coefficients"):
                    value /= value.sum(axis=-1, keepdims=True)
                values[parameter.name] = np.asarray(value)
        return values

    def simulate_counts(self, participant_count: int) -> np.ndarray:
        """Return each participant's counts of 20 responses to each probe."""
        population = self.create_model().on(self.design).predict(**self.draw_values(participant_count))
        return 1.0 * self.rng.multinomial(20, population.probabilities)

    def build_item_table(self) -> pd.DataFrame:
        """Return the probes as a table, with a label for those that are exemplars."""
        labels = [f"C{label}" for label in self.labels] + [None] * (len(self.probes) - len(self.labels))
        return pd.DataFrame(self.probes).add_prefix("d").assign(label=labels)

    def bind_equation(self, xp, stimuli):
        """Return the peer's function from parameter values to probabilities."""
        return lambda **values: EQUATIONS[self.name](xp, stimuli, **values)

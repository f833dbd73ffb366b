"""Record the golden files: `python -m tests.golden.record`, with catmodels 0.2.0 installed."""

from importlib.metadata import version
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import catmodels as cm

DIRECTORY = Path(__file__).parent
STATIC_MODELS = "gcm,gcm-subgroups,gcm-augmented,prototype,prototype-additive,mixed,ebrw,rulex,hybrid"
BOUNDS = "unidimensional,conjunctive,linear,quadratic,guess"
PLANE = {"dims": ["x", "y"], "category": "label"}
TRIALS = {"response": "response", "by": "participant"}
# By name: the models, the data file, and the keywords of `fit`.
JOBS = {
    "counts": (f"{STATIC_MODELS},{BOUNDS}", "counts", PLANE | {"counts": {"A": "A", "B": "B"}}),
    "trials": (f"{STATIC_MODELS},{BOUNDS},alcove", "trials", PLANE | TRIALS),
    "test_trials": (STATIC_MODELS, "trials", PLANE | TRIALS | {"where": {"phase": "test"}}),
    "pooled": ("gcm,rulex,alcove", "trials", PLANE | {"response": "response", "participant": "participant"}),
    "unequal_ranges": ("gcm,mixed,conjunctive", "trials", PLANE | TRIALS | {"dims": ["x", "y_pixels"]}),
    "response_times": ("ebrw", "trials", PLANE | TRIALS | {"rt": "rt"}),
    "recognition": ("recognition", "trials", PLANE | TRIALS | {"response": "judgment"}),
    "stochastic": ("covis,rulex-learning,atrium", "trials", PLANE | TRIALS | {"learners": 32, "starts": 8}),
    "features": ("gcm,prototype,mixed", "features", PLANE | TRIALS | {"dims": ["colour", "shape"]}),
}


def generate_tables():
    """Synthetic data from a GCM in plain NumPy."""
    rng = np.random.default_rng(0)
    points = np.array(list(product(range(1, 5), repeat=2)))
    training, labels = np.array([5, 9, 10, 0, 2, 7, 12]), np.array([0, 0, 0, 1, 1, 1, 1])
    similarity = np.exp(-np.abs(points[:, None] - points[training]) @ [1.6, 0.9])
    p_b = similarity @ labels / similarity.sum(axis=1)
    items = pd.DataFrame(points, columns=["x", "y"]).assign(
        y_pixels=40 * points[:, 1], label=pd.Series(np.where(labels, "B", "A"), training)
    )
    trials = []
    for participant in (1, 2):
        order = np.concatenate([*(rng.permutation(training) for _ in range(6)), np.tile(np.arange(16), 3)])
        phase = np.where(np.arange(len(order)) < 42, "training", "test")
        familiarity = similarity.sum(axis=1)[order]
        table = items.iloc[order].assign(
            participant=participant,
            phase=phase,
            response=np.where(rng.random(len(order)) < p_b[order], "B", "A"),
            rt=(0.4 + 0.2 / familiarity + rng.uniform(0, 0.1, len(order))).round(3),
            judgment=np.where(rng.random(len(order)) < familiarity / (familiarity + 0.7), "old", "new"),
        )
        trials.append(table.assign(label=table.label.where(phase == "training")))
    b_counts = rng.binomial(60, p_b)
    features = pd.DataFrame({"colour": rng.choice(["red", "green", "blue"], 80), "shape": rng.choice(["a", "b"], 80)})
    features["label"] = features.colour.map({"red": "A", "green": "B", "blue": "C"})
    features["response"] = np.where(rng.random(80) < 0.6, features.label, rng.choice(list("ABC"), 80))
    return {
        "counts": items.assign(A=60 - b_counts, B=b_counts),
        "trials": pd.concat(trials),
        "features": features.assign(participant=1),
    }


def read_probes(data_name):
    table = pd.read_csv(DIRECTORY / f"{data_name}.csv")
    return table.filter(["x", "y", "y_pixels", "colour", "shape"]).drop_duplicates()


if __name__ == "__main__":
    assert version("catmodels") == "0.2.0"
    for name, table in generate_tables().items():
        table.to_csv(DIRECTORY / f"{name}.csv", index=False)
    for name, (models, data_name, options) in JOBS.items():
        result = cm.fit(models, pd.read_csv(DIRECTORY / f"{data_name}.csv"), **options)
        result.save(DIRECTORY / f"fit_{name}.json")
        predictions = cm.load(DIRECTORY / f"fit_{name}.json").predict(read_probes(data_name))
        predictions.filter(regex="^(model|predicted_)").to_csv(DIRECTORY / f"predictions_{name}.csv", index=False)

"""How the attention weights of a similarity model are searched, and shared among a feature's indicator columns."""

from dataclasses import replace

import numpy as np

from catmodels.models.predictor import Predictor
from catmodels.models.reparameterization import DimensionScales, Reparameterization
from catmodels.parameters import Setting, Values
from catmodels.population import Population


def get_fixed_weights(attention: Setting) -> tuple[float, ...] | None:
    """Return the attention weights if a model fixes one for each dimension, and otherwise None."""
    return attention if isinstance(attention, tuple) else None


def has_dimension_scales(predictor: Predictor) -> bool:
    """Return whether there is one sensitivity, and one attention weight for each dimension of the design."""
    sensitivity = next(bound for bound in predictor.parameters if bound.name == "sensitivity")
    return predictor.design.features is None and not sensitivity.shape


def create_similarity_reparameterization(predictor: Predictor) -> Reparameterization:
    """Return `DimensionScales` where they apply, for a model that uses attention only within its similarities."""
    return DimensionScales(predictor) if has_dimension_scales(predictor) else Reparameterization(predictor)


def share_attention_by_feature(predictor: Predictor) -> Predictor:
    """Give all the indicator columns of a feature one attention weight, so that a mismatch is a difference of 1."""
    if predictor.design.features is None:
        return predictor
    feature_names = list(dict.fromkeys(predictor.design.features))
    feature_indices = predictor.design.feature_indices
    is_indicator = np.bincount(feature_indices)[feature_indices] > 1
    factors = np.where(is_indicator, 0.5, 1)  # a mismatch differs in two indicator columns

    def run(values: Values) -> Population:
        return predictor.run({**values, "attention": values["attention"][:, feature_indices] * factors})

    return replace(predictor, run=run).with_labels({"attention": feature_names})

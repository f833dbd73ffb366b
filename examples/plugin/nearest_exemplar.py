from dataclasses import dataclass

import numpy as np

import catmodels as cm


@dataclass(frozen=True, kw_only=True)
class NearestExemplar(cm.ChoiceModel):
    """P(J) is proportional to exp(-sensitivity * d_J), where d_J is the distance to J's nearest exemplar."""

    source = "similarity to each category's nearest exemplar"
    capabilities = cm.ModelCapabilities(requires_common_units=True)

    sensitivity: cm.Setting = cm.parameter("c", "the decay of similarity with distance", cm.Range(0, 100, (0.1, 5)))

    def on(self, design):
        distances = np.abs(design.probes[:, None] - design.exemplars).sum(axis=2)  # (events, exemplars)
        distances[design.count_presentations() == 0] = np.inf  # not in memory for this event
        members = [design.categories == category for category in range(design.category_count)]
        nearest = np.column_stack([distances[:, mask].min(axis=1, initial=np.inf) for mask in members])
        nearest[np.isinf(nearest).any(axis=1)] = 0  # guess until every category has an exemplar
        nearest -= nearest.min(axis=1, keepdims=True)

        def run(values):  # each value has the batch as its first axis
            evidence = np.exp(-values["sensitivity"][:, None, None] * nearest)
            probabilities = evidence / evidence.sum(axis=2, keepdims=True)
            return cm.Population.alike(probabilities[:, None])  # (batch, one observer type, events, categories)

        return cm.Predictor(self, design, run)

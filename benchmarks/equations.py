"""The equations of the models without learning, for NumPy or JAX. Nothing here imports catmodels.

Each `predict_*` function takes the array module `xp`, the stimuli, and the model's parameters under the names that
catmodels gives them. Leading axes of the parameters are a batch. It returns probabilities of shape
(..., probe_count, category_count).
"""

from functools import cached_property
from itertools import combinations

import numpy as np


class Stimuli:
    """A design's arrays, with the metric exponent `r` and the gradient exponent `p`.

    `rules` has each rule's dimension, its low and high criteria, and the category between them. `is_cached` keeps the
    coordinate differences, which pays in a fit or a batch. `is_steep` subtracts each probe's smallest distance, so that
    the similarities do not underflow. Under `jax.jit`, `untraced` is the same design with concrete arrays.
    """

    def __init__(self, probes, exemplars, labels, r=1, p=1, rules=None, is_cached=False, is_steep=False, untraced=None):
        self.probes = probes
        self.exemplars = exemplars
        self.labels = labels
        self.r = r
        self.p = p
        self.rules = rules
        self.is_cached = is_cached
        self.is_steep = is_steep
        self.cache = {}
        self.membership = 1.0 * (
            labels[:, None] == np.arange((labels if untraced is None else untraced.labels).max() + 1)
        )
        if untraced is not None and rules is not None:  # JAX needs the shapes before it traces
            self.labels = untraced.labels
            self.is_exception = untraced.is_exception

    @cached_property
    def prototypes(self):
        return self.membership.T @ self.exemplars / self.membership.sum(axis=0)[:, None]

    @cached_property
    def transfer(self):
        return self.probes[len(self.exemplars) :]

    @cached_property
    def is_exception(self):
        """Whether each rule misclassifies each exemplar, with shape (exemplar_count, rule_count)."""
        dims, low, high, inside_category = self.rules.T
        x = self.exemplars[:, dims.astype(int)]
        return np.where((low < x) & (x < high), inside_category, 1 - inside_category) != self.labels[:, None]

    @cached_property
    def exceptions(self):
        return self.exemplars[self.is_exception.any(axis=1)]

    def sum_similarities(self, xp, sensitivity, attention, weights, rows="probes", columns="exemplars"):
        """Return the similarities between the points of the attributes `rows` and `columns`, times `weights`."""
        x, y = getattr(self, rows), getattr(self, columns)
        if self.is_cached:
            if (rows, columns) not in self.cache:
                self.cache[rows, columns] = abs(x.T[:, :, None] - y.T[:, None]).reshape(x.shape[1], -1) ** self.r
            totals = (attention @ self.cache[rows, columns]).reshape(*attention.shape[:-1], len(x), len(y))
            return self._compute_similarities(xp, totals, sensitivity[..., None, None]) @ weights
        x, y = x * attention ** (1 / self.r), y * attention ** (1 / self.r)
        if xp is not np:
            return self._compute_similarities(xp, self._sum_differences(xp, x, y), sensitivity) @ weights
        block_size = max(2**16 // len(y), 64)  # a block that stays in cache
        blocks = (self._sum_differences(np, x[start : start + block_size], y) for start in range(0, len(x), block_size))
        return np.vstack([self._compute_similarities(np, block, sensitivity) @ weights for block in blocks])

    def _sum_differences(self, xp, x, y):
        """Return the sums over dimensions of |x - y| ** r, with shape (len(x), len(y))."""
        if self.r == 2 and x.shape[1] >= 8:
            return xp.abs((x * x).sum(axis=1)[:, None] + (y * y).sum(axis=1) - 2 * x @ y.T)
        if xp is np:
            from scipy.spatial.distance import cdist

            return cdist(x, y, "cityblock" if self.r == 1 else "sqeuclidean")
        if x.shape[1] > 32:
            return xp.abs(x[:, None] - y).sum(axis=2)
        return sum(xp.abs(x[:, m, None] - y[:, m]) ** self.r for m in range(x.shape[1]))

    def _compute_similarities(self, xp, totals, sensitivity):
        if self.r == self.p:
            distance = totals
        elif self.r == 2:
            distance = xp.sqrt(totals + 1e-200)
        else:
            distance = totals * totals
        return xp.exp(-sensitivity * (distance - distance.min(axis=-1, keepdims=True) if self.is_steep else distance))


def import_special_functions(xp):
    """Return the module of special functions for the array module `xp`."""
    if xp is np:
        import scipy.special

        return scipy.special
    import jax.scipy.special

    return jax.scipy.special


def apply_choice_rule(xp, sums, gamma=None):
    """Return sums ** gamma, normalized over the last axis."""
    if gamma is not None:
        sums = xp.exp(gamma[..., None, None] * xp.log(sums / sums.max(axis=-1, keepdims=True) + 1e-300))
    return sums / sums.sum(axis=-1, keepdims=True)


def stack_complement(xp, probabilities):
    """Return `probabilities` and their complements along a new last axis."""
    return xp.stack([probabilities, 1 - probabilities], axis=-1)


def predict_gcm(xp, stimuli, sensitivity, gamma, attention):
    return apply_choice_rule(xp, stimuli.sum_similarities(xp, sensitivity, attention, stimuli.membership), gamma)


def predict_subgroup_gcm(xp, stimuli, sensitivity, gamma, focus, shares):
    identity = np.eye(stimuli.probes.shape[1])
    focus = focus[..., None]
    attentions = (row * focus + (1 - row) * (1 - focus) / (len(identity) - 1) for row in identity)
    predictions = (predict_gcm(xp, stimuli, sensitivity, gamma, attention) for attention in attentions)
    return sum(shares[..., group, None, None] * prediction for group, prediction in enumerate(predictions))


def predict_augmented_gcm(xp, stimuli, sensitivity, gamma, attention, strength):
    sums = stimuli.sum_similarities(xp, sensitivity, attention, stimuli.membership)
    inferred = apply_choice_rule(xp, sums[..., len(stimuli.exemplars) :, :], gamma)
    transfer_sums = stimuli.sum_similarities(xp, sensitivity, attention, inferred, columns="transfer")
    return apply_choice_rule(xp, sums + strength[..., None, None] * transfer_sums, gamma)


def predict_prototype(xp, stimuli, sensitivity, attention):
    return apply_choice_rule(
        xp, stimuli.sum_similarities(xp, sensitivity, attention, np.eye(len(stimuli.prototypes)), columns="prototypes")
    )


def predict_additive_prototype(xp, stimuli, attention, guessing):
    if "votes" not in stimuli.cache:
        nearest = abs(stimuli.probes.T[:, :, None] - stimuli.prototypes.T[:, None]).argmin(axis=2)
        stimuli.cache["votes"] = 1.0 * (nearest[..., None] == np.arange(len(stimuli.prototypes)))
    guessing = guessing[..., None, None]
    return (1 - guessing) * xp.tensordot(attention, stimuli.cache["votes"], 1) + guessing / len(stimuli.prototypes)


def predict_mixed(xp, stimuli, sensitivity, attention, reliance, guessing):
    by_exemplars = apply_choice_rule(xp, stimuli.sum_similarities(xp, sensitivity, attention, stimuli.membership))
    reliance = reliance[..., None, None]
    guess_rate = guessing[..., None, None]
    mixture = reliance * by_exemplars + (1 - reliance) * predict_additive_prototype(
        xp, stimuli, attention, 0 * guessing
    )
    return (1 - guess_rate) * mixture + guess_rate / len(stimuli.prototypes)


def predict_ebrw(xp, stimuli, sensitivity, attention, threshold):
    return predict_gcm(xp, stimuli, sensitivity, threshold, attention)


def predict_recognition(xp, stimuli, sensitivity, criterion, attention):
    familiarity = stimuli.sum_similarities(xp, sensitivity, attention, np.ones((len(stimuli.labels), 1)))[..., 0]
    return stack_complement(xp, familiarity / (familiarity + criterion[..., None]))


def predict_rulex(xp, stimuli, sensitivity, weights, criterion, noise):
    (dims, low, high, inside_category) = stimuli.rules.T
    is_stored = stimuli.is_exception.any(axis=1)
    x = stimuli.probes[:, dims.astype(int)]
    noise = noise[..., None, None]
    criterion = criterion[..., None, None]
    between = import_special_functions(xp).ndtr((np.minimum(high, 1e9) - x) / noise) - import_special_functions(
        xp
    ).ndtr((low - x) / noise)
    stored = 1.0 * np.hstack(
        [stimuli.is_exception[is_stored], stimuli.is_exception[is_stored] * (stimuli.labels[is_stored, None] == 0)]
    )
    sums = stimuli.sum_similarities(xp, sensitivity, np.ones(stimuli.probes.shape[1]), stored, columns="exceptions")
    evidence_a = sums[..., len(dims) :] + criterion * xp.where(inside_category == 0, between, 1 - between)
    return stack_complement(xp, (evidence_a / (sums[..., : len(dims)] + criterion) @ weights[..., None])[..., 0])


def predict_hybrid(xp, stimuli, reliance, exemplar_sensitivity, exemplar_attention, gamma, **rules):
    reliance = reliance[..., None, None]
    by_exemplars = predict_gcm(xp, stimuli, exemplar_sensitivity, gamma, exemplar_attention)
    return (1 - reliance) * predict_rulex(xp, stimuli, **rules) + reliance * by_exemplars


def predict_unidimensional(xp, stimuli, criterion, noise):
    return stack_complement(
        xp, import_special_functions(xp).ndtr((criterion[..., None] - stimuli.probes[:, 0]) / noise[..., None])
    )


def predict_conjunctive(xp, stimuli, criteria, noise):
    return stack_complement(
        xp,
        import_special_functions(xp)
        .ndtr((criteria[..., None, :] - stimuli.probes) / noise[..., None, None])
        .prod(axis=-1),
    )


def predict_linear(xp, stimuli, coefficients, offset, noise, terms=None):
    discriminant = coefficients @ (stimuli.probes.T if terms is None else terms) + offset[..., None]
    return stack_complement(xp, import_special_functions(xp).ndtr(-discriminant / noise[..., None]))


def predict_quadratic(xp, stimuli, **values):
    if "terms" not in stimuli.cache:
        x = stimuli.probes.T
        stimuli.cache["terms"] = x.__array_namespace__().vstack([x * x, *(a * b for a, b in combinations(x, 2)), x])
    return predict_linear(xp, stimuli, **values, terms=stimuli.cache["terms"])


def predict_guess(xp, stimuli, bias):
    return xp.repeat(bias[..., None, :], len(stimuli.probes), axis=-2)


EQUATIONS = {
    "gcm": predict_gcm,
    "gcm-subgroups": predict_subgroup_gcm,
    "gcm-augmented": predict_augmented_gcm,
    "prototype": predict_prototype,
    "prototype-additive": predict_additive_prototype,
    "mixed": predict_mixed,
    "ebrw": predict_ebrw,
    "recognition": predict_recognition,
    "rulex": predict_rulex,
    "hybrid": predict_hybrid,
    "unidimensional": predict_unidimensional,
    "conjunctive": predict_conjunctive,
    "linear": predict_linear,
    "quadratic": predict_quadratic,
    "guess": predict_guess,
}

"""The likelihood of the response times of single trials."""

import numpy as np

from catmodels.fitting.objectives import MIN_RELATIVE_SD, TimeDeviances, WeightedTimeLikelihood, select_datasets
from catmodels.validation import Array, Indices

MIN_RELATIVE_WEIGHT = 1e-6  # a time with less of a data set's largest weight is not part of that data set
MIN_RELATIVE_EXCESS = 0.1  # as a fraction of the median excess of a time over the shortest


class SingleTimeLikelihood(WeightedTimeLikelihood):
    """The -ln L of single trials' times, whose excess over the shortest one has a gamma distribution.

    The SD of a time therefore rises linearly with its mean. The density is the saddlepoint approximation, which has the
    normal one's form with the gamma deviance in place of the squared residual. Below a small excess the SD is constant,
    so that every prediction has a finite loss.
    """

    def __init__(self, times: Array, weights: Array) -> None:
        super().__init__(times, weights)
        is_included = self._weights >= MIN_RELATIVE_WEIGHT * self._weights.max(axis=1, keepdims=True)
        included = np.where(is_included, times, np.nan)
        self._shifts = np.nanmin(included, axis=1, keepdims=True)
        medians = np.nanmedian(included, axis=1, keepdims=True)
        self._min_excesses = MIN_RELATIVE_EXCESS * (medians - self._shifts) + MIN_RELATIVE_SD * np.abs(medians)

    def _compute_deviances(self, predicted: Array, datasets: Indices) -> TimeDeviances:
        shifts, floors = select_datasets(self._shifts, datasets), select_datasets(self._min_excesses, datasets)
        excesses, means = select_datasets(self.times, datasets) - shifts, predicted - shifts
        observed_scales, predicted_scales = np.maximum(excesses, floors), np.maximum(means, floors)
        # The deviance is twice the integral of (excess - u) / max(u, floor)^2, from the mean to the excess.
        gamma_parts = excesses / predicted_scales - excesses / observed_scales
        gamma_parts += np.log(predicted_scales / observed_scales)
        normal_parts = (excesses - np.minimum(means, floors)) ** 2 - np.maximum(excesses - floors, 0) ** 2
        deviances = np.maximum(2 * gamma_parts + normal_parts / floors**2, 0) + MIN_RELATIVE_SD**2
        return TimeDeviances(means - excesses, deviances, predicted_scales, observed_scales)

    def draw_times(self, predicted: Array, datasets: Indices, count: int, rng: np.random.Generator) -> Array:
        terms = self.compute_deviances(predicted, datasets)
        dispersions = terms.estimate_dispersions(self._get_weights(predicted, datasets))
        ratios = rng.gamma(1 / dispersions, dispersions, (count, predicted.shape[1]))
        return predicted + terms.predicted_scales * (ratios - 1)

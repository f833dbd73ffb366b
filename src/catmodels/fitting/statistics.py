"""Goodness-of-fit statistics and information criteria."""

from math import lgamma

import numpy as np
from numpy.typing import ArrayLike

from catmodels.exceptions import InputError
from catmodels.validation import Array, to_float_array, validate_nonnegative


def compute_aic[Loss: (float, Array)](nll: Loss, parameter_count: float) -> Loss:
    """Return Akaike's information criterion, 2 (-ln L) + 2 k."""
    return 2 * nll + 2 * parameter_count


def compute_bic[Loss: (float, Array)](nll: Loss, parameter_count: float, response_count: float) -> Loss:
    """Return the Bayesian information criterion, 2 (-ln L) + k ln n."""
    return 2 * nll + parameter_count * float(np.log(response_count))


def compute_total_sum_of_squares(observed: Array) -> float:
    """Return the sum of squares about the grand mean. Raise InputError if `observed` is constant."""
    if not observed.size or not np.ptp(observed):
        raise InputError("observed has no variance to explain; it needs at least two different values.")
    return float(((observed - observed.mean()) ** 2).sum())


def _compute_residuals(observed: ArrayLike, predicted: ArrayLike) -> Array:
    observed_array = to_float_array("observed", observed)
    predicted_array = to_float_array("predicted", predicted)
    if observed_array.shape != predicted_array.shape:
        raise InputError(f"observed has shape {observed_array.shape}, but predicted has {predicted_array.shape}.")
    return observed_array - predicted_array


def compute_ssd(observed: ArrayLike, predicted: ArrayLike) -> float:
    """Return the sum of squared deviations.

    Parameters
    ----------
    observed, predicted : array_like
        Two arrays of the same shape.

    Returns
    -------
    float
        The sum over all entries of (observed - predicted)^2.
    """
    return float((_compute_residuals(observed, predicted) ** 2).sum())


def compute_rmsd(observed: ArrayLike, predicted: ArrayLike) -> float:
    """Return the root mean squared deviation.

    Parameters
    ----------
    observed, predicted : array_like
        Two arrays of the same shape.

    Returns
    -------
    float
        The square root of the mean over all entries of (observed - predicted)^2.
    """
    return float(np.sqrt((_compute_residuals(observed, predicted) ** 2).mean()))


def compute_percent_variance(observed: ArrayLike, predicted: ArrayLike) -> float:
    """Return the percentage of variance accounted for. It is not a squared correlation, and can be negative.

    Parameters
    ----------
    observed, predicted : array_like
        Two arrays of the same shape.

    Returns
    -------
    float
        100 (1 - SSD / total sum of squares about the grand mean).

    Raises
    ------
    InputError
        If `observed` is constant.

    Examples
    --------
    >>> compute_percent_variance([0, 1], [0.25, 0.75])
    75.0
    """
    observed_array = to_float_array("observed", observed)
    return 100 * (1 - compute_ssd(observed_array, predicted) / compute_total_sum_of_squares(observed_array))


def compute_log_multinomial_constant(counts: ArrayLike) -> float:
    """Return the logarithm of the number of response sequences that give these counts.

    Parameters
    ----------
    counts : array_like of shape (event_count, category_count)
        The number of each response to each event. Counts may be fractional.

    Returns
    -------
    float
        The constant to subtract from a trial-level -ln L to get the multinomial one.
    """
    table = validate_nonnegative("counts", counts, 2)
    return sum(lgamma(total + 1) for total in table.sum(axis=1)) - sum(lgamma(count + 1) for count in table.flat)

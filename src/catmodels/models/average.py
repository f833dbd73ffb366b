"""The model that fits averaged data perfectly, with identical observers."""

import numpy as np
from numpy.typing import ArrayLike

from catmodels.exceptions import InputError
from catmodels.population import Population
from catmodels.validation import validate_nonnegative


def create_perfect_fitting_model(observed: ArrayLike) -> Population:
    """Return one observer type that responds with the observed proportions (Nosofsky & Palmeri, 1998).

    Its generalization profiles are those of any single-strategy model that fits the averaged data perfectly.

    Parameters
    ----------
    observed : array_like of shape (event_count, category_count)
        Response counts or proportions.

    Returns
    -------
    Population
        Its probabilities are the rows of `observed`, normalized to sum to 1.

    Raises
    ------
    InputError
        If a row has no responses.

    Examples
    --------
    >>> create_perfect_fitting_model([[9, 1], [5, 5]]).profiles()
    array([0.45, 0.45, 0.05, 0.05])
    """
    counts = validate_nonnegative("observed", observed, 2)
    totals = counts.sum(axis=1, keepdims=True)
    if not totals.all():
        raise InputError(f"observed has no responses in row {np.argmin(totals)}.")
    return Population.alike((counts / totals)[None])

"""What the comparisons of two models share: pairs of fits, and their refits to simulated data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from catmodels.analysis.batching import ConditionBatch
from catmodels.analysis.fitted import GroupFit
from catmodels.analysis.results import Result, append_result_columns
from catmodels.exceptions import InputError
from catmodels.inference import resampling
from catmodels.inference.refits import Refits, refit_groups
from catmodels.messages import create_unknown_name_error, format_option
from catmodels.validation import Array, Indices

type FitPair = tuple[GroupFit, GroupFit]  # two models' fits to one group


class PairRefits(NamedTuple):
    """Two models' refits to the same data sets."""

    first: Refits
    second: Refits

    @property
    def advantages(self) -> Array:
        """The first model's -ln L less the second's, for each data set."""
        return self.first.losses - self.second.losses

    @property
    def failure_counts(self) -> Indices:
        """How many of the two refits to each data set did not converge."""
        return np.asarray(np.sum([~self.first.is_converged, ~self.second.is_converged], axis=0))


def tabulate_by_group(result: Result, groups: Sequence[int], rows: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """Return `rows` as a table whose first columns are the key of each row's group."""
    keys = result.dataset.group_keys.iloc[list(groups)].set_axis(result.by, axis=1).reset_index(drop=True)
    return append_result_columns(keys, dict(pd.DataFrame(rows).items()))


def require_same_responses(result: Result) -> None:
    if not result.is_comparable:
        raise InputError(
            f"Only some of these models were scored on response times; leave out {format_option('rt')} to compare them."
        )


def pair_fits(result: Result, first: str | None, second: str | None) -> list[FitPair]:
    """Return two models' fits to each group that has both. A name can be None if `result` has exactly two models."""
    require_same_responses(result)
    for name in (first, second):
        if name is not None and name not in result.models:
            raise create_unknown_name_error("fitted model", name, list(result.models))
    if None in (first, second) and len(result.models) != 2:
        raise InputError(f"This compares two models, but there are {len(result.models)}.")
    unnamed = (name for name in result.models if name not in (first, second))
    names = [next(unnamed) if name is None else name for name in (first, second)]
    first_fits, second_fits = (
        {each.group: each for each in result.fits if each.name == name and each.fit} for name in names
    )
    return [(first_fits[group], second_fits[group]) for group in first_fits if group in second_fits]


def compute_advantage(pair: FitPair) -> float:
    """Return the first model's -ln L less the second's."""
    return pair[0].get_fit().loss - pair[1].get_fit().loss


def compute_statistic(pairs: Sequence[FitPair]) -> float:
    """Return the likelihood-ratio statistic of the first model against the second, over these groups."""
    return 2 * max(sum(map(compute_advantage, pairs)), 0)


def convert_to_pair(
    result: Result, batch: ConditionBatch, source: GroupFit, pair: FitPair, rng: np.random.Generator
) -> tuple[ConditionBatch, ConditionBatch]:
    """Return data that were simulated from `source`, which is one of `pair`, in the conditions of both models."""
    first, second = (resampling.convert_data(batch, source, target, result.dataset, rng) for target in pair)
    return first, second


def refit_pairs(
    result: Result, pairs: Sequence[FitPair], batches: Sequence[Sequence[ConditionBatch]], starts: int | None
) -> list[PairRefits]:
    """Refit both models of each pair to its two batches, which hold the same data. See `refit_groups`."""
    first, second = (
        refit_groups(result, [pair[index] for pair in pairs], [each[index] for each in batches], starts=starts)
        for index in range(2)
    )
    return list(map(PairRefits, first, second, strict=True))

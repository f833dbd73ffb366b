"""Rounds of searches from independent starts, which continue on each data set until enough of them agree."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from catmodels.fitting.problem import FitProblem
from catmodels.search.fisher_scoring import MultistartResult
from catmodels.validation import Array, Indices

MIN_AGREEING_STARTS = 2  # for a fit to count as converged
# A fit near chance has many shallow optima that fit the noise, and the best can be rare, so more starts must agree.
# For each fraction of the -ln L of chance, in increasing order: the factor on the required agreement above it.
NEAR_CHANCE_FACTORS = ((0.9, 3), (0.97, 6))
MANY_STARTS = 32  # for each combination of choices; among more, two can agree by chance, so one more must


class StartCounts(NamedTuple):
    """By data set, the number of independent starts, and the number of them that reached the best optimum."""

    total: Indices
    agreeing: Indices

    def has_agreement(self, combination_count: int) -> NDArray[np.bool_]:
        """Return whether enough starts agree, given the number of combinations of choices that they are split among."""
        return self.agreeing >= MIN_AGREEING_STARTS + (self.total > MANY_STARTS * combination_count)


@dataclass(frozen=True)
class StartSchedule:
    """The number of starts in each round. After the first, every two rounds double the total."""

    first_count: int
    max_count: int
    required_agreement: int = MIN_AGREEING_STARTS  # a data set gets no further round once this many starts agree

    @classmethod
    def from_count(cls, start_count: int) -> StartSchedule:
        """Return the schedule with one round."""
        return cls(start_count, start_count)

    def iter_round_sizes(self) -> Iterator[int]:
        total = self.first_count
        yield total
        while total < self.max_count:
            for size in (math.ceil(total / 2),) * 2:
                if total < self.max_count:
                    yield min(size, self.max_count - total)
                total += size


class RoundSearch(Protocol):
    """The searches from (dataset_count, start_count, size) points on the data sets with the indices `datasets`.

    A search may stop once it is unlikely to reach its data set's entry in `best_losses`, from the earlier rounds.
    """

    def __call__(self, starts: Array, datasets: Indices, best_losses: Array) -> MultistartResult: ...


def count_agreeing_starts(losses: Array, tolerances: Array) -> Indices:
    """Return how many of the finite losses in each row are within that row's tolerance of its lowest."""
    is_agreeing = np.isfinite(losses) & (losses <= (losses.min(axis=1) + tolerances)[:, None])
    return np.asarray(is_agreeing.sum(axis=1))


def search_until_agreement(
    problem: FitProblem,
    search_round: RoundSearch,
    schedule: StartSchedule,
    seed: int,
    warm_starts: Sequence[Array],
    compute_tolerances: Callable[[MultistartResult], Array],
) -> tuple[MultistartResult, StartCounts]:
    """Return the searches of all rounds, with infinite losses in those that a data set did not need.

    `warm_starts` are values of shape (dataset_count, size), and join the first round. `compute_tolerances` gives, for
    each data set, the difference in loss within which two searches agree. All data sets get the same seeded starts, so
    that a fit does not depend on the others in its batch.
    """
    space, dataset_count = problem.reparameterization.space, problem.dataset_count or 1
    active = np.arange(dataset_count)
    totals = np.zeros(dataset_count, np.intp)
    for round_index, start_count in enumerate(schedule.iter_round_sizes()):
        points = problem.reparameterization.generate_starts(start_count, seed, round_index)
        starts = np.broadcast_to(points, (len(active), *points.shape))
        if round_index == 0:
            clipped = (np.clip(values, space.lower_bounds, space.upper_bounds) for values in warm_starts)
            starts = np.concatenate([starts, *(space.to_coordinates(values)[:, None] for values in clipped)], axis=1)
            searches = search_round(starts, active, np.full(dataset_count, np.inf))
        else:
            searches = searches.append_searches(search_round(starts, active, searches.best_losses[active]), active)
        totals[active] += starts.shape[1]
        agreeing_counts = count_agreeing_starts(searches.losses, compute_tolerances(searches))
        required_counts = np.full(dataset_count, schedule.required_agreement)
        for fraction, factor in NEAR_CHANCE_FACTORS:
            is_near_chance = searches.best_losses > fraction * problem.chance_losses
            required_counts[is_near_chance] = factor * schedule.required_agreement
        counts = StartCounts(totals, agreeing_counts)
        is_done = (agreeing_counts >= required_counts) & counts.has_agreement(space.count_choice_combinations())
        # If a whole round fails, the fixed values or the data are at fault.
        active = np.flatnonzero(~is_done & (agreeing_counts > 0))
        if not len(active):
            break
    return searches, counts

"""The parametric bootstrap of a likelihood-ratio statistic.

A *unit* is what one statistic is computed from: one group, or all the groups of a joint fit. Data sets are simulated
from its null fit in rounds, whose sizes and random numbers do not depend on the other units.

Two things would make a plain bootstrap liberal. A search may miss the full model's optimum, so after a quick search of
every data set, the search that the observed data had is repeated wherever it may change the p-value. And an estimate is
more extreme than the true value, so data that are simulated from it can give a smaller statistic than real data do. A
second level of simulation, from the null refits, measures that bias.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Literal, NamedTuple

import numpy as np

from catmodels.analysis.batching import ConditionBatch
from catmodels.analysis.results import Result
from catmodels.inference import resampling
from catmodels.inference.comparison import FitPair, PairRefits, compute_statistic, convert_to_pair, refit_pairs
from catmodels.inference.design_effect import DesignEffect
from catmodels.validation import Array, Indices

QUICK_START_COUNT = 2  # beside the original optimum
FIRST_ROUND_SIZE = 16  # each later round doubles the number of data sets
AUDIT_COUNT = 8  # data sets that get both searches, to measure what the quick one misses
MIN_SECOND_LEVEL_COUNT = 128  # for a unit's own p-value, unless its sampling stops earlier
MIN_EXCEEDANCE_COUNT = 10  # at which sampling stops
MAX_UNSTOPPED_P = 0.02  # a smaller p-value is estimated from all the resamples
MAX_BLOCK_SIZE = 4096  # data sets in one call to the optimizer, over all units
TIE_TOLERANCE = 1e-6

type UnitData = list[tuple[ConditionBatch, ConditionBatch]]  # for each group, in the null and the full conditions


class Significance(NamedTuple):
    """A p-value, the number of simulated data sets that it is from, and how many of their refits did not converge."""

    p_value: float
    resample_count: int = 0
    failure_count: int = 0


def compute_bias_factor(first_mean: float, second_mean: float) -> float:
    """Return the factor, from 1 to 3, on simulated statistics whose two levels have these means.

    The decrease from the first level to the second is less than that from real data to the first, because the estimates
    approach their limits. It is therefore counted twice. An increase leaves the test conservative, and is ignored.
    """
    return 1 + 2 * (1 - second_mean / first_mean) if first_mean > second_mean else 1


class NullSample:
    """The statistics that have been simulated for one unit.

    Parameters
    ----------
    result : Result
        The fits.
    pairs : sequence of FitPair
        The null and the full fit of each group in the unit.
    resamples : int
        The most data sets that are simulated.
    design_effect : DesignEffect or None
        It inflates the simulated statistics, for the unit's own p-value.
    purpose : {"test", "sum"}
        With "sum", the unit needs no p-value of its own.
    summand_count : int
        The number of data sets that `compute_sum_outcome` needs, or 0. These are always simulated.

    Attributes
    ----------
    quick_statistics, second_statistics : ndarray
        Those of the quick search, on data that were simulated from the null fit and from its first refits.
    statistics : ndarray
        `quick_statistics`, with those of the original search where that was repeated.
    outcome : Significance or None
        The unit's own result, once it is known.
    """

    def __init__(
        self,
        result: Result,
        pairs: Sequence[FitPair],
        resamples: int,
        design_effect: DesignEffect | None,
        purpose: Literal["test", "sum"],
        summand_count: int,
    ) -> None:
        self.pairs, self.summand_count = pairs, summand_count
        self.statistics = self.quick_statistics = self.second_statistics = np.zeros(0)
        self.failure_counts: Indices = np.zeros(0, np.intp)
        self._result, self._resamples, self._design_effect = result, resamples, design_effect
        self._observed = compute_statistic(pairs)
        self.outcome = Significance(1) if purpose == "sum" or self._observed <= TIE_TOLERANCE else None
        self._design_factors = np.zeros(0)
        self._stop_count = max(MIN_EXCEEDANCE_COUNT, math.ceil(MAX_UNSTOPPED_P * resamples))
        self._max_round_size = next(resampling.iter_chunk_sizes(resampling.MAX_RESAMPLES, *chain(*pairs)))
        self._rng, self._second_rng, self._factor_rng = (
            resampling.create_group_rng(result, pairs[0][0], name, pairs[0][0].name)
            for name in ("null data", "second-level data", "design effect")
        )

    @property
    def round_size(self) -> int:
        """The number of data sets in the next round, or 0 if the sample is complete."""
        count = len(self.statistics)
        if self.outcome and count >= self.summand_count:
            return 0
        return min(max(count, FIRST_ROUND_SIZE), self._max_round_size, self._resamples - count)

    @property
    def block_fraction(self) -> float:
        """The part of one block's memory that the next round takes."""
        return self.round_size / min(4 * self._max_round_size, MAX_BLOCK_SIZE)

    @property
    def search_gaps(self) -> Array:
        """The amounts by which the original search raised the quick statistic, on the audited data sets."""
        return self.statistics[:AUDIT_COUNT] - self.quick_statistics[:AUDIT_COUNT]

    def simulate_round(self) -> UnitData:
        """Return the data sets of the next round."""
        size, rng = self.round_size, self._rng
        return [
            convert_to_pair(self._result, resampling.simulate_data(pair[0], size, rng), pair[0], pair, rng)
            for pair in self.pairs
        ]

    def simulate_second_level(self, data: UnitData, refits: Sequence[PairRefits]) -> UnitData:
        """Return a data set from each null refit of a round, or none if the bias has been measured."""
        if len(self.second_statistics) >= max(self.summand_count, self._own_second_level_count):
            return []
        second_data, rng = [], self._second_rng
        for pair, (batch, _), each in zip(self.pairs, data, refits, strict=True):
            simulated = resampling.simulate_from_refits(pair[0], batch, each.first.values, rng)
            second_data.append(convert_to_pair(self._result, simulated, pair[0], pair, rng))
        return second_data

    def append_round(self, refits: Sequence[PairRefits], second_refits: Sequence[PairRefits]) -> None:
        """Record the quick refits of a round."""
        statistics = _sum_statistics(refits)
        effect = self._design_effect
        factors = effect.draw_factors(len(statistics), self._factor_rng) if effect else np.ones(len(statistics))
        self._design_factors = np.append(self._design_factors, factors)
        self.quick_statistics = np.append(self.quick_statistics, statistics)
        self.statistics = np.append(self.statistics, statistics)
        self.failure_counts = np.append(self.failure_counts, refits[0].failure_counts)
        if second_refits:
            self.second_statistics = np.append(self.second_statistics, _sum_statistics(second_refits))

    def select_audited_datasets(self, first: int) -> Indices:
        """Return the data sets from index `first` on that get the original search in any case."""
        return np.arange(first, min(AUDIT_COUNT, len(self.statistics)))

    def select_doubtful_datasets(self, first: int) -> Indices:
        """Return the other data sets from index `first` on that the original search may turn into exceedances."""
        if self.outcome:
            return np.zeros(0, np.intp)
        limits = self._compute_limits()
        is_exceedance = self.statistics >= limits
        is_near = self.statistics >= np.minimum(limits / 2, limits - 2 * self.search_gaps.max())
        indices = np.flatnonzero(is_near & ~is_exceedance & (is_exceedance.cumsum() < self._stop_count))
        return indices[indices >= max(first, AUDIT_COUNT)]

    def update_outcome(self) -> None:
        """Set `outcome` to the sequential p-value of Besag and Clifford (1991), if the sampling can stop."""
        if self.outcome:
            return
        exceedances = np.flatnonzero(self.statistics >= self._compute_limits())
        if len(exceedances) >= self._stop_count:
            count = int(exceedances[self._stop_count - 1]) + 1
            p_value = self._stop_count / count
        elif (count := len(self.statistics)) == self._resamples:
            p_value = (1 + len(exceedances)) / (1 + count)
        else:
            return
        self.outcome = Significance(p_value, count, int(self.failure_counts[:count].sum()))

    @property
    def _own_second_level_count(self) -> int:
        return 0 if self.outcome else max(MIN_SECOND_LEVEL_COUNT, self._resamples // 4)

    def _compute_limits(self) -> Array:
        """Return the value at which each simulated statistic counts as an exceedance."""
        second = self.second_statistics[: self._own_second_level_count]
        first = self.quick_statistics[: len(second)]
        # A decrease within its standard error is ignored, so that the noise of the second level costs little power.
        error = float((first - second).std()) / math.sqrt(len(second))
        bias_factor = compute_bias_factor(first.mean(), second.mean() + error)
        return np.asarray(self._observed / (bias_factor * self._design_factors) - TIE_TOLERANCE)


def _sum_statistics(refits: Sequence[PairRefits]) -> Array:
    return np.asarray(2 * np.sum([each.advantages for each in refits], axis=0).clip(0))


def _select_datasets(data: UnitData, indices: Indices) -> UnitData:
    return [(null.select_datasets(indices), full.select_datasets(indices)) for null, full in data if len(indices)]


def _refit_units(
    result: Result, samples: Sequence[NullSample], data: Sequence[UnitData], starts: int | None
) -> list[list[PairRefits]]:
    """Return the refits of each unit's groups, or an empty list for a unit that has no data."""
    pairs = [pair for sample, each in zip(samples, data, strict=True) if each for pair in sample.pairs]
    refits = iter(refit_pairs(result, pairs, list(chain(*data)), starts) if pairs else ())
    return [list(islice(refits, len(each))) for each in data]


def _run_round(result: Result, samples: Sequence[NullSample]) -> None:
    starts = result.fit_options.starts
    quick_starts = min(starts or QUICK_START_COUNT, QUICK_START_COUNT)
    offsets = [len(sample.statistics) for sample in samples]
    data = [sample.simulate_round() for sample in samples]
    refits = _refit_units(result, samples, data, quick_starts)
    second_data = list(map(NullSample.simulate_second_level, samples, data, refits, strict=True))
    second_refits = _refit_units(result, samples, second_data, quick_starts)
    for sample, first_level, second_level in zip(samples, refits, second_refits, strict=True):
        sample.append_round(first_level, second_level)
    selectors = (NullSample.select_audited_datasets, NullSample.select_doubtful_datasets)
    for select_datasets in selectors if starts != quick_starts else ():
        selections = list(map(select_datasets, samples, offsets, strict=True))
        round_indices = map(np.subtract, selections, offsets, strict=True)
        repeats = _refit_units(result, samples, list(map(_select_datasets, data, round_indices, strict=True)), starts)
        for sample, indices, each in zip(samples, selections, repeats, strict=True):
            if each:
                sample.statistics[indices] = _sum_statistics(each)
                sample.failure_counts[indices] = each[0].failure_counts
    for sample in samples:
        sample.update_outcome()


def _split_into_blocks(samples: Sequence[NullSample]) -> Iterator[list[NullSample]]:
    block: list[NullSample] = []
    total = 0.0
    for sample in samples:
        if block and total + sample.block_fraction > 1:
            yield block
            block, total = [], 0
        block.append(sample)
        total += sample.block_fraction
    yield block


def complete_samples(result: Result, samples: Sequence[NullSample], advance: Callable[[int], object]) -> None:
    """Run rounds until every sample is complete, and pass `advance` the number that have just become so."""
    pending = [sample for sample in samples if sample.round_size]
    advance(len(samples) - len(pending))
    while pending:
        for block in list(_split_into_blocks(pending)):
            _run_round(result, block)
            advance(sum(not sample.round_size for sample in block))
        pending = [sample for sample in pending if sample.round_size]


def compute_sum_outcome(
    samples: Sequence[NullSample], observed: float, factors: Array, rng: np.random.Generator
) -> Significance:
    """Return the p-value of the sum of the units' statistics, from one simulated sum for each of the design `factors`.

    A sum accumulates the units' biases, so the bias factor applies however small the evidence for it is.
    """
    sums = np.zeros(len(factors))
    first_mean = second_mean = 0.0
    for sample in samples:
        statistics = sample.quick_statistics[: sample.summand_count]
        mean = float(statistics.mean())
        first_mean += mean
        second_mean += sample.second_statistics[: sample.summand_count].mean()
        # The deviations are widened by the error of their mean, which accumulates over the units as they do.
        widening = math.sqrt((len(statistics) + 1) / (len(statistics) - 1))
        sums += mean + sample.search_gaps.mean() + widening * (rng.choice(statistics, len(sums)) - mean)
    sums = sums.clip(0) * factors * compute_bias_factor(first_mean, second_mean)
    exceedance_count = int((sums >= observed - TIE_TOLERANCE).sum())
    failure_count = sum(int(sample.failure_counts[: sample.summand_count].sum()) for sample in samples)
    return Significance((1 + exceedance_count) / (1 + len(sums)), len(sums), failure_count)

# The interface of the kernels, which is the same in every build.
#
# A kernel checks dtypes, and trusts shapes and values. The .pxi file that defines it gives its shapes, and the arrays
# that must be C-contiguous. Results are written to `out`.

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catmodels.design import Design
from catmodels.models.exemplar_network import NetworkArguments
from catmodels.training import Schedule

type _Array = NDArray[np.float64]
type _Indices = NDArray[np.intp]
type _Flags = NDArray[np.uint8]
# r, p, parameter_vector, free_indices, has_criterion
type _SimilaritySettings = tuple[float, float, _Array, _Indices, bool]
# schedule, seed, first_learner, learner_count, parameter_vectors, out, trace, final_state
type _Simulation = tuple[Schedule, int, int, int, _Array, _Array, _Array, _Array]
# rule_distances, max_rule_distances, initial_salience, units, initial_weights, rule_sequence, has_own_feedback
type _COVISStructure = tuple[_Array, _Array, _Array, _Array, _Array, _Indices, bool]

LANE_COUNT: int
FEW_PROBE_COUNT: int
MAX_FISHER_PARAMETER_COUNT: int

# Predictions

class SummedSimilarity:
    def __init__(
        self,
        design: Design,
        r: float,
        p: float,
        sensitivity: _Array,
        attention: _Array,
        gamma: _Array | None,
        bias: _Array | None,
        out: _Array,
    ) -> None: ...
    def run(self, first: int, last: int) -> None: ...

def apply_power_choice_rule(sums: _Array, gamma: _Array, bias: _Array, out: _Array) -> None: ...
def compute_probit_choices(z: _Array, is_swapped: _Flags | None, out: _Array) -> None: ...
def compute_random_walk(odds: _Array, boundaries: _Array, out: _Array) -> None: ...
def compute_rule_mixture(
    probes: _Array,
    first_event: int,
    event_keys: _Indices,
    hidden_key_ranges: _Indices,
    cut_dimensions: _Indices,
    spans: _Indices,
    pieces: _Indices,
    rules: _Indices,
    rule_exceptions: _Indices,
    exceptions: _Array,
    r: float,
    p: float,
    cuts: _Array,
    attention: _Array,
    sensitivity: _Array,
    criterion: _Array,
    noise: _Array,
    out: _Array,
) -> None: ...

# Populations

def mix_types(weights: _Array, probabilities: _Array, out: _Array) -> None: ...
def compute_listed_profiles(
    weights: _Array, probabilities: _Array, events: _Indices, majority_count: int, profiles: _Indices, out: _Array
) -> None: ...
def compute_all_profiles(
    weights: _Array,
    probabilities: _Array,
    events: _Indices,
    majority_count: int,
    head_event_count: int,
    out: _Array,
    first: int,
    last: int,
) -> None: ...

# Losses and the optimizer

class LossEvaluator:
    def __init__(self, size: int, is_lane_per_event: bool) -> None: ...
    def evaluate_points(
        self, points: _Array, datasets: _Indices, losses: _Array, gradients: _Array, information: _Array | None
    ) -> None: ...

class SummedEvaluator(LossEvaluator):
    def __init__(self, parts: Iterable[LossEvaluator]) -> None: ...

class CallbackEvaluator(LossEvaluator):
    # The arguments of `function` are Cython arrays, which np.asarray wraps without a copy.
    def __init__(self, function: Callable[[Any, Any, Any, Any, Any], object], size: int) -> None: ...

class ChoiceLikelihood(LossEvaluator):
    def __init__(self, size: int, is_lane_per_event: bool, category_count: int, lapse_index: int) -> None: ...

class ProbitLikelihood(ChoiceLikelihood):
    def __init__(
        self, coefficients: _Array, discrete_parameters: _Indices, lapse_index: int, lapse: float, counts: _Array
    ) -> None: ...

class SimilarityLikelihood(ChoiceLikelihood):
    def __init__(
        self,
        settings: _SimilaritySettings,
        counts: _Array,
        event_count: int,
        dimension_count: int,
        is_lane_per_event: bool,
    ) -> None: ...
    def predict(
        self,
        parameters: _Array,
        sensitivities: _Array,
        out: _Array,
        has_choice_rule: bool,
        first_job: int,
        last_job: int,
    ) -> None: ...

class StaticLikelihood(SimilarityLikelihood):
    def __init__(
        self,
        probes: _Array,
        withheld: _Indices,
        groups: _Indices,
        exemplars: _Array,
        frequencies: _Array,
        members: _Indices,
        offsets: _Indices,
        settings: _SimilaritySettings,
        counts: _Array,
    ) -> None: ...

class SequentialLikelihood(SimilarityLikelihood):
    def __init__(
        self,
        items: _Array,
        labels: _Indices,
        orders: _Indices,
        offsets: _Indices,
        ranges: _Array,
        first_trial: int,
        last_time: int,
        is_power_decay: bool,
        settings: _SimilaritySettings,
        counts: _Array,
    ) -> None: ...

class PrototypeLikelihood(SimilarityLikelihood):
    def __init__(self, differences: _Array, weights: _Array, settings: _SimilaritySettings, counts: _Array) -> None: ...

class FisherScoringOptimizer:
    def __init__(
        self,
        floor: _Array,
        low: _Array,
        high: _Array,
        min_values: _Array,
        max_values: _Array,
        offset: _Array,
        width: _Array,
        simplexes: _Indices,
    ) -> None: ...
    def run(
        self,
        evaluator: LossEvaluator,
        block_count: int,
        max_evaluations: int,
        points: _Array,
        job_datasets: _Indices,
        target_losses: _Array,
        losses: _Array,
        is_converged: _Flags,
    ) -> None: ...
    def compute_values(self, points: _Array, out: _Array) -> None: ...

class LimitStepSolver:
    def __init__(self, size: int) -> None: ...
    def solve(
        self,
        gradients: _Array,
        curvatures: _Array,
        directions: _Array,
        low: _Array,
        high: _Array,
        radii: _Array,
        budgets: _Array,
        min_gains: _Array,
        sufficient_gains: _Array,
        steps: _Array,
        multipliers: _Array,
    ) -> None: ...

# Learners

class TrialLoop:
    def __init__(
        self,
        schedule: Schedule,
        seed: int,
        first_learner: int,
        learner_count: int,
        parameter_vectors: _Array,
        out: _Array,
        trace: _Array,
        final_state: _Array,
    ) -> None: ...
    def run(self, first: int, last: int, trial_ns: float) -> None: ...

class ExemplarNetwork(TrialLoop):
    def __init__(self, simulation: _Simulation, network: NetworkArguments) -> None: ...

class ALCOVE(ExemplarNetwork):
    def __init__(self, simulation: _Simulation, network: NetworkArguments, has_background: bool) -> None: ...

class ATRIUM(ExemplarNetwork):
    def __init__(self, simulation: _Simulation, network: NetworkArguments, rule_dimension: int) -> None: ...

class BinaryRULEX(TrialLoop):
    def __init__(self, simulation: _Simulation, patterns: NDArray[np.uint64], trial_count: int) -> None: ...

class COVIS(TrialLoop):
    def __init__(self, simulation: _Simulation, structure: _COVISStructure) -> None: ...

class LearningRULEX(TrialLoop):
    def __init__(
        self, simulation: _Simulation, cuts: _Array, cut_offsets: _Indices, centralities: _Array, r: float, p: float
    ) -> None: ...

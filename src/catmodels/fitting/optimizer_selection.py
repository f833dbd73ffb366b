"""The choice of an optimizer."""

from catmodels._core import kernels
from catmodels.fitting.local_search import search_by_fisher_scoring, search_by_lbfgsb
from catmodels.fitting.multistart import MIN_AGREEING_STARTS
from catmodels.fitting.optimizers import (
    LBFGS_HALVING_STAGES,
    HalvingOptimizer,
    MultistartOptimizer,
    Optimizer,
    PruningOptimizer,
)
from catmodels.fitting.problem import FitProblem
from catmodels.fitting.simulated_optimizers import DifferentialEvolutionOptimizer, SimulatedHalvingOptimizer
from catmodels.trial_sequences import TrialSequences

LEARNER_FINAL_EVALUATIONS = 30
LEARNER_NEIGHBOR_COUNT = 7  # a learner's loss has kinks, which surround an optimum with many shallow ones


def select_optimizer(problem: FitProblem) -> Optimizer:
    """Return the optimizer for a problem. This is the table in docs/architecture.md, and nothing else chooses one."""
    hints, likelihoods = problem.predictor.search, problem.analytic_likelihoods
    if not hints.is_smooth:
        return DifferentialEvolutionOptimizer(problem)
    # With many parameters an information matrix costs more than it saves. Finite differences give it almost for free.
    max_fisher_size = kernels.MAX_FISHER_PARAMETER_COUNT * (1 if likelihoods else 2)
    has_many_parameters = problem.reparameterization.space.size > max_fisher_size
    search = search_by_fisher_scoring
    halving = HalvingOptimizer(problem, search, LEARNER_FINAL_EVALUATIONS, LEARNER_NEIGHBOR_COUNT)
    if has_many_parameters:  # then only a few searches can be run to their end
        halving = HalvingOptimizer(
            problem, search_by_lbfgsb, max_required_agreement=MIN_AGREEING_STARTS, stages=LBFGS_HALVING_STAGES
        )
    if problem.is_stochastic:
        return SimulatedHalvingOptimizer(problem, halving)
    if hints.is_expensive or has_many_parameters:
        return halving
    is_sequential = isinstance(problem.predictor.design, TrialSequences)
    return PruningOptimizer(problem, search) if is_sequential else MultistartOptimizer(problem, search)

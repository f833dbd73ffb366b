"""Formal models of human categorization.

Each name loads on first use, so that the command line can answer before NumPy and pandas are in.
"""

lazy from catmodels.analysis.catalogue import describe_models
lazy from catmodels.analysis.fit import fit
lazy from catmodels.analysis.predict import predict
lazy from catmodels.analysis.results import Result
lazy from catmodels.analysis.saved import SavedFit, load
lazy from catmodels.analysis.simulate import simulate
lazy from catmodels.design import Design, Probes
lazy from catmodels.exceptions import FitError, InputError
lazy from catmodels.fitting.estimate import estimate, estimate_batch, estimate_jointly
lazy from catmodels.fitting.measures import ErrorCurve, Probabilities, Profiles, list_profile_names
lazy from catmodels.fitting.objectives import (
    IndividualLikelihood,
    Likelihood,
    SquaredError,
    TimeLikelihood,
    unexplained_variance,
)
lazy from catmodels.fitting.problem import evaluate
lazy from catmodels.fitting.results import Fit, FitBatch
lazy from catmodels.fitting.statistics import (
    compute_log_multinomial_constant,
    compute_percent_variance,
    compute_rmsd,
    compute_ssd,
)
lazy from catmodels.inference.cross_fitting import cross_fit, find_optimal_criterion
lazy from catmodels.inference.cross_validation import cross_validate
lazy from catmodels.inference.design_search import search_design
lazy from catmodels.inference.frequencies import model_frequencies
lazy from catmodels.inference.intervals import intervals
lazy from catmodels.inference.likelihood_ratio import likelihood_ratio
lazy from catmodels.inference.pooling import pool
lazy from catmodels.inference.recovery import Recovery, recover
lazy from catmodels.io.matrices import read_matrix
lazy from catmodels.io.table_reader import read_table
lazy from catmodels.models.alcove import ALCOVE
lazy from catmodels.models.atrium import ATRIUM
lazy from catmodels.models.augmented_gcm import AugmentedGCM
lazy from catmodels.models.average import create_perfect_fitting_model
lazy from catmodels.models.base import ChoiceModel, Model, ModelCapabilities, Predictor
lazy from catmodels.models.binary_rulex import BinaryRULEX
lazy from catmodels.models.covis import COVIS
lazy from catmodels.models.criterion_bounds import ConjunctiveBound, UnidimensionalBound
lazy from catmodels.models.deterministic_rulex import DeterministicRULEX
lazy from catmodels.models.ebrw import EBRW
lazy from catmodels.models.gcm import GCM
lazy from catmodels.models.guess import Guess
lazy from catmodels.models.hybrid import Hybrid
lazy from catmodels.models.learner import Learner
lazy from catmodels.models.learning_rulex import LearningRULEX
lazy from catmodels.models.mixed import Mixed
lazy from catmodels.models.optimal import compute_accuracy, most_accurate
lazy from catmodels.models.polynomial_bounds import LinearBound, QuadraticBound
lazy from catmodels.models.prototype import AdditivePrototype, Prototype
lazy from catmodels.models.recognition import Recognition
lazy from catmodels.models.response_surface import response_surface
lazy from catmodels.models.rule_forms import (
    biconditional_rule,
    conjunctive_rule,
    extreme_value_rule,
    single_criterion_rule,
)
lazy from catmodels.models.rule_search import find_rules
lazy from catmodels.models.rules import Box, Rule
lazy from catmodels.models.rulex import RULEX
lazy from catmodels.models.subgroup_gcm import SubgroupGCM
lazy from catmodels.observations.options import DataOptions
lazy from catmodels.parameters import PROBABILITY, SHARES, Free, Range, Setting, parameter
lazy from catmodels.population import Population
lazy from catmodels.scaling import mds
lazy from catmodels.similarity import summed_similarity
lazy from catmodels.training import Blocks, Training, Transfer, Trials
lazy from catmodels.trial_sequences import TrialSequences

__all__ = [
    "ALCOVE",
    "ATRIUM",
    "COVIS",
    "EBRW",
    "GCM",
    "PROBABILITY",
    "RULEX",
    "SHARES",
    "AdditivePrototype",
    "AugmentedGCM",
    "BinaryRULEX",
    "Blocks",
    "Box",
    "ChoiceModel",
    "ConjunctiveBound",
    "DataOptions",
    "Design",
    "DeterministicRULEX",
    "ErrorCurve",
    "Fit",
    "FitBatch",
    "FitError",
    "Free",
    "Guess",
    "Hybrid",
    "IndividualLikelihood",
    "InputError",
    "Learner",
    "LearningRULEX",
    "Likelihood",
    "LinearBound",
    "Mixed",
    "Model",
    "ModelCapabilities",
    "Population",
    "Predictor",
    "Probabilities",
    "Probes",
    "Profiles",
    "Prototype",
    "QuadraticBound",
    "Range",
    "Recognition",
    "Recovery",
    "Result",
    "Rule",
    "SavedFit",
    "Setting",
    "SquaredError",
    "SubgroupGCM",
    "TimeLikelihood",
    "Training",
    "Transfer",
    "TrialSequences",
    "Trials",
    "UnidimensionalBound",
    "biconditional_rule",
    "compute_accuracy",
    "compute_log_multinomial_constant",
    "compute_percent_variance",
    "compute_rmsd",
    "compute_ssd",
    "conjunctive_rule",
    "create_perfect_fitting_model",
    "cross_fit",
    "cross_validate",
    "describe_models",
    "estimate",
    "estimate_batch",
    "estimate_jointly",
    "evaluate",
    "extreme_value_rule",
    "find_optimal_criterion",
    "find_rules",
    "fit",
    "intervals",
    "likelihood_ratio",
    "list_profile_names",
    "load",
    "mds",
    "model_frequencies",
    "most_accurate",
    "parameter",
    "pool",
    "predict",
    "read_matrix",
    "read_table",
    "recover",
    "response_surface",
    "search_design",
    "simulate",
    "single_criterion_rule",
    "summed_similarity",
    "unexplained_variance",
]

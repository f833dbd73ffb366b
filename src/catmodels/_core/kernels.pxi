# Kernels trust their arguments: Python checks shapes and values once, before the call.
#
# Loop indices follow one convention: n is a lane, m a dimension, k a category, and i usually a probe or event. A shape
# in a comment omits the last axis of an array of Lanes, which is the lane.

from cpython.buffer cimport PyBUF_FORMAT, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.math cimport INFINITY, NAN, fabs, pow, sqrt
from libc.stdint cimport uint64_t
from libc.stdlib cimport abs, calloc, free
from libc.string cimport memcpy, memset

# Primitives
include "lanes.pxi"
include "arrays.pxi"
include "interrupts.pxi"
include "elementary.pxi"
include "random.pxi"
include "distance.pxi"
include "choice.pxi"

# Predictions
include "similarity_tiles.pxi"
include "similarity.pxi"
include "random_walk.pxi"
include "rules.pxi"
include "population.pxi"

# Losses and the optimizer
include "loss_evaluators.pxi"
include "step_solver.pxi"
include "fisher_scoring.pxi"
include "limit_step.pxi"
include "choice_likelihood.pxi"
include "similarity_likelihood.pxi"
include "static_likelihood.pxi"
include "prototype_likelihood.pxi"
include "sequential_sums.pxi"
include "sequential_likelihood.pxi"
include "probit_likelihood.pxi"

# Learners
include "trial_loop.pxi"
include "exemplar_network.pxi"
include "alcove.pxi"
include "atrium.pxi"
include "binary_rulex.pxi"
include "covis.pxi"
include "learning_rulex.pxi"

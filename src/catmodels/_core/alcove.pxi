# ALCOVE (Kruschke, 1992).

cdef enum:  # in the parameter vector, after the network's
    BACKGROUND_NOISE = 4


cdef class ALCOVE(ExemplarNetwork):
    """With `has_background`, the ratio rule with background noise replaces the softmax rule."""

    cdef bint has_background

    def __init__(self, simulation, network, bint has_background):
        super().__init__(simulation, network)
        self.has_background = has_background

    cdef void predict_trial(self, bint is_recorded) noexcept nogil:
        cdef Py_ssize_t k
        cdef Lanes total
        cdef const double* background = self.parameters[BACKGROUND_NOISE]
        cdef int n
        self.compute_outputs()
        if is_recorded and self.has_background:
            fill_lanes(total, 0.0)
            for k in range(self.category_count):
                for n in range(LANES):
                    self.probabilities[k][n] = maximum(self.outputs[k][n], 0.0) + maximum(background[n], TINY)
                    total[n] += self.probabilities[k][n]
            for k in range(self.category_count):
                for n in range(LANES):
                    self.probabilities[k][n] /= total[n]
        elif is_recorded:
            self.apply_softmax_rule(self.probabilities, self.outputs)

    cdef void update_state(self) noexcept nogil:
        self.compute_errors(self.errors, self.outputs)
        self.apply_gradient_step()

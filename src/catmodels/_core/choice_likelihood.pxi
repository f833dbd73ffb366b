# The multinomial likelihood of a choice model with a lapse rate:
#
#     P(k) = (1 - lapse) probabilities[k] + lapse / category_count.

cdef extern from *:
    const double MIN_PROBABILITY "1e-250"
    # The information about the lapse rate diverges as a probability goes to 0, which would make its steps 0.
    const double MAX_LAPSE_INFORMATION "1e4"


cdef class ChoiceLikelihood(LossEvaluator):
    """A subclass sets `probabilities` and `contrasts` for an event, and then calls `score_event`."""

    cdef Py_ssize_t category_count
    cdef Py_ssize_t lapse_index  # among the free parameters, or -1 if the lapse rate is fixed
    cdef Lanes* probabilities  # (categories,): the response probabilities before lapses
    # (categories, size): the derivatives of ln(probabilities[k] / probabilities[0]); row 0 is working memory
    cdef Lanes* contrasts

    def __init__(self, Py_ssize_t size, bint is_lane_per_event, Py_ssize_t category_count, Py_ssize_t lapse_index):
        super().__init__(size, is_lane_per_event)
        self.category_count = category_count
        self.lapse_index = lapse_index
        self.probabilities = self.scratch.allocate_lanes(category_count)
        self.contrasts = self.scratch.allocate_lanes(category_count * size)

    cdef inline void score_event(
        self, const double* lapse, Lanes* counts, double* loss, Lanes* gradient, Lanes* information
    ) noexcept nogil:
        """Add one event's loss, gradient and information. Overwrites `contrasts`."""
        cdef Py_ssize_t j, k, size = self.size
        cdef Lanes* mean = self.contrasts
        cdef Lanes probability, response_count, scale, residual, weight
        cdef double guess_probability = 1.0 / self.category_count
        cdef int n
        if self.category_count == 2:
            self.score_binary_event(lapse, counts, loss, gradient, information)
            return
        copy_lanes(response_count, counts[0])
        memset(mean, 0, size * sizeof(Lanes))
        for k in range(1, self.category_count):
            for n in range(LANES):
                response_count[n] += counts[k][n]
            for j in range(size):
                subtract_product(mean[j], self.probabilities[k], self.contrasts[k * size + j])
        # Row 0 now holds the derivatives of ln probabilities[0], so it is used last.
        for k in range(self.category_count - 1, -1, -1):
            for n in range(LANES):
                scale[n] = (1.0 - lapse[n]) * self.probabilities[k][n]
                probability[n] = maximum(scale[n] + lapse[n] * guess_probability, MIN_PROBABILITY)
            for n in range(LANES):
                loss[n] -= counts[k][n] * compute_log(probability[n])
            for n in range(LANES):
                weight[n] = 1.0 / probability[n]
                residual[n] = -counts[k][n] * weight[n]
                weight[n] *= response_count[n]
            for j in range(size if k else 0):
                for n in range(LANES):
                    self.contrasts[k * size + j][n] += mean[j][n]
            self.add_derivatives(k, scale, residual, weight, probability, gradient, information)

    cdef inline void score_binary_event(
        self, const double* lapse, Lanes* counts, double* loss, Lanes* gradient, Lanes* information
    ) noexcept nogil:
        """The two probabilities have opposite derivatives, so one outer product gives the information."""
        cdef Lanes probability_0, probability_1, variance, scale, residual, weight
        cdef Py_ssize_t mixed_count = 0
        cdef int n
        for n in range(LANES):
            probability_0[n] = maximum((1.0 - lapse[n]) * self.probabilities[0][n] + 0.5 * lapse[n], MIN_PROBABILITY)
            probability_1[n] = maximum((1.0 - lapse[n]) * self.probabilities[1][n] + 0.5 * lapse[n], MIN_PROBABILITY)
            scale[n] = (1.0 - lapse[n]) * self.probabilities[0][n] * self.probabilities[1][n]
        for n in range(LANES):
            variance[n] = probability_0[n] * probability_1[n]
            weight[n] = 1.0 / variance[n]
            residual[n] = (counts[0][n] * probability_1[n] - counts[1][n] * probability_0[n]) * weight[n]
            weight[n] *= counts[0][n] + counts[1][n]
        for n in range(LANES):
            mixed_count += (counts[0][n] > 0) & (counts[1][n] > 0)
        if mixed_count:
            for n in range(LANES):
                loss[n] -= counts[0][n] * compute_log(probability_0[n])
            for n in range(LANES):
                loss[n] -= counts[1][n] * compute_log(probability_1[n])
        else:  # single trials need one logarithm each
            for n in range(LANES):
                probability_0[n] = probability_0[n] if counts[0][n] > 0 else probability_1[n]
            for n in range(LANES):
                loss[n] -= (counts[0][n] + counts[1][n]) * compute_log(probability_0[n])
        self.add_derivatives(1, scale, residual, weight, variance, gradient, information)

    cdef inline void add_derivatives(
        self, Py_ssize_t k, const double* scale, const double* residual, const double* weight, const double* variance,
        Lanes* gradient, Lanes* information,
    ) noexcept nogil:
        """Add category k's gradient and information. `scale` converts row k of `contrasts` to derivatives of P(k)."""
        cdef Lanes* derivatives = self.contrasts + k * self.size
        cdef double guess_probability = 1.0 / self.category_count
        cdef Py_ssize_t j
        cdef int n
        for j in range(self.size):
            if j == self.lapse_index:
                for n in range(LANES):
                    derivatives[j][n] = guess_probability - self.probabilities[k][n]
            else:
                multiply_lanes(derivatives[j], scale)
            add_product(gradient[j], residual, derivatives[j])
        if self.lapse_index >= 0:
            for n in range(LANES):
                derivatives[self.lapse_index][n] *= minimum(MAX_LAPSE_INFORMATION * variance[n], 1.0)
        add_outer_product(information, weight, derivatives, self.size if self.needs_information else 0)

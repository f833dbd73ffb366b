# The decision bounds: their probabilities, and their likelihood with analytic derivatives.

cdef enum:  # the rows of `discrete_parameters`
    ALTERNATIVE_ROW = 0
    SIGNS_ROW = 1
    CATEGORY_ROW = 2


cdef inline void apply_boundary(Output inside, Output outside, Output above, const double* z) noexcept nogil:
    """Intersect the region with the side above a boundary, which lies z noise SDs below the stimulus."""
    cdef double tail
    cdef int n
    for n in range(LANES):
        tail = compute_normal_tail(minimum(fabs(z[n]), 40.0))
        above[n] = tail if z[n] < 0 else 1.0 - tail
        outside[n] += inside[n] * (1.0 - tail if z[n] < 0 else tail)
        inside[n] *= above[n]


def compute_probit_choices(const double[:, ::1] z, const unsigned char[::1] is_swapped, double[:, ::1] out):
    """Write the probabilities of falling above every boundary (out[0]) and of not doing so (out[1]).

    `z` is (boundaries, probes), and `out` is (2, probes). The rows are exchanged where `is_swapped`, if it is given.
    """
    cdef Lanes lane_z, inside, outside, above
    cdef Py_ssize_t block, m, count
    cdef int n
    with nogil:
        for block in range(count_blocks(z.shape[1])):
            count = count_active_lanes(block * LANES, z.shape[1])
            fill_lanes(inside, 1.0)
            fill_lanes(outside, 0.0)
            for m in range(z.shape[0]):
                load_lanes(lane_z, &z[m, block * LANES], sizeof(double), count)
                apply_boundary(inside, outside, above, lane_z)
            for n in range(count if is_swapped is not None else 0):
                if is_swapped[block * LANES + n]:
                    inside[n], outside[n] = outside[n], inside[n]
            store_lanes(&out[0, block * LANES], sizeof(double), count, inside)
            store_lanes(&out[1, block * LANES], sizeof(double), count, outside)


cdef class ProbitLikelihood(ChoiceLikelihood):
    """P(inside category) = the product over boundaries of Phi(+-z), with each z linear in the free parameters.

    The rows of `discrete_parameters` are the alternative, the signs as binary digits, and the inside category. Each row
    holds the parameter's index among the free ones or -1, and its value if it is fixed. `lapse_index` and `lapse`
    describe the lapse rate in the same way.
    """

    cdef const double[:, :, :, ::1] coefficients  # (boundaries, size, alternatives, probes)
    cdef const Py_ssize_t[:, ::1] discrete_parameters
    cdef const double[:, :, ::1] counts  # (datasets, probes, 2)
    cdef Lanes* signs  # (boundaries,)
    cdef Lanes* lane_coefficients  # (size,): one boundary's coefficients
    cdef Lanes* log_derivatives  # (size,): the derivatives of ln P(inside category)
    cdef double lapse

    def __init__(self, coefficients, discrete_parameters, lapse_index, lapse, counts):
        self.coefficients = coefficients
        self.discrete_parameters = discrete_parameters
        self.lapse = lapse
        self.counts = counts
        super().__init__(self.coefficients.shape[1], self.coefficients.shape[3] > FEW_PROBES, 2, lapse_index)
        self.signs = self.scratch.allocate_lanes(self.coefficients.shape[0])
        self.lane_coefficients = self.scratch.allocate_lanes(self.size)
        self.log_derivatives = self.contrasts + self.size

    cdef inline Py_ssize_t get_discrete_value(self, Lanes* values, int row, int n) noexcept nogil:
        cdef Py_ssize_t free_index = self.discrete_parameters[row, 0]
        return self.discrete_parameters[row, 1] if free_index < 0 else <Py_ssize_t>(values[free_index][n] + 0.5)

    cdef int accumulate_loss(
        self, Lanes* values, const Py_ssize_t* datasets, double* loss, Lanes* gradient, Lanes* information
    ) except -1 nogil:
        cdef Py_ssize_t i = 0
        cdef Py_ssize_t count = 1
        cdef Py_ssize_t probe_count = self.coefficients.shape[3]
        cdef Py_ssize_t boundary_count = self.coefficients.shape[0]
        cdef Py_ssize_t j, m, dataset, sign_bits
        cdef Py_ssize_t[LANES] alternative, inside_offsets, outside_offsets
        cdef Lanes lapse, inverse
        cdef Lanes[2] lane_counts  # outside, and inside
        cdef const double* counts
        cdef int n
        for n in range(LANES):
            alternative[n] = self.get_discrete_value(values, ALTERNATIVE_ROW, n)
            sign_bits = self.get_discrete_value(values, SIGNS_ROW, n)
            for m in range(boundary_count):
                self.signs[m][n] = 2.0 * (sign_bits >> (boundary_count - 1 - m) & 1) - 1.0
            dataset = max(datasets[0 if self.is_lane_per_event else n], 0)
            inside_offsets[n] = dataset * probe_count * 2 + self.get_discrete_value(values, CATEGORY_ROW, n)
            outside_offsets[n] = inside_offsets[n] ^ 1
        fill_lanes(lapse, self.lapse)
        if self.lapse_index >= 0:
            copy_lanes(lapse, values[self.lapse_index])
        while i < probe_count:
            counts = &self.counts[0, i, 0]
            if self.is_lane_per_event:
                count = count_active_lanes(i, probe_count)
                load_zero_padded(lane_counts[1], counts + inside_offsets[0], 2 * sizeof(double), count)
                load_zero_padded(lane_counts[0], counts + outside_offsets[0], 2 * sizeof(double), count)
            else:
                gather_lanes(lane_counts[1], counts, inside_offsets, 1)
                gather_lanes(lane_counts[0], counts, outside_offsets, 1)
            self.compute_probabilities(i, count, values, alternative, self.probabilities[1], self.probabilities[0])
            for n in range(LANES):
                self.probabilities[1][n] = maximum(self.probabilities[1][n], MIN_PROBABILITY)
                self.probabilities[0][n] = maximum(self.probabilities[0][n], MIN_PROBABILITY)
                inverse[n] = 1.0 / self.probabilities[0][n]
            for j in range(self.size):
                multiply_lanes(self.log_derivatives[j], inverse)
            self.score_event(lapse, lane_counts, loss, gradient, information)
            poll_interrupt(&self.elapsed_ns, 150.0 * boundary_count + 3.0 * self.size * self.size)
            i += count
        return 0

    cdef inline void compute_probabilities(
        self, Py_ssize_t i, Py_ssize_t count, Lanes* values, const Py_ssize_t* alternative, Output inside,
        Output outside,
    ) noexcept nogil:
        """Write the probabilities of the inside and the outside category, and set `log_derivatives`."""
        cdef Py_ssize_t j, m
        cdef Lanes z, hazard
        cdef int n
        fill_lanes(inside, 1.0)
        fill_lanes(outside, 0.0)
        for j in range(self.size):
            fill_lanes(self.log_derivatives[j], 0.0)
        for m in range(self.coefficients.shape[0]):
            fill_lanes(z, 0.0)
            for j in range(self.size):
                if self.is_lane_per_event or self.coefficients.shape[2] == 1:
                    load_lanes(
                        self.lane_coefficients[j], &self.coefficients[m, j, alternative[0], i],
                        sizeof(double) * self.is_lane_per_event, count,
                    )
                else:
                    gather_lanes(
                        self.lane_coefficients[j], &self.coefficients[m, j, 0, i], alternative,
                        self.coefficients.shape[3],
                    )
                multiply_lanes(self.lane_coefficients[j], self.signs[m])
                add_product(z, self.lane_coefficients[j], values[j])
            for n in range(LANES):
                z[n] = maximum(minimum(z[n], 34.0), -34.0)  # the tail at 34 is just below MIN_PROBABILITY
            apply_boundary(inside, outside, hazard, z)
            for n in range(LANES):
                hazard[n] = 0.3989422804014327 * compute_exp(-0.5 * z[n] * z[n]) / hazard[n]
            for j in range(self.size):
                add_product(self.log_derivatives[j], hazard, self.lane_coefficients[j])

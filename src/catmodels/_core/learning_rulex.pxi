# RULEX that learns, on continuous dimensions.
#
# A learner's state changes rarely, so the lanes are processed sequentially.

cdef enum:  # indices in the parameter vector; the saliences follow
    EXCEPTION_SENSITIVITY = 0
    RULE_STRENGTH = 1
    CRITERIAL_NOISE = 2
    STORAGE_PROBABILITY = 3
    EXCEPTION_TOLERANCE = 4
    TWO_CUT_PROBABILITY = 5
    GUESS_PROBABILITY = 6
    EDGE_PREFERENCE = 7
    SALIENCES = 8

cdef enum:
    MAX_EXCEPTIONS = 16


cdef struct LearningRULEXState:
    uint64_t rng_stream
    Py_ssize_t dimension  # -1 before the first rule
    double low, high
    Py_ssize_t inside_category  # the category between low and high
    Py_ssize_t exception_count
    uint64_t exception_mask  # a bit for each of the first 64 rows that is an exception
    Py_ssize_t exceptions[16]  # rows of the stimuli


cdef class LearningRULEX(TrialLoop):
    cdef const double[::1] cuts
    cdef const Py_ssize_t[::1] cut_offsets  # (dims + 1,): where each dimension's cuts start
    cdef const double[::1] centralities  # (cuts,): from 0 for an outermost cut to 1 for the middle one
    cdef Lanes* cut_weights  # (cuts,)
    cdef Geometry geometry
    cdef LearningRULEXState states[32]

    def __init__(self, simulation, cuts, cut_offsets, centralities, double r, double p):
        super().__init__(*simulation)
        self.cuts = cuts
        self.cut_offsets = cut_offsets
        self.geometry = Geometry(r, p)
        self.centralities = centralities
        self.cut_weights = self.scratch.allocate_lanes(len(cuts))

    cdef void initialize_state(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef int n
        for j in range(self.cuts.shape[0]):
            for n in range(LANES):
                self.cut_weights[j][n] = compute_exp(-self.parameters[EDGE_PREFERENCE][n] * self.centralities[j])
        for n in range(LANES):
            self.states[n].rng_stream = draw_bits(~self.rng_streams[n], 0)
            self.states[n].dimension = -1
            self.states[n].exception_count = 0
            self.states[n].exception_mask = 0

    cdef inline double compute_probability_b(self, int n) noexcept nogil:
        cdef LearningRULEXState* state = &self.states[n]
        cdef const double* x = &self.stimuli[self.stimulus_rows[n], 0]
        cdef const double* exception
        cdef double precision = 1.0 / maximum(self.parameters[CRITERIAL_NOISE][n], TINY)
        cdef double total = self.parameters[RULE_STRENGTH][n]
        cdef double guess_probability = self.parameters[GUESS_PROBABILITY][n]
        cdef double inside_probability, evidence_b, distance, similarity
        cdef Py_ssize_t j, m
        if state.dimension < 0:
            return 0.5
        inside_probability = (
            compute_normal_cdf((state.high - x[state.dimension]) * precision)
            - compute_normal_cdf((state.low - x[state.dimension]) * precision)
        )
        evidence_b = total * (inside_probability if state.inside_category else 1.0 - inside_probability)
        for j in range(state.exception_count):
            exception = &self.stimuli[state.exceptions[j], 0]
            distance = 0
            for m in range(self.dimension_count):
                distance += compute_component(x[m] - exception[m], self.geometry)
            if self.geometry.p != self.geometry.r:
                distance = pow(distance, self.geometry.p / self.geometry.r)
            similarity = compute_exp(-self.parameters[EXCEPTION_SENSITIVITY][n] * distance)
            total += similarity
            evidence_b += similarity * self.labels[state.exceptions[j]]
        return 0.5 * guess_probability + (1.0 - guess_probability) * minimum(maximum(evidence_b / total, 0.0), 1.0)

    cdef void predict_trial(self, bint is_recorded) noexcept nogil:
        cdef int n
        for n in range(self.active_count if is_recorded else 0):
            self.probabilities[1][n] = self.compute_probability_b(n)
            self.probabilities[0][n] = 1.0 - self.probabilities[1][n]

    cdef void update_state(self) noexcept nogil:
        cdef LearningRULEXState* state
        cdef Py_ssize_t j, label, row
        cdef uint64_t counter = (self.trial + 1) * 8
        cdef double x, excess, switch_probability
        cdef const double* stimuli = &self.stimuli[0, 0]
        cdef const Py_ssize_t* labels = &self.labels[0]
        cdef bint is_stored, is_error, is_rule_kept
        cdef int[LANES] pending_lanes
        cdef int n, pending_count = 0
        # Which lanes need an update is unpredictable, so they are collected without branches.
        for n in range(self.active_count):
            state, row = &self.states[n], self.stimulus_rows[n]
            x = stimuli[row * self.dimension_count + max(state.dimension, 0)]
            label = labels[row]
            is_error = ((state.low < x) & (x < state.high)) != (state.inside_category == label)
            is_stored = (state.exception_mask >> (row & 63)) & (row < 64)
            pending_lanes[pending_count] = n
            pending_count += (label >= 0) & ((state.dimension < 0) | (is_error & (is_stored ^ 1)))
        for n in pending_lanes[:pending_count]:
            state, row = &self.states[n], self.stimulus_rows[n]
            label = labels[row]
            is_stored = False
            if state.dimension >= 0:
                for j in range(state.exception_count):
                    is_stored |= state.exceptions[j] == row
                if is_stored:
                    continue
                excess = state.exception_count - self.parameters[EXCEPTION_TOLERANCE][n]
                switch_probability = compute_logistic(2.0 * excess)
                is_rule_kept = draw_uniform(state.rng_stream, counter) >= switch_probability
                if state.exception_count < MAX_EXCEPTIONS and is_rule_kept:
                    if draw_uniform(state.rng_stream, counter + 1) < self.parameters[STORAGE_PROBABILITY][n]:
                        state.exceptions[state.exception_count] = row
                        state.exception_count += 1
                        state.exception_mask |= <uint64_t>(row < 64) << (row & 63)
                    continue
            self.draw_rule(state, n, label, counter)

    cdef void draw_rule(self, LearningRULEXState* state, int n, Py_ssize_t label, uint64_t counter) noexcept nogil:
        """Draw a dimension by salience and cuts by `cut_weights`, with the polarity that is correct on this trial."""
        cdef double total = 0, remainder, criterion
        cdef Py_ssize_t m, cut_count, first_cut, second_cut
        for m in range(self.dimension_count):
            total += self.get_salience(m, n)
        remainder = draw_uniform(state.rng_stream, counter + 2) * total
        state.exception_count = 0
        state.exception_mask = 0
        for m in range(self.dimension_count):
            if self.get_salience(m, n) > 0 and remainder >= 0:
                state.dimension = m
                remainder -= self.get_salience(m, n)
        first_cut = self.draw_cut(state.dimension, n, -1, draw_uniform(state.rng_stream, counter + 3))
        state.low, state.high = self.cuts[first_cut], INFINITY
        cut_count = self.cut_offsets[state.dimension + 1] - self.cut_offsets[state.dimension]
        if cut_count > 1 and draw_uniform(state.rng_stream, counter + 4) < self.parameters[TWO_CUT_PROBABILITY][n]:
            second_cut = self.draw_cut(state.dimension, n, first_cut, draw_uniform(state.rng_stream, counter + 5))
            criterion = self.cuts[second_cut]
            state.low, state.high = minimum(state.low, criterion), maximum(state.low, criterion)
        state.inside_category = (
            label if state.low < self.stimuli[self.stimulus_rows[n], state.dimension] < state.high else 1 - label
        )

    cdef inline Py_ssize_t draw_cut(
        self, Py_ssize_t dimension, int n, Py_ssize_t excluded_cut, double fraction
    ) noexcept nogil:
        cdef Py_ssize_t j, cut = self.cut_offsets[dimension]
        cdef double total = 0, cumulative = 0
        for j in range(self.cut_offsets[dimension], self.cut_offsets[dimension + 1]):
            total += self.cut_weights[j][n] * (j != excluded_cut)
        for j in range(self.cut_offsets[dimension], self.cut_offsets[dimension + 1] - 1):
            cumulative += self.cut_weights[j][n] * (j != excluded_cut)
            cut += cumulative <= fraction * total
        return cut

    cdef inline double get_salience(self, Py_ssize_t m, int n) noexcept nogil:
        """Return the salience, or 0 for a dimension on which the training items do not vary."""
        return maximum(self.parameters[SALIENCES + m][n], 1e-200) * (self.cut_offsets[m + 1] > self.cut_offsets[m])

    cdef void store_final_state(self) noexcept nogil:
        """Store the rule, the exception count, and the exceptions' rows."""
        cdef LearningRULEXState* state
        cdef Py_ssize_t n, j, run
        for n in range(self.active_count):
            state, run = &self.states[n], self.first_run + n
            self.final_state[0, run] = state.dimension
            if state.dimension >= 0:
                self.final_state[1, run] = state.low
                self.final_state[2, run] = state.high
                self.final_state[3, run] = state.inside_category
                self.final_state[4, run] = state.exception_count
                for j in range(state.exception_count):
                    self.final_state[5 + j, run] = state.exceptions[j]

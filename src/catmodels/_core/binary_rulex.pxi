# RULEX for binary features, where a stimulus is the bits of one integer.
#
# Its steps branch too much to vectorize, so the lanes are processed sequentially.

cdef enum:  # indices in the parameter vector
    STORAGE = 0
    CRITERION = 1
    CRITERION_SPREAD = 2
    PAIR_CRITERION = 3
    LAX_CRITERION = 4
    LAX_WINDOW = 5
    WINDOW = 6
    PAIR_WINDOW = 7
    BRANCHING = 8
    CAPACITY = 9
    LAPSE = 10

cdef enum:  # the kind of the current rule
    NO_RULE = 0
    PERFECT_RULE = 1
    IMPERFECT_RULE = 2
    PAIR_RULE = 3

cdef enum:
    DRAWS_PER_TRIAL = 128  # random numbers reserved for each trial, so that a change of parameters does not shift them
    FINAL_HEADER_SIZE = 8  # the values of `final_state` that precede the exceptions


cdef struct StoredException:
    uint64_t dimension_mask
    uint64_t values
    Py_ssize_t category


cdef struct BinaryRULEXState:
    uint64_t rng_stream
    int kind, first_dimension, second_dimension, trial_count, tested_count, exception_count
    bint is_rule_final, has_pairs_first
    int counts[4][2]  # by the values on the rule's dimensions, and category
    double rule_probabilities[4]  # the rule's P(A) for those values
    double criterion
    double probability_a  # P(A) on this trial
    int* rule_queue  # the rules in the order of the stages, encoded as `pairs`
    StoredException* exceptions


cdef class BinaryRULEX(TrialLoop):
    cdef const uint64_t[::1] patterns
    cdef BinaryRULEXState states[32]
    cdef int pair_count
    cdef int* pairs  # each as first * 64 + second

    def __init__(self, simulation, patterns, Py_ssize_t trial_count):
        super().__init__(*simulation)
        self.patterns = patterns
        self.pair_count = self.dimension_count * (self.dimension_count - 1) // 2
        cdef Py_ssize_t queue_length = 2 * self.dimension_count + self.pair_count
        cdef Py_ssize_t n, first, second
        cdef int* queues = <int*>self.scratch.allocate_lanes(queue_length)
        # A trial stores at most one exception, which has the size of 3 doubles.
        cdef StoredException* exceptions = <StoredException*>self.scratch.allocate_lanes(3 * trial_count)
        for n in range(LANES):
            self.states[n].rule_queue = queues + n * queue_length
            self.states[n].exceptions = exceptions + n * trial_count
        self.pairs = <int*>self.scratch.allocate_indices(self.pair_count)
        n = 0
        for first in range(self.dimension_count):
            for second in range(first + 1, self.dimension_count):
                self.pairs[n] = first * 64 + second
                n += 1

    cdef void initialize_state(self) noexcept nogil:
        cdef BinaryRULEXState* state
        cdef int n, m, dimension_count = self.dimension_count
        for n in range(self.active_count):
            state = &self.states[n]
            state.rng_stream = draw_bits(~self.rng_streams[n], 0)
            state.tested_count = state.exception_count = state.is_rule_final = 0
            reset_rule(state)
            state.criterion = self.parameters[CRITERION][n] + self.parameters[CRITERION_SPREAD][n] * (
                2 * draw_uniform(state.rng_stream, 1) - 1
            )
            state.has_pairs_first = draw_uniform(state.rng_stream, 2) >= self.parameters[BRANCHING][n]
            for m in range(dimension_count):
                state.rule_queue[m] = m * 64 + m
                state.rule_queue[dimension_count + state.has_pairs_first * self.pair_count + m] = m * 64 + m
            memcpy(
                state.rule_queue + (dimension_count if state.has_pairs_first else 2 * dimension_count), self.pairs,
                self.pair_count * sizeof(int),
            )

    cdef void predict_trial(self, bint is_recorded) noexcept nogil:
        cdef BinaryRULEXState* state
        cdef uint64_t pattern
        cdef int n, j, match_count, category_b_count, is_match
        cdef double p, lapse
        for n in range(self.active_count):
            state = &self.states[n]
            pattern = self.patterns[self.stimulus_rows[n]]
            state.probability_a = state.rule_probabilities[get_cell_index(state, pattern)]
            if state.exception_count == 0:
                continue
            match_count = category_b_count = 0
            for j in range(state.exception_count):
                is_match = (pattern & state.exceptions[j].dimension_mask) == state.exceptions[j].values
                match_count += is_match
                category_b_count += is_match & state.exceptions[j].category
            p = <double>(match_count - category_b_count) / (match_count + (match_count == 0))
            state.probability_a = p + (match_count == 0) * state.probability_a
        if is_recorded:
            for n in range(self.active_count):
                p = self.states[n].probability_a
                lapse = self.parameters[LAPSE][n]
                self.probabilities[0][n] = lapse + (1 - 2 * lapse) * p
                self.probabilities[1][n] = lapse + (1 - 2 * lapse) * (1 - p)

    cdef void update_state(self) noexcept nogil:
        cdef BinaryRULEXState* state
        cdef Py_ssize_t label
        cdef uint64_t pattern, counter = (self.trial + 1) * DRAWS_PER_TRIAL
        cdef int n
        for n in range(self.active_count):
            state = &self.states[n]
            pattern = self.patterns[self.stimulus_rows[n]]
            label = self.labels[self.stimulus_rows[n]]
            if label < 0:
                continue
            if state.is_rule_final:
                # If the correct response had probability 1, no matching exception disagrees.
                if state.probability_a != 1 - label:
                    self.update_exceptions(state, n, pattern, label, counter)
            elif state.kind == NO_RULE:
                self.select_next_rule(state, counter)
                if state.kind != NO_RULE:
                    count_trial(state, pattern, label)
            else:
                self.evaluate_rule(state, n, count_trial(state, pattern, label))

    cdef inline void select_next_rule(self, BinaryRULEXState* state, uint64_t counter) noexcept nogil:
        """Draw an untested rule of the current stage: perfect rules, then imperfect rules and pairs in either order."""
        cdef int dimension_count = self.dimension_count
        cdef int rule_count = 2 * dimension_count + self.pair_count
        cdef int stage_end, index, candidate
        cdef int second_stage_end = dimension_count + (self.pair_count if state.has_pairs_first else dimension_count)
        if state.tested_count == rule_count:
            state.is_rule_final = True
            return
        if state.tested_count < dimension_count:
            stage_end = dimension_count
        else:
            stage_end = second_stage_end if state.tested_count < second_stage_end else rule_count
        index = state.tested_count + draw_index(state.rng_stream, counter, stage_end - state.tested_count)
        candidate = state.rule_queue[index]
        state.rule_queue[index] = state.rule_queue[state.tested_count]
        state.first_dimension = candidate // 64
        state.second_dimension = candidate % 64
        if state.tested_count < dimension_count:
            state.kind = PERFECT_RULE
        else:
            state.kind = IMPERFECT_RULE if state.first_dimension == state.second_dimension else PAIR_RULE
        state.tested_count += 1

    cdef inline void evaluate_rule(self, BinaryRULEXState* state, int n, int correct_count) noexcept nogil:
        cdef double accuracy = <double>correct_count / state.trial_count
        if state.kind == PERFECT_RULE:
            if correct_count < state.trial_count:
                reset_rule(state)
        elif state.trial_count >= self.parameters[LAX_WINDOW][n] and accuracy < self.parameters[LAX_CRITERION][n]:
            reset_rule(state)
        elif state.trial_count >= self.parameters[PAIR_WINDOW if state.kind == PAIR_RULE else WINDOW][n]:
            state.is_rule_final = (
                accuracy >= (self.parameters[PAIR_CRITERION][n] if state.kind == PAIR_RULE else state.criterion)
            )
            if not state.is_rule_final:
                reset_rule(state)

    cdef inline void update_exceptions(
        self, BinaryRULEXState* state, int n, uint64_t pattern, Py_ssize_t label, uint64_t counter
    ) noexcept nogil:
        """Delete the matching exceptions that contradict `label`. After an error, try to store a new one."""
        cdef double storage = self.parameters[STORAGE][n]
        cdef double storage_probability = 1
        cdef uint64_t dimension_mask = 0, is_included, one = 1
        cdef int j, kept_count = 0
        cdef bint is_mismatch
        for j in range(state.exception_count):
            state.exceptions[kept_count] = state.exceptions[j]
            is_mismatch = (pattern & state.exceptions[j].dimension_mask) != state.exceptions[j].values
            kept_count += is_mismatch | (state.exceptions[j].category == label)
        state.exception_count = kept_count
        if (draw_uniform(state.rng_stream, counter) < state.probability_a) == (label == 0):
            return
        if state.kind != NO_RULE:
            dimension_mask = one << state.first_dimension | one << state.second_dimension
        for j in range(self.dimension_count):
            is_included = (dimension_mask >> j & 1) | (draw_uniform(state.rng_stream, counter + 2 + j) < storage)
            dimension_mask |= is_included << j
            storage_probability *= 1 + is_included * (storage - 1)
        for j in range(kept_count if self.parameters[CAPACITY][n] < 1 else 0):
            storage_probability *= self.parameters[CAPACITY][n]
        state.exceptions[kept_count] = StoredException(dimension_mask, pattern & dimension_mask, label)
        state.exception_count += (
            (dimension_mask != 0) & (draw_uniform(state.rng_stream, counter + 1) < storage_probability)
        )

    cdef void store_final_state(self) noexcept nogil:
        """Store the rule's kind, dimensions and probabilities, the exception count, and the exceptions that fit."""
        cdef BinaryRULEXState* state
        cdef Py_ssize_t n, j, offset, run
        for n in range(self.active_count):
            state, run = &self.states[n], self.first_run + n
            self.final_state[0, run] = state.kind
            self.final_state[1, run] = state.first_dimension
            self.final_state[2, run] = state.second_dimension
            for j in range(4):
                self.final_state[3 + j, run] = state.rule_probabilities[j]
            self.final_state[7, run] = state.exception_count
            for j in range(min(state.exception_count, (self.final_state.shape[0] - FINAL_HEADER_SIZE) // 3)):
                offset = FINAL_HEADER_SIZE + 3 * j
                self.final_state[offset, run] = state.exceptions[j].dimension_mask
                self.final_state[offset + 1, run] = state.exceptions[j].values
                self.final_state[offset + 2, run] = state.exceptions[j].category


cdef inline int get_cell_index(BinaryRULEXState* state, uint64_t pattern) noexcept nogil:
    """Return the index in `counts`. A one-dimension rule has its dimension twice, and so uses cells 0 and 3."""
    return 2 * (pattern >> state.first_dimension & 1) + (pattern >> state.second_dimension & 1)


cdef inline void reset_rule(BinaryRULEXState* state) noexcept nogil:
    cdef int cell
    state.kind = state.trial_count = state.first_dimension = state.second_dimension = 0
    for cell in range(4):
        state.counts[cell][0] = state.counts[cell][1] = 0
        state.rule_probabilities[cell] = 0.5


cdef inline int count_trial(BinaryRULEXState* state, uint64_t pattern, Py_ssize_t label) noexcept nogil:
    """Count a trial, and return how many of the rule's trials it now classifies correctly."""
    cdef int cell = get_cell_index(state, pattern)
    cdef int total_margin = 0
    cdef int count_difference
    state.trial_count += 1
    state.counts[cell][label] += 1
    count_difference = state.counts[cell][0] - state.counts[cell][1]
    state.rule_probabilities[cell] = 0.5 * (1 + (count_difference > 0) - (count_difference < 0))
    if state.kind != PAIR_RULE:
        # One value's evidence for a category is the other value's evidence against it.
        state.counts[3 - cell][1 - label] += 1
        state.rule_probabilities[3 - cell] = 1 - state.rule_probabilities[cell]
        return (state.trial_count + abs(count_difference)) // 2
    for cell in range(4):
        total_margin += abs(state.counts[cell][0] - state.counts[cell][1])
    return (state.trial_count + total_margin) // 2

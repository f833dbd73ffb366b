# The trial loop that every compiled learner shares.
#
# A run is one learner with one parameter vector, and a lane is one run.

cdef enum:  # how a segment of trials is ordered
    LISTED = 0
    SHUFFLED = 1
    BY_LEARNER = 2

cdef enum:  # the columns of `segments`
    SEGMENT_KIND = 0
    SEGMENT_FIRST = 1  # an index in `entry_rows`, or for BY_LEARNER a column of `orders`
    SEGMENT_LENGTH = 2
    SEGMENT_HAS_FEEDBACK = 3
    SEGMENT_EVENT = 4  # the first event that it records, or -1


cdef class TrialLoop:
    """The simulation of one thread. `schedule` is a Schedule.

    A model overrides `initialize_state`, `predict_trial`, `update_state` and `store_final_state`.
    """

    cdef const double[:, ::1] stimuli  # (stimuli, dims)
    cdef const Py_ssize_t[::1] labels  # -1 for no feedback
    cdef const Py_ssize_t[:, ::1] segments
    cdef const Py_ssize_t[::1] entry_rows
    cdef const Py_ssize_t[::1] event_offsets  # (entries,): the event within a shuffled segment
    cdef const double[::1] event_weights  # (entries,): the entry's weight in that event's mean
    cdef const Py_ssize_t[:, ::1] orders  # (learners, trials)
    cdef const double[:, ::1] parameter_vectors  # (batch, parameters)
    cdef double[:, :, ::1] out  # (events, categories, runs); a shuffled segment adds to it
    cdef double[:, :, ::1] trace  # (trials or 0, traced values, runs)
    cdef double[:, ::1] final_state  # (final values or 0, runs)
    cdef uint64_t seed
    cdef Py_ssize_t first_learner, learner_count, dimension_count, category_count
    cdef Py_ssize_t runs_per_block  # LANES, or 1 if the lanes divide one run's work
    cdef Py_ssize_t first_run, active_count, trial  # the current block's first run, its active lanes, and the trial
    cdef Py_ssize_t stimulus_rows[32]  # each lane's row of `stimuli`
    cdef Py_ssize_t entries[32]  # each lane's index in `entry_rows`, in a shuffled segment
    cdef Py_ssize_t learners[32]
    cdef uint64_t rng_streams[32]
    cdef int* permutation  # (longest shuffled segment, LANES)
    cdef Lanes* parameters
    cdef Lanes* probabilities  # (categories,)
    cdef double* divergence_flags  # NaN or infinite once a learner has diverged
    cdef double elapsed_ns, trial_ns
    cdef Scratch scratch

    def __init__(self, schedule, seed, first_learner, learner_count, parameter_vectors, out, trace, final_state):
        self.stimuli = schedule.stimuli
        self.labels = schedule.labels
        self.segments = schedule.segments
        self.entry_rows = schedule.rows
        self.event_offsets = schedule.event_offsets
        self.event_weights = schedule.event_weights
        self.orders = schedule.orders
        self.seed = seed
        self.first_learner = first_learner
        self.learner_count = learner_count
        self.parameter_vectors = parameter_vectors
        self.out = out
        self.trace = trace
        self.final_state = final_state
        self.dimension_count = self.stimuli.shape[1]
        self.category_count = self.out.shape[1]
        self.runs_per_block = LANES
        cdef Py_ssize_t segment, max_length = 0
        for segment in range(self.segments.shape[0]):
            if self.segments[segment, SEGMENT_KIND] == SHUFFLED:
                max_length = max(self.segments[segment, SEGMENT_LENGTH], max_length)
        self.scratch = Scratch()
        self.permutation = <int*>self.scratch.allocate_lanes(max_length // 2 + 1)
        self.parameters = self.scratch.allocate_lanes(self.parameter_vectors.shape[1])
        self.probabilities = self.scratch.allocate_lanes(self.category_count)
        self.divergence_flags = self.scratch.allocate_doubles(LANES)

    cdef void initialize_state(self) noexcept nogil:
        pass

    cdef void predict_trial(self, bint is_recorded) noexcept nogil:
        """Process the stimuli of `stimulus_rows` and, if `is_recorded`, set `probabilities`."""

    cdef void update_state(self) noexcept nogil:
        """Learn from the trial. A lane whose stimulus has the label -1 must keep its state."""

    cdef void store_final_state(self) noexcept nogil:
        pass

    cdef inline void store_output(self, double* out, const double* values) noexcept nogil:
        store_lanes(out, sizeof(double), self.active_count, values)

    def run(self, Py_ssize_t first, Py_ssize_t last, double trial_ns):
        """Simulate the runs [first, last), numbered vector * learner_count + learner.

        `trial_ns` is the estimated time of one trial of one run.
        """
        cdef Py_ssize_t segment
        self.trial_ns = trial_ns * self.runs_per_block
        with nogil:
            self.first_run = first
            while self.first_run < last:
                self.active_count = min(self.runs_per_block, last - self.first_run)
                self.load_runs()
                self.initialize_state()
                for segment in range(self.segments.shape[0]):
                    self.run_segment(&self.segments[segment, 0])
                if self.final_state.shape[0]:
                    self.store_final_state()
                self.mark_diverged_outputs()
                self.first_run += self.active_count

    cdef void load_runs(self) noexcept nogil:
        cdef Py_ssize_t n, j, run
        for n in range(LANES):
            run = self.first_run + (n if n < self.active_count else 0)
            self.learners[n] = self.first_learner + run % self.learner_count
            self.rng_streams[n] = draw_bits(draw_bits(self.seed, 1), self.learners[n] + 1)
            for j in range(self.parameter_vectors.shape[1]):
                self.parameters[j][n] = self.parameter_vectors[run // self.learner_count, j]
        fill_lanes(self.divergence_flags, 0.0)
        self.trial = 0

    cdef int run_segment(self, const Py_ssize_t* segment) except -1 nogil:
        cdef Py_ssize_t kind = segment[SEGMENT_KIND]
        cdef Py_ssize_t first = segment[SEGMENT_FIRST]
        cdef Py_ssize_t length = segment[SEGMENT_LENGTH]
        cdef Py_ssize_t t, k, n, entry, event = segment[SEGMENT_EVENT]
        for t in range(length if kind == SHUFFLED else 0):
            for n in range(LANES):
                self.permutation[t * LANES + n] = <int>(first + t)
        for t in range(length):
            if kind == SHUFFLED:
                self.draw_next_trial(t, length)
            elif kind == BY_LEARNER:
                for n in range(self.active_count):
                    self.stimulus_rows[n] = self.orders[self.learners[n], first + t]
            else:
                for n in range(LANES):
                    self.stimulus_rows[n] = self.entry_rows[first + t]
            for n in range(self.active_count, LANES):
                self.stimulus_rows[n] = self.stimulus_rows[0]
            self.predict_trial(event >= 0)
            if event >= 0 and kind == SHUFFLED:
                for n in range(self.active_count):
                    entry = self.entries[n]
                    for k in range(self.category_count):
                        self.out[event + self.event_offsets[entry], k, self.first_run + n] += (
                            self.event_weights[entry] * self.probabilities[k][n]
                        )
            elif event >= 0:
                for k in range(self.category_count):
                    self.store_output(&self.out[event + t, k, self.first_run], self.probabilities[k])
            if segment[SEGMENT_HAS_FEEDBACK]:
                self.update_state()
            self.trial += 1
            poll_interrupt(&self.elapsed_ns, self.trial_ns)

    cdef inline void draw_next_trial(self, Py_ssize_t t, Py_ssize_t length) noexcept nogil:
        """Do step t of a Fisher-Yates shuffle in each lane."""
        cdef int* permutation = self.permutation + t * LANES
        cdef const Py_ssize_t* rows = &self.entry_rows[0]
        cdef Py_ssize_t n, index, entry, trial = self.trial
        for n in range(self.active_count):
            index = draw_index(self.rng_streams[n], trial, length - t) * LANES + n
            entry = permutation[index]
            permutation[index] = permutation[n]
            self.entries[n] = entry
            self.stimulus_rows[n] = rows[entry]

    cdef void mark_diverged_outputs(self) noexcept nogil:
        cdef Py_ssize_t n, event, k
        for n in range(self.active_count):
            if not self.divergence_flags[n] < INFINITY:
                for event in range(self.out.shape[0]):
                    for k in range(self.category_count):
                        self.out[event, k, self.first_run + n] = NAN
                if self.final_state.shape[0]:
                    self.final_state[0, self.first_run + n] = NAN

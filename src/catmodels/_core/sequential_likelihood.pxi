# The likelihood of an exemplar model that predicts each trial from the feedback on earlier trials:
#
#     S_k(t) = sum over s < t with feedback k of m(t - s) similarity(x_t, x_s).
#
# Here m is the memory strength at a lag. The lanes hold consecutive trials. Presentations of one item merge into one
# trace, so the cost is O(trials * distinct items). Power decay does not allow the merge, and costs O(trials^2).

cdef enum:
    MAX_TABLE_SIZE = 131072  # doubles

cdef enum SummationMethod:
    # Any parameters. Sums are relative to the strongest trace, so they cannot underflow.
    LOG_DOMAIN
    # Repeated items: each pair's similarity and derivative terms are computed once, and weighted on each trial.
    TABULATED
    # City-block and exponential without decay: e^-|x - y| = min(e^2x, e^2y) e^-x e^-y, so a pair needs no exp.
    PRODUCT_FORM


cdef class SequentialLikelihood(SimilarityLikelihood):
    """A dataset is one row of `orders`, and its events are the trials from `first_trial` on.

    Trials after `last_time` all have that trial's lags. `offsets` gives each category's capacity in traces.
    """

    cdef const double[:, ::1] items  # (items, dims), centered
    cdef const Py_ssize_t[::1] labels  # (items,): -1 for no feedback
    cdef const Py_ssize_t[:, ::1] orders  # (1 or datasets, trials)
    cdef const Py_ssize_t[::1] offsets  # (categories + 1,)
    cdef const double[::1] ranges  # (dims,)
    cdef Py_ssize_t first_trial, last_time
    cdef bint is_power_decay
    cdef SummationMethod method
    cdef const Py_ssize_t* order
    cdef Py_ssize_t stored_count  # trials that are in memory
    cdef Trace* traces
    cdef Py_ssize_t* trace_ends  # (categories,): the end of each category's traces
    cdef Py_ssize_t* trace_indices  # (items,): an index in `traces`, or -1
    cdef Lanes* lane_probes  # (2 dims + 1,): the probes, and their factors in the product form
    cdef Lanes* lane_items  # (dims, blocks of items)
    cdef double* factors  # (items, dims + 1): e^2x on each dimension, and then the product of all e^-x
    # The tabulated method, over all pairs of a probe and an exemplar among the items.
    cdef Py_ssize_t chunk_count, pair_block_count
    cdef Py_ssize_t* members  # (categories, items + 1): each category's items, terminated by -1
    cdef Lanes* pair_components  # (dims, pair blocks): |difference|^r
    cdef double* table  # (chunks, pairs in whole blocks, CHUNK): each pair's similarity and then its attention terms
    cdef double* item_strengths  # (2, items): the sum of m, and the same sum weighted by lag - 1
    cdef double* trial_terms  # (categories, chunks + 1, LANES, CHUNK): the last chunk starts with the decay term

    def __init__(
        self, items, labels, orders, offsets, ranges, first_trial, last_time, is_power_decay, settings, counts
    ):
        self.items = items
        self.labels = labels
        self.orders = orders
        self.offsets = offsets
        self.ranges = ranges
        self.first_trial = first_trial
        self.last_time = last_time
        self.is_power_decay = is_power_decay
        cdef Py_ssize_t item_count = self.items.shape[0]
        cdef Py_ssize_t dimension_count = self.items.shape[1]
        cdef Py_ssize_t j, m
        cdef Py_ssize_t block_count = count_blocks(item_count)
        super().__init__(settings, counts, self.orders.shape[1] - first_trial, dimension_count, True)
        cdef Scratch scratch = self.scratch
        self.traces = (
            <Trace*>scratch.allocate_doubles(self.offsets[self.memory_count] * sizeof(Trace) // sizeof(double))
        )
        self.trace_ends = scratch.allocate_indices(self.memory_count)
        self.trace_indices = scratch.allocate_indices(item_count)
        self.lane_probes = scratch.allocate_lanes(2 * dimension_count + 1)
        for j in range(TILE):
            self.lane_points[j] = self.lane_probes
        if self.geometry.r == 1 and self.geometry.p == 1:
            self.lane_items = scratch.allocate_lanes(dimension_count * block_count)
            self.factors = scratch.allocate_doubles((dimension_count + 1) * item_count)
            for j in range(item_count):
                for m in range(dimension_count):
                    self.lane_items[m * block_count + j // LANES][j % LANES] = self.items[j, m]
        self.chunk_count = (dimension_count + CHUNK) // CHUNK
        self.pair_block_count = count_blocks(item_count * item_count)
        cdef Py_ssize_t table_size = self.chunk_count * self.pair_block_count * LANES * CHUNK
        if self.orders.shape[1] >= 2 * item_count and table_size <= MAX_TABLE_SIZE:
            self.allocate_table()

    cdef int allocate_table(self) except -1:
        cdef Py_ssize_t item_count = self.items.shape[0]
        cdef Py_ssize_t dimension_count = self.dimension_count
        cdef Py_ssize_t i, j, k, m
        cdef Scratch scratch = self.scratch
        cdef Py_ssize_t* members
        cdef double* components
        self.members = scratch.allocate_indices(self.memory_count * (item_count + 1))
        self.item_strengths = scratch.allocate_doubles(2 * item_count)
        self.table = scratch.allocate_doubles(self.chunk_count * self.pair_block_count * LANES * CHUNK)
        self.trial_terms = scratch.allocate_doubles(self.memory_count * (self.chunk_count + 1) * LANES * CHUNK)
        self.pair_components = scratch.allocate_lanes(dimension_count * self.pair_block_count)
        for k in range(self.memory_count):
            members = self.members + k * (item_count + 1)
            for j in range(item_count):
                members[0] = j
                members += self.labels[j] == k
            members[0] = -1
        for m in range(dimension_count):
            components = <double*>(self.pair_components + m * self.pair_block_count)
            for i in range(item_count):
                for j in range(item_count):
                    components[i * item_count + j] = (
                        compute_component(self.items[i, m] - self.items[j, m], self.geometry)
                    )
        return 0

    cdef int start_evaluation(self, const Py_ssize_t* datasets) except -1 nogil:
        cdef Py_ssize_t j
        self.order = &self.orders[min(datasets[0], self.orders.shape[0] - 1), 0]
        self.stored_count = 0
        self.method = self.select_method()
        self.is_shifted = self.method == LOG_DOMAIN
        if self.method == TABULATED:
            self.fill_table()
            memset(self.item_strengths, 0, 2 * self.items.shape[0] * sizeof(double))
            return 0
        if self.method == PRODUCT_FORM:
            self.fill_factors()
        for j in range(self.memory_count):
            self.trace_ends[j] = self.offsets[j]
        for j in range(self.items.shape[0]):
            self.trace_indices[j] = -1
        return 0

    cdef SummationMethod select_method(self) noexcept nogil:
        """Return the fastest method whose intermediate values stay in range for these parameters."""
        cdef double exponent = 0, decay = self.parameters[MEMORY_DECAY][0]
        cdef Py_ssize_t j, trial_count = self.orders.shape[1]
        if self.has_decay and (self.is_power_decay or self.last_time < trial_count):
            return LOG_DOMAIN
        for j in range(self.memory_count):
            if self.sensitivities[j][0] != self.sensitivities[0][0]:
                return LOG_DOMAIN
        for j in range(self.dimension_count):
            exponent += self.parameters[ATTENTION + j][0] * compute_component(self.ranges[j], self.geometry)
        exponent = self.sensitivities[0][0] * pow(exponent, self.geometry.p / self.geometry.r)
        if self.table != NULL and (exponent + decay * trial_count < 600 or self.parameters[BACKGROUND][0] > 1e-200):
            return TABULATED
        return PRODUCT_FORM if self.factors != NULL and exponent < 450 and not self.has_decay else LOG_DOMAIN

    cdef int sum_similarities(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t dataset) except -1 nogil:
        cdef Py_ssize_t[LANES] probes
        cdef Lanes times
        cdef Py_ssize_t trial = self.first_trial + first
        cdef Py_ssize_t dimension_count = self.dimension_count
        cdef Py_ssize_t j, k, m, end
        cdef int n
        if self.method == TABULATED:
            return self.sum_from_table(trial, count)
        while self.stored_count < trial:
            self.store_trial(self.stored_count)
            self.stored_count += 1
        for n in range(LANES):
            j = trial + (n if n < count else 0)
            probes[n] = self.order[j]
            times[n] = min(j, self.last_time)
        for m in range(dimension_count):
            gather_lanes(self.lane_probes[m], &self.items[0, m], probes, dimension_count)
        for m in range(dimension_count + 1 if self.method == PRODUCT_FORM else 0):
            gather_lanes(self.lane_probes[dimension_count + m], self.factors + m, probes, dimension_count + 1)
        for k in range(self.memory_count):
            # The block's own trials are appended to the stored traces, and count only in the lanes of later trials.
            end = self.trace_ends[k]
            for j in range(trial, trial + count - 1):
                if self.labels[self.order[j]] == k:
                    self.traces[end] = Trace(self.order[j], j, 1, 0)
                    end += 1
            if self.method == PRODUCT_FORM:
                self.sum_products(k, end, times)
            else:
                self.sum_traces(k, end, times)
        return 0

    cdef inline void store_trial(self, Py_ssize_t trial) noexcept nogil:
        cdef Py_ssize_t item = self.order[trial], k = self.labels[item]
        cdef Trace* trace
        cdef double interval, retention
        if k < 0:
            return
        if self.trace_indices[item] < 0 or (self.is_power_decay and self.has_decay):
            self.trace_indices[item] = self.trace_ends[k]
            self.traces[self.trace_ends[k]] = Trace(item, trial, 1, 0)
            self.trace_ends[k] += 1
            return
        trace = self.traces + self.trace_indices[item]
        interval = trial - trace.time
        retention = compute_exp(-self.parameters[MEMORY_DECAY][0] * interval) if self.has_decay else 1.0
        trace.lag_sum = retention * (trace.lag_sum + trace.strength * interval)
        trace.strength = retention * trace.strength + 1
        trace.time = trial

    cdef int sum_traces(self, Py_ssize_t k, Py_ssize_t end, const double* times) except -1 nogil:
        cdef Lanes* terms = self.clear_terms(k)
        cdef Lanes nearest, ones
        cdef Trace* trace
        cdef Py_ssize_t j, count, first = self.offsets[k]
        cdef int n
        fill_lanes(nearest, HUGE)
        fill_lanes(ones, 1.0)
        while first < end:
            count = min(TILE, end - first)
            for j in range(count):
                trace = self.traces + first + j
                self.shared_points[j] = &self.items[trace.item, 0]
                self.compute_exponent(j, trace, self.sensitivities[k], times)
                if first + j >= self.trace_ends[k]:
                    mask_earlier_trials(self.distances[j], times, trace.time, HUGE)
                    mask_earlier_trials(self.strengths[j], times, trace.time, 0.0)
            self.add_tile(terms, count, ones, nearest, first == self.offsets[k])
            first += TILE
            poll_interrupt(&self.elapsed_ns, count * (50.0 + 8 * self.dimension_count))
        negate_lanes(self.shifts[k], nearest)
        return 0

    cdef inline void compute_exponent(
        self, Py_ssize_t j, const Trace* trace, const double* sensitivity, const double* times
    ) noexcept nogil:
        """Set entry j of the tile, with sensitivity * d^p - ln m(lag) as its distance."""
        cdef Lanes total, lags
        cdef double decay = self.parameters[MEMORY_DECAY][0]
        cdef double time = trace.time
        cdef double mean_lag
        cdef int n
        sum_components(
            total, self.lane_probes, self.parameters + ATTENTION, self.shared_points[j], self.dimension_count,
            self.geometry,
        )
        self.set_distance(j, total)
        fill_lanes(self.strengths[j], trace.strength)
        for n in range(LANES):
            self.distances[j][n] = minimum(sensitivity[n] * self.distances[j][n], 1e290)
        if not self.has_decay:
            return
        if self.is_power_decay:
            for n in range(LANES):
                lags[n] = compute_log(maximum(times[n] - time, 1.0))
        else:
            for n in range(LANES):
                lags[n] = times[n] - time - 1.0
        mean_lag = trace.lag_sum / trace.strength
        for n in range(LANES):
            self.distances[j][n] += decay * lags[n]
        for n in range(LANES):
            self.lags[j][n] = lags[n] + mean_lag

    cdef void fill_factors(self) noexcept nogil:
        cdef Py_ssize_t dimension_count = self.dimension_count
        cdef Py_ssize_t block_count = count_blocks(self.items.shape[0])
        cdef Py_ssize_t block, m, count
        cdef Py_ssize_t stride = (dimension_count + 1) * sizeof(double)
        cdef Lanes total, scaled
        cdef double* first
        cdef double scale
        cdef int n
        for block in range(block_count):
            first = self.factors + block * LANES * (dimension_count + 1)
            count = count_active_lanes(block * LANES, self.items.shape[0])
            fill_lanes(total, 0.0)
            for m in range(dimension_count):
                scale = LOG2_E * self.sensitivities[0][0] * self.parameters[ATTENTION + m][0]
                for n in range(LANES):
                    scaled[n] = scale * self.lane_items[m * block_count + block][n]
                    total[n] -= scaled[n]
                for n in range(LANES):
                    scaled[n] = compute_exp2(2.0 * scaled[n])
                store_lanes(first + m, stride, count, scaled)
            for n in range(LANES):
                total[n] = compute_exp2(total[n])
            store_lanes(first + dimension_count, stride, count, total)

    cdef int sum_products(self, Py_ssize_t k, Py_ssize_t end, const double* times) except -1 nogil:
        cdef Lanes* sums = self.clear_terms(k) + SUM
        cdef Py_ssize_t dimension_count = self.dimension_count
        cdef Py_ssize_t first = self.offsets[k]
        cdef Py_ssize_t stored_end = self.trace_ends[k]
        cdef Py_ssize_t j
        cdef Py_ssize_t term_count = dimension_count * self.needs_derivatives
        cdef const double* items = &self.items[0, 0]
        cdef Lanes* probes = self.lane_probes
        add_products(
            sums, probes, self.traces + first, stored_end - first, self.factors, items, dimension_count, term_count,
            NULL,
        )
        add_products(
            sums, probes, self.traces + stored_end, end - stored_end, self.factors, items, dimension_count, term_count,
            times,
        )
        for j in range(1 + term_count):
            multiply_lanes(sums[j], self.lane_probes[2 * dimension_count])
        return poll_interrupt(&self.elapsed_ns, (end - first) * (5.0 + 4 * dimension_count))

    cdef void fill_table(self) noexcept nogil:
        cdef Py_ssize_t block, m, block_count = self.pair_block_count
        cdef Lanes* components = self.pair_components
        cdef Lanes total, term
        cdef double* entries
        cdef int n
        for block in range(block_count):
            fill_lanes(total, 0.0)
            for m in range(self.dimension_count):
                add_product(total, self.parameters[ATTENTION + m], components[m * block_count + block])
            self.set_distance(0, total)
            for n in range(LANES):
                total[n] = compute_exp(-self.sensitivities[0][n] * self.distances[0][n])
            store_lanes(self.table + block * LANES * CHUNK, CHUNK * sizeof(double), LANES, total)
            if self.geometry.p != self.geometry.r:
                multiply_lanes(total, self.distance_derivatives[0])
            for m in range(1, 1 + self.dimension_count * self.needs_derivatives):
                copy_lanes(term, total)
                multiply_lanes(term, components[(m - 1) * block_count + block])
                entries = self.table + (m // CHUNK * block_count + block) * LANES * CHUNK
                store_lanes(entries + m % CHUNK, CHUNK * sizeof(double), LANES, term)

    cdef int sum_from_table(self, Py_ssize_t first_trial, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t item_count = self.items.shape[0]
        cdef Py_ssize_t term_count = 1 + self.dimension_count * self.needs_derivatives
        cdef Py_ssize_t trial, j, k
        cdef Py_ssize_t stride = (self.chunk_count + 1) * LANES * CHUNK
        cdef double retention = compute_exp(-self.parameters[MEMORY_DECAY][0])
        cdef double* strengths = self.item_strengths
        cdef double* lag_sums = self.item_strengths + item_count
        cdef const double* source
        cdef Lanes* terms
        for trial in range(self.stored_count, first_trial + count):
            if trial >= first_trial:
                self.sum_trial(self.order[trial], trial - first_trial, term_count)
            for j in range(item_count if self.has_decay else 0):
                lag_sums[j] = retention * (lag_sums[j] + strengths[j])
                strengths[j] *= retention
            strengths[self.order[trial]] += 1.0
        self.stored_count = first_trial + count
        for k in range(self.memory_count):
            terms = self.terms + k * self.parameter_count
            source = self.trial_terms + k * stride
            for j in range(term_count):
                load_lanes(
                    terms[SUM + j], source + j // CHUNK * LANES * CHUNK + j % CHUNK, CHUNK * sizeof(double), count
                )
            if self.has_decay:
                load_lanes(
                    terms[MEMORY_DECAY], source + self.chunk_count * LANES * CHUNK, CHUNK * sizeof(double), count
                )
        return poll_interrupt(&self.elapsed_ns, 20.0 * item_count * self.chunk_count)

    cdef inline void sum_trial(self, Py_ssize_t item, Py_ssize_t lane, Py_ssize_t term_count) noexcept nogil:
        cdef Py_ssize_t item_count = self.items.shape[0]
        cdef Py_ssize_t chunk_stride = self.pair_block_count * LANES * CHUNK
        cdef Py_ssize_t k, chunk
        cdef const double* rows = self.table + item * item_count * CHUNK
        cdef const Py_ssize_t* members
        cdef double* sums
        for k in range(self.memory_count):
            members = self.members + k * (item_count + 1)
            sums = self.trial_terms + (k * (self.chunk_count + 1) * LANES + lane) * CHUNK
            for chunk in range((term_count + CHUNK - 1) // CHUNK):
                sum_weighted_rows(
                    sums + chunk * LANES * CHUNK, rows + chunk * chunk_stride, self.item_strengths, members
                )
            if self.has_decay:
                sum_weighted_rows(
                    sums + self.chunk_count * LANES * CHUNK, rows, self.item_strengths + item_count, members
                )

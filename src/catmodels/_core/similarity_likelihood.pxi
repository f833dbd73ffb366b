# The base class of the similarity models' likelihoods. It converts summed similarities to response probabilities,
#
#     P(k) proportional to bias_k (S_k + background)^gamma,
#
# with analytic derivatives. A subclass defines the memory, that is, how S_k follows from the training.

cdef enum:  # indices in the parameter vector; the biases follow the attention weights
    SENSITIVITY = 0
    GAMMA = 1
    BACKGROUND = 2
    MEMORY_DECAY = 3
    LAPSE_RATE = 4
    ATTENTION = 5
    SUM = 4  # in `terms`, where the lapse rate has no entry


cdef class SimilarityLikelihood(ChoiceLikelihood):
    """`parameter_vector` holds every parameter, and `free_indices` the index in it of each free one.

    With `has_criterion` the last category has no exemplars, and its bias is the criterion of recognition.
    """

    cdef const double[::1] parameter_vector
    cdef const Py_ssize_t[::1] free_indices
    cdef const double[:, :, ::1] counts  # (datasets, events, categories)
    cdef Geometry geometry
    cdef Py_ssize_t event_count, dimension_count, parameter_count
    cdef Py_ssize_t memory_count  # categories that have exemplars
    cdef bint has_criterion, has_background, has_decay
    cdef bint is_sensitivity_free, is_decay_free, is_bias_free
    cdef bint needs_derivatives
    cdef bint is_shifted  # whether the sums are relative to `shifts`
    cdef Lanes* lane_counts  # (events, categories), or (categories,) with `is_lane_per_event`
    cdef Lanes* parameters
    cdef Lanes* sensitivities  # (categories,)
    cdef Lanes* log_bias  # (categories,)
    cdef Lanes* logits  # (categories,)
    cdef Lanes* shifts  # (categories,): ln S_k - ln terms[k, SUM]
    # (categories, parameters). `sum_similarities` sets the sum at SUM, and the sums weighted by the derivatives of the
    # exponent at MEMORY_DECAY and ATTENTION. `compute_logit` replaces them by the derivatives of the logit.
    cdef Lanes* terms
    # One tile of exemplars, as `add_tile` takes it.
    cdef Lanes* distances  # (TILE,): d^p
    cdef Lanes* distance_derivatives  # (TILE,): of d^p with respect to d^r
    cdef Lanes* strengths  # (TILE,)
    cdef Lanes* lags  # (TILE,): the derivative of the exponent with respect to the decay
    cdef Lanes* lane_points[TILE]  # of each pair, the point that differs by lane
    cdef const double* shared_points[TILE]  # and the point that all lanes share
    cdef double* components  # (TILE, dims) if both points are shared, and otherwise NULL

    def __init__(
        self, tuple settings, counts, Py_ssize_t event_count, Py_ssize_t dimension_count, bint is_lane_per_event
    ):
        self.geometry.r, self.geometry.p, self.parameter_vector, self.free_indices, self.has_criterion = settings
        self.counts = counts
        self.event_count = event_count
        self.dimension_count = dimension_count
        self.parameter_count = self.parameter_vector.shape[0]
        cdef Py_ssize_t category_count = self.parameter_count - ATTENTION - dimension_count
        cdef Py_ssize_t lapse_index = -1
        cdef Py_ssize_t j
        for j in range(self.free_indices.shape[0]):
            lapse_index = j if self.free_indices[j] == LAPSE_RATE else lapse_index
            self.is_sensitivity_free |= self.free_indices[j] == SENSITIVITY
            self.is_decay_free |= self.free_indices[j] == MEMORY_DECAY
            self.is_bias_free |= self.free_indices[j] >= ATTENTION + dimension_count
        super().__init__(self.free_indices.shape[0], is_lane_per_event, category_count, lapse_index)
        cdef Scratch scratch = self.scratch
        self.memory_count = category_count - self.has_criterion
        self.needs_derivatives = True
        self.is_shifted = True
        self.lane_counts = scratch.allocate_lanes((1 if self.is_lane_per_event else event_count) * category_count)
        self.parameters = scratch.allocate_lanes(self.parameter_count)
        self.terms = scratch.allocate_lanes(category_count * self.parameter_count)
        self.sensitivities = scratch.allocate_lanes(4 * category_count)
        self.log_bias = self.sensitivities + category_count
        self.logits = self.sensitivities + 2 * category_count
        self.shifts = self.sensitivities + 3 * category_count
        self.distances = scratch.allocate_lanes(4 * TILE)
        self.distance_derivatives = self.distances + TILE
        self.strengths = self.distances + 2 * TILE
        self.lags = self.distances + 3 * TILE
        for j in range(self.parameter_count):
            fill_lanes(self.parameters[j], self.parameter_vector[j])

    cdef int start_evaluation(self, const Py_ssize_t* datasets) except -1 nogil:
        """Prepare an evaluation, after the parameters are set and before the first event."""
        return 0

    cdef int sum_similarities(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t dataset) except -1 nogil:
        """Set `terms` and `shifts` for the events [first, first + count). Calls are in the order of the events.

        `count` is 1 unless `is_lane_per_event`.
        """
        with gil:
            raise NotImplementedError

    cdef int accumulate_loss(
        self, Lanes* values, const Py_ssize_t* datasets, double* loss, Lanes* gradient, Lanes* information
    ) except -1 nogil:
        cdef Py_ssize_t i = 0
        cdef Py_ssize_t count = 1
        cdef Py_ssize_t size = self.size
        cdef Py_ssize_t category_count = self.category_count
        cdef Py_ssize_t j, k
        cdef Py_ssize_t dataset = datasets[0] if self.is_lane_per_event else 0
        cdef Lanes* terms
        cdef int n
        for j in range(size):
            copy_lanes(self.parameters[self.free_indices[j]], values[j])
        for k in range(category_count):
            copy_lanes(self.sensitivities[k], self.parameters[SENSITIVITY])
        self.load_parameters()
        self.start_evaluation(datasets)
        while i < self.event_count:
            if self.is_lane_per_event:
                count = count_active_lanes(i, self.event_count)
                for k in range(category_count):
                    load_zero_padded(
                        self.lane_counts[k], &self.counts[dataset, i, k], category_count * sizeof(double), count
                    )
            self.sum_similarities(i, count, dataset)
            self.compute_probabilities()
            for k in range(1, category_count):
                terms = self.terms + k * self.parameter_count
                for j in range(size):
                    subtract_lanes(
                        self.contrasts[k * size + j], terms[self.free_indices[j]], self.terms[self.free_indices[j]]
                    )
            self.score_event(
                self.parameters[LAPSE_RATE], self.lane_counts + (0 if self.is_lane_per_event else i * category_count),
                loss, gradient, information,
            )
            poll_interrupt(&self.elapsed_ns, 3.0 * category_count * size * size)
            i += count
        return 0

    def predict(
        self,
        const double[:, ::1] parameters,  # (batch, parameters)
        const double[:, :] sensitivities,  # (batch, 1 or categories)
        double[:, :, :, :] out,  # (batch, datasets, events, categories)
        bint has_choice_rule,
        Py_ssize_t first_job,
        Py_ssize_t last_job,
    ):
        """Write the probabilities or, without `has_choice_rule`, the sums. A job is vector * datasets + dataset."""
        cdef Py_ssize_t job, vector, dataset, block, count, j, k
        cdef Lanes* result
        cdef int n
        self.needs_derivatives = False
        with nogil:
            for job in range(first_job, last_job):
                vector, dataset = job // out.shape[1], job % out.shape[1]
                if job == first_job or dataset == 0:
                    for j in range(self.parameter_count):
                        fill_lanes(self.parameters[j], parameters[vector, j])
                    for k in range(self.category_count):
                        fill_lanes(self.sensitivities[k], sensitivities[vector, min(k, sensitivities.shape[1] - 1)])
                    self.load_parameters()
                self.start_evaluation(&dataset)
                for block in range(count_blocks(self.event_count)):
                    count = count_active_lanes(block * LANES, self.event_count)
                    self.sum_similarities(block * LANES, count, dataset)
                    if has_choice_rule:
                        self.compute_probabilities()
                    for k in range(self.category_count):
                        result = (
                            self.probabilities + k if has_choice_rule else self.terms + k * self.parameter_count + SUM
                        )
                        for n in range(LANES if self.is_shifted and not has_choice_rule else 0):
                            result[0][n] *= compute_exp(self.shifts[k][n])
                        store_lanes(&out[vector, dataset, block * LANES, k], out.strides[2], count, result[0])

    cdef inline void load_parameters(self) noexcept nogil:
        cdef Py_ssize_t positive_count = 0
        cdef Py_ssize_t first_bias = ATTENTION + self.dimension_count
        cdef Py_ssize_t k
        # A free bias has a floor, because the optimizer needs a finite derivative at 0. A fixed bias is exact.
        cdef double bias, min_bias = 1e-100 if self.is_bias_free else TINY
        cdef int n
        for k in range(self.category_count):
            for n in range(LANES):
                bias = maximum(self.parameters[first_bias + k][n], min_bias)
                self.log_bias[k][n] = compute_log(bias)
                self.terms[k * self.parameter_count + first_bias + k][n] = 1.0 / bias
            for n in range(0 if self.is_bias_free else LANES):
                self.log_bias[k][n] = self.log_bias[k][n] if self.parameters[first_bias + k][n] > 0 else -INFINITY
        for n in range(LANES):
            positive_count += self.parameters[BACKGROUND][n] > 0
        self.has_background = positive_count > 0
        self.has_decay = self.is_decay_free or self.parameters[MEMORY_DECAY][0] != 0

    cdef inline Lanes* clear_terms(self, Py_ssize_t k) noexcept nogil:
        cdef Lanes* terms = self.terms + k * self.parameter_count
        cdef Py_ssize_t j
        for j in range(MEMORY_DECAY, ATTENTION + self.dimension_count):
            fill_lanes(terms[j], 0.0)
        return terms

    cdef inline void add_tile(
        self, Lanes* terms, Py_ssize_t count, const double* sensitivity, double* nearest, bint is_first
    ) noexcept nogil:
        """Add `count` exemplars to sums that are relative to `nearest`, the running minimum distance."""
        cdef Lanes* distances = self.distances
        cdef Lanes min_distance, factor
        cdef Py_ssize_t j
        cdef int n
        copy_lanes(min_distance, nearest)
        for j in range(count):
            for n in range(LANES):
                min_distance[n] = minimum(distances[j][n], min_distance[n])
        if not is_first:
            for n in range(LANES):
                factor[n] = compute_exp(sensitivity[n] * (min_distance[n] - nearest[n]))
            for j in range(MEMORY_DECAY, ATTENTION + self.dimension_count):
                multiply_lanes(terms[j], factor)
        copy_lanes(nearest, min_distance)
        convert_to_similarities(distances, count, sensitivity, min_distance)
        for j in range(count):
            multiply_lanes(distances[j], self.strengths[j])
        self.add_similarities(terms, count)

    cdef inline void add_similarities(self, Lanes* terms, Py_ssize_t count) noexcept nogil:
        """Add the tile's weighted similarities, which are stored in `distances`, to the sums."""
        cdef Lanes* similarities = self.distances
        cdef Lanes total
        cdef Py_ssize_t j, m, dimension_count = self.dimension_count
        cdef double component
        cdef int n
        copy_lanes(total, terms[SUM])
        for j in range(count):
            for n in range(LANES):
                total[n] += similarities[j][n]
        copy_lanes(terms[SUM], total)
        if not self.needs_derivatives:
            return
        for j in range(count if self.is_decay_free else 0):
            add_product(terms[MEMORY_DECAY], similarities[j], self.lags[j])
        for j in range(count if self.geometry.p != self.geometry.r else 0):
            multiply_lanes(similarities[j], self.distance_derivatives[j])
        for m in range(dimension_count):
            if self.components == NULL:
                add_attention_gradient(
                    terms[ATTENTION + m], similarities, self.lane_points, self.shared_points, m, count, self.geometry.r
                )
                continue
            copy_lanes(total, terms[ATTENTION + m])
            for j in range(count):
                component = self.components[j * dimension_count + m]
                for n in range(LANES):
                    total[n] += similarities[j][n] * component
            copy_lanes(terms[ATTENTION + m], total)

    cdef inline void set_distance(self, Py_ssize_t j, const double* total) noexcept nogil:
        """Set entry j of the tile from d^r."""
        convert_to_distance(self.distances[j], total, self.geometry)
        if self.needs_derivatives and self.geometry.p != self.geometry.r:
            compute_distance_derivative(self.distance_derivatives[j], self.distances[j], total, self.geometry, 1e6)

    cdef inline void compute_probabilities(self) noexcept nogil:
        """Set `probabilities`. Without a background, they equal the biases while a category has no exemplar."""
        cdef Lanes is_empty, zeros, total
        cdef Py_ssize_t j, k, empty_count = 0
        cdef int n
        fill_lanes(is_empty, 0.0)
        for k in range(self.memory_count):
            self.compute_logit(k, is_empty)
        if self.has_criterion:
            copy_lanes(self.logits[self.memory_count], self.log_bias[self.memory_count])
        for n in range(0 if self.has_criterion else LANES):
            empty_count += is_empty[n] > 0
        fill_lanes(zeros, 0.0)
        for k in range(self.category_count if empty_count else 0):
            copy_where(self.logits[k], self.log_bias[k], is_empty)
            for j in range(ATTENTION + self.dimension_count):
                copy_where(self.terms[k * self.parameter_count + j], zeros, is_empty)
        compute_softmax(self.probabilities, self.logits, total, self.category_count)

    cdef inline void compute_logit(self, Py_ssize_t k, Output is_empty) noexcept nogil:
        """Set category k's logit and its derivatives, and set `is_empty` to 1 where its evidence is 0."""
        cdef Lanes* terms = self.terms + k * self.parameter_count
        cdef Lanes gamma, background, evidence, factor, logs, weighted_sum
        cdef Py_ssize_t m
        cdef int n
        copy_lanes(gamma, self.parameters[GAMMA])
        copy_lanes(background, self.parameters[BACKGROUND])
        fill_lanes(factor, 1.0)
        fill_lanes(logs, 0.0)
        if self.is_shifted:
            copy_lanes(logs, self.shifts[k])
        # With a background the sum may underflow harmlessly; without one it stays relative to the nearest exemplar.
        for n in range(LANES if self.is_shifted and self.has_background else 0):
            factor[n] = compute_exp(logs[n] if background[n] > 0 else 0.0)
            logs[n] = 0.0 if background[n] > 0 else logs[n]
        for n in range(LANES):
            evidence[n] = terms[SUM][n] * factor[n] + background[n]
            is_empty[n] = is_empty[n] if evidence[n] > 0 else 1.0
            evidence[n] = maximum(evidence[n], TINY)
        for n in range(LANES):
            logs[n] += compute_log(evidence[n])
        for n in range(LANES):
            self.logits[k][n] = maximum(gamma[n] * logs[n], -HUGE) + self.log_bias[k][n]
        if not self.needs_derivatives:
            return
        copy_lanes(terms[GAMMA], logs)
        # The likelihood is discontinuous at a background of 0, so a search that starts there stays there.
        for n in range(LANES):
            evidence[n] = gamma[n] / evidence[n]
            terms[BACKGROUND][n] = evidence[n] if background[n] > 0 else 0.0
            factor[n] *= -evidence[n]
        if self.is_decay_free:
            multiply_lanes(terms[MEMORY_DECAY], factor)
        if self.is_sensitivity_free:
            # d^p is homogeneous of degree p/r in the attention weights, which gives the sensitivity's term.
            fill_lanes(weighted_sum, 0.0)
            for m in range(ATTENTION, ATTENTION + self.dimension_count):
                add_product(weighted_sum, self.parameters[m], terms[m])
            for n in range(LANES):
                terms[SENSITIVITY][n] = self.geometry.r / self.geometry.p * factor[n] * weighted_sum[n]
        multiply_lanes(factor, self.sensitivities[k])
        for m in range(ATTENTION, ATTENTION + self.dimension_count):
            multiply_lanes(terms[m], factor)

# COVIS (Ashby, Paul & Maddox, 2011): a rule system and a procedural system that compete to respond.

cdef enum:  # indices in the parameter vector
    RULE_NOISE = 0
    SALIENCE_GAIN = 1
    SALIENCE_LOSS = 2
    PERSEVERATION = 3
    SELECTION = 4
    DETERMINISM = 5
    UNIT_WIDTH = 6
    STRIATAL_NOISE = 7
    STRENGTHENING = 8
    WEAKENING = 9
    WEIGHT_DECAY = 10
    BASELINE = 11
    NMDA = 12
    AMPA = 13
    MAX_WEIGHT = 14
    INITIAL_TRUST = 15
    TRUST_GAIN = 16
    TRUST_LOSS = 17
    COVIS_LAPSE = 18

cdef enum:  # each learner's state; the first TRACED_STATE_COUNT values are traced
    RESPONSE = 0
    EXPLICIT_RESPONSE = 1
    PROCEDURAL_RESPONSE = 2
    USED_PROCEDURAL = 3
    STRIATUM = 4  # and 5
    DOPAMINE = 6
    PREDICTED_REWARD = 7
    TRUST = 8
    RULE = 9
    TRACED_STATE_COUNT = 10
    LAST_REWARD = 10
    MAX_STRIATAL_DIFFERENCE = 11
    STATE_COUNT = 12

cdef enum:
    MAX_SELECTION = 500


cdef inline Py_ssize_t count_poisson_terms(double mean) noexcept nogil:
    """Return the number of terms that leaves a tail of less than 1e-10."""
    return <Py_ssize_t>(minimum(mean, MAX_SELECTION) + 7 * sqrt(minimum(mean, MAX_SELECTION)) + 8)


cdef inline void update_weights(
    Output weights, const double* activation, const double* increase, const double* decrease, const double* max_weight
) noexcept nogil:
    cdef int n
    for n in range(LANES):
        weights[n] += activation[n] * (
            increase[n] * (max_weight[n] - minimum(weights[n], max_weight[n])) - decrease[n] * weights[n]
        )


cdef class COVIS(TrialLoop):
    cdef const double[:, ::1] rule_distances  # (stimuli, rules): from the criterion, positive on B's side
    cdef const double[::1] max_rule_distances  # (rules,)
    cdef const double[::1] initial_salience
    cdef const double[:, ::1] units  # (units, dims)
    cdef const double[:, ::1] initial_weights  # (units or 0, 2)
    cdef const Py_ssize_t[::1] rule_sequence  # (trials or 0,)
    cdef bint has_own_feedback, has_rule_noise, has_power
    cdef uint64_t noise_streams[32]
    cdef Lanes* state
    cdef Lanes* stimulus
    cdef Lanes* activations  # (units,)
    cdef Lanes* weights  # (units, 2)
    cdef Lanes* salience  # (rules,)
    cdef Lanes* cumulative_weights  # (rules,)
    cdef Lanes* poisson_cdf  # (terms,): the cumulative distribution of the selection bonus
    cdef Py_ssize_t poisson_term_count

    def __init__(self, simulation, structure):
        super().__init__(*simulation)
        (
            self.rule_distances,
            self.max_rule_distances,
            self.initial_salience,
            self.units,
            self.initial_weights,
            self.rule_sequence,
            self.has_own_feedback,
        ) = structure
        cdef Scratch scratch = self.scratch
        self.state = scratch.allocate_lanes(STATE_COUNT)
        self.stimulus = scratch.allocate_lanes(self.dimension_count)
        self.activations = scratch.allocate_lanes(self.units.shape[0])
        self.weights = scratch.allocate_lanes(2 * self.units.shape[0])
        self.salience = scratch.allocate_lanes(self.max_rule_distances.shape[0])
        self.cumulative_weights = scratch.allocate_lanes(self.max_rule_distances.shape[0])
        self.poisson_cdf = scratch.allocate_lanes(count_poisson_terms(MAX_SELECTION))

    cdef void initialize_state(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef Lanes mass, initial_rule
        cdef int n
        for j in range(STATE_COUNT):
            fill_lanes(self.state[j], 0.0)
        copy_lanes(self.state[TRUST], self.parameters[INITIAL_TRUST])
        for j in range(self.max_rule_distances.shape[0]):
            fill_lanes(self.salience[j], self.initial_salience[j])
        self.has_rule_noise = self.has_power = False
        self.poisson_term_count = 0
        for n in range(LANES):
            self.noise_streams[n] = draw_bits(~self.rng_streams[n], 0)
            self.has_rule_noise |= self.parameters[RULE_NOISE][n] > 0
            self.has_power |= self.parameters[DETERMINISM][n] != 1
            self.poisson_term_count = max(count_poisson_terms(self.parameters[SELECTION][n]), self.poisson_term_count)
        for n in range(LANES):
            self.poisson_cdf[0][n] = mass[n] = compute_exp(-self.parameters[SELECTION][n])
        for j in range(1, self.poisson_term_count):
            for n in range(LANES):
                mass[n] *= self.parameters[SELECTION][n] / j
                self.poisson_cdf[j][n] = self.poisson_cdf[j - 1][n] + mass[n]
        self.draw_rules(initial_rule, 0, False)
        copy_lanes(self.state[RULE], initial_rule)
        for j in range(2 * self.units.shape[0]):
            if self.initial_weights.shape[0]:
                fill_lanes(self.weights[j], self.initial_weights[j // 2, j % 2])
            else:
                for n in range(LANES):
                    self.weights[j][n] = 0.001 + 0.0025 * draw_uniform(~self.noise_streams[n], j)

    cdef void draw_rules(self, Output out, uint64_t counter, bint is_after_error) noexcept nogil:
        """Draw a rule in every lane, whether or not the lane uses it."""
        cdef Py_ssize_t j, rule_count = self.max_rule_distances.shape[0]
        cdef Lanes bonus, bonus_position, uniform, total, weight, current_rule, perseveration
        cdef double rule, power, perseveration_factor = is_after_error
        cdef int n
        for n in range(LANES):
            uniform[n] = draw_uniform(self.noise_streams[n], counter + 3)
        fill_lanes(bonus, 0.0)
        for j in range(self.poisson_term_count if is_after_error else 0):
            for n in range(LANES):
                bonus[n] += 1.0 if self.poisson_cdf[j][n] < uniform[n] else 0.0
        for n in range(LANES):
            bonus_position[n] = rule_count * draw_uniform(self.noise_streams[n], counter + 4)
            uniform[n] = draw_uniform(self.noise_streams[n], counter + 5)
            current_rule[n] = self.state[RULE][n]
            perseveration[n] = perseveration_factor * self.parameters[PERSEVERATION][n]
        fill_lanes(total, 0.0)
        for j in range(rule_count):
            rule = j
            for n in range(LANES):
                weight[n] = self.salience[j][n] + (perseveration[n] if current_rule[n] == rule else 0.0)
                weight[n] += bonus[n] if fabs(bonus_position[n] - rule - 0.5) < 0.5 else 0.0
            for n in range(LANES if self.has_power else 0):
                power = self.parameters[DETERMINISM][n]
                weight[n] = weight[n] if power == 1 else compute_power(weight[n], power)
            for n in range(LANES):
                total[n] += weight[n] + TINY  # uniform if every salience is 0
            copy_lanes(self.cumulative_weights[j], total)
        multiply_lanes(total, uniform)
        fill_lanes(weight, 0.0)
        for j in range(rule_count - 1):
            for n in range(LANES):
                weight[n] += 1.0 if self.cumulative_weights[j][n] <= total[n] else 0.0
        copy_lanes(out, weight)

    cdef void predict_trial(self, bint is_recorded) noexcept nogil:
        cdef Py_ssize_t j, m, rule
        cdef Lanes* state = self.state
        cdef Lanes* parameters = self.parameters
        cdef Lanes rule_distance, explicit_confidence, noise, unused_noise, total, rate, striatum_a, striatum_b
        cdef uint64_t counter = (self.trial + 1) * 8
        cdef double center, difference, procedural_confidence, lapse
        cdef bint needs_noise = self.has_rule_noise
        cdef int n
        if self.rule_sequence.shape[0]:
            fill_lanes(state[RULE], self.rule_sequence[self.trial])
        for n in range(LANES):
            rule = <Py_ssize_t>state[RULE][n]
            rule_distance[n] = self.rule_distances[self.stimulus_rows[n], rule]
            explicit_confidence[n] = self.max_rule_distances[rule]
            needs_noise |= rule_distance[n] == 0
        fill_lanes(noise, 0.0)
        if needs_noise:
            draw_normal_pair(noise, unused_noise, self.noise_streams, counter)
        for n in range(LANES):
            state[EXPLICIT_RESPONSE][n] = rule_distance[n] > noise[n] * maximum(parameters[RULE_NOISE][n], TINY)
            explicit_confidence[n] = fabs(rule_distance[n]) / explicit_confidence[n]
        for m in range(self.dimension_count):
            gather_lanes(self.stimulus[m], &self.stimuli[0, m], self.stimulus_rows, self.dimension_count)
        for n in range(LANES):
            rate[n] = -LOG2_E / parameters[UNIT_WIDTH][n]
        draw_normal_pair(striatum_a, striatum_b, self.noise_streams, counter + 1)
        multiply_lanes(striatum_a, parameters[STRIATAL_NOISE])
        multiply_lanes(striatum_b, parameters[STRIATAL_NOISE])
        for j in range(self.units.shape[0]):
            fill_lanes(total, 0.0)
            for m in range(self.dimension_count):
                center = self.units[j, m]
                for n in range(LANES):
                    total[n] += (self.stimulus[m][n] - center) * (self.stimulus[m][n] - center)
            for n in range(LANES):
                # Below this floor an activation has no effect, and its products would be slow subnormal numbers.
                total[n] = compute_exp2(maximum(total[n] * rate[n], -400.0))
            copy_lanes(self.activations[j], total)
            add_product(striatum_a, total, self.weights[2 * j])
            add_product(striatum_b, total, self.weights[2 * j + 1])
        copy_lanes(state[STRIATUM], striatum_a)
        copy_lanes(state[STRIATUM + 1], striatum_b)
        for n in range(LANES):
            difference = striatum_b[n] - striatum_a[n]
            state[MAX_STRIATAL_DIFFERENCE][n] = maximum(fabs(difference), state[MAX_STRIATAL_DIFFERENCE][n])
            procedural_confidence = fabs(difference) / maximum(state[MAX_STRIATAL_DIFFERENCE][n], TINY)
            state[PROCEDURAL_RESPONSE][n] = difference > 0
            state[USED_PROCEDURAL][n] = (
                not state[TRUST][n] * explicit_confidence[n] > (1.0 - state[TRUST][n]) * procedural_confidence
            )
            state[RESPONSE][n] = (
                state[PROCEDURAL_RESPONSE][n] if state[USED_PROCEDURAL][n] > 0 else state[EXPLICIT_RESPONSE][n]
            )
        for n in range(LANES):
            lapse = parameters[COVIS_LAPSE][n]
            self.probabilities[1][n] = lapse + (1.0 - 2.0 * lapse) * state[RESPONSE][n]
            self.probabilities[0][n] = 1.0 - self.probabilities[1][n]
        self.store_trace(TRACED_STATE_COUNT)

    cdef inline void store_trace(self, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(count if self.trace.shape[0] else 0):
            self.store_output(&self.trace[self.trial, j, self.first_run], self.state[j])

    cdef void update_state(self) noexcept nogil:
        cdef Lanes label
        cdef int n
        for n in range(LANES):
            label[n] = self.labels[self.stimulus_rows[n]]
        self.update_procedural_system(label)
        self.update_explicit_system(label)
        self.store_trace(RULE)  # all but the rule, which is traced as it was used on this trial

    cdef inline void update_procedural_system(self, const double* label) noexcept nogil:
        cdef Lanes* state = self.state
        cdef Lanes* parameters = self.parameters
        cdef double* response = state[PROCEDURAL_RESPONSE if self.has_own_feedback else RESPONSE]
        cdef Lanes has_feedback, reward, predicted_reward, dopamine, dopamine_change, increase, decrease
        cdef Py_ssize_t j, k
        cdef double excess
        cdef int n
        for n in range(LANES):
            has_feedback[n] = 1.0 if label[n] >= 0 else 0.0
        for n in range(LANES):
            reward[n] = 1.0 if response[n] == label[n] else -1.0
            predicted_reward[n] = (
                state[PREDICTED_REWARD][n] + 0.025 * (state[LAST_REWARD][n] - state[PREDICTED_REWARD][n])
            )
            dopamine[n] = minimum(maximum(0.2 + 0.8 * (reward[n] - predicted_reward[n]), 0.0), 1.0)
            dopamine_change[n] = dopamine[n] - parameters[BASELINE][n]
        # A lane without feedback keeps its whole state, as in a transfer phase.
        copy_where(state[PREDICTED_REWARD], predicted_reward, has_feedback)
        copy_where(state[LAST_REWARD], reward, has_feedback)
        copy_where(state[DOPAMINE], dopamine, has_feedback)
        for k in range(2):
            for n in range(LANES):
                excess = state[STRIATUM + k][n] - parameters[NMDA][n]
                increase[n] = parameters[STRENGTHENING][n] * maximum(excess, 0.0) * maximum(dopamine_change[n], 0.0)
                decrease[n] = parameters[WEAKENING][n] * maximum(excess, 0.0) * maximum(-dopamine_change[n], 0.0)
                decrease[n] += parameters[WEIGHT_DECAY][n] * maximum(maximum(-excess, 0.0) - parameters[AMPA][n], 0.0)
                self.divergence_flags[n] += 0.0 if fabs(excess) < HUGE else INFINITY
            multiply_lanes(increase, has_feedback)
            multiply_lanes(decrease, has_feedback)
            for j in range(self.units.shape[0]):
                update_weights(self.weights[2 * j + k], self.activations[j], increase, decrease, parameters[MAX_WEIGHT])

    cdef inline void update_explicit_system(self, const double* label) noexcept nogil:
        cdef Lanes* state = self.state
        cdef Lanes* parameters = self.parameters
        cdef double* response = state[EXPLICIT_RESPONSE if self.has_own_feedback else RESPONSE]
        cdef double* salience
        cdef Lanes is_correct, is_error, salience_change, trust_change, current_rule, next_rule
        cdef Py_ssize_t j
        cdef double trust, rule
        cdef int n
        for n in range(LANES):
            is_correct[n] = 1.0 if response[n] == label[n] else 0.0
            is_error[n] = 1.0 - is_correct[n] if label[n] >= 0 else 0.0
        for n in range(LANES):
            trust = state[TRUST][n]
            salience_change[n] = (
                is_correct[n] * parameters[SALIENCE_GAIN][n] - is_error[n] * parameters[SALIENCE_LOSS][n]
            )
            trust_change[n] = is_correct[n] * parameters[TRUST_GAIN][n] * (1.0 - trust)
            trust_change[n] -= is_error[n] * parameters[TRUST_LOSS][n] * trust
        for n in range(LANES):
            state[TRUST][n] += trust_change[n]
        copy_lanes(current_rule, state[RULE])
        for j in range(self.max_rule_distances.shape[0]):
            salience = self.salience[j]
            rule = j
            for n in range(LANES):
                salience[n] = maximum(salience[n] + (salience_change[n] if current_rule[n] == rule else 0.0), 0.0)
        self.draw_rules(next_rule, (self.trial + 1) * 8, True)
        for n in range(LANES):
            state[RULE][n] = next_rule[n] if is_error[n] > 0 else current_rule[n]

    cdef void store_final_state(self) noexcept nogil:
        """Store the trust, the saliences and the weights."""
        cdef Py_ssize_t j, rule_count = self.max_rule_distances.shape[0]
        self.store_output(&self.final_state[0, self.first_run], self.state[TRUST])
        for j in range(rule_count):
            self.store_output(&self.final_state[1 + j, self.first_run], self.salience[j])
        for j in range(2 * self.units.shape[0]):
            self.store_output(&self.final_state[1 + rule_count + j, self.first_run], self.weights[j])

# ATRIUM (Erickson & Kruschke, 1998): a rule module and an exemplar network, mixed by a gate.

cdef enum:  # in the parameter vector, after the network's
    RULE_LEARNING_RATE = 4
    RULE_GAIN = 5
    RULE_BOUNDARY = 6
    GATE_LEARNING_RATE = 7
    GATE_BIAS = 8


cdef class ATRIUM(ExemplarNetwork):
    """The gate's input is the network's last output."""

    cdef Py_ssize_t rule_dimension
    cdef double* large_activation  # of the rule unit for large values; the unit for small values has 1 minus this
    cdef double* gate_input
    cdef Lanes* rule_weights  # (categories, 2): from the large and the small unit
    cdef Lanes* rule_outputs
    cdef Lanes* rule_workspace  # (categories,): the rule's probabilities, and later its errors

    def __init__(self, simulation, network, Py_ssize_t rule_dimension):
        super().__init__(simulation, network)
        self.rule_dimension = rule_dimension
        self.large_activation = self.scratch.allocate_doubles(LANES)
        self.gate_input = self.scratch.allocate_doubles(LANES)
        self.rule_weights = self.scratch.allocate_lanes(2 * self.category_count)
        self.rule_outputs = self.scratch.allocate_lanes(self.category_count)
        self.rule_workspace = self.scratch.allocate_lanes(self.category_count)

    cdef void initialize_state(self) noexcept nogil:
        cdef Py_ssize_t k
        ExemplarNetwork.initialize_state(self)
        for k in range(2 * self.category_count):
            fill_lanes(self.rule_weights[k], 0.0)

    cdef void store_final_state(self) noexcept nogil:
        cdef Py_ssize_t first = self.final_state.shape[0] - 2 * self.category_count
        cdef Py_ssize_t k
        ExemplarNetwork.store_final_state(self)
        for k in range(2 * self.category_count):
            self.store_output(&self.final_state[first + k, self.first_run], self.rule_weights[k])

    cdef void predict_trial(self, bint is_recorded) noexcept nogil:
        cdef Py_ssize_t k
        cdef Lanes* weights = self.rule_weights
        cdef Lanes gate, large_activation
        cdef double rule_distance
        cdef int n
        self.compute_outputs()
        for n in range(LANES):
            rule_distance = self.stimulus[self.rule_dimension][n] - self.parameters[RULE_BOUNDARY][n]
            large_activation[n] = compute_logistic(self.parameters[RULE_GAIN][n] * rule_distance)
        for n in range(LANES):
            self.gate_input[n] = self.outputs[self.category_count][n] + self.parameters[GATE_BIAS][n]
        copy_lanes(self.large_activation, large_activation)
        for k in range(self.category_count):
            for n in range(LANES):
                self.rule_outputs[k][n] = (
                    weights[2 * k][n] * large_activation[n] + weights[2 * k + 1][n] * (1.0 - large_activation[n])
                )
        self.check_divergence(self.rule_outputs)
        if not (is_recorded or self.trace.shape[0]):
            return
        for n in range(LANES):
            gate[n] = compute_logistic(self.gate_input[n])
        if self.trace.shape[0]:
            self.store_output(&self.trace[self.trial, self.dimension_count, self.first_run], gate)
        self.apply_softmax_rule(self.probabilities, self.outputs)
        self.apply_softmax_rule(self.rule_workspace, self.rule_outputs)
        for k in range(self.category_count):
            for n in range(LANES):
                self.probabilities[k][n] = (
                    gate[n] * self.probabilities[k][n] + (1.0 - gate[n]) * self.rule_workspace[k][n]
                )

    cdef void update_state(self) noexcept nogil:
        cdef Py_ssize_t j, k
        cdef Lanes* rule_errors = self.rule_workspace
        cdef Lanes error_difference, step
        cdef Lanes exemplar_posterior  # the exemplar module's posterior probability, which scales its errors
        cdef double gate_error
        cdef int n
        self.compute_errors(self.errors, self.outputs)
        self.compute_errors(rule_errors, self.rule_outputs)
        fill_lanes(error_difference, 0.0)
        for k in range(self.category_count):
            add_product(error_difference, rule_errors[k], rule_errors[k])
            subtract_product(error_difference, self.errors[k], self.errors[k])
        for n in range(LANES):
            exemplar_posterior[n] = compute_logistic(self.gate_input[n] + 0.5 * error_difference[n])
        for k in range(self.category_count):
            multiply_lanes(self.errors[k], exemplar_posterior)
            for n in range(LANES):
                step[n] = self.parameters[RULE_LEARNING_RATE][n] * (1.0 - exemplar_posterior[n]) * rule_errors[k][n]
            add_product(self.rule_weights[2 * k], step, self.large_activation)
            for n in range(LANES):
                self.rule_weights[2 * k + 1][n] += step[n] * (1.0 - self.large_activation[n])
        for n in range(LANES):
            gate_error = exemplar_posterior[n] - compute_logistic(self.gate_input[n])
            step[n] = self.parameters[GATE_LEARNING_RATE][n] * gate_error
        for j in range(self.node_levels.shape[0]):
            add_product(self.weights[j * self.output_count + self.category_count], step, self.activations[j])
        self.apply_gradient_step()

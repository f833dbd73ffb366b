# Exemplar nodes that feed output units, with learned weights and attention (Kruschke, 1992).
#
# Nodes on a grid are given as levels on each dimension, so that they share their distance components. With many nodes,
# all lanes belong to one run and each holds a different node, so sums over nodes are also taken across the lanes.

cdef enum:  # indices in the parameter vector; a subclass adds to them
    NODE_SENSITIVITY = 0
    LEARNING_RATE = 1
    ATTENTION_RATE = 2
    PHI = 3

cdef enum:  # how attention is constrained after a step
    FREE_ATTENTION = 0
    RESCALED_ATTENTION = 1
    CENTERED_ATTENTION = 2

cdef enum:  # how activations are computed
    BY_NODE = 0  # an exponential for each node
    BY_LEVEL = 1  # r = p: a product of one exponential for each level
    BY_DIMENSION = 2  # as BY_LEVEL, with stimuli on each dimension's two levels, so that one component is 0

cdef extern from *:
    const double MAX_OUTPUT "1e4"  # an output of this magnitude has diverged, as the targets are about 1


cdef class ExemplarNetwork(TrialLoop):
    """The base class of ALCOVE and ATRIUM. `network` is a NetworkArguments."""

    cdef const double[:, ::1] levels  # (levels, LANES); BY_NODE, the nodes: (nodes, dims) or (rows * dims, LANES)
    cdef const Py_ssize_t[::1] level_dimensions
    cdef const Py_ssize_t[:, ::1] node_levels  # (rows, dims): indices in `levels`
    cdef const double[::1] lane_mask  # (LANES,): 0 where the last row has no node
    cdef const double[::1] initial_attention
    cdef const double[:, :, ::1] initial_weights  # (rows, outputs, LANES)
    cdef Geometry geometry
    cdef int activation_method, attention_rule
    cdef bint is_humble
    cdef bint is_mirrored  # whether the two categories' weights are opposite, so that only one set is updated
    cdef double absent_target
    cdef Py_ssize_t output_count  # the categories, and then any that learn by another rule
    cdef double* lane_labels
    cdef double* point  # the stimulus, if `runs_per_block` is 1
    cdef Lanes* stimulus
    cdef Lanes* attention
    cdef Lanes* attention_gradient  # (dims,)
    cdef Lanes** lane_points  # (rows,): for BY_NODE, the node or the stimulus, whichever differs by lane
    cdef const double** shared_points  # (rows,): the other of the two
    cdef Lanes* components  # (levels,)
    cdef Lanes* factors  # (levels,)
    cdef Lanes* activations  # (rows,)
    cdef Lanes* backpropagated_error  # (rows,): by node
    cdef Lanes* distance_derivatives  # (rows,): of d^p with respect to d^r
    cdef Lanes* weights  # (rows, outputs)
    cdef Lanes* outputs
    cdef Lanes* errors
    cdef Lanes* logits

    def __init__(self, simulation, network):
        super().__init__(*simulation)
        self.levels = network.levels
        self.level_dimensions = network.level_dimensions
        self.node_levels = network.node_levels
        self.lane_mask = network.lane_mask
        self.initial_attention = network.initial_attention
        self.initial_weights = network.initial_weights
        self.runs_per_block = network.lane_count
        self.activation_method = network.activation_method
        self.attention_rule = network.attention_rule
        self.is_humble = network.is_humble
        self.absent_target = network.absent
        self.is_mirrored = network.is_mirrored
        self.geometry = Geometry(network.r, network.p)
        self.output_count = self.initial_weights.shape[1]
        cdef Scratch scratch = self.scratch
        cdef Py_ssize_t row_count = self.node_levels.shape[0]
        cdef Py_ssize_t level_count = self.level_dimensions.shape[0]
        cdef Py_ssize_t j
        self.stimulus = scratch.allocate_lanes(self.dimension_count)
        self.attention = scratch.allocate_lanes(self.dimension_count)
        self.attention_gradient = scratch.allocate_lanes(self.dimension_count)
        self.lane_labels = scratch.allocate_doubles(LANES)
        self.point = scratch.allocate_doubles(self.dimension_count)
        self.components = scratch.allocate_lanes(level_count)
        self.factors = scratch.allocate_lanes(level_count)
        self.activations = scratch.allocate_lanes(row_count)
        self.backpropagated_error = scratch.allocate_lanes(row_count)
        self.distance_derivatives = scratch.allocate_lanes(row_count)
        self.weights = scratch.allocate_lanes(row_count * self.output_count)
        self.outputs = scratch.allocate_lanes(self.output_count)
        self.errors = scratch.allocate_lanes(self.output_count)
        self.logits = scratch.allocate_lanes(self.output_count)
        self.lane_points = <Lanes**>scratch.allocate_indices(row_count)
        self.shared_points = <const double**>scratch.allocate_indices(row_count)
        for j in range(row_count if self.activation_method == BY_NODE else 0):
            if self.runs_per_block == 1:
                self.lane_points[j] = <Lanes*>&self.levels[j * self.dimension_count, 0]
                self.shared_points[j] = self.point
            else:
                self.lane_points[j] = self.stimulus
                self.shared_points[j] = &self.levels[j, 0]

    cdef void initialize_state(self) noexcept nogil:
        cdef Py_ssize_t m
        for m in range(self.dimension_count):
            fill_lanes(self.attention[m], self.initial_attention[m])
        memcpy(
            self.weights, &self.initial_weights[0, 0, 0], self.node_levels.shape[0] * self.output_count * sizeof(Lanes)
        )

    cdef void store_final_state(self) noexcept nogil:
        """Store the attention, and then the weights by node and output."""
        cdef Py_ssize_t m, j, k, n, nodes_per_row = LANES // self.runs_per_block
        for m in range(self.dimension_count):
            self.store_output(&self.final_state[m, self.first_run], self.attention[m])
        for j in range(self.node_levels.shape[0]):
            if self.is_mirrored:
                negate_lanes(self.weights[2 * j + 1], self.weights[2 * j])
            for n in range(nodes_per_row):
                for k in range(self.output_count):
                    m = self.dimension_count + (j * nodes_per_row + n) * self.output_count + k
                    self.store_output(&self.final_state[m, self.first_run], &self.weights[j * self.output_count + k][n])

    cdef inline void sum_over_lanes(self, double* partial_sums) noexcept nogil:
        """If the lanes divide one run's nodes, replace each partial sum by the total."""
        if self.runs_per_block == 1:
            fill_lanes(partial_sums, sum_lanes(partial_sums))

    cdef void compute_outputs(self) noexcept nogil:
        """Set the activations and the outputs for the stimuli of `stimulus_rows`."""
        cdef Py_ssize_t row_count = self.node_levels.shape[0]
        cdef Py_ssize_t output_count = self.output_count
        cdef Py_ssize_t j, k, m
        cdef Lanes total
        self.load_stimuli()
        if self.activation_method == BY_NODE:
            self.activate_by_node()
        else:
            self.activate_by_level()
        multiply_lanes(self.activations[row_count - 1], &self.lane_mask[0])
        for k in range(1 if self.is_mirrored else output_count):
            fill_lanes(total, 0.0)
            for j in range(row_count):
                add_product(total, self.weights[j * output_count + k], self.activations[j])
            self.sum_over_lanes(total)
            copy_lanes(self.outputs[k], total)
        if self.is_mirrored:
            negate_lanes(self.outputs[1], total)
        self.check_divergence(self.outputs)
        for m in range(self.dimension_count if self.trace.shape[0] else 0):
            self.store_output(&self.trace[self.trial, m, self.first_run], self.attention[m])

    cdef inline void check_divergence(self, Lanes* outputs) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.category_count - self.is_mirrored):
            mark_divergence(self.divergence_flags, outputs[k])

    cdef inline void load_stimuli(self) noexcept nogil:
        cdef Py_ssize_t m, level, dimension_count = self.dimension_count
        cdef const double* stimuli = &self.stimuli[0, 0]
        cdef Lanes* stimulus = self.stimulus
        cdef int n
        if self.runs_per_block == 1:
            fill_lanes(self.lane_labels, self.labels[self.stimulus_rows[0]])
            for m in range(dimension_count):
                self.point[m] = self.stimuli[self.stimulus_rows[0], m]
                fill_lanes(stimulus[m], self.point[m])
        else:
            for n in range(LANES):
                self.lane_labels[n] = self.labels[self.stimulus_rows[n]]
            for m in range(dimension_count):
                gather_lanes(stimulus[m], stimuli + m, self.stimulus_rows, dimension_count)
        for level in range(self.level_dimensions.shape[0]):
            compute_components(
                self.components[level], stimulus[self.level_dimensions[level]], &self.levels[level, 0], self.geometry
            )

    cdef inline void activate_by_node(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef Lanes total
        cdef Lanes* activations = self.activations
        for j in range(self.node_levels.shape[0]):
            sum_components(
                total, self.lane_points[j], self.attention, self.shared_points[j], self.dimension_count, self.geometry
            )
            convert_to_distance(activations[j], total, self.geometry)
            if self.geometry.r != self.geometry.p:
                compute_distance_derivative(self.distance_derivatives[j], activations[j], total, self.geometry, 0.0)
        fill_lanes(total, 0.0)
        convert_to_similarities(activations, self.node_levels.shape[0], self.parameters[NODE_SENSITIVITY], total)

    cdef inline void activate_by_level(self) noexcept nogil:
        cdef Py_ssize_t j, m, level
        cdef const Py_ssize_t* node
        cdef Lanes* factors = self.factors
        cdef Lanes* components = self.components
        cdef Lanes product
        cdef const double* sensitivity = self.parameters[NODE_SENSITIVITY]
        cdef int n
        if self.activation_method == BY_DIMENSION:
            for m in range(self.dimension_count):
                for n in range(LANES):
                    product[n] = (
                        sensitivity[n] * self.attention[m][n] * (components[2 * m][n] + components[2 * m + 1][n])
                    )
                for n in range(LANES):
                    product[n] = compute_exp(-product[n])
                for level in range(2 * m, 2 * m + 2):
                    for n in range(LANES):
                        factors[level][n] = product[n] if components[level][n] > 0 else 1.0
        else:
            for level in range(self.levels.shape[0]):
                m = self.level_dimensions[level]
                for n in range(LANES):
                    product[n] = sensitivity[n] * self.attention[m][n] * components[level][n]
                for n in range(LANES):
                    factors[level][n] = compute_exp(-product[n])
        for j in range(self.node_levels.shape[0]):
            node = &self.node_levels[j, 0]
            copy_lanes(product, factors[node[0]])
            for m in range(1, self.dimension_count):
                multiply_lanes(product, factors[node[m]])
            copy_lanes(self.activations[j], product)

    cdef inline void compute_errors(self, Lanes* errors, Lanes* outputs) noexcept nogil:
        """Write each category's error. It is 0 without feedback and, with humble teachers, for an overshoot."""
        cdef double max_overshoot = 0.0 if self.is_humble else INFINITY
        cdef double absent_target = self.absent_target
        cdef double category, error
        cdef Py_ssize_t k
        cdef Lanes label
        cdef int n
        copy_lanes(label, self.lane_labels)
        for k in range(self.category_count - self.is_mirrored):
            category = k
            for n in range(LANES):
                error = minimum(absent_target - outputs[k][n], max_overshoot)
                error = maximum(1.0 - outputs[k][n], -max_overshoot) if label[n] == category else error
                errors[k][n] = error if label[n] >= 0 else 0.0

    cdef void apply_gradient_step(self) noexcept nogil:
        """Update the categories' weights and the attention by gradient descent on `errors`."""
        cdef Py_ssize_t row_count = self.node_levels.shape[0]
        cdef Py_ssize_t output_count = self.output_count
        cdef Py_ssize_t j, k, m, last
        cdef Lanes* steps = self.logits
        cdef Lanes total, last_total, rate
        cdef Py_ssize_t trained_count = 1 if self.is_mirrored else self.category_count
        cdef int n
        for k in range(trained_count):
            copy_lanes(steps[k], self.errors[k])
            multiply_lanes(steps[k], self.parameters[LEARNING_RATE])
        for n in range(LANES):
            rate[n] = (
                (1.0 + self.is_mirrored) * self.parameters[NODE_SENSITIVITY][n] * self.parameters[ATTENTION_RATE][n]
            )
        for j in range(row_count):
            fill_lanes(total, 0.0)
            for k in range(trained_count):
                backpropagate_error(
                    total, self.weights[j * output_count + k], self.errors[k], steps[k], self.activations[j]
                )
            multiply_lanes(total, self.activations[j])
            if self.geometry.r != self.geometry.p:
                multiply_lanes(total, self.distance_derivatives[j])
            copy_lanes(self.backpropagated_error[j], total)
        for m in range(self.dimension_count if self.activation_method == BY_NODE else 0):
            fill_lanes(self.attention_gradient[m], 0.0)
            add_attention_gradient(
                self.attention_gradient[m], self.backpropagated_error, self.lane_points, self.shared_points, m,
                row_count, self.geometry.r,
            )
        # Two dimensions per pass share each load of the error. With an odd count, the last is computed twice.
        for k in range(0 if self.activation_method == BY_NODE else (self.dimension_count + 1) // 2):
            m, last = 2 * k, min(2 * k + 1, self.dimension_count - 1)
            fill_lanes(total, 0.0)
            fill_lanes(last_total, 0.0)
            for j in range(row_count):
                add_product(total, self.backpropagated_error[j], self.components[self.node_levels[j, m]])
                add_product(last_total, self.backpropagated_error[j], self.components[self.node_levels[j, last]])
            copy_lanes(self.attention_gradient[m], total)
            copy_lanes(self.attention_gradient[last], last_total)
        for m in range(self.dimension_count):
            self.sum_over_lanes(self.attention_gradient[m])
            multiply_lanes(self.attention_gradient[m], rate)
        self.update_attention()

    cdef inline void update_attention(self) noexcept nogil:
        cdef Py_ssize_t m
        cdef Lanes mean, total, zeros, min_weight
        cdef double uniform_weight = 1.0 / self.dimension_count
        cdef int n
        fill_lanes(mean, 0.0)
        fill_lanes(total, 0.0)
        for m in range(self.dimension_count if self.attention_rule == CENTERED_ATTENTION else 0):
            for n in range(LANES):
                mean[n] += uniform_weight * self.attention_gradient[m][n]
        for m in range(self.dimension_count):
            for n in range(LANES):
                self.attention[m][n] = maximum(0.0, self.attention[m][n] - self.attention_gradient[m][n] + mean[n])
                total[n] += self.attention[m][n]
        fill_lanes(zeros, 0.0)
        add_product(self.divergence_flags, total, zeros)  # NaN if the attention is not finite
        if self.attention_rule != FREE_ATTENTION:
            for n in range(LANES):
                min_weight[n] = 0.0 if total[n] > TINY else uniform_weight
                total[n] = 1.0 / maximum(total[n], TINY)
            for m in range(self.dimension_count):
                for n in range(LANES):
                    self.attention[m][n] = maximum(self.attention[m][n] * total[n], min_weight[n])

    cdef inline void apply_softmax_rule(self, Lanes* probabilities, Lanes* outputs) noexcept nogil:
        cdef Py_ssize_t k
        cdef Lanes total
        for k in range(self.category_count):
            copy_lanes(self.logits[k], outputs[k])
            multiply_lanes(self.logits[k], self.parameters[PHI])
        compute_softmax(probabilities, self.logits, total, self.category_count)


cdef inline void backpropagate_error(
    Output backpropagated_error, Output weights, const double* error, const double* step, const double* activation
) noexcept nogil:
    cdef int n
    for n in range(LANES):
        backpropagated_error[n] += error[n] * weights[n]
        weights[n] += step[n] * activation[n]


cdef inline void mark_divergence(Output divergence_flags, const double* output) noexcept nogil:
    cdef int n
    for n in range(LANES):
        divergence_flags[n] += 0.0 if fabs(output[n]) < MAX_OUTPUT else INFINITY

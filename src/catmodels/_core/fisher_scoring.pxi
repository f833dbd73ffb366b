# Damped Fisher scoring within bounds and on simplexes, with one search in each lane.
#
# A search moves in coordinates x whose unit is a large step: a value is e^x - offset on a log scale, and x * width
# on a linear one. A lane whose search ends loads the next start point.

cdef extern from *:
    const double TARGET_TOLERANCE "1e-3"  # losses this close to a target match it


cdef inline bint should_prune(double loss, double remaining_gain, double target_loss) noexcept nogil:
    # A search near the target continues until it reaches it, so that it counts as agreeing.
    cdef double margin = -TARGET_TOLERANCE if loss < target_loss + TARGET_TOLERANCE else TARGET_TOLERANCE
    return loss > HUGE or loss - remaining_gain > target_loss + margin


cdef class FisherScoringOptimizer:
    cdef const double[::1] floor, high  # the x of `min_values` and `max_values`
    cdef const double[::1] min_values, max_values  # the bounds as values
    cdef const double[::1] offset  # positive on a log scale
    cdef const double[::1] width
    cdef Py_ssize_t size
    cdef StepSolver solver
    cdef Scratch scratch
    cdef Lanes* workspace  # (3, size)

    def __init__(self, floor, low, high, min_values, max_values, offset, width, simplexes):
        self.floor = floor
        self.high = high
        self.min_values = min_values
        self.max_values = max_values
        self.offset = offset
        self.width = width
        self.size = self.high.shape[0]
        self.solver = StepSolver(floor, low, high, simplexes)
        self.scratch = Scratch()
        self.workspace = self.scratch.allocate_lanes(3 * self.size)

    def run(
        self,
        LossEvaluator evaluator,
        Py_ssize_t block_count,
        Py_ssize_t max_evaluations,
        double[:, ::1] points,  # (jobs, size): the x of each start, overwritten by the x of its optimum
        const Py_ssize_t[::1] job_datasets,
        const double[::1] target_losses,  # (jobs,): a search is pruned if it is unlikely to end below this
        double[::1] losses,
        unsigned char[::1] is_converged,
    ):
        cdef Py_ssize_t size = self.size
        cdef Py_ssize_t job_count = points.shape[0]
        cdef Py_ssize_t next_job = 0
        cdef Py_ssize_t active_count, block, j, job
        cdef Scratch scratch = Scratch()
        cdef SearchBlock* blocks = <SearchBlock*>scratch.allocate_doubles(
            block_count * sizeof(SearchBlock) // sizeof(double)
        )
        cdef Lanes* state_arrays = scratch.allocate_lanes(block_count * size * (size + 3))
        cdef Lanes* values = scratch.allocate_lanes(block_count * size)
        cdef Lanes* loss = scratch.allocate_lanes(block_count)
        cdef Lanes* gradient = scratch.allocate_lanes(block_count * size)
        cdef Lanes* information = scratch.allocate_lanes(block_count * size * size)
        cdef Py_ssize_t* datasets = scratch.allocate_indices(block_count * LANES)
        cdef SearchBlock* search
        cdef Lanes is_done
        cdef bint is_pruned
        cdef int n
        with nogil:
            for block in range(block_count):
                search = blocks + block
                search.x = state_arrays + block * size * (size + 3)
                search.candidate = search.x + size
                search.gradient = search.x + 2 * size
                search.curvature = search.x + 3 * size
                for n in range(LANES):
                    search.job[n] = -1
            while True:
                active_count = 0
                for block in range(block_count):
                    search = blocks + block
                    for n in range(LANES):
                        if search.job[n] < 0:
                            # An idle lane repeats the first start, which keeps its arithmetic finite.
                            job = next_job if next_job < job_count else 0
                            for j in range(size):
                                search.x[j][n] = search.candidate[j][n] = points[job, j]
                            search.loss[n] = INFINITY
                            search.rejection_count[n] = 0
                            search.evaluation_count[n] = 0
                            if next_job < job_count:
                                search.job[n] = next_job
                                next_job += 1
                        datasets[block * LANES + n] = job_datasets[search.job[n]] if search.job[n] >= 0 else -1
                        active_count += search.job[n] >= 0
                    self.to_values(values + block * size, search.candidate)
                if active_count == 0:
                    break
                evaluator.evaluate_blocks(block_count, values, datasets, loss, gradient, information)
                for block in range(block_count):
                    search = blocks + block
                    j = block * size
                    self.evaluate_candidate(search, values + j, loss[block], gradient + j, information + j * size)
                    self.solver.propose_candidate(search, is_done)
                    for n in range(LANES):
                        job = search.job[n]
                        search.evaluation_count[n] += 1
                        if job < 0:
                            continue
                        is_pruned = should_prune(search.loss[n], search.remaining_gain[n], target_losses[job])
                        if is_done[n] or search.evaluation_count[n] >= max_evaluations or is_pruned:
                            for j in range(size):
                                points[job, j] = search.x[j][n]
                            losses[job] = search.loss[n]
                            is_converged[job] = is_done[n] != 0 and search.loss[n] <= HUGE
                            search.job[n] = -1

    def compute_values(self, const double[:, ::1] points, double[:, ::1] out):
        """Convert each row of `points` from coordinates to parameter values."""
        cdef Py_ssize_t stride = points.shape[1] * sizeof(double)
        cdef Py_ssize_t block, j, count
        cdef Lanes* x = self.workspace
        cdef Lanes* values = self.workspace + self.size
        for block in range(count_blocks(points.shape[0])):
            count = count_active_lanes(block * LANES, points.shape[0])
            for j in range(self.size):
                load_lanes(x[j], &points[block * LANES, j], stride, count)
            self.to_values(values, x)
            for j in range(self.size):
                store_lanes(&out[block * LANES, j], stride, count, values[j])

    cdef void to_values(self, Lanes* values, Lanes* x) noexcept nogil:
        cdef Py_ssize_t j
        cdef int n
        cdef double value, offset, width, low, high, min_value, max_value
        for j in range(self.size):
            offset, width = self.offset[j], self.width[j]
            low = self.floor[j]
            high = self.high[j]
            min_value = self.min_values[j]
            max_value = self.max_values[j]
            for n in range(LANES):
                value = compute_exp(x[j][n]) - offset if offset > 0 else x[j][n] * width
                value = min_value if x[j][n] <= low else maximum(value, min_value)
                values[j][n] = max_value if x[j][n] >= high else minimum(value, max_value)

    cdef void evaluate_candidate(
        self, SearchBlock* search, Lanes* values, const double* loss, Lanes* gradient, Lanes* information
    ) noexcept nogil:
        """Accept the candidate in the lanes where it lowers the loss, and adapt the damping."""
        cdef Py_ssize_t i, j, size = self.size
        cdef Lanes* chain_factors = self.workspace
        cdef Lanes is_accepted, magnitude, max_gradient
        cdef double ratio, scale
        cdef int n
        for j in range(size):
            for n in range(LANES):
                chain_factors[j][n] = values[j][n] + self.offset[j] if self.offset[j] > 0 else self.width[j]
        fill_lanes(magnitude, 0.0)
        fill_lanes(max_gradient, 0.0)
        for i in range(size):
            multiply_lanes(gradient[i], chain_factors[i])
            for j in range(size):
                for n in range(LANES):
                    information[i * size + j][n] *= chain_factors[i][n] * chain_factors[j][n]
            for n in range(LANES):
                magnitude[n] += fabs(gradient[i][n]) + information[i * size + i][n]
                max_gradient[n] = maximum(fabs(gradient[i][n]), max_gradient[n])
        for n in range(LANES):
            # A comparison with NaN is false, so a point where the model fails is rejected.
            is_accepted[n] = 1.0 if (loss[n] < search.loss[n]) & (magnitude[n] < HUGE) else 0.0
        self.apply_secant_update(search, is_accepted, gradient, information)
        for n in range(LANES):
            ratio = 2.0 * (search.loss[n] - loss[n]) / maximum(search.predicted_gain[n], TINY) - 1.0
            scale = maximum(1.0 - ratio * ratio * ratio, 0.1)
            search.rejection_count[n] = 0.0 if is_accepted[n] else search.rejection_count[n] + 1.0
            search.damping[n] *= scale if is_accepted[n] else 4.0 * search.rejection_count[n]
            search.damping[n] = 0.3 * max_gradient[n] if search.loss[n] > HUGE else search.damping[n]
            search.loss[n] = loss[n] if is_accepted[n] else search.loss[n]
        for i in range(size):
            copy_where(search.x[i], search.candidate[i], is_accepted)
            copy_where(search.gradient[i], gradient[i], is_accepted)
        for i in range(size * size):
            copy_where(search.curvature[i], information[i], is_accepted)

    cdef void apply_secant_update(
        self, SearchBlock* search, const double* is_accepted, Lanes* gradient, Lanes* information
    ) noexcept nogil:
        """After a short step, make the information agree with the change in gradient (a BFGS update).

        If the model is misspecified, the information is not the Hessian, and plain scoring converges only linearly.
        """
        cdef Py_ssize_t i, j, size = self.size
        cdef Lanes* step = self.workspace
        cdef Lanes* gradient_change = self.workspace + size
        cdef Lanes* predicted_change = self.workspace + 2 * size
        cdef Lanes observed_curvature, predicted_curvature, observed_scale, predicted_scale, step_norm
        cdef bint is_usable
        cdef int n
        fill_lanes(observed_curvature, 0.0)
        fill_lanes(predicted_curvature, 0.0)
        fill_lanes(step_norm, 0.0)
        for i in range(size):
            for n in range(LANES):
                step[i][n] = search.candidate[i][n] - search.x[i][n]
                gradient_change[i][n] = gradient[i][n] - search.gradient[i][n]
                step_norm[n] = maximum(fabs(step[i][n]), step_norm[n])
        for i in range(size):
            fill_lanes(predicted_change[i], 0.0)
            for j in range(size):
                add_product(predicted_change[i], information[i * size + j], step[j])
            add_product(observed_curvature, gradient_change[i], step[i])
            add_product(predicted_curvature, predicted_change[i], step[i])
        for n in range(LANES):
            is_usable = (is_accepted[n] > 0) & (step_norm[n] < 0.1) & (predicted_curvature[n] > 1e-100)
            is_usable &= observed_curvature[n] > 0.02 * predicted_curvature[n]
            observed_scale[n] = 1.0 / observed_curvature[n] if is_usable else 0.0
            predicted_scale[n] = 1.0 / predicted_curvature[n] if is_usable else 0.0
        for i in range(size):
            for n in range(LANES):
                gradient_change[i][n] = gradient_change[i][n] if observed_scale[n] > 0 else 0.0
        for i in range(size):
            for j in range(size):
                for n in range(LANES):
                    information[i * size + j][n] += (
                        gradient_change[i][n] * gradient_change[j][n] * observed_scale[n]
                        - predicted_change[i][n] * predicted_change[j][n] * predicted_scale[n]
                    )

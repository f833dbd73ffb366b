# The step of a search: the minimum of a damped quadratic model of the loss, within bounds and on simplexes.

cdef extern from *:
    const double LOSS_TOLERANCE "1e-11"  # a search ends when the predicted relative gain is below this
    const double GRADIENT_TOLERANCE "1e-8"  # and so is damping * step, the residual gradient
    const double MAX_STEP "1.5"
    const double GAIN_FACTOR "10.0"  # the assumed bound on the remaining gain, as a multiple of the next step's


cdef struct SearchBlock:  # the state of LANES searches
    Lanes* x
    Lanes* candidate
    Lanes* gradient
    Lanes* curvature
    Lanes loss
    Lanes predicted_gain  # the decrease in loss that the quadratic model predicts for the candidate
    Lanes remaining_gain  # a conservative upper estimate of the decrease from all further steps
    Lanes damping
    Lanes rejection_count  # consecutive rejected candidates
    Py_ssize_t job[32]  # -1 when idle
    Py_ssize_t evaluation_count[32]


cdef class StepSolver:
    cdef const double[::1] low, high  # bounds on x
    # The x of the minimum values. Where it is below `low`, the loss is discontinuous, and no step enters or leaves it.
    cdef const double[::1] floor
    cdef const Py_ssize_t[:, ::1] simplexes  # (simplexes, 2): the first index and the end
    cdef Py_ssize_t size
    cdef double elapsed_ns
    cdef Scratch scratch
    cdef Lanes* reduced_curvature  # (size, size): the curvature with each simplex's constraint eliminated
    cdef Lanes* factor  # (size, size)
    cdef Lanes* reduced_gradient
    cdef Lanes* is_pivot  # 1 for the largest weight of each simplex, which is 1 minus the others
    cdef Lanes* is_free  # 1 where no bound is active
    cdef Lanes* step
    cdef Lanes* newton_step
    cdef Lanes* workspace

    def __init__(self, floor, low, high, simplexes):
        cdef Py_ssize_t size = len(low)
        cdef Scratch scratch = Scratch()
        self.floor = floor
        self.low = low
        self.high = high
        self.simplexes = simplexes
        self.size = size
        self.scratch = scratch
        self.reduced_curvature = scratch.allocate_lanes(size * size)
        self.factor = scratch.allocate_lanes(size * size)
        self.reduced_gradient = scratch.allocate_lanes(size)
        self.is_pivot = scratch.allocate_lanes(size)
        self.is_free = scratch.allocate_lanes(size)
        self.step = scratch.allocate_lanes(size)
        self.newton_step = scratch.allocate_lanes(size)
        self.workspace = scratch.allocate_lanes(size)

    cdef void eliminate_simplexes(self, SearchBlock* search) noexcept nogil:
        """Set the reduced gradient and curvature, for steps in which each simplex's pivot keeps its sum at 1."""
        cdef Py_ssize_t simplex, first, end, i, j, size = self.size
        cdef Lanes* is_pivot = self.is_pivot
        cdef Lanes max_weight, pivot_count
        cdef int n
        memcpy(self.reduced_gradient, search.gradient, size * sizeof(Lanes))
        memcpy(self.reduced_curvature, search.curvature, size * size * sizeof(Lanes))
        for simplex in range(self.simplexes.shape[0]):
            first = self.simplexes[simplex, 0]
            end = self.simplexes[simplex, 1]
            fill_lanes(max_weight, 0.0)
            fill_lanes(pivot_count, 0.0)
            for j in range(first, end):
                for n in range(LANES):
                    max_weight[n] = maximum(search.x[j][n], max_weight[n])
            for j in range(first, end):
                for n in range(LANES):
                    is_pivot[j][n] = 1.0 - pivot_count[n] if search.x[j][n] == max_weight[n] else 0.0
                    pivot_count[n] += is_pivot[j][n]
            subtract_pivot(self.reduced_gradient, 1, is_pivot, first, end)
            for i in range(size):
                subtract_pivot(self.reduced_curvature + i * size, 1, is_pivot, first, end)
            for i in range(size):
                subtract_pivot(self.reduced_curvature + i, size, is_pivot, first, end)

    cdef int propose_candidate(self, SearchBlock* search, double* is_done) except -1 nogil:
        """Set the candidate to the minimum of the damped quadratic model within the bounds, by an active-set method.

        `is_done` receives 1 in the lanes that have converged.
        """
        cdef Py_ssize_t i, j, simplex, first, end, size = self.size
        cdef Lanes* step = self.step
        cdef Lanes fraction, total, pivot_weight, step_norm
        cdef double x, scale
        cdef bint is_blocked, is_stationary
        cdef int n
        self.eliminate_simplexes(search)
        fill_lanes(total, 0.0)
        for j in range(size):
            fill_lanes(step[j], 0.0)
            for n in range(LANES):
                is_blocked = (search.x[j][n] <= self.low[j]) & (self.reduced_gradient[j][n] >= 0)
                is_blocked |= (search.x[j][n] >= self.high[j]) & (self.reduced_gradient[j][n] <= 0)
                is_blocked |= (search.x[j][n] <= self.floor[j]) & (self.floor[j] < self.low[j])
                self.is_free[j][n] = 0.0 if is_blocked else 1.0 - self.is_pivot[j][n]
                total[n] += self.is_free[j][n] * self.reduced_curvature[j * size + j][n]
        for n in range(LANES):
            search.damping[n] = maximum(search.damping[n], 1e-13 * total[n] + 1e-100)
        for i in range(size + 1):
            self.solve_newton_step(search.damping)
            if not self.advance_to_bound(search):
                break
        fill_lanes(fraction, 1.0)
        for simplex in range(self.simplexes.shape[0]):
            first = self.simplexes[simplex, 0]
            end = self.simplexes[simplex, 1]
            fill_lanes(total, 0.0)
            fill_lanes(pivot_weight, 0.0)
            for j in range(first, end):
                add_product(pivot_weight, self.is_pivot[j], search.x[j])
                for n in range(LANES):
                    total[n] += step[j][n]
            for n in range(LANES):
                fraction[n] = pivot_weight[n] / total[n] if total[n] * fraction[n] > pivot_weight[n] else fraction[n]
        fill_lanes(search.predicted_gain, 0.0)
        fill_lanes(step_norm, 0.0)
        for i in range(size):
            multiply_lanes(step[i], fraction)
        for i in range(size):
            fill_lanes(total, 0.0)
            for j in range(size):
                add_product(total, self.reduced_curvature[i * size + j], step[j])
            for n in range(LANES):
                search.predicted_gain[n] -= step[i][n] * (self.reduced_gradient[i][n] + 0.5 * total[n])
                step_norm[n] = maximum(fabs(step[i][n]), step_norm[n])
                # Snap to a bound that the step misses only by rounding error.
                x = search.x[i][n] + step[i][n]
                x = self.low[i] if (x < self.low[i] + 1e-14) & (step[i][n] < 0) else x
                search.candidate[i][n] = self.high[i] if (x > self.high[i] - 1e-14) & (step[i][n] > 0) else x
        for simplex in range(self.simplexes.shape[0]):
            first = self.simplexes[simplex, 0]
            end = self.simplexes[simplex, 1]
            fill_lanes(total, 1.0)
            for j in range(first, end):
                for n in range(LANES):
                    total[n] -= (1.0 - self.is_pivot[j][n]) * search.candidate[j][n]
            for j in range(first, end):
                for n in range(LANES):
                    pivot_weight[n] = total[n] if total[n] > 1e-14 else 0.0
                copy_where(search.candidate[j], pivot_weight, self.is_pivot[j])
        for n in range(LANES):
            search.remaining_gain[n] = GAIN_FACTOR * (search.predicted_gain[n] + search.damping[n] * step_norm[n])
            scale = maximum(fabs(search.loss[n]), 1e-3)
            is_stationary = search.damping[n] * step_norm[n] < GRADIENT_TOLERANCE * scale
            is_stationary |= search.rejection_count[n] > 0
            is_done[n] = 1.0 if (search.predicted_gain[n] < LOSS_TOLERANCE * scale) & is_stationary else 0.0

    cdef int solve_newton_step(self, const double* damping) except -1 nogil:
        """Set `newton_step` to the damped Newton step, with the coordinates that are not free fixed at `step`."""
        cdef Py_ssize_t i, j, m, size = self.size
        cdef Lanes* factor = self.factor  # L D L': L below the diagonal, L D above it, 1 / D on it
        cdef Lanes* is_free = self.is_free
        cdef Lanes* newton_step = self.newton_step
        cdef Lanes total
        cdef int n
        for i in range(size):
            for n in range(LANES):
                self.workspace[i][n] = (1.0 - is_free[i][n]) * self.step[i][n]
        for i in range(size):
            poll_interrupt(&self.elapsed_ns, 50.0 + 5.0 * i * i)
            for j in range(i + 1):
                for n in range(LANES):
                    total[n] = self.reduced_curvature[i * size + j][n] * is_free[i][n] * is_free[j][n]
                for m in range(j):
                    subtract_product(total, factor[m * size + i], factor[j * size + m])
                if j < i:
                    copy_lanes(factor[j * size + i], total)
                    multiply_lanes(total, factor[j * size + j])
                    copy_lanes(factor[i * size + j], total)
                else:
                    for n in range(LANES):
                        factor[i * size + i][n] = 1.0 / (maximum(total[n], 0.0) + damping[n])
            for n in range(LANES):
                total[n] = -self.reduced_gradient[i][n]
            for j in range(size):
                subtract_product(total, self.reduced_curvature[i * size + j], self.workspace[j])
            multiply_lanes(total, is_free[i])
            for j in range(i):
                subtract_product(total, factor[i * size + j], newton_step[j])
            copy_lanes(newton_step[i], total)
        for i in range(size - 1, -1, -1):
            copy_lanes(total, newton_step[i])
            multiply_lanes(total, factor[i * size + i])
            for j in range(i + 1, size):
                subtract_product(total, factor[j * size + i], newton_step[j])
            copy_lanes(newton_step[i], total)

    cdef bint advance_to_bound(self, SearchBlock* search) noexcept nogil:
        """Move `step` toward `newton_step` up to the first bound, and fix that coordinate.

        Return whether any lane reached a bound.
        """
        cdef Py_ssize_t j
        cdef Lanes* max_fractions = self.workspace
        cdef Lanes fraction
        cdef double target, clipped_step, low, high
        cdef int n
        cdef Py_ssize_t blocked_count = 0
        fill_lanes(fraction, 1.0)
        for j in range(self.size):
            low, high = self.low[j], self.high[j]
            for n in range(LANES):
                target = self.newton_step[j][n]
                clipped_step = maximum(target, maximum(low - search.x[j][n], -MAX_STEP))
                clipped_step = minimum(clipped_step, minimum(high - search.x[j][n], MAX_STEP))
                max_fractions[j][n] = (
                    maximum((clipped_step - self.step[j][n]) / (target - self.step[j][n]), 0.0)
                    if (clipped_step != target) & (self.is_free[j][n] > 0) else 2.0
                )
                fraction[n] = minimum(max_fractions[j][n], fraction[n])
        for j in range(self.size):
            for n in range(LANES):
                target = self.newton_step[j][n] - (1.0 - fraction[n]) * (self.newton_step[j][n] - self.step[j][n])
                self.step[j][n] = target if (self.is_free[j][n] > 0) & (fraction[n] > 0) else self.step[j][n]
            for n in range(LANES):
                blocked_count += max_fractions[j][n] <= fraction[n]
                self.is_free[j][n] = 0.0 if max_fractions[j][n] <= fraction[n] else self.is_free[j][n]
        return blocked_count > 0


cdef inline void subtract_pivot(
    Lanes* values, Py_ssize_t stride, Lanes* is_pivot, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    cdef Lanes pivot_value
    cdef Py_ssize_t j
    cdef int n
    fill_lanes(pivot_value, 0.0)
    for j in range(first, end):
        add_product(pivot_value, is_pivot[j], values[j * stride])
    for j in range(first, end):
        for n in range(LANES):
            values[j * stride][n] -= pivot_value[n]

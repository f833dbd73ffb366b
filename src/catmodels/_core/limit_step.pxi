# The step toward a profile-likelihood limit: the largest gain, direction . p, for which a quadratic model of the loss,
#
#     change(p) = gradient . p + p . curvature . p / 2,
#
# is within a budget. The step minimizes change(p) - multiplier * gain(p) within a box. That minimum is piecewise linear
# in the multiplier, with a breakpoint where a coordinate reaches or leaves a bound, and the solver follows it from 0.

cdef enum:  # the state of a coordinate; at a bound it is the sign of the direction that the bound blocks
    AT_LOW = -1
    UNBLOCKED = 0
    AT_HIGH = 1
    PINNED = 2


cdef class LimitStepSolver:
    cdef Py_ssize_t size
    cdef Scratch scratch
    cdef double elapsed_ns
    cdef const double* curvature  # (size, size), positive definite
    cdef double* step
    cdef double* low  # the box, which is the intersection of the bounds and the trust region
    cdef double* high
    cdef double* residual  # the gradient of the minimized function, which is 0 for an unblocked coordinate
    cdef double* forcing  # the derivative of that function's linear term along the path
    cdef double* velocity  # the derivative of `step` for an unblocked coordinate, and of `residual` for the others
    cdef double* factor  # (size, size)
    cdef Py_ssize_t* states
    cdef Py_ssize_t* unblocked

    def __init__(self, Py_ssize_t size):
        self.size = size
        self.scratch = Scratch()
        self.low = self.scratch.allocate_doubles(size)
        self.high = self.scratch.allocate_doubles(size)
        self.residual = self.scratch.allocate_doubles(size)
        self.forcing = self.scratch.allocate_doubles(size)
        self.velocity = self.scratch.allocate_doubles(size)
        self.factor = self.scratch.allocate_doubles(size * size)
        self.states = self.scratch.allocate_indices(size)
        self.unblocked = self.scratch.allocate_indices(size)

    def solve(
        self,
        const double[:, ::1] gradients,  # (jobs, size)
        const double[:, :, ::1] curvatures,  # (jobs, size, size)
        const double[:, ::1] directions,  # (jobs, size)
        const double[:, ::1] low,  # (jobs, size): bounds on the step, which include 0
        const double[:, ::1] high,
        const double[::1] radii,  # of the trust region, which is a cube
        const double[::1] budgets,
        const double[::1] min_gains,  # a step exceeds its budget if that is needed for this gain
        const double[::1] sufficient_gains,  # with this gain, a step ends at the next edge of the trust region
        double[:, ::1] steps,  # (jobs, size)
        double[::1] multipliers,
    ):
        cdef Py_ssize_t job, j
        with nogil:
            for job in range(gradients.shape[0]):
                self.curvature = &curvatures[job, 0, 0]
                self.step = &steps[job, 0]
                for j in range(self.size):
                    self.low[j] = maximum(low[job, j], -radii[job])
                    self.high[j] = minimum(high[job, j], radii[job])
                self.minimize_change(&gradients[job, 0])
                multipliers[job] = self.increase_gain(
                    &gradients[job, 0], &directions[job, 0], radii[job], budgets[job], min_gains[job],
                    sufficient_gains[job]
                )

    cdef int minimize_change(self, const double* gradient) except -1 nogil:
        """Set `step` to the minimum of the model, by raising its linear term from 0 to `gradient`."""
        cdef Py_ssize_t j, index
        cdef double length, remaining_length = 1.0
        for j in range(self.size):
            self.step[j] = 0.0
            self.states[j] = UNBLOCKED
            if self.low[j] >= self.high[j]:
                self.states[j] = PINNED
            elif self.low[j] >= 0 and gradient[j] > 0:
                self.states[j] = AT_LOW
            elif self.high[j] <= 0 and gradient[j] < 0:
                self.states[j] = AT_HIGH
            self.forcing[j] = gradient[j] if self.states[j] == UNBLOCKED else 0.0
            self.residual[j] = gradient[j] - self.forcing[j]
        for _ in range(4 * self.size):
            self.compute_velocity()
            length = self.find_breakpoint(&index)
            if length >= remaining_length:
                self.advance(remaining_length, -1)
                break
            self.advance(length, index)
            remaining_length -= length
        return 0

    cdef double increase_gain(
        self, const double* gradient, const double* direction, double radius, double budget, double min_gain,
        double sufficient_gain,
    ) except -1 nogil:
        """Raise the multiplier from 0 until the step has spent `budget` and gained `min_gain`, and return it."""
        cdef Py_ssize_t i, j, index
        cdef double rate, length, final_length, gain = 0.0, multiplier = 0.0
        for i in range(self.size):
            self.forcing[i] = -direction[i]
            gain += direction[i] * self.step[i]
            budget -= gradient[i] * self.step[i]
            for j in range(self.size):
                budget -= 0.5 * self.step[i] * self.curvature[i * self.size + j] * self.step[j]
        for _ in range(4 * self.size):
            if budget <= 0 and gain >= min_gain:
                break
            self.compute_velocity()
            rate = 0.0  # the derivative of the gain; that of the change is multiplier * rate
            for j in range(self.size):
                rate += direction[j] * self.velocity[j] if self.states[j] == UNBLOCKED else 0.0
            final_length = INFINITY
            if rate > 0:
                final_length = sqrt(multiplier * multiplier + 2.0 * maximum(budget, 0.0) / rate) - multiplier
                final_length = maximum(final_length, (min_gain - gain) / rate)
            length = self.find_breakpoint(&index)
            if final_length <= length:
                length, index = final_length, -1
            if not length < HUGE:
                break
            self.advance(length, index)
            gain += rate * length
            budget -= rate * length * (multiplier + 0.5 * length)
            multiplier += length
            if index < 0 or (gain >= sufficient_gain and fabs(self.step[index]) >= radius):
                break
        return multiplier

    cdef int compute_velocity(self) except -1 nogil:
        cdef Py_ssize_t i, j, m, count = 0, size = self.size
        cdef Py_ssize_t* unblocked = self.unblocked
        cdef double* factor = self.factor  # the Cholesky factor of the unblocked coordinates' curvature
        cdef double* velocity = self.velocity
        cdef double total
        for j in range(size):
            if self.states[j] == UNBLOCKED:
                unblocked[count] = j
                count += 1
        for i in range(count):
            poll_interrupt(&self.elapsed_ns, 20.0 + i * i)
            for j in range(i + 1):
                total = self.curvature[unblocked[i] * size + unblocked[j]]
                for m in range(j):
                    total -= factor[i * size + m] * factor[j * size + m]
                if j < i:
                    factor[i * size + j] = total / factor[j * size + j]
                else:
                    factor[i * size + i] = sqrt(maximum(total, 1e-13 * self.curvature[unblocked[i] * (size + 1)]))
            total = -self.forcing[unblocked[i]]
            for j in range(i):
                total -= factor[i * size + j] * velocity[unblocked[j]]
            velocity[unblocked[i]] = total / factor[i * size + i]
        for i in range(count - 1, -1, -1):
            total = velocity[unblocked[i]]
            for j in range(i + 1, count):
                total -= factor[j * size + i] * velocity[unblocked[j]]
            velocity[unblocked[i]] = total / factor[i * size + i]
        for i in range(size):
            if self.states[i] != UNBLOCKED:
                velocity[i] = self.forcing[i]
                for j in range(count):
                    velocity[i] += self.curvature[i * size + unblocked[j]] * velocity[unblocked[j]]
        return 0

    cdef double find_breakpoint(self, Py_ssize_t* index) noexcept nogil:
        """Return the path length to the next change of state, and set `index` to that coordinate or to -1."""
        cdef Py_ssize_t j
        cdef double length, velocity, min_length = INFINITY
        index[0] = -1
        for j in range(self.size):
            length, velocity = INFINITY, self.velocity[j]
            if self.states[j] == UNBLOCKED and velocity != 0:
                length = ((self.high[j] if velocity > 0 else self.low[j]) - self.step[j]) / velocity
            elif self.states[j] != PINNED and self.states[j] * velocity > 0:
                length = -self.residual[j] / velocity
            if length < min_length:
                min_length, index[0] = length, j
        return maximum(min_length, 0.0)

    cdef void advance(self, double length, Py_ssize_t index) noexcept nogil:
        """Move along the path by `length`, and then block or unblock the coordinate `index` unless it is -1."""
        cdef Py_ssize_t j
        for j in range(self.size):
            if self.states[j] == UNBLOCKED:
                self.step[j] += length * self.velocity[j]
            else:
                self.residual[j] += length * self.velocity[j]
        if index < 0:
            return
        self.residual[index] = 0.0
        if self.states[index] != UNBLOCKED:
            self.states[index] = UNBLOCKED
        elif self.velocity[index] > 0:
            self.states[index], self.step[index] = AT_HIGH, self.high[index]
        else:
            self.states[index], self.step[index] = AT_LOW, self.low[index]

# The interface between a loss function and the optimizer.

cdef enum:
    MAX_FISHER_SIZE = 32  # with more free parameters, a search uses only gradients and evaluates one point at a time
    MAX_POINT_BLOCKS = 16  # that `evaluate_points` passes to a Python callback at once

MAX_FISHER_PARAMETER_COUNT = MAX_FISHER_SIZE


cdef class LossEvaluator:
    """A loss with its gradient and information matrix, in the units of the `size` free parameters.

    A lane is one search. With `is_lane_per_event`, which suits many events, a lane is one event and the searches are
    evaluated sequentially.
    """

    cdef Scratch scratch
    cdef Py_ssize_t size
    cdef bint is_lane_per_event
    cdef bint needs_information
    cdef double elapsed_ns
    cdef Lanes* workspace  # one search's values, followed by its loss, gradient and information by lane

    def __init__(self, Py_ssize_t size, bint is_lane_per_event):
        self.scratch = Scratch()
        self.size = size
        self.is_lane_per_event = is_lane_per_event or size > MAX_FISHER_SIZE
        self.needs_information = True
        self.workspace = self.scratch.allocate_lanes(self.is_lane_per_event * (size + 1) * (size + 1))

    cdef int accumulate_loss(
        self, Lanes* values, const Py_ssize_t* datasets, double* loss, Lanes* gradient, Lanes* information
    ) except -1 nogil:
        """Add to the loss, the gradient and the lower triangle of the information.

        With `is_lane_per_event`, only datasets[0] is read.
        """
        with gil:
            raise NotImplementedError

    cdef int evaluate_blocks(
        self, Py_ssize_t block_count, Lanes* values, const Py_ssize_t* datasets,
        Lanes* loss, Lanes* gradient, Lanes* information,
    ) except -1 nogil:
        cdef Py_ssize_t size = self.size
        cdef Py_ssize_t row_count = size if self.needs_information else 0
        cdef Py_ssize_t i, j
        cdef Lanes* sums = self.workspace + size
        cdef int n
        fill_lanes(loss[0], 0.0)
        memset(gradient, 0, size * sizeof(Lanes))
        memset(information, 0, row_count * size * sizeof(Lanes))
        if not self.is_lane_per_event:
            self.accumulate_loss(values, datasets, loss[0], gradient, information)
        for n in range(LANES if self.is_lane_per_event else 0):
            if datasets[n] < 0:
                continue
            for j in range(size):
                fill_lanes(self.workspace[j], values[j][n])
            memset(sums, 0, (1 + size + row_count * size) * sizeof(Lanes))
            self.accumulate_loss(self.workspace, datasets + n, sums[0], sums + 1, sums + 1 + size)
            loss[0][n] = sum_lanes(sums[0])
            for i in range(size):
                gradient[i][n] = sum_lanes(sums[1 + i])
            for i in range(row_count):
                for j in range(i * size, i * size + i + 1):
                    information[j][n] = sum_lanes(sums[1 + size + j])
        for i in range(row_count):
            for j in range(i):
                copy_lanes(information[j * size + i], information[i * size + j])
        return 0

    def evaluate_points(
        self,
        const double[:, ::1] points,  # (points, size)
        const Py_ssize_t[::1] datasets,  # (points,)
        double[::1] losses,  # (points,)
        double[:, ::1] gradients,  # (points, size)
        double[:, :, ::1] information,  # (points, size, size)
    ):
        """Evaluate each row of `points` on its dataset. `information` may be None."""
        cdef bint is_callback = isinstance(self, CallbackEvaluator)
        self.needs_information = information is not None or is_callback
        cdef Py_ssize_t size = points.shape[1]
        cdef Py_ssize_t stride = size * sizeof(double)
        cdef Py_ssize_t cell_count = self.needs_information * size * size
        cdef Py_ssize_t total_block_count = count_blocks(points.shape[0])
        cdef Py_ssize_t max_block_count = MAX_POINT_BLOCKS if is_callback and size <= MAX_FISHER_SIZE else 1
        cdef Py_ssize_t first_block = 0
        cdef Py_ssize_t block_count, block, first, count, j, n
        cdef Scratch scratch = Scratch()
        cdef Lanes* values = scratch.allocate_lanes(max_block_count * size)
        cdef Lanes* loss = scratch.allocate_lanes(max_block_count)
        cdef Lanes* gradient = scratch.allocate_lanes(max_block_count * size)
        cdef Lanes* cells = scratch.allocate_lanes(max_block_count * cell_count)
        cdef Py_ssize_t* lane_datasets = scratch.allocate_indices(max_block_count * LANES)
        with nogil:
            while first_block < total_block_count:
                block_count = min(max_block_count, total_block_count - first_block)
                for block in range(block_count):
                    first = (first_block + block) * LANES
                    count = count_active_lanes(first, points.shape[0])
                    for n in range(LANES):
                        lane_datasets[block * LANES + n] = datasets[first + n] if n < count else -1
                    for j in range(size):
                        load_lanes(values[block * size + j], &points[first, j], stride, count)
                self.evaluate_blocks(block_count, values, lane_datasets, loss, gradient, cells)
                for block in range(block_count):
                    first = (first_block + block) * LANES
                    count = count_active_lanes(first, points.shape[0])
                    store_lanes(&losses[first], sizeof(double), count, loss[block])
                    for j in range(size):
                        store_lanes(&gradients[first, j], stride, count, gradient[block * size + j])
                    for j in range(cell_count if information is not None else 0):
                        store_lanes(&information[first, 0, 0] + j, stride * size, count, cells[block * cell_count + j])
                first_block += block_count
        self.needs_information = True


cdef inline void add_outer_product(Lanes* matrix, const double* weight, Lanes* vector, Py_ssize_t size) noexcept nogil:
    """Add weight * vector * vector' to the lower triangle of `matrix`."""
    cdef Lanes row
    cdef Py_ssize_t i, j
    for i in range(size):
        copy_lanes(row, weight)
        multiply_lanes(row, vector[i])
        for j in range(i + 1):
            add_product(matrix[i * size + j], row, vector[j])


cdef class SummedEvaluator(LossEvaluator):
    """The sum of several losses of the same parameters, such as those of participants with different trials."""

    cdef tuple parts
    cdef PyObject** part_pointers
    cdef Py_ssize_t part_count

    def __init__(self, parts):
        self.parts = tuple(parts)
        self.scratch = Scratch()
        self.size = (<LossEvaluator?>self.parts[0]).size
        self.needs_information = True
        self.workspace = self.scratch.allocate_lanes((self.size + 1) * (self.size + 1))
        self.part_pointers = <PyObject**>self.scratch.allocate_indices(len(self.parts))
        self.part_count = len(self.parts)
        for index, part in enumerate(self.parts):
            self.part_pointers[index] = <PyObject*><LossEvaluator?>part

    cdef int evaluate_blocks(
        self, Py_ssize_t block_count, Lanes* values, const Py_ssize_t* datasets,
        Lanes* loss, Lanes* gradient, Lanes* information,
    ) except -1 nogil:
        cdef Py_ssize_t index, size = self.size
        cdef Lanes* part = self.workspace
        (<LossEvaluator>self.part_pointers[0]).needs_information = self.needs_information
        (<LossEvaluator>self.part_pointers[0]).evaluate_blocks(1, values, datasets, loss, gradient, information)
        for index in range(1, self.part_count):
            (<LossEvaluator>self.part_pointers[index]).needs_information = self.needs_information
            (<LossEvaluator>self.part_pointers[index]).evaluate_blocks(
                1, values, datasets, part, part + 1, part + 1 + size
            )
            add_rows(loss, part, 1)
            add_rows(gradient, part + 1, size)
            add_rows(information, part + 1 + size, size * size * self.needs_information)
            poll_interrupt(&self.elapsed_ns, 1e5)
        return 0


cdef class CallbackEvaluator(LossEvaluator):
    """A loss that calls function(values, datasets, loss, gradient, information), which writes the last three.

    The first axis of each array is the block, and the last is the lane. An idle lane has the dataset -1.
    """

    cdef object function

    def __init__(self, function, Py_ssize_t size):
        self.function = function
        self.size = size

    cdef int evaluate_blocks(
        self, Py_ssize_t block_count, Lanes* values, const Py_ssize_t* datasets,
        Lanes* loss, Lanes* gradient, Lanes* information,
    ) except -1 nogil:
        with gil:
            self.function(
                <double[:block_count, :self.size, :LANES]><double*>values,
                <Py_ssize_t[:block_count, :LANES]><Py_ssize_t*>datasets,
                <double[:block_count, :LANES]><double*>loss,
                <double[:block_count, :self.size, :LANES]><double*>gradient,
                <double[:block_count, :self.size, :self.size, :LANES]><double*>information,
            )
        return 0

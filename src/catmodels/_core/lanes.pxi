# SIMD primitives. Every inner loop runs over a block of LANES values, so the compiler turns it into vector instructions
# with no scalar remainder, and a result does not depend on the lane, block or thread that computed it.

cdef enum:
    LANES = 32

ctypedef double[32] Lanes

cdef extern from *:
    const int STRIP  # the lanes in four vector registers, and at least 16; setup.py defines it for each build
    ctypedef double* Output "double* __restrict"  # overlaps no other argument

LANE_COUNT = LANES


cdef class Scratch:
    """Zeroed, cache-line-aligned working memory that lives as long as this object."""

    cdef void* allocations[32]
    cdef int allocation_count

    cdef Lanes* allocate_lanes(self, Py_ssize_t count) except NULL:
        cdef void* allocation = calloc(4 * count + 1, 64) if self.allocation_count < 32 else NULL
        if allocation == NULL:
            raise MemoryError()
        self.allocations[self.allocation_count] = allocation
        self.allocation_count += 1
        return <Lanes*>((<size_t>allocation + 63) & ~<size_t>63)

    cdef double* allocate_doubles(self, Py_ssize_t count) except NULL:
        return <double*>self.allocate_lanes(count_blocks(count))

    cdef Py_ssize_t* allocate_indices(self, Py_ssize_t count) except NULL:
        return <Py_ssize_t*>self.allocate_lanes(count_blocks(count))

    def __dealloc__(self):
        cdef int i
        for i in range(self.allocation_count):
            free(self.allocations[i])


cdef inline Py_ssize_t count_blocks(Py_ssize_t count) noexcept nogil:
    return (count + LANES - 1) // LANES


cdef inline Py_ssize_t count_active_lanes(Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    return last - first if last - first < LANES else LANES


cdef inline double minimum(double a, double b) noexcept nogil:
    return a if a < b else b


cdef inline double maximum(double a, double b) noexcept nogil:
    return a if a > b else b


cdef inline void fill_lanes(double* out, double value) noexcept nogil:
    cdef int n
    for n in range(LANES):
        out[n] = value


cdef inline void copy_lanes(Output out, const double* values) noexcept nogil:
    cdef int n
    for n in range(LANES):
        out[n] = values[n]


cdef inline void copy_where(double* out, const double* values, const double* mask) noexcept nogil:
    cdef int n
    cdef double old, new
    for n in range(LANES):
        old, new = out[n], values[n]
        out[n] = new if mask[n] > 0 else old


cdef inline void negate_lanes(Output out, const double* values) noexcept nogil:
    cdef int n
    for n in range(LANES):
        out[n] = -values[n]


cdef inline void add_lanes(Output out, const double* values) noexcept nogil:
    cdef int n
    for n in range(LANES):
        out[n] += values[n]


cdef inline void add_rows(Lanes* totals, Lanes* rows, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        add_lanes(totals[j], rows[j])


cdef inline void subtract_lanes(Output out, const double* a, const double* b) noexcept nogil:
    cdef int n
    for n in range(LANES):
        out[n] = a[n] - b[n]


cdef inline void add_product(Output out, const double* a, const double* b) noexcept nogil:
    cdef int n
    for n in range(LANES):
        out[n] += a[n] * b[n]


cdef inline void subtract_product(Output out, const double* a, const double* b) noexcept nogil:
    cdef int n
    for n in range(LANES):
        out[n] -= a[n] * b[n]


cdef inline void multiply_lanes(Output out, const double* factor) noexcept nogil:
    cdef int n
    for n in range(LANES):
        out[n] *= factor[n]


cdef inline double sum_lanes(const double* values) noexcept nogil:
    """Return the sum of all lanes. Four accumulators hide the latency of an addition."""
    cdef double a = 0, b = 0, c = 0, d = 0
    cdef int n
    for n in range(LANES // 4):
        a += values[4 * n]
        b += values[4 * n + 1]
        c += values[4 * n + 2]
        d += values[4 * n + 3]
    return (a + c) + (b + d)


cdef inline void gather_lanes(Output out, const double* table, const Py_ssize_t* rows, Py_ssize_t width) noexcept nogil:
    cdef int n
    for n in range(LANES):
        out[n] = table[rows[n] * width]


cdef inline void load_lanes(Output out, const double* source, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
    """Read `count` values that are `stride` bytes apart. Unused lanes repeat the first, so they stay finite."""
    cdef Py_ssize_t n
    if stride == sizeof(double) and count == LANES:
        copy_lanes(out, source)
        return
    if stride != 0 and count == LANES:
        for n in range(LANES):
            out[n] = (<const double*>(<const char*>source + n * stride))[0]
        return
    fill_lanes(out, source[0])
    if stride != 0:
        for n in range(count):
            out[n] = (<const double*>(<const char*>source + n * stride))[0]


cdef inline void load_zero_padded(Output out, const double* source, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
    """As `load_lanes`, but unused lanes get 0, as weights and counts require."""
    cdef Py_ssize_t n
    load_lanes(out, source, stride, count)
    for n in range(count, LANES):
        out[n] = 0.0


cdef inline void copy_to_lane(Lanes* out, int n, const double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        out[j][n] = values[j]


cdef inline void store_lanes(
    double* destination, Py_ssize_t stride, Py_ssize_t count, const double* values
) noexcept nogil:
    cdef Py_ssize_t n
    if stride == sizeof(double) and count == LANES:
        copy_lanes(destination, values)
        return
    for n in range(count):
        (<double*>(<char*>destination + n * stride))[0] = values[n]


cdef inline void add_matrix_product(
    Lanes* out, Py_ssize_t row_count, const double* left, Py_ssize_t stride, Lanes* right, Py_ssize_t depth
) noexcept nogil:
    """out[j] += sum over m of left[j * stride + m] * right[m], for `row_count` rounded up to a multiple of 3."""
    # Three rows by four vectors stay in registers, and a slab of 64 rows of `right` stays in the L1 cache.
    cdef Lanes a, b, c
    cdef const double* row
    cdef Py_ssize_t slab, strip, first, row_group, j, m
    cdef double x, y, z
    cdef int n
    for slab in range((depth + 63) // 64):
        for strip in range(LANES // STRIP):
            first = strip * STRIP
            for row_group in range((row_count + 2) // 3):
                j = 3 * row_group
                row = left + j * stride
                for n in range(STRIP):
                    a[n], b[n], c[n] = out[j][first + n], out[j + 1][first + n], out[j + 2][first + n]
                for m in range(64 * slab, min(64 * slab + 64, depth)):
                    x, y, z = row[m], row[stride + m], row[2 * stride + m]
                    for n in range(STRIP):
                        a[n] += x * right[m][first + n]
                        b[n] += y * right[m][first + n]
                        c[n] += z * right[m][first + n]
                for n in range(STRIP):
                    out[j][first + n], out[j + 1][first + n], out[j + 2][first + n] = a[n], b[n], c[n]


cdef inline void transpose_block(Output out, const double* block) noexcept nogil:
    """Swap the rows and the lanes of a LANES x LANES block."""
    cdef int group, row, n
    for group in range(LANES // 4):
        for n in range(LANES):
            for row in range(4):
                out[n * LANES + 4 * group + row] = block[(4 * group + row) * LANES + n]

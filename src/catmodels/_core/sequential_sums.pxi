# The inner loops of SequentialLikelihood, for its TABULATED and PRODUCT_FORM methods.

cdef enum:
    CHUNK = 8  # the number of one pair's terms that are summed as a vector


cdef struct Trace:  # the presentations of one item
    Py_ssize_t item
    double time  # the trial of the latest presentation
    double strength  # the sum of m over the presentations, relative to the latest
    double lag_sum  # the same sum, weighted by each presentation's lag behind the latest


cdef inline void sum_weighted_rows(
    Output out, const double* rows, const double* weights, const Py_ssize_t* indices
) noexcept nogil:
    """Sum the weighted rows of length CHUNK at `indices`, which are terminated by -1.

    A sentinel is used because GCC would vectorize a counted loop across the rows.
    """
    cdef double[CHUNK] total
    cdef int n
    for n in range(CHUNK):
        total[n] = 0.0
    while indices[0] >= 0:
        for n in range(CHUNK):
            total[n] += weights[indices[0]] * rows[indices[0] * CHUNK + n]
        indices += 1
    for n in range(CHUNK):
        out[n] = total[n]


cdef inline void add_products(
    Lanes* sums, Lanes* probes, const Trace* traces, Py_ssize_t count, const double* factors, const double* items,
    Py_ssize_t dimension_count, Py_ssize_t term_count, const double* times,
) noexcept nogil:
    """Add the traces' similarities and `term_count` attention terms, without each probe's own factor.

    `probes` holds the coordinates and then the factors. With `times`, a trace counts only for later trials.
    """
    cdef Lanes first, second, total
    cdef const Trace* trace
    cdef const Trace* other
    cdef const double* point
    cdef const double* other_point
    cdef Py_ssize_t pair, m
    copy_lanes(total, sums[0])
    # Two traces at a time halve the loads and stores of the attention terms.
    for pair in range((count + 1) // 2):
        trace = traces + 2 * pair
        other = traces + min(2 * pair + 1, count - 1)
        point = items + trace.item * dimension_count
        other_point = items + other.item * dimension_count
        multiply_factors(
            first, probes + dimension_count, factors + trace.item * (dimension_count + 1), dimension_count,
            trace.strength,
        )
        multiply_factors(
            second, probes + dimension_count, factors + other.item * (dimension_count + 1), dimension_count,
            other.strength * (other != trace),
        )
        if times != NULL:
            mask_earlier_trials(first, times, trace.time, 0.0)
            mask_earlier_trials(second, times, other.time, 0.0)
        add_pair(total, first, second)
        for m in range(term_count):
            add_component_pair(sums[1 + m], probes[m], first, point[m], second, other_point[m])
    copy_lanes(sums[0], total)


cdef inline void multiply_factors(
    Output out, Lanes* probes, const double* factors, Py_ssize_t dimension_count, double strength
) noexcept nogil:
    cdef double factor = factors[0]
    cdef double weight = strength * factors[dimension_count]
    cdef Py_ssize_t m
    cdef int n
    for n in range(LANES):
        out[n] = weight * minimum(probes[0][n], factor)
    for m in range(1, dimension_count):
        factor = factors[m]
        for n in range(LANES):
            out[n] *= minimum(probes[m][n], factor)


cdef inline void add_pair(Output total, const double* first, const double* second) noexcept nogil:
    cdef int n
    for n in range(LANES):
        total[n] += first[n] + second[n]


cdef inline void add_component_pair(
    Output total, const double* x, const double* first, double first_point, const double* second, double second_point
) noexcept nogil:
    cdef int n
    for n in range(LANES):
        total[n] += first[n] * fabs(x[n] - first_point) + second[n] * fabs(x[n] - second_point)


cdef inline void mask_earlier_trials(
    Output values, const double* times, double time, double replacement
) noexcept nogil:
    """Replace the value in each lane whose trial is not later than `time`."""
    cdef double value
    cdef int n
    for n in range(LANES):
        value = values[n]
        values[n] = value if times[n] > time else replacement

# The weighted Minkowski distance d = (sum over dimensions of attention * component)^(1/r), raised to the power p. A
# component is |difference|^r on one dimension.

cdef struct Geometry:
    double r  # 1 is city-block, 2 Euclidean
    double p  # 1 is the exponential gradient, 2 the Gaussian


cdef inline double compute_component(double difference, Geometry geometry) noexcept nogil:
    if geometry.r == 1:
        return fabs(difference)
    if geometry.r == 2:
        return difference * difference
    return pow(fabs(difference), geometry.r)


cdef inline void compute_components(Output out, const double* x, const double* y, Geometry geometry) noexcept nogil:
    cdef int n
    if geometry.r == 1:
        for n in range(LANES):
            out[n] = fabs(x[n] - y[n])
    elif geometry.r == 2:
        for n in range(LANES):
            out[n] = (x[n] - y[n]) * (x[n] - y[n])
    else:
        for n in range(LANES):
            out[n] = compute_power(fabs(x[n] - y[n]), geometry.r)


cdef inline void convert_to_distance(double* out, const double* total, Geometry geometry) noexcept nogil:
    """Convert `total`, which is d^r, to d^p."""
    cdef int n
    cdef double exponent = geometry.p / geometry.r
    if exponent == 1:
        copy_lanes(out, total)
    elif exponent == 0.5:
        for n in range(LANES):
            out[n] = sqrt(total[n])
    elif exponent == 2:
        for n in range(LANES):
            out[n] = total[n] * total[n]
    else:
        for n in range(LANES):
            out[n] = compute_power(total[n], exponent)


cdef inline void compute_distance_derivative(
    double* out, const double* distance, const double* total, Geometry geometry, double infinity_substitute
) noexcept nogil:
    """Write the derivative of d^p with respect to d^r, or `infinity_substitute` where it is infinite at d = 0."""
    cdef int n
    cdef double exponent = geometry.p / geometry.r
    cdef double at_zero = infinity_substitute if exponent < 1 else 0.0
    if exponent == 1:
        fill_lanes(out, 1.0)
        return
    for n in range(LANES):
        out[n] = exponent * distance[n] / total[n] if total[n] > TINY else at_zero


cdef inline void sum_components(
    Output out, Lanes* lane_points, Lanes* attention, const double* shared_point, Py_ssize_t dimension_count,
    Geometry geometry,
) noexcept nogil:
    """Write d^r between each lane's point and `shared_point`."""
    cdef Lanes total
    cdef Py_ssize_t m
    fill_lanes(total, 0.0)
    if geometry.r == 1:
        for m in range(dimension_count):
            add_component(total, attention[m], lane_points[m], shared_point[m], 1)
    elif geometry.r == 2:
        for m in range(dimension_count):
            add_component(total, attention[m], lane_points[m], shared_point[m], 2)
    else:
        for m in range(dimension_count):
            add_component(total, attention[m], lane_points[m], shared_point[m], geometry.r)
    copy_lanes(out, total)


cdef inline void add_component(Output total, const double* weight, const double* x, double y, double r) noexcept nogil:
    """total += weight * |x - y|^r.

    Callers branch on r outside their loops and pass a literal 1 or 2, so that `total` stays in registers.
    """
    cdef int n
    if r == 1:
        for n in range(LANES):
            total[n] += weight[n] * fabs(x[n] - y)
    elif r == 2:
        for n in range(LANES):
            total[n] += weight[n] * ((x[n] - y) * (x[n] - y))
    else:
        for n in range(LANES):
            total[n] += weight[n] * compute_power(fabs(x[n] - y), r)


cdef inline void add_attention_gradient(
    Output gradient, Lanes* weights, Lanes** lane_points, const double** shared_points, Py_ssize_t m, Py_ssize_t count,
    double r,
) noexcept nogil:
    """Add the sum over j of weights[j] times the component on dimension m of lane_points[j] - shared_points[j]."""
    cdef Lanes total
    cdef Py_ssize_t j
    copy_lanes(total, gradient)
    if r == 1:
        for j in range(count):
            add_component(total, weights[j], lane_points[j][m], shared_points[j][m], 1)
    elif r == 2:
        for j in range(count):
            add_component(total, weights[j], lane_points[j][m], shared_points[j][m], 2)
    else:
        for j in range(count):
            add_component(total, weights[j], lane_points[j][m], shared_points[j][m], r)
    copy_lanes(gradient, total)


cdef inline void compute_distance(
    double* out, Lanes* lane_points, Lanes* attention, const double* shared_point, Py_ssize_t dimension_count,
    Geometry geometry,
) noexcept nogil:
    """Write d^p between each lane's point and `shared_point`."""
    cdef Lanes total
    sum_components(total, lane_points, attention, shared_point, dimension_count, geometry)
    convert_to_distance(out, total, geometry)


cdef inline void mask_withheld(
    Output distance, Output strength, const Py_ssize_t* withheld, Py_ssize_t group
) noexcept nogil:
    """Remove an exemplar of `group` from memory in the lanes whose probe withholds that group."""
    cdef int n
    for n in range(LANES):
        distance[n] = HUGE if withheld[n] == group else distance[n]
        strength[n] = 0.0 if withheld[n] == group else strength[n]


cdef inline void convert_to_similarities(
    Lanes* distances, Py_ssize_t count, const double* sensitivity, const double* nearest_distance
) noexcept nogil:
    """Replace each distance by max(e^(sensitivity * (nearest_distance - distance)), 2^-400).

    The floor has no effect on a sum, and prevents slow subnormal products.
    """
    # Two passes keep the dependency chains short, so that the processor overlaps many of them.
    cdef Lanes log2_sensitivity, min_distance
    cdef Py_ssize_t j
    cdef int n
    for n in range(LANES):
        log2_sensitivity[n] = LOG2_E * minimum(sensitivity[n], HUGE)
        min_distance[n] = nearest_distance[n]
    for j in range(count):
        for n in range(LANES):
            distances[j][n] = maximum(log2_sensitivity[n] * (min_distance[n] - distances[j][n]), -400.0)
    for j in range(count):
        for n in range(LANES):
            distances[j][n] = compute_exp2(distances[j][n])

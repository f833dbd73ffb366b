# The inner loops of the FACTORIZED and SCALED methods of summed similarity. Each compares a block of probes with a tile
# of exemplars, whose coordinates are already scaled by the sensitivity and the attention weights.

cdef enum:
    TILE = 64  # exemplars


cdef inline void add_factorized_tile(
    double* sums, Lanes* probe, const double* tile, const double* strength, Py_ssize_t count, Py_ssize_t dimension_count
) noexcept nogil:
    """Add the tile's similarities without each probe's own factor. `tile` is (dims, TILE), and holds e^2y."""
    cdef Lanes total, product
    cdef Py_ssize_t j, m
    cdef int n
    cdef double x, y, weight
    copy_lanes(total, sums)
    if dimension_count == 2:
        for j in range(count):
            x, y, weight = tile[j], tile[TILE + j], strength[j]
            for n in range(LANES):
                total[n] += weight * minimum(probe[0][n], x) * minimum(probe[1][n], y)
    else:
        for j in range(count):
            fill_lanes(product, strength[j])
            for m in range(dimension_count):
                x = tile[m * TILE + j]
                for n in range(LANES):
                    product[n] *= minimum(probe[m][n], x)
            for n in range(LANES):
                total[n] += product[n]
    copy_lanes(sums, total)


cdef inline void recompute_inexact_distances(
    Output squared_distances, Lanes* probe, const double* probe_norm, const double* point, double norm,
    Py_ssize_t dimension_count,
) noexcept nogil:
    """Sum the squared differences where cancellation in |x|^2 + |y|^2 - 2 x.y leaves an error above 1e-13 in d."""
    cdef Lanes exact, threshold
    cdef Py_ssize_t m, inexact_count = 0
    cdef int n
    for n in range(LANES):
        threshold[n] = compute_cancellation_threshold(probe_norm[n] + norm)
        inexact_count += squared_distances[n] < threshold[n]
    if inexact_count:
        fill_lanes(exact, 0.0)
        for m in range(dimension_count):
            for n in range(LANES):
                exact[n] += (probe[m][n] + 0.5 * point[m]) * (probe[m][n] + 0.5 * point[m])
        for n in range(LANES):
            squared_distances[n] = exact[n] if squared_distances[n] < threshold[n] else squared_distances[n]


cdef inline double compute_cancellation_threshold(double norms) noexcept nogil:
    return norms * (1e-5 * norms + 1e-12)


cdef inline void add_scaled_tile(
    Output sums, Lanes* squared_distances, Lanes* probe, const double* probe_norm, const double* tile,
    const double* norms, const double* strength, Py_ssize_t count, Py_ssize_t dimension_count, bint is_gaussian,
) noexcept nogil:
    """Add the tile's similarities. Each row of `tile` is -2 y, so the squared distances are a matrix product."""
    cdef Lanes min_squared_distance, distance
    cdef Py_ssize_t j, inexact_count = 0
    cdef double max_norm = 0
    cdef int n
    for j in range(count):
        max_norm = maximum(norms[j], max_norm)
        for n in range(LANES):
            squared_distances[j][n] = probe_norm[n] + norms[j]
    add_matrix_product(squared_distances, count, tile, dimension_count, probe, dimension_count)
    if is_gaussian:
        for j in range(count):
            for n in range(LANES):
                sums[n] += strength[j] * compute_exp2(-squared_distances[j][n])
        return
    fill_lanes(min_squared_distance, INFINITY)
    for j in range(count):
        for n in range(LANES):
            min_squared_distance[n] = minimum(squared_distances[j][n], min_squared_distance[n])
    for n in range(LANES):
        inexact_count += min_squared_distance[n] < compute_cancellation_threshold(probe_norm[n] + max_norm)
    for j in range(count if inexact_count else 0):
        recompute_inexact_distances(
            squared_distances[j], probe, probe_norm, tile + j * dimension_count, norms[j], dimension_count
        )
    # The square roots are computed one row ahead of the exponentials, so that the divider and the multipliers overlap.
    for n in range(LANES):
        distance[n] = sqrt(squared_distances[0][n])
    for j in range(count):
        for n in range(LANES):
            sums[n] += strength[j] * compute_exp2(-distance[n])
            distance[n] = sqrt(squared_distances[j + 1][n])

# Rules with exceptions (Nosofsky & Palmeri, 1998, Equations 1-4).
#
# A cut is a criterion on one dimension, a span the interval between two cuts, and a piece a product
# of spans with a category. A rule's pieces tile the space, so its probabilities are sums of positive
# terms and keep their accuracy in the tails. Cuts 0 and 1 are minus and plus infinity.

cdef enum:
    CUT_CACHE_SIZE = 9


cdef inline void compute_cut_probabilities(
    Output below, Output above, const double* x, const double* cut, const double* precision
) noexcept nogil:
    """Write the probabilities that the percept of x falls below and above the cut."""
    cdef int n
    cdef double tail
    for n in range(LANES):
        tail = compute_normal_tail(minimum(fabs(cut[n] - x[n]) * precision[n], 40.0))
        tail = 0.5 if x[n] == cut[n] else tail
        below[n] = 1.0 - tail if x[n] < cut[n] else tail
        above[n] = tail if x[n] < cut[n] else 1.0 - tail


def compute_rule_mixture(
    const double[:, ::1] probes,  # (probes, dims)
    Py_ssize_t first_event,  # the index of the first probe among the events of all sequences
    const Py_ssize_t[::1] event_keys,  # (events of one sequence, or 0)
    const Py_ssize_t[:, :, ::1] hidden_key_ranges,  # (sequences, exceptions, 2): the keys that exclude each exception
    const Py_ssize_t[::1] cut_dimensions,  # (cuts,)
    const Py_ssize_t[:, ::1] spans,  # (spans, 2): lower and upper cut
    const Py_ssize_t[:, ::1] pieces,  # (pieces, 3): first span, end of its spans, category
    const Py_ssize_t[:, ::1] rules,  # (rules, 4): first piece, end, first row of `rule_exceptions`, end
    const Py_ssize_t[:, ::1] rule_exceptions,  # (entries, 2): row of `exceptions`, category
    const double[:, ::1] exceptions,  # (distinct exceptions, dims)
    double r,
    double p,
    const double[:, :] cuts,  # (batch, cuts)
    const double[:, :] attention,  # (batch, dims)
    const double[:] sensitivity,  # (batch,)
    const double[:] criterion,  # (batch,)
    const double[:] noise,  # (batch,)
    double[:, :, :, :] out,  # (batch, rules, probes, categories)
):
    """Write the response probabilities of each rule with its exceptions."""
    cdef Py_ssize_t vector_count = out.shape[0]
    cdef Py_ssize_t probe_count = out.shape[2]
    cdef Py_ssize_t category_count = out.shape[3]
    cdef Py_ssize_t dimension_count = probes.shape[1]
    cdef Py_ssize_t cut_count = cut_dimensions.shape[0]
    cdef Geometry geometry = Geometry(r, p)
    cdef Scratch scratch = Scratch()
    cdef Lanes* probe = scratch.allocate_lanes(dimension_count)
    cdef Lanes* lane_attention = scratch.allocate_lanes(dimension_count)
    cdef Lanes* lane_cuts = scratch.allocate_lanes(cut_count)
    cdef Lanes* cached_probabilities = scratch.allocate_lanes(cut_count * CUT_CACHE_SIZE * 2)
    cdef double* cached_levels = scratch.allocate_doubles(cut_count * CUT_CACHE_SIZE)
    cdef Py_ssize_t* cached_counts = scratch.allocate_indices(cut_count)
    cdef double** below = <double**>scratch.allocate_indices(cut_count)
    cdef double** above = <double**>scratch.allocate_indices(cut_count)
    cdef Lanes* similarity = scratch.allocate_lanes(exceptions.shape[0])
    cdef Lanes* evidence = scratch.allocate_lanes(category_count)
    cdef Lanes lane_sensitivity, lane_criterion, precision, total, mass
    # The lanes run along the longer of the batch and the probes; a stride of 0 broadcasts the other.
    cdef bint is_lane_per_vector = vector_count >= probe_count or vector_count >= LANES
    cdef Py_ssize_t lane_axis_length = vector_count if is_lane_per_vector else probe_count
    cdef Py_ssize_t block, other_index, count, vector, i, j, k, m, rule, piece, span, lower, upper
    cdef Py_ssize_t cache_index, cache_end, sequence, key, exception
    cdef int n
    cdef double inside, level, elapsed_ns = 0
    cdef double block_ns = (
        exceptions.shape[0] * (30.0 + 4 * dimension_count) + 10.0 * (spans.shape[0] + rule_exceptions.shape[0])
    )
    with nogil:
        for block in range(count_blocks(lane_axis_length)):
            count = count_active_lanes(block * LANES, lane_axis_length)
            for other_index in range(probe_count if is_lane_per_vector else vector_count):
                vector, i = (block * LANES, other_index) if is_lane_per_vector else (other_index, block * LANES)
                if other_index == 0 or not is_lane_per_vector:
                    load_lanes(
                        lane_sensitivity, &sensitivity[vector], is_lane_per_vector * sensitivity.strides[0], count
                    )
                    load_lanes(lane_criterion, &criterion[vector], is_lane_per_vector * criterion.strides[0], count)
                    load_lanes(precision, &noise[vector], is_lane_per_vector * noise.strides[0], count)
                    for n in range(LANES):
                        precision[n] = 1.0 / maximum(precision[n], TINY)
                    for m in range(dimension_count):
                        load_lanes(
                            lane_attention[m], &attention[vector, m], is_lane_per_vector * attention.strides[0], count
                        )
                    for j in range(2, cut_count):
                        load_lanes(lane_cuts[j], &cuts[vector, j], is_lane_per_vector * cuts.strides[0], count)
                        cached_counts[j] = 0
                for m in range(dimension_count):
                    load_lanes(probe[m], &probes[i, m], (not is_lane_per_vector) * probes.strides[0], count)
                for j in range(2, cut_count):
                    # Stimuli on a grid share a few levels, whose probabilities are cached.
                    level = probes[i, cut_dimensions[j]]
                    cache_index = j * CUT_CACHE_SIZE
                    cache_end = cache_index + cached_counts[j]
                    while cache_index < cache_end and cached_levels[cache_index] != level:
                        cache_index += 1
                    below[j] = cached_probabilities[2 * cache_index]
                    above[j] = cached_probabilities[2 * cache_index + 1]
                    if cache_index == cache_end:
                        compute_cut_probabilities(below[j], above[j], probe[cut_dimensions[j]], lane_cuts[j], precision)
                        cached_levels[cache_index] = level
                        cached_counts[j] = min(cached_counts[j] + 1, CUT_CACHE_SIZE - 1)
                for j in range(exceptions.shape[0]):
                    compute_distance(total, probe, lane_attention, &exceptions[j, 0], dimension_count, geometry)
                    for n in range(LANES):
                        similarity[j][n] = compute_exp(-lane_sensitivity[n] * total[n])
                for n in range((1 if is_lane_per_vector else count) if event_keys.shape[0] else 0):
                    sequence = (first_event + i + n) // event_keys.shape[0]
                    key = event_keys[(first_event + i + n) % event_keys.shape[0]]
                    for j in range(exceptions.shape[0]):
                        if hidden_key_ranges[sequence, j, 0] <= key <= hidden_key_ranges[sequence, j, 1]:
                            if is_lane_per_vector:
                                fill_lanes(similarity[j], 0.0)
                            similarity[j][n] = 0.0
                poll_interrupt(&elapsed_ns, block_ns)
                for rule in range(rules.shape[0]):
                    for k in range(category_count):
                        fill_lanes(evidence[k], 0.0)
                    for piece in range(rules[rule, 0], rules[rule, 1]):
                        copy_lanes(mass, lane_criterion)
                        for span in range(pieces[piece, 0], pieces[piece, 1]):
                            lower, upper = spans[span, 0], spans[span, 1]
                            if lower == 0:
                                multiply_lanes(mass, below[upper])
                            elif upper == 1:
                                multiply_lanes(mass, above[lower])
                            else:
                                # below[upper] - below[lower], in a form that does not cancel in either tail
                                for n in range(LANES):
                                    inside = below[upper][n] * above[lower][n] - below[lower][n] * above[upper][n]
                                    mass[n] *= maximum(inside, 0.0)
                        k = pieces[piece, 2]
                        for n in range(LANES):
                            evidence[k][n] += mass[n]
                    copy_lanes(total, lane_criterion)
                    for j in range(rules[rule, 2], rules[rule, 3]):
                        exception, k = rule_exceptions[j, 0], rule_exceptions[j, 1]
                        for n in range(LANES):
                            evidence[k][n] += similarity[exception][n]
                            total[n] += similarity[exception][n]
                    for n in range(LANES):
                        total[n] = 1.0 / total[n]
                    for k in range(category_count):
                        for n in range(LANES):
                            mass[n] = minimum(evidence[k][n] * total[n], 1.0)
                        store_lanes(&out[vector, rule, i, k], out.strides[0 if is_lane_per_vector else 2], count, mass)

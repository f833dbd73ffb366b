# Mixtures of observer types: mean probabilities, and generalization profiles (Nosofsky & Palmeri, 1998, Appendix A).
# `weights` is (batch, types), and `probabilities` is (batch, types, events, categories).
#
# Fewer than LANES types are summed in the same order whichever axis is in the lanes, so that no result depends on the
# batch size.

def mix_types(const double[:, :] weights, const double[:, :, :, :] probabilities, double[:, :, :] out):
    """Write the weighted sum over types to `out`, which is (batch, events, categories)."""
    cdef Py_ssize_t vector_count = weights.shape[0]
    cdef Py_ssize_t type_count = weights.shape[1]
    cdef Lanes* lane_weights
    cdef Lanes total, values
    cdef Py_ssize_t vector, observer_type, i, k, block, type_block, count
    cdef bint is_lane_per_vector = LANES > type_count <= vector_count
    cdef double mean
    cdef Scratch scratch = Scratch()
    lane_weights = scratch.allocate_lanes(type_count if is_lane_per_vector else count_blocks(type_count))
    with nogil:
        for block in range(count_blocks(vector_count) if is_lane_per_vector else vector_count):
            vector = block * LANES if is_lane_per_vector else block
            count = count_active_lanes(vector, vector_count)
            for observer_type in range(type_count):
                if is_lane_per_vector:
                    load_lanes(lane_weights[observer_type], &weights[vector, observer_type], weights.strides[0], count)
                else:
                    lane_weights[observer_type // LANES][observer_type % LANES] = weights[vector, observer_type]
            for i in range(out.shape[1]):
                for k in range(out.shape[2]):
                    fill_lanes(total, 0.0)
                    if is_lane_per_vector:
                        for observer_type in range(type_count):
                            load_lanes(
                                values, &probabilities[vector, observer_type, i, k], probabilities.strides[0], count
                            )
                            add_product(total, lane_weights[observer_type], values)
                        store_lanes(&out[vector, i, k], out.strides[0], count, total)
                    elif type_count < LANES:
                        mean = 0
                        for observer_type in range(type_count):
                            mean += lane_weights[0][observer_type] * probabilities[vector, observer_type, i, k]
                        out[vector, i, k] = mean
                    else:
                        for type_block in range(count_blocks(type_count)):
                            observer_type = type_block * LANES
                            count = count_active_lanes(observer_type, type_count)
                            load_lanes(
                                values, &probabilities[vector, observer_type, i, k], probabilities.strides[1], count
                            )
                            add_product(total, lane_weights[type_block], values)
                        out[vector, i, k] = sum_lanes(total)


cdef inline void convert_to_majority(double* p, Py_ssize_t majority_count) noexcept nogil:
    """Replace a response's probability by that of its occurring `majority_count` times before the other does."""
    cdef Lanes total, power
    cdef Py_ssize_t j
    cdef double ratio
    cdef int n
    if majority_count == 2:
        for n in range(LANES):
            p[n] = p[n] * p[n] * (3.0 - 2.0 * p[n])
        return
    fill_lanes(total, 1.0)
    copy_lanes(power, p)
    for j in range(majority_count - 1, 0, -1):
        ratio = (majority_count - 1.0 + j) / j
        for n in range(LANES):
            total[n] = 1.0 + ratio * (1.0 - p[n]) * total[n]
            power[n] *= p[n]
    for n in range(LANES):
        p[n] = power[n] * total[n]


cdef inline void load_majorities(
    Lanes* out, const double[:, :, :, :] probabilities, const Py_ssize_t[::1] events,
    Py_ssize_t vector, Py_ssize_t observer_type, int axis, Py_ssize_t count, Py_ssize_t majority_count,
) noexcept nogil:
    cdef Py_ssize_t i, k, category_count = probabilities.shape[3]
    for i in range(events.shape[0]):
        for k in range(category_count):
            load_lanes(out[0], &probabilities[vector, observer_type, events[i], k], probabilities.strides[axis], count)
            if majority_count > 1:
                convert_to_majority(out[0], majority_count)
            out += 1


def compute_listed_profiles(
    const double[:, :] weights,
    const double[:, :, :, :] probabilities,
    const Py_ssize_t[::1] events,
    Py_ssize_t majority_count,
    const Py_ssize_t[:, ::1] profiles,  # (profiles, listed events): a category each
    double[:, :] out,  # (batch, profiles)
):
    """Write the probability of each listed profile in the population."""
    cdef Py_ssize_t vector_count = weights.shape[0]
    cdef Py_ssize_t type_count = weights.shape[1]
    cdef Py_ssize_t category_count = probabilities.shape[3]
    cdef Py_ssize_t profile_count = profiles.shape[0]
    cdef Scratch scratch = Scratch()
    cdef Lanes* majority = scratch.allocate_lanes(events.shape[0] * category_count)
    cdef Lanes* totals = scratch.allocate_lanes(profile_count)
    cdef Lanes lane_weights, product
    cdef double elapsed_ns = 0
    cdef bint is_lane_per_vector = LANES > type_count <= vector_count
    cdef int n, axis = 0 if is_lane_per_vector else 1
    cdef Py_ssize_t count = 0
    cdef Py_ssize_t outer_index, inner_index, vector, observer_type, profile, i
    with nogil:
        for outer_index in range(count_blocks(vector_count) if is_lane_per_vector else vector_count):
            vector = outer_index * LANES if is_lane_per_vector else outer_index
            for profile in range(profile_count):
                fill_lanes(totals[profile], 0.0)
            for inner_index in range(type_count if is_lane_per_vector else count_blocks(type_count)):
                observer_type = inner_index if is_lane_per_vector else inner_index * LANES
                if is_lane_per_vector:
                    count = count_active_lanes(vector, vector_count)
                else:
                    count = count_active_lanes(observer_type, type_count)
                load_zero_padded(lane_weights, &weights[vector, observer_type], weights.strides[axis], count)
                poll_interrupt(&elapsed_ns, 10.0 * profile_count * events.shape[0])
                load_majorities(majority, probabilities, events, vector, observer_type, axis, count, majority_count)
                for profile in range(profile_count):
                    copy_lanes(product, lane_weights)
                    for i in range(events.shape[0]):
                        multiply_lanes(product, majority[i * category_count + profiles[profile, i]])
                    for n in range(LANES):
                        totals[profile][n] += product[n]
            for profile in range(profile_count):
                if is_lane_per_vector:
                    store_lanes(&out[vector, profile], out.strides[0], count, totals[profile])
                else:
                    for observer_type in range(1, min(type_count, LANES)):
                        totals[profile][0] += totals[profile][observer_type]
                    out[vector, profile] = totals[profile][0]


cdef inline void expand_profiles(
    Lanes* table, Lanes* majority, Py_ssize_t event_count, Py_ssize_t category_count
) noexcept nogil:
    """Expand table[0] to its product with each profile's probability. The last event varies fastest."""
    cdef Py_ssize_t i, profile, k, profile_count = 1
    cdef Lanes prefix
    cdef int n
    for i in range(event_count):
        for profile in range(profile_count - 1, -1, -1):
            copy_lanes(prefix, table[profile])
            for k in range(category_count):
                for n in range(LANES):
                    table[profile * category_count + k][n] = prefix[n] * majority[i * category_count + k][n]
        profile_count *= category_count


def compute_all_profiles(
    const double[:, :] weights,
    const double[:, :, :, :] probabilities,
    const Py_ssize_t[::1] events,
    Py_ssize_t majority_count,
    Py_ssize_t head_event_count,
    double[:, :, ::1] out,  # (batch, profiles of the first `head_event_count` events, profiles of the rest)
    Py_ssize_t first,
    Py_ssize_t last,
):
    """Write rows [first, last) of `out`, a matrix product over types of head profiles and tail profiles."""
    cdef Py_ssize_t type_count = weights.shape[1]
    cdef Py_ssize_t category_count = probabilities.shape[3]
    cdef Py_ssize_t tail_count = out.shape[2]
    cdef Scratch scratch = Scratch()
    cdef Lanes* majority = scratch.allocate_lanes(events.shape[0] * category_count)
    cdef Lanes* heads = scratch.allocate_lanes(out.shape[1] + 2)
    cdef Lanes* tails = scratch.allocate_lanes(tail_count + LANES)
    cdef Lanes* transposed_tails = scratch.allocate_lanes(LANES)
    cdef Py_ssize_t row_count = last - first + 2
    cdef Lanes* totals = scratch.allocate_lanes(count_blocks(tail_count) * row_count)
    cdef Py_ssize_t vector, observer_type, block, count, row, j
    cdef double elapsed_ns = 0
    with nogil:
        for vector in range(weights.shape[0]):
            for j in range(count_blocks(tail_count) * row_count):
                fill_lanes(totals[j], 0.0)
            for block in range(count_blocks(type_count)):
                observer_type = block * LANES
                count = count_active_lanes(observer_type, type_count)
                load_majorities(majority, probabilities, events, vector, observer_type, 1, count, majority_count)
                load_lanes(heads[0], &weights[vector, observer_type], weights.strides[1], count)
                fill_lanes(tails[0], 1.0)
                expand_profiles(heads, majority, head_event_count, category_count)
                expand_profiles(
                    tails, majority + head_event_count * category_count, events.shape[0] - head_event_count,
                    category_count,
                )
                for j in range(count_blocks(tail_count)):
                    poll_interrupt(&elapsed_ns, 100.0 * row_count)
                    transpose_block(transposed_tails[0], tails[j * LANES])
                    add_matrix_product(
                        totals + j * row_count, last - first, heads[first], LANES, transposed_tails, count
                    )
            for j in range(count_blocks(tail_count)):
                for row in range(first, last):
                    count = count_active_lanes(j * LANES, tail_count)
                    store_lanes(
                        &out[vector, row, j * LANES], sizeof(double), count, totals[j * row_count + row - first]
                    )

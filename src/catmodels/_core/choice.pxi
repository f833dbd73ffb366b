# Choice rules, which convert the evidence for each category to response probabilities.

cdef inline void compute_softmax(Lanes* probabilities, Lanes* logits, double* total, Py_ssize_t count) noexcept nogil:
    """Write probabilities proportional to e^logit.

    `logits` are shifted in place to a maximum of 0, and `total` receives the sum of e^logit after the shift.
    """
    cdef Lanes difference, max_logit, inverse
    cdef Py_ssize_t k
    cdef int n
    cdef double odds
    if count == 2:  # the larger logit needs no exponential
        for n in range(LANES):
            difference[n] = logits[0][n] - logits[1][n]
        for n in range(LANES):
            inverse[n] = compute_exp(-fabs(difference[n]))
        for n in range(LANES):
            total[n] = 1.0 + inverse[n]
        for n in range(LANES):
            odds = inverse[n]
            inverse[n] = 1.0 / (1.0 + odds)
            probabilities[0][n] = (odds if difference[n] < 0 else 1.0) * inverse[n]
            probabilities[1][n] = (1.0 if difference[n] < 0 else odds) * inverse[n]
        for n in range(LANES):
            logits[0][n], logits[1][n] = minimum(difference[n], 0.0), minimum(-difference[n], 0.0)
        return
    copy_lanes(max_logit, logits[0])
    for k in range(1, count):
        for n in range(LANES):
            max_logit[n] = maximum(logits[k][n], max_logit[n])
    fill_lanes(inverse, 0.0)
    for k in range(count):
        for n in range(LANES):
            logits[k][n] -= max_logit[n]
        for n in range(LANES):
            probabilities[k][n] = compute_exp(logits[k][n])
            inverse[n] += probabilities[k][n]
    copy_lanes(total, inverse)
    for n in range(LANES):
        inverse[n] = 1.0 / inverse[n]
    for k in range(count):
        multiply_lanes(probabilities[k], inverse)


cdef void compute_choice_probabilities(
    Lanes* sums, Lanes* nearest, Lanes* sensitivity, bint is_sensitivity_by_category, const double* gamma,
    Lanes* log_bias, Py_ssize_t count,
) noexcept nogil:
    """Replace `sums` by probabilities proportional to bias * (sums * e^(-sensitivity * nearest))^gamma.

    `nearest` is overwritten.
    """
    cdef Lanes* logits = nearest
    cdef Lanes max_sensitivity, min_distance, max_logit, logs, total
    cdef Py_ssize_t k, non_unit_count
    cdef int n
    # The minimum distance is subtracted before the multiplication by the sensitivity, which could overflow.
    copy_lanes(max_sensitivity, sensitivity[0])
    for k in range(count if is_sensitivity_by_category else 0):
        for n in range(LANES):
            max_sensitivity[n] = maximum(maximum(sensitivity[k][n], TINY), max_sensitivity[n])
    for k in range(count if is_sensitivity_by_category else 0):
        for n in range(LANES):
            nearest[k][n] *= sensitivity[k][n] / max_sensitivity[n]
    copy_lanes(min_distance, nearest[0])
    for k in range(1, count):
        for n in range(LANES):
            min_distance[n] = minimum(nearest[k][n], min_distance[n])
    for k in range(count):
        non_unit_count = 0
        for n in range(LANES):
            non_unit_count += sums[k][n] != 1.0
        fill_lanes(logs, 0.0)
        if non_unit_count:  # a prototype's sum is 1, and needs no logarithm
            for n in range(LANES):
                logs[n] = compute_log(maximum(sums[k][n], TINY))
        for n in range(LANES):
            logits[k][n] = maximum(logs[n] - max_sensitivity[n] * (nearest[k][n] - min_distance[n]), -HUGE)
    # Gamma multiplies differences from the maximum, so the product cannot overflow to +inf or absorb the log bias.
    copy_lanes(max_logit, logits[0])
    for k in range(1, count):
        for n in range(LANES):
            max_logit[n] = maximum(logits[k][n], max_logit[n])
    for k in range(count):
        for n in range(LANES):
            logits[k][n] = maximum(gamma[n] * (logits[k][n] - max_logit[n]), -HUGE) + log_bias[k][n]
    compute_softmax(sums, logits, total, count)


cdef inline void load_log_bias(
    Lanes* out, const ArrayView* bias, Py_ssize_t vector, Py_ssize_t count, Py_ssize_t category_count
) noexcept nogil:
    cdef Py_ssize_t k
    cdef int n
    for k in range(category_count):
        load_lanes(out[k], get_element(bias, vector, k), bias.strides[0], count)
        for n in range(LANES):
            out[k][n] = compute_log(maximum(out[k][n], TINY)) if out[k][n] > 0 else -INFINITY


def apply_power_choice_rule(const double[:, :, :] sums, const double[:] gamma, bias, double[:, :, :] out):
    """Write probabilities proportional to bias * sums^gamma.

    `sums` and `out` are (batch, probes, categories), and `bias` is (batch, categories). The lanes run along the longer
    of the batch and the probes.
    """
    cdef Py_ssize_t category_count = sums.shape[2]
    cdef Py_ssize_t block, other_index, count, vector, i, k
    cdef bint is_lane_per_vector = sums.shape[0] >= sums.shape[1]
    cdef int lane_axis = 0 if is_lane_per_vector else 1
    cdef Scratch scratch = Scratch()
    cdef Lanes* probabilities = scratch.allocate_lanes(3 * category_count + 2)
    cdef Lanes* nearest = probabilities + category_count
    cdef Lanes* log_bias = nearest + category_count
    cdef Lanes* lane_gamma = log_bias + category_count
    cdef Lanes* sensitivity = lane_gamma + 1  # 0, as the sums are absolute
    cdef ArrayView bias_view
    initialize_view(&bias_view, bias, b"d")
    with nogil:
        for block in range(count_blocks(sums.shape[lane_axis])):
            count = count_active_lanes(block * LANES, sums.shape[lane_axis])
            for other_index in range(sums.shape[1 - lane_axis]):
                vector, i = (block * LANES, other_index) if is_lane_per_vector else (other_index, block * LANES)
                if other_index == 0 or not is_lane_per_vector:
                    load_lanes(lane_gamma[0], &gamma[vector], gamma.strides[0], count if is_lane_per_vector else 1)
                    load_log_bias(log_bias, &bias_view, vector, count if is_lane_per_vector else 1, category_count)
                for k in range(category_count):
                    load_lanes(probabilities[k], &sums[vector, i, k], sums.strides[lane_axis], count)
                    fill_lanes(nearest[k], 0.0)
                compute_choice_probabilities(
                    probabilities, nearest, sensitivity, False, lane_gamma[0], log_bias, category_count
                )
                for k in range(category_count):
                    store_lanes(&out[vector, i, k], out.strides[lane_axis], count, probabilities[k])

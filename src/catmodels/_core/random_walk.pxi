# The random walk of EBRW (Nosofsky & Palmeri, 1997).

cdef inline double compute_one_minus_exp(double x) noexcept nogil:
    """Return 1 - e^-x for x >= 0, without cancellation near 0."""
    cdef double series = 1.0 - x * (1.0 / 7 - x * (1.0 / 56 - x * (1.0 / 504)))
    series = x * (1.0 - x * (0.5 - x * (1.0 / 6 - x * (1.0 / 24 - x * (1.0 / 120 - x * (1.0 / 720) * series)))))
    cdef double direct = 1.0 - compute_exp(-x)
    return series if x < 0.1 else direct


def compute_random_walk(const double[:, ::1] odds, const double[:, ::1] boundaries, double[:, ::1] out):
    """Write the probabilities of absorption at the upper and the lower boundary, and the mean number of steps.

    `odds` is (2, walks): the relative probabilities of a step up and down. `boundaries` is (2, walks): the distances to
    the upper and the lower boundary. `out` is (3, walks).
    """
    cdef Lanes up, down, upper, lower, log_odds, drift, distance_ahead, distance_behind
    cdef Lanes with_drift, against_drift, normalizer, odds_complement, steps
    cdef Py_ssize_t block, first, count
    cdef double series, displacement
    cdef int n
    with nogil:
        for block in range(count_blocks(odds.shape[1])):
            first = block * LANES
            count = count_active_lanes(block * LANES, odds.shape[1])
            load_lanes(up, &odds[0, first], sizeof(double), count)
            load_lanes(down, &odds[1, first], sizeof(double), count)
            load_lanes(upper, &boundaries[0, first], sizeof(double), count)
            load_lanes(lower, &boundaries[1, first], sizeof(double), count)
            for n in range(LANES):
                log_odds[n] = compute_log(minimum(maximum(up[n] / maximum(down[n], TINY), TINY), HUGE))
            for n in range(LANES):
                drift[n] = maximum(fabs(log_odds[n]), 1e-100)
                distance_ahead[n] = lower[n] if log_odds[n] < 0 else upper[n]
                distance_behind[n] = upper[n] if log_odds[n] < 0 else lower[n]
            for n in range(LANES):
                with_drift[n] = compute_one_minus_exp(distance_behind[n] * drift[n])
            for n in range(LANES):
                against_drift[n] = (
                    compute_exp(-distance_behind[n] * drift[n]) * compute_one_minus_exp(distance_ahead[n] * drift[n])
                )
            for n in range(LANES):
                normalizer[n] = 1.0 / (with_drift[n] + against_drift[n])
                with_drift[n] *= normalizer[n]
                against_drift[n] *= normalizer[n]
                up[n] = against_drift[n] if log_odds[n] < 0 else with_drift[n]
                down[n] = with_drift[n] if log_odds[n] < 0 else against_drift[n]
            for n in range(LANES):
                odds_complement[n] = compute_one_minus_exp(drift[n])
            for n in range(LANES):
                # Near a drift of 0 the exact form suffers from cancellation, so its series is used.
                series = upper[n] * lower[n] * (1.0 + (distance_behind[n] - distance_ahead[n]) * drift[n] * (1.0 / 6))
                displacement = distance_ahead[n] * with_drift[n] - distance_behind[n] * against_drift[n]
                steps[n] = displacement * (2.0 - odds_complement[n]) / odds_complement[n]
                steps[n] = series if drift[n] * (upper[n] + lower[n]) < 1e-5 else steps[n]
            store_lanes(&out[0, first], sizeof(double), count, up)
            store_lanes(&out[1, first], sizeof(double), count, down)
            store_lanes(&out[2, first], sizeof(double), count, steps)

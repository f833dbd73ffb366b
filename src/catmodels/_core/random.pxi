# Counter-based random numbers.
#
# A number is a hash of the seed, the learner and a counter. A learner therefore draws the same trial orders whatever
# the parameters, the batch or the thread.

cdef inline uint64_t draw_bits(uint64_t stream, uint64_t counter) noexcept nogil:
    """Return output number `counter` of the SplitMix64 generator whose seed is `stream`."""
    cdef uint64_t z = stream + counter * 0x9e3779b97f4a7c15ULL
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL
    return z ^ (z >> 31)


cdef inline double draw_uniform(uint64_t stream, uint64_t counter) noexcept nogil:
    """Return a uniform value in [0, 1)."""
    return from_bits((draw_bits(stream, counter) >> 12) | to_bits(1.0)) - 1.0


cdef inline Py_ssize_t draw_index(uint64_t stream, uint64_t counter, uint64_t count) noexcept nogil:
    """Return a uniform integer in [0, count)."""
    return ((draw_bits(stream, counter) >> 32) * count) >> 32


cdef inline void draw_normal_pair(Output first, Output second, const uint64_t* stream, uint64_t counter) noexcept nogil:
    """Draw two independent standard normal values in each lane, by the Box-Muller method."""
    cdef uint64_t bits
    cdef double radius, x, s, sine
    cdef int n
    for n in range(LANES):
        bits = draw_bits(stream[n], counter)
        radius = sqrt(-2.0 * compute_log(2.0 - from_bits((bits >> 32) << 20 | to_bits(1.0))))
        x = (from_bits((bits & 0x7fffffffULL) << 21 | to_bits(1.0)) - 1.5) * 3.141592653589793
        s = x * x
        sine = ((1.6059043836821613e-10 * s - 2.505210838544172e-08) * s + 2.7557319223985893e-06) * s
        sine = x * ((((sine - 0.0001984126984126984) * s + 0.008333333333333333) * s - 0.16666666666666666) * s + 1.0)
        first[n] = radius * sine
        second[n] = from_bits(to_bits(radius * sqrt(maximum(1.0 - sine * sine, 0.0))) ^ (bits >> 31) << 63)

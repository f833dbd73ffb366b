# Branch-free elementary functions. A call into libm would prevent the enclosing loop from vectorizing. The polynomials
# are Chebyshev interpolants with a relative error of about 1e-15. They are split into short dependency chains, because
# one long Horner chain is bound by latency.

cdef extern from *:
    const double LOG2_E "1.4426950408889634"
    const double LN_2 "0.6931471805599453"
    const double ROUNDING_OFFSET "6755399441055744.0"  # 1.5 * 2^52: adding it leaves an integer in the low bits
    const double TINY "1e-300"
    const double HUGE "1e300"


cdef inline uint64_t to_bits(double value) noexcept nogil:
    cdef uint64_t bits = 0
    memcpy(&bits, &value, 8)
    return bits


cdef inline double from_bits(uint64_t bits) noexcept nogil:
    cdef double value = 0
    memcpy(&value, &bits, 8)
    return value


cdef inline double compute_exp2(double x) noexcept nogil:
    """Return 2^x, for |x| <= 1021."""
    cdef double rounded = x + ROUNDING_OFFSET
    cdef double r = x - (rounded - ROUNDING_OFFSET)
    cdef double s = r * r
    cdef double high = (7.070977866508138e-09 * r + 1.0205905413765595e-07) * r + 1.3215451633221434e-06
    high = high * s + (1.5252672924850737e-05 * r + 0.00015403530424776529)
    high = high * s + (0.0013333558200794592 * r + 0.009618129107618665)
    high = high * s + (0.05550410866465167 * r + 0.24022650695910075)
    return from_bits(to_bits(high * s + (0.6931471805599462 * r + 1.0)) + (to_bits(rounded) << 52))


cdef inline double compute_exp(double x) noexcept nogil:
    """Return e^x for x <= 707, and 0 where that would underflow."""
    cdef double value = compute_exp2(x * LOG2_E)
    return 0.0 if x < -707.0 else value


cdef inline double compute_log(double x) noexcept nogil:
    """Return ln x, for finite x >= 1e-307."""
    # The offset moves the mantissa into [sqrt(1/2), sqrt(2)), where the series in s is short.
    cdef uint64_t exponent = (to_bits(x) + 0x00095f619980c433ULL) >> 52
    cdef double mantissa = from_bits(to_bits(x) - ((exponent - 1023) << 52))
    cdef double s = (mantissa - 1.0) / (mantissa + 1.0)
    cdef double u = s * s
    cdef double series = 0.14617807153417325 * u + 0.15331611722055008
    series = (series * u + 0.1818289243253687) * u + 0.22222211089379496
    series = (series * u + 0.28571428626253836) * u + 0.3999999999989889
    series = (series * u + 0.666666666666667) * u + 2.0
    return (from_bits(to_bits(ROUNDING_OFFSET) + exponent) - (ROUNDING_OFFSET + 1023.0)) * LN_2 + series * s


cdef inline double compute_power(double x, double exponent) noexcept nogil:
    """Return x^exponent, for x >= 0 and exponent > 0."""
    cdef double value = compute_exp(exponent * compute_log(maximum(x, TINY)))
    return value if x > 0 else 0.0


cdef inline double compute_normal_tail(double z) noexcept nogil:
    """Return the standard normal's mass above z >= 0, with full relative accuracy far into the tail."""
    cdef double t = 5.0 / (5.0 + z)
    cdef double u = 2.0 * t - 1.0
    cdef double s = (u * u) * (u * u)
    cdef double cubic = (2.6513383554114395e-09 * s + 7.228986277142856e-08) * s + 9.953869839803028e-06
    cubic = (cubic * s + 0.000598675395602394) * s + 0.0627066313343644
    cdef double square = (-9.783789075303093e-09 * s - 5.530916108000552e-07) * s - 1.187539785513322e-05
    square = (square * s + 0.00415901334916059) * s + 0.09906112319397696
    cdef double linear = (-1.2202262837597817e-08 * s - 7.995291829355127e-07) * s - 0.00010898011758376276
    linear = (linear * s + 0.013823727738198188) * s + 0.1330765005780103
    cdef double constant = (8.383271247565285e-08 * s + 3.336508831875873e-06) * s - 0.0001595738044328337
    constant = (constant * s + 0.03300407323480659) * s + 0.15383860995001267
    cdef double polynomial = (cubic * u + square) * (u * u) + (linear * u + constant)
    return polynomial * t * compute_exp(-0.5 * z * z)


cdef inline double compute_normal_cdf(double z) noexcept nogil:
    if fabs(z) > 8.5:  # to double precision
        return z > 0
    return compute_normal_tail(-z) if z < 0 else 1.0 - compute_normal_tail(z)


cdef inline double compute_logistic(double x) noexcept nogil:
    return 1.0 / (1.0 + compute_exp(minimum(-x, 700.0)))

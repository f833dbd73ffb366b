"""Which builds of the kernels this x86-64 processor and its operating system support."""

# CPUID is read directly, because the __builtin_cpu_supports of older compilers lacks several of these features, and
# needs a runtime library that not every toolchain links.
cdef extern from "<cpuid.h>":
    int get_cpuid "__get_cpuid_count"(
        unsigned leaf, unsigned subleaf, unsigned* eax, unsigned* ebx, unsigned* ecx, unsigned* edx
    )

cdef extern from *:
    """
    static unsigned read_xcr0(void) {
        unsigned eax, edx;
        __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
        return eax;
    }
    """
    unsigned read_xcr0()

# By CPUID leaf and register, the bit of each feature.
FEATURE_BITS = {
    (1, "ecx"): {
        "sse3": 0, "ssse3": 9, "fma": 12, "cx16": 13, "sse4_1": 19, "sse4_2": 20, "movbe": 22, "popcnt": 23,
        "osxsave": 27, "avx": 28, "f16c": 29,
    },
    (7, "ebx"): {
        "bmi1": 3, "avx2": 5, "bmi2": 8, "avx512f": 16, "avx512dq": 17, "avx512cd": 28, "avx512bw": 30, "avx512vl": 31,
    },
    (0x80000001, "ecx"): {"lahf": 0, "lzcnt": 5},
}
# The bits of XCR0 that are set if the operating system saves these registers on a context switch.
REGISTER_STATE_MASKS = {"ymm_state": 0b110, "zmm_state": 0b11100110}

# Every feature that the compiler may use at each level of the x86-64 psABI.
X86_64_V2 = {"cx16", "lahf", "popcnt", "sse3", "sse4_1", "sse4_2", "ssse3"}
X86_64_V3 = X86_64_V2 | {"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "lzcnt", "movbe", "osxsave", "ymm_state"}
X86_64_V4 = X86_64_V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl", "zmm_state"}


cdef dict read_cpuid(unsigned leaf):
    """Return the registers by name. They are 0 if the processor lacks this leaf."""
    cdef unsigned eax = 0, ebx = 0, ecx = 0, edx = 0
    get_cpuid(leaf, 0, &eax, &ebx, &ecx, &edx)
    return {"ebx": ebx, "ecx": ecx}


def detect_features():
    """Return the set of the features in X86_64_V4 that this machine has."""
    features = set()
    for (leaf, register), bits in FEATURE_BITS.items():
        value = read_cpuid(leaf)[register]
        features |= {name for name, bit in bits.items() if value >> bit & 1}
    if "osxsave" in features:  # without it, xgetbv is an illegal instruction
        features |= {name for name, mask in REGISTER_STATE_MASKS.items() if read_xcr0() & mask == mask}
    return features


def select_builds(features):
    """Return the names of the builds beyond the baseline that need only `features`, fastest first."""
    return [name for name, required in (("avx512", X86_64_V4), ("avx2", X86_64_V3)) if required <= features]


def list_supported_builds():
    return select_builds(detect_features())

"""A build is selected only if the processor has every feature that its compiler flags permit."""

from pathlib import Path

import pytest

processor = pytest.importorskip("catmodels._core.processor", reason="only x86-64 has more than one build")

V3_FEATURES = [
    *("cx16", "lahf", "popcnt", "sse3", "sse4_1", "sse4_2", "ssse3"),
    *("avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "lzcnt", "movbe", "osxsave", "ymm_state"),
]
V4_FEATURES = ["avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl", "zmm_state"]
ALL_FEATURES = {*V3_FEATURES, *V4_FEATURES}
# Where /proc/cpuinfo uses another name. Linux lists an extension only if it saves the extension's registers.
LINUX_FLAGS = {
    "sse3": "pni",
    "lahf": "lahf_lm",
    "lzcnt": "abm",
    "osxsave": "xsave",
    "ymm_state": "avx",
    "zmm_state": "avx512f",
}


def test_all_features_select_both_builds_fastest_first():
    assert processor.select_builds(ALL_FEATURES) == ["avx512", "avx2"]


@pytest.mark.parametrize("missing_feature", V3_FEATURES + V4_FEATURES)
def test_a_missing_feature_excludes_the_builds_that_may_use_it(missing_feature):
    expected = ["avx2"] if missing_feature in V4_FEATURES else []
    assert processor.select_builds(ALL_FEATURES - {missing_feature}) == expected


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="needs Linux")
def test_the_detected_features_match_proc_cpuinfo():
    flags = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("flags")).split()
    assert processor.detect_features() == {name for name in ALL_FEATURES if LINUX_FLAGS.get(name, name) in flags}

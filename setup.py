"""Compile the core: one kernel source, once for each instruction set."""

import os
import shutil
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import CompileError

CORE = Path("src/catmodels/_core")
# The platform of the build, which differs from the machine's in a cross-compilation or a macOS universal2 build.
TARGET_PLATFORM = sysconfig.get_platform()
IS_MSVC = TARGET_PLATFORM.startswith("win")
IS_X86_64 = TARGET_PLATFORM.endswith(("x86_64", "amd64"))
# Neither errno nor traps are read, and either would prevent sqrt and conditional expressions from vectorizing.
FLAGS = ["/O2"] if IS_MSVC else ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
# GCC would otherwise transform a loop over lanes before vectorizing it, into gathers and narrow copies.
GCC_FLAGS = [
    "-fno-loop-unroll-and-jam",
    "-fno-loop-interchange",
    "-fno-tree-loop-distribute-patterns",
    "--param=max-completely-peel-times=8",
]
# Clang would otherwise unroll a loop over lanes completely before vectorizing it, and leave much of it scalar.
CLANG_FLAGS = [
    *("-mllvm", "-unroll-full-max-count=8"),
    *("-mllvm", "-force-vector-interleave=4"),
    "-ffp-contract=fast",  # GCC's default
]

# `make sanitize` builds a copy that checks every index, memory access and arithmetic operation.
IS_SANITIZED = bool(os.environ.get("CATMODELS_SANITIZE"))
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"] * IS_SANITIZED
FLAGS += [*SANITIZERS, "-O1", "-g1"] * IS_SANITIZED


class BuildCore(build_ext):
    def build_extensions(self) -> None:
        if not IS_MSVC:
            flags = next(filter(self.can_compile_with, (GCC_FLAGS, CLANG_FLAGS)), [])
            for module in self.extensions:
                module.extra_compile_args += flags
        super().build_extensions()

    def can_compile_with(self, flags: list[str]) -> bool:
        with TemporaryDirectory() as directory:
            source = Path(directory, "probe.c")
            source.write_text("int probe;\n")
            try:
                self.compiler.compile([str(source)], directory, extra_postargs=flags)
            except CompileError:
                return False
        return True


class BuildPackage(build_py):
    def run(self) -> None:
        """Copy the papers' workflow into the installed package, for `catmodels reproduce`."""
        super().run()
        if not self.editable_mode:
            target = Path(self.build_lib, "catmodels/_papers")
            shutil.rmtree(target, ignore_errors=True)
            for directory in ("workflow", "paper_figures", "data", "profiles"):
                shutil.copytree(directory, target / directory, ignore=shutil.ignore_patterns("__pycache__", "external"))
            shutil.copy("Snakefile", target)


def create_extension(name: str, *flags: str, strip_size: int = 16) -> Extension:
    return Extension(
        f"catmodels._core.{name}",
        [str(CORE / f"{name}.pyx")],
        depends=sorted(map(str, CORE.glob("*.pxi"))),
        define_macros=[("STRIP", str(strip_size))],
        extra_compile_args=[*FLAGS, *flags],
        extra_link_args=SANITIZERS,
        optional=name != "baseline",  # a compiler that lacks these targets still builds the baseline
    )


extensions = [create_extension("baseline")]
if IS_X86_64 and not IS_MSVC:
    extensions += [
        create_extension("avx2", "-march=x86-64-v3"),
        create_extension("avx512", "-march=x86-64-v4", "-mprefer-vector-width=512", strip_size=32),
        create_extension("processor"),
    ]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build",
        compiler_directives={
            "language_level": 3,
            "boundscheck": IS_SANITIZED,
            "show_performance_hints": False,
            "wraparound": False,
            "initializedcheck": IS_SANITIZED,
            "cdivision": True,
            "auto_pickle": False,
            "embedsignature": True,  # so that a test can compare the constructors with baseline.pyi
        },
    ),
    cmdclass={"build_ext": BuildCore, "build_py": BuildPackage},
    options={"build_ext": {"parallel": os.process_cpu_count()}},
)

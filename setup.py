"""Builds csrc/: the scalar modules once, and the sweeps for each instruction set."""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PACKAGE = "hierfast._kernels"
SOURCES = Path("csrc")
GENERATED = Path("build", "cython")

# Without contraction into fused multiply-adds, every build gives the same bits.
FLAGS = [
    "-O3",
    "-g0",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-tree-vectorize",
    "-fno-wrapv",
    "-falign-loops=64",
]
INSTRUCTION_SETS = {"baseline": []}
if sysconfig.get_platform().endswith("x86_64") and "arm64" not in os.getenv("ARCHFLAGS", ""):
    INSTRUCTION_SETS["avx2"] = ["-mavx2"]
    INSTRUCTION_SETS["avx512"] = ["-mavx512f", "-mavx512dq"]


def generate(name, text):
    """Write a generated source, keeping its date if nothing changed."""
    path = GENERATED / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
    return path


def extension(name, source, flags=()):
    return Extension(
        f"{PACKAGE}.{name}",
        [str(source)],
        include_dirs=[str(SOURCES)],
        depends=[str(SOURCES / "simd.h")],
        extra_compile_args=[*FLAGS, *flags],
    )


def extensions():
    # Cython looks for a module's declarations under the module's full name.
    generate("hierfast/_kernels/pooling.pxd", (SOURCES / "pooling.pxd").read_text())
    for source in sorted(SOURCES.glob("*.pyx")):
        if source.stem != "sweeps":
            yield extension(source.stem, source)
    for instruction_set, flags in INSTRUCTION_SETS.items():
        for bits in (32, 64):
            name = f"sweeps_{instruction_set}_{bits}"
            source = generate(f"{name}.pyx", 'include "sweeps.pyx"\n')
            yield extension(name, source, [f"-DHIERFAST_BITS={bits}", *flags])


class ParallelBuild(build_ext):
    def finalize_options(self):
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()


setup(
    cmdclass={"build_ext": ParallelBuild},
    ext_modules=cythonize(
        list(extensions()),
        build_dir=str(GENERATED),
        include_path=[str(SOURCES), str(GENERATED)],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
)

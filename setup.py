"""Builds csrc/: the scalar modules once, and the sweeps for each instruction set.

HIERFAST_CHECKS=bounds or asan makes a checked build under build/, for scripts/sturdy.sh.
"""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PACKAGE = "hierfast._kernels"
SOURCES = Path("csrc")
FOLDERS = sorted(str(folder) for folder in SOURCES.iterdir() if folder.is_dir())

CHECKS = os.getenv("HIERFAST_CHECKS", "")
CHECK_FLAGS = {
    "": [],
    "bounds": ["-O1"],
    # Not linked in: the tests and the fuzzer each preload their own runtime.
    "asan": ["-O1", "-g1", "-fsanitize=address", "-fno-omit-frame-pointer"],
}
if CHECKS not in CHECK_FLAGS:
    raise SystemExit(f"HIERFAST_CHECKS is {CHECKS!r}. Set it to bounds or asan, or unset it.")
BUILD = Path("build", CHECKS)
GENERATED = BUILD / "cython"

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
        include_dirs=[str(SOURCES / "common")],
        depends=[str(SOURCES / "common/simd.h")],
        extra_compile_args=[*FLAGS, *flags, *CHECK_FLAGS[CHECKS]],
    )


def extensions():
    # Cython looks for a module's declarations under the module's full name.
    generate("hierfast/_kernels/pooling.pxd", (SOURCES / "isotonic/pooling.pxd").read_text())
    for source in sorted(SOURCES.glob("*/*.pyx")):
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
        if CHECKS and self.inplace:
            raise SystemExit(
                "A checked build would replace the ordinary one. Use scripts/sturdy.sh."
            )


setup(
    cmdclass={"build_ext": ParallelBuild},
    options={"build": {"build_base": str(BUILD)}},
    ext_modules=cythonize(
        list(extensions()),
        build_dir=str(GENERATED),
        include_path=[*FOLDERS, str(GENERATED)],
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKS == "bounds",
            "wraparound": False,
            "initializedcheck": CHECKS == "bounds",
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
)

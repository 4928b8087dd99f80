#!/usr/bin/env bash
# Runs the tests on a checked build of the kernels, or fuzzes the readers.
#
#   scripts/sturdy.sh bounds [pytest arguments]   every index into a typed view is checked
#   scripts/sturdy.sh asan [pytest arguments]     under AddressSanitizer (Linux, GCC)
#   scripts/sturdy.sh fuzz [seconds [targets]]    each target for so long, 20 by default
#
# Each build has its own copy of the project under build/, so the ordinary one stays as it is.
set -euo pipefail
cd "$(dirname "$0")/.."
python=$PWD/.venv/bin/python
export HIERFAST_DATA=${HIERFAST_DATA:-$PWD/../shared/data}

# Builds with the checks $1, and goes to a copy of the project that has those kernels.
enter_build() {
    local tree=build/$mode/tree
    HIERFAST_CHECKS=$1 "$python" setup.py --quiet build_ext --build-lib "build/$1/lib"
    rm -rf "$tree"
    mkdir -p "$tree"
    cp -Rp benchmarks docs hierfast scripts tests pyproject.toml ./*.md "$tree"
    rm -f "$tree"/hierfast/_kernels/*.so
    cp -p "build/$1"/lib/hierfast/_kernels/*.so "$tree/hierfast/_kernels"
    cd "$tree"
    export PYTHONPATH=$PWD
    if [ "$1" = asan ]; then
        # The sanitizer must find the C++ runtime at the start, or exceptions in SciPy abort.
        LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)"
        # Python's own allocator would hide overruns of small objects.
        export LD_PRELOAD PYTHONMALLOC=malloc
        export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=2
    fi
}

mode=${1:-}
case $mode in
bounds | asan)
    enter_build "$mode"
    # A kernel that cannot raise reports a bad index as an unraisable exception. The
    # sanitizer writes its report as the process dies, so file descriptors are left alone.
    "$python" -m pytest -W error::pytest.PytestUnraisableExceptionWarning --capture=sys "${@:2}"
    ;;
fuzz)
    tools=$PWD/build/atheris findings=$PWD/build/fuzz
    [ -d "$tools" ] || "$python" -m pip install --quiet --target "$tools" atheris
    enter_build asan
    # Another copy of the sanitizer would take the coverage that libFuzzer needs.
    LD_PRELOAD=$tools/asan_with_fuzzer.so PYTHONPATH=$PYTHONPATH:$tools \
        "$python" -m tests.fuzz "$findings" "${@:2}"
    ;;
*)
    echo "Usage: $0 bounds|asan [pytest arguments], or $0 fuzz [seconds [targets]]" >&2
    exit 2
    ;;
esac

#!/usr/bin/env bash
# Installs the last commit in each way that users do, outside the checkout, and runs it.
#
#   scripts/check_installs.sh [sdist] [wheel] [git] [no-avx2] [arm] [lowest]
#
# no-avx2 needs qemu-user, and arm needs gcc-aarch64-linux-gnu.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
checks=${*:-sdist wheel git no-avx2 arm lowest}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"${PYTHON:-python3}" -m venv tools
tools/bin/pip install --quiet --disable-pip-version-check build
git clone --quiet "$checkout" source
tools/bin/python -m build --sdist --outdir dist source > /dev/null
sdist=$(echo dist/*.tar.gz)

install() { # into a clean environment named $1
    local environment=$1; shift
    tools/bin/python -m venv --clear --without-pip "$environment"
    tools/bin/pip --python "$environment" install --quiet --disable-pip-version-check "$@"
}

wheel() {
    compgen -G 'dist/*.whl' || {
        tools/bin/pip wheel --quiet --disable-pip-version-check --no-deps -w dist "$sdist" >&2
        echo dist/*.whl
    }
}

# Each dependency at exactly the version that pyproject.toml gives as its least.
lowest() {
    tools/bin/python -c '
import tomllib
project = tomllib.load(open("source/pyproject.toml", "rb"))["project"]
extras = project["optional-dependencies"]
for requirement in project["dependencies"] + extras["scale"] + extras["plot"]:
    print(requirement.replace(">=", "=="))'
}

for check in $checks; do
    echo "== $check"
    case $check in
        sdist) install env "$sdist"; env/bin/hierfast demo ;;
        git) install env "git+file://$scratch/source"; env/bin/hierfast demo ;;
        wheel)
            install env "$(wheel)"; env/bin/hierfast demo
            test -f env/lib/*/site-packages/hierfast/py.typed ;;
        no-avx2)
            unset OPENBLAS_CORETYPE # it would force kernels that the emulated processor lacks
            install env "$(wheel)"
            qemu-x86_64 -cpu Nehalem env/bin/python -m hierfast --version | grep baseline
            qemu-x86_64 -cpu Nehalem env/bin/python -m hierfast demo ;;
        arm)
            install env Cython setuptools
            (cd source && CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" \
                _PYTHON_HOST_PLATFORM=linux-aarch64 ../env/bin/python setup.py --quiet build_ext)
            aarch64-linux-gnu-readelf -h source/build/lib*/hierfast/_kernels/*.so | grep -c AArch64 ;;
        lowest)
            lowest > lowest.txt
            install env --requirement lowest.txt "$(wheel)[test]"
            rm -rf suite && cp -r source suite
            # The tests must import the installed package, but the manual's examples read its data.
            find suite/hierfast -mindepth 1 -maxdepth 1 ! -name data -exec rm -r {} +
            (cd suite && ../env/bin/python -m pytest --quiet tests) ;;
        *) echo "There is no check $check." >&2; exit 2 ;;
    esac
done

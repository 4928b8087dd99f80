# Every target sets up what it needs in .venv. Choose its interpreter with PYTHON=python3.12.
PYTHON ?= python3
BIN := .venv/bin

# The folders are listed too, because their dates change when a source is removed.
BUILD_INPUTS := pyproject.toml setup.py csrc $(wildcard csrc/* csrc/*/*)
CYTHON_SOURCES := $(wildcard csrc/*/*.pyx csrc/*/*.pxd csrc/*/*.pxi)
LIST_EXTRA := import sys, tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	print(*project["optional-dependencies"][sys.argv[1]], sep="\n")

.PHONY: demo test lint sturdy bench bench-check

demo: .venv/installed
	$(BIN)/hierfast demo

test: .venv/installed-test
	$(BIN)/python -m pytest

# mypy reads the types of the optional packages that the tests install.
# cython-lint looks for pycodestyle on the path.
lint: .venv/installed-lint .venv/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint $(CYTHON_SOURCES)
	$(BIN)/mypy
	$(BIN)/python -m scripts.check_docstrings
	$(BIN)/lint-imports --no-cache --no-logo

sturdy: .venv/installed-test
	$(BIN)/python -m pip install --quiet --disable-pip-version-check Cython 'setuptools>=77'
	for check in bounds asan fuzz; do scripts/sturdy.sh $$check || exit; done

# ONLY=benchmarks/test_dense.py runs a part.
ONLY ?= benchmarks
RUN_BENCHMARKS = $(BIN)/python -m pytest $(ONLY) --benchmark-json build/run.json

bench: .venv/installed-bench .venv/installed-test
	mkdir -p build && $(RUN_BENCHMARKS)
	$(BIN)/python -m benchmarks.table build/run.json

bench-check: .venv/installed-bench .venv/installed-test
	mkdir -p build && $(RUN_BENCHMARKS)
	$(BIN)/python -m benchmarks.regressions build/run.json

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "hierfast needs Python 3.11 or later. Name one: make PYTHON=python3.11" >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

# An extra is installed from its list, since asking pip for .[extra] would compile the kernels again.
.venv/installed-%: .venv/installed
	$(BIN)/python -c '$(LIST_EXTRA)' $* > .venv/$*.txt
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --requirement .venv/$*.txt
	@touch $@

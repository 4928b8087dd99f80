"""Every benchmark is a ratio to a peer that takes turns with it in the same run."""

import compileall
import gzip
import logging
from pathlib import Path
from statistics import median
from time import perf_counter

import pytest

import hierfast as hf
from benchmarks.inputs import DATA

RATIOS = {}


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("The benchmarks need the real data: set HIERFAST_DATA to its folder.")
    compileall.compile_dir(Path(hf.__file__).parent, quiet=1)  # as installing does
    logging.getLogger("hierfast").setLevel(logging.ERROR)
    return DATA


@pytest.fixture(scope="session")
def obo(data, tmp_path_factory):
    """GO unzipped, as the peers need it."""
    path = tmp_path_factory.mktemp("go") / "go.obo"
    path.write_bytes(gzip.decompress((data / "go/go-2022-07-01.obo.gz").read_bytes()))
    return path


@pytest.fixture(scope="session")
def go(obo):
    return hf.read_ontology(obo)


@pytest.fixture(scope="session")
def flat(data):
    """Real flat predictions: 512 proteins, 5,872 terms."""
    return hf.read_scores(data / "human/flat_scores.npz")


@pytest.fixture
def report(request):
    """Add a line to the closing table."""

    def add(text):
        RATIOS.setdefault(request.node.name.removeprefix("test_"), []).append(text)

    return add


@pytest.fixture
def versus(benchmark, report):
    """Time `ours` and `peer` in turns, and record the ratio of their medians.

    `scale` is how many times more work one call of `ours` does than one of `peer`.
    `prepare` runs before each of them, untimed.
    """

    def run(ours, peer, rounds=7, scale=1, prepare=lambda: None):
        theirs = []

        def time_peer():
            prepare()
            start = perf_counter()
            peer()
            theirs.append(perf_counter() - start)
            prepare()

        benchmark.pedantic(ours, setup=time_peer, rounds=rounds, warmup_rounds=int(rounds > 2))
        own, other = benchmark.stats["median"], scale * median(theirs[-rounds:])
        ratio = benchmark.extra_info["ratio"] = own / other
        words = f"{ratio:.2f}x its time" if ratio > 0.8 else f"{1 / ratio:.1f}x faster"
        report(f"{words:>16}  ({own * 1e3:.4g} ms against {other * 1e3:.4g} ms)")

    return run


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section(f"ratios to the peer ({hf.instruction_set})")
    for name, texts in RATIOS.items():
        terminalreporter.line(f"{name:<58}{'  '.join(texts)}")

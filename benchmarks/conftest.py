"""Every benchmark is a ratio to a peer that takes turns with it in the same run.

Its mark ``case(what, against, goal=)`` gives its row in the docs. The goal is the highest ratio
of our time to the peer's that will do, by default 1/2; a dict gives it by parameter, with
``...`` for the rest. A module's docstring heads its section.
"""

import compileall
import gzip
import logging
from functools import cache
from pathlib import Path
from statistics import median
from time import perf_counter

import pytest
from cpuinfo import get_cpu_info

import hierfast as hf
from benchmarks.inputs import DATA
from benchmarks.table import in_words
from hierfast.core.parallel import count_threads

RECORDS = {}

get_cpu_info = cache(get_cpu_info)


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
def record(request, benchmark):
    """What the saved run keeps of a benchmark: its `case` mark, filled in with its parameters."""
    mark = request.node.get_closest_marker("case", pytest.mark.case(request.node.name))
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    case, against = (text.format(**parameters) for text in (*mark.args, "")[:2])
    goal = mark.kwargs.get("goal", 1 / 2)
    if isinstance(goal, dict):
        goal = next((goal[value] for value in parameters.values() if value in goal), goal.get(...))
    processor = get_cpu_info()["brand_raw"]
    benchmark.extra_info |= {
        "section": request.module.__doc__,
        "case": case,
        "against": against,
        "goal": goal,
        "machine": f"{processor}, {count_threads(None)} cores, {hf.instruction_set}",
    }
    yield benchmark.extra_info
    RECORDS[request.node.name.removeprefix("test_")] = benchmark.extra_info
    if not benchmark.stats and "notes" in benchmark.extra_info:
        benchmark.pedantic(int)  # only what was timed is saved


@pytest.fixture
def report(record):
    """Add a note to the benchmark's row."""
    return lambda text: record.setdefault("notes", []).append(text)


@pytest.fixture
def versus(benchmark, record):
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
        record["ratio"] = round(benchmark.stats["median"] / scale / median(theirs[-rounds:]), 6)

    return run


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section(f"ratios to the peer ({hf.instruction_set})")
    for name, record in RECORDS.items():
        result = in_words(record["ratio"]) if "ratio" in record else ""
        terminalreporter.line(f"{name:<58}{result:>16}  {'; '.join(record.get('notes', []))}")

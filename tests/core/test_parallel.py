import multiprocessing
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hierfast as hf
from hierfast.core import parallel
from hierfast.methods import METHODS
from tests import graphs
from tests.graphs import GO, TANGLE, assert_identical, random_scores
from tests.variants import each_method, each_variant


@pytest.fixture
def small_chunks(monkeypatch):
    """One tile a chunk, so that a small matrix is shared among parallel."""
    monkeypatch.setattr("hierfast.core.sweep._CHUNK_WORK", 1)


@each_variant
def test_threads_and_chunks_do_not_change_a_bit(variant, request):
    scores = random_scores(TANGLE, 203, np.float32)
    expected = variant.fast(scores, TANGLE, n_jobs=1)
    request.getfixturevalue("small_chunks")
    for n_jobs in (1, 2, 5, -1):
        assert_identical(variant.fast(scores, TANGLE, n_jobs=n_jobs), expected)


@each_method
def test_nor_do_they_on_go(method):
    scores = np.resize(graphs.GO_SCORES, (370, len(GO)))
    one, three = (hf.reconcile(scores, GO, method, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert one.tobytes() == three.tobytes()


def test_concurrent_callers_share_an_ontology(small_chunks, rng):
    """More sets of columns than plans are kept, so plans come and go meanwhile."""
    ontology = graphs.random_dag(300, 3)
    columns = [rng.permutation(ontology.terms)[:200].tolist() for _ in range(11)]
    calls = [(method, terms) for method in METHODS for terms in columns]
    scores = random_scores(range(200), 40)

    def call(arguments):
        method, terms = arguments
        return hf.reconcile(scores, ontology, method, terms=terms, n_jobs=2).tobytes()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(call, calls)) == list(map(call, calls))


def reconcile_on_two_threads():
    return hf.reconcile(random_scores(TANGLE, 100), TANGLE, n_jobs=2)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_fork_after_use(small_chunks):
    expected = reconcile_on_two_threads()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_identical(pool.apply_async(reconcile_on_two_threads).get(60), expected)


def test_no_thread_outlives_a_call(small_chunks):
    before = threading.enumerate()
    reconcile_on_two_threads()
    assert threading.enumerate() == before


def test_ctrl_c_stops_every_thread(ctrl_c):
    before, pressed = threading.enumerate(), threading.Event()

    def work(start, stop):
        if threading.current_thread() is threading.main_thread():
            pressed.set()
            ctrl_c()
        pressed.wait(60)

    with pytest.raises(KeyboardInterrupt):
        parallel.spread(lambda: work, n_items=10**15, chunk=1, n_threads=3)
    assert threading.enumerate() == before


def spread_for_ever(started):
    return parallel.spread(lambda: lambda *_: started.set(), 10**15, 1, n_threads=2)


def test_ctrl_c_reaches_work_that_a_helper_spreads_in_turn(ctrl_c):
    before, started = threading.enumerate(), threading.Event()

    def work(start, stop):
        if threading.current_thread() is not threading.main_thread():
            spread_for_ever(started)
        started.wait(60)
        ctrl_c()

    with pytest.raises(KeyboardInterrupt):
        parallel.spread(lambda: work, n_items=2, chunk=1, n_threads=2)
    assert threading.enumerate() == before


@pytest.mark.parametrize("waiting", ["spread", "ahead"])
def test_ctrl_c_ends_a_wait_that_the_system_restarts(waiting, ctrl_c):
    """Polars sets its handler up that way."""
    main, pressed = threading.main_thread(), threading.Event()
    signal.siginterrupt(signal.SIGINT, False)

    def work(*_):
        if threading.current_thread() is main:
            return pressed.wait(60)
        pressed.set()
        time.sleep(0.2)  # until the main thread waits for this one
        signal.pthread_kill(main.ident, signal.SIGINT)
        for _ in range(3000):
            parallel.stop_if_abandoned()
            time.sleep(0.01)
        unheard.append(True)

    unheard = []
    with pytest.raises(KeyboardInterrupt):
        parallel.spread(lambda: work, 2, 1, 2) if waiting == "spread" else next(
            parallel.prefetch(map(work, [0]))
        )
    assert not unheard


def test_work_ahead_stops_when_its_result_is_no_longer_wanted():
    started, ended = threading.Event(), threading.Event()

    def items():
        yield
        try:
            spread_for_ever(started)
        finally:
            ended.set()

    results = parallel.prefetch(items())
    next(results)
    started.wait(60)
    results.close()
    assert ended.wait(60)


def test_giving_up_work_ahead_never_waits_for_ever(monkeypatch):
    """The garbage collector may do so while it holds a lock that the work needs."""
    monkeypatch.setattr(parallel, "_SHUTDOWN_SECONDS", 0.01)
    unlocked = threading.Event()
    results = parallel.prefetch(k and unlocked.wait(60) for k in range(2))
    next(results)
    results.close()
    assert any(it.name.startswith("ThreadPoolExecutor") for it in threading.enumerate())
    unlocked.set()
    for thread in threading.enumerate():
        if thread.name.startswith("ThreadPoolExecutor"):
            thread.join(1)


def test_ctrl_c_in_place_says_that_it_is_partly_done(ctrl_c, small_chunks, monkeypatch):
    scores = random_scores(TANGLE, 100)
    flat, fixed = scores.copy(), hf.reconcile(scores, TANGLE)

    def spread_until_something_changes(make_worker, *arguments):
        worker = make_worker()

        def work(start, stop):
            return worker(start, stop) if np.array_equal(scores, flat) else ctrl_c()

        return parallel.spread(lambda: work, *arguments)

    monkeypatch.setattr("hierfast.core.sweep.spread", spread_until_something_changes)
    with pytest.raises(KeyboardInterrupt, match="partly done"):
        hf.reconcile(scores, TANGLE, out=scores, n_jobs=1)
    assert_identical(scores, np.vstack([fixed[:16], flat[16:]]))


@pytest.mark.parametrize("n_threads", [1, 4])
def test_spread_gives_each_chunk_once_and_in_order(n_threads):
    chunks = parallel.spread(lambda: range, 10, 4, n_threads)
    assert chunks == [range(4), range(4, 8), range(8, 10)]


@pytest.mark.parametrize(
    ("n_jobs", "limit", "expected"),
    [(None, "", 8), (None, "3", 3), (None, "2,1", 2), (None, "99", 8), (None, "0", 8),
     (None, "many", 8), (5, "1", 5), (-1, "", 8), (-2, "", 7), (-99, "", 1)],
)  # fmt: skip
def test_number_of_threads(n_jobs, limit, expected, monkeypatch):
    monkeypatch.setattr(parallel, "_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert parallel.count_threads(n_jobs) == expected


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, None),
        ({"cpu.max": "max 100000"}, None),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"job/cpu.max": "200000 100000", "job/step/cpu.max": "max 100000"}, 2),
        ({"cpu.max": "400000 100000", "job/step/cpu.max": "300000 100000"}, 3),
        ({"cpu/old/cpu.cfs_quota_us": "200000", "cpu/old/cpu.cfs_period_us": "100000"}, 2),
        ({"other/cpu.max": "100000 100000"}, None),
    ],
)
def test_container_quota(files, cores, tmp_path):
    (own := tmp_path / "own").write_text("5:memory:/other\n3:cpu,cpuacct:/old\n0::/job/step\n")
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert parallel._cgroup_quota(tmp_path, own) == cores


@pytest.mark.parametrize("scheduler", ["sync", "threads"])
def test_one_thread_inside_a_dask_task(monkeypatch, scheduler):
    import dask.array

    def fill_with_threads(block):
        return block + parallel.count_threads(None)

    monkeypatch.setattr(parallel, "_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert dask.delayed(parallel.count_threads)(None).compute(scheduler=scheduler) == 1
    lazy = dask.array.zeros(2, chunks=1).map_blocks(fill_with_threads)
    assert lazy.compute(scheduler=scheduler).tolist() == [1, 1]
    assert parallel.count_threads(None) == 8

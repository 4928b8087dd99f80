"""Dask arrays and clusters give the bits that one process gives."""

import os
import signal

import dask.array as da
import numpy as np
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import hierfast as hf
from hierfast.cli import main
from hierfast.core.parallel import count_threads
from tests.stream.conftest import OBO, TRUTH, after_each_batch, assert_same, interrupt

pytestmark = pytest.mark.usefixtures("small_batches")


@pytest.mark.parametrize("chunks", [(-1, -1), (17, -1), (50, 70), (-1, 7)])
def test_any_chunking(go, flat, chunks):
    result = hf.reconcile(da.from_array(flat.values, chunks), go, terms=flat.terms)
    assert isinstance(result, da.Array)
    assert result.dtype == np.float32
    np.testing.assert_array_equal(
        result.compute(scheduler="threads"), hf.reconcile(flat, go).values
    )


def test_one_row_and_unknown_rows(go, flat):
    lazy, expected = da.from_array(flat.values, (40, 100)), hf.reconcile(flat, go).values
    row = hf.reconcile(lazy[3], go, terms=flat.terms)
    np.testing.assert_array_equal(row.compute(scheduler="sync"), expected[3])
    some = hf.reconcile(lazy[da.arange(128, chunks=40) % 2 == 0], go, terms=flat.terms)
    np.testing.assert_array_equal(some.compute(scheduler="sync"), expected[::2])


def test_lazy_but_strict_about_parameters(go, flat):
    values = flat.values.copy()
    values[100, 5] = np.nan
    lazy = da.from_array(values, (30, 100))
    with pytest.raises(hf.InputError, match="threshold must lie"):
        hf.reconcile(lazy, go, "tpr", terms=flat.terms, threshold=2)
    result = hf.reconcile(lazy, go, terms=flat.terms)
    with pytest.raises(hf.InputError, match=f"row 100 for term {flat.terms[5]}"):
        result.compute(scheduler="sync")


def test_arrays_on_a_cluster(client, go, flat):
    lazy = hf.reconcile(
        hf.Scores(da.from_array(flat.values, (9, 100)), flat.proteins, flat.terms), go
    )
    expected = hf.reconcile(flat, go)
    np.testing.assert_array_equal(lazy.values.compute(), expected.values)
    curves = [hf.evaluate(scores, TRUTH, go).curves for scores in (lazy, expected)]
    assert_frame_equal(*curves, rel_tol=0, abs_tol=1e-12)


def test_a_task_takes_one_thread(client):
    assert client.submit(count_threads, None).result() == 1


@pytest.mark.parametrize(
    ("given", "name"),
    [("x.zarr", "y.zarr"), ("x.zarr", "y.npy"), ("x.npy", "y.zarr"), ("x.tsv", "y.tsv")],
)
def test_files_on_a_cluster(tmp_path, client, go, flat, given, name):
    hf.write_scores(flat, source := tmp_path / given, layout="long" if given == "x.tsv" else None)
    tally = hf.reconcile_file(source, tmp_path / name, go, client=client)
    assert_same(tmp_path / name, hf.reconcile(hf.read_scores(source, go), go), go)
    assert tally == hf.reconcile_file(source, tmp_path / "local.npz", go)
    curves = [hf.evaluate(source, TRUTH, go, client=it).curves for it in (client, None)]
    assert_frame_equal(*curves, rel_tol=0, abs_tol=1e-12)


def test_each_worker_gets_one_ontology(client, go, request):
    from hierfast.core.cluster import map_in_order

    client.amm.stop()  # in a slow run it drops a copy that is idle for a moment
    request.addfinalizer(client.amm.start)
    copies = set(map_in_order(lambda shared, _: (os.getpid(), id(shared)), go, range(30), client))
    assert len(copies) == len({pid for pid, _ in copies})


def test_commands(tmp_path, client, go, flat):
    hf.write_scores(flat, tmp_path / "x.zarr")
    for name, flags in [
        ("a", ["--scheduler", client.scheduler.address]),
        ("b", ["--workers", "1"]),
    ]:
        files = map(str, [OBO, tmp_path / "x.zarr", "-o", tmp_path / f"{name}.zarr"])
        assert CliRunner().invoke(main, ["reconcile", *files, *flags]).exit_code == 0
        assert_same(tmp_path / f"{name}.zarr", hf.reconcile(flat, go), go)


def test_resumed_on_a_cluster(tmp_path, client, go, flat):
    hf.write_scores(flat, tmp_path / "x.zarr")
    interrupt(tmp_path / "x.zarr", tmp_path / "y.zarr", go, client=client)
    hf.reconcile_file(tmp_path / "x.zarr", tmp_path / "y.zarr", go, client=client, resume=True)
    assert_same(tmp_path / "y.zarr", hf.reconcile(flat, go), go)


def test_killed_worker(tmp_path, client, go, flat):
    victims = list(client.run(os.getpid).values())[:1]

    def kill_one(*_):
        while victims:
            os.kill(victims.pop(), signal.SIGKILL)

    hf.write_scores(flat, tmp_path / "x.npy")
    with after_each_batch(kill_one):
        hf.reconcile_file(tmp_path / "x.npy", tmp_path / "y.zarr", go, client=client)
    assert not victims
    assert_same(tmp_path / "y.zarr", hf.reconcile(flat, go), go)

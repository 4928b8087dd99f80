"""A run that is cut short leaves the older output alone, and can be finished."""

import errno
import os
import resource
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

import hierfast as hf
from hierfast.core.files import SUFFIX
from hierfast.stream.resume import fingerprint
from tests.stream.conftest import OBO, after_each_batch, assert_same, interrupt

pytestmark = pytest.mark.usefixtures("small_batches")

KILLED = """
import contextlib, os, signal, sys, hierfast as hf, hierfast.io.formats.arrays, hierfast.stream.runs
hierfast.io.formats.arrays.BATCH_BYTES = 16_000
counts = []
def advance(count):
    counts.append(count)
    if sum(counts) > 60:
        os.kill(os.getpid(), signal.SIGKILL)
hierfast.stream.runs.progress_bar = lambda *_: contextlib.nullcontext(advance)
hf.reconcile_file(*sys.argv[2:], hf.read_ontology(sys.argv[1]))
"""


@pytest.fixture
def source(tmp_path, flat):
    hf.write_scores(flat, tmp_path / "x.npy")
    return tmp_path / "x.npy"


def finish(*arguments, **options):
    """The tally, and how many proteins were done after this run's first batch."""
    seen = []
    with after_each_batch(seen.append):
        return hf.reconcile_file(*arguments, **options), seen[0]


@pytest.mark.parametrize("name", ["y.npy", "y.zarr", "y.tsv.gz"])
def test_killed_driver(tmp_path, go, flat, source, name):
    hf.write_scores(flat, out := tmp_path / name)
    assert (
        subprocess.run([sys.executable, "-c", KILLED, OBO, source, out]).returncode
        == -signal.SIGKILL
    )
    assert_same(out, flat, go)
    tally, first = finish(source, out, go, resume=True)
    assert first > 60
    assert tally == hf.reconcile_file(source, tmp_path / "unbroken.npy", go)
    assert_same(out, hf.reconcile(flat, go), go)


@pytest.mark.parametrize(
    ("given", "name", "options"),
    [
        ("x.npy", "y.npz", {}),
        ("x.zarr", "y.parquet", {}),
        ("x.parquet", "y.tsv", {"names": True}),
        ("x.tsv", "y.tsv", {"cafa": True}),
    ],
)
def test_resumed_output_is_the_unbroken_one(tmp_path, go, flat, given, name, options):
    hf.write_scores(flat, tmp_path / given, layout="long" if given == "x.tsv" else None)
    hf.reconcile_file(tmp_path / given, tmp_path / f"unbroken-{name}", go, **options)
    interrupt(tmp_path / given, tmp_path / name, go, **options)
    assert not (tmp_path / name).exists()
    assert finish(tmp_path / given, tmp_path / name, go, **options)[1] > 50
    assert_same(tmp_path / name, hf.read_scores(tmp_path / f"unbroken-{name}", go), go)
    assert not list(tmp_path.glob("*unfinished"))


@pytest.mark.parametrize("change", ["input", "ontology", "method", "options"])
def test_another_run_is_not_resumed(tmp_path, go, flat, source, change):
    run = {"ontology": go, "method": "tpr-w", "threshold": dict.fromkeys(flat.terms, 0.5)}
    interrupt(source, out := tmp_path / "y.npy", **run)
    if change == "input":
        hf.write_scores(hf.Scores(flat.values / 2, flat.proteins, flat.terms), source)
    run |= {
        "ontology": {"ontology": hf.Ontology.from_edges(go.edges[1:], terms=go.terms)},
        "method": {"threshold": run["threshold"] | {flat.terms[150]: 0.25}},
        "options": {"min_score": 0.5},
    }.get(change, {})
    with pytest.raises(hf.InputError, match=f"the {change} changed"):
        hf.reconcile_file(source, out, resume=True, **run)
    assert finish(source, out, **run)[1] < 20


def test_a_pipe_is_not_resumed(tmp_path, go):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(hf.InputError, match="pipe cannot be resumed"):
        hf.reconcile_file(tmp_path / "pipe", tmp_path / "y.tsv", go, resume=True)


@pytest.mark.parametrize("synced", [False, True])
def test_after_a_reboot_only_synced_work_counts(tmp_path, go, flat, source, monkeypatch, synced):
    monkeypatch.setattr("hierfast.stream.resume._SECONDS_BETWEEN_SYNCS", 0 if synced else 1e9)
    interrupt(source, tmp_path / "y.npy", go)
    monkeypatch.setattr("hierfast.stream.resume._boot_id", lambda: "another")
    assert (finish(source, tmp_path / "y.npy", go)[1] > 60) == synced
    assert_same(tmp_path / "y.npy", hf.reconcile(flat, go), go)


def test_unfinished_zarr_is_no_input(tmp_path, go, source):
    interrupt(source, tmp_path / "y.zarr", go)
    with pytest.raises(hf.InputError, match="is unfinished"):
        hf.read_scores(tmp_path / f"y.zarr{SUFFIX}/store")


def test_two_runs_cannot_share_an_output(tmp_path, go, source):
    def second_run(*_):
        with pytest.raises(hf.InputError, match="Another run is writing"):
            hf.reconcile_file(source, tmp_path / "y.npy", go)

    with after_each_batch(second_run):
        assert hf.reconcile_file(source, tmp_path / "y.npy", go).n_proteins == 128


@pytest.mark.parametrize("name", ["y.npy", "y.tsv", "y.parquet"])
def test_no_room_left(tmp_path, go, flat, source, name):
    """A limit on the size of files fails a write just as a full disk does."""
    hf.write_scores(flat, out := tmp_path / name)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"{os.strerror(errno.EFBIG)}|disk may be full"):
            hf.reconcile_file(source, out, go)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_same(out, flat, go)
    hf.reconcile_file(source, out, go)
    assert_same(out, hf.reconcile(flat, go), go)


@pytest.mark.parametrize("name", ["x.npy", "x.tsv.gz", "x.parquet", "x.zarr"])
def test_truncated_input(tmp_path, go, flat, name):
    hf.write_scores(flat, tmp_path / name)
    hf.write_scores(flat, out := tmp_path / "y.npy")
    cut = tmp_path / name / "scores/c/2/0" if name == "x.zarr" else tmp_path / name
    os.truncate(cut, cut.stat().st_size * 2 // 3)
    with pytest.raises(hf.InputError, match="truncated"):
        hf.reconcile_file(tmp_path / name, out, go)
    assert_same(out, flat, go)
    assert not list(tmp_path.glob("*unfinished"))


def test_a_users_rule_is_not_resumed(tmp_path, go, flat, source):
    factor = 1.0
    rule = hf.Rule(lambda score, children: score * factor)
    interrupt(source, tmp_path / "y.npy", go, rule)
    factor = 0.5
    hf.reconcile_file(source, tmp_path / "y.npy", go, rule)
    assert_same(tmp_path / "y.npy", hf.reconcile(flat, go, rule), go)


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pl.Series, lambda x: csr_array([x])])
def test_a_fingerprint_sees_every_value(kind):
    values = [0.5] * 2000
    assert fingerprint(kind(values)) == fingerprint(kind(values))
    assert fingerprint(kind(values)) != fingerprint(kind([*values[:1000], 0.25, *values[1001:]]))


def test_a_fingerprint_ignores_identity_and_caches():
    matrix, name = csr_array([[1.0, 2.0]]), "GO:1"
    before = fingerprint(matrix, name, name)
    assert matrix.has_canonical_format
    assert fingerprint(matrix, name, "".join(["GO:", "1"])) == before

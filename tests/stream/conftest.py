from contextlib import contextmanager
from unittest.mock import patch

import distributed
import numpy as np
import pytest

import hierfast as hf
from hierfast.cli.reconcile import DATA
from hierfast.io import pairs, zarr
from hierfast.io.formats import arrays, tables

OBO = DATA / "go.obo.gz"
TRUTH = DATA / "truth.tsv.gz"


@pytest.fixture(scope="session")
def go():
    return hf.read_ontology(OBO)


@pytest.fixture(scope="session")
def flat(go):
    """Real scores for 128 proteins and the 300 most general terms, in reverse order."""
    return hf.read_scores(DATA / "scores.npz").align(terms=go.terms[:300][::-1])


@pytest.fixture
def small_batches(monkeypatch):
    """About ten batches of `flat`, and a spill for its long table."""
    for module in arrays, tables, zarr:
        monkeypatch.setattr(module, "BATCH_BYTES", 16_000)
    monkeypatch.setattr("hierfast.io.text.BLOCK_BYTES", 60_000)
    monkeypatch.setattr(pairs, "MEMORY_ROWS", 5000)
    monkeypatch.setattr(pairs, "BATCH_ROWS", 4000)


@pytest.fixture(scope="module")
def client():
    """A real scheduler and two worker processes, on loopback."""
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **local) as cluster, cluster.get_client() as client:
        yield client


@contextmanager
def after_each_batch(callback):
    """Stand in for the progress bar, and call `callback` with the number of proteins done."""

    @contextmanager
    def progress_bar(verbose, unit, total=None):
        counts = []

        def advance(count):
            counts.append(count)
            if len(counts) > 1:  # the first is what an earlier run had done
                callback(sum(counts))

        yield advance

    with patch("hierfast.stream.runs.progress_bar", progress_bar):
        yield


def interrupt(*arguments, **options):
    """Run `reconcile_file`, and press Ctrl-C once over 60 proteins are done."""

    def stop(done):
        if done > 60:
            raise KeyboardInterrupt

    with after_each_batch(stop), pytest.raises(KeyboardInterrupt):
        hf.reconcile_file(*arguments, **options)


def assert_same(path, expected, go):
    """The file holds exactly the scores `expected`."""
    found = hf.read_scores(path, go).align(expected.proteins, expected.terms)
    ours, theirs = (it.values.toarray() if it.is_sparse else it.values for it in (found, expected))
    np.testing.assert_array_equal(ours.astype(theirs.dtype), theirs)

"""Large files.

`hierfast reconcile` as a whole process, with `tpr-w` unless stated. A million rows of 5,872 float32
scores are larger than the page cache, and 100,000 are not.
"""

import os
import shutil
import subprocess
from functools import partial
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest

import hierfast as hf
from benchmarks import inputs
from benchmarks.process import HIERFAST, Process
from hierfast.core.cluster import connect
from hierfast.io.formats import Source


@pytest.fixture
def folder(tmp_path):
    if shutil.disk_usage(tmp_path).free < 50e9:
        pytest.skip("This needs 50 GB of free disk.")
    yield tmp_path
    shutil.rmtree(tmp_path)


def write_matrix(flat, path, n_proteins):
    rows = inputs.noisy(np.tile(flat.values, (2, 1)), 0.1)[:1000]
    starts = range(0, n_proteins, len(rows))
    batches = (hf.Scores(rows, [f"P{k + i}" for i in range(len(rows))], flat.terms) for k in starts)
    hf.write_scores(Source(batches, n_proteins=n_proteins), path)
    return path


def clear(output):
    """Remove `output`, and leave 3 GB of pages just freed.

    In a virtual machine, long-unused pages can be several times slower to fill, and
    whichever run met them would lose.
    """
    shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)
    subprocess.check_call(
        ["dd", "if=/dev/zero", f"of={output}", "bs=1M", "count=3000", "status=none"]
    )
    output.unlink()


def reconcile(obo, scores, output, method="tpr-w"):
    return Process(*HIERFAST, "reconcile", obo, scores, "-o", output, "-m", method)


@pytest.mark.parametrize(
    ("n_proteins", "method"), [(100_000, "tpr-w"), (100_000, "isotonic"), (1_000_000, "tpr-w")]
)
@pytest.mark.case("`.npy` of {n_proteins:,} rows, `{method}`", "`cp`", goal=1.5)
def test_npy_against_cp(versus, report, folder, obo, flat, n_proteins, method):
    scores, out = write_matrix(flat, folder / "x.npy", n_proteins), folder / "y.npy"
    ours = reconcile(obo, scores, out, method)
    copy = partial(subprocess.check_call, ["cp", "--reflink=never", scores, out])
    versus(ours, copy, rounds=1 if n_proteins > 100_000 else 3, prepare=partial(clear, out))
    report(f"{ours.peak_mb:.0f} MB")


@pytest.mark.case("A table of 55 million rows", "5.1 million, for each row", goal=1.3)
def test_55_million_rows_against_5_million(versus, report, folder, obo, flat):
    large, small = (
        reconcile(obo, inputs.write_long_table(flat, folder / f"{n}.tsv", n), folder / "y.tsv")
        for n in (86, 8)
    )
    versus(large, small, rounds=2, scale=86 / 8)
    report(f"{large.peak_mb:.0f} MB against {small.peak_mb:.0f} MB")


@pytest.mark.case("5.1 million sparse proteins", "511,000, for each protein", goal=1.3)
def test_5_million_sparse_proteins_against_half_a_million(versus, report, folder, obo, data):
    pairs = pl.read_csv(data / "swissprot/all_terms.tsv.gz", separator="\t").select(
        "EntryID", "term"
    )
    random = np.random.default_rng(0)
    for name, n_copies in [("large.tsv", 10), ("small.tsv", 1)]:
        with (folder / name).open("wb") as file:
            for copy in range(n_copies):
                rows = pairs.with_columns(
                    pl.col("EntryID") + f"_{copy}",
                    score=random.integers(1, 1000, len(pairs)) / 1000,
                )
                rows.write_csv(file, separator="\t", include_header=False)
    large, small = (
        reconcile(obo, folder / name, folder / "y.tsv") for name in ("large.tsv", "small.tsv")
    )
    versus(large, small, rounds=1, scale=10)
    report(f"{large.peak_mb:.0f} MB against {small.peak_mb:.0f} MB")


@pytest.mark.parametrize("method", ["tpr-w", "isotonic"])
@pytest.mark.case(
    "Zarr to Zarr, 100,000 rows, `{method}`, two Dask workers that are already up",
    "two threads",
    goal=1.3,
)
def test_two_dask_workers_against_two_threads(versus, folder, go, flat, method):
    scores, out = write_matrix(flat, folder / "x.zarr", 100_000), folder / "y.zarr"
    run = partial(hf.reconcile_file, scores, out, go, method)
    # Dask leaves OMP_NUM_THREADS=1 behind, which later benchmarks would obey.
    with patch.dict(os.environ), connect(None, 2) as client:
        versus(partial(run, client=client), partial(run, n_jobs=2), 3, prepare=partial(clear, out))

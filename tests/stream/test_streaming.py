"""Files are reconciled and evaluated in batches, with the results of doing so at once."""

import random
import re
import subprocess
import sys

import numpy as np
import pytest
import zarr
from polars.testing import assert_frame_equal

import hierfast as hf
from hierfast.metrics.curves import N_BINS
from tests.stream.conftest import OBO, TRUTH, after_each_batch, assert_same

pytestmark = pytest.mark.usefixtures("small_batches")

WIDE = ["x.npy", "x.npz", "x.zarr", "x.parquet", "x.tsv", "x.csv.gz"]
LONG = ["x.tsv", "x.tsv.gz", "x.parquet"]
FILES = [(name, "wide") for name in WIDE] + [(name, "long") for name in LONG]


@pytest.mark.parametrize(("name", "layout"), FILES)
@pytest.mark.parametrize("method", ["isotonic", "tpr-w"])
def test_streamed_equals_in_memory(tmp_path, go, flat, name, layout, method):
    hf.write_scores(flat, tmp_path / name, go, layout=layout)
    expected = hf.reconcile(hf.read_scores(tmp_path / name, go), go, method)
    seen, out = [], tmp_path / f"fixed-{name}"
    with after_each_batch(seen.append):
        tally = hf.reconcile_file(tmp_path / name, out, go, method)
    assert_same(out, expected, go)
    assert (tally.n_proteins, tally.violations_after) == (128, 0)
    assert len(seen) > 1 or name == "x.npz"
    assert not list(tmp_path.glob("*unfinished"))


@pytest.mark.parametrize(("name", "layout"), FILES)
def test_streamed_metrics(tmp_path, go, flat, name, layout):
    hf.write_scores(flat, tmp_path / name, go, layout=layout)
    expected = hf.evaluate(hf.read_scores(tmp_path / name, go), TRUTH, go).curves
    assert_frame_equal(
        hf.evaluate(tmp_path / name, TRUTH, go).curves, expected, rel_tol=0, abs_tol=1e-12
    )


def shuffled_table(path, flat, go):
    hf.write_scores(flat, path, go, layout="long")
    expected = hf.reconcile(hf.read_scores(path, go), go)
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(random.Random(0).sample(lines, len(lines))))
    return expected


def test_ungrouped_rows_spill(tmp_path, go, flat):
    expected = shuffled_table(tmp_path / "x.tsv", flat, go)
    hf.reconcile_file(tmp_path / "x.tsv", tmp_path / "y.tsv", go)
    assert_same(tmp_path / "y.tsv", expected, go)


def test_ungrouped_rows_from_a_pipe(tmp_path, go, flat):
    expected = shuffled_table(tmp_path / "x.tsv", flat, go)
    spilling = "import hierfast.io.pairs as p, hierfast.cli as c; p.MEMORY_ROWS = 1; c.main()"
    command = [sys.executable, "-c", spilling, "reconcile", OBO, "-", "-o", tmp_path / "y.tsv"]
    subprocess.run(command, input=(tmp_path / "x.tsv").read_bytes(), check=True)
    assert_same(tmp_path / "y.tsv", expected, go)


@pytest.mark.parametrize("name", ["x.npy", "x.zarr", "x.parquet", "x.tsv.gz"])
def test_annotations_in_every_format(tmp_path, go, name):
    truth = hf.read_annotations(TRUTH, go)
    hf.write_annotations(truth, tmp_path / name)
    assert set(hf.read_annotations(tmp_path / name, go).to_frame().rows()) == set(
        truth.to_frame().rows()
    )


@pytest.mark.parametrize("with_known", [False, True])
def test_binned_rankings_are_exact_for_scores_in_separate_bins(tmp_path, go, flat, with_known):
    coarse = hf.Scores(flat.values.round(1), flat.proteins, flat.terms)
    assert len(np.unique(coarse.values)) < N_BINS
    hf.write_scores(coarse, tmp_path / "x.npy")
    known = (
        {protein: [go.terms[k]] for k, protein in enumerate(flat.proteins)} if with_known else None
    )
    binned = hf.evaluate(tmp_path / "x.npy", TRUTH, go, known=known, binned=True).binned
    both = binned.join(hf.evaluate(coarse, TRUTH, go, known=known).per_term(), "term")
    assert len(both) == len(binned) > 300
    for name in "auroc", "average_precision":
        np.testing.assert_allclose(both[f"binned_{name}"], both[name], atol=1e-12)


def test_zarr_with_a_lost_chunk_is_refused(tmp_path, go, flat):
    hf.write_scores(flat, tmp_path / "x.zarr")
    (tmp_path / "x.zarr/scores/c/1/0").unlink()
    with pytest.raises(hf.InputError, match="lacks 1 chunk, which would read as zeros"):
        hf.read_scores(tmp_path / "x.zarr")


def test_zarr_with_a_lost_shard_is_refused(tmp_path, flat):
    zarr.create_array(tmp_path / "x", data=flat.values, chunks=(10, 10), shards=(120, 290))
    assert hf.read_scores(tmp_path / "x", terms=flat.terms).values.shape == (128, 300)
    (tmp_path / "x/c/0/0").unlink()
    with pytest.raises(hf.InputError, match="would read as zeros"):
        hf.read_scores(tmp_path / "x", terms=flat.terms)


def test_zarr_keeps_its_chunks_of_zeros(tmp_path, go, flat):
    zeros = hf.Scores(0 * flat.values, flat.proteins, flat.terms)
    hf.write_scores(zeros, tmp_path / "x.zarr")
    assert_same(tmp_path / "x.zarr", zeros, go)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_bare_zarr_array_in_square_chunks(tmp_path, go, flat, zarr_format):
    zarr.create_array(tmp_path / "x", data=flat.values, chunks=(20, 70), zarr_format=zarr_format)
    hf.reconcile_file(
        tmp_path / "x", tmp_path / "y.npz", go, terms=flat.terms, proteins=flat.proteins
    )
    assert_same(tmp_path / "y.npz", hf.reconcile(flat, go), go)


def test_zarr_replaces_only_scores(tmp_path, go, flat):
    for _ in range(2):
        hf.write_scores(flat, tmp_path / "x.zarr")
    zarr.open_group(tmp_path / "x.zarr").create_array("embeddings", data=np.ones(3))
    with pytest.raises(hf.InputError, match="would be lost"):
        hf.write_scores(flat, tmp_path / "x.zarr")
    assert "embeddings" in zarr.open_group(tmp_path / "x.zarr")


@pytest.mark.parametrize("name", ["x.npy", "x.zarr"])
def test_a_bare_matrix_needs_its_terms_even_if_it_is_as_wide_as_the_ontology(tmp_path, go, name):
    save = np.save if name == "x.npy" else zarr.save_array
    save(tmp_path / name, np.ones((2, len(go))))
    with pytest.raises(hf.InputError, match="--terms"):
        hf.read_scores(tmp_path / name, go)


def test_a_reader_that_stops_early_is_no_error():
    scores = OBO.with_name("scores.npz")
    command = [sys.executable, "-m", "hierfast", "reconcile", OBO, scores, "-o", "-"]
    command += ["--log-level", "warning"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(7) == b"protein"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_propagating_a_bare_matrix_from_file_to_file(tmp_path, go):
    truth = hf.read_annotations(TRUTH, go)
    np.save(tmp_path / "x.npy", truth.values.toarray())
    (tmp_path / "ids.txt").write_text("\n".join(truth.terms))
    found = hf.propagate_file(tmp_path / "x.npy", tmp_path / "y.zarr", go, terms=truth.terms)
    expected = hf.propagate(truth, go).values
    assert (found.n_before, found.n_after) == (truth.values.nnz, expected.nnz)
    np.testing.assert_array_equal(hf.read_scores(tmp_path / "y.zarr").values, expected.toarray())
    command = [sys.executable, "-m", "hierfast", "propagate", OBO, tmp_path / "x.npy", "-o", "-"]
    text = subprocess.check_output([*command, "--terms", tmp_path / "ids.txt"])
    assert text.count(b"\n") == expected.nnz


def test_verbose_shows_a_bar(tmp_path, go, flat, capsys):
    hf.write_scores(flat, tmp_path / "x.npy")
    hf.reconcile_file(tmp_path / "x.npy", tmp_path / "y.npy", go)
    assert not capsys.readouterr().err
    hf.reconcile_file(tmp_path / "x.npy", tmp_path / "y.npy", go, verbose=True)
    assert "128/128" in capsys.readouterr().err
    counts = hf.propagate_file(TRUTH, tmp_path / "y.tsv", go, verbose=True)
    assert f"{counts.n_proteins} proteins" in capsys.readouterr().err


def test_the_command_needs_no_heavy_library_for_a_npy_file(tmp_path, flat):
    hf.write_scores(flat, tmp_path / "x.npy")
    command = ["-m", "hierfast", "reconcile", OBO, tmp_path / "x.npy", "-o", tmp_path / "y.npy"]
    done = subprocess.run([sys.executable, "-v", *command], capture_output=True, text=True)
    assert done.returncode == 0
    imported = set(re.findall(r"^import '(\w+)", done.stderr, re.MULTILINE))
    assert imported & {"numpy", "polars", "scipy", "sklearn", "joblib"} == {"numpy"}

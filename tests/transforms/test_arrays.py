"""Dense input of every layout and dtype, and ``out=``."""

import numpy as np
import pytest

import hierfast as hf
from tests import graphs, naive
from tests.graphs import TANGLE, assert_consistent, assert_identical, from_text, random_scores
from tests.variants import each_method, each_precision


def misaligned(scores, n_bytes):
    """A copy that starts `n_bytes` after a cache line does."""
    memory = np.zeros(scores.nbytes + 128, np.uint8)
    start = -memory.ctypes.data % 64 + n_bytes
    copy = memory[start : start + scores.nbytes].view(scores.dtype).reshape(scores.shape)
    copy[...] = scores
    return copy


LAYOUTS = {
    "C": np.copy,
    "Fortran": lambda a: a.copy("F"),
    "every other row": lambda a: a.repeat(2, 0)[::2],
    "every other column": lambda a: a.repeat(2, 1)[:, ::2],
    "window": lambda a: np.pad(a, 3)[3:-3, 3:-3],
    "Fortran window": lambda a: np.pad(a, 3).copy("F")[3:-3, 3:-3],
    "rows backwards": lambda a: a[::-1].copy()[::-1],
    "columns backwards": lambda a: a[:, ::-1].copy()[:, ::-1],
    "Fortran, columns backwards": lambda a: a[:, ::-1].copy("F")[:, ::-1],
    "off a cache line": lambda a: misaligned(a, a.itemsize),
    "off an item": lambda a: misaligned(a, 1),
}
each_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


@each_precision
@each_layout
def test_any_layout_in_out_and_in_place(layout, dtype, instruction_set):
    scores = random_scores(TANGLE, 37, dtype)
    expected, given = hf.reconcile(scores, TANGLE, "tpr-w"), layout(scores)
    assert_identical(hf.reconcile(given, TANGLE, "tpr-w"), expected)
    for other in LAYOUTS.values():
        out = other(np.zeros_like(scores))
        assert hf.reconcile(given, TANGLE, "tpr-w", out=out) is out
        assert_identical(out, expected)
    assert_identical(given, scores)
    assert_identical(hf.reconcile(given, TANGLE, "tpr-w", out=given), expected)


@each_precision
@pytest.mark.parametrize("order", "CF")
def test_every_remainder_of_rows_and_columns(order, dtype, instruction_set):
    for n_terms in [*range(1, 19), 31, 32, 33]:
        terms, chain = [str(i) for i in range(n_terms)], graphs.chain(40)
        for n_proteins in [*range(1, 19), 31, 32, 33]:
            scores = random_scores(terms, n_proteins, dtype).copy(order)
            frame = np.full((n_proteins + 2, n_terms + 2), -1, dtype, order)
            hf.reconcile(scores, chain, "htd", terms=terms, out=frame[1:-1, 1:-1])
            assert np.array_equal(
                frame, np.pad(np.minimum.accumulate(scores, 1), 1, constant_values=-1)
            )


@each_precision
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("n_terms", "offset"), [(3, 1), (17, 0), (1001, 3), (1024, 5)])
def test_large_misaligned_output(n_terms, offset, order, dtype, instruction_set, rng):
    """Over 8 MB the result is written past the caches, in aligned pieces."""
    shape = ((9_000_000 // np.dtype(dtype).itemsize // n_terms) | 1, n_terms)
    scores = rng.random(shape, dtype).copy(order)
    memory = misaligned(np.full(scores.size + 32, -1, dtype), offset * scores.itemsize)
    out = memory[16:-16].reshape(shape, order=order)
    hf.reconcile(scores, graphs.star(n_terms - 1), "htd", out=out, n_jobs=2)
    assert np.array_equal(out, np.minimum(scores, scores[:, :1]))
    assert (np.append(memory[:16], memory[-16:]) == -1).all()


@each_method
def test_read_only_memory_map(method, tmp_path):
    scores = random_scores(TANGLE, dtype=np.float32)
    np.save(tmp_path / "scores.npy", scores)
    result = hf.reconcile(np.load(tmp_path / "scores.npy", mmap_mode="r"), TANGLE, method)
    assert_identical(result, hf.reconcile(scores, TANGLE, method))


def test_broadcast_rows():
    row = random_scores(TANGLE, 1)
    result = hf.reconcile(np.broadcast_to(row, (20, len(TANGLE))), TANGLE)
    assert_identical(result, hf.reconcile(row, TANGLE).repeat(20, 0))


@each_method
def test_one_row_and_no_rows(method):
    scores = random_scores(TANGLE, dtype=np.float32)
    expected = hf.reconcile(scores, TANGLE, method)
    for rows in (0, slice(1), slice(0)):
        assert_identical(hf.reconcile(scores[rows], TANGLE, method), expected[rows])


@each_method
def test_float16_is_computed_in_float32(method):
    scores = random_scores(TANGLE, dtype=np.float16)
    result = hf.reconcile(scores, TANGLE, method)
    assert_identical(result, hf.reconcile(scores.astype("f4"), TANGLE, method).astype("f2"))
    assert_consistent(result, TANGLE)


@pytest.mark.parametrize(
    ("given", "returned"),
    [("?", "f8"), ("u1", "f8"), ("i4", "f8"), ("i8", "f8"), (">f4", "f4"), (">f8", "f8")],
)
def test_other_dtypes(given, returned):
    result = hf.reconcile(np.array([[0, 1]], given), from_text("ab"))
    assert_identical(result, np.array([[0.5, 0.5]], returned))


@each_method
def test_in_place(method):
    scores = random_scores(TANGLE, 40)
    expected = hf.reconcile(scores, TANGLE, method)
    assert hf.reconcile(scores, TANGLE, method, out=scores) is scores
    assert_identical(scores, expected)


def test_in_place_on_one_row():
    row = np.array([0.0, 1.0])
    assert hf.reconcile(row, from_text("ab"), out=row) is row
    assert row.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("target", [np.s_[1:], np.s_[:0:-1], np.s_[:-1, ::-1]], ids=str)
def test_out_may_overlap_the_scores(target):
    memory = random_scores(TANGLE, 50)
    expected = naive.reconcile(memory[:-1], TANGLE, "htd")
    assert_identical(hf.reconcile(memory[:-1], TANGLE, "htd", out=memory[target]), expected)

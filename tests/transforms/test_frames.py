"""Data frames, tensors and `Scores` come back as what they were."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hierfast as hf
from tests.graphs import assert_identical, from_text

TOY = from_text("abc")
GIVEN = {"c": [0.75, 0.25], "a": [0.25, 1.0]}
FIXED = {"c": [0.5, 0.25], "a": [0.5, 1.0]}
PROTEINS = ["P2", "P1"]


@pytest.mark.parametrize(
    ("given", "returned"), [("f4", "f4"), ("f8", "f8"), ("Float64", "f8"), ({"a": "f4"}, "f8")]
)
def test_pandas(given, returned):
    frame = pd.DataFrame(GIVEN, PROTEINS).astype(given)
    pd.testing.assert_frame_equal(
        hf.reconcile(frame, TOY), pd.DataFrame(FIXED, PROTEINS, dtype=returned)
    )
    assert frame.to_dict("list") == GIVEN


def test_pandas_series():
    result = hf.reconcile(pd.DataFrame(GIVEN, PROTEINS).loc["P2"], TOY)
    pd.testing.assert_series_equal(result, pd.DataFrame(FIXED, PROTEINS).loc["P2"])


def test_pandas_without_column_names():
    result = hf.reconcile(pd.DataFrame([[0.75, 0.25]]), TOY, terms=["c", "a"])
    pd.testing.assert_frame_equal(result, pd.DataFrame([[0.5, 0.5]]))


def test_pandas_in_place():
    frame = pd.DataFrame(GIVEN, PROTEINS)
    assert hf.reconcile(frame, TOY, out=frame) is frame
    assert frame.to_dict("list") == FIXED


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
@pytest.mark.parametrize("labels", [{}, {"protein": PROTEINS}], ids=["bare", "labelled"])
def test_polars(labels, dtype):
    given, fixed = (pl.DataFrame(labels | x).cast({pl.Float64: dtype}) for x in (GIVEN, FIXED))
    assert_frame_equal(hf.reconcile(given, TOY), fixed)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_without_rows(library):
    result = hf.reconcile(library.DataFrame(GIVEN).head(0), TOY)
    assert (type(result), len(result), list(result.columns)) == (library.DataFrame, 0, ["c", "a"])


def test_labelled_scores():
    result = hf.reconcile(hf.Scores([[0.75, 0.25]], ["P1"], ["c", "a"]), TOY)
    assert (result.proteins, result.terms) == (("P1",), ("c", "a"))
    assert result.values.tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (pd.DataFrame({"a": [0.1, np.nan]}, PROTEINS), {}, "protein P1 for term a is nan"),
        (pd.DataFrame({"a": [0.1, None]}, PROTEINS, dtype="Float64"), {}, "P1 for term a is nan"),
        (pl.DataFrame({"id": PROTEINS, "a": [0.1, None]}), {}, "protein P1 for term a is nan"),
        (pd.DataFrame({"id": PROTEINS} | GIVEN), {}, "'id' does not hold numbers.*set_index"),
        (pd.DataFrame({"id": [7, 8]} | GIVEN), {"method": "or"}, "'id' names no term.*set_index"),
        (pd.DataFrame([[0.1, 0.2]], columns=["a", "a"]), {}, "Duplicate columns: a"),
        (pd.DataFrame(GIVEN), {"terms": ["a", "c"]}, "name their own columns"),
        (pd.DataFrame(GIVEN), {"out": pd.DataFrame(GIVEN, PROTEINS)}, "same index and columns"),
    ],
)
def test_bad_frames(frame, options, message):
    with pytest.raises(hf.InputError, match=message):
        hf.reconcile(frame, TOY, **options)


class Tensor:
    """As much of a tensor as hierfast uses, so that these tests also run without PyTorch."""

    def __init__(self, array, dtype=None, device="cpu", needs_grad=False):
        self.array, self.needs_grad = array, needs_grad
        self.dtype, self.device = dtype or f"torch.{array.dtype}", SimpleNamespace(type=device)

    def numpy(self):
        assert not self.needs_grad
        assert self.dtype != "torch.bfloat16"
        return self.array

    def requires_grad_(self):
        return Tensor(self.array, self.dtype, needs_grad=True)

    def detach(self):
        return Tensor(self.array, self.dtype)

    def float(self):
        return Tensor(self.array.astype(np.float32))

    def to(self, target):
        return Tensor(self.array, device=target) if target == "meta" else Tensor(self.array, target)


@pytest.fixture(params=["PyTorch", "stand-in"])
def torch(request, monkeypatch):
    if request.param == "PyTorch":
        return pytest.importorskip("torch")
    module = SimpleNamespace(Tensor=Tensor, from_numpy=Tensor, bfloat16="torch.bfloat16")
    monkeypatch.setitem(sys.modules, "torch", module)
    return module


@pytest.fixture
def tensor(torch):
    return torch.from_numpy(np.array([[0.25, 0.75, 0.125]], np.float32))


FIXED_TENSOR = np.array([[0.5, 0.5, 0.125]], np.float32)


def test_tensor_that_needs_a_gradient(torch, tensor):
    result = hf.reconcile(tensor.requires_grad_(), TOY)
    assert isinstance(result, torch.Tensor)
    assert_identical(result.numpy(), FIXED_TENSOR)


def test_bfloat16_tensor(torch, tensor):
    result = hf.reconcile(tensor.to(torch.bfloat16), TOY)
    assert result.dtype == torch.bfloat16
    assert_identical(result.float().numpy(), FIXED_TENSOR)


def test_tensor_in_place(tensor):
    assert hf.reconcile(tensor, TOY, out=tensor) is tensor
    assert_identical(tensor.numpy(), FIXED_TENSOR)


def test_tensor_on_another_device(tensor):
    with pytest.raises(hf.InputError, match=r"Move it first, with \.cpu\(\)"):
        hf.reconcile(tensor.to("meta"), TOY)

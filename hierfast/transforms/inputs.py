"""Takes the matrix out of what the user gave, and puts the result back in the same kind.

Other libraries are recognised through ``sys.modules``: if the user holds one of their
objects, the library is loaded already.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from hierfast.core.containers import (
    Annotations,
    Matrix,
    Scores,
    TermMatrix,
    check_sparse_indices,
    expand_to_ontology,
    is_lazy,
)
from hierfast.core.sweep import Absent, Sweep
from hierfast.errors import InputError, examples
from hierfast.ontology import Ontology
from hierfast.ontology.plan import as_ids, plan_for


class Shaped(Protocol):
    """A dense, sparse or Dask array, a tensor, or a data frame."""

    @property
    def shape(self) -> Any: ...


Numbers = Sequence[float] | Sequence[Sequence[float]]
ScoresLike = Shaped | TermMatrix | Numbers
"""Scores in memory, in any form that `hierfast.reconcile` takes."""
LabelsLike = ScoresLike | Mapping[str, Iterable[str]]
"""Labels in the same forms, or as each protein's terms."""

# A result of the kind that was given. Plain `Numbers` give an array.
if TYPE_CHECKING:
    from typing_extensions import TypeVar

    SameKind = TypeVar("SameKind", bound=Shaped | TermMatrix, default=Matrix)
else:
    from typing import TypeVar

    SameKind = TypeVar("SameKind", bound=Shaped | TermMatrix)


@dataclass
class Input:
    """The matrix inside what the user gave, its ids if any, and the way back to that kind."""

    values: Any
    terms: Any = None
    proteins: Sequence[Any] | None = None
    wrap: Callable[[Any], Any] = np.asarray
    table: TermMatrix | None = None
    """Sparse labelled data as it came, before it was spread over the whole ontology."""
    is_long: bool = False
    """Whether it was a long table, whose proteins have no order to go by."""

    @property
    def has_protein_ids(self) -> bool:
        """pandas' default index holds no ids. Any other range does: it may store ids as one."""
        rows: Any = self.proteins
        is_range = is_instance(rows, "pandas", "RangeIndex")
        return rows is not None and not (is_range and (rows.start, rows.step) == (0, 1))

    @cached_property
    def scores(self) -> Scores:
        """The matrix with its ids, once `terms` is known. Rows without ids are numbered."""
        rows: Any = range(self.values.shape[0]) if self.proteins is None else self.proteins
        return Scores(self.values, rows, self.terms)

    def like(self, values: Any) -> Any:
        """A matrix with the same rows and columns, in the kind that was given."""
        is_expanded = hasattr(values, "indptr") and not hasattr(self.values, "indptr")
        return self.wrap(values.toarray() if is_expanded else values)

    def terms_if(self, width: int) -> Sequence[str] | None:
        """The ids of the columns that were given, if there were `width` of them."""
        terms = (self.table or self.scores).terms
        return terms if len(terms) == width else None

    def sweep(
        self,
        ontology: Ontology,
        terms: Iterable[str] | None,
        absent: Absent = "unscored",
        n_jobs: int | None = None,
    ) -> Sweep:
        """The matrix, ready for the kernels. `terms` names columns that have no ids."""
        sweep = Sweep(
            self.values,
            ontology,
            self.terms if terms is None else terms,
            proteins=self.proteins,
            absent=absent,
            table=self.table,
            n_jobs=n_jobs,
        )
        self._check_columns(sweep.job.plan.columns, ontology, terms is not None)
        return sweep

    def with_terms(self, ontology: Ontology, terms: Iterable[str] | None) -> Input:
        """This input with a checked id for each column: its own, `terms`, or the ontology's."""
        columns = plan_for(ontology, self.terms if terms is None else terms).columns
        self._check_columns(columns, ontology, terms is not None)
        return replace(self, terms=columns)

    def _check_columns(self, columns: tuple[str, ...], ontology: Ontology, is_given: bool) -> None:
        if is_given and self.terms is not None:
            own = as_ids(self.terms)
            if own != columns and any(term in ontology for term in own):
                raise InputError("The scores name their own columns, and terms differs. Omit it.")
        n_rows, n_columns = self.values.shape
        if n_columns != len(columns):
            remedy = "Name each column with terms= (--terms on the command line)."
            if n_rows == len(columns):
                remedy = "Proteins must be rows: transpose the scores."
            raise InputError(
                f"The scores have shape {self.values.shape}, with {n_columns:,} columns, but "
                f"{'terms names' if is_given else 'the ontology has'} {len(columns):,} terms. "
                f"{remedy}"
            )


def is_instance(value: object, module: str, *names: str) -> bool:
    """`isinstance`, without importing `module`."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, n) for n in names))


def is_frame(value: object) -> bool:
    return is_instance(value, "pandas", "DataFrame") or is_instance(value, "polars", "DataFrame")


def is_pair_frame(data: Any) -> bool:
    """Whether `data` is a frame of proteins and terms, with at most their names and aspects."""
    if not is_frame(data):
        return False
    names = [name for name in data.columns if name not in ("name", "aspect")]
    return len(names) == 2 and np.asarray(data[names[1]].head(1)).dtype.kind not in "biuf"


def is_source_list(data: Any) -> bool:
    """Whether `data` lists several predictors' files or matrices, and not rows of numbers."""
    if not isinstance(data, list | tuple) or not data:
        return False
    first = data[0]
    if isinstance(first, str):  # a path, unless it is a number that was left as text
        return not re.fullmatch(r"[-+.\deE]+", first)
    return isinstance(first, PathLike | TermMatrix) or len(getattr(first, "shape", ())) == 2


def is_dict_of_terms(data: Any) -> bool:
    """Whether `data` maps proteins to their terms. SciPy's DOK format is a dict too."""
    return isinstance(data, Mapping) and not hasattr(data, "tocsr")


def unwrap(scores: Any, ontology: Ontology, *, labels: bool = False) -> Input:
    """The dense or CSR matrix inside `scores`, copied only if need be.

    A data frame with a column of terms is a long table. With `labels` it needs no scores.
    """
    if type(scores) is np.ndarray and scores.ndim == 2:
        return Input(scores)
    if isinstance(scores, TermMatrix):
        table = scores if scores.is_sparse else None
        whole = scores if table is None else expand_to_ontology(table, ontology)
        return Input(
            whole.values, whole.terms, whole.proteins, lambda q: replace(whole, values=q), table
        )
    if is_instance(scores, "scipy.sparse", "sparray", "spmatrix"):
        return _unwrap_sparse(check_sparse_indices(scores))
    if is_frame(scores) and (long := _unwrap_long(scores, ontology, labels)):
        return long
    if is_instance(scores, "pandas", "DataFrame"):
        return _unwrap_pandas(scores)
    if is_instance(scores, "pandas", "Series"):
        row = _unwrap_pandas(scores.to_frame().T)
        return replace(row, wrap=lambda q: type(scores)(q[0], scores.index, name=scores.name))
    if is_instance(scores, "polars", "DataFrame"):
        return _unwrap_polars(scores)
    if is_instance(scores, "torch", "Tensor"):
        return _unwrap_tensor(scores)
    return _unwrap_array(scores)


def as_input(
    data: Any,
    ontology: Ontology,
    terms: Iterable[str] | None = None,
    *,
    labels: bool = False,
    lazy: bool = False,
) -> Input:
    """Read a file of scores, or `unwrap` anything else, and settle the id of each column.

    With `labels`, a long frame's further columns are no scores, unless one holds labels.
    A Dask array is computed, unless the caller can take a `lazy` one.
    """
    if isinstance(data, str | PathLike):
        from hierfast.io.scores import read_scores

        scores = read_scores(data, ontology, terms=terms)
        return replace(as_input(scores, ontology), is_long=scores.is_sparse)
    given = unwrap(data, ontology, labels=labels or is_pair_frame(data))
    if is_lazy(given.values) and not (lazy and given.values.shape[0] >= 0):
        given = replace(given, values=given.values.compute())
    return given.with_terms(ontology, terms)


def as_annotations(
    data: Any, ontology: Ontology, terms: Iterable[str] | None = None
) -> Annotations:
    """Labels of any kind, as sparse `Annotations` over ``ontology.terms``."""
    from hierfast.core.ranking import as_labels, at_least, filter_pairs

    if isinstance(data, Annotations):
        holds = data.values.data > 0
        values = data.values if holds.all() else filter_pairs(data.values, holds)
        return expand_to_ontology(replace(data, values=values), ontology)
    if is_dict_of_terms(data):
        import polars as pl

        rows = [(str(p), t) for p, ids in data.items() for t in _positive_terms(ids)]
        data = pl.DataFrame(rows, dict.fromkeys(["protein", "term"], pl.String), orient="row")
    scores = as_input(data, ontology, terms, labels=True).scores
    scores.require_within()
    stored = at_least(scores).values
    labels = as_labels(filter_pairs(stored, stored.data > 0))  # -1 is a negative label too
    return expand_to_ontology(Annotations(labels, scores.proteins, scores.terms), ontology)


def _positive_terms(terms: Any) -> Any:
    """A protein's term, or its terms, which may come with a label each."""
    if isinstance(terms, Mapping):
        return [term for term, label in terms.items() if label > 0]
    return [terms] if isinstance(terms, str) else terms


def _unwrap_array(scores: Any) -> Input:
    if is_instance(scores, "numpy.ma", "MaskedArray") and np.any(scores.mask):
        raise InputError("Some scores are masked. Fill them in first, as with scores.filled(0).")
    try:
        values = scores if is_lazy(scores) else np.asarray(scores)
    except ValueError:
        raise InputError("The rows differ in length. Give every protein the same terms.") from None
    if values.ndim == 1:
        return Input(values[np.newaxis], wrap=lambda q: q[0])
    if values.ndim != 2:
        raise InputError(
            "Scores must have the shape (n_proteins, n_terms) or (n_terms,), but this "
            f"{type(scores).__name__} has shape {values.shape}."
        )
    return Input(values, wrap=lambda q: q)


def _unwrap_sparse(matrix: Any) -> Input:
    from scipy.sparse import csr_array

    values = csr_array(matrix.reshape(1, -1) if matrix.ndim == 1 else matrix)
    if values.dtype != bool and not values.has_canonical_format:
        values = values.copy()
        values.sum_duplicates()  # what SciPy takes repeated entries to mean

    def wrap(result: Any) -> Any:
        return type(matrix)(result.reshape(matrix.shape) if matrix.ndim == 1 else result)

    return Input(values, wrap=wrap)


def _unwrap_long(frame: Any, ontology: Ontology, labels: bool) -> Input | None:
    if frame.shape[1] > 100 or all(getattr(d, "kind", "O") in "biuf" for d in frame.dtypes):
        return None  # plainly wide, so Polars need not be loaded
    from hierfast.transforms.long_frames import from_long_frame

    found = from_long_frame(frame, ontology, scored=not labels)
    if found is None:
        return None
    scores, back = found
    return Input(
        scores.values,
        scores.terms,
        scores.proteins,
        lambda q: back(replace(scores, values=q)),
        scores,
        is_long=True,
    )


def _unwrap_pandas(frame: Any) -> Input:
    dtypes = set(frame.dtypes.tolist())
    if any(dtype.kind not in "biuf" for dtype in dtypes):
        text = [repr(name) for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]
        raise InputError(
            f"The column {examples(text)} does not hold numbers. "
            "If it holds protein ids, make it the index with set_index."
        )
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        values = frame.to_numpy(np.result_type(*dtypes or [float]))
    else:
        values = frame.to_numpy(float, na_value=np.nan)

    def wrap(result: Matrix) -> Any:
        return type(frame)(result, index=frame.index, columns=frame.columns, copy=False)

    unnamed = is_instance(frame.columns, "pandas", "RangeIndex")
    return Input(values, None if unnamed else frame.columns, frame.index, wrap)


def _unwrap_polars(frame: Any) -> Input:
    """Polars has no index, so text columns ride along, and the first names the proteins."""
    polars = sys.modules["polars"]
    scored = frame.select(polars.selectors.numeric() | polars.selectors.boolean())
    labels = frame.drop(scored.columns)

    def wrap(result: Matrix) -> Any:
        wrapped = polars.from_numpy(result, scored.columns, orient="row")
        for column in labels:  # `with_columns` would make an expression of every term
            wrapped.insert_column(frame.get_column_index(column.name), column)
        return wrapped

    proteins = labels.to_series() if labels.width else None
    return Input(scored.to_numpy(), scored.columns, proteins, wrap)


def _unwrap_tensor(tensor: Any) -> Input:
    torch = sys.modules["torch"]
    if tensor.device.type != "cpu":
        raise InputError(f"The tensor is on {tensor.device}. Move it first, with .cpu().")
    if tensor.dtype == torch.bfloat16:  # NumPy has no such type
        inner = _unwrap_array(tensor.detach().float().numpy())
        return replace(inner, wrap=lambda q: torch.from_numpy(inner.wrap(q)).to(tensor.dtype))
    plain = _unwrap_array(tensor.detach().numpy())
    return replace(plain, wrap=lambda q: torch.from_numpy(plain.wrap(q)))

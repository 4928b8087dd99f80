"""Matrices that know their proteins and terms, and so align by id."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from hierfast._kernels.pairs import group
from hierfast.errors import InputError, bad_score
from hierfast.ontology import Ontology
from hierfast.ontology.ontology import report_matches
from hierfast.ontology.plan import as_ids

if TYPE_CHECKING:
    import polars as pl

Matrix = NDArray[Any]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]

_BATCH_SCORES = 1 << 22


def row_slices(n_rows: int, n_scores: int) -> list[slice]:
    """One slice or more of `n_rows` that hold `n_scores` between them, each quick to go over."""
    step = _BATCH_SCORES * n_rows // (n_scores + 1) + 1
    return [slice(start, start + step) for start in range(0, n_rows or 1, step)]


def one_or_more_ids(labels: Iterable[str]) -> tuple[str, ...]:
    return as_ids([labels] if isinstance(labels, str) else labels)


def is_lazy(values: object) -> bool:
    """Whether `values` is a Dask array."""
    return hasattr(values, "map_blocks")


def as_dense(matrix: Any) -> Any:
    return matrix.toarray() if hasattr(matrix, "toarray") else np.asarray(matrix)


def as_floats(values: NDArray[Any]) -> NDArray[Any]:
    """In float32 or, if that would lose digits, in float64. Copied only if need be."""
    return values.astype(np.promote_types(values.dtype, np.float32), copy=False)


def sound(matrix: Any) -> Any:
    """`matrix`, unless it is sparse and points outside itself.

    SciPy allows that, and then both its routines and the kernels would follow the indices.
    """
    kind = getattr(matrix, "format", None)
    if kind == "coo":
        fits = all(map(_are_below, matrix.coords, matrix.shape))
    elif kind in ("csr", "csc", "bsr"):
        shape = np.floor_divide((1, *matrix.shape)[-2:], getattr(matrix, "blocksize", 1))
        n_lines, length = shape[::-1] if kind == "csc" else shape
        indptr = matrix.indptr
        fits = (
            len(indptr) == n_lines + 1
            and indptr[0] == 0
            and indptr[-1] <= len(matrix.indices) == len(matrix.data)
            and not (indptr[1:] < indptr[:-1]).any()
            and _are_below(matrix.indices, length)
        )
    else:
        return matrix
    if not fits:
        raise InputError("The sparse matrix has indices outside its shape. Build it anew.")
    return matrix


def _are_below(indices: NDArray[np.integer], size: int) -> bool:
    return not len(indices) or bool(0 <= indices.min() <= indices.max() < size)


@dataclass(frozen=True, eq=False, repr=False)
class Labelled:
    """A NumPy, Dask or SciPy sparse array with an id for each row and column."""

    values: Any
    proteins: Sequence[str]
    terms: Sequence[str]

    def __post_init__(self) -> None:
        for axis in ("proteins", "terms"):
            ids = getattr(self, axis)
            if not (isinstance(ids, tuple) and ids and type(ids[0]) is str):
                object.__setattr__(self, axis, one_or_more_ids(ids))
        values = self.values
        if hasattr(values, "tocsr"):
            values = sound(values).tocsr()
        elif not is_lazy(values):
            values = np.asarray(values)
        object.__setattr__(self, "values", values)
        if values.shape != (len(self.proteins), len(self.terms)):
            raise InputError(
                f"The matrix has shape {values.shape}, but there are {len(self.proteins):,} "
                f"protein ids and {len(self.terms):,} term ids. Give one a row and one a column."
            )

    def __repr__(self) -> str:
        stored = f", {self.values.nnz:,} pairs" if self.is_sparse else ""
        shape = f"{len(self.proteins):,} proteins x {len(self.terms):,} terms"
        return f"<{type(self).__name__}: {shape}{stored}>"

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.values, "indptr")

    def align(
        self, proteins: Iterable[str] | None = None, terms: Iterable[str] | None = None
    ) -> Self:
        """The same data on these `proteins` and `terms`; those it lacks are left empty."""
        proteins = self.proteins if proteins is None else one_or_more_ids(proteins)
        terms = self.terms if terms is None else one_or_more_ids(terms)
        rows = None if proteins == self.proteins else places_of(proteins, self.proteins)
        columns = None if terms == self.terms else places_of(terms, self.terms)
        return replace(
            self,
            proteins=proteins,
            terms=terms,
            **self._changed(lambda matrix: take(matrix, rows, columns)),
        )

    def _changed(self, change: Callable[[Any], Any]) -> dict[str, Any]:
        """Each of the matrices by name, after `change`."""
        return {"values": change(self.values)}

    def _pairs(self) -> tuple[pl.DataFrame, NDArray[Any]]:
        import polars as pl
        from scipy.sparse import coo_array

        is_half = self.values.dtype == np.float16  # which SciPy cannot store
        pairs = coo_array(self.values.astype(np.float32) if is_half else self.values)
        ids = {
            "protein": pl.Series(self.proteins, dtype=pl.String).gather(pairs.row),
            "term": pl.Series(self.terms, dtype=pl.String).gather(pairs.col),
        }
        return pl.DataFrame(ids), pairs.data


class Scores(Labelled):
    """Scores of `proteins` (rows) for `terms` (columns).

    Sparse `values` stand for a long table: a pair that is not stored has no score.

    Examples
    --------
    >>> scores = Scores([[0.2, 0.9], [0.5, 0.1]], proteins=["P1", "P2"], terms=["a", "b"])
    >>> scores.align(proteins=["P2", "P3"]).values
    array([[0.5, 0.1],
           [0. , 0. ]])
    """

    def require_within(self, low: float = -1e300, high: float = 1e300) -> None:
        """Refuse NaN and scores outside [low, high], naming the protein and the term."""
        values = self.values.data if self.is_sparse else self.values
        for part in row_slices(len(values), values.size) if values.size else []:
            if not low <= float(values[part].min()) <= float(values[part].max()) <= high:
                is_within = (values[part] >= np.float64(low)) & (values[part] <= np.float64(high))
                self._refuse(part.start * values[0].size + int(is_within.argmin()))

    def _refuse(self, place: int) -> NoReturn:
        """Raise the error for the score at this `place` among all that are stored."""
        row, column = divmod(place, len(self.terms))
        if self.is_sparse:
            row = int(self.values.indptr.searchsorted(place, "right")) - 1
            column = self.values.indices[place]
        value = self.values.data[place] if self.is_sparse else self.values[row, column]
        raise bad_score(value, self.proteins[row], self.terms[column])

    def to_frame(self) -> pl.DataFrame:
        """A Polars table of ``protein``, ``term`` and ``score``, without dense zeros."""
        import polars as pl

        ids, scores = self._pairs()
        return ids.with_columns(pl.Series("score", scores))


@dataclass(frozen=True, eq=False, repr=False)
class Annotations(Labelled):
    """Which `proteins` have which `terms`, as a sparse boolean matrix.

    `negatives` has the same shape and holds the ``NOT`` annotations, if there are any.
    """

    negatives: Any = None

    def __post_init__(self) -> None:
        from scipy.sparse import csr_array

        super().__post_init__()
        if not self.is_sparse:
            object.__setattr__(self, "values", csr_array(self.values > 0))
        if self.negatives is not None:
            negatives = Annotations(self.negatives, self.proteins, self.terms).values
            object.__setattr__(self, "negatives", negatives)

    # These three let scikit-learn split annotations into folds.
    @property
    def shape(self) -> tuple[int, int]:
        return len(self.proteins), len(self.terms)

    def __getitem__(self, rows: Any) -> Self:
        return self.align(np.array(self.proteins, object)[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.values.toarray(), dtype)

    def to_frame(self) -> pl.DataFrame:
        """A Polars table of ``protein`` and ``term``."""
        ids, present = replace(self, values=self.values.sorted_indices())._pairs()
        return ids.filter(present != 0)

    def _changed(self, change: Callable[[Any], Any]) -> dict[str, Any]:
        negatives = None if self.negatives is None else change(self.negatives)
        return {**super()._changed(change), "negatives": negatives}


Kind = TypeVar("Kind", bound=Labelled)
Places = NDArray[np.intp]


def places_of(wanted: Iterable[str], ids: Sequence[str]) -> Places:
    """Where each of `wanted` is among `ids`, or -1."""
    index = dict(zip(ids, range(len(ids)), strict=True))
    if len(index) < len(ids):
        repeated = next(name for place, name in enumerate(ids) if index[name] != place)
        raise InputError(f"Duplicate id: {repeated} names more than one row or column. Keep one.")
    return np.fromiter(map(index.get, wanted, repeat(-1)), np.intp)


def take(matrix: Any, rows: Places | None, columns: Places | None = None) -> Any:
    """These rows and columns of a dense or CSR `matrix`, where -1 gives an empty one."""
    for axis, places in enumerate([rows, columns]):
        if places is None:
            continue
        if isinstance(matrix, np.ndarray):
            if not matrix.shape[axis]:
                matrix = np.pad(matrix, [(0, 1 - axis), (0, axis)])
            matrix = matrix.take(places, 1) if axis else matrix[places]
            matrix.swapaxes(0, axis)[places < 0] = 0
        else:
            indptr = np.append(matrix.indptr, matrix.indptr[-1:][: axis == 0])
            shape = (len(indptr) - 1, matrix.shape[1] + axis)
            padded = type(matrix)((matrix.data, matrix.indices, indptr), shape=shape)
            matrix = padded[:, places] if axis else padded[places]
    return matrix


def on_whole_ontology(data: Kind, ontology: Ontology, *, report: bool = True) -> Kind:
    """Sparse `data` with ``ontology.terms`` as its columns, as a long table would be read."""
    if data.terms is ontology.terms or data.terms == ontology.terms:
        return data
    places = ontology.locate(data.terms)
    places_of((), data.terms)  # refuses a repeated id
    if report:
        matrices = [m for m in data._changed(lambda matrix: matrix).values() if m is not None]
        uses = sum(np.bincount(matrix.indices, minlength=len(places)) for matrix in matrices)
        report_matches(ontology, data.terms, places, np.asarray(uses), unit="pair", fate="dropped")

    def moved(matrix: Any) -> Any:
        from scipy.sparse import csr_array

        pairs, shape = matrix.tocoo(), (matrix.shape[0], len(ontology))
        scores = np.ascontiguousarray(as_floats(pairs.data))
        values, indices, indptr = group(
            pairs.row.astype(np.int32), places[pairs.col], scores, *shape
        )
        return csr_array((values.astype(pairs.dtype), indices, indptr), shape)

    return replace(data, terms=ontology.terms, **data._changed(moved))


def numbered(start: int, stop: int) -> tuple[str, ...]:
    return tuple(map(str, range(start, stop)))

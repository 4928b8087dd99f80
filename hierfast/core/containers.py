"""Matrices that know their proteins and columns, and so align by id."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from hierfast._kernels.pairs import group
from hierfast.core.batches import concat, row_slices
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
Positions = NDArray[np.intp]

LARGEST_SCORE = 1e300
"""Sums of scores up to this stay finite."""


@dataclass(frozen=True, eq=False, repr=False)
class LabelledMatrix:
    """A matrix with an id for each row and column. Its rows are proteins."""

    values: Any
    proteins: Sequence[str]

    _COLUMN_NOUN: ClassVar[str]

    @property
    def _columns(self) -> Sequence[str]:
        raise NotImplementedError

    @property
    def is_sparse(self) -> bool:
        """Whether `values` is a CSR array."""
        return hasattr(self.values, "indptr")

    def __repr__(self) -> str:
        stored = f", {self.values.nnz:,} pairs" if self.is_sparse else ""
        shape = f"{len(self.proteins):,} proteins x {len(self._columns):,} {self._COLUMN_NOUN}s"
        return f"<{type(self).__name__}: {shape}{stored}>"

    def _set(self, values: Any, **ids: Iterable[str]) -> None:
        """Store the converted `values` and the `ids` as text, and check that they fit."""
        object.__setattr__(self, "values", values)
        for field, given in ids.items():
            if not (isinstance(given, tuple) and given and type(given[0]) is str):
                given = as_id_tuple(given)
            object.__setattr__(self, field, given)
        if values.shape != (len(self.proteins), len(self._columns)):
            raise InputError(
                f"The matrix has shape {values.shape}, but there are {len(self.proteins):,} "
                f"protein ids and {len(self._columns):,} {self._COLUMN_NOUN} ids. "
                "Give an id for each row and each column."
            )

    def _map_matrices(self, change: Callable[[Any], Any]) -> dict[str, Any]:
        """Each of the matrices by the name of its field, after `change`."""
        return {"values": change(self.values)}

    def _aligned(self, proteins: tuple[str, ...], columns: tuple[str, ...]) -> dict[str, Any]:
        """Each of the matrices on these rows and columns, which are empty where it lacks them."""
        rows, others = (
            None if wanted == own else get_indexer(own, wanted)
            for own, wanted in [(self.proteins, proteins), (self._columns, columns)]
        )
        return self._map_matrices(lambda matrix: take(matrix, rows, others))


@dataclass(frozen=True, eq=False, repr=False)
class TermMatrix(LabelledMatrix):
    """A NumPy, Dask or SciPy sparse array of proteins by terms."""

    terms: Sequence[str]

    _COLUMN_NOUN = "term"

    def __post_init__(self) -> None:
        values = self.values
        if hasattr(values, "tocsr"):
            values = check_sparse_indices(values).tocsr()
        elif not is_lazy(values):
            values = np.asarray(values)
        self._set(values, proteins=self.proteins, terms=self.terms)

    @property
    def _columns(self) -> Sequence[str]:
        return self.terms

    def align(
        self, proteins: Iterable[str] | None = None, terms: Iterable[str] | None = None
    ) -> Self:
        """Select and order the rows and columns by id.

        Parameters
        ----------
        proteins, terms : iterable of str, optional
            The ids of the result, by default those of this matrix. Unknown ones are left empty.

        Returns
        -------
        Scores or Annotations
            The same kind of matrix, with these rows and columns.
        """
        proteins = tuple(self.proteins) if proteins is None else as_id_tuple(proteins)
        terms = tuple(self.terms) if terms is None else as_id_tuple(terms)
        return replace(self, proteins=proteins, terms=terms, **self._aligned(proteins, terms))

    def _pairs(self) -> tuple[pl.DataFrame, Matrix]:
        import polars as pl
        from scipy.sparse import coo_array

        is_half = self.values.dtype == np.float16  # which SciPy cannot store
        pairs = coo_array(self.values.astype(np.float32) if is_half else self.values)
        ids = {
            "protein": pl.Series(self.proteins, dtype=pl.String).gather(pairs.row),
            "term": pl.Series(self.terms, dtype=pl.String).gather(pairs.col),
        }
        return pl.DataFrame(ids), pairs.data


TermMatrixT = TypeVar("TermMatrixT", bound=TermMatrix)


class Scores(TermMatrix):
    """The scores of proteins for terms.

    Parameters
    ----------
    values : array-like, sparse matrix or Dask array of shape (n_proteins, n_terms)
        The scores. A sparse matrix stands for a long table: a pair that is not stored has none.
    proteins, terms : sequence of str
        The id of each row and of each column.

    Examples
    --------
    >>> scores = Scores([[0.2, 0.9], [0.5, 0.1]], proteins=["P1", "P2"], terms=["a", "b"])
    >>> scores.align(proteins=["P2", "P3"]).values
    array([[0.5, 0.1],
           [0. , 0. ]])
    """

    def require_within(self, low: float = -LARGEST_SCORE, high: float = LARGEST_SCORE) -> None:
        """Refuse NaN and scores outside a range, naming the protein and the term.

        Parameters
        ----------
        low, high : float
            The lowest and the highest score that is allowed.
        """
        if found := find_bad_score(self.values, low, high):
            row, column, value = found
            raise bad_score(value, self.proteins[row], self.terms[column])

    def to_frame(self) -> pl.DataFrame:
        """List the scores, without the zeros of a dense matrix.

        Returns
        -------
        polars.DataFrame
            The columns ``protein``, ``term`` and ``score``.
        """
        import polars as pl

        ids, scores = self._pairs()
        return ids.with_columns(pl.Series("score", scores))


@dataclass(frozen=True, eq=False, repr=False)
class Annotations(TermMatrix):
    """Which proteins have which terms, as a sparse boolean matrix.

    Parameters
    ----------
    values : array-like or sparse matrix of shape (n_proteins, n_terms)
        True where a protein has a term.
    proteins, terms : sequence of str
        The id of each row and of each column.
    negatives : array-like or sparse matrix of shape (n_proteins, n_terms), optional
        True where a ``NOT`` annotation says that a protein lacks a term.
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
        """The numbers of proteins and of terms."""
        return len(self.proteins), len(self.terms)

    def __getitem__(self, rows: Any) -> Self:
        return self.align(np.array(self.proteins, object)[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Matrix:
        return np.asarray(self.values.toarray(), dtype)

    def to_frame(self) -> pl.DataFrame:
        """List the annotations, without the negative ones.

        Returns
        -------
        polars.DataFrame
            The columns ``protein`` and ``term``.
        """
        ids, present = replace(self, values=self.values.sorted_indices())._pairs()
        return ids.filter(present != 0)

    def _map_matrices(self, change: Callable[[Any], Any]) -> dict[str, Any]:
        negatives = None if self.negatives is None else change(self.negatives)
        return {**super()._map_matrices(change), "negatives": negatives}


@dataclass(frozen=True, eq=False, repr=False)
class Features(LabelledMatrix):
    """A dense or sparse matrix of floats, with a row for each protein.

    Parameters
    ----------
    values : array-like or sparse matrix of shape (n_proteins, n_features)
        The features, where NaN is a missing value.
    proteins : sequence of str
        The id of each row.
    names : sequence of str, optional
        The name of each column, by default its number.

    Examples
    --------
    >>> features = Features([[1, 2], [3, 4]], proteins=["P1", "P2"], names=["mass", "charge"])
    >>> features.align(["P2", "P3"]).values
    array([[ 3.,  4.],
           [nan, nan]])
    >>> features.has(["P2", "P3"])
    array([ True, False])
    """

    names: Sequence[str] = ()

    _COLUMN_NOUN = "feature"

    def __post_init__(self) -> None:
        from scipy.sparse import csr_array

        given = check_sparse_indices(self.values)
        values: Any = csr_array(given) if hasattr(given, "tocsr") else np.asarray(given)
        if values.ndim != 2 or values.dtype.kind not in "biuf":
            raise InputError(
                f"Features must be a matrix of numbers, not {values.dtype} of shape "
                f"{values.shape}. Give a row for each protein."
            )
        names = as_id_tuple(self.names) or numbered_ids(0, values.shape[1])
        self._set(as_floats(values), proteins=as_id_tuple(self.proteins), names=names)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes, and so clones of an estimator share it

    @property
    def _columns(self) -> Sequence[str]:
        return self.names

    def has(self, proteins: Iterable[str]) -> Mask:
        """Tell which proteins have any feature.

        Parameters
        ----------
        proteins : iterable of str
            The ids to look up.

        Returns
        -------
        ndarray of bool
            False for an unknown protein, a dense row of NaN, and an empty sparse row.
        """
        return _has_values(self, proteins)

    def align(self, proteins: Iterable[str], names: Iterable[str] | None = None) -> Self:
        """Select and order the rows and columns by id.

        Parameters
        ----------
        proteins : iterable of str
            The rows of the result.
        names : iterable of str, optional
            Its columns, by default all.

        Returns
        -------
        Features
            What this matrix lacks is NaN there if it is dense, and empty if it is sparse.
        """
        proteins, names = as_id_tuple(proteins), as_id_tuple(self.names if names is None else names)
        columns = None if names == self.names else get_indexer(self.names, names)
        values = take(self.values, get_indexer(self.proteins, proteins), columns, fill=np.nan)
        return type(self)(values, proteins, names)


@dataclass(frozen=True, eq=False, repr=False)
class Network(LabelledMatrix):
    """An undirected, weighted graph of proteins.

    Parameters
    ----------
    values : array-like or sparse matrix of shape (n_proteins, n_proteins)
        The weights, none of them negative. They are kept as a symmetric CSR array without
        self-loops, in which an edge has the larger of its two weights.
    proteins : sequence of str
        The id of each row and column.

    Examples
    --------
    >>> network = Network([[0, 2], [0, 0]], proteins=["P1", "P2"])
    >>> network.align(["P2", "P3", "P1"]).values.toarray()
    array([[0., 0., 2.],
           [0., 0., 0.],
           [2., 0., 0.]])
    """

    _COLUMN_NOUN = "neighbour"

    def __post_init__(self) -> None:
        self._set(symmetric(self.values), proteins=as_id_tuple(self.proteins))
        check_unique(self.proteins)

    def __repr__(self) -> str:
        return f"<Network: {len(self.proteins):,} proteins, {self.values.nnz // 2:,} edges>"

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes, and so clones of an estimator share it

    @property
    def _columns(self) -> Sequence[str]:
        return self.proteins

    def has(self, proteins: Iterable[str]) -> Mask:
        """Tell which proteins have an edge.

        Parameters
        ----------
        proteins : iterable of str
            The ids to look up.

        Returns
        -------
        ndarray of bool
            False for an unknown protein and for one without neighbours.
        """
        return _has_values(self, proteins)

    def as_features(self) -> Features:
        """Use each protein's edges as its features.

        Returns
        -------
        Features
            Each protein also has a loop as heavy as its heaviest edge, so neighbours look alike.
        """
        from scipy.sparse import diags_array

        loops = diags_array(self.values.max(axis=1).toarray())
        return Features(self.values + loops, self.proteins, self.proteins)

    def align(self, proteins: Iterable[str]) -> Self:
        """Select and order the proteins by id.

        Parameters
        ----------
        proteins : iterable of str
            The nodes of the result. Unknown ones have no edges.

        Returns
        -------
        Network
            The edges among these proteins.
        """
        proteins = as_id_tuple(proteins)
        return replace(self, proteins=proteins, **self._aligned(proteins, proteins))


def _has_values(data: LabelledMatrix, proteins: Iterable[str]) -> Mask:
    values = data.values
    filled = np.diff(values.indptr) > 0 if data.is_sparse else (values == values).any(axis=1)
    return np.append(filled, False)[get_indexer(data.proteins, as_id_tuple(proteins))]


def iter_batches(scores: Scores) -> Iterator[Scores]:
    """Yield `scores` in one batch of proteins or more. A dense batch is a view."""
    for rows in row_slices(len(scores.proteins), scores.values.size):
        yield Scores(scores.values[rows], scores.proteins[rows], scores.terms)


def map_batches(function: Callable[[Scores], Any], scores: Scores) -> Any:
    """The matrices that `function` makes of each batch of `scores`, as one."""
    return concat(map(function, iter_batches(scores)), len(scores.proteins))


def concat_batches(batches: Iterable[TermMatrixT]) -> TermMatrixT:
    """Join one batch or more, which have the same terms."""
    first, *others = parts = list(batches)
    if not others:
        return first
    proteins = tuple(chain.from_iterable(part.proteins for part in parts))
    matrices: dict[str, Any] = {
        field: concat((getattr(part, field) for part in parts), len(proteins))
        for field, matrix in first._map_matrices(lambda matrix: matrix).items()
        if matrix is not None
    }
    return replace(first, proteins=proteins, **matrices)


def expand_to_ontology(
    data: TermMatrixT, ontology: Ontology, *, report: bool = True
) -> TermMatrixT:
    """Sparse `data` with ``ontology.terms`` as its columns, as a long table would be read."""
    if data.terms is ontology.terms or data.terms == ontology.terms:
        return data
    columns = ontology.locate(data.terms)
    check_unique(data.terms)
    if report:
        matrices = [m for m in data._map_matrices(lambda matrix: matrix).values() if m is not None]
        uses = sum(np.bincount(matrix.indices, minlength=len(columns)) for matrix in matrices)
        report_matches(
            ontology, data.terms, columns, np.asarray(uses), unit="pair", action="dropped"
        )

    def moved(matrix: Any) -> Any:
        from scipy.sparse import csr_array

        pairs, shape = matrix.tocoo(), (matrix.shape[0], len(ontology))
        scores = np.ascontiguousarray(as_floats(pairs.data))
        values, indices, indptr = group(
            pairs.row.astype(np.int32), columns[pairs.col], scores, *shape
        )
        return csr_array((values.astype(pairs.dtype), indices, indptr), shape)

    return replace(data, terms=ontology.terms, **data._map_matrices(moved))


def as_id_tuple(ids: Iterable[str]) -> tuple[str, ...]:
    """One id, or several, as a tuple of text."""
    return as_ids([ids] if isinstance(ids, str) else ids)


def numbered_ids(start: int, stop: int) -> tuple[str, ...]:
    """The ids of rows or columns that have none: their numbers."""
    return tuple(map(str, range(start, stop)))


def check_unique(ids: Sequence[str]) -> dict[str, int]:
    """Refuse a repeated id, and return the position of each."""
    index = dict(zip(ids, range(len(ids)), strict=True))
    if len(index) < len(ids):
        repeated = next(name for position, name in enumerate(ids) if index[name] != position)
        raise InputError(f"Duplicate id: {repeated} names more than one row or column. Keep one.")
    return index


def get_indexer(ids: Sequence[str], wanted: Iterable[str]) -> Positions:
    """The position of each of `wanted` among the distinct `ids`, or -1."""
    return np.fromiter(map(check_unique(ids).get, wanted, repeat(-1)), np.intp)


def take(
    matrix: Any, rows: Positions | None, columns: Positions | None = None, fill: float = 0
) -> Any:
    """These rows and columns of a dense or CSR `matrix`. -1 gives `fill`, or if sparse nothing."""
    for axis, positions in enumerate([rows, columns]):
        if positions is None:
            continue
        if isinstance(matrix, np.ndarray):
            if not matrix.shape[axis]:
                matrix = np.pad(matrix, [(0, 1 - axis), (0, axis)])
            matrix = matrix.take(positions, 1) if axis else matrix[positions]
            matrix.swapaxes(0, axis)[positions < 0] = fill
        else:
            indptr = np.append(matrix.indptr, matrix.indptr[-1:][: axis == 0])
            shape = (len(indptr) - 1, matrix.shape[1] + axis)
            padded = type(matrix)((matrix.data, matrix.indices, indptr), shape=shape)
            matrix = padded[:, positions] if axis else padded[positions]
    return matrix


def is_lazy(values: object) -> bool:
    """Whether `values` is a Dask array."""
    return hasattr(values, "map_blocks")


def as_dense(matrix: Any) -> Any:
    """A dense or sparse `matrix` as a NumPy array."""
    return matrix.toarray() if hasattr(matrix, "toarray") else np.asarray(matrix)


def as_floats(values: Matrix) -> Matrix:
    """In float32 or, if that would lose digits, in float64. Copied only if need be."""
    return values.astype(np.promote_types(values.dtype, np.float32), copy=False)


def symmetric(matrix: Any) -> Any:
    """Checked weights as CSR without a diagonal, where an edge has the larger of its two."""
    from scipy.sparse import csr_array, diags_array

    edges: Any = csr_array(check_sparse_indices(matrix), dtype=np.float64)
    if edges.shape != (edges.shape[0],) * 2:
        raise InputError(f"The network has shape {edges.shape}. Give a square matrix.")
    if not ((edges.data >= 0) & (edges.data < np.inf)).all():
        raise InputError("A weight is negative or not finite. Remove or rescale such edges.")
    edges = edges.maximum(edges.T)
    edges = edges - diags_array(edges.diagonal()) if edges.diagonal().any() else edges
    edges.sort_indices()
    return edges


def find_bad_score(matrix: Any, low: float, high: float) -> tuple[int, int, Any] | None:
    """The row, column and value of the first score that is NaN or outside [low, high]."""
    is_sparse = hasattr(matrix, "indptr")
    values = matrix.data if is_sparse else matrix
    for part in row_slices(len(values), values.size) if values.size else []:
        if low <= float(values[part].min()) <= float(values[part].max()) <= high:
            continue
        is_within = (values[part] >= np.float64(low)) & (values[part] <= np.float64(high))
        position = part.start * values[0].size + int(is_within.argmin())
        if is_sparse:
            row = int(matrix.indptr.searchsorted(position, "right")) - 1
            return row, int(matrix.indices[position]), values[position]
        row, column = divmod(position, matrix.shape[1])
        return row, column, values[row, column]
    return None


def refuse_negative(scores: Scores, reason: str = "It would rank below a dropped term's 0") -> None:
    """Refuse logits, for the `reason` that the message gives."""
    if found := find_bad_score(scores.values, 0, np.inf):
        row, column, value = found
        raise bad_score(value, scores.proteins[row], scores.terms[column], reason)


def check_sparse_indices(matrix: Any) -> Any:
    """Return `matrix`, or raise `InputError` if it is sparse and an index is out of bounds.

    SciPy allows that, and then both its routines and the kernels would follow the indices.
    Its own ``check_format`` changes the matrix, and misses some faults of `indptr`.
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

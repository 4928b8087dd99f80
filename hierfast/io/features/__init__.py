"""Features of proteins, whichever format they are in."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from hierfast.errors import InputError
from hierfast.io.features.embeddings import read_arrays, read_parquet
from hierfast.io.features.plain import read_feature_table
from hierfast.io.files import FilePath, format_of, label, open_input
from hierfast.io.ids import id_file, read_ids
from hierfast.io.scores.npy import numbered
from hierfast.io.text.table import Table
from hierfast.labelled import as_floats, one_or_more_ids, places_of, sound, take


@dataclass(frozen=True, eq=False, repr=False)
class Features:
    """A dense or CSR matrix of floats, with a row for each of `proteins`.

    NaN is a missing value. The `names` of the columns default to their numbers.

    Examples
    --------
    >>> features = Features([[1, 2], [3, 4]], proteins=["P1", "P2"], names=["mass", "charge"])
    >>> features.align(["P2", "P3"]).values
    array([[ 3.,  4.],
           [nan, nan]])
    >>> features.has(["P2", "P3"])
    array([ True, False])
    """

    values: Any
    proteins: Sequence[str]
    names: Sequence[str] = ()

    def __post_init__(self) -> None:
        given: Any = self.values
        values: Any = csr_array(sound(given)) if hasattr(given, "tocsr") else np.asarray(given)
        if values.ndim != 2 or values.dtype.kind not in "biuf":
            raise InputError(
                f"Features must be a matrix of numbers, not {values.dtype} of shape "
                f"{values.shape}. Give a row a protein."
            )
        proteins = one_or_more_ids(self.proteins)
        names = one_or_more_ids(self.names) or numbered(0, values.shape[1])
        if values.shape != (len(proteins), len(names)):
            raise InputError(
                f"The matrix has shape {values.shape}, but there are {len(proteins):,} protein "
                f"ids and {len(names):,} names. Give one a row and one a column."
            )
        values = as_floats(values)
        for field, value in {"values": values, "proteins": proteins, "names": names}.items():
            object.__setattr__(self, field, value)

    def __repr__(self) -> str:
        return f"<Features: {len(self.proteins):,} proteins x {len(self.names):,} features>"

    def __deepcopy__(self, memo: object) -> "Features":
        return self  # it never changes, and so clones of an estimator share it

    @property
    def is_sparse(self) -> bool:
        return issparse(self.values)

    def has(self, proteins: Iterable[str]) -> NDArray[np.bool_]:
        """Whether each of `proteins` has a row that is not all NaN or, if sparse, empty."""
        filled = np.diff(self.values.indptr) > 0 if self.is_sparse else self.values == self.values
        filled = np.append(filled if self.is_sparse else filled.any(axis=1), False)
        return filled[places_of(one_or_more_ids(proteins), self.proteins)]

    def align(self, proteins: Iterable[str], names: Iterable[str] | None = None) -> "Features":
        """The rows of these `proteins`, and the columns of these `names`.

        What is lacking is NaN in a dense matrix, and empty in a sparse one.
        """
        proteins = one_or_more_ids(proteins)
        names = self.names if names is None else one_or_more_ids(names)
        rows = places_of(proteins, self.proteins)
        columns = None if names == self.names else places_of(names, self.names)
        values = take(self.values, rows, columns)
        if not self.is_sparse:
            values[rows < 0] = np.nan
            if columns is not None:
                values[:, columns < 0] = np.nan
        return Features(values, proteins, names)


def read_features(path: FilePath, *, ids: FilePath | Iterable[str] | None = None) -> Features:
    """Read a wide table, a ``protein feature`` list, or a ``.npy``, ``.npz`` or Parquet matrix.

    A list gives sparse `Features`, and the others dense ones. The content decides the
    format. A file may be gzipped, and ``"-"`` is standard input.

    Parameters
    ----------
    path : path
    ids : path or list, optional
        The protein of each row, for a matrix that does not name them. For ``x.npy`` the
        default is ``x.proteins.txt``.
    """
    name = label(path)
    with open_input(path) as stream:
        kind = format_of(stream)
        if kind in ("npy", "npz"):
            values, proteins, names = read_arrays(stream, name)
        elif kind == "parquet":
            values, proteins, names = read_parquet(stream, name)
        else:
            values, proteins, names = read_feature_table(Table(stream, name, least=2), ids is None)
    if 0 in values.shape:
        raise InputError(f"{name} holds no features. Check that it was written in full.")
    if ids is None and proteins is None:
        ids = id_file(path, "proteins")
        if not ids.is_file():
            raise InputError(
                f"{name} does not name its proteins. List them, one for each row, in {ids} "
                "or, in Python, pass them as ids=."
            )
    if ids is not None:
        given = read_ids(ids, values.shape[0])
        if proteins is not None and given != tuple(proteins):
            raise InputError(f"{name} names its own proteins, and those given differ. Omit them.")
        proteins = given
    try:
        return _checked(Features(values, proteins or (), names))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _checked(features: Features) -> Features:
    for ids in (features.proteins, features.names):
        places_of((), ids)  # refuses a repeated id
    stored = features.values.data if features.is_sparse else features.values
    if np.isinf(stored).any():
        rows, columns = (abs(features.values) == np.inf).nonzero()
        raise InputError(
            f"Feature {features.names[columns[0]]} of protein {features.proteins[rows[0]]} is "
            "infinite. Clip it, or mark it as missing."
        )
    return features

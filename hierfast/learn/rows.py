"""Which protein each row stands for, so that what names its rows is matched by id."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing, get_tags, indexable

from hierfast.errors import InputError, examples
from hierfast.labelled import Annotations, Places, places_of
from hierfast.ontology.plan import as_ids

Ids = NDArray[np.object_]


def protein_ids(X: Any) -> Ids:
    """A list or a single column of ids, as a vector of text."""
    ids = np.asarray(X)
    if not ids.size or ids.shape[1:] not in ((), (1,)) or not ids.ndim or ids.dtype.kind in "bfc":
        raise InputError(
            f"X holds {ids.dtype} of shape {ids.shape}. Give a list of protein ids: this "
            "estimator looks their data up itself."
        )
    return np.array(as_ids(ids.ravel().tolist()), object)


def row_names(data: Any) -> tuple[str, ...]:
    """The proteins of `Annotations`, or pandas' index if that is text; otherwise none."""
    if isinstance(data, Annotations):
        return tuple(data.proteins)
    is_named = hasattr(data, "iloc") and data.index.inferred_type == "string"
    return as_ids(data.index) if is_named else ()


def matched(data: Any, X: Any, estimator: Any = None, *, Y: Any = None) -> Any:
    """The rows of `data` for the proteins of `X`, if both name theirs.

    An `estimator` may take a list of ids for its `X`. If `X` names none, its labels `Y` may.
    """
    if not (names := row_names(data)):
        return data
    takes_ids = estimator is not None and not get_tags(estimator).input_tags.two_d_array
    proteins = tuple(protein_ids(X)) if takes_ids else row_names(X) or row_names(Y)
    if proteins in ((), names):
        return data
    places = places_of(proteins, names)
    if lacking := [proteins[row] for row in np.flatnonzero(places < 0)]:
        raise InputError(
            f"The labels, weights or groups lack {examples(lacking)}. Leave those out of X. "
            "scikit-learn splits by position, so give a search its rows in the order of X."
        )
    return rows_of(data, places)


def rows_of(data: Any, rows: Places, columns: Places | None = None) -> Any:
    """Some `rows` of features or labels. Of a kernel, also some `columns`."""
    part = _safe_indexing(indexable(data)[0], rows)
    return part if columns is None else _safe_indexing(part, columns, axis=1)

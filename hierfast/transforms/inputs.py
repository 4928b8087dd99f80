"""Takes the matrix out of what the user gave, and puts the result back in the same kind.

Other libraries are recognised through ``sys.modules``: if the user holds one of their
objects, the library is loaded already.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hierfast.core.checks import require_choice
from hierfast.core.containers import (
    Annotations,
    Labelled,
    Matrix,
    Scores,
    is_lazy,
    on_whole_ontology,
    sound,
)
from hierfast.core.sweep import DenseSweep, Job, working_dtype
from hierfast.errors import InputError, examples
from hierfast.ontology import Ontology
from hierfast.ontology.plan import Plan, as_ids, plan_for

if TYPE_CHECKING:
    from hierfast.core.sweep import SparseSweep

SCORE_ROLES = ("protein", "term", "score")


def is_instance(value: object, module: str, *names: str) -> bool:
    """`isinstance`, without importing `module`."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, n) for n in names))


def is_frame(value: object) -> bool:
    return is_instance(value, "pandas", "DataFrame") or is_instance(value, "polars", "DataFrame")


@dataclass
class Unwrapped:
    """A two-dimensional array with its labels, and the way back to what it came in."""

    values: Any
    terms: Any = None
    proteins: Sequence[Any] | None = None
    wrap: Callable[[Any], Any] = np.asarray
    table: Labelled | None = None
    """Sparse labelled data as it came, before it was spread over the whole ontology."""

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.values, "indptr")

    def sweep(
        self,
        ontology: Ontology,
        terms: Iterable[str] | None,
        *,
        any_range: bool = True,
        absent: str = "unscored",
        n_jobs: int | None = None,
    ) -> "DenseSweep | SparseSweep":
        """The driver for this kind of matrix."""
        require_choice("absent", absent, "unscored", "zero")
        job = Job(
            ontology, self.plan(ontology, terms), working_dtype(self.values.dtype), self.table
        )
        if not self.is_sparse:
            return DenseSweep(job, np.asarray(self.values), self.proteins, any_range, n_jobs)
        from hierfast.core.sweep import SparseSweep

        return SparseSweep(job, self.values, self.proteins, absent == "unscored", n_jobs)

    def plan(self, ontology: Ontology, terms: Iterable[str] | None) -> Plan:
        """The plan for these columns, which `terms` names unless they name themselves."""
        plan = plan_for(ontology, self.terms if terms is None else terms)
        if terms is not None and self.terms is not None:
            own = as_ids(self.terms)
            if own != plan.columns and any(term in ontology for term in own):
                raise InputError("The scores name their own columns, and terms differs. Omit it.")
        n_columns = self.values.shape[1]
        if n_columns != len(plan.columns):
            named = "the ontology has" if terms is None else "terms names"
            remedy = "Name each column with terms= (--terms on the command line)."
            if self.values.shape[0] == len(plan.columns):
                remedy = "Proteins must be rows: transpose the scores."
            raise InputError(
                f"The scores have shape {self.values.shape}, with {n_columns:,} columns, "
                f"but {named} {len(plan.columns):,} terms. {remedy}"
            )
        return plan


def unwrap(scores: Any, ontology: Ontology, roles: Sequence[str] = SCORE_ROLES) -> Unwrapped:
    """The dense or CSR matrix inside `scores`, copied only if need be.

    A data frame whose columns play `roles` is a long table.
    """
    if type(scores) is np.ndarray and scores.ndim == 2:
        return Unwrapped(scores)
    if isinstance(scores, Labelled):
        table = scores if scores.is_sparse else None
        whole = scores if table is None else on_whole_ontology(table, ontology)
        return Unwrapped(
            whole.values, whole.terms, whole.proteins, lambda q: replace(whole, values=q), table
        )
    if is_instance(scores, "scipy.sparse", "sparray", "spmatrix"):
        return _unwrap_sparse(sound(scores))
    if is_frame(scores) and (long := _unwrap_long(scores, ontology, list(roles))):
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


def _unwrap_array(scores: Any) -> Unwrapped:
    if is_instance(scores, "numpy.ma", "MaskedArray") and np.any(scores.mask):
        raise InputError("Some scores are masked. Fill them in first, as with scores.filled(0).")
    try:
        values = scores if is_lazy(scores) else np.asarray(scores)
    except ValueError:
        raise InputError("The rows differ in length. Give every protein the same terms.") from None
    if values.ndim == 1:
        return Unwrapped(values[np.newaxis], wrap=lambda q: q[0])
    if values.ndim != 2:
        raise InputError(
            "Scores must have the shape (n_proteins, n_terms) or (n_terms,), but this "
            f"{type(scores).__name__} has shape {values.shape}."
        )
    return Unwrapped(values, wrap=lambda q: q)


def _unwrap_sparse(matrix: Any) -> Unwrapped:
    from scipy.sparse import csr_array

    values = csr_array(matrix.reshape(1, -1) if matrix.ndim == 1 else matrix)
    if values.dtype != bool and not values.has_canonical_format:
        values = values.copy()
        values.sum_duplicates()  # what SciPy takes repeated entries to mean

    def wrap(result: Any) -> Any:
        return type(matrix)(result.reshape(matrix.shape) if matrix.ndim == 1 else result)

    return Unwrapped(values, wrap=wrap)


def _unwrap_long(frame: Any, ontology: Ontology, roles: list[str]) -> Unwrapped | None:
    if frame.shape[1] > 100 or all(getattr(d, "kind", "O") in "biuf" for d in frame.dtypes):
        return None  # plainly wide, so Polars need not be loaded
    from hierfast.transforms.long_frames import from_long_frame

    found = from_long_frame(frame, ontology, roles)
    if found is None:
        return None
    scores, back = found
    return Unwrapped(
        scores.values,
        scores.terms,
        scores.proteins,
        lambda q: back(replace(scores, values=q)),
        scores,
    )


def _unwrap_pandas(frame: Any) -> Unwrapped:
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
    return Unwrapped(values, None if unnamed else frame.columns, frame.index, wrap)


def _unwrap_polars(frame: Any) -> Unwrapped:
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
    return Unwrapped(scored.to_numpy(), scored.columns, proteins, wrap)


def _unwrap_tensor(tensor: Any) -> Unwrapped:
    torch = sys.modules["torch"]
    if tensor.device.type != "cpu":
        raise InputError(f"The tensor is on {tensor.device}. Move it first, with .cpu().")
    if tensor.dtype == torch.bfloat16:  # NumPy has no such type
        inner = _unwrap_array(tensor.detach().float().numpy())
        return replace(inner, wrap=lambda q: torch.from_numpy(inner.wrap(q)).to(tensor.dtype))
    plain = _unwrap_array(tensor.detach().numpy())
    return replace(plain, wrap=lambda q: torch.from_numpy(plain.wrap(q)))


@dataclass(frozen=True)
class Given:
    """What the user gave, as `Scores`. Rows without ids are numbered."""

    scores: Scores
    unwrapped: Unwrapped

    def like(self, result: Scores) -> Any:
        """`result`, which has the same rows and columns, in the kind that was given."""
        values = result.values
        if result.is_sparse and not self.scores.is_sparse:
            values = values.toarray()
        return self.unwrapped.wrap(values)


def is_pair_frame(data: Any) -> bool:
    """Whether `data` is a frame of proteins and terms, with at most their names and aspects."""
    if not is_frame(data):
        return False
    names = [name for name in data.columns if name not in ("name", "aspect")]
    return len(names) == 2 and np.asarray(data[names[1]].head(1)).dtype.kind not in "biuf"


def is_dict_of_terms(data: Any) -> bool:
    """Whether `data` maps proteins to their terms. SciPy's DOK format is a dict too."""
    return isinstance(data, Mapping) and not hasattr(data, "tocsr")


def as_scores(
    data: Any,
    ontology: Ontology,
    terms: Iterable[str] | None = None,
    *,
    labels: bool = False,
    lazy: bool = False,
) -> Given:
    """With `labels`, a long frame's further columns are no scores, unless one holds labels.

    A Dask array is computed, unless the caller can take a `lazy` one.
    """
    labels = labels or is_pair_frame(data)
    given = unwrap(data, ontology, SCORE_ROLES[:2] if labels else SCORE_ROLES)
    if is_lazy(given.values) and not (lazy and given.values.shape[0] >= 0):
        given = replace(given, values=given.values.compute())
    columns = given.plan(ontology, terms).columns
    if isinstance(data, Labelled):
        proteins = data.proteins
    else:
        proteins = as_ids(
            range(given.values.shape[0]) if given.proteins is None else given.proteins
        )
    return Given(Scores(given.values, proteins, columns), given)


def as_annotations(
    data: Any, ontology: Ontology, terms: Iterable[str] | None = None
) -> Annotations:
    """Labels of any kind, as sparse `Annotations` over ``ontology.terms``."""
    from hierfast.core.ranking import as_labels, at_least, filter_pairs

    if isinstance(data, Annotations):
        holds = data.values.data > 0
        values = data.values if holds.all() else filter_pairs(data.values, holds)
        return on_whole_ontology(replace(data, values=values), ontology)
    if is_dict_of_terms(data):
        import polars as pl

        rows = [(str(p), t) for p, ids in data.items() for t in _held(ids)]
        data = pl.DataFrame(rows, dict.fromkeys(["protein", "term"], pl.String), orient="row")
    scores = as_scores(data, ontology, terms, labels=True).scores
    scores.require_within()
    stored = at_least(scores).values
    labels = as_labels(filter_pairs(stored, stored.data > 0))  # -1 is a negative label too
    return on_whole_ontology(Annotations(labels, scores.proteins, scores.terms), ontology)


def _held(terms: Any) -> Any:
    """A protein's term, or its terms, which may come with a label each."""
    if isinstance(terms, Mapping):
        return [term for term, label in terms.items() if label > 0]
    return [terms] if isinstance(terms, str) else terms

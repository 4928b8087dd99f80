"""Takes the matrix out of what the user gave, and puts the result back in the same kind.

Other libraries are recognised through ``sys.modules``: if the user holds one of their
objects, the library is loaded already.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hierfast.errors import InputError, examples
from hierfast.labelled import Labelled, is_lazy, on_whole_ontology, sound
from hierfast.methods.dense import DenseSweep, Matrix, working_dtype
from hierfast.methods.method import Job, require_choice
from hierfast.ontology import Ontology
from hierfast.ontology.plan import Plan, as_ids, plan_for

if TYPE_CHECKING:
    from hierfast.methods.sparse import SparseSweep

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
        from hierfast.methods.sparse import SparseSweep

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
    from hierfast.api.long_frames import from_long_frame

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

"""Make scores consistent."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any, Literal

import numpy as np

from hierfast.core.containers import Matrix, Scores, is_lazy
from hierfast.core.sweep import DenseSweep, result_dtype
from hierfast.errors import InputError
from hierfast.methods import Method, get_method
from hierfast.ontology import Ontology
from hierfast.transforms.inputs import is_instance, unwrap


def reconcile(
    scores: Any,
    ontology: Ontology,
    method: str | Method = "isotonic",
    *,
    terms: Iterable[str] | None = None,
    out: Any = None,
    n_jobs: int | None = None,
    absent: Literal["unscored", "zero"] = "unscored",
    **parameters: Any,
) -> Any:
    """Make `scores` obey the hierarchy: no term ends above any of its ancestors.

    Parameters
    ----------
    scores : array-like of shape (n_proteins, n_terms) or (n_terms,)
        A NumPy array in any memory order, a data frame, a CPU tensor, a SciPy sparse
        array, a Dask array (which stays lazy), `Scores`,
        or a data frame of ``protein``, ``term`` and ``score``.
    ontology : Ontology
    method : str or Method
        A name from `hierfast.methods.METHODS`, or a method object, such as `fit_method` gives.
    terms : sequence of str, optional
        The id of each column: any of the ontology's terms, in any order. Data frames
        name their own columns; otherwise the default is ``ontology.terms``.
    out : array, optional
        Where to put the result; it may be `scores` itself.
    n_jobs : int, optional
        Threads to use; by default, the cores that this process may use.
    absent : {"unscored", "zero"}
        What an ancestor means that sparse scores lack. "unscored" carries order but
        no evidence, and comes out as its highest child; "zero" gives the dense result.
    **parameters
        The method's parameters, such as ``w=0.7`` for ``"tpr-w"``.

    Returns
    -------
    The same kind of thing as `scores`, in the same order. Floats keep their dtype;
    integers and booleans give float64. Sparse results leave out zeros. A long table
    may gain any term of the ontology, and lists each protein's terms best first.

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b"), ("a", "c")])
    >>> reconcile([0.4, 0.8, 0.1], toy)
    array([0.6, 0.6, 0.1])
    >>> reconcile([[0.8, 0.4]], toy, "htd", terms=["b", "a"])
    array([[0.4, 0.4]])
    """
    method = get_method(method, **parameters)
    given = unwrap(scores, ontology)
    if is_lazy(given.values):
        if out is not None:
            raise InputError("A Dask array cannot take out=. Store the result, as with to_zarr.")
        return given.wrap(
            _lazily(given.values, ontology, given.plan(ontology, terms).columns, method, n_jobs)
        )
    sweep = given.sweep(ontology, terms, any_range=method.any_range, absent=absent, n_jobs=n_jobs)
    values, job = given.values, sweep.job
    if not isinstance(sweep, DenseSweep):
        if out is not None:
            raise InputError("Sparse scores gain their ancestors, so they cannot take out=.")
        return given.wrap(sweep.run(job.steps_of(method), overhead=method.overhead))
    if out is None or is_instance(out, "pandas", "DataFrame", "Series"):
        result = np.empty_like(values, result_dtype(values.dtype))
        sweep.run(job.steps_of(method), result, cost=job.cost_of(method))
        return given.wrap(result) if out is None else _assign(out, given.wrap(result))
    _sweep_into(_writable(out, values, ontology), sweep, method)
    return out


def _lazily(
    array: Any, ontology: Ontology, terms: tuple[str, ...], method: Method, n_jobs: int | None
) -> Any:
    from hierfast.core.cluster import map_rows

    shared = partial(reconcile, ontology=ontology, method=method, n_jobs=n_jobs), terms
    # An empty block shows bad parameters now, and not deep inside a computation.
    dtype = _reconcile_block(shared, np.empty((0, len(terms)), array.dtype), 0).dtype
    return map_rows(_reconcile_block, shared, array, dtype)


def _reconcile_block(shared: tuple[Any, tuple[str, ...]], block: Matrix, first_row: int) -> Any:
    run, terms = shared
    rows = tuple(f"in row {first_row + row}" for row in range(block.shape[0]))
    return run(Scores(block, rows, terms)).values


def _assign(frame: Any, result: Any) -> Any:
    """pandas does not let anyone write to its arrays, so it has to do so itself."""
    if not all(a.equals(b) for a, b in zip_longest(frame.axes, getattr(result, "axes", ()))):
        raise InputError("out must have the same index and columns as the scores.")
    frame.iloc[:] = result
    return frame


def _writable(out: Any, scores: Matrix, ontology: Ontology) -> Matrix:
    dtype = result_dtype(scores.dtype)
    is_tensor = is_instance(out, "torch", "Tensor") and str(out.dtype) == f"torch.{dtype}"
    target = (
        unwrap(out, ontology).values if is_tensor or isinstance(out, np.ndarray | Scores) else None
    )
    if not isinstance(target, np.ndarray) or (target.shape, target.dtype) != (scores.shape, dtype):
        raise InputError(f"out must be an array of shape {scores.shape} and dtype {dtype}.")
    if not target.flags.writeable:
        raise InputError("out is read-only. Give a writable array, or leave out out=.")
    return target


def _sweep_into(out: Matrix, sweep: DenseSweep, method: Method) -> None:
    steps, cost, scores = sweep.job.steps_of(method), sweep.job.cost_of(method), sweep.scores
    if not np.may_share_memory(out, scores):
        sweep.run(steps, out, cost=cost)
        return
    if (out.ctypes.data, out.strides) != (scores.ctypes.data, scores.strides):
        sweep = replace(sweep, scores=scores.copy())
    sweep.run([])  # only checks, so that bad input changes nothing
    try:
        sweep.run(steps, out, cost=cost)
    except KeyboardInterrupt as interrupt:
        interrupt.add_note("Reconciling in place is partly done: only some rows were changed.")
        raise

"""Make scores consistent."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from os import PathLike
from typing import Any, cast

import numpy as np

from hierfast.core.containers import Matrix, Scores, get_indexer, is_lazy, take
from hierfast.core.protein_ids import ProteinIndex, no_shared_protein
from hierfast.core.sweep import Absent, result_dtype
from hierfast.errors import InputError
from hierfast.methods import Isotonic, Method, get_method
from hierfast.methods.rescoring import Rescorer
from hierfast.ontology import Ontology
from hierfast.transforms.inputs import (
    LabelsLike,
    Numbers,
    SameKind,
    is_instance,
    is_pair_frame,
    is_source_list,
    unwrap,
)


def reconcile(
    scores: SameKind | Numbers | Sequence[SameKind],
    ontology: Ontology,
    method: str | Method = "isotonic",
    *,
    terms: Iterable[str] | None = None,
    out: SameKind | None = None,
    n_jobs: int | None = None,
    absent: Absent = "unscored",
    known: LabelsLike | str | PathLike[str] | None = None,
    **parameters: object,
) -> SameKind:
    """Make scores obey the hierarchy, so that no term ends above any of its ancestors.

    Parameters
    ----------
    scores : array-like of shape (n_proteins, n_terms) or (n_terms,)
        A NumPy array in any memory order, a data frame, a CPU tensor, a SciPy sparse
        array, a Dask array (which stays lazy), `Scores`,
        or a data frame of ``protein``, ``term`` and ``score``. A list of several predictors'
        scores gives `Scores`: the stack weighs them, and any other method takes their `average`.
    ontology : Ontology
        The hierarchy of the terms.
    method : str or Method
        A name from `hierfast.methods.METHODS`, or a method object, such as `fit_method` gives.
    terms : sequence of str, optional
        The id of each column: any of the ontology's terms, in any order. Data frames
        name their own columns; otherwise the default is ``ontology.terms``.
    out : array, optional
        Where to put the result; it may be `scores` itself.
    n_jobs : int, optional
        The number of threads, by default one for each core that this process may use.
    absent : {"unscored", "zero"}
        What an ancestor means that sparse scores lack. "unscored" carries order but
        no evidence, and comes out as its highest child; "zero" gives the dense result.
    known : path, data frame, dict or Annotations, optional
        For the stack: terms that the proteins are known to have. They come out as 1.
    **parameters
        The method's own parameters, such as ``w=0.7`` for ``"tpr-w"``.

    Returns
    -------
    array, data frame or Scores
        The same kind as `scores`, in the same order. Floats keep their dtype; integers and
        booleans give float64. Sparse results leave out zeros. A long table may gain any term
        of the ontology, and lists each protein's terms best first.

    Raises
    ------
    InputError
        If a score is NaN or out of the method's range, or the columns do not fit the terms.

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b"), ("a", "c")])
    >>> reconcile([0.4, 0.8, 0.1], toy)
    array([0.6, 0.6, 0.1])
    >>> reconcile([[0.8, 0.4]], toy, "htd", terms=["b", "a"])
    array([[0.4, 0.4]])
    """
    method = get_method(method, **parameters)
    if known is not None:
        method = with_known(method, known, ontology)
    if is_source_list(scores):
        if out is not None:
            raise InputError("Several predictors' scores cannot take out=. Leave it out.")
        return cast(SameKind, _reconcile_sources(scores, ontology, method, terms, absent, n_jobs))
    if isinstance(method, Rescorer) and is_pair_frame(scores):
        scores = _with_scores(scores)
    given, result = unwrap(scores, ontology), out
    if known is not None and given.proteins is not None:
        _require_some_known(method, given.proteins)
    if is_lazy(given.values):
        if known is not None:
            raise InputError("A Dask array cannot take known=. Use reconcile_file, or compute it.")
        if out is not None:
            raise InputError("A Dask array cannot take out=. Store the result, as with to_zarr.")
        columns = given.with_terms(ontology, terms).terms
        result = given.wrap(_lazily(given.values, ontology, columns, method, n_jobs))
    else:
        sweep = given.sweep(ontology, terms, absent, n_jobs)
        if out is None:
            result = given.wrap(sweep.apply(method))
        elif sweep.is_sparse:
            raise InputError("Sparse scores gain their ancestors, so they cannot take out=.")
        elif is_instance(out, "pandas", "DataFrame", "Series"):
            _assign(out, given.wrap(sweep.apply(method)))
        else:
            sweep.apply(method, _writable(out, given.values, ontology))
    return cast(SameKind, result)


def with_known(
    method: Method, known: LabelsLike | str | PathLike[str], ontology: Ontology
) -> Method:
    """A copy of `method` that completes the proteins' `known` terms."""
    from hierfast.transforms.propagate import read_truth

    if not isinstance(method, Rescorer):
        raise InputError(f"{method!r} cannot use known terms. Fit the method 'stack' with them.")
    return replace(method, known=read_truth(known, ontology))


def _with_scores(annotations: Any) -> Any:
    """A pandas or Polars frame of proteins and terms, with the score 1 for each pair."""
    is_pandas = is_instance(annotations, "pandas", "DataFrame")
    return (annotations.assign if is_pandas else annotations.with_columns)(score=1.0)


def _require_some_known(method: Any, proteins: Any) -> None:
    ids, others = list(map(str, proteins)), method.known.proteins
    if ids and others and ProteinIndex(others).find(ids).max() < 0:
        raise no_shared_protein(ids, others, ("scores", "known terms"))


def _reconcile_sources(
    data: Any,
    ontology: Ontology,
    method: Method,
    terms: Iterable[str] | None,
    absent: Absent,
    n_jobs: int | None,
) -> Scores:
    from hierfast.transforms.combine import all_proteins, as_sources, weighted_mean

    sources = [source.scores for source in as_sources(data, ontology, terms)]
    if isinstance(method, Rescorer) and method.known is not None:
        _require_some_known(method, all_proteins(sources))
    if len(sources) == 1:
        scores = sources[0]
    elif isinstance(method, Rescorer):
        scores, method = combine_sources(sources, ontology, method, n_jobs), Isotonic()
    else:
        scores = weighted_mean(sources, ontology, n_jobs=n_jobs)
    return reconcile(scores, ontology, method, absent=absent, n_jobs=n_jobs)


def combine_sources(
    sources: Sequence[Scores], ontology: Ontology, method: Rescorer, n_jobs: int | None
) -> Scores:
    """The scores that `method` gives, and the sources' mean in the aspects that it leaves."""
    from hierfast.transforms.combine import all_proteins, weighted_mean

    proteins = all_proteins(sources)
    values = method.combine(aligned_sources(sources, proteins), ontology, n_jobs)
    others = method.uncovered(sources, ontology)
    if any(scores.values.nnz for scores in others):
        values = values.maximum(weighted_mean(others, ontology, n_jobs=n_jobs).values)
    return Scores(values, proteins, ontology.terms)


def aligned_sources(sources: Sequence[Scores], proteins: Sequence[str]) -> list[Scores]:
    """`sources` with these rows. A row that one lacks stays unscored, even where 0 is a logit."""
    aligned = []
    for scores in sources:
        rows = get_indexer(scores.proteins, proteins)
        lowest = 0 if scores.is_sparse or rows.min(initial=0) >= 0 else scores.values.min(initial=0)
        aligned.append(Scores(take(scores.values, rows, fill=lowest), proteins, scores.terms))
    return aligned


def _lazily(
    array: Any, ontology: Ontology, terms: tuple[str, ...], method: Method, n_jobs: int | None
) -> Any:
    from hierfast.core.cluster import map_blocks

    shared = partial(reconcile, ontology=ontology, method=method, n_jobs=n_jobs), terms
    # An empty block shows bad parameters now, and not deep inside a computation.
    dtype = _reconcile_block(shared, np.empty((0, len(terms)), array.dtype), 0).dtype
    return map_blocks(_reconcile_block, shared, array, dtype)


def _reconcile_block(shared: tuple[Any, tuple[str, ...]], block: Matrix, first_row: int) -> Any:
    run, terms = shared
    rows = tuple(f"in row {first_row + row}" for row in range(block.shape[0]))
    return run(Scores(block, rows, terms)).values


def _assign(frame: Any, result: Any) -> None:
    """pandas does not let anyone write to its arrays, so it has to do so itself."""
    if not all(a.equals(b) for a, b in zip_longest(frame.axes, getattr(result, "axes", ()))):
        raise InputError("out must have the same index and columns as the scores.")
    frame.iloc[:] = result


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

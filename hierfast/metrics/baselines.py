"""What follows from how often terms annotate proteins."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hierfast.core.checks import require_fraction
from hierfast.core.containers import Scores, as_id_tuple
from hierfast.core.propagation import annotated_aspects
from hierfast.errors import InputError
from hierfast.ontology import Ontology
from hierfast.transforms.propagate import read_truth


def _closed(annotations: Any, ontology: Ontology) -> Any:
    labels = read_truth(annotations, ontology).values
    if not labels.nnz:
        raise InputError("There are no annotations to count. Check the file and the filters.")
    return labels


def information_accretion(annotations: Any, ontology: Ontology) -> dict[str, float]:
    """The bits that each term adds to its parents, as CAFA's weighted metrics use them.

    ``-log2((n(term) + 1) / (n(all its parents) + 1))``, counting the proteins of
    `annotations` once closed upwards; 0 for a root. Clark and Radivojac (2013).

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b")])
    >>> information_accretion({"P1": ["b"], "P2": ["a"], "P3": ["a"]}, toy)
    {'a': 0.0, 'b': 1.0}
    """
    by_term = _closed(annotations, ontology).tocsc()
    starts, proteins, counts = by_term.indptr.tolist(), by_term.indices, np.diff(by_term.indptr)
    parents = ontology.parent_csr
    with_parents = np.where(parents.counts > 0, by_term.shape[0], counts)
    np.minimum.at(with_parents, parents.row_indices, counts[parents.indices])
    for term in np.flatnonzero((parents.counts > 1) & (with_parents > counts)).tolist():
        having = [
            proteins[starts[parent] : starts[parent + 1]] for parent in parents[term].tolist()
        ]
        shared, *others = sorted(having, key=len)
        for other in others:
            shared = shared[other.take(other.searchsorted(shared), mode="clip") == shared]
        with_parents[term] = len(shared)
    return dict(
        zip(ontology.terms, np.log2((with_parents + 1) / (counts + 1)).tolist(), strict=True)
    )


def naive_scores(
    annotations: Any, ontology: Ontology, proteins: Iterable[str], *, min_score: float = 0
) -> Scores:
    """CAFA's baseline: all `proteins` get each term's frequency among `annotations`.

    A frequency is taken over the proteins annotated in the term's aspect. Terms that
    never occur, or stay below `min_score`, get no column. The rows share their memory.
    """
    require_fraction("min_score", min_score)
    labels = _closed(annotations, ontology)
    codes, in_aspect = ontology.aspect_codes[1], annotated_aspects(labels, ontology).sum(axis=0)
    frequencies = np.bincount(labels.indices, minlength=len(codes)) / in_aspect.clip(1)[codes]
    kept = np.flatnonzero((frequencies > 0) & (frequencies >= min_score))
    ids = as_id_tuple(proteins)
    values = np.broadcast_to(frequencies[kept], (len(ids), len(kept)))
    return Scores(values, ids, [ontology.terms[term] for term in kept])

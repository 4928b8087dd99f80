"""Information accretion and the naive baseline, which both follow from term frequencies."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hierfast.core.checks import require_fraction
from hierfast.core.containers import Scores, as_id_tuple
from hierfast.core.files import FilePath
from hierfast.core.propagation import annotated_aspects
from hierfast.errors import InputError
from hierfast.ontology import Ontology
from hierfast.transforms.inputs import LabelsLike
from hierfast.transforms.propagate import read_truth


def information_accretion(
    annotations: LabelsLike | FilePath, ontology: Ontology
) -> dict[str, float]:
    """Compute the bits that each term adds to its parents, for CAFA's weighted metrics.

    This is ``-log2((n(term) + 1) / (n(all its parents) + 1))``, where ``n`` counts proteins
    after propagation. It is 0 for a root.

    Parameters
    ----------
    annotations : path, array-like, data frame, dict or Annotations
        The training annotations.
    ontology : Ontology
        The hierarchy of the terms.

    Returns
    -------
    dict
        The information accretion of each term, by id.

    References
    ----------
    Clark and Radivojac (2013).

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b")])
    >>> information_accretion({"P1": ["b"], "P2": ["a"], "P3": ["a"]}, toy)
    {'a': 0.0, 'b': 1.0}
    """
    by_term = _propagated_labels(annotations, ontology).tocsc()
    starts, proteins, counts = by_term.indptr.tolist(), by_term.indices, np.diff(by_term.indptr)
    parents = ontology.parent_csr
    with_parents = np.where(parents.counts > 0, by_term.shape[0], counts)
    np.minimum.at(with_parents, parents.row_indices, counts[parents.indices])
    for term in np.flatnonzero((parents.counts > 1) & (with_parents > counts)).tolist():
        annotated = [
            proteins[starts[parent] : starts[parent + 1]] for parent in parents[term].tolist()
        ]
        shared, *others = sorted(annotated, key=len)
        for other in others:
            shared = shared[other.take(other.searchsorted(shared), mode="clip") == shared]
        with_parents[term] = len(shared)
    return dict(
        zip(ontology.terms, np.log2((with_parents + 1) / (counts + 1)).tolist(), strict=True)
    )


def naive_scores(
    annotations: LabelsLike | FilePath,
    ontology: Ontology,
    proteins: Iterable[str],
    *,
    min_score: float = 0,
) -> Scores:
    """Predict CAFA's naive baseline, which gives every protein each term's frequency.

    Parameters
    ----------
    annotations : path, array-like, data frame, dict or Annotations
        The training annotations. A frequency is taken over the proteins that are annotated
        in the term's aspect.
    ontology : Ontology
        The hierarchy of the terms.
    proteins : iterable of str
        The proteins to predict for.
    min_score : float
        Terms with a lower frequency get no column, nor do those that never occur.

    Returns
    -------
    Scores
        Dense, read-only scores, whose rows all share one row's memory.
    """
    require_fraction("min_score", min_score)
    labels = _propagated_labels(annotations, ontology)
    codes, in_aspect = ontology.aspect_codes[1], annotated_aspects(labels, ontology).sum(axis=0)
    frequencies = np.bincount(labels.indices, minlength=len(codes)) / in_aspect.clip(1)[codes]
    kept = np.flatnonzero((frequencies > 0) & (frequencies >= min_score))
    ids = as_id_tuple(proteins)
    values = np.broadcast_to(frequencies[kept], (len(ids), len(kept)))
    return Scores(values, ids, [ontology.terms[term] for term in kept])


def _propagated_labels(annotations: LabelsLike | FilePath, ontology: Ontology) -> Any:
    labels = read_truth(annotations, ontology).values
    if not labels.nnz:
        raise InputError("There are no annotations to count. Check the file and the filters.")
    return labels

"""Carries terms over from annotated homologs, of any species."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from hierfast.errors import InputError, examples
from hierfast.io.hits import Hits
from hierfast.io.protein_ids import ProteinIndex
from hierfast.labelled import Annotations, Scores
from hierfast.learn.labels import closed_labels
from hierfast.learn.parameters import require_count
from hierfast.learn.sparse_rows import owners, relative, shares, strongest
from hierfast.methods.method import require_choice, require_fraction
from hierfast.ontology import Ontology
from hierfast.ranking import filter_pairs

_LEAST_BITS = 50


def transfer(
    hits: Hits,
    annotations: Annotations,
    ontology: Ontology,
    method: Literal["bit-score", "best-hit"] = "bit-score",
    *,
    max_hits: int = 25,
    self_hits: bool = False,
) -> Scores:
    """Consistent sparse scores for each query, from the terms of its hits.

    In each aspect, only the hits that are annotated in it count. With "bit-score", a term
    scores the share of their bit scores that falls to those that have it. With "best-hit",
    the terms of the strongest one score its identity, or 1 if the hits have none.

    Parameters
    ----------
    hits : Hits
        From `hierfast.read_hits` or `search`.
    annotations : Annotations
        Of the subjects; they need not be propagated.
    ontology : Ontology
    method : {"bit-score", "best-hit"}
    max_hits : int
        The most hits that count, in each aspect.
    self_hits : bool
        Whether a protein may hit itself, and so be given its own terms.
    """
    require_choice("method", method, "bit-score", "best-hit")
    require_count("max_hits", max_hits)
    require_subjects(hits, annotations.proteins)
    labels = closed_labels(annotations, ontology)
    hits = hits.matched(hits.proteins, annotations.proteins)
    bits = hits.values
    if not self_hits:
        selves = ProteinIndex(hits.subjects).find(hits.proteins)
        bits = filter_pairs(bits, selves[owners(bits)] != bits.indices)
    scores: Any = csr_array((len(hits.proteins), len(ontology)))
    for own in by_aspect(labels, ontology).values():
        annotated = filter_pairs(bits, np.diff(own.indptr)[bits.indices] > 0)
        weights = shares(strongest(annotated, max_hits if method == "bit-score" else 1))
        if method == "best-hit" and hits.identity is not None:
            weights = weights * hits.identity
        scores = scores + weights @ own
    return Scores(scores.minimum(1).astype(np.float32), hits.proteins, ontology.terms)


def require_subjects(hits: Hits, annotated: Sequence[str]) -> None:
    """Refuse the `hits` of a search against other proteins."""
    if hits.subjects and (ProteinIndex(annotated).find(hits.subjects) < 0).all():
        raise InputError(
            f"No subject of the hits ({examples(hits.subjects)}) is among the annotated proteins "
            f"({examples(annotated)}). Search against those, with the same ids."
        )


def clusters(hits: Hits, identity: float = 0.5) -> NDArray[np.int32]:
    """A number for each protein, shared with those linked to it by hits of that `identity`.

    `hits` has the same proteins as queries and as subjects. If it has no identities, a
    hit's bit score over the query's highest stands in for them.
    """
    require_fraction("identity", identity)
    bits = hits.values
    of_best = relative(bits).data
    is_like = (of_best if hits.identity is None else hits.identity.data) >= identity
    # A high identity over a short stretch can be chance, unless the protein is short too.
    links = filter_pairs(bits, is_like & ((bits.data >= _LEAST_BITS) | (of_best >= 0.3)))
    return np.asarray(connected_components(links, directed=False)[1])


def by_aspect(labels: Any, ontology: Ontology) -> dict[str, Any]:
    """CSR `labels` once for each aspect that they use, with the pairs of that aspect alone."""
    names, codes = ontology.aspect_codes
    used = codes[labels.indices]
    return {names[code] or "all": filter_pairs(labels, used == code) for code in np.unique(used)}

"""The located proteins that a predictor learns from."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.pipeline import make_pipeline

from hierfast.errors import InputError, counted, examples
from hierfast.io.arff import Dataset
from hierfast.io.hits import Hits
from hierfast.labelled import Annotations, Labelled, on_whole_ontology, take
from hierfast.learn.diamond import Sequences, search
from hierfast.localize import GOVectors, HeldOut, Locator, hold_out
from hierfast.localize.identity import find_proteins
from hierfast.localize.rules import Sets
from hierfast.ontology import Ontology

logger = logging.getLogger(__name__)

MAX_REFITS = 5000


@dataclass(frozen=True, eq=False, repr=False)
class Examples:
    """Proteins with known locations, and what is known about them.

    Attributes
    ----------
    X : matrix of features, or the proteins' ids
    Y : ndarray of shape (n_proteins, n_locations)
    locations, names : sequence of str
        Each location's id, and its name if it is a term.
    features : sequence of str
        The columns of a matrix.
    vectors : GOVectors, optional
        What turns ids into features.
    reference : mapping
        The sequences in which new proteins' homologs are to be sought.
    """

    X: Any
    Y: Sets
    locations: Sequence[str]
    names: Sequence[str]
    features: Sequence[str] = ()
    vectors: GOVectors | None = None
    reference: Sequences = field(default_factory=dict)

    @classmethod
    def from_arff(cls, data: Dataset) -> Self:
        """Features as they are. Being anonymous, they cannot be rid of a protein's own location."""
        terms = data.ontology.terms
        return cls(features_of(data), data.Y > 0, terms, [""] * len(terms), data.feature_names)

    @classmethod
    def from_go(
        cls,
        annotations: Labelled,
        ontology: Ontology,
        locations: Annotations,
        *,
        proteins: Iterable[str] | None = None,
        sequences: Sequences | None = None,
        reference: Sequences | None = None,
        hits: Hits | None = None,
        n_jobs: int | None = None,
        **options: Any,
    ) -> Self:
        """The proteins in `locations`, or those of them in `proteins` or else in `sequences`.

        Without `hits`, DIAMOND searches `sequences` against `reference`, and each of these stands
        in for the other. The `options` are those of `GOVectors`, whose source is by default
        "homologs" if there are sequences or hits.
        """
        sequences, reference = sequences or reference or {}, reference or sequences or {}
        can_search = bool(sequences) or hits is not None
        options["source"] = options.get("source") or ("homologs" if can_search else "own")
        locations = _among(locations, (sequences or None) if proteins is None else proteins)
        ids = locations.proteins
        vectors = GOVectors(on_whole_ontology(annotations, ontology), ontology, **options)
        if vectors.source == "own":
            reference = {}
        elif not can_search:
            raise InputError(
                f"The source {vectors.source!r} needs homologs. Give sequences or hits."
            )
        else:
            # Sequences without annotations would take the places of hits that have some.
            is_annotated = find_proteins(reference, annotations.proteins) >= 0
            pairs = zip(reference.items(), is_annotated, strict=True)
            reference = dict(pair for pair, is_kept in pairs if is_kept)
            vectors.hits = hits_of(ids, hits, sequences, reference, vectors.n_homologs, n_jobs)
        names = [ontology.name(it) if it in ontology else "" for it in locations.terms]
        Y = locations.values.toarray() > 0
        return cls(np.array(ids, object), Y, locations.terms, names, (), vectors, reference)

    def evaluate(self, predictor: Any, cv: Any = 5, verbose: int = 0) -> HeldOut:
        """Cross-validate `predictor`, making the vectors anew in each fold if that matters."""
        X, model = self.X, predictor
        if self.vectors is not None and self.vectors.source == "own":
            X = self.vectors.fit_transform(X)  # unseen terms get no weight in any case
        elif self.vectors is not None:
            model = make_pipeline(self.vectors, predictor)
        is_fast = isinstance(model, Locator) and hasattr(model, "_leave_one_out")
        if cv == "loo" and not is_fast and len(self.Y) > MAX_REFITS:
            raise InputError(
                f"Leave-one-out would train {len(self.Y):,} times, and the limit is "
                f"{MAX_REFITS:,}. Ask for a number of folds."
            )
        return hold_out(model, X, self.Y, cv, verbose=verbose)


def features_of(data: Dataset) -> Any:
    X = csr_array(data.X, dtype=np.float64)
    for column in X.indices[~np.isfinite(X.data)][:1]:
        name = data.feature_names[column]
        raise InputError(f"The feature {name} has missing values. Fill them in, or remove it.")
    return X


def hits_of(
    proteins: Sequence[str],
    hits: Hits | None,
    sequences: Sequences,
    reference: Sequences,
    n_homologs: int,
    n_jobs: int | None,
) -> Hits:
    """A row for each of `proteins`: from `hits`, or else from a search with their `sequences`."""
    if hits is None:
        residues = [*sequences.values(), ""]
        places = find_proteins(proteins, list(sequences))
        queries = dict(zip(proteins, (residues[k] for k in places), strict=True))
        return search(queries, reference, max(25, 3 * n_homologs), n_jobs)
    rows = find_proteins(proteins, hits.proteins)
    return replace(hits, proteins=tuple(proteins), **hits._changed(lambda it: take(it, rows)))


def _among(locations: Annotations, proteins: Iterable[str] | None) -> Annotations:
    """The located ones of `proteins`, under those ids, and the locations that they have."""
    ids = list(dict.fromkeys(locations.proteins if proteins is None else proteins))
    values = take(locations.values, find_proteins(ids, locations.proteins))
    rows, columns = (np.flatnonzero(values.sum(axis=axis)) for axis in (1, 0))
    if not len(rows):
        raise InputError(
            f"None of the proteins ({examples(ids)}) has a location. The located ones have ids "
            f"like {examples(locations.proteins)}: check that these match."
        )
    if len(rows) < len(ids):
        logger.warning("Left out %s without a location", counted(len(ids) - len(rows), "protein"))
    if len(columns) < 2:
        raise InputError("All the proteins have one and the same location. Give several.")
    terms = [locations.terms[column] for column in columns.tolist()]
    return Annotations(values[rows][:, columns], [ids[row] for row in rows], terms)

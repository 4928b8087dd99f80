"""The located proteins that a predictor learns from, and what a model keeps of them."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, vstack
from sklearn.pipeline import make_pipeline

from hierfast.core.containers import (
    Annotations,
    Scores,
    TermMatrix,
    as_id_tuple,
    expand_to_ontology,
    take,
)
from hierfast.core.protein_ids import ProteinIndex
from hierfast.errors import InputError, counted, examples
from hierfast.io.arff import Dataset
from hierfast.io.fasta import Sequences, read_fasta
from hierfast.io.hits import Hits
from hierfast.learn.sequences import require_subjects, search
from hierfast.localize.base import Sets
from hierfast.localize.evaluation import HeldOut, can_leave_one_out, hold_out
from hierfast.localize.vectors import GOVectors
from hierfast.ontology import Ontology

logger = logging.getLogger(__name__)

MAX_REFITS = 5000

VECTOR_OPTIONS = "source", "n_homologs", "fusion", "frequency", "ancestors", "chapter_protocol"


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
    reference: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_arff(cls, data: Dataset) -> Self:
        """Features as they are. Being anonymous, they cannot be rid of a protein's own location."""
        terms = data.ontology.terms
        return cls(features_of(data), data.Y > 0, terms, [""] * len(terms), data.feature_names)

    @classmethod
    def from_go(
        cls,
        annotations: TermMatrix,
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

        Without `hits`, DIAMOND searches `sequences` against `reference`. Both are FASTA files or
        mappings, and each stands in for the other. The `options` are those of `GOVectors`, whose
        source is by default "homologs" if there are sequences or hits.
        """
        queries, subjects = ({} if it is None else read_fasta(it) for it in (sequences, reference))
        queries, subjects = queries or subjects, subjects or queries
        can_search = bool(queries) or hits is not None
        options["source"] = options.get("source") or ("homologs" if can_search else "own")
        locations = _among(locations, (queries or None) if proteins is None else proteins)
        ids = locations.proteins
        vectors = GOVectors(expand_to_ontology(annotations, ontology), ontology, **options)
        if vectors.source == "own":
            subjects = {}
            if vectors.n_homologs != 1 or vectors.fusion is not None:
                raise InputError(
                    "A protein's own terms leave no homologs to count or weigh. Leave those "
                    "options out, or give sequences or hits and another source."
                )
        elif not can_search:
            raise InputError(
                f"The source {vectors.source!r} needs homologs. Give sequences or hits."
            )
        else:
            # Sequences without annotations would take the places of hits that have some.
            is_annotated = ProteinIndex(annotations.proteins).find(subjects) >= 0
            if hits is None and not is_annotated.any():
                raise InputError(
                    f"None of the sequences to search ({examples(subjects)}) is annotated. Give "
                    f"those of the annotated proteins ({examples(annotations.proteins)})."
                )
            if hits is not None:
                require_subjects(hits, annotations.proteins)
            subjects = dict(compress(subjects.items(), is_annotated))
            vectors.hits = hits_of(ids, hits, queries, subjects, vectors.n_homologs, n_jobs)
        names = [ontology.name(it) if it in ontology else "" for it in locations.terms]
        Y = locations.values.toarray() > 0
        return cls(np.array(ids, object), Y, locations.terms, names, (), vectors, subjects)

    def evaluate(self, predictor: Any, cv: Any = 5, verbose: int = 0) -> HeldOut:
        """Cross-validate `predictor`, making the vectors anew in each fold if that matters."""
        X, model = self.X, predictor
        if self.vectors is not None and self.vectors.source == "own":
            X = self.vectors.fit_transform(X)  # unseen terms get no weight in any case
        elif self.vectors is not None:
            model = make_pipeline(self.vectors, predictor)
        if cv == "loo" and len(self.Y) > MAX_REFITS and not can_leave_one_out(model):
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
    sequences: Mapping[str, str],
    reference: Mapping[str, str],
    n_homologs: int,
    n_jobs: int | None,
) -> Hits:
    """A row for each of `proteins`: from `hits`, or else from a search with their `sequences`."""
    if hits is not None:
        return hits.matched(proteins)
    given = sequences or {}
    matches = ProteinIndex(given).rename(proteins)
    queries = {protein: given.get(it, "") for protein, it in zip(proteins, matches, strict=True)}
    return search(queries, reference, max(25, 3 * n_homologs), n_jobs)


def _among(locations: Annotations, proteins: Iterable[str] | None) -> Annotations:
    """The located ones of `proteins`, under those ids, and the locations that they have."""
    ids = list(dict.fromkeys(locations.proteins if proteins is None else as_id_tuple(proteins)))
    values = take(locations.values, ProteinIndex(locations.proteins).find(ids))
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


@dataclass(frozen=True, eq=False, repr=False)
class Reference:
    """The annotated proteins, the sequences to search, and the options of `GOVectors`."""

    ontology: Ontology
    proteins: Sequence[str]
    counts: Any
    sequences: Mapping[str, str]
    options: dict[str, Any]

    def __post_init__(self) -> None:
        self.annotations()  # refuses a matrix of another shape

    @classmethod
    def of(cls, vectors: GOVectors, sequences: Mapping[str, str]) -> Self:
        known, options = vectors.annotations, {it: getattr(vectors, it) for it in VECTOR_OPTIONS}
        return cls(vectors.ontology, known.proteins, known.values, dict(sequences), options)

    def annotations(self, more: TermMatrix | None = None) -> Scores:
        """The annotations, where a protein in `more` has those in place of its own."""
        own = Scores(self.counts, self.proteins, self.ontology.terms)
        if more is None:
            return own
        more = expand_to_ontology(more, self.ontology)
        own = own.align(compress(own.proteins, ProteinIndex(more.proteins).find(own.proteins) < 0))
        values = vstack([own.values, more.values], "csr")
        return Scores(values, (*own.proteins, *more.proteins), own.terms)

    def vectors(
        self,
        proteins: Sequence[str],
        terms: Sequence[str],
        sequences: Mapping[str, str],
        hits: Hits | None,
        annotations: TermMatrix | None,
        n_jobs: int | None,
    ) -> Any:
        """A row for each of `proteins` over `terms`. The rest is as for `LocationModel.predict`."""
        vectors = GOVectors(
            self.annotations(annotations),
            self.ontology,
            identical_hits=True,  # no label is at stake, and no homolog is better
            terms=terms,
            **self.options,
        )
        if vectors.source == "own":
            if sequences or hits:
                raise InputError(
                    "This model takes a protein's own terms, and searches no homologs. Give the "
                    "proteins' accessions, or train a model with sequences."
                )
        else:
            if hits is not None:
                require_subjects(hits, vectors.annotations.proteins)
            elif not self.sequences and (sequences or vectors.source == "homologs"):
                raise InputError(
                    "This model was trained from hits, and holds no sequences to search. Give the "
                    "new proteins' hits, or train it with the reference's sequences."
                )
            is_kept = ProteinIndex(sequences).find(self.sequences) < 0
            queries = {**dict(compress(self.sequences.items(), is_kept)), **sequences}
            n_homologs = vectors.n_homologs
            vectors.hits = hits_of(proteins, hits, queries, self.sequences, n_homologs, n_jobs)
        return vectors.fit([]).transform(proteins)

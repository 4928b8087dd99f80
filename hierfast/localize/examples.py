"""The located proteins that a predictor learns from, and what a model keeps of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, vstack
from sklearn.pipeline import Pipeline, make_pipeline

from hierfast.core.containers import (
    Annotations,
    Mask,
    Scores,
    TermMatrix,
    as_id_tuple,
    expand_to_ontology,
    take,
)
from hierfast.core.protein_ids import ProteinIndex, no_shared_protein, report_unmatched
from hierfast.errors import InputError
from hierfast.io.arff import Dataset
from hierfast.io.fasta import Sequences, read_fasta
from hierfast.io.hits import Hits
from hierfast.learn.sequences import require_subjects, search
from hierfast.localize.base import Locator
from hierfast.localize.evaluation import (
    CrossValidationResult,
    FoldsOrLeaveOneOut,
    has_fast_leave_one_out,
    hold_out,
)
from hierfast.localize.vectors import GOVectors
from hierfast.ontology import Ontology

MAX_REFITS = 5000
"""The most proteins in a leave-one-out that trains anew for each."""

VECTOR_OPTIONS = "source", "n_homologs", "fusion", "frequency", "ancestors", "chapter_protocol"
"""The parameters of `GOVectors` that a model keeps. These names are keys of the model file."""


@dataclass(frozen=True, eq=False, repr=False)
class Examples:
    """The training data of a `LocationModel`: proteins with known locations.

    Make it with `from_go` or `from_arff`.

    Attributes
    ----------
    X : csr_array of shape (n_proteins, n_features), or ndarray of str
        The proteins' features or, if there are `vectors`, their ids.
    Y : ndarray of shape (n_proteins, n_locations)
        Whether each protein is at each location.
    locations, names : sequence of str
        Each location's id, and its name if it is a term.
    features : sequence of str
        The names of the columns of `X`, if it is a matrix.
    vectors : GOVectors or None
        The transformer from ids to features.
    reference : mapping from str to str
        The sequences in which to search for the homologs of new proteins.
    """

    X: Any
    Y: Mask
    locations: Sequence[str]
    names: Sequence[str]
    features: Sequence[str] = ()
    vectors: GOVectors | None = None
    reference: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_arff(cls, data: Dataset) -> Self:
        """Take the features and labels of an ARFF file.

        The features are used as they are. If they include a protein's own cellular-component
        terms, the accuracy measured on them is too high.

        Parameters
        ----------
        data : Dataset
            A multi-label file, from `hierfast.read_arff`.

        Returns
        -------
        Examples
            Its rows, with a location for each label.
        """
        terms = data.ontology.terms
        return cls(arff_features(data), data.Y > 0, terms, [""] * len(terms), data.feature_names)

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
        source: str | None = None,
        n_homologs: int = 1,
        fusion: Sequence[float] | None = None,
        frequency: bool = True,
        ancestors: bool = False,
        identical_hits: bool = False,
        chapter_protocol: bool = False,
        terms: Sequence[str] | None = None,
    ) -> Self:
        """Describe located proteins by their GO terms, or by those of their homologs.

        Parameters
        ----------
        annotations : Annotations or Scores
            The terms of the reference proteins, as for `GOVectors`.
        ontology : Ontology
            The Gene Ontology.
        locations : Annotations
            The known locations, such as from `slim_locations`.
        proteins : iterable of str, optional
            The proteins to train on, of which those without a location are left out. By default
            they are those in `sequences`, or without any, all in `locations`.
        sequences, reference : path, list of paths or mapping, optional
            The sequences of the training proteins and of the reference, as FASTA files or by
            id. If only one of the two is given, it serves as both.
        hits : Hits, optional
            A search of the training proteins against the reference. By default DIAMOND runs it.
        n_jobs : int, optional
            The number of DIAMOND's threads, by default one for each core.
        source : {"own", "homologs", "both", "either"}, optional
            As for `GOVectors`. By default it is "homologs" if there are sequences or hits, and
            otherwise "own".
        n_homologs, fusion, frequency, ancestors, identical_hits, chapter_protocol, terms : optional
            As for `GOVectors`.

        Returns
        -------
        Examples
            The ids of the training proteins, their locations, and unfitted `GOVectors`.
        """
        queries, subjects = ({} if it is None else read_fasta(it) for it in (sequences, reference))
        queries, subjects = queries or subjects, subjects or queries
        has_homologs = bool(queries) or hits is not None
        locations = _select_located(locations, (queries or None) if proteins is None else proteins)
        ids = locations.proteins
        vectors = GOVectors(
            expand_to_ontology(annotations, ontology),
            ontology,
            source=source or ("homologs" if has_homologs else "own"),
            n_homologs=n_homologs,
            fusion=fusion,
            frequency=frequency,
            ancestors=ancestors,
            identical_hits=identical_hits,
            chapter_protocol=chapter_protocol,
            terms=terms,
        )
        if vectors.source == "own":
            subjects = {}
            if n_homologs != 1 or fusion is not None:
                raise InputError(
                    "A protein's own terms leave no homologs to count or weigh. Leave those "
                    "options out, or give sequences or hits and another source."
                )
        elif not has_homologs:
            raise InputError(f"The source {source!r} needs homologs. Give sequences or hits.")
        else:
            # Sequences without annotations would crowd out the hits that have some.
            is_annotated = ProteinIndex(annotations.proteins).find(subjects) >= 0
            if hits is not None:
                require_subjects(hits, annotations.proteins)
            elif not is_annotated.any():
                sides = "sequences to search", "annotations"
                raise no_shared_protein(subjects, annotations.proteins, sides)
            subjects = dict(compress(subjects.items(), is_annotated))
            vectors.hits = find_hits(ids, hits, queries, subjects, n_homologs, n_jobs)
        names = [ontology.name(it) if it in ontology else "" for it in locations.terms]
        Y = locations.values.toarray() > 0
        return cls(np.array(ids, object), Y, locations.terms, names, (), vectors, subjects)

    def evaluate(
        self, predictor: Locator | Pipeline, cv: FoldsOrLeaveOneOut = 5, verbose: int = 0
    ) -> CrossValidationResult:
        """Cross-validate a predictor. Vectors from homologs are made anew in each fold.

        Parameters
        ----------
        predictor : Locator or Pipeline
            The predictor, or a pipeline from vectors to one.
        cv, verbose : optional
            As for `hold_out`.

        Returns
        -------
        CrossValidationResult
            Each protein's held-out scores and locations.
        """
        X, model = self.X, predictor
        if self.vectors is not None and self.vectors.source == "own":
            X = self.vectors.fit_transform(X)  # unseen terms get no weight in any case
        elif self.vectors is not None:
            model = make_pipeline(self.vectors, predictor)
        if cv == "loo" and len(self.Y) > MAX_REFITS and not has_fast_leave_one_out(model):
            raise InputError(
                f"Leave-one-out would train {len(self.Y):,} times, and the limit is "
                f"{MAX_REFITS:,}. Ask for a number of folds."
            )
        return hold_out(model, X, self.Y, cv, verbose=verbose)


@dataclass(frozen=True, eq=False, repr=False)
class ReferenceDatabase:
    """What a model keeps in order to make the vectors of new proteins.

    `counts` has the annotations of `proteins` to each term of the `ontology`. Homologs are
    searched among the `sequences`, and `options` has the value of each of `VECTOR_OPTIONS`.
    """

    ontology: Ontology
    proteins: Sequence[str]
    counts: csr_array
    sequences: Mapping[str, str]
    options: dict[str, Any]

    def __post_init__(self) -> None:
        self.annotations()  # refuses a matrix of another shape

    def annotations(self, more: TermMatrix | None = None) -> Scores:
        """The annotations, with those in `more` added, or replacing a protein's if it has any."""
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
    ) -> csr_array:
        """A row for each of `proteins` over `terms`. The rest is as for `LocationModel.predict`."""
        vectors = GOVectors(
            self.annotations(annotations),
            self.ontology,
            identical_hits=True,  # in prediction no label can leak, and it is the best homolog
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
            vectors.hits = find_hits(proteins, hits, queries, self.sequences, n_homologs, n_jobs)
        return vectors.fit([]).transform(proteins)


def arff_features(data: Dataset) -> csr_array:
    """The features of an ARFF file, none of which may be missing."""
    X = csr_array(data.X, dtype=np.float64)
    for column in X.indices[~np.isfinite(X.data)][:1]:
        name = data.feature_names[column]
        raise InputError(f"The feature {name} has missing values. Fill them in, or remove it.")
    return X


def find_hits(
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
    matches = zip(proteins, ProteinIndex(sequences).rename(proteins), strict=True)
    queries = {protein: sequences.get(match, "") for protein, match in matches}
    return search(queries, reference, max(25, 3 * n_homologs), n_jobs)


def _select_located(locations: Annotations, proteins: Iterable[str] | None) -> Annotations:
    """Those of `proteins` that have a location, under their own ids, and the locations in use."""
    ids = list(dict.fromkeys(locations.proteins if proteins is None else as_id_tuple(proteins)))
    values = take(locations.values, ProteinIndex(locations.proteins).find(ids))
    rows, columns = (np.flatnonzero(values.sum(axis=axis)) for axis in (1, 0))
    if not len(rows):
        located = list(compress(locations.proteins, locations.values.sum(axis=1)))
        raise no_shared_protein(ids, located, ("training proteins", "locations"))
    report_unmatched(list(compress(ids, values.sum(axis=1) == 0)), "had no location to train on")
    if len(columns) < 2:
        raise InputError("All the proteins have one and the same location. Give several.")
    terms = [locations.terms[column] for column in columns.tolist()]
    return Annotations(values[rows][:, columns], [ids[row] for row in rows], terms)

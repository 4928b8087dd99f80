"""What a saved model needs to turn new proteins into GO vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

from scipy.sparse import vstack

from hierfast.api.locate.examples import hits_of
from hierfast.errors import InputError
from hierfast.io.hits import Hits
from hierfast.io.protein_ids import ProteinIndex
from hierfast.labelled import Labelled, Scores, on_whole_ontology
from hierfast.learn.homology import require_subjects
from hierfast.localize import GOVectors
from hierfast.ontology import Ontology

VECTOR_OPTIONS = "source", "n_homologs", "fusion", "frequency", "ancestors", "chapter_protocol"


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

    def annotations(self, more: Labelled | None = None) -> Scores:
        """The annotations, where a protein in `more` has those in place of its own."""
        own = Scores(self.counts, self.proteins, self.ontology.terms)
        if more is None:
            return own
        more = on_whole_ontology(more, self.ontology)
        own = own.align(compress(own.proteins, ProteinIndex(more.proteins).find(own.proteins) < 0))
        values = vstack([own.values, more.values], "csr")
        return Scores(values, (*own.proteins, *more.proteins), own.terms)

    def vectors(
        self,
        proteins: Sequence[str],
        terms: Sequence[str],
        sequences: Mapping[str, str],
        hits: Hits | None,
        annotations: Labelled | None,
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

"""Learn to annotate proteins from their sequences, embeddings, features and networks."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from hierfast.api.annotation.tables import named_tables
from hierfast.api.labelled import as_annotations
from hierfast.api.propagate import propagate
from hierfast.errors import InputError, examples
from hierfast.io.annotations import joined, open_annotations
from hierfast.io.annotations.gaf import Filter
from hierfast.io.fasta import Sequences, read_fasta
from hierfast.io.features import Features
from hierfast.io.files import is_path
from hierfast.io.hits import read_hits
from hierfast.io.protein_ids import ProteinIndex
from hierfast.labelled import Annotations, places_of
from hierfast.learn.annotator.data import Data
from hierfast.learn.annotator.model import Annotator
from hierfast.learn.annotator.sources import Homology, Kmers
from hierfast.learn.annotator.training import Training
from hierfast.learn.annotator.validation import ENSEMBLE, is_sole_root
from hierfast.learn.diamond import find_diamond
from hierfast.learn.homology import require_subjects
from hierfast.methods.method import require_fraction
from hierfast.ontology import Ontology
from hierfast.ranking import filter_pairs

logger = logging.getLogger(__name__)

_RESERVED = (Homology.name, Kmers.name, ENSEMBLE, "aspect", "proteins", "threshold")


def train(
    ontology: Ontology,
    annotations: Any,
    *,
    sequences: Sequences | None = None,
    hits: Any = None,
    embeddings: Any = None,
    features: Any = None,
    networks: Any = None,
    evidence: Collection[str] | None = None,
    taxa: Collection[int | str] | None = None,
    since: date | str | None = None,
    before: date | str | None = None,
    cluster_identity: float = 0.5,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    announce: Callable[[str], object] = logger.info,
) -> Annotator:
    """Train a model for `predict` on any combination of sources, and validate it.

    Proteins are matched by id, and may be missing from some sources. A protein trains and
    validates only the aspects in which it has a term below the root.

    Parameters
    ----------
    ontology : Ontology
    annotations : path, Annotations, data frame or dict
    sequences : path, list of paths or mapping, optional
        FASTA, or each protein's sequence. It gives homology, by DIAMOND, and k-mers.
    hits : path or Hits, optional
        Your own search of these proteins against themselves, in place of DIAMOND's.
    embeddings, features, networks : optional
        A path, `Features` or a `Network`; a list of those; or a mapping from names to them.
    evidence, taxa, since, before : optional
        Filters for a file of annotations, as in `read_annotations`.
    cluster_identity : float
        Proteins linked by hits of this identity are held out together.
    random_state : int or None
    n_jobs : int, optional
    announce : callable
        Is told of each stage.
    """
    require_fraction("cluster_identity", cluster_identity)
    if sequences is not None and hits is None:
        find_diamond()
    kinds, tables = {}, dict[str, Features]()
    for kind, given in {
        "embeddings": embeddings,
        "features": features,
        "networks": networks,
    }.items():
        for name, table in named_tables(kind, given).items():
            name = f"{name} {kind}" if name in (*_RESERVED, *tables) else name
            kinds[name], tables[name] = kind, table
    data = Data(
        None if sequences is None else read_fasta(sequences),
        read_hits(hits) if is_path(hits) else hits,
        tables,
    )
    if not (covered := data.coverage()):
        raise InputError("Nothing to learn from. Give sequences, embeddings, features or networks.")
    known, codes = set().union(*covered.values()), Counter[str]()
    known.update(data.hits.subjects if data.hits else ())
    wanted = Filter(evidence, taxa, since, before)
    if is_path(annotations):
        with open_annotations(annotations, ontology, known, wanted, codes=codes) as batches:
            annotations = joined(list(batches))
    elif wanted != Filter():
        raise InputError("Only a file of annotations can be filtered. Filter as you read it.")
    reference = _reference(as_annotations(annotations, ontology), known, ontology)
    _check_coverage(covered, reference.proteins)
    if data.hits:
        require_subjects(data.hits, reference.proteins)
    training = Training(
        ontology,
        reference.proteins,
        reference.values,
        data.spelt_as(reference.proteins),
        kinds,
        cluster_identity,
        np.random.default_rng(random_state),
        n_jobs,
        announce,
    )
    return training.run(dict(sorted(codes.items(), key=lambda item: (-item[1], item[0]))))


def _reference(annotations: Annotations, known: set[str], ontology: Ontology) -> Annotations:
    """The closed labels of the `known` proteins, by id, in the aspects where they say anything."""
    spelt = ProteinIndex(known).spellings(annotations.proteins)
    proteins = sorted(known.intersection(spelt))
    places = places_of(spelt, proteins)
    pairs = places[places >= 0], np.flatnonzero(places >= 0)
    spellings = csr_array((np.ones(len(pairs[0]), bool), pairs), (len(proteins), len(places)))
    given = spellings @ annotations.values
    telling = filter_pairs(given, ~is_sole_root(ontology)[given.indices])
    rows = np.flatnonzero(np.diff(telling.indptr))
    labels = propagate(telling[rows], ontology).sorted_indices()
    return Annotations(labels, [proteins[row] for row in rows.tolist()], ontology.terms)


def _check_coverage(covered: Mapping[str, Collection[str]], annotated: Sequence[str]) -> None:
    for name, proteins in covered.items():
        if (n_shared := int((ProteinIndex(proteins).find(annotated) >= 0).sum())) < 2:
            raise InputError(
                f"{'Only one' if n_shared else 'None'} of the proteins in {name} "
                f"({examples(proteins) or 'there are none'}) is annotated. Use the same ids in "
                "both, and check the filters on the annotations."
            )
        if n_shared < len(annotated):
            logger.warning(
                "%s: has %s of the %s annotated proteins",
                name,
                f"{n_shared:,}",
                f"{len(annotated):,}",
            )

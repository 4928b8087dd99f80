"""How often each term annotates each protein."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from hierfast.errors import InputError
from hierfast.io.annotations import annotation_frames, is_binary, read_annotations
from hierfast.io.annotations.gaf import Filter
from hierfast.io.files import FilePath, label, open_input
from hierfast.io.pairs import Numbering
from hierfast.io.text.table import Table
from hierfast.labelled import Scores
from hierfast.ontology import Ontology
from hierfast.ontology.matching import report_matches


def read_term_counts(path: FilePath, ontology: Ontology, wanted: Filter | None = None) -> Scores:
    """The number of rows for each pair in a file that `read_annotations` reads.

    A GAF has a row for each source of an annotation. ``NOT`` and ``ND`` rows do not count.
    """
    wanted, name = wanted or Filter(), label(path)
    if is_binary(path):
        found = read_annotations(path, ontology, **vars(wanted))
        return Scores(found.values.astype(np.float32), found.proteins, found.terms)
    proteins, terms, parts = Numbering(), Numbering(), [np.empty((2, 0), np.int32)]
    with open_input(path) as stream:
        if (table := Table(stream, name, least=2)).head:
            for frame in annotation_frames(table, ontology, wanted)[0]:
                rows = frame.filter(~pl.col("negated"))
                parts.append(
                    np.array([proteins.number(rows["protein"]), terms.number(rows["term"])])
                )
    if not proteins:
        raise InputError(f"{name} holds no annotations. Check that it is complete, and any filter.")
    row, term = np.hstack(parts)
    places, uses = ontology.locate(terms), np.bincount(term)
    report_matches(ontology, tuple(terms), places, uses, unit="row", fate="dropped", source=name)
    is_known = places[term] >= 0
    row, column = row[is_known], places[term[is_known]]
    shape = len(proteins), len(ontology)
    counts = csr_array((np.ones(len(row), np.float32), (row, column)), shape)
    return Scores(counts, tuple(proteins), ontology.terms)

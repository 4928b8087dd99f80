"""Locations from cellular-component terms."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import eye_array

from hierfast.errors import InputError
from hierfast.labelled import Annotations, Labelled, on_whole_ontology
from hierfast.localize.vectors import ancestor_matrix, components
from hierfast.ontology import Ontology


def slim_locations(annotations: Labelled, ontology: Ontology, slim: Iterable[str]) -> Annotations:
    """Map each annotation to the nearest cellular components of `slim` at or above its term.

    A protein in the mitochondrial matrix is then in the mitochondrion, but not in the cytoplasm
    unless it is annotated so. Roots, other aspects and proteins without a location are left out.
    """
    terms = np.unique(np.fromiter(map(ontology.index, slim), np.intp))
    terms = terms[components(ontology)[terms] & (ontology.depths[terms] > 0)]
    if not len(terms):
        raise InputError("The slim has no cellular component below the root. Give one that has.")
    above = ancestor_matrix(ontology)[:, terms]
    reached = above + eye_array(len(ontology), format="csr")[:, terms]
    nearest = (reached > 0) > (reached @ above[terms] > 0)
    located = (on_whole_ontology(annotations, ontology).values > 0) @ nearest
    rows = np.flatnonzero(located.sum(axis=1))
    proteins = [annotations.proteins[row] for row in rows.tolist()]
    return Annotations(located[rows], proteins, [ontology.terms[term] for term in terms])

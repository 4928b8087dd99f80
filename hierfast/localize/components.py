"""Cellular-component terms, and the locations that follow from them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array

from hierfast.errors import InputError
from hierfast.labelled import Annotations, Labelled, on_whole_ontology
from hierfast.localize.rules import Sets
from hierfast.ontology import Ontology

_COMPONENT, _COMPONENT_ROOT = "cellular_component", "GO:0005575"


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


def components(ontology: Ontology) -> Sets:
    """Which terms are cellular components."""
    is_component = np.array(ontology.aspects) == _COMPONENT
    if _COMPONENT_ROOT in ontology:
        below = ontology.locate([_COMPONENT_ROOT, *ontology.descendants(_COMPONENT_ROOT)])
        is_component[below] = True
    elif not {_COMPONENT, "biological_process", "molecular_function"} & set(ontology.aspects):
        raise InputError(
            "This ontology does not say which terms are cellular components, and those give a "
            "protein's location away. Give GO as an OBO file."
        )
    return np.asarray(is_component)


def ancestor_matrix(ontology: Ontology) -> Any:
    """A row for each term, with a 1 at each of its ancestors."""
    above = ontology.parent_csr.transitive()
    return csr_array((np.ones(len(above.indices)), above.indices, above.indptr), (len(above),) * 2)

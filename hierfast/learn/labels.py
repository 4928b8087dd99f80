"""The label matrix that every learner trains on."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import check_array

from hierfast.errors import InputError, examples
from hierfast.io.scores.npy import numbered
from hierfast.labelled import Annotations, on_whole_ontology, sound
from hierfast.methods.method import Job
from hierfast.methods.sparse import SparseSweep
from hierfast.ontology import Ontology
from hierfast.ontology.plan import as_ids, plan_for


def flat_ontology(n_terms: int) -> Ontology:
    """Unrelated terms, whose ids are their places."""
    return Ontology([f"{term:0{len(str(n_terms - 1))}}" for term in range(n_terms)], [], [])


def label_matrix(Y: Any) -> Any:
    """Dense or sparse 0/1 labels as a boolean CSR array that stores only the ones."""
    values = Y.values if isinstance(Y, Annotations) else Y
    values = check_array(sound(values), accept_sparse="csr", ensure_2d=False, input_name="y")
    stored = values if isinstance(values, np.ndarray) else values.data
    if values.dtype != bool and len(others := stored[(stored != 0) & (stored != 1)]):
        raise InputError(f"Unknown label type: Y holds {examples(np.unique(others))}. Give 0 or 1.")
    if values.ndim != 2:
        raise InputError("Y has one dimension. Give a row a protein and a 0/1 column a term.")
    labels = csr_array(values != 0)
    labels.sum_duplicates()
    return labels


def column_names(matrix: Any) -> tuple[str, ...]:
    """The terms that `Annotations` or a data frame name; none for a plain matrix."""
    names = matrix.terms if isinstance(matrix, Annotations) else getattr(matrix, "columns", ())
    return as_ids(names) if any(isinstance(name, str) for name in names) else ()


def closed_labels(Y: Any, ontology: Ontology) -> Any:
    """`Y` over ``ontology.terms`` and closed upwards, as `label_matrix` gives it.

    `Annotations` and data frames name their columns; a plain matrix has one for each term.
    """
    labels = label_matrix(Y)
    if names := column_names(Y):
        rows = numbered(0, labels.shape[0])
        labels = on_whole_ontology(Annotations(labels, rows, names), ontology).values
    elif labels.shape[1] != len(ontology):
        raise InputError(
            f"Y has {labels.shape[1]:,} columns, but the ontology has {len(ontology):,} terms. "
            "Give a column for each of ontology.terms, or name the columns in a data frame."
        )
    job = Job(ontology, plan_for(ontology), np.dtype(np.float32))
    closed = csr_array(SparseSweep(job, labels, unscored=False).close())
    closed.sort_indices()
    return closed

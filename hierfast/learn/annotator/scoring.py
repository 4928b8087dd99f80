"""From a stacker's probabilities to the scores that are written, in training and after it."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from hierfast.learn.annotator.findings import Candidates, Floats
from hierfast.learn.annotator.validation import is_sole_root
from hierfast.methods import Isotonic
from hierfast.methods.method import Job
from hierfast.methods.sparse import SparseSweep
from hierfast.metrics.measures import ratio
from hierfast.ontology import Ontology
from hierfast.ontology.plan import plan_for
from hierfast.ranking import filter_pairs

BATCH_PROTEINS = 1024
LEAST_WRITTEN = 0.01


def tempered(pairs: Candidates, probabilities: Floats, ontology: Ontology) -> Floats:
    """Each protein's probabilities times the root of their self-weighted mean.

    Where all is vague, even the likeliest terms are better left unsaid.
    """
    telling = probabilities * ~is_sole_root(ontology)[pairs.terms]
    sureness = ratio(np.bincount(pairs.rows, telling**2), np.bincount(pairs.rows, telling))
    return np.asarray(probabilities * np.sqrt(sureness)[pairs.rows], np.float32)


def as_matrix(pairs: Candidates, values: Floats, shape: tuple[int, int]) -> Any:
    indptr = np.searchsorted(pairs.rows, np.arange(shape[0] + 1))
    return csr_array((values, pairs.terms, indptr), shape)


def consistent(scores: Any, ontology: Ontology, n_jobs: int | None) -> Any:
    """The stackers' CSR `scores`, projected, to three decimals and from `LEAST_WRITTEN` up."""
    job = Job(ontology, plan_for(ontology), np.dtype(np.float32))
    result = SparseSweep(job, scores, n_jobs=n_jobs).run(job.steps_of(Isotonic()))
    result.data = result.data.round(3)
    return filter_pairs(result, result.data >= np.float32(LEAST_WRITTEN))

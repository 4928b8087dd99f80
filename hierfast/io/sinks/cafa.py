"""The rules for a CAFA submission, and its numbers."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast.errors import InputError
from hierfast.labelled import Scores
from hierfast.ontology import Ontology
from hierfast.ranking import best

TERMS_AN_ASPECT = 500
TERMS_A_PROTEIN = 1500
_SMALLEST = 1e-20  # powers of ten are exact only up to 1e22


def three_figures(scores: NDArray[np.floating]) -> NDArray[np.float64]:
    """Positive `scores` rounded to three significant figures, which keeps their order."""
    exact = np.maximum(scores.astype(np.float64), _SMALLEST)
    scale = (10.0 ** np.arange(23))[2 - np.floor(np.log10(exact)).clip(max=2).astype(int)]
    rounded: NDArray[np.float64] = np.rint(exact * scale) / scale
    return rounded


def for_submission(batch: Scores, ontology: Ontology, n_jobs: int | None) -> Scores:
    """Round, rank and cap a sparse `batch` that is above 0 and closed upwards."""
    batch.require_within(0, 1)
    if batch.proteins[:2] == ("0", "1"):
        raise InputError("A submission needs protein ids, not row numbers. Give --proteins.")
    pairs = batch.values
    rounded = csr_array((three_figures(pairs.data), pairs.indices, pairs.indptr), pairs.shape)
    kept = best(
        replace(batch, values=rounded), ontology, TERMS_AN_ASPECT, per_aspect=True, n_jobs=n_jobs
    )
    if len(ontology.aspect_codes[0]) * TERMS_AN_ASPECT > TERMS_A_PROTEIN:
        kept = best(kept, ontology, TERMS_A_PROTEIN, per_aspect=False, n_jobs=n_jobs)
    return kept


def count_breaches(batch: Scores) -> Counter[str]:
    """How often the sparse `batch` breaks each rule."""
    scores = batch.values.data
    valid = scores[(scores > 0) & (scores <= 1)]
    return Counter(
        {
            "scores outside (0, 1]": len(scores) - len(valid),
            "scores with more than three significant figures": np.count_nonzero(
                (three_figures(valid).astype(valid.dtype) != valid) & (valid > _SMALLEST)
            ),
            f"proteins with more than {TERMS_A_PROTEIN:,} terms": np.count_nonzero(
                np.diff(batch.values.indptr) > TERMS_A_PROTEIN
            ),
        }
    )

"""Large inputs made from the real scores."""

import os
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, logit

DATA = Path(os.environ.get("HIERFAST_DATA", Path(__file__).parents[2] / "shared" / "data"))
MATRIX_BYTES = 550_000_000


def noisy(scores, spread, seed=0):
    """`scores` with normal noise on their logits."""
    noise = np.random.default_rng(seed).standard_normal(scores.shape, np.float32)
    return expit(logit(scores.clip(1e-7, 1 - 1e-7)) + spread * noise)


def large_matrix(flat, ontology=None, dtype=np.float32):
    """Shuffled columns: the real scores repeated and perturbed, or random ones on `ontology`."""
    random = np.random.default_rng(0)
    terms = np.array(flat.terms if ontology is None else ontology.terms)
    order = random.permutation(len(terms))
    shape = MATRIX_BYTES // len(terms) // np.dtype(dtype).itemsize, len(terms)
    if ontology is not None:
        return random.random(shape, dtype), terms[order].tolist()
    rows = noisy(np.tile(flat.values[:, order], (8, 1)), 0.1).astype(dtype)
    return np.resize(rows, shape), terms[order].tolist()


def write_long_table(flat, path, n_copies):
    """About 640,000 rows for each copy of the 512 proteins: their best scores, perturbed."""
    cut = np.quantile(flat.values, 1 - 1250 / len(flat.terms))
    with path.open("wb") as file:
        for copy in range(n_copies):
            scores = noisy(flat.values, 0.1, seed=copy)
            rows, columns = np.nonzero(scores > cut)
            table = {
                "protein": (pl.Series(flat.proteins) + f"_{copy}").gather(rows),
                "term": pl.Series(flat.terms).gather(columns),
                "score": scores[rows, columns],
            }
            pl.DataFrame(table).write_csv(
                file, separator="\t", include_header=False, float_precision=5
            )
    return path

"""Features from the composition of sequences."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from hierfast.errors import InputError

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
MAX_K = 6

_CODES = np.full(256, len(AMINO_ACIDS), np.uint8)
for _spelling in (AMINO_ACIDS, AMINO_ACIDS.lower()):
    _CODES[list(_spelling.encode())] = range(len(AMINO_ACIDS))


def kmer_counts(sequences: Iterable[str], k: int = 3) -> Any:
    """How often each run of `k` amino acids occurs: a float32 CSR array of ``20 ** k`` columns.

    The columns are in alphabetical order. Runs with any other letter are not counted.

    Examples
    --------
    >>> kmer_counts(["AACA", "XAA"], k=2).toarray()[:, :2]
    array([[1., 1.],
           [1., 0.]], dtype=float32)
    """
    if not isinstance(k, Integral) or not 1 <= k <= MAX_K:
        raise InputError(f"k is {k!r}. Give a length from 1 to {MAX_K}.")
    texts = [f"{sequence} ".encode() for sequence in sequences]  # no run spans the blank
    codes = _CODES[np.frombuffer(b"".join(texts) + b" " * k, np.uint8)]
    n_starts = len(codes) - k
    columns, is_sound = np.zeros(n_starts, np.int32), np.ones(n_starts, bool)
    for offset in range(k):
        letters = codes[offset : offset + n_starts]
        columns = columns * len(AMINO_ACIDS) + letters
        is_sound &= letters < len(AMINO_ACIDS)
    starts = np.flatnonzero(is_sound)
    indptr = np.searchsorted(starts, np.cumsum([0, *map(len, texts)]))
    shape = len(texts), len(AMINO_ACIDS) ** k
    counts = csr_array((np.ones(len(starts), np.float32), columns[starts], indptr), shape)
    counts.sum_duplicates()
    return counts

from collections import Counter
from itertools import product

import pytest

from hierfast import InputError
from hierfast.learn.sequences import AMINO_ACIDS, kmer_counts


@pytest.mark.parametrize("k", [1, 2, 3])
def test_counts_equal_counting(rng, k):
    sequences = ["".join(rng.choice(list("ACYX"), size)) for size in (0, 1, 2, 50, 0, 300)]
    kmers = ["".join(letters) for letters in product(AMINO_ACIDS, repeat=k)]
    for sequence, row in zip(sequences, kmer_counts(sequences, k).toarray(), strict=True):
        found = Counter(sequence[start : start + k] for start in range(len(sequence)))
        assert row.tolist() == [found[kmer] for kmer in kmers]


def test_too_long_a_k_is_refused():
    with pytest.raises(InputError, match="1 to 6"):
        kmer_counts(["MKV"], 7)

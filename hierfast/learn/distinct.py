"""Finds the equal rows of a label matrix."""

from typing import Any

import numpy as np

from hierfast.labelled import Places


def distinct_rows(labels: Any) -> tuple[Places, Places]:
    """The first of each set of equal rows, and each row's place among those."""
    labels = labels.tocsr().sorted_indices()
    first: dict[bytes, int] = {}
    rows = np.split(labels.indices, labels.indptr[1:-1])
    firsts = [first.setdefault(ones.tobytes(), row) for row, ones in enumerate(rows)]
    return np.unique(firsts, return_inverse=True)

"""Groups, ranks and trims (protein, term, score) pairs."""

from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

import numpy as np


def group(
    const int32_t[::1] proteins,
    const int32_t[::1] terms,
    const floating[::1] scores,
    int n_proteins,
    int n_terms,
):
    """The data, indices and index pointer of a CSR matrix of the pairs.

    A repeated pair keeps its largest score, and a pair whose term is -1 is left out.
    Within a protein, pairs keep their order.
    """
    cdef Py_ssize_t n = proteins.shape[0], k, at, first = 0, size = 0
    cdef int64_t[::1] indptr = np.zeros(n_proteins + 2, np.int64)
    cdef int32_t[::1] indices = np.empty(n, np.int32)
    cdef floating[::1] data = np.empty_like(scores)
    cdef int64_t[::1] seen_at = np.full(n_terms, -1, np.int64)
    cdef int protein, term
    with nogil:
        for k in range(n):
            indptr[proteins[k] + 2] += 1
        for protein in range(n_proteins):
            indptr[protein + 2] += indptr[protein + 1]
        for k in range(n):
            at = indptr[proteins[k] + 1]
            indptr[proteins[k] + 1] = at + 1
            indices[at], data[at] = terms[k], scores[k]
        for protein in range(n_proteins):
            for k in range(first, indptr[protein + 1]):
                term = indices[k]
                if term < 0:
                    continue
                at = seen_at[term]
                if at >= indptr[protein]:
                    data[at] = max(data[at], data[k])
                else:
                    indices[size], data[size], seen_at[term] = term, data[k], size
                    size += 1
            first, indptr[protein + 1] = indptr[protein + 1], size
    return np.asarray(data)[:size], np.asarray(indices)[:size], np.asarray(indptr)[:n_proteins + 1]


cdef struct Pair:
    double score
    int32_t precedence
    int32_t term


cdef inline bint precedes(const Pair* a, const Pair* b) noexcept nogil:
    return (a.score > b.score) | ((a.score == b.score) & (a.precedence < b.precedence))


cdef Pair* merge_sort(Pair* pairs, Pair* spare, Py_ssize_t n) noexcept nogil:
    """Sort `pairs` into one of the two buffers, and return that one."""
    cdef Py_ssize_t half = n // 2, k
    cdef Pair* left
    cdef Pair* right
    cdef Pair* left_end
    cdef Pair* right_end
    cdef Pair* merged
    cdef bint take_right
    if n < 2:
        return pairs
    left, right = merge_sort(pairs, spare, half), merge_sort(pairs + half, spare + half, n - half)
    merged = spare if left == pairs else pairs
    if right == merged + half:
        for k in range(n - half):
            left[half + k] = right[k]
        right = left + half
    left_end, right_end = right - 1, left + n - 1
    # Merging from both ends needs no bounds checks, and hides each step's latency.
    for k in range(half):
        take_right = precedes(right, left)
        merged[k] = (left + take_right * (right - left))[0]
        right += take_right
        left += not take_right
        take_right = precedes(right_end, left_end)
        merged[n - 1 - k] = (right_end + take_right * (left_end - right_end))[0]
        left_end -= take_right
        right_end -= not take_right
    if n % 2:
        merged[half] = left[0] if left <= left_end else right[0]
    return merged


def rank(
    const int64_t[::1] indptr,
    int32_t[::1] indices,  # IN, OUT
    floating[::1] scores,  # IN, OUT
    const int32_t[::1] precedence,
):
    """Sort each protein's pairs: best first, and ties by their terms' `precedence`."""
    cdef Py_ssize_t protein, k, first, n, most = np.diff(indptr).max(initial=0)
    cdef uint8_t[::1] memory = np.empty((2 * most + 1) * sizeof(Pair), np.uint8)
    cdef Pair* pairs = <Pair*>&memory[0]
    cdef Pair* ranked
    cdef int term
    with nogil:
        for protein in range(indptr.shape[0] - 1):
            first, n = indptr[protein], indptr[protein + 1] - indptr[protein]
            for k in range(n):
                term = indices[first + k]
                pairs[k] = Pair(scores[first + k], precedence[term], term)
            ranked = merge_sort(pairs, pairs + most, n)
            for k in range(n):
                scores[first + k], indices[first + k] = <floating>ranked[k].score, ranked[k].term


cdef Pair quickselect(Pair* pairs, Py_ssize_t n, Py_ssize_t position) noexcept nogil:
    """The pair that sorting would put at `position`. The partition loop has no branches."""
    cdef Py_ssize_t first = 0, last = n - 1, split, k
    cdef uint64_t random = n
    cdef Pair pivot, pair
    while first < last:
        random = random * 6364136223846793005ULL + 1
        k = first + (random >> 33) % (last - first + 1)
        pivot, pairs[k], split = pairs[k], pairs[last], first
        for k in range(first, last):
            pair = pairs[k]
            pairs[k], pairs[split] = pairs[split], pair
            split += precedes(&pair, &pivot)
        pairs[last], pairs[split] = pairs[split], pivot
        if split <= position:
            first = split + 1
        if split >= position:
            last = split - 1
    return pairs[position]


def trim(
    const int64_t[::1] indptr,
    const int32_t[::1] indices,
    const floating[::1] scores,
    const int32_t[::1] precedence,
    const int32_t[::1] groups,
    double floor,
    Py_ssize_t most,
):
    """The CSR arrays of the scores that reach `floor`, and of those the best `most` per group.

    Pairs keep their order. Ties are broken by their terms' `precedence`.
    """
    cdef int64_t[::1] start = np.zeros(indptr.shape[0], np.int64)
    cdef int32_t[::1] terms = np.empty(scores.shape[0], np.int32)
    cdef floating[::1] kept = np.empty_like(scores)
    cdef Py_ssize_t protein, k, n, end, size = 0, widest = np.diff(indptr).max(initial=0)
    cdef uint8_t[::1] memory = np.empty((widest + 1) * sizeof(Pair), np.uint8)
    cdef Pair* pairs = <Pair*>&memory[0]
    cdef int group, n_groups = np.max(groups, initial=0) + 1
    cdef Pair pair, worst
    with nogil:
        for protein in range(indptr.shape[0] - 1):
            for k in range(indptr[protein], indptr[protein + 1]):
                terms[size], kept[size] = indices[k], scores[k]
                size += scores[k] >= floor
            for group in range(n_groups if size - start[protein] > most else 0):
                n = 0
                for k in range(start[protein], size):
                    pairs[n] = Pair(kept[k], precedence[terms[k]], terms[k])
                    n += groups[terms[k]] == group
                if n <= most:
                    continue
                worst, end, size = quickselect(pairs, n, most - 1), size, start[protein]
                for k in range(size, end):
                    pair = Pair(kept[k], precedence[terms[k]], terms[k])
                    terms[size], kept[size] = terms[k], kept[k]
                    size += (groups[pair.term] != group) | (not precedes(&worst, &pair))
            start[protein + 1] = size
    return np.asarray(kept)[:size], np.asarray(terms)[:size], np.asarray(start)

"""Propagates sparse labels to the ancestors of their terms."""

from libc.stdint cimport int32_t, int64_t

from relation cimport Relation, borrow

import numpy as np


cdef inline Py_ssize_t add(
    int32_t slot, int32_t* found, Py_ssize_t size, int64_t* seen_in, int64_t protein
) noexcept nogil:
    """Append `slot` unless the protein has it. A branch here would be mispredicted too often."""
    found[size] = slot
    size += seen_in[slot] != protein
    seen_in[slot] = protein
    return size


cdef class Closer:
    """Lists the stored terms of CSR rows, whose columns are the plan's, and their ancestors."""

    cdef object above
    cdef bint is_transitive
    cdef const int32_t[::1] column_terms
    cdef const int32_t[::1] slot_columns
    cdef int64_t[::1] seen_in

    def __init__(self, plan, ancestors):
        """Without a list of the slots' `ancestors`, it climbs from parent to parent."""
        self.is_transitive = ancestors is not None
        self.above = plan.parents if ancestors is None else ancestors
        self.column_terms = plan.column_terms
        self.slot_columns = plan.slot_columns
        self.seen_in = np.full(len(plan.slots), -1, np.int64)

    def run(
        self,
        const int64_t[::1] indptr,  # IN: of the proteins to do
        const int32_t[::1] indices,  # IN
        int64_t first_protein,
        int64_t[::1] counts,  # OUT: how many terms each protein has
        int32_t[::1] out_indices,  # OUT
    ):
        """Propagate rows while the output has room for one more with every term.

        Returns the numbers of proteins and of terms written.
        """
        cdef Relation above = borrow(self.above)
        cdef int64_t* seen_in = &self.seen_in[0]
        cdef int32_t* found = &out_indices[0]
        cdef Py_ssize_t room = out_indices.shape[0] - self.seen_in.shape[0]
        cdef Py_ssize_t row = 0, size = 0, first, climbed, k
        cdef int64_t pair, protein
        cdef int32_t slot
        with nogil:
            while row < indptr.shape[0] - 1 and size < room:
                first = climbed = size
                protein = first_protein + row
                # Deep terms tend to come last, and their ancestors cover many of the others.
                for pair in range(indptr[row + 1] - 1, indptr[row] - 1, -1):
                    slot = self.column_terms[indices[pair]]
                    if slot >= 0:
                        size = add(slot, found, size, seen_in, protein)
                    while climbed < size:
                        slot = found[climbed]
                        for k in range(above.start[slot], above.start[slot + 1]):
                            size = add(above.terms[k], found, size, seen_in, protein)
                        climbed = size if self.is_transitive else climbed + 1
                for k in range(first, size):
                    found[k] = self.slot_columns[found[k]]
                counts[row] = size - first
                row += 1
        return row, size

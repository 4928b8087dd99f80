# A relation between terms, such as parents or ancestors, as CSR arrays.

cimport cython
from libc.stdint cimport int32_t
from libc.string cimport memset


cdef struct Relation:
    # Term i is related to terms[start[i]:start[i + 1]], which ascend.
    int32_t* start
    int32_t* terms


cdef inline Relation borrow(relation) except *:
    """Point into a Python `Relation`, which the caller keeps alive."""
    cdef const int32_t[::1] start = relation.indptr
    cdef const int32_t[::1] terms = relation.indices
    with cython.boundscheck(False):  # it may be empty
        return Relation(<int32_t*>&start[0], <int32_t*>&terms[0])


cdef inline void invert(
    Relation relation,  # IN
    int n_terms,
    Relation inverse,  # OUT, with room for n_terms + 2 starts
) noexcept nogil:
    """Relate j to i wherever `relation` relates i to j."""
    cdef int i, k
    cdef int32_t* cursor = inverse.start + 1
    memset(inverse.start, 0, (n_terms + 2) * sizeof(int32_t))
    for k in range(relation.start[n_terms]):
        cursor[relation.terms[k] + 1] += 1
    for i in range(n_terms):
        cursor[i + 1] += cursor[i]
    for i in range(n_terms):
        for k in range(relation.start[i], relation.start[i + 1]):
            inverse.terms[cursor[relation.terms[k]]] = i
            cursor[relation.terms[k]] += 1

# One protein's isotonic regression problem, as the scalar solvers take it.

from libc.stdint cimport int32_t


cdef struct Problem:
    # Terms are in topological order, edges in order of child.
    int n_terms
    int n_edges
    double* score  # IN
    double* weight  # IN; 0 for an unscored term, which only passes on constraints
    double* floor  # the lowest score at or above each term
    int32_t* parent  # IN
    int32_t* child  # IN
    double* value  # OUT
    int32_t* block  # OUT: the representative of the terms that are pooled with each term


cdef inline int find(int32_t* leader, int i) noexcept nogil:
    """The root of `i` in a union-find forest."""
    while leader[i] != i:
        leader[i] = leader[leader[i]]
        i = leader[i]
    return i

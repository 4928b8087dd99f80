# Absent terms: those that a sparse tile holds but a protein has no score for.
#
# Dense tiles have none. Uses `Tile` from tile.pxi and `highest` from bounds.pxi.

cdef inline vec or_highest_child(const Tile* tile, int i, vec score) noexcept nogil:
    """`score` in the lanes that store term `i`, and its highest child's score in the others."""
    if not tile.stored:
        return score
    return where(mask_of(tile.stored[i]), score, highest(tile.scores, tile.children, i, splat(0)))


cdef void fill_absent(Tile* tile) noexcept nogil:
    """Give each absent term the score of its highest child."""
    cdef int i
    for i in reversed(range(tile.n_terms if tile.stored else 0)):
        tile.scores[i] = or_highest_child(tile, i, tile.scores[i])


cdef void set_absent(Tile* tile, real neutral) noexcept nogil:
    """Give each absent term the score `neutral`, which must not affect the other terms."""
    cdef int i
    for i in range(tile.n_terms if tile.stored else 0):
        tile.scores[i] = where(mask_of(tile.stored[i]), tile.scores[i], splat(neutral))

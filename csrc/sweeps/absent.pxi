# Terms that a sparse tile holds but a protein has no score for. Dense tiles have none.

cdef inline vec or_highest_child(const Tile* tile, int i, vec score) noexcept nogil:
    """`score` where term `i` is stored; where it is absent, it stands for its highest child."""
    if not tile.stored:
        return score
    return where(mask_of(tile.stored[i]), score, highest(tile.scores, tile.children, i, splat(0)))


cdef void fill_absent(Tile* tile) noexcept nogil:
    cdef int i
    for i in reversed(range(tile.n_terms if tile.stored else 0)):
        tile.scores[i] = or_highest_child(tile, i, tile.scores[i])


cdef void set_absent(Tile* tile, real neutral) noexcept nogil:
    cdef int i
    for i in range(tile.n_terms if tile.stored else 0):
        tile.scores[i] = where(mask_of(tile.stored[i]), tile.scores[i], splat(neutral))

"""Picks the few tags we use out of an OBO file, without making a string of every line."""

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.string cimport memchr, memcmp


cdef inline const char* find(const char* start, const char* stop, char wanted) noexcept:
    cdef const char* at = <const char*>memchr(start, wanted, stop - start)
    return at if at else stop


cdef inline const char* skip_blanks(const char* start, const char* stop) noexcept:
    while start < stop and <unsigned char>start[0] <= c" ":
        start += 1
    return start


cdef inline const char* trim_blanks(const char* start, const char* stop) noexcept:
    while start < stop and <unsigned char>(stop - 1)[0] <= c" ":
        stop -= 1
    return stop


cdef inline bint is_term(const char* start, const char* stop) noexcept:
    return stop - start >= 6 and memcmp(start, b"[Term]", 6) == 0


cdef str value_of(const char* start, const char* stop, bint is_prose):
    """The text up to its `!` comment. In prose, a comment starts with a word of its own."""
    cdef const char* mark = find(start, stop, c"!")
    while mark < stop and is_prose and <unsigned char>(mark - 1)[0] > c" ":
        mark = find(mark + 1, stop, c"!")
    start = skip_blanks(start, mark)
    return PyUnicode_DecodeUTF8(start, trim_blanks(start, mark) - start, NULL)


def scan(bytes text, list tags):
    """Find `tags` in the header and the `[Term]` stanzas.

    Returns the line on which each such stanza starts; for each tag, the stanza
    numbers (-1 for the header) and the values of its lines; and the numbers of
    the lines in those stanzas that hold no tag at all.
    """
    cdef list stanza_lines = [], untagged = []
    cdef list names = [tag.encode() for tag in tags]
    cdef list stanzas = [[] for _ in tags], values = [[] for _ in tags]
    cdef const char* start = text
    cdef const char* end = start + len(text)
    cdef const char* stop
    cdef const char* colon
    cdef Py_ssize_t line = 0, length, k
    cdef Py_ssize_t prose = tags.index("name")
    cdef bint wanted = True, continued = False
    cdef bytes name
    cdef bint[256] is_initial
    for k in range(256):
        is_initial[k] = any([name[0] == k for name in names])
    stanza = -1
    while start < end:
        line += 1
        stop = find(start, end, c"\n")
        start = skip_blanks(start, stop)
        if start == stop or start[0] == c"!":
            pass
        elif start[0] == c"[" and (is_term(start, stop) or not continued):
            wanted = is_term(start, stop)
            if wanted:
                stanza = len(stanza_lines)
                stanza_lines.append(line)
            elif find(start, stop, c"]") == stop:
                untagged.append(line)
        elif wanted:
            colon = find(start, stop, c":")
            length = trim_blanks(start, colon) - start
            if colon == stop:
                untagged.append(line)
                length = -1
            for k in range(len(names) * is_initial[<unsigned char>start[0]]):
                name = <bytes>names[k]
                if len(name) == length and memcmp(start, <const char*>name, length) == 0:
                    (<list>stanzas[k]).append(stanza)
                    (<list>values[k]).append(value_of(colon + 1, stop, k == prose))
                    break
        # A definition may go on after a backslash, with its references in brackets.
        if start < stop:
            continued = (trim_blanks(start, stop) - 1)[0] == c"\\"
        start = stop + 1
    return stanza_lines, dict(zip(tags, zip(stanzas, values))), untagged

"""Plain tables for the terminal."""

from collections.abc import Sequence


def format_table(rows: Sequence[dict[str, str]], n_left: int = 1) -> str:
    """Rows under their keys, with all but the first `n_left` columns flush right."""
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(widths[k]) if k < n_left else cell.rjust(widths[k])
            for k, cell in enumerate(line)
        ).rstrip()
        for line in lines
    )

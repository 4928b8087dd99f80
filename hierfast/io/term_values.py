"""Tables of one number a term, such as weights or information accretion."""

from hierfast.errors import InputError
from hierfast.io.dialect import Dialect, is_number
from hierfast.io.files import FilePath, label, read_lines


def read_term_values(path: FilePath) -> dict[str, float]:
    """Read ``term value`` rows, with or without a header."""
    lines = read_lines(path)
    dialect = Dialect.of(lines[:20], least=2)
    values: dict[str, float] = {}
    for number, line in enumerate(lines):
        fields = dialect.split(line)
        if len(fields) >= 2 and is_number(fields[1]):
            value = float(fields[1].replace(",", "."))
            if values.setdefault(fields[0], value) != value:
                raise InputError(f"{label(path)}: {line!r} needs one plain value. Keep one a term.")
        elif fields and number:
            raise InputError(f"{label(path)}: {line[:60]!r} is not a term and a number. Fix it.")
    if not values:
        raise InputError(f"{label(path)} holds no values. Give 'term value' rows.")
    return values

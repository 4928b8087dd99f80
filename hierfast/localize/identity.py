"""Tells when two ids, or the two ends of a hit, are the same protein."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from hierfast.labelled import places_of

_UNIPROT = r"[OPQ]\d[A-Z\d]{3}\d|[A-NR-Z]\d(?:[A-Z][A-Z\d]{2}\d){1,2}"
_ACCESSION = re.compile(rf"(?:^|[|:]|^AF-|^UNIREF\d+_)({_UNIPROT}|[A-Z]P_\d+)(?:$|[-|:./\s])")
_DATABASE = re.compile(r"^\w+[:|](?=[A-Z])")
_VERSION = re.compile(r"(?<=\d{5})\.\d+\|?$")  # but F52E1.4 and F52E1.7 are two genes


def protein_key(identifier: str) -> str:
    """An id without its case, database, version and isoform.

    Examples
    --------
    >>> {protein_key(it) for it in ["P04637", "sp|P04637-2|P53_HUMAN", "UniProtKB:p04637.4"]}
    {'P04637'}
    """
    text = identifier.strip().upper()
    found = _ACCESSION.search(text)
    return found[1] if found else _VERSION.sub("", _DATABASE.sub("", text))


def find_proteins(wanted: Iterable[str], ids: Sequence[str]) -> NDArray[np.intp]:
    """Where each of `wanted` is among `ids`, as it is spelt or else in another way, or -1."""
    wanted = list(wanted)
    places = places_of(wanted, ids)
    if len(missing := np.flatnonzero(places < 0)):
        # The shortest spelling is the protein itself, and no isoform.
        order = sorted(range(len(ids)), key=lambda place: -len(ids[place]))
        by_key = {protein_key(ids[place]): place for place in order}
        places[missing] = [by_key.get(protein_key(wanted[k]), -1) for k in missing]
    return places


def number_proteins(*sides: Sequence[str]) -> list[NDArray[np.intp]]:
    """For each list of ids, numbers that are equal where the proteins are."""
    numbers: dict[str, int] = {}
    return [
        np.array([numbers.setdefault(protein_key(it), len(numbers)) for it in ids], np.intp)
        for ids in sides
    ]

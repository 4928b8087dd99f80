"""Tells when two ids name the same protein."""

import re
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from hierfast.core.containers import Places

_UNIPROT_HEADER = re.compile(r"(?:sp|tr)\|([^|]+)(?:\|.*)?")
_UNIPROT = r"[OPQ]\d[A-Z\d]{3}\d|[A-NR-Z]\d(?:[A-Z][A-Z\d]{2}\d){1,2}"
_ACCESSION = re.compile(
    rf"(?:^|[|:]|^AF-|^UNIREF\d+_)((?:{_UNIPROT})(?:-\d+)?|[A-Z]P_\d+)([-|:./\s].*)?$"
)
# Only a long number takes a version: F52E1.4 and F52E1.7 are two genes.
_OTHER = re.compile(r"(?s)(\w+[:|](?=[A-Za-z])|\d+\.(?=[A-Za-z])|)(.*?)((?<=\d{5})\.\d+|)\|?")
_SYSTEMATIC = re.compile(r"\d{5}")
_ISOFORM = re.compile(rf"({_UNIPROT})-\d+")


def accession(identifier: str) -> str:
    """``ACC`` for UniProt's ``sp|ACC|NAME`` and ``tr|ACC|NAME``; any other id as it is."""
    match = _UNIPROT_HEADER.fullmatch(identifier)
    return match[1] if match else identifier


class ProteinIndex:
    """Finds proteins among `ids`: as they are spelt, or else with a prefix or version more or less.

    Ids stay apart if their prefixes or versions disagree, since those may be species or
    transcripts. So do isoforms, and gene symbols in another case.

    Examples
    --------
    >>> index = ProteinIndex(["P04637", "NP_000537.3", "ecoli|recA"])
    >>> index.find(["UniProtKB:P04637", "NP_000537", "recA", "P04637-2", "bsub|recA"]).tolist()
    [0, 1, 2, -1, -1]
    """

    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = tuple(ids)
        self._places = dict(zip(self.ids, range(len(self.ids)), strict=True))

    def find(self, wanted: Iterable[str]) -> Places:
        """Where each of `wanted` is, or -1. Of several that fit, the shortest is taken."""
        exact = self._places
        return np.fromiter((exact[it] if it in exact else self._like(it) for it in wanted), np.intp)

    def spellings(self, wanted: Iterable[str]) -> list[str]:
        """Each of `wanted` as it is spelt here. Those that are not here stay as they are."""
        wanted = list(wanted)
        places = self.find(wanted).tolist()
        return [self.ids[k] if k >= 0 else it for it, k in zip(wanted, places, strict=True)]

    def _like(self, identifier: str) -> int:
        prefix, core, version = _parts(identifier)
        for place in self._by_core.get(core, ()):
            its_prefix, _, its_version = _parts(self.ids[place])
            if _agree(prefix, its_prefix) and _agree(version, its_version):
                return place
        return -1

    @cached_property
    def _by_core(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for identifier in sorted(sorted(self._places), key=len):
            places.setdefault(_parts(identifier)[1], []).append(self._places[identifier])
        return places


def protein_key(identifier: str) -> str:
    """What all ids share that may name one protein or its isoforms. It errs towards merging.

    Examples
    --------
    >>> {protein_key(it) for it in ["P04637", "sp|P04637-2|P53_HUMAN", "UniProtKB:p04637.4"]}
    {'P04637'}
    """
    core = _parts(identifier)[1].upper()
    match = _ISOFORM.fullmatch(core)
    return match[1] if match else core


def _parts(identifier: str) -> tuple[str, str, str]:
    """The prefix, the core and the version. UniProt's and RefSeq's accessions need no prefix."""
    if identifier.isalnum() and identifier.isupper():
        return "", identifier, ""
    text = accession(identifier.strip())
    if match := _ACCESSION.search(text.upper()):
        return "", match[1], (match[2] or "").partition("|")[0]
    match = _OTHER.fullmatch(text)
    assert match
    prefix, core, version = match.groups()
    return prefix.upper(), core.upper() if _SYSTEMATIC.search(core) else core, version


def _agree(one: str, other: str) -> bool:
    return one == other or not one or not other

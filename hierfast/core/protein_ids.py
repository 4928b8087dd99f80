"""Tells when two ids name the same protein."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, repeat

import numpy as np

from hierfast.core.containers import Positions, TermMatrixT
from hierfast.errors import InputError, counted, examples

logger = logging.getLogger(__name__)

UNIPROT_ACCESSION = r"[OPQ]\d[A-Z\d]{3}\d|[A-NR-Z]\d(?:[A-Z][A-Z\d]{2}\d){1,2}"
_ENTRY_NAME = r"\|[A-Z\d]*(?:_[A-Z\d]+)?"
_UNIPROT_HEADER = re.compile(rf"(?:sp|tr)\|([^|]+)(?:{_ENTRY_NAME})?")
_ACCESSION = re.compile(
    # A database's name says nothing about the protein. Any other prefix may be a species.
    r"(?:(?:(?:GI\|\d+\|)?(?:SP|TR|REF)|UNIPROT[\w/-]*|SWISS-?PROT|TREMBL|REFSEQ|NCBI\w*)[|:]"
    r"|(?:AFDB:)?AF-|UNIREF\d+_|(.*?[|:]))??"
    rf"((?:{UNIPROT_ACCESSION})(?:-\d+)?|[A-Z]P_\d+)"
    # A version, a range, a model or a file type leaves the protein the same.
    rf"(?:(\.\d+|/\d+-\d+|-F\d+(?:-.*)?|\.[A-Z.]+|\s.*|)(?:{_ENTRY_NAME}(.*))?"
    r"|([-:./].*))"  # A chain, a variant or a partner does not.
)
# Only a long number takes a version: F52E1.4 and F52E1.7 are two genes.
_OTHER = re.compile(r"(?s)(\w+[:|](?=[A-Za-z])|\d+\.(?=[A-Za-z])|)(.*?)((?<=\d{5})\.\d+|)\|?")
_SYSTEMATIC = re.compile(r"\d{5}")
_TO_WORDS = bytes(c if c > 127 or chr(c).isalnum() else ord(" ") for c in range(256)).upper()
_ISOFORM = re.compile(rf"({UNIPROT_ACCESSION}|[A-Z]P_\d+)[-:./].*")


def accession(identifier: str) -> str:
    """``ACC`` for UniProt's ``sp|ACC|NAME`` and ``tr|ACC|NAME``; any other id as it is.

    A header that holds more than an entry name, such as a range of residues, stays whole.
    """
    match = _UNIPROT_HEADER.fullmatch(identifier)
    return match[1] if match else identifier


class ProteinIndex:
    """Finds proteins among `ids`. Every command matches proteins by this one rule.

    An exact match wins. Failing that, two ids match if they differ only in that one lacks a
    database prefix or a version. Ids with different prefixes or versions never match, since
    those may be species or transcripts, and an id that could be either of them matches neither.
    Isoforms, chains and variants stay apart too, and so do gene symbols in another case.

    Examples
    --------
    >>> index = ProteinIndex(["P04637", "NP_000537.3", "ecoli|recA"])
    >>> index.find(["UniProtKB:P04637", "NP_000537", "recA", "P04637-2", "bsub|recA"]).tolist()
    [0, 1, 2, -1, -1]
    """

    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = tuple(ids)
        self._positions = dict(zip(self.ids, range(len(self.ids)), strict=True))

    def find(
        self, wanted: Iterable[str], *, unique: bool = False, transcripts: bool = False
    ) -> Positions:
        """The position of each of `wanted`, or -1.

        Several forms of one protein's id all find it. If `unique`, only one of them does: the
        exact one, or else the shortest. With `transcripts`, as in sequence searches, the
        versions of an id are the transcripts of one gene, and any may stand for that gene.
        """
        wanted = tuple(wanted)
        found = np.fromiter(map(self._positions.get, wanted, repeat(-1)), np.intp, len(wanted))
        is_exact = np.zeros(len(self.ids) + 1, bool)
        is_exact[found] = True
        if unique and is_exact[:-1].all():
            return found
        inexact: dict[int, list[int]] = {}
        for k in np.flatnonzero(found < 0).tolist():
            if self._keywords.isdisjoint(_words(wanted[k])):
                continue
            if (position := self._find_inexact(wanted[k], transcripts)) >= 0:
                inexact.setdefault(position, []).append(k)
        for position, group in inexact.items():
            forms = {wanted[k] for k in group}
            if _conflict(forms, transcripts) or (unique and is_exact[position]):
                continue
            if unique:
                shortest = _shortest(forms)
                group = [k for k in group if wanted[k] == shortest]
            found[group] = position
        return found

    def rename(self, wanted: Iterable[str], *, unique: bool = False) -> list[str]:
        """Each of `wanted` as `ids` writes it. Those that `find` does not find stay as they are."""
        wanted = list(wanted)
        positions = self.find(wanted, unique=unique).tolist()
        return [self.ids[k] if k >= 0 else it for it, k in zip(wanted, positions, strict=True)]

    def rename_rows(self, data: TermMatrixT) -> TermMatrixT:
        """`data` with its proteins named as in `ids`, so that `align` finds them."""
        return replace(data, proteins=tuple(self.rename(data.proteins, unique=True)))

    def rename_batches(self, batches: Iterable[TermMatrixT]) -> Iterator[TermMatrixT]:
        """`rename_rows` for a stream, in which no two ids may come to name one protein."""
        given_as: dict[int, str] = {}
        for batch in batches:
            names, found = list(batch.proteins), self.find(batch.proteins, unique=True)
            rows = np.flatnonzero(found >= 0)
            for row, position in zip(rows.tolist(), found[rows].tolist(), strict=True):
                own, name = names[row], self.ids[position]
                if (first := given_as.setdefault(position, own)) == own:
                    names[row] = name
                elif first != name:  # an earlier batch cannot be taken back
                    raise InputError(f"Both {first} and {own} match {name}. Keep one of the two.")
            yield replace(batch, proteins=tuple(names))

    def is_ambiguous(self, identifier: str) -> bool:
        """Whether one of `ids` could be either of two others, which are different proteins."""
        return self._find_inexact(identifier, transcripts=False) < 0

    def _find_inexact(self, identifier: str, transcripts: bool) -> int:
        prefix, core, version = _parts(identifier)
        if core not in self._by_core:
            return -1
        fitting = [
            candidate
            for candidate, its_prefix, its_version in self._by_core[core]
            if _agree(prefix, its_prefix) and _agree(version, its_version)
        ]
        if not fitting or _conflict(fitting, transcripts):
            return -1
        return self._positions[_shortest(fitting)]

    @cached_property
    def _by_core(self) -> dict[str, list[tuple[str, str, str]]]:
        """The ids, with their prefixes and versions, by what remains without those."""
        groups: dict[str, list[tuple[str, str, str]]] = {}
        for identifier in self._positions:
            prefix, core, version = _parts(identifier)
            groups.setdefault(core, []).append((identifier, prefix, version))
        return groups

    @cached_property
    def _keywords(self) -> set[bytes]:
        """A word of each core. Most ids have none of them, and need not be taken apart."""
        return {max(_words(core), key=_specificity, default=b"") for core in self._by_core}


def unite_ids(inputs: Sequence[Sequence[str]]) -> tuple[tuple[str, ...], list[list[str]]]:
    """The proteins of all `inputs`, each by its first id, and each input's ids written that way."""
    everyone = ProteinIndex(dict.fromkeys(chain.from_iterable(inputs)))
    united: dict[str, None] = {}
    renamed = []
    for ids in inputs:
        names = ProteinIndex(united).rename(ids, unique=True) if united else list(ids)
        for k, (own, name) in enumerate(zip(ids, names, strict=True)):
            if own != name and (everyone.is_ambiguous(own) or everyone.is_ambiguous(name)):
                names[k] = own
        united |= dict.fromkeys(names)
        renamed.append(names)
    return tuple(united), renamed


def report_unmatched(
    ids: Collection[str], what: str, *, count: int | None = None, level: int = logging.WARNING
) -> None:
    """Log the proteins that found no match, if any. Given their `count`, a few `ids` will do."""
    if count := len(ids) if count is None else count:
        logger.log(level, "%s %s: %s", counted(count, "protein"), what, examples(ids))


def no_shared_protein(
    ids: Collection[str], others: Collection[str], names: tuple[str, str] = ("scores", "truth")
) -> InputError:
    """The error for two inputs, called by `names`, whose protein ids have nothing in common."""
    return InputError(
        f"The {names[0]} ({examples(ids) or 'none'}) and the {names[1]} "
        f"({examples(others) or 'none'}) share no protein. Use the same ids in both."
    )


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
    text = accession(identifier.strip())
    if text.isalnum():
        is_systematic = not text.isupper() and _SYSTEMATIC.search(text)
        return "", text.upper() if is_systematic else text, ""
    if match := _ACCESSION.fullmatch(text.upper()):
        prefix, core, version, remark, variant = match.groups("")
        has_database = match.start(2) > len(prefix)
        if has_database or core in text:  # the gene symbol P2ry12 is not the accession P2RY12
            return prefix, core + variant, version + remark
    match = _OTHER.fullmatch(text)
    assert match
    prefix, core, version = match.groups()
    return prefix.upper(), core.upper() if _SYSTEMATIC.search(core) else core, version


def _words(identifier: str) -> list[bytes]:
    """The runs of letters and digits, in capitals."""
    return identifier.encode(errors="replace").translate(_TO_WORDS).split()


def _specificity(word: bytes) -> tuple[bool, int]:
    return not word.isalpha(), len(word)


def _agree(one: str, other: str) -> bool:
    return one == other or not one or not other


def _conflict(ids: Collection[str], transcripts: bool) -> bool:
    """Whether `ids` of one core have two prefixes or, unless `transcripts`, two versions."""
    if len(ids) == 1:
        return False
    prefixes, _, versions = zip(*map(_parts, ids), strict=True)
    return len({*prefixes} - {""}) > 1 or (not transcripts and len({*versions} - {""}) > 1)


def _shortest(ids: Iterable[str]) -> str:
    return min(ids, key=lambda identifier: (len(identifier), identifier))

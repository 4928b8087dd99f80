"""Protein sequences in FASTA."""

import codecs
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sized
from string import ascii_lowercase, ascii_uppercase, digits, whitespace
from typing import IO

from hierfast.core.files import FilePath, decode, is_path, label, open_input
from hierfast.core.protein_ids import accession
from hierfast.errors import InputError, counted, examples

logger = logging.getLogger(__name__)

MAX_RECORD_BYTES = 1 << 26
_BLOCK_BYTES = 1 << 24
_LEAST_NUCLEOTIDES = 50  # a shorter run of A, C, G and T could be a peptide

_COMMENT = re.compile(rb"^[;#].*", re.MULTILINE)
_TO_RESIDUES = bytes.maketrans(ascii_lowercase.encode(), ascii_uppercase.encode())
_LAYOUT = f"{whitespace}{digits}-.".encode()


Sequences = FilePath | Iterable[FilePath] | Mapping[str, object]
"""A FASTA file, several, or each protein's sequence."""

_Record = tuple[int, str, bytes]  # the number of its first line or 0, its id, and the rest


def read_fasta(path: Sequences) -> dict[str, str]:
    """Read protein sequences, in upper case and without gaps or a final stop.

    Parameters
    ----------
    path : path, list of paths, or mapping of str to str
        FASTA files, or a mapping from id to sequence, which is checked in the same way.

    Returns
    -------
    dict of str to str
        Each sequence by the first word of its header, or by the accession in ``sp|ACC|NAME``.
    """
    return {
        protein: residues for batch in fasta_batches(path) for protein, residues in batch.items()
    }


def fasta_batches(given: Sequences) -> Iterator[dict[str, str]]:
    """Like `read_fasta`, some tens of thousands of proteins at a time."""
    seen: dict[str, int] = {}
    if isinstance(given, Mapping):
        records = [(0, str(protein), _text(protein, it)) for protein, it in given.items()]
        yield from _batches([records], "The mapping", seen) if records else ()
        return
    for path in given if isinstance(given, Iterable) and not is_path(given) else [given]:
        if not is_path(path):
            raise InputError(
                f"Cannot read sequences from a {type(path).__name__}. Give FASTA files, or a "
                "mapping from id to sequence."
            )
        with open_input(path) as stream:
            yield from _batches(_blocks(stream, label(path)), label(path), seen)


def _text(protein: str, sequence: object) -> bytes:
    # As text, None and NaN would pass for peptides.
    if not isinstance(sequence, Sized):
        raise InputError(f"The sequence of {protein} is a {type(sequence).__name__}. Give text.")
    return sequence if isinstance(sequence, bytes) else str(sequence).encode()


def _batches(
    blocks: Iterable[list[_Record]], name: str, seen: dict[str, int]
) -> Iterator[dict[str, str]]:
    """The proteins that are not among those `seen`, which holds a hash of each sequence."""
    n_before, repeated = len(seen), []
    for records in blocks:
        batch = {}
        for line, identifier, body in records:
            protein = accession(identifier)
            residues = _residues(body, protein, name, line)
            if protein not in seen:
                batch[protein], seen[protein] = residues, hash(residues)
            elif seen[protein] == hash(residues):
                repeated.append(protein)
            else:
                where = f"{name}, line {line}" if line else name
                raise InputError(
                    f"{where}: {protein} has a second, different sequence. The id is the first "
                    "word of the header: give each sequence its own."
                )
        _refuse_nucleotides(batch.values(), name)
        if batch:
            yield batch
    if repeated:
        skipped = counted(len(repeated), "repeated record")
        logger.warning("%s: skipped %s (%s)", name, skipped, examples(repeated))
    elif len(seen) == n_before:
        raise InputError(f"{name} holds no sequences. Check that it is complete.")


def write_fasta(stream: IO[bytes], records: Iterable[tuple[object, str]]) -> None:
    """Write each id and its sequence."""
    stream.writelines(f">{protein}\n{residues}\n".encode() for protein, residues in records)


def _blocks(stream: IO[bytes], name: str) -> Iterator[list[_Record]]:
    line, rest, is_last = 0, b"\n", False
    while not is_last:
        data = stream.read(_BLOCK_BYTES)
        # The last record stays with its block, since each batch costs a search.
        is_last = len(data) < _BLOCK_BYTES
        records = (rest + data).replace(codecs.BOM_UTF8, b"").split(b"\n>")
        rest = b"" if is_last else records.pop()
        if max(map(len, [rest, *records])) > MAX_RECORD_BYTES:
            raise InputError(f"{name} has a record of over 64 MiB, the limit. Is it proteins?")
        numbered = []
        for record in records:
            if line:
                numbered.append(_record(record, name, line))
            elif _COMMENT.sub(b"", record).strip():
                decode(record, name, 0)
                raise InputError(f"{name} is not FASTA: it does not start with a '>' header line.")
            line += record.count(b"\n") + 1
        yield numbered


def _record(text: bytes, name: str, line: int) -> _Record:
    header, _, body = text.partition(b"\n")
    if b"\r" in header.rstrip():
        raise InputError(f"{name} has old Mac line ends. Save it with LF or CRLF.")
    if not (words := header.split(maxsplit=1)):
        raise InputError(f"{name}, line {line}: the header has no id. Put one after the '>'.")
    return line, decode(words[0], name, line), body


def _residues(body: bytes, protein: str, name: str, line: int) -> str:
    if b";" in body or b"#" in body:
        body = _COMMENT.sub(b"", body)
    residues = body.translate(_TO_RESIDUES, _LAYOUT).rstrip(b"*").replace(b"*", b"X")
    if residues and not residues.isalpha():
        stray = re.sub(rb"[A-Z]", b"", residues)[:1]
        below = 1 + body.count(b"\n", 0, body.index(stray))
        where = f"{name}, line {line + below}" if line else name
        remedy = "Start each header on a line of its own." if stray == b">" else "Remove it."
        raise InputError(
            f"{where}: the sequence of {protein} holds {str(stray)[1:]}, which is no "
            f"amino acid. {remedy}"
        )
    return residues.decode()


def _refuse_nucleotides(sequences: Iterable[str], name: str) -> None:
    letters = "".join(sequences).encode()
    others = letters.translate(None, b"ACGTUN")
    if len(letters) >= _LEAST_NUCLEOTIDES and len(others) < len(letters) / 20 and b"G" in letters:
        raise InputError(f"{name} holds nucleotides. Translate them into proteins first.")

"""Learning from sequences: DIAMOND's search, transfer from homologs, and k-mer counts."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from hierfast.core.checks import require_choice, require_count, require_fraction
from hierfast.core.containers import Annotations, Scores
from hierfast.core.parallel import count_threads, result_of
from hierfast.core.protein_ids import ProteinIndex
from hierfast.core.ranking import (
    filter_pairs,
    fractions_of_max,
    row_fractions,
    row_indices,
    top_k_per_row,
)
from hierfast.errors import InputError, examples
from hierfast.io.fasta import write_fasta
from hierfast.io.hits import Hits, read_hits
from hierfast.learn.base import propagated_labels
from hierfast.learn.similarity import annotated_neighbours, weighted_vote
from hierfast.ontology import Ontology

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
MAX_K = 6

_MIN_BITS = 50
_CODES = np.full(256, len(AMINO_ACIDS), np.uint8)
for _letters in (AMINO_ACIDS, AMINO_ACIDS.lower()):
    _CODES[list(_letters.encode())] = range(len(AMINO_ACIDS))


def find_diamond() -> str:
    """Return the path of the DIAMOND program, or say how to install it."""
    if not (program := shutil.which("diamond")):
        raise InputError(
            "Searching sequences needs DIAMOND, which is not on the PATH. Install it with "
            "`apt install diamond-aligner` or `conda install -c bioconda diamond`, or give the "
            "results of your own search with --hits."
        )
    return str(Path(program).absolute())  # it is run in another folder


def search(
    queries: Mapping[str, str],
    reference: Mapping[str, str],
    max_hits: int = 25,
    n_jobs: int | None = None,
    *,
    sensitive: bool = True,
) -> Hits:
    """Search sequences against a reference with ``diamond blastp``.

    Parameters
    ----------
    queries, reference : dict from id to str
        The amino acid sequences.
    max_hits : int
        The most hits of a query.
    n_jobs : int, optional
        The number of threads, by default all cores.
    sensitive : bool
        Search with ``--more-sensitive``. Without it, the search is several times quicker, and
        misses many hits below 50% identity.

    Returns
    -------
    Hits
        With a row for each of `queries` and a column for each of `reference`, in their order.
    """
    command = [find_diamond(), "blastp", "--max-target-seqs", str(max_hits)]
    command += ["--more-sensitive"] if sensitive else []
    # It warns of short peptides that look like DNA, and stops.
    command += ["--threads", str(count_threads(n_jobs)), "--ignore-warnings", "--quiet"]
    inputs = {"query": queries, "db": reference}
    with TemporaryDirectory(prefix="hierfast-") as folder:
        for option, sequences in inputs.items():
            command += [f"--{option}", name := f"{option}.fasta"]
            # Numbers stand for the ids, which versions of DIAMOND shorten in different ways.
            with Path(folder, name).open("wb") as stream:
                write_fasta(stream, filter(lambda pair: pair[1], enumerate(sequences.values())))
        (table := Path(folder, "hits.tsv")).touch()
        if any(queries.values()) and any(reference.values()):
            _run([*command, "--out", table.name], folder)
        hits = read_hits(table).align(*(map(str, range(len(side))) for side in inputs.values()))
    identity = hits.values if hits.identity is None else hits.identity
    return replace(hits, proteins=tuple(queries), terms=tuple(reference), identity=identity)


def _run(command: list[str], folder: str) -> None:
    """Run DIAMOND in `folder`, and kill it on Ctrl-C.

    `subprocess.run` leaves the process running if Ctrl-C comes while it is being started.
    Only the main thread gets Ctrl-C, so another thread owns the process.
    """
    is_abandoned = Event()

    def watch() -> None:
        with Popen(command, cwd=folder, stdout=DEVNULL, stderr=PIPE) as process:
            while not is_abandoned.is_set():
                with suppress(TimeoutExpired):
                    cause = process.communicate(timeout=0.1)[1].decode(errors="replace").strip()
                    if process.returncode:
                        cause = cause[-500:] or "it may have run out of memory."
                        raise InputError(f"DIAMOND failed: {cause}")
                    return
            process.kill()

    with ThreadPoolExecutor(1) as thread:
        try:
            result_of(thread.submit(watch))
        finally:
            is_abandoned.set()


def transfer(
    hits: Hits,
    annotations: Annotations,
    ontology: Ontology,
    method: Literal["bit-score", "best-hit"] = "bit-score",
    *,
    max_hits: int = 25,
    self_hits: bool = False,
) -> Scores:
    """Transfer the terms of each query's homologs to it.

    In each aspect, only the hits that are annotated in that aspect count.

    Parameters
    ----------
    hits : Hits
        From `hierfast.read_hits` or `search`.
    annotations : Annotations
        The terms of the hits' subjects. They need not be propagated.
    ontology : Ontology
        The hierarchy of the terms.
    method : {"bit-score", "best-hit"}
        With "bit-score", a term scores the fraction of the summed bit scores that comes from
        hits with that term. With "best-hit", the terms of the strongest hit score its identity,
        or 1 if identities are not known.
    max_hits : int
        The most hits that count, in each aspect.
    self_hits : bool
        Whether a protein may hit itself, and so be given its own terms.

    Returns
    -------
    Scores
        Consistent sparse scores, with a row for each query.
    """
    require_choice("method", method, "bit-score", "best-hit")
    require_count("max_hits", max_hits)
    require_subjects(hits, annotations.proteins)
    labels = propagated_labels(annotations, ontology)
    hits = hits.matched(hits.proteins, annotations.proteins)
    bits = hits.values
    if not self_hits:
        selves = ProteinIndex(hits.subjects).find(hits.proteins)
        bits = filter_pairs(bits, selves[row_indices(bits)] != bits.indices)
    is_best_hit = method == "best-hit"
    scores: Any = csr_array((len(hits.proteins), len(ontology)))
    for own in by_aspect(labels, ontology).values():
        best = top_k_per_row(annotated_neighbours(bits, own), 1 if is_best_hit else max_hits)
        if is_best_hit and hits.identity is not None:
            scores = scores + (row_fractions(best) * hits.identity) @ own
        else:
            scores = scores + weighted_vote(best, own)
    return Scores(scores.minimum(1).astype(np.float32), hits.proteins, ontology.terms)


def require_subjects(hits: Hits, annotated: Sequence[str]) -> None:
    """Refuse `hits` if none of their subjects is among the `annotated` proteins."""
    if hits.subjects and (ProteinIndex(annotated).find(hits.subjects) < 0).all():
        raise InputError(
            f"No subject of the hits ({examples(hits.subjects)}) is among the annotated proteins "
            f"({examples(annotated)}). Search against those, with the same ids."
        )


def clusters(hits: Hits, identity: float = 0.5) -> NDArray[np.int32]:
    """Cluster proteins by single linkage over their close hits.

    Parameters
    ----------
    hits : Hits
        With the same proteins as queries and as subjects.
    identity : float from 0 to 1
        The lowest identity that links two proteins. If `hits` has no identities, a hit's bit
        score over the query's highest is used in its place.

    Returns
    -------
    ndarray of shape (n_proteins,)
        The number of each protein's cluster, which can serve as ``groups``.
    """
    require_fraction("identity", identity)
    bits = hits.values
    relative_bits = fractions_of_max(bits).data
    is_similar = (relative_bits if hits.identity is None else hits.identity.data) >= identity
    # A high identity over a short stretch can be chance, unless the protein is short too.
    is_significant = (bits.data >= _MIN_BITS) | (relative_bits >= 0.3)
    links = filter_pairs(bits, is_similar & is_significant)
    return np.asarray(connected_components(links, directed=False)[1])


def by_aspect(labels: Any, ontology: Ontology) -> dict[str, Any]:
    """Split CSR `labels` into a matrix of the same shape for each aspect that they use."""
    names, codes = ontology.aspect_codes
    used = codes[labels.indices]
    return {names[code] or "all": filter_pairs(labels, used == code) for code in np.unique(used)}


def kmer_counts(sequences: Iterable[str], k: int = 3) -> csr_array:
    """Count how often each run of `k` amino acids occurs in each sequence.

    Parameters
    ----------
    sequences : iterable of str
        Runs with a letter other than the 20 standard amino acids are not counted.
    k : int
        The length of a run, from 1 to 6.

    Returns
    -------
    csr_array of shape (n_sequences, 20 ** k)
        The counts in float32, with the columns in alphabetical order.

    Examples
    --------
    >>> kmer_counts(["AACA", "XAA"], k=2).toarray()[:, :2]
    array([[1., 1.],
           [1., 0.]], dtype=float32)
    """
    if not isinstance(k, Integral) or not 1 <= k <= MAX_K:
        raise InputError(f"k is {k!r}. Give a length from 1 to {MAX_K}.")
    texts = [f"{sequence} ".encode() for sequence in sequences]  # no run spans the blank
    codes = _CODES[np.frombuffer(b"".join(texts) + b" " * k, np.uint8)]
    n_starts = len(codes) - k
    columns, is_valid = np.zeros(n_starts, np.int32), np.ones(n_starts, bool)
    for offset in range(k):
        letters = codes[offset : offset + n_starts]
        columns = columns * len(AMINO_ACIDS) + letters
        is_valid &= letters < len(AMINO_ACIDS)
    starts = np.flatnonzero(is_valid)
    indptr = np.searchsorted(starts, np.cumsum([0, *map(len, texts)]))
    shape = len(texts), len(AMINO_ACIDS) ** k
    counts = csr_array((np.ones(len(starts), np.float32), columns[starts], indptr), shape)
    counts.sum_duplicates()
    return counts

"""Runs DIAMOND to find each query's homologs among reference sequences."""

import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from tempfile import TemporaryDirectory
from threading import Event

from hierfast._kernels.threads import count_threads, result_of
from hierfast.errors import InputError
from hierfast.io.fasta import write_fasta
from hierfast.io.hits import Hits, read_hits


def find_diamond() -> str:
    """The path of the program."""
    if not (program := shutil.which("diamond")):
        raise InputError(
            "Searching sequences needs DIAMOND, which is not on the PATH. Install it with "
            "`apt install diamond-aligner` or `conda install -c bioconda diamond`, or give the "
            "results of your own search with --hits."
        )
    return program


def search(
    queries: Mapping[str, str],
    reference: Mapping[str, str],
    max_hits: int = 25,
    n_jobs: int | None = None,
    *,
    sensitive: bool = True,
) -> Hits:
    """Each query's best `max_hits` in `reference`, by ``diamond blastp --more-sensitive``.

    The rows and columns of the result are `queries` and `reference`, in their order. If not
    `sensitive`, it is some times quicker, and misses many hits below 50% identity.
    """
    command = [find_diamond(), "blastp", "--max-target-seqs", str(max_hits)]
    command += ["--more-sensitive"] if sensitive else []
    # It warns of short peptides that look like DNA, and stops.
    command += ["--threads", str(count_threads(n_jobs)), "--ignore-warnings", "--quiet"]
    sides = {"query": queries, "db": reference}
    with TemporaryDirectory(prefix="hierfast-") as folder:
        for option, sequences in sides.items():
            command += [f"--{option}", name := f"{option}.fasta"]
            # Numbers stand for the ids, which versions of DIAMOND shorten in different ways.
            with Path(folder, name).open("wb") as stream:
                write_fasta(stream, filter(lambda pair: pair[1], enumerate(sequences.values())))
        (table := Path(folder, "hits.tsv")).touch()
        if any(queries.values()) and any(reference.values()):
            _run([*command, "--out", table.name], folder)
        hits = read_hits(table).align(*(map(str, range(len(side))) for side in sides.values()))
    identity = hits.values if hits.identity is None else hits.identity
    return replace(hits, proteins=tuple(queries), terms=tuple(reference), identity=identity)


def _run(command: list[str], folder: str) -> None:
    """Another thread owns the process, since Ctrl-C inside `Popen` would leave it running."""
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

"""Writes batches as long or wide tables, in text or Parquet."""

import gzip
import logging
from abc import ABC, abstractmethod
from dataclasses import replace
from io import BytesIO
from typing import IO

import polars as pl

from hierfast._kernels.threads import count_threads, spread
from hierfast.io.files import is_zipped, separator_for, suffix
from hierfast.io.sinks.cafa import for_submission
from hierfast.io.sinks.frames import LongFrames, wide_frame
from hierfast.io.workspace import Workspace
from hierfast.labelled import Scores
from hierfast.ontology import Ontology
from hierfast.ranking import at_least, ranked

logger = logging.getLogger(__name__)

MANY_ROWS = 100_000_000
_GZIP_BYTES = 1 << 22


class _Table(ABC):
    """Text, where each batch is zipped by itself; or Parquet, put together at the end."""

    _has_header = True
    _has_exponents: bool | None = None
    """None lets each score be the shortest decimal that reads back the same."""

    def __init__(self, workspace: Workspace, n_jobs: int | None) -> None:
        self._workspace, self._n_jobs = workspace, n_jobs
        self._stream = workspace.open("output", workspace.path)
        self._is_text = suffix(workspace.path) != ".parquet"
        self._separator = separator_for(workspace.path)
        workspace.state.setdefault("parts", 0)

    @abstractmethod
    def _frame(self, batch: Scores) -> pl.DataFrame: ...

    def write(self, batch: Scores) -> None:
        workspace, state, frame = self._workspace, self._workspace.state, self._frame(batch)
        if not self._is_text:
            state["group"] = max(state.get("group", 1), len(frame))
            frame.write_ipc(workspace.folder / f"{state['parts']}.arrow", compression="lz4")
        elif is_zipped(workspace.path):
            self._write_text(frame, text := BytesIO())
            self._stream.writelines(_zipped(text.getbuffer(), self._n_jobs))
        else:
            self._write_text(frame, self._stream)
        state["parts"] += 1

    def close(self) -> None:
        if not self._is_text:
            folder, state = self._workspace.folder, self._workspace.state
            parts = [folder / f"{number}.arrow" for number in range(state["parts"])]
            try:
                pl.scan_ipc(parts, glob=False).sink_parquet(
                    self._stream, row_group_size=state["group"]
                )
            except pl.exceptions.ComputeError as error:  # how Polars reports a failed write
                raise OSError(
                    f"Cannot write {self._workspace.path} ({error}). The disk may be full"
                ) from None

    def _write_text(self, frame: pl.DataFrame, stream: IO[bytes]) -> None:
        frame.write_csv(
            stream,
            separator=self._separator,
            include_header=self._has_header and not self._workspace.state["parts"],
            float_scientific=self._has_exponents,
        )


def _zipped(text: memoryview, n_jobs: int | None) -> list[bytes]:
    """Gzip members, which may follow one another in a file."""

    def compress(start: int, stop: int) -> bytes:
        return gzip.compress(text[start:stop], 2, mtime=0)

    return spread(lambda: compress, len(text) or 1, _GZIP_BYTES, count_threads(n_jobs))


class WideSink(_Table):
    def _frame(self, batch: Scores) -> pl.DataFrame:
        return wide_frame(batch, self._is_text)


class LongSink(_Table):
    """Rows of "scores", best first; of a "cafa" submission; or of bare "pairs"."""

    def __init__(
        self,
        workspace: Workspace,
        ontology: Ontology | None,
        content: str,
        names: bool,
        n_proteins: int | None,
        n_jobs: int | None,
    ) -> None:
        super().__init__(workspace, n_jobs)
        self._ontology, self._content = ontology, content
        self._has_header, self._has_exponents = names, False if content == "cafa" else None
        self._frames = LongFrames(ontology, names, for_text=self._is_text)
        self._expected_proteins = n_proteins
        self._n_rows = self._n_proteins = 0
        self._warned = content != "scores"

    def _frame(self, batch: Scores) -> pl.DataFrame:
        pairs = at_least(batch)
        self._warn_of_size(pairs)
        if self._content == "pairs":
            in_order = replace(pairs, values=pairs.values.sorted_indices())
            return self._frames.of(in_order).drop("score")
        if self._content == "cafa" and self._ontology is not None:
            return self._frames.of(for_submission(pairs, self._ontology, self._n_jobs))
        return self._frames.of(ranked(pairs, self._ontology, self._n_jobs))

    def _warn_of_size(self, pairs: Scores) -> None:
        self._n_rows += pairs.values.nnz
        self._n_proteins += len(pairs.proteins)
        expected = (
            self._n_rows * (self._expected_proteins or self._n_proteins) // (self._n_proteins or 1)
        )
        if expected > MANY_ROWS and not self._warned:
            self._warned = True
            logger.warning(
                "Writing about %s rows. --min-score would leave out the lowest.", f"{expected:,}"
            )

"""Reconciles from file to file, in flat memory, so that a killed run can be resumed."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

import hierfast as hf
from hierfast.core.cluster import map_in_order
from hierfast.core.containers import Annotations, Scores
from hierfast.core.files import FilePath, Workspace, is_path, is_pipe, suffix
from hierfast.core.sweep import result_dtype
from hierfast.errors import InputError
from hierfast.io.ids import id_file
from hierfast.io.scores import MATRIX_FORMATS, Layout, Source, open_scores, open_sink
from hierfast.methods import Method, get_method
from hierfast.ontology import Ontology
from hierfast.ontology.plan import plan_for
from hierfast.transforms.violations import Tally, reconcile_counting

if TYPE_CHECKING:
    from hierfast.transforms.select import Bans

logger = logging.getLogger(__name__)

Progress = Callable[[int, int | None], object]


def fingerprint(*values: Any) -> str:
    """A digest of settings. A `Path` stands for its files' sizes and times of change."""
    digest = hashlib.sha256()
    for piece in _pieces(values):
        digest.update(repr(piece).encode() if not isinstance(piece, bytes) else piece)
    return digest.hexdigest()


def _pieces(value: Any) -> Iterator[object]:
    yield type(value).__name__
    if isinstance(value, PathLike):
        for file in [Path(value), *sorted(Path(value).rglob("*"))]:
            status = file.stat() if file.is_file() else None
            yield status and (file.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield value.dtype.str, value.shape
        yield value.tobytes()
    elif isinstance(value, list | tuple) and set(map(type, value)) <= {str}:
        yield "\n".join(value)
    elif (parts := _parts(value)) is not None:
        for part in parts:
            yield from _pieces(part)
    else:
        # A user's function may read variables that have changed, so it never matches.
        yield os.urandom(16) if callable(value) else value


def _parts(value: Any) -> Any:
    if isinstance(value, Ontology):
        keys = value.known_ids
        return value.terms, value.names, value.aspects, value.parent_csr, keys, value.locate(keys)
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    if hasattr(value, "indptr"):
        return value.indptr, value.indices, value.data
    if isinstance(value, Mapping) or hasattr(value, "items"):
        return [tuple(map(str, value.keys())), tuple(it for _, it in value.items())]
    if hasattr(value, "tolist") and np.ndim(value):
        return value.tolist()
    return value if isinstance(value, list | tuple) else None


@dataclass(frozen=True)
class Pipeline:
    """Forbid, reconcile, map to a slim, select. The fields are those functions' arguments."""

    ontology: Ontology
    method: Method
    absent: Literal["unscored", "zero"] = "unscored"
    forbidden: Annotations | None = None
    forbidden_terms: Sequence[str] = ()
    slim: Sequence[str] | None = None
    min_score: float = 0
    most_specific: bool = False
    top: int | None = None
    per_aspect: bool = False
    cafa: bool = False
    """Whether to close the result upwards, as a submission must be."""
    n_jobs: int | None = None

    @property
    def selects(self) -> bool:
        return bool(self.min_score or self.most_specific or self.top)

    @cached_property
    def bans(self) -> "Bans | None":
        if self.forbidden is None and not self.forbidden_terms:
            return None
        from hierfast.transforms.select import Bans

        return Bans(self.ontology, self.forbidden_terms, self.forbidden)

    def apply(self, batch: Scores) -> tuple[Scores, Tally]:
        ontology, n_jobs = self.ontology, self.n_jobs
        batch, tally = reconcile_counting(
            self._allowed(batch), ontology, self.method, absent=self.absent, n_jobs=n_jobs
        )
        if self.bans:
            tally = replace(tally, n_restricted=self.bans.count_matches(batch.proteins))
        if self.method.learns:  # to it, a score of 0 is only evidence
            batch = self._allowed(batch)
        if self.slim is not None:
            batch = hf.to_slim(batch, ontology, self.slim, n_jobs=n_jobs)
        if self.selects:
            batch = hf.select(
                batch,
                ontology,
                min_score=self.min_score,
                most_specific=self.most_specific,
                top=self.top,
                per_aspect=self.per_aspect,
                n_jobs=n_jobs,
            )
        if self.cafa:
            from hierfast.core.propagation import propagate_to_ontology

            batch = propagate_to_ontology(batch, ontology, n_jobs)
        return batch, tally

    def _allowed(self, batch: Scores) -> Scores:
        return replace(batch, values=self.bans.apply(batch)) if self.bans else batch


def reconcile_file(
    scores: FilePath | Sequence[FilePath],
    output: FilePath,
    ontology: Ontology,
    method: str | Method = "isotonic",
    *,
    resume: bool = False,
    client: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> Tally:
    """Reconcile a file of any size into another, a batch of proteins at a time.

    The output appears whole or not at all. If the same call was cut short before, it
    goes on from where that stopped; if anything has changed since, it starts over.

    Parameters
    ----------
    scores : path, or a list of them to `average` first
    output : path
    ontology : Ontology
    method : str or Method
    resume : bool
        Raise an error rather than start over.
    client : distributed.Client, optional
        A cluster to compute on. From Zarr to Zarr its workers also read and write.
    progress : callable, optional
        Gets the number of proteins done, and their total if that is known.
    **options
        The method's parameters; ``absent`` and ``n_jobs`` as in `reconcile`; ``terms``
        and ``proteins`` as in `read_scores`; ``layout`` and ``names`` as in
        `write_scores`; the options of `select`; ``normalise`` ("max" or "quantile");
        ``forbidden`` (`Annotations`) and ``forbidden_terms``; ``slim`` (term ids); ``cafa``.
    """
    return Transfer.of(scores, output, ontology, method, **options).run(resume, client, progress)


@dataclass(frozen=True)
class Transfer:
    """One run from files to a file."""

    paths: Sequence[FilePath]
    output: FilePath
    pipeline: Pipeline = field(repr=False)
    terms: Any = None
    proteins: Any = None
    normalise: Literal["max", "quantile"] | None = None
    layout: Layout | None = None
    names: bool = False
    is_part: bool = False
    """Whether it is one of many, so that the bans may be for the others' proteins."""

    @classmethod
    def of(
        cls, scores: Any, output: FilePath, ontology: Ontology, method: str | Method, **options: Any
    ) -> "Transfer":
        own, stages = (
            {it.name: options.pop(it.name) for it in fields(kind) if it.name in options}
            for kind in (cls, Pipeline)
        )
        paths = [scores] if is_path(scores) else list(scores)
        return cls(
            paths, output, Pipeline(ontology, get_method(method, **options), **stages), **own
        )

    @cached_property
    def fingerprints(self) -> dict[str, str] | None:
        """What must be the same for one run to finish another; None if there is a pipe."""
        ids = [it for it in (self.terms, self.proteins) if is_path(it)]
        if any(map(is_pipe, [*self.paths, *ids, self.output])):
            return None
        beside = [id_file(path, axis) for path in self.paths for axis in ("terms", "proteins")]
        stages = vars(self.pipeline) | dict.fromkeys(["ontology", "method", "n_jobs", "bans"])
        return {
            "input": fingerprint(
                *map(Path, [*self.paths, *ids, *beside]), self.terms, self.proteins
            ),
            "ontology": fingerprint(self.pipeline.ontology),
            "method": fingerprint(self.pipeline.method),
            "options": fingerprint(sorted(stages.items()), self.normalise, self.layout, self.names),
            "version of hierfast": hf.__version__,
        }

    def run(
        self, resume: bool = False, client: Any = None, progress: Progress | None = None
    ) -> Tally:
        pipeline, fingerprints = self.pipeline, self.fingerprints
        if resume and fingerprints is None:
            raise InputError("A run on a pipe cannot be resumed. Use files, or leave out --resume.")
        with (
            Workspace(self.output, fingerprints, insist=resume) as workspace,
            self._open() as source,
        ):
            state = workspace.state
            tally = Tally(**state.get("tally", {}))
            if n_done := state.setdefault("batches", 0):
                logger.warning(
                    "Resuming %s after %s proteins.", self.output, f"{tally.n_proteins:,}"
                )
            sink: Any = self._sink(workspace, source)
            tasks = self._tasks(source, n_done, sink, on_cluster=client is not None)
            for result, counted in map_in_order(_process, pipeline, tasks, client):
                # Recorded before a batch and not after, so a resumed run has one to write.
                if state["batches"]:
                    workspace.checkpoint()
                if result is None:
                    sink.advance(counted.n_proteins)
                else:
                    sink.write(result)
                tally += counted
                state.update(batches=state["batches"] + 1, tally=asdict(tally))
                if progress:
                    progress(tally.n_proteins, source.n_proteins)
            if pipeline.bans and not self.is_part:
                pipeline.bans.require_matches(tally.n_restricted)
            sink.close()
        return tally

    @contextmanager
    def _open(self) -> Iterator[Source]:
        """One file is streamed; normalising and averaging need all the scores at once."""
        ontology, ids = self.pipeline.ontology, {"terms": self.terms, "proteins": self.proteins}
        if len(self.paths) == 1 and not self.normalise:
            with open_scores(self.paths[0], ontology, **ids) as source:
                yield source
            return
        parts = [hf.read_scores(path, ontology, **ids) for path in self.paths]
        if self.normalise:
            parts = [hf.normalise(part, ontology, self.normalise) for part in parts]
        yield Source.of(parts[0] if len(parts) == 1 else hf.average(parts, ontology))

    def _sink(self, workspace: Workspace, source: Source) -> object:
        pipeline, layout = self.pipeline, self.layout
        if pipeline.selects and suffix(self.output) not in MATRIX_FORMATS:
            layout = layout or "long"
        content: Any = "cafa" if pipeline.cafa else "scores"
        return open_sink(
            workspace, source, pipeline.ontology, layout, content, self.names, pipeline.n_jobs
        )

    def _tasks(self, source: Source, n_done: int, sink: Any, on_cluster: bool) -> Iterable["_Task"]:
        """Each batch that is left, and where its worker may put the result by itself."""
        batches: Any = source.batches
        left = batches.parts(n_done) if hasattr(batches, "parts") else islice(batches, n_done, None)
        for batch in left:
            if on_cluster and source.layout == "wide":
                plan_for(self.pipeline.ontology, batch.terms)  # reports the columns here, once
            if isinstance(batch, Scores):
                yield _Task(batch)
            elif not on_cluster:
                yield _Task(batch.load())  # here, so that reading overlaps with computing
            elif hasattr(sink, "reserve") and self.pipeline.slim is None:
                dtype = result_dtype(batch.array.dtype)
                yield _Task(batch, sink.reserve(batch.proteins, batch.terms, dtype))
            else:
                yield _Task(batch)


@dataclass(frozen=True)
class _Task:
    batch: Any
    slot: Any = None


def _process(pipeline: Pipeline, task: _Task) -> tuple[Scores | None, Tally]:
    result, tally = pipeline.apply(
        task.batch if isinstance(task.batch, Scores) else task.batch.load()
    )
    if task.slot is None:
        return result, tally
    task.slot.fill(result.values)
    return None, tally

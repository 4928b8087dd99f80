"""Reconciles and propagates from file to file, a batch of proteins at a time.

Whatever needs SciPy or Polars is imported where it is used, so that a plain run on a ``.npy``
file starts without them.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from hierfast._version import __version__
from hierfast.core.batches import progress_bar
from hierfast.core.cluster import map_in_order
from hierfast.core.containers import Annotations, Scores
from hierfast.core.files import FilePath, Workspace, is_path, is_pipe, open_output
from hierfast.core.sweep import Absent, result_dtype
from hierfast.errors import InputError, examples
from hierfast.io.formats import Content, Layout, OutputFile, Source
from hierfast.io.ids import id_file
from hierfast.io.scores import open_scores, open_sink, read_scores
from hierfast.methods import Method, get_method
from hierfast.ontology import Ontology
from hierfast.ontology.plan import plan_for
from hierfast.stream.resume import ResumableWorkspace, fingerprint
from hierfast.transforms.violations import Tally, reconcile_counting

if TYPE_CHECKING:
    from datetime import date

    from distributed import Client

    from hierfast.io.species import Species
    from hierfast.transforms.inputs import LabelsLike
    from hierfast.transforms.propagate import Slim
    from hierfast.transforms.select import Bans

logger = logging.getLogger(__name__)

Ids = FilePath | Iterable[str] | None
Normalisation = Literal["max", "quantile"] | None

_FINISHED_SPECIES = ".hierfast-unfinished.json"


def reconcile_file(
    scores: FilePath | Sequence[FilePath],
    output: FilePath,
    ontology: Ontology,
    method: str | Method = "isotonic",
    *,
    terms: Ids = None,
    proteins: Ids = None,
    normalise: Normalisation = None,
    forbidden: LabelsLike | None = None,
    forbidden_terms: Sequence[str] = (),
    absent: Absent = "unscored",
    slim: Slim | None = None,
    min_score: float = 0,
    most_specific: bool = False,
    top: int | None = None,
    per_aspect: bool = False,
    cafa: bool = False,
    layout: Layout | None = None,
    names: bool = False,
    resume: bool = False,
    client: Client | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    **parameters: object,
) -> Tally:
    """Reconcile a file of any size into another, a batch of proteins at a time.

    The steps are applied in the order of their parameters. The output appears whole or not
    at all. If the same call was cut short before, it goes on from where that one stopped; if
    anything has changed since, it starts over.

    Parameters
    ----------
    scores : path or list of path
        Any file that `read_scores` reads. Several are combined by `average` first.
    output : path
        The file to write. Its extension chooses the format, as in `write_scores`.
    ontology : Ontology
        The hierarchy of the terms.
    method : str or Method
        The reconciler, as in `reconcile`.
    terms, proteins : path or list of str, optional
        The ids of the columns and rows of a bare matrix, as in `read_scores`.
    normalise : {"max", "quantile"}, optional
        First bring raw scores into [0, 1] with this method of `normalise`.
    forbidden : Annotations or dict, optional
        Terms that particular proteins cannot have, as in `forbid`.
    forbidden_terms : sequence of str
        Terms that no protein can have. They and their descendants get the score 0.
    absent : {"unscored", "zero"}
        What an ancestor means that a long table lacks, as in `reconcile`.
    slim : list of str, Ontology, path or str, optional
        Map the result to this slim, as `to_slim` does.
    min_score, most_specific, top, per_aspect : optional
        Keep only some terms of each protein, as `select` does.
    cafa : bool
        Write a CAFA submission, in which every term comes with its ancestors.
    layout : {"long", "wide"}, optional
        The layout of a table. By default it is the input's, or long if terms are selected.
    names : bool
        Add each term's name and aspect to a long table.
    resume : bool
        Raise an error rather than start over.
    client : distributed.Client, optional
        A cluster to compute on. From Zarr to Zarr, its workers also read and write.
    n_jobs : int, optional
        The number of threads, by default one for each core that this process may use.
    verbose : bool
        Show a progress bar.
    **parameters
        The method's own parameters, such as ``w``.

    Returns
    -------
    Tally
        The numbers of proteins and terms, and of violations before and after.
    """
    selection = _Selection(min_score, most_specific, top, per_aspect)
    method, slim = get_method(method, **parameters), _slim_ids(slim, ontology)
    steps = _Steps(
        ontology, method, forbidden, forbidden_terms, absent, slim, selection, cafa, n_jobs
    )
    paths = [scores] if is_path(scores) else list(scores)  # type: ignore[arg-type]
    run = _Run(paths, output, steps, terms, proteins, normalise, layout, names)
    return run.execute(resume, client, verbose)


def reconcile_species(
    listing: FilePath,
    folder: FilePath,
    ontology: Ontology,
    method: str | Method = "isotonic",
    *,
    constraints: FilePath | Mapping[str, Iterable[str]] | Mapping[int, Iterable[str]] | None = None,
    terms: Ids = None,
    proteins: Ids = None,
    normalise: Normalisation = None,
    forbidden: LabelsLike | None = None,
    forbidden_terms: Sequence[str] = (),
    absent: Absent = "unscored",
    slim: Slim | None = None,
    min_score: float = 0,
    most_specific: bool = False,
    top: int | None = None,
    per_aspect: bool = False,
    cafa: bool = False,
    layout: Layout | None = None,
    names: bool = False,
    resume: bool = False,
    client: Client | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    **parameters: object,
) -> dict[str, Tally]:
    """Run `reconcile_file` on each species' file, into a file of that name in `folder`.

    After a run that was cut short, the species that it had finished are skipped.

    Parameters
    ----------
    listing : path
        A folder with a file for each species, or a manifest with rows of ``file taxon``.
    folder : path
        The folder to write to, which is made if need be.
    ontology : Ontology
        The hierarchy of the terms.
    method : str or Method
        The reconciler, as in `reconcile`.
    constraints : path or mapping, optional
        The terms that each taxon cannot have; in a file, rows of ``taxon term``. Without a
        manifest, a file's name must hold its taxon, as ``team_1_9606.tsv`` does.
    terms, proteins, normalise, forbidden, forbidden_terms, absent : optional
        How to read and prepare each file's scores, as in `reconcile_file`.
    slim, min_score, most_specific, top, per_aspect, cafa, layout, names : optional
        What to write of each result, as in `reconcile_file`.
    resume, client, n_jobs, verbose : optional
        How to run, as in `reconcile_file`.
    **parameters
        The method's own parameters, such as ``w``.

    Returns
    -------
    dict of str to Tally
        Each species' counts, under its file's name without the extension.
    """
    from hierfast.io.species import read_species

    all_species, folder = read_species(listing), Path(folder)
    constrained = _constrained_terms(all_species, constraints, ontology)
    if any((folder / it.path.name).resolve() == it.path.resolve() for it in all_species):
        raise InputError(f"The results would replace the scores in {folder}. Name another folder.")
    selection = _Selection(min_score, most_specific, top, per_aspect)
    method, slim = get_method(method, **parameters), _slim_ids(slim, ontology)
    steps = _Steps(
        ontology, method, forbidden, tuple(forbidden_terms), absent, slim, selection, cafa, n_jobs
    )

    folder.mkdir(parents=True, exist_ok=True)
    record = folder / _FINISHED_SPECIES
    finished = json.loads(record.read_text()) if record.exists() else {}
    for species, own_terms in zip(all_species, constrained, strict=True):
        own_steps = replace(steps, forbidden_terms=(*steps.forbidden_terms, *own_terms))
        output = folder / species.path.name
        run = _Run([species.path], output, own_steps, terms, proteins, normalise, layout, names)
        earlier = finished.get(species.name)
        if earlier and output.exists() and run.fingerprints and earlier["run"] == run.fingerprints:
            continue
        if earlier and resume:
            raise InputError(f"Cannot resume: {output} came from another run. Leave out --resume.")
        tally = run.execute(resume, client, verbose, has_all_proteins=False)
        finished[species.name] = {"run": run.fingerprints, "tally": asdict(tally)}
        with open_output(record) as stream:
            stream.write(json.dumps(finished).encode())
    record.unlink()
    tallies = {it.name: Tally(**finished[it.name]["tally"]) for it in all_species}
    if steps.bans:
        steps.bans.require_matches(sum(tally.n_restricted for tally in tallies.values()))
    return tallies


@dataclass
class PropagationCounts:
    """What `propagate_file` read and wrote.

    Attributes
    ----------
    n_proteins : int
        The proteins that were read.
    n_before, n_after : int
        Their annotations in the input and in the output.
    n_negated : int
        The ``NOT`` annotations, which were left out.
    """

    n_proteins: int = 0
    n_before: int = 0
    n_after: int = 0
    n_negated: int = 0


def propagate_file(
    annotations: FilePath,
    output: FilePath,
    ontology: Ontology,
    *,
    terms: Ids = None,
    proteins: Iterable[str] | None = None,
    evidence: Collection[str] | None = None,
    taxa: Collection[int | str] | None = None,
    since: date | str | None = None,
    before: date | str | None = None,
    slim: Slim | None = None,
    most_specific: bool = False,
    names: bool = False,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> PropagationCounts:
    """Propagate a file of annotations of any size into another, a batch of proteins at a time.

    Parameters
    ----------
    annotations : path
        Any file that `read_annotations` reads.
    output : path
        The file to write, as in `write_annotations`.
    ontology : Ontology
        The hierarchy of the terms.
    terms : path or list of str, optional
        The id of each column of a bare matrix.
    proteins, evidence, taxa, since, before : optional
        Which rows to keep, as in `read_annotations`.
    slim : list of str, Ontology, path or str, optional
        Keep only the terms of this slim, as `to_slim` does.
    most_specific : bool
        Keep only the terms without an annotated descendant.
    names : bool
        Add each term's name and aspect.
    n_jobs : int, optional
        The number of threads, by default one for each core that this process may use.
    verbose : bool
        Show a progress bar.

    Returns
    -------
    PropagationCounts
        The numbers of proteins, and of annotations before and after.
    """
    from hierfast.io.annotations import open_annotations, write_annotations
    from hierfast.io.records import Filter
    from hierfast.transforms.propagate import propagate
    from hierfast.transforms.select import select

    kept_terms = _slim_ids(slim, ontology)
    counts = PropagationCounts()

    def propagated(batch: Annotations) -> Annotations:
        result = propagate(batch, ontology, n_jobs=n_jobs).align(terms=kept_terms)
        if most_specific:
            result = select(result, ontology, most_specific=True, n_jobs=n_jobs)
        counts.n_proteins += len(batch.proteins)
        counts.n_before += batch.values.nnz
        counts.n_after += result.values.nnz
        counts.n_negated += 0 if batch.negatives is None else batch.negatives.nnz
        advance(len(batch.proteins))
        return result

    wanted = Filter(evidence, taxa, since, before)
    with (
        open_annotations(annotations, ontology, proteins, wanted, terms) as batches,
        progress_bar(verbose, "proteins") as advance,
    ):
        write_annotations(map(propagated, batches), output, ontology, names=names)
    return counts


def _slim_ids(slim: Slim | None, ontology: Ontology) -> tuple[str, ...] | None:
    if slim is None:
        return None
    from hierfast.transforms.propagate import slim_terms

    return slim_terms(ontology, slim)


def _constrained_terms(
    all_species: Sequence[Species],
    constraints: FilePath | Mapping[Any, Iterable[str]] | None,
    ontology: Ontology,
) -> list[tuple[str, ...]]:
    """The terms that `constraints` forbid to each species."""
    from hierfast.io.species import read_constraints
    from hierfast.transforms.propagate import slim_terms

    if isinstance(constraints, Mapping):
        by_taxon = {str(taxon): list(terms) for taxon, terms in constraints.items()}
    else:
        by_taxon = {} if constraints is None else read_constraints(constraints)
    listed = {it: by_taxon.get(it.taxon_among(by_taxon) or "") for it in all_species}
    unconstrained = [species.path.name for species, terms in listed.items() if terms is None]
    if by_taxon and len(unconstrained) == len(all_species):
        raise InputError(
            f"No file is of a constrained taxon ({examples(by_taxon)}). Put the taxon in each "
            "file's name, or use a manifest."
        )
    if by_taxon and unconstrained:
        logger.warning("No terms are forbidden for %s.", examples(unconstrained))
    return [
        slim_terms(ontology, terms, f"The constraints of {species.name}") if terms else ()
        for species, terms in listed.items()
    ]


@dataclass(frozen=True)
class _Selection:
    """The arguments of `select`. It is false if they would keep every term."""

    min_score: float
    most_specific: bool
    top: int | None
    per_aspect: bool

    def __bool__(self) -> bool:
        return bool(self.min_score or self.most_specific or self.top)


@dataclass(frozen=True)
class _Steps:
    """What is done to each batch. This is all that a cluster's workers are sent."""

    ontology: Ontology
    method: Method
    forbidden: LabelsLike | None
    forbidden_terms: Sequence[str]
    absent: Absent
    slim: Sequence[str] | None
    selection: _Selection
    cafa: bool
    n_jobs: int | None

    @cached_property
    def bans(self) -> Bans | None:
        if self.forbidden is None and not self.forbidden_terms:
            return None
        from hierfast.transforms.select import Bans

        return Bans(self.ontology, self.forbidden_terms, self.forbidden)

    def apply(self, batch: Scores) -> tuple[Scores, Tally]:
        ontology, n_jobs = self.ontology, self.n_jobs
        batch, tally = reconcile_counting(
            self._forbid(batch), ontology, self.method, absent=self.absent, n_jobs=n_jobs
        )
        if self.bans:
            tally = replace(tally, n_restricted=self.bans.count_matches(batch.proteins))
        if self.method.learns:  # such a method takes 0 as mere evidence, and may raise it
            batch = self._forbid(batch)
        if self.slim is not None:
            from hierfast.transforms.propagate import to_slim

            batch = to_slim(batch, ontology, self.slim, n_jobs=n_jobs)  # type: ignore[assignment]
        if self.selection:
            from hierfast.transforms.select import select

            batch = select(batch, ontology, **asdict(self.selection), n_jobs=n_jobs)
        if self.cafa:
            from hierfast.core.propagation import propagate_to_ontology

            batch = propagate_to_ontology(batch, ontology, n_jobs)
        return batch, tally

    def _forbid(self, batch: Scores) -> Scores:
        return replace(batch, values=self.bans.apply(batch)) if self.bans else batch


@dataclass(frozen=True)
class _Run:
    """One run of `steps` from files to a file. The other fields are those of `reconcile_file`."""

    paths: Sequence[FilePath]
    output: FilePath
    steps: _Steps
    terms: Ids
    proteins: Ids
    normalise: Normalisation
    layout: Layout | None
    names: bool

    @cached_property
    def fingerprints(self) -> dict[str, str] | None:
        """What must be unchanged for one run to finish another; None if there is a pipe."""
        inputs = [*self.paths, *filter(is_path, [self.terms, self.proteins])]
        if any(map(is_pipe, [*inputs, self.output])):
            return None
        inputs += [id_file(path, axis) for path in self.paths for axis in ("terms", "proteins")]
        options = {field.name: getattr(self.steps, field.name) for field in fields(self.steps)}
        del options["n_jobs"]
        return {
            "input": fingerprint(*map(Path, inputs), self.terms, self.proteins),
            "ontology": fingerprint(options.pop("ontology")),
            "method": fingerprint(options.pop("method")),
            "options": fingerprint(options, self.normalise, self.layout, self.names),
            "version of hierfast": __version__,
        }

    def execute(
        self, resume: bool, client: Client | None, verbose: bool, has_all_proteins: bool = True
    ) -> Tally:
        """Write the output. With `has_all_proteins`, `forbidden` must match some of them."""
        if self.fingerprints:
            workspace: Workspace = ResumableWorkspace(self.output, self.fingerprints, resume)
        elif resume:
            raise InputError("A run on a pipe cannot be resumed. Use files, or leave out --resume.")
        else:
            workspace = Workspace(self.output)
        with workspace, self._open_source() as source:
            state = workspace.state
            tally = Tally(**state.get("tally", {}))
            if n_done := state.setdefault("batches", 0):
                logger.warning(
                    "Resuming %s after %s proteins.", self.output, f"{tally.n_proteins:,}"
                )
            sink = self._open_sink(workspace, source)
            tasks = self._tasks(source, n_done, sink, on_cluster=client is not None)
            with progress_bar(verbose, "proteins", source.n_proteins) as advance:
                advance(tally.n_proteins)
                for result, batch_tally in map_in_order(_process, self.steps, tasks, client):
                    # Before a batch and not after it, so that a resumed run has one to write.
                    if state["batches"] and isinstance(workspace, ResumableWorkspace):
                        workspace.checkpoint()
                    if result is None:
                        sink.advance(batch_tally.n_proteins)
                    else:
                        sink.write(result)
                    tally += batch_tally
                    state.update(batches=state["batches"] + 1, tally=asdict(tally))
                    advance(batch_tally.n_proteins)
            if self.steps.bans and has_all_proteins:
                self.steps.bans.require_matches(tally.n_restricted)
            sink.close()
        return tally

    @contextmanager
    def _open_source(self) -> Iterator[Source]:
        """One file is streamed, but normalising and averaging need all the scores at once."""
        ontology = self.steps.ontology
        ids: dict[str, Any] = {"terms": self.terms, "proteins": self.proteins}
        if len(self.paths) == 1 and not self.normalise:
            with open_scores(self.paths[0], ontology, **ids) as source:
                yield source
            return
        from hierfast.transforms.combine import average, normalise

        parts = [read_scores(path, ontology, **ids) for path in self.paths]
        if self.normalise:
            parts = [normalise(part, ontology, self.normalise) for part in parts]
        yield Source.of(parts[0] if len(parts) == 1 else average(parts, ontology))

    def _open_sink(self, workspace: Workspace, source: Source) -> Any:
        steps = self.steps
        content: Content = "cafa" if steps.cafa else "selection" if steps.selection else "scores"
        return open_sink(
            OutputFile(
                workspace, source, steps.ontology, self.layout, content, self.names, steps.n_jobs
            )
        )

    def _tasks(
        self, source: Source, n_done: int, sink: Any, on_cluster: bool
    ) -> Iterator[tuple[Any, Any]]:
        """Yield each batch that is left, with the slot that its worker writes to, or None.

        Only Zarr has batches that a worker can load, and slots that a worker can fill.
        """
        batches: Any = source.batches
        left = batches.parts(n_done) if hasattr(batches, "parts") else islice(batches, n_done, None)
        for batch in left:
            if on_cluster and source.layout == "wide":
                plan_for(self.steps.ontology, batch.terms)  # reports the columns here, once
            if isinstance(batch, Scores):
                yield batch, None
            elif not on_cluster:
                yield batch.load(), None  # here, so that reading overlaps with computing
            elif hasattr(sink, "reserve") and self.steps.slim is None:
                dtype = result_dtype(batch.array.dtype)
                yield batch, sink.reserve(batch.proteins, batch.terms, dtype)
            else:
                yield batch, None


def _process(steps: _Steps, task: tuple[Any, Any]) -> tuple[Scores | None, Tally]:
    """Apply `steps` to a batch. The result is None if it went straight to the output."""
    batch, slot = task
    result, tally = steps.apply(batch if isinstance(batch, Scores) else batch.load())
    if slot is None:
        return result, tally
    slot.fill(result.values)
    return None, tally

"""Reconciles and propagates from file to file, a batch of proteins at a time.

Whatever needs SciPy or Polars is imported where it is used, so that a plain run on a ``.npy``
file starts without them.
"""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, Literal

from hierfast._version import __version__
from hierfast.core.batches import progress_bar
from hierfast.core.cluster import map_in_order
from hierfast.core.containers import Annotations, Scores, as_id_tuple, refuse_negative
from hierfast.core.files import (
    FilePath,
    Workspace,
    guard_inputs,
    is_path,
    is_pipe,
    label,
    note_inputs,
    require_unread,
    suffix,
)
from hierfast.core.parallel import require_polars
from hierfast.core.protein_ids import ProteinIndex, no_shared_protein
from hierfast.core.sweep import Absent, result_dtype
from hierfast.errors import InputError, examples
from hierfast.io.formats import Content, Layout, OutputFile, Source, writer_for
from hierfast.io.ids import id_file
from hierfast.io.scores import open_scores, open_sink, read_scores
from hierfast.methods import Method, get_method
from hierfast.methods.rescoring import Rescorer
from hierfast.ontology import Ontology
from hierfast.ontology.plan import plan_for
from hierfast.stream.in_place import replaceable
from hierfast.stream.proteins import ForbiddenProteins, OutsideSlim, ProteinLog, refuse_repeats
from hierfast.stream.resume import ResumableWorkspace, fingerprint
from hierfast.transforms.reconcile import with_known
from hierfast.transforms.violations import Tally, reconcile_counting

if TYPE_CHECKING:
    from datetime import date

    from distributed import Client

    from hierfast.io.species import Species
    from hierfast.io.text import Columns
    from hierfast.transforms.inputs import LabelsLike
    from hierfast.transforms.propagate import Slim
    from hierfast.transforms.select import Bans

logger = logging.getLogger(__name__)

Ids = FilePath | Iterable[str] | None
Normalisation = Literal["max", "quantile", "sigmoid"] | None

_FINISHED_SPECIES = ".hierfast-unfinished.json"
_MATRICES = ("npy", "npz", "zarr")
_HOLD_SCORES = ("long", "parquet", *_MATRICES)


@guard_inputs()
def reconcile_file(
    scores: FilePath | Sequence[FilePath],
    output: FilePath,
    ontology: Ontology,
    method: str | Method = "isotonic",
    *,
    terms: Ids = None,
    proteins: Ids = None,
    format: str | None = None,
    columns: Columns | None = None,
    normalise: Normalisation = None,
    source_weights: Sequence[float] | None = None,
    forbidden: LabelsLike | FilePath | None = None,
    forbidden_terms: Sequence[str] = (),
    absent: Absent = "unscored",
    known: LabelsLike | FilePath | None = None,
    slim: Slim | None = None,
    min_score: float | None = None,
    most_specific: bool = False,
    top: int | None = None,
    per_aspect: bool = False,
    cafa: bool = False,
    layout: Layout | None = None,
    names: bool = False,
    taxon: int | str | None = None,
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
        Any file that `read_scores` reads. Several are combined by `average` first, unless
        the method is a stack: give it the predictors that it was fitted on, in the same order.
    output : path
        The file to write. Its extension chooses the format, as in `write_scores`.
    ontology : Ontology
        The hierarchy of the terms.
    method : str or Method
        The reconciler, as in `reconcile`.
    terms, proteins : path or list of str, optional
        The ids of the columns and rows of a bare matrix, as in `read_scores`.
    format, columns : optional
        The format of the scores and the columns to read, as in `read_scores`.
    normalise : {"max", "quantile", "sigmoid"}, optional
        First bring raw scores into [0, 1] with this method of `normalise`. Only "sigmoid" works
        a batch at a time; the others hold all the scores in memory.
    source_weights : sequence of float, optional
        For averaging: a positive weight for each file of `scores`.
    forbidden : Annotations, dict or path, optional
        Terms that particular proteins cannot have, as in `forbid`.
    forbidden_terms : sequence of str
        Terms that no protein can have. They and their descendants get the score 0.
    absent : {"unscored", "zero"}
        What an ancestor means that a long table lacks, as in `reconcile`.
    known : path, data frame, dict or Annotations, optional
        For the stack: terms that the proteins are known to have, as in `reconcile`.
    slim : list of str, Ontology, path or str, optional
        Map the result to this slim, as `to_slim` does.
    min_score, most_specific, top, per_aspect : optional
        Keep only some terms of each protein, as `select` does. A format without scores, such as
        GAF, needs one of these; ``min_score=0`` keeps every term that scores above 0.
    cafa : bool
        Write a CAFA submission, in which every term comes with its ancestors.
    layout : {"long", "wide"}, optional
        The layout of a table. By default it is the input's, or long if terms are selected.
    names : bool
        Add each term's name and aspect to a long table.
    taxon : int, optional
        The NCBI taxon that a GAF output states.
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
    method = method if known is None else with_known(method, known, ontology)
    forbidden = _read_forbidden(forbidden, ontology)
    steps = _Steps(
        ontology, method, forbidden, forbidden_terms, absent, slim, selection, cafa, n_jobs
    )
    paths = [scores] if is_path(scores) else list(scores)  # type: ignore[arg-type]
    reading = _Reading(terms, proteins, format, columns)
    if source_weights is not None:
        if isinstance(method, Rescorer):
            raise InputError(f"{method.name} does not average its predictors. Give no weights.")
        if len(source_weights := tuple(source_weights)) != len(paths):
            raise InputError("Give one weight for each file of scores.")
    run = _Run(paths, output, steps, reading, normalise, layout, names, taxon, source_weights)
    named = None if forbidden is None else ForbiddenProteins(forbidden)
    if named and is_pipe(output) and not any(map(is_pipe, run.inputs)):
        named.look_ahead(_batches_of([run]))  # what a pipe was sent cannot be taken back
    outcome = run.execute(resume, client, verbose, named)
    return _report([outcome], named)[0]


@guard_inputs()
def reconcile_species(
    listing: FilePath,
    folder: FilePath,
    ontology: Ontology,
    method: str | Method = "isotonic",
    *,
    constraints: FilePath | Mapping[str, Iterable[str]] | Mapping[int, Iterable[str]] | None = None,
    terms: Ids = None,
    proteins: Ids = None,
    format: str | None = None,
    columns: Columns | None = None,
    normalise: Normalisation = None,
    forbidden: LabelsLike | FilePath | None = None,
    forbidden_terms: Sequence[str] = (),
    absent: Absent = "unscored",
    known: LabelsLike | FilePath | None = None,
    slim: Slim | None = None,
    min_score: float | None = None,
    most_specific: bool = False,
    top: int | None = None,
    per_aspect: bool = False,
    cafa: bool = False,
    layout: Layout | None = None,
    names: bool = False,
    taxon: int | str | None = None,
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
    terms, proteins, format, columns, normalise, forbidden, forbidden_terms, absent : optional
        How to read and prepare each file's scores, as in `reconcile_file`.
    known : path, data frame, dict or Annotations, optional
        For the stack: the known terms of the proteins of all the species.
    slim, min_score, most_specific, top, per_aspect, cafa, layout, names : optional
        What to write of each result, as in `reconcile_file`.
    taxon : int, optional
        The NCBI taxon that a GAF output states, for a species whose own taxon is not known.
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
    taxa, constrained = _taxa_and_constraints(all_species, constraints, ontology)
    if any((folder / it.path.name).resolve() == it.path.resolve() for it in all_species):
        raise InputError(f"The results would replace the scores in {folder}. Name another folder.")
    selection = _Selection(min_score, most_specific, top, per_aspect)
    method, slim = get_method(method, **parameters), _slim_ids(slim, ontology)
    method = method if known is None else with_known(method, known, ontology)
    forbidden = _read_forbidden(forbidden, ontology)
    steps = _Steps(
        ontology, method, forbidden, tuple(forbidden_terms), absent, slim, selection, cafa, n_jobs
    )
    reading = _Reading(terms, proteins, format, columns)

    def runs() -> Iterator[_Run]:
        for species, own_taxon, own_terms in zip(all_species, taxa, constrained, strict=True):
            own_steps = replace(steps, forbidden_terms=(*steps.forbidden_terms, *own_terms))
            paths, output = [species.path], folder / species.path.name
            options = normalise, layout, names, own_taxon or taxon
            yield _Run(paths, output, own_steps, reading, *options, is_one_of_many=True)

    for run in runs():
        note_inputs(*run.inputs)
    for species in all_species:
        require_unread(folder / species.path.name)
    named = None if forbidden is None else ForbiddenProteins(forbidden)
    if named:
        named.look_ahead(_batches_of(runs()))

    folder.mkdir(parents=True, exist_ok=True)
    record = folder / _FINISHED_SPECIES
    finished = _read_finished(record)
    for species, run in zip(all_species, runs(), strict=True):
        earlier = finished.get(species.name)
        is_same = earlier and run.fingerprints and earlier["run"] == run.fingerprints
        if is_same and Path(run.output).exists():
            continue
        if earlier and resume:
            raise InputError(
                f"Cannot resume: {run.output} came from another run. Leave out --resume."
            )
        finished[species.name] = {"run": run.fingerprints} | run.execute(
            resume, client, verbose, named
        )
        with record.open("a") as stream:
            stream.write("\n" + json.dumps({species.name: finished[species.name]}))
    record.unlink()
    tallies = _report([finished[it.name] for it in all_species], named)
    return {it.name: tally for it, tally in zip(all_species, tallies, strict=True)}


def _read_finished(record: Path) -> dict[str, Any]:
    """The species that an earlier run finished. Each has a line, which a crash may have cut."""
    finished: dict[str, Any] = {}
    for line in record.read_bytes().splitlines() if record.exists() else ():
        with suppress(ValueError):
            finished |= json.loads(line)
    return finished


def _batches_of(runs: Iterable[_Run]) -> Iterator[Scores]:
    for run in runs:
        for path in run.paths:
            with open_scores(path, run.steps.ontology, **vars(run.reading)) as source:
                yield from source.batches


def _report(outcomes: list[dict[str, Any]], named: ForbiddenProteins | None) -> list[Tally]:
    """Log once what the `outcomes` of `_Run.execute` left out, and return their tallies."""
    sum((OutsideSlim(**it["outside"]) for it in outcomes), OutsideSlim()).report()
    if named:
        named.seen.update(*(it["seen"] for it in outcomes))
        named.report()
    return [Tally(**it["tally"]) for it in outcomes]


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
    n_outside_slim : int
        The proteins that reached no term of the slim.
    n_unmatched : int
        The proteins with forbidden terms that the input lacks.
    """

    n_proteins: int = 0
    n_before: int = 0
    n_after: int = 0
    n_negated: int = 0
    n_outside_slim: int = 0
    n_unmatched: int = 0


@guard_inputs()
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
    format: str | None = None,
    columns: Columns | None = None,
    forbidden: LabelsLike | FilePath | None = None,
    forbidden_terms: Sequence[str] = (),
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
        Which rows to keep, as in `read_annotations`. A GAF output states the taxon, if `taxa`
        has only one.
    format, columns : optional
        The format of the file and the columns to read, as in `read_annotations`.
    forbidden : Annotations, dict or path, optional
        Terms that particular proteins cannot have, as in `forbid`.
    forbidden_terms : sequence of str
        Terms that no protein can have. Annotations to a forbidden term or to its descendants
        are dropped before propagating.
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
    from hierfast.transforms.select import Bans, select

    kept_terms, forbidden = _slim_ids(slim, ontology), _read_forbidden(forbidden, ontology)
    named = None if forbidden is None else ForbiddenProteins(forbidden)
    bans = Bans(ontology, forbidden_terms, forbidden) if named or forbidden_terms else None
    counts = PropagationCounts()

    def propagated(batches: Iterable[Annotations], log: ProteinLog) -> Iterator[Annotations]:
        outside = OutsideSlim()
        for batch in batches:
            log.add(batch.proteins)
            counts.n_proteins += len(batch.proteins)
            counts.n_before += batch.values.nnz
            counts.n_negated += 0 if batch.negatives is None else batch.negatives.nnz
            if named:
                named.see(batch.proteins)
            if bans:
                allowed = bans.apply(Scores(batch.values, batch.proteins, batch.terms))
                batch = replace(batch, values=allowed)
            result = propagate(batch, ontology, n_jobs=n_jobs).align(terms=kept_terms)
            if kept_terms is not None:
                outside += OutsideSlim.of(result)
            if most_specific:
                result = select(result, ontology, most_specific=True, n_jobs=n_jobs)
            counts.n_after += result.values.nnz
            advance(len(batch.proteins))
            yield result
        if not (counts.n_before or is_pipe(output)):
            raise _empty(annotations, "annotations")
        log.require_unique()
        if named:
            named.require_match()
            counts.n_unmatched = named.report()
        outside.report()
        counts.n_outside_slim = outside.count

    wanted = Filter(evidence, taxa, since, before)
    note_inputs(annotations, *filter(is_path, [terms]))
    proteins = None if proteins is None else as_id_tuple(proteins)
    opened = partial(
        open_annotations,
        annotations,
        ontology,
        proteins,
        wanted,
        terms,
        format=format,
        columns=columns,
    )
    if named and is_pipe(output) and not is_pipe(annotations):
        with opened() as batches:
            named.look_ahead(batches)
    with (
        opened() as batches,
        TemporaryFile() as ids,
        progress_bar(verbose, "proteins") as advance,
    ):
        results = propagated(batches, ProteinLog(ids, label(annotations)))
        write_annotations(results, output, ontology, names=names, taxon=_only_taxon(taxa))
    return counts


def _empty(path: FilePath, content: str) -> InputError:
    return InputError(
        f"{label(path)} holds no {content} to use. Check the step that wrote it, and any filter."
    )


def _only_taxon(taxa: Collection[int | str] | None) -> str | None:
    listed = taxa if isinstance(taxa, Collection) and not isinstance(taxa, str) else [taxa]
    numbers = {number for taxon in listed for number in re.findall(r"\d+", str(taxon))}
    return numbers.pop() if len(numbers) == 1 else None


def _read_forbidden(
    forbidden: LabelsLike | FilePath | None, ontology: Ontology
) -> Annotations | None:
    if forbidden is None:
        return None
    from hierfast.io.annotations import read_annotations
    from hierfast.transforms.inputs import as_annotations

    if is_path(forbidden):
        return read_annotations(forbidden, ontology)
    return as_annotations(forbidden, ontology)


def _slim_ids(slim: Slim | None, ontology: Ontology) -> tuple[str, ...] | None:
    if slim is None:
        return None
    from hierfast.transforms.propagate import slim_terms

    return slim_terms(ontology, slim)


def _taxa_and_constraints(
    all_species: Sequence[Species],
    constraints: FilePath | Mapping[Any, Iterable[str]] | None,
    ontology: Ontology,
) -> tuple[list[str | None], list[tuple[str, ...]]]:
    """Each species' taxon where it is known, and the terms that `constraints` forbid to it."""
    from hierfast.io.species import read_constraints
    from hierfast.transforms.propagate import slim_terms

    if isinstance(constraints, Mapping):
        by_taxon = {str(taxon): list(terms) for taxon, terms in constraints.items()}
    else:
        by_taxon = {} if constraints is None else read_constraints(constraints)
    taxa = [species.taxon_among(by_taxon) for species in all_species]
    listed = {it: by_taxon.get(taxon or "") for it, taxon in zip(all_species, taxa, strict=True)}
    unconstrained = [species.path.name for species, terms in listed.items() if terms is None]
    if by_taxon and len(unconstrained) == len(all_species):
        raise InputError(
            f"No file is of a constrained taxon ({examples(by_taxon)}). Put the taxon in each "
            "file's name, or use a manifest."
        )
    if by_taxon and unconstrained:
        logger.warning("No terms are forbidden for %s.", examples(unconstrained))
    return taxa, [
        slim_terms(ontology, terms, f"The constraints of {species.name}") if terms else ()
        for species, terms in listed.items()
    ]


@dataclass(frozen=True)
class _Selection:
    """The arguments of `select`. It is false if they would keep every term."""

    min_score: float | None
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
    forbidden: Annotations | None
    forbidden_terms: Sequence[str]
    absent: Absent
    slim: Sequence[str] | None
    selection: _Selection
    cafa: bool
    n_jobs: int | None
    sigmoid: bool = False
    is_sparse: bool = False
    """Whether the input or the output leaves out scores, which then stand for 0."""

    @cached_property
    def bans(self) -> Bans | None:
        if self.forbidden is None and not self.forbidden_terms:
            return None
        from hierfast.transforms.select import Bans

        return Bans(self.ontology, self.forbidden_terms, self.forbidden)

    def apply(self, batch: Scores) -> tuple[Scores, Tally, OutsideSlim]:
        ontology, n_jobs, outside = self.ontology, self.n_jobs, OutsideSlim()
        if self.sigmoid:
            from hierfast.transforms.combine import normalise

            batch = normalise(batch, ontology, "sigmoid")
        if hasattr(batch, "reconcile"):  # a `PredictorBatch`, whose module loads SciPy
            batch, tally = batch.reconcile(ontology, self.method, self.absent, n_jobs)
        else:
            batch, tally = reconcile_counting(
                self.forbid(batch), ontology, self.method, absent=self.absent, n_jobs=n_jobs
            )
        if self.bans:
            tally = replace(tally, n_restricted=self.bans.count_matches(batch.proteins))
        if self.method.learns:  # such a method takes 0 as mere evidence, and may raise it
            batch = self.forbid(batch)
        if self.is_sparse or self.selection or self.cafa or self.slim is not None:
            refuse_negative(batch, "A term that is left out counts as 0, above negative scores")
        if self.slim is not None:
            from hierfast.transforms.propagate import to_slim

            batch = to_slim(batch, ontology, self.slim, n_jobs=n_jobs)  # type: ignore[assignment]
            outside = OutsideSlim.of(batch)
        if self.selection:
            from hierfast.transforms.select import select

            tests: dict[str, Any] = asdict(self.selection) | {
                "min_score": self.selection.min_score or 0
            }
            batch = select(batch, ontology, **tests, n_jobs=n_jobs)
        if self.cafa:
            from hierfast.core.propagation import propagate_to_ontology

            batch = propagate_to_ontology(batch, ontology, n_jobs)
        return batch, tally, outside

    def forbid(self, batch: Scores) -> Scores:
        return replace(batch, values=self.bans.apply(batch)) if self.bans else batch


@dataclass(frozen=True)
class _Reading:
    """The keywords of `open_scores`."""

    terms: Ids
    proteins: Ids
    format: str | None
    columns: Columns | None


@dataclass(frozen=True)
class _Run:
    """One run of `steps` from files to a file. The other fields are those of `reconcile_file`."""

    paths: Sequence[FilePath]
    output: FilePath
    steps: _Steps
    reading: _Reading
    normalise: Normalisation
    layout: Layout | None
    names: bool
    taxon: int | str | None
    source_weights: Sequence[float] | None = None
    is_one_of_many: bool = False

    @property
    def inputs(self) -> list[FilePath]:
        """The scores, and the files of ids that they may need."""
        inputs = list(self.paths)
        for axis in ("terms", "proteins"):
            if is_path(given := getattr(self.reading, axis)):
                inputs.append(given)
            elif given is None:
                inputs += [id_file(path, axis) for path in self.paths if suffix(path) == ".npy"]
        return inputs

    @cached_property
    def fingerprints(self) -> dict[str, str] | None:
        """What must be unchanged for one run to finish another; None if there is a pipe."""
        if any(map(is_pipe, [*self.inputs, self.output])):
            return None
        beside = [id_file(path, axis) for path in self.paths for axis in ("terms", "proteins")]
        options = {field.name: getattr(self.steps, field.name) for field in fields(self.steps)}
        del options["n_jobs"]
        options["source_weights"] = self.source_weights
        return {
            "input": fingerprint(*map(Path, self.inputs + beside), self.reading),
            "ontology": fingerprint(options.pop("ontology")),
            "method": fingerprint(options.pop("method")),
            "options": fingerprint(options, self.normalise, self.layout, self.names, self.taxon),
            "version of hierfast": __version__,
        }

    @guard_inputs()
    def execute(
        self, resume: bool, client: Client | None, verbose: bool, named: ForbiddenProteins | None
    ) -> dict[str, Any]:
        """Write the output, and return the counts for `_report` in plain types."""
        note_inputs(*self.inputs)
        if writer_for(self.output).name not in _MATRICES:
            require_polars()
        if self.fingerprints:
            workspace: Workspace = ResumableWorkspace(self.output, self.fingerprints, resume)
        elif resume:
            raise InputError("A run on a pipe cannot be resumed. Use files, or leave out --resume.")
        else:
            workspace = Workspace(self.output)
        ontology = self.steps.ontology
        workspace.replaces = replaceable(self.output, self.paths, ontology, self.reading.columns)
        with workspace, self.open_source() as source:
            state = workspace.state
            tally = Tally(**state.get("tally", {}))
            outside = OutsideSlim(**state.get("outside", {}))
            log = ProteinLog(workspace.open("ids"), label(self.paths[0]))
            if n_done := state.setdefault("batches", 0):
                logger.warning(
                    "Resuming %s after %s proteins.", self.output, f"{tally.n_proteins:,}"
                )
            sink = self._open_sink(workspace, source)
            steps = replace(
                self.steps,
                sigmoid=self.normalise == "sigmoid" and self._is_streamed,
                is_sparse=self.names or "long" in (source.layout, self.layout),
            )
            tasks = self._tasks(source, n_done, sink, on_cluster=client is not None)
            with progress_bar(verbose, "proteins", source.n_proteins) as advance:
                advance(tally.n_proteins)
                for proteins, result, batch_tally, batch_outside in map_in_order(
                    _process, steps, tasks, client
                ):
                    # Before a batch and not after it, so that a resumed run has one to write.
                    if state["batches"] and isinstance(workspace, ResumableWorkspace):
                        workspace.checkpoint()
                    if named or self._known or source.layout == "wide":
                        log.add(proteins)
                    if result is None:
                        sink.advance(batch_tally.n_proteins)
                    else:
                        sink.write(result)
                    tally, outside = tally + batch_tally, outside + batch_outside
                    state.update(
                        batches=state["batches"] + 1, tally=asdict(tally), outside=asdict(outside)
                    )
                    advance(batch_tally.n_proteins)
            pairs = source.pairs
            if not tally.n_proteins or (pairs and pairs.n_rows == pairs.n_unknown):
                raise _empty(self.paths[0], "scores")
            log.require_unique()
            seen = [at for proteins in log for at in named.see(proteins)] if named else []
            if named:
                named.require_match()
            self._check_known(log)
            sink.close()
        return {"tally": asdict(tally), "outside": asdict(outside), "seen": seen}

    @property
    def _known(self) -> Sequence[str]:
        """The proteins that have known terms."""
        known = getattr(self.steps.method, "known", None)
        return () if known is None else known.proteins

    def _check_known(self, log: ProteinLog) -> None:
        """Refuse known terms that match no protein. One species of many may well have none."""
        index = ProteinIndex(self._known)
        if not index.ids or any(index.find(ids).max(initial=-1) >= 0 for ids in log):
            return
        if not self.is_one_of_many:
            raise no_shared_protein(next(iter(log)), index.ids, ("scores", "known terms"))
        logger.warning("No protein of %s has known terms.", label(self.paths[0]))

    @property
    def _is_streamed(self) -> bool:
        """Averaging needs all the scores at once, and so does scaling by their range or ranks."""
        return len(self.paths) == 1 and self.normalise in (None, "sigmoid")

    @contextmanager
    def open_source(self) -> Iterator[Source]:
        with self._open_files() as source:
            if isinstance(self.steps.method, Rescorer) and len(self.paths) == 1:
                from hierfast.stream.predictors import in_small_batches

                if source.layout == "long":
                    source = replace(source, batches=in_small_batches(source.batches))
            yield source

    @contextmanager
    def _open_files(self) -> Iterator[Source]:
        ontology, method = self.steps.ontology, self.steps.method
        if self._is_streamed:
            with open_scores(self.paths[0], ontology, **vars(self.reading)) as source:
                yield source
            return
        from hierfast.transforms.combine import average, normalise

        parts = [read_scores(path, ontology, **vars(self.reading)) for path in self.paths]
        for path, part in zip(self.paths, parts, strict=True):
            if not part.values.size:
                raise _empty(path, "scores")
            refuse_repeats(part.proteins, label(path))
        if self.normalise:
            parts = [normalise(part, ontology, self.normalise) for part in parts]
        if len(parts) == 1:
            yield Source.of(parts[0])
        elif isinstance(method, Rescorer):
            from hierfast.stream.predictors import side_by_side

            parts = list(map(self.steps.forbid, parts))
            yield side_by_side(parts, ontology, method, self.steps.n_jobs)
        else:
            yield Source.of(average(parts, ontology, weights=self.source_weights))

    def _open_sink(self, workspace: Workspace, source: Source) -> Any:
        steps = self.steps
        # With a threshold of 0 a table keeps its layout, and a format without scores has its terms.
        is_chosen = steps.selection or (
            steps.selection.min_score == 0 and writer_for(self.output).name not in _HOLD_SCORES
        )
        content: Content = "cafa" if steps.cafa else "selection" if is_chosen else "scores"
        return open_sink(
            OutputFile(
                workspace,
                source,
                steps.ontology,
                self.layout,
                content,
                self.names,
                steps.n_jobs,
                self.taxon,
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


def _process(
    steps: _Steps, task: tuple[Any, Any]
) -> tuple[Sequence[str], Scores | None, Tally, OutsideSlim]:
    """Apply `steps` to a batch. The result is None if it went straight to the output."""
    batch, slot = task
    result, tally, outside = steps.apply(batch if isinstance(batch, Scores) else batch.load())
    if slot is not None:
        slot.fill(result.values)
    return batch.proteins, result if slot is None else None, tally, outside

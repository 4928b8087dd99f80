"""Annotates proteins with a trained model, in full and in a summary for people."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array, vstack

from hierfast.annotate.data import Data, named_tables
from hierfast.annotate.model import Annotator, read_model
from hierfast.annotate.sources import Homology, Kmers, Table
from hierfast.annotate.stacking import BATCH_PROTEINS, N_NEIGHBOURS, Finding, Places, consistent
from hierfast.annotate.validation import is_sole_root
from hierfast.core.containers import Features, Scores
from hierfast.core.files import FilePath, is_path
from hierfast.core.parallel import run_tasks
from hierfast.core.propagation import most_specific
from hierfast.core.protein_ids import ProteinIndex, accession
from hierfast.core.ranking import filter_pairs, row_indices, top_k_per_row, values_at
from hierfast.errors import InputError, choices
from hierfast.io.fasta import Sequences, fasta_batches
from hierfast.io.hits import read_hits
from hierfast.io.ids import read_ids
from hierfast.io.scores import Source, write_scores
from hierfast.io.writers import write_table
from hierfast.learn.sequences import require_subjects

NO_EVIDENCE = "no source has anything on it"
TOO_WEAK = "no term reaches the threshold"
ONLY_KMERS = "no homolog or other data; its terms rest on k-mers alone"

_SUMMARY = dict.fromkeys(
    ["protein", "term", "name", "aspect", "score", "source", "nearest"], pl.String
)

logger = logging.getLogger(__name__)

_CHUNK_PROTEINS = 1 << 15


@dataclass(frozen=True)
class Prediction:
    """What `hierfast.predict` gives.

    Attributes
    ----------
    scores : Scores
        Sparse and consistent, over all of the ontology's terms.
    summary : polars.DataFrame
        Each protein's most specific terms that reach their aspect's threshold: ``protein``,
        ``term``, ``name``, ``aspect``, ``score``, each ``source`` that scores it over half as
        high as any, and the ``nearest`` reference protein in those that has the term.
    unannotated : dict
        The proteins that there is nothing, or next to nothing, to say about, and why.
    """

    scores: Scores
    summary: pl.DataFrame
    unannotated: dict[str, str]

    @classmethod
    def joined(cls, parts: Sequence[Prediction]) -> Prediction:
        values = vstack([part.scores.values for part in parts], "csr")
        proteins = tuple(chain.from_iterable(part.scores.proteins for part in parts))
        return cls(
            Scores(values, proteins, parts[0].scores.terms),
            pl.concat(part.summary for part in parts),
            dict(chain.from_iterable(part.unannotated.items() for part in parts)),
        )


def predictions(
    model: Annotator, data: Data, proteins: Sequence[str], n_jobs: int | None
) -> Iterator[Prediction]:
    """For `proteins`, a batch at a time."""
    findings = [source.find(data, proteins, N_NEIGHBOURS, n_jobs) for source in model.sources]
    parts = (np.s_[at : at + BATCH_PROTEINS] for at in range(0, len(proteins), BATCH_PROTEINS))
    tasks = ((model, [found[part] for found in findings], proteins[part]) for part in parts)
    return run_tasks(_predict, tasks, n_jobs)


def _predict(model: Annotator, findings: list[Finding], proteins: Sequence[str]) -> Prediction:
    raw, *support = model.judge(findings, len(proteins))
    scores = consistent(raw, model.ontology, n_jobs=1)
    chosen = _most_specific(model, scores)
    is_known = np.array([finding.is_present for finding in findings])
    is_telling = [not isinstance(source, Kmers) for source in model.sources]
    reasons = np.select(
        [~is_known.any(axis=0), np.diff(chosen.indptr) == 0, ~is_known[is_telling].any(axis=0)],
        [NO_EVIDENCE, TOO_WEAK, ONLY_KMERS],
        "",
    )
    return Prediction(
        Scores(scores, proteins, model.ontology.terms),
        _summary(model, findings, proteins, chosen, support),
        {protein: why for protein, why in zip(proteins, reasons.tolist(), strict=True) if why},
    )


def _most_specific(model: Annotator, scores: Any) -> Any:
    """The lowest terms that reach their thresholds, best first."""
    ontology, thresholds = model.ontology, model.validation.thresholds
    aspects, codes = ontology.aspect_codes
    least = np.array([thresholds.get(name or "all", np.inf) for name in aspects], np.float32)[codes]
    least[is_sole_root(ontology)] = np.inf
    passed = filter_pairs(scores, scores.data >= least[scores.indices])
    return top_k_per_row(most_specific(passed, ontology, n_jobs=1), len(ontology))


def _summary(
    model: Annotator, findings: list[Finding], proteins: Sequence[str], chosen: Any, support: Any
) -> pl.DataFrame:
    ontology, rows, terms = model.ontology, row_indices(chosen), chosen.indices
    own_scores = np.array([values_at(matrix, rows, terms) for matrix in support])
    backs = own_scores > own_scores.max(axis=0) / 2
    nearest = np.full(len(rows), "", object)
    for finding, is_backed in zip(findings, backs, strict=True):
        if finding.similarity is not None:
            own = is_backed & (nearest == "")
            nearest[own] = _nearest(model, finding, rows[own], terms[own])
    names = [source.name for source in model.sources]
    columns = [
        [proteins[row] for row in rows],
        *(
            [texts[t] for t in terms]
            for texts in (ontology.terms, ontology.names, ontology.aspects)
        ),
        chosen.data,
        # A term that no source suggests has risen with its descendants.
        [", ".join(compress(names, row)) or "descendants" for row in backs.T.tolist()],
        nearest.tolist(),
    ]
    return pl.DataFrame(columns, _SUMMARY | {"score": pl.Float32}, orient="col")


def _nearest(model: Annotator, finding: Finding, rows: Places, terms: Places) -> list[str]:
    """For each pair, the protein's nearest neighbour that has the term, and their identity."""
    near = top_k_per_row(finding.similarity, N_NEIGHBOURS)[rows]
    near = filter_pairs(near, values_at(model.labels, near.indices, terms[row_indices(near)]))
    pairs = np.flatnonzero(np.diff(near.indptr))
    subjects = near.indices[near.indptr[pairs]]
    known = csr_array(finding.similarity.shape) if finding.identity is None else finding.identity
    texts = [""] * len(rows)
    for pair, subject, identity in zip(
        pairs, subjects, values_at(known, rows[pairs], subjects), strict=True
    ):
        texts[pair] = model.proteins[subject] + (f" ({identity:.0%})" if identity else "")
    return texts


def predict(model: Annotator | FilePath, **sources: Any) -> Prediction:
    """Score new proteins from any of the kinds of source that `model` was trained on.

    Parameters
    ----------
    model : Annotator or path
    sequences, embeddings, features, networks : optional
        As for `train`. Several of one kind are matched by name, or else by their order.
    hits : path or Hits, optional
        Your own search against the model's reference proteins, in place of DIAMOND's.
    proteins : path or iterable of str, optional
        The proteins to score. By default those in the sources, but of a network's
        only the ones outside the reference, unless there is no other source.
    n_jobs : int, optional
    """
    return Prediction.joined(list(_batches(_loaded(model), **sources)))


def predict_file(
    model: Annotator | FilePath,
    path: FilePath,
    *,
    summary: bool = False,
    progress: Callable[[int, None], object] = lambda done, total: None,
    **sources: Any,
) -> dict[str, str]:
    """Like `predict`, but stream the scores or the `summary` to a file.

    Returns `Prediction.unannotated`. `progress` is told how many proteins are done.
    """
    model, unannotated = _loaded(model), {}

    def parts() -> Iterator[Prediction]:
        done = 0
        for part in _batches(model, **sources):
            unannotated.update(part.unannotated)
            yield part
            progress(done := done + len(part.scores.proteins), None)

    if summary:
        write_table((part.summary for part in parts()), path)
    else:
        scores = Source((part.scores for part in parts()), "long")
        write_scores(scores, path, model.ontology, n_jobs=sources.get("n_jobs"))
    return unannotated


def _loaded(model: Annotator | FilePath) -> Annotator:
    return model if isinstance(model, Annotator) else read_model(model)


def _batches(
    model: Annotator,
    *,
    sequences: Sequences | None = None,
    hits: Any = None,
    embeddings: Any = None,
    features: Any = None,
    networks: Any = None,
    proteins: Any = None,
    n_jobs: int | None = None,
) -> Iterator[Prediction]:
    given = {"embeddings": embeddings, "features": features, "networks": networks}
    by_kind = {kind: _matched(model, kind, tables) for kind, tables in given.items()}
    tables = {name: table for found in by_kind.values() for name, table in found.items()}
    data = Data(None, read_hits(hits) if is_path(hits) else hits, tables)
    _check_sources(model, data, has_sequences=sequences is not None)
    if proteins is None:
        listed = _listed(model, data, by_kind["networks"], has_sequences=sequences is not None)
    else:
        listed = ProteinIndex(dict.fromkeys(map(accession, read_ids(proteins))))
    is_left, n_done = np.ones(len(listed.ids), bool), 0
    for batch in () if sequences is None else fasta_batches(sequences):
        places = listed.find(batch)
        is_left[places[places >= 0]] = False
        own = list(batch if proteins is None else compress(batch, places >= 0))
        n_done += len(own)
        yield from _in_chunks(model, data, batch, own, n_jobs)
    if not n_done and not is_left.any():
        raise InputError("There are no proteins to predict for. Check that the input is complete.")
    yield from _in_chunks(model, data, None, list(compress(listed.ids, is_left)), n_jobs)


def _in_chunks(
    model: Annotator,
    data: Data,
    sequences: Mapping[str, str] | None,
    proteins: list[str],
    n_jobs: int | None,
) -> Iterator[Prediction]:
    n_chunks = round(len(proteins) / _CHUNK_PROTEINS) or 1  # a search of a few costs nearly as much
    for start in range(0, len(proteins), size := len(proteins) // n_chunks + 1):
        chunk = proteins[start : start + size]
        own = replace(data.spelt_as(chunk), sequences=sequences)
        yield from predictions(model, own, chunk, n_jobs)


def _listed(
    model: Annotator, data: Data, networks: Mapping[str, Features], has_sequences: bool
) -> ProteinIndex:
    """The proteins that the sources other than the sequences ask for, as first spelt."""
    lists = [table.proteins for name, table in data.tables.items() if name not in networks]
    lists += [data.hits.proteins] if data.hits else []
    # A network holds the reference proteins for the sake of their edges to the new ones.
    left_out = ProteinIndex(model.proteins if networks and (lists or has_sequences) else ())
    lists += [_outside(left_out, table.proteins) for table in networks.values()]
    listed = ProteinIndex(())
    for proteins in lists:
        listed = ProteinIndex([*listed.ids, *_outside(listed, proteins)])
    return listed


def _outside(index: ProteinIndex, proteins: Sequence[str]) -> list[str]:
    return list(compress(proteins, index.find(proteins) < 0))


def _matched(model: Annotator, kind: str, given: Any) -> dict[str, Features]:
    """The `given` tables of one `kind`, by the name of the source that each is for."""
    tables = named_tables(kind, given)
    sources = {s.name: s for s in model.sources if isinstance(s, Table) and s.kind == kind}
    if tables and not sources:
        raise InputError(f"The model was not trained on {kind}. Leave them out, or train again.")
    if unknown := [name for name in tables if name not in sources]:
        if len(tables) != len(sources) or (isinstance(given, Mapping) and sources.keys() != {kind}):
            raise InputError(
                f"Which of the model's {kind} is {unknown[0]!r}? Name it, as in NAME=FILE. "
                + choices(unknown[0], sources)
            )
        renamed = dict(zip(unknown, (name for name in sources if name not in tables), strict=True))
        if len(renamed) > 1:
            pairs = ", ".join(f"{name} for {source}" for name, source in renamed.items())
            logger.warning("Going by their order, taking %s.", pairs)
        tables = {renamed.get(name, name): table for name, table in tables.items()}
    tables = {name: sources[name].respelt(table) for name, table in tables.items()}
    for name, table in tables.items():
        sources[name].require_like(table)
    return tables


def _check_sources(model: Annotator, data: Data, has_sequences: bool) -> None:
    homology = next((source for source in model.sources if isinstance(source, Homology)), None)
    searches = has_sequences or data.hits is not None
    if not searches and not data.tables:
        names = ", ".join(source.name for source in model.sources)
        raise InputError(f"Nothing to predict from. The model learned from: {names}.")
    if searches and homology is None:
        raise InputError("The model was not trained on sequences. Leave them out, or train again.")
    if homology and has_sequences and data.hits is None and not any(homology.sequences):
        raise InputError("The model was trained on hits and holds no sequences. Give --hits.")
    if data.hits:
        require_subjects(data.hits, model.proteins)
    given = [*data.tables, *([Homology.name] if searches else [])]
    for source in model.sources:
        if isinstance(source, Homology | Table) and source.name not in given:
            logger.warning("Predicting without %s, which the model learned from.", source.name)

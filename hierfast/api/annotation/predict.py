"""Annotate proteins with a trained model."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from hierfast.api.annotation.tables import named_tables
from hierfast.errors import InputError, choices
from hierfast.io.fasta import Sequences, fasta_batches
from hierfast.io.features import Features
from hierfast.io.files import FilePath, is_path
from hierfast.io.hits import read_hits
from hierfast.io.ids import read_ids
from hierfast.io.protein_ids import ProteinIndex, accession
from hierfast.io.results import write_table
from hierfast.io.scores import Source
from hierfast.io.sinks import write_scores
from hierfast.learn.annotator.data import Data
from hierfast.learn.annotator.model import Annotator, read_model
from hierfast.learn.annotator.prediction import Prediction, predictions
from hierfast.learn.annotator.sources import Homology
from hierfast.learn.annotator.table import Table
from hierfast.learn.homology import require_subjects

logger = logging.getLogger(__name__)

_CHUNK_PROTEINS = 1 << 15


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

"""Annotates proteins with a trained model: all scores, and a summary for people."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from hierfast.annotate import stacking
from hierfast.annotate.model import Annotator, combine_outputs, read_model
from hierfast.annotate.sources import HomologySource, Inputs, KmerSource, Tables, match_tables
from hierfast.annotate.stacking import BATCH_PROTEINS, N_NEIGHBOURS, SourceOutput
from hierfast.core.batches import progress, row_slices
from hierfast.core.containers import Features, Positions, Scores, concat_batches
from hierfast.core.files import FilePath
from hierfast.core.parallel import run_tasks
from hierfast.core.propagation import is_sole_root, most_specific
from hierfast.core.protein_ids import ProteinIndex, accession
from hierfast.core.ranking import filter_pairs, row_indices, top_k_per_row, values_at
from hierfast.errors import InputError
from hierfast.io.fasta import Sequences, fasta_batches
from hierfast.io.formats import Content, Source, writer_for
from hierfast.io.formats.gene_sets import AnnotationSink
from hierfast.io.hits import Hits, read_hits
from hierfast.io.ids import read_ids
from hierfast.io.scores import write_batches
from hierfast.io.writers import write_table
from hierfast.learn.sequences import require_subjects

logger = logging.getLogger(__name__)

NO_EVIDENCE = "no source has anything on it"
TOO_WEAK = "no term reaches the threshold"
ONLY_KMERS = "no homolog or other data; its terms rest on k-mers alone"

_CHUNK_PROTEINS = 1 << 15  # that the sources get at once, and so one run of DIAMOND
_SUMMARY_SCHEMA = dict.fromkeys(
    ["protein", "term", "name", "aspect", "score", "source", "nearest"], pl.String
) | {"score": pl.Float32}


@dataclass(frozen=True)
class Prediction:
    """The result of `hierfast.predict`.

    Attributes
    ----------
    scores : Scores
        Sparse and consistent scores, over all of the ontology's terms.
    summary : polars.DataFrame
        Each protein's most specific terms that reach their aspect's threshold, in the columns
        ``protein``, ``term``, ``name``, ``aspect`` and ``score``. ``source`` lists the sources
        whose score for the term is over half of the highest source's, and ``nearest`` is the
        most similar reference protein that has the term.
    unannotated : dict
        The proteins that got no terms, or only terms from k-mers, each with the reason.
    """

    scores: Scores
    summary: pl.DataFrame
    unannotated: dict[str, str]


def predict(
    model: Annotator | FilePath,
    *,
    sequences: Sequences | None = None,
    hits: Hits | FilePath | None = None,
    embeddings: Tables | None = None,
    features: Tables | None = None,
    networks: Tables | None = None,
    proteins: FilePath | Iterable[str] | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Prediction:
    """Score new proteins from any of the kinds of input that `model` was trained on.

    Parameters
    ----------
    model : Annotator or path
        The result of `train`, or the file that it was saved in.
    sequences : path, list of paths or mapping, optional
        FASTA files, or each protein's sequence.
    hits : path or Hits, optional
        Your own search against the model's reference proteins, in place of DIAMOND's.
    embeddings, features, networks : path, Features, Network, list or mapping, optional
        As for `train`. Several of one kind are matched to the model's by name, or else by order.
    proteins : path or iterable of str, optional
        The proteins to score, by default all in the inputs. The reference proteins in a network
        are then scored only if there is no other kind of input.
    n_jobs : int, optional
        The number of threads, by default all cores.
    verbose : int, default 0
        If not 0, show a progress bar.

    Returns
    -------
    Prediction
        The scores, a summary of them, and the proteins that got no terms.
    """
    tables = {"embeddings": embeddings, "features": features, "networks": networks}
    batches = _predict_batches(_as_model(model), sequences, hits, tables, proteins, n_jobs)
    parts = list(progress(batches, verbose, "proteins", size=lambda it: len(it.scores.proteins)))
    return Prediction(
        concat_batches(part.scores for part in parts),
        pl.concat(part.summary for part in parts),
        {protein: why for part in parts for protein, why in part.unannotated.items()},
    )


def predict_file(
    model: Annotator | FilePath,
    path: FilePath,
    *,
    summary: bool = False,
    taxon: int | str | None = None,
    sequences: Sequences | None = None,
    hits: Hits | FilePath | None = None,
    embeddings: Tables | None = None,
    features: Tables | None = None,
    networks: Tables | None = None,
    proteins: FilePath | Iterable[str] | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> dict[str, str]:
    """Score new proteins as `predict` does, and write each batch to a file as it is done.

    Parameters
    ----------
    model : Annotator or path
        The result of `train`, or the file that it was saved in.
    path : path
        The file to write. Its extension chooses the format. GAF, GMT, a topGO map and TERM2GENE
        have no scores, and hold the terms that reach the model's thresholds.
    summary : bool, default False
        Write `Prediction.summary` in place of the long table of all scores. In a format without
        scores, keep only the most specific terms.
    taxon : int, optional
        The NCBI taxon that a GAF file states, by default that of an unidentified species.
    sequences, hits, embeddings, features, networks, proteins, n_jobs, verbose : optional
        As for `predict`.

    Returns
    -------
    dict
        The proteins that got no terms, or only terms from k-mers, each with the reason.
    """
    sink = writer_for(path).write
    is_selection = isinstance(sink, type) and issubclass(sink, AnnotationSink)
    model, unannotated = _as_model(model), {}
    tables = {"embeddings": embeddings, "features": features, "networks": networks}
    batches = _predict_batches(model, sequences, hits, tables, proteins, n_jobs)

    def parts() -> Iterator[Prediction]:
        for part in progress(batches, verbose, "proteins", size=lambda it: len(it.scores.proteins)):
            unannotated.update(part.unannotated)
            yield part

    def written(scores: Scores) -> Scores:
        if not is_selection:
            return scores
        return replace(scores, values=_chosen(model, scores.values, only_most_specific=summary))

    if summary and not is_selection:
        write_table((part.summary for part in parts()), path)
    else:
        source = Source((written(part.scores) for part in parts()), "long")
        content: Content = "selection" if is_selection else "scores"
        write_batches(source, path, model.ontology, content=content, n_jobs=n_jobs, taxon=taxon)
    return unannotated


def _as_model(model: Annotator | FilePath) -> Annotator:
    return model if isinstance(model, Annotator) else read_model(model)


def _predict_batches(
    model: Annotator,
    sequences: Sequences | None,
    hits: Hits | FilePath | None,
    given: Mapping[str, Tables | None],
    proteins: FilePath | Iterable[str] | None,
    n_jobs: int | None,
) -> Iterator[Prediction]:
    """Score the proteins that have a sequence as the FASTA is read, and then all others."""
    by_kind = {kind: match_tables(model.sources, kind, it) for kind, it in given.items()}
    tables = {name: table for found in by_kind.values() for name, table in found.items()}
    inputs = Inputs(None, hits if isinstance(hits, Hits | None) else read_hits(hits), tables)
    _check_inputs(model, inputs, has_sequences=sequences is not None)
    if proteins is None:
        wanted = _default_proteins(model, inputs, by_kind["networks"], sequences is not None)
    else:
        wanted = ProteinIndex(dict.fromkeys(map(accession, read_ids(proteins))))

    def predict_chunks(ids: list[str], fasta: Mapping[str, str] | None) -> Iterator[Prediction]:
        # The chunks have equal sizes, because a search for a few proteins takes nearly as long.
        size = len(ids) // (round(len(ids) / _CHUNK_PROTEINS) or 1) + 1
        for start in range(0, len(ids), size):
            chunk = ids[start : start + size]
            own = replace(inputs.matched_to(chunk), sequences=fasta)
            outputs = [source.apply(own, chunk, N_NEIGHBOURS, n_jobs) for source in model.sources]
            parts = row_slices(len(chunk), step=BATCH_PROTEINS)
            tasks = ((model, [it[part] for it in outputs], chunk[part]) for part in parts)
            yield from run_tasks(_predict_batch, tasks, n_jobs)

    is_left, n_done = np.ones(len(wanted.ids), bool), 0
    for fasta in () if sequences is None else fasta_batches(sequences):
        positions = wanted.find(fasta)
        is_left[positions[positions >= 0]] = False
        ids = list(fasta if proteins is None else compress(fasta, positions >= 0))
        n_done += len(ids)
        yield from predict_chunks(ids, fasta)
    if not n_done and not is_left.any():
        raise InputError("There are no proteins to predict for. Check that the input is complete.")
    yield from predict_chunks(list(compress(wanted.ids, is_left)), None)


def _check_inputs(model: Annotator, inputs: Inputs, has_sequences: bool) -> None:
    homology = next((it for it in model.sources if isinstance(it, HomologySource)), None)
    has_homologs = has_sequences or inputs.hits is not None
    if not has_homologs and not inputs.tables:
        names = ", ".join(source.name for source in model.sources)
        raise InputError(f"Nothing to predict from. The model learned from: {names}.")
    if has_homologs and homology is None:
        raise InputError("The model was not trained on sequences. Leave them out, or train again.")
    if homology and has_sequences and inputs.hits is None and not any(homology.sequences):
        raise InputError("The model was trained on hits and holds no sequences. Give --hits.")
    if inputs.hits:
        require_subjects(inputs.hits, model.proteins)
    given = [*inputs.tables, *([HomologySource.name] if has_homologs else [])]
    for source in model.sources:
        if not isinstance(source, KmerSource) and source.name not in given:
            logger.warning("Predicting without %s, which the model learned from.", source.name)


def _default_proteins(
    model: Annotator, inputs: Inputs, networks: Mapping[str, Features], has_sequences: bool
) -> ProteinIndex:
    """The proteins of the tables and the hits, each under the first of its ids."""

    def not_in(index: ProteinIndex, proteins: Sequence[str]) -> list[str]:
        return list(compress(proteins, index.find(proteins) < 0))

    lists = [table.proteins for name, table in inputs.tables.items() if name not in networks]
    lists += [inputs.hits.proteins] if inputs.hits else []
    # A network holds the reference proteins only for their edges to the new ones.
    left_out = ProteinIndex(model.proteins if networks and (lists or has_sequences) else ())
    lists += [not_in(left_out, table.proteins) for table in networks.values()]
    found = ProteinIndex(())
    for proteins in lists:
        found = ProteinIndex([*found.ids, *not_in(found, proteins)])
    return found


def _predict_batch(
    model: Annotator, outputs: Sequence[SourceOutput], proteins: Sequence[str]
) -> Prediction:
    stacked, *source_scores = combine_outputs(model, outputs)
    ontology = model.ontology
    scores = stacking.final_scores(stacked, ontology, n_jobs=1)
    chosen = top_k_per_row(_chosen(model, scores, only_most_specific=True), len(ontology))

    is_present = np.array([output.is_present for output in outputs])
    beyond_kmers = is_present[[not isinstance(source, KmerSource) for source in model.sources]]
    reasons = np.select(
        [~is_present.any(axis=0), np.diff(chosen.indptr) == 0, ~beyond_kmers.any(axis=0)],
        [NO_EVIDENCE, TOO_WEAK, ONLY_KMERS],
        "",
    )
    return Prediction(
        Scores(scores, proteins, ontology.terms),
        _summary(model, outputs, proteins, chosen, source_scores),
        {protein: why for protein, why in zip(proteins, reasons.tolist(), strict=True) if why},
    )


def _chosen(model: Annotator, scores: csr_array, only_most_specific: bool) -> csr_array:
    """The scores that reach their aspects' thresholds. A root says nothing, and is left out."""
    ontology, (aspects, codes) = model.ontology, model.ontology.aspect_codes
    by_aspect = [model.validation.thresholds.get(name or "all", np.inf) for name in aspects]
    thresholds = np.array(by_aspect, np.float32)[codes]
    thresholds[is_sole_root(ontology)] = np.inf
    passed = filter_pairs(scores, scores.data >= thresholds[scores.indices])
    return most_specific(passed, ontology, n_jobs=1) if only_most_specific else passed


def _summary(
    model: Annotator,
    outputs: Sequence[SourceOutput],
    proteins: Sequence[str],
    chosen: csr_array,
    source_scores: Sequence[csr_array],
) -> pl.DataFrame:
    """The rows of `Prediction.summary` for the `chosen` pairs."""
    ontology, rows, terms = model.ontology, row_indices(chosen), chosen.indices.astype(np.intp)
    scores = np.array([values_at(matrix, rows, terms) for matrix in source_scores])
    is_supporting = scores > scores.max(axis=0) / 2
    nearest = np.full(len(rows), "", object)
    for output, supports in zip(outputs, is_supporting, strict=True):
        if output.similarity is not None:
            unfilled = supports & (nearest == "")
            nearest[unfilled] = _nearest_with_term(model, output, rows[unfilled], terms[unfilled])
    names = [source.name for source in model.sources]
    columns = [
        [proteins[row] for row in rows],
        [ontology.terms[term] for term in terms],
        [ontology.names[term] for term in terms],
        [ontology.aspects[term] for term in terms],
        chosen.data,
        # If no source suggests a term, it follows from the protein's other terms.
        [", ".join(compress(names, row)) or "other terms" for row in is_supporting.T.tolist()],
        nearest.tolist(),
    ]
    return pl.DataFrame(columns, _SUMMARY_SCHEMA, orient="col")


def _nearest_with_term(
    model: Annotator, output: SourceOutput, rows: Positions, terms: Positions
) -> list[str]:
    """For each pair, the protein's nearest neighbour that has the term, and their identity."""
    near = top_k_per_row(output.similarity, N_NEIGHBOURS)[rows]
    near = filter_pairs(near, values_at(model.labels, near.indices, terms[row_indices(near)]))
    pairs = np.flatnonzero(np.diff(near.indptr))
    neighbours, identities = near.indices[near.indptr[pairs]], np.zeros(len(pairs))
    if output.identity is not None:
        identities = values_at(output.identity, rows[pairs], neighbours)
    texts = [""] * len(rows)
    for pair, neighbour, identity in zip(pairs, neighbours, identities, strict=True):
        texts[pair] = model.proteins[neighbour] + (f" ({identity:.0%})" if identity else "")
    return texts

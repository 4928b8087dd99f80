"""What a model says of new proteins, in full and in a form for people."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array, vstack

from hierfast.labelled import Scores
from hierfast.learn.annotator.data import Data
from hierfast.learn.annotator.findings import N_NEIGHBOURS, Finding, Places
from hierfast.learn.annotator.model import Annotator
from hierfast.learn.annotator.scoring import BATCH_PROTEINS, consistent
from hierfast.learn.annotator.sources import Kmers
from hierfast.learn.annotator.validation import is_sole_root
from hierfast.learn.sparse_rows import owners, strongest, values_at
from hierfast.learn.tasks import run_tasks
from hierfast.methods.method import Job
from hierfast.methods.sparse import SparseSweep
from hierfast.ontology.plan import plan_for
from hierfast.ranking import filter_pairs

NO_EVIDENCE = "no source has anything on it"
TOO_WEAK = "no term reaches the threshold"
ONLY_KMERS = "no homolog or other data; its terms rest on k-mers alone"

_SUMMARY = dict.fromkeys(
    ["protein", "term", "name", "aspect", "score", "source", "nearest"], pl.String
)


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
    job = Job(ontology, plan_for(ontology), passed.dtype)
    lowest = SparseSweep(job, passed, unscored=False, n_jobs=1).run([job.kernels.MostSpecific()])
    return strongest(lowest, len(ontology))


def _summary(
    model: Annotator, findings: list[Finding], proteins: Sequence[str], chosen: Any, support: Any
) -> pl.DataFrame:
    ontology, rows, terms = model.ontology, owners(chosen), chosen.indices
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
    near = strongest(finding.similarity, N_NEIGHBOURS)[rows]
    near = filter_pairs(near, values_at(model.labels, near.indices, terms[owners(near)]))
    pairs = np.flatnonzero(np.diff(near.indptr))
    subjects = near.indices[near.indptr[pairs]]
    known = csr_array(finding.similarity.shape) if finding.identity is None else finding.identity
    texts = [""] * len(rows)
    for pair, subject, identity in zip(
        pairs, subjects, values_at(known, rows[pairs], subjects), strict=True
    ):
        texts[pair] = model.proteins[subject] + (f" ({identity:.0%})" if identity else "")
    return texts

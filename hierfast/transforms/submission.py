"""Write and check CAFA submissions."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast.core.batches import batches
from hierfast.core.containers import Scores
from hierfast.core.files import FilePath
from hierfast.errors import InputError
from hierfast.io.scores import Source, write_batches
from hierfast.io.writers import count_breaches
from hierfast.ontology import Ontology
from hierfast.transforms.inputs import as_scores
from hierfast.transforms.propagate import are_ids, closed_upwards
from hierfast.transforms.violations import Violation, violations


def write_cafa(
    scores: Any, path: FilePath, ontology: Ontology, *, n_jobs: int | None = None
) -> None:
    """Write a valid and consistent CAFA submission.

    Scores are closed upwards, as the evaluators do, and rounded to three significant
    figures. Each protein then keeps its best 500 terms in each aspect.
    """
    given = as_scores(scores, ontology)
    if not are_ids(given.unwrapped.proteins):
        raise InputError(
            "A submission needs protein ids. Use hierfast.Scores(values, proteins, terms)."
        )
    closed = (closed_upwards(batch, ontology, n_jobs) for batch in batches(given.scores))
    write_batches(Source(closed, "long"), path, ontology, content="cafa", n_jobs=n_jobs)


@dataclass
class Findings:
    """What `check` found."""

    n_proteins: int
    n_violations: int
    examples: list[Violation]
    breaches: Counter[str]
    """How often a long table breaks each of CAFA's rules."""


def check(
    source: Source, ontology: Ontology, n_examples: int, n_jobs: int | None = None
) -> Findings:
    """Look for violations and, in a long table, for breaches of the submission rules."""
    findings = Findings(0, 0, [], Counter())
    for batch in source.batches:
        levels = None
        if batch.is_sparse:
            findings.breaches += count_breaches(batch)
            batch, levels = _within_range(batch)
        found = violations(batch, ontology, n_jobs=n_jobs)
        findings.n_proteins += len(batch.proteins)
        findings.n_violations += len(found)
        for example in islice(found, n_examples - len(findings.examples)):
            findings.examples.append(example if levels is None else _unranked(example, levels))
    if source.pairs:
        findings.breaches += Counter(
            {
                "rows with an obsolete or unknown term": source.pairs.n_unknown,
                "rows that repeat a pair": source.pairs.n_repeated,
            }
        )
    return findings


def _within_range(batch: Scores) -> tuple[Scores, NDArray[Any] | None]:
    """Sparse sweeps need [0, 1], so other scores give way to their ranks among `levels`."""
    pairs = batch.values
    if ((pairs.data >= 0) & (pairs.data <= 1)).all():
        return batch, None
    levels, ranks = np.unique(pairs.data, return_inverse=True)
    scaled = csr_array(((ranks + 1) / len(levels), pairs.indices, pairs.indptr), pairs.shape)
    return replace(batch, values=scaled), levels


def _unranked(found: Violation, levels: NDArray[Any]) -> Violation:
    parent, child = (
        float(levels[round(rank * len(levels)) - 1])
        for rank in (found.parent_score, found.child_score)
    )
    return found._replace(parent_score=parent, child_score=child)

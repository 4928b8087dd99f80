"""Write and check CAFA submissions."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast.core.containers import Scores, iter_batches
from hierfast.core.files import FilePath
from hierfast.core.propagation import propagate_to_ontology
from hierfast.errors import InputError
from hierfast.io.formats import Source
from hierfast.io.scores import write_batches
from hierfast.ontology import Ontology
from hierfast.transforms.inputs import ScoresLike, as_input
from hierfast.transforms.violations import Violation, violations


def write_cafa(
    scores: ScoresLike, path: FilePath, ontology: Ontology, *, n_jobs: int | None = None
) -> None:
    """Write a valid and consistent CAFA submission.

    Scores are propagated, as the evaluators do, and rounded to three significant
    figures. Each protein then keeps its best 500 terms in each aspect.

    Parameters
    ----------
    scores : Scores or data frame
        Scores from 0 to 1 that name their proteins.
    path : path
        The file to write.
    ontology : Ontology
        The hierarchy of the terms.
    n_jobs : int, optional
        The number of threads, by default one for each core that this process may use.
    """
    given = as_input(scores, ontology)
    if not given.has_protein_ids:
        raise InputError(
            "A submission needs protein ids. Use hierfast.Scores(values, proteins, terms)."
        )
    propagated = (
        propagate_to_ontology(batch, ontology, n_jobs) for batch in iter_batches(given.scores)
    )
    write_batches(Source(propagated, "long"), path, ontology, content="cafa", n_jobs=n_jobs)


@dataclass
class CheckResult:
    """What `check` found."""

    n_proteins: int
    n_violations: int
    examples: list[Violation]
    breaches: Counter[str]
    """How often a long table breaks each of CAFA's rules."""


def check(
    source: Source, ontology: Ontology, n_examples: int, n_jobs: int | None = None
) -> CheckResult:
    """Look for violations and, in a long table, for breaches of the submission rules."""
    result = CheckResult(0, 0, [], Counter())
    for batch in source.batches:
        levels = None
        if batch.is_sparse:
            from hierfast.io.formats.tables import count_breaches  # which loads Polars

            result.breaches += count_breaches(batch)
            batch, levels = _within_range(batch)
        found = violations(batch, ontology, n_jobs=n_jobs)
        result.n_proteins += len(batch.proteins)
        result.n_violations += len(found)
        for example in islice(found, n_examples - len(result.examples)):
            result.examples.append(example if levels is None else _unranked(example, levels))
    if source.pairs:
        result.breaches += Counter(
            {
                "rows with an obsolete or unknown term": source.pairs.n_unknown,
                "rows that repeat a pair": source.pairs.n_repeated,
            }
        )
    return result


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

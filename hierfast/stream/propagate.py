"""Close annotations upwards from file to file, in flat memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from hierfast.core.containers import Annotations
from hierfast.core.files import FilePath
from hierfast.io.annotations import open_annotations, write_annotations
from hierfast.io.gaf import Filter
from hierfast.ontology import Ontology
from hierfast.stream.reconcile import Progress
from hierfast.transforms.propagate import Slim, propagate, slim_terms
from hierfast.transforms.select import select


@dataclass
class PropagationCounts:
    """How many proteins there were, their annotations before and after, and the ``NOT`` ones."""

    n_proteins: int = 0
    n_before: int = 0
    n_after: int = 0
    n_negated: int = 0


def propagate_file(
    annotations: FilePath,
    output: FilePath,
    ontology: Ontology,
    *,
    terms: FilePath | Iterable[str] | None = None,
    proteins: Iterable[str] | None = None,
    slim: Slim | None = None,
    most_specific: bool = False,
    names: bool = False,
    n_jobs: int | None = None,
    progress: Progress | None = None,
    **filters: Any,
) -> PropagationCounts:
    """`propagate` a file of any size into another, a batch of proteins at a time.

    `terms` names the columns of a bare matrix. `proteins` and the `filters` are those of
    `read_annotations`, `slim` is that of `to_slim`, and `names` that of `write_annotations`.
    """
    kept_terms = None if slim is None else slim_terms(ontology, slim)
    counts = PropagationCounts()

    def closed(batches: Iterable[Annotations]) -> Iterator[Annotations]:
        for batch in batches:
            result = propagate(batch, ontology, n_jobs=n_jobs).align(terms=kept_terms)
            if most_specific:
                result = select(result, ontology, most_specific=True, n_jobs=n_jobs)
            counts.n_proteins += len(batch.proteins)
            counts.n_before += batch.values.nnz
            counts.n_after += result.values.nnz
            counts.n_negated += 0 if batch.negatives is None else batch.negatives.nnz
            yield result
            if progress:
                progress(counts.n_proteins, None)

    with open_annotations(annotations, ontology, proteins, Filter(**filters), terms) as batches:
        write_annotations(closed(batches), output, ontology, names=names)
    return counts

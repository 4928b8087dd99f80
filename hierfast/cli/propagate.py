from collections.abc import Iterable, Iterator

import click

from hierfast.api.propagate import propagate
from hierfast.api.select import select
from hierfast.cli.annotation_options import annotation_options
from hierfast.cli.options import (
    INPUT,
    jobs_option,
    names_option,
    ontology_argument,
    output_option,
    read_slim,
    slim_option,
)
from hierfast.cli.progress import with_progress
from hierfast.errors import counted
from hierfast.io.annotations import open_annotations, write_annotations
from hierfast.io.gaf import Filter
from hierfast.io.ids import read_ids
from hierfast.labelled import Annotations
from hierfast.ontology import Ontology


@click.command("propagate")
@ontology_argument
@click.argument("annotations", type=INPUT)
@output_option
@annotation_options
@click.option("--proteins", type=INPUT, help="Keep the proteins that this file lists.")
@slim_option
@click.option(
    "--most-specific", is_flag=True, help="Keep only terms without an annotated descendant."
)
@names_option
@jobs_option
def command(
    ontology: Ontology,
    annotations: str,
    output: str,
    wanted: Filter,
    proteins: str | None,
    slim: str | None,
    most_specific: bool,
    names: bool,
    n_jobs: int | None,
) -> None:
    """Give the proteins in ANNOTATIONS the ancestors of their terms.

    ANNOTATIONS is GAF, GPAD or a table. The output has a protein and a term on each line.
    """
    kept_terms = read_slim(ontology, slim)
    n_proteins = n_before = n_after = n_negated = 0

    def closed(batches: Iterable[Annotations]) -> Iterator[Annotations]:
        nonlocal n_proteins, n_before, n_after, n_negated
        for batch in batches:
            result = propagate(batch, ontology, n_jobs=n_jobs).align(terms=kept_terms)
            if most_specific:
                result = select(result, ontology, most_specific=True, n_jobs=n_jobs)
            n_proteins += len(batch.proteins)
            n_before += batch.values.nnz
            n_after += result.values.nnz
            n_negated += 0 if batch.negatives is None else batch.negatives.nnz
            yield result

    with open_annotations(
        annotations, ontology, read_ids(proteins) if proteins else None, wanted
    ) as batches:
        write_annotations(closed(with_progress(batches)), output, ontology, names=names)
    click.echo(
        f"{counted(n_before, 'annotation')} of {counted(n_proteins, 'protein')} became {n_after:,}."
        + (f" Left out: {counted(n_negated, 'NOT annotation')}." if n_negated else ""),
        err=True,
    )

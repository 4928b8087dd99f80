from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import click

import hierfast as hf
from hierfast.api.pipeline import Pipeline
from hierfast.cli.method_options import method_options
from hierfast.cli.options import (
    INPUT,
    id_options,
    jobs_option,
    names_option,
    ontology_argument,
    output_option,
    read_slim,
    slim_option,
)
from hierfast.cli.progress import with_progress
from hierfast.errors import counted
from hierfast.io.sources import Layout, Source, open_scores


@click.command("reconcile")
@ontology_argument
@click.argument("scores", type=INPUT, nargs=-1, required=True)
@output_option
@method_options
@click.option(
    "--absent",
    type=click.Choice(["unscored", "zero"]),
    default="unscored",
    show_default=True,
    help="What an ancestor means that a long table lacks.",
)
@click.option(
    "--normalise",
    "--normalize",
    type=click.Choice(["max", "quantile"]),
    help="First bring each term's raw scores into [0, 1].",
)
@click.option(
    "--forbid",
    type=INPUT,
    help="Zero these terms and their descendants first: a GAF's NOT rows, or 'protein term' rows.",
)
@click.option("--forbid-terms", type=INPUT, help="The same for a list of terms and all proteins.")
@slim_option
@click.option("--min-score", type=float, default=0, help="Keep the terms that reach this score.")
@click.option("--most-specific", is_flag=True, help="Keep only terms without a kept descendant.")
@click.option(
    "--top", type=click.IntRange(1), metavar="K", help="Keep each protein's best K terms."
)
@click.option("--per-aspect", is_flag=True, help="Count --top within each aspect.")
@names_option
@click.option("--layout", type=click.Choice(["long", "wide"]), help="[default: as the input]")
@click.option("--cafa", is_flag=True, help="Write a CAFA submission.")
@id_options
@jobs_option
def command(
    ontology: hf.Ontology,
    scores: tuple[str, ...],
    output: str,
    normalise: Any,
    forbid: str | None,
    forbid_terms: str | None,
    slim: str | None,
    names: bool,
    layout: Layout | None,
    cafa: bool,
    terms: str | None,
    proteins: str | None,
    **settings: Any,
) -> None:
    """Make SCORES consistent with ONTOLOGY.

    SCORES is a long table of protein, term and score, a wide table, Parquet, .npz, or
    .npy with --terms. Several are averaged first.
    """
    if cafa and (names or layout == "wide"):
        raise click.UsageError(
            "A CAFA submission has three columns. Leave out --names and --layout."
        )
    pipeline = Pipeline(
        ontology,
        forbidden=hf.read_annotations(forbid, ontology) if forbid else None,
        forbidden_terms=read_slim(ontology, forbid_terms) or (),
        slim=read_slim(ontology, slim),
        **settings,
    )
    n_jobs = pipeline.n_jobs
    with _open_all(scores, ontology, normalise, terms=terms, proteins=proteins) as source:
        results = replace(source, batches=pipeline.run(with_progress(source)))
        if cafa:
            hf.write_cafa(results, output, ontology, n_jobs=n_jobs)
        else:
            if pipeline.selects and not output.endswith((".npy", ".npz")):
                layout = layout or "long"
            hf.write_scores(results, output, ontology, layout=layout, names=names, n_jobs=n_jobs)
    tally = pipeline.tally
    click.echo(
        f"Reconciled {counted(tally.n_proteins, 'protein')} over {counted(tally.n_terms, 'term')} "
        f"with {pipeline.method.name}.\n"
        f"Violations: {tally.violations_before:,} before, {tally.violations_after:,} after.",
        err=True,
    )


@contextmanager
def _open_all(
    paths: tuple[str, ...], ontology: hf.Ontology, normalise: Any, **ids: Any
) -> Iterator[Source]:
    """One file is streamed; normalising and averaging need all the scores at once."""
    if len(paths) == 1 and not normalise:
        with open_scores(paths[0], ontology, **ids) as source:
            yield source
        return
    parts = [hf.read_scores(path, ontology, **ids) for path in paths]
    if normalise:
        parts = [hf.normalise(part, ontology, normalise) for part in parts]
    yield Source.of(parts[0] if len(parts) == 1 else hf.average(parts, ontology))

import sys
from dataclasses import replace

import click

from hierfast.api.submission import check
from hierfast.cli.options import INPUT, id_options, jobs_option, ontology_argument
from hierfast.cli.progress import with_progress
from hierfast.errors import counted
from hierfast.io.scores import open_scores
from hierfast.ontology import Ontology


@click.command("check")
@ontology_argument
@click.argument("scores", type=INPUT)
@click.option("--cafa", is_flag=True, help="Also fail on a breach of CAFA's submission rules.")
@click.option(
    "--show", type=click.IntRange(0), default=5, show_default=True, help="Violations to list."
)
@id_options
@jobs_option
def command(
    ontology: Ontology,
    scores: str,
    cafa: bool,
    show: int,
    terms: str | None,
    proteins: str | None,
    n_jobs: int | None,
) -> None:
    """Report where SCORES break ONTOLOGY, or CAFA's submission rules.

    The exit status is 1 if a child outscores its parent.
    """
    with open_scores(scores, ontology, terms=terms, proteins=proteins) as source:
        found = check(
            replace(source, batches=with_progress(source.batches, source.n_proteins)),
            ontology,
            show,
            n_jobs,
        )
    click.echo(
        f"{counted(found.n_violations, 'violation')} in {counted(found.n_proteins, 'protein')}."
    )
    for v in found.examples:
        click.echo(
            f"  {v.protein}: {v.child} at {v.child_score:.6g} "
            f"is above {v.parent} at {v.parent_score:.6g}"
        )
    is_submission = source.layout == "long" and not found.breaches
    if is_submission:
        click.echo("The rows keep CAFA's rules on scores and terms.")
    elif cafa or found.breaches:
        click.echo("Not a valid CAFA submission; `hierfast reconcile --cafa` writes one.")
        for rule, times in found.breaches.items():
            click.echo(f"  {rule}: {times:,}")
    if found.n_violations or (cafa and not is_submission):
        sys.exit(1)

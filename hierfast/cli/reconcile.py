import click

from hierfast.api.tally import Tally
from hierfast.cli.method_options import method_options
from hierfast.cli.options import INPUT, id_options, jobs_option, ontology_argument, output_option
from hierfast.cli.progress import with_progress
from hierfast.errors import counted
from hierfast.io.sinks import write_scores
from hierfast.io.sources import open_scores
from hierfast.methods import Method
from hierfast.ontology import Ontology


@click.command("reconcile")
@ontology_argument
@click.argument("scores", type=INPUT)
@output_option
@method_options
@id_options
@jobs_option
def command(
    ontology: Ontology,
    scores: str,
    output: str,
    method: Method,
    terms: str | None,
    proteins: str | None,
    n_jobs: int | None,
) -> None:
    """Make SCORES consistent with ONTOLOGY.

    SCORES is a wide table, a .npz file, or a .npy file with --terms.
    """
    tally = Tally()
    with open_scores(scores, ontology, terms=terms, proteins=proteins) as source:
        batches = with_progress(source)
        write_scores((tally.reconcile(b, ontology, method, n_jobs=n_jobs) for b in batches), output)
    click.echo(
        f"Reconciled {counted(tally.n_proteins, 'protein')} over {counted(tally.n_terms, 'term')} "
        f"with {method.name}.\n"
        f"Violations: {tally.violations_before:,} before, {tally.violations_after:,} after.",
        err=True,
    )

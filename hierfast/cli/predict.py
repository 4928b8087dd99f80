from typing import Any

import click
import polars as pl

from hierfast.api.annotation.predict import predict_file
from hierfast.cli.options import INPUT, OUTPUT, file_option, jobs_option, output_option
from hierfast.cli.progress import progress_bar
from hierfast.cli.source_options import source_options
from hierfast.errors import counted, examples
from hierfast.io.results import write_table

_MOST_SHOWN = 20


@click.command("predict")
@click.argument("model", type=INPUT)
@source_options
@file_option("--proteins", help="Only these proteins: a file of one id a line.")
@output_option
@click.option(
    "--summary",
    is_flag=True,
    help="For people: the most specific named terms above the validated threshold, with sources.",
)
@click.option(
    "--unannotated",
    "listing",
    type=OUTPUT,
    help="Write all the proteins that it has nothing for, and why, to this file.",
)
@jobs_option
def command(model: str, output: str, listing: str | None, **options: Any) -> None:
    """Annotate proteins with a MODEL from `train`.

    Writes consistent scores as a long table, and lists the proteins that it has nothing for.
    """
    with progress_bar() as progress:
        reasons = predict_file(model, output, progress=progress, **options)
    if listing:
        write_table([pl.DataFrame({"protein": [*reasons], "reason": [*reasons.values()]})], listing)
    for reason in dict.fromkeys(reasons.values()):
        proteins = [protein for protein, why in reasons.items() if why == reason]
        shown = examples(proteins, _MOST_SHOWN if listing else len(proteins))
        click.echo(f"{counted(len(proteins), 'protein')} ({reason}): {shown}", err=True)

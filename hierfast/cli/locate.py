import json
import sys
from typing import Any

import click
import polars as pl

from hierfast.api.locate.examples import Examples
from hierfast.api.locate.methods import LINEAR, METHODS, make_predictor
from hierfast.api.locate.model import LocationModel
from hierfast.cli.locate_inputs import (
    example_arguments,
    labels_option,
    parameter_options,
    protein_options,
    read_given,
    refuse_with_arff,
)
from hierfast.cli.options import INPUT, OUTPUT, file_option, jobs_option
from hierfast.cli.source_options import model_option
from hierfast.errors import counted
from hierfast.io.annotations.term_counts import read_term_counts
from hierfast.io.arff import read_arff
from hierfast.io.results import write_table
from hierfast.localize import HeldOut
from hierfast.metrics.text import format_table


def _folds(text: str) -> int | str:
    if text != "loo" and not (text.isdecimal() and int(text) > 1):
        raise click.BadParameter("Give a number from 2 up, or loo.")
    return text if text == "loo" else int(text)


@click.group("locate")
def command() -> None:
    """Predict subcellular locations from GO terms."""


@command.command()
@example_arguments
@click.option(
    "-m", "--method", type=click.Choice(list(LINEAR)), default="ad-svm", show_default=True
)
@parameter_options
@model_option
def train(data: Examples, output: str, **options: Any) -> None:
    """Learn locations from an ARFF file, or from the GO terms of proteins and their homologs.

    ANNOTATIONS is GAF, GPAD or a table. What is not given of the weighting, C, rho and theta is
    chosen by cross-validation.
    """
    model = LocationModel.train(data, verbose=sys.stderr.isatty(), **options)
    model.save(output)
    settings = "".join(f", {name} {value:g}" for name, value in model.parameters.items())
    click.echo(
        f"Trained {model.method} on {counted(len(data.Y), 'protein')} and "
        f"{counted(len(model.locations), 'location')}: weighting {model.weighting}{settings}.",
        err=True,
    )


@command.command()
@example_arguments
@click.option(
    "-m", "--method", type=click.Choice(list(METHODS)), default="ad-svm", show_default=True
)
@parameter_options
@click.option("--folds", type=_folds, default="5", show_default=True, metavar="NUMBER|loo")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the tables.")
def evaluate(data: Examples, folds: int | str, as_json: bool, **options: Any) -> None:
    """Cross-validate what `train` would learn, or another multi-label method."""
    held = data.evaluate(make_predictor(**options), folds, verbose=sys.stderr.isatty())
    summary = _summary(held, data)
    if as_json:
        click.echo(json.dumps(summary, indent=2))
        return
    overall = [{"measure": name, "value": value} for name, value in summary["overall"].items()]
    click.echo(f"{_table(overall, 1)}\n\n{_table(summary['locations'], 1 + any(data.names))}\n")
    click.echo(
        f"{counted(len(data.Y), 'protein')}, of which {summary['no_usable_term']:,} had no usable "
        "term and got no location."
    )


@command.command()
@click.argument("model", type=INPUT)
@click.argument("arff", type=INPUT, required=False)
@protein_options
@file_option("--annotations", help="Their own terms, if the model's reference lacks them.")
@labels_option
@click.option("--all", "is_all", is_flag=True, help="Also list the locations not predicted.")
@click.option("-o", "--output", default="-", type=OUTPUT, metavar="FILE", help="[default: print]")
@jobs_option
def predict(
    model: str,
    arff: str | None,
    annotations: str | None,
    labels: str | None,
    is_all: bool,
    output: str,
    n_jobs: int | None,
    **paths: Any,
) -> None:
    """Write locations and confidences for sequences, accessions or the rows of ARFF."""
    trained = LocationModel.load(model)
    if arff is not None:
        if trained.reference is not None:
            raise click.UsageError(f"Say what {arff} is, with --sequences, --proteins or --hits.")
        refuse_with_arff({"annotations", *paths})
        table = trained.predict_arff(read_arff(arff, labels=labels))
    else:
        ontology = trained.require_reference().ontology
        own = None if annotations is None else read_term_counts(annotations, ontology)
        table = trained.predict(**read_given(paths), annotations=own, n_jobs=n_jobs)
    shown = table if is_all else table.filter(pl.col("status") != "not predicted")
    write_table([shown.with_columns(pl.col("confidence").round(4))], output)


def _summary(held: HeldOut, data: Examples) -> dict[str, Any]:
    found = held.measures
    names = {"name": data.names} if any(data.names) else {}
    locations = {"location": data.locations, **names, "proteins": found.n_true, **found.by_location}
    return {
        "proteins": len(data.Y),
        "no_usable_term": int((~held.usable).sum()),
        "overall": found.overall,
        "locations": pl.DataFrame(locations).to_dicts(),
    }


def _table(rows: list[dict[str, Any]], n_left: int) -> str:
    def text(value: Any) -> str:
        return f"{value:.3f}" if isinstance(value, float) else str(value)

    return format_table([{name: text(it) for name, it in row.items()} for row in rows], n_left)

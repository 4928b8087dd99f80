import json
from functools import partial
from typing import Any

import click
from tqdm import tqdm

from hierfast.api.evaluation.compare import compare
from hierfast.cli.benchmark_options import benchmark_options
from hierfast.cli.options import INPUT, id_options, ontology_argument
from hierfast.io.annotations import read_annotations
from hierfast.io.annotations.gaf import Filter
from hierfast.io.scores import read_scores
from hierfast.ontology import Ontology


@click.command("compare")
@ontology_argument
@click.argument("scores", type=INPUT)
@benchmark_options
@click.option(
    "-m",
    "--methods",
    metavar="NAMES",
    help="Comma-separated, or 'all'.  [default: all but the slower ones that learn]",
)
@click.option("--folds", type=int, default=5, show_default=True, help="For tuning.")
@click.option("--seed", type=click.IntRange(0), default=0, help="For the folds and the bootstrap.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table.")
@id_options
def command(
    ontology: Ontology,
    scores: str,
    truth: str,
    wanted: Filter,
    settings: dict[str, Any],
    scope: dict[str, Any],
    preset: str | None,
    methods: str | None,
    folds: int,
    seed: int,
    as_json: bool,
    **ids: str | None,
) -> None:
    """Show what each reconciler gains on SCORES, judged on held-out proteins of TRUTH."""
    found = compare(
        read_scores(scores, ontology, **ids),
        read_annotations(truth, ontology, **vars(wanted)),
        ontology,
        methods.replace(",", " ").split() if methods else None,
        folds=folds,
        preset=preset,
        random_state=seed,
        progress=partial(tqdm, unit=" runs", leave=False, disable=None),
        **scope,
        **settings,
    )
    summary = {
        "metric": found.metric,
        "flat": found.flat,
        "informative": found.informative,
        "methods": found.table.to_dicts(),
    }
    click.echo(json.dumps(summary, indent=2) if as_json else found)

import click

from hierfast.api.evaluation.frequencies import naive_scores
from hierfast.cli.annotation_options import annotation_options
from hierfast.cli.options import INPUT, ontology_argument, output_option
from hierfast.io.annotations import read_annotations
from hierfast.io.annotations.gaf import Filter
from hierfast.io.ids import read_ids
from hierfast.io.scores import Source
from hierfast.io.sinks import write_scores
from hierfast.ontology import Ontology
from hierfast.scale.batches import batches


@click.command("naive")
@ontology_argument
@click.argument("annotations", type=INPUT)
@click.argument("proteins", type=INPUT)
@output_option
@click.option(
    "--min-score", type=float, default=0.01, show_default=True, help="Leave out rarer terms."
)
@annotation_options
def command(
    ontology: Ontology,
    annotations: str,
    proteins: str,
    output: str,
    min_score: float,
    wanted: Filter,
) -> None:
    """Predict CAFA's baseline: each term's frequency in ANNOTATIONS, for all PROTEINS.

    PROTEINS has an id at the start of each line.
    """
    known = read_annotations(annotations, ontology, **vars(wanted))
    scores = naive_scores(known, ontology, dict.fromkeys(read_ids(proteins)), min_score=min_score)
    write_scores(Source(batches(scores), "long", len(scores.proteins)), output, ontology)

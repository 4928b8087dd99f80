import click

from hierfast.api.evaluation.frequencies import information_accretion
from hierfast.cli.annotation_options import annotation_options
from hierfast.cli.options import INPUT, OUTPUT, ontology_argument
from hierfast.io.annotations import read_annotations
from hierfast.io.annotations.gaf import Filter
from hierfast.io.text.dialect import guard
from hierfast.io.workspace import open_output
from hierfast.ontology import Ontology


@click.command("ia")
@ontology_argument
@click.argument("annotations", type=INPUT)
@click.option(
    "-o", "--output", default="-", type=OUTPUT, help="The file to write.  [default: print]"
)
@annotation_options
def command(ontology: Ontology, annotations: str, output: str, wanted: Filter) -> None:
    """Compute each term's information accretion from ANNOTATIONS, for evaluate --ia."""
    bits = information_accretion(read_annotations(annotations, ontology, **vars(wanted)), ontology)
    with open_output(output) as stream:
        stream.write("".join(f"{guard(term)}\t{value}\n" for term, value in bits.items()).encode())

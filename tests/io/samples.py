"""A small ontology, and ways to make and compare tables over it."""

from contextlib import chdir

from click.testing import CliRunner

from hierfast import Ontology
from hierfast.cli import main

# G:1 is above G:2 and G:3, and G:2 is above G:4. G:9 is an old id of G:4.
TOY = Ontology(
    ["G:1", "G:2", "G:3", "G:4"],
    [0, 0, 1],
    [1, 2, 3],
    names=["root", "left, upper", "right", "leaf"],
    aspects=["process"] * 4,
    aliases={"G:9": "G:4"},
)
TOY_OBO = """format-version: 1.2
default-namespace: process
[Term]
id: G:1
name: root
[Term]
id: G:2
name: left, upper
subset: small
is_a: G:1
[Term]
id: G:3
name: right
is_a: G:1
[Term]
id: G:4
name: leaf
is_a: G:2
"""


def rows(data):
    """The sorted rows of a container or of a long frame."""
    frame = data.to_frame() if hasattr(data, "proteins") else data
    return sorted(frame.rows() if hasattr(frame, "rows") else frame.itertuples(False, None))


def gaf_row(protein, term, qualifier="enables", evidence="IDA", taxon="9606", date="20200131"):
    start = f'DB\t{protein}\tsym\t{qualifier}\t{term}\tPMID:1\t{evidence}\t\tP\t5" end, of\t'
    return f"{start}\tprotein\ttaxon:{taxon}\t{date}\tDB\n"


def run(folder, command, stdin=None, **files):
    """Run `command`, with the toy ontology, in a `folder` that holds these `files`."""
    for name, text in {"toy": TOY_OBO, **files}.items():
        (folder / name).write_text(text)
    name, *arguments = command.split()
    with chdir(folder):
        return CliRunner().invoke(main, [name, "toy", *arguments], stdin, catch_exceptions=False)

"""What is fuzzed. Given any file, a target must return or raise `InputError`."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from struct import iter_unpack
from unittest.mock import patch
from zipfile import ZipFile

import numpy as np

import hierfast as hf
from hierfast.io import text as table
from hierfast.io.annotations import read_term_counts
from hierfast.io.ids import read_ids
from hierfast.io.lookups import read_locations, read_term_values
from hierfast.io.species import read_constraints
from hierfast.localize.model import LocationModel

SEEDS = Path(__file__).parent / "seeds"
MODELS = Path(__file__).parents[1] / "data"
GO = hf.Ontology(["GO:1", "GO:2", "GO:3", "01"], [0, 0], [1, 2], aliases={"GO:9": "GO:3"})

Reader = Callable[[Path], object]


def ontology(path: Path) -> None:
    read = hf.read_ontology(path)
    hf.reconcile(np.linspace(0, 1, len(read)), read)


def edited(model: str, read: Reader, path: Path) -> None:
    """Checksums would refuse any change, so the input lists changes to an archive's members."""
    with ZipFile(MODELS / model) as archive:
        members = {name: bytearray(archive.read(name)) for name in archive.namelist()}
    edits, contents = path.read_bytes(), list(members.values())
    for member, place, value in iter_unpack("<BHB", edits[: len(edits) // 4 * 4]):
        content = contents[member % len(contents)]
        content[place % len(content)] = value
    with ZipFile(copy := path.with_suffix(".model"), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    read(copy)


def written(path: Path) -> None:
    """The lines of the input are ids, which each format must give back or refuse."""
    lines = path.read_text(errors="replace").replace("\ufeff", "").split("\n")
    proteins = tuple(filter(None, dict.fromkeys(map(str.strip, lines))))
    scores = hf.Scores(np.full((len(proteins), len(GO)), 0.5), proteins, GO.terms)
    for name, layout in [("tsv", "long"), ("csv", "long"), ("csv", "wide"), ("npy", "wide")]:
        with suppress(hf.InputError):
            hf.write_scores(scores, copy := path.with_suffix(f".{name}"), layout=layout)
            assert hf.read_scores(copy, GO).proteins == proteins


ANNOTATIONS: list[Reader] = [
    hf.read_annotations,
    partial(hf.read_annotations, ontology=GO, evidence="experimental"),
    partial(read_term_counts, ontology=GO),
]
SCORES: list[Reader] = [hf.read_scores, partial(hf.read_scores, ontology=GO)]
TARGETS: dict[str, list[Reader]] = {
    "obo": [ontology],
    "edges": [ontology],
    "schemes": [ontology],
    "gaf": [*ANNOTATIONS, partial(hf.read_annotations, taxa=9606, since="2020-01-01")],
    "annotations": ANNOTATIONS,
    "tools": [*SCORES, *ANNOTATIONS, partial(hf.read_scores, columns=[1, 2])],
    "long": SCORES,
    "wide": SCORES,
    "arrays": [partial(hf.read_scores, terms=GO.terms), partial(hf.read_features, ids=["P1"])],
    "parquet": [*SCORES, hf.read_features],
    "written": [written],
    "ids": [read_ids, partial(read_ids, expected=3), read_term_values, read_constraints],
    "arff": [hf.read_arff],
    "features": [hf.read_features, partial(hf.read_features, ids=["P1", "P2"])],
    "networks": [hf.read_network],
    "locations": [read_locations],
    "fasta": [hf.read_fasta],
    "hits": [hf.read_hits],
    "model": [
        partial(edited, "annotator-format-1.model", hf.read_model),
        partial(edited, "locations.model", LocationModel.load),
    ],
}


def run(target: str, path: Path) -> int:
    """Read `path` in each way, and count the ways that gave a result.

    A small sample and small blocks let short files reach all paths.
    """
    n_results = 0
    with patch.multiple(table, BLOCK_BYTES=64, SAMPLE_ROWS=3):
        for read in TARGETS[target]:
            with suppress(hf.InputError):
                read(path)
                n_results += 1
    return n_results

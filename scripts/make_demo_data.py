"""Cuts the demo's extract out of the full data set: python scripts/make_demo_data.py DATA."""

import gzip
import sys
from pathlib import Path

import numpy as np

import hierfast as hf

TARGET = Path(hf.__file__).with_name("data")
N_PROTEINS = 128


def write_gzip(name, lines):
    (TARGET / name).write_bytes(gzip.compress("".join(lines).encode(), mtime=0))


def stanzas(go):
    yield "format-version: 1.2\ndata-version: releases/2022-07-01\n"
    for term in sorted(go):
        yield f"\n[Term]\nid: {term}\nname: {go.name(term)}\nnamespace: {go.aspect(term)}\n"
        yield from (f"is_a: {parent}\n" for parent in go.parents(term))


def main(data):
    go = hf.read_ontology(data / "go/go-2022-07-01.obo.gz")
    flat = hf.read_scores(data / "human/flat_scores.npz")
    _, distinct = np.unique(flat.values, axis=0, return_index=True)
    rows = np.sort(distinct)[:N_PROTEINS]
    proteins = np.array(flat.proteins)[rows]
    scores = flat.values[rows].round(4)
    np.savez_compressed(TARGET / "scores.npz", scores=scores, proteins=proteins, terms=flat.terms)
    write_gzip("go.obo.gz", stanzas(go.subset(flat.terms)))
    truth = hf.read_annotations(data / "human/human.gaf.gz", go, proteins=proteins)
    scored = hf.to_slim(truth, go, flat.terms)
    hf.write_annotations(hf.select(scored, go, most_specific=True), TARGET / "truth.tsv.gz")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

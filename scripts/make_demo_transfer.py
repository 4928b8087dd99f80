"""Makes the demo's predictions by homology: python scripts/make_demo_transfer.py DATA.

It needs DIAMOND, and the ontology that make_demo_data.py wrote.
"""

import gzip
import sys
from pathlib import Path

import numpy as np

import hierfast as hf
from hierfast.learn.sequences import search
from hierfast.learn.similarity import weighted_vote

TARGET = Path(hf.__file__).with_name("data")
N_QUERIES = 1500


def write_gzip(name, rows):
    text = "".join("\t".join(row) + "\n" for row in sorted(rows))
    (TARGET / name).write_bytes(gzip.compress(text.encode(), mtime=0))


def main(data):
    whole = hf.read_ontology(data / "go/go-2022-07-01.obo.gz")
    go = hf.read_ontology(TARGET / "go.obo.gz")
    sequences = hf.read_fasta(data / "human/sequences.fasta.gz")
    # Most other evidence is itself transferred between homologs.
    found = hf.read_annotations(data / "human/human.gaf.gz", whole, evidence="experimental")
    labels = hf.to_slim(found, whole, go.terms).align(terms=go.terms)
    proteins = sorted(set(labels.proteins) & set(sequences))
    shuffled = np.random.default_rng(0).permutation(proteins).tolist()
    queries = {it: sequences[it] for it in sorted(shuffled[:N_QUERIES])}
    held_out = set(queries.values())
    reference = {it: sequences[it] for it in proteins if sequences[it] not in held_out}

    hits = search(queries, reference)
    votes = weighted_vote(hits.values, labels.align(reference).values).toarray().round(2)
    # A term that scores what its best child does is implied, and would only take up room.
    best_child = np.zeros_like(votes)
    for term in go:
        if children := list(map(go.index, go.children(term))):
            best_child[:, go.index(term)] = votes[:, children].max(axis=1)
    rows, columns = np.nonzero(votes > best_child)
    pairs = zip(np.array(hits.proteins)[rows], np.array(go.terms)[columns], strict=True)
    scores = [(*pair, f"{it:g}") for pair, it in zip(pairs, votes[rows, columns], strict=True)]
    write_gzip("transfer.tsv.gz", scores)
    truth = hf.select(labels.align({row[0] for row in scores}), go, most_specific=True)
    write_gzip("transfer_truth.tsv.gz", truth.to_frame().rows())
    print(f"{len(truth.proteins)} queries had a hit among {len(reference)} proteins.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""From sequence to location on Swiss-Prot: ``python -m benchmarks.localization_swissprot``."""

import argparse
import logging
from itertools import product

from tqdm import tqdm

import hierfast as hf
from benchmarks.inputs import DATA
from hierfast.io.annotations import read_term_counts
from hierfast.io.fasta import read_fasta
from hierfast.io.hits import read_hits
from hierfast.localize import GOVectors, measure, slim_locations
from hierfast.localize.examples import Examples, find_hits
from hierfast.localize.model import LINEAR, make_predictor
from hierfast.metrics.report import format_table

SLIM = {
    "GO:0005576": "extracellular region",
    "GO:0005634": "nucleus",
    "GO:0005737": "cytoplasm",
    "GO:0005739": "mitochondrion",
    "GO:0005773": "vacuole",
    "GO:0005777": "peroxisome",
    "GO:0005783": "endoplasmic reticulum",
    "GO:0005794": "Golgi apparatus",
    "GO:0005856": "cytoskeleton",
    "GO:0005886": "plasma membrane",
    "GO:0009536": "plastid",
}
# The files list each pair once, so frequencies differ from 0 and 1 only at ancestors.
VECTORS = {
    "terms alone": {},
    "0/1, ancestors": {"ancestors": True, "frequency": False},
    "frequency, ancestors": {"ancestors": True},
}


def scored(name, n_homologs, vectors, predict, test):
    """A row of the table. `vectors` is fitted, and holds the test proteins' hits."""
    strict, lenient = (
        predict(vectors.set_params(identical_hits=it).transform(test.proteins))
        for it in (False, True)
    )
    figures = measure(test.values, strict).overall
    figures["with_identical_hits"] = measure(test.values, lenient).actual_accuracy
    row = {"vectors": name, "homologs": str(n_homologs), "none": str((strict.sum(1) == 0).sum())}
    return row | {key: f"{value:.3f}" for key, value in figures.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train-hits", help="of the training set in itself; default: run DIAMOND")
    parser.add_argument("--method", choices=LINEAR, default="ad-svm")
    parser.add_argument("--homologs", type=int, nargs="+", default=[1, 2, 4, 8])
    options = parser.parse_args()
    if not (folder := DATA / "swissprot").is_dir():
        parser.error(f"no data in {DATA}: set HIERFAST_DATA to its folder")
    logging.getLogger("hierfast").setLevel(logging.ERROR)
    go = hf.read_ontology(DATA / "go/go-2022-07-01.obo.gz")
    counts, truth = (
        read_term_counts(folder / f"{it}_terms.tsv.gz", go) for it in ("train", "test")
    )
    train, test = (slim_locations(it, go, SLIM) for it in (counts, truth))
    sequences = read_fasta(folder / "train_sequences.fasta.gz")
    hits = read_hits(options.train_hits) if options.train_hits else None
    hits = find_hits(train.proteins, hits, sequences, sequences, max(options.homologs), None)
    test_hits = read_hits(folder / "test_vs_train.diamond.tsv.gz")

    copied = GOVectors(train, go, test_hits, source="homologs", terms=train.terms).fit([])
    rows = [scored("best located hit, copied", 1, copied, lambda X: X > 0, test)]
    for (name, settings), n in tqdm(list(product(VECTORS.items(), options.homologs)), disable=None):
        data = Examples.from_go(counts, go, train, hits=hits, n_homologs=n, **settings)
        model = make_predictor(options.method, weighting="unit", cv=3)
        model.fit(data.vectors.fit_transform(data.X), data.Y)
        rows.append(scored(name, n, data.vectors.set_params(hits=test_hits), model.predict, test))
    print(
        f"{options.method}: {len(train.proteins):,} training and {len(test.proteins):,} test "
        f"proteins at {len(SLIM)} locations. The penalty and theta are\nchosen in the training "
        "set. Self hits and hits of 100% identity are left out, but for the last\ncolumn's actual "
        "accuracy. 'none' counts the proteins without a usable term, which are wrong.\n"
    )
    print(format_table(rows))


if __name__ == "__main__":
    main()

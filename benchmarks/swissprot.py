"""``hierfast train`` and ``predict`` on the Swiss-Prot split, beside bit-score transfer.

Run it with ``python -m benchmarks.swissprot``, on a quiet machine.
"""

import logging
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import hierfast as hf
from benchmarks.inputs import DATA
from benchmarks.process import HIERFAST, Process
from hierfast.learn.sequences import transfer
from hierfast.metrics.report import format_table

ROUNDS = 3


def accuracy(go, folder, predictions):
    hits = hf.read_hits(folder / "test_vs_train.diamond.tsv.gz")
    truth = hf.read_annotations(folder / "test_terms.tsv.gz", go)
    # A protein with nothing but a root has nothing to find.
    truth = truth.align(terms=go.terms[len(go.roots) :])
    known = hf.read_annotations(folder / "train_terms.tsv.gz", go)
    scores = {
        "bit-score transfer": transfer(hits, known, go),
        "best-hit transfer": transfer(hits, known, go, "best-hit"),
        "train, predict": hf.read_scores(predictions, go),
    }
    hits = hits.align(truth.proteins)
    best = hits.identity[range(len(truth.proteins)), hits.values.argmax(axis=1)]
    subsets = {
        "all": best >= 0,
        "best hit under 40%": (best > 0) & (best < 0.4),
        "no hit": best == 0,
    }
    rows = []
    for subset, is_in in subsets.items():
        own = truth.align(
            protein for protein, kept in zip(truth.proteins, is_in, strict=True) if kept
        )
        for name, values in scores.items():
            fmax = hf.evaluate(values.align(own.proteins), own, go, roots=False).fmax
            row = {"proteins": f"{subset} ({is_in.sum():,})", "method": name}
            rows.append(row | {aspect: f"{value:.3f}" for aspect, value in fmax.items()})
    print(format_table(rows, n_left=2))


def main():
    logging.getLogger("hierfast").setLevel(logging.ERROR)
    obo, folder = DATA / "go/go-2022-07-01.obo.gz", DATA / "swissprot"
    known, new = folder / "train_sequences.fasta.gz", folder / "test_sequences.fasta.gz"
    with TemporaryDirectory() as scratch:
        model, out, db, hits = (Path(scratch, name) for name in ("model", "out.tsv", "db", "hits"))
        labels = folder / "train_terms.tsv.gz"
        train = Process(*HIERFAST, "train", obo, labels, "--sequences", known, "-o", model)
        print(f"train: {train.timed():.0f} s, {train.peak_mb:,.0f} MB")
        Process("diamond", "makedb", "--in", known, "-d", db)()
        search = Process("diamond", "blastp", "--more-sensitive", "-q", new, "-d", db, "-o", hits)
        predict = Process(*HIERFAST, "predict", model, "--sequences", new, "-o", out)
        rounds = [(predict.timed(), search.timed()) for _ in range(ROUNDS)]
        ours, theirs = map(median, zip(*rounds, strict=True))
        print(
            f"predict: {ours / theirs:.2f}x DIAMOND's search ({ours:.1f} s against {theirs:.1f} s)"
        )
        accuracy(hf.read_ontology(obo), folder, out)


if __name__ == "__main__":
    main()

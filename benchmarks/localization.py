"""Accuracy on the virus, plant and eukaryote sets: ``python -m benchmarks.localization``."""

import argparse

from benchmarks.inputs import DATA
from hierfast.io.arff import read_arff
from hierfast.localize import ADSVM, hold_out
from hierfast.localize.model import LINEAR, METHODS, make_predictor
from hierfast.metrics.report import format_table

FOLDS = {"virus": "loo", "plant": 20, "eukaryote": 5}
KNOWN = {
    "virus": "mGOASVM as published 0.889; scikit-learn's SVC (C=0.1, leave-one-out) 0.855",
    "plant": "mGOASVM as published 0.874; scikit-learn's SVC (C=0.1, 20 folds) 0.726 to 0.761",
    "eukaryote": "none",
}


def row(name, held, **more):
    return {"method": name, **more, **{k: f"{it:.3f}" for k, it in held.measures.overall.items()}}


def run(name, methods, folds):
    data = read_arff(DATA / f"public/localization/{name.title()}GO.arff.gz")
    plain = hold_out(ADSVM(C=0.1, theta=0), data.X, data.Y, folds)
    rows = [
        row(f"plain, C=0.1, theta={theta}", plain.decided_by(ADSVM(theta=theta)))
        for theta in (0, 0.6)
    ]
    locations = [
        {"location": location, "proteins": str(count)}
        for location, count in zip(data.ontology.terms, plain.measures.n_true, strict=True)
    ]
    for method in methods:
        held = hold_out(make_predictor(method), data.X, data.Y, folds)
        rows.append(row(method, held))
        accuracies = held.measures.by_location["locative_accuracy"]
        for location, accuracy in zip(locations, accuracies, strict=True):
            location |= {method: f"{accuracy:.3f}"} if method in LINEAR else {}
    print(f"{name}: {len(data.Y):,} proteins, {(~plain.usable).sum()} without a usable term")
    print(f"Folds: {folds}. Known actual accuracy: {KNOWN[name]}.\n")
    print(f"{format_table(rows)}\n\nLocative accuracy\n{format_table(locations)}\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=FOLDS, default=list(FOLDS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    options = parser.parse_args()
    if not DATA.is_dir():
        parser.error(f"no data in {DATA}: set HIERFAST_DATA to its folder")
    print(
        "The published figures used richer features: term frequencies, where these files hold 0\n"
        "and 1. The four linear predictors choose their weighting, penalty and theta inside each\n"
        "training fold. The plain rows and the other methods have fixed parameters.\n"
    )
    for name in options.sets:
        run(name, options.methods, FOLDS[name])


if __name__ == "__main__":
    main()

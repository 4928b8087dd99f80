"""The stack's accuracy on real predictions: ``python -m benchmarks.stack [PART ...]``.

The parts ``valid``, ``taxa``, ``human``, ``known`` and ``yeast`` serve to choose its design. The
others are only reported.
Fmax leaves out the roots, and is pooled over five folds of the proteins.
Aspects are printed in alphabetical order: BP / CC / MF.
"""

import logging
import sys
from functools import cache

import numpy as np
import polars as pl
from scipy.sparse import csr_array

import hierfast as hf
from benchmarks import yeast as yeast_data
from benchmarks.inputs import DATA
from hierfast import learn
from hierfast.core.containers import concat_batches, expand_to_ontology
from hierfast.core.folds import Folds
from hierfast.core.propagation import annotated_aspects, most_specific
from hierfast.core.ranking import as_labels, at_least, filter_pairs, row_indices, values_at

CAFA3, PREDICTIONS = DATA / "public/cafa3", DATA / "public/predictions"
BLEND_WEIGHTS = np.arange(0.1, 1, 0.1)


@cache
def go_2016():
    return hf.read_ontology(CAFA3 / "go-2016-reconstructed.obo.gz")


@cache
def labels(name):
    return hf.read_annotations(CAFA3 / f"{name}_terms.tsv.gz", go_2016())


@cache
def diamond(name):
    """Bit-score transfer from the training proteins."""
    if name == "test":
        hits = hf.read_hits(CAFA3 / "test_vs_train.diamond.tsv.gz")
    else:
        hits = learn.search(
            *(hf.read_fasta(CAFA3 / f"{it}_sequences.fasta.gz") for it in (name, "train"))
        )
    return learn.transfer(hits, labels("train"), go_2016())


def cross_validated(sources, truth, ontology, reference=None, known=None):
    """Each protein's scores from a stack that was fitted on the other folds."""
    ids = np.array(truth.proteins)
    if reference is not None:
        reference = reference.align(sorted(set(reference.proteins) - set(ids)))
    parts = []
    for train, test in Folds(np.random.default_rng(0).permutation(len(ids)) % 5):
        fit_on, new = ([it.align(ids[rows]) for it in sources] for rows in (train, test))
        stack = hf.fit_method(
            "stack", fit_on, truth.align(ids[train]), ontology, reference=reference, known=known
        )
        parts.append(hf.reconcile(new, ontology, stack, known=known))
    return concat_batches(parts)


def measure(scores, truth, ontology, metric="f", **options):
    report = hf.evaluate(scores, truth, ontology, roots=False, **options)
    return report.best(metric)[metric].to_numpy()


def show(title, values, base=None):
    gain = "" if base is None else f"  mean gain {(values - base).mean():+.4f}"
    print(f"  {title:<34}{' / '.join(f'{it:.3f}' for it in values)}{gain}", flush=True)


def calibration_error(scores, truth, ontology):
    """The largest gap between score and precision, over the tenths that have 500 pairs."""
    scores = expand_to_ontology(at_least(scores), ontology)
    true = hf.propagate(truth, ontology).align(scores.proteins).values
    rows, terms = row_indices(scores.values), scores.values.indices
    kept = annotated_aspects(true, ontology)[rows, ontology.aspect_codes[1][terms]]
    kept &= ontology.depths[terms] > 0
    values, is_true = scores.values.data[kept], values_at(true, rows, terms)[kept]
    tenths = np.minimum(values * 10, 9).astype(int)
    sizes = np.bincount(tenths)
    return abs(np.bincount(tenths, values - is_true) / sizes.clip(1))[sizes >= 500].max()


def judge(name, sources, truth, controls=True):
    """Print the stack's figures beside those of `max` and of the best blend on these proteins."""
    go, reference = go_2016(), labels("train")
    sources = [it.align(truth.proteins) for it in sources]
    plain = hf.reconcile(sources, go, "max")
    stacked, base = cross_validated(sources, truth, go, reference), measure(plain, truth, go)
    print(name)
    show("max", base)
    show("stack", measure(stacked, truth, go), base)
    print(f"  largest calibration error {calibration_error(stacked, truth, go):.3f}")
    if controls:
        blend = hf.fit_method("frequency-blend", sources, truth, go, reference=reference)
        blends = [hf.reconcile(sources, go, blend, weight=weight) for weight in BLEND_WEIGHTS]
        show("best blend", np.max([measure(it, truth, go) for it in blends], axis=0), base)
        show("no reference", measure(cross_validated(sources, truth, go), truth, go), base)
        ia = hf.information_accretion(reference, go)
        for metric in "f_w", "s_w":
            for title, scores in ("max", plain), ("stack", stacked):
                show(f"{metric} of {title}", measure(scores, truth, go, metric, ia=ia))


def valid():
    judge("DIAMOND on valid", [diamond("valid")], labels("valid"))


def taxa():
    """Fit on some taxa of ``valid``, and apply to the others."""
    go, ids = go_2016(), np.array(labels("valid").proteins)
    table = pl.read_csv(CAFA3 / "taxa.tsv.gz", separator="\t", has_header=False, infer_schema=False)
    taxon = np.array(list(map(dict(table.rows()).get, ids)))
    is_mammal = np.isin(taxon, ["9606", "10090", "10116"])
    for name, is_new in ("plants", taxon == "3702"), ("mammals", is_mammal), ("others", ~is_mammal):
        fit_on, new = (diamond("valid").align(ids[rows]) for rows in (~is_new, is_new))
        reference = labels("train").align(sorted({*labels("train").proteins} - {*ids}))
        stack = hf.fit_method("stack", fit_on, labels("valid"), go, reference=reference)
        truth = labels("valid").align(new.proteins)
        print(f"DIAMOND on valid, applied to {name} and fitted on the rest")
        show("max", base := measure(hf.reconcile(new, go, "max"), truth, go))
        show("stack", measure(hf.reconcile(new, go, stack), truth, go), base)


def predictors():
    go = go_2016()
    preliminary = hf.read_annotations(PREDICTIONS / "preliminary_truth.tsv.gz", go)
    similar = hf.read_scores(PREDICTIONS / "gopredsim.tsv.gz", go)
    judge("goPredSim", [similar], labels("test"))
    judge("DIAMOND", [diamond("test")], labels("test"))
    judge("GoFDR", [hf.read_scores(PREDICTIONS / "gofdr.tab.gz", go)], preliminary)
    judge("goPredSim and DIAMOND", [similar, diamond("test")], labels("test"), controls=False)


def deepgo():
    """Each aspect has a file of its own, and is judged on the proteins in that file."""
    go = go_2016()
    truth = hf.read_annotations(PREDICTIONS / "preliminary_truth.tsv.gz", go)
    for name in "bp", "cc", "mf":
        scores = hf.read_scores(PREDICTIONS / f"deepgo_{name}.npz", go)
        aspect = go.aspect(next(term for term in scores.terms if term in go))
        own = truth.align(scores.proteins, [it for it in go.terms if go.aspect(it) == aspect])
        judge(f"DeepGO, {aspect}", [scores], own)


def later():
    """Fit on ``valid``, and apply to ``test``."""
    go, truth, scores = go_2016(), labels("test"), diamond("test").align(labels("test").proteins)
    held_out = diamond("valid").align(labels("valid").proteins)
    stack = hf.fit_method("stack", held_out, labels("valid"), go, reference=labels("train"))
    print("DIAMOND, fitted on valid and applied to test")
    show("max", base := measure(hf.reconcile(scores, go, "max"), truth, go))
    show("stack", measure(result := hf.reconcile(scores, go, stack), truth, go), base)
    print(f"  largest calibration error {calibration_error(result, truth, go):.3f}")


def shuffled():
    go, truth, reference = go_2016(), labels("valid"), labels("train")
    scores = diamond("valid").align(truth.proteins)
    ids = np.random.default_rng(0).permutation(truth.proteins)
    scores, nothing = hf.Scores(scores.values, ids, go.terms), csr_array(scores.values.shape)
    roots = hf.Scores(nothing, ids, go.terms)
    print("DIAMOND on valid, shuffled among the proteins")
    blend = hf.fit_method("frequency-blend", scores, truth, go, weight=1)
    show("frequencies alone", base := measure(hf.reconcile(roots, go, blend), truth, go))
    show("stack", measure(cross_validated([scores], truth, go, reference), truth, go), base)


def human_data():
    go = hf.read_ontology(DATA / "go/go-2022-07-01.obo.gz")
    scores = hf.read_scores(DATA / "human/flat_scores.npz")
    reference = hf.read_annotations(DATA / "human/human.gaf.gz", go)
    return go, scores, reference.align(scores.proteins), reference


def human():
    go, scores, truth, reference = human_data()
    print("Logistic regression on human proteins")
    show("max", base := measure(hf.reconcile(scores, go, "max"), truth, go))
    show("stack", measure(cross_validated([scores], truth, go, reference), truth, go), base)


def half_of(truth, ontology):
    """A random half of the most specific terms."""
    specific = most_specific(hf.propagate(truth, ontology).values, ontology)
    shown = filter_pairs(specific, np.random.default_rng(0).random(specific.nnz) < 0.5)
    return hf.Annotations(as_labels(shown), truth.proteins, ontology.terms)


def known():
    """Judge only the terms that were not known, with and without giving the stack the known."""
    subsets = pl.read_csv(CAFA3 / "valid_subsets.tsv.gz", separator="\t")
    ids = subsets.filter(pl.col("subset") != "NK")["EntryID"].unique().sort()
    go, scores, truth, reference = human_data()
    sequences = hf.read_fasta(DATA / "human/sequences.fasta.gz")
    annotated = np.random.default_rng(0).permutation(sorted({*sequences} & {*reference.proteins}))
    targets, others = ({it: sequences[it] for it in part} for part in np.split(annotated, [2000]))
    transferred = learn.transfer(learn.search(targets, others), reference.align(others), go)
    cases = {
        "Limited knowledge in valid": (
            go_2016(),
            diamond("valid").align(ids),
            labels("valid").align(ids),
            labels("train"),
            labels("train").align(ids),
        ),
        "Logistic regression, half hidden": (go, scores, truth, reference, half_of(truth, go)),
        "DIAMOND among human proteins, half hidden": (
            go,
            transferred.align(targets),
            reference.align(targets),
            reference,
            half_of(reference.align(targets), go),
        ),
    }
    for name, (go, scores, truth, reference, given) in cases.items():
        print(name)
        show("max", base := measure(hf.reconcile(scores, go, "max"), truth, go, known=given))
        for title, used in ("stack", None), ("stack with the known terms", given):
            result = cross_validated([scores], truth, go, reference, used)
            show(title, measure(result, truth, go, known=given), base)


def yeast():
    for name in "cellcycle_FUN", "eisen_GO":
        train, held_out, _ = yeast_data.load(name, DATA)
        ontology, ids = train.ontology, [f"P{row}" for row in range(held_out.Y.shape[0])]
        model = learn.HierarchicalForest(ontology, random_state=0).fit(train.X, train.Y)
        scores = hf.Scores(model.predict_proba(held_out.X), ids, ontology.terms)
        truth = hf.Annotations(held_out.Y, ids, ontology.terms)
        print(f"A forest on {name}")
        show("max", base := measure(scores, truth, ontology))
        show("stack", measure(cross_validated([scores], truth, ontology), truth, ontology), base)


if __name__ == "__main__":
    logging.getLogger("hierfast").setLevel(logging.ERROR)
    parts = valid, taxa, human, known, yeast, shuffled, predictors, deepgo, later
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()

"""Record what every method, learner and command gives, to show that a change alters nothing.

    python -m scripts.record_outputs record FOLDER [PREFIX ...]
    python -m scripts.record_outputs compare BEFORE AFTER

Record on one machine before and after the change, since BLAS rounds differently on others.
The cases use only public names, and those with sequences need DIAMOND.
"""

import argparse
import gzip
import hashlib
import json
import re
import shutil
import sys
import traceback
from contextlib import chdir
from functools import partial
from itertools import product, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import polars as pl
from click.testing import CliRunner
from scipy.sparse import csr_array, issparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import hierfast as hf
from hierfast import learn, localize, metrics
from hierfast.cli import main as command_line

ROOT = Path(hf.__file__).parents[1]
# The stored annotator was trained on these families, of which member 0 is new.
IDS = np.array([f"F{family:02}_{member}" for family in range(30) for member in range(4)])
NEW = np.arange(len(IDS)) % 4 == 0
OLD = ~NEW


def write_rows(name, rows):
    Path(name).write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))


def add_demo(d):
    """Put several forms of the demo's data in `d`, and in files in the current folder."""
    for name in "go.obo.gz", "scores.npz", "truth.tsv.gz":
        shutil.copy(ROOT / "hierfast" / "data" / name, name)
    for name in "annotator-format-1.model", "locations.model":
        shutil.copy(ROOT / "tests" / "data" / name, name)
    go, flat = hf.read_ontology("go.obo.gz"), hf.read_scores("scores.npz")
    truth = hf.read_annotations("truth.tsv.gz", go)
    # Dropping some pairs at random leaves many ancestors absent.
    kept = (flat.values > 0.05) & (np.random.default_rng(0).random(flat.values.shape) < 0.8)
    sparse = hf.Scores(csr_array(flat.values * kept), flat.proteins, flat.terms)
    closed = hf.propagate(truth, go).align(flat.proteins, go.terms).values.toarray()
    by_count = np.array(go.terms)[np.argsort(-closed.sum(axis=0), kind="stable")].tolist()
    slim, pairs = [term for term in go if go.depth(term) < 2], truth.to_frame().rows()
    few = flat.proteins[-12:]
    write_rows("scores.tsv", sparse.to_frame().rows())
    for name in "few.tsv", "species/9606.tsv":
        Path(name).parent.mkdir(exist_ok=True)
        write_rows(name, sparse.align(few).to_frame().rows())
    write_rows("known.tsv", pairs[::7])
    write_rows("ia.tsv", ((term, go.depth(term) / 4) for term in go))
    write_rows("slim.txt", zip(slim))
    write_rows("targets.txt", zip(few[:3]))
    write_rows("never.tsv", [(9606, by_count[10])])
    small, middle = go.subset(by_count[:30] + by_count[30:600:19]), go.subset(by_count[:600])
    d.go, d.small, d.middle, d.slim, d.few = go, small, middle, slim, few
    d.flat, d.sparse, d.truth = flat, sparse, truth
    d.labels = hf.Annotations(closed, flat.proteins, go.terms).align(terms=small.terms)


def add_families(d):
    """Add seeded families, whose members mostly share the terms of one of the demo's proteins."""
    random, letters = np.random.default_rng(0), list("ACDEFGHIKLMNPQRSTVWY")

    def mutated(residues, share):
        fresh = random.choice(letters, len(residues))
        return np.where(random.random(len(residues)) < share, fresh, residues)

    founders = [mutated(it, 0.33) for it in [*random.choice(letters, (15, 150))] * 2]
    residues = np.array([mutated(founder, 0.1) for founder in founders for _ in range(4)])
    sequences = dict(zip(IDS.tolist(), map("".join, residues), strict=True))
    same, rows = (residues[:, None] == residues).mean(axis=2), np.arange(len(IDS))
    family = rows // 4
    Y = d.labels.values.toarray()[np.where(random.random(len(IDS)) < 0.75, family, rows)]
    X = Y @ random.normal(0, 0.3, (Y.shape[1], 12)) + random.normal(0, 0.5, (len(IDS), 12))
    edges = (same > 0.3) & (random.random(same.shape) < 0.5) | (random.random(same.shape) < 0.01)
    for name, part in ("old", OLD), ("new", NEW):
        write_rows(f"{name}.fasta", ([f">{p}\n{sequences[p]}"] for p in IDS[part]))
        found = zip(*np.nonzero((same > 0.2) & part[:, None] & OLD), strict=True)
        hits = ((IDS[a], IDS[b], same[a, b]) for a, b in found)
        write_rows(
            f"{name}.hits",
            ((a, b, f"{100 * s:.1f}", *[0] * 8, f"{300 * s:.0f}") for a, b, s in hits),
        )
        write_rows(f"{name}.vectors", ((IDS[k], *X[k, :3].round(4)) for k in rows[part]))
        write_rows(f"{name}.domains", ((IDS[k], f"PF{family[k] % 6:05}") for k in rows[part]))
    write_rows("edges.tsv", IDS[np.argwhere(edges & (same < 1))])
    write_rows("places.tsv", ((IDS[k], f"place{family[k] % 3};place{k // 8 % 3}") for k in rows))
    write_rows("stored.hits", [("Q1", "n0", 90), ("Q2", "i3", 70), ("Q3", "unknown", 50)])
    known = hf.Annotations(Y[OLD], IDS[OLD].tolist(), d.small.terms)
    gaf = "DB\t{}\tS\t\t{}\tREF\t{}\t\tF\tN\t\tprotein\ttaxon:9606\t20240101\tDB"
    codes = enumerate(known.to_frame().rows())
    write_rows("old.gaf", ([gaf.format(*pair, "IDA" if k % 3 else "IEA")] for k, pair in codes))
    places = np.eye(4, dtype=bool)[family % 4] | (random.random((len(IDS), 4)) < 0.1)
    counts = random.poisson(0.15 + 0.9 * np.repeat(places, 4, axis=1)).astype(float)
    head = ["@relation 'set: -C -4'", *(f"@attribute a{k} numeric" for k in range(20)), "@data"]
    body = [",".join(f"{it:g}" for it in row) for row in np.c_[counts, places][:40]]
    write_rows("set.arff", zip(head + body))
    d.X, d.Y, d.groups, d.known, d.sequences = X, Y, family[OLD], known, sequences
    d.places, d.counts, d.network = places, counts, hf.Network(edges * same, IDS)


def each(name, function, *variants):
    """A case for each dictionary of keyword arguments, named after the plain ones among them."""
    for options in variants or [{}]:
        words = (
            f"{key}={it}" if np.isscalar(it) or it is None else key for key, it in options.items()
        )
        yield ",".join([name, *words]), partial(function, **options)


def grid(**choices):
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def linear_decay(score, descendants, levels):
    total, weight = score, 1.0
    for k in range(len(descendants)):
        share = max(0.0, 1 - levels[k] / 5) * (descendants[k] > 0.5)
        total, weight = total + share * descendants[k], weight + share
    return total / weight


def method_cases(d):
    def reconciled(method, **parameters):
        learns, results = method in hf.methods.LEARNED_METHODS, {}
        go = d.middle if learns else d.go
        for form in "float32", "float64", "unscored", "zero":
            is_dense = form.startswith("float")
            scores = (d.flat if is_dense else d.sparse).align(terms=go.terms[::-1])
            if is_dense:
                scores = hf.Scores(scores.values.astype(form), scores.proteins, scores.terms)
            absent, chosen = "unscored" if is_dense else form, method
            if learns:
                truth = hf.propagate(d.truth, d.go).align(scores.proteins[:100], go.terms)
                chosen = hf.fit_method(method, scores, truth, go, absent=absent)
            results[form] = hf.reconcile(
                scores.align(d.few), go, chosen, absent=absent, **parameters
            )
        return results

    values = {term: 0.1 + k % 7 / 10 for k, term in enumerate(d.go.terms)}
    more = {name: [{"weights": values}] for name in ("isotonic", "gpav", "kl", "map")} | {
        "blend": grid(w=[0.2]),
        "tpr": [{"threshold": None}, {"accuracy": values}, *grid(top_down=["gpav", "isotonic"])],
        "tpr-w": [{"w": 0.3, "threshold": values}, {"positive": "descendants"}],
        "tpr-tau": grid(tau=[0.2]),
        "hbayes": [{"alpha": 4}, {"conditional": True}, {"costs": "uniform"}],
    }
    for name in *hf.methods.METHODS, *hf.methods.LEARNED_METHODS:
        yield from each(name, partial(reconciled, name), {}, *more.get(name, []))
    yield (
        "rule",
        lambda: reconciled(hf.Rule(linear_decay, lambda score, parents: score * parents.mean())),
    )


def transform_cases(d):
    def on_both(name, **options):
        return [getattr(hf, name)(it.align(d.few), d.go, **options) for it in (d.flat, d.sparse)]

    def violations(**options):
        return [
            (repr(it), it.per_protein, repr(list(it)[::50]))
            for it in on_both("violations", **options)
        ]

    def convergence(method):
        fitted = hf.fit_method(method, d.flat, d.truth, d.go)
        return [(it.rounds, it.converged, repr(it)) for it in on_both("convergence", method=fitted)]

    def submission():
        hf.write_cafa(d.flat.align(d.few[:3]), "submission.tsv", d.go)
        return Path("submission.tsv").read_text()

    for name, variants in {
        "to_slim": [{"slim": d.slim}],
        "select": [
            {"min_score": 0.3, "most_specific": True},
            *grid(top=[5], per_aspect=[False, True]),
        ],
        "forbid": [{"forbidden": d.small.terms[8:12]}],
        "normalise": grid(method=["max", "quantile"], per_term=[False, True]),
    }.items():
        yield from each(name, partial(on_both, name), *variants)
    sources = [d.flat.align(d.few[:8]), d.sparse.align(d.few[4:])]
    yield from each(
        "average", lambda **it: hf.average(sources, d.go, **it), {}, {"weights": [3, 1]}
    )
    yield from each("violations", violations, *grid(absent=["unscored", "zero"]))
    yield from each("convergence", convergence, {"method": "bplr"})
    yield "write_cafa", submission
    yield "propagate", lambda: (hf.propagate(d.truth, d.go), hf.to_slim(d.truth, d.go, d.slim))
    yield "information_accretion", lambda: hf.information_accretion(d.truth, d.go)
    yield "naive_scores", lambda: hf.naive_scores(d.truth, d.go, d.few, min_score=0.02)


def metric_cases(d):
    def evaluate(form="flat", **options):
        report = hf.evaluate(getattr(d, form), d.truth, d.go, **options)
        return repr(report), json.dumps(report.to_dict(), indent=1), report.curves, report.binned

    def details(form):
        report = hf.evaluate(getattr(d, form), d.truth, d.go, known="known.tsv")
        return report.per_term(0.3), report.per_level(), report.per_aspect(), report.hierarchical()

    def compare(**options):
        scores = d.flat.align(terms=d.small.terms)
        found = hf.compare(scores, d.labels, d.small, **options)
        return repr(found), found.table, found.flat

    def scorer(metric):
        model = learn.HierarchicalClassifier(d.small).fit(d.X[OLD], d.Y[OLD])
        return hf.scorer(d.small, metric)(model, d.X[NEW], d.Y[NEW])

    def rank_terms(average):
        scores = [it.align(terms=d.small.terms).values for it in (d.flat, d.sparse)]
        return [metrics.rank_terms(d.labels.values, it, average) for it in scores]

    forms = ["flat", "sparse"]
    yield from each(
        "evaluate",
        evaluate,
        *grid(form=forms, propagation=["max", "fill", "none"]),
        *grid(form=["sparse"], norm=["pred", "gt"]),
        *grid(preset=["cafa5", "lafa"], ia=["ia.tsv"]),
        {"bootstrap": 50, "binned": True, "step": 0.05, "roots": False, "max_terms": 30},
        {"known": "known.tsv", "terms_of_interest": d.middle.terms},
    )
    yield from each("details", details, *grid(form=forms))
    yield from each(
        "compare",
        compare,
        {"methods": "all", "folds": 2},
        {"methods": ["htd", "tpr-w"], "metric": "s"},
    )
    names = ["f", "s", "auroc", "micro_average_precision", "hf_leaf", "h_loss"]
    yield from each("scorer", scorer, *grid(metric=names))
    yield from each("rank_terms", rank_terms, *grid(average=[None, "macro", "micro"]))


def outputs(model, X):
    """What a fitted model gives through each of the public members that it has."""
    calls = "predict_proba flat_proba decision_function predict predict_path transform usable"
    members = "threshold_ oob_decision_function_ feature_importances_ best_params_"
    found = {name: getattr(model, name)(X) for name in calls.split() if hasattr(model, name)}
    return found | {name: getattr(model, name, None) for name in members.split()}


def learn_cases(d):
    go, old, Y = d.small, IDS[OLD].tolist(), d.Y[OLD]
    sources = {"vectors": hf.Features(d.X, IDS).align(IDS[9:]), "edges": d.network}
    sources["counts"] = hf.Features(csr_array(d.counts), IDS)
    forms = {"dense": d.X, "sparse": csr_array(d.X * (d.X > 0)), "ids": IDS}
    forms["gaps"] = np.where(d.counts[:, :12] > 2, np.nan, d.X)
    forms["scores"] = d.flat.align(d.flat.proteins[:120], go.terms).values

    def fitted(name, form="dense", grouped=False, weights=None, **options):
        model = getattr(learn, name)(*([] if name == "AllTermsLogistic" else [go]), **options)
        settings = {"random_state": 0, "n_jobs": 1}
        model.set_params(**{key: settings[key] for key in settings.keys() & model.get_params()})
        given = {"groups": d.groups} if grouped else {}
        if weights:
            given["weights"] = learn.evidence_weights("old.gaf", go, old, {"IEA": weights})
        X = forms[form]
        model.fit(X[OLD], Y, **given)
        rules = model.rules() if name == "HierarchicalTree" else None
        return outputs(model, X[NEW]) | {"score": model.score(X[NEW], d.Y[NEW]), "rules": rules}

    def joined(name, **options):
        step = getattr(learn, name)(sources, **options)
        return step.fit(IDS[OLD], Y).transform(IDS[NEW])

    def stacked():
        steps = learn.OutOfFold(learn.AllTermsLogistic()), learn.Reconciler(go, "tpr-w")
        return make_pipeline(*steps).fit(d.X[OLD], Y).predict_proba(d.X[NEW])

    def searched():
        hits = learn.search(*(hf.read_fasta(f"{name}.fasta") for name in ("new", "old")))
        return hits, learn.transfer(hits, d.known, go)

    svm, tree = LinearSVC(random_state=0), DecisionTreeClassifier(max_depth=3, random_state=0)
    kinds = grid(form=["dense", "sparse", "gaps"])
    held_out = [*kinds, {"oob_score": True, "grouped": True}]
    on_network = grid(form=["ids"], network=[d.network], normalise=[False, True])
    fusion = {"form": "ids", "sources": sources}
    for name, variants in {
        "AllTermsLogistic": [*kinds[:2], {"C": 100}],
        "CascadedLogistic": kinds[:2],
        "HierarchicalClassifier": [
            *kinds[:2],
            *grid(negatives=["parent", "all-parents", "exclusive"]),
            *grid(resample=["under", "over", "smote"]),
            *grid(method=["tpr-w", "hbayes", "bplr"], negatives=["basic", "parent"]),
            *grid(threshold=["tuned"], metric=["f", "f_micro", "s", "f_macro"]),
            {"threshold": "per-term", "grouped": True},
            {"class_weight": "balanced", "calibrate": True},
            {"weights": 0.3},
            {"estimator": svm},
        ],
        "Reconciler": grid(
            form=["scores"],
            method=["tpr-w", "bplr"],
            threshold=["tuned"],
            conditional=[False, True],
        ),
        "HierarchicalTree": [*kinds, {"criterion": "entropy"}, {"per_branch": True}],
        "HierarchicalForest": [
            *held_out,
            {"splitter": "random", "bootstrap": False},
            {"per_branch": True},
        ],
        "HierarchicalKernelRidge": [*held_out, {"n_components": 30}],
        "NearestProfiles": held_out,
        "MultitaskNetwork": [
            it | {"hidden_layer_sizes": (16, 16), "max_iter": 10}
            for it in [*held_out, {"cv": None}]
        ],
        "HMCLMLP": grid(with_features=[True, False], max_iter=[5]),
        "HTDMulti": [{}, {"estimator": tree, "path": "sum"}],
        "HTDPerLevel": [{}, {"estimator": tree}],
        "HMCLabelPowerset": [{}, {"estimator": tree}],
        "AutoEnsemble": [{}, {"form": "gaps", "grouped": True}],
        **dict.fromkeys(["NeighbourVote", "GaussianField", "HTDNet"], on_network),
        "LateFusion": [
            *(fusion | {"rule": rule} for rule in ("stacking", "bayes", "vote", "templates")),
            fusion | {"grouped": True, "estimators": {"edges": learn.GaussianField()}},
        ],
    }.items():
        yield from each(name, partial(fitted, name), *variants)
    yield from each(
        "Concatenation", partial(joined, "Concatenation"), {}, {"weights": {"edges": 2}}
    )
    yield from each(
        "KernelSum", partial(joined, "KernelSum"), {}, {"kernel": "rbf", "weights": "alignment"}
    )
    networks = {"weighted": d.network, "plain": hf.read_network("edges.tsv").align(IDS[20:])}
    for how in "sum", "union", "intersection":
        yield f"fuse_networks,{how}", lambda how=how: learn.fuse_networks(networks, how)
    for how in "bit-score", "best-hit":
        yield (
            f"transfer,{how}",
            lambda how=how: learn.transfer(hf.read_hits("new.hits"), d.known, go, how),
        )
    yield "OutOfFold", stacked
    yield (
        "out_of_fold",
        lambda: learn.out_of_fold(learn.HierarchicalClassifier(go), d.X[OLD], Y, groups=d.groups),
    )
    yield (
        "MultilabelStratifiedKFold",
        lambda: [
            list(learn.MultilabelStratifiedKFold(3).split(Y, Y, it)) for it in (None, d.groups)
        ],
    )
    yield "fit_logistic", lambda: learn.fit_logistic(d.X[OLD], Y, C=0.5, weights=1 + d.groups % 3)
    yield "evidence_weights", lambda: learn.evidence_weights("old.gaf", go, old, {"IEA": 0.3})
    yield "kmer_counts", lambda: learn.kmer_counts(d.sequences.values(), 2)
    yield "clusters", lambda: learn.clusters(hf.read_hits("old.hits").align(old, old))
    yield "search", searched


def annotate_cases(d):
    endings = {"sequences": "fasta", "hits": "hits", "embeddings": "vectors", "features": "domains"}

    def files(age, kinds):
        return {
            kind: f"{age}.{endings[kind]}" if kind in endings else "edges.tsv" for kind in kinds
        }

    def predicted(model, *kinds):
        found = hf.predict(model, **files("new", kinds))
        return found.scores, found.summary, repr(found.unannotated)

    def trained(*kinds):
        model = hf.train(d.small, "old.gaf", **files("old", kinds))
        model.save("trained.model")
        saved = predicted(hf.read_model("trained.model"), *kinds)
        return repr(model.validation), model.validation.fmax, predicted(model, *kinds), saved

    for kinds in ["sequences"], ["hits"], ["embeddings", "features", "networks"]:
        yield "train," + "+".join(kinds), partial(trained, *kinds)
    for kinds in ["sequences"], ["hits"], [*endings, "networks"]:
        yield "stored," + "+".join(kinds), partial(predicted, "annotator-format-1.model", *kinds)


def localize_cases(d):
    X, Y, old = d.counts, d.places, IDS[OLD].tolist()

    def held_out(model, X, Y, cv):
        held = localize.hold_out(model, X, Y, cv)
        return (
            held.scores,
            held.predicted,
            held.usable,
            held.measures.overall,
            held.measures.by_location,
        )

    def located(name, cv=3, **options):
        model = getattr(localize, name)(**options)
        fits = [outputs(clone(model).fit(it[OLD], Y[OLD]), it[NEW]) for it in (X, csr_array(X))]
        return fits, held_out(model, X[:30], Y[:30], cv)

    def tuned(name, parameter):
        model = localize.Tuned(getattr(localize, name)(), {parameter: [0.1, 1]}, cv=3)
        return outputs(model.fit(X[OLD], Y[OLD]), X[NEW])

    def from_terms(weighting="none", **options):
        vectors = localize.GOVectors(
            d.known.align(old[5:]), d.small, hf.read_hits("old.hits"), **options
        )
        model = make_pipeline(vectors, localize.TermWeights(weighting), localize.MGOASVM())
        return held_out(model, old, Y[OLD], 3), vectors.fit_transform(old)

    adaptive = [{}, {"cv": "loo"}, {"theta": 0.5, "cv": "loo"}]
    for name, variants in {
        **{name: [{}, {"cv": "loo"}] for name in ("GOASVM", "MGOASVM", "EntropyTree")},
        **dict.fromkeys(["ADSVM", "MPLRLoc"], adaptive),
        **{name: [{}] for name in ("LabelPowerset", "CompressiveSensing", "AdaBoostMH", "RankSVM")},
        "BinaryRelevance": [{}, {"estimator": DecisionTreeClassifier(random_state=0)}],
        "ClassifierChains": grid(n_chains=[1, 3]),
    }.items():
        yield from each(name, partial(located, name), *variants)
    yield "Tuned,ADSVM", partial(tuned, "ADSVM", "C")
    yield "Tuned,MPLRLoc", partial(tuned, "MPLRLoc", "rho")
    yield from each(
        "GOVectors",
        from_terms,
        *grid(source=["own", "homologs", "both", "either"]),
        *grid(weighting=["idf", "phi"], ancestors=[True]),
        {"source": "homologs", "n_homologs": 2, "fusion": [2, 1], "frequency": False},
        {"source": "both", "chapter_protocol": True},
    )
    scores = d.X[:, :4]
    yield (
        "rules",
        lambda: (
            localize.best_location(scores),
            localize.positive_locations(scores),
            localize.adaptive_margin(scores, 0.5),
            localize.adaptive_probability(1 / (1 + np.exp(-scores)), 0.7),
        ),
    )
    yield "measure", lambda: localize.measure(Y, scores > 0).overall
    yield "slim_locations", lambda: localize.slim_locations(d.truth, d.go, d.middle.terms[::3])


# A case runs its commands in order. They write under out/, and GO stands for the ontology.
COMMANDS = {
    "reconcile-long": "reconcile GO few.tsv -o out/a.tsv",
    "reconcile-dense": "reconcile GO scores.npz -o out/a.npy -m tpr-w -w 0.3 --threshold none",
    "reconcile-wide": "reconcile GO scores.npz -o out/a.csv.gz --slim slim.txt -m htd",
    "reconcile-select": "reconcile GO few.tsv -o - --absent zero --most-specific --top 3 --names",
    "reconcile-cafa": "reconcile GO few.tsv species/9606.tsv -o out/a.tsv --normalise max --cafa",
    "reconcile-forbid": "reconcile GO few.tsv -o out/a.parquet --forbid known.tsv",
    "reconcile-fit": "reconcile GO few.tsv -o out/a.tsv -m bplr --fit-on scores.tsv truth.tsv.gz",
    "reconcile-species": "reconcile GO species -o out/fixed --constraints never.tsv",
    "check": "check GO scores.npz; check GO few.tsv --cafa",
    "evaluate": "evaluate GO scores.tsv truth.tsv.gz -o out --details --bootstrap 20 --step 0.05",
    "evaluate-json": "evaluate GO scores.npz truth.tsv.gz -o out --preset lafa --ia ia.tsv "
    "--known known.tsv --binned --json",
    "compare": "compare GO scores.tsv truth.tsv.gz -m htd,blend --folds 3",
    "propagate": "propagate GO old.gaf -o out/a.tsv --evidence experimental; "
    "propagate GO truth.tsv.gz -o - --slim slim.txt --most-specific --names",
    "ia": "ia GO truth.tsv.gz",
    "naive": "naive GO truth.tsv.gz targets.txt -o out/a.tsv",
    "train-predict": "train GO old.gaf --hits old.hits --features pfam=old.domains -o out/model; "
    "predict out/model --hits new.hits --features pfam=new.domains -o out/a.tsv",
    "predict-stored": "predict annotator-format-1.model --sequences new.fasta --summary -o - "
    "--unannotated out/a.tsv",
    "locate-arff": "locate train set.arff -m mplr-loc -o out/model; "
    "locate predict out/model set.arff --all",
    "locate-sequences": "locate train GO old.gaf --sequences old.fasta --locations places.tsv "
    "-C 1 -o out/model; locate predict out/model --sequences new.fasta -o out/a.tsv",
    "locate-evaluate": "locate evaluate GO old.gaf --hits old.hits --slim slim.txt "
    "--weighting unit -C 1 --folds 3; locate evaluate set.arff -m chain --folds 3 --json",
    "locate-loo": "locate evaluate set.arff --folds loo -C 0.1 --weighting none",
    "locate-stored": "locate predict locations.model --hits stored.hits --all",
    "demo": "demo",
}


def file_text(path):
    """A text file as it is, and a digest of anything else. Archives lose their time stamps."""
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if content.startswith(b"PK"):
        with np.load(path) as archive:
            return "".join(
                f"{name} {hashlib.sha256(archive[name].tobytes()).hexdigest()}\n"
                for name in sorted(archive)
            )
    return hashlib.sha256(content).hexdigest() + "\n" if b"\0" in content else content.decode()


def run_commands(lines):
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
    parts = []
    for line in lines.replace(" GO ", " go.obo.gz ").split("; "):
        done = CliRunner().invoke(command_line, line.split(), catch_exceptions=False)
        if done.exit_code != line.startswith("check"):  # `check` exits with 1 on violations
            raise RuntimeError(f"hierfast {line} exited with {done.exit_code}:\n{done.output}")
        parts.append(f"$ hierfast {line}\n{done.stdout}--- stderr\n{done.stderr}")
    parts += [f"--- {it}\n{file_text(it)}" for it in sorted(Path("out").rglob("*")) if it.is_file()]
    text = "".join(parts).replace(str(Path.cwd()), "FOLDER").replace(str(ROOT), "ROOT")
    return re.sub(r"(?m)^(  [a-z-]+ +\d+) +[\d,]+$", r"\1 RATE", text) if lines == "demo" else text


def all_cases():
    d = SimpleNamespace()
    add_demo(d)
    add_families(d)
    groups = {
        "methods": method_cases(d),
        "transforms": transform_cases(d),
        "metrics": metric_cases(d),
        "learn": learn_cases(d),
        "annotate": annotate_cases(d),
        "localize": localize_cases(d),
        "cli": ((name, partial(run_commands, lines)) for name, lines in COMMANDS.items()),
    }
    return [(f"{group}/{name}", run) for group, cases in groups.items() for name, run in cases]


def arrays(result, name="result"):
    """Each plain array within `result`, with the path that leads to it."""
    if isinstance(result, pl.DataFrame):
        columns = {
            it.name: it.to_list() if it.dtype == pl.String else it.to_numpy() for it in result
        }
        result = {"schema": str(result.schema)} | {key: np.array(it) for key, it in columns.items()}
    elif issparse(result):
        pairs = result.tocsr().sorted_indices().tocoo()
        result = {"shape": pairs.shape, "pairs": np.int64(pairs.coords), "data": pairs.data}
    elif hasattr(result, "proteins"):
        ids = {axis: np.array(getattr(result, axis, ())) for axis in ("proteins", "terms")}
        result = ids | {"values": result.values}
    if isinstance(result, dict) and result and all(isinstance(it, float) for it in result.values()):
        result = {"keys": np.array(list(result)), "values": np.array(list(result.values()))}
    if isinstance(result, dict | list | tuple):
        for key, part in result.items() if isinstance(result, dict) else enumerate(result):
            yield from arrays(part, f"{name}.{key}")
    elif result is not None:
        array = np.asarray(result)
        yield name, array.astype(str) if array.dtype == object else array


def record(folder, prefixes):
    """Write a file for each case, and tell whether all of them ran."""
    folder, failed = folder.resolve(), []
    # The last bit of a matrix product can depend on the number of threads.
    with TemporaryDirectory() as scratch, chdir(scratch), threadpool_limits(1, "blas"):
        cases = [it for it in all_cases() if it[0].startswith(tuple(prefixes) or "")]
        for name, run in cases:
            paths = {kind: folder / f"{name}.{kind}" for kind in ("npz", "txt", "error")}
            for path in paths.values():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.unlink(missing_ok=True)
            try:
                if isinstance(result := run(), str):
                    paths["txt"].write_text(result)
                else:
                    np.savez_compressed(paths["npz"], **dict(arrays(result)))
            except Exception as error:
                paths["error"].write_text(f"{type(error).__name__}: {error}\n")
                print(f"{name} failed:\n{traceback.format_exc(-3)}", file=sys.stderr)
                failed.append(name)
    print(f"Recorded {len(cases)} cases of {ROOT} in {folder}, with {len(failed)} in error.")
    return bool(cases) and not failed


def text_difference(before, after):
    lines = enumerate(zip_longest(before.splitlines(True), after.splitlines(True)), 1)
    return next((f"line {k} was {a!r} and is {b!r}" for k, (a, b) in lines if a != b), None)


def difference(before, after):
    """How two recordings of a case differ, or None if they have the same bits."""
    if before.suffix != after.suffix:
        errors = "".join(it.read_text() for it in (before, after) if it.suffix == ".error")
        return f"was {before.suffix} and is {after.suffix}. {errors}".strip()
    if after.suffix != ".npz":
        return text_difference(before.read_text(), after.read_text())
    with np.load(before) as first, np.load(after) as second:
        old, new, gaps = dict(first), dict(second), []
    if old.keys() != new.keys():
        return f"only one side has {', '.join(sorted(old.keys() ^ new.keys()))}"
    for key, a in old.items():
        b = new[key]
        if a.dtype.kind == b.dtype.kind == "U":
            if found := text_difference("\n".join(a.ravel()), "\n".join(b.ravel())):
                gaps.append((-1, f"in {key}, {found}"))
        elif (a.dtype, a.shape) != (b.dtype, b.shape):
            return f"{key} was {a.dtype} {a.shape} and is {b.dtype} {b.shape}"
        elif a.tobytes() != b.tobytes():
            changed = (a != b) & ~(np.isnan(a) & np.isnan(b))
            gap = np.abs(a[changed].astype(float) - b[changed]).max(initial=0)
            gaps.append((np.inf if np.isnan(gap) else gap, f"differs by up to {gap:.3g} in {key}"))
    return max(gaps)[1] if gaps else None


def compare(before, after):
    """Print how each case in `after` compares, and tell whether none differs."""
    old, new = (
        {it.relative_to(folder).with_suffix("").as_posix(): it for it in sorted(folder.glob("*/*"))}
        for folder in (before, after)
    )
    found = {name: difference(old[name], new[name]) for name in new if name in old}
    for name, how in found.items():
        print(f"{name}: {how or 'identical' + ', but in error' * (new[name].suffix == '.error')}")
    for folder, missing in (before, new.keys() - old.keys()), (after, old.keys() - new.keys()):
        if missing:
            print(f"Missing from {folder}: {' '.join(sorted(missing))}")
    n_different = sum(map(bool, found.values()))
    print(f"Of {len(found)} cases on both sides, {n_different} differ.")
    return bool(found) and not n_different


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    actions = parser.add_subparsers(required=True)
    recording = actions.add_parser("record", help="Run the cases, and write a file for each.")
    recording.add_argument("folder", type=Path)
    recording.add_argument("prefixes", nargs="*", help="Run only the cases that start so.")
    recording.set_defaults(action=record)
    comparing = actions.add_parser("compare", help="Exit with 1 if two recordings differ.")
    comparing.add_argument("before", type=Path)
    comparing.add_argument("after", type=Path)
    comparing.set_defaults(action=compare)
    arguments = vars(parser.parse_args())
    sys.exit(0 if arguments.pop("action")(**arguments) else 1)


if __name__ == "__main__":
    main()

"""How long Ctrl-C may have to wait: ``python -m benchmarks.interrupts [seconds [calls]]``.

Each call runs in a process of its own, for some seconds of CPU time, and then gets SIGINT.
"deaf" is the longest stretch until then in which Python handled no signal, and "stop" is what
the call used afterwards. Both add up the CPU time of all threads, so a busy machine does not
lengthen them, and several cores make the wait shorter. Polars listens for SIGINT by itself, so
its queries seem deaf here though they are not.
"""

import logging
import os
import signal
import sys
import time
from contextlib import chdir, suppress
from functools import partial
from multiprocessing import active_children, get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from scipy.sparse import csr_array

import hierfast as hf
from benchmarks.inputs import DATA, noisy, write_long_table
from hierfast import learn
from hierfast.cli import main as cli

OBO, GAF = DATA / "go/go-2022-07-01.obo.gz", DATA / "human/human.gaf.gz"
EUKARYOTES = DATA / "public/localization/EukaryoteGO.arff.gz"
SWISSPROT = DATA / "swissprot"


def write_inputs():
    go, flat = hf.read_ontology(OBO), hf.read_scores(DATA / "human/flat_scores.npz")
    random = np.random.default_rng(0).random((1500, len(go)), np.float32)
    hf.write_scores(hf.Scores(random, range(len(random)), go.terms), "random.npy")
    write_long_table(flat, Path("long.tsv"), 20)
    hf.write_scores(hf.Scores(np.tile(flat.values, (6, 1)), range(3072), flat.terms), "wide.tsv")
    hits = (SWISSPROT / "test_vs_train.diamond.tsv.gz").read_bytes()
    Path("hits.gz").write_bytes(hits * 50)


def command(*arguments):
    return lambda: partial(cli, list(map(str, arguments)), standalone_mode=False)


def on_random(function, *arguments, sparse=False, **options):
    def prepare():
        scores = np.load("random.npy")
        scores = csr_array(scores[:400]) if sparse else scores
        return partial(function, scores, hf.read_ontology(OBO), *arguments, **options)

    return prepare


def on_human(function, n_proteins=17_000, **options):
    def prepare():
        go, flat = hf.read_ontology(OBO), hf.read_scores(DATA / "human/flat_scores.npz")
        truth = hf.read_annotations(GAF, go)
        proteins = truth.proteins[:n_proteins]
        values = noisy(np.resize(flat.values, (len(proteins), len(flat.terms))), 1)
        scores = hf.Scores(values, proteins, flat.terms)
        return partial(function, scores, truth, go, **options)

    return prepare


def fitting(name, **parameters):
    """On the domains of 16,000 human proteins, for all of GO."""

    def prepare():
        go, domains = hf.read_ontology(OBO), hf.read_features(DATA / "human/pfam.tsv.gz")
        labels = hf.read_annotations(GAF, go).align(domains.proteins)
        return partial(getattr(learn, name)(go, **parameters).fit, domains.values, labels)

    return prepare


def on_network(name):
    def prepare():
        go = hf.read_ontology(OBO)
        labels = hf.read_annotations(GAF, go)
        ids, n = np.array(labels.proteins), len(labels.proteins)
        ends = np.random.default_rng(0).integers(n, size=(2, 30 * n))
        network = hf.Network(csr_array((np.ones(30 * n), ends), (n, n)), ids)
        model = getattr(learn, name)(go, network=network)
        return lambda: model.fit(ids[::2], labels).predict_proba(ids[1::2])

    return prepare


def learning(method):
    return on_human(lambda *data: hf.fit_method(method, *data), 4000)


CALLS = {
    "isotonic": on_random(hf.reconcile),
    "isotonic-sparse": on_random(hf.reconcile, sparse=True),
    "descendants": on_random(hf.reconcile, "tpr", positive="descendants"),
    "normalise": on_random(hf.normalise, "quantile"),
    "select": on_random(hf.select, top=100),
    "evaluate": on_human(hf.evaluate, bootstrap=1000),
    "per-term": on_human(lambda *data: hf.evaluate(*data).per_term()),
    "compare": on_human(hf.compare, 4000),
    "bayes-net": learning("bayes-net"),
    "read-long": lambda: partial(hf.read_scores, "long.tsv"),
    "read-wide": lambda: partial(hf.read_scores, "wide.tsv"),
    "read-hits": lambda: partial(hf.read_hits, "hits.gz"),
    "reconcile-npy": command("reconcile", OBO, "random.npy", "-o", "out.npy"),
    "reconcile-text": command("reconcile", OBO, "random.npy", "-m", "htd", "-o", "out.tsv.gz"),
    "reconcile-long": command("reconcile", OBO, "long.tsv", "-o", "out.parquet"),
    "propagate": command("propagate", OBO, SWISSPROT / "all_terms.tsv.gz", "-o", "out.tsv"),
    "forest": fitting("HierarchicalForest"),
    "tree": fitting("HierarchicalTree"),
    "logistic": fitting("HierarchicalClassifier"),
    "neural": fitting("MultitaskNetwork"),
    "ridge": fitting("HierarchicalKernelRidge"),
    "multiclass": fitting("HTDMulti"),
    "auto": fitting("AutoEnsemble"),
    "field": on_network("GaussianField"),
    "vote": on_network("NeighbourVote"),
    **{
        method: command("locate", "evaluate", EUKARYOTES, "-m", method)
        for method in ("ad-svm", "mplr-loc", "rank-svm", "adaboost-mh")
    },
    "train": command("train", OBO, GAF, "--features", DATA / "human/pfam.tsv.gz", "-o", "out"),
}


def measure(name, seconds):
    call, deaf, place = CALLS[name](), 0, ""
    start = heard = time.process_time()

    def listen(_, frame):
        nonlocal heard, deaf, place
        if (now := time.process_time()) - heard > deaf:
            while frame.f_back and "/hierfast/" not in frame.f_code.co_filename:
                frame = frame.f_back
            deaf, place = now - heard, f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
        heard = now
        if now - start > seconds:
            signal.setitimer(signal.ITIMER_REAL, 0)
            os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGALRM, listen)
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    with suppress(KeyboardInterrupt, click.Abort):
        call()
    signal.setitimer(signal.ITIMER_REAL, 0)
    before = 0
    while (used := time.process_time()) - before > 0.01:  # until its threads are at rest
        before = used
        time.sleep(0.3)
    stop = f"{used - heard:.2f}" if heard - start > seconds else "done"
    print(
        f"{name:16} ran {heard - start:5.1f}  stop {stop}  deaf {deaf:.2f} at {place}", flush=True
    )
    for worker in active_children():  # joblib's, which would idle for five minutes
        worker.terminate()


def apart(function, *arguments):
    (process := get_context("fork").Process(target=function, args=arguments)).start()
    process.join()


if __name__ == "__main__":
    logging.disable()
    with TemporaryDirectory() as folder, chdir(folder):
        apart(write_inputs)
        for name in sys.argv[2:] or CALLS:
            apart(measure, name, float(sys.argv[1]) if sys.argv[1:] else 10)

"""Logistic regression for all terms.

Yeast has 1,625 genes, 77 dense features and 3,179 GO terms. Human has 16,111 proteins, 5,897
sparse domains, and every fifth of the terms with 20 proteins. The peer stops at its default,
looser tolerance.
"""

import sys

import numpy as np
import pytest
from joblib import Parallel, delayed
from scipy.sparse import csr_array
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression

import hierfast as hf
from benchmarks.process import Process
from hierfast.io.features import read_features
from hierfast.learn.base import propagated_labels
from hierfast.learn.logistic import fit_logistic
from hierfast.learn.per_term import HierarchicalClassifier


def yeast(data, go):
    """1,625 genes, 77 expression levels, and the 3,179 GO terms that vary among them."""
    train = hf.read_arff(data / "public/yeast-hmc/cellcycle_GO.train.arff.gz")
    labels = csr_array(train.Y)
    counts = labels.sum(axis=0)
    return SimpleImputer().fit_transform(train.X), labels[:, (counts > 0) & (counts < len(train.X))]


def human(data, go):
    """16,111 proteins, 5,897 domains, and every fifth of the terms with 20 proteins."""
    domains = read_features(data / "human/pfam.tsv.gz")
    annotations = hf.read_annotations(data / "human/human.gaf.gz", go)
    labels = propagated_labels(annotations.align(domains.proteins), go)
    return domains.values, labels[:, np.flatnonzero(labels.sum(axis=0) >= 20)[::5]]


def one_term(X, y):
    model = LogisticRegression(max_iter=1000).fit(X, y)
    return model.coef_[0], model.intercept_[0]


@pytest.mark.parametrize("load", [yeast, human])
@pytest.mark.case("{load.__name__}", "a joblib loop over `LogisticRegression`", goal=1 / 5)
def test_all_terms_against_a_joblib_loop(load, data, go, versus, report):
    """The peer stops at its default tolerance, which is the looser one."""
    X, labels = load(data, go)
    columns, fits = labels.T.toarray().astype(bool), {}

    def loop():
        return Parallel(-1)(delayed(one_term)(X, y) for y in columns)

    versus(
        lambda: fits.update(ours=zip(*fit_logistic(X, labels), strict=True)),
        lambda: fits.update(peer=loop()),
        rounds=3,
    )
    ours, theirs = (
        np.array(
            [
                np.logaddexp(0, (X @ coef + intercept) * np.where(y, -1, 1)).sum() + coef @ coef / 2
                for y, (coef, intercept) in zip(columns, fits[side], strict=True)
            ]
        )
        for side in ("ours", "peer")
    )
    report(f"lower objective on {np.mean(ours <= theirs):.1%} of terms")
    assert (ours < theirs * (1 + 1e-4)).all()


def train_on_embeddings(n_proteins=100_000, n_features=1024, n_terms=5000):
    """Twenty terms a protein from a tree. Each term and ancestor shifts correlated noise."""
    random = np.random.default_rng(0)
    ontology = hf.Ontology.from_edges((str((k - 1) // 8), str(k)) for k in range(1, n_terms))
    pairs = np.arange(20 * n_proteins) // 20, random.integers(n_terms, size=20 * n_proteins)
    labels = propagated_labels(csr_array((np.ones(20 * n_proteins, bool), pairs)), ontology)
    X = random.standard_normal((n_proteins, n_features), np.float32)
    X += labels @ (0.03 * random.standard_normal((n_terms, n_features), np.float32))
    X = X @ (random.standard_normal((n_features, n_features), np.float32) / n_features**0.5)
    model = HierarchicalClassifier(ontology).fit(X, labels)
    assert len(model.learned_) == n_terms - 1
    assert model.models_.estimator.n_iter_.max() < model.models_.estimator.max_iter


@pytest.mark.case("`HierarchicalClassifier` on 100,000 proteins, 1,024 features, 5,000 terms")
def test_memory_of_100_000_proteins_1_024_features_5_000_terms(benchmark, report):
    train = Process(sys.executable, "-m", __name__)
    benchmark.pedantic(train, rounds=1)
    report(f"{train.peak_mb / 1000:.2f} GB at its peak")
    assert train.peak_mb < 6000


if __name__ == "__main__":
    train_on_embeddings()

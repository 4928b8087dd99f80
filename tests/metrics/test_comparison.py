import importlib
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from scipy.sparse import csr_array

import hierfast as hf
from hierfast.methods import LEARNED_METHODS, METHODS
from hierfast.metrics.benchmark import Settings
from hierfast.metrics.comparison import FoldSearch
from hierfast.metrics.curves import ThresholdCurves
from hierfast.metrics.measures import Sum
from hierfast.stream.resume import fingerprint
from hierfast.transforms.fit import fit_method
from tests.metrics.samples import WIDE, labels, noisy

TRUTH = labels(200)
SCORES = noisy(TRUTH)
IDS = [f"P{k}" for k in range(200)]


def compare(scores, methods, truth=TRUTH, **options):
    return hf.compare(scores, truth, WIDE, methods, step=0.05, **options)


@pytest.mark.parametrize("metric", ["f", "s"])
def test_finds_a_planted_gain(metric):
    # The most specific terms are scored well, and their ancestors badly.
    scores = np.where(
        [not WIDE.children(term) for term in WIDE], noisy(TRUTH, 0.6), noisy(TRUTH, 0) / 4
    )
    found = compare(scores, ["htd", "max"], metric=metric)
    assert found.best == hf.methods.Max()
    assert found.table["low"][0] > 0.05
    assert str(found).endswith("flat scores: max.")


@pytest.mark.parametrize("kind", [np.asarray, csr_array])
def test_consistent_scores_gain_nothing(kind):
    found = compare(kind(hf.reconcile(SCORES, WIDE)), ["htd", "max", "isotonic", "tpr-w", "hbayes"])
    assert (found.best, found.informative) == (None, True)
    assert found.table.filter(method="isotonic")["gain"].to_list() == [0]
    assert "No method is really better" in str(found)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_noise_gains_only_what_shuffled_scores_do(seed):
    found = compare(noisy(TRUTH, 0, seed), None if seed == 1 else ["max", "or", "blend"])
    assert found.table["low"][0] > 0
    assert (found.best, found.informative, found.table["better"].any()) == (None, False, False)
    assert "shuffled" in str(found)


def test_a_fold_has_no_say_in_its_own_choice():
    def curves(merits):
        """Two folds of one protein, with this precision and recall at two thresholds."""
        found = np.ones((2, 1, 2, 2, len(Sum)))
        found[..., [Sum.PRECISION, Sum.RECALL]] = np.reshape(merits, (2, 1, 2, 1, 1))
        return ThresholdCurves(found, Settings(step=0.4), {"all": 0})

    run = FoldSearch(2)
    run.update("first", curves([[0.9, 0.1], [0.2, 0.3]]))
    run.update("second", curves([[0.4, 0.5], [0.1, 0.8]]))
    assert run.held_out[:, 0, 0, Sum.RECALL].tolist() == [0.5, 0.2]
    assert run.best == "second"


def test_only_scored_proteins_take_part_in_any_order(caplog):
    truth, known = (hf.Annotations(it, IDS, WIDE.terms) for it in (TRUTH, labels(200, 0.02, 4)))
    scores = hf.Scores(SCORES, IDS, WIDE.terms)
    alone = compare(scores.align(IDS[:60]), "htd", truth.align(IDS[:60]), known=known)
    assert not caplog.text
    among = compare(scores.align([*IDS[59::-1], "other"]), "htd", truth, known=known)
    assert among.table.equals(alone.table)
    assert "131 proteins of the truth had no scores" in caplog.text


def test_missing_ancestors_are_filled_in_for_every_method():
    scores = hf.Scores(hf.reconcile(SCORES, WIDE), IDS, WIDE.terms).align(terms=WIDE.terms[2:])
    assert compare(scores, "htd", TRUTH[:, 2:], propagation="none").table["gain"].to_list() == [0]


def test_terms_name_the_columns_of_a_file(tmp_path):
    np.save(tmp_path / "scores.npy", SCORES[:, ::-1])
    found = compare(tmp_path / "scores.npy", "htd", TRUTH[:, ::-1], terms=WIDE.terms[::-1])
    assert found.flat == pytest.approx(compare(SCORES, "htd").flat)


def test_an_object_keeps_its_parameters():
    found = compare(SCORES, hf.methods.TPRW(w=0.25))
    assert found.table["parameters"].to_list() == ["threshold=0.5 w=0.25"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds"),
        ({"methods": "hdt"}, "htd"),
        ({"truth": {"P1": ["X:1"]}}, "at least 20"),
        ({"truth": {"other": ["X:1"]}}, "share no protein"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(hf.InputError, match=message):
        compare(hf.Scores(SCORES, IDS, WIDE.terms), **{"methods": "htd"} | options)


@pytest.mark.parametrize("kind", [np.asarray, csr_array])
def test_the_best_method_that_learns_comes_fitted_on_all_proteins(kind):
    found = compare(kind(noisy(TRUTH, 0.15)), ["htd", "bplr"])
    assert fingerprint(found.best) == fingerprint(
        fit_method("bplr", kind(noisy(TRUTH, 0.15)), TRUTH, WIDE)
    )


@dataclass(frozen=True)
class Memory(hf.methods.Method):
    """Gives the labels of each protein that it was fitted on, and 0 for any other."""

    learns = True
    seen: dict | None = field(default=None, repr=False)

    def fit(self, scores, Y, *_, **__):
        return Memory(dict(zip(map(bytes, scores), Y.toarray(), strict=True)))

    def steps(self, job):
        raise NotImplementedError

    def recall(self, scores):
        rows = [self.seen.get(bytes(row), row * 0) for row in scores.values]
        return replace(scores, values=np.array(rows, float))


def test_a_method_that_learns_never_sees_the_fold_that_it_is_judged_on(monkeypatch):
    module = importlib.import_module("hierfast.metrics.comparison")
    monkeypatch.setattr(module, "reconcile", lambda scores, _, method, **__: method.recall(scores))
    already = Memory().fit(SCORES, csr_array(TRUTH))
    assert compare(SCORES, already).table["score"].to_list() == [0]


def test_all_is_more_than_the_default():
    default, everything = (
        set(compare(SCORES[:40], names, TRUTH[:40], folds=2).table["method"])
        for names in (None, "all")
    )
    assert set(METHODS) < default < everything == {*METHODS, *LEARNED_METHODS}


@pytest.mark.parametrize("verbose", [0, 1])
def test_verbose_counts_the_runs(capsys, verbose):
    compare(SCORES, ["htd", "tpr-tau"], verbose=verbose)
    assert ("4/4" in capsys.readouterr().err) == verbose

import importlib
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from scipy.sparse import csr_array

import hierfast as hf
from hierfast.methods import LEARNED_METHODS, METHODS
from hierfast.methods.rescoring import Rescorer
from hierfast.metrics.benchmark import Settings, make_benchmark
from hierfast.metrics.comparison import FoldSearch, _Trial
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


def named(values, kind=hf.Scores):
    return kind(values, IDS, WIDE.terms)


@pytest.mark.parametrize("kind", [np.asarray, csr_array])
def test_several_predictors_are_averaged_but_for_the_stack(kind):
    good, noise = named(kind(noisy(TRUTH, 0.45))), named(kind(noisy(TRUTH, 0, 2)))
    sources, truth = [noise.align(IDS[:20:-1]), good], named(TRUTH, hf.Annotations)
    found = compare(sources, ["or", "bplr", "stack"], truth)
    on_mean = compare(hf.average(sources, WIDE), ["or", "bplr", "stack"], truth)
    assert found.flat == on_mean.flat
    assert found.table[1:].equals(on_mean.table.filter(on_mean.table["method"] != "stack"))
    assert found.table["score"][0] > on_mean.table["score"].max() + 0.02
    assert found.best.model.n_sources == 2


@pytest.mark.parametrize("method", ["stack", "frequency-blend"])
def test_the_frequencies_alone_are_no_real_gain(method, caplog):
    caplog.set_level("INFO", "hierfast.methods")
    found = compare([noisy(TRUTH, 0, 1), noisy(TRUTH, 0, 2)], method)
    assert (found.best, found.informative) == (None, False)
    assert not caplog.text


def test_the_control_moves_a_proteins_scores_together():
    sources = [named(SCORES), named(SCORES).align(IDS[:50:-1])]
    benchmark = make_benchmark(named(TRUTH, hf.Annotations), WIDE, Settings())
    first, second = _Trial(sources, benchmark, None, np.arange(200), 5).shuffled(0).sources
    assert (first.align(second.proteins).values == second.values).all()
    assert (first.align(IDS).values != SCORES).any()


@pytest.mark.parametrize(("signal", "weight"), [(0.45, 0.2), (0.08, 0.6)])
def test_the_blend_shows_its_best_weight(signal, weight):
    found = compare(hf.reconcile(noisy(TRUTH, signal), WIDE), "frequency-blend")
    assert found.table["parameters"].to_list() == [f"weight={weight}"]


def test_a_rescorer_gets_each_proteins_known_terms_and_never_its_truth(monkeypatch):
    known, seen = labels(200, 0.02, 4), []
    fit_sources = Rescorer.fit_sources

    def record(method, sources, truth, *arguments, **options):
        rows = [IDS.index(protein) for protein in sources[0].proteins]
        assert (truth.toarray() == TRUTH[rows]).all()
        assert (options["known"].toarray() == known[rows]).all()
        assert options["reference"].shape[0] == 1
        fitted = fit_sources(method, sources, truth, *arguments, **options)
        seen.append((fitted.model, set(sources[0].proteins)))
        return fitted

    def apply(scores, ontology, method, **options):
        assert next(ids for it, ids in seen if it is method.model).isdisjoint(scores.proteins)
        result = hf.reconcile(scores, ontology, method, **options)
        assert (result.align(IDS).values[known & np.isin(IDS, scores.proteins)[:, None]] == 1).all()
        return result

    monkeypatch.setattr(Rescorer, "fit_sources", record)
    monkeypatch.setattr("hierfast.metrics.comparison.reconcile", apply)
    compare(
        named(SCORES),
        "frequency-blend",
        named(TRUTH, hf.Annotations),
        known=named(known, hf.Annotations).align(IDS[::-1]),
        reference={"other": ["X:1"], IDS[TRUTH.any(axis=1).argmax()]: ["X:2"]},
    )
    assert len(seen) <= 11  # five folds, five for the control and the best, whatever the weights


@pytest.mark.parametrize("kind", [np.asarray, csr_array])
@pytest.mark.parametrize("shift", [1, -30.5])
def test_only_rescorers_take_scores_on_any_scale(kind, shift):
    raw = kind(100 * SCORES + shift)
    found, within = (compare(it, ["stack", "frequency-blend"]) for it in (raw, kind(SCORES)))
    assert found.flat == pytest.approx(within.flat, abs=0.03)
    assert found.table["score"][0] == pytest.approx(within.table["score"][0], abs=0.02)
    with pytest.raises(hf.InputError, match="0 to 1"):
        compare([raw, kind(SCORES)], ["stack", "max"])


def test_all_is_more_than_the_default():
    default, everything = (
        set(compare(SCORES[:40], names, TRUTH[:40], folds=2).table["method"])
        for names in (None, "all")
    )
    assert (
        {*METHODS, "stack", "frequency-blend"}
        < default
        < everything
        == {*METHODS, *LEARNED_METHODS}
    )


@pytest.mark.parametrize("verbose", [0, 1])
def test_verbose_counts_the_runs(capsys, verbose):
    compare(SCORES, ["htd", "tpr-tau"], verbose=verbose)
    assert ("4/4" in capsys.readouterr().err) == verbose

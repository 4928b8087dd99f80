"""Results by protein, term, level and aspect, the calibration, and the hierarchical measures."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

import hierfast as hf
from tests.graphs import SMALL
from tests.metrics.samples import TWO, WIDE, labels, noisy, table


@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("size", [100, 1 << 22])
def test_terms_are_judged_on_their_aspects_proteins_without_known_pairs(
    rng, monkeypatch, partial, size
):
    monkeypatch.setattr("hierfast.metrics.benchmark._BATCH_SCORES", 10 * size)
    monkeypatch.setattr("hierfast.metrics.report._BLOCK_PAIRS", size)
    truth, known = labels(80), labels(80, 0.03, seed=5) & partial
    scores = noisy(truth) * (rng.random(truth.shape) < 0.5)
    scores[:9] = 0
    ids = [f"P{k}" for k in range(80)]
    report = hf.evaluate(
        hf.Scores(scores, ids, WIDE.terms).align(ids[:8:-1]),
        hf.Annotations(truth, ids, WIDE.terms),
        WIDE,
        known=hf.Annotations(known, ids, WIDE.terms) if partial else None,
        roots=False,
    )
    propagated, terms = hf.propagate(scores, WIDE), report.per_term(0.6)
    assert len(terms) == len(WIDE) - 2
    for aspect in report.per_aspect(0.6).to_dicts():
        in_aspect = np.array(WIDE.aspects) == aspect["aspect"]
        counted = in_aspect & (WIDE.depths > 0)
        pairs = truth[:, counted].any(axis=1)[:, None] if partial else truth[:, in_aspect]
        pairs = pairs.any(axis=1)[:, None] & counted & ~known
        rows = terms.filter(terms["positives"] > 0, aspect=aspect["aspect"])
        for row in rows.to_dicts():
            k = WIDE.index(row["term"])
            true, given = truth[pairs[:, k], k], propagated[pairs[:, k], k]
            assert row["f"] == pytest.approx(f1_score(true, given >= 0.6))
            assert row["auroc"] == pytest.approx(roc_auc_score(true, given))
            assert row["average_precision"] == pytest.approx(average_precision_score(true, given))
        assert aspect["auroc"] == pytest.approx(rows["auroc"].mean())
        assert aspect["micro_auroc"] == pytest.approx(
            roc_auc_score(truth[pairs], propagated[pairs])
        )


def test_each_proteins_errors():
    scores = table("P d 0.9, P c 0.2, P z 0.9, Q b 0.5")
    report = hf.evaluate(scores, {"R": ["d", "c", "z"], "Q": ["d"], "P": ["c"]}, TWO)
    assert report.per_protein(0.5).drop("threshold").rows() == [
        ("P", "X", 1, 2, 1, 1 / 3, 1 / 2, "d", "c"),
        ("Q", "X", 2, 0, 1, 1, 2 / 3, "", "d"),
        ("R", "X", 0, 0, 4, None, 0, "", "c|d"),
        ("R", "Y", 0, 0, 2, None, 0, "", "z"),
    ]


@pytest.mark.parametrize("options", [{}, {"known": labels(80, 0.03, 5), "roots": False}])
def test_the_proteins_at_the_best_thresholds_add_up_to_the_best_rows(monkeypatch, options):
    monkeypatch.setattr("hierfast.metrics.benchmark._BATCH_SCORES", 1000)
    scale = np.where(np.array(WIDE.aspects) == "X", 1, 0.3)
    report = hf.evaluate(noisy(labels(80)) * scale, labels(80), WIDE, **options)
    for best in report.best().to_dicts():
        rows = report.per_protein().filter(aspect=best["ns"])
        assert rows["precision"].mean() == pytest.approx(best["pr"])
        assert rows["recall"].mean() == pytest.approx(best["rc"])
        for measure in report.per_term, report.hierarchical:
            own, given = (measure(it).filter(aspect=best["ns"]) for it in ("best", best["tau"]))
            assert own.equals(given)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_calibration_counts_the_scored_pairs_that_are_evaluated(dtype):
    # Nobody is annotated in Y, and the second protein's b is known.
    scores = np.array([[1, 1, 0.7, 0.78, 0.5, 0.5], [1, 0.4, 0.05, 0, 0, 0]], dtype)
    truth, known = [[1, 1, 0, 1, 0, 0], [1, 1, 1, 0, 0, 0]], [[0] * 6, [1, 1, 0, 0, 0, 0]]
    report = hf.evaluate(scores, truth, TWO, terms=list("abcdyz"), known=known, roots=False)
    found = report.calibration()
    assert found["pairs"].to_list() == [1, 0, 0, 0, 0, 0, 0, 2, 0, 1]
    filled = found.drop_nulls().select("low", "mean_score", "precision").to_numpy()
    np.testing.assert_allclose(filled, [[0, 0.05, 1], [0.7, 0.74, 0.5], [0.9, 1, 1]], atol=1e-3)


def test_levels_average_the_terms_that_have_positives():
    # b is found for one of its two proteins, c for its only one; d is never true.
    report = hf.evaluate(table("P d 0.9, Q c 0.9"), {"P": ["b"], "Q": ["b", "c"]}, TWO)
    found = report.per_level().select("depth", "terms", "precision", "recall", "f").to_numpy()
    np.testing.assert_allclose(found, [[0, 1, 1, 1, 1], [1, 2, 1, 3 / 4, (2 / 3 + 1) / 2]])


def harmonic(precision, recall):
    return 2 * precision * recall / (precision + recall)


def test_hierarchical_measures_on_a_tree():
    # P: predicted leaves b (path a b) and c (a c); true leaf d (a b d). Q has no prediction.
    report = hf.evaluate(table("P b 0.9, P c 0.5, P d 0.4"), {"P": ["d"], "Q": ["c"]}, TWO)
    leaf, sets = ((1 + 1 / 2) / 2 / 2, 2 / 3 / 2), (2 / 3 / 2, 2 / 3 / 2)
    assert report.hierarchical().drop("aspect").row(0, named=True) == pytest.approx(
        {
            **{"hp_leaf": leaf[0], "hr_leaf": leaf[1], "hf_leaf": harmonic(*leaf)},
            **{"hp_set": sets[0], "hr_set": sets[1], "hf_set": harmonic(*sets)},
            # P errs at c and d, which cost 1/2 each. Q errs at a, which hides its error at c.
            "h_loss": (2 + 1) / 2,
            "h_loss_normalised": (1 / 2 + 1 / 2 + 1) / 2,
        }
    )


def test_hierarchical_measures_on_a_diamond():
    # d lies below b and c. Predicting b finds half of d's paths, and the miss at c hides d.
    found = hf.evaluate(table("P b 0.9"), {"P": ["d"]}, SMALL["diamond"]).hierarchical()
    assert found.select("hp_leaf", "hr_leaf", "h_loss", "h_loss_normalised").row(0) == (
        1,
        0.5,
        1,
        0.5,
    )

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array, dok_array

import hierfast as hf
from tests.metrics.samples import TWO, WIDE, labels, noisy, table

TRUTH = labels(30, 0.15)
SCORES = noisy(TRUTH)
IA = dict(zip(WIDE, np.linspace(0, 3, len(WIDE)), strict=True))
EXPECTED = hf.evaluate(SCORES, TRUTH, WIDE, ia=IA)
IDS, TERMS = [f"P{k}" for k in range(30)], list(WIDE.terms[::-1])
S, T = SCORES[:, ::-1], TRUTH[:, ::-1]
NAMED_S = hf.Scores(S, IDS, TERMS)
NAMED_T = hf.Annotations(T, IDS, TERMS).align(IDS[::-1])


def assert_expected(report):
    assert report.fmax == pytest.approx(EXPECTED.fmax)


def kinds(data):
    dense = data.values.toarray() if data.is_sparse else data.values
    long = data.to_frame().sample(fraction=1, shuffle=True, seed=0)
    return {
        "container": data,
        "sparse": type(data)(csr_array(dense), data.proteins, data.terms),
        "pandas wide": pd.DataFrame(dense, data.proteins, TERMS),
        "polars wide": pl.DataFrame(dense, TERMS).with_columns(id=pl.Series(data.proteins)),
        "pandas long": pd.DataFrame(long.to_dict(as_series=False)),
        "polars long": long,
    }


LISTS = dict(NAMED_T.to_frame().group_by("protein").agg("term").rows())
TRUTHS = kinds(NAMED_T) | {
    "lists": LISTS,
    "labels by term": pd.DataFrame(T, IDS, TERMS).to_dict("index"),
}
PLAIN = {
    "array": np.asarray,
    "lists": np.ndarray.tolist,
    "sparse": csr_array,
    "dok": dok_array,
    "pandas": pd.DataFrame,
    "pandas with terms": lambda values: pd.DataFrame(values, columns=TERMS),
    "polars": lambda values: pl.DataFrame(values, TERMS, orient="row"),
}


@pytest.mark.parametrize("scores", kinds(NAMED_S).values(), ids=kinds(NAMED_S))
def test_named_rows_match_by_id(scores):
    found = {kind: hf.evaluate(scores, truth, WIDE).score for kind, truth in TRUTHS.items()}
    assert found == pytest.approx(dict.fromkeys(TRUTHS, EXPECTED.score))


@pytest.mark.parametrize("plain", PLAIN.values(), ids=PLAIN)
def test_plain_labels_take_the_scores_rows_and_columns(plain):
    assert_expected(hf.evaluate(plain(S), plain(T), WIDE, terms=TERMS))
    for kind in ["container", "sparse", "pandas wide", "polars wide"]:
        scores, ia = kinds(NAMED_S)[kind], [IA[term] for term in TERMS]
        assert hf.evaluate(scores, plain(T), WIDE, ia=ia).smin == pytest.approx(EXPECTED.smin)


@pytest.mark.parametrize("order", [slice(None, None, -1), np.roll(range(30), 7)])
def test_reordered_pandas_rows_match_by_their_numbers(order):
    scores, truth = (pd.DataFrame(values, columns=TERMS) for values in (S, T))
    assert_expected(hf.evaluate(scores.iloc[order], truth, WIDE))
    assert_expected(hf.evaluate(scores.iloc[order], truth.iloc[::-1], WIDE))


def test_numbered_proteins_of_a_long_table_are_ids():
    truth = pd.DataFrame({"protein": [0, 2, 1], "term": ["b", "c", "z"]})
    assert hf.evaluate(table("0 b 1, 1 z 1, 2 c 1"), truth, TWO).score == 1


@pytest.mark.parametrize("name", ["scores.tsv", "scores.npz", "scores.parquet"])
def test_paths(tmp_path, name):
    hf.write_scores(NAMED_S, tmp_path / name)
    hf.write_annotations(NAMED_T, tmp_path / "truth.tsv")
    assert_expected(hf.evaluate(tmp_path / name, str(tmp_path / "truth.tsv"), WIDE))


def test_terms_name_the_columns_of_a_file(tmp_path):
    np.save(tmp_path / "scores.npy", S)
    assert_expected(hf.evaluate(tmp_path / "scores.npy", T, WIDE, terms=TERMS))


def test_a_long_file_has_no_rows_for_bare_labels_to_match(tmp_path):
    hf.write_scores(NAMED_S, tmp_path / "scores.tsv", layout="long")
    with pytest.raises(hf.InputError, match="long table"):
        hf.evaluate(tmp_path / "scores.tsv", TRUTH, WIDE)


def test_ia_and_terms_of_interest_come_in_any_form(tmp_path):
    frame = pl.DataFrame({"term": list(IA), "ia": list(IA.values())}).reverse()
    frame.write_csv(tmp_path / "ia.tsv", separator="\t")
    for ia in [frame, pd.Series(IA), tmp_path / "ia.tsv"]:
        assert hf.evaluate(SCORES, TRUTH, WIDE, ia=ia).smin == EXPECTED.smin
    (tmp_path / "toi.txt").write_text("b\nd\n")
    for wanted in [{"b", "d"}, tmp_path / "toi.txt", str(tmp_path / "toi.txt")]:
        report = hf.evaluate(table("P d 0.5, P c 0.9"), {"P": ["d"]}, TWO, terms_of_interest=wanted)
        assert report.score == 1


@pytest.mark.parametrize("order", [["b", "old"], ["old", "b"], ["b", "gone", "lost", "a", "old"]])
def test_a_terms_own_ia_wins_over_an_old_ids(order):
    toy = hf.Ontology(["a", "b"], [0], [1], aliases={"old": "b"})
    ia = {term: {"a": 0, "b": 2}.get(term, 9) for term in order}
    assert hf.evaluate([[1, 0]], [[1, 1]], toy, ia=ia).smin == {"all": 2}


def test_each_aspect_has_its_own_proteins():
    # Q is not annotated in X, so its prediction there is not judged. R is missed.
    scores, truth = table("P d 1, Q c 1, Q z 1, S d 1"), {"P": ["d"], "Q": ["z"], "R": ["z"]}
    assert hf.evaluate(scores, truth, TWO).fmax == pytest.approx({"X": 1, "Y": 2 / 3})


def test_known_terms_of_other_proteins_are_reported(caplog):
    assert hf.evaluate(table("P d 1"), {"P": ["d"]}, TWO, known={"p": ["b"]}).score == 1
    assert "known terms change nothing" in caplog.text


@pytest.mark.parametrize(
    ("scores", "truth", "options", "message"),
    [
        (NAMED_S, {"other": ["X:1"]}, {}, "share no protein"),
        (NAMED_S, {"P1": ["HP:1"]}, {}, "right ontology"),
        (table("P1 HP:1 0.5"), NAMED_T, {}, "right ontology"),
        (NAMED_S, {}, {}, "no annotation"),
        (SCORES, NAMED_T, {}, "the scores do not"),
        (SCORES, TRUTH[1:], {}, "one to one"),
        (kinds(NAMED_S)["polars long"], TRUTH, {}, "long table"),
        (hf.Scores(S, ["P1"] * 30, TERMS), NAMED_T, {}, "P1"),
        (SCORES, TRUTH, {"preset": "cafa5"}, "ia="),
        (SCORES, TRUTH, {"preset": "cafa6"}, "cafa5"),
        (SCORES, TRUTH, {"ia": [1, 2]}, "each term"),
        (SCORES, TRUTH, {"max_terms": 0}, "max_terms"),
    ],
)
def test_refusals(scores, truth, options, message):
    with pytest.raises(hf.InputError, match=message):
        hf.evaluate(scores, truth, WIDE, **options)


@pytest.mark.parametrize(
    ("preset", "metric", "settings"),
    [
        ("cafa5", "f_w", {"propagation": "fill", "step": 0.001, "max_terms": 500}),
        ("lafa", "f_micro_w", {"propagation": "fill", "roots": False}),
    ],
)
def test_presets(preset, metric, settings):
    report = hf.evaluate(SCORES, TRUTH, WIDE, ia=IA, preset=preset)
    explicit = hf.evaluate(SCORES, TRUTH, WIDE, ia=IA, metric=metric, **settings)
    assert report.settings == explicit.settings
    assert report.score == pytest.approx(explicit.best()[metric].mean())
    assert hf.evaluate(SCORES, TRUTH, WIDE, ia=IA, preset=preset, step=0.5).settings.step == 0.5


def test_none_lifts_a_presets_limit_on_terms():
    report = hf.evaluate(SCORES, TRUTH, WIDE, ia=IA, preset="cafa5", max_terms=None)
    assert (report.settings.max_terms, report.settings.step) == (None, 0.001)


def test_a_misspelt_setting_is_refused():
    with pytest.raises(TypeError, match="stepp"):
        hf.evaluate(SCORES, TRUTH, WIDE, stepp=0.1)
    with pytest.raises(TypeError, match="stepp"):
        hf.scorer(WIDE, stepp=0.1)


def test_intervals_equal_a_plain_bootstrap(rng):
    truth = labels(120)
    scores = noisy(truth)
    report = hf.evaluate(scores, truth, WIDE, step=0.1, bootstrap=1000)
    resamples = rng.integers(120, size=(200, 120))
    drawn = [hf.evaluate(scores[k], truth[k], WIDE, step=0.1).fmax["X"] for k in resamples]
    *_, value, low, high = report.intervals.filter(aspect="X", metric="f").row(0)
    assert low < value < high
    assert [low, high] == pytest.approx(np.quantile(drawn, [0.025, 0.975]), abs=0.012)
    assert f"({low:.3f}-{high:.3f})" in str(report)
    assert json.loads(json.dumps(report.to_dict()))["intervals"] == report.intervals.to_dicts()
    with pytest.raises(hf.InputError, match="bootstrap=1000"):
        _ = EXPECTED.intervals

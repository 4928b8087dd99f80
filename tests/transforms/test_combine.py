import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from hierfast import InputError, Scores, average, normalise, select, to_slim, write_scores
from tests.io.samples import TOY, rows
from tests.metrics.samples import TWO

TERMS = ["G:1", "G:2"]


def long(*pairs):
    return pl.DataFrame(pairs, ["protein", "term", "score"], orient="row")


@pytest.mark.parametrize("kind", [np.array, csr_array])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[0.25, 1], [1, 0.5]]),
        ({"per_term": False}, [[0.125, 1], [0.5, 0.5]]),
        ({"method": "quantile"}, [[2.5 / 6, 1], [1, 2.5 / 6]]),
    ],
)
def test_normalise(kind, options, expected):
    result = normalise(kind([[1, 8], [4, 4]]), TOY, terms=TERMS, **options)
    assert csr_array(result).toarray() == pytest.approx(np.array(expected))


def test_margins_can_be_ranked_but_not_divided_by_their_maximum():
    raw = long(("P1", "G:1", -2), ("P2", "G:1", 0), ("P3", "G:1", 2))
    assert [score for *_, score in rows(normalise(raw, TOY, "quantile"))] == [0, 0.5, 1]
    with pytest.raises(InputError, match=r"P1 for term G:1 is -2.*--normalise sigmoid"):
        normalise(raw, TOY)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_sigmoid(dtype):
    logits = np.array([[-np.inf, -1000], [0, np.log(3)], [1000, np.inf]], dtype)
    result = normalise(logits, TOY, "sigmoid", terms=TERMS)
    assert result == pytest.approx(np.array([[0, 0], [0.5, 0.75], [1, 1]]), abs=1e-3)
    assert logits[1, 0] == 0


def test_sigmoid_leaves_absent_pairs_absent():
    assert rows(normalise(long(("P1", "G:2", 0)), TOY, "sigmoid")) == [("P1", "G:2", 0.5)]


def test_infinity_is_named():
    with pytest.raises(InputError, match="P1 for term G:2 is inf"):
        normalise(Scores([[1, np.inf]], ["P1"], TERMS), TOY)


def test_who_has_a_say_in_an_average():
    first = long(("P1", "G:4", 0.5), ("P2", "G:3", 0.5), ("P3", "G:3", 1.0))
    second = long(("P1", "G:3", 1.0), ("P2", "G:2", 0.25))
    assert average([first, second], TOY).values.toarray().tolist() == [
        [0.75, 0.25, 0.5, 0.25],
        [0.375, 0.125, 0.25, 0],
        [1, 0, 1, 0],  # the second lacks P3
    ]


def test_weighted_dense_sources_are_matched_by_id():
    first = Scores([[1.0, 0.0], [0.5, 0.5]], ["P1", "P2"], TERMS)
    second = Scores([[0.0, 0.5], [0.0, 0.0]], ["P2", "P1"], TERMS[::-1])
    mean = average([first, second], TOY, weights=[3, 1])
    assert mean.values.tolist() == [[0.75, 0], [0.5, 0.375]]


def test_rows_without_ids_are_not_matched_with_named_ones():
    with pytest.raises(InputError, match="matched by protein id"):
        average([np.ones((1, 4)), long(("P1", "G:1", 0.5))], TOY)


@pytest.mark.parametrize("is_dense", [False, True])
def test_weights_hold_for_a_term_that_one_source_scores(is_dense):
    kind = np.array if is_dense else csr_array
    sources = [Scores(kind([[0.5]]), ["P1"], [term]) for term in ("G:2", "G:3")]
    mean = average(sources, TOY, weights=[0.99, 0.01])
    assert dict(mean.to_frame().select("term", "score").rows()) == pytest.approx(
        {"G:1": 0.5, "G:2": 0.495, "G:3": 0.005}
    )


def test_predictors_of_different_aspects_keep_their_scores():
    sources = [long(("P1", root, 0.5)) for root in TWO.roots]
    assert average(sources, TWO).to_frame()["score"].to_list() == [0.5, 0.5]


def test_every_source_must_share_a_protein(caplog):
    one, other = long(("P1", "G:1", 0.5)), long(("P2", "G:1", 0.5))
    with pytest.raises(InputError, match=r"source 3 \(P2\).*share no protein"):
        average([one, one, other], TOY)
    average([one, other, pl.concat([one, other])], TOY)
    assert caplog.messages == ["2 proteins had scores from only some of the sources: P1, P2"]


@pytest.mark.parametrize(
    "drop",
    [
        lambda logits, _: select(logits, TOY, top=1),
        lambda logits, _: select(logits, TOY, min_score=0.5),
        lambda logits, _: to_slim(logits, TOY, ["G:1"]),
        lambda logits, _: average([logits, logits], TOY),
        lambda logits, path: write_scores(logits, path, layout="long"),
    ],
)
def test_dropped_logits_never_become_zero(drop, tmp_path):
    with pytest.raises(InputError, match=r"P1 for term G:2 is -2.*--normalise sigmoid"):
        drop(Scores([[0.0, -2.0]], ["P1"], TERMS), tmp_path / "out.tsv")
    assert not list(tmp_path.iterdir())

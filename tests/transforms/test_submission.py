import numpy as np
import pytest

from hierfast import InputError, Ontology, Scores, read_scores, write_cafa
from hierfast.io.formats import Source
from hierfast.transforms.submission import check
from tests.io.samples import TOY


def test_closed_and_rounded(tmp_path):
    scores = Scores(np.float32([[0.99996, 0.000012345], [0, 0]]), ["P1", "P2"], ["G:3", "G:4"])
    write_cafa(scores, tmp_path / "x.tsv", TOY)
    assert (tmp_path / "x.tsv").read_text() == (
        "P1\tG:1\t1\nP1\tG:3\t1\nP1\tG:2\t0.0000123\nP1\tG:4\t0.0000123\n"
    )


@pytest.mark.parametrize(("n_aspects", "n_kept"), [(2, 1000), (4, 1500)])
def test_consistent_after_capping(tmp_path, n_aspects, n_kept):
    random, n_terms = np.random.default_rng(0), 700 * n_aspects
    children = np.arange(n_aspects, n_terms)
    parents = random.integers(children // n_aspects) * n_aspects + children % n_aspects
    terms = [f"T:{k}" for k in random.permutation(n_terms)]
    trees = Ontology(terms, parents, children, aspects=[str(k % n_aspects) for k in range(n_terms)])
    values = 0.5 + random.random((3, n_terms)) / 100  # many ties once rounded
    write_cafa(Scores(values, ["P1", "P2", "P3"], terms), tmp_path / "x.tsv", trees)
    written = read_scores(tmp_path / "x.tsv", trees)
    assert np.diff(written.values.indptr).tolist() == [n_kept] * 3
    dense = written.align(terms=terms).values.toarray()
    assert (dense[:, parents] >= dense[:, children]).all()
    assert not check(Source.of(written), trees, 0).breaches


@pytest.mark.parametrize(
    ("scores", "name", "message"),
    [
        (np.ones((1, 4)), "x.tsv", "needs protein ids"),
        (Scores([[1.5]], ["P1"], ["G:2"]), "x.tsv", "P1 for term G:2"),
        (Scores([[0.5]], ["P1"], ["G:2"]), "x.csv", "tab-separated"),
    ],
)
def test_refusals_leave_no_file(tmp_path, scores, name, message):
    with pytest.raises(InputError, match=message):
        write_cafa(scores, tmp_path / name, TOY)
    assert not list(tmp_path.iterdir())

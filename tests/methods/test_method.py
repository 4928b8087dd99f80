import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hierfast as hf
from hierfast.methods import TPRW, Blend
from hierfast.methods.method import all_methods, get_candidates, get_method
from tests.graphs import TANGLE, assert_identical, from_text, random_scores
from tests.process import python

PER_TERM = [
    ("tpr", "threshold"),
    ("tpr-w", "accuracy"),
    ("hbayes", "alpha"),
    ("isotonic", "weights"),
]


@pytest.mark.parametrize(("method", "name"), PER_TERM)
def test_per_term_values_follow_the_columns_or_their_ids(method, name, rng):
    by_id = {term: rng.uniform(0.1, 1) for term in TANGLE}
    terms = rng.permutation(TANGLE.terms)[:40].tolist()
    scores, by_column = random_scores(terms), [by_id[term] for term in terms]
    expected = hf.reconcile(scores, TANGLE, method, terms=terms, **{name: by_id})
    for values in (by_column, np.array(by_column), pd.Series(by_id)):
        result = hf.reconcile(scores, TANGLE, method, terms=terms, **{name: values})
        assert_identical(result, expected)


def test_a_parameter_changed_in_place_is_read_again():
    toy, weights = from_text("ab"), np.ones(2)
    method = hf.methods.Isotonic(weights=weights)
    assert hf.reconcile([0, 1], toy, method).tolist() == [0.5, 0.5]
    weights[0] = 3
    assert hf.reconcile([0, 1], toy, method).tolist() == [0.25, 0.25]


def test_keywords_change_a_method_object():
    scores = random_scores(TANGLE)
    changed = hf.reconcile(scores, TANGLE, TPRW(w=0.1, threshold=None), w=0.8)
    assert_identical(changed, hf.reconcile(scores, TANGLE, "TPR_W", w=0.8, threshold=None))


@pytest.mark.parametrize(
    ("method", "parameters", "message"),
    [
        ("isotnic", {}, "Unknown method 'isotnic'. Did you mean 'isotonic'"),
        (None, {}, "Unknown method None.*Choose from: .*htd"),
        ("htd", {"w": 0.5}, "'htd' has no parameter 'w'. It takes none"),
        ("tpr", {"treshold": 0.5}, "no parameter 'treshold'. Did you mean 'threshold'"),
        ("tpr-w", {"w": 1.5}, "w is 1.5.*from 0 to 1"),
        ("tpr-w", {"w": np.nan}, "w is nan"),
        ("tpr-w", {"w": "0.5"}, "w is '0.5'"),
        ("tpr", {"threshold": -0.1}, "threshold must lie from 0 to 1"),
        ("tpr", {"threshold": "high"}, "threshold must be numbers"),
        ("tpr", {"threshold": [0.5, 0.5]}, r"shape \(2,\), but there are 3 columns"),
        ("tpr", {"accuracy": {"a": 1, "b": 1}}, "accuracy has no value for c"),
        ("tpr", {"positive": "descendents"}, "Did you mean 'descendants'"),
        ("tpr", {"top_down": "max"}, "top_down is 'max'.*gpav"),
        ("tpr-tau", {"tau": 2}, "tau is 2.*from 0 to 1"),
        ("blend", {"w": -1}, "w is -1.*from 0 to 1"),
        ("hbayes", {"alpha": -1}, "alpha must lie"),
        ("hbayes", {"costs": "unifrom"}, "Did you mean 'uniform'"),
        ("hbayes", {"conditional": "no"}, "True or False"),
        ("isotonic", {"weights": [1, 0, 1]}, "weights must lie"),
        ("isotonic", {"weights": [1, np.nan, 1]}, "weights must lie.*nan"),
    ],
)
def test_bad_methods_and_parameters(method, parameters, message):
    with pytest.raises(hf.InputError, match=message):
        hf.reconcile([0.1, 0.2, 0.3], from_text("abc"), method, **parameters)


def test_candidates_cover_the_grids_and_keep_the_other_parameters():
    candidates = TPRW(positive="descendants").candidates()
    assert len({(it.threshold, it.w) for it in candidates}) == len(candidates) == 4 * 5
    assert {it.positive for it in candidates} == {"descendants"}
    assert get_candidates(Blend(w=0.2)) == [Blend(w=0.2)]


@pytest.mark.parametrize(("name", "kind"), all_methods().items())
def test_every_method_is_exported_documented_and_tuned_from_its_defaults(name, kind):
    assert kind.__name__ in hf.methods.__all__
    assert getattr(hf.methods, kind.__name__) is kind
    page = Path(__file__).parents[2] / "docs" / f"{'learned-' * kind.learns}methods.md"
    for word in [name, *(it.name for it in kind.parameters())]:
        assert re.search(f"`{word}[`=]", page.read_text())
    assert all(it.help for it in kind.parameters())
    assert get_candidates(name)[0] == get_method(name)


NEW_METHOD = """
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from click.testing import CliRunner

import hierfast as hf
from hierfast.core.checks import require_fraction
from hierfast.methods.method import Method, parameter


@dataclass(frozen=True, kw_only=True)
class Lift(Method):
    name = "lift"
    how_far: float = parameter(0, "How far to lift.", grid=(0, 1), check=require_fraction)
    alpha: int = parameter(1, "HBayes has an alpha too, with a grid that is its own.")

    def steps(self, job):
        return [job.kernels.Blend(self.how_far)]


from hierfast.cli.reconcile import reconcile_command
from hierfast.learn import Reconciler

edges, flat, out = (Path(sys.argv[1], f"{name}.tsv") for name in ("edges", "flat", "out"))
edges.write_text("parent\\tchild\\na\\tb\\n")
flat.write_text("protein\\ta\\tb\\nP\\t0.25\\t0.75\\n")


def run(*options):
    arguments = edges, flat, "-o", out, "-m", "lift", *options
    return CliRunner().invoke(reconcile_command, list(map(str, arguments)))


assert "How far to lift. For lift." in run("--help").output
assert "how_far is 7" in str(run("--how-far", 7).exception)
assert run("--how-far", 0.5).exit_code == 0
assert hf.read_scores(out).values.tolist() == [[0.5, 0.5]]

# Only the leaf is scored, so only lifting it all the way finds the true terms.
chain = hf.Ontology.from_edges([("root", "a"), ("a", "b")])
labels = np.ones((200, 3), bool)
labels[:, 1:] = np.random.default_rng(0).random((200, 1)) < 0.3
scores = labels * [1, 0, 0.9]
assert Lift().candidates() == [Lift(how_far=0), Lift(how_far=1)]
assert Reconciler(chain, "lift").fit(scores, labels).method_ == Lift(how_far=1)
proteins = [f"P{row}" for row in range(200)]
found = hf.compare(
    hf.Scores(scores, proteins, chain.terms), hf.Annotations(labels, proteins, chain.terms), chain
)
assert "how_far=1" in found.table.filter(method="lift")["parameters"].item()
"""


def test_a_new_method_reaches_the_command_line_compare_and_tuning(tmp_path):
    """It runs in a fresh interpreter, as the command makes its options when it is imported."""
    done = python("-c", NEW_METHOD, tmp_path)
    assert done.returncode == 0, done.stderr

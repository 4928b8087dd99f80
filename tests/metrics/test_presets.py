"""Where a challenge's rules differ from the defaults. The figures are those of its evaluator."""

import numpy as np
import pytest

import hierfast as hf
from tests.metrics.samples import WIDE, labels, noisy

STANZAS = {
    1: "",
    2: "is_a: GO:1\nalt_id: GO:12\nalt_id: GO:14",
    3: "is_a: GO:1",
    4: "is_a: GO:3",
    5: "is_a: GO:1",
    11: "is_obsolete: true\nreplaced_by: GO:2\nalt_id: GO:13",
    14: "is_obsolete: true\nreplaced_by: GO:2",
}
IA = {"GO:2": 1, "GO:3": 2, "GO:4": 1}
OLD_IDS = ["GO:11", *["GO:12"] * 2, *["GO:13"] * 4, *["GO:14"] * 8]


@pytest.fixture
def go(tmp_path):
    text = "".join(f"[Term]\nid: GO:{k}\n{lines}\n\n" for k, lines in STANZAS.items())
    (tmp_path / "go.obo").write_text(text)
    return hf.read_ontology(tmp_path / "go.obo")


@pytest.mark.parametrize(("preset", "share"), [(None, 1), ("cafa5", 2 / 3), ("lafa", 2 / 3)])
def test_a_preset_follows_alt_ids_but_no_replacements(go, tmp_path, preset, share):
    options = {"ia": IA, "preset": preset, "roots": False}
    path = tmp_path / "old.tsv"
    path.write_text("".join(f"P{k}\t{term}\t0.7\n" for k, term in enumerate(OLD_IDS)))
    truth = {f"P{k}": ["GO:2"] for k in range(15)}
    assert hf.evaluate(path, truth, go, **options).best()["tp"][0] == pytest.approx(share)

    scores = hf.Scores(np.full((15, 1), 0.7), list(truth), ["GO:2"])
    old = {f"P{k}": [term, "GO:4"] for k, term in enumerate(OLD_IDS)}
    stored = hf.Ontology(**go.arguments())
    assert hf.evaluate(scores, old, stored, **options).best()["tp"][0] == pytest.approx(share)


@pytest.mark.parametrize(
    ("preset", "f", "f_micro_w"), [("cafa5", 3 / 7, 0.6), ("lafa", 4 / 7, 6 / 7)]
)
def test_only_lafa_leaves_out_proteins_with_nothing_to_find(go, preset, f, f_micro_w):
    truth = {"A": ["GO:2"], "B": ["GO:4"], "C": ["GO:1"], "D": ["GO:5"]}
    scores = hf.Scores([[0.7, 0], [0, 0.7]] * 2, list(truth), ["GO:2", "GO:3"])
    best = hf.evaluate(scores, truth, go, ia=IA, preset=preset, roots=False).best()
    assert best.select("f", "f_micro_w").row(0) == pytest.approx((f, f_micro_w))


@pytest.mark.parametrize("function", [hf.evaluate, hf.compare])
def test_only_a_preset_counts_aspects_without_predictions(function):
    truth, aspect = labels(60, 0.15), WIDE.aspects[0]
    scores = noisy(truth) * (np.array(WIDE.aspects) == aspect)
    options = {"ia": np.ones(len(WIDE)), "metric": "f", "step": 0.01}
    options |= {"methods": "max"} if function is hf.compare else {"propagation": "fill"}
    plain, challenge = (
        function(scores, truth, WIDE, preset=it, **options) for it in (None, "cafa5")
    )
    score = "flat" if function is hf.compare else "score"
    assert getattr(plain, score) == pytest.approx(getattr(challenge, score) * len({*WIDE.aspects}))
    assert "leaves out the aspects" in repr(plain)
    assert "includes the aspects" in repr(challenge)
    assert plain.to_dict()["averaged"] == [aspect]
    assert plain.to_dict()["versions"] == {"hierfast": hf.__version__, "ontology": None}


def test_an_aspect_with_only_low_scores_is_still_predicted():
    truth = labels(60, 0.15)
    scores = noisy(truth) * np.where(np.array(WIDE.aspects) == WIDE.aspects[0], 1, 0.001)
    assert hf.evaluate(scores, truth, WIDE).averaged == sorted({*WIDE.aspects})

"""``hierfast locate``, and the model that it saves."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import hierfast as hf
from hierfast import cli
from hierfast.io.arff import read_arff
from hierfast.localize import MGOASVM, examples, hold_out
from hierfast.localize.examples import Examples
from hierfast.localize.model import LINEAR, LocationModel, make_predictor
from tests.localize.samples import OBO, counts

SAVED = Path(__file__).parents[1] / "data" / "locations.model"
FAMILIES = {"nucleus": (2, 12), "cytoplasm": (3, 13), "inner matrix": (5, 14)}
PROTEINS = {f"{name[0]}{k}": name for name in FAMILIES for k in range(6)}
FIXED = "-C 3 --weighting unit"
# Q4 and Q5 have homologs in several families, and Q5 has a tie for the last of its four.
MIXED_HITS = (
    "Q1 n0 90\nQ2 i3 70\nQ3 unknown 50\nQ4 n1 90\nQ4 c2 80\nQ4 c3 60\n"
    "Q5 n0 99\nQ5 i0 90\nQ5 i1 80\nQ5 n2 70\nQ5 c4 70\n"
).replace(" ", "\t")

needs_diamond = pytest.mark.skipif(not shutil.which("diamond"), reason="DIAMOND is not installed")


def sequence(family, seed):
    """A family's members differ from its founder in a tenth of their residues."""
    letters = list("ACDEFGHIKLMNPQRSTVWY")
    founder = np.random.default_rng(list(family.encode())).choice(letters, 150)
    rng = np.random.default_rng(seed)
    return "".join(np.where(rng.random(150) < 0.1, rng.choice(letters, 150), founder))


def arff(X, Y):
    head = "".join(f"@attribute a{k} numeric\n" for k in range(X.shape[1] + Y.shape[1]))
    body = "".join(",".join(f"{it:g}" for it in row) + "\n" for row in np.c_[X, Y])
    return f"@relation 'set: -C -{Y.shape[1]}'\n{head}@data\n{body}"


FILES = {
    "go.obo": OBO,
    "terms": "".join(f"{p}\tGO:{t}\n" for p, name in PROTEINS.items() for t in FAMILIES[name]),
    "places": "".join(f"{protein}\t{name}\n" for protein, name in PROTEINS.items()),
    "hits": "".join(f"{a}\t{b}\t80\n" for a in PROTEINS for b in PROTEINS if a[0] == b[0]),
    "known.fa": "".join(f">{p}\n{sequence(name, int(p[1]))}\n" for p, name in PROTEINS.items()),
    "new.fa": f">sp|Q1|X\n{sequence('nucleus', 9)}\n>=orphan\n{sequence('other', 9)}\n",
    "new.hits": "Q1\tn0\t90\nQ2\ti3\t70\nQ3\tunknown\t50\n",
    "ids": "sp|c1|NAME\nQ1\n",
    "set.arff": arff(*counts()),
    "gaps.arff": arff(*counts()).replace("\n0,", "\n?,", 1),
    "other.arff": arff(counts()[0][:, :5], counts()[1]),
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def invoke(line, code=0):
        done = CliRunner().invoke(cli.main, ["locate", *line.split()], catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done.stderr if code else done.stdout

    with chdir(tmp_path):
        yield invoke


def table(text):
    """The protein, location and status on each row."""
    header, *lines = (line.split("\t") for line in text.splitlines())
    assert header == ["protein", "location", "name", "confidence", "status"]
    assert all((float(it[3]) > 0.5) == (it[4] == "predicted") for it in lines if it[1])
    return [(it[0], it[2] or it[1], it[4]) for it in lines]


@needs_diamond
def test_from_sequences_to_locations(run):
    first, mark, rest = FILES["known.fa"].partition(">c0")
    Path("first.fa").write_text(first)
    Path("rest.fa").write_text(mark + rest)
    run("train go.obo terms --slim places --sequences first.fa --sequences rest.fa -o model")
    assert len(table(run("predict model --sequences rest.fa --sequences new.fa"))) == 12 + 2
    assert table(run("predict model --sequences new.fa")) == [
        ("Q1", "nucleus", "predicted"),
        ("'=orphan", "", "no usable term"),
    ]
    assert table(run("predict model --proteins ids"))[0] == ("c1", "cytoplasm", "predicted")


def test_from_accessions(run):
    run(f"train go.obo terms --locations places {FIXED} -o model")
    assert table(run("predict model --proteins ids")) == [
        ("c1", "cytoplasm", "predicted"),
        ("Q1", "", "no usable term"),
    ]
    assert "with --sequences, --proteins" in run("predict model ids", 2)
    Path("own").write_text("Q1\tGO:14\nQ1\tGO:2\n")
    found = table(run("predict model --annotations own --all"))
    assert found[0] == ("Q1", "inner matrix", "predicted")
    assert [status for *_, status in found[1:]] == ["not predicted"] * 2


@pytest.mark.parametrize("is_stored", [False, True], ids=["new", "format 1"])
def test_from_hits(run, is_stored):
    run(f"train go.obo terms --slim places --hits hits {FIXED} -o model")
    if is_stored:
        shutil.copy(SAVED, "model")
    assert table(run("predict model --hits new.hits")) == [
        ("Q1", "nucleus", "predicted"),
        ("Q2", "mitochondrion", "predicted"),
        ("Q3", "", "no usable term"),
    ]
    assert "no sequences to search" in run("predict model --sequences new.fa", 2)


@pytest.mark.parametrize("labels", ["--slim places", "--locations places"])
@pytest.mark.parametrize("source", ["", "--hits selves", "--hits selves --source both"])
def test_only_the_chapters_protocol_uses_own_components_and_self_hits(run, labels, source):
    lines = (f"{p}\tGO:{t}\n" for p, name in PROTEINS.items() for t in (FAMILIES[name][0], 15))
    Path("terms").write_text("".join(lines) + "stranger\tGO:15\n")
    Path("selves").write_text("".join(f"{p}\tDB:{p}\t99\n{p}\tstranger\t50\n" for p in PROTEINS))
    line = f"evaluate go.obo terms {labels} {source} {FIXED} --theta 0 --folds 3 --json"
    safe, published = (json.loads(run(line + it)) for it in ("", " --chapter-protocol"))
    assert safe["overall"]["actual_accuracy"] <= 1 / 3
    assert published["overall"]["actual_accuracy"] == 1


def test_evaluates_arff_as_the_library_does(run):
    line = "evaluate set.arff -m mgoasvm -C 0.1 --weighting none --folds loo"
    held = hold_out(MGOASVM(0.1), *counts(), "loo")
    assert json.loads(run(f"{line} --json"))["overall"] == held.measures.overall
    assert f"{held.measures.hamming_loss:.3f}" in run(line)
    assert "locative_accuracy" in run("evaluate set.arff -m label-powerset -C 2 --folds 2")


@pytest.mark.parametrize("weighting", ["none", "phi"])
@pytest.mark.parametrize("method", LINEAR)
def test_a_saved_model_predicts_as_its_estimator_does(run, method, weighting):
    X, Y = counts()
    Path("set.arff").write_text(arff(X + ~X.any(axis=1, keepdims=True), np.c_[np.zeros(60), Y]))
    data, options = read_arff("set.arff"), {"weighting": weighting, "cv": 2}
    LocationModel.train(Examples.from_arff(data), method, **options).save("model")
    found = LocationModel.load("model").predict_arff(data)
    found = found.cast({"protein": int}).sort("protein", "location")
    tuned = make_predictor(method, **options).fit(data.X, data.Y)
    np.testing.assert_allclose(found["confidence"], tuned.predict_proba(data.X).ravel())
    np.testing.assert_array_equal(found["status"] == "predicted", tuned.predict(data.X).ravel())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train go.obo terms -o out", "--locations or else --slim"),
        ("train set.arff --chapter-protocol -o out", "not for an ARFF"),
        ("train set.arff --rho 1 -o out", "no parameter rho"),
        ("train set.arff -o missing/out", "no folder"),
        ("train go.obo terms --slim places --source both -o out", "Give sequences or hits"),
        ("train go.obo terms --slim places --sequences new.fa -o out", "share no protein"),
        ("train go.obo terms --slim places --homologs 4 -o out", "no homologs to count"),
        ("train set.arff -o .", "is a folder"),
        ("train go.obo terms --slim places --sequences known.fa --reference new.fa -o out", "Q1"),
        ("evaluate gaps.arff", "a0 has missing"),
        ("predict model gaps.arff", "a0 has missing"),
        ("evaluate set.arff --folds 1", "from 2 up"),
        ("evaluate set.arff --folds loo", "number of folds"),
        ("predict model other.arff", "same ones"),
        ("predict model --proteins ids", "Give it an ARFF"),
        ("predict terms", "not a hierfast model"),
    ],
)
def test_mistakes_are_explained(run, line, message, monkeypatch):
    monkeypatch.setattr(examples, "MAX_REFITS", 10)
    run(f"train set.arff {FIXED} -o model")
    assert message in run(line, 2)
    assert not Path("out").exists()


def test_a_model_whose_arrays_disagree_is_damaged(tmp_path):
    model = LocationModel.load(SAVED)
    object.__setattr__(model, "coef", model.coef[1:])
    model.save(tmp_path / "model")
    with pytest.raises(hf.InputError, match="damaged"):
        LocationModel.load(tmp_path / "model")


def test_a_model_of_format_1_predicts_what_it_did_at_its_release(run):
    shutil.copy(SAVED, "model")
    Path("mixed.hits").write_text(MIXED_HITS)
    expected = SAVED.with_name("locations-format-1.tsv").read_text()
    assert run("predict model --hits mixed.hits --all") == expected


def test_saving_keeps_the_keys_of_format_1(run):
    def keys(path):
        with np.load(path) as archive:
            fields = json.loads(archive["contents"].tobytes())["fields"]
        reference = fields["reference"]
        return [set(it) for it in (fields, fields["parameters"], reference, reference["options"])]

    run(f"train go.obo terms --slim places --hits hits {FIXED} -o model")
    assert keys("model") == keys(SAVED)

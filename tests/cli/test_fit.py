"""``fit``, and ``reconcile`` with what it saved."""

import json

import pytest
from click.testing import CliRunner

from hierfast.cli import main
from tests.io.samples import run

# The first predictor ranks G:3 above G:4 for everyone. The second knows nothing.
FILES = {
    "truth": "".join(f"P{k} G:4\nQ{k} G:3\n" for k in range(60)),
    "held": "".join(
        f"P{k} G:4 0.2\nP{k} G:3 0.6\nQ{k} G:4 0.01\nQ{k} G:3 0.9\n" for k in range(60)
    ),
    "second": "".join(f"P{k} G:3 -2\nQ{k} G:3 -2\n" for k in range(60)) + "N G:3 -2\n",
    "few": "".join(f"P{k} G:4\nQ{k} G:3\n" for k in range(15)),
    "new": "N G:4 0.2\nN G:3 0.6\n",
    "known": "N G:3\nP0 G:2\n",
    "reference": "R1 G:4\nR2 G:3\n",
}


def scores_of(done):
    assert done.exit_code == 0, done.output
    rows = map(str.split, done.stdout.splitlines())
    return {term: float(score) for protein, term, score in rows if protein == "N"}


@pytest.mark.parametrize("flags", ["-m stack --reference reference", "-m bpal --max-rounds 3"])
def test_a_model_does_what_fitting_in_the_run_does(tmp_path, flags):
    done = run(tmp_path, f"fit held truth -o model {flags}", **FILES)
    assert "95% interval" in done.stdout
    assert "Best of those really better" in done.stdout
    assert "isotonic" not in done.output
    found = scores_of(run(tmp_path, "reconcile new -o - --model model"))
    assert found["G:4"] > 0.8 > 0.2 > found.get("G:3", 0)
    assert found == scores_of(run(tmp_path, f"reconcile new -o - --fit-on held truth {flags}"))


def test_several_predictors_and_known_terms(tmp_path):
    done = run(tmp_path, "fit held second truth -o model --known known --json", **FILES)
    found = json.loads(done.stdout)
    assert (found["predictors"], found["rescored_aspects"]) == (2, ["process"])
    assert found["validation"]["methods"][0]["low"] > 0
    command = "reconcile new second -o - --model model"
    assert scores_of(run(tmp_path, command)).get("G:3", 0) < 0.2
    assert scores_of(run(tmp_path, f"{command} --known known"))["G:3"] == 1
    assert "fitted on 2 predictors" in run(tmp_path, "reconcile new -o - --model model").stderr


def test_says_once_that_the_stack_does_what_isotonic_does(tmp_path):
    done = run(tmp_path, "fit held few -o model", **FILES)
    assert "does what isotonic does" in done.stdout
    assert done.stderr.count("does what isotonic does") == 1
    assert scores_of(run(tmp_path, "reconcile new -o - --model model")) == scores_of(
        run(tmp_path, "reconcile new -o -")
    )


@pytest.mark.parametrize(
    ("flags", "line"),
    [
        ("", "rescored aspects:    process"),
        ("-m bplr --tolerance 0.5", "parameters:          max_rounds 100, tolerance 0.5"),
        ("-m test-and-select --methods htd,bplr", "members:             htd, bplr"),
    ],
)
def test_info(tmp_path, flags, line):
    assert "gain" not in run(tmp_path, f"fit held truth -o model --folds 0 {flags}", **FILES).stdout
    assert line in CliRunner().invoke(main, ["info", str(tmp_path / "model")]).stdout


def test_weights(tmp_path):
    done = run(tmp_path, "reconcile a b -o - --source-weights 3,1", a="N G:1 1\n", b="N G:1 0.2\n")
    assert scores_of(done) == {"G:1": 0.8}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit held truth -o out -m max", "max learns nothing"),
        ("fit held truth -o out -m bplr --reference reference", "cannot use a reference"),
        ("fit held truth -o out.tsv", "The output is a model"),
        ("fit held truth -o truth", "also given as"),
        ("fit held truth -o out --folds 1", "holds nothing out"),
        ("reconcile new -o out --model model -m isotonic", "Leave out -m and --fit-on"),
        ("reconcile new -o out --model model --fit-on held truth", "Leave out -m and --fit-on"),
        ("reconcile new -o out --model model --normalise max", "different scales"),
        ("reconcile new -o out --model model --reference reference", "are for --fit-on"),
        ("reconcile new -o model --model model", "also given as"),
        ("reconcile new -o out --model truth", "not a hierfast model"),
        ("reconcile new -o out --known known", "cannot use known terms"),
        ("reconcile new second -o out -m stack --fit-on held truth", "takes one predictor"),
        ("reconcile new second -o out -m stack", "is not fitted"),
        ("reconcile new second -o out --model model --source-weights 1,2", "Give no weights"),
        ("reconcile new -o out --source-weights 1", "several files"),
        ("reconcile new new -o out --source-weights 1,2,3", "one weight for each"),
        ("reconcile new new -o out --source-weights 1,-1", "positive weight"),
        ("reconcile new new -o out --source-weights a,b", "such as 2,1"),
    ],
)
def test_refusals(tmp_path, command, message):
    run(tmp_path, "fit held few -o model --folds 0", **FILES)
    done = run(tmp_path, command)
    assert done.exit_code == 2
    assert message in done.stderr
    assert {file.name for file in tmp_path.iterdir()} == {"toy", "model", *FILES}

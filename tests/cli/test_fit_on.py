import pytest

from tests.io.samples import run

# G:4 is true just when its score is 0.2, and G:3 when its score is 0.9.
FILES = {
    "truth": "".join(f"P{k} G:4\nQ{k} G:3\n" for k in range(30)),
    "held": "".join(
        f"P{k} G:4 0.2\nP{k} G:3 0.6\nQ{k} G:4 0.01\nQ{k} G:3 0.9\n" for k in range(30)
    ),
    "new": "N G:4 0.2\nN G:3 0.6\n",
}


@pytest.mark.parametrize("method", ["bpal", "meta-integration --methods htd,bplr"])
def test_fits_and_reconciles(tmp_path, method):
    done = run(tmp_path, f"reconcile new -o - -m {method} --fit-on held truth", **FILES)
    scores = {term: float(score) for _, term, score in map(str.split, done.stdout.splitlines())}
    assert scores["G:1"] >= scores["G:2"] >= scores["G:4"] > 0.8 > 0.2 > scores["G:3"]
    assert "converged" not in done.stderr


def test_says_how_many_proteins_did_not_converge(tmp_path):
    command = "reconcile new -o out.tsv -m bplr --fit-on held truth --max-rounds 1 --tolerance 0"
    assert "had not converged for 1 protein." in run(tmp_path, command, **FILES).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-m bpal", "--fit-on SCORES TRUTH"),
        ("--fit-on held truth", "isotonic learns nothing"),
        ("-m bpal --fit-on held truth --normalise max", "different scales"),
        ("-m bpal --fit-on held truth --max-rounds 0", "max_rounds is 0"),
    ],
)
def test_refusals(tmp_path, flags, message):
    done = run(tmp_path, f"reconcile new -o out.tsv {flags}", **FILES)
    assert (done.exit_code, message in done.stderr) == (2, True)
    assert {file.name for file in tmp_path.iterdir()} == {"toy", *FILES}

import json

from tests.io.samples import run

# The true term scores well, but its parent scores less than a wrong term does.
FILES = {
    "truth": "".join(f"P{k} G:4\nQ{k} G:3\n" for k in range(30)),
    "scores": "".join(
        f"P{k} G:1 1\nP{k} G:4 0.9\nP{k} G:2 0.1\nP{k} G:3 0.4\nQ{k} G:3 0.9\nQ{k} G:2 0.4\n"
        for k in range(30)
    ),
}


def test_table(tmp_path):
    done = run(tmp_path, "compare scores truth -m htd,max", **FILES)
    assert [line.split()[0] for line in done.stdout.splitlines()[1:4]] == ["flat", "max", "htd"]
    assert done.stdout.endswith("better than the flat scores: max.\n")


def test_several_predictors_and_a_reference(tmp_path):
    files = FILES | {"bits": FILES["scores"].replace(" 0.", " 1"), "reference": "R G:3\n"}
    line = "compare scores bits truth -m frequency-blend --json"
    assert json.loads(run(tmp_path, f"{line} --reference reference", **files).stdout)["flat"] > 0.5
    assert "right ontology" in run(tmp_path, f"{line} --reference other", other="R HP:1\n").stderr


def test_json(tmp_path):
    found = json.loads(
        run(tmp_path, "compare scores truth -m max --metric s --json", **FILES).stdout
    )
    assert (found["metric"], found["flat"], found["informative"]) == ("s", 0.5, True)
    assert [found["methods"][0][key] for key in ("score", "gain", "better")] == [0, 0.5, True]

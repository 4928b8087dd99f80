import json

import polars as pl
import pytest

from tests.io.samples import TOY_OBO, run
from tests.process import python

FILES = {
    "truth": "P1 G:4\nP2 G:3\n",
    "good": "P1 G:4 0.8\nP1 G:3 0.3\nP2 G:3 0.6\n",
    "ia": "G:1 0\nG:2 1\nG:3 1\nG:4 2\n",
}

LOADED_MODULES = """
import contextlib, sys
from hierfast.cli import main
with contextlib.chdir(sys.argv[1]):
    main(sys.argv[2:], standalone_mode=False)
print(*sys.modules)
"""


def result(folder, name):
    return pl.read_csv(folder / f"results/evaluation_{name}.tsv", separator="\t")


def test_summary_and_best_files(tmp_path):
    done = run(tmp_path, "evaluate good truth -ia ia", **FILES)
    assert done.stdout.endswith("Mean Fmax: 1.0000\n")
    curves = result(tmp_path, "all")
    for metric in ["f", "s", "f_micro", "f_w", "s_w", "f_micro_w"]:
        best = result(tmp_path, f"best_{metric}")
        assert best.rows() == [(*curves.filter(tau=0.31).row(0), 1)]


def test_a_folder_as_json(tmp_path):
    (tmp_path / "runs/old").mkdir(parents=True)
    files = {"runs/a": FILES["good"], "runs/old/b": "P1 G:4 0.5\n", "runs/.hidden": "?", **FILES}
    done = run(tmp_path, "evaluate runs truth --json --bootstrap 50 -o results", **files)
    reports = json.loads(done.stdout)
    assert {name: it["score"] for name, it in reports.items()} == {"a": 1, "old_b": 2 / 3}
    assert result(tmp_path, "best_f")["filename"].to_list() == ["a", "old_b"]
    assert result(tmp_path, "intervals").filter(filename="old_b", metric="f")["low"][0] == 0


def test_flags_override_a_preset(tmp_path):
    done = run(tmp_path, "evaluate good truth --preset lafa --ia ia --step 0.1 --json", **FILES)
    settings = json.loads(done.stdout)["good"]["settings"]
    assert [settings[name] for name in ("metric", "roots", "step")] == ["f_micro_w", False, 0.1]


@pytest.mark.parametrize(("flags", "recall"), [("", 1), ("--preset cafa5 --ia ia", 0.5)])
def test_a_preset_follows_no_replacement(tmp_path, flags, recall):
    obo = TOY_OBO + "\n[Term]\nid: G:77\nis_obsolete: true\nreplaced_by: G:3\n"
    files = FILES | {"toy": obo, "good": "P1 G:4 0.8\nP2 G:77 0.6\n"}
    run(tmp_path, f"evaluate good truth {flags}", **files)
    assert result(tmp_path, "all")["rc"][0] == recall


def test_details_and_plots(tmp_path):
    run(tmp_path, "evaluate good truth --details --threshold 0.7 --plots", **FILES)
    assert result(tmp_path, "per_term")["recall"].to_list() == [0.5, 1, 0, 1]
    assert result(tmp_path, "hierarchical")["h_loss"].to_list() == [0.5]
    assert len(list(tmp_path.glob("results/*.png"))) == 4


def test_details_default_to_the_best_threshold_and_keep_ids_as_text(tmp_path):
    files = {"truth": "=P1 G:4\n007 G:3\n", "low": "=P1 G:4 0.3\n=P1 G:3 0.1\n007 G:3 0.2\n"}
    run(tmp_path, "evaluate low truth --details", **files)
    assert result(tmp_path, "per_term")["f"].to_list() == [1, 1, 1, 1]
    assert result(tmp_path, "calibration")["pairs"].sum() == 6
    run(tmp_path, "evaluate low truth --details --threshold 0")
    assert result(tmp_path, "per_protein").select("protein", "wrong", "missed").rows() == [
        ("007", None, None),
        ("'=P1", "G:3", None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Q1 G:4 0.5\n", "share no protein"),
        ("P1 HP:1 0.5\n", "right ontology"),
        ("P1 G:4 7\n", "0 to 1"),
    ],
)
def test_refusals_name_the_file_and_write_nothing(tmp_path, text, message):
    done = run(tmp_path, "evaluate wrong truth", wrong=text, **FILES)
    assert done.exit_code == 2
    assert message in done.stderr
    assert "wrong" in done.stderr
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("command", ["evaluate toy good truth --details", "check toy good"])
def test_starting_loads_no_learning_or_plotting_library(tmp_path, command):
    for name, text in {"toy": TOY_OBO, **FILES}.items():
        (tmp_path / name).write_text(text)
    done = python("-c", LOADED_MODULES, tmp_path, *command.split())
    assert done.returncode == 0, done.stderr
    assert {"sklearn", "matplotlib", "tqdm", "dask"}.isdisjoint(done.stdout.split())

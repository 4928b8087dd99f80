from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import hierfast as hf
from hierfast.cli import main
from hierfast.io.formats import arrays
from tests.graphs import assert_identical, from_text, random_scores
from tests.process import python
from tests.variants import each_method

TOY = from_text("abd acd")
TERMS, PROTEINS = list("dacb"), [f"P{row}" for row in range(19)]
SCORES = random_scores(TERMS)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parents = {term: "".join(f"is_a: {parent}\n" for parent in TOY.parents(term)) for term in TOY}
    stanzas = (f"[Term]\nid: {term}\nalt_id: old_{term}\n{parents[term]}\n" for term in TOY)
    Path("toy.obo").write_text("format-version: 1.2\n\n" + "".join(stanzas))
    Path("terms.txt").write_text("\n".join(TERMS))
    Path("values.tsv").write_text("a\t0.9\nb\t0.2\nc\t0.6\nd\t0.4\n")
    pd.DataFrame(SCORES, PROTEINS, TERMS).to_csv("in.tsv", sep="\t", index_label="protein")
    np.savez("in.npz", scores=SCORES, proteins=PROTEINS, terms=TERMS)
    np.save("in.npy", SCORES)


def run(arguments, stdin=None):
    return CliRunner().invoke(main, f"reconcile {arguments}", stdin, catch_exceptions=False)


def read(name):
    """The matrix in a file, by other means than our readers."""
    if name.endswith(".npy"):
        return np.load(name)
    if name.endswith(".npz"):
        with np.load(name) as arrays:
            assert arrays["terms"].tolist() == TERMS
            return arrays["scores"]
    separator = "," if name.endswith(".csv") else "\t"
    table = pl.read_csv(name, separator=separator).drop("protein")
    assert table.columns == TERMS
    return table.to_numpy()


@pytest.mark.parametrize("output", ["out.tsv", "out.csv", "out.tsv.gz", "out.npz", "out.npy"])
@pytest.mark.parametrize("scores", ["in.tsv", "in.npz", "in.npy --terms terms.txt"])
def test_any_format_to_any_other(scores, output):
    assert run(f"toy.obo {scores} -o {output}").exit_code == 0
    assert_identical(read(output), hf.reconcile(SCORES, TOY, terms=TERMS))


@each_method
def test_every_method_with_its_summary(method):
    result = run(f"toy.obo in.npz -o out.npz --method {method}")
    assert_identical(read("out.npz"), hf.reconcile(SCORES, TOY, method, terms=TERMS))
    assert hf.read_scores("out.npz").proteins == tuple(PROTEINS)
    assert f"19 proteins over 4 terms with {method}" in result.stderr
    assert f"{len(hf.violations(SCORES, TOY, terms=TERMS))} before, 0 after" in result.stderr
    assert not result.stdout


@pytest.mark.parametrize(
    ("flags", "method", "parameters"),
    [
        ("-w 0 --threshold 0.2", "tpr-w", {"w": 0, "threshold": 0.2}),
        ("--threshold none -j 2", "tpr", {"threshold": None}),
        ("--threshold values.tsv", "tpr", {"threshold": [0.4, 0.9, 0.6, 0.2]}),
        ("--weights values.tsv", "isotonic", {"weights": [0.4, 0.9, 0.6, 0.2]}),
        ("--alpha 3 --conditional", "hbayes", {"alpha": 3, "conditional": True}),
        ("--positive descendants", "tpr", {"positive": "descendants"}),
        ("--top-down isotonic", "tpr", {"top_down": "isotonic"}),
        ("--tau 0.3", "tpr-tau", {"tau": 0.3}),
        ("--costs uniform", "hbayes", {"costs": "uniform"}),
    ],
)
def test_flags_reach_the_method(flags, method, parameters):
    run(f"toy.obo in.npz -o out.npz -m {method} {flags}")
    assert_identical(read("out.npz"), hf.reconcile(SCORES, TOY, method, terms=TERMS, **parameters))


@pytest.mark.parametrize("order", "CF")
def test_a_matrix_larger_than_a_batch(order, monkeypatch):
    monkeypatch.setattr(arrays, "BATCH_BYTES", 100)
    scores = SCORES.astype(np.float32, order)
    np.save("in.npy", scores)
    result = run("toy.obo in.npy --terms terms.txt -o out.npy")
    assert_identical(read("out.npy"), hf.reconcile(scores, TOY, terms=TERMS))
    assert f"{len(hf.violations(scores, TOY, terms=TERMS))} before" in result.stderr


def test_the_output_may_replace_the_input():
    run("toy.obo in.tsv -o in.tsv")
    assert_identical(read("in.tsv"), hf.reconcile(SCORES, TOY, terms=TERMS))


def test_pipes_and_the_report_of_remapped_ids(tmp_path):
    table = "protein\ta\told_b\tc\tx\n007\t0.25\t0.75\t0.125\t0.9\n"
    done = python("-m", "hierfast", "reconcile", tmp_path / "toy.obo", "-", "-o", "-", stdin=table)
    assert done.stdout == "protein\ta\told_b\tc\tx\n007\t0.5\t0.5\t0.125\t0.9\n"
    assert "old_b -> b" in done.stderr
    assert "passed through 1 column" in done.stderr


@pytest.mark.parametrize(
    ("flags", "rows"),
    [
        ("", ["P1 a 0.5", "P1 b 0.5", "P1 c 0.5", "P1 d 0.5", "P2 a 0.5", "P2 b 0.5"]),
        (
            "--absent zero",
            ["P1 a 0.25", "P1 b 0.25", "P1 c 0.25", "P1 d 0.25", "P2 a 0.5", "P2 b 0.5"],
        ),
    ],
)
def test_a_long_table_gains_its_ancestors(flags, rows):
    Path("long.tsv").write_text("P1\td\t0.75\nP2\tb\t1\nP1\ta\t0.25\nP2\ta\t0\n")
    result = run(f"toy.obo long.tsv -o - {flags}")
    assert result.stdout.replace("\t", " ").splitlines() == rows
    assert "0 after" in result.stderr


def assert_refused(arguments, message):
    """Status 2 and a message, where a traceback would be raised here; no file changes."""
    Path("old.npy").write_text("an earlier result")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    result = run(arguments if " -o " in arguments else f"{arguments} -o old.npy")
    assert result.exit_code == 2
    assert message in result.stderr
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("toy.obo in.tsv -m isotnic", "Did you mean 'isotonic'"),
        ("toy.obo in.tsv -m htd -w 0.5", "has no parameter 'w'"),
        ("toy.obo in.tsv -m tpr-w -w 2", "from 0 to 1"),
        ("toy.obo in.tsv -m tpr-w -w half", "from 0 to 1"),
        ("toy.obo in.tsv --weights missing.tsv", "missing.tsv"),
        ("toy.obo in.tsv -j 0", "number of threads"),
        ("toy.obo missing.tsv", "does not exist"),
        ("toy.obo in.tsv -o missing/out.tsv", "missing"),
        ("toy.obo in.tsv --terms terms.txt", "--terms"),
        ("toy.obo in.npy --terms terms.txt --proteins terms.txt", "19 rows, but 4 proteins"),
    ],
)
def test_bad_arguments(arguments, message):
    assert_refused(arguments, message)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "holds no scores"),
        ("protein a b c\nP1 0 0 0\nP2 0 nan 0\n", "protein P2 for term b is nan"),
        ("protein a b c\nP1 0 0 0\nP2 0 high 0\n", "line 3: P2 has 'high' under b"),
        ("protein a b c\nP1 0 0 0\nP2 0 7 0\n", "from 0 to 1"),
        ("protein a b c\nP1 0 0 0\nP2 0 0", "truncated"),
        ("P1 a 0.5\nP2 b nan\n", "protein P2 for term b is 'nan'"),
        ("protein a b a\nP1 0 0 0\n", "Duplicate columns: a"),
        ("protein x y z\nP1 0 0 0\n", "right ontology"),
    ],
)
def test_bad_tables(table, message):
    Path("in.tsv").write_text(table.replace(" ", "\t"))
    assert_refused("toy.obo in.tsv -m tpr", message)


@pytest.mark.parametrize("name", ["in.npy", "in.npz"])
@pytest.mark.parametrize("kept", [20, -20])
def test_truncated_matrices(name, kept):
    Path(name).write_bytes(Path(name).read_bytes()[:kept])
    assert_refused(f"toy.obo {name} --terms terms.txt", "truncated")


def test_a_bad_score_in_the_last_batch(monkeypatch):
    monkeypatch.setattr(arrays, "BATCH_BYTES", 100)
    np.save("in.npy", np.vstack([SCORES, [0, 0, np.inf, 0]]))
    assert_refused("toy.obo in.npy --terms terms.txt", "protein 19 for term c is inf")


def test_a_cycle_and_its_remedy():
    Path("toy.obo").write_text(Path("toy.obo").read_text().replace("old_a\n", "old_a\nis_a: d\n"))
    assert_refused("toy.obo in.tsv", "--drop-edge")
    run("toy.obo in.tsv -o out.tsv --drop-edge d a")
    assert_identical(read("out.tsv"), hf.reconcile(SCORES, TOY, terms=TERMS))

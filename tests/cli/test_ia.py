"""The commands that count annotations: `ia` and `naive`."""

from tests.io.samples import run

TRAIN = "P1 G:4\nP2 G:3\nP3 G:3\n"


def test_ia_is_what_evaluate_reads(tmp_path):
    run(tmp_path, "ia train -o ia", train=TRAIN)
    assert (tmp_path / "ia").read_text().startswith("G:1\t0.0\nG:2\t1.0\n")
    assert "wFmax" in run(tmp_path, "evaluate scores train --ia ia", scores="P1 G:4 1\n").stdout


def test_naive(tmp_path):
    done = run(tmp_path, "naive train ids -o - --min-score 0.5", train=TRAIN, ids="T1\nT2\nT1\n")
    rows = [line.split() for line in done.stdout.splitlines()]
    assert [(protein, term, round(float(score), 2)) for protein, term, score in rows] == [
        (protein, *pair) for protein in ("T1", "T2") for pair in [("G:1", 1), ("G:3", 0.67)]
    ]

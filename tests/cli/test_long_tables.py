import gzip

import pytest

from hierfast import read_scores
from tests.io.samples import gaf_row, rows, run

LEAVES = "P1\tG:4\t0.5\nP1\tG:3\t0.25\n"
FILES = {
    "gaf": gaf_row("P1", "G:2", "NOT") + gaf_row("P1", "G:3"),
    "terms": "G:2\n",
    "other": "P1\tG:3\t0.75\n",
}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", "G:1 0.5, G:2 0.5, G:4 0.5, G:3 0.25"),
        ("--cafa", "G:1 0.5, G:2 0.5, G:4 0.5, G:3 0.25"),
        ("--method htd --absent zero", ""),
        ("--min-score 0.3 --most-specific", "G:4 0.5"),
        ("--top 2 --per-aspect", "G:1 0.5, G:2 0.5"),
        ("--slim small", "G:2 0.5"),
        ("--forbid gaf", "G:1 0.25, G:3 0.25"),
        ("--forbid-terms terms", "G:1 0.25, G:3 0.25"),
        ("--normalise max --most-specific", "G:3 1.0, G:4 1.0"),
        ("other", "G:1 0.625, G:3 0.5, G:2 0.25, G:4 0.25"),
    ],
)
def test_flags_on_a_gzipped_pipe(tmp_path, flags, expected):
    done = run(tmp_path, f"reconcile - -o - {flags}", gzip.compress(LEAVES.encode()), **FILES)
    assert done.exit_code == 0
    assert ", ".join(done.stdout.replace("P1\t", "").replace("\t", " ").splitlines()) == expected


@pytest.mark.parametrize(
    "output",
    ["x.csv.gz", "x.parquet", "x.npy", "x.npz", "x.tsv --names", "x.tsv --layout wide",
     "x.parquet --layout wide"],
)  # fmt: skip
def test_every_output_reads_back(tmp_path, output):
    run(tmp_path, f"reconcile - -o {output}", LEAVES)
    name = output.split()[0]
    assert [score for *_, score in rows(read_scores(tmp_path / name))] == [0.5, 0.5, 0.25, 0.5]
    assert run(tmp_path, f"check {name}").exit_code == 0


def test_a_failed_run_leaves_the_older_file(tmp_path):
    done = run(tmp_path, "reconcile - -o out", LEAVES + "P2\tG:1\t7\n", out="older")
    assert (done.exit_code, (tmp_path / "out").read_text()) == (2, "older")
    assert "P2 for term G:1" in done.stderr

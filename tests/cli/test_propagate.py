import gzip

import pytest

from tests.io.samples import gaf_row, run

GAF = (
    gaf_row("P1", "G:4")
    + gaf_row("P1", "G:2")
    + gaf_row("P1", "G:3", "NOT")
    + gaf_row("P2", "G:3", evidence="IEA", taxon="10090", date="20240101")
)
P1, P2 = "P1\tG:1\nP1\tG:2\nP1\tG:4\n", "P2\tG:1\nP2\tG:3\n"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", P1 + P2),
        ("--evidence experimental", P1),
        ("--taxon 10090", P2),
        ("--since 2023-01-01", P2),
        ("--before 2023-01-01", P1),
        ("--proteins wanted", P2),
        ("--taxon 1", ""),
        ("--most-specific", "P1\tG:4\nP2\tG:3\n"),
        ("--slim small --names", "protein\tterm\tname\taspect\nP1\tG:2\tleft, upper\tprocess\n"),
        ("--slim slim --most-specific", "P1\tG:2\nP2\tG:1\n"),
    ],
)
def test_a_gzipped_pipe(tmp_path, flags, expected):
    piped = gzip.compress(GAF.encode())
    done = run(tmp_path, f"propagate - -o - {flags}", piped, wanted="P2\n", slim="G:1\nG:2\n")
    assert (done.exit_code, done.stdout) == (0, expected)


def test_the_summary(tmp_path):
    assert run(tmp_path, "propagate gaf -o out", gaf=GAF).stderr == (
        "Reading gaf as GAF.\n3 annotations of 2 proteins became 5. Left out: 1 NOT annotation.\n"
    )

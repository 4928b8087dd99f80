import pytest

from tests.io.samples import gaf_row, run

GAF = gaf_row("P1", "G:2")


@pytest.mark.parametrize(
    "command",
    [
        "ia gaf -o gaf",
        "ia gaf -o toy",
        "propagate gaf -o gaf",
        "propagate ids --slim gaf -o gaf",
        "naive gaf ids -o gaf",
        "train gaf --hits ids -o gaf",
        "reconcile ids --forbid gaf -o gaf",
    ],
)
def test_no_output_overwrites_an_input_of_another_kind(tmp_path, command):
    done = run(tmp_path, command, gaf=GAF, ids="P1\n")
    assert done.exit_code == 2
    assert "is also given as" in done.stderr
    assert (tmp_path / "gaf").read_text() == GAF

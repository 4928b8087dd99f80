import gzip
import signal
import subprocess

import pytest

from hierfast import InputError, Scores, write_scores
from hierfast.io.workspace import open_output
from tests.test_interrupts import assert_aborted, start


@pytest.mark.parametrize(
    ("header", "row"), [(b"", b"P1\tT:3\t0.5\n"), (b"protein\tT:3\n", b"P1\t0.5\n")]
)
def test_ctrl_c_while_a_pipe_is_stalled(tmp_path, header, row):
    process = start(tmp_path, "reconcile obo - -o out.tsv", stdin=subprocess.PIPE, bufsize=0)
    process.stdin.write(header + row * 100_000)  # more than a pipe holds, so it is being read
    process.send_signal(signal.SIGINT)
    assert_aborted(process, tmp_path)  # with the pipe still open


def test_output_replaces_an_older_file_only_when_whole(write):
    path = write("old", "x.gz")
    path.chmod(0o640)
    with pytest.raises(ZeroDivisionError), open_output(path) as stream:  # noqa: PT012
        stream.write(b"half")
        raise ZeroDivisionError
    assert [it.read_text() for it in path.parent.iterdir()] == ["old"]
    with open_output(path) as stream:
        stream.write(b"new")
    assert [gzip.decompress(it.read_bytes()) for it in path.parent.iterdir()] == [b"new"]
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("name", ["x.xlsx", "x.tsv.bz2"])
def test_text_is_not_written_under_the_name_of_another_format(tmp_path, name):
    with pytest.raises(InputError, match=r"Use \.tsv or \.csv"):
        write_scores(Scores([[1]], ["P1"], ["a"]), tmp_path / name)
    assert not list(tmp_path.iterdir())

import gzip

import pytest

from hierfast import InputError, Scores, write_scores
from hierfast.core.files import open_output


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

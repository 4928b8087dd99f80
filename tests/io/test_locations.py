"""The readers of locations and of term counts."""

import pytest

import hierfast as hf
from hierfast.io.annotations import read_term_counts
from hierfast.io.lookups import read_locations
from hierfast.io.records import Filter
from tests.io.samples import TOY, gaf_row, rows


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "file").write_text(text)
        return tmp_path / "file"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "P1\tcell wall\nP1\tnucleus\nP2\tNucleus\nP3\tNA\nP4\n",
        "\ufeffprotein\tlocation\r\nsp|P1|X\tcell wall; nucleus\r\n\r\nP2\tnucleus\r\n",
        "Title\nprotein\tlocation\nP1\tcell wall;nucleus\nP2\tnucleus\n",
        "id,cell wall,nucleus\nP1,1e0,yes\nP2,,1.0\n",
        "P1,cell wall,nucleus\nP2,nucleus\n",
        ',Entry,species,Subcellular location\n0,P1,rat,"cell wall, nucleus"\n1,P2,pig,nucleus\n',
        "id;species;cell wall;nucleus\nP1;rat;1;1\nP2;pig;0;1\nP3;pig;0;0\n",
        "protein,locations\nP1,\"['cell wall', 'nucleus']\"\nP2,['nucleus']\n",
    ],
)
def test_forms_of_a_table_of_locations(written, text):
    found = read_locations(written(text))
    assert rows(found) == [("P1", "cell wall"), ("P1", "nucleus"), ("P2", "nucleus")]
    assert found.proteins == ("P1", "P2")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no locations"),
        ("P1 cell wall\nP2 nucleus\n", "line 1: blanks"),
        ("P1\tnucleus\n\tnucleus\n", "line 2: the protein id"),
        ("P1\tSUBCELLULAR LOCATION: Nucleus {ECO:1}.\n", "free text"),
        ("P1\tnucleus\t0.9\n", "0.9 is no location"),
        ("protein\tspecies\tplace\nP1\trat\tnucleus\n", "Head the right one"),
        ("id,a,b\n" + "P1,1,0\n" * 30 + "P2,2,0\n", "line 32: a is '2'"),
        ("id,a,b\nP1,1,0\nP2,2,0\nP3,0,1\n", "line 3: a is '2'"),
    ],
)
def test_unclear_tables_are_refused(written, text, message):
    with pytest.raises(hf.InputError, match=message):
        read_locations(written(text))


def test_rows_are_counted_under_the_live_id(written):
    path = written(
        gaf_row("P1", "G:4")
        + gaf_row("P1", "G:9", evidence="IEA")
        + gaf_row("P1", "G:3", "NOT|enables")
        + gaf_row("P2", "G:2")
        + gaf_row("P2", "G:7")
    )
    assert rows(read_term_counts(path, TOY)) == [("P1", "G:4", 2), ("P2", "G:2", 1)]
    assert rows(read_term_counts(path, TOY, Filter(["IEA"]))) == [("P1", "G:4", 1)]
    with pytest.raises(hf.InputError, match="no annotations"):
        read_term_counts(path, TOY, Filter(["IMP"]))
    assert rows(read_term_counts(written("P1 G:2\nP1 G:2\n"), TOY)) == [("P1", "G:2", 2)]

import pytest

from hierfast import InputError
from hierfast.io import fasta
from hierfast.io.fasta import fasta_batches, read_fasta

CLEAN = {"P1": "MKVLAW", "007": "MSTNPKPQRKTKRNTNRRPQDVKFPGG"}
TEXT = "".join(f">{protein}\n{residues}\n" for protein, residues in CLEAN.items())


def test_every_way_of_saving(saved):
    for path in saved(TEXT):
        assert read_fasta(path) == CLEAN


@pytest.mark.parametrize(
    "header",
    [">sp|P1|NAME_HUMAN A protein OS=Homo", ">tr|P1|P1_X", ">P1\t9606", ">P1 9606", "> P1 a>b"],
)
def test_headers(write, header):
    assert read_fasta(write(TEXT.replace(">P1", header))) == CLEAN


@pytest.mark.parametrize(
    "body", ["mkvlaw", "MKV\nLAW", "MKVLAW*", "MK-VL..AW", "  1 mkv law ", ";note\nMKVLAW"]
)
def test_sequences_as_people_paste_them(write, body):
    assert read_fasta(write(TEXT.replace("MKVLAW", body))) == CLEAN


def test_a_description_may_be_in_any_encoding(write):
    assert read_fasta(write(TEXT.replace("P1", "P1 caf\xe9").encode("latin-1"))) == CLEAN


def test_a_repeated_record_counts_once(write, caplog):
    assert read_fasta(write(TEXT * 2)) == CLEAN
    assert "2 repeated records" in caplog.text


def test_an_empty_record_is_a_protein_without_residues(write):
    assert read_fasta(write(f">E\n{TEXT}>F")) == {"E": "", **CLEAN, "F": ""}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no sequences"),
        ("MKVLAW\n", "not FASTA"),
        ("@read\nMKV\n+\n>>>\n", "not FASTA"),
        (f"{TEXT}>P1\nMAAA\n", "line 5: P1 has a second, different sequence"),
        (f"{TEXT}>\nMAAA\n", "line 5: the header has no id"),
        (f"\n{TEXT}>Q\nMA\nMA>R\nMA\n", "line 8: .* Start each header on a line"),
        (f"{TEXT}>Q\nMA?A\n", r"line 6: the sequence of Q holds '\?'"),
        (TEXT.replace("\n", "\r"), "old Mac"),
        (">gene\n" + "ACGT" * 30, "nucleotides"),
        (TEXT.encode("utf-16"), "UTF-8"),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(InputError, match=message):
        read_fasta(write(text))


@pytest.mark.parametrize("size", range(1, 12))
def test_blocks_may_end_anywhere(write, monkeypatch, size):
    monkeypatch.setattr(fasta, "_BLOCK_BYTES", size)
    batches = list(fasta_batches(write(b"\xef\xbb\xbf" + TEXT.encode())))
    assert batches == [dict([record]) for record in CLEAN.items()]


def test_several_files_and_a_mapping_are_read_alike(tmp_path):
    for protein, residues in CLEAN.items():
        (tmp_path / protein).write_text(f">{protein}\n{residues}\n")
    assert read_fasta([tmp_path / protein for protein in CLEAN]) == CLEAN
    assert read_fasta({"sp|P1|X": "mk-v\nlaw*", "007": CLEAN["007"]}) == CLEAN


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"P1": "MKV\n>P2\nMA"}, "mapping: the sequence of P1 holds '>'"),
        ({"P1": "MKV", "sp|P1|X": "MA"}, "second, different"),
        ({"gene": "ACGT" * 30}, "nucleotides"),
        ({"P1": None}, "P1 is a NoneType"),
        ({"P1": float("nan")}, "P1 is a float"),
        ([("P1", "MKV")], "from a tuple"),
    ],
)
def test_refusals_of_what_is_no_file(given, message):
    with pytest.raises(InputError, match=message):
        read_fasta(given)


def test_a_small_file_is_one_batch(write):
    assert list(fasta_batches(write(TEXT))) == [CLEAN]


def test_a_record_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(fasta, "MAX_RECORD_BYTES", 10)
    with pytest.raises(InputError, match="the limit"):
        read_fasta(write(TEXT))

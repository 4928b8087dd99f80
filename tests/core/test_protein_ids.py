import pytest

from hierfast.core.protein_ids import ProteinIndex, protein_key


@pytest.mark.parametrize(
    "pair",
    [
        ("P04637", "UniProtKB:p04637"),
        ("UniRef90_P04637", "AF-P04637-F1-model_v4"),
        ("sp|P04637-2|P53_HUMAN", "P04637-2"),
        ("sp|mine|NAME", "mine"),
        ("gi|1|ref|NP_000537.3|", "NP_000537.3"),
        ("NP_000537.3", "NP_000537"),
        ("TAIR:AT1G01010", "At1g01010.1"),
        ("9606.ENSP00000269305", "ENSP00000269305.4"),
    ],
    ids=str,
)
def test_spellings_of_one_protein(pair):
    for one, other in pair, pair[::-1]:
        assert ProteinIndex(["x", one]).find([other]).tolist() == [1]
    assert len(set(map(protein_key, pair))) == 1


@pytest.mark.parametrize(
    ("ids", "are_suspect"),
    [
        (["P04637", "P04637-2", "P04637-3"], True),
        (["AT1G01010.1", "AT1G01010.2"], True),
        (["fly|g1", "worm|g1"], True),
        (["dl", "Dl"], True),
        (["F52E1", "F52E1.4", "F52E1.7", "gene", "gene-1", "12", "MGI:12", "RGD:12", ""], False),
        (["B3GAT1_RAT", "B3GAT1_PIG", "1.1", "2.1"], False),
    ],
    ids=str,
)
def test_ids_that_only_look_alike_stay_apart(ids, are_suspect):
    for one in ids:
        assert (ProteinIndex([one]).find(ids) == 0).sum() == 1
    assert len(set(map(protein_key, ids))) == (1 if are_suspect else len(ids))


def test_the_same_spelling_wins_and_then_the_first_version():
    index = ProteinIndex(["G00001.10", "G00001.2", "G00001.1", "P04637", "UniProtKB:P04637"])
    wanted = ["G00001", "G00001.2", "UniProtKB:P04637", "other"]
    assert index.rename(wanted) == ["G00001.1", *wanted[1:]]

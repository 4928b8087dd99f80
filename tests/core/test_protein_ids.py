from itertools import permutations

import pytest

import hierfast as hf
from hierfast.core.protein_ids import ProteinIndex, accession, protein_key, unite_ids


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
        (["P2RY12", "P2ry12", "p2ry12"], True),
        (["human|B3GAT1", "pig|B3GAT1", "mouse|B3gat1"], True),
        (["K12|WP_000001.1", "O157|WP_000001.1"], True),
        (["P04637", "P04637:PRO_0000185703", "P04637-R175H", "P04637:Q00987"], True),
        (["sp|P04637|P53_HUMAN/1-90", "sp|P04637|P53_HUMAN/95-290"], True),
        (["sp|P04637|P53_HUMAN_R175H", "sp|P04637|P53_HUMAN_R248Q"], True),
        (["tr|contig1|orf1", "tr|contig1|orf2"], False),
        (["F52E1", "F52E1.4", "F52E1.7", "gene", "gene-1", "12", "MGI:12", "RGD:12", ""], False),
        (["B3GAT1_RAT", "B3GAT1_PIG", "1.1", "2.1"], False),
    ],
    ids=str,
)
def test_ids_that_only_look_alike_stay_apart(ids, are_suspect):
    for one in ids:
        assert (ProteinIndex([one]).find(ids) == 0).sum() == 1
    assert len(set(map(accession, ids))) == len(ids)
    assert len(set(map(protein_key, ids))) == (1 if are_suspect else len(ids))


def test_an_exact_match_wins_and_an_ambiguous_id_matches_nothing():
    index = ProteinIndex(["G00001.10", "G00001.2", "G00001.1", "P04637", "UniProtKB:P04637"])
    assert index.find(["G00001", "G00001.2", "UniProtKB:P04637"]).tolist() == [-1, 1, 4]
    assert ProteinIndex(["ecoli|recA", "bsub|recA"]).find(["recA"]).tolist() == [-1]


def test_the_first_transcript_may_stand_for_its_gene():
    index = ProteinIndex(["G00001.10", "G00001.2", "G00001.1"])
    assert index.find(["G00001"], transcripts=True).tolist() == [2]


@pytest.mark.parametrize("different", [["ecoli|recA", "bsub|recA"], ["NP_00537.1", "NP_00537.2"]])
def test_two_proteins_are_never_merged_into_one(different):
    assert ProteinIndex(["recA", "NP_00537"]).find(different).tolist() == [-1, -1]


def test_only_one_form_of_an_id_takes_a_row():
    index, forms = ProteinIndex(["P04637", "Q00001"]), ["sp|P04637|P53", "UniProtKB:P04637"]
    assert index.find(forms).tolist() == [0, 0]
    assert index.find(forms, unique=True).tolist() == [0, -1]
    assert index.find([*forms, "P04637"], unique=True).tolist() == [-1, -1, 0]


def test_a_stream_cannot_give_one_protein_two_rows():
    index = ProteinIndex(["P04637"])
    exact, prefixed = (hf.Scores([[1]], [it], ["a"]) for it in ["P04637", "sp|P04637|P53"])
    renamed = index.rename_batches([exact, prefixed])
    assert [batch.proteins for batch in renamed] == [("P04637",), ("sp|P04637|P53",)]
    with pytest.raises(hf.InputError, match=r"Both sp.* and P04637 match P04637"):
        list(index.rename_batches([prefixed, exact]))


def test_evaluate_forbid_and_average_match_ids_alike():
    toy = hf.Ontology.from_edges([("a", "b")])
    scores = hf.Scores([[0.9, 0.8], [0.9, 0.1]], ["P11111", "tr|Q22222|B_HUMAN"], toy.terms)
    assert hf.evaluate(scores, {"UniProtKB:P11111": ["b"], "Q22222": ["a"]}, toy).score == 1
    assert hf.forbid(scores, toy, {"Q22222": ["a"]}).values.tolist() == [[0.9, 0.8], [0, 0]]
    mean = hf.average([scores, hf.Scores([[0.5, 0.1]], ["Q22222"], toy.terms)], toy)
    assert mean.proteins == scores.proteins
    assert mean.values[1].tolist() == pytest.approx([0.7, 0.1])


def test_a_bare_id_does_not_join_two_species():
    for ids in permutations(["recA", "ecoli|recA", "bsub|recA"]):
        assert unite_ids([[it] for it in ids])[0] == ids


def test_what_stays_unmatched_is_counted_once(tmp_path, caplog):
    caplog.set_level("INFO", "hierfast.core.protein_ids")
    toy, path = hf.Ontology.from_edges([("a", "b")]), tmp_path / "scores.tsv"
    path.write_text("".join(f"db|g{k}\tb\t0.5\n" for k in range(40_000)))
    hf.evaluate(path, {"g0": ["b"], "g39999": ["b"], "other": ["b"]}, toy)
    hf.forbid(hf.Scores([[1, 1]], ["db|g0"], toy.terms), toy, {"g0": ["b"], "g1": ["b"]})
    assert caplog.messages == [
        "1 protein of the truth had no predictions, which lowers the recall: other",
        "39,998 proteins with predictions had no truth: db|g1, db|g2, db|g3, ...",
        "1 protein with forbidden terms had no scores: g1",
    ]

"""Files as the field's tools write them, and the registry that tells them apart."""

import gzip
import json
import logging
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest

import hierfast as hf
from hierfast.io import formats
from hierfast.io.ids import read_ids
from tests.io.conftest import SAVED_AS
from tests.io.samples import gaf_row, rows

CASES = Path(__file__).parents[1] / "data" / "cases"
GO = hf.read_ontology(CASES / "go.obo")
DNA, KINASE, NUCLEUS, BINDING = "GO:0003677", "GO:0016301", "GO:0005634", "GO:0005488"
CATALYSIS, PROTEIN, PHOSPHORYLATION = "GO:0003824", "GO:0005515", "GO:0016310"

ANNOTATIONS = {
    "evalue-zero.tsv": [("g1", DNA), ("g2", KINASE)],
    "negated.tsv": [("P2", KINASE)],
    "quickgo.tsv": [("P11111", PROTEIN), ("P33333", CATALYSIS), ("P44444", DNA)],
    "interproscan.tsv": [("g1", DNA), ("g1", NUCLEUS), ("g3", KINASE)],
    "interproscan.gff3": [("g1", DNA), ("g1", NUCLEUS)],
    "eggnog.tsv": [("g1", DNA), ("g1", BINDING), ("g2", KINASE)],
    "eggnog-no-header.tsv": [("g2", CATALYSIS), ("g2", KINASE)],
    "gene2go.tsv": [("11287", CATALYSIS), ("2", PROTEIN)],
    "version-2.gpad": [("P1", DNA)],
    "fine-eco.gpad": [("P1", DNA), ("P2", NUCLEUS)],
    "empty-date.gaf": [("P1", DNA), ("P2", DNA)],
    "term-first.tsv": [("g1", DNA), ("g2", KINASE)],
    "sets.gmt": [("g1", DNA), ("g2", KINASE), ("g3", DNA)],
}
SCORES = {
    "aspect-before-score.tsv": [("g1", DNA, 0.17), ("g1", PHOSPHORYLATION, 0.15)],
    "deepgoplus.tsv": [
        ("g1", DNA, 0.318),
        ("g1", BINDING, 0.5),
        ("g1", PHOSPHORYLATION, 0.2),
        ("g2", KINASE, 0.7),
    ],
    "pannzer.tsv": [("g1", DNA, 0.71), ("g1", NUCLEUS, 0.55)],
    "title.csv": [("P1", DNA, 0.8)],
    "empty-column.csv": [("P1", DNA, 0.8)],
    "wide-with-remarks.tsv": [("P1", DNA, 0.8), ("P1", BINDING, 0.2)],
}


def copies(write, name):
    """The case under names that say nothing, saved in every usual way."""
    return [write(save((CASES / name).read_bytes()), way) for way, save in SAVED_AS.items()]


@pytest.mark.parametrize("ontology", [GO, None])
@pytest.mark.parametrize("name", ANNOTATIONS)
def test_annotations(write, name, ontology):
    for path in copies(write, name):
        assert rows(hf.read_annotations(path, ontology)) == ANNOTATIONS[name]


@pytest.mark.parametrize("name", sorted(ANNOTATIONS.keys() - {"evalue-zero.tsv"}))
def test_annotations_are_predictions_with_scores_of_1(name):
    assert rows(hf.read_scores(CASES / name, GO)) == [(*pair, 1) for pair in ANNOTATIONS[name]]


@pytest.mark.parametrize("ontology", [GO, None])
@pytest.mark.parametrize("name", SCORES)
def test_scores(write, name, ontology):
    for path in copies(write, name):
        assert rows(hf.read_scores(path, ontology)) == SCORES[name]


@pytest.mark.parametrize(
    ("name", "filters", "proteins"),
    [
        ("quickgo.tsv", {"evidence": "experimental"}, ("P11111", "P33333")),
        ("quickgo.tsv", {"taxa": 9606}, ("P11111", "P44444")),
        ("quickgo.tsv", {"before": "2020-01-01"}, ()),
        ("fine-eco.gpad", {"evidence": "experimental"}, ("P1", "P2")),
        ("gene2go.tsv", {"taxa": 10090}, ("11287",)),
        ("gene2go.tsv", {"evidence": "IPI"}, ("2",)),
        ("version-2.gpad", {"since": "2024-01-01"}, ("P1", "P2")),
    ],
)
def test_filters(name, filters, proteins):
    assert hf.read_annotations(CASES / name, GO, **filters).proteins == proteins


@pytest.mark.parametrize(("name", "protein"), [("negated.tsv", "P1"), ("version-2.gpad", "P2")])
def test_negations(name, protein):
    found = hf.read_annotations(CASES / name, GO)
    assert rows(hf.Annotations(found.negatives, found.proteins, found.terms)) == [(protein, DNA)]


def test_a_missing_date_matters_only_to_a_filter_by_date():
    with pytest.raises(hf.InputError, match="line 3: the date"):
        hf.read_annotations(CASES / "empty-date.gaf", GO, since="2019-01-01")


def test_an_unknown_eco_id_is_counted(write, caplog):
    text = (CASES / "fine-eco.gpad").read_text().replace("0005589", "0999999")
    assert hf.read_annotations(write(text), GO, evidence="experimental").proteins == ("P1",)
    assert "1 row whose ECO id has no GO evidence code: ECO:0999999" in caplog.text


EGGNOG_2_0 = ["g1", "1.X", "1e-50", "200", "Bacteria", "abc", DNA, *[""] * 10, "Bacteria", "COG1@1"]
PANNZER_SUMMARY = (
    "qpid\ttype\tscore\tPPV\tid\tdesc\ng1\toriginal_DE\tn.d.\tn.d.\teuk\ta thing\n"
    'g1\tMF_ARGOT\t7.5\t1\t0003677\t"DNA binding\ng1\tEC_ARGOT\t7\t0.7\t2.7.1.1\tGO:0016301\n'
)


@pytest.mark.parametrize(
    "text",
    [
        "\t".join(EGGNOG_2_0),
        "#query_name\tseed_eggNOG_ortholog\te\tscore\tlevel\tname\tGOs\n" + "\t".join(EGGNOG_2_0),
        PANNZER_SUMMARY,
        "qpid\tgoid\tRM3_PPV\ng1\t3677\t1\n",
        "Entry\tLength\tMass\t"
        + "x\t" * 12
        + "Gene Ontology IDs\ng1\t9\t1,200\t"
        + "a:1\t" * 12
        + DNA,
        f"##gff-version 3\nc\t.\tgene\t1\t9\t.\t+\t.\tID=g1;Ontology_term={DNA}\n##FASTA\n>a\nM",
        f"9606\t007\t{DNA}\tIDA\tenables\tname\t-\tFunction\n",
        f"DNA binding ({DNA})\t\tg1\n",
        f"0\tg1\t{DNA}\t1\n",
        f"g1\t{DNA}\tDNA binding\t1\n",
        f"Made on Monday\nby me, at home\ngene,term,score\ng1,{DNA},1\n",
        f"name\tannotation\ng1\tF:{DNA}\n",
        json.dumps({"pdb_chains": ["g1"], "Y_hat": [[1, 0]], "goterms": [DNA, KINASE]}, indent=1),
    ],
)
def test_further_forms(write, text):
    assert rows(hf.read_scores(write(text), GO)) == [("007" if "\t007\t" in text else "g1", DNA, 1)]


@pytest.mark.parametrize(
    ("text", "message", "choice"),
    [
        (
            f"gene\tterm\tmine\ng1\t{DNA}\t0.5\n",
            "--columns gene,term,mine or --columns gene,term",
            {"columns": ["gene", "term", "mine"]},
        ),
        (f"DB\tg1\t{DNA}\t0.5\n", "--columns 1,3 or --columns 2,3", {"columns": "2,3,4"}),
        (f"g1\t{DNA}\tF\t9\t0.5\n", "--columns 1,2,4 or --columns 1,2,5", {"columns": [1, 2, 5]}),
        (
            f"a\tb_score\tc_score\tterm\ng1\t0.5\t1\t{DNA}\n",
            "could both be the score",
            {"columns": "a,term,b_score"},
        ),
    ],
)
def test_two_readings_are_shown_with_the_flag_that_chooses(write, text, message, choice):
    with pytest.raises(hf.InputError, match=message):
        hf.read_scores(write(text), GO)
    assert rows(hf.read_scores(write(text), GO, **choice)) == [("g1", DNA, 0.5)]


def test_gene_sets_that_could_be_a_table(write):
    path = write(f"{DNA}\tg1\tg2\n")
    with pytest.raises(hf.InputError, match="--columns 2,1 or --format gmt"):
        hf.read_annotations(path, GO)
    assert hf.read_annotations(path, GO, columns="2,1").proteins == ("g1",)
    assert hf.read_annotations(path, GO, format="gmt").proteins == ("g2",)


def test_columns_choose_within_a_format(write):
    path = write(gaf_row("P1", DNA) + gaf_row("P1", KINASE, "NOT|enables"))
    assert rows(hf.read_annotations(path, GO, columns=[3, 5])) == [("sym", DNA)]
    pannzer = hf.read_scores(CASES / "pannzer.tsv", GO, columns="qpid,goid,ARGOT_score")
    assert rows(pannzer) == [("g1", DNA, 7.5), ("g1", NUCLEUS, 3.2)]


@pytest.mark.parametrize(
    ("text", "choice", "message"),
    [
        ("protein,term,score\n", {}, "holds no scores"),
        ("g1\tenzyme\tIDA\n", {}, "no column of term ids"),
        (f"g1\t{DNA}\t1\n", {"format": "gfa"}, "Did you mean 'gaf'"),
        (f"g1\t{DNA}\t1\n", {"format": "npy"}, "must be a NumPy matrix"),
        (f"g1\t{DNA}\t1\n", {"columns": "gene,term"}, "no column 'gene'"),
        (f"g1\t{DNA}\t1\ng2\t{DNA}\ng3\t{DNA}\t1\n", {}, "line 2.*Complete the row"),
        ('{"terms": []}', {}, "lacks DeepFRI's"),
    ],
)
def test_an_error_names_the_real_cause(write, text, choice, message):
    with pytest.raises(hf.InputError, match=message) as caught:
        hf.read_scores(write(text), GO, **choice)
    assert "truncated" not in str(caught.value)
    assert "right ontology" not in str(caught.value)


def test_a_run_says_what_it_read(caplog):
    caplog.set_level(logging.INFO)
    hf.read_scores(CASES / "pannzer.tsv", GO)
    assert "pannzer.tsv as PANNZER2's table" in caplog.text


def test_a_new_format_is_one_module(tmp_path, write, monkeypatch):
    (tmp_path / "arrows.py").write_text(
        "from hierfast.io.formats import Evidence, Format\n"
        "from hierfast.io.records import read_fixed\n"
        "def recognise(file): return Evidence.SIGNATURE * ('#arrows' in file.table.preamble)\n"
        "def read(file): return read_fixed(file, {'protein': 2, 'term': 1})\n"
        "FORMATS = [Format('arrows', 'arrows', recognise, read)]\n"
    )
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    assert rows(hf.read_scores(write(f"#arrows\nx\t{DNA}\tg1\n"), GO)) == [("g1", DNA, 1)]


def test_frames_and_parquet_follow_the_same_rules(tmp_path):
    columns = {"gene": ["g1", "g2"], "go": [DNA, KINASE], "evalue": 0.0, "negated": [False, True]}
    pl.DataFrame(columns).write_parquet(tmp_path / "x")
    assert rows(hf.read_annotations(tmp_path / "x", GO)) == [("g1", DNA)]
    assert set(hf.propagate(pd.DataFrame(columns), GO)["gene"]) == {"g1"}


def test_the_fields_comment_of_blast_names_the_columns():
    hits = hf.read_hits(CASES / "blast-fields.tsv")
    assert hits.values.toarray().tolist() == [[252, 244, 243, 236]]


def test_the_header_and_the_unaligned_queries_of_diamond(write):
    header = "# DIAMOND v2.1.3\n# Fields: Bit score, Subject Seq - id, Query Seq - id\n"
    hits = hf.read_hits(write(header + "90\tS\tQ\n-1\t*\tR\n"))
    assert (hits.proteins, hits.subjects, hits.values.data.tolist()) == (("Q",), ("S",), [90])


def test_biogrid():
    network = hf.read_network(CASES / "biogrid.tab2")
    assert network.values.data.tolist() == [1] * 6
    symbols = ["Official Symbol Interactor A", "Official Symbol Interactor B"]
    assert hf.read_network(CASES / "biogrid.tab2", columns=symbols).has(["ACTN2"]).all()
    assert hf.read_network(CASES / "biogrid-dashes.tsv").proteins == ("YAL001C", "YBR123C")


def test_the_ids_of_a_fasta_file():
    assert read_ids(CASES / "targets.fasta") == ("Q1",)


def test_a_percent_sign_inside_an_attribute():
    assert hf.read_arff(CASES / "percent.arff").feature_names == ("salt_2%_after_5_min",)


def test_self_edges_are_dropped_and_counted(caplog):
    assert hf.read_ontology(CASES / "self-edges.obo").edges == [("X:1", "X:2"), ("X:2", "X:3")]
    assert "dropped 2 edges from a term to itself" in caplog.text


def test_an_enzyme_counts_under_its_class(write):
    ec = hf.read_ontology(write("2. -. -.-  Transferases.\n2. 7. 1.-  With an alcohol group.\n"))
    found = hf.read_annotations(write("g1\t2.7.1.1\ng2\tEC:2.7.1.n4\n", "truth"), ec)
    assert rows(found) == [("g1", "2.7.1.-"), ("g2", "2.7.1.-")]


def test_the_embeddings_of_uniprot(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["P1"], file["P2"] = np.float16([[1, 2], [3, 4]])
    for path in tmp_path / "x.h5", tmp_path / "x.gz":
        (tmp_path / "x.gz").write_bytes(gzip.compress((tmp_path / "x.h5").read_bytes()))
        features = hf.read_features(path)
        assert (features.proteins, features.values.tolist()) == (("P1", "P2"), [[1, 2], [3, 4]])
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["P1"] = np.ones((5, 2))
    with pytest.raises(hf.InputError, match="per-protein"):
        hf.read_features(tmp_path / "x.h5")


@pytest.mark.parametrize(
    "name",
    [
        *("deepfri.csv.gz", "deepfri.json.gz", "gofdr.tab.gz", "gopredsim.tsv.gz", "deepgo_mf.npz"),
        *("eggnog_v2.emapper.annotations.gz", "eggnog_v3.emapper.annotations.gz"),
        *("interproscan.tsv.gz", "pannzer_GO.out.gz", "preliminary_truth.tsv.gz"),
    ],
)
def test_real_predictions(real_data, name):
    path = real_data / "public/predictions" / name
    scores = hf.read_scores(path).to_frame()
    assert scores["term"].str.contains(r"^GO:\d{7}$").all()
    assert scores["score"].is_between(0, 1).all()
    if "npz" not in name and "pannzer" not in name:
        text = pl.Series([gzip.decompress(path.read_bytes()).decode()])
        assert {*scores["term"]} == {*text.str.extract_all(r"GO:\d{7}")[0]}


SETS = hf.Annotations([[1, 1], [1, 0]], ["sp|P04637|P53_HUMAN", "g 2"], [DNA, NUCLEUS])


@pytest.mark.parametrize("name", ["x.gmt", "x.gmt.gz", "x.map", "x.term2gene", "x.term2gene.tsv"])
def test_gene_sets_read_back(tmp_path, name):
    hf.write_annotations(SETS, tmp_path / name, GO)
    assert rows(hf.read_annotations(tmp_path / name, GO)) == rows(SETS)


def test_the_layouts_that_topgo_and_clusterprofiler_document(tmp_path):
    sets = SETS.align(["g 2"])
    hf.write_annotations(SETS, tmp_path / "x.map", GO)
    assert (tmp_path / "x.map").read_text().startswith(f"sp|P04637|P53_HUMAN\t{DNA}, {NUCLEUS}\n")
    hf.write_annotations(sets, tmp_path / "x.term2gene", GO)
    assert (tmp_path / "x.term2gene").read_text() == f"term\tgene\n{DNA}\tg 2\n"


def test_goatools_loads_our_gaf(tmp_path):
    from goatools.anno.gaf_reader import GafReader

    hf.write_annotations(SETS, tmp_path / "x.gaf", GO, taxon=9606)
    reader = GafReader(str(tmp_path / "x.gaf"), prt=None)
    assert reader.chk_associations(str(tmp_path / "errors"))
    found = [
        (it.DB, it.DB_ID, it.GO_ID, it.NS, *it.Qualifier, *it.Taxon) for it in reader.associations
    ]
    assert found == [
        ("UniProtKB", "P04637", DNA, "MF", "enables", 9606),
        ("UniProtKB", "P04637", NUCLEUS, "CC", "located_in", 9606),
        ("hierfast", "g 2", DNA, "MF", "enables", 9606),
    ]
    assert len(rows(hf.read_annotations(tmp_path / "x.gaf", GO, taxa=9606, evidence="IEA"))) == 3


def test_gseapy_loads_our_gmt(tmp_path):
    from gseapy import read_gmt

    hf.write_annotations(SETS, tmp_path / "x.gmt", GO)
    assert read_gmt(str(tmp_path / "x.gmt")) == {DNA: [*SETS.proteins], NUCLEUS: [SETS.proteins[0]]}


def test_scores_become_annotations_only_by_a_threshold(tmp_path):
    with pytest.raises(hf.InputError, match="--min-score"):
        hf.reconcile_file(CASES / "pannzer.tsv", tmp_path / "x.gmt", GO)
    hf.reconcile_file(
        CASES / "pannzer.tsv", tmp_path / "x.gmt", GO, min_score=0.6, most_specific=True
    )
    assert (tmp_path / "x.gmt").read_text() == f"{DNA}\t{GO.name(DNA)}\tg1\n"


@pytest.mark.parametrize("name", ["x.json", "x.png", "x.xlsx", "x.h5", "x.obo.gz"])
def test_a_name_of_a_format_that_is_not_written(tmp_path, name):
    with pytest.raises(hf.InputError, match="Cannot write"):
        hf.write_annotations(SETS, tmp_path / name, GO)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"x{k}\n" for k in range(30)) + f"g1\t{DNA}\n",
        "".join(f"x{k}\n" for k in range(30)) + f"g1\t{DNA}|1.000\n",
        "Entry\tEC number\tGene Ontology IDs\n" + "x\t1.1.1.1\t\n" * 30 + f"g1\t\t{DNA}\n",
        f"Entry\tEC number\tGene Ontology (GO)\nx\t1.1.1.1\ng1\t2.7.1.1\tbinding [{DNA}]\n",
        f"# scores of my protein set\ng1 {DNA} 1\n",
        f"x\tNOT\t{DNA}\ng1\tenables\t{DNA}\n",
        f"g1\t{DNA}\tDNA binding\t4.20\t1.000\n\n",
        f"#query_name\tseed_eggNOG_ortholog\tscore\tGO_terms\ng1\t1.X\t200\t{DNA}\n",
        f"GOs\tseed_ortholog\tquery\n{DNA}\t1.X\tg1\n",
        f'"g1"\t"{DNA}|1.000"\t"{DNA}|0.500"\n',
    ],
)
def test_first_rows_that_mislead(write, text):
    assert rows(hf.read_scores(write(text), GO)) == [("g1", DNA, 1)]


@pytest.mark.parametrize(
    ("protein", "term", "ontology"),
    [
        ("83333.1", DNA, GO),
        ("MGI:1", "kinase", None),
        ("g.1", "kinase", None),
        ("10", "01.01", hf.Ontology(["01.01", "10"], [], [])),
    ],
)
def test_proteins_that_look_like_terms_or_scores(write, protein, term, ontology):
    path = write(f"{protein}\t{term}\t0.5\n")
    assert rows(hf.read_scores(path, ontology)) == [(protein, term, 0.5)]


@pytest.mark.parametrize(
    ("first", "genes"),
    [("EGFR\tKRAS", 2), ("SRC\tID1", 2), ("id1\tid2", 0), ("left\tright", 0), ("Report\t", 0)],
)
def test_gene_symbols_are_no_header(write, first, genes):
    network = hf.read_network(write(f"{first}\nTP53\tMDM2\nAKT1\tCDK2\n"))
    assert len(network.proteins) == 4 + genes


def test_biogrid_saved_again_with_quotes_and_in_another_order(tmp_path):
    table = pd.read_csv(CASES / "biogrid.tab2", sep="\t")
    table.iloc[:, ::-1].to_csv(tmp_path / "x", sep="\t", index=False, quoting=1)
    assert {*hf.read_network(tmp_path / "x").proteins} == {"6416", "2318", "84665", "88", "90"}


def test_the_enzymes_of_eggnog(write):
    ec = hf.Ontology.from_edges([("2.-.-.-", "2.7.1.1")])
    path = write(f"#query\tseed_ortholog\tGOs\tEC\ng1\t1.X\t{DNA}\t2.7.1.1\n")
    assert rows(hf.read_annotations(path, ec)) == [("g1", "2.7.1.1")]


def test_interproscan_without_go_terms(write):
    lines = (CASES / "interproscan.tsv").read_text().splitlines()
    with pytest.raises(hf.InputError, match="--goterms"):
        hf.read_annotations(write("\n".join("\t".join(it.split("\t")[:11]) for it in lines)), GO)

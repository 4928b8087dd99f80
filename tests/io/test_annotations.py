import tracemalloc
from dataclasses import replace

import pytest

from hierfast import (
    Annotations,
    InputError,
    Ontology,
    propagate,
    read_annotations,
    write_annotations,
)
from tests.io.samples import TOY, gaf_row, rows

PAIRS = [("007", "G:2"), ("007", "G:3"), ("NA", "G:4")]
TABLES = {
    "two columns": "007\tG:2\n007\tG:3\nNA\tG:4\nP9\n",
    "CAFA": "EntryID\tterm\taspect\n007\tG:2\tBPO\n007\tG:3\tP\nNA\tG:4\tBPO\n",
    "semicolons": "007\tG:2; G:3\nNA\tG:4\n",
    "commas": "007,G:2,G:3\nNA,G:4\n",
    "many tabs": "007" + "\tG:2\tG:3" * 8 + "\nNA\tG:4\n",
    "Python lists": "protein,terms\n007,\"['G:2', 'G:3']\"\nNA,['G:4']\nP9,[]\n",
    "UniProt": "Entry\tEntry Name\tGene Ontology IDs\n007\tA_B\tG:2; G:3\nNA\tC\tG:4\nP9\tD\t\n",
    "R": '"protein" "term"\n"1" "007" "G:2"\n"2" "007" "G:3"\n"3" "NA" "G:4"\n',
    "pandas, unnamed": ",0,1\n0,007,G:2\n1,007,G:3\n2,NA,G:4\n",
    "0 or 1": "007\tG:2\t1\n007\tG:3\t1\nNA\tG:4\t1\nNA\tG:3\t0\n",
    "a late 0": "007\tG:2\t1\n007\tG:3\t1\nNA\tG:4\t1\n" * 9 + "NA\tG:3\t0\n",
    "true or false": ",term,gene,aspect,label\n0,G:2,007,P,True\n1,G:3,007,P,True\n"
    "2,G:4,NA,P,True\n3,G:3,NA,P,False\n",
    "label is a name": "protein,term,label\n007,G:2,left\n007,G:3,right\nNA,G:4,leaf\n",
    "depth is no label": "protein,term,depth\n007,G:2,0\n007,G:3,1\nNA,G:4,2\n",
    "qualifiers": "007\tG:2\tenables\n007\tG:3\t\nNA\tG:4\tenables\nNA\tG:3\tNOT|enables\n",
    "evidence": "protein,term,evidence\n007,G:2,IDA\n007,G:3,\nNA,G:4,IEA\nNA,G:1,ND\n",
    "aspects": "EntryID term aspect\n007 G:2 MFO\n007 G:3 F\nNA G:4 CCO\nNA G:4 C\n",
    "title": "My genes,,\ngene,term,qualifier\n007,G:2,\n007,G:3,\nNA,G:4,\nNA,G:3,NOT\n",
    "joined files": "gene\tterm\n007\tG:2\n007\tG:3\ngene\tterm\nNA\tG:4\n",
    "term first": "G:2\t007\nG:3\t007\nG:4\tNA\n",
    "an unknown column of numbers": "gene,term,overlap\n007,G:2,0\n007,G:3,-1\nNA,G:4,0.5\n",
    "negation": "gene,is_negated,term\n007,no,G:2\n007,,G:3\nNA,0,G:4\nNA,TRUE,G:3\n",
    "matrix": "protein,G:2,G:3,G:4\n007,1,1,0\nNA,0,0,1\n",
    "matrix of booleans": ",G:2,G:3,G:4\n007,True,TRUE,False\nNA,FALSE,False,True\n",
    "matrix with gaps": "name,G:2,G:3,G:4\n007,1,1,\nNA,,NA,1\n",
    "a gap in each list": "007\tG:2\t\tG:3\nNA\tG:4\t\t\n",
    "R, proteins without terms": '"gene","go"\n"007","G:2"\n"007","G:3"\n"NA","G:4"\n"P9",NA\n',
    "eggNOG": "## emapper\n#query\tscore\tGOs\tEC\n007\t80\tG:2,G:3\t-\nNA\t9\tG:4\t-\n"
    "P9\t9\t-\t-\n",
    "QuickGO": "GENE PRODUCT DB\tGENE PRODUCT ID\tGO TERM\tECO ID\tQUALIFIER\n"
    "DB\t007\tG:2\tECO:1\t\nDB\t007\tG:3\tECO:1\t\nDB\tNA\tG:4\tECO:1\t\nDB\tNA\tG:3\tECO:1\tNOT\n",
    "GAF through pandas": "DB,DB_Object_ID,Qualifier,GO_ID\nU,007,[],G:2\nU,007,[],G:3\n"
    "U,NA,[],G:4\nU,NA,\"['NOT', 'enables']\",G:3\n",
    "biomaRt": "gene,go_id,go_linkage_type\n007,G:2,ida\n007,G:3,ida\nNA,G:4,iea\nNA,G:1,nd\n",
    "BioMart": "Gene name,Gene stable ID,GO term accession,GO term evidence code\n"
    "a,007,G:2,IDA\na,007,G:3,IDA\nb,NA,G:4,IEA\nb,NA,G:1,ND\nc,P9,,\n",
}
GAF = (
    gaf_row("P1", "G:4")
    + "!gaf-version: 2.2\n"
    + gaf_row("P1", "G:3", "NOT|enables")
    + gaf_row("P2", "G:2", "annotates", "XYZ", "10090|taxon:9606", "20220101").replace(
        "\n", "\t\t\n"
    )
    + gaf_row("P3", "G:1", "", "ND")
)


@pytest.mark.parametrize("ontology", [TOY, None])
@pytest.mark.parametrize("kind", TABLES)
def test_tables(saved, kind, ontology):
    for path in saved(TABLES[kind]):
        assert rows(read_annotations(path, ontology)) == PAIRS


@pytest.mark.parametrize(
    "text",
    [
        "Entry\tGene Ontology (GO)\nP1\t[ACP] S-transferase, 5' [GO:1]; cell [GO:2]\nP2\t\n",
        "Entry\tGene Ontology (biological process)\tLength\tGene Ontology (molecular function)\t"
        "Gene Ontology (cellular component)\nP1\t\t9\tbinding [GO:1]\tcell [GO:2]\nP2\t\t9\t\t\n",
        "P1\tGO:1(InterPro)|GO:2(PANTHER)\n",
    ],
)
def test_ids_among_names_and_sources(saved, text):
    for path in saved(text):
        assert rows(read_annotations(path)) == [("P1", "GO:1"), ("P1", "GO:2")]


def test_a_matrix_whose_columns_r_renamed(write):
    assert rows(read_annotations(write('"G.2" "G.3"\n"P1" 0 1\n'), TOY)) == [("P1", "G:3")]


def test_funcat_classes_are_no_matrix(write):
    assert rows(read_annotations(write("P1 01.01\nP2 02\n"))) == [("P1", "01.01"), ("P2", "02")]


def test_ids_with_blanks_stay_whole(write):
    places = Ontology.from_edges([("cell", "cell wall"), ("cell", "nucleus")])
    found = read_annotations(write("P1\tcell wall; nucleus\nP2\tcell nucleus\n"), places)
    assert rows(found) == [
        ("P1", "cell wall"),
        ("P1", "nucleus"),
        ("P2", "cell"),
        ("P2", "nucleus"),
    ]


def test_gaf(saved):
    for path in saved(GAF):
        found = read_annotations(path, TOY)
        assert rows(found) == [("P1", "G:4"), ("P2", "G:2")]
        assert rows(replace(found, values=found.negatives)) == [("P1", "G:3")]


@pytest.mark.parametrize(("text", "protein"), [(GAF, "P3"), (TABLES["evidence"], "NA")])
def test_nd_rows_are_counted_once(write, monkeypatch, caplog, text, protein):
    monkeypatch.setattr("hierfast.io.text.BLOCK_BYTES", 200)
    read_annotations(write(text + text.splitlines(True)[-1] * 29), TOY)
    assert [it.partition(": ")[2] for it in caplog.messages] == [
        f"skipped 30 rows with evidence ND: {protein}"
    ]


def test_nd_rows_that_a_filter_leaves_out_are_not_reported(write, caplog):
    read_annotations(write(GAF), TOY, evidence="experimental")
    assert not caplog.messages


def test_a_gaf_is_filtered_as_it_streams(write, monkeypatch):
    monkeypatch.setattr("hierfast.io.text.BLOCK_BYTES", 1 << 17)
    path = write(gaf_row("P0", "G:2", evidence="IEA") * 100_000 + GAF)
    read_annotations(write(GAF, "small"), TOY)  # loads what is loaded only once
    tracemalloc.start()
    found = read_annotations(path, TOY, evidence="experimental")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows(found) == [("P1", "G:4")]
    assert peak < path.stat().st_size / 4


def test_a_table_may_be_propagated_or_not(write):
    closed = "P1\tG:1\nP1\tG:2\nP1\tG:4\n"
    for text in (closed, "P1\tG:4\n"):
        found = propagate(read_annotations(write(text), TOY), TOY)
        assert rows(found) == rows(read_annotations(write(closed)))


def test_gaf_under_a_title(write):
    assert rows(read_annotations(write("My genes\n" + gaf_row("P1", "G:4")))) == [("P1", "G:4")]


def test_gaf_with_every_field_in_quotes(write):
    line = "\t".join(f'"{field}"' for field in gaf_row("P1", "G:4").replace('"', "").split("\t"))
    assert rows(read_annotations(write(line.replace("\n", "")))) == [("P1", "G:4")]


@pytest.mark.parametrize(
    ("wanted", "proteins"),
    [
        ({"evidence": "experimental"}, ("P1",)),
        ({"evidence": ["xyz"]}, ("P2",)),
        ({"taxa": 9606}, ("P1",)),
        ({"taxa": "NCBITaxon_10090"}, ("P2",)),
        ({"since": "2022-01-01"}, ("P2",)),
        ({"before": "2022-01-01"}, ("P1",)),
        ({"proteins": ["P2"]}, ("P2",)),
        ({"proteins": []}, ()),
    ],
)
def test_filters(write, wanted, proteins):
    assert read_annotations(write(GAF), TOY, **wanted).proteins == proteins


def test_a_table_filtered_by_evidence(write):
    assert rows(read_annotations(write(TABLES["evidence"]), evidence="IEA")) == [("NA", "G:4")]


@pytest.mark.parametrize("version", ["", "!gpa-version: 1.1\n", "!gpad-version: 1.2\n"])
def test_gpad(saved, version):
    row = "DB\t{}\t{}\tGO:1\tPMID:1\tECO:{}\t\t\t20200131\tDB\t\t{}\n".format
    text = row("P1", "enables", "0000314", "") + row("P2", "NOT|enables", "0000314", "")
    text += row("P3", "enables", "0000307", "") + row("P4", "enables", "1", "go_evidence=IMP")
    for path in saved(version + text + row("P5", "enables", "0000031", "")):
        found = read_annotations(path, evidence="experimental")
        assert rows(found) == [("P1", "GO:1"), ("P4", "GO:1")]
        assert found.negatives.nnz == 1
    assert read_annotations(path, evidence="ISS").proteins == ("P5",)


@pytest.mark.parametrize(
    ("text", "wanted", "message"),
    [
        (GAF * 9 + GAF[:20], {}, "line 46.*truncated"),
        ("!gaf-version: 2.2\n" + gaf_row("P1", "G:4").replace("\t", " "), {}, "lost its columns"),
        (gaf_row("P1", "G:4", date="31/01/2020"), {"since": "2020-01-01"}, "line 1: the date"),
        (GAF, {"evidence": "IDA,IPM"}, "'IPM' is no evidence code"),
        (GAF, {"evidence": "experimantal"}, "Did you mean 'experimental'"),
        ("P1\tG:2\n", {"taxa": 9606}, "no column 'taxon'"),
        ("protein,G:2,G:3\nP1,x,\nP2,,x\n", {}, "line 2: P1 has 'x' under G:2"),
        ("protein,G:2\nP1,1\nP2,1\nTotal,2\n", {}, "row called 'Total'"),
        ('P1,G:2,"a,",b\nP2,"G:2\nG:3"\n', {}, "line 2: a quote is left open"),
        ("P1\nP2\n", {}, "no column of term ids"),
        ("P1\t-\nP2\tNA\n", {}, "proteins but no terms"),
        ("P1\tG:2\t1\nP1\tG:3\tNA\n", {}, "line 2: the score .* is 'NA'"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_refusals(write, monkeypatch, text, wanted, message):
    monkeypatch.setattr("hierfast.io.text.BLOCK_BYTES", 200)
    with pytest.raises(InputError, match=message):
        read_annotations(write(text), TOY, **wanted)


@pytest.mark.parametrize("name", ["x.tsv", "x.csv.gz"])
@pytest.mark.parametrize("names", [False, True])
def test_round_trip(tmp_path, name, names):
    given = Annotations([[1, 1, 0, 0]] * 4, ["END", "#1", "a b", "007"], TOY.terms)
    write_annotations(given, tmp_path / name, TOY, names=names)
    assert rows(read_annotations(tmp_path / name, TOY)) == rows(given)


def test_a_bare_matrix_is_not_written(tmp_path):
    with pytest.raises(InputError, match="Label it first"):
        write_annotations([[1, 0]], tmp_path / "x.tsv")


@pytest.mark.parametrize(
    "name",
    ["goa_yeast.gaf", "mgi.gaf", "test-qualifiers-2.2.gaf", "truncated-pombase.gaf",
     "goa_yeast.gpa.59.gpa"],
)  # fmt: skip
def test_real_files_against_a_plain_reading(real_data, name):
    path = real_data / "public/formats" / name
    qualifier = 2 if name.endswith("gpa") else 3
    expected = {
        (row[1], row[qualifier + 1])
        for row in (line.split("\t") for line in path.read_text().splitlines())
        if len(row) > 9 and not row[0].startswith("!")
        if "NOT" not in row[qualifier].split("|")
        and row[qualifier + 3] not in ("ND", "ECO:0000307")
    }
    assert rows(read_annotations(path)) == sorted(expected)

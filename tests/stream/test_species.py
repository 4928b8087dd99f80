import json

import pytest
from click.testing import CliRunner

import hierfast as hf
from hierfast.cli import main
from tests.stream.conftest import after_each_batch

TOY = hf.Ontology.from_edges([("GO:1", "GO:2"), ("GO:2", "GO:3"), ("GO:1", "GO:4")])
NAMES = ["team_9606.tsv", "team_10090.tsv"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [("H", "GO:3", 9606), ("M", "GO:4", 10090)]
    texts = {
        "toy.tsv": "".join(f"{parent}\t{child}\n" for parent, child in TOY.edges),
        "in/team_9606.tsv": "H\tGO:3\t0.9\nH\tGO:4\t0.2\n",
        "in/team_10090.tsv": "M\tGO:3\t0.8\nM\tGO:4\t0.3\n",
        "manifest.csv": "taxon,file\n9606,in/team_9606.tsv\ntaxon:10090,in/team_10090.tsv\n",
        "never.tsv": "taxon\tterm\nNCBITaxon:10090\tGO:2\n606\tGO:4\n",
        "truth/team_9606.txt": "H\tGO:3\n",
        "truth/team_10090.txt": "M\tGO:4\n",
        "truth.gaf": "".join(
            f"DB\t{protein}\tx\t\t{term}\tref\tIDA\t\tP\t\t\tprotein\ttaxon:{taxon}\t20200101\tDB\n"
            for protein, term, taxon in rows
        ),
    }
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)


def run(command):
    result = CliRunner().invoke(main, command.split())
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("listing", ["in", "manifest.csv --manifest"])
def test_each_species_has_its_own_forbidden_terms(tmp_path, listing):
    run(f"reconcile toy.tsv {listing} -o out --constraints never.tsv")
    human, mouse = ((tmp_path / "out" / name).read_text() for name in NAMES)
    assert human == "H\tGO:1\t0.9\nH\tGO:2\t0.9\nH\tGO:3\t0.9\nH\tGO:4\t0.2\n"
    assert mouse == "M\tGO:1\t0.3\nM\tGO:4\t0.3\n"
    assert len(list((tmp_path / "out").iterdir())) == 2


def test_one_table_may_forbid_terms_to_proteins_of_some_species(tmp_path):
    hf.reconcile_species("in", "out", TOY, forbidden={"M": ["GO:2"]})
    assert (tmp_path / "out/team_10090.tsv").read_text() == "M\tGO:1\t0.3\nM\tGO:4\t0.3\n"
    assert "GO:3" in (tmp_path / "out/team_9606.tsv").read_text()
    with pytest.raises(hf.InputError, match="same ids"):
        hf.reconcile_species("in", "out", TOY, forbidden={"m": ["GO:2"]})


@pytest.mark.parametrize("inputs", ["in truth", "manifest.csv truth.gaf"])
def test_metrics_by_species(inputs):
    found = json.loads(run(f"evaluate toy.tsv {inputs} --by-species --json"))
    scores = {name: report["score"] for name, report in found.items()}
    assert scores == pytest.approx({"team_9606": 1, "team_10090": 2 / 3})


def test_a_gaf_of_many_species_is_not_read_for_each(tmp_path):
    gaf = (tmp_path / "truth.gaf").read_text()
    nothing_known = gaf.replace("IDA", "ND").replace("\tH\t", "\tH2\t")
    (tmp_path / "truth.gaf").write_text("!gaf-version: 2.2\n" + gaf + nothing_known)
    done = CliRunner().invoke(main, "evaluate toy.tsv manifest.csv truth.gaf --by-species")
    assert done.output.count("evidence ND") == 1
    assert "Mean Fmax: 1.0000" in done.output


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("\tM\t", "\tH\t", "more than one taxon (H)"), (":9606", ":7227", "for taxon 9606")],
)
def test_a_gaf_that_does_not_divide_into_the_species(tmp_path, old, new, message):
    gaf = tmp_path / "truth.gaf"
    gaf.write_text(gaf.read_text().replace(old, new))
    done = CliRunner().invoke(main, "evaluate toy.tsv manifest.csv truth.gaf --by-species")
    assert message in done.output


def test_finished_species_are_not_done_again(tmp_path):
    calls = []

    def stop_at_the_second(*_):
        calls.append(None)
        if len(calls) == 2:
            raise KeyboardInterrupt

    with after_each_batch(stop_at_the_second):
        with pytest.raises(KeyboardInterrupt):
            hf.reconcile_species("in", "out", TOY)
        tallies = hf.reconcile_species("in", "out", TOY)
    assert len(calls) == 3
    assert [tally.n_proteins for tally in tallies.values()] == [1, 1]


@pytest.mark.parametrize(
    ("folder", "constraints", "message"),
    [
        ("in", None, "would replace the scores"),
        ("out", {7227: ["GO:2"]}, "No file is of a constrained"),
    ],
)
def test_refusals(folder, constraints, message):
    with pytest.raises(hf.InputError, match=message):
        hf.reconcile_species("in", folder, TOY, constraints=constraints)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("10 090\tGO:2\n", "no taxon"),
        ("9606.0\tGO:2\n", "no taxon"),
        ("9606\tGO:2\tonly_in_taxon\n", "line 1: expected just a taxon and a term"),
        ("taxon\tterm\n", "no constraints"),
    ],
)
def test_constraints_that_could_be_misread(tmp_path, text, message):
    (tmp_path / "never.tsv").write_text(text)
    with pytest.raises(hf.InputError, match=message):
        hf.reconcile_species("in", "out", TOY, constraints="never.tsv")

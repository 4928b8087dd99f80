"""The manual against the product. pytest also runs every ``>>>`` example in it."""

import gzip
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import hierfast as hf
from hierfast.cli import main
from scripts.make_api_reference import PAGE, reference
from tests.families import Proteome

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_api_reference_is_current():
    assert PAGE.read_text() == reference(), "Run python -m scripts.make_api_reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()
    ] == []


def commands(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("hierfast ")]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """A folder with every file that the manual's commands name, made from the demo's data."""
    folder, data = tmp_path_factory.mktemp("manual"), ROOT / "hierfast" / "data"
    go, scores = hf.read_ontology(data / "go.obo.gz"), hf.read_scores(data / "scores.npz")
    truth = hf.read_annotations(data / "truth.tsv.gz", go)
    proteins = [protein for protein in scores.proteins if protein in truth.proteins][:40]
    scores, pairs = scores.align(proteins), truth.align(proteins).to_frame().rows()
    sequences = zip(proteins, Proteome.made().sequences.values(), strict=False)
    gaf = "DB\t{}\tS\t\t{}\tREF\tIDA\t\tF\tN\t\tprotein\ttaxon:9606\t20240101\tDB\n"
    texts = {
        "go.obo go-basic.obo": gzip.decompress((data / "go.obo.gz").read_bytes()).decode(),
        "predictions.tsv scores.tsv blast.tsv held_out.tsv predictions/a.tsv species/9606.tsv": (
            scores.to_frame().filter(pl.col("score") > 0.1).write_csv(separator="\t")
        ),
        "truth.tsv truth/9606.tsv": "".join(f"{p}\t{term}\n" for p, term in pairs),
        "train.gaf human.gaf.gz reference.gaf swissprot.gaf": "".join(
            gaf.format(*p) for p in pairs
        ),
        "reference.fasta genome.fasta known.fasta new.fasta": "".join(
            f">{protein}\n{residues}\n" for protein, residues in sequences
        ),
        "places.tsv": "".join(f"{p}\tplace{k // 4 % 2}\n" for k, p in enumerate(proteins)),
        "targets.txt": "\n".join(proteins),
        "terms.txt": "\n".join(scores.terms),
        "ia.tsv": "".join(f"{term}\t1\n" for term in go.terms),
        "manifest.tsv": "species/9606.tsv\t9606\n",
        "never_in_taxon.tsv": f"9606\t{go.terms[-1]}\n",
    }
    for names, text in texts.items():
        for name in names.split():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
    np.save(folder / "scores.npy", scores.values)
    return folder


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_commands_run(page, examples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "copy"))
    for arguments in commands(page):
        if "--sequences" in arguments and not shutil.which("diamond"):
            pytest.skip("DIAMOND is not installed")
        done = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert done.exit_code == 0, f"hierfast {shlex.join(arguments)}\n{done.output}"

"""The manual against the product. pytest also runs every ``>>>`` example in it."""

import gzip
import re
import shlex
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import distributed
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from sklearn.svm import LinearSVC

import hierfast as hf
from hierfast import learn
from hierfast.cli import main
from scripts.make_api_reference import PAGE, reference
from tests.families import Proteome

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOT_RUN = (
    "make demo",  # these set up the environment that the tests run in
    "make test",
    "cafaeval ",  # shown beside the same line for hierfast
    "cd '$HIERFAST_DATA'",  # `test_commands_run` goes there itself
)


def test_the_api_reference_is_current():
    assert PAGE.read_text() == reference(), "Run python -m scripts.make_api_reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_dotted_name_can_be_imported(page):
    names = re.findall(r"(?<![\w/.-])(?:hierfast|hf)((?:\.[A-Za-z_]\w*)+)", page.read_text())
    assert [name for name in names if not exists(f"hierfast{name}")] == []


def exists(dotted_name):
    try:
        resolve_name(dotted_name)
    except (ImportError, AttributeError):
        return False
    return True


def test_a_name_that_is_gone_is_noticed():
    assert exists("hierfast.learn.networks.scores.gaussian_field")
    assert not exists("hierfast.api.locate.examples")


def test_the_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()
    ] == []


def blocks(page, *languages):
    """The fenced blocks in these languages, or in any, but for those that doctest runs."""
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [
        (language, text)
        for language, text in found
        if not text.startswith(">>> ") and (language in languages or not languages)
    ]


def shell_lines(page):
    """What is typed: in a ``console`` block, only the lines after a prompt."""
    return [
        shlex.split(line.removeprefix("$ "), comments=True)
        for language, text in blocks(page, "sh", "console")
        for line in text.replace("\\\n", "").splitlines()
        if language == "sh" or line.startswith("$ ")
    ]


def commands(page):
    return [words[1:] for words in shell_lines(page) if words[:1] == ["hierfast"]]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_example_is_run(page):
    assert {language for language, _ in blocks(page)} <= {"sh", "console", "python", "text"}
    others = [shlex.join(words) for words in shell_lines(page) if words[:1] != ["hierfast"]]
    assert [line for line in others if line and not line.startswith(NOT_RUN)] == []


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
    table = scores.to_frame().filter(pl.col("score") > 0.1).write_csv(separator="\t")
    texts = {
        "go.obo go-basic.obo": gzip.decompress((data / "go.obo.gz").read_bytes()).decode(),
        "predictions.tsv scores.tsv blast.tsv held_out.tsv held-out.tsv new.tsv": table,
        "predictions/a.tsv species/9606.tsv": table,
        "truth.tsv truth/9606.tsv": "".join(f"{p}\t{term}\n" for p, term in pairs),
        "train.gaf truth.gaf human.gaf.gz reference.gaf swissprot.gaf": "".join(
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
    hf.write_scores(scores, folder / "scores.zarr")
    return folder


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_commands_run(page, examples, tmp_path, monkeypatch, request):
    is_real = ["cd", "$HIERFAST_DATA"] in shell_lines(page)
    folder = request.getfixturevalue("real_data") if is_real else tmp_path / "copy"
    monkeypatch.chdir(folder if is_real else shutil.copytree(examples, folder))
    for arguments in commands(page):
        if "--sequences" in arguments and not shutil.which("diamond"):
            pytest.skip("DIAMOND is not installed")
        done = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert done.exit_code == 0, f"hierfast {shlex.join(arguments)}\n{done.output}"
        if is_real:
            assert done.stdout in page.read_text()


@pytest.fixture(scope="module")
def cluster():
    """A worker process on loopback, started in another folder than the examples run in."""
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 2}
    with distributed.LocalCluster(n_workers=1, **local) as cluster:
        yield cluster


@pytest.mark.parametrize(
    "script",
    [pytest.param(text, id=page.name) for page in PAGES for _, text in blocks(page, "python")],
)
def test_scripts_run(script, examples, cluster, tmp_path, monkeypatch):
    """They get the names that the text around them takes for granted."""
    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "copy"))
    go, proteins = hf.read_ontology("go.obo"), Path("targets.txt").read_text().split()
    general = [term for term in go if go.depth(term) < 2]
    with distributed.Client(cluster, set_as_default=False) as client:
        slurm = SimpleNamespace(scale=lambda jobs: None, get_client=lambda: client)
        jobqueue = SimpleNamespace(SLURMCluster=lambda **resources: nullcontext(slurm))
        monkeypatch.setitem(sys.modules, "dask_jobqueue", jobqueue)
        names = {name: getattr(learn, name) for name in learn.__all__} | {
            "hf": hf,
            "go": go,
            "proteins": proteins,
            "X": np.random.default_rng(0).random((len(proteins), 5)),
            "Y": hf.to_slim(hf.read_annotations("truth.tsv", go), go, general).align(proteins),
            "LinearSVC": LinearSVC,
            "scheduler_address": cluster.scheduler_address,
        }
        n_tasks = cluster.scheduler.n_tasks
        exec(script, names)
        assert (cluster.scheduler.n_tasks > n_tasks) == ("dask" in script)

"""File runs lose no data, and refuse what they would get wrong before any output appears."""

import json
import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import zarr

import hierfast as hf
from hierfast.core.files import guard_inputs
from hierfast.learn.sequences import search
from tests.process import python
from tests.stream.conftest import after_each_batch, interrupt

CASES = Path(__file__).parents[1] / "data" / "cases"
ROOT, BINDING, DNA, KINASE = "GO:0003674", "GO:0005488", "GO:0003677", "GO:0016301"
LONG = f"P1\t{DNA}\t0.8\nP2\t{KINASE}\t0.4\n"
MATRIX = hf.Scores(np.array([[0.1, 0.9], [0.5, 0.2]]), ["P1", "P2"], [BINDING, DNA])


@pytest.fixture(scope="module")
def toy():
    return hf.read_ontology(CASES / "go.obo")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


def refused(message, function, *arguments, **options):
    """The call fails, and leaves every file and folder as it was."""

    def contents():
        return {it: it.is_file() and it.read_bytes() for it in Path().rglob("*")}

    before = contents()
    with pytest.raises(hf.InputError, match=message):
        function(*arguments, **options)
    assert contents() == before


def pairs(path):
    return {tuple(line.split("\t")[:2]) for line in Path(path).read_text().splitlines()}


def test_sigmoid_is_streamed(go, flat, small_batches):
    logits = hf.Scores(8 * flat.values - 4, flat.proteins, flat.terms)
    hf.write_scores(logits, "in.npy")
    interrupt("in.npy", "out.npy", go, normalise="sigmoid")  # which needs several batches
    hf.reconcile_file("in.npy", "out.npy", go, normalise="sigmoid", resume=True)
    expected = hf.reconcile(hf.normalise(logits, go, "sigmoid"), go)
    np.testing.assert_array_equal(hf.read_scores("out.npy").values, expected.values)


@pytest.mark.parametrize("change", [{"format": "npy"}, {"taxon": 9606}, {"normalise": "sigmoid"}])
def test_a_run_with_other_options_is_not_resumed(go, flat, small_batches, change):
    hf.write_scores(flat, "in.npy")
    interrupt("in.npy", "out.npy", go)
    with pytest.raises(hf.InputError, match="Cannot resume"):
        hf.reconcile_file("in.npy", "out.npy", go, resume=True, **change)


def test_columns_taxon_and_a_threshold_of_zero(toy):
    write("in.tsv", f"0.8\tx\t{DNA}\tP1\n")
    refused("--min-score", hf.reconcile_file, "in.tsv", "out.gaf", toy, columns=[4, 3, 1])
    hf.reconcile_file("in.tsv", "out.gaf", toy, columns=[4, 3, 1], min_score=0, taxon=9606)
    found = hf.read_annotations("out.gaf", toy, taxa=9606)
    assert (found.proteins, found.values.nnz) == (("P1",), 1 + len(toy.ancestors(DNA)))


def test_a_species_gaf_states_its_taxon(toy):
    hf.write_annotations(hf.propagate({"P1": [DNA]}, toy), "a.gaf", toy)
    hf.reconcile_species(write("manifest.tsv", "a.gaf\t10090\n"), "out", toy, min_score=0.5)
    assert hf.read_annotations("out/a.gaf", taxa=10090).proteins == ("P1",)


def test_propagate_passes_one_taxon_on(toy):
    hf.write_annotations(hf.propagate({"P1": [DNA]}, toy), "in.gaf", toy, taxon=9606)
    hf.propagate_file("in.gaf", "one.gaf", toy, taxa="9606")
    hf.propagate_file("in.gaf", "two.gaf", toy, taxa=[9606, 10090])
    assert [":9606" in Path(it).read_text() for it in ("one.gaf", "two.gaf")] == [True, False]


def test_propagate_forbids_first(toy, caplog):
    write("in.tsv", f"P1\t{DNA}\nP1\t{KINASE}\nP2\t{DNA}\n")
    bans = {"UniProtKB:P1": [BINDING], "P9": [DNA]}
    counts = hf.propagate_file("in.tsv", "out.tsv", toy, forbidden=bans)
    assert pairs("out.tsv") == {
        (protein, it)
        for protein, term in [("P1", KINASE), ("P2", DNA)]
        for it in (term, *toy.ancestors(term))
    }
    assert counts.n_unmatched == 1
    assert caplog.messages == ["1 protein with forbidden terms did not occur in the input: P9"]
    hf.propagate_file("in.tsv", "out.tsv", toy, forbidden_terms=[BINDING])
    assert {protein for protein, _ in pairs("out.tsv")} == {"P1"}


@pytest.mark.parametrize("run", [hf.reconcile_file, hf.propagate_file])
def test_proteins_outside_the_slim_are_counted(toy, caplog, run):
    run(write("in.tsv", LONG), "out.tsv", toy, slim=[BINDING])
    assert caplog.messages == ["1 protein reached no slim term: P2"]


def test_a_species_run_reports_once(toy, caplog):
    write("in/a.tsv", LONG), write("in/b.tsv", LONG.replace("P", "Q"))
    bans = {"Q1": [KINASE], "R1": [DNA]}
    hf.reconcile_species("in", "out", toy, slim=[BINDING], forbidden=bans)
    assert caplog.messages == [
        "2 proteins reached no slim term: P2, Q2",
        "1 protein with forbidden terms did not occur in the input: R1",
    ]


def test_bans_that_match_nothing(toy, capfd):
    write("in/a.tsv", LONG)
    options = {"ontology": toy, "forbidden": {"X": [DNA]}}
    refused("share no protein", hf.reconcile_species, "in", "out", **options)
    for run in hf.reconcile_file, hf.propagate_file:
        for output in "out.tsv", "-":
            refused("share no protein", run, "in/a.tsv", output, **options)
    assert capfd.readouterr().out == ""


def test_files_that_share_no_protein(toy):
    files = [write("a.tsv", LONG), write("b.tsv", LONG.replace("P", "Q"))]
    refused("share no protein", hf.reconcile_file, files, "out.tsv", toy)


@pytest.mark.parametrize(
    "options",
    [{"top": 2, "layout": "wide"}, {"min_score": -3}, {"layout": "long"}, {"names": True},
     {"slim": [BINDING]}, {"cafa": True}, {"most_specific": True}],
)  # fmt: skip
def test_logits_are_never_left_out(toy, options):
    refused("normalise sigmoid", hf.reconcile_file, CASES / "logits.tsv", "out.tsv", toy, **options)
    hf.reconcile_file(CASES / "logits.tsv", "out.tsv", toy, normalise="sigmoid", **options)


def test_a_repeated_protein(toy):
    path = CASES / "repeated-protein.tsv"
    refused("more than one row for P1", hf.reconcile_file, path, "out.tsv", toy, cafa=True)
    refused("more than one row for P1", hf.propagate_file, path, "out.tsv", toy)


@pytest.mark.parametrize("name", ["in.npy", "in.zarr", "in.parquet"])
def test_a_protein_repeated_after_a_resume(go, flat, small_batches, name):
    proteins = [*flat.proteins[:-1], flat.proteins[0]]
    hf.write_scores(hf.Scores(flat.values, proteins, flat.terms), name)
    interrupt(name, "out.npy", go)
    with pytest.raises(hf.InputError, match=f"more than one row for {proteins[0]}"):
        hf.reconcile_file(name, "out.npy", go, resume=True)
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize("run", [hf.reconcile_file, hf.propagate_file])
def test_no_scores_replace_nothing(toy, run):
    write("older.tsv", LONG)
    names = [f"empty.{it}" for it in ("npy", "npz", "zarr", "parquet", "tsv")]
    for name in names:
        hf.write_scores(hf.Scores(np.empty((0, 2)), [], MATRIX.terms), name)
    for name in [
        *names,
        CASES / "header-only.csv",
        write("not.tsv", f"protein\tqualifier\tterm\nP1\tNOT\t{DNA}\n"),
    ]:
        refused("holds no", run, name, "older.tsv", toy)


def test_the_ids_of_an_input_are_not_replaced(toy):
    np.save("in.npy", MATRIX.values)
    terms = write("x.terms.txt", f"{BINDING}\n{DNA}\n")
    refused("x.terms.txt", hf.reconcile_file, "in.npy", "x.npy", toy, terms=terms, slim=[ROOT])
    hf.reconcile_file("in.npy", "x.npy", toy, terms=terms)  # which writes the same ids
    write("x.proteins.txt", "P1\tkinase\nP2\tligase\n")
    refused("x.proteins.txt", hf.reconcile_file, "x.npy", "x.npy", toy)


@pytest.mark.parametrize("layout", ["long", "wide"])
@pytest.mark.parametrize("kind", ["tsv", "csv.gz", "parquet", "npy", "npz", "zarr"])
def test_plain_scores_are_reconciled_in_place(toy, kind, layout):
    layout = None if kind in ("npy", "npz", "zarr") else layout
    hf.write_scores(MATRIX, name := f"x.{kind}", layout=layout)
    hf.reconcile_file(name, name, toy, "max", slim=[BINDING])
    assert hf.read_scores(name).to_frame()["score"].to_list() == pytest.approx([0.9, 0.5])


def test_more_than_scores_is_not_reconciled_in_place(toy):
    np.savez("all.npz", scores=MATRIX.values, terms=MATRIX.terms, labels=[1, 0])
    MATRIX.to_frame().with_columns(note=pl.lit("x")).write_parquet("note.parquet")
    write("note.tsv", f"protein\tterm\tscore\tnote\nP1\t{DNA}\t0.8\tx\n")
    write("wide.tsv", f"protein\t{DNA}\tnote\nP1\t0.8\tx\n")
    hf.write_annotations(hf.propagate({"P1": [DNA]}, toy), "a.gaf", toy)
    shutil.copy("a.gaf", "gaf.tsv")
    for path in list(Path().iterdir()):
        refused("would not keep", hf.reconcile_file, path, path, toy, min_score=0.1)
    refused("this run reads", hf.propagate_file, "a.gaf", "a.gaf", toy)


@pytest.mark.parametrize(
    ("option", "text"),
    [("forbidden", f"P1\t{DNA}\n"), ("constraints", f"9606\t{DNA}\n"), ("slim", f"{DNA}\n")],
)
def test_other_inputs_are_not_replaced(toy, option, text):
    write("in/a_9606.tsv", LONG), write("in/b_9606.tsv", LONG)
    options = {option: write("out/b_9606.tsv", text)}
    refused("this run reads", hf.reconcile_species, "in", "out", toy, **options)
    if options.pop("constraints", None) is None:
        for run in hf.reconcile_file, hf.propagate_file:
            refused("this run reads", run, "in/a_9606.tsv", "out/b_9606.tsv", toy, **options)


def test_an_enclosing_run_guards_its_ontology():
    write("in/a.tsv", "P1\tb\t0.5\n"), write("out/a.tsv", "parent\tchild\na\tb\n")
    with guard_inputs():
        refused("this run reads", hf.reconcile_species, "in", "out", hf.read_ontology("out/a.tsv"))


@pytest.mark.parametrize("name", ["in.npy", "in.zarr"])
def test_an_input_that_changes(go, flat, small_batches, name):
    hf.write_scores(flat, name)
    file = Path("in.zarr/scores/c/0/0" if name == "in.zarr" else name)
    os.utime(file, (0, 0))  # so that a coarse clock does not matter

    def change(done):
        with file.open("r+b") as stream:
            stream.seek(-4, os.SEEK_END)
            stream.write(bytes(4))

    with after_each_batch(change), pytest.raises(hf.InputError, match="changed while"):
        hf.reconcile_file(name, "out.tsv", go)
    assert all(it.name.startswith("in.") for it in Path().iterdir())


def test_two_writers_of_one_npy(monkeypatch):
    move = Path.replace

    def slow_for_a(draft, target):
        if draft.name == "scores.npy" and np.load(draft).item() == 0:
            time.sleep(0.2)
        return move(draft, target)

    def save(number):
        time.sleep(0.05 * number)
        hf.write_scores(hf.Scores(np.array([[number]]), [f"P{number}"], [DNA]), "x.npy")

    monkeypatch.setattr(Path, "replace", slow_for_a)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(save, [0, 1]))
    found = hf.read_scores("x.npy")
    assert found.proteins == (f"P{found.values.item():.0f}",)


def test_the_species_record_is_only_appended_to(toy):
    for name in "abc":
        write(f"in/{name}.tsv", LONG)
    write("in/d.tsv", "")
    with pytest.raises(hf.InputError, match="holds no scores"):
        hf.reconcile_species("in", "out", toy)
    record = Path("out/.hierfast-unfinished.json")
    assert [[*json.loads(it)] for it in record.read_text().split("\n")[1:]] == [["a"], ["b"], ["c"]]
    record.write_text(record.read_text()[:-9])  # as a crash might
    write("in/d.tsv", LONG), write("out/a.tsv", "kept"), write("out/c.tsv", "made again")
    assert len(hf.reconcile_species("in", "out", toy)) == 4
    assert Path("out/a.tsv").read_text() == "kept"
    assert Path("out/c.tsv").read_text() == Path("out/b.tsv").read_text()


_FORK = """
import multiprocessing, sys, hierfast as hf, polars
def read(path):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            print(pool.apply_async(hf.read_scores, [path]).get(30).proteins)
        except RuntimeError as error:
            print("spawn" in str(error))
read(sys.argv[1])
hf.read_scores(sys.argv[1])
for path in sys.argv[1:]:
    read(path)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks by default")
def test_a_fork_after_reading_a_table(tmp_path):
    paths = [tmp_path / f"x.{kind}" for kind in ("tsv", "parquet", "npy")]
    for path in paths:
        hf.write_scores(MATRIX, path)
    done = python("-c", _FORK, *paths)
    assert done.stdout.splitlines() == ["('P1', 'P2')", "True", "True", "('P1', 'P2')"]


@pytest.mark.parametrize(
    ("setting", "call"),
    [({"SLURM_CPUS_PER_TASK": "1"}, ""), ({"OMP_NUM_THREADS": "1"}, ""), ({}, "limit_threads(1)")],
)
def test_one_thread_count(monkeypatch, setting, call):
    monkeypatch.delenv("POLARS_MAX_THREADS", raising=False)
    code = f"from hierfast.core.parallel import *\n{call}\nimport polars\n"
    done = python("-c", code + "print(count_threads(None), polars.thread_pool_size())", **setting)
    assert done.stdout == "1 1\n"


def test_a_parquet_page_with_a_negative_count(tmp_path):
    pl.DataFrame({"protein": ["P1"], DNA: [0.5]}).write_parquet("x.parquet")
    data = Path("x.parquet").read_bytes()
    Path("x.parquet").write_bytes(data.replace(b"\x2c\x15\x02\x15\x00", b"\x2c\x15\x01\x15\x00"))
    done = python(
        "-c", "import sys, hierfast; hierfast.read_scores(sys.argv[1])", tmp_path / "x.parquet"
    )
    assert "InputError" in done.stderr
    assert "negative number" in done.stderr


@pytest.mark.parametrize("axis", ["proteins", "terms"])
def test_a_damaged_chunk_of_ids(toy, axis):
    store = zarr.open_group("x.zarr", mode="w", zarr_format=2)
    for name, data in [
        ("scores", MATRIX.values),
        ("proteins", MATRIX.proteins),
        ("terms", MATRIX.terms),
    ]:
        store.create_array(name, data=np.array(data), compressors=None)
    chunk = Path("x.zarr", axis, "0")
    chunk.write_bytes(b"P\xd8" + chunk.read_bytes()[2:])
    refused("damaged", hf.reconcile_file, "x.zarr", "out.tsv", toy)


def test_diamond_on_a_relative_path(monkeypatch):
    write("bin/diamond", "#!/bin/sh\necho found >&2; exit 1\n")
    Path("bin/diamond").chmod(0o755)
    monkeypatch.setenv("PATH", "bin")
    with pytest.raises(hf.InputError, match="DIAMOND failed: found"):
        search({"a": "MKV"}, {"b": "MKV"})

"""What a pipeline needs of every command: JSON, the log, versions, formats and threads."""

import json
import os
import shutil
from contextlib import chdir
from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner

import hierfast as hf
from hierfast.cli import main
from hierfast.cli.command import Result, Subcommand
from tests.families import OBO, Proteome, family_of, terms_of
from tests.io.samples import rows
from tests.process import python

DATA = Path(__file__).parents[1] / "data"
PROTEOME = Proteome.made()
KNOWN, NEW = PROTEOME.known, PROTEOME.new
PAIRS = [(protein, term) for protein in KNOWN for term in terms_of(protein)]
VERSIONS = {"hierfast": hf.__version__, "ontology": "releases/2026-01-02"}
GO = OBO.replace(": mf", ": molecular_function").replace(": cc", ": biological_process")
FILES = {
    "obo": f"format-version: 1.2\ndata-version: {VERSIONS['ontology']}\n\n{GO}"
    "[Term]\nid: T:9\nnamespace: cellular_component\n",
    "truth": "".join(f"{protein}\t{term}\n" for protein, term in PAIRS),
    "scores": "".join(f"{protein}\t{term}\t0.8\n" for protein, term in PAIRS),
    # Unaided, the second column would be taken for the term.
    "odd_truth": "".join(f"x\tT:8\t{protein}\t{term}\n" for protein, term in PAIRS),
    "odd_scores": "".join(f"x\tT:8\t0.1\t{protein}\t{term}\t0.8\n" for protein, term in PAIRS),
    "known.fasta": PROTEOME.fasta(KNOWN),
    "new.fasta": PROTEOME.fasta(NEW),
    "hits": PROTEOME.hits(KNOWN),
    "new_hits": PROTEOME.hits(NEW),
    "places": "".join(f"{protein}\tplace{family_of(protein) % 3}\n" for protein in KNOWN),
}
LOCATE = "obo truth --locations places --weighting none -C 1 --theta 0"
RUNS = {
    "reconcile obo scores -o out": {"n_proteins": 90, "violations_after": 0},
    "fit obo scores truth -o out": {"method": "stack", "predictors": 1, "versions": VERSIONS},
    "check obo closed": {"passed": True, "n_violations": 0},
    "compare obo scores truth -m max": {"flat": 1},
    "propagate obo truth -o out": {"n_proteins": 90, "n_before": 180},
    "ia obo truth -o out": {"n_proteins": 90},
    "naive obo truth new.fasta -o out": {"n_proteins": 30},
    "train obo truth --hits hits -o out": {"reference_proteins": 90},
    "predict model --hits new_hits -o out": {"unannotated": {}, "model_versions": VERSIONS},
    "info model": {"kind": "annotation", "sources": ["homology"], "versions": VERSIONS},
    "info locator": {"kind": "locations", "method": "ad-svm", "versions": VERSIONS},
    f"locate train {LOCATE} -o out": {"n_proteins": 90, "versions": VERSIONS},
    f"locate evaluate {LOCATE}": {"proteins": 90, "versions": VERSIONS},
    "locate predict locator --proteins known.fasta -o out": {"n_proteins": 90},
    "demo": {"n_terms": len(hf.read_scores(DATA.parents[1] / "hierfast/data/scores.npz").terms)},
}


def run(line, status=0):
    done = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def found_by(line, status=0):
    return json.loads(run(f"{line} --json", status).stdout, parse_constant=pytest.fail)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("pipeline")):
        for name, text in FILES.items():
            Path(name).write_text(text)
        run("reconcile obo scores -o closed")
        run("train obo truth --hits hits -o model")
        run(f"locate train {LOCATE} -o locator")
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "copy"))


def test_every_command_takes_the_common_options():
    commands = [main.get_command(None, name) for name in main.list_commands(None)]
    groups = [it.commands.values() if isinstance(it, click.Group) else [it] for it in commands]
    assert {type(command) for group in groups for command in group} == {Subcommand}


@pytest.mark.parametrize("line", RUNS)
def test_json_says_what_was_done(line):
    found = found_by(line)
    assert {key: found[key] for key in RUNS[line]} == RUNS[line]
    assert found["versions"]["hierfast"] == hf.__version__


def test_json_has_no_nan():
    found = {"a": [float("nan"), np.float32("inf"), np.int64(2)]}
    done = CliRunner().invoke(Subcommand("it", callback=lambda: Result(found)), ["--json"])
    assert json.loads(done.stdout) == {"a": [None, None, 2]}


def test_a_failed_check_prints_json_and_fails():
    Path("bad").write_text("P1 T:3 0.5\nP1 T:1 0.25\n")
    found = found_by("check obo bad", status=1)
    assert not found["passed"]
    assert found["examples"][0]["protein"] == "P1"


@pytest.mark.parametrize(
    "line",
    [
        "ia obo truth",
        "reconcile obo scores -o -",
        "propagate obo truth -o /dev/stdout",
        "predict model --hits new_hits -o out --unannotated -",
        "locate predict locator --proteins known.fasta",
    ],
)
def test_json_does_not_share_standard_output(line):
    done = run(f"{line} --json", status=2)
    assert not done.stdout
    assert "--json needs standard output" in done.stderr


def test_the_log_level():
    Path("scores").write_text(FILES["scores"] + "P1\tT:99\t0.5\n")
    line = "reconcile obo scores -o out"
    info, warning, error = (
        run(line + flag).stderr for flag in ("", " --log-level warning", " --log-level error")
    )
    assert "Reading scores as a long table." in info
    assert "T:99" in warning
    assert "Re" not in warning
    assert not error


@pytest.mark.parametrize(
    "line",
    [
        "reconcile obo {scores} -o out",
        "reconcile obo {scores} -m bayes-net --fit-on {fit} -o out",
        "evaluate obo {scores} {second}",
        "compare obo {scores} {second} -m max",
        "check obo {scores} --show 100",
        "propagate obo {truth} -o out",
        "ia obo {truth} -o out",
        "naive obo {truth} new.fasta -o out",
        "train obo {truth} --hits hits -o out",
    ],
)
def test_the_format_and_columns_can_be_given(line):
    def result(**files):
        done = CliRunner().invoke(main, [*line.format(**files).split(), "--json"])
        is_table = Path("out").exists() and not line.startswith("train")
        return done.stdout.replace("odd_", ""), is_table and Path("out").read_text()

    second = "odd_truth --truth-format long --truth-columns 3,4"
    plain = result(scores="scores", truth="truth", second="truth", fit="scores truth")
    assert plain[0]
    assert plain == result(
        scores="odd_scores --format long --columns 4,5,6",
        truth="odd_truth --format long --columns 3,4",
        second=second,
        fit=f"odd_scores {second}",
    )


def test_the_help_lists_the_formats():
    assert "interproscan" in run("reconcile --help").stdout
    assert "There is no format 'gif'" in run("check obo scores --format gif", status=2).stderr


def test_the_results_folder_describes_one_run():
    assert found_by("evaluate obo scores truth")["scores"]["versions"] == VERSIONS
    assert not Path("results").exists()
    run("evaluate obo scores truth -o fresh")
    run("ia obo truth -o ia")
    run("evaluate obo scores truth --ia ia --details --plots --binned --bootstrap 5")
    Path("results/evaluation_notes.tsv").write_text("mine")
    run("evaluate obo scores truth")
    left, fresh = ({it.name for it in Path(name).iterdir()} for name in ("results", "fresh"))
    assert left == fresh | {"evaluation_notes.tsv"}
    lines = Path("results/evaluation_versions.tsv").read_text().splitlines()
    assert dict(line.split("\t") for line in lines[1:]) == VERSIONS


@pytest.mark.skipif(not shutil.which("diamond"), reason="DIAMOND is not installed")
@pytest.mark.parametrize("line", ["train obo truth", f"locate train {LOCATE}"])
def test_a_model_records_diamond_if_it_searched(line):
    run(f"{line} --sequences known.fasta -o searched")
    assert found_by("info searched")["versions"]["diamond"].startswith("2.")
    run(f"{line} --sequences known.fasta --hits hits -o given")
    assert "DIAMOND version:     not used" in run("info given").stdout


@pytest.mark.parametrize("name", ["annotator-format-1", "locations"])
def test_older_models_have_no_versions(name):
    shutil.copy(DATA / f"{name}.model", "old")
    assert run("info old").stdout.count("not recorded") == 3


@pytest.mark.parametrize(("name", "format"), [("model", 2), ("locator", 1)])
def test_versions_are_where_the_first_release_ignores_them(name, format):
    with np.load(name) as archive:
        contents = json.loads(archive["contents"].tobytes())
    assert (contents["hierfast"], contents["versions"]) == (format, VERSIONS)
    assert "version" not in json.dumps(contents["fields"])


@pytest.mark.parametrize("suffix", ["gaf", "gmt", "map", "term2gene"])
def test_predict_writes_the_terms_that_reach_the_thresholds(suffix):
    ontology = hf.read_ontology("obo")
    specific = [(protein, term) for protein in NEW for term in terms_of(protein)]
    above = {(protein, it) for protein, term in specific for it in ontology.ancestors(term)}
    closed = {*specific, *(pair for pair in above if ontology.parents(pair[1]))}
    for flag, expected in ("", closed), ("--summary", specific):
        run(f"predict model --hits new_hits -o out.{suffix} --taxon 562 {flag}")
        assert rows(hf.read_annotations(f"out.{suffix}", ontology)) == sorted(expected)
    assert ("taxon:562" in Path(f"out.{suffix}").read_text()) == (suffix == "gaf")


@pytest.mark.parametrize("name", ["out.gaf", "out.gmt", "out.json", "out.png"])
@pytest.mark.parametrize(
    "line",
    [
        "ia obo empty -o",
        "naive obo empty new.fasta -o",
        "train obo empty --hits hits -o",
        "evaluate obo empty empty -o",
        "predict empty --hits hits -o out --unannotated",
        "locate train empty -o",
        "locate predict empty -o",
    ],
)
def test_a_format_that_is_not_written_is_refused_before_reading(line, name):
    Path("empty").touch()
    message = run(f"{line} {name}", status=2).stderr
    assert name[3:] in message or name[4:].upper() in message
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize("line", ["reconcile obo truth", "propagate obo truth", "predict model"])
def test_a_format_that_is_never_written_is_refused_at_once(line):
    assert run(f"{line} -o out.png", status=2).stderr.startswith("Error: Cannot write .png")


def test_ia_writes_commas_for_csv():
    run("ia obo truth -o out.csv")
    assert Path("out.csv").read_text() == run("ia obo truth").stdout.replace("\t", ",")


def test_naive_from_fasta_to_gaf():
    run("naive obo truth new.fasta -o out.gaf --min-score 0.9")
    assert hf.read_annotations("out.gaf").proteins == tuple(NEW)


def test_logits_to_gaf():
    Path("logits").write_text("P1 T:3 2\nP1 T:5 -2\n")
    flags = "--normalise sigmoid --min-score 0.8 --most-specific --taxon 562"
    run(f"reconcile obo logits -o a.gaf {flags}")
    assert rows(hf.read_annotations("a.gaf", taxa=[562])) == [("P1", "T:3")]


def test_propagate_forbids():
    Path("pairs").write_text("P1 T:3\nP1 T:7\nP2 T:3\nP2 T:7\n")
    Path("own").write_text("P1 T:3\n")
    Path("all").write_text("T:7\n")
    lines = run("propagate obo pairs --forbid own --forbid-terms all -o -").stdout.splitlines()
    assert [line for line in lines if line.endswith(("T:3", "T:7"))] == ["P2\tT:3"]


THREADS = """
import sys
from hierfast.cli import command, main
def report(found):
    import polars, scipy.linalg, threadpoolctl
    print(polars.thread_pool_size(), *(it["num_threads"] for it in threadpoolctl.threadpool_info()))
    return ""
command._strict_json = report
main(sys.argv[1:])
"""


@pytest.mark.skipif(os.cpu_count() == 1, reason="There is nothing to bound")
@pytest.mark.parametrize(
    ("flags", "environment"),
    [
        (["-j", "1"], {}),
        (["--jobs=1"], {"OMP_NUM_THREADS": "2"}),
        ([], {"OMP_NUM_THREADS": "1"}),
        ([], {"SLURM_CPUS_PER_TASK": "1"}),
    ],
)
def test_one_number_bounds_polars_and_blas(flags, environment):
    files = [Path(name).resolve() for name in ("obo", "closed")]
    done = python("-c", THREADS, "check", *files, "--json", *flags, **environment)
    assert set(done.stdout.split()) == {"1"}, done.stderr

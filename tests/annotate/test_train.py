"""`train` and `predict`, on a made-up proteome."""

import logging
import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import pytest
from click.testing import CliRunner

import hierfast as hf
from hierfast.annotate import prediction
from hierfast.cli import main
from hierfast.io import fasta
from tests.families import OBO, Proteome, terms_of

PROTEOME = Proteome.made()
KNOWN, NEW = PROTEOME.known, PROTEOME.new
FORMAT_1 = Path(__file__).parents[1] / "data" / "annotator-format-1.model"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proteome")
    gaf = [
        f"DB\t{protein}\tS\t\t{term}\tREF\t{code}\t\tF\tN\t\tprotein\ttaxon:1\t20240101\tDB\n"
        for protein in [*KNOWN, "without_data"]
        for term, code in zip(
            PROTEOME.annotations.get(protein, ["T:3", "T:7"]), ["IDA", "IEA"], strict=True
        )
    ]
    texts = {
        "obo": OBO,
        "gaf": "".join(gaf),
        "known": PROTEOME.fasta(KNOWN),
        "new": PROTEOME.fasta(NEW),
        "known_hits": PROTEOME.hits(KNOWN),
        "new_hits": PROTEOME.hits(NEW),
        "domains": PROTEOME.domains(KNOWN[::2]),
        "new_domains": PROTEOME.domains(NEW),
        "network": PROTEOME.network(),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    return SimpleNamespace(**{name: str(folder / name) for name in texts})


@pytest.fixture(scope="module")
def ontology(files):
    return hf.read_ontology(files.obo)


def train_on_all(ontology, files, **options):
    return hf.train(
        ontology,
        files.gaf,
        sequences=files.known,
        hits=files.known_hits,
        embeddings=PROTEOME.embeddings(KNOWN),
        features=files.domains,
        networks=files.network,
        **options,
    )


@pytest.fixture(scope="module")
def model(ontology, files):
    return train_on_all(ontology, files, n_jobs=1)


def new_sources(files):
    return {
        "sequences": files.new,
        "hits": files.new_hits,
        "embeddings": PROTEOME.embeddings(NEW),
        "features": files.new_domains,
        "networks": files.network,
    }


def assert_right(found, ontology):
    pairs = set(found.summary.select("protein", "term").rows())
    assert {pair for pair in pairs if pair[0] in NEW} == {(p, t) for p in NEW for t in terms_of(p)}
    fixed = hf.reconcile(found.scores, ontology, "max", absent="zero")
    assert (fixed.values != found.scores.values).nnz == 0


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(
    "used",
    [
        ["sequences", "hits", "embeddings", "features", "networks"],
        ["hits"],
        ["embeddings"],
        ["features"],
        ["networks"],
    ],
    ids="+".join,
)
def test_predicts_from_any_of_its_sources(model, ontology, files, used):
    assert_right(hf.predict(model, **{kind: new_sources(files)[kind] for kind in used}), ontology)


def test_reports_each_source_and_the_codes_it_used(model):
    validation = model.validation
    assert validation.evidence == {"IDA": len(KNOWN), "IEA": len(KNOWN)}
    for fmax in validation.fmax.values():
        assert list(fmax) == ["homology", "k-mers", "embeddings", "domains", "network", "ensemble"]
        assert fmax["k-mers"] < fmax["ensemble"] > 0.95
    assert {row["best hit"] for row in validation.by_identity} >= {"30-40%", "70-90%"}


def test_neither_a_protein_nor_its_cluster_validates_itself(ontology, files, rng):
    """Labels are random, but the same within a family: only a leak could find them."""
    flat = hf.Ontology.from_edges([("root", f"t{k}") for k in range(40)])
    labels = {protein[:3]: [f"t{rng.integers(40)}"] for protein in KNOWN}
    annotations = {protein: labels[protein[:3]] for protein in KNOWN}
    validation = hf.train(
        flat, annotations, sequences=files.known, hits=files.known_hits
    ).validation
    assert max(validation.fmax["all"].values()) < 0.2
    assert next(r for r in validation.by_identity if r["best hit"] == "70-90%")["recall"] > 0.9

    own_labels = {protein: [f"t{rng.integers(40)}"] for protein in KNOWN}
    validation = hf.train(flat, own_labels, hits=files.known_hits, cluster_identity=1).validation
    assert validation.fmax["all"]["ensemble"] < 0.2
    assert "90-100%" not in [row["best hit"] for row in validation.by_identity]


def test_equal_embeddings_are_held_out_together(rng):
    flat = hf.Ontology.from_edges([("root", f"t{k}") for k in range(30)])
    twins = [f"{copy}{k}" for copy in "AB" for k in range(60)]
    points = hf.Features(np.tile(rng.normal(size=(60, 8)), (2, 1)), twins)
    labels = {protein: f"t{int(protein[1:]) % 30}" for protein in twins}
    validation = hf.train(flat, labels, embeddings=points).validation
    assert validation.fmax["all"]["ensemble"] < 0.2
    assert "Without sequences" in repr(validation)


def test_uniprot_ids_stand_for_their_accessions_everywhere(ontology, files, tmp_path):
    def with_headers(proteins):
        embeddings = PROTEOME.embeddings(proteins)
        return replace(embeddings, proteins=[f"sp|{protein}|NAME" for protein in proteins])

    rows = (f"tr|{protein}|X\t{term}\n" for protein in KNOWN for term in terms_of(protein))
    (path := tmp_path / "terms.tsv").write_text("".join(rows))
    model = hf.train(ontology, path, hits=files.known_hits, embeddings=with_headers(KNOWN))
    asked = with_headers(NEW).proteins
    found = hf.predict(model, hits=files.new_hits, embeddings=with_headers(NEW), proteins=asked)
    assert found.scores.proteins == tuple(NEW)
    assert_right(found, ontology)


def test_each_input_may_have_its_own_form_of_an_id(ontology, files, tmp_path):
    def rewritten(text, form):
        return re.sub(r"F(\d\d)_(\d)", form.format(r"G00\1\2"), text)

    def written(name, form):
        (tmp_path / name).write_text(rewritten(Path(getattr(files, name)).read_text(), form))
        return tmp_path / name

    def found(path):
        model = hf.train(
            ontology,
            path("gaf", "DB:{}"),
            sequences=path("known", "{}.1"),
            hits=path("known_hits", "{}"),
            features={"domains": path("domains", "DB:{}.1")},
            networks=path("network", "9606.{}"),
        )
        return hf.predict(
            model,
            sequences=path("new", "{}.1"),
            hits=path("new_hits", "9606.{}"),
            features=path("new_domains", "{}"),
            networks=path("network", "9606.{}"),
        ).scores

    scores, expected = found(written), found(lambda name, _: getattr(files, name))
    assert list(scores.proteins) == [rewritten(protein, "{}.1") for protein in NEW]
    np.testing.assert_allclose(scores.values.toarray(), expected.values.toarray(), atol=1.1e-3)


def test_no_file_is_dropped_or_overwritten(model, files, tmp_path):
    model.save(path := tmp_path / "model")
    saved, hits, out = path.read_bytes(), ["--hits", files.new_hits], tmp_path / "out"
    for wrong in (["-o", path], ["-o", out, "--unannotated", out], ["-o", out, *hits]):
        assert run("predict", path, *hits, *wrong).exit_code == 2
    assert (path.read_bytes(), out.exists()) == (saved, False)
    (more := tmp_path / "more").write_text(">extra\nMKVLAW\n")
    done = run("predict", path, *hits, "--sequences", more, "--sequences", files.new, "-o", "-")
    assert {line.split()[0] for line in done.stdout.splitlines()} == {"extra", *NEW}


def test_a_protein_counts_only_in_its_own_aspects(ontology, files):
    annotations = {
        p: [terms[0], "T:6"] if p.endswith("_1") else terms
        for p, terms in PROTEOME.annotations.items()
    }
    model = hf.train(ontology, annotations, hits=files.known_hits)
    assert model.validation.n_proteins == {"cc": len(KNOWN) * 2 // 3, "mf": len(KNOWN)}
    locations = hf.predict(model, hits=files.new_hits).summary.filter(aspect="cc")
    assert len(locations) == len(NEW)
    assert locations["score"].min() > 0.9


def test_filters_choose_the_evidence(ontology, files):
    model = hf.train(ontology, files.gaf, hits=files.known_hits, evidence="experimental")
    assert (model.validation.evidence, list(model.validation.thresholds)) == (
        {"IDA": len(KNOWN)},
        ["mf"],
    )


def test_saving_threads_and_batches_change_nothing(model, ontology, files, tmp_path, monkeypatch):
    expected = hf.predict(model, **new_sources(files))
    train_on_all(ontology, files, n_jobs=3).save(tmp_path / "model")
    monkeypatch.setattr(fasta, "_BLOCK_BYTES", 2000)
    monkeypatch.setattr(prediction, "BATCH_PROTEINS", 4)
    monkeypatch.setattr("hierfast.annotate.prediction._CHUNK_PROTEINS", 6)
    found = hf.predict(tmp_path / "model", **new_sources(files))
    assert found.scores.proteins == tuple(NEW)
    np.testing.assert_allclose(
        *(it.scores.values.toarray() for it in (found, expected)), atol=1.1e-3
    )


def test_a_model_of_format_1_still_predicts(files):
    model = hf.read_model(FORMAT_1)
    scores = hf.predict(model, **new_sources(files)).scores
    expected = hf.read_scores(FORMAT_1.with_suffix(".tsv"), model.ontology).align(NEW)
    np.testing.assert_allclose(scores.values.toarray(), expected.values.toarray(), atol=1.1e-3)
    assert "IDA 90" in repr(model.validation)


def test_a_model_is_saved_as_format_1_saved_it(tmp_path):
    hf.read_model(FORMAT_1).save(tmp_path / "model")
    with ZipFile(FORMAT_1) as old, ZipFile(tmp_path / "model") as new:
        assert new.namelist() == old.namelist()
        assert [name for name in old.namelist() if new.read(name) != old.read(name)] == []


def test_only_verbose_calls_show_progress(ontology, files, tmp_path, capsys):
    for verbose in (0, 1):
        model = hf.train(ontology, files.gaf, hits=files.known_hits, verbose=verbose)
        assert ("2/2" in capsys.readouterr().err) == verbose
        hf.predict(model, hits=files.new_hits, verbose=verbose)
        hf.predict_file(model, tmp_path / "out.tsv", hits=files.new_hits, verbose=verbose)
        shown = capsys.readouterr().err
        assert shown.count(f"{len(NEW)} proteins") >= 2 if verbose else not shown


def test_the_command_takes_only_estimators_that_it_can_save(ontology, files, tmp_path):
    path = tmp_path / "model"
    command = ["train", files.obo, files.gaf, "--features", files.domains, "-o", path]
    for wrong, message in [
        ("domains=CascadedLogistic", "cannot hold 'CascadedLogistic'"),
        ("HierarchicalTree", "one for each source"),
        ("domain=HierarchicalTree", "Did you mean 'domains'"),
    ]:
        done = run(*command, "--estimator", wrong)
        assert (done.exit_code, path.exists()) == (2, False)
        assert message in done.stderr
        assert "Learning from" not in done.stderr
    assert (
        "Learning from domains" in run(*command, "--estimator", "domains=HierarchicalTree").stderr
    )
    (source,) = hf.read_model(path).sources
    assert {type(it).__name__ for it in source.classifier.estimators} == {"HierarchicalTree"}
    assert not logging.getLogger("hierfast.annotate.training").isEnabledFor(logging.INFO)


def test_a_model_whose_parts_do_not_fit_is_damaged(tmp_path):
    model = hf.read_model(FORMAT_1)
    replace(model, sources=model.sources[1:]).save(tmp_path / "model")
    with pytest.raises(hf.InputError, match="damaged"):
        hf.read_model(tmp_path / "model")


def test_lists_the_proteins_it_has_nothing_for(model, files):
    sequences = {"F00_0": PROTEOME.sequences["F00_0"], "orphan": "MKVLAW" * 20, "empty": ""}
    found = hf.predict(model, sequences=sequences, hits=files.new_hits, proteins=[*sequences, "x"])
    assert found.scores.proteins == (*sequences, "x")
    assert found.unannotated.pop("orphan") in (prediction.ONLY_KMERS, prediction.TOO_WEAK)
    assert found.unannotated == {
        "empty": prediction.NO_EVIDENCE,
        "x": prediction.NO_EVIDENCE,
    }


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ({}, "Nothing to predict from"),
        ({"embeddings": hf.Features(np.ones((1, 3)), ["P"], list("abc"))}, "lack columns"),
        ({"embeddings": hf.Features(np.full((1, 3), 50), ["P"])}, "far outside"),
        ({"features": {"other": hf.Features(np.ones((1, 2)), ["P"])}}, "Which of the model's"),
        ({"embeddings": hf.Features(np.ones((1, 5)), ["P"], list("012ab"))}, "has 5 columns"),
        ({"embeddings": np.ones((1, 3))}, "name their proteins"),
        ({"features": [hf.Features(np.ones((1, 2)), ["P"])] * 2}, "Which of the model's"),
    ],
)
def test_predict_refuses(model, sources, message):
    with pytest.raises(hf.InputError, match=message):
        hf.predict(model, **sources)


def test_train_refuses(ontology, files):
    for sources, message in [
        ({}, "Nothing to learn from"),
        ({"features": files.new_domains}, "ids in new_domains .* share no protein"),
        (
            {"hits": files.known_hits, "features": files.new_domains},
            "ids in new_domains .* share no protein",
        ),
        ({"hits": files.new_hits}, "ids in the hits' queries .* share no protein"),
        ({"embeddings": hf.Features(np.ones((len(KNOWN), 2)), KNOWN)}, "the same for all"),
    ]:
        with pytest.raises(hf.InputError, match=message):
            hf.train(ontology, files.gaf, **sources)
    with pytest.raises(hf.InputError, match="one cluster"):
        hf.train(ontology, dict.fromkeys(KNOWN[:3], "T:3"), hits=files.known_hits)


@pytest.mark.skipif(not shutil.which("diamond"), reason="DIAMOND is not installed")
def test_from_fasta_to_terms_on_the_command_line(ontology, files, tmp_path):
    model, out = tmp_path / "model", tmp_path / "out.tsv"
    trained = run("train", files.obo, files.gaf, "--sequences", files.known, "-o", model)
    assert "Evidence codes used: IDA 90, IEA 90" in trained.stdout
    assert "Clustering the sequences" in trained.stderr
    assert run("predict", model, "--sequences", files.new, "-o", out).exit_code == 0
    truth = {protein: list(terms_of(protein)) for protein in NEW}
    assert hf.evaluate(out, truth, ontology, roots=False).fmax == {"cc": 1, "mf": 1}


def test_the_summary_names_terms_and_sources_as_text(model, files, tmp_path):
    model.save(path := tmp_path / "model")
    (ids := tmp_path / "ids").write_text("F01_0\nstranger\n")
    options = ["--hits", files.new_hits, "--proteins", ids, "--unannotated", tmp_path / "none.tsv"]
    done = run(
        "predict",
        path,
        *options,
        "--features",
        f"domains={files.new_domains}",
        "--summary",
        "-o",
        "-",
    )
    header, *rows = (line.split("\t") for line in done.stdout.splitlines())
    assert header == ["protein", "term", "name", "aspect", "score", "source", "nearest"]
    assert {row[2] for row in rows} == {"'=protease", "nucleus"}
    assert all(row[5] == "homology, domains" and row[6].startswith("F01_") for row in rows)
    assert "1 protein (no source has anything on it): stranger" in done.stderr
    assert "stranger\tno source" in (tmp_path / "none.tsv").read_text()


def test_a_failed_run_leaves_the_old_output(model, files, tmp_path):
    model.save(path := tmp_path / "model")
    (out := tmp_path / "out.tsv").write_text("old")
    (broken := tmp_path / "broken.fasta").write_text(PROTEOME.fasta(NEW) + ">Q\nMK?\n")
    for flags in ([], ["--summary"]):
        done = run(
            "predict", path, "--sequences", broken, "--hits", files.new_hits, "-o", out, *flags
        )
        assert (done.exit_code, out.read_text()) == (2, "old")
    path.write_bytes(path.read_bytes()[:-100])
    assert "damaged" in run("predict", path, "--hits", files.new_hits, "-o", out).stderr


@pytest.mark.parametrize(("trained", "given"), [("{}", "UniProtKB:{}"), ("UniProtKB:{}", "{}")])
def test_a_new_network_may_have_other_ids_for_the_reference(tmp_path, trained, given):
    toy = hf.Ontology.from_edges([("function", "kinase"), ("function", "channel")])
    ids = [f"P{k:05}" for k in range(40)]

    def network(form, pairs):
        path = tmp_path / "network.tsv"
        path.write_text("".join(f"{a}\t{form.format(b)}\n" for a, b in pairs))
        return hf.read_network(path)

    ring = [(trained.format(ids[k]), ids[k - step]) for k in range(40) for step in (2, 4, 6)]
    known = {protein: ["kinase" if k % 2 else "channel"] for k, protein in enumerate(ids)}
    model = hf.train(toy, known, networks=network(trained, ring))
    new = [("Q99999", ids[1]), ("Q99999", ids[3])]
    same, other = (
        hf.predict(model, networks=network(it, new), proteins=["Q99999"]) for it in (trained, given)
    )
    assert same.scores.values[0, toy.index("kinase")] > 0.5
    assert (same.scores.values != other.scores.values).nnz == 0

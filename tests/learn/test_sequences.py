import shutil
from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy.sparse import csr_array

import hierfast as hf
from hierfast.io.hits import Hits
from hierfast.learn.sequences import AMINO_ACIDS, clusters, kmer_counts, search, transfer
from tests.families import Proteome, family_of

ONTOLOGY = hf.Ontology(
    list("abcxy"), [0, 0, 3], [1, 2, 4], aspects=["one", "one", "one", "two", "two"]
)
KNOWN = hf.Annotations([[1, 0, 0], [0, 1, 1], [0, 1, 0]], ["S1", "S2", "Q"], ["b", "c", "y"])
HITS = Hits(
    csr_array([[300.0, 100, 900, 500], [0, 0, 0, 80]]),
    ["Q", "R"],
    ["S1", "S2", "Q", "unannotated"],
    csr_array([[0.8, 0.4, 1, 0.9], [0, 0, 0, 0.3]]),
)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [1, 0.75, 0.25, 1, 1]),
        ({"max_hits": 1}, [1, 1, 0, 1, 1]),
        ({"method": "best-hit"}, [0.8, 0.8, 0, 0.4, 0.4]),
        ({"self_hits": True}, [1, 3 / 13, 10 / 13, 1, 1]),
    ],
)
def test_each_aspect_counts_the_hits_annotated_in_it(options, expected):
    scores = transfer(HITS, KNOWN, ONTOLOGY, **options).align(terms=list("abcxy"))
    np.testing.assert_allclose(scores.values.toarray(), [expected, [0] * 5], rtol=1e-6)


def test_ids_that_never_meet_are_refused():
    with pytest.raises(hf.InputError, match="same ids"):
        transfer(HITS.align(terms=["unannotated"]), KNOWN, ONTOLOGY)


def test_transfer_reaches_the_published_fmax(real_data):
    go = hf.read_ontology(real_data / "go/go-2022-07-01.obo.gz")
    folder = real_data / "swissprot"
    hits = hf.read_hits(folder / "test_vs_train.diamond.tsv.gz")
    scores = transfer(hits, hf.read_annotations(folder / "train_terms.tsv.gz", go), go)
    truth = hf.read_annotations(folder / "test_terms.tsv.gz", go)
    fmax = hf.evaluate(scores, truth.align(terms=go.terms[3:]), go, roots=False).fmax
    np.testing.assert_allclose(list(fmax.values()), [0.903, 0.888, 0.938], atol=0.005)


@pytest.mark.parametrize("has_identity", [True, False])
def test_clusters_are_linked_by_close_hits(has_identity):
    bits = csr_array([[200.0, 150, 0, 0], [0, 200, 120, 60], [0, 0, 200, 0], [30, 0, 0, 400]])
    identity = csr_array([[1, 0.7, 0, 0], [0, 1, 0.6, 0.3], [0, 0, 1, 0], [0.9, 0, 0, 1]])
    hits = Hits(bits, list("ABCD"), list("ABCD"), identity if has_identity else None)
    assert clusters(hits).tolist() == [0, 0, 0, 1]


@pytest.mark.skipif(not shutil.which("diamond"), reason="DIAMOND is not installed")
def test_diamond_finds_the_family_whatever_the_ids():
    proteome = Proteome.made()
    reference = {"short": "GAG", "empty": ""} | {p: proteome.sequences[p] for p in proteome.known}
    queries = {"odd id|$(x)": proteome.sequences["F07_0"], "none": "", "dna-like": "ACGT"}
    hits = search(queries, reference, max_hits=3, n_jobs=1)
    assert hits.proteins == tuple(queries)
    assert [family_of(hits.subjects[k]) for k in hits.values[[0]].indices] == [7] * 3
    assert hits.values[1:].nnz == 0
    assert 0.7 < hits.identity.max() < 0.95


def test_without_diamond_it_says_how_to_get_it(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(hf.InputError, match="apt install diamond-aligner"):
        search({"Q": "MKV"}, {"S": "MKV"})


def test_a_failed_search_gives_its_cause(tmp_path, monkeypatch):
    (tmp_path / "diamond").write_text("#!/bin/sh\necho 'Disk full' >&2\nexit 1")
    (tmp_path / "diamond").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(hf.InputError, match="DIAMOND failed: Disk full"):
        search({"Q": "MKV"}, {"S": "MKV"})


@pytest.mark.parametrize("k", [1, 2, 3])
def test_counts_equal_counting(rng, k):
    sequences = ["".join(rng.choice(list("ACYX"), size)) for size in (0, 1, 2, 50, 0, 300)]
    kmers = ["".join(letters) for letters in product(AMINO_ACIDS, repeat=k)]
    for sequence, row in zip(sequences, kmer_counts(sequences, k).toarray(), strict=True):
        found = Counter(sequence[start : start + k] for start in range(len(sequence)))
        assert row.tolist() == [found[kmer] for kmer in kmers]


def test_too_long_a_k_is_refused():
    with pytest.raises(hf.InputError, match="1 to 6"):
        kmer_counts(["MKV"], 7)

"""What docs/limits.md states: large input works, and larger is refused before it fills memory."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import hierfast as hf
from tests import graphs
from tests.process import assert_refused_under_a_cap
from tests.variants import each_precision

CELLS = 2**31
TREE = hf.Ontology.from_edges((str(k // 3), str(k + 1)) for k in range(36))


@each_precision
@pytest.mark.parametrize("order", "CF")
def test_cells_that_lie_far_apart(tmp_path, rng, dtype, order, instruction_set):
    """The file has holes, so only the pages in use take room."""
    n, step = len(TREE), CELLS // 32
    file = np.memmap(tmp_path / "holes", dtype, "w+", shape=(n, step))
    scores = file[:, :n] if order == "C" else file[:, :n].T
    scores[:] = values = rng.random((n, n), dtype)
    hf.reconcile(scores, TREE, "tpr", out=scores)
    np.testing.assert_array_equal(scores, hf.reconcile(values, TREE, "tpr"))
    (tmp_path / "holes").unlink()


def test_more_cells_and_violations_than_32_bits_count():
    chain = graphs.chain(1001)
    rising = np.linspace(0, 1, len(chain), dtype=np.float32)
    n_proteins = CELLS // 1000 + 1
    scores = np.broadcast_to(rising, (n_proteins, len(chain)))
    assert len(hf.violations(scores, chain)) == 1000 * n_proteins > CELLS


def test_a_sparse_matrix_of_more_cells():
    star = hf.Ontology.from_edges(("a", f"b{k}") for k in range(50_000))
    last = 2 * CELLS // len(star)
    scores = csr_array(([0.5, 0.25], ([0, last], [1, 50_000])))
    fixed = hf.reconcile(scores, star)
    assert dict(fixed.todok()) == {(0, 0): 0.5, (0, 1): 0.5, (last, 0): 0.25, (last, 50_000): 0.25}
    assert hf.select(fixed, star, most_specific=True).nnz == 2
    assert hf.propagate(scores > 0, star)[last, 0]


SETUP = """
from hierfast.cli.reconcile import DATA

def holes(start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path

def lines(text, times):
    path.write_bytes(text * times)
    return path

chain = hf.Ontology([f"{k:05}" for k in range(20_000)], range(19_999), range(1, 20_000))
for name in hf.__all__:
    getattr(hf, name)
hf.read_annotations(DATA / "truth.tsv.gz")  # starts the threads, which set addresses aside
"""
REFUSALS = {
    "hf.read_ontology(holes(b'[Term]', 2**31))": "over 1 GiB, the limit",
    "hf.read_ontology(lines(b'[Term]\\n', 5_000_001))": "over 5,000,000 terms",
    "hf.read_ontology(lines(b'a b\\n', 5_000_001))": "over 5,000,000 lines",
    "hf.Ontology(range(5_000_001), [], [])": "1 to 5,000,000 terms",
    "hf.read_scores(holes(b'P1', 2**31))": "line of over 64 MiB",
    "hf.read_annotations(holes(b'P1 G:1\\n' * 99, 2**31))": "line of over 64 MiB",
    "hf.read_arff(holes(b'@relation', 2**31))": "line of over 64 MiB",
    "hf.read_arff(holes(b'@attribute c hierarchical a\\n@data\\n', 2**31))": "line of over 64 MiB",
    "hf.read_fasta(holes(b'>P1\\n', 2**31))": "record of over 64 MiB",
    "hf.reconcile(np.zeros(len(chain)), chain, 'tpr', positive='descendants')": "100,000,000",
}


def test_refusals_under_a_memory_cap(tmp_path):
    setup = f"path = Path({str(tmp_path / 'input')!r})" + SETUP
    assert_refused_under_a_cap(setup, REFUSALS, works='hf.read_ontology(DATA / "go.obo.gz")')

"""What all readers share, tried on the seeds of the fuzzer."""

import os
import threading

import numpy as np
import pytest

import hierfast as hf
from tests.fuzz.targets import SEEDS, TARGETS, run
from tests.io.conftest import SAVED_AS

ALL = sorted(SEEDS.glob("*/*"))
READERS = {target: readers[0] for target, readers in TARGETS.items()}
READERS |= dict.fromkeys(["obo", "edges", "schemes"], hf.read_ontology)
TEXTS = {
    path.parent.name: path
    for path in ALL
    if path.parent.name not in ("arrays", "parquet", "written", "model")
    and not path.name.startswith("fault")
}


def contents(result):
    if isinstance(result, hf.Ontology):
        return result.terms, result.edges, result.names
    if hasattr(result, "toarray"):
        return result.toarray()
    if hasattr(result, "__dict__"):
        return {name: contents(value) for name, value in vars(result).items()}
    return result


@pytest.mark.parametrize("path", ALL, ids=lambda path: f"{path.parent.name} {path.name}")
def test_a_seed_is_read_unless_it_is_a_fault(path, write):
    n_results = run(path.parent.name, write(path.read_bytes()))
    assert n_results or path.name.startswith("fault")


@pytest.mark.parametrize("target", sorted(TEXTS.keys() - {"obo", "arff", "fasta", "ids"}))
def test_a_row_of_odd_blanks_is_no_row(target, write):
    path = write(",\u00a0,\x1f,\n" + TEXTS[target].read_text())
    np.testing.assert_equal(*(contents(READERS[target](it)) for it in (path, TEXTS[target])))


@pytest.mark.parametrize("target", TEXTS)
def test_a_pipe_reads_like_a_file_however_the_text_was_saved(target, tmp_path):
    expected = contents(READERS[target](TEXTS[target]))
    os.mkfifo(pipe := tmp_path / "pipe")
    for save in SAVED_AS.values():
        writer = threading.Thread(target=pipe.write_bytes, args=[save(TEXTS[target].read_bytes())])
        writer.start()
        np.testing.assert_equal(contents(READERS[target](pipe)), expected)
        writer.join()

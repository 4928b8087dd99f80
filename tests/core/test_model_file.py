import json

import numpy as np
import pytest
from scipy.sparse import csr_array

import hierfast as hf
from hierfast.core import model_file
from hierfast.core.model_file import read_model, write_model

ONTOLOGY = hf.Ontology(
    ["b", "a"], [1], [0], names=["Bee", "Ay"], aliases={"old": "b"}, slims={"top": ["a"]}
)


@pytest.fixture
def path(tmp_path):
    fields = {"ontology": ONTOLOGY, "parts": [{"w": np.arange(99.0), "m": csr_array(np.eye(3))}]}
    write_model(tmp_path / "model", "tests", fields)
    return tmp_path / "model"


def test_round_trip(path):
    fields = read_model(path, {"tests": dict})
    np.testing.assert_equal(fields["ontology"].arguments(), ONTOLOGY.arguments())
    np.testing.assert_array_equal(fields["parts"][0]["w"], np.arange(99.0))
    np.testing.assert_array_equal(fields["parts"][0]["m"].toarray(), np.eye(3))


def test_another_kind_or_a_newer_format_is_named(path, monkeypatch):
    with pytest.raises(hf.InputError, match="is a model for tests, not for locations"):
        read_model(path, {"locations": dict})
    monkeypatch.setattr(model_file, "FORMAT", 0)
    with pytest.raises(hf.InputError, match="format 1, from a newer hierfast"):
        read_model(path, {"tests": dict})


def test_damage_anywhere_is_refused_or_harmless(path):
    data, refused = path.read_bytes(), 0
    for place in range(0, len(data), 7):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :]):
            path.write_bytes(damaged)
            try:
                fields = read_model(path, {"tests": dict})
            except hf.InputError:
                refused += 1
            else:
                assert fields["ontology"].names == ONTOLOGY.names
                np.testing.assert_array_equal(fields["parts"][0]["w"], np.arange(99.0))
    assert refused > len(data) / 7


class Trap:
    def __reduce__(self):
        return pytest.fail, ("code from the file was run",)


@pytest.mark.parametrize(
    ("field", "array"),
    [
        ({"$array": "x"}, np.array([Trap()])),
        ({"$csr": [[1.0], {"$array": "x"}, [0, 1], [1, 2]]}, np.array([7])),
    ],
)
def test_objects_and_stray_indices_are_refused(tmp_path, field, array):
    text = json.dumps({"hierfast": 1, "kind": "tests", "fields": {"a": field}})
    np.savez(tmp_path / "model.npz", contents=np.frombuffer(text.encode(), np.uint8), x=array)
    with pytest.raises(hf.InputError, match="damaged"):
        read_model(tmp_path / "model.npz", {"tests": dict})

"""A saved method gives the same results, and a damaged file is refused."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import hierfast as hf
from hierfast.methods import TPRW, HBayes, Stack, get_method
from hierfast.transforms.reconcile import with_known
from tests.graphs import from_text
from tests.methods.samples import biased, each_learner

GRAPH = from_text("abdf acd aeg eh xy")
SCORES, LABELS = biased(GRAPH)
STORED = Path(__file__).parents[1] / "data" / "stack.model"


def fitted(name, **parameters):
    return get_method(name, **parameters).fit(SCORES, LABELS, GRAPH)


def assert_survives(method, path):
    hf.save_method(method, path)
    loaded = hf.load_method(path)
    assert repr(loaded) == repr(method)
    np.testing.assert_array_equal(*(hf.reconcile(SCORES, GRAPH, it) for it in (loaded, method)))


@each_learner
def test_every_learner_survives(name, tmp_path):
    assert_survives(fitted(name), tmp_path / "model")


def test_parameters_and_members_survive(tmp_path):
    costs = HBayes(alpha=dict.fromkeys(GRAPH.terms, 3.0))
    members = [TPRW(w=0.3), costs, get_method("bpal", max_rounds=2), "max"]
    assert_survives(fitted("meta-integration", methods=members), tmp_path / "model")
    assert_survives(TPRW(w=0.3), tmp_path / "model")


def test_known_terms_are_not_saved(tmp_path):
    hf.save_method(with_known(fitted("stack"), {"P": ["d"]}, GRAPH), tmp_path / "model")
    assert hf.load_method(tmp_path / "model").known is None


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (Stack(), "fit_method"),
        ("stack", "fit_method"),
        (hf.Rule(bottom_up=max), "cannot hold a Rule"),
    ],
)
def test_what_cannot_be_saved(method, message, tmp_path):
    with pytest.raises(hf.InputError, match=message):
        hf.save_method(method, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_models_of_another_kind_are_refused():
    with pytest.raises(hf.InputError, match="for locations, not for reconciling"):
        hf.load_method(STORED.with_name("locations.model"))
    with pytest.raises(hf.InputError, match="for reconciling, not for annotation"):
        hf.read_model(STORED)


def members_of(name, path):
    hf.save_method(fitted(name), path)
    with np.load(path) as archive:
        return dict(archive)


def as_member(contents):
    return np.frombuffer(json.dumps(contents).encode(), np.uint8)


@pytest.mark.parametrize("name", ["hier-mb", "bplr", "test-and-select", "stack"])
def test_damaged_arrays_are_refused(name, tmp_path):
    members = members_of(name, path := tmp_path / "model.npz")
    for key in members.keys() - {"contents"}:
        array = members[key]
        assert array.size
        faults = [array[:0], np.concatenate([array, array]), array.astype(str), array * np.nan]
        if array.dtype == np.int32:
            faults += [array + 1000, array - 1000, array.astype(np.int64)]
        for fault in faults:
            np.savez(path, **members | {key: fault})
            with pytest.raises(hf.InputError, match="damaged"):
                hf.load_method(path)


@pytest.mark.parametrize("name", ["hier-mb", "bayes-net"])
def test_an_edge_into_another_network_is_refused(name, tmp_path):
    members = members_of(name, path := tmp_path / "model.npz")
    model = json.loads(members["contents"].tobytes())["fields"]["method"]["fields"]["model"]
    key = model["fields"]["prior"]["fields"]["outputs"]["fields"]["indices"]["$array"]
    np.savez(path, **members | {key: members[key][::-1]})
    with pytest.raises(hf.InputError, match="within its network"):
        hf.load_method(path)


def changes(value):
    """Yield copies of some JSON, each with one value replaced. Long lists keep their tails."""
    yield from (None, -1, 2.5, "os.system", [], {"class": "max", "fields": {}})
    if isinstance(value, dict):
        yield from (value | {key: new} for key in value for new in changes(value[key]))
    elif isinstance(value, list) and value:
        yield from ([new, *value[1:]] for new in changes(value[0]))


@pytest.mark.parametrize("name", ["bplr", "test-and-select", "stack", "frequency-blend"])
def test_a_changed_field_gives_an_input_error_or_consistent_scores(name, tmp_path):
    members = members_of(name, path := tmp_path / "model.npz")
    for contents in changes(json.loads(members["contents"].tobytes())):
        np.savez(path, **members | {"contents": as_member(contents)})
        with suppress(hf.InputError):
            assert not hf.violations(hf.reconcile(SCORES[:3], GRAPH, hf.load_method(path)), GRAPH)


def test_a_stored_stack_keeps_its_results():
    method = hf.load_method(STORED)
    expected = hf.read_scores(STORED.with_suffix(".tsv"))
    given = np.linspace(0, 1, expected.values.size).reshape(expected.values.shape)
    found = hf.reconcile(given, GRAPH, method, terms=expected.terms)
    assert method.model.aspects
    np.testing.assert_allclose(found, expected.values, atol=1e-5)

"""The learners that look proteins up by id do so however a source spells the ids."""

import numpy as np
import pytest

import hierfast as hf
from hierfast.learn import Concatenation, KernelSum, LateFusion, NeighbourVote, fuse_networks

TOY = hf.Ontology.from_edges([("a", "b")])
IDS = [f"P{k:05}" for k in range(30)]
SPELT = [f"UniProtKB:{it}" for it in IDS]
VALUES = np.random.default_rng(0).random((30, 30))
LABELS = np.column_stack([np.ones(30), VALUES[:, 0] > 0.5])


def sources(ids):
    return {"features": hf.Features(VALUES, ids), "network": hf.Network(VALUES, ids)}


@pytest.mark.parametrize(
    "make",
    [
        lambda given: NeighbourVote(TOY, network=given["network"]),
        lambda given: LateFusion(TOY, sources=given, cv=2),
        Concatenation,
        KernelSum,
    ],
)
def test_the_spelling_of_ids_changes_nothing(make):
    def result(ids):
        fitted = make(sources(ids)).fit(IDS, hf.Annotations(LABELS, ids, TOY.terms))
        output = (getattr(fitted, "predict_proba", None) or fitted.transform)(IDS)
        return output.toarray() if hasattr(output, "toarray") else output

    np.testing.assert_array_equal(result(SPELT), result(IDS))


def test_fused_networks_share_their_proteins():
    fused = fuse_networks({"one": hf.Network(VALUES, IDS), "other": hf.Network(VALUES, SPELT)})
    assert fused.proteins == tuple(IDS)

import numpy as np
import pytest

import hierfast as hf
from hierfast.learn.networks import GaussianField, HTDNet, NeighbourVote
from tests.learn.by_id import IDS, NETWORK, TEST, TRAIN, ContractById, Y
from tests.learn.contract import TOY


class TestNeighbourVote(ContractById):
    learner, grid = NeighbourVote, {"smoothing": [0.5, 2]}

    def make(self, ontology):
        return self.learner(ontology, network=NETWORK)

    def test_a_matrix_takes_row_numbers(self):
        rows = np.arange(len(IDS))
        model = self.learner(TOY, network=NETWORK.values).fit(rows[TRAIN], Y[TRAIN])
        expected = self.fitted().predict_proba(IDS[TEST])
        np.testing.assert_array_equal(model.predict_proba(rows[TEST]), expected)

    @pytest.mark.parametrize("wrong", [{"network": "edges.tsv"}, {"smoothing": 0}])
    def test_refuses_parameters(self, wrong):
        with pytest.raises(hf.InputError, match=f"{next(iter(wrong))} is"):
            self.fitted(**wrong)


class TestGaussianField(TestNeighbourVote):
    learner = GaussianField


class TestHTDNet(TestNeighbourVote):
    learner = HTDNet

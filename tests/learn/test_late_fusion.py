import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import hierfast as hf
from hierfast.core.containers import Features
from hierfast.learn.forest import HierarchicalForest
from hierfast.learn.late_fusion import RULES, LateFusion
from hierfast.learn.networks import HTDNet
from hierfast.learn.per_term import HierarchicalClassifier
from tests.learn.by_id import IDS, SOURCES, TEST, ContractById, Y
from tests.learn.contract import TOY


class TestLateFusion(ContractById):
    grid, least_precision = {"rule": ["stacking", "vote"]}, 0.85

    def make(self, ontology):
        return LateFusion(ontology, sources=SOURCES, cv=3)

    def precision(self, **parameters):
        return self.fitted(**parameters).score(IDS[TEST], Y[TEST])

    def test_every_rule_beats_every_single_source(self):
        best = max(self.precision(sources={name: it}) for name, it in SOURCES.items())
        assert min(self.precision(rule=rule) for rule in RULES) > best + 0.03

    def test_takes_other_learners(self):
        learners = {
            "dense": HierarchicalForest(None, n_estimators=10, random_state=0),
            "sparse": HierarchicalClassifier(None, LogisticRegression(C=10)),
            "network": HTDNet(),
        }
        assert self.precision(estimators=learners) > self.least_precision

    def test_a_source_that_only_memorises_does_no_harm(self, rng):
        noise = Features(rng.normal(size=(len(IDS), 5)), IDS)
        memory = {
            "noise": HierarchicalForest(None, n_estimators=10, min_samples_leaf=1, random_state=0)
        }
        harmed = self.precision(sources=SOURCES | {"noise": noise}, estimators=memory)
        assert harmed > self.precision() - 0.01

    @pytest.mark.parametrize("rule", RULES)
    def test_a_source_may_have_one_protein(self, rule):
        lone = {"lone": Features([[1.0], [2.0]], IDS[[1, -1]])}
        assert self.precision(sources=SOURCES | lone, rule=rule) > self.precision(rule=rule) - 0.01

    def test_groups_stay_in_one_fold(self, rng):
        """Twins share their labels and their noise, which only seems to predict them."""
        twins = np.arange(300) // 2
        noise = {"noise": Features(rng.normal(size=(150, 60))[twins], IDS[:300])}
        model = LateFusion(TOY, sources=noise)
        weights = [
            model.fit(IDS[:300], Y[twins], groups).rule_.weights[:, 2].mean()
            for groups in (None, twins)
        ]
        assert weights[0] > 0.5 > abs(weights[1])

    def test_shows_progress_only_on_request(self, capsys):
        self.fitted()
        assert capsys.readouterr().err == ""
        self.fitted(verbose=1)
        assert "%" in capsys.readouterr().err

    @pytest.mark.parametrize(
        ("wrong", "message"),
        [
            ({"rule": "stack"}, "Did you mean 'stacking'"),
            ({"sources": [*SOURCES.values()]}, "dictionary"),
            ({"sources": {"raw": np.ones((3, 3))}}, "Features or Networks"),
            ({"estimators": {"graph": HTDNet()}}, "names graph"),
            ({"estimators": {"dense": HTDNet()}}, "network is <Features"),
            ({"estimators": KNeighborsClassifier()}, "one probability a term"),
        ],
    )
    def test_refuses_parameters(self, wrong, message):
        with pytest.raises(hf.InputError, match=message):
            self.fitted(**wrong)

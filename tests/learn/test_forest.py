import pytest

from hierfast.learn.forest import HierarchicalForest, HierarchicalTree
from tests.learn import contract
from tests.learn.contract import Contract


class TestForest(Contract):
    grid = {"max_features": [2, None]}  # noqa: RUF012

    @pytest.fixture(autouse=True)
    def _draws_differ(self, monkeypatch):
        """As in scikit-learn's forests, a repeated protein is drawn otherwise than a heavy one."""
        checks = {f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")}
        monkeypatch.setattr(contract, "SINGLE_LABEL_CHECKS", contract.SINGLE_LABEL_CHECKS | checks)

    def make(self, ontology):
        return HierarchicalForest(ontology, n_estimators=20, random_state=0)


class TestTree(Contract):
    grid = {"significance": [0.01, None]}  # noqa: RUF012

    def make(self, ontology):
        return HierarchicalTree(ontology, significance=None, min_samples_leaf=1, random_state=0)

"""Neural networks and AutoEnsemble.

One network without dropout, in float32 on the same terms, on one core each.
"""

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from benchmarks.yeast import joined, load, micro_precision
from hierfast.learn.ensemble import AutoEnsemble
from hierfast.learn.neural import MultitaskNetwork

SETTINGS = {"hidden_layer_sizes": (256, 256), "batch_size": 128, "max_iter": 10, "random_state": 0}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["cellcycle_FUN", "cellcycle_GO"])
@pytest.mark.case("`MultitaskNetwork`, {name}", "`MLPClassifier`")
def test_network_against_mlp_classifier(data, versus, report, name):
    """One network without dropout, in float32 on the same terms, on one core each."""
    train, valid, _ = load(name, data)
    ours = MultitaskNetwork(
        train.ontology, cv=None, dropout=0, input_dropout=0, relevance=0, **SETTINGS
    ).fit(train.X, train.Y)
    peer = MLPClassifier(learning_rate_init=ours.learning_rate, **SETTINGS)
    # The peer's scores come out in the wrong columns if this many labels are int8.
    X, Y = ours.scaling_.transform(train.X), train.Y[:, ours.learned_].astype(np.int32)
    with threadpool_limits(1):
        versus(lambda: ours.fit(train.X, train.Y), lambda: peer.fit(X, Y), rounds=3)
    theirs = np.zeros(valid.Y.shape, np.float32)
    theirs[:, ours.learned_] = peer.predict_proba(ours.scaling_.transform(valid.X))
    own, other = (micro_precision(valid, it) for it in (ours.predict_proba(valid.X), theirs))
    report(f"precision {own:.3f} against {other:.3f}")


@pytest.mark.case("Fitting `AutoEnsemble`, cellcycle_GO, two cores")
def test_auto_ensemble_on_cellcycle_go(data, benchmark, report):
    train, valid, _ = load("cellcycle_GO", data)
    model = AutoEnsemble(train.ontology, random_state=0)
    benchmark.pedantic(model.fit, joined(train, valid), rounds=1)
    report(f"{benchmark.stats['median']:.0f} s of the 300 allowed")

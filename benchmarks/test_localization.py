"""Localization.

Leave-one-out is on the plant set and one thread. The peer's time is scaled up from a few refits.
"""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from hierfast.io.arff import read_arff
from hierfast.localize import ADSVM, MGOASVM, MPLRLoc, hold_out

N_REFITS = 10  # the peer's time is scaled up from these

CASES = {
    "mgoasvm": (MGOASVM(0.1, n_jobs=1), SVC(C=0.1, kernel="linear")),
    "ad_svm_C_1": (ADSVM(1, 0.5, n_jobs=1), SVC(C=1, kernel="linear")),
    "mplr_loc": (MPLRLoc(1, 0.5, n_jobs=1), LogisticRegression()),
}


@pytest.fixture(scope="module")
def plant(data):
    with threadpool_limits(1):
        yield read_arff(data / "public/localization/PlantGO.arff.gz")


@pytest.mark.parametrize("case", CASES)
@pytest.mark.case("Leave-one-out, {case}", "refitting scikit-learn's model", goal=1 / 20)
def test_leave_one_out_vs_refitting_on_one_thread(versus, plant, case):
    (ours, peer), X, Y = CASES[case], plant.X, plant.Y

    def refit():
        for protein in np.linspace(0, len(Y) - 1, N_REFITS, dtype=int):
            others = np.arange(len(Y)) != protein
            train = X[others]
            for y in Y[others].T:
                peer.fit(train, y).decision_function(X[[protein]])

    versus(lambda: hold_out(ours, X, Y, "loo"), refit, rounds=3, scale=len(Y) / N_REFITS)


@pytest.mark.case("Fitting the SVMs, eukaryotes", "`SVC`")
def test_svm_fit_vs_svc_on_eukaryotes(versus, data):
    found = read_arff(data / "public/localization/EukaryoteGO.arff.gz")
    ours, peer = CASES["mgoasvm"]
    versus(lambda: ours.fit(found.X, found.Y), lambda: [peer.fit(found.X, y) for y in found.Y.T], 1)


@pytest.mark.case("A sweep of `theta`", "one fit", goal=1)
def test_theta_sweep_vs_one_fit(versus, plant):
    model = ADSVM(0.1, 0, n_jobs=1)
    held = hold_out(model, plant.X, plant.Y)
    versus(lambda: model.best_theta(held), lambda: model.fit(plant.X, plant.Y))

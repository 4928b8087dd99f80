"""Evaluation.

Whole processes on 5.1 million rows: 4,096 proteins, all of GO, with IA.
"""

import gzip
import os
from functools import partial

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import hierfast as hf
from benchmarks import inputs
from benchmarks.process import HIERFAST, Process
from hierfast.metrics import rank_terms


@pytest.fixture(scope="module")
def truth(data, go, flat):
    return hf.read_annotations(data / "human/human.gaf.gz", go).align(flat.proteins)


def write_case(folder, n_copies, data, flat, truth):
    (folder / "predictions").mkdir()
    inputs.write_long_table(flat, folder / "predictions/scores.tsv", n_copies)
    pairs = truth.to_frame().rows()
    for name, rows in [("truth.tsv", pairs), ("known.tsv", pairs[::4])]:
        lines = (f"{protein}_{k}\t{term}\n" for k in range(n_copies) for protein, term in rows)
        (folder / name).write_text("".join(lines))
    (folder / "ia.tsv").write_bytes(gzip.decompress((data / "human/ia.tsv.gz").read_bytes()))
    return folder


@pytest.fixture(scope="module")
def case(tmp_path_factory, data, flat, truth):
    return write_case(tmp_path_factory.mktemp("evaluate"), 8, data, flat, truth)


def arguments(obo, case):
    files = [obo, case / "predictions", case / "truth.tsv"]
    return [*files, "-ia", case / "ia.tsv", "-out_dir", case / "results", "-threads", "2"]


@pytest.mark.parametrize("flag", ["plain", "known", "max_terms"])
@pytest.mark.case("`hierfast evaluate`, {flag}", "cafaeval-protea 0.1.0 `[fast]`", goal=1 / 15)
def test_evaluate_against_protea(versus, report, obo, case, flag):
    if not (protea := os.environ.get("HIERFAST_PROTEA")):
        pytest.skip("Set HIERFAST_PROTEA to the cafaeval command of cafaeval-protea[fast].")
    more = {"known": ["-known", case / "known.tsv"], "max_terms": ["-max_terms", "500"]}
    given = arguments(obo, case) + more.get(flag, [])
    ours, peer = Process(*HIERFAST, "evaluate", *given), Process(protea, *given)
    versus(ours, peer, rounds=2)
    report(f"{ours.peak_mb:.0f} MB against {peer.peak_mb:.0f} MB")


@pytest.mark.case("Step 0.001", "step 0.01", goal=1.3)
def test_fine_step_against_coarse(versus, obo, case):
    command = [*HIERFAST, "evaluate", *arguments(obo, case), "-th_step"]
    versus(Process(*command, "0.001"), Process(*command, "0.01"), rounds=5)


@pytest.mark.case("55 million rows", "5.1 million, for each row", goal=1.3)
def test_ten_times_the_rows_against_ten_runs(
    versus, report, tmp_path, obo, case, data, flat, truth
):
    large = write_case(tmp_path, 86, data, flat, truth)
    ours, small = (Process(*HIERFAST, "evaluate", *arguments(obo, it)) for it in (large, case))
    versus(ours, small, rounds=2, scale=86 / 8)
    report(f"{ours.peak_mb:.0f} MB against {small.peak_mb:.0f} MB")
    (large / "predictions/scores.tsv").unlink()


@pytest.mark.case("Per-term AUROC and average precision, in memory", "scikit-learn", goal=1 / 10)
def test_per_term_against_scikit_learn(versus, go, flat, truth):
    labels = np.tile(hf.propagate(truth, go).align(terms=flat.terms).values.toarray(), (8, 1))
    scores = inputs.noisy(np.tile(flat.values, (8, 1)), 0.1)
    used = np.flatnonzero(labels.any(axis=0) & ~labels.all(axis=0))
    labels, scores = labels[:, used], scores[:, used]

    def peer():
        for metric in roc_auc_score, average_precision_score:
            metric(labels[:, ::10], scores[:, ::10], average=None)

    versus(partial(rank_terms, labels, scores), peer, rounds=3, scale=10)

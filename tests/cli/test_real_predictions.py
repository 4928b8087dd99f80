"""Other predictors' own files go through `reconcile`, `check` and `evaluate` as they are."""

import json

import pytest
from click.testing import CliRunner

from hierfast.cli import main

GO_2016, GO_2022 = "public/cafa3/go-2016-reconstructed.obo.gz", "go/go-2022-07-01.obo.gz"
PRELIMINARY = "public/predictions/preliminary_truth.tsv.gz"

# The number of proteins, and the truth. A sample without a truth is judged by its own terms.
FILES = {
    "deepfri.csv.gz": (4, None),
    "deepfri.json.gz": (4, "public/predictions/deepfri.csv.gz"),
    "deepgo_bp.npz": (580, PRELIMINARY),
    "deepgo_cc.npz": (471, PRELIMINARY),
    "deepgo_mf.npz": (612, PRELIMINARY),
    "eggnog_v2.emapper.annotations.gz": (1, None),
    "eggnog_v3.emapper.annotations.gz": (18, None),
    "gofdr.tab.gz": (1366, PRELIMINARY),
    "gopredsim.tsv.gz": (1176, "public/cafa3/test_terms.tsv.gz"),
    "interproscan.tsv.gz": (1, None),
    "pannzer_GO.out.gz": (10, None),
    "preliminary_truth.tsv.gz": (1367, PRELIMINARY),
}


def found_by(*arguments):
    done = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert done.exit_code < 2, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", FILES)
def test_a_predictors_own_file(name, real_data, tmp_path):
    n_proteins, truth = FILES[name]
    go = real_data / (GO_2016 if truth and "deepfri" not in name else GO_2022)
    scores, fixed = real_data / "public/predictions" / name, tmp_path / "fixed.tsv"

    reconciled, checked = (
        found_by("reconcile", go, scores, "-o", fixed),
        found_by("check", go, scores),
    )
    assert reconciled["n_proteins"] == checked["n_proteins"] == n_proteins
    assert reconciled["violations_before"] == checked["n_violations"]
    assert found_by("check", go, fixed)["passed"]
    report = found_by("evaluate", go, scores, real_data / truth if truth else scores)[name]
    assert report["score"] > (0.1 if truth else 0.999)


def test_no_file_is_left_out(real_data):
    assert {path.name for path in (real_data / "public/predictions").iterdir()} == set(FILES)

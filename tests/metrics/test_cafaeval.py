"""`hierfast evaluate` against stored runs of cafaeval 1.3.0 and cafaeval-protea 0.1.0."""

from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

from hierfast.cli import main

RECORDED = Path(__file__).parents[1] / "data/cafaeval"

FLAGS = {
    "plain": "",
    "ia": "-ia ia.tsv -th_step 0.01",
    "fill": "-ia ia.tsv -prop fill",
    "pred": "-ia ia.tsv -norm pred -threads 0",
    "gt": "-ia ia.tsv -norm gt -log_level error",
    "no_orphans": "-ia ia.tsv -no_orphans",
    "max_terms": "-ia ia.tsv -prop fill -max_terms 5",  # cafaeval's 4 keeps five rows
    "known": "-ia ia.tsv -known known.tsv",
    "toi": "-ia ia.tsv -toi toi.txt",
    "known_toi": "-ia ia.tsv -known known.tsv -toi toi.txt -no_orphans",
}


@pytest.mark.parametrize("case", FLAGS)
def test_every_column_equals_cafaeval(case, tmp_path, monkeypatch):
    monkeypatch.chdir(RECORDED)
    command = f"evaluate ontology.obo predictions truth.tsv -th_step 0.1 {FLAGS[case]} -out_dir"
    result = CliRunner().invoke(main, [*command.split(), str(tmp_path)])
    assert result.exit_code == 0, result.output
    ours = pl.read_csv(tmp_path / "evaluation_all.tsv", separator="\t")
    theirs = pl.read_csv(RECORDED / f"{case}.expected.tsv", separator="\t", schema=ours.schema)
    assert_frame_equal(ours, theirs, rel_tol=0, abs_tol=1e-9)

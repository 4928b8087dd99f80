import re

from click.testing import CliRunner

from hierfast.cli import main
from tests.graphs import DEMO, GO


def test_shows_one_protein_before_and_after_and_the_gain_of_the_stack():
    result = CliRunner().invoke(main, ["demo"])
    assert result.exit_code == 0
    rows = re.findall(r"([\d.]+) ([! ])  ([\d.]+)  (GO:\d+)", result.stdout)
    after = {term: float(score) for _, _, score, term in rows}
    assert "!" in [mark for _, mark, _, _ in rows]
    assert all(after[parent] >= after[term] for term in after for parent in GO.parents(term))
    assert re.search(r"isotonic +0 ", result.stdout)
    assert re.search(r"held-out Fmax.*\n  flat +0\.67", result.stdout)
    assert re.search(r"\n  stack +[\d.]+ +\+[\d.]+ +\+0\.\d*[1-9]", result.stdout)


def test_its_data_is_small_and_credited():
    assert sum(file.stat().st_size for file in DEMO.iterdir()) < 2_000_000
    assert "Gene Ontology Consortium" in (DEMO / "README.md").read_text()

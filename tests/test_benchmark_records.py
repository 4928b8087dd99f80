"""The tools around the benchmarks, on made-up runs."""

import json

import pytest

from benchmarks import regressions, table


@pytest.fixture
def run(tmp_path):
    def write(name, **ratios):
        info = {"section": "Sweeps.\n\nHow.", "against": "a copy", "goal": 1.5, "machine": "M"}
        entries = [
            {
                "fullname": case,
                "stats": {"median": 0.025},
                "extra_info": info | {"case": case, "ratio": ratio},
            }
            for case, ratio in ratios.items()
        ]
        (tmp_path / name).write_text(json.dumps({"benchmarks": entries}))
        return tmp_path / name

    return write


def test_only_a_worse_ratio_fails(run):
    saved = run("saved", a=1.0, b=0.1)
    assert regressions.main(run("noise", a=1.2, b=0.05, c=9), saved) is None
    assert regressions.main(run("worse", a=1.0, b=0.2), saved) == "b: 5.0x faster, was 10.0x faster"
    assert "no ratio in common" in regressions.main(run("other", c=1), saved)


def test_the_table_keeps_other_rows_and_marks_losses(run, tmp_path, monkeypatch):
    (page := tmp_path / "page.md").write_text(f"Introduction\n{table.MARK}old")
    monkeypatch.setattr(table, "PAGE", page)
    monkeypatch.setattr(table, "SAVED", run("saved", a=1.0, b=1.0))
    table.main(run("new", b=2.0))
    assert page.read_text().startswith("Introduction\n")
    assert page.read_text().splitlines()[-2:] == [
        "| a | a copy | 1.00x its time | 1.5x | 25 ms |  |",
        "| b | a copy | **2.00x its time** | 1.5x | 25 ms |  |",
    ]

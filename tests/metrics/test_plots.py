import sys
from importlib import import_module
from io import BytesIO

import pytest

import hierfast as hf
from hierfast.metrics import plots
from tests.graphs import from_text
from tests.metrics.samples import TWO, WIDE, labels, noisy, table

TRUTH = labels(30)
REPORT = hf.evaluate(noisy(TRUTH), TRUTH, WIDE)


@pytest.mark.parametrize(
    ("draw", "metric", "columns"),
    [
        (plots.precision_recall, "f", ["rc", "pr"]),
        (plots.uncertainty_misinformation, "s", ["ru", "mi"]),
    ],
)
def test_curves_mark_the_optimum(draw, metric, columns):
    for axes, best in zip(draw(REPORT).axes, REPORT.best(metric)[columns].rows(), strict=True):
        (line,) = axes.lines
        assert line.get_xydata()[line.get_markevery()].tolist() == [list(best)]
        assert best[1] < axes.get_ylim()[1]


def test_levels_are_drawn_at_the_best_threshold():
    report = hf.evaluate(noisy(TRUTH) / 4, TRUTH, WIDE)
    for axes, best in zip(plots.per_level(report).axes, report.best().to_dicts(), strict=True):
        levels = report.per_level(best["tau"]).filter(aspect=best["ns"])
        assert axes.lines[0].get_ydata().tolist() == levels["f"].to_list()
        assert axes.lines[0].get_label().endswith(str(best["tau"]))


def test_calibration_leaves_out_empty_tenths():
    report = hf.evaluate(table("P b 0.75, P c 0.25"), {"P": ["b"]}, TWO)
    _, line = plots.calibration(report).axes[0].lines
    assert line.get_xydata().tolist() == [[0.25, 0], [0.75, 1]]


@pytest.mark.parametrize(
    "draw", [plots.precision_recall, plots.uncertainty_misinformation, plots.per_level]
)
def test_a_report_keeps_its_colour_where_another_lacks_the_aspect(draw):
    truths = {"one": {"P": ["d"]}, "both": {"P": ["d", "z"]}}
    x, y = draw({name: hf.evaluate(table("P d 0.5"), it, TWO) for name, it in truths.items()}).axes
    assert x.lines[0].get_color() != x.lines[1].get_color() == y.lines[0].get_color()


def test_subgraph_shows_the_worst_violation_and_bends_around_terms():
    graph = from_text("abc ac ad")
    flat = hf.Scores([[0.9, 0.2, 0.6, 0.1]], ["P"], list("abcd"))
    before, after, _ = plots.subgraph(flat, hf.reconcile(flat, graph), graph, "P").axes
    assert {text.get_text() for text in after.texts} == {"", "a\n0.900", "b\n0.400", "c\n0.400"}
    for axes, n_red in [(before, 1), (after, 0)]:
        edges = [text.arrowprops for text in axes.texts if not text.get_text()]
        assert [edge["color"] for edge in edges].count("tab:red") == n_red
        assert sum(not edge["connectionstyle"].endswith("=0.0") for edge in edges) == 1
    with pytest.raises(hf.InputError, match="'Q'"):
        plots.subgraph(flat, flat, graph, "Q")


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "hierfast.metrics.plots")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"\[plot\]"):
        import_module("hierfast.metrics.plots")


def test_names_from_files_are_drawn_as_text():
    """Matplotlib would read what stands between dollar signs as a formula."""
    name = r"$\undefined{$"
    ontology = hf.Ontology(["a", name], [0], [1], names=[name] * 2, aspects=[name] * 2)
    report = hf.evaluate([[0.4, 0.9]], [[1, 1]], ontology)
    for figure in (plots.precision_recall({name: report}), plots.per_level({name: report})):
        figure.savefig(BytesIO())
        assert "undefined" in figure.axes[0].get_title()

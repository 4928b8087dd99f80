"""Pictures of results. Each function returns a Matplotlib figure."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np

from hierfast.core.containers import Scores
from hierfast.core.files import open_output
from hierfast.core.protein_ids import ProteinIndex
from hierfast.errors import InputError, MissingExtraError, counted
from hierfast.metrics.report import TITLES, Report, Threshold
from hierfast.ontology import Ontology

try:
    from matplotlib import rc_context
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
except ImportError:
    raise MissingExtraError("Plots", "plot") from None

__all__ = ["calibration", "per_level", "precision_recall", "subgraph", "uncertainty_misinformation"]

Reports = Report | Mapping[str, Report]

# Names come from users' files, so a dollar sign in one must not start a formula.
_with_defaults = rc_context(
    {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
)

# Methods often differ little, and a dashed line lets the one below it show.
_DASHES = ["-", "--", "-.", ":"]
_MARKERS = "os^Dv"
_COLUMN_INCHES, _ROW_INCHES = 1.9, 0.85
_VIOLATED: dict[str, Any] = {"color": "tab:red", "lw": 2.5}


@_with_defaults
def precision_recall(reports: Reports, *, weighted: bool = False) -> Figure:
    """Plot precision against recall, with a mark at Fmax.

    Parameters
    ----------
    reports : Report or mapping of str to Report
        One evaluation, or several by name.
    weighted : bool
        Whether terms are weighted by information accretion.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each aspect.
    """
    labels = ("Weighted recall", "Weighted precision") if weighted else ("Recall", "Precision")
    figure = _curves(reports, ("rc", "pr"), labels, "f" + "_w" * weighted)
    for axes in figure.axes:
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
    return figure


@_with_defaults
def uncertainty_misinformation(reports: Reports) -> Figure:
    """Plot misinformation against remaining uncertainty, with a mark at Smin.

    Parameters
    ----------
    reports : Report or mapping of str to Report
        One evaluation, or several by name.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each aspect, in bits if all reports had `ia`, and otherwise in terms.
    """
    weighted = all("s_w" in report.metrics for report in _named(reports).values())
    unit = "bits" if weighted else "terms"
    labels = f"Remaining uncertainty ({unit})", f"Misinformation ({unit})"
    figure = _curves(reports, ("ru", "mi"), labels, "s" + "_w" * weighted)
    for axes in figure.axes:
        # At the lowest thresholds misinformation dwarfs the part that matters.
        marks = [
            np.asarray(line.get_ydata())[np.asarray(line.get_markevery())] for line in axes.lines
        ]
        needed = max(2 * axes.get_xlim()[1], 1.1 * np.concatenate(marks).max())
        axes.set(xlim=(0, None), ylim=(0, min(axes.get_ylim()[1], needed)))
    return figure


@_with_defaults
def per_level(reports: Reports, *, threshold: Threshold = "best") -> Figure:
    """Plot the mean F-measure of the terms at each depth.

    Parameters
    ----------
    reports : Report or mapping of str to Report
        One evaluation, or several by name.
    threshold : float or "best"
        The score from which a term counts as predicted. "best" is each aspect's own.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each aspect.
    """
    figure, panels = _panels(reports, "Depth", "Mean F of the terms")
    levels: dict[str, Any] = {}
    for axes, aspect, name, report, style in panels:
        if name not in levels:
            levels[name] = report.per_level(threshold)
        rows = levels[name].filter(aspect=aspect)
        used = report.best().filter(ns=aspect)["tau"][0] if threshold == "best" else threshold
        label = _label(name, f"threshold {used:g}")
        axes.plot(rows["depth"], rows["f"], label=label, clip_on=False, **style)
        axes.set(ylim=(0, 1.02))
        axes.locator_params(axis="x", integer=True)
        _legend_below(axes)
    return figure


@_with_defaults
def calibration(reports: Reports) -> Figure:
    """Plot precision against the mean score, for each tenth of the score range.

    Parameters
    ----------
    reports : Report or mapping of str to Report
        One evaluation, or several by name.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each aspect. Scores that are probabilities lie on its diagonal.
    """
    figure, panels = _panels(reports, "Mean score", "Fraction of the pairs that are true")
    tables = {name: report.calibration() for name, report in _named(reports).items()}
    for axes in figure.axes:
        axes.plot([0, 1], [0, 1], color="0.6", lw=1)
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
    for axes, aspect, name, _, style in panels:
        rows = tables[name].filter(aspect=aspect).drop_nulls()
        label = _label(name, counted(int(rows["pairs"].sum()), "pair"))
        axes.plot(rows["mean_score"], rows["precision"], label=label, clip_on=False, **style)
        _legend_below(axes)
    return figure


@_with_defaults
def subgraph(
    before: Scores, after: Scores, ontology: Ontology, protein: str, term: str | None = None
) -> Figure:
    """Draw one protein's scores for a term and its ancestors, with violated edges in red.

    Parameters
    ----------
    before, after : Scores
        The flat and the reconciled scores.
    ontology : Ontology
        The hierarchy of the terms.
    protein : str
        The protein's id.
    term : str, optional
        By default, the term that outscored a parent by most.

    Returns
    -------
    matplotlib.figure.Figure
        The graph before and after, side by side.
    """
    if protein not in before.proteins or protein not in after.proteins:
        raise InputError(f"There are no scores for the protein {protein!r}.")
    old, new = (_scores_of(scores, protein, ontology) for scores in (before, after))
    if not old and term is None:
        raise InputError(f"The protein {protein!r} has no score for any term of the ontology.")

    def excess(child: str) -> float:
        return old[child] - min((old.get(it, 1) for it in ontology.parents(child)), default=1)

    term = ontology.resolve(term or max(old, key=excess))
    graph = ontology.subset([*ontology.ancestors(term), term])
    positions = _layout(graph)
    width = _COLUMN_INCHES * max(1.4, np.bincount(graph.depths).max())
    inches = {member: (x * width, -y * _ROW_INCHES) for member, (x, y) in positions.items()}
    height = 1.2 + _ROW_INCHES * (graph.depths.max() + 1)
    figure = Figure((2 * width + 1.2, height), layout="constrained")
    figure.suptitle(f"Protein {protein}")
    colours = ScalarMappable(Normalize(0, 1), "Blues")
    left, right = figure.subplots(1, 2)
    for axes, title, scores in (left, "Before", old), (right, "After", new):
        axes.set(title=title, xlim=(0, 1), ylim=(graph.depths.max() + 0.5, -0.5))
        axes.set_axis_off()
        for parent, child in graph.edges:
            broken = scores.get(child, 0) > scores.get(parent, 1)
            line = _VIOLATED if broken else {"color": "0.6", "lw": 1}
            bend = _bend(inches, parent, child)
            arrow = {"arrowstyle": "-", "connectionstyle": f"arc3,rad={bend}", **line}
            axes.annotate("", positions[child], positions[parent], arrowprops=arrow, zorder=1)
        for member, (x, y) in positions.items():
            score = scores.get(member)
            name = fill(graph.name(member) or member, 25, max_lines=3, placeholder="...")
            box = {"boxstyle": "round", "fc": colours.to_rgba(np.array(score or 0.0)), "ec": "0.4"}
            text = f"{name}\n{'no score' if score is None else f'{score:.3f}'}"
            ink = "white" if (score or 0) > 0.55 else "black"
            axes.text(x, y, text, ha="center", va="center", size=8, bbox=box, color=ink)
    figure.colorbar(colours, ax=figure.axes, label="Score", shrink=0.6)
    key = Line2D([], [], label="A child outscores its parent", **_VIOLATED)
    figure.legend(handles=[key], loc="outside lower center", frameon=False)
    return figure


def save_plots(reports: Mapping[str, Report], folder: Path, threshold: Threshold | None) -> None:
    """Write the curves as PNG files, and given a `threshold`, F by level and calibration too."""
    weighted = next(iter(reports.values())).settings.metric.endswith("_w")
    figures = {
        "precision_recall": precision_recall(reports, weighted=weighted),
        "uncertainty_misinformation": uncertainty_misinformation(reports),
    }
    if threshold is not None:
        figures["per_level"] = per_level(reports, threshold=threshold)
        figures["calibration"] = calibration(reports)
    for name, figure in figures.items():
        with open_output(folder / f"evaluation_{name}.png") as stream:
            figure.savefig(stream, format="png", dpi=150)


def _named(reports: Reports) -> Mapping[str, Report]:
    return {"": reports} if isinstance(reports, Report) else reports


def _panels(
    reports: Reports, x: str, y: str
) -> tuple[Figure, Iterator[tuple[Axes, str, str, Report, dict[str, Any]]]]:
    """Make a panel for each aspect. List (axes, aspect, name, report, style) for each line."""
    named = _named(reports)
    if not named:
        raise InputError("There is nothing to draw. Give a report, or a dict of them by name.")
    aspects = list(dict.fromkeys(aspect for report in named.values() for aspect in report.aspects))
    figure = Figure((4.2 * len(aspects), 4.2 + 0.2 * len(named)), layout="constrained")
    panels = dict(zip(aspects, figure.subplots(1, len(aspects), squeeze=False)[0], strict=True))
    for aspect, axes in panels.items():
        axes.set(title=aspect.replace("_", " "), xlabel=x, ylabel=y)
        axes.grid(alpha=0.3)
    return figure, (
        (panels[aspect], aspect, name, report, _line_style(k))
        for k, (name, report) in enumerate(named.items())
        for aspect in report.aspects
    )


def _line_style(k: int) -> dict[str, Any]:
    dashes, marker = _DASHES[k % len(_DASHES)], _MARKERS[k % len(_MARKERS)]
    return {"color": f"C{k}", "ls": dashes, "marker": marker, "fillstyle": "none"}


def _label(name: str, text: str) -> str:
    """The space keeps Matplotlib from hiding a `name` that starts with an underscore."""
    return f" {name}{': ' * bool(name)}{text}"


def _legend_below(axes: Axes) -> None:
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), fontsize="small", frameon=False)


def _curves(
    reports: Reports, columns: tuple[str, str], labels: tuple[str, str], metric: str
) -> Figure:
    figure, panels = _panels(reports, *labels)
    suffix = "_w" * metric.endswith("_w")
    for axes, aspect, name, report, style in panels:
        curve, top = report.curves.filter(ns=aspect), report.best(metric).filter(ns=aspect)
        curve = curve.filter((curve["n" + suffix] > 0) | (curve["tau"] == top["tau"][0]))
        label = _label(name, f"{TITLES[metric]} {top[metric][0]:.3f} at {top['tau'][0]:g}")
        marked = (curve["tau"] == top["tau"][0]).to_list()
        axes.plot(*(curve[key + suffix] for key in columns), label=label, markevery=marked, **style)
        _legend_below(axes)
    return figure


def _scores_of(scores: Scores, protein: str, ontology: Ontology) -> dict[str, float]:
    row = scores.align(ProteinIndex(scores.proteins).rename([protein])).values
    columns, values = (row.indices, row.data) if scores.is_sparse else (range(row.size), row[0])
    pairs = sorted(zip(values.tolist(), (scores.terms[column] for column in columns), strict=True))
    return {ontology.resolve(term): score for score, term in pairs if term in ontology}


def _layout(graph: Ontology) -> dict[str, tuple[float, float]]:
    """Place the terms in a row for each depth, each near its parents."""
    positions: dict[str, tuple[float, float]] = {}
    for depth in range(graph.depths.max() + 1):
        level = [term for term in graph if graph.depth(term) == depth]
        level.sort(key=lambda it: np.mean([positions[up][0] for up in graph.parents(it)] or [0]))
        positions |= {term: ((k + 0.5) / len(level), depth) for k, term in enumerate(level)}
    return positions


def _bend(inches: dict[str, tuple[float, float]], parent: str, child: str) -> float:
    """Curve an edge just enough to avoid other terms' boxes, which it would seem to join."""
    start, end = complex(*inches[parent]), complex(*inches[child])
    others = np.array([complex(*at) for term, at in inches.items() if term not in (parent, child)])
    along = np.linspace(0, 1, 50)[:, np.newaxis]

    def hidden(bend: float) -> int:
        control = (start + end) / 2 - 1j * bend * (end - start)
        curve = (1 - along) ** 2 * start + 2 * along * (1 - along) * control + along**2 * end
        gaps = curve - others
        behind = (abs(gaps.real) < 0.45 * _COLUMN_INCHES) & (abs(gaps.imag) < 0.33 * _ROW_INCHES)
        return int(behind.any(axis=0).sum())

    return min((side * k / 10 for k in range(13) for side in (1, -1)), key=hidden)

"""Adds a pytest-benchmark run to the saved one, and rewrites the table in the docs from that.

Usage: ``python -m benchmarks.table RUN.json``. ``make bench`` does both steps.
"""

import json
import sys
from itertools import groupby
from pathlib import Path

SAVED = Path(__file__).with_name("saved.json")
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
MARK = "<!-- `make bench` writes everything below. -->\n"


def read_run(path):
    """A pytest-benchmark run's entries by name, with only what is kept of them."""
    return {
        entry["fullname"]: {
            "fullname": entry["fullname"],
            "stats": {"median": float(f"{entry['stats']['median']:.4g}")},
            "extra_info": entry["extra_info"],
        }
        for entry in json.loads(Path(path).read_text())["benchmarks"]
    }


def in_words(ratio):
    if ratio > 0.8:
        return f"{ratio:.2f}x its time"
    return f"{1 / ratio:,.{int(ratio > 0.05)}f}x faster"


def duration(seconds):
    unit, scale = next(
        pair for pair in [("s", 1), ("ms", 1e-3), ("us", 1e-6), ("ns", 0)] if seconds >= pair[1]
    )
    return f"{float(f'{seconds / (scale or 1e-9):.2g}'):g} {unit}"


def row(entry):
    info = entry["extra_info"]
    cells = [info["case"], info["against"], "", "", "", "; ".join(info.get("notes", []))]
    if "ratio" in info:
        result, goal = in_words(info["ratio"]), info["goal"]
        is_loss = goal is not None and info["ratio"] > goal
        cells[2:5] = [
            f"**{result}**" if is_loss else result,
            "" if goal is None else f"{goal if goal > 0.8 else 1 / goal:g}x",
            duration(entry["stats"]["median"]),
        ]
    return f"| {' | '.join(cells)} |"


def table(entries):
    machines = sorted({entry["extra_info"]["machine"] for entry in entries})
    lines = [f"Measured on: {'; '.join(machines)}. **Bold** results miss their goal."]
    for section, own in groupby(entries, lambda entry: entry["extra_info"]["section"]):
        title, _, method = section.partition("\n\n")
        lines += ["", f"## {title.rstrip('.')}", "", *([method.strip(), ""] if method else [])]
        lines += ["| Case | Against | Result | Goal | Our time | Notes |", "|---" * 6 + "|"]
        lines += map(row, own)
    return "\n".join(lines) + "\n"


def main(run):
    """A part of the benchmarks replaces only its own rows."""
    merged = (read_run(SAVED) if SAVED.exists() else {}) | read_run(run)
    entries = sorted(merged.values(), key=lambda entry: entry["fullname"].partition("::")[0])
    SAVED.write_text('{"benchmarks": [\n' + ",\n".join(map(json.dumps, entries)) + "\n]}\n")
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + "\n" + table(entries))


if __name__ == "__main__":
    main(*sys.argv[1:])

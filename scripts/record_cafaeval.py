"""Stores what cafaeval and cafaeval-protea give on a small random benchmark.

    python scripts/record_cafaeval.py CAFAEVAL_PYTHON PROTEA_PYTHON

The two install under one name, so each needs its own environment. They are only run.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

TARGET = Path(__file__).parents[1] / "tests/data/cafaeval"
RUN = """
import json, sys
from cafaeval.evaluation import cafa_eval
curves, best = cafa_eval("ontology.obo", "predictions", "truth.tsv", **json.loads(sys.argv[1]))
print(curves.reset_index().to_csv(sep="\\t", index=False, float_format="%.12g"), end="")
"""
IA, KNOWN, TOI = {"ia": "ia.tsv"}, {"exclude": "known.tsv"}, {"toi_file": "toi.txt"}
CASES = {
    "plain": {},
    "ia": IA | {"th_step": 0.01},
    "fill": IA | {"prop": "fill"},
    "pred": IA | {"norm": "pred"},
    "gt": IA | {"norm": "gt"},
    "no_orphans": IA | {"no_orphans": True},
    "max_terms": IA | {"max_terms": 4, "prop": "fill"},
    "known": IA | KNOWN,
    "toi": IA | TOI,
    "known_toi": IA | KNOWN | TOI | {"no_orphans": True},
}


def write(name, lines):
    (TARGET / name).parent.mkdir(parents=True, exist_ok=True)
    (TARGET / name).write_text("".join(f"{line}\n" for line in lines))


def write_inputs(random):
    terms, stanzas = [], ["format-version: 1.2\n"]
    for aspect in "AB":
        for k in range(30):
            terms.append(f"{aspect}:{k:02}")
            stanzas += ["[Term]", f"id: {terms[-1]}", f"name: term {k}", f"namespace: {aspect}"]
            parents = sorted(set(random.integers(k, size=2))) if k else []
            stanzas += [*(f"is_a: {aspect}:{parent:02} ! parent" for parent in parents), ""]
    write("ontology.obo", stanzas)

    def pairs(proteins, most):
        for protein in proteins:
            for term in random.choice(terms, random.integers(1, most), replace=False):
                yield f"P{protein}\t{term}"

    write("truth.tsv", [*pairs(range(40), 5), "P40\tA:00", "P41\tB:00"])
    write("known.tsv", pairs(range(0, 42, 2), 4))
    write("toi.txt", [term for term in terms if random.random() < 0.6])
    write(
        "ia.tsv",
        [f"{term}\t{random.integers(0, 4) * 0.7 * (term[2:] != '00'):.1f}" for term in terms],
    )
    # Scores lie off the thresholds, and each protein's come best first.
    rows = [
        (*pair.split(), random.integers(10_000) / 10_000 + 0.00005)
        for pair in pairs(range(3, 45), 25)
    ]
    rows.sort(key=lambda row: (row[0], -row[2]))
    write(
        "predictions/model.tsv",
        [f"{protein}\t{term}\t{score:.5f}" for protein, term, score in rows],
    )


if __name__ == "__main__":
    write_inputs(np.random.default_rng(0))
    for name, options in CASES.items():
        python = sys.argv[2 if options.keys() & {*KNOWN, *TOI} else 1]
        command = [python, "-c", RUN, json.dumps({"th_step": 0.1} | options)]
        (TARGET / f"{name}.expected.tsv").write_bytes(subprocess.check_output(command, cwd=TARGET))

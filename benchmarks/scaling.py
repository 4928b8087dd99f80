"""Thread scaling, for a machine with many cores: python -m benchmarks.scaling.

It needs only NumPy, and repeats the scores inside the package to 1.2 GB.
"""

import os
from functools import partial
from pathlib import Path
from timeit import repeat

import numpy as np

import hierfast as hf
from hierfast.core.parallel import spread

DATA = Path(hf.__file__).with_name("data")


def copy(scores, out, n_jobs):
    def rows(start, stop):
        np.copyto(out[start:stop], scores[start:stop])

    spread(lambda: rows, len(scores), len(scores) // n_jobs + 1, n_jobs)


def main():
    go, flat = hf.read_ontology(DATA / "go.obo.gz"), hf.read_scores(DATA / "scores.npz")
    scores = np.tile(flat.values, (400, 1))
    out = scores.copy()
    runs = {"copy": partial(copy, scores, out)} | {
        method: partial(hf.reconcile, scores, go, method, terms=flat.terms, out=out)
        for method in ("htd", "tpr-w", "hbayes", "isotonic")
    }
    threads = [n for n in (1, 2, 4, 8, 16, 32, 64) if n <= os.cpu_count()]
    print(f"Thousands of proteins a second ({hf.instruction_set}), by threads:", *threads)
    for name, run in runs.items():
        times = [min(repeat(partial(run, n_jobs=n), number=1, repeat=3)) for n in threads]
        print(f"{name:<9}", *(f"{len(scores) / time / 1000:8,.0f}" for time in times))


if __name__ == "__main__":
    main()

"""Small sets of located proteins."""

import numpy as np
from scipy.sparse import csr_array

import hierfast as hf
from hierfast.io.hits import Hits


def counts(n_proteins=60, seed=0):
    """Term counts, and four locations that follow from them but for some noise."""
    rng = np.random.default_rng(seed)
    Y = np.eye(4, dtype=bool)[np.arange(n_proteins) % 4] | (rng.random((n_proteins, 4)) < 0.08)
    return rng.poisson(0.1 + 1.2 * np.repeat(Y, 4, axis=1)).astype(float), Y


def awkward():
    """With equal vectors whose labels differ, an empty vector, one whose only term is its own,
    and locations that have no protein, one, all but one, and all."""
    X, Y = counts(30)
    X[5:8], X[8], X[9], Y[7] = X[4], 0, 0, Y[4]
    alone = np.arange(30) == 9
    return np.c_[X, alone], np.c_[Y, np.zeros(30, bool), alone, ~alone, np.ones(30, bool)]


OBO = "format-version: 1.2\n" + "".join(
    f"[Term]\nid: GO:{number}\nname: {name}\nnamespace: {aspect}\n"
    + (f"is_a: GO:{parent}\n" if parent else "")
    + ("subset: places\n" if number in (1, 2, 3, 4, 12) else "")
    for aspect, terms in {
        "cellular_component": [
            (1, "cell", 0),
            (2, "nucleus", 1),
            (3, "cytoplasm", 1),
            (4, "mitochondrion", 3),
            (5, "matrix", 4),
        ],
        "biological_process": [
            (10, "process", 0),
            (11, "metabolism", 10),
            (12, "transcription", 11),
            (13, "glycolysis", 11),
            (14, "respiration", 11),
            (15, "ageing", 10),
        ],
    }.items()
    for number, name, parent in terms
)


def term_counts(go, **proteins):
    """``P1=[2, 2, 12]`` annotates P1 twice to GO:2 and once to GO:12."""
    columns = [go.locate([f"GO:{it}" for it in terms]) for terms in proteins.values()]
    values = csr_array(np.array([np.bincount(it, minlength=len(go)) for it in columns], float))
    return hf.Scores(values, list(proteins), go.terms)


def ranked_hits(lists, identical=()):
    """Each query's subjects, best first."""
    subjects = sorted({subject for found in lists.values() for subject in found})
    bits, identity = np.zeros((2, len(lists), len(subjects)))
    for row, (query, found) in enumerate(lists.items()):
        for rank, subject in enumerate(found):
            at = row, subjects.index(subject)
            bits[at], identity[at] = 100 - rank, 1 if (query, subject) in identical else 0.5
    return Hits(csr_array(bits), list(lists), subjects, csr_array(identity))

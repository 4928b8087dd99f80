"""A made-up proteome of sequence families, in which a family's function follows its group."""

from dataclasses import dataclass

import numpy as np

import hierfast as hf
from hierfast.learn.sequences import AMINO_ACIDS

TERMS = {
    "T:1": ("function", "mf", []),
    "T:2": ("enzyme", "mf", ["T:1"]),
    "T:3": ("kinase", "mf", ["T:2"]),
    "T:4": ("=protease", "mf", ["T:2"]),
    "T:5": ("transporter", "mf", ["T:1"]),
    "T:6": ("place", "cc", []),
    "T:7": ("nucleus", "cc", ["T:6"]),
    "T:8": ("membrane", "cc", ["T:6"]),
}
OBO = "".join(
    f"[Term]\nid: {term}\nname: {name}\nnamespace: {aspect}\n"
    + "".join(f"is_a: {parent}\n" for parent in parents)
    for term, (name, aspect, parents) in TERMS.items()
)
FUNCTIONS = [("T:3", "T:7"), ("T:4", "T:7"), ("T:5", "T:8")]
N_FAMILIES, FAMILY_SIZE = 30, 4


def family_of(protein):
    return int(protein[1:3])


def terms_of(protein):
    return FUNCTIONS[family_of(protein) % 3]


@dataclass
class Proteome:
    """Member 0 of each family is new. Families `k` and `k + 15` are distant relatives."""

    sequences: dict

    @classmethod
    def made(cls):
        random = np.random.default_rng(0)

        def mutated(residues, fraction):
            fresh = random.choice(list(AMINO_ACIDS), len(residues))
            return np.where(random.random(len(residues)) < fraction, fresh, residues)

        ancestors = random.choice(list(AMINO_ACIDS), (N_FAMILIES // 2, 150))
        founders = [mutated(residues, 0.33) for residues in [*ancestors, *ancestors]]
        return cls(
            {
                f"F{family:02}_{member}": "".join(mutated(founder, 0.1))
                for family, founder in enumerate(founders)
                for member in range(FAMILY_SIZE)
            }
        )

    @property
    def known(self):
        return [protein for protein in self.sequences if not protein.endswith("_0")]

    @property
    def new(self):
        return [protein for protein in self.sequences if protein.endswith("_0")]

    @property
    def annotations(self):
        return {protein: list(terms_of(protein)) for protein in self.known}

    def fasta(self, proteins):
        return "".join(f">sp|{protein}|NAME\n{self.sequences[protein]}\n" for protein in proteins)

    def hits(self, queries):
        """What a search against the known proteins would write, self hits included."""
        lines = []
        for query in queries:
            for subject in self.known:
                same = np.mean(np.equal(*(list(self.sequences[p]) for p in (query, subject))))
                if same > 0.2:
                    lines.append(f"{query}\t{subject}\t{100 * same:.1f}" + "\t0" * 8)
                    lines[-1] += f"\t{300 * same:.0f}\n"
        return "".join(lines)

    def embeddings(self, proteins):
        noise = np.random.default_rng(len(proteins)).normal(0, 0.2, (len(proteins), 3))
        return hf.Features(np.eye(3)[[family_of(p) % 3 for p in proteins]] + noise, proteins)

    def domains(self, proteins):
        return "".join(f"{protein}\tPF{family_of(protein) % 6:05}\n" for protein in proteins)

    def network(self):
        proteins = list(self.sequences)
        steps = [1 * FAMILY_SIZE * 3 + 1, 2 * FAMILY_SIZE * 3]
        pairs = [
            (p, proteins[(k + s) % len(proteins)]) for k, p in enumerate(proteins) for s in steps
        ]
        return "".join(f"{a}\t{b}\n" for a, b in pairs if terms_of(a) == terms_of(b))

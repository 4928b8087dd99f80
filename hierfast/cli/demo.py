from pathlib import Path
from textwrap import indent
from time import perf_counter

import click
import numpy as np

import hierfast as hf
from hierfast.api.violations import Violations

DATA = Path(hf.__file__).with_name("data")
_SHOWN = 14


@click.command("demo")
def command() -> None:
    """Reconcile real predictions for human proteins, and show what changes."""
    go = hf.read_ontology(DATA / "go.obo.gz")
    flat = hf.read_scores(DATA / "scores.npz")
    before = hf.violations(flat, go)
    click.echo(
        f"Real flat predictions: {len(flat.proteins)} human proteins x {len(flat.terms):,} GO "
        f"terms.\nA child outscores its parent {len(before):,} times.\n"
    )
    _show_protein(go, flat, hf.reconcile(flat, go), before)
    _show_speed(go, flat)
    click.echo("\nWhat reconciling gains on these proteins, tuned and judged by cross-validation:")
    methods = ["htd", "max", "blend", "tpr", "tpr-w", "hbayes", "isotonic", "kl"]
    click.echo(indent(str(hf.compare(flat, DATA / "truth.tsv.gz", go, methods, roots=False)), "  "))
    click.echo(f"\nData: see {DATA / 'README.md'}")


def _show_protein(go: hf.Ontology, flat: hf.Scores, fixed: hf.Scores, found: Violations) -> None:
    """The terms above the worst violation that has few enough of them to print."""
    worst = max(
        (v for v in found if v.child_score > 0.5 and 4 < len(go.ancestors(v.child)) < _SHOWN),
        key=lambda v: v.child_score - v.parent_score,
    )
    terms = [*go.ancestors(worst.child), worst.child]
    old, new = (
        dict(zip(terms, scores.align([worst.protein], terms).values[0], strict=True))
        for scores in (flat, fixed)
    )
    click.echo(f"Protein {worst.protein} (! marks a term above one of its parents)")
    click.echo("  before    after")
    for term in terms:
        mark = "!" if any(old[term] > old[parent] for parent in go.parents(term)) else " "
        indented = f"{'  ' * go.depth(term)}{go.name(term)}"
        click.echo(f"   {old[term]:.3f} {mark}  {new[term]:.3f}  {term}  {indented}")


def _show_speed(go: hf.Ontology, flat: hf.Scores) -> None:
    scores = np.tile(flat.values, (16, 1))
    out = scores.copy()
    click.echo(f"\nOn {len(scores):,} rows, with {hf.instruction_set} kernels:")
    click.echo("  method    violations left  proteins a second")
    for method in ("htd", "tpr-w", "hbayes", "isotonic"):
        start = perf_counter()
        hf.reconcile(scores, go, method, terms=flat.terms, out=out)
        rate = len(scores) / (perf_counter() - start)
        left = len(hf.violations(out, go, terms=flat.terms))
        click.echo(f"  {method:<9} {left:>15,} {rate:>18,.0f}")

"""Fails if a run's ratios to the peers are worse than a saved run's.

Usage: ``python -m benchmarks.regressions RUN.json [SAVED.json]``, or ``make bench-check``.
"""

import sys

from benchmarks.table import SAVED, in_words, read_run

TOLERANCE = 1.3  # ratios vary by up to a fifth between runs on a quiet virtual machine


def ratios(path):
    entries = read_run(path).items()
    return {name: it["extra_info"]["ratio"] for name, it in entries if "ratio" in it["extra_info"]}


def main(run, saved=SAVED):
    """The message to fail with, if any."""
    now, before = ratios(run), ratios(saved)
    if not (shared := [name for name in now if name in before]):
        return f"{run} and {saved} have no ratio in common."
    worse = [name for name in shared if now[name] > TOLERANCE * before[name]]
    print(
        f"{len(shared) - len(worse)} of {len(shared)} ratios are within {TOLERANCE}x of the saved."
    )
    return (
        "\n".join(f"{it}: {in_words(now[it])}, was {in_words(before[it])}" for it in worse) or None
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""Runs a whole process and measures it."""

import subprocess
import sys
from time import perf_counter

HIERFAST = [sys.executable, "-m", "hierfast"]

# A child's peak starts at its parent's size, so a small parent has to stand in between.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Process:
    """Call it to run `command`; `peak_mb` is then its largest resident memory."""

    def __init__(self, *command):
        self.command, self.peak_mb = command, 0

    def timed(self):
        """Run it, and give the seconds that took."""
        start = perf_counter()
        self()
        return perf_counter() - start

    def __call__(self):
        measured = [sys.executable, "-S", "-c", _MEASURE, *self.command]
        done = subprocess.run(measured, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        self.peak_mb = int(done.stdout) / (1e6 if sys.platform == "darwin" else 1e6 / 1024)

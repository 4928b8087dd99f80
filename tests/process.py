"""For what can only be seen in a fresh interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def python(*arguments, stdin=None, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=Path(__file__).parents[1],
        env=os.environ | environment,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=120,
    )


_UNDER_A_CAP = """
import resource, sys, numpy as np, hierfast as hf
from pathlib import Path
exec(sys.argv[1])
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (900 << 20),) * 2)
exec(sys.argv[2])
for case in sys.argv[3:]:
    try:
        print("accepted", type(eval(case)))
    except hf.InputError as error:
        print(error)
"""


def assert_refused_under_a_cap(setup, refusals, *, works="", **environment):
    """With 900 MiB to spare after `setup`, `works` runs and each call gives its message."""
    if sys.platform != "linux":
        pytest.skip("Only Linux enforces the cap")
    if "ASAN_OPTIONS" in os.environ:
        pytest.skip("The sanitizer holds freed memory back")
    done = python("-c", _UNDER_A_CAP, setup, works, *refusals, MALLOC_ARENA_MAX="1", **environment)
    assert done.returncode == 0, done.stderr
    for message, expected in zip(done.stdout.splitlines(), refusals.values(), strict=True):
        assert expected in message, message

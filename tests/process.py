"""For what can only be seen in a fresh interpreter."""

import os
import subprocess
import sys
from pathlib import Path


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

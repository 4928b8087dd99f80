import os
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from hierfast import _kernels

# A shell has its background jobs ignore Ctrl-C, and the tests that send one would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest.register_assert_rewrite("tests.graphs", "tests.variants")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def write(tmp_path):
    """Put text or bytes in a file."""

    def write(content, name="input"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def ctrl_c():
    """Press it, even where the tests were started with the signal ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data that is too large for the repository."""
    folder = Path(os.environ.get("HIERFAST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip(f"No real data in {folder}: set HIERFAST_DATA to its folder")
    return folder


@pytest.fixture(params=_kernels.available())
def instruction_set(request, monkeypatch):
    """Run the test once on each build of the kernels that this machine can run."""
    monkeypatch.setattr(_kernels, "instruction_set", request.param)
    return request.param

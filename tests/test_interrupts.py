"""Ctrl-C or SIGTERM ends a command, and leaves no process, temporary folder or partial file."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from select import select

import pytest

from hierfast.core.files import Workspace
from tests.families import OBO, Proteome

# A shell that runs the tests in the background makes them ignore the signal.
HIERFAST = """
import signal, hierfast.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
hierfast.cli.main()
"""


def start(folder, command, **options):
    (folder / "obo").write_text(OBO)
    (folder / "temporary").mkdir()
    environment = {
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        "TMPDIR": str(folder / "temporary"),
    }
    arguments = [sys.executable, "-c", HIERFAST, *command.split()]
    return subprocess.Popen(
        arguments, cwd=folder, env=os.environ | environment, stderr=subprocess.PIPE, **options
    )


def assert_aborted(process, folder, status=1):
    with process:
        assert process.wait(120) == status
        assert process.stderr.read().split()[-1] == b"Aborted!"
    assert not list((folder / "temporary").iterdir())
    assert not list(folder.glob("*out*"))


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 1), (signal.SIGTERM, 143)])
def test_while_diamond_runs(tmp_path, number, status):
    """Only hierfast gets the signal, as from ``kill``, so it must end the search itself."""
    proteome = Proteome.made()
    (tmp_path / "fasta").write_text(proteome.fasta(proteome.known))
    rows = (f"{protein}\t{';'.join(terms)}\n" for protein, terms in proteome.annotations.items())
    (tmp_path / "terms").write_text("".join(rows))
    os.mkfifo(tmp_path / "started")
    (tmp_path / "diamond").write_text(
        f"#!/bin/sh\nexec > '{tmp_path}/started'\necho running\nexec sleep 300"
    )
    (tmp_path / "diamond").chmod(0o755)
    process = start(tmp_path, "train obo terms --sequences fasta -o out")
    # A blocking open would wait for ever if the command failed before its search.
    with os.fdopen(os.open(tmp_path / "started", os.O_RDONLY | os.O_NONBLOCK)) as search:
        while not select([search], [], [], 0.1)[0]:
            assert process.poll() is None, process.stderr.read().decode()
        assert search.readline() == "running\n"
        process.send_signal(number)
        assert_aborted(process, tmp_path, status)
        assert select([search], [], [], 60)[0], "The search still holds its end of the pipe"


def interrupted_while_reading(folder, header, row, number=signal.SIGINT):
    process = start(folder, "reconcile obo - -o out.tsv", stdin=subprocess.PIPE, bufsize=0)
    process.stdin.write(header + row * 100_000)  # more than a pipe holds, so it is being read
    process.send_signal(number)
    return process


@pytest.mark.parametrize(
    ("header", "row"), [(b"", b"P1\tT:3\t0.5\n"), (b"protein\tT:3\n", b"P1\t0.5\n")]
)
def test_while_a_pipe_is_stalled(tmp_path, header, row):
    process = interrupted_while_reading(tmp_path, header, row)
    assert_aborted(process, tmp_path)  # with the pipe still open


@pytest.mark.parametrize(
    ("header", "row"), [(b"", b"P1\tT:3\t0.5\n"), (b"protein\tT:2\tT:3\n", b"P1\t0.1\t0.5\n")]
)
def test_while_a_table_without_end_is_read(tmp_path, header, row):
    process = interrupted_while_reading(tmp_path, header, row)
    with pytest.raises(BrokenPipeError):  # noqa: PT012
        for _ in range(1000):
            process.stdin.write(row * 100_000)
    assert_aborted(process, tmp_path)


def test_sigterm_while_a_pipe_is_stalled(tmp_path):
    process = interrupted_while_reading(tmp_path, b"", b"P1\tT:3\t0.5\n", signal.SIGTERM)
    assert_aborted(process, tmp_path, 143)


def test_a_second_interrupt_that_skips_the_clean_up(tmp_path):
    workspace = Workspace(tmp_path / "out").__enter__()
    assert list(tmp_path.iterdir())
    del workspace
    assert not list(tmp_path.iterdir())

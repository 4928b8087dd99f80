"""Starting up."""

import subprocess
import sys
from functools import partial

import pytest
from goatools.obo_parser import GODag

import hierfast as hf


@pytest.mark.case("Reading GO", "goatools, with `part_of`", goal=1 / 3)
def test_read_go_against_goatools(versus, obo):
    versus(
        partial(hf.read_ontology, obo),
        partial(GODag, str(obo), {"relationship"}, prt=None),
        rounds=5,
    )


@pytest.mark.case("`import hierfast`", "`import numpy`", goal=1.5)
def test_import_against_numpy(versus):
    ours, peer = ([sys.executable, "-c", f"import {name}"] for name in ("hierfast", "numpy"))
    versus(partial(subprocess.check_call, ours), partial(subprocess.check_call, peer), rounds=21)

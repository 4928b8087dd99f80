import sys

import pytest

import hierfast as hf
from tests.process import python

NEW_MODULES = """
import sys, numpy
before = set(sys.modules)
import hierfast as hf
hf.reconcile([0.1, 0.2], hf.Ontology.from_edges([("a", "b")]))
print(*{name.partition(".")[0] for name in sys.modules.keys() - before})
"""


def test_importing_and_reconciling_an_array_need_only_numpy():
    loaded = set(python("-c", NEW_MODULES).stdout.split()) - sys.stdlib_module_names
    assert {name for name in loaded if "cython" not in name} <= {"hierfast", "lazy_loader", "numpy"}


@pytest.mark.parametrize("name", hf.__all__)
def test_every_public_name_exists(name):
    assert hasattr(hf, name)


def test_other_names_do_not():
    assert not hasattr(hf, "reconciled")

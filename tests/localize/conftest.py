import pytest

import hierfast as hf
from tests.localize.samples import OBO


@pytest.fixture(scope="session")
def go(tmp_path_factory):
    path = tmp_path_factory.mktemp("go") / "go.obo"
    path.write_text(OBO)
    return hf.read_ontology(path)

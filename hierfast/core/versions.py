"""The versions of the programs and the ontology that a report or a model came from."""

import shutil

from hierfast._version import __version__
from hierfast.ontology import Ontology

Versions = dict[str, str | None]


def current_versions(ontology: Ontology | None = None, used_diamond: bool = False) -> Versions:
    """A key for each thing that was used. Its value is None if the thing states no version."""
    versions: Versions = {"hierfast": __version__}
    if ontology is not None:
        versions["ontology"] = ontology.version or None
    if used_diamond:
        import subprocess  # which a plain `reconcile` need not wait for

        command = [shutil.which("diamond") or "diamond", "version"]
        reply = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        versions["diamond"] = reply.partition("version")[2].strip() or None
    return versions

"""Lists of files, one for each species, and the terms that each taxon cannot have."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from hierfast.core.files import SUFFIX, FilePath, is_zarr, label, open_input
from hierfast.errors import InputError
from hierfast.io.ids import taxon_number
from hierfast.io.text import Table, column_key

_HEADINGS = {"file", "path", "scores", "taxon", "taxonid", "species", "term"}


@dataclass(frozen=True)
class Species:
    path: Path
    taxon: str | None = None
    """As a manifest gives it."""

    @property
    def name(self) -> str:
        return Path(self.path.name.removesuffix(".gz")).stem

    def taxon_among(self, taxa: Collection[str]) -> str | None:
        """The manifest's taxon, or else the one of `taxa` that the file's name holds."""
        if self.taxon is not None:
            return self.taxon
        found = [
            it for it in taxa if re.search(rf"(?<![^\W_]){re.escape(it)}(?![^\W_])", self.name)
        ]
        if len(found) > 1:
            raise InputError(f"{self.path} could be of taxon {' or '.join(found)}. Use a manifest.")
        return found[0] if found else None


def files_in(folder: Path) -> list[Path]:
    """The files and Zarr stores below `folder`, without hidden, unfinished and id files."""
    found = []
    for path in sorted(folder.iterdir()):
        if not (
            path.name.startswith(".") or path.name.endswith((SUFFIX, ".terms.txt", ".proteins.txt"))
        ):
            found += files_in(path) if path.is_dir() and not is_zarr(path) else [path]
    return found


def read_species(path: FilePath) -> list[Species]:
    """The files of a folder, or of a manifest with rows of ``file taxon``."""
    if Path(path).is_dir():
        found = list(map(Species, files_in(Path(path))))
    else:
        found = [
            Species(Path(path).parent / file, taxon_number(taxon, path))
            for file, taxon in _pairs(path, "a file and a taxon", first={"file", "path", "scores"})
        ]
    if not found:
        raise InputError(f"{path} lists no files of scores.")
    names: dict[str, Species] = {}
    for species in found:
        if not species.path.exists():
            raise InputError(f"{path} lists {species.path}, which does not exist.")
        if (other := names.setdefault(species.name, species)) is not species:
            raise InputError(f"{other.path} and {species.path} have one name. Rename one.")
    return found


def read_constraints(path: FilePath) -> dict[str, list[str]]:
    """The forbidden terms of each taxon, from rows of ``taxon term``."""
    forbidden: dict[str, list[str]] = {}
    for taxon, term in _pairs(path, "a taxon and a term", first={"taxon", "taxonid", "species"}):
        forbidden.setdefault(taxon_number(taxon, path), []).append(term)
    if not forbidden:
        raise InputError(f"{path} holds no constraints. Give rows of a taxon and a term.")
    return forbidden


def _pairs(path: FilePath, expected: str, first: set[str]) -> list[tuple[str, str]]:
    """Rows of two fields. A header may swap them, by putting one of `first` second."""
    with open_input(path) as stream:
        table = Table(stream, label(path), least=2)
        keys = list(map(column_key, table.head[0])) if table.head else []
        if _HEADINGS.intersection(keys):
            table.skip_header()
        rows = [row for block in table.blocks() for row in table.rows(block)]
    for line, fields in rows:
        if len(fields) != 2 or not all(fields):
            raise table.error(line, f"expected just {expected}, found {fields!r:.80}.")
    order = -1 if first.intersection(keys[1:]) else 1
    return [(fields[::order][0], fields[::order][1]) for _, fields in rows]

"""The inputs of a run over many species: their files, their truths and their constraints."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from hierfast.core.containers import Annotations, get_indexer, take
from hierfast.core.files import SUFFIX, FilePath, is_pipe, is_zarr, label, open_input
from hierfast.errors import InputError, examples
from hierfast.io.annotations import read_annotations
from hierfast.io.formats import open_file
from hierfast.io.ids import taxon_number
from hierfast.io.records import Filter, Records
from hierfast.io.table import read_fields
from hierfast.io.text import Table, unguard
from hierfast.ontology import Ontology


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
            for file, taxon in _pairs(path, "file", "taxon")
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
    for taxon, term in _pairs(path, "taxon", "term"):
        forbidden.setdefault(taxon_number(taxon, path), []).append(term)
    if not forbidden:
        raise InputError(f"{path} holds no constraints. Give rows of a taxon and a term.")
    return forbidden


def _pairs(path: FilePath, *roles: str) -> Iterator[tuple[str, str]]:
    """Yield the fields of two `roles` in each row. A header may put them in any columns."""
    with open_input(path) as stream:
        table = Table(stream, label(path), roles)
        one, other = (table.find(role) for role in roles)
        first, second = (one or [int(other == [0])])[0], (other or [int(one != [1])])[0]
        for line, fields in read_fields(table):
            is_whole = max(first, second) < len(fields) <= max(len(table.names), 2)
            if not (is_whole and fields[first] and fields[second]):
                expected = " and a ".join(roles)
                raise table.error(line, f"expected just a {expected}, found {fields!r:.80}.")
            yield fields[first], fields[second]


def read_species_truths(
    listing: list[Species], path: FilePath, ontology: Ontology, filters: Filter
) -> Iterator[Annotations]:
    """Read each species' truth: its file in the folder `path`, or its taxon's part of a GAF."""
    if Path(path).is_dir() and not is_zarr(path):
        files = [_file_of(species, Path(path)) for species in listing]
        return (read_annotations(file, ontology, **vars(filters)) for file in files)
    taxa = [species.taxon for species in listing if species.taxon]
    if len(taxa) < len(listing) or is_pipe(path):
        raise InputError(
            f"Which annotations are those of {listing[0].name}? Make TRUTH a folder with a file "
            "of each species' name, or give a manifest of taxa and a GAF file."
        )
    truth = read_annotations(path, ontology, **vars(replace(filters, taxa=taxa)))
    members = _proteins_and_taxa(path, taxa)
    members = members.with_columns(
        row=get_indexer(truth.proteins, map(unguard, members["protein"]))
    )
    members = members.filter(pl.col("row") >= 0)
    if lacking := sorted(set(taxa) - set(members["taxon"])):
        raise InputError(f"{path} has no annotations for taxon {examples(lacking)}. Leave it out.")
    parts = (members.filter(taxon=taxon)["row"].sort().to_numpy() for taxon in taxa)
    return (
        Annotations(take(truth.values, rows), [truth.proteins[row] for row in rows], truth.terms)
        for rows in parts
    )


def _file_of(species: Species, folder: Path) -> Path:
    files = [file for file in files_in(folder) if Species(file).name == species.name]
    if len(files) != 1:
        raise InputError(f"{folder} needs one file called {species.name}, not {len(files)}.")
    return files[0]


def _proteins_and_taxa(gaf: FilePath, taxa: list[str]) -> pl.DataFrame:
    protein, taxon = (pl.col(it).cast(pl.String).str.strip_chars() for it in ("protein", "taxon"))
    with open_file(gaf, None, scored=False) as records:
        assert isinstance(records, Records)  # or the filter by taxon would have been refused
        pairs = (it.select(protein, taxon.str.extract(r"(\d+)")).unique() for it in records.frames)
        parts = [frame.filter(pl.col("taxon").is_in(taxa)) for frame in pairs]
    members = pl.concat(parts).unique()
    if shared := members.filter(pl.col("protein").is_duplicated())["protein"].unique().to_list():
        raise InputError(
            f"{gaf} has proteins of more than one taxon ({examples(sorted(shared))}). "
            "Make TRUTH a folder with a file for each species."
        )
    return members

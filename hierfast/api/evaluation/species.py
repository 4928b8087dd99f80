"""Each species' own truth, from a folder of files or from one GAF."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from hierfast.errors import InputError, examples
from hierfast.io.annotations import read_annotations
from hierfast.io.annotations.gaf import Filter, columns_of
from hierfast.io.files import FilePath, is_pipe, is_zarr, label, open_input
from hierfast.io.species import Species, files_in
from hierfast.io.text.dialect import unguard
from hierfast.io.text.rows import read_rows
from hierfast.io.text.table import Table
from hierfast.labelled import Annotations, places_of, take
from hierfast.ontology import Ontology


def truths_of(
    everyone: list[Species], path: FilePath, ontology: Ontology, wanted: Filter
) -> Iterator[Annotations]:
    """For each species in turn, its file in the folder `path`, or its taxon's part of a GAF."""
    if Path(path).is_dir() and not is_zarr(path):
        files = [_file_of(species, Path(path)) for species in everyone]
        return (read_annotations(file, ontology, **vars(wanted)) for file in files)
    taxa = [species.taxon for species in everyone if species.taxon]
    if len(taxa) < len(everyone) or is_pipe(path):
        raise InputError(
            f"Which annotations are those of {everyone[0].name}? Make TRUTH a folder with a file "
            "of each species' name, or give a manifest of taxa and a GAF file."
        )
    truth = read_annotations(path, ontology, **vars(replace(wanted, taxa=taxa)))
    members = _proteins_and_taxa(path, taxa)
    members = members.with_columns(row=places_of(map(unguard, members["protein"]), truth.proteins))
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
    texts = pl.col("protein", "taxon").cast(pl.String).str.strip_chars()
    number = pl.col("taxon").str.extract(r"(\d+)")
    with open_input(gaf) as stream:
        table = Table(stream, label(gaf), least=2)
        columns = {name: (columns_of(table) or {})[name] for name in ("protein", "taxon")}
        parts = [
            rows.select(texts).unique().with_columns(number).filter(pl.col("taxon").is_in(taxa))
            for rows in read_rows(table, columns)
        ]
    members = pl.concat(parts).unique()
    if shared := members.filter(pl.col("protein").is_duplicated())["protein"].unique().to_list():
        raise InputError(
            f"{gaf} has proteins of more than one taxon ({examples(sorted(shared))}). "
            "Make TRUTH a folder with a file for each species."
        )
    return members

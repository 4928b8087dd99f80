"""Decides whether a result may take the place of the scores that it is made of."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hierfast.core.files import FilePath, is_pipe, open_input, read_whole, readable
from hierfast.errors import InputError
from hierfast.io.formats import InputFile, Source, recognise, writer_for
from hierfast.io.ids import id_file, read_ids
from hierfast.io.text import Columns, is_index
from hierfast.ontology import Ontology


def replaceable(
    output: FilePath,
    scores: Sequence[FilePath],
    ontology: Ontology,
    columns: Columns | None,
) -> list[FilePath]:
    """The files that a run in place may write over; none if `output` is not among `scores`."""
    if is_pipe(output) or Path(output).resolve() not in [Path(it).resolve() for it in scores]:
        return []
    if not _holds_only_scores(output, ontology, columns):
        raise InputError(
            f"{output} has columns, arrays or a format that the result would not keep. "
            "Name another output."
        )
    beside = (id_file(output, axis) for axis in ("terms", "proteins"))
    return [output, *filter(_holds_only_ids, beside)]


def _holds_only_ids(path: Path) -> bool:
    """Whether there are no descriptions or further columns. A heading does not count."""
    if not path.is_file():
        return False
    lines = read_whole(path).decode("utf-8-sig", "replace").splitlines()
    ids = read_ids(path)
    return tuple(line.strip(' "') for line in lines if line.strip())[-len(ids) :] == ids


def _holds_only_scores(path: FilePath, ontology: Ontology, columns: Columns | None) -> bool:
    written = writer_for(path).name
    if Path(path).is_dir():
        return written == "zarr"  # whose writer looks at the members
    with open_input(path) as stream:
        file = InputFile(path, stream, ontology, True, columns or (), None, None, stream.peek(8))
        found = recognise(file)
        if written != {"wide": "long"}.get(found.name, found.name):
            return False
        if written == "npz":
            with readable(path), np.load(path) as arrays:
                return set(arrays) <= {"scores", "terms", "proteins"}
        if written not in ("long", "parquet"):
            return written == "npy"
        assert found.read
        content = found.read(file)
        if isinstance(content, Source):
            n_kept = 1 + len(next(iter(content.batches)).terms)
        else:
            n_kept = len({"protein", "term", "score"} & {*content.roles})
        if written == "long":
            return len(file.table.data_columns()) <= n_kept
    from hierfast.io.formats.tables import ParquetFile

    names = ParquetFile(Path(path), file.name).schema.names()
    return sum(not is_index(name) for name in names) <= n_kept

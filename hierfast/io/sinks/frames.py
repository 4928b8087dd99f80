"""Lays batches of scores out as the rows of a long or a wide table."""

from collections import Counter
from collections.abc import Mapping, Sequence

import polars as pl

from hierfast.errors import InputError
from hierfast.io.text.dialect import MISLEADING_START, guard
from hierfast.labelled import Scores, as_floats
from hierfast.ontology import Ontology


def wide_frame(batch: Scores, for_text: bool) -> pl.DataFrame:
    """A column of proteins, and one for each term."""
    repeated = [name for name, times in Counter(["protein", *batch.terms]).items() if times > 1]
    if repeated:
        raise InputError(f"Two columns would be called {repeated[0]!r}. Rename or remove one.")
    values, terms = batch.values, list(batch.terms)
    if for_text:
        values = as_floats(values)
        terms = list(map(guard, terms))
    proteins = _texts({"protein": batch.proteins}, for_text).to_series()
    return pl.from_numpy(values, terms, orient="row").insert_column(0, proteins)


class LongFrames:
    """Turns sparse batches into rows, in the order in which they are stored."""

    def __init__(self, ontology: Ontology | None, names: bool, for_text: bool) -> None:
        self._names_from, self._for_text = ontology if names else None, for_text
        self._terms: Sequence[str] | None = None

    def of(self, batch: Scores) -> pl.DataFrame:
        if batch.terms != self._terms:
            self._terms, self._labels = batch.terms, self._label(batch.terms)
        pairs = batch.values.tocoo(copy=False)
        frame: pl.DataFrame = self._labels[pairs.col].insert_column(
            1, pl.Series("score", pairs.data)
        )
        proteins = _texts({"protein": batch.proteins}, self._for_text).to_series()
        return frame.insert_column(0, proteins.gather(pairs.row))

    def _label(self, terms: Sequence[str]) -> pl.DataFrame:
        texts, ontology = {"term": terms}, self._names_from
        if ontology is not None:
            places = ontology.locate(terms).tolist()
            for title, column in [("name", ontology.names), ("aspect", ontology.aspects)]:
                texts[title] = [column[place] if place >= 0 else "" for place in places]
        return _texts(texts, self._for_text)


def _texts(columns: Mapping[str, Sequence[str]], guarded: bool) -> pl.DataFrame:
    frame = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
    for column in frame if guarded else ():
        if column.str.contains(f"^{MISLEADING_START}").any():
            frame = frame.with_columns(pl.Series(column.name, list(map(guard, column))))
    return frame

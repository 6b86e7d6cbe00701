"""Parquet, with spans as a list of structs. It is written at the end, from memory."""

from contextlib import suppress
from typing import Any

import polars as pl

from ..frames import result_columns
from ..result import Extraction
from .writer import Writer, as_text


class Output(Writer):
    binary = True

    def start(self) -> None:
        self._found: list[Extraction] = []

    def add(self, found: Extraction) -> None:
        self._found.append(found)

    def finish(self) -> None:
        records = [each.own_fields() for each in self._found]
        names = dict.fromkeys(name for record in records for name in record)
        own = [_column(name, [record.get(name) for record in records]) for name in names]
        pl.DataFrame([*own, *result_columns(self._found)]).write_parquet(self.sink)


def _column(name: str, values: list[Any]) -> pl.Series:
    """JSON's values need not share a type. Those that no one type would hold whole become text."""
    with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        column = pl.Series(name, values)
        if column.dtype not in (pl.Object, pl.Int128, pl.Struct([])) and column.to_list() == values:
            return column
    texts = (None if each is None else as_text(each).encode(errors="backslashreplace") for each in values)
    return pl.Series(name, texts, pl.Binary).cast(pl.String)

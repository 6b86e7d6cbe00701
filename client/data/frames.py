"""Tables in memory, from polars, pandas or Hugging Face's datasets. None of the three is imported here."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Protocol, TypeGuard

from ..core import Corpus
from ..errors import InputError
from .objects import is_collection, plain, records_of
from .records import SPLIT_WORDS
from .tables import field_key

Library = Literal["polars", "pandas", "datasets"]
_TYPES: dict[Library, str] = {"polars": "DataFrame", "pandas": "DataFrame", "datasets": "Dataset"}


class Frame(Protocol):
    """A polars or pandas DataFrame, or a Hugging Face Dataset."""

    @property
    def shape(self) -> tuple[int, int]: ...


InMemory = Frame | Iterable[Any]
"""A frame, or labelled texts as objects: sentences, dicts, tuples or spaCy's documents."""


@dataclass(frozen=True, eq=False)
class Table:
    """A frame, or a list of records, where a file would be."""

    frame: Any = field(repr=False)
    name: str = "frame"

    def __str__(self) -> str:
        return self.name

    def tag_names(self, field: str) -> Sequence[str]:
        """What a dataset calls the numbers in a column."""
        features = self.frame.features if library_of(self.frame) == "datasets" else {}
        feature = {field_key(name): each for name, each in features.items()}.get(field)
        return getattr(getattr(feature, "feature", None), "names", ())


def as_source(given: object, name: str | None = None) -> Path | Table:
    if is_frame(given):
        return Table(given, name or Table.name)
    if isinstance(given, Table):
        return given
    if isinstance(given, str | PathLike):
        return Path(given)
    if not is_collection(given):
        raise InputError(
            "Give a path, a list of labelled texts, a polars or pandas DataFrame or a dataset, "
            f"not {type(given).__name__}."
        )
    return Table(records_of(given, name or "list"), name or "list")


def by_split(frames: Mapping[str, InMemory]) -> dict[str, InMemory]:
    """The frames of a DatasetDict or a like mapping, under the names train, dev and test."""
    splits = {SPLIT_WORDS.get(str(name).lower(), ""): frame for name, frame in frames.items()}
    if "" in splits or len(splits) < len(frames):
        raise InputError(
            f"Name the splits train, dev (or validation) and test, not {', '.join(map(str, frames))}."
        )
    return splits


def in_memory(thing: object) -> bool:
    """Whether it is data in memory that still has to be read: not a path, a `Corpus` or None."""
    return not isinstance(thing, str | PathLike | Corpus | None)


def is_source(thing: object) -> bool:
    """Whether it is a whole corpus in some form, and not one labelled text."""
    if isinstance(thing, Mapping):
        return any(map(is_frame, thing.values())) or all(str(key).lower() in SPLIT_WORDS for key in thing)
    return is_frame(thing) or not in_memory(thing)


def library_of(thing: object) -> Library | None:
    kinds = ((name, getattr(sys.modules.get(name), kind, ())) for name, kind in _TYPES.items())
    return next((name for name, kind in kinds if isinstance(thing, kind)), None)


def is_frame(thing: object) -> TypeGuard[Frame]:
    return library_of(thing) is not None


def column_names(frame: Any) -> list[Any]:
    return list(frame.column_names if library_of(frame) == "datasets" else frame.columns)


def rows_of(frame: Any, only: Sequence[Any] | None = None) -> Iterator[dict[str, Any]]:
    """Each row as a dict of plain Python values, with None for what is missing."""
    if isinstance(frame, list):
        yield from frame
        return
    names = list(only or column_names(frame))
    match library_of(frame):
        case "polars":
            yield from frame.select(names).iter_rows(named=True)
        case "datasets":
            yield from frame.select_columns(names).with_format(None)
        case _:
            part = frame[names].astype(object)
            for row in part.where(part.notna(), None).itertuples(index=False, name=None):
                yield {str(name): plain(value) for name, value in zip(part.columns, row, strict=True)}

"""Tables in memory: of polars, pandas or Hugging Face's datasets. None of the three is imported to tell."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Protocol, TypeGuard

Library = Literal["polars", "pandas", "datasets"]
_TYPES: dict[Library, str] = {"polars": "DataFrame", "pandas": "DataFrame", "datasets": "Dataset"}


class Frame(Protocol):
    """A polars or pandas DataFrame, or a Hugging Face Dataset."""

    @property
    def shape(self) -> tuple[int, int]: ...


def library_of(thing: object) -> Library | None:
    kinds = ((name, getattr(sys.modules.get(name), kind, ())) for name, kind in _TYPES.items())
    return next((name for name, kind in kinds if isinstance(thing, kind)), None)


def is_frame(thing: object) -> TypeGuard[Frame]:
    return library_of(thing) is not None


def column_names(frame: Any) -> list[Any]:
    return list(frame.column_names if library_of(frame) == "datasets" else frame.columns)


def rows_of(frame: Any, only: Sequence[Any] | None = None) -> Iterator[dict[str, Any]]:
    """In plain Python values, with None for what is missing."""
    names = list(only or column_names(frame))
    match library_of(frame):
        case "polars":
            yield from frame.select(names).iter_rows(named=True)
        case "datasets":
            yield from frame.select_columns(names).with_format(None)
        case _:
            part = frame[names].astype(object)
            for row in part.where(part.notna(), None).itertuples(index=False, name=None):
                yield {str(name): _plain(value) for name, value in zip(part.columns, row, strict=True)}


def _plain(value: Any) -> Any:
    """pandas reads Parquet's lists as arrays."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value

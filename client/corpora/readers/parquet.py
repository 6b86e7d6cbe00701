"""Parquet, and the names that Hugging Face's `datasets` keeps for integer tags."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from ..entry import Entry
from ..files import InputFile
from ..options import ReadOptions
from ..tables import field_key
from . import Match
from .fields import read_records

if TYPE_CHECKING:
    import polars as pl


def match(file: InputFile, options: ReadOptions) -> Match:
    return Match.CERTAIN.when(file.starts_with(b"PAR1"))


def read(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    frame, metadata = read_frame(file)
    return read_records(
        file,
        enumerate(frame.iter_rows(named=True), 1),
        options,
        lambda field: _names(metadata, field) or names_beside(file.path, field),
    )


def read_frame(file: InputFile) -> tuple["pl.DataFrame", str]:
    """With what `datasets` noted of it."""
    import polars as pl

    file.unit = "row"
    content = file.read_bytes()
    try:
        frame = pl.read_parquet(io.BytesIO(content))
        metadata = pl.read_parquet_metadata(io.BytesIO(content)).get("huggingface", "")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise file.error(None, f"not a Parquet file, or cut off ({str(error).splitlines()[0]})") from None
    return frame, metadata


def names_beside(path: Path, field: str) -> list[str]:
    """The names of a field's tags, from a `dataset_info.json` in the file's folder."""
    info = path.parent / "dataset_info.json"
    return _names(info.read_bytes(), field) if info.is_file() else []


def _names(metadata: str | bytes, field: str) -> list[str]:
    try:
        info = orjson.loads(metadata)
        features: dict[str, Any] = info.get("info", info)["features"]
        feature = {field_key(name): value for name, value in features.items()}[field]
        return [
            str(name) for name in (feature[0] if isinstance(feature, list) else feature["feature"])["names"]
        ]
    except (orjson.JSONDecodeError, LookupError, TypeError, AttributeError):
        return []  # The first integer tag then asks for --tag-names.

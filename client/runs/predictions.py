"""From a cell's stored replies to its predictions, which are kept as Parquet until either changes."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from ... import grammars
from ...analysis.results import MENTION, PREDICTIONS
from ...grammars.placing import Placer
from ..digest import digest_bytes
from ..systems.prompted import replies as answers
from ..systems.prompted.replies import is_valid, read_reply
from .folder import replacing
from .records import Cell
from .store import ANSWER_COLUMNS, Store

FlatMention = tuple[int, str, str, int | None, int | None]
_STAMP = "slotbench.made_from"


def predictions_of(store: Store, cell: Cell, placer_of: Callable[[int], Placer]) -> pl.DataFrame:
    stored = store.answers(cell)
    stamp = digest_bytes(_parser_digest() + orjson.dumps(stored)).hex()
    path = store.folder / "predictions" / f"{cell.id}.parquet"
    with suppress(OSError, pl.exceptions.PolarsError):
        if pl.read_parquet_metadata(path).get(_STAMP) == stamp:
            return pl.read_parquet(path, glob=False)
    frame = _parsed(cell, stored, placer_of)
    # A folder that cannot be written can still be reported on.
    with suppress(OSError), replacing(path) as draft:
        frame.write_parquet(draft, metadata={_STAMP: stamp})
    return frame


def with_mentions(frame: pl.DataFrame, name: str, mentions: Iterable[FlatMention]) -> pl.DataFrame:
    """Adds a list column from (sentence, label, value, start, end): far quicker than from nested objects."""
    flat = pl.DataFrame(
        [(*each, None) for each in mentions], {"sentence": pl.Int32, **MENTION.to_schema()}, orient="row"
    )
    lists = flat.group_by("sentence").agg(pl.struct(list(MENTION.to_schema())).alias(name))
    joined = frame.join(lists, on="sentence", how="left", maintain_order="left")
    return joined.with_columns(pl.col(name).fill_null([]))


def _parsed(
    cell: Cell, stored: Sequence[tuple[Any, ...]], placer_of: Callable[[int], Placer]
) -> pl.DataFrame:
    format = answers.REPLY_FORMATS[cell.reply_format]
    mentions: list[FlatMention] = []
    valid = []
    for row, _, text, outcome, *_ in stored:
        valid.append(is_valid(text, outcome, format, cell.labels))
        for (label, value), offsets in read_reply(text, outcome, format, cell.labels, placer_of(row)):
            if not cell.recipe.drop_invalid or (offsets and label in cell.labels):
                start, end = offsets or (None, None)
                mentions.append((row, label, value, start, end))
    frame = pl.DataFrame(
        stored, {name: PREDICTIONS.get(name, pl.String) for name in ANSWER_COLUMNS}, orient="row"
    )
    frame = frame.with_columns(
        cell=pl.lit(cell.id),
        reply="text",
        valid=pl.Series(valid, dtype=pl.Boolean),
        truncated=pl.col("outcome") == "truncated",
        rejected=pl.col("outcome") == "rejected",
    )
    return with_mentions(frame, "mentions", mentions).match_to_schema(
        PREDICTIONS, missing_columns="insert", extra_columns="ignore"
    )


@cache
def _parser_digest() -> bytes:
    """Changes with the code that reads replies, so that a better parser reaches old runs."""
    sources = [*sorted(Path(grammars.__file__).parent.glob("*.py")), Path(answers.__file__), Path(__file__)]
    return digest_bytes(b"".join(path.read_bytes() for path in sources) + str(PREDICTIONS).encode())

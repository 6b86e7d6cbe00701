"""The sentences that the page's browser shows: all of them, or a fair sample that keeps the page small."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import orjson
import polars as pl

from ..cells import Cell, cells_by_split
from ..matching import Match, among
from ..replies import reply_errors
from ..results import Results

MOST_BYTES = 9_000_000
MOST_REPLIES = 40_000
LONGEST_REPLY = 4000


@dataclass(frozen=True)
class Sample:
    cells: list[str]
    """Ids, in the order of each sentence's answers."""
    sentences: list[str]
    """Each as `script_json` of [number, text, gold, answers]."""
    total: int


def script_json(value: object) -> str:
    """JSON that cannot end the script element that holds it."""
    return orjson.dumps(value).decode().replace("<", "\\u003c")


def samples(results: Results, seed: int, drop_invalid: bool, match: Match) -> dict[tuple[str, str], Sample]:
    """By corpus and split. Every cell shows the same sentences, drawn without regard to their errors."""
    ids = {key: cells["id"] for key, cells in results.cells.group_by("data", "split")}
    places = results.predictions.select("cell", "sentence")
    answered = {key: places.filter(among("cell", cells))["sentence"] for key, cells in ids.items()}
    bytes_left, replies_left, chosen = MOST_BYTES, MOST_REPLIES, {}
    # Smallest first, so that what a small split leaves of its share goes to the larger ones.
    for done, key in enumerate(sorted(answered, key=lambda key: (len(answered[key]), key))):
        shares = len(answered) - done
        order = np.random.default_rng(seed % 2**64).permutation(answered[key].unique().sort().to_numpy())
        wanted = order[: max(1, replies_left // shares // len(ids[key]))].tolist()
        part = _part(results, key, wanted)
        (cells,) = cells_by_split(part, match)
        kept, room = {}, bytes_left // shares
        for number, entry in _entries(part.sentences, cells, wanted, drop_invalid):
            if (size := len(entry.encode())) > room:
                break
            kept[number], room, bytes_left = entry, room - size, bytes_left - size
        replies_left -= len(kept) * len(cells)
        chosen[key] = Sample(
            [cell.about["id"] for cell in cells], [kept[n] for n in sorted(kept)], len(order)
        )
    return chosen


def _part(results: Results, key: tuple[str, str], sentences: list[int]) -> Results:
    in_split = (pl.col("data") == key[0]) & (pl.col("split") == key[1])
    cells, wanted = results.cells.filter(in_split), pl.col("sentence").is_in(sentences)
    predictions = results.predictions.filter(wanted, among("cell", cells["id"]))
    return replace(
        results, cells=cells, sentences=results.sentences.filter(in_split, wanted), predictions=predictions
    )


def _entries(
    sentences: pl.DataFrame, cells: Sequence[Cell], order: Sequence[int], drop_invalid: bool
) -> Iterator[tuple[int, str]]:
    texts = dict(sentences.select("sentence", "text").iter_rows())
    gold = _by_sentence(cells[0].split.gold, "label", "value", "start", "end")
    answers = [_answers(cell, drop_invalid) for cell in cells]
    for number in order:
        yield (
            number,
            script_json([number, texts[number], gold[number], [each.get(number) for each in answers]]),
        )


def _answers(cell: Cell, drop_invalid: bool) -> dict[int, Any]:
    """By sentence: [reply, the reply's errors, predicted mentions, the error of each gold mention]."""
    judged = cell.match(drop_invalid).with_errors()
    distinct = judged.predicted.unique(["key", "start"], keep="first", maintain_order=True)
    predicted = _by_sentence(distinct, "label", "value", "start", "end", "error")
    gold = _by_sentence(judged.gold, "error")
    reply, errors = pl.col("reply").fill_null(""), reply_errors()
    clipped = reply.str.head(LONGEST_REPLY) + "\n[shortened for this page]"
    rows = cell.predictions.select(
        "sentence", pl.when(reply.str.len_chars() > LONGEST_REPLY).then(clipped).otherwise(reply), **errors
    )
    return {
        number: [
            text,
            [kind for kind, found in zip(errors, flags, strict=True) if found],
            predicted[number],
            [error for (error,) in gold[number]],
        ]
        for number, text, *flags in rows.iter_rows()
    }


def _by_sentence(mentions: pl.DataFrame, *columns: str) -> dict[int, list[tuple[Any, ...]]]:
    grouped = defaultdict(list)
    for row in mentions.select("sentence", *columns).iter_rows():
        grouped[row[0]].append(row[1:])
    return grouped

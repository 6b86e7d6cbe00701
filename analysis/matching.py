"""Matches predicted mentions with gold ones, classifies each error, and counts the result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import Literal, get_args

import numpy as np
import polars as pl

from .counts import Ints, Tally

Match = Literal["pairs", "offsets", "partial"]

MENTION_ERRORS = ("unknown_label", "not_in_sentence", "wrong_boundary", "wrong_label", "missed", "spurious")


def among(column: str, values: pl.Series) -> pl.Expr:
    return pl.col(column).is_in(values.implode())


def caseless(text: pl.Expr) -> pl.Expr:
    # Lower case alone would tell "Straße" from "STRASSE".
    return text.str.to_lowercase().str.to_uppercase()


def visible(text: pl.Expr) -> pl.Expr:
    """Without soft hyphens, zero-width spaces and the like, and in one Unicode form."""
    return text.str.replace_all(r"\p{Default_Ignorable_Code_Point}", "").str.normalize("NFC")


def check_match(match: Match) -> None:
    if match not in get_args(Match):
        raise ValueError(f"unknown match {match!r}: use pairs, offsets or partial")


def with_keys(mentions: pl.DataFrame, match: Match, exact_labels: bool = False) -> pl.DataFrame:
    """Adds the columns to match on: `label_key`, `value_key`, and `key` (both, plus the sentence)."""
    label = pl.col("label") if exact_labels else caseless(pl.col("label"))
    if match == "pairs":
        value = caseless(visible(pl.col("value")))
    else:
        value = pl.concat_str("start", "end", separator="-").fill_null(pl.format("?{}", "value"))
    # One 64-bit number is several times quicker to look up than three columns.
    key = pl.concat_str("sentence", "label_key", "value_key", separator="\0").hash()
    return mentions.with_columns(label_key=label, value_key=value).with_columns(key=key)


def flatten(frame: pl.DataFrame, column: str, match: Match) -> pl.DataFrame:
    """Explodes a column of mention lists into a row for each mention, with its keys."""
    mentions = frame.select("sentence", column).filter(pl.col(column).list.len() > 0)
    return with_keys(mentions.explode(column).unnest(column), match)


def mark_invalid(predicted: pl.DataFrame, allowed: Sequence[str]) -> pl.DataFrame:
    """Adds `invalid`: `unknown_label`, `not_in_sentence` or null. Neither reason needs the gold."""
    known = pl.DataFrame({"label": allowed}, {"label": pl.String}).select(caseless(pl.col("label")))
    placed = predicted["key"].filter(predicted["start"].is_not_null())
    return predicted.with_columns(
        invalid=pl.when(~among("label_key", known.to_series()))
        .then(pl.lit("unknown_label"))
        .when(~among("key", placed))
        .then(pl.lit("not_in_sentence"))
    )


@dataclass(frozen=True)
class Matched:
    """The predicted and the gold mentions of the same sentences, with a row for each mention.

    `correct` says whether the other side has the mention. `first` is false for a repeated mention.
    """

    predicted: pl.DataFrame
    gold: pl.DataFrame

    @classmethod
    def of(cls, predicted: pl.DataFrame, gold: pl.DataFrame, match: Match = "pairs") -> "Matched":
        if match == "partial":
            gold_keys = dict(_overlapping_pairs(predicted, gold))
            predicted = predicted.with_columns(pl.col("key").replace(gold_keys))
        first = pl.col("key").is_first_distinct()
        return cls(
            predicted.with_columns(correct=among("key", gold["key"]), first=first),
            gold.with_columns(correct=among("key", predicted["key"]), first=first),
        )

    def counts(self) -> pl.DataFrame:
        """A row for each distinct mention of either side, with 0 or 1 for correct, predicted and gold."""
        keys = ["sentence", "label_key"]
        predicted = self.predicted.filter("first").select(
            *keys, pl.col("correct").cast(pl.Int32), predicted=1, gold=0
        )
        return pl.concat([predicted, self.gold.filter("first").select(*keys, correct=0, predicted=0, gold=1)])

    def with_errors(self) -> "Matched":
        """Adds `error`, which is null for a correct mention. `mark_invalid` must have been applied.

        A gold mention that was found with a wrong label, even an unknown one, or with a wrong boundary has
        that error, and is not also missed.
        """
        wrong = ~pl.col("correct")
        placed = self.predicted.filter(wrong, pl.col("start").is_not_null())
        pairs = placed.join(self.gold.filter(wrong), on="sentence", suffix="_gold")
        relabelled = pairs.filter(pl.col("value_key") == pl.col("value_key_gold"))
        shifted = pairs.filter(
            pl.col("label_key") == pl.col("label_key_gold"),
            pl.col("start") < pl.col("end_gold"),
            pl.col("start_gold") < pl.col("end"),
        )

        def error(key: str, otherwise: str) -> pl.Expr:
            return pl.when(wrong).then(
                pl.when(among("key", relabelled[key]))
                .then(pl.lit("wrong_label"))
                .when(among("key", shifted[key]))
                .then(pl.lit("wrong_boundary"))
                .otherwise(pl.lit(otherwise))
            )

        return Matched(
            self.predicted.with_columns(
                error=pl.coalesce(pl.when(wrong).then("invalid"), error("key", "spurious"))
            ),
            self.gold.with_columns(error=error("key_gold", "missed")),
        )

    def error_counts(self) -> dict[str, int]:
        """`with_errors` must have been applied."""
        predicted, gold = (side["error"].filter(side["first"]) for side in (self.predicted, self.gold))
        return {
            kind: int(((gold if kind == "missed" else predicted) == kind).sum()) for kind in MENTION_ERRORS
        }


def _overlapping_pairs(predicted: pl.DataFrame, gold: pl.DataFrame) -> Iterator[tuple[int, int]]:
    """The keys of a predicted and a gold span that overlap and share a label. Exact matches are left out.

    No span is used twice, so one long prediction matches one gold span. This is a maximum matching: when a
    span ends, it is paired with the open span of the other side that ends first.
    """
    spans = pl.concat(
        own.filter(pl.col("start") < pl.col("end"), ~among("key", other["key"]))
        .unique("key")
        .select("sentence", "label_key", "key", "start", "end", side=side)
        for side, (own, other) in enumerate([(predicted, gold), (gold, predicted)])
    )
    events = pl.concat(spans.with_columns(at=edge, opens=edge == "start") for edge in ("start", "end"))
    events = events.sort("sentence", "label_key", "at", "opens", "side", "start")
    heaps: list[list[tuple[int, int]]] = [[], []]
    unpaired = set()
    for key, end, side, opens in events.select("key", "end", "side", "opens").iter_rows():
        if opens:
            heappush(heaps[side], (end, key))
            unpaired.add(key)
        elif key in unpaired:
            unpaired.remove(key)
            while heaps[1 - side]:
                _, other = heappop(heaps[1 - side])
                if other in unpaired:
                    unpaired.remove(other)
                    yield (other, key) if side else (key, other)
                    break


def label_numbers(gold: pl.DataFrame) -> pl.DataFrame:
    """The gold labels, each with a `number` and one of its spellings."""
    return gold.group_by("label_key").agg(pl.col("label").min()).sort("label_key").with_row_index("number")


def to_tally(
    counts: pl.DataFrame, sentences: Ints, labels: pl.DataFrame, documents: pl.Series | None = None
) -> Tally:
    """Sums `Matched.counts` by sentence. `sentences` is ascending; `labels` is from `label_numbers`.

    `documents` has a number from 0 for each sentence's document, or null where a sentence stands alone.
    """
    columns = ["correct", "predicted", "gold"]
    rows = np.searchsorted(sentences, counts["sentence"].to_numpy())
    totals = [np.bincount(rows, counts[column].to_numpy(), len(sentences)) for column in columns]
    by_label = counts.join(labels, on="label_key").select("sentence", "number", *columns).cast(pl.Int32)
    numbers = None
    if documents is not None and documents.count():
        numbers = np.where(documents.is_null(), -1 - sentences, documents.fill_null(0))
    return Tally(sentences, np.stack(totals, axis=1).astype(np.int32), by_label.to_numpy(), numbers)


def label_scores(counts: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """Precision, recall and F1 of each label that occurs in `counts`, the most frequent first."""

    def share(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
        return 100 * part.cast(pl.Float64) / whole.clip(1)

    correct, predicted, gold = pl.col("correct"), pl.col("predicted"), pl.col("gold")
    return (
        counts.group_by("label_key")
        .agg(correct.sum(), predicted.sum(), gold.sum())
        .join(labels, on="label_key")
        .select(
            "label",
            gold,
            predicted,
            correct,
            precision=share(correct, predicted),
            recall=share(correct, gold),
            f1=share(2 * correct, predicted + gold),
        )
        .sort("gold", "label", descending=[True, False])
    )

"""Match predicted mentions with gold ones, name each error, and reduce the outcome to counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from .counts import Ints, Tally

Match = Literal["pairs", "offsets"]

MENTION_ERRORS = ("unknown_label", "not_in_sentence", "wrong_boundary", "wrong_label", "missed", "spurious")
_KEY = ["sentence", "label_key", "value_key"]


def caseless(text: pl.Expr) -> pl.Expr:
    # Lower case alone would tell "Straße" from "STRASSE".
    return text.str.to_lowercase().str.to_uppercase()


def with_keys(mentions: pl.DataFrame, match: Match) -> pl.DataFrame:
    """Add the two keys that are equal where mentions match."""
    if match == "pairs":
        return mentions.with_columns(label_key=caseless(pl.col("label")), value_key=caseless(pl.col("value")))
    place = pl.concat_str("start", "end", separator="-").fill_null(pl.format("?{}", "value"))
    return mentions.with_columns(label_key="label", value_key=place)


def flatten(frame: pl.DataFrame, column: str) -> pl.DataFrame:
    """A row for each mention in a column of lists, keyed as pairs."""
    mentions = frame.select("sentence", column).filter(pl.col(column).list.len() > 0)
    return with_keys(mentions.explode(column).unnest(column), "pairs")


def mark_invalid(predicted: pl.DataFrame, allowed: Sequence[str]) -> pl.DataFrame:
    """Add `invalid`: the reason why a pair could be dropped without seeing gold, or null."""
    known = pl.DataFrame({"label": allowed}, {"label": pl.String}).select(caseless(pl.col("label")))
    return predicted.with_columns(
        invalid=pl.when(~pl.col("label_key").is_in(known.to_series().implode()))
        .then(pl.lit("unknown_label"))
        .when(pl.col("start").max().over(_KEY).is_null())
        .then(pl.lit("not_in_sentence"))
    )


@dataclass(frozen=True)
class Matched:
    """Flat mentions of the same sentences, each with `correct`."""

    predicted: pl.DataFrame
    gold: pl.DataFrame

    @classmethod
    def of(cls, predicted: pl.DataFrame, gold: pl.DataFrame) -> "Matched":
        both = predicted.join(gold, on=_KEY, how="semi").select(_KEY).unique().with_columns(correct=True)
        return cls(
            *(
                _flag(side, both).with_columns(pl.col("correct").fill_null(False))
                for side in (predicted, gold)
            )
        )

    def counts(self) -> pl.DataFrame:
        """Distinct correct, predicted and gold mentions, by sentence and label."""
        predicted = self.predicted.unique(_KEY).select(
            "sentence", "label_key", "correct", predicted=1, gold=0
        )
        gold = self.gold.unique(_KEY).select("sentence", "label_key", correct=False, predicted=0, gold=1)
        sums = pl.col("correct", "predicted", "gold").sum().cast(pl.Int32)
        return pl.concat([predicted, gold]).group_by("sentence", "label_key").agg(sums)

    def with_errors(self) -> "Matched":
        """Add `error` to mentions that went through `mark_invalid`; it is null where they are correct.

        A gold pair that was found with a wrong label or boundary has that error, and is not also missed.
        """
        placed = self.predicted.filter(~pl.col("correct"), pl.col("invalid").is_null())
        overlaps = (pl.col("start") < pl.col("end_gold")) & (pl.col("start_gold") < pl.col("end"))
        near = (
            placed.join(self.gold.filter(~pl.col("correct")), on="sentence", suffix="_gold")
            .with_columns(
                near=pl.when(pl.col("value_key") == pl.col("value_key_gold"))
                .then(pl.lit("wrong_label"))
                .when(overlaps, pl.col("label_key") == pl.col("label_key_gold"))
                .then(pl.lit("wrong_boundary"))
            )
            .drop_nulls("near")
        )
        near_gold = near.select("sentence", "near", label_key="label_key_gold", value_key="value_key_gold")
        predicted = _flag(self.predicted, near.group_by(_KEY).agg(pl.col("near").max()))
        gold = _flag(self.gold, near_gold.group_by(_KEY).agg(pl.col("near").max()))
        wrong = pl.when(~pl.col("correct"))
        return Matched(
            predicted.with_columns(error=wrong.then(pl.coalesce("invalid", "near", pl.lit("spurious")))),
            gold.with_columns(error=wrong.then(pl.coalesce("near", pl.lit("missed")))),
        )

    def error_counts(self) -> dict[str, int]:
        judged = self.with_errors()
        missed = judged.gold.filter(pl.col("error") == "missed")
        errors = pl.concat([side.select(*_KEY, "error") for side in (judged.predicted, missed)]).unique()
        found = dict(errors["error"].value_counts().iter_rows())
        return {kind: found.get(kind, 0) for kind in MENTION_ERRORS}


def _flag(mentions: pl.DataFrame, flags: pl.DataFrame) -> pl.DataFrame:
    return mentions.join(flags, on=_KEY, how="left", maintain_order="left")


def label_numbers(gold: pl.DataFrame) -> pl.DataFrame:
    """The gold labels, each with a `number` and one spelling."""
    return gold.group_by("label_key").agg(pl.col("label").min()).sort("label_key").with_row_index("number")


def to_tally(counts: pl.DataFrame, sentences: Ints, labels: pl.DataFrame) -> Tally:
    """From `Matched.counts`, the ascending ids of the sentences answered, and `label_numbers`."""
    columns = ["correct", "predicted", "gold"]
    rows = np.searchsorted(sentences, counts["sentence"].to_numpy())
    totals = [np.bincount(rows, counts[column].to_numpy(), len(sentences)) for column in columns]
    by_label = counts.join(labels, on="label_key").select("sentence", "number", *columns).cast(pl.Int32)
    return Tally(sentences, np.stack(totals, axis=1).astype(np.int32), by_label.to_numpy())


def label_scores(counts: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """Precision, recall and F1 of those of `labels` (label_key, label) that occur, most frequent first."""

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

"""Why a system loses: the cause of each error, and a difference in micro F1 broken down by those causes."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from .matching import Matched

CAUSE = ("kind", "gold", "predicted")
"""A kind of error, with the gold and the predicted label. A side that has no span has a null label."""

ERROR_CAUSES = pl.Schema(
    {
        **dict.fromkeys(["cell", *CAUSE], pl.String()),
        **dict.fromkeys(["false_positives", "false_negatives"], pl.Int64()),
    }
)

_IN_WORDS = {
    "wrong_label": "`{gold}` labelled as `{predicted}`",
    "wrong_boundary": "`{gold}` with a wrong boundary",
    "missed": "missed `{gold}` spans",
    "spurious": "spurious `{predicted}` spans",
    "unknown_label": "the unknown label `{predicted}`",
    "not_in_sentence": "`{predicted}` with a value that is not in the sentence",
}


def cause_in_words(cause: Mapping[str, Any]) -> str:
    return _IN_WORDS[cause["kind"]].format_map(cause)


def errors_of(annotated: Matched, labels: pl.DataFrame) -> pl.DataFrame:
    """A row for each false positive and false negative: its `sentence`, its CAUSE, and `is_gold`.

    `annotated` is from `Matched.with_errors`. `labels` has the spelling to use for each `label_key`.
    """
    columns = ["sentence", "label_key", "label", "value_key", "error"]
    wrong = pl.concat(
        side.lazy().filter("first", ~pl.col("correct")).select(*columns, is_gold=is_gold)
        for side, is_gold in ((annotated.gold, True), (annotated.predicted, False))
    )
    spelling = dict(labels.select("label_key", "label").iter_rows())
    label = pl.col("label_key").replace_strict(spelling, default=pl.col("label"), return_dtype=pl.String)
    relabelled, is_gold = pl.col("error").is_in(["wrong_label", "unknown_label"]), pl.col("is_gold")
    wrong = wrong.with_columns(label=label)
    # A span with a wrong label has a partner on the other side, with the same value.
    keys = ["sentence", "value_key", "is_gold"]
    partners = wrong.filter(relabelled).with_columns(~is_gold).group_by(keys).agg(partner=pl.min("label"))
    paired = relabelled & pl.col("partner").is_not_null()
    other = pl.when(paired).then("partner").when(error="wrong_boundary").then("label")
    causes = wrong.join(partners, on=keys, how="left", maintain_order="left").select(
        "sentence",
        "is_gold",
        kind=pl.when(paired).then(pl.lit("wrong_label")).otherwise("error"),
        gold=pl.when(is_gold).then("label").otherwise(other),
        predicted=pl.when(is_gold).then(other).otherwise("label"),
    )
    return causes.collect()


def count_causes(errors: pl.DataFrame, cell: str) -> pl.DataFrame:
    """Rows of ERROR_CAUSES, the most frequent first."""
    counts = errors.group_by(CAUSE).agg(
        false_positives=(~pl.col("is_gold")).sum(), false_negatives=pl.col("is_gold").sum()
    )
    return (
        counts.sort(_spans(), *CAUSE, descending=[True, False, False, False])
        .select(pl.lit(cell).alias("cell"), pl.all())
        .cast(ERROR_CAUSES)
    )


def _spans() -> pl.Expr:
    """A wrong label or boundary is an error on both sides, and counts once: by its gold spans."""
    return pl.when(pl.col("gold").is_null()).then("false_positives").otherwise("false_negatives")


def label_confusions(causes: pl.DataFrame) -> pl.DataFrame:
    """For each cell, how many spans of each gold label were given each other label."""
    confused = causes.filter(pl.col("false_negatives") > 0, kind="wrong_label")
    return confused.select("cell", "gold", "predicted", count="false_negatives")


def break_down(a: pl.DataFrame, b: pl.DataFrame, gold: int) -> pl.DataFrame:
    """Splits a's micro F1 minus b's among the causes. Both are ERROR_CAUSES, on `gold` shared gold spans.

    F1 is 2 TP / D, where D = TP + FP + gold. The difference between two systems is then exactly
    2 / (Da Db) * ((gold + mean FP) * ΔFN + mean TP * ΔFP), which is linear in the errors. So the shares add
    up to the difference, and a cause that both systems have equally often gets a share of 0.
    """
    true = [gold - int(each["false_negatives"].sum()) for each in (a, b)]
    false = [int(each["false_positives"].sum()) for each in (a, b)]
    scale = 200 / max(1, (true[0] + false[0] + gold) * (true[1] + false[1] + gold))
    cost = scale * (
        (gold + sum(false) / 2) * pl.col("false_negatives") + sum(true) / 2 * pl.col("false_positives")
    )
    rows = [
        a.select(*CAUSE, a=_spans(), b=pl.lit(0, pl.Int64), share=-cost),
        b.select(*CAUSE, a=pl.lit(0, pl.Int64), b=_spans(), share=cost),
    ]
    shares = pl.concat(rows).group_by(CAUSE).sum()
    return shares.sort("share", *CAUSE, descending=[True, False, False, False])

"""Where a system errs that did not before."""

import polars as pl

from ..matching import Matched, among, label_scores


def broken_labels(before: Matched, after: Matched, labels: pl.DataFrame) -> pl.DataFrame:
    errors = pl.col("gold") + pl.col("predicted") - 2 * pl.col("correct")
    then, now = (label_scores(each.counts(), labels).with_columns(errors=errors) for each in (before, after))
    return (
        now.join(then, on="label", how="left", suffix="_before")
        .filter(pl.col("f1") < pl.col("f1_before"))
        .select(
            "label", "gold", "f1_before", f1_after="f1", new_errors=pl.col("errors") - pl.col("errors_before")
        )
        .sort(-pl.col("new_errors"), "label")
    )


def broken_sentences(before: Matched, after: Matched, sentences: pl.DataFrame) -> pl.DataFrame:
    """`lost`: gold that was found and no longer is. `added`: wrong mentions that are new."""
    then, now = _errors(before), _errors(after)
    pairs = pl.format("{}: {}", "label", "value")
    new = (
        now.filter(~among("key", then["key"]))
        .group_by("sentence")
        .agg(lost=pairs.filter("missed").str.join("; "), added=pairs.filter(~pl.col("missed")).str.join("; "))
    )
    signed = pl.concat([then.select("sentence", change=-1), now.select("sentence", change=1)])
    return (
        signed.group_by("sentence")
        .agg(pl.sum("change"))
        .filter(pl.col("change") > 0)
        .join(new, on="sentence")
        .join(sentences, on="sentence")
        .sort(-pl.col("change"), "sentence")
        .select("sentence", "text", "lost", "added")
    )


def _errors(matched: Matched) -> pl.DataFrame:
    return pl.concat(
        side.filter("first", ~pl.col("correct")).select("sentence", "key", "label", "value", missed=missed)
        for side, missed in ((matched.gold, True), (matched.predicted, False))
    )

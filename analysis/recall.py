"""Recall on kinds of gold span: values that training had or lacked, and spans that overlap."""

from typing import Any

import polars as pl


def mark_nested(gold: pl.DataFrame) -> pl.DataFrame:
    """Add `nested`: it overlaps another span. And `excess`: it is left out of a largest set that does not."""
    start, end = pl.col("start"), pl.col("end")
    ordered = gold.with_row_index("row").sort("sentence", "start")
    overlaps = (start < end.cum_max().shift(1)) | (end > start.shift(-1))
    nested = ordered.filter(overlaps.over("sentence")).sort("sentence", "end")
    excess, taken = [], (-1, 0)
    for row, sentence, first, last in nested.select("row", "sentence", "start", "end").iter_rows():
        if (sentence, first) < taken:
            excess.append(row)
        else:
            taken = (sentence, last)
    position = pl.int_range(pl.len())
    return gold.with_columns(nested=position.is_in(nested["row"].to_list()), excess=position.is_in(excess))


def recall_by_kind(gold: pl.DataFrame, predictions: pl.DataFrame, nests: bool) -> dict[str, Any]:
    """From `Matched.gold`, in the order of each sentence's spans."""
    row: dict[str, Any] = {}
    if gold["nested"].any():
        row["nested_recall"] = _recall(gold.filter("first", "nested"))
        row["recall_ceiling"] = None if nests else 100 * (1 - int(gold["excess"].sum()) / len(gold))
    if predictions["seen"].count():
        seen = pl.col("seen").list.get(pl.int_range(pl.len()).over("sentence"), null_on_oob=True)
        gold = gold.join(predictions.select("sentence", "seen"), on="sentence", maintain_order="left")
        distinct = gold.with_columns(seen).filter("first")
        for kind, spans in (("seen", distinct.filter(seen=True)), ("new", distinct.filter(seen=False))):
            row |= {f"{kind}_values": len(spans), f"{kind}_value_recall": _recall(spans)}
    return row


def _recall(gold: pl.DataFrame) -> float | None:
    return 100 * int(gold["correct"].sum()) / len(gold) if len(gold) else None

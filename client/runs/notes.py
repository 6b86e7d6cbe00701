"""What a reader of the scores should know about the data and the replies."""

from collections.abc import Iterator

import polars as pl

from ...analysis import Results

_ROWS_NAMED = 5
_LABELS_NAMED = 8


def notes_on(results: Results) -> Iterator[str]:
    yield from _on_sentences(results)
    asked = results.cells.filter(pl.col("model").is_not_null()).select("model", "data", "split", cell="id")
    unusual = results.predictions.filter(pl.col("rejected") | pl.col("truncated")).join(asked, on="cell")
    for (model, data, split), rows in unusual.group_by("model", "data", "split", maintain_order=True):
        where = f"{model} on {data} {split}"
        if len(rejected := rows.filter("rejected")):
            numbers = (rejected["sentence"].unique().sort() + 1).cast(pl.String).to_list()
            yield (
                f"{where}: the server refused {len(rejected):,} requests, which count as missed "
                f"(sentences {_some(numbers, _ROWS_NAMED)}). It said: {rejected['reply'][0]}"
            )
        unfinished_thought = pl.col("reply").str.contains(r"^\s*(<think>|$)")
        thinking = unfinished_thought & ~pl.col("reply").str.contains("</think>")
        if silent := len(rows.filter("truncated", thinking)):
            yield (
                f"{where}: {silent:,} replies ran out of tokens before any answer, as when reasoning "
                "takes them all. Raise --max-tokens, or turn reasoning off with --extra-body."
            )


def _on_sentences(results: Results) -> Iterator[str]:
    for (data, split), sentences in results.sentences.group_by("data", "split", maintain_order=True):
        where = f"{data} {split}"
        if repeated := sentences["in_train"].sum():
            yield (
                f"{where}: {repeated:,} of {len(sentences):,} sentences also occur in the pool of examples. "
                "None is ever its own example."
            )
        allowed = results.cells.filter(data=data, split=split)["labels"].explode()
        gold = sentences["gold"].explode().struct.field("label").drop_nulls()
        if unknown := sorted(set(gold) - set(allowed)):
            yield f"{where}: training lacks {_some(unknown, _LABELS_NAMED)}, so those spans count as missed."


def _some(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")

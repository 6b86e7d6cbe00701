"""The report's notes on what affects the scores: duplicates, unknown labels, refusals and cut replies."""

from collections.abc import Iterator

import polars as pl

from ...analysis import Results
from ..progress import counted

_MAX_ROWS_LISTED, _MAX_LABELS_LISTED = 5, 8


def notes_on(results: Results) -> Iterator[str]:
    yield from _on_sentences(results)
    asked = results.cells.filter(pl.col("model").is_not_null()).select("model", "data", "split", cell="id")
    unusual = results.predictions.filter(pl.col("rejected") | pl.col("truncated")).join(asked, on="cell")
    for (model, data, split), rows in unusual.group_by("model", "data", "split", maintain_order=True):
        where = f"{model} on {data} {split}"
        if len(rejected := rows.filter("rejected")):
            numbers = (rejected["sentence"].unique().sort() + 1).cast(pl.String).to_list()
            yield (
                f"{where}: the server refused {counted(len(rejected), 'requests')}, counted as missed "
                f"(sentences {_listed(numbers, _MAX_ROWS_LISTED)}). It said: {rejected['reply'][0]}"
            )
        unfinished_thought = pl.col("reply").str.contains(r"^\s*(<think>|$)")
        thinking = unfinished_thought & ~pl.col("reply").str.contains("</think>")
        if silent := len(rows.filter("truncated", thinking)):
            yield (
                f"{where}: {counted(silent, 'replies')} ran out of tokens before any answer, probably "
                "while the model was reasoning. Raise --max-tokens, or turn reasoning off with "
                "--extra-body."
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
            labels = _listed(unknown, _MAX_LABELS_LISTED)
            yield f"{where}: training lacks {labels}, so those spans count as missed."


def _listed(names: list[str], limit: int) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")

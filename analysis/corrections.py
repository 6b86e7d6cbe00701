"""The likely errors in the gold, as files to correct them from: CSV, and Label Studio's tasks."""

import json
from collections.abc import Iterable, Mapping, Sequence
from io import BytesIO
from typing import Any
from xml.sax.saxutils import quoteattr

import polars as pl

from .tables.table import write_csv

_CONFIG = """<View>
  <Style>.htx-text {{ white-space: pre-wrap; }}</Style>
  <Header value="$suspected" size="5"/>
  <Labels name="label" toName="text">
{labels}  </Labels>
  <Text name="text" value="$text"/>
</View>
"""
Span = Mapping[str, Any]


def as_csv(suspects: pl.DataFrame) -> str:
    write_csv(suspects, buffer := BytesIO())
    return buffer.getvalue().decode()


def label_studio_files(suspects: pl.DataFrame, sentences: pl.DataFrame) -> dict[str, str]:
    """By file name: a task for each sentence with a likely error, and the labelling config that they fit.

    A task's annotation is the current gold, and its prediction is that gold with the suggested corrections.
    """
    if suspects.is_empty():
        return {}
    keys = ["data", "split", "sentence"]
    by_sentence = suspects.group_by(keys, maintain_order=True).agg(
        found=pl.struct("kind", "label", "value", "start", "end", "gold")
    )
    tasks = list(map(_task, by_sentence.join(sentences, on=keys, maintain_order="left").to_dicts()))
    in_gold = sentences.filter(pl.col("data").is_in(suspects["data"].implode()))["gold"].explode()
    labels = pl.concat([in_gold.struct.field("label"), suspects["label"]]).drop_nulls().unique().sort()
    lines = "".join(f"    <Label value={quoteattr(label)}/>\n" for label in labels)
    return {
        "suspect_gold.label-studio.json": json.dumps(tasks, ensure_ascii=False),
        "suspect_gold.config.xml": _CONFIG.format(labels=lines),
    }


def _task(sentence: Mapping[str, Any]) -> dict[str, Any]:
    text, gold, found = sentence["text"], sentence["gold"], sentence["found"]
    corrected = [span for span in gold if not any(_is_replaced(span, each) for each in found)]
    corrected += [each for each in found if each["label"] is not None]
    known = {name: sentence[name] for name in ("id", "file", "line") if sentence[name] is not None}
    return {
        "data": {"text": text, **known, "suspected": "; ".join(map(_in_words, found))},
        "annotations": [{"result": _regions(text, gold, "gold")}],
        "predictions": [{"model_version": "slotbench", "result": _regions(text, corrected, "suggested")}],
    }


def _is_replaced(span: Span, suspect: Span) -> bool:
    if suspect["kind"] == "wrong_boundary":
        return bool(span["start"] < suspect["end"] and suspect["start"] < span["end"])
    return bool((span["start"], span["end"]) == (suspect["start"], suspect["end"]))


def _in_words(suspect: Span) -> str:
    if suspect["kind"] == "extra":
        return f"remove {suspect['gold']}"
    suggested = f"{suspect['label']}: {suspect['value']}"
    return f"change {suspect['gold']} to {suggested}" if suspect["gold"] else f"add {suggested}"


def _regions(text: str, spans: Iterable[Span], prefix: str) -> Sequence[dict[str, Any]]:
    places = sorted((span["start"], span["end"], span["label"]) for span in spans)
    return [
        {"id": f"{prefix}{number}", "from_name": "label", "to_name": "text", "type": "labels"}
        | {"value": {"start": start, "end": end, "text": text[start:end], "labels": [label]}}
        for number, (start, end, label) in enumerate(places)
    ]

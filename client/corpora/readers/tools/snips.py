"""Snips NLU: each intent's utterances, as chunks of text of which some name a slot."""

from collections.abc import Iterator
from typing import Any

from ...files import BadRow, InputFile, excerpt
from ...options import ReadOptions
from ..field_names import SPAN_FIELDS, TEXT_FIELDS
from . import Record, Rewrite


def rewriter(file: InputFile, head: list[Record], options: ReadOptions) -> Rewrite | None:
    def rewrite(dataset: Record, line: int) -> Iterator[Record]:
        for utterance in _utterances(dataset):
            try:
                yield _joined(utterance)
            except BadRow as fault:
                file.reject(line, fault)

    is_dataset = head[0].keys().isdisjoint(TEXT_FIELDS) and any(map(_is_utterance, _utterances(head[0])))
    return rewrite if is_dataset else None


def _is_utterance(value: Any) -> bool:
    chunks = value.get("data") if isinstance(value, dict) else None
    return (
        isinstance(chunks, list)
        and bool(chunks)
        and all(
            isinstance(each, dict) and "text" in each and each.keys().isdisjoint(SPAN_FIELDS)
            for each in chunks
        )
    )


def _utterances(dataset: Record) -> Iterator[Any]:
    """Of a whole dataset, or of the benchmark's `{"Intent": [...]}`."""
    intents = dataset.get("intents")
    for intent in (intents if isinstance(intents, dict) else dataset).values():
        listed = intent.get("utterances") if isinstance(intent, dict) else intent
        yield from listed if isinstance(listed, list) else ()


def _joined(utterance: Any) -> Record:
    if not _is_utterance(utterance) or not all(isinstance(each["text"], str) for each in utterance["data"]):
        raise BadRow(f"an utterance needs data, a list of chunks of text, but found {excerpt(utterance)}")
    text, spans = "", []
    for chunk in utterance["data"]:
        # The slot is what is to be extracted. The entity is its type, as in snips/datetime.
        if label := chunk.get("slot_name") or chunk.get("entity"):
            spans.append(
                {"start": len(text), "end": len(text + chunk["text"]), "label": label, "text": chunk["text"]}
            )
        text += chunk["text"]
    return {"text": text, "spans": spans}

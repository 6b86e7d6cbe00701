"""Prodigy, which keeps what was turned down: whole examples, and single spans."""

from collections.abc import Iterator

from ...files import InputFile
from ...options import ReadOptions
from . import Record, Rewrite

_TURNED_DOWN = ("reject", "ignore")


def rewriter(file: InputFile, head: list[Record], options: ReadOptions) -> Rewrite | None:
    def rewrite(record: Record, line: int) -> Iterator[Record]:
        if record.get("answer") in _TURNED_DOWN:
            file.note(line, "rejected or ignored examples were skipped")
            return
        if isinstance(spans := record.get("spans"), list):
            kept = [span for span in spans if _answer(span) not in _TURNED_DOWN]
            if len(kept) < len(spans):
                file.note(line, "examples have rejected or ignored spans, which were dropped")
            record = record | {"spans": kept}
        # The interface `ner` asks about one span at a time.
        if partial := record.get("_view_id") == "ner":
            file.note(line, "yes-or-no answers were joined by text, and may not cover all of its entities")
        if "_input_hash" in record:
            who = record.get("_annotator_id") or record.get("_session_id") or "anonymous"
            record = record | {"id": record["_input_hash"], "annotator": who, "_partial": partial}
        # Once a person has answered, the model's failure no longer matters.
        meta = record.get("meta")
        error = record.get("error") or (meta.get("error") if isinstance(meta, dict) else None)
        yield record | {"error": None if "answer" in record else error}

    return rewrite if any(map(_is_example, head)) else None


def _answer(value: object) -> object:
    return value.get("answer") if isinstance(value, dict) else None


def _is_example(record: Record) -> bool:
    spans = record.get("spans")
    return (
        record.get("answer") in ("accept", *_TURNED_DOWN)
        or "_input_hash" in record
        or (isinstance(spans, list) and (isinstance(record.get("meta"), dict) or any(map(_answer, spans))))
    )

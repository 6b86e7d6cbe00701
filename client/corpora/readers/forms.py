"""One record to an entry, in each of its three forms: inline marks, character spans, or tokens and tags."""

from ..entry import Entry
from ..files import BadRow, InputFile, excerpt
from ..offsets import placed
from ..options import ReadOptions
from ..spans import tidy_sentence, trimmed
from ..tags import TagReader
from .cells import as_list
from .inline import marked_entry
from .span_lists import claims, unplaced_pairs
from .tools import Record


def _text(record: Record, field: str) -> str:
    if field not in record:
        raise BadRow(f"the field {excerpt(field)} is missing")
    value = record[field]
    if isinstance(value, list | dict | bool):
        raise BadRow(f"the field {excerpt(field)} holds {excerpt(value)}, not text")
    return "" if value is None else str(value)


def from_marks(file: InputFile, field: str, record: Record, line: int, split: str | None) -> Entry:
    return marked_entry(_text(record, field), file, line, split)


def from_offsets(
    file: InputFile,
    options: ReadOptions,
    text_field: str,
    span_field: str,
    label_key: str | None,
    record: Record,
    line: int,
    split: str | None,
) -> Entry:
    text = _text(record, text_field)
    if record.get(span_field) is None:
        file.note(line, f"rows without {excerpt(span_field)} were read as having no spans")
    stated = claims(as_list(record.get(span_field)), label_key)
    spans = placed(text, stated, options.offsets, file, line)
    confidences = {
        trimmed(text, span): claim.confidence
        for claim, span in zip(stated, spans, strict=True)
        if claim.confidence is not None
    }
    error = record.get("error") if span_field in ("spans", "predictions") else None
    return Entry(
        tidy_sentence(text, spans, file, line),
        file.name,
        line,
        split=split,
        unplaced=unplaced_pairs(as_list(record["unplaced"])) if "unplaced" in record else (),
        confidences=confidences or None,
        error=error if isinstance(error, str) and error.strip() else None,
        id=_word(record.get("id")),
        annotator=_word(record.get("annotation_id")) or _word(record.get("annotator")),
        partial=record.get("_partial") is True,
    )


def _word(value: object) -> str | None:
    return None if value in (None, "") else str(value)


def from_tags(
    file: InputFile,
    reader: TagReader,
    token_field: str,
    tag_field: str,
    record: Record,
    line: int,
    split: str | None,
) -> Entry:
    tokens, tags = as_list(record.get(token_field), words=True), as_list(record.get(tag_field))
    if not set(map(type, tokens)) <= {str, int, float} or not set(map(type, tags)) <= {str, int}:
        raise BadRow(f"{token_field} and {tag_field} must be lists of strings or numbers")
    if token_field not in record:
        raise BadRow(f"the field {excerpt(token_field)} is missing")
    sentence = reader.sentence([str(token).strip() or str(token) for token in tokens], tags)
    return Entry(tidy_sentence(sentence.text, sentence.spans, file, line), file.name, line, split=split)

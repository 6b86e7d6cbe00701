"""Adapters for annotation tools whose records have a shape of their own, in JSON, Parquet or a table.

To add one, write a function and list it in `find_adapter`. Given a file's first records, it returns None if
they are not its tool's. Otherwise it returns a function that converts one record to plain `text` and `spans`.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..files import BadRow, InputFile, excerpt
from ..options import ReadOptions
from ..tables import field_key
from .label_studio import label_studio_adapter, label_studio_min_adapter
from .schema import SPAN_FIELDS, TAG_FIELDS, Record, Rewrite, as_list
from .span_fields import parse_spans

ESCAPED = "text_escaped"

_ARGILLA_SOURCES = ("annotation", "prediction")
_UNANNOTATED = "records that nobody annotated were left out"

_TURNED_DOWN = ("reject", "ignore")


def find_adapter(file: InputFile, head: list[Record], options: ReadOptions) -> Rewrite | None:
    """The first adapter that recognises the records gets them."""
    adapters = (
        escaped_adapter,
        label_studio_adapter,
        label_studio_min_adapter,
        argilla_adapter,
        prodigy_adapter,
        doccano_adapter,
        snips_adapter,
    )
    found = (adapter(file, head, options) for adapter in adapters)
    return next(filter(None, found), None)


def escaped_adapter(file: InputFile, head: list[Record], options: ReadOptions) -> Rewrite | None:
    """The CSV of `client extract`, where a text that a spreadsheet would run has an apostrophe before it."""

    def rewrite(record: Record, line: int) -> Iterator[Record]:
        if record.get(ESCAPED) and len(str(record.get("text"))) > len(exact_text(record)):
            spans = [
                {"start": each.start - 1, "end": each.end - 1, "label": each.label, "score": each.confidence}
                | {"text": each.quote, "value": each.value}
                for each in parse_spans(record.get("spans"))
            ]
            record = record | {"spans": spans}
        yield record | {"text": exact_text(record)} if record.get(ESCAPED) else record

    return rewrite if any(ESCAPED in record for record in head) else None


def exact_text(record: Record) -> str:
    """The original text. `text_escaped` holds it as a JSON string, or is `true` if only `'` was added."""
    with suppress(ValueError):
        if isinstance(text := json.loads(str(record[ESCAPED])), str):
            return text
    return str(record.get("text")).removeprefix("'")


def argilla_adapter(file: InputFile, head: list[Record], options: ReadOptions) -> Rewrite | None:
    """Argilla: `annotation` and `prediction` in version 1, and responses to questions in version 2."""
    names = {name for record in head for name in record}
    wanted = options.label_column and field_key(options.label_column)

    def version_1(record: Record, line: int) -> Iterator[Record]:
        predicted = options.as_predictions and "prediction" in names
        source = wanted or ("prediction" if predicted else "annotation")
        if source == "annotation" and str(record.get("status")).lower() == "discarded":
            file.note(line, "discarded records were left out")
        elif source == "annotation" and record.get(source) in (None, ""):
            file.note(line, _UNANNOTATED)
        else:
            kept = {name: record[name] for name in record if name == source or name not in _ARGILLA_SOURCES}
            yield kept | {"labelled_by": "model" if source == "prediction" else "person"}

    def version_2(record: Record, line: int) -> Iterator[Record]:
        record = _flat(record)
        data = {name: value for name, value in record.items() if "." not in name}
        answers = as_list(record.get(f"{questions[0]}.responses"))
        states = as_list(record.get(f"{questions[0]}.responses.status")) or [None] * len(answers)
        pairs = zip(answers, states, strict=False)
        given = [spans for spans, state in pairs if spans is not None and state in (None, "submitted")]
        if not given:
            file.note(line, _UNANNOTATED)
        for number, spans in enumerate(given, 1):
            answer = {wanted or "spans": spans, "annotator": number, "labelled_by": "person"}
            yield data | answer | {"_task_id": data.get("id", line)}

    unfinished = any(record.get("annotation", "") is None for record in head)
    only_labels = names.intersection(SPAN_FIELDS + TAG_FIELDS) == {"annotation"}
    if only_labels and (unfinished or names & {"prediction", "annotation_agent", "status"}):
        return version_1
    questions = sorted(
        {
            name.removesuffix(".responses")
            for record in head
            for name, value in _flat(record).items()
            if name.endswith(".responses") and _has_spans(value)
        }
    )
    questions = [name for name in questions if wanted in (None, name)]
    if len(questions) > 1:
        raise BadRow(
            f"{' and '.join(questions)} each hold spans: choose one, as in --label-column {questions[0]}"
        )
    return version_2 if questions else None


def _flat(record: Record) -> Record:
    """As `to_list(flatten=True)` and `to_datasets` give it."""
    fields, responses = record.get("fields"), record.get("responses")
    if not (isinstance(fields, dict) and isinstance(responses, dict)):
        return record
    flat = {"id": record.get("id"), "metadata": record.get("metadata")} | {
        field_key(name): value for name, value in fields.items()
    }
    for question, given in responses.items():
        answers = [each for each in as_list(given) if isinstance(each, dict)]
        flat[f"{field_key(question)}.responses"] = [each.get("value") for each in answers]
        flat[f"{field_key(question)}.responses.status"] = [each.get("status") for each in answers]
    return flat


def _has_spans(answers: Any) -> bool:
    lists = [each for each in as_list(answers) if isinstance(each, list)]
    return any(isinstance(span, dict) and "start" in span for spans in lists for span in spans)


def prodigy_adapter(file: InputFile, head: list[Record], options: ReadOptions) -> Rewrite | None:
    """Prodigy, whose exports also hold the examples and spans that were rejected or ignored."""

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
        record = record | {"_partial": record.get("_view_id") == "ner"}
        if "_input_hash" in record:
            who = record.get("_annotator_id") or record.get("_session_id") or "anonymous"
            record = record | {"_task_id": record["_input_hash"], "annotator": who}
        if "answer" in record:  # The labels are now a person's, and the model's failure no longer matters.
            yield record | {"labelled_by": "person", "error": None}
            return
        meta = record.get("meta")
        yield record | {
            "error": record.get("error") or (meta.get("error") if isinstance(meta, dict) else None)
        }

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


def doccano_adapter(file: InputFile, head: list[Record], options: ReadOptions) -> Rewrite | None:
    """doccano repeats the fields that were imported. Old versions list all users' spans in one record."""
    if any(_users(record) for record in head):
        return _by_user
    is_reviewed = any(isinstance(each.get("comments"), list) and "labelled_by" in each for each in head)
    # The output of `extract` has `spans`, and may repeat the `comments` of its input.
    return _reviewed if is_reviewed and not any("spans" in each for each in head) else None


def _reviewed(record: Record, line: int) -> Iterator[Record]:
    yield record | {"labelled_by": "person"} if record.get("labelled_by") == "model" else record


def _users(record: Record) -> dict[str, list[Any]]:
    spans = record.get("annotations")
    users = defaultdict(list)
    if isinstance(spans, list) and all(isinstance(span, dict) and "user" in span for span in spans):
        for span in spans:
            users[str(span["user"])].append(span)
    return users


def _by_user(record: Record, line: int) -> Iterator[Record]:
    if not (users := _users(record)):
        yield record
    for user, spans in users.items():
        answer = {"annotations": spans, "annotator": user, "labelled_by": "person"}
        yield record | answer | {"_task_id": record.get("id", line)}


def snips_adapter(file: InputFile, head: list[Record], options: ReadOptions) -> Rewrite | None:
    """Snips NLU: an utterance is a list of chunks of text, and some chunks name a slot."""

    def rewrite(utterance: Record, line: int) -> Iterator[Record]:
        yield {name: value for name, value in utterance.items() if name != "data"} | _joined(utterance)

    return rewrite if "text" not in head[0] and any(map(is_snips_utterance, head)) else None


def is_snips_utterance(value: Any) -> bool:
    chunks = value.get("data") if isinstance(value, dict) else None
    return (
        isinstance(chunks, list)
        and bool(chunks)
        and all(
            isinstance(each, dict)
            and "text" in each
            and each.keys().isdisjoint(SPAN_FIELDS + TAG_FIELDS)
            and not any(isinstance(value, list) for value in each.values())
            for each in chunks
        )
    )


def _joined(utterance: Any) -> Record:
    if not is_snips_utterance(utterance) or not all(
        isinstance(each["text"], str) for each in utterance["data"]
    ):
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

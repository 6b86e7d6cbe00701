"""Argilla: `annotation` and `prediction` in version 1, and responses to questions in version 2."""

from collections.abc import Iterator
from typing import Any

from ...files import BadRow, InputFile
from ...options import ReadOptions
from ...tables import field_key
from ..cells import as_list
from ..field_names import SPAN_FIELDS, TAG_FIELDS
from . import Record, Rewrite

_SOURCES = ("annotation", "prediction")
_UNANNOTATED = "records that nobody annotated were left out"


def rewriter(file: InputFile, head: list[Record], options: ReadOptions) -> Rewrite | None:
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
            yield {name: record[name] for name in record if name == source or name not in _SOURCES}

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
            yield {"id": line} | data | {wanted or "spans": spans, "annotator": number}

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
    flat = {"id": record.get("id")} | {field_key(name): value for name, value in fields.items()}
    for question, given in responses.items():
        answers = [each for each in as_list(given) if isinstance(each, dict)]
        flat[f"{field_key(question)}.responses"] = [each.get("value") for each in answers]
        flat[f"{field_key(question)}.responses.status"] = [each.get("status") for each in answers]
    return flat


def _has_spans(answers: Any) -> bool:
    lists = [each for each in as_list(answers) if isinstance(each, list)]
    return any(isinstance(span, dict) and "start" in span for spans in lists for span in spans)

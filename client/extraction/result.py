"""What an extractor found in a text: as an object, as a record, and as columns of a frame."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

import polars as pl

from ...grammars import Mention
from ..core import Intent, LabelledBy, Sentence, Span
from ..data.frames import column_names, library_of
from ..data.records import INTENT_FIELDS, Metadata, metadata_of, native_record, native_span
from ..data.tables import field_key
from ..errors import InputError
from ..runs.runner import Job
from ..systems.replies import outcome_of
from .documents import Document
from .highlight import for_notebook, marked

_MAX_IN_A_NOTEBOOK = 50
_OUTPUT_KEYS = ("text", "spans", "unplaced", "truncated", "error", "labelled_by", "teacher_saw")
_SPAN = {
    "start": pl.Int64,
    "end": pl.Int64,
    "label": pl.String,
    "text": pl.String,
    "confidence": pl.Float64,
    "value": pl.String,
}
COLUMNS = pl.Schema(
    {
        "spans": pl.List(pl.Struct(_SPAN)),
        "unplaced": pl.List(pl.Struct({"label": pl.String, "value": pl.String})),
        "truncated": pl.Boolean(),
        "error": pl.String(),
        "labelled_by": pl.String(),
        "teacher_saw": pl.String(),
    }
)
INTENT_COLUMNS = pl.Schema({"intent": pl.String(), "intent_confidence": pl.Float64()})


@dataclass(frozen=True, slots=True)
class Extraction(Sentence):
    unplaced: tuple[Mention, ...] = ()
    """Values that are not in the text, or that were given an unknown label."""
    truncated: bool = False
    """A reply reached the token limit, so spans may be missing."""
    error: str | None = None
    """Why the text, or a part of it, could not be labelled."""
    fields: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The record that the text came in."""
    confidences: Mapping[Span, float] = field(default_factory=dict, hash=False, repr=False)
    """From 0 to 1, for the spans that have one."""
    transient: bool = field(default=False, repr=False)
    """Whether the error may be temporary, so that another call tries the text again."""
    intent_ranking: tuple[Intent, ...] | None = field(default=None, repr=False)
    """The likeliest intents, even if `intent` is None for its low confidence. None without `--intents`."""
    role_labels: Collection[str] = field(default=(), compare=False, repr=False)
    """As in `Extractor`."""

    def to_dict(self) -> dict[str, Any]:
        """The native format. An input field that has one of its names is kept as `input_NAME`."""
        native = native_record(self)
        for span, written in zip(self.spans, native["spans"], strict=True):
            if span in self.confidences:
                written["confidence"] = round(self.confidences[span], 4)
        return self.input_fields() | native | self.predicted_intent() | self.status()

    def input_fields(self) -> dict[str, Any]:
        """The input record's fields. `text` keeps its place among them, or else comes last."""
        record: dict[str, Any] = {}
        for name, value in self.fields.items():
            clashes = name in _OUTPUT_KEYS and not (name == "text" and (value or "") == self.text)
            if self.intent_ranking is not None:
                clashes |= field_key(name) in (*INTENT_FIELDS, *INTENT_COLUMNS)
            record[unused_name(name, self.fields) if clashes else name] = value
        return record | {"text": self.text}

    def predicted_intent(self) -> dict[str, Any]:
        """Empty unless intents are predicted."""
        if self.intent_ranking is None:
            return {}
        confidence = self.intent_confidence
        return {"intent": self.intent, "intent_confidence": confidence and round(confidence, 4)}

    def status(self) -> dict[str, Any]:
        """Any predicted intent, who labelled the text, and what went wrong, if anything."""
        unplaced = [mention._asdict() for mention in self.unplaced]
        labelled_by = None if self.labelled_by == "person" else self.labelled_by
        status = self.predicted_intent() | {
            "unplaced": unplaced,
            "truncated": self.truncated,
            "error": self.error,
            "labelled_by": labelled_by,
            "teacher_saw": self.teacher_saw,
        }
        return {name: value for name, value in status.items() if value}

    def quoted_spans(self) -> list[dict[str, Any]]:
        """The spans with their text, for outputs that are not read by offset."""
        return [
            native_span(span)
            | {"text": self.value(span)}
            | ({"confidence": round(self.confidences[span], 4)} if span in self.confidences else {})
            for span in self.spans
        ]

    def _repr_html_(self) -> str:
        """For a notebook."""
        return Extractions([self])._repr_html_()


class Extractions(list[Extraction]):
    """A list that a notebook shows with its spans highlighted."""

    def _repr_html_(self) -> str:
        lines = []
        for each in self[:_MAX_IN_A_NOTEBOOK]:
            lines.append("".join(marked(each, each.confidences)))
            lines += [f"<small>No answer: {escape(each.error)}</small>"] if each.error else []
        rest = len(self) - _MAX_IN_A_NOTEBOOK
        return for_notebook(lines + [f"… and {rest:,} more"] * (rest > 0))


def unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name = f"input_{name}"
    return name


def unlabelled(document: Document) -> Extraction:
    """A text that is left for a person to label."""
    metadata = _metadata(document, "nobody")
    return Extraction(
        document.text, fields=document.fields, file=document.file, line=document.line, **metadata
    )


def _metadata(document: Document, labelled_by: LabelledBy, teacher_saw: str | None = None) -> Metadata:
    fields = {field_key(name): value for name, value in document.fields.items()}
    metadata = metadata_of(fields)
    metadata["labelled_by"], metadata["teacher_saw"] = labelled_by, teacher_saw
    if metadata.get("document") == document.text.strip():  # That field holds the text itself.
        metadata["document"] = None
    return metadata


def extraction_of(document: Document, job: Job, min_confidence: float | None = None) -> Extraction:
    system = job.system
    found = outcome_of(document.text, job.answers, system.reader)
    confidences = [p.confidence for p in found.predictions] + [each.confidence for each in found.intents]
    if min_confidence is not None and set(confidences) == {None}:
        _check_gives_confidence(job)
    metadata, ranking = _metadata(document, "model", system.teacher_saw), None
    if system.recipe.intents:
        # Only a language model can make an intent up.
        ranking = tuple(each for each in found.intents if not system.reader or each.name in system.intents)
        name, confidence = ranking[0] if ranking else (None, None)
        metadata["intent"] = name if (confidence or 0) >= (min_confidence or 0) else None
        metadata["intent_confidence"] = confidence
    spans: dict[Span, float | None] = {}
    unplaced: dict[Mention, None] = {}
    for label, value, start, end, confidence in found.predictions:
        if (confidence or 0) < (min_confidence or 0):  # a span without a confidence fails any threshold
            continue
        is_known = system.external or label in system.labels or label in system.direct_labels
        if start is not None and end is not None and is_known:
            normalised, text = system.normaliser.value_of(label, value), document.text[start:end]
            spans[Span(start, end, label, normalised, text=text, confidence=confidence)] = confidence
        else:
            unplaced[Mention(label, value)] = None
    return Extraction(
        document.text,
        tuple(sorted(spans)),
        tuple(unplaced),
        found.truncated,
        job.failure or found.refusal or found.fault,
        document.fields,
        {span: confidence for span, confidence in spans.items() if confidence is not None},
        job.failure is not None,
        ranking,
        system.spec.role_labels,
        file=document.file,
        line=document.line,
        **metadata,
    )


def _check_gives_confidence(job: Job) -> None:
    """Raises InputError for a system without confidences, where a threshold would mislead."""
    replies = (reply for answer in job.answers for each in answer.exchanges for reply in each.replies)
    if not job.system.reader:
        raise InputError(
            f"{job.system.recipe.system} gives its spans no confidence, so --min-confidence cannot apply. "
            "Leave it out, or use --system crf."
        )
    if not any(reply.logprobs for reply in replies):
        raise InputError(
            "The server gives no log probabilities, so spans have no confidence and --min-confidence cannot "
            "apply. Leave it out, or use a recipe with votes."
        )


def result_columns(found: Sequence[Extraction]) -> pl.DataFrame:
    """The columns have the same types whatever was found."""
    columns = {
        "spans": [each.quoted_spans() for each in found],
        "unplaced": [[mention._asdict() for mention in each.unplaced] for each in found],
        "truncated": [each.truncated for each in found],
        "error": [each.error for each in found],
        "labelled_by": [each.labelled_by for each in found],
        "teacher_saw": [each.teacher_saw for each in found],
    }
    frame = pl.DataFrame(columns, COLUMNS)
    intents = [each.predicted_intent() for each in found]
    return frame.hstack(pl.DataFrame(intents, INTENT_COLUMNS)) if any(intents) else frame


def with_results(frame: Any, found: Sequence[Extraction]) -> Any:
    """A copy of the polars, pandas or `datasets` frame, with the results as more columns."""
    names: Collection[str] = column_names(frame)
    results = result_columns(found)
    renamed = {name: unused_name(name, names) for name in results.columns if name in names}
    match library_of(frame):
        case "polars":
            return frame.rename(renamed).hstack(results)
        case "pandas":
            return frame.rename(columns=renamed).assign(**results.to_dict(as_series=False))
    frame = frame.rename_columns(renamed)
    for column in results:
        frame = frame.add_column(column.name, column.to_arrow(compat_level=pl.CompatLevel.oldest()))
    return frame

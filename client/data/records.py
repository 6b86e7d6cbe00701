"""Records: what a reader yields, the fields that hold metadata, and the native JSON format."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

import orjson

from ..core import Corpus, LabelledBy, Sentence, Span
from .files import InputFile
from .tables import field_key

SPLITS = ("train", "dev", "test")
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "devel", "development", "val", "valid", "validation", "testa"], "dev"),
    **dict.fromkeys(["test", "testing", "testb"], "test"),
}

# In order of preference.
ID_FIELDS = ("id", "sent_id", "sentence_id", "utterance_id", "slurp_id")
DOCUMENT_FIELDS = (
    *("document", "doc_id", "document_id", "docid", "doc_key", "pmid"),
    *("dialogue_id", "dialog_id", "conversation_id"),
)
INTENT_FIELDS = ("intent", "intent_name")
RASA_FALLBACK = "nlu_fallback"
"""What Rasa gives in place of an intent that it is not sure of."""

_RARE_FIELDS = frozenset({"intent_confidence", "labelled_by", "picked", "cats", "slurp_id"})

_NATIVE_KEYS = ("id", "document", "intent", "intent_confidence", "teacher_saw")
_STORED_KEYS = ("file", "line", "position", "split")


class Entry(NamedTuple):
    """A sentence, with what only reading and scoring need to know of it."""

    sentence: Sentence
    unplaced: tuple[tuple[str, str], ...] = ()
    """Labels and values that `client extract` was given but did not find in the text."""
    confidences: Mapping[Span, float] | None = None
    """From 0 to 1, for those of the sentence's spans that state one."""
    error: str | None = None
    """Why `client extract` could not label the text. Only a file read as predictions has such entries."""
    task_id: str | None = None
    """An id that all annotators' versions of this text share."""
    annotator: str | None = None
    partial: bool = False
    """Whether the record accepts or rejects only some spans. Records with the same `task_id` cover others."""
    running_text: bool = False
    """Whether the layout holds continuous text, as CoNLL does, so that a file may be one document."""
    truncated: bool = False
    """Whether its spans come from a reply that reached the token limit."""
    picked: bool = False
    """Whether `pick` wrote it. Its spans are then only suggestions, until a person has checked them."""
    whole_document: bool = False
    """Whether its layout holds documents, as BRAT does. `--group-column none` cuts them up."""

    @property
    def place(self) -> str:
        file, line = self.sentence.file, self.sentence.line
        return f"{file}, line {line}" if line else str(file)


class Metadata(TypedDict, total=False):
    """The fields of `Sentence` that a record can state."""

    id: str | None
    document: str | None
    intent: str | None
    intent_confidence: float | None
    labelled_by: LabelledBy
    teacher_saw: str | None
    split: str | None


def make_sentence(
    text: str, spans: tuple[Span, ...], file: InputFile, line: int, **metadata: Unpack[Metadata]
) -> Sentence:
    if spans and metadata.get("labelled_by") == "nobody":  # Someone has filled in a file of `pick`.
        metadata["labelled_by"] = "person"
    if metadata.get("document") == text:  # The field `document` holds the text itself.
        metadata["document"] = None
    position = None
    if document := metadata.get("document"):
        position = file.positions[document]
        file.positions[document] += 1
    return Sentence(text, spans, file=file.source, line=line or None, position=position, **metadata)


def numbered_document(file: str | None, number: int) -> str:
    """The name of a document that has none in its file."""
    return f"{file}#{number}"


def metadata_of(fields: Mapping[str, Any], group_column: str | None = None) -> Metadata:
    """A record's metadata, from its own fields or its `meta` or `metadata`. Names must be `field_key`s."""
    if isinstance(meta := fields.get("meta") or fields.get("metadata"), dict):
        own = {name: value for name, value in fields.items() if value is not None}
        fields = {field_key(name): value for name, value in meta.items()} | own
    found: Metadata = {}
    for key, name in _naming_fields(tuple(fields), group_column):
        if value := as_name(fields[name]):
            found.setdefault(key, value)
    if isinstance(intent := fields.get("intent"), dict):  # as Rasa's /model/parse gives it
        found["intent"] = None if intent.get("name") == RASA_FALLBACK else as_name(intent.get("name"))
        found["intent_confidence"] = _probability(intent.get("confidence"))
    if not _RARE_FIELDS.isdisjoint(fields):
        found.update(_rare_metadata(fields))
    return found


@lru_cache(256)
def _naming_fields(
    names: tuple[str, ...], group_column: str | None
) -> list[tuple[Literal["id", "document", "intent"], str]]:
    """Which fields may hold the id, the document and the intent. Most of a file's records have the same."""
    documents: Sequence[str] = DOCUMENT_FIELDS
    if group_column:
        documents = [field_key(group_column), field_key(group_column.rpartition(".")[2])]
    return [
        *(("id", name) for name in ID_FIELDS if name in names),
        *(("document", name) for name in documents if name in names),
        *(("intent", name) for name in INTENT_FIELDS if name in names),
    ]


def _rare_metadata(fields: Mapping[str, Any]) -> Metadata:
    found: Metadata = {}
    if (confidence := _probability(fields.get("intent_confidence"))) is not None:
        found["intent_confidence"] = confidence
    if (labelled_by := fields.get("labelled_by")) in ("model", "nobody"):
        found["labelled_by"] = labelled_by
    if labelled_by == "model":
        found["teacher_saw"] = as_name(fields.get("teacher_saw"))
    if "picked" in fields:  # Some outputs of `pick` hold its split in comments or in `meta`.
        found["split"] = SPLIT_WORDS.get(str(fields.get("split")))
    if "slurp_id" in fields and "action" in fields:  # SLURP's own `intent` sometimes lacks the scenario.
        found["intent"] = f"{fields.get('scenario')}_{fields['action']}"
    categories = fields.get("cats")  # doccano's
    if "intent" not in fields and isinstance(categories, list) and len(categories) == 1:
        found["intent"] = as_name(categories[0])
    return found


def is_truncated(fields: Mapping[str, Any]) -> bool:
    """Whether `extract` marked the record so, and no person has corrected it since."""
    if fields.get("labelled_by") == "person":
        return False
    return str(_mark(fields, "truncated")).lower() == "true"


def is_picked(fields: Mapping[str, Any]) -> bool:
    return _mark(fields, "picked") in ("varied", "unsure")


def _mark(fields: Mapping[str, Any], name: str) -> object:
    meta = fields.get("meta")
    return fields.get(name) or (isinstance(meta, dict) and meta.get(name))


def as_name(value: object) -> str | None:
    """An id, document or intent as text. pandas holds whole numbers as floats, and a blank as NaN."""
    if isinstance(value, str):
        # JSON can hold half of a surrogate pair, which could not be written again.
        return (
            value if value.isascii() else value.encode(errors="backslashreplace").decode()
        ).strip() or None
    if value is None or value != value or isinstance(value, list | dict | bool):
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _probability(value: Any) -> float | None:
    try:
        number = float(value)  # A table's cell holds it as text.
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number <= 1 else None


def native_record(sentence: Sentence) -> dict[str, Any]:
    """The text and its spans in the native format, without the sentence's metadata."""
    return {"text": sentence.text, "spans": list(map(native_span, sentence.spans))}


def training_record(sentence: Sentence) -> dict[str, Any]:
    """All that a system can learn from it: the text, the spans and any intent."""
    return native_record(sentence) | _known(sentence, ["intent"])


def native_span(span: Span) -> dict[str, Any]:
    written = {"start": span.start, "end": span.end, "label": span.label}
    return written if span.value is None else written | {"value": span.value}


def native_metadata(sentence: Sentence) -> dict[str, Any]:
    """The other keys of the native format, where they are known."""
    known = _known(sentence, _NATIVE_KEYS)
    return known if sentence.labelled_by == "person" else known | {"labelled_by": sentence.labelled_by}


def native_lines(corpus: Corpus, only: str | None = None) -> Iterator[bytes]:
    """The corpus as JSONL. Lines have a `split` if the corpus has several, or if every record had one."""
    splits = [only] if only else list(corpus.splits)
    for split in splits:
        sentences = corpus.splits[split]
        all_stated = not only and all(sentence.split for sentence in sentences)
        for sentence in sentences:
            record = native_record(sentence) | native_metadata(sentence)
            if len(splits) > 1 or all_stated:
                record["split"] = split if len(splits) > 1 else sentence.split
            yield orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)


def sentence_to_dict(sentence: Sentence) -> dict[str, Any]:
    """Every field, for storage: the native format, with `file`, `line`, `position` and `split`."""
    return native_record(sentence) | native_metadata(sentence) | _known(sentence, _STORED_KEYS)


def sentence_from_dict(record: Mapping[str, Any]) -> Sentence:
    """The inverse of `sentence_to_dict`. It checks nothing, so users' files go through the readers."""
    spans = tuple(Span(**span) for span in record["spans"])
    metadata = {key: record[key] for key in (*_NATIVE_KEYS, "labelled_by", *_STORED_KEYS) if key in record}
    return Sentence(record["text"], spans, **metadata)


def _known(sentence: Sentence, keys: Sequence[str]) -> dict[str, Any]:
    return {key: value for key in keys if (value := getattr(sentence, key)) is not None}

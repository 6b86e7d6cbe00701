"""Records with named fields, from JSON or a table: inline marks, character spans, or tokens and tags."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from typing import Any

from ..files import BadRow, InputFile, excerpt
from ..options import ReadOptions
from ..records import SPLIT_WORDS, Entry, Metadata, as_name, is_picked, is_truncated, metadata_of
from ..spans import check_on_words, clean_sentence, resolve_offsets, trimmed
from ..tables import field_key
from ..tags import TagReader
from .field_roles import NOT_SPANS, RoleFinder, Roles
from .lines import marked_entry
from .offsets import PLAIN, Convention, Stated, find_convention
from .paths import lookup
from .schema import Record, Rewrite, as_list, holds_annotations, unplaced_pairs
from .span_fields import parse_spans
from .tools import find_adapter
from .unnest import along_path, by_sentence

_SPLIT_FIELDS = ("partition", "split")
_OTHER_MARKS = re.compile(r"\]\(\w+\)|</\w+>")
_HEAD_RECORDS = 1000
_SAMPLE, _SAMPLE_SPANS = 500, 50  # records, and spans of each, that show how offsets count


def read_records(
    file: InputFile,
    records: Iterable[tuple[int, Record]],
    options: ReadOptions,
    tag_names: Callable[[str], Sequence[str]] = lambda field: (),
) -> Iterator[Entry]:
    """`tag_names` gives what the file's metadata calls a field's integer tags."""
    key = cache(field_key)
    rest: Iterator[tuple[int, Record]] = (
        (line, {key(name): value for name, value in record.items()}) for line, record in records
    )
    head = list(islice(rest, _HEAD_RECORDS))
    # `extract` repeats its input's fields, gold labels among them, beside its own.
    if options.as_predictions and not options.label_column and any("spans" in record for _, record in head):
        options = replace(options, label_column="spans")
    try:
        for adapter in (find_adapter, along_path, by_sentence):
            if head and (rewrite := adapter(file, [record for _, record in head], options)):
                rest = _rewritten(file, chain(head, rest), rewrite)
                head = list(islice(rest, _HEAD_RECORDS))
        if not head:
            return
        finder = RoleFinder(file, [record for _, record in head], options)
        roles = finder.roles()
        group_column = options.group_column
        if group_column and group_column.isdecimal():
            group_column = finder.chosen(group_column)
        tags = TagReader(options.tag_names or (tag_names(roles.labels) if roles.form == "tags" else ()))
        confirmed = False
        if roles.form == "marks":
            convert = partial(from_marks, file, roles.labels)
        elif roles.form == "tags":
            convert = partial(from_tags, file, tags, roles.tokens or str(roles.text), roles.labels)
        else:
            if not options.label_column:
                _note_other_labels(file, head, roles.labels)
            convention, confirmed = _convention(file, roles, head, rest, options)
            convert = partial(from_offsets, file, options, roles, convention)
    except BadRow as fault:
        raise file.error(head[0][0], fault) from None
    split_field = next((name for name in _SPLIT_FIELDS if any(_split(r, name) for _, r in head)), None)
    spans = 0
    for line, record in chain(head, rest):
        try:
            metadata = _metadata(record, group_column, options.label_column)
            if split_field:
                metadata["split"] = _split(record, split_field)
                if not metadata["split"]:
                    raise BadRow(
                        f"{split_field} is {excerpt(record.get(split_field))}, not train, dev or test"
                    )
            entry = convert(record, line, metadata)
        except BadRow as fault:
            file.reject(line, fault)
            continue
        spans += len(entry.sentence.spans)
        if entry.sentence.text.strip():
            yield entry
        else:
            file.note(line, "rows without text were skipped")
    if roles.form == "spans" and options.offsets is None and not confirmed:
        check_on_words(file, spans)
    tags.check_share(file)


def _rewritten(
    file: InputFile, records: Iterable[tuple[int, Record]], rewrite: Rewrite
) -> Iterator[tuple[int, Record]]:
    for line, record in records:
        try:
            yield from ((line, plain) for plain in rewrite(record, line))
        except BadRow as fault:
            file.reject(line, fault)


def _metadata(record: Record, group_column: str | None, label_column: str | None) -> Metadata:
    # In the output of `extract`, `labelled_by` describes `spans` and not the labels that the input had.
    if label_column and "spans" in record and (field := field_key(label_column).partition(".")[0]) != "spans":
        origin = record.get(field.replace("spans", "labelled_by")) if field.endswith("spans") else None
        record = record | {"labelled_by": origin}
    return metadata_of(record, group_column)


def _split(record: Record, field: str) -> str | None:
    return SPLIT_WORDS.get(str(record.get(field)).strip().lower())


def _convention(
    file: InputFile,
    roles: Roles,
    head: list[tuple[int, Record]],
    rest: Iterator[tuple[int, Record]],
    options: ReadOptions,
) -> tuple[Convention, bool]:
    """As `find_convention`. If no record of `head` has spans, more are moved there from `rest`."""
    sample: list[Stated] = []
    for at, (_, record) in enumerate(head):
        with suppress(BadRow):  # reported when its turn comes
            if (stated := _stated(record, roles, with_tokens=True)).spans:
                sample.append(stated._replace(spans=stated.spans[:_SAMPLE_SPANS]))
        if len(sample) == _SAMPLE:
            break
        if at == len(head) - 1 and not sample:
            head += islice(rest, _HEAD_RECORDS)
    convention, confirmed = find_convention(sample, options.offsets, roles.text, roles.tokens)
    if convention != PLAIN and sample and not options.offsets:
        file.note(0, convention.describe())
    return convention, confirmed


def _stated(record: Record, roles: Roles, *, with_tokens: bool) -> Stated:
    tokens = None
    if roles.tokens and with_tokens and (not roles.text or lookup(record, roles.tokens) is not None):
        tokens = _tokens(record, roles.tokens)
    offset = record.get("offset")
    return Stated(
        _text(record, roles.text) if roles.text else None,
        tokens,
        offset if type(offset) is int else 0,
        parse_spans(lookup(record, roles.labels), roles.keys),
    )


def _tokens(record: Record, field: str) -> list[str]:
    tokens = as_list(_field(record, field), words=True)
    if not set(map(type, tokens)) <= {str, int, float}:
        raise BadRow(f"the field {excerpt(field)} holds {excerpt(tokens)}, not text or a list of tokens")
    return [str(token).strip() or str(token) for token in tokens]


def _field(record: Record, field: str) -> Any:
    if (value := lookup(record, field)) is None and field not in record:
        raise BadRow(f"the field {excerpt(field)} is missing")
    return value


def _note_other_labels(file: InputFile, head: list[tuple[int, Record]], span_field: str) -> None:
    for line, record in head:
        for name, value in record.items():
            if record.get(span_field) == "" and isinstance(value, str) and _OTHER_MARKS.search(value):
                file.note_unread(line, "texts hold marks that are not written [label : value]")
            if (
                name != span_field.partition(".")[0]
                and not name.startswith(NOT_SPANS)
                and holds_annotations(value)
            ):
                file.note_unread(
                    line, f"the labels in {excerpt(name)} were not read: --label-column chooses them"
                )


def _text(record: Record, field: str) -> str:
    value = _field(record, field)
    if isinstance(value, list | dict | bool):
        raise BadRow(f"the field {excerpt(field)} holds {excerpt(value)}, not text")
    return "" if value is None else str(value)


def from_marks(file: InputFile, field: str, record: Record, line: int, metadata: Metadata) -> Entry:
    return marked_entry(_text(record, field), file, line, **metadata)


def from_offsets(
    file: InputFile,
    options: ReadOptions,
    roles: Roles,
    convention: Convention,
    record: Record,
    line: int,
    metadata: Metadata,
) -> Entry:
    with_tokens = convention.unit == "tokens" or not roles.text
    text, stated = convention.in_characters(_stated(record, roles, with_tokens=with_tokens))
    if not stated and lookup(record, roles.labels) is None:
        file.note(line, f"rows without {excerpt(roles.labels)} were read as having no spans")
    offsets = options.offsets if convention.unit == "characters" else "code-points"
    spans = resolve_offsets(text, stated, offsets, file, line)
    confidences = {
        trimmed(text, span): raw.confidence
        for raw, span in zip(stated, spans, strict=True)
        if raw.confidence is not None
    }
    error = record.get("error") if roles.labels in ("spans", "predictions") else None
    return Entry(
        clean_sentence(text, spans, file, line, **metadata),
        unplaced=unplaced_pairs(as_list(record["unplaced"])) if "unplaced" in record else (),
        confidences=confidences or None,
        error=error if isinstance(error, str) and error.strip() else None,
        task_id=as_name(record.get("_task_id", record.get("id"))),
        annotator=as_name(record.get("annotation_id")) or as_name(record.get("annotator")),
        partial=record.get("_partial") is True,
        truncated=roles.labels in ("spans", "predictions") and is_truncated(record),
        picked=is_picked(record),
    )


def from_tags(
    file: InputFile,
    reader: TagReader,
    token_field: str,
    tag_field: str,
    record: Record,
    line: int,
    metadata: Metadata,
) -> Entry:
    tags = as_list(lookup(record, tag_field))
    if not set(map(type, tags)) <= {str, int}:
        raise BadRow(f"{tag_field} must be a list of strings or numbers, but found {excerpt(tags)}")
    text, spans = reader.decode(_tokens(record, token_field), tags)
    return Entry(clean_sentence(text, spans, file, line, **metadata))

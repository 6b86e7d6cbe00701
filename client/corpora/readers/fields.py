"""Records with named fields, from JSON, Parquet or a table: which fields hold the text and the labels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice
from typing import Any

from ..entry import SPLIT_WORDS, Entry
from ..files import BadRow, InputFile, excerpt
from ..offsets import check_on_words, placed, tidy_sentence
from ..options import ReadOptions
from ..tables import field_key
from ..tags import TagReader, is_tag
from .cells import as_list
from .inline import OPENING, marked_entry
from .span_lists import claims, unplaced_pairs

Record = dict[str, Any]

INLINE_FIELDS = ("annot_utt", "sentence_annotation")
TEXT_FIELDS = ("text", "sentence", "utterance", "utt", "query", "content", "data", "input", "example")
TOKEN_FIELDS = ("tokens", "words", "token", "word")
TAG_FIELDS = ("ner_tags", "tags", "ner", "bio", "slot_tags", "slot_labels", "tag")
SPAN_FIELDS = ("spans", "entities", "ents", "labels", "label", "slots", "annotations", "annotation")
KNOWN_FIELDS = frozenset(INLINE_FIELDS + TEXT_FIELDS + TOKEN_FIELDS + TAG_FIELDS + SPAN_FIELDS)
_SPLIT_FIELDS = ("partition", "split")
_HEAD_RECORDS = 1000


def read_records(
    file: InputFile,
    records: Iterable[tuple[int, Record]],
    options: ReadOptions,
    tag_names: Callable[[str], Sequence[str]] = lambda field: (),
) -> Iterator[Entry]:
    """`tag_names` gives what the file's metadata calls a field's integer tags."""
    key = cache(field_key)
    keyed = ((line, {key(name): value for name, value in record.items()}) for line, record in records)
    head = list(islice(keyed, _HEAD_RECORDS))
    if not head:
        return
    try:
        convert = _converter(file, [record for _, record in head], options, tag_names)
    except BadRow as fault:
        raise file.error(head[0][0], fault) from None
    split_field = next((name for name in _SPLIT_FIELDS if any(_split(r, name) for _, r in head)), None)
    spans = 0
    for line, record in chain(head, keyed):
        # Prodigy keeps the examples that were turned down.
        if record.get("answer") in ("reject", "ignore"):
            file.note(line, "rejected or ignored examples were skipped")
            continue
        try:
            split = _split(record, split_field) if split_field else None
            if split_field and not split:
                raise BadRow(f"{split_field} is {excerpt(record.get(split_field))}, not train, dev or test")
            entry = convert(record, line, split)
        except BadRow as fault:
            raise file.error(line, fault) from None
        spans += len(entry.sentence.spans)
        if entry.sentence.text.strip():
            yield entry
        else:
            file.note(line, "rows without text were skipped")
    if convert.func is _from_offsets and options.offsets is None:
        check_on_words(file, spans)


def _split(record: Record, field: str) -> str | None:
    return SPLIT_WORDS.get(str(record.get(field)).strip().lower())


def _converter(
    file: InputFile, head: list[Record], options: ReadOptions, tag_names: Callable[[str], Sequence[str]]
) -> partial[Entry]:
    fields = list(dict.fromkeys(name for record in head for name in record))
    text_field, label_field = (_chosen(name, fields) for name in (options.text_column, options.label_column))
    if not label_field and (known := [name for name in INLINE_FIELDS if name in fields]) and not text_field:
        return partial(_from_marks, file, known[0])
    texts = [text_field] if text_field else [name for name in TEXT_FIELDS if name in fields]
    tokens = [text_field] if text_field else [name for name in TOKEN_FIELDS if name in fields] + texts
    offered = [label_field] if label_field else [name for name in SPAN_FIELDS + TAG_FIELDS if name in fields]
    kinds = {name: _kind(record.get(name) for record in head) for name in offered}
    spans, tags, empty = (
        [name for name in offered if kinds[name] == kind] for kind in ("spans", "tags", "empty")
    )
    if len(spans) > 1 or (len(tags) > 1 and not spans and "ner_tags" not in tags):
        names = spans or tags
        raise BadRow(f"{' and '.join(names)} each hold labels: choose one, as in --label-column {names[0]}")
    if spans and texts:
        return partial(_from_offsets, file, options, texts[0], spans[0])
    if tags and tokens:
        field = "ner_tags" if "ner_tags" in tags else tags[0]
        return partial(_from_tags, file, TagReader(options.tag_names or tag_names(field)), tokens[0], field)
    marked = [
        name
        for name in ([label_field or text_field] if label_field or text_field else fields)
        if name
        and any(isinstance(value := record.get(name), str) and OPENING.search(value) for record in head)
    ]
    # Our own output has empty lists of spans beside text that may hold any brackets.
    if empty and texts and (not marked or any(isinstance(record.get(empty[0]), list) for record in head)):
        return partial(_from_offsets, file, options, texts[0], empty[0])
    if len(marked) == 1:
        return partial(_from_marks, file, marked[0])
    if marked:
        raise BadRow(f"{' and '.join(marked)} each hold [label : value] text: choose one with --text-column")
    lacking = "spans, tags or [label : value] text" if tokens else "text"
    raise BadRow(
        f"found no {lacking} among the fields {excerpt(', '.join(fields))}. "
        "Name the fields with --text-column and --label-column"
    )


def _chosen(name: str | None, fields: list[str]) -> str | None:
    if name is None or field_key(name) in fields:
        return name and field_key(name)
    if name.isdecimal() and 1 <= int(name) <= len(fields):
        return fields[int(name) - 1]
    raise BadRow(f"there is no field {excerpt(name)} among {excerpt(', '.join(fields))}")


def _kind(values: Iterable[Any]) -> str:
    """What a field holds. A `label` may as well be the class of the whole sentence."""
    kind = "empty"
    for value in values:
        if isinstance(value, str) and OPENING.search(value) and not value.lstrip().startswith(("[{", "[[")):
            return "other"
        try:
            items = as_list(value)
        except BadRow:
            kind = "other"
            continue
        if items and isinstance(items[0], dict | list | tuple):
            return "spans"
        numbers = all(str(item).isdigit() for item in items) and (len(items) > 1 or isinstance(value, list))
        spelled = items != ["null"] and all(is_tag(str(item)) for item in items)
        if items and (numbers or spelled or "O" in items):
            return "tags"
        kind = "other" if items else kind
    return kind


def _text(record: Record, field: str) -> str:
    if field not in record:
        raise BadRow(f"the field {excerpt(field)} is missing")
    value = record[field]
    if isinstance(value, list | dict | bool):
        raise BadRow(f"the field {excerpt(field)} holds {excerpt(value)}, not text")
    return "" if value is None else str(value)


def _from_marks(file: InputFile, field: str, record: Record, line: int, split: str | None) -> Entry:
    return marked_entry(_text(record, field), file, line, split)


def _from_offsets(
    file: InputFile,
    options: ReadOptions,
    text_field: str,
    span_field: str,
    record: Record,
    line: int,
    split: str | None,
) -> Entry:
    text = _text(record, text_field)
    if span_field not in record:
        file.note(line, f"rows without {excerpt(span_field)} were read as having no spans")
    spans = placed(text, claims(as_list(record.get(span_field))), options.offsets)
    unplaced = unplaced_pairs(as_list(record["unplaced"])) if "unplaced" in record else ()
    return Entry(tidy_sentence(text, spans, file, line), file.name, line, split=split, unplaced=unplaced)


def _from_tags(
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

"""An extractor's input: a text with the record that it came in, from strings, mappings or a frame."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..core import Sentence
from ..data.files import BadRow, excerpt
from ..data.frames import Frame, column_names, is_frame, rows_of
from ..data.objects import is_collection
from ..data.readers.schema import TEXT_FIELDS
from ..data.tables import field_key
from ..errors import InputError


@dataclass(frozen=True, slots=True)
class Document:
    text: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    """The record as it was read, which the output repeats."""
    file: str | None = field(default=None, compare=False)
    line: int | None = field(default=None, compare=False)


Texts = str | Iterable[str | Mapping[str, Any] | Sentence | Document]


def documents_in(texts: Texts | Frame, column: str | None, *, with_fields: bool = True) -> Iterator[Document]:
    """Each text as a `Document`. Without `with_fields`, a frame's other columns are not read."""
    number = 0
    try:
        records, number = _records(texts, column, with_fields), 1
        for each in records:
            if isinstance(each, Sentence):
                each = ({"id": each.id} if each.id else {}) | {"text": each.text}
            if not isinstance(each, str | Mapping | Document):
                raise BadRow(f"a text must be a string, not {type(each).__name__}")
            yield each if isinstance(each, Document) else document_of(each, column, "column=")
            number += 1
    except BadRow as fault:
        raise InputError(f"{f'Text {number:,}' if number else 'The frame'}: {fault}.") from None


def _records(texts: Texts | Frame, column: str | None, with_fields: bool) -> Iterable[object]:
    if isinstance(texts, str):
        return [texts]
    if is_frame(texts):
        names = column_names(texts)
        name = _text_field(names, column, "column=", names)
        if with_fields:
            return rows_of(texts)
        return (document_of(row, "1") for row in rows_of(texts, [name]))
    if not is_collection(texts):
        raise InputError(
            "Give texts, records, a polars or pandas DataFrame or one split of a dataset, "
            f"not {type(texts).__name__}."
        )
    return texts


def document_of(record: object, wanted: str | None, option: str = "--text-column") -> Document:
    if isinstance(record, str):
        return Document(_checked(record))
    if not isinstance(record, Mapping):
        raise BadRow(f"a record must be an object or a text, not {excerpt(record)}")
    chosen = _text_field(record, wanted, option, record.values() if "1" in record else record)
    text = record[chosen]
    if not isinstance(text, str | None):
        raise BadRow(f"the field {excerpt(chosen)} holds {excerpt(text)}, which is not text")
    # A header's letter case makes no difference to the output.
    fields = {
        "text" if name == chosen and field_key(name) == "text" else name: record[name] for name in record
    }
    return Document(_checked(text or ""), fields)


def _text_field(names: Collection[Any], wanted: str | None, option: str, shown: Iterable[object]) -> Any:
    if wanted and wanted.isdecimal():
        found = list(names)[int(wanted) - 1 : int(wanted)]
    else:
        keys = [field_key(wanted)] if wanted else TEXT_FIELDS
        found = [name for key in keys for name in names if field_key(name) == key]
    if not found:
        raise BadRow(f"no field is named {wanted or 'text'} among {excerpt(list(shown))}. Give {option}")
    return found[0]


def _checked(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadRow("the text holds half of a surrogate pair, as when an emoji is cut in two") from None
    return text

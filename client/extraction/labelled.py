"""The texts of a labelled file, in any layout that `client data` reads, without their markup."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..data import ReadOptions
from ..data.files import InputFile, Match
from ..data.options import LAYOUTS
from ..data.readers import READERS, read_entries
from ..data.readers.lines import OPENING
from ..data.records import native_metadata, native_record
from .documents import Document

RECORD_LAYOUTS = ("json", "csv", "xlsx", "parquet")
"""The layouts whose records `extract` can read without labels, and repeat with all their fields."""
# One line in a file of plain text may look like `[label : value]` by chance.
_MIN_MARKED_SHARE = 0.25
# A comment, a known first line, a tag, or a header of tokens.
_MAY_BE_MARKUP = re.compile(
    r"\s*(# |#FORMAT|<\??xm|---|-DOCSTART-|(version|nlu)\s*:|[^\s|]+\|t\||1\t)"
    r"|\S+([\s,;|:/]\S+)?[\s,;|:/](O|[BIESU]-\S+)(\s|$)"
    r"|\S+( \S+){2,} (O|[BIESU]-\S+)\s*$"
    r"|(.*[\t,;])?(?i:word|token)[\t,;]"
)


def markup_layout(file: InputFile, options: ReadOptions, first_line: str) -> str | None:
    """The layout of a file with markup, such as CoNLL. None for records, and for plain lines of text."""
    if not first_line or (file.is_pipe and not _MAY_BE_MARKUP.match(first_line[:200])):
        return None  # A pipe may be slow, so do not wait for more lines without a sign of markup.
    names = (name for name in LAYOUTS if name not in RECORD_LAYOUTS)
    matches = {name: READERS[name].match(file, options) for name in names}
    best = max(matches, key=matches.__getitem__)
    return best if matches[best] >= Match.LIKELY else None


def are_marked(texts: Sequence[str]) -> bool:
    """Whether the texts are written as `fly to [city : Oslo]`."""
    return sum(bool(OPENING.search(text)) for text in texts) > _MIN_MARKED_SHARE * len(texts)


def labelled_documents(file: InputFile, options: ReadOptions, layout: str | None) -> Iterator[Document]:
    """Documents with the fields of the native format. The output repeats their spans as `input_spans`."""
    for entry in read_entries(file, replace(options, layout=layout, trust_labels=True)):
        sentence = entry.sentence
        fields = native_metadata(sentence) | native_record(sentence) | {"split": sentence.split}
        known = {name: value for name, value in fields.items() if value}
        yield Document(sentence.text, known, file.name, sentence.line)

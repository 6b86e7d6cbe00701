"""Signs that a file was misread, which show in its labels whatever its layout."""

import re
from collections.abc import Iterator, Sequence

from .entry import Entry
from .files import excerpt
from .tags import PHRASES

_SYNTAX = re.compile(r"=|\[\d+\]")
_CHOOSE = "Name the column, field or key that holds the labels, as in --label-column 3 or entities.type"


def label_doubts(entries: Sequence[Entry]) -> Iterator[str]:
    first: dict[str, Entry] = {}
    echoes: list[tuple[str, Entry]] = []
    spans = 0
    for entry in entries:
        for span in entry.sentence.spans:
            spans += 1
            first.setdefault(span.label, entry)
            if span.label.casefold() == entry.sentence.value(span).casefold():
                echoes.append((span.label, entry))
    if label := next(filter(_SYNTAX.search, first), None):
        yield (
            f"{first[label].file}: the label {excerpt(label)} holds another layout's syntax, as CoNLL-U's "
            "name=B-PER and WebAnno's PER[1] do. Restore its header, or pass --layout or --label-column"
        )
    if {"NP"} < set(first) <= PHRASES:
        yield f"{first['NP'].file}: the labels are phrase chunks such as NP, and not entities. {_CHOOSE}"
    if len(echoes) > spans / 2:
        label, entry = echoes[0]
        yield (
            f"{entry.file}: {len(echoes):,} of {spans:,} labels equal their values, "
            f"as {excerpt(label)} does. {_CHOOSE}"
        )
    if label := next((each for each in first if each.startswith("B-") and f"I{each[1:]}" in first), None):
        yield (
            f"{first[label].file}: the labels {excerpt(label)} and {excerpt(f'I{label[1:]}')} are tags of "
            f"tokens, not labels of spans. {_CHOOSE}"
        )

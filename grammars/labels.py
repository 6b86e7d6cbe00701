"""Recognising a label however a model spells it, also in a record's field."""

import re
from functools import lru_cache

_DECORATION = " \t\r*`\"'“”#.,;[]"
_JOINERS = re.compile(r"[\s_-]+")
# A field's last word counts, so that `entity_type` and `slotValue` are known too. Earlier ones are likelier.
LABEL_FIELDS = (
    "label",
    "labels",
    "type",
    "tag",
    "category",
    "class",
    "kind",
    "group",
    "slot",
    "entity",
    "name",
)
VALUE_FIELDS = ("value", "values", "text", "span", "mention", "word", "phrase", "surface", "entity", "name")
Pair = tuple[str, str]


def known_label(written: str, labels: tuple[str, ...]) -> str | None:
    """The label that was written, ignoring letter case, quotes, bold, and spaces in place of `_` or `-`."""
    spellings = _spellings(labels)
    return spellings.get(written) or spellings.get(written.strip().lower()) or spellings.get(_loose(written))


def any_of(labels: tuple[str, ...]) -> str:
    """A pattern that tries longer labels first."""
    return "|".join(map(re.escape, sorted(labels, key=len, reverse=True))) or "(?!)"


@lru_cache(maxsize=64)
def _spellings(labels: tuple[str, ...]) -> dict[str, str]:
    return {key: label for spelt in (_loose, str.lower, str) for label in labels if (key := spelt(label))}


def _loose(label: str) -> str:
    return _JOINERS.sub(" ", label.strip(_DECORATION)).strip().lower()


def join_records(pairs: list[Pair], labels: tuple[str, ...]) -> list[Pair]:
    """`label: city` beside `value: Oslo` is one mention, in either order."""
    joined: list[Pair] = []
    for pair in pairs:
        if pair[0] not in labels and joined and (record := _record(joined[-1], pair, labels)):
            joined[-1] = record
        else:
            joined.append(pair)
    return joined


def _record(first: Pair, second: Pair, labels: tuple[str, ...]) -> Pair | None:
    if known_label(first[0], labels) or known_label(second[0], labels):
        return None
    for (naming, written), (holding, value) in ((first, second), (second, first)):
        label = known_label(written, labels)
        if label and naming.lower().endswith(LABEL_FIELDS) and holding.lower().endswith(VALUE_FIELDS):
            return label, value
    return None

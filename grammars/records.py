"""Mentions that a model gives as records, with one field for the label and another for the value."""

from .labels import known_label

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


def records_joined(pairs: list[Pair], labels: tuple[str, ...]) -> list[Pair]:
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

"""Repairs a value that is not in the sentence as the model wrote it, such as `**Oslo**` or `A and B`."""

import re

from .placing import Placer

_NOTHING = re.compile(
    r"[\W_]*+(?:|none(?: found| mentioned)?|null|nil|n/?a|unknown|unspecified|nothing|empty"
    r"|not (?:applicable|available|found|given|mentioned|present|provided|specified))[\W_]*+",
    re.IGNORECASE,
)
_SAYS_NOTHING = re.compile(
    r"(?:\bno|\bnone|(?:not|n['’]t)\b.{0,30}\bany)\b.{0,40}\b"
    r"(?:entit|slots?\b|mentions?\b|labels?\b|values?\b|found|present)|\bthere (?:are|is) none\b",
    re.IGNORECASE,
)
_PAIRS = ("**", "__", "``", '""', "''", "“”", "‘’", "„“", "«»", "「」", "『』", "[]", "()", "<>")
_BULLET = re.compile(r"\A(?:[-*+–] |[•·] ?|\(?\d{1,3}[.)] |\d{1,3}、)")
_TRAILING = re.compile(r"(?:[.,;。，；]| \([^()]{1,80}\))\Z")
_MAX_WRAPPERS = 8
_BETWEEN_ITEMS = re.compile(r"(,? (?:and|&) |[,;] ?|[，；、،] ?| [|/] )")
_MAX_PARTS = 4  # of one value in a list: `Paris, Texas` has two


def normalise_value(value: str, sentence: Placer) -> list[str]:
    """The value without bullets, quotes or bold; or the values that it lists; or none for `N/A`."""
    bare = _bare(value, sentence)
    if sentence.places(bare):
        return [bare]
    if is_nothing(bare):
        return []
    for listing in dict.fromkeys([bare, value]):
        items = _items(listing, sentence)
        # One item alone may be a part of a wrong value: `Paris, Texas`, of a sentence with only Paris.
        placed = sum(bool(sentence.places(item)) for item in items)
        if placed >= min(2, len(items)) > 0:
            return items
    return [value]


def is_nothing(value: str) -> bool:
    return _NOTHING.fullmatch(value) is not None


def says_nothing(answer: str) -> bool:
    """`None.`, or "There are no entities in this sentence"."""
    lines = answer.strip().split("\n")
    in_a_word = any(is_nothing(line) and any(map(str.isalpha, line)) for line in (lines[0], lines[-1]))
    return in_a_word or _SAYS_NOTHING.search(answer) is not None


def _bare(value: str, sentence: Placer) -> str:
    """Strips one wrapper at a time, so that one which the sentence also has is kept."""
    for _ in range(_MAX_WRAPPERS):
        if sentence.places(value) or (stripped := _strip_one_wrapper(value)) == value:
            break
        value = stripped
    return value


def _strip_one_wrapper(value: str) -> str:
    if (stripped := _BULLET.sub("", value)) != value:
        return stripped
    if len(value) > 1 and value[0] + value[-1] in _PAIRS:
        return value[1:-1].strip()
    if (stripped := _TRAILING.sub("", value)) != value:
        return stripped.strip()
    return value.strip("*` ")  # bold that began before the label, or ends after it


def _items(listing: str, sentence: Placer) -> list[str]:
    parts = _BETWEEN_ITEMS.split(listing)  # items, and what stands between them, by turns
    items, at = [], 0
    while at < len(parts):
        ends = range(min(len(parts), at + 2 * _MAX_PARTS - 1), at, -2)
        for end in ends:
            item = _bare("".join(parts[at:end]).strip(), sentence)
            if sentence.places(item):
                break
        if sentence.places(item) or not is_nothing(item):
            items.append(item)
        at = end + 1
    return items

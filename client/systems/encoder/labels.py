"""The tags of a token classifier that is already trained, and whether they suit a corpus."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ....grammars.template import in_words
from ...core import Sentence

_PREFIXED = re.compile(r"([BIESLUM])[-_](.+)", re.DOTALL)
_LEAST_SHARE_COVERED = 0.95


class Tag(NamedTuple):
    label: str | None
    begins: bool


def parsed(tag: str) -> Tag:
    """Of IO, IOB1, IOB2, BIOES or BILOU."""
    if found := _PREFIXED.fullmatch(tag):
        return Tag(found[2], found[1] in "BSU")
    return Tag(None if tag == "O" else tag, False)


def matching(tags: Sequence[str], wanted: Sequence[str]) -> dict[str, str]:
    """From the classifier's labels to the wanted ones that they stand for: PER is also PERSON and person.

    With none wanted, each stands for itself.
    """
    own = [label for tag in tags if (label := parsed(tag).label)]
    by_words = {_meaning(label): label for label in wanted if label not in own}
    found = {label: label if label in (wanted or own) else by_words.get(_meaning(label)) for label in own}
    return {label: name for label, name in found.items() if name}


def fits(names: Mapping[str, str], sentences: Iterable[Sentence]) -> bool:
    """A rare label that it lacks is no reason to train another."""
    known = set(names.values())
    covered = [span.label in known for sentence in sentences for span in sentence.spans]
    return bool(known) and sum(covered) >= _LEAST_SHARE_COVERED * len(covered)


def _meaning(label: str) -> str:
    return in_words(label).replace("isation", "ization")

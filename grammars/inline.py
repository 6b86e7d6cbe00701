"""The sentence again, with each span in a tag: `Fly to <city>Oslo</city> today`."""

import re
from collections.abc import Sequence

from .copies import Copy, is_similar
from .copying import CopyFormat
from .terms import Term, either, enclosed, optional, repeated
from .xml_tags import ENTITY, XmlTags, unescaped, without_attributes

_TAG = re.compile(r"<(/?)([^<>\n]+)>")
_CHARACTER = rf"(?:[^<&]|{ENTITY})"
_DOCUMENT = re.compile(rf"(?:{_CHARACTER}|<([^<>]+)>{_CHARACTER}+</\1>)+")
_OPENING = 40  # characters that show whether a reply sets out to copy the sentence


class Inline(CopyFormat):
    name = "inline"
    instruction = (
        "Answer with the whole sentence again, and tag each value in place like <label>value</label>."
    )
    unambiguous = True
    with_intent = XmlTags.with_intent
    before_value, after_value = XmlTags.before_value, XmlTags.after_value
    plain_character, escapes = XmlTags.plain_character, XmlTags.escapes

    def escape(self, text: str) -> str:
        return XmlTags().escape(text)

    def mark(self, word: str, label: str | None, first: bool, last: bool) -> str:
        before, after = self.sides(label) if label else ("", "")
        return before * first + word + after * last

    def joint(self, spaced: bool) -> str:
        return " " * spaced

    def syntax(self, labels: Sequence[str], character: Term) -> Term:
        befores, afters = zip(*map(self.sides, labels), strict=True)
        element = enclosed(repeated(character, optional(" ")), befores, afters)
        return repeated(either(character, element), optional(" "))

    def unmark(self, answer: str, labels: tuple[str, ...], truncated: bool) -> Copy:
        """Tags may nest, but an outer tag counts only if it is a known label."""
        answer = without_attributes(answer)
        pieces, spans, length, reached = [], list[tuple[int, int, str]](), 0, 0
        opened: dict[str, list[tuple[int, int]]] = {}
        for tag in _TAG.finditer(answer):
            pieces.append(unescaped(answer[reached : tag.start()]))
            length, reached = length + len(pieces[-1]), tag.end()
            label = unescaped(tag[2])
            unclosed = opened.setdefault(label.lower(), [])
            if not tag[1]:
                unclosed[:] = [*unclosed[-1:], (length, len(spans))]  # two deep, so that time stays linear
            elif unclosed:
                start, spans_before = unclosed.pop()
                if len(spans) == spans_before or label in labels:
                    spans.append((start, length, label))
        pieces.append(unescaped(answer[reached:]))
        return Copy("".join(pieces), sorted(spans, key=lambda span: span[0]))

    def begins(self, answer: str, labels: tuple[str, ...], text: str) -> bool:
        opening = _TAG.sub("", answer.partition("\n")[0])[:_OPENING]
        return not text or answer.startswith("<") or is_similar(opening, text) or is_similar(text, opening)

    def is_well_formed(self, answer: str, labels: tuple[str, ...]) -> bool:
        return _DOCUMENT.fullmatch(answer) is not None

"""One label's values, joined by ` | `. A sentence takes a request for each label."""

import re
from collections.abc import Iterator, Sequence

from .aligning import aligned
from .format import Format
from .mention import Mention
from .placing import Placer

QUESTION = "In the sentence, $text, the $label entities are"
"""From Kondragunta et al. (2023), "Improving and Simplifying Template-Based Named Entity Recognition"."""

_VALUE = r"(?:[^|\n]|\|\|)+"
_ABBREVIATIONS = {
    "per": "person",
    "pers": "person",
    "loc": "location",
    "org": "organization",
    "misc": "miscellaneous",
    "gpe": "country or city",
    "fromloc": "from location",
    "toloc": "to location",
    "stoploc": "stop location",
    "poi": "point of interest",
    "mod": "modifier",
}


class Template(Format):
    """Its methods take the one label that was asked for as their list of labels."""

    name = "template"
    instruction = (
        'Answer with the values of the one label asked for, joined by " | ", or None if there are none.'
    )
    per_label = True
    decodings = ("free", "grammar", "grounded")
    empty = "None"
    value_like_empty = "None |"
    separator = " | "
    before_value = after_value = ""
    plain_character = r"[^ \t\r\n|]"
    escapes = (("||",),)

    def escape(self, text: str) -> str:
        return text.replace("|", "||")  # T5 has no token for a backslash

    def render(self, mentions: Sequence[Mention]) -> str:
        reply = super().render(mentions)
        return self.value_like_empty if mentions and reply == self.empty else reply

    def meant(self, mention: Mention, sentence: Placer, labels: tuple[str, ...]) -> list[Mention]:
        spelt = aligned(mention.value, sentence.text)
        return super().meant(mention._replace(value=spelt), sentence, labels)

    def find(self, answer: str, labels: tuple[str, ...], truncated: bool) -> Iterator[tuple[str, str]]:
        (label,) = labels
        if answer.strip() != self.empty:
            for value in re.finditer(_VALUE, answer):
                if not truncated or value.end() < len(answer):
                    yield label, value[0].replace("||", "|")

    def is_well_formed(self, answer: str, labels: tuple[str, ...]) -> bool:
        return answer == self.value_like_empty or bool(re.fullmatch(rf"{_VALUE}(?: \| {_VALUE})*", answer))


def in_words(label: str) -> str:
    """`fromloc.city_name` is "from location city name", and `PER` is "person"."""
    words = re.split(r"[\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).lower())
    return " ".join(_ABBREVIATIONS.get(word, word) for word in words if word) or label

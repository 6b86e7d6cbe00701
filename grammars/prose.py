"""A sentence for each mention, one per line: `Oslo is a city.`"""

import re
from collections.abc import Iterator

from .labels import known_label
from .lines import LineFormat, whole_lines

_MAX_LABEL_WORDS = 6


class Prose(LineFormat):
    name = "prose"
    instruction = 'Answer with one sentence a line, like "value is a label.", or None if there are none.'
    with_intent = "The intent is INTENT.\nMENTIONS"
    before_value = ""
    after_value = " is a LABEL."

    def sides(self, label: str) -> tuple[str, str]:
        return "", f" is {'an' if label[0] in 'aeiouAEIOU' else 'a'} {label}."

    def lenient_line(self, known_label: str) -> str:
        return r"(?P<value>.+) (?:is|are) (?:(?:an?|the) )?(?P<label>.+?)\.?"

    def strict_line(self, label: str) -> str:
        return rf"[^ \t].* is an? {label}\."

    def run_on(self, any_label: str) -> str:
        return rf"( is (?:an?|the) (?:{any_label}))(?:[,;.]? and |[,;] |(?: [^.]{{1,60}})?\. )"

    def find(self, answer: str, labels: tuple[str, ...], truncated: bool) -> Iterator[tuple[str, str]]:
        for line in whole_lines(answer, truncated):
            is_strict = self.is_well_formed(line, labels)
            for sentence in [line] if is_strict else self.split_run_on(line, labels).split("\n"):
                phrase, value = self.pair(sentence, labels) or ("", "")
                # Any remark may hold an "is", so a loose sentence counts only if it names a label.
                if label := phrase if is_strict else _label_opening(phrase, labels):
                    yield label, value


def _label_opening(phrase: str, labels: tuple[str, ...]) -> str | None:
    """The label that the phrase starts with: `city` for "city in Norway", and for "cities"."""
    words = phrase.split()[:_MAX_LABEL_WORDS]
    for count in range(len(words), 0, -1):
        written = " ".join(words[:count]).rstrip(".")
        for singular in (written, written.removesuffix("s"), re.sub("ies$", "y", written)):
            if label := known_label(singular, labels):
                return label
    return None

"""What every output format shares. A format describes its layout once, and rendering and grammars follow."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache

from .mention import Mention, single_spaced
from .placing import Placed, Placer

BLANKS = " \t\r\n"

# Some chat templates open the think block themselves, so a reply may hold only its end.
_THINKING = re.compile(r"\A(?:\s*<think>.*?(?:</think>|\Z)|.*?^</think>[ \t\r]*$)", re.DOTALL | re.MULTILINE)
_FENCED = re.compile(r"^```[\w-]*[ \t\r]*\n(.*?)(?:^```[ \t\r]*$|\Z)", re.DOTALL | re.MULTILINE)


class Format(ABC):
    """A reply is `opening`, items joined by `separator`, and `closing`; or `empty`."""

    name: str
    instruction: str
    """Tells the model the layout."""
    per_label = False
    """Whether each label is asked for in a request of its own."""
    nests = True
    """Whether a reply can hold spans that overlap."""
    decodings: tuple[str, ...] = ("free", "grammar", "grounded", "guided")
    empty: str
    value_like_empty = ""
    """The reply for a lone value that would otherwise read as `empty`, in a format where one can."""
    opening = ""
    separator = ""
    closing = ""
    before_value: str
    after_value: str
    """The two sides of an item's value. `LABEL` in either stands for the label."""
    plain_character = r"[^ \t\r\n]"
    """The class of characters that stand for themselves in a value."""
    escapes: tuple[tuple[str, ...], ...] = ()
    """What else a value may hold. Each is a sequence of literals and [character classes]."""

    def escape(self, text: str) -> str:
        return text

    @abstractmethod
    def find(self, answer: str, labels: tuple[str, ...], truncated: bool) -> Iterator[tuple[str, str]]:
        """Every whole (label, value) in the answer, whatever surrounds it."""

    @abstractmethod
    def is_well_formed(self, answer: str, labels: tuple[str, ...]) -> bool:
        """Whether the answer holds this format's syntax and nothing else."""

    def sides(self, label: str) -> tuple[str, str]:
        return _sides(self, label)

    def render(self, mentions: Sequence[Mention]) -> str:
        items = [self.escape(single_spaced(value)).join(self.sides(label)) for label, value in mentions]
        return self.opening + self.separator.join(items) + self.closing if items else self.empty

    def parse(self, reply: str, labels: Sequence[str] = (), *, truncated: bool = False) -> list[Mention]:
        """Read a reply leniently. Unknown labels are kept; known ones get their own letter case."""
        labels = tuple(labels)
        spelling = _spellings(labels)
        return [
            Mention(spelling.get(label) or spelling.get(label.strip().lower(), label.strip()), spaced)
            for label, value in self.find(_answer(reply, labels), labels, truncated)
            if (spaced := single_spaced(value))
        ]

    def write(self, text: str, spans: Sequence[tuple[int, int, str]]) -> str:
        """The right reply for a sentence, from its sorted (start, end, label)."""
        return self.render([Mention(label, text[start:end]) for start, end, label in spans])

    def read(
        self, reply: str, sentence: Placer, labels: Sequence[str], *, truncated: bool = False
    ) -> list[Placed]:
        """The reply's mentions, each with its place in the sentence if it has one."""
        return sentence.place(self.parse(reply, labels, truncated=truncated))

    def is_valid(self, reply: str, labels: Sequence[str] = ()) -> bool:
        """Strict syntax. A wrong label or value is a task failure, and leaves a reply valid."""
        labels = tuple(labels)
        answer = _answer(reply, labels).strip(BLANKS)
        return answer == self.empty or self.is_well_formed(answer, labels)


@lru_cache(maxsize=4096)
def _sides(format: Format, label: str) -> tuple[str, str]:
    written = format.escape(label)
    return format.before_value.replace("LABEL", written), format.after_value.replace("LABEL", written)


@lru_cache(maxsize=64)
def _spellings(labels: tuple[str, ...]) -> dict[str, str]:
    return {label.lower(): label for label in labels} | {label: label for label in labels}


def _opens_with_a_value(reply: str, labels: tuple[str, ...]) -> bool:
    """`<think>: tag` is a mention, in a format that puts the value first."""
    line = reply.partition("\n")[0]
    return "</think>" not in line and any(line.endswith(f": {label}") for label in labels)


def _answer(reply: str, labels: tuple[str, ...]) -> str:
    """The reply without its think block and code fence."""
    if "think>" in reply and "think" not in labels and not _opens_with_a_value(reply, labels):
        reply = _THINKING.sub("", reply, count=1)
    if "```" in reply and (fenced := _FENCED.search(reply)):
        return fenced[1]
    return reply

"""The base class of formats with one mention per line."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from functools import lru_cache

from .format import BLANKS, Format
from .labels import any_of, known_label
from .placing import Placer
from .words import Mention


class LineFormat(Format):
    empty = "None"
    separator = "\n"

    @abstractmethod
    def lenient_line(self, known_label: str) -> str:
        """A pattern with the groups `label` and `value`."""

    @abstractmethod
    def strict_line(self, label: str) -> str: ...

    def run_on(self, any_label: str) -> str:
        """A pattern for where a line break is missing. Its first group stays on the line that it ends."""
        return "(?!)()"

    def pair(self, line: str, labels: tuple[str, ...]) -> tuple[str, str] | None:
        lenient, _ = _patterns(self, labels)
        match = lenient.fullmatch(line.strip())
        return (match["label"], match["value"]) if match else None

    def find(self, answer: str, labels: tuple[str, ...], truncated: bool) -> Iterator[tuple[str, str]]:
        for line in whole_lines(answer, truncated):
            if pair := self.pair(line, labels):
                yield pair

    def begins(self, answer: str, labels: tuple[str, ...], text: str) -> bool:
        first_line, ended, _ = answer.partition("\n")
        pair = self.pair(first_line, labels)
        return not ended or bool(pair and (known_label(pair[0], labels) or len(pair[0].split()) == 1))

    def repair(self, mention: Mention, sentence: Placer, labels: tuple[str, ...]) -> list[Mention]:
        lines = self.split_run_on(mention.value.join(self.sides(mention.label)), labels)
        repair = super().repair
        mentions = self._mentions(lines, labels, truncated=False) if "\n" in lines else []
        return [each for one in mentions or [mention] for each in repair(one, sentence, labels)]

    def split_run_on(self, line: str, labels: tuple[str, ...]) -> str:
        """Puts each of the mentions that share a line on a line of its own."""
        return _run_on(self, labels).sub("\\1\n", line)

    def is_well_formed(self, answer: str, labels: tuple[str, ...]) -> bool:
        _, strict = _patterns(self, labels)
        return all(strict.fullmatch(line.rstrip(BLANKS)) for line in answer.split("\n"))


def whole_lines(answer: str, truncated: bool) -> list[str]:
    """Only a line break shows that the last line of a truncated reply is complete."""
    lines = answer.split("\n")
    return lines[:-1] if truncated else lines


@lru_cache(maxsize=64)
def _run_on(format: LineFormat, labels: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(format.run_on(any_of(labels)), re.IGNORECASE)


@lru_cache(maxsize=64)
def _patterns(format: LineFormat, labels: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    # Only labels with odd characters need spelling out: one may hold a colon itself.
    known = any_of(tuple(label for label in labels if not re.fullmatch(r"[\w.-]+", label)))
    return (
        re.compile(format.lenient_line(known), re.IGNORECASE),
        re.compile(format.strict_line(rf"(?:[\w.-]+|{known})"), re.IGNORECASE),
    )

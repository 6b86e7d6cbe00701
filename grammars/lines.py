"""What the formats with one mention a line share."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from functools import lru_cache

from .format import BLANKS, Format


class LineFormat(Format):
    empty = "None"
    separator = "\n"

    @abstractmethod
    def lenient_line(self, known_label: str) -> str:
        """A pattern with the groups `label` and `value`."""

    @abstractmethod
    def strict_line(self, label: str) -> str: ...

    def find(self, answer: str, labels: tuple[str, ...], truncated: bool) -> Iterator[tuple[str, str]]:
        lenient, _ = _patterns(self, labels)
        lines = answer.split("\n")
        # Only a line break shows that a line is whole.
        for line in lines[:-1] if truncated else lines:
            if match := lenient.fullmatch(line.strip()):
                yield match["label"], match["value"]

    def is_well_formed(self, answer: str, labels: tuple[str, ...]) -> bool:
        _, strict = _patterns(self, labels)
        return all(strict.fullmatch(line.rstrip(BLANKS)) for line in answer.split("\n"))


@lru_cache(maxsize=64)
def _patterns(format: LineFormat, labels: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    # Only labels with odd characters need spelling out: one may hold a colon itself.
    odd = sorted((label for label in labels if not re.fullmatch(r"[\w.-]+", label)), key=len, reverse=True)
    known = "|".join(map(re.escape, odd)) or "(?!)"
    return (
        re.compile(format.lenient_line(known), re.IGNORECASE),
        re.compile(format.strict_line(rf"(?:[\w.-]+|{known})"), re.IGNORECASE),
    )

"""What a reader has to say of a file: notes, rejected records, and doubts about its reading."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError

_MAX_CAUSES = 20


@dataclass
class Skipped:
    """The bad records that `--skip-bad` left out. Without the flag, the first one is an error."""

    allowed: bool
    places: list[tuple[str, str]] = field(default_factory=list)
    """Each record's file and line, and its fault."""

    def add(self, place: str, cause: object) -> None:
        if not self.allowed:
            stop = "" if str(cause).endswith("?") else "."
            raise BadRecord(f"{place}: {cause}{stop} To read the rest without it, pass --skip-bad")
        self.places.append((place, str(cause)))

    def notes(self) -> list[str]:
        notes = [f"Skipped {place}: {cause}." for place, cause in self.places[:_MAX_CAUSES]]
        rest: dict[str, list[str]] = {}
        for place, _ in self.places[_MAX_CAUSES:]:
            name, _, line = place.rpartition(", ")
            rest.setdefault(name, []).append(line)
        return notes + [
            f"Skipped {len(lines):,} more: {', '.join(filter(None, [name, *lines]))}."
            for name, lines in rest.items()
        ]


class BadRecord(InputError):
    """An error that already names `--skip-bad`."""


class Remarks:
    def __init__(self, path: Path, skipped: Skipped | None = None) -> None:
        self.path = path
        self.name = "standard input" if str(path) == "-" else str(path)
        self.unit = "line"
        self.skipped = skipped
        """None for a command that has no `--skip-bad`."""
        self.doubts: list[str] = []
        """Why the reading looks wrong."""
        self.unread: list[str] = []
        """Annotations that gave no span. They are a doubt if nothing else gave one."""
        self._notes: Counter[str] = Counter()
        self._first_noted: dict[str, int] = {}

    def place(self, line: int | None) -> str:
        return f"{self.name}, {self.unit} {line}" if line else self.name

    def error(self, line: int | None, cause: object) -> InputError:
        return InputError(f"{self.place(line)}: {cause}")

    def reject(self, line: int | None, cause: object) -> None:
        """A fault in one record, which the caller leaves out if this returns."""
        if self.skipped is None:
            raise self.error(line, cause) from None
        self.skipped.add(self.place(line), cause)

    def note(self, line: int, what: str) -> None:
        """Record a row that was left out or mended, so that none is in silence."""
        self._notes[what] += 1
        self._first_noted.setdefault(what, line)

    def note_unread(self, line: int, what: str) -> None:
        if what not in self._notes:
            self.unread.append(f"{self.place(line)}: no span was read, and {what}")
        self.note(line, what)

    def times_noted(self, what: str) -> int:
        return self._notes[what]

    def notes(self) -> list[str]:
        first = {what: f", first at {self.unit} {line}" for what, line in self._first_noted.items() if line}
        return [f"{self.path.name}: {what} ({n:,}{first.get(what, '')})." for what, n in self._notes.items()]

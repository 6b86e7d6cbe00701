"""Opening a file or standard input: compression, numbered lines, limits, and messages that say where."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import cast

from ..errors import InputError
from ..rules import Rules

_MAX_CAUSES = 20

MAX_LINE = 1_000_000  # characters
MAX_WHOLE = 256_000_000  # characters or bytes, of a file that cannot be read line by line
MAX_DEPTH = 100  # of XML, YAML and inline brackets
COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_HEAD_LINES = 1000
_DAMAGE = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)


@dataclass
class Skipped:
    """The bad records that `--skip-bad` left out. Without that flag, the first bad record is an error."""

    allowed: bool
    places: list[tuple[str, str]] = field(default_factory=list)
    """Each record's file and line, and its fault."""

    def add(self, place: str, cause: object) -> None:
        if not self.allowed:
            stop = "" if str(cause).endswith("?") else "."
            raise BadRecord(f"{place}: {cause}{stop} Correct the record, or pass --skip-bad to leave it out")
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
    """An error in one record. Its message already suggests `--skip-bad`."""


class FileLog:
    """What a reader reports about a file: notes, rejected records, and failed sanity checks."""

    def __init__(self, path: Path, skipped: Skipped | None = None) -> None:
        self.path = path
        self.name = "standard input" if str(path) == "-" else str(path)
        self.unit = "line"
        self.skipped = skipped
        """None for a command that has no `--skip-bad`."""
        self.failed_checks: list[str] = []
        """Signs that the file was misread."""
        self.unread: list[str] = []
        """Messages on annotations that gave no span. They are errors if the file has no span at all."""
        self.rules: list[Rules] = []
        """The word lists, patterns and synonyms that the file holds beside its sentences."""
        self._notes: Counter[str] = Counter()
        self._first_noted: dict[str, int] = {}

    def place(self, line: int | None) -> str:
        return f"{self.name}, {self.unit} {line}" if line else self.name

    def error(self, line: int | None, cause: object) -> InputError:
        return InputError(f"{self.place(line)}: {cause}")

    def reject(self, line: int | None, cause: object) -> None:
        """Raises for a bad record. Under `--skip-bad` it returns, and the caller skips the record."""
        if self.skipped is None:
            raise self.error(line, cause) from None
        self.skipped.add(self.place(line), cause)

    def note(self, line: int, what: str) -> None:
        """Count a row that was left out or repaired, so that the user is told."""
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


class BadRow(Exception):
    """A fault in one row, raised by code that does not know where the row is."""


class Match(IntEnum):
    """How sure a reader is that a file has its layout."""

    NONE = 0
    POSSIBLE = 1
    SUFFIX = 2
    LIKELY = 3
    CERTAIN = 4

    def when(self, evidence: object) -> "Match":
        return self if evidence else Match.NONE


def plain_name(path: Path) -> Path:
    """The file's name in lower case, without the suffix of its compression."""
    name = Path(path.name.lower())
    return Path(name.stem) if name.suffix in COMPRESSED else name


def excerpt(value: object) -> str:
    """A value as a message quotes it."""
    shown = repr(value)
    return shown if len(shown) <= 80 else shown[:77] + "..."


class InputFile(FileLog):
    """A stream that is read once. `peek` and `head` show its first lines without consuming them."""

    def __init__(
        self, path: Path, binary: io.BufferedReader, text: io.TextIOWrapper, skipped: Skipped | None
    ) -> None:
        super().__init__(path, skipped)
        self.source = self.name
        """The value for `Sentence.file`."""
        self.positions: Counter[str] = Counter()
        """How many sentences each document has given so far."""
        self.suffix = plain_name(path).suffix
        self.unended_line: int | None = None
        """The last line's number, if that line has been read and has no line end."""
        self._binary = binary
        self._text = text
        self._ahead: deque[str] = deque()
        self._head: list[str] = []
        self._lines_read = 0
        self._since_mark: list[str] | None = None
        self._content: bytes | None = None

    @property
    def is_pipe(self) -> bool:
        return not self.path.is_file() or str(self.path) == "-"

    def mark(self) -> None:
        """Keeps what is read until `unmark`, so that another reader can start again."""
        self._since_mark = list(self._ahead)

    def unmark(self, *, rewind: bool) -> None:
        if rewind:
            self._ahead = deque(self._since_mark or ())
            self._notes.clear()
        self._since_mark = None

    def line_too_long(self, line: int) -> InputError:
        return self.error(line, f"the line is longer than the limit of {MAX_LINE:,} characters")

    def starts_with(self, magic: bytes | tuple[bytes, ...]) -> bool:
        return not self._lines_read and (self._content or self._binary.peek(8)).startswith(magic)

    @property
    def head(self) -> list[str]:
        """The first lines that are not blank, by which a layout is recognised."""
        self._head = self._head or [line for line in self.peek(_HEAD_LINES) if line.strip()]
        if not self._head:
            raise self.error(None, "the file is empty")
        return self._head

    def peek(self, count: int) -> list[str]:
        """The first `count` lines, blank ones included. It stops early after `MAX_LINE` characters."""
        size = sum(map(len, self._ahead))
        while len(self._ahead) < count and size <= MAX_LINE and (line := self._readline()):
            self._ahead.append(line)
            size += len(line)
        return [line.lstrip("\ufeff").rstrip("\r\n") for line in list(self._ahead)[:count]]

    def lines(self, *, keep_ends: bool = False, filled: bool = False) -> Iterator[tuple[int, str]]:
        """Each line with its number from 1, in constant memory. `filled` leaves blank lines out."""
        number = 0
        while line := (self._ahead.popleft() if self._ahead else self._readline()):
            number += 1
            if len(line) > MAX_LINE:
                raise self.line_too_long(number)
            if line[-1] not in "\r\n":
                self.unended_line = number
            # Files joined with `cat` have byte-order marks in the middle.
            line = line.lstrip("\ufeff")
            if not filled or line.strip():
                yield number, line if keep_ends else line.rstrip("\r\n")

    def read_text(self) -> str:
        """The whole text, with its own line ends."""
        parts = list(self._ahead)
        size = sum(map(len, parts))
        while part := self._readline():
            parts.append(part)
            size += len(part)
            self._check_size(size)
        return "".join(parts).removeprefix("\ufeff")

    def read_bytes(self) -> bytes:
        self._content = self._content or self._binary.read(MAX_WHOLE + 1)
        self._check_size(len(self._content))
        return self._content

    def _check_size(self, size: int) -> None:
        if size > MAX_WHOLE:
            raise self.error(
                None,
                f"a file of this layout may hold {MAX_WHOLE // 10**6} MB at most. "
                "Split it into several files, and give their folder",
            )

    def _readline(self) -> str:
        try:
            line = self._text.readline(MAX_LINE + 1)
        except UnicodeError as error:
            before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            raise self.error(
                self._lines_read + before.count(b"\n") + 1,
                f"this is not {self._text.encoding} text. Save it as UTF-8, or name its encoding, "
                "as in --encoding cp1252 or --encoding utf-16",
            ) from None
        except _DAMAGE as error:
            raise self.error(self._lines_read + 1, f"the file is damaged or cut off ({error})") from None
        self._lines_read += 1
        if "\0" in line:
            raise self.error(
                self._lines_read,
                "found a NUL character, so this is not text. If the file is UTF-16, pass --encoding utf-16",
            )
        if line and self._since_mark is not None:
            self._since_mark.append(line)
        return line


@contextmanager
def open_input(
    path: str | Path, encoding: str = "utf-8", skipped: Skipped | None = None
) -> Iterator[InputFile]:
    """Open a file, plain or compressed. `-` is standard input."""
    path = Path(path)
    with ExitStack() as stack:
        try:
            stream: io.BufferedReader = io.BufferedReader(_Stdin()) if str(path) == "-" else path.open("rb")
            binary = _decompressed(stack.enter_context(stream), path, stack)
            text = stack.enter_context(io.TextIOWrapper(binary, encoding, newline=""))
        except LookupError:
            raise InputError(
                f"there is no text encoding named {encoding!r}. Usual ones are utf-8, utf-16 and cp1252"
            ) from None
        except (*_DAMAGE, RuntimeError) as error:  # zipfile's RuntimeError: a password, another method
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"{path}: cannot be read ({cause})") from None
        yield InputFile(path, binary, text, skipped)


class _Stdin(io.RawIOBase):
    """Standard input, which stays open when this is closed."""

    def __init__(self) -> None:
        # Unbuffered: a thread that waits for input would hold the buffer's lock when Python exits.
        self._stream = cast(io.RawIOBase, getattr(sys.stdin.buffer, "raw", sys.stdin.buffer))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "memoryview") -> int:  # type: ignore[override]
        return self._stream.readinto(buffer)


def _decompressed(stream: io.BufferedReader, path: Path, stack: ExitStack) -> io.BufferedReader:
    magic = stream.peek(10)
    inner: object
    if magic.startswith(b"\x1f\x8b"):
        inner = gzip.GzipFile(fileobj=stream)
    elif magic.startswith(b"BZh") and magic[4:10] == b"1AY&SY":
        inner = bz2.BZ2File(stream)
    elif magic.startswith(b"\xfd7zXZ\0"):
        inner = lzma.LZMAFile(stream)  # noqa: SIM115 (closed with the text stream)
    elif path.suffix.lower() == ".zip":
        archive = stack.enter_context(zipfile.ZipFile(path))
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise InputError(f"{path}: the archive holds {len(names)} files. Unpack it, and give the folder")
        inner = archive.open(names[0])
    else:
        inner = stream
    stream = cast(io.BufferedReader, inner)
    if stream.peek(262)[257:262] == b"ustar" or magic.startswith(b"\x28\xb5\x2f\xfd"):
        raise InputError(
            f"{path}: tar and zstd files are not read. Unpack it, and give the unpacked file or folder"
        )
    return stream

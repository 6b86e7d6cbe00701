"""The base class of every output, and the native JSONL."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, ClassVar

from ..result import Extraction

_DRIVES_A_TERMINAL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")
_BYTE_ORDER_MARKS = re.compile(r"(?<![^\r\n])\ufeff+")


@dataclass
class Writer(ABC):
    sink: IO[bytes]
    path: Path | None
    """Where the output ends up. None for standard output."""
    labels: Sequence[str]
    """The labels that are known before any text is labelled."""
    binary: ClassVar[bool] = False

    def start(self) -> None:  # noqa: B027
        pass

    @abstractmethod
    def add(self, found: Extraction) -> None: ...

    def finish(self) -> None:  # noqa: B027
        pass

    @cached_property
    def _is_terminal(self) -> bool:
        return self.sink.isatty()

    def put(self, text: str) -> None:
        if self._is_terminal:
            text = _DRIVES_A_TERMINAL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
        # A field that is only passed on may hold half of a surrogate pair, which JSON can escape.
        self.sink.write(text.encode(errors="backslashreplace"))
        self.sink.flush()


def with_stand_ins(text: str) -> str:
    """Replaces NUL and byte-order marks, which our readers refuse or drop. Offsets do not change."""
    return _BYTE_ORDER_MARKS.sub(lambda found: "\u2060" * len(found[0]), text).replace("\0", "␀")


def as_json(value: object) -> str:
    """Parquet's dates and decimals become text."""
    return json.dumps(value, ensure_ascii=False, default=str)


def as_text(value: object) -> str:
    return as_json(value) if isinstance(value, list | dict | bool | None) else str(value)


class JsonlWriter(Writer):
    """The native format."""

    def add(self, found: Extraction) -> None:
        self.put(as_json(found.to_dict()) + "\n")

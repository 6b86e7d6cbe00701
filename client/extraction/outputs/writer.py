"""What every output is."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, ClassVar

from ..result import Extraction


@dataclass
class Writer(ABC):
    sink: IO[bytes]
    path: Path | None
    """Where the output ends up. None for standard output."""
    labels: Sequence[str]
    """Those that are known beforehand."""
    binary: ClassVar[bool] = False

    def start(self) -> None:  # noqa: B027
        pass

    @abstractmethod
    def add(self, found: Extraction) -> None: ...

    def finish(self) -> None:  # noqa: B027
        pass

    def put(self, text: str) -> None:
        # A field that is only passed on may hold half of a surrogate pair, which JSON can escape.
        self.sink.write(text.encode(errors="backslashreplace"))
        self.sink.flush()


def as_json(value: object) -> str:
    """Parquet's dates and decimals become text."""
    return json.dumps(value, ensure_ascii=False, default=str)


def as_text(value: object) -> str:
    return as_json(value) if isinstance(value, list | dict | bool | None) else str(value)

"""What was found in one text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...grammars import Mention
from ..core import Sentence
from ..corpora import native_record

_OUR_KEYS = ("text", "spans", "unplaced", "truncated", "error")


@dataclass(frozen=True, slots=True)
class Extraction(Sentence):
    unplaced: tuple[Mention, ...] = ()
    """Values that are not in the text, or that were given an unknown label."""
    truncated: bool = False
    """A reply reached the token limit, so spans may be missing."""
    error: str | None = None
    """The server's reason for refusing some of the text."""
    fields: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The record that the text came in."""

    def to_dict(self) -> dict[str, Any]:
        """The native format. An input field that has one of its names is kept as `input_NAME`."""
        record: dict[str, Any] = {}
        for name, value in self.fields.items():
            if name in _OUR_KEYS and not (name == "text" and (value or "") == self.text):
                while name in self.fields:
                    name = f"input_{name}"
            record[name] = value
        unplaced = [mention._asdict() for mention in self.unplaced]
        unusual = {"unplaced": unplaced, "truncated": self.truncated, "error": self.error}
        return record | native_record(self) | {name: value for name, value in unusual.items() if value}

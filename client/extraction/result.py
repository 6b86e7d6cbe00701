"""What was found in one text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...grammars import Mention
from ..core import Sentence, Span
from ..corpora import native_record

_OUR_KEYS = ("text", "spans", "unplaced", "truncated", "error")


@dataclass(frozen=True, slots=True)
class Extraction(Sentence):
    unplaced: tuple[Mention, ...] = ()
    """Values that are not in the text, or that were given an unknown label."""
    truncated: bool = False
    """A reply reached the token limit, so spans may be missing."""
    error: str | None = None
    """Why some of the text has no answer."""
    fields: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The record that the text came in."""
    confidences: Mapping[Span, float] = field(default_factory=dict, hash=False)
    """From 0 to 1, for the spans that have one."""
    transient: bool = False
    """Whether the error may pass, so that another call tries the text again."""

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
        native = native_record(self)
        for span, written in zip(self.spans, native["spans"], strict=True):
            if span in self.confidences:
                written["confidence"] = round(self.confidences[span], 4)
        return record | native | {name: value for name, value in unusual.items() if value}

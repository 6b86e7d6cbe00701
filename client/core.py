"""Labelled text: what every reader yields and every later step takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Task = Literal["slots", "entities"]


@dataclass(frozen=True, slots=True, order=True)
class Span:
    """A labelled stretch of text, with half-open offsets in code points."""

    start: int
    end: int
    label: str


@dataclass(frozen=True, slots=True)
class Sentence:
    """A text and its spans, which are sorted, and may nest or overlap."""

    text: str
    spans: tuple[Span, ...] = ()

    def value(self, span: Span) -> str:
        return self.text[span.start : span.end]


@dataclass(frozen=True)
class Corpus:
    """Sentences by split: any of `train`, `dev` and `test`."""

    name: str
    splits: Mapping[str, Sequence[Sentence]]
    task: Task = "entities"
    notes: tuple[str, ...] = ()
    """What a reader of the scores should know: terms, credit, a carved split, a stand-in."""

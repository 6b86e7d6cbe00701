"""What is kept of a text once it is labelled, and the predictions that follow from it. All of it is pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..backends.messages import Reply
from ..core import Prediction


class Exchange(NamedTuple):
    """A request's key and its replies."""

    key: bytes
    label: str | None
    replies: Sequence[Reply]


class Answer(NamedTuple):
    """For one segment of a text. Offsets count from the segment's start."""

    start: int
    end: int | None
    predictions: Sequence[Prediction] | None = None
    """The system's own. Without them, they are read from the replies."""
    exchanges: Sequence[Exchange] = ()
    candidates: Sequence[Prediction] = ()
    settled: int | None = None
    notes: tuple[bool, bool, str | None, str | None] | None = None
    """For `Outcome.note`. A user's own format stores these and its predictions beside its replies."""


@dataclass(slots=True)
class Outcome:
    """What a system found in a text."""

    predictions: list[Prediction] = field(default_factory=list)
    valid: bool = True
    truncated: bool = False
    refusal: str | None = None
    """The server's reason for refusing some of the text."""
    fault: str | None = None
    """Why a reply gave no answer."""

    def note(self, valid: bool, truncated: bool, refusal: str | None, fault: str | None) -> None:
        self.valid &= valid
        self.truncated |= truncated
        self.refusal, self.fault = refusal or self.refusal, self.fault or fault

    def add(self, predictions: Sequence[Prediction], shift: int) -> None:
        self.predictions += (
            each._replace(start=each.start + shift, end=each.end + shift)
            if shift and each.start is not None and each.end is not None
            else each
            for each in predictions
        )

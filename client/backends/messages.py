"""What goes to a server, and what comes back."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Request:
    key: bytes
    """A digest of everything that decides the reply."""
    body: bytes
    turns: list[str]
    """The text of each message in the body."""
    most_tokens: int
    """A generous guess at the tokens of prompt and reply."""
    own_grammar: bool = False
    """Its grammar is for this sentence alone."""


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    """For a rejected request, the server's message."""
    outcome: Literal["finished", "truncated", "rejected"] = "finished"
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    completion_tokens: int | None = None
    seconds: float | None = None


class TransientError(Exception):
    """The same request may work later, so this is never stored."""

    def __init__(self, message: str, *, overload: bool = False, retry_after: float = 0) -> None:
        super().__init__(message)
        self.overload = overload
        self.retry_after = retry_after

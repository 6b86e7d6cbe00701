"""The requests and updates that pass between the HTTP layer and the engine."""

from dataclasses import dataclass
from typing import Literal


class RequestError(Exception):
    """The request is at fault, so sending it again cannot help."""


@dataclass(frozen=True)
class Grammar:
    syntax: Literal["regex", "ebnf", "json_schema"]
    text: str


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int | None = None
    repetition_penalty: float = 1.0
    seed: int | None = None


@dataclass(frozen=True)
class Chat:
    messages: list[dict[str, str]]
    template_arguments: dict[str, object]


@dataclass(frozen=True)
class Request:
    prompt: Chat | str | list[int]
    max_tokens: int | None = None
    sampling: Sampling = Sampling()
    stop: tuple[str, ...] = ()
    grammar: Grammar | None = None
    stream: bool = False
    choices: int = 1
    top_logprobs: int | None = None  # 0 gives only the picked token's log probability, and None gives none.


@dataclass(frozen=True)
class Ending:
    reason: Literal["stop", "length"]
    matched_stop: int | str | None
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int


@dataclass(frozen=True)
class TokenLogprob:
    token: str
    data: bytes
    logprob: float
    top: tuple["TokenLogprob", ...] = ()


@dataclass(frozen=True)
class Update:
    """The text since a choice's previous update. Its last update has an ending."""

    text: str
    ending: Ending | None = None
    logprobs: tuple[TokenLogprob, ...] | None = None
    choice: int = 0

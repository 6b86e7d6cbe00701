"""Reading the body of a chat completion."""

from typing import Any, NamedTuple

import orjson

from .messages import Reply


class Completion(NamedTuple):
    replies: list[Reply]
    author: str | None = None
    """The model that the response names, with the version of its weights where that is told."""


def read_completion(content: bytes, seconds: float) -> Completion:
    """Raises ValueError, LookupError, TypeError or AttributeError unless it is a whole completion."""
    response = orjson.loads(content)
    first, *others = response["choices"]
    replies = [
        _reply(first, response.get("usage") or {}, seconds),
        *(_reply(each, {}, None) for each in others),
    ]
    names = response.get("model"), (response.get("metadata") or {}).get("weight_version")
    return Completion(replies, " ".join(map(str, filter(None, names))) or None)


def _reply(choice: Any, usage: Any, seconds: float | None) -> Reply:
    message, ending = choice["message"], choice.get("finish_reason")
    text = message.get("content") or ""
    if not isinstance(text, str) or ending in ("abort", "error"):
        raise TypeError
    tokens = (choice.get("logprobs") or {}).get("content")
    return Reply(
        text,
        "truncated" if ending == "length" else "finished",
        _count(usage.get("prompt_tokens")),
        _count((usage.get("prompt_tokens_details") or {}).get("cached_tokens")),
        _count(usage.get("completion_tokens")),
        seconds,
        message.get("reasoning_content") or None,
        _count((usage.get("completion_tokens_details") or {}).get("reasoning_tokens")),
        [(str(token["token"]), float(token["logprob"])) for token in tokens] if tokens else None,
    )


def _count(told: Any) -> int | None:
    """Some gateways send counts as strings. One that is no count at all is unknown."""
    try:
        count = int(float(told))
    except (TypeError, ValueError, OverflowError):
        return None
    return count if 0 <= count < 2**31 else None

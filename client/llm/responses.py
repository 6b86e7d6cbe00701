"""Reading a response: a chat completion, or an error and what it means for the run."""

import re
import time
from codecs import getincrementaldecoder
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import orjson

from ..errors import InputError, RunInterrupted
from .messages import Ending, Reply, TransientError
from .model import Endpoint

# Servers have many names for each way in which a reply ends early.
_CUT = re.compile("length|max|limit|context|truncat")
_FILTERED = re.compile("filter|safety|refus|recitation|prohibited|block|guardrail|sensitive")
_BROKEN_OFF = ("abort", "error", "insufficient_system_resource")
_REFUSED = (400, 403, 413, 422)
_OVERLOADED = (429, 503, 529)
_SPENT = re.compile(rb"insufficient_quota|credit balance|PerDay")
# Gemini says the same of a limit for each minute, and then names that limit or a time to try again.
_OVER_QUOTA = b"exceeded your current quota"
_RATE_LIMIT = re.compile(rb"RESOURCE_EXHAUSTED|per.?minute|retry", re.IGNORECASE)
_RETRY_DELAY = re.compile(rb'(?:"retryDelay":\s*"|retry in )(\d+(?:\.\d+)?)s')
_ABOUT_THE_PROMPT = re.compile(r"too (long|large)|context|tokens|filter|flagged|moderation|policy", re.I)
_ABOUT_THE_SERVER = re.compile(r"(no models?|not|un) ?loaded|loading|temporarily|overloaded|not ready", re.I)
# How OpenAI says that reasoning took all the tokens, and OpenRouter that no provider takes some field.
_OUT_OF_TOKENS = b"max_tokens or model output limit was reached"
_NO_PROVIDER = b"No endpoints found that can handle"
_LONGEST_MESSAGE = 500


class Completion(NamedTuple):
    replies: list[Reply]
    author: str | None = None
    """The model that the response names, with the version of its weights if the response has one."""


def read_completion(content: bytes, seconds: float | None) -> Completion:
    """Raises ValueError, LookupError, TypeError or AttributeError unless it is a whole completion."""
    response = orjson.loads(content)
    first, *others = response["choices"]
    provider = named if isinstance(named := response.get("provider"), str) else None
    replies = [
        _reply(first, response.get("usage") or {}, seconds, provider),
        *(_reply(each, {}, None, provider) for each in others),
    ]
    names = response.get("model"), (response.get("metadata") or {}).get("weight_version")
    return Completion(replies, " ".join(map(str, filter(None, names))) or None)


def _reply(choice: Any, usage: Any, seconds: float | None, provider: str | None) -> Reply:
    ending = str(choice.get("finish_reason")).lower()
    filtered = bool(_FILTERED.search(ending))
    message = choice.get("message") or {} if filtered else choice["message"]
    if ending in _BROKEN_OFF or choice.get("error"):
        raise ValueError
    text, thoughts = _text_and_thoughts(message.get("content") or "")
    calls = [call["function"]["arguments"] for call in message.get("tool_calls") or ()]
    if calls and not text.strip():
        text = "\n".join(each if isinstance(each, str) else orjson.dumps(each).decode() for each in calls)
    if refusal := message.get("refusal"):
        text, filtered = str(refusal), True
    prompt, completion = _count(usage.get("prompt_tokens")), _count(usage.get("completion_tokens"))
    reasoning = _count((usage.get("completion_tokens_details") or usage).get("reasoning_tokens"))
    # Gemini and xAI bill reasoning, and count it only in the total.
    total = _count(usage.get("total_tokens"))
    if prompt and total and completion is not None and total > prompt + completion:
        completion, reasoning = total - prompt, reasoning or total - prompt - completion
    thoughts = thoughts or str(message.get("reasoning_content") or message.get("reasoning") or "")
    outcome: Ending = "filtered" if filtered else "truncated" if _CUT.search(ending) else "finished"
    tokens = (choice.get("logprobs") or {}).get("content")
    return Reply(
        text,
        outcome,
        prompt,
        _count((usage.get("prompt_tokens_details") or {}).get("cached_tokens")),
        completion,
        seconds,
        thoughts or None,
        reasoning,
        provider,
        _whole_characters(tokens) if tokens else None,
    )


def _whole_characters(tokens: Any) -> list[tuple[str, float]]:
    """A token may hold only part of a character. Its text is then a placeholder, so its bytes are used."""
    decoder = getincrementaldecoder("utf-8")("replace")
    joined, text, logprob = [], "", 0.0
    for token in tokens:
        text += decoder.decode(bytes(token["bytes"])) if token.get("bytes") else str(token["token"])
        logprob += float(token["logprob"])
        if not decoder.getstate()[0]:  # no character is half written
            joined.append((text, logprob))
            text, logprob = "", 0.0
    return joined


def _text_and_thoughts(content: Any) -> tuple[str, str]:
    """Content is a string, or a list of typed parts."""
    if isinstance(content, str):
        return content, ""
    if not isinstance(content, list):
        raise TypeError
    text = thoughts = ""
    for part in content:
        if isinstance(part, str):
            text += part
        elif (kind := part.get("type")) in ("thinking", "reasoning"):
            thoughts += _text_and_thoughts(part.get(kind) or part.get("text") or "")[0]
        else:
            text += part.get("text") or ""
    return text, thoughts


def _count(value: Any) -> int | None:
    """Some gateways send counts as strings. None for anything that is not a count."""
    try:
        count = int(float(value))
    except (TypeError, ValueError, OverflowError):
        return None
    return count if 0 <= count < 2**31 else None


class Refused(Exception):
    """The server would not take the request. `Sender` finds out whether that is the request's fault."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
        self.is_temporary = bool(_ABOUT_THE_SERVER.search(message))
        self.is_about_prompt = status == 413 or bool(_ABOUT_THE_PROMPT.search(message))


def read_response(
    endpoint: Endpoint, status: int, content: bytes, retry_after: str | None, seconds: float | None
) -> Completion | Exception:
    """The completion, or the error that any other response stands for."""
    if status == 200:
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            return read_completion(content, seconds)
    if status == 400 and _OUT_OF_TOKENS in content:
        return Completion([Reply("", "truncated", seconds=seconds)])
    return failure(endpoint, status, content, retry_after)


def failure(endpoint: Endpoint, status: int, content: bytes, retry_after: str | None) -> Exception:
    message = message_in(content, endpoint)
    if status == 200:
        # OpenRouter sends status 200 before its provider fails, and puts the real status in the body.
        code = error.get("code") if isinstance(error := _error_in(content), dict) else None
        if not (isinstance(code, int) and code >= 400):
            if message.lower().startswith(("<!doctype html", "<html")):
                return TransientError(f"{endpoint} sent a web page. Check that this is the URL of its API.")
            return TransientError(f"not a whole chat completion: {message}")
        status = code
    over_quota = _OVER_QUOTA in content and not (retry_after or _RATE_LIMIT.search(content))
    if status == 402 or (status in (400, 429) and (over_quota or _SPENT.search(content))):
        return RunInterrupted(f"The quota at {endpoint} is spent: {message}")
    if status in _REFUSED or (status == 404 and _NO_PROVIDER in content):
        return Refused(message, status)
    if status >= 500 or status in (408, 409, 425, 429):
        delay = retry_after or ((stated := _RETRY_DELAY.search(content)) and stated[1].decode())
        return TransientError(
            f"HTTP {status}: {message}", overload=status in _OVERLOADED, retry_after=_seconds(delay or "0")
        )
    return refusal(endpoint, status, message)


def refusal(endpoint: Endpoint, status: int, message: str) -> InputError:
    if status in (401, 403):
        cause = "refused the API key" if endpoint.headers else "wants an API key"
        advice = f"Set {endpoint.key_variable} to a key that it accepts."
        return InputError(f"{endpoint} {cause} (HTTP {status}). {advice}")
    if 300 <= status < 400:
        return InputError(
            f"{endpoint} answered HTTP {status}, a redirect. Redirects are not followed, since they could "
            "take your key to another host. Give the URL that it redirects to, often the same with https://."
        )
    said = f": {message.rstrip('.')}" if message else ""
    return InputError(f"{endpoint} answered HTTP {status}{said}.{url_advice(endpoint)}")


def url_advice(endpoint: Endpoint) -> str:
    """A sentence on the two usual mistakes in a URL, with a space before it. Empty if it has neither."""
    if (base := re.sub(r"/(chat/completions|completions|models)$", "", str(endpoint))) != str(endpoint):
        return f" Give the URL without its route: try {base}."
    return "" if "/v1" in endpoint.base.path else f" The URL usually ends in /v1: try {endpoint}/v1."


def message_in(content: bytes, endpoint: Endpoint) -> str:
    found = _error_in(content)
    for key in ("message", "detail"):
        if isinstance(found, dict):
            found = found.get(key) or found
    return " ".join(endpoint.redact(str(found)).split())[:_LONGEST_MESSAGE]


def _error_in(content: bytes) -> Any:
    try:
        found = orjson.loads(content)
    except orjson.JSONDecodeError:
        return content.decode(errors="replace")
    if isinstance(found, list) and len(found) == 1:  # as Gemini wraps it
        [found] = found
    return found.get("error") or found if isinstance(found, dict) else found


def _seconds(retry_after: str) -> float:
    """Retry-After is a number of seconds, or a date."""
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0

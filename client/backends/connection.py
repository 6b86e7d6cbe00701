"""One HTTP exchange, and what its outcome means."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp
import orjson

from ..errors import InputError, RunInterrupted
from .endpoint import Endpoint
from .messages import Reply, TransientError

_ALWAYS_REFUSED = (400, 413, 422)
_OVERLOADED = (429, 503, 529)
_QUOTA_SPENT = ("insufficient_quota", "exceeded your current quota", "credit balance")
_SIDE_ROUTE_TIMEOUT = aiohttp.ClientTimeout(total=30)
_LONGEST_MESSAGE = 500


class Connection:
    def __init__(self, endpoint: Endpoint, session: aiohttp.ClientSession) -> None:
        self.endpoint = endpoint
        self._session = session
        self._completions = endpoint.api("chat/completions")

    async def complete(self, body: bytes) -> Reply:
        """Raises TransientError if a retry may help, and SlotbenchError if no request can succeed."""
        began = time.monotonic()
        try:
            # A redirect could carry the user's headers to another host.
            async with self._session.post(self._completions, data=body, allow_redirects=False) as response:
                content = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise TransientError(self.endpoint.redact(str(error) or type(error).__name__)) from None
        if response.status == 200:
            return self._reply(content, time.monotonic() - began)
        message = self._message(content)
        if response.status in (402, 429, 400) and (
            response.status == 402 or any(sign.encode() in content for sign in _QUOTA_SPENT)
        ):
            raise RunInterrupted(f"The quota at {self.endpoint} is spent: {message}")
        if response.status in _ALWAYS_REFUSED:
            return Reply(message, "rejected")
        if response.status >= 500 or response.status in (408, 409, 425, 429):
            raise TransientError(
                f"HTTP {response.status}: {message}",
                overload=response.status in _OVERLOADED,
                retry_after=_seconds(response.headers.get("Retry-After", "0")),
            )
        raise refusal(self.endpoint, response.status, message)

    async def ask_engine(self, route: str) -> dict[str, Any]:
        """The answer of one of an engine's own routes. Empty if it has no such route."""
        try:
            async with self._session.get(
                self.endpoint.beside_api(route), allow_redirects=False, timeout=_SIDE_ROUTE_TIMEOUT
            ) as response:
                if response.status >= 500:
                    response.raise_for_status()
                content = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            # Going on without the answer would file the replies under another identity.
            raise RunInterrupted(
                self.endpoint.redact(f"{self.endpoint} failed on /{route}: {error}")
            ) from None
        with suppress(orjson.JSONDecodeError):
            if response.status == 200 and isinstance(answer := orjson.loads(content), dict):
                return answer
        return {}

    async def tell_engine(self, route: str) -> bool:
        with suppress(aiohttp.ClientError, OSError):
            async with self._session.post(
                self.endpoint.beside_api(route), allow_redirects=False, timeout=_SIDE_ROUTE_TIMEOUT
            ) as response:
                return response.status == 200
        return False

    def _reply(self, content: bytes, seconds: float) -> Reply:
        try:
            answer = orjson.loads(content)
            choice = answer["choices"][0]
            text, ending = choice["message"].get("content") or "", choice.get("finish_reason")
            usage = answer.get("usage") or {}
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
            tokens = usage.get("prompt_tokens"), cached, usage.get("completion_tokens")
            if not isinstance(text, str) or ending in ("abort", "error"):
                raise TypeError
        except (ValueError, LookupError, TypeError, AttributeError):
            raise TransientError(f"not a whole chat completion: {self._message(content)}") from None
        return Reply(text, "truncated" if ending == "length" else "finished", *tokens, seconds)

    def _message(self, content: bytes) -> str:
        found: Any = content.decode(errors="replace")
        with suppress(orjson.JSONDecodeError):
            found = orjson.loads(content)
        for key in ("error", "message", "detail"):
            if isinstance(found, dict):
                found = found.get(key) or found
        return " ".join(self.endpoint.redact(str(found)).split())[:_LONGEST_MESSAGE]


@asynccontextmanager
async def connect(endpoint: Endpoint) -> AsyncIterator[Connection]:
    async with aiohttp.ClientSession(
        # The sender limits what is in flight. SGLang closes a connection that is idle for 5 s.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=3),
        # A request may rightly queue for half an hour: the watchdog tells that from a stall.
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
        headers={"Content-Type": "application/json", **endpoint.headers},
        proxy=endpoint.proxy,
    ) as session:
        yield Connection(endpoint, session)


def refusal(endpoint: Endpoint, status: int, message: str) -> InputError:
    if status in (401, 403):
        cause = "refused the API key" if endpoint.headers else "wants an API key"
        return InputError(f"{endpoint} {cause} (HTTP {status}). Set OPENAI_API_KEY to a key that it accepts.")
    hint = "" if endpoint.base.path.endswith("/v1") else f" The URL usually ends in /v1: try {endpoint}/v1."
    return InputError(f"{endpoint} answered HTTP {status}: {message.rstrip('.')}.{hint}")


def _seconds(retry_after: str) -> float:
    """Retry-After is a number of seconds, or a date."""
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0

"""One HTTP exchange, and what its outcome means."""

import socket
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

import aiohttp
import orjson
from yarl import URL

from ..errors import InputError, RunInterrupted
from .completions import Completion, read_completion
from .endpoint import Endpoint
from .messages import TransientError

_REFUSED = (400, 403, 413, 422)
_OVERLOADED = (429, 503, 529)
_QUOTA_SPENT = ("insufficient_quota", "exceeded your current quota", "credit balance")
_LONGEST_MESSAGE = 500


class Refused(Exception):
    """The server would not take the request. `Backend` finds out whether that is the request's fault."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.sockets = 0
        """How many have been opened for completions. A server that has restarted needs a new one."""
        self._completions = endpoint.api("chat/completions")
        # The sender limits what is in flight. SGLang closes a connection that is idle for 5 s.
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=3, socket_factory=self._socket)
        headers = {"Content-Type": "application/json", **endpoint.headers}
        session = partial(aiohttp.ClientSession, headers=headers, proxy=endpoint.proxy)
        # A request may rightly queue for half an hour: the watchdog tells that from a stall.
        self._session = session(
            connector=connector, timeout=aiohttp.ClientTimeout(total=None, sock_connect=30)
        )
        self._side_session = session(timeout=aiohttp.ClientTimeout(total=30))

    async def aclose(self) -> None:
        await self._session.close()
        await self._side_session.close()

    async def complete(self, body: bytes) -> Completion:
        """Raises TransientError if a retry may help, and SlotbenchError if no request can succeed."""
        began = time.monotonic()
        try:
            # A redirect could carry the user's headers to another host.
            async with self._session.post(self._completions, data=body, allow_redirects=False) as response:
                content = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise TransientError(self._cause(error)) from None
        if response.status == 200:
            try:
                return read_completion(content, time.monotonic() - began)
            except (ValueError, LookupError, TypeError, AttributeError):
                raise TransientError(f"not a whole chat completion: {self.message(content)}") from None
        message = self.message(content)
        if response.status in (402, 429, 400) and (
            response.status == 402 or any(sign.encode() in content for sign in _QUOTA_SPENT)
        ):
            raise RunInterrupted(f"The quota at {self.endpoint} is spent: {message}")
        if response.status in _REFUSED:
            raise Refused(message, response.status)
        if response.status >= 500 or response.status in (408, 409, 425, 429):
            raise TransientError(
                f"HTTP {response.status}: {message}",
                overload=response.status in _OVERLOADED,
                retry_after=_seconds(response.headers.get("Retry-After", "0")),
            )
        raise refusal(self.endpoint, response.status, message)

    async def get(self, url: URL) -> tuple[int, bytes]:
        """The status and the body. Raises TransientError if nothing answers."""
        try:
            async with self._side_session.get(url, allow_redirects=False) as response:
                return response.status, await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise TransientError(self._cause(error)) from None

    async def ask_engine(self, route: str) -> dict[str, Any]:
        """The answer of one of an engine's own routes. Empty if it has no such route."""
        status, content = await self.get(self.endpoint.beside_api(route))
        if status >= 500:
            # Going on without the answer would file the replies under another identity.
            raise RunInterrupted(f"{self.endpoint} failed on /{route}: {self.message(content)}")
        with suppress(orjson.JSONDecodeError):
            if status == 200 and isinstance(answer := orjson.loads(content), dict):
                return answer
        return {}

    async def tell_engine(self, route: str) -> bool:
        with suppress(aiohttp.ClientError, OSError):
            async with self._side_session.post(
                self.endpoint.beside_api(route), allow_redirects=False
            ) as response:
                return response.status == 200
        return False

    def message(self, content: bytes) -> str:
        found: Any = content.decode(errors="replace")
        with suppress(orjson.JSONDecodeError):
            found = orjson.loads(content)
        for key in ("error", "message", "detail"):
            if isinstance(found, dict):
                found = found.get(key) or found
        return " ".join(self.endpoint.redact(str(found)).split())[:_LONGEST_MESSAGE]

    def _cause(self, error: Exception) -> str:
        return self.endpoint.redact(str(error) or type(error).__name__)

    def _socket(self, address: aiohttp.AddrInfoType) -> socket.socket:
        self.sockets += 1
        return socket.socket(*address[:3])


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

"""Sending one request: waiting for a slot, retrying, and deciding whether a refusal is final."""

import asyncio
import random
import re
import time

import orjson

from ..errors import RunInterrupted, SlotbenchError
from .connection import Connection
from .handshake import IdentityCheck
from .limits import Budget, Throttle, Watchdog
from .messages import Reply, Request, TransientError
from .model import ClientLimits
from .responses import Refused, refusal
from .usage import Usage

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 30


class Sender:
    def __init__(
        self,
        connection: Connection,
        identity: IdentityCheck,
        limits: ClientLimits,
        budget: Budget,
        usage: Usage,
    ) -> None:
        self._last_answered: Request | None = None
        """A request that is known to be good. If it now fails, the fault is the server's."""
        self._connection = connection
        self._identity = identity
        self._limits = limits
        self._budget = budget
        self._usage = usage
        self._throttle = Throttle(limits.concurrency)
        self._watchdog = Watchdog(limits.timeout)
        self._paused_until = 0.0
        self._checking = asyncio.Lock()
        self._checked_at, self._was_up = 0.0, False

    async def send(self, request: Request, *, probe: bool = False) -> list[Reply]:
        """Raises TransientError if it never succeeds. A probe's refusal is always final."""
        attempt = 0
        while True:
            try:
                return await self._send_and_confirm(request, attempt, probe)
            except TransientError:
                if attempt == self._limits.retries:
                    raise
            await asyncio.sleep(min(_FIRST_PAUSE * 2**attempt, _LONGEST_PAUSE) * random.uniform(0.5, 1.5))
            attempt += 1

    async def is_up(self) -> bool:
        """Sends the last answered request again. Simultaneous callers share one such check."""
        since = time.monotonic()
        async with self._checking:
            if self._last_answered and self._checked_at < since:
                self._checked_at, self._was_up = time.monotonic(), True
                try:
                    await self._exchange(self._last_answered, 0, probe=True)
                except (TransientError, Refused):
                    self._was_up = False
            return self._was_up

    async def _send_and_confirm(self, request: Request, attempt: int, probe: bool) -> list[Reply]:
        """A refusal that does not say why is final only if it is repeated while the server is up."""
        for repeated in (False, True):
            try:
                return await self._exchange(request, attempt, probe=probe)
            except Refused as refused:
                message = str(refused)
                if probe and refused.status == 403 and not _names_a_field(message, request):
                    raise refusal(self._connection.endpoint, refused.status, message) from None
                temporary = refused.is_temporary
                if not temporary and (probe or refused.is_about_prompt):
                    break
                if temporary or not (repeated or await self.is_up()):
                    self._identity.errors += 1
                    self._identity.outages += 1
                    raise TransientError(f"HTTP {refused.status}: {message}") from None
        await self._identity.accept(None)
        self._usage.add(Reply(message, "rejected"), probe=probe)
        return [Reply(message, "rejected")]

    async def _exchange(self, request: Request, attempt: int, *, probe: bool) -> list[Reply]:
        async with self._throttle:
            while (pause := self._paused_until - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            sent_at = time.monotonic()
            try:
                async with self._watchdog.watching(attempt):
                    replies, author = await self._connection.complete(request.body)
            except TransientError as error:
                self._back_off(error, sent_at)
                raise
            except SlotbenchError:
                # Gives the caller time to cancel the waiting requests, before one takes this slot.
                self._paused_until = time.monotonic() + _FIRST_PAUSE
                raise
            self._throttle.answered()
        self._usage.add(first := replies[0], probe=probe)
        if first.prompt_tokens is None or first.completion_tokens is None:
            self._budget.spent += request.token_estimate
        else:
            self._budget.spent += first.prompt_tokens + first.completion_tokens
        await self._identity.accept(author)
        self._last_answered = request
        return replies

    def _back_off(self, error: TransientError, sent_at: float) -> None:
        self._identity.errors += 1
        self._identity.outages += not str(error).startswith("HTTP 429")
        if error.overload:
            self._throttle.overloaded(sent_at)
        if error.retry_after > self._limits.timeout:
            raise RunInterrupted(
                f"The server asks for a pause of {error.retry_after:.0f} s, longer than --timeout: {error}"
            )
        # A rate limit holds for every request, so all of them wait.
        self._paused_until = max(self._paused_until, time.monotonic() + error.retry_after)


def _names_a_field(message: str, request: Request) -> bool:
    """A key may be forbidden one feature, such as `logprobs`, and work without it."""
    optional = orjson.loads(request.body).keys() - {"model", "messages"}
    return not optional.isdisjoint(re.findall(r"\w+", message))

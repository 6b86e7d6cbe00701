"""What makes a request wait or give up: the token budget, grammar flushes, overload and stalls."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from ..errors import RunInterrupted
from .messages import Request, TransientError

# Without serve.sh's plugin, SGLang keeps every compiled grammar until it is flushed.
FLUSH_AT_BYTES = 2 << 30  # in each replica
_BYTES_PER_GRAMMAR, _BYTES_PER_CHARACTER = 400_000, 60
# A request is lost once this many later ones are answered, and it has waited far longer than any of them.
_LATER_REQUESTS = 16
_TIMES_THE_SLOWEST = 4
_SHARE_OF_TIMEOUT = 0.2


@dataclass
class Budget:
    """The tokens that one command may spend, over all its models."""

    limit: float = float("inf")
    spent: int = 0


class BudgetSpent(RunInterrupted):
    """The next request could exceed --token-budget."""


class AdmissionControl:
    """Holds a request back while it could exceed the token budget, or while SGLang needs a flush."""

    def __init__(
        self, budget: Budget, flush: Callable[[], Awaitable[bool]] | None, replicas: int = 1
    ) -> None:
        self.failed_flushes = 0
        self._budget = budget
        self._flush = flush
        self._flush_at = FLUSH_AT_BYTES * replicas
        self._reserved = self._grammar_bytes = 0
        self._lock, self._request_left = asyncio.Lock(), asyncio.Event()

    async def enter(self, request: Request) -> None:
        async with self._lock:
            while self._reserved and (
                self._grammar_bytes >= self._flush_at or not self._fits_budget(request)
            ):
                self._request_left.clear()
                await self._request_left.wait()
            if not self._fits_budget(request):
                limit, spent = self._budget.limit, self._budget.spent
                raise BudgetSpent(f"Stopped at --token-budget {limit:,.0f}, with {spent:,} tokens spent.")
            if self._grammar_bytes >= self._flush_at:
                await self.flush()
            self._reserved += request.token_estimate
            if request.own_grammar and self._flush:
                self._grammar_bytes += _BYTES_PER_GRAMMAR + _BYTES_PER_CHARACTER * request.own_grammar

    def leave(self, request: Request) -> None:
        self._reserved -= request.token_estimate
        self._request_left.set()

    async def flush(self) -> None:
        """Only an idle server can be flushed."""
        if self._flush and self._grammar_bytes and not self._reserved:
            self._grammar_bytes = 0
            self.failed_flushes += not await self._flush()

    def _fits_budget(self, request: Request) -> bool:
        return self._budget.spent + self._reserved + request.token_estimate <= self._budget.limit


class Throttle:
    """Limits the requests in flight. An overload halves the limit, and each reply raises it a little."""

    def __init__(self, maximum: int) -> None:
        self._maximum = maximum
        self._limit = float(maximum)
        self._in_flight = 0
        self._cut_at = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def __aenter__(self) -> None:
        while self._in_flight >= int(self._limit):
            self._waiting.append(turn := asyncio.get_running_loop().create_future())
            try:
                await turn
            except asyncio.CancelledError:
                self._wake()  # It may have been given a slot already, which must go to the next.
                raise
        self._in_flight += 1

    async def __aexit__(self, *_: object) -> None:
        self._in_flight -= 1
        self._wake()

    def _wake(self) -> None:
        room = int(self._limit) - self._in_flight
        while room > 0 and self._waiting:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
                room -= 1

    def answered(self) -> None:
        self._limit = min(self._maximum, self._limit + 1 / self._limit**0.5)

    def overloaded(self, sent_at: float) -> None:
        # Requests that were sent before the last cut say nothing of the new limit.
        if sent_at >= self._cut_at:
            self._limit = max(1, self._limit / 2)
            self._cut_at = time.monotonic()


@dataclass(eq=False)
class _InFlight:
    number: int
    began: float
    timeout_factor: float
    deadline: asyncio.Timeout
    stalled: bool = False


class Watchdog:
    """Tells a long queue from a stall. A request may wait for any time while the server answers others."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._in_flight: set[_InFlight] = set()
        self._sent = 0
        self._newest_answered = 0
        self._slowest = 0.0
        self._last_reply_at = 0.0
        self._checking = False

    @asynccontextmanager
    async def watching(self, attempt: int) -> AsyncIterator[None]:
        """Raises TransientError if the request is lost. Each attempt gets twice the time of the last."""
        self._sent += 1
        request = _InFlight(self._sent, time.monotonic(), 2**attempt, asyncio.timeout(None))
        if not self._in_flight:
            self._last_reply_at = request.began
        try:
            async with request.deadline:
                self._in_flight.add(request)
                if not self._checking:
                    self._check()
                yield
        except TimeoutError:
            if request.stalled:
                raise RunInterrupted(
                    f"The server has answered nothing for {self._timeout:g} s. "
                    "If it is only slow, raise --timeout."
                ) from None
            raise TransientError("no reply came, although many later requests were answered") from None
        finally:
            self._in_flight.discard(request)
        self._last_reply_at = time.monotonic()
        self._slowest = max(self._slowest, self._last_reply_at - request.began)
        self._newest_answered = max(self._newest_answered, request.number)

    def _check(self) -> None:
        """Calls itself again for as long as any request is in flight."""
        now = time.monotonic()
        stalled = now - self._last_reply_at > self._timeout
        too_long = max(self._timeout * _SHARE_OF_TIMEOUT, self._slowest * _TIMES_THE_SLOWEST)
        for request in self._in_flight:
            slower = self._newest_answered - request.number >= _LATER_REQUESTS
            lost = slower and now - request.began > too_long * request.timeout_factor
            if (stalled or lost) and not request.deadline.expired():
                request.stalled = stalled
                request.deadline.reschedule(0)
        self._checking = bool(self._in_flight)
        if self._checking:
            asyncio.get_running_loop().call_later(min(1, self._timeout / 20), self._check)

"""Telling a long queue from a stall. A request may wait for any time while the server answers others."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from ..errors import RunInterrupted
from .messages import TransientError

# A request is lost once this many later ones are answered, and it has waited far longer than any of them.
_LATER_REQUESTS = 16
_TIMES_THE_SLOWEST = 4
_SHARE_OF_TIMEOUT = 0.2


@dataclass(eq=False)
class _Flight:
    number: int
    began: float
    patience: float
    deadline: asyncio.Timeout
    stalled: bool = False


class Watchdog:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._flights: set[_Flight] = set()
        self._sent = 0
        self._newest_answered = 0
        self._slowest = 0.0
        self._last_sign_of_life = 0.0
        self._patrolling = False

    @asynccontextmanager
    async def watching(self, attempt: int) -> AsyncIterator[None]:
        """Raises TransientError if the request is lost. Each attempt gets twice the time of the last."""
        self._sent += 1
        flight = _Flight(self._sent, time.monotonic(), 2**attempt, asyncio.timeout(None))
        if not self._flights:
            self._last_sign_of_life = flight.began
        try:
            async with flight.deadline:
                self._flights.add(flight)
                if not self._patrolling:
                    self._patrol()
                yield
        except TimeoutError:
            if flight.stalled:
                raise RunInterrupted(
                    f"The server has answered nothing for {self._timeout:g} s. "
                    "If it is only slow, raise --timeout."
                ) from None
            raise TransientError("no reply, while many later requests got theirs") from None
        finally:
            self._flights.discard(flight)
        self._last_sign_of_life = time.monotonic()
        self._slowest = max(self._slowest, self._last_sign_of_life - flight.began)
        self._newest_answered = max(self._newest_answered, flight.number)

    def _patrol(self) -> None:
        """Calls itself again for as long as any request is in flight."""
        now = time.monotonic()
        stalled = now - self._last_sign_of_life > self._timeout
        too_long = max(self._timeout * _SHARE_OF_TIMEOUT, self._slowest * _TIMES_THE_SLOWEST)
        for flight in self._flights:
            slower = self._newest_answered - flight.number >= _LATER_REQUESTS
            lost = slower and now - flight.began > too_long * flight.patience
            if (stalled or lost) and not flight.deadline.expired():
                flight.stalled = stalled
                flight.deadline.reschedule(0)
        self._patrolling = bool(self._flights)
        if self._patrolling:
            asyncio.get_running_loop().call_later(min(1, self._timeout / 20), self._patrol)

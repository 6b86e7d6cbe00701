"""Telling a long queue from a stall. A request may wait for any time while the server answers others."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from ..errors import RunInterrupted
from .messages import TransientError

# A request is lost once this many later ones are answered, and it has waited far longer than any of them.
_OVERTAKERS = 16
_TIMES_THE_SLOWEST = 4
_SHARE_OF_TIMEOUT = 0.2


@dataclass(eq=False)
class _Flight:
    number: int
    began: float
    patience: float
    deadline: asyncio.Timeout


class Watchdog:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._flights: set[_Flight] = set()
        self._sent = 0
        self._newest_answered = 0
        self._slowest = 0.0
        self._last_sign_of_life = 0.0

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
                yield
        except TimeoutError:
            raise TransientError("no reply, while many later requests got theirs") from None
        finally:
            self._flights.discard(flight)
        self._last_sign_of_life = time.monotonic()
        self._slowest = max(self._slowest, self._last_sign_of_life - flight.began)
        self._newest_answered = max(self._newest_answered, flight.number)

    async def patrol(self) -> None:
        """Runs until it is cancelled, or the server stalls."""
        while True:
            await asyncio.sleep(min(1, self._timeout / 20))
            now = time.monotonic()
            if self._flights and now - self._last_sign_of_life > self._timeout:
                raise RunInterrupted(
                    f"The server has answered nothing for {self._timeout:g} s. "
                    "If it is only slow, raise --timeout."
                )
            too_long = max(self._timeout * _SHARE_OF_TIMEOUT, self._slowest * _TIMES_THE_SLOWEST)
            for flight in self._flights:
                overtaken = self._newest_answered - flight.number >= _OVERTAKERS
                if (
                    overtaken
                    and now - flight.began > too_long * flight.patience
                    and not flight.deadline.expired()
                ):
                    flight.deadline.reschedule(0)

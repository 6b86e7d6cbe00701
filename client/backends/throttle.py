"""How many requests are in flight: all that are allowed, and fewer while the server is overloaded."""

import asyncio
import time
from collections import deque


class Throttle:
    """Halves the limit on overload, and wins it back a little with each reply."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._limit = float(most)
        self._in_flight = 0
        self._cut_at = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def __aenter__(self) -> None:
        while self._in_flight >= int(self._limit):
            self._waiting.append(turn := asyncio.get_running_loop().create_future())
            await turn
        self._in_flight += 1

    async def __aexit__(self, *_: object) -> None:
        self._in_flight -= 1
        room = int(self._limit) - self._in_flight
        while room > 0 and self._waiting:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
                room -= 1

    def answered(self) -> None:
        self._limit = min(self._most, self._limit + 1 / self._limit**0.5)

    def overloaded(self, sent_at: float) -> None:
        # Requests that were sent before the last cut say nothing of the new limit.
        if sent_at >= self._cut_at:
            self._limit = max(1, self._limit / 2)
            self._cut_at = time.monotonic()

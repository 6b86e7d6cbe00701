"""Requests built in the event loop's spare time, so that a slot that comes free is filled at once."""

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator

from .messages import Request


class Lookahead(Iterator[Request]):
    def __init__(self, requests: Iterable[Request], size: int) -> None:
        self._requests = iter(requests)
        self._size = size
        self._built: deque[Request] = deque()
        self._taken = asyncio.Event()

    def __next__(self) -> Request:
        self._taken.set()
        return self._built.popleft() if self._built else next(self._requests)

    async def fill(self) -> None:
        """Builds one request in each turn of the loop, until none is left or it is cancelled."""
        for request in self._requests:
            self._built.append(request)
            await asyncio.sleep(0)
            while len(self._built) >= self._size:
                self._taken.clear()
                await self._taken.wait()

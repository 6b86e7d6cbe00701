"""An object that lives on an event loop of its own, so that any thread or loop can use it."""

import asyncio
import atexit
import os
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from threading import Lock, Thread
from typing import Any, Generic, Protocol, TypeVar

from ..blocking import wait_interruptibly
from ..errors import RunInterrupted

SECONDS_TO_ABORT = 1.0
_SECONDS_FOR_EARLIER = 10
_CLOSED = "The extractor was closed during the call."


class Closable(Protocol):
    async def aclose(self) -> None: ...


S = TypeVar("S", bound=Closable)
T = TypeVar("T")
Work = Callable[[S], Coroutine[Any, Any, T]]


class Resident(Generic[S]):
    """The object is made at the first call, and again after `close` or in a forked process."""

    def __init__(self, make: Callable[[], S]) -> None:
        self._make = make
        self._lock = Lock()
        self._thread: _LoopThread[S] | None = None

    def call(self, work: Work[S, T]) -> T:
        outcome = self._submit(work)
        try:
            wait_interruptibly(outcome)
        finally:
            outcome.cancel()
        if outcome.cancelled():
            raise RunInterrupted(_CLOSED)
        return outcome.result()

    async def call_async(self, work: Work[S, T]) -> T:
        try:
            return await asyncio.wrap_future(self._submit(work))
        except asyncio.CancelledError:
            if (caller := asyncio.current_task()) and caller.cancelling():
                raise
            raise RunInterrupted(_CLOSED) from None

    def close(self, seconds: float | None = None) -> None:
        """Waits for the end, or for so long."""
        with self._lock:
            thread, self._thread = self._thread, None
        if thread and thread.stop() and seconds != 0:
            thread.join(seconds)

    def _submit(self, work: Work[S, T]) -> Future[T]:
        with self._lock:
            if self._thread is None or self._thread.pid != os.getpid():
                self._thread = _LoopThread(self._make())
            return asyncio.run_coroutine_threadsafe(work(self._thread.held), self._thread.loop)


class _LoopThread(Thread, Generic[S]):
    def __init__(self, held: S) -> None:
        super().__init__(name="slotbench extractor", daemon=True)
        self.held, self.loop, self.pid = held, asyncio.new_event_loop(), os.getpid()
        self.stopping = False
        self._stop_asked = asyncio.Event()
        self._earlier = [thread for thread in _ours() if thread.stopping]
        _threads.add(self)
        self.start()

    def stop(self) -> bool:
        """False in a forked process, which must leave its parent's sockets and server alone."""
        if self.pid == os.getpid() and not self.stopping:
            self.stopping = True
            self.loop.call_soon_threadsafe(self._stop_asked.set)
        return self.pid == os.getpid()

    def run(self) -> None:
        # An earlier extractor's server may still hold the GPU.
        while self._earlier:
            self._earlier.pop().join(_SECONDS_FOR_EARLIER)
        # Once Python is exiting, it refuses the threads that an orderly end asks for.
        with suppress(RuntimeError), asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(self._live())
        _threads.discard(self)

    async def _live(self) -> None:
        await self._stop_asked.wait()
        calls = asyncio.all_tasks() - {asyncio.current_task()}
        for call in calls:
            call.cancel()
        await asyncio.gather(*calls, return_exceptions=True)
        await self.held.aclose()


_threads: set[_LoopThread[Any]] = set()


def _ours() -> list[_LoopThread[Any]]:
    return [thread for thread in list(_threads) if thread.pid == os.getpid()]


@atexit.register
def _close_all() -> None:
    """A server that takes longer to stop is ended by its supervisor."""
    deadline = time.monotonic() + SECONDS_TO_ABORT
    for thread in [thread for thread in _ours() if thread.stop()]:
        thread.join(max(0, deadline - time.monotonic()))

"""Between blocking and async code."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from threading import Event, Thread
from typing import Any, TypeVar

T = TypeVar("T")
_SECONDS_TO_STOP = 1.2
_abandoned: ContextVar[Event] = ContextVar("abandoned")


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Works in a notebook too, where this thread already runs an event loop."""
    task: Future[asyncio.Task[Any]] = Future()

    async def main() -> T:
        running = asyncio.current_task()
        assert running
        task.set_result(running)
        return await work

    outcome = _on_a_thread(lambda: asyncio.run(main()), Event())
    try:
        wait_interruptibly(outcome)
    except KeyboardInterrupt:
        # Lets the work commit its replies and stop its server.
        with suppress(RuntimeError):  # it has just ended
            task.result().get_loop().call_soon_threadsafe(task.result().cancel)
        wait([outcome], timeout=_SECONDS_TO_STOP)
        raise
    return outcome.result()


def wait_interruptibly(outcome: Future[Any]) -> None:
    """Polars makes waits restart after a signal, so one without a time-out would never see Ctrl-C."""
    while not outcome.done():
        wait([outcome], timeout=0.1)


async def in_background(call: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, never makes Ctrl-C wait for the call, which may be a long download."""
    abandoned = Event()
    try:
        return await asyncio.wrap_future(_on_a_thread(call, abandoned))
    finally:
        abandoned.set()


def stop_if_abandoned() -> None:
    """For long work under `in_background` to call now and then."""
    if (abandoned := _abandoned.get(None)) and abandoned.is_set():
        raise asyncio.CancelledError


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """Raises the first error itself, and not a group of them."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


def _on_a_thread(call: Callable[[], T], abandoned: Event) -> Future[T]:
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        _abandoned.set(abandoned)
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return outcome

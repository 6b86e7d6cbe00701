"""Between blocking and async code."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Works in a notebook too, where this thread already runs an event loop."""
    task: Future[asyncio.Task[Any]] = Future()

    async def main() -> T:
        running = asyncio.current_task()
        assert running
        task.set_result(running)
        return await work

    outcome = _on_a_thread(lambda: asyncio.run(main()))
    try:
        return outcome.result()
    except KeyboardInterrupt:
        # Lets the work commit its replies and stop its server.
        if not outcome.done():
            task.result().get_loop().call_soon_threadsafe(task.result().cancel)
            wait([outcome])
        raise


async def in_background(call: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, never makes Ctrl-C wait for the call, which may be a long download."""
    return await asyncio.wrap_future(_on_a_thread(call))


def _on_a_thread(call: Callable[[], T]) -> Future[T]:
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return outcome

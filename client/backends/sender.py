"""The request loop: keeps a server busy, retries what may pass, and hands over each reply as it arrives."""

import asyncio
import random
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ..errors import RunInterrupted
from .connection import Connection
from .lookahead import Lookahead
from .messages import Reply, Request, TransientError
from .throttle import Throttle
from .watchdog import Watchdog

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 30
# This many requests given up with no reply between them: it is the server, not the requests.
_FAILURES_IN_A_ROW = 8
# SGLang keeps about 1 MB for each grammar until it is flushed.
GRAMMARS_PER_FLUSH = 1000

Job = Coroutine[Any, Any, None]


@dataclass
class Budget:
    """The tokens that one command may spend, over all its models."""

    limit: float = float("inf")
    spent: int = 0


class BudgetSpent(RunInterrupted):
    pass


class Sender:
    def __init__(
        self, connection: Connection, *, concurrency: int, retries: int, timeout: float, budget: Budget
    ) -> None:
        self.last_failure: str | None = None
        self.failed_flushes = 0
        self._connection = connection
        self._concurrency = concurrency
        self._retries = retries
        self._timeout = timeout
        self._budget = budget
        self._throttle = Throttle(concurrency)
        self._watchdog = Watchdog(timeout)
        self._paused_until = 0.0
        self._failures_in_a_row = 0
        self._reserved = 0
        self._next: Request | None = None

    async def ask(self, request: Request) -> Reply:
        """One request alone. Raises TransientError if it never succeeds."""
        replies = []

        async def ask() -> None:
            replies.append(await self._with_retries(request))

        await self._patrolled([ask()])
        return replies[0]

    async def send(
        self,
        requests: Iterable[Request],
        on_reply: Callable[[Request, Reply], None],
        flush_route: str | None = None,
    ) -> None:
        """Requests are drawn shortly before they can be sent. One that never succeeds is passed over."""
        requests = Lookahead(requests, self._concurrency)
        self._next = next(requests, None)
        while self._next is not None:
            if not self._affordable(self._next):
                limit, spent = self._budget.limit, self._budget.spent
                raise BudgetSpent(f"Stopped at --token-budget {limit:,.0f}, with {spent:,} tokens spent.")
            grammars: list[bytes] = []
            leg = self._leg(requests, grammars if flush_route else None)
            workers = [self._work(leg, on_reply) for _ in range(self._concurrency)]
            await self._patrolled(workers, requests.fill())
            # Only an idle server can be flushed.
            if flush_route and grammars and not await self._connection.tell_engine(flush_route):
                self.failed_flushes += 1

    def _leg(self, requests: Iterator[Request], grammars: list[bytes] | None) -> Iterator[Request]:
        """Requests up to the next point at which the server must come to rest."""
        while (
            (request := self._next) and self._affordable(request) and len(grammars or ()) < GRAMMARS_PER_FLUSH
        ):
            if request.own_grammar and grammars is not None:
                grammars.append(request.key)
            self._reserved += request.most_tokens
            self._next = next(requests, None)
            yield request

    def _affordable(self, request: Request) -> bool:
        return self._budget.spent + self._reserved + request.most_tokens <= self._budget.limit

    async def _work(self, requests: Iterator[Request], on_reply: Callable[[Request, Reply], None]) -> None:
        for request in requests:
            try:
                reply = await self._with_retries(request)
            except TransientError as failure:
                self.last_failure = str(failure)
                self._failures_in_a_row += 1
                if self._failures_in_a_row >= _FAILURES_IN_A_ROW:
                    raise RunInterrupted(f"The server has stopped answering: {failure}") from None
            else:
                self._failures_in_a_row = 0
                self._budget.spent += _tokens_spent(request, reply)
                on_reply(request, reply)
            finally:
                self._reserved -= request.most_tokens

    async def _with_retries(self, request: Request, attempt: int = 0) -> Reply:
        async with self._throttle:
            while (pause := self._paused_until - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            sent_at = time.monotonic()
            try:
                async with self._watchdog.watching(attempt):
                    reply = await self._connection.complete(request.body)
            except TransientError as failure:
                self._back_off(failure, sent_at)
                if attempt == self._retries:
                    raise
            else:
                self._throttle.answered()
                return reply
        await asyncio.sleep(min(_FIRST_PAUSE * 2**attempt, _LONGEST_PAUSE) * random.uniform(0.5, 1.5))
        return await self._with_retries(request, attempt + 1)

    def _back_off(self, failure: TransientError, sent_at: float) -> None:
        if failure.overload:
            self._throttle.overloaded(sent_at)
        if failure.retry_after > self._timeout:
            raise RunInterrupted(f"The server asks for a pause of {failure.retry_after:.0f} s: {failure}")
        # A rate limit holds for every request, so all of them wait.
        self._paused_until = max(self._paused_until, time.monotonic() + failure.retry_after)

    async def _patrolled(self, jobs: list[Job], *helpers: Job) -> None:
        """Runs the jobs to their end, with the watchdog and helpers beside them. An error stops them all."""
        try:
            async with asyncio.TaskGroup() as group:
                beside = [group.create_task(each) for each in (self._watchdog.patrol(), *helpers)]
                await asyncio.wait([group.create_task(job) for job in jobs])
                for task in beside:
                    task.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None


def _tokens_spent(request: Request, reply: Reply) -> int:
    if reply.outcome == "rejected":
        return 0
    if reply.prompt_tokens is None or reply.completion_tokens is None:
        return request.most_tokens
    return reply.prompt_tokens + reply.completion_tokens

"""When a request must wait for the server to come to rest: to stay within a budget, or to flush grammars."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ..errors import RunInterrupted
from .messages import Request

# SGLang keeps about 1 MB for each grammar until it is flushed.
GRAMMARS_PER_FLUSH = 1000


@dataclass
class Budget:
    """The tokens that one command may spend, over all its models."""

    limit: float = float("inf")
    spent: int = 0


class BudgetSpent(RunInterrupted):
    pass


class Gate:
    def __init__(self, budget: Budget, flush: Callable[[], Awaitable[bool]] | None) -> None:
        self.failed_flushes = 0
        self._budget = budget
        self._flush = flush
        self._reserved = self._grammars = 0
        self._turn, self._left = asyncio.Lock(), asyncio.Event()

    async def enter(self, request: Request) -> None:
        async with self._turn:
            while self._reserved and (self._grammars >= GRAMMARS_PER_FLUSH or not self._affords(request)):
                self._left.clear()
                await self._left.wait()
            if not self._affords(request):
                limit, spent = self._budget.limit, self._budget.spent
                raise BudgetSpent(f"Stopped at --token-budget {limit:,.0f}, with {spent:,} tokens spent.")
            if self._grammars >= GRAMMARS_PER_FLUSH:
                await self.flush()
            self._reserved += request.most_tokens
            self._grammars += bool(request.own_grammar and self._flush)

    def leave(self, request: Request) -> None:
        self._reserved -= request.most_tokens
        self._left.set()

    async def flush(self) -> None:
        """Only an idle server can be flushed."""
        if self._flush and self._grammars and not self._reserved:
            self._grammars = 0
            self.failed_flushes += not await self._flush()

    def _affords(self, request: Request) -> bool:
        return self._budget.spent + self._reserved + request.most_tokens <= self._budget.limit

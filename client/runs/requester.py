"""Getting replies from the cache or else from the backend, and timing each cell."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ..blocking import task_group
from ..llm.backend import Backend
from ..llm.messages import Reply, Request, TransientError
from ..systems.replies import Exchange
from ..systems.system import Prompt, System
from .reuse import StoredModel
from .store import ReplyCache

Key = TypeVar("Key", bound=Hashable)


@dataclass(slots=True)
class Spent:
    """The time and tokens that labelling one text took in this run."""

    seconds: float = 0
    """Time spent in the system itself, excluding any wait for a server."""
    prefill_tokens: dict[int, int] = field(default_factory=dict)
    """The uncached tokens of each prompt that was sent, by the prompt's hash."""
    completion_tokens: int = 0
    reused: bool = False
    """Some reply came from the cache, or from an identical request in flight."""


class Timings(Generic[Key]):
    """Divides the wall-clock time of a run among the cells that shared it."""

    def __init__(self) -> None:
        self.sentences: Counter[Key] = Counter()
        """For each cell, how many sentences were labelled in this run without reusing a reply."""
        self._seconds: dict[Key, float] = defaultdict(float)
        self._completion_tokens: Counter[Key] = Counter()
        self._prefill_tokens: dict[Key, dict[int, int]] = defaultdict(dict)

    def add(self, cell: Key, spent: Spent) -> None:
        self.sentences[cell] += not spent.reused
        self._seconds[cell] += spent.seconds
        self._completion_tokens[cell] += spent.completion_tokens
        self._prefill_tokens[cell].update(spent.prefill_tokens)

    def seconds(self, elapsed: float) -> dict[Key, float]:
        """The server's time is divided by tokens. Each cell pays in full for a prompt that it shares."""
        uncached: dict[int, int] = {}
        for prompts in self._prefill_tokens.values():
            uncached |= {prompt: max(tokens, uncached.get(prompt, 0)) for prompt, tokens in prompts.items()}
        prefilled = sum(sum(prompts.values()) for prompts in self._prefill_tokens.values())
        waited = max(0, elapsed - sum(self._seconds.values()))
        per_token = waited / max(1, prefilled + self._completion_tokens.total())
        tokens_of = {
            cell: self._completion_tokens[cell] + sum(uncached[prompt] for prompt in prompts)
            for cell, prompts in self._prefill_tokens.items()
        }
        return {cell: seconds + per_token * tokens_of[cell] for cell, seconds in self._seconds.items()}


class Requester:
    """Sends each distinct request once, and stores its replies.

    A refusal is stored only once the server has answered another request of the same system. Until then
    the fault may be a setting, and not the prompt.
    """

    def __init__(
        self, backend: Backend | None, cache: ReplyCache | None, model: StoredModel | None = None
    ) -> None:
        self.backend = backend
        self.concurrency = backend.concurrency if backend else 1
        self._cache, self._model = cache, model
        self._in_flight: dict[bytes, asyncio.Future[list[Reply] | TransientError]] = {}
        self._answered: set[System] = set()
        self._refused: dict[System, dict[bytes, list[Reply]]] = defaultdict(dict)

    def mark_answered(self, system: System) -> None:
        """Notes that the server has answered a request of this system, so its refusals can be stored."""
        self._answered.add(system)
        for key, replies in self._refused.pop(system, {}).items():
            self._store(key, replies)

    def refusal_of_all(self) -> str | None:
        """The server's reason, if it has refused every request of some system since the last call."""
        refused, self._refused = self._refused, defaultdict(dict)
        return next((replies[0].text for each in refused.values() for replies in each.values()), None)

    async def ask(self, system: System, prompts: Sequence[Prompt], spent: Spent) -> list[Exchange]:
        """Raises TransientError if a request never succeeds. The replies to the others are kept."""
        if len(prompts) == 1:
            outcomes = [await self._exchanges(system, prompts[0], spent)]
        else:
            async with task_group() as group:
                tasks = [group.create_task(self._exchanges(system, prompt, spent)) for prompt in prompts]
            outcomes = [task.result() for task in tasks]
        exchanges = []
        for outcome in outcomes:
            if isinstance(outcome, TransientError):
                raise outcome
            exchanges += outcome
        return exchanges

    async def _exchanges(
        self, system: System, prompt: Prompt, spent: Spent
    ) -> list[Exchange] | TransientError:
        """The exchanges of the prompt and of its follow-ups, or the error if a request never succeeded."""
        request, label, follow_up = prompt
        request = self._model.keyed(request) if self._model else request
        replies = await self._replies(system, request, spent)
        if isinstance(replies, TransientError):
            return replies
        if replies[0].outcome != "rejected":
            self.mark_answered(system)
        elif system in self._answered:
            self._store(request.key, replies)
        else:
            self._refused[system][request.key] = replies
        more = follow_up(replies) if follow_up else ()
        try:
            if self._model:
                await self._model.remember(request, replies[0])
            return [
                Exchange(request.key, label, replies),
                *(await self.ask(system, more, spent) if more else ()),
            ]
        except TransientError as error:
            return error

    async def _replies(self, system: System, request: Request, spent: Spent) -> list[Reply] | TransientError:
        while same := self._in_flight.get(request.key):
            await asyncio.wait([same])
            if not same.cancelled():
                spent.reused = True
                return same.result()
        if stored := self._cache.replies(request.key) if self._cache else None:
            spent.reused = True
            # A stored refusal counts too, since it was stored only once it was known to be final.
            self.mark_answered(system)
            return stored
        self._in_flight[request.key] = shared = asyncio.Future[list[Reply] | TransientError]()
        try:
            shared.set_result(await self._send(request, spent))
        finally:
            del self._in_flight[request.key]
            shared.cancel()
        return shared.result()

    async def _send(self, request: Request, spent: Spent) -> list[Reply] | TransientError:
        assert self.backend
        try:
            first, *_ = replies = await self.backend.send(request)
            if self._model:
                await self._model.confirm()
        except TransientError as error:
            return error
        prompt = hash(tuple(request.turns))
        spent.prefill_tokens[prompt] = (
            spent.prefill_tokens.get(prompt, 0) + (first.prompt_tokens or 1) - (first.cached_tokens or 0)
        )
        spent.completion_tokens += first.completion_tokens or 0
        if first.outcome != "rejected":
            self._store(request.key, replies)
        return replies

    def _store(self, key: bytes, replies: list[Reply]) -> None:
        if self._cache:
            self._cache.add_replies(key, replies)

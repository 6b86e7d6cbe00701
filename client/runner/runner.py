"""Questions, and which of their requests are still to be sent or answered."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from ..backends.backend import Session
from ..backends.messages import Reply, Request
from ..digest import digest
from ..progress import Bar
from ..runs.store import Store


@dataclass(frozen=True, slots=True)
class Question:
    """What must be asked to answer one sentence in one way: often one request, sometimes none or several."""

    key: bytes
    """Its answer is stored under this."""
    requests: Sequence[Request]
    conclude: "Callable[[Sequence[Reply]], Reply | Question] | None" = None
    """Makes the answer from the replies, or asks on. None if the one request's reply is the answer."""
    settled: int | None = None
    """How many of the answer's mentions the examples fixed."""

    @classmethod
    def answered(cls, reply: Reply, settled: int | None = None) -> "Question":
        """An answer that no model wrote is stored like any other, under a key of its own content."""
        return cls(digest([reply.text, reply.prompt_tokens]), (), lambda _: reply, settled)


class Inbox:
    """Stores each reply, and each answer once its replies are in. No request goes out twice."""

    def __init__(self, store: Store, bar: Bar, on_answer: Callable[[], None] = lambda: None) -> None:
        self._store = store
        self._bar = bar
        self._on_answer = on_answer
        self._waiting: dict[bytes, list[Question]] = {}
        self._unsent: list[Request] = []

    async def ask(self, session: Session, blocks: Iterable[Iterable[Question]]) -> None:
        """Blocks are drawn only as their requests can be sent."""
        await self._store.committing(session.send(self._requests(blocks), self._on_reply))
        while self._unsent:
            await self._store.committing(session.send(self._requests([()]), self._on_reply))

    def _requests(self, blocks: Iterable[Iterable[Question]]) -> Iterator[Request]:
        ready: Iterator[Request] = iter(())
        for block in blocks:
            for question in block:
                if self._store.reply(question.key) or self._pursue(question):
                    self._bar.skip()
                # Built all at once, a block would leave the server's slots empty meanwhile.
                yield from islice(ready, 1)
            yield from ready
            # Prompts with a common prefix become neighbours, as do a prompt's free and constrained forms.
            ready, self._unsent = iter(sorted(self._unsent, key=lambda request: request.turns)), []
        yield from ready

    def _pursue(self, question: Question) -> bool:
        """Whether it is now answered. If not, it waits for the last of its missing replies."""
        stored = [self._store.reply(each.key) if question.conclude else None for each in question.requests]
        if missing := [each for each, reply in zip(question.requests, stored, strict=True) if reply is None]:
            for request in missing:
                if request.key not in self._waiting:
                    self._waiting[request.key] = []
                    self._unsent.append(request)
            self._waiting[missing[-1].key].append(question)
            return False
        assert question.conclude
        outcome = question.conclude(list(filter(None, stored)))
        if isinstance(outcome, Question):
            return self._pursue(outcome)
        self._store.add_reply(question.key, outcome)
        return True

    def _on_reply(self, request: Request, reply: Reply) -> None:
        self._store.add_reply(request.key, reply)
        for question in self._waiting.pop(request.key):
            if question.conclude is None or self._pursue(question):
                self._bar.advance()
        self._on_answer()

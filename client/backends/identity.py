"""Making sure that every reply is the model's that the handshake found."""

import asyncio
from collections.abc import Awaitable, Callable

from ..errors import RunInterrupted, SlotbenchError
from .connection import Connection
from .handshake import ServedModel
from .messages import TransientError

_ADVICE = "None of its replies was stored. Bring the first model back to resume"


class ModelChanged(RunInterrupted):
    pass


class IdentityCheck:
    """A restart shows as a new socket, or behind a proxy as an error. Either calls for another handshake."""

    def __init__(
        self, connection: Connection, model: ServedModel, handshake: Callable[[], Awaitable[ServedModel]]
    ) -> None:
        self.author: str | None = None
        """What the first reply called its model."""
        self.errors = 0
        self._connection = connection
        self._model = model
        self._handshake = handshake
        self._cleared = 0
        self._one_at_a_time = asyncio.Lock()

    async def accept(self, author: str | None) -> None:
        """Returns once a reply that has just arrived can be trusted."""
        self.author = self.author or author
        if author not in (None, self.author):
            raise ModelChanged(f"Replies now name the model {author}, and not {self.author}. {_ADVICE}.")
        # A hosted API's handshake tells no more than the name that we gave it.
        if self._cleared < (doubts := self._doubts) and self._model.dialect.name != "openai":
            async with self._one_at_a_time:
                if self._cleared < doubts:
                    await self._check()

    async def holds(self) -> bool:
        try:
            await self._check()
        except (TransientError, ModelChanged):
            return False
        return True

    @property
    def _doubts(self) -> int:
        return self._connection.sockets + self.errors

    async def _check(self) -> None:
        doubts = self._doubts
        try:
            now, before = (await self._handshake()).identity, self._model.identity
        except SlotbenchError as error:
            raise TransientError(str(error)) from None
        if changed := sorted(key for key in {*now, *before} if now.get(key) != before.get(key)):
            changes = ", ".join(f"{key} {now.get(key)}, and not {before.get(key)}" for key in changed)
            raise ModelChanged(f"The server now holds another model ({changes}). {_ADVICE}.")
        self._cleared = doubts

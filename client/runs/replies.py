"""Raw replies, by the keys of their requests."""

import asyncio
import sqlite3
import time
from collections.abc import Coroutine, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any, Self

import orjson

from ..backends.messages import Reply

# A commit holds up the requests, so a slow disk gets fewer of them.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 1.0
_SHARE_SPENT_COMMITTING = 0.005
_PLAIN = [each.name for each in fields(Reply) if each.name != "logprobs"]
_plain_values = attrgetter(*_PLAIN)
_SELECT = f"SELECT {', '.join(_PLAIN)}, logprobs FROM replies WHERE key = ? ORDER BY choice"
_INSERT = (
    f"REPLACE INTO replies (key, choice, logprobs, {', '.join(_PLAIN)}) VALUES (?, ?, ?{', ?' * len(_PLAIN)})"
)


class ReplyCache:
    """New replies wait in memory for the next commit, so that the file is locked only for a moment."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._new: dict[bytes, list[Reply]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.commit()

    def add_replies(self, key: bytes, replies: Sequence[Reply]) -> None:
        self._new[key] = list(replies)

    def replies(self, key: bytes) -> list[Reply]:
        """Empty if the request has none yet."""
        return self._new.get(key) or [_reply(*row) for row in self._database.execute(_SELECT, (key,))]

    def commit(self) -> None:
        if self._new:
            rows = (
                (key, choice, reply.logprobs and orjson.dumps(reply.logprobs).decode(), *_plain_values(reply))
                for key, replies in self._new.items()
                for choice, reply in enumerate(replies)
            )
            self._database.executemany(_INSERT, rows)
        self._database.commit()
        self._new = {}

    async def committing(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs the work, and commits what it adds at least once a second."""
        task, pause = asyncio.create_task(work), _SHORTEST_PAUSE
        try:
            while not task.done():
                await asyncio.wait([task], timeout=pause)
                began = time.monotonic()
                self.commit()
                affordable = (time.monotonic() - began) / _SHARE_SPENT_COMMITTING
                pause = min(max(affordable, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        finally:
            task.cancel()
            await asyncio.wait([task])
        task.result()


def _reply(*row: Any) -> Reply:
    return Reply(*row[:-1], logprobs=row[-1] and orjson.loads(row[-1]))  # type: ignore[misc]

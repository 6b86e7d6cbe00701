"""Requests that wait for a batch, and the batches that were submitted and are not yet stored."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

import orjson
from filelock import FileLock, Timeout

from ..errors import InputError
from ..llm import batch_api
from ..llm.messages import Request
from .folder import replacing

# Only a first guess at what the server counts: a batch that it finds too large is split.
_BYTES_PER_TOKEN = 4


class Queued(NamedTuple):
    max_tokens: int
    tries: int
    error: str | None
    """The error of its last try."""


@dataclass
class InputFile:
    """What one batch holds."""

    keys: list[bytes] = field(default_factory=list)
    size: int = 0
    prompt_tokens: int = 0
    max_tokens: int = 0
    """An upper estimate of the tokens of all its prompts and replies."""
    over_budget: bool = False
    """The token budget kept the next request out."""


class BatchQueue:
    """The requests that wait for a batch. They are kept on disk, since a large job does not fit in memory."""

    def __init__(self) -> None:
        # SQLite deletes a file without a name, however the process ends.
        self._database = sqlite3.connect("", isolation_level=None)
        self._database.executescript(
            """
            PRAGMA journal_mode = OFF;
            CREATE TABLE queue (key UNIQUE, file, tries DEFAULT 0, error, prompt_tokens, max_tokens, body);
            CREATE INDEX by_file ON queue (file);
            """
        )

    def close(self) -> None:
        self._database.close()

    def add(self, request: Request) -> None:
        """Does nothing if the request is queued already."""
        prompt_tokens = len("".join(request.turns).encode()) // _BYTES_PER_TOKEN + 1
        self._database.execute(
            "INSERT OR IGNORE INTO queue (key, prompt_tokens, max_tokens, body) VALUES (?, ?, ?, ?)",
            (request.key, prompt_tokens, request.token_estimate, request.body),
        )

    def get(self, key: bytes) -> Queued | None:
        query = "SELECT max_tokens, tries, error FROM queue WHERE key = ?"
        row = self._database.execute(query, (key,)).fetchone()
        return Queued(*row) if row else None

    def remove(self, key: bytes) -> None:
        self._database.execute("DELETE FROM queue WHERE key = ?", (key,))

    def note_error(self, key: bytes, error: str) -> None:
        self._database.execute("UPDATE queue SET error = ? WHERE key = ?", (error, key))

    def unsent(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM queue WHERE file IS NULL").fetchone()[0])

    def write(self, sink: IO[bytes], *, room: float, budget: float, at_least_one: bool) -> InputFile:
        """Writes the oldest unsent requests that fit one file, `room` prompt tokens and the budget."""
        written = InputFile()
        query = "SELECT key, prompt_tokens, max_tokens, body FROM queue WHERE file IS NULL ORDER BY rowid"
        for key, prompt_tokens, max_tokens, body in self._database.execute(query):
            line = batch_api.request_line(key, body)
            full = (
                len(written.keys) == batch_api.MAX_REQUESTS
                or written.size + len(line) > batch_api.MAX_BYTES
                or written.prompt_tokens + prompt_tokens > room
            )
            if full and (written.keys or not at_least_one):
                break
            if written.max_tokens + max_tokens > budget:
                written.over_budget = True
                break
            written.keys.append(key)
            written.size += sink.write(line)
            written.prompt_tokens += prompt_tokens
            written.max_tokens += max_tokens
        return written

    def mark_sent(self, keys: list[bytes], file: str) -> None:
        self._database.executemany("UPDATE queue SET file = ? WHERE key = ?", ((file, key) for key in keys))

    def requeue(self, file: str, *, tried: bool) -> None:
        """Makes what is left of a batch unsent again."""
        query = "UPDATE queue SET file = NULL, tries = tries + ? WHERE file = ?"
        self._database.execute(query, (tried, file))

    def pop_exhausted(self, max_tries: int) -> Iterator[tuple[bytes, str | None]]:
        """Removes the requests that have had all their tries, and gives the last error of each."""
        query = "DELETE FROM queue WHERE file IS NULL AND tries >= ? RETURNING key, error"
        return iter(self._database.execute(query, (max_tries,)).fetchall())


@dataclass(eq=False)
class PendingBatch:
    model: str
    """The id of the model's identity."""
    author: str | None
    """The model name that replies stated when the batch was submitted."""
    requests: int
    file: str
    uploaded_at: int
    id: str | None = None
    """None until the server has confirmed the batch. It may exist all the same."""


class PendingBatches:
    """A JSON file beside the reply store, which lets a later command collect what was paid for."""

    def __init__(self, store: Path) -> None:
        self.path = store.with_name(f"{store.name}.batches.json")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Two clients that share a reply store would otherwise submit the same requests."""
        try:
            lock = FileLock(f"{self.path}.lock", timeout=0, thread_local=False).acquire()
        except Timeout:
            raise InputError(f"Another client is waiting for the batches in {self.path}.") from None
        with lock:
            yield

    def of_model(self, model: str) -> list[PendingBatch]:
        return [batch for batch in self._read() if batch.model == model]

    def save(self, batch: PendingBatch) -> None:
        self._write([*self._others(batch), batch])

    def remove(self, batch: PendingBatch) -> None:
        self._write(self._others(batch))

    def _others(self, batch: PendingBatch) -> list[PendingBatch]:
        return [each for each in self._read() if (each.model, each.file) != (batch.model, batch.file)]

    def _read(self) -> list[PendingBatch]:
        try:
            return [PendingBatch(**each) for each in orjson.loads(self.path.read_bytes())]
        except FileNotFoundError:
            return []
        except (ValueError, TypeError):
            raise InputError(
                f"{self.path} is damaged. Restore it, or delete it and pay for its batches again."
            ) from None

    def _write(self, batches: list[PendingBatch]) -> None:
        if not batches:
            self.path.unlink(missing_ok=True)
            return
        with replacing(self.path) as draft:
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                file.write(orjson.dumps(batches, option=orjson.OPT_INDENT_2))
                file.flush()
                os.fsync(file.fileno())

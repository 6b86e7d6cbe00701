"""Reading and writing the rows of a run folder's database."""

import asyncio
import sqlite3
import time
import zlib
from collections.abc import Coroutine, Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import orjson

from ..backends.messages import Reply
from ..core import Corpus, Sentence, Span
from ..digest import digest_bytes
from ..errors import InputError
from .records import Cell, ModelRecord

# A commit holds up the requests, so a slow disk gets fewer of them.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 1.0
_SHARE_SPENT_COMMITTING = 0.005
_REPLY = "text, outcome, prompt_tokens, cached_tokens, completion_tokens, seconds"
ANSWER_COLUMNS = ("sentence", "settled", *_REPLY.split(", "))
_ANSWERS_OF_A_CELL = (
    "FROM answers JOIN replies ON reply = key "
    "WHERE cell = (SELECT number FROM cells WHERE id = ?) ORDER BY sentence"
)


class Store:
    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder = folder
        self._database = database
        self._numbers: dict[str, int] = {}
        self._corpora: dict[str, Corpus] = {}

    def commit(self) -> None:
        self._database.commit()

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

    def add_reply(self, key: bytes, reply: Reply) -> None:
        tokens = reply.prompt_tokens, reply.cached_tokens, reply.completion_tokens
        self._database.execute(
            "INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?, ?, ?, ?)",
            (key, reply.text, reply.outcome, *tokens, reply.seconds),
        )

    def reply(self, key: bytes) -> Reply | None:
        row = self._database.execute(f"SELECT {_REPLY} FROM replies WHERE key = ?", (key,)).fetchone()
        return Reply(*row) if row else None

    def add_model(self, id: str, record: ModelRecord) -> None:
        known = self.models().get(id)
        if known and known.context_length != record.context_length:
            # A prompt that was too long may fit now.
            self._database.execute(
                "DELETE FROM replies WHERE outcome = 'rejected' AND key NOT IN (SELECT reply FROM answers "
                "JOIN cells ON cell = number WHERE reply NOT NULL AND json_extract(record, '$.model') != ?)",
                (id,),
            )
        self._database.execute("INSERT OR REPLACE INTO models VALUES (?, ?)", (id, _json(asdict(record))))

    def models(self) -> dict[str, ModelRecord]:
        rows = self._database.execute("SELECT id, record FROM models")
        return {id: ModelRecord(**orjson.loads(record)) for id, record in rows}

    def add_corpus(self, corpus: Corpus) -> str:
        """Returns its checksum."""
        splits = {
            name: [(each.text, [(s.start, s.end, s.label) for s in each.spans]) for each in sentences]
            for name, sentences in corpus.splits.items()
        }
        content = orjson.dumps(splits, option=orjson.OPT_SORT_KEYS)
        checksum = digest_bytes(corpus.task.encode() + content).hex()
        if not self._database.execute("SELECT 1 FROM corpora WHERE checksum = ?", (checksum,)).fetchone():
            record = _json({"name": corpus.name, "task": corpus.task, "notes": corpus.notes})
            row = checksum, record, zlib.compress(content, 1)
            self._database.execute("INSERT INTO corpora VALUES (?, ?, ?)", row)
        self._corpora[checksum] = corpus
        return checksum

    def corpus(self, checksum: str) -> Corpus:
        if checksum not in self._corpora:
            query = "SELECT record, splits FROM corpora WHERE checksum = ?"
            record, content = self._database.execute(query, (checksum,)).fetchone()
            try:
                stored = orjson.loads(zlib.decompress(content))
            except zlib.error:
                raise InputError(f"The sentences stored in {self.folder} are damaged.") from None
            splits = {
                name: [Sentence(text, tuple(Span(*span) for span in spans)) for text, spans in sentences]
                for name, sentences in stored.items()
            }
            about = orjson.loads(record)
            self._corpora[checksum] = Corpus(about["name"], splits, about["task"], tuple(about["notes"]))
        return self._corpora[checksum]

    def add_cell(self, cell: Cell, rows: Iterable[int], seed: int) -> None:
        """Plans these sentences, beside any that the cell has."""
        [(number,)] = self._database.execute(
            "INSERT INTO cells (id, record, seed) VALUES (?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET seed = excluded.seed RETURNING number",
            (cell.id, _json(cell.to_dict()), seed),
        )
        self._numbers[cell.id] = number
        self._database.executemany(
            "INSERT OR IGNORE INTO answers (cell, sentence) VALUES (?, ?)",
            ((number, row) for row in sorted(rows)),
        )

    def cells(self) -> dict[Cell, int]:
        """Each with the seed that last drew its sentences."""
        rows = self._database.execute("SELECT record, seed FROM cells ORDER BY number")
        return {Cell.from_dict(orjson.loads(record)): seed for record, seed in rows}

    def planned(self, cell: Cell) -> set[int]:
        query = "SELECT sentence FROM answers WHERE cell = (SELECT number FROM cells WHERE id = ?)"
        return {row for (row,) in self._database.execute(query, (cell.id,))}

    def point(self, cell: Cell, row: int, key: bytes, settled: int | None = None) -> None:
        """The reply with this key answers the sentence, once it is there."""
        self._database.execute(
            "UPDATE answers SET reply = ?, settled = ? WHERE cell = ? AND sentence = ?",
            (key, settled, self._numbers[cell.id], row),
        )

    def answers(self, cell: Cell) -> list[tuple[Any, ...]]:
        """ANSWER_COLUMNS of each sentence that has its reply."""
        query = f"SELECT {', '.join(ANSWER_COLUMNS)} {_ANSWERS_OF_A_CELL}"
        return self._database.execute(query, (cell.id,)).fetchall()

    def add_selection(self, model: str, corpus: str, selection: Mapping[str, Any]) -> None:
        row = model, corpus, _json(selection)
        self._database.execute("INSERT OR REPLACE INTO selections VALUES (?, ?, ?)", row)
        self.commit()

    def selections(self) -> dict[tuple[str, str], dict[str, Any]]:
        """The latest for each model and corpus."""
        rows = self._database.execute("SELECT model, corpus, record FROM selections")
        return {(model, corpus): orjson.loads(record) for model, corpus, record in rows}


def _json(record: Mapping[str, Any]) -> str:
    return orjson.dumps(record, default=str).decode()

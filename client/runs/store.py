"""Reading and writing the rows of a run folder's database. docs/run-folder.md describes its tables."""

import asyncio
import json
import sqlite3
import time
import zlib
from collections.abc import Coroutine, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, fields, replace
from importlib.metadata import version
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

import orjson

from ..core import Corpus, Intent, Prediction
from ..data.copies import has_near_copies
from ..data.records import sentence_from_dict, sentence_to_dict
from ..digest import digest_bytes
from ..errors import InputError
from ..llm.messages import Reply
from ..retrieval.split import is_cut
from ..rules import NO_RULES, Rules
from ..systems.replies import Answer, Exchange
from .cells import Cell, CellLog, ModelRecord

# A commit holds up the requests, so a slow disk gets fewer of them.
_MIN_COMMIT_INTERVAL, _MAX_COMMIT_INTERVAL = 0.2, 1.0
_SHARE_SPENT_COMMITTING = 0.005
_KEYS_PER_QUERY = 500

# The first fields of `Reply` have columns. The rest share a JSON column, so a new one needs no migration.
_REPLY_COLUMNS = (
    *("text", "outcome", "prompt_tokens", "cached_tokens", "completion_tokens", "seconds"),
    *("reasoning", "reasoning_tokens"),
)
_REPLY_DETAILS = [each.name for each in fields(Reply) if each.name not in (*_REPLY_COLUMNS, "logprobs")]
_column_values = attrgetter(*_REPLY_COLUMNS)
_COLUMN_NAMES = ", ".join(["logprobs", "details", *_REPLY_COLUMNS])
_INSERT_REPLY = (
    f"REPLACE INTO replies (key, choice, {_COLUMN_NAMES}) VALUES (?, ?, ?, ?{', ?' * len(_REPLY_COLUMNS)})"
)
_OF_CELL = "cell = (SELECT number FROM cells WHERE id = ?)"


class SpotCheck(NamedTuple):
    """A request that can be sent again, to see whether a server still holds the model that answered it."""

    body: bytes
    answer: str


class ReplyCache:
    """Raw replies, by the keys of their requests, and the models that gave them.

    New ones wait in memory for the next commit, so that the file is locked only for a moment.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._new_replies: dict[bytes, list[Reply]] = {}
        self._new_spot_checks: list[tuple[str, bytes, str]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.commit()

    def add_replies(self, key: bytes, replies: Sequence[Reply]) -> None:
        self._new_replies[key] = list(replies)

    def replies(self, key: bytes) -> list[Reply]:
        """Empty if the request has none yet."""
        if key in self._new_replies:
            return self._new_replies[key]
        query = f"SELECT {_COLUMN_NAMES} FROM replies WHERE key = ? ORDER BY choice"
        return [_reply(*row) for row in self._database.execute(query, (key,)).fetchall()]

    def all_replies(self, keys: Sequence[bytes]) -> dict[bytes, list[Reply]]:
        """The stored replies by request key. Requests without replies are left out."""
        found: dict[bytes, list[Reply]] = {}
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            chunk = keys[start : start + _KEYS_PER_QUERY]
            marks = ", ".join("?" * len(chunk))
            query = f"SELECT key, {_COLUMN_NAMES} FROM replies WHERE key IN ({marks}) ORDER BY key, choice"
            for key, *row in self._database.execute(query, chunk).fetchall():
                found.setdefault(key, []).append(_reply(*row))
        return found | {key: self._new_replies[key] for key in keys if key in self._new_replies}

    def add_model(self, id: str, record: ModelRecord) -> None:
        self._database.execute("REPLACE INTO models VALUES (?, ?)", (id, _json(asdict(record))))

    def models(self) -> dict[str, ModelRecord]:
        rows = self._database.execute("SELECT id, record FROM models")
        return {id: ModelRecord(**orjson.loads(record)) for id, record in rows}

    def add_spot_check(self, model: str, check: SpotCheck) -> None:
        self._new_spot_checks.append((model, *check))

    def spot_checks(self, model: str) -> list[SpotCheck]:
        self.commit()
        query = "SELECT body, answer FROM spot_checks WHERE model = ? ORDER BY rowid"
        return [SpotCheck(*row) for row in self._database.execute(query, (model,)).fetchall()]

    def commit(self) -> None:
        if self._new_spot_checks:
            self._database.executemany("REPLACE INTO spot_checks VALUES (?, ?, ?)", self._new_spot_checks)
        if self._new_replies:
            rows = (
                (key, choice, *_reply_row(reply))
                for key, replies in self._new_replies.items()
                for choice, reply in enumerate(replies)
            )
            self._database.executemany(_INSERT_REPLY, rows)
        self._database.commit()
        self._new_replies, self._new_spot_checks = {}, []

    def mark_failed(self, keys: Iterable[bytes]) -> None:
        """Notes the requests whose replies gave no answer, for `forget_failed`."""
        self._database.execute("CREATE TABLE IF NOT EXISTS failed (key BLOB PRIMARY KEY)")
        self._database.executemany("REPLACE INTO failed VALUES (?)", ((key,) for key in keys))
        self.commit()

    def forget_failed(self) -> None:
        """Deletes the refusals and the replies that were marked, so that their requests are sent again."""
        self.mark_failed(())
        self._database.execute("DELETE FROM replies WHERE outcome = 'rejected' OR key IN failed")
        self._database.execute("DELETE FROM failed")
        self.commit()

    async def committing(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs the work, and commits what it adds at least once a second."""
        task, interval = asyncio.create_task(work), _MIN_COMMIT_INTERVAL
        try:
            while not task.done():
                await asyncio.wait([task], timeout=interval)
                began = time.monotonic()
                self.commit()
                affordable = (time.monotonic() - began) / _SHARE_SPENT_COMMITTING
                interval = min(max(affordable, _MIN_COMMIT_INTERVAL), _MAX_COMMIT_INTERVAL)
        finally:
            task.cancel()
            await asyncio.wait([task])
        task.result()


class Store(ReplyCache):
    """The replies, and the models, corpora, cells and selections that they belong to."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        super().__init__(database)
        self.folder = folder
        self.unreadable: dict[str, str] = {}
        """Why `cells` had to skip a stored cell, by its id."""
        self._ids: dict[Cell, str] | None = None
        self._renamed: dict[str, str] = {}
        self._numbers: dict[Cell, int] = {}
        self._plans: dict[Cell, int | None] = {}
        self._corpora: dict[str, Corpus] = {}
        self._new_answers: dict[tuple[int, int], str] = {}

    def commit(self) -> None:
        self._write_answers()
        super().commit()

    def models(self) -> dict[str, ModelRecord]:
        return {self._renamed.get(id, id): record for id, record in super().models().items()}

    def rename_model(self, id: str, new_id: str) -> None:
        """Only for reading. The database keeps the old id."""
        self._renamed[id], self._ids = new_id, None

    def forget_refusals(self, model: str) -> None:
        """Deletes the model's rejected requests, so that their sentences are missing again."""
        self.commit()
        self._database.execute(
            "DELETE FROM replies WHERE outcome = 'rejected' AND lower(hex(key)) IN (SELECT atom FROM cells "
            "JOIN answers ON cell = number, json_tree(segments) WHERE json_extract(record, '$.model') = ?)",
            (model,),
        )

    def add_corpus(self, corpus: Corpus) -> str:
        """Returns its checksum. A corpus that is stored already keeps its name, and gets the new metadata."""
        checksum, record, sentences = packed(corpus)
        self._database.execute(
            "INSERT INTO corpora VALUES (?, ?, ?) ON CONFLICT (checksum) "
            "DO UPDATE SET splits = excluded.splits, "
            "record = json_set(record, '$.documents', json_extract(excluded.record, '$.documents'))",
            (checksum, _json(record), sentences),
        )
        if rules := corpus.rules:
            content = zlib.compress(orjson.dumps(rules.to_dict()), 1)
            self._database.execute("INSERT OR IGNORE INTO rules VALUES (?, ?)", (rules.id, content))
        self._corpora[checksum] = corpus
        return checksum

    def rules(self, cell: Cell) -> Rules:
        if not cell.rules:
            return NO_RULES
        [(content,)] = self._database.execute("SELECT content FROM rules WHERE id = ?", (cell.rules,))
        try:
            return Rules(**orjson.loads(zlib.decompress(content)))
        except zlib.error:
            raise InputError(f"The rules stored in {self.folder} are damaged.") from None

    def corpus(self, checksum: str) -> Corpus:
        if checksum not in self._corpora:
            query = "SELECT record, splits FROM corpora WHERE checksum = ?"
            record, sentences = self._database.execute(query, (checksum,)).fetchone()
            try:
                self._corpora[checksum] = unpacked(orjson.loads(record), sentences)
            except zlib.error:
                raise InputError(f"The sentences stored in {self.folder} are damaged.") from None
        return self._corpora[checksum]

    def cells(self) -> dict[Cell, CellLog]:
        cells = {}
        columns = "id, record, seed, version, timed_sentences, seconds, training_seconds"
        for id, record, *log in self._database.execute(f"SELECT {columns} FROM cells ORDER BY number"):
            try:
                cell = Cell.from_dict(id, orjson.loads(record))
            except InputError as error:
                self.unreadable[id] = str(error)
                continue
            if cell.model in self._renamed:
                cell = replace(cell, model=self._renamed[cell.model])
            cells[cell] = CellLog(*log)
        return cells

    def id_of(self, cell: Cell) -> str:
        """The id that this folder has for the cell, or will give it."""
        if self._ids is None:
            self._ids = {stored: stored.id for stored in self.cells()}
        return self._ids.get(cell, cell.digest)

    def plan(self, cell: Cell, rows: Iterable[int], seed: int) -> None:
        """Records which sentences this command needs from the cell, replacing its earlier plan."""
        record = cell.to_dict() | {"names": cell.recipe.names, "notes": cell.notes}
        [(self._numbers[cell],)] = self._database.execute(
            "INSERT INTO cells (id, record, seed, version) VALUES (?, ?, ?, ?) ON CONFLICT (id) "
            "DO UPDATE SET seed = excluded.seed, record = excluded.record RETURNING number",
            (self.id_of(cell), _json(record), seed, version("slotbench")),
        )
        plan = self._numbers[cell], _json(sorted(rows))
        same = "number = ? OR (cell = ? AND sentences = ?)"
        self._database.execute(f"DELETE FROM plans WHERE {same}", (self._plans.get(cell), *plan))
        added = self._database.execute("INSERT INTO plans (cell, sentences) VALUES (?, ?)", plan)
        self._plans[cell] = added.lastrowid

    def withdraw_plan(self, cell: Cell) -> None:
        """Deletes this command's plan for the cell. The cell's answers stay, for a later command."""
        self._database.execute("DELETE FROM plans WHERE number = ?", (self._plans.pop(cell, None),))
        self.commit()

    def plans(self, cell: Cell) -> list[set[int]]:
        """The sentences that each command wanted, the latest last."""
        query = f"SELECT sentences FROM plans WHERE {_OF_CELL} ORDER BY number"
        return [set(orjson.loads(rows)) for (rows,) in self._database.execute(query, (self.id_of(cell),))]

    def forget_predictions(self, cell: Cell) -> None:
        """Deletes the cell's answers, with what earlier commands planned and timed."""
        id = (self.id_of(cell),)
        self._database.execute(f"DELETE FROM answers WHERE {_OF_CELL}", id)
        self._database.execute(f"DELETE FROM plans WHERE {_OF_CELL}", id)
        self._database.execute("UPDATE cells SET timed_sentences = 0, seconds = 0 WHERE id = ?", id)

    def add_time(self, cell: Cell, sentences: int, seconds: float, training_seconds: float | None) -> None:
        self._database.execute(
            "UPDATE cells SET timed_sentences = timed_sentences + ?, seconds = seconds + ?, "
            "training_seconds = coalesce(training_seconds, ?) WHERE number = ?",
            (sentences, seconds, training_seconds, self._numbers[cell]),
        )

    def add_answers(self, cell: Cell, row: int, answers: Sequence[Answer]) -> None:
        segments = [
            (start, end, predictions, [(each.key.hex(), each.label) for each in exchanges], *rest)
            for start, end, predictions, exchanges, *rest in answers
        ]
        self._new_answers[self._numbers[cell], row] = orjson.dumps(segments, default=tuple).decode()

    def answers(self, cell: Cell) -> Iterator[tuple[int, list[Answer]]]:
        """The row and the answers of each sentence that has all its replies."""
        self._write_answers()
        query = f"SELECT sentence, segments FROM answers WHERE {_OF_CELL} ORDER BY sentence"
        stored = self._database.execute(query, (self.id_of(cell),))
        rows = [(row, orjson.loads(segments)) for row, segments in stored]
        keys = {key for _, segments in rows for segment in segments for key, _ in segment[3]}
        replies = self.all_replies([bytes.fromhex(key) for key in sorted(keys)])
        for row, segments in rows:
            answers = [_answer(segment, replies) for segment in segments]
            if all(exchange.replies for answer in answers for exchange in answer.exchanges):
                yield row, answers

    def add_selection(self, model: str | None, corpus: str, selection: Mapping[str, Any]) -> None:
        self._database.execute(
            "REPLACE INTO selections VALUES (?, ?, ?)", (model or "", corpus, _json(selection))
        )
        self.commit()

    def selections(self) -> dict[tuple[str, str], dict[str, Any]]:
        """The latest selection for each model and corpus, oldest first."""
        rows = self._database.execute("SELECT model, corpus, record FROM selections ORDER BY rowid")
        return {
            (self._renamed.get(model, model), corpus): orjson.loads(record) for model, corpus, record in rows
        }

    def _write_answers(self) -> None:
        """Writes the new answers together, in the table's order, which is far quicker than one by one."""
        if self._new_answers:
            rows = [(*key, content) for key, content in sorted(self._new_answers.items())]
            self._database.executemany("REPLACE INTO answers VALUES (?, ?, ?)", rows)
            self._new_answers = {}


def corpus_checksum(corpus: Corpus) -> str:
    """A digest of the texts, the spans, and how texts are cut and compared. Paths do not affect it."""
    splits = {
        name: [(each.text, [(span.start, span.end, span.label) for span in each.spans]) for each in sentences]
        for name, sentences in corpus.splits.items()
    }
    settings = f"{corpus.task}{(is_cut(corpus) and corpus.split_over) or ''}{'~' * has_near_copies(corpus)}"
    return digest_bytes(settings.encode() + orjson.dumps(splits, option=orjson.OPT_SORT_KEYS)).hex()


def packed(corpus: Corpus) -> tuple[str, dict[str, Any], bytes]:
    """Its row in the table `corpora`: the checksum, the record and the compressed sentences."""
    record = {
        "name": corpus.name,
        "task": corpus.task,
        "notes": corpus.notes,
        "documents": {name: list(each) for name, each in corpus.documents.items() if set(each) != {None}},
        "split_over": corpus.split_over if is_cut(corpus) else None,
        "near_copies": has_near_copies(corpus),
    }
    splits = {name: list(map(sentence_to_dict, corpus.splits[name])) for name in sorted(corpus.splits)}
    # orjson refuses a file name that is not valid UTF-8.
    return corpus_checksum(corpus), record, zlib.compress(json.dumps(splits, default=str).encode(), 1)


def unpacked(record: Mapping[str, Any], sentences: bytes) -> Corpus:
    stored = json.loads(zlib.decompress(sentences))
    splits = {name: list(map(sentence_from_dict, records)) for name, records in stored.items()}
    return Corpus(
        record["name"],
        splits,
        record["task"],
        tuple(record["notes"]),
        record["documents"],
        record["split_over"],
        near_copies=record.get("near_copies", False),
    )


def _reply_row(reply: Reply) -> tuple[object, ...]:
    details = {name: value for name in _REPLY_DETAILS if (value := getattr(reply, name))}
    logprobs = _json(reply.logprobs) if reply.logprobs else None
    return logprobs, _json(details) if details else None, *_column_values(reply)


def _reply(logprobs: str | None, details: str | None, *columns: Any) -> Reply:
    others = orjson.loads(details) if details else {}
    if logprobs:
        others["logprobs"] = orjson.loads(logprobs)
    return Reply(*columns, **others)


def _answer(segment: Sequence[Any], replies: Mapping[bytes, Sequence[Reply]]) -> Answer:
    start, end, predictions, requests, candidates, *rest = segment
    exchanges = [
        Exchange(key := bytes.fromhex(digits), label, replies.get(key, ())) for digits, label in requests
    ]
    predictions = predictions and [Prediction(*each) for each in predictions]
    answer = Answer(start, end, predictions, exchanges, [Prediction(*each) for each in candidates], *rest)
    if answer.intents:
        answer = answer._replace(intents=[Intent(*each) for each in answer.intents])
    if answer.rule_spans:
        return answer._replace(rule_spans=[Prediction(*each) for each in answer.rule_spans])
    return answer


def _json(record: object) -> str:
    return orjson.dumps(record, default=str).decode()

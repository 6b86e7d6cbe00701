"""OpenAI's Batch API: its files, its batches, and the lines of both."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any, Final, TypeVar

import orjson

from ..errors import InputError, RunInterrupted
from .connection import Connection
from .messages import TransientError
from .responses import Completion, Refused, failure, message_in, read_response
from .sdk import StatusError

if TYPE_CHECKING:
    from openai import AsyncOpenAI

T = TypeVar("T")

# The documented limits of one input file.
MAX_REQUESTS = 50_000
MAX_BYTES = 200_000_000

_ROUTE: Final = "/v1/chat/completions"
_ENDED = ("completed", "failed", "expired", "cancelled")
_QUEUE_FULL = re.compile(r"token_limit_exceeded|enqueued", re.IGNORECASE)
_QUEUE_LIMIT = re.compile(r"Limit: (\d[\d,]*) enqueued tokens")
_FIRST_PAUSE, _MAX_PAUSE = 1.0, 30
_TRANSFER_SECONDS = 600


class NotFound(InputError):
    """The server has no such route, batch or file."""


class QueueFull(RunInterrupted):
    """The batch would pass the account's limit on enqueued tokens, so none of it ran."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        stated = _QUEUE_LIMIT.search(message)
        self.limit = int(stated[1].replace(",", "")) if stated else None


@dataclass(frozen=True)
class BatchState:
    status: str
    done: int
    """Requests that have succeeded or failed so far."""
    result_files: list[str]
    error: QueueFull | InputError | None
    """Why the batch as a whole failed."""

    @property
    def ended(self) -> bool:
        return self.status in _ENDED


def request_line(key: bytes, body: bytes) -> bytes:
    line = {"custom_id": key.hex(), "method": "POST", "url": _ROUTE, "body": orjson.Fragment(body)}
    return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)


class BatchApi:
    """Each call is retried after a transient error, and raises TransientError if it never succeeds."""

    def __init__(self, connection: Connection, retries: int) -> None:
        self.endpoint = connection.endpoint
        self._sdk = connection.sdk
        self._retries = retries

    async def check_supported(self) -> None:
        try:
            listed = await self._call(lambda client: client.batches.with_raw_response.list(limit=1))
        except NotFound:
            listed = None
        if listed is None or b'"data"' not in listed.content:
            raise InputError(f"{self.endpoint} has no Batch API. Leave out --batch.")

    async def upload(self, file: IO[bytes]) -> tuple[str, int]:
        """The file's id, and the time of the upload by the server's clock."""

        async def upload(client: "AsyncOpenAI") -> tuple[str, int]:
            file.seek(0)
            named = "slotbench.jsonl", file
            uploaded = await client.files.create(file=named, purpose="batch", timeout=_TRANSFER_SECONDS)
            return uploaded.id, uploaded.created_at or 0

        return await self._call(upload)

    async def create(self, file: str, uploaded_at: int) -> str:
        """The new batch's id. A call that failed may still have made one, so each retry looks first."""
        tried = False

        async def create(client: "AsyncOpenAI") -> str:
            nonlocal tried
            if tried and (found := await _find(client, file, uploaded_at)):
                return found
            tried = True
            batch = await client.batches.create(input_file_id=file, endpoint=_ROUTE, completion_window="24h")
            return batch.id

        return await self._call(create)

    async def find(self, file: str, uploaded_at: int) -> str | None:
        """The id of the batch that was made from an input file, if one was."""
        return await self._call(lambda client: _find(client, file, uploaded_at))

    async def state(self, id: str) -> BatchState:
        batch = await self._call(lambda client: client.batches.retrieve(id))
        error: QueueFull | InputError | None = None
        if batch.status == "failed":
            causes = (batch.errors.data if batch.errors else None) or []
            cause = self.endpoint.redact(f"{causes[0].code}: {causes[0].message}") if causes else "no reason"
            error = QueueFull(cause) if _QUEUE_FULL.search(cause) else InputError(f"{id} failed ({cause}).")
        counts = batch.request_counts
        done = (counts.completed or 0) + (counts.failed or 0) if counts else 0
        files = [file for file in (batch.output_file_id, batch.error_file_id) if file]
        return BatchState(batch.status, done, files, error)

    async def results(self, id: str) -> AsyncIterator[tuple[bytes, Completion | Exception]]:
        """Each line's request key, with its completion or the error that a live request would raise."""
        with TemporaryFile() as file:
            await self._call(lambda client: self._download(client, id, file))
            readable = not file.tell()
            file.seek(0)
            for text in file:
                try:
                    line = orjson.loads(text)
                    result = bytes.fromhex(line["custom_id"]), self._outcome(line)
                except (ValueError, LookupError, TypeError, AttributeError):
                    continue  # This line's request stays unanswered, and is sent again.
                readable = True
                yield result
        if not readable:
            raise RunInterrupted(
                f"The result file {id} at {self.endpoint} cannot be read. It was not deleted."
            )

    async def delete(self, file: str) -> None:
        with suppress(NotFound):
            await self._call(lambda client: client.files.delete(file))

    async def _download(self, client: "AsyncOpenAI", id: str, file: IO[bytes]) -> None:
        file.seek(0)
        file.truncate()
        async with client.files.with_streaming_response.content(id, timeout=_TRANSFER_SECONDS) as response:
            try:
                async for chunk in response.iter_bytes():
                    file.write(chunk)
            except OSError:
                raise
            except Exception as error:  # the SDK passes on its HTTP library's errors, which vary by version
                raise TransientError(self.endpoint.redact(f"the download broke off: {error}")) from None

    def _outcome(self, line: Any) -> Completion | Exception:
        if not (response := line.get("response")):
            return TransientError(message_in(orjson.dumps(line.get("error")), self.endpoint))
        status, content = response["status_code"], orjson.dumps(response.get("body") or line.get("error"))
        return read_response(self.endpoint, status, content, None, None)

    async def _call(self, work: "Callable[[AsyncOpenAI], Awaitable[T]]") -> T:
        attempt = 0
        while True:
            try:
                return await self._call_once(work)
            except TransientError as error:
                if attempt == self._retries:
                    raise
                await asyncio.sleep(min(max(_FIRST_PAUSE * 2**attempt, error.retry_after), _MAX_PAUSE))
            attempt += 1

    async def _call_once(self, work: "Callable[[AsyncOpenAI], Awaitable[T]]") -> T:
        try:
            return await self._sdk.call(work)
        except StatusError as error:
            status, content, retry_after = error.status, error.content, error.retry_after
        message = message_in(content, self.endpoint)
        if _QUEUE_FULL.search(content.decode(errors="replace")):
            raise QueueFull(message)
        if status in (404, 405, 501):
            raise NotFound(f"{self.endpoint} answered HTTP {status}: {message}")
        if isinstance(problem := failure(self.endpoint, status, content, retry_after), Refused):
            raise InputError(f"The Batch API at {self.endpoint} answered HTTP {status}: {message}")
        raise problem


async def _find(client: "AsyncOpenAI", file: str, uploaded_at: int) -> str | None:
    # The list is newest first. The hour allows for clocks that differ between the server's hosts.
    async for batch in client.batches.list(limit=100):
        if batch.input_file_id == file:
            return batch.id
        if batch.created_at < uploaded_at - 3600:
            break
    return None

"""A model that has been reached and probed. It takes requests from any number of tasks."""

import resource
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...server.settings import REQUESTS_PER_REPLICA
from ..errors import InputError, RunInterrupted
from ..progress import say
from . import probes
from .batch_api import BatchApi
from .connection import Connection
from .dialects import Notation
from .handshake import IdentityCheck, ServedModel, handshake
from .hosting import hosted
from .limits import AdmissionControl, Budget
from .messages import Reply, Request, Sampling, TransientError
from .model import ClientLimits, Endpoint, Model
from .probes import TruncationCheck
from .requests import RequestBuilder
from .sdk import preload_sdk
from .sender import Sender
from .usage import Usage

# After this many failed requests in a row, the server itself is checked.
_FAILURES_IN_A_ROW = 8
_FILES_BESIDE_SOCKETS = 128


class Backend:
    def __init__(
        self, connection: Connection, model: Model, served: ServedModel, limits: ClientLimits, budget: Budget
    ) -> None:
        self.builder = RequestBuilder(served)
        self.address = str(connection.endpoint)
        self.concurrency = limits.concurrency
        self.limits, self.budget = limits, budget
        self.batch_api = BatchApi(connection, limits.retries) if limits.batch else None
        self.usage = Usage(served.name, model.prices)
        name = model.name and served.name
        self.identity = IdentityCheck(
            connection, served, partial(handshake, connection, name, model.dialect, model.tag)
        )
        route = served.dialect.flush_route
        self.admission = AdmissionControl(
            budget, partial(connection.tell_engine, route) if route else None, served.dialect.replicas
        )
        self._sender = Sender(connection, self.identity, limits, budget, self.usage)
        self._unsupported: dict[Notation, str | None] = {}
        self._failures_in_a_row = 0
        self._has_answered = False
        self._probe_tokens: int | None = None
        self._truncation: TruncationCheck | None = None

    async def send(self, request: Request) -> list[Reply]:
        """Raises TransientError if this request keeps failing, and SlotbenchError if all would fail."""
        await self.admission.enter(request)
        try:
            replies = await self._sender.send(request)
            if self._truncation:
                await self._truncation.check_whole(request, replies[0])
        except TransientError as error:
            self._failures_in_a_row += 1
            if self._failures_in_a_row >= _FAILURES_IN_A_ROW:
                if not (self._has_answered and await self._sender.is_up()):
                    raise RunInterrupted(f"The server has stopped answering: {error}") from None
                self._failures_in_a_row = 0
            raise
        finally:
            self.admission.leave(request)
        self._failures_in_a_row, self._has_answered = 0, True
        return replies

    async def adapt(self, samplings: Sequence[Sampling]) -> None:
        """Probes what the model accepts, and changes the request builder to match."""
        model = self.builder.model
        self.builder = await probes.adapt(self._probe, model, samplings)
        self._truncation = TruncationCheck(self._probe, self.builder, samplings[0], self._probe_tokens)
        if await self._truncation.drops_system_turn():
            self.builder = self.builder.without_system_turn
        if self.builder.adaptations:
            say(f"Adapted to {model.name}: {'; '.join(self.builder.adaptations)}.")
        if (copies := model.dialect.replicas) > 1 and self.concurrency <= REQUESTS_PER_REPLICA:
            enough = copies * REQUESTS_PER_REPLICA
            say(f"The server has {copies} copies of the model. --concurrency {enough} keeps them all busy.")
        if model.unlisted:
            author = self.identity.author or model.name
            say(f"The server does not list {model.name}, but it answers. Its replies name {author}.")

    async def is_healthy(self) -> bool:
        """Whether the same model is still there. A completion is sent only if the last one failed."""
        return await self.identity.holds() and (not self._failures_in_a_row or await self._sender.is_up())

    async def unsupported_reason(self, notation: Notation, sampling: Sampling) -> str | None:
        """Why the server does not enforce a grammar in this notation. None if it does."""
        if notation not in self._unsupported:
            with _probing():
                self._unsupported[notation] = await probes.why_not_enforced(
                    self._probe, self.builder, sampling, notation
                )
            if self._unsupported[notation]:
                self.builder = replace(self.builder, unenforced=self.builder.unenforced | {notation})
        return self._unsupported[notation]

    async def probe(self, request: Request) -> Reply:
        """Sends a request that only tests the server. It is live even under `--batch`."""
        return (await self._sender.send(request, probe=True))[0]

    async def _probe(self, request: Request) -> Reply:
        reply = await self.probe(request)
        self._probe_tokens = reply.prompt_tokens
        return reply


@asynccontextmanager
async def open_backend(
    model: Model, samplings: Sequence[Sampling], limits: ClientLimits, budget: Budget, log: Path | None
) -> AsyncIterator[Backend]:
    """Finds or starts the server, identifies the model, and probes it with these sampling settings."""
    if limits.batch and not model.url:
        raise InputError("--batch needs the --url of a service with a Batch API. A local server has none.")
    preload_sdk()  # while a server starts
    copies = model.server.dp_size * (model.server.replicas or 1) if model.can_be_started else 1
    if copies > 1 and not limits.given("concurrency"):
        limits = replace(limits, concurrency=copies * REQUESTS_PER_REPLICA)
    limits = _within_file_limit(limits)
    async with hosted(model, log) as (endpoint, name), aclosing(Connection(endpoint)) as connection:
        try:
            served = await handshake(connection, name, model.dialect, model.tag)
        except TransientError as error:
            raise _cannot_connect(endpoint, str(error).rstrip(".")) from None
        backend = Backend(connection, model, served, limits, budget)
        with _probing():
            if backend.batch_api:
                await backend.batch_api.check_supported()
            await backend.adapt(samplings)
        yield backend
        await backend.admission.flush()
        if backend.admission.failed_flushes > 1:
            say(
                "The server would not flush its cache of compiled grammars, so its memory use grows. "
                "It can flush only while no other program is using it."
            )


def _cannot_connect(endpoint: Endpoint, cause: str) -> InputError:
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return InputError(
            f"The certificate of {endpoint} is not trusted: {cause}. "
            "If your own authority signed it, set SSL_CERT_FILE to that authority's certificate."
        )
    if "[SSL" in cause:
        return InputError(
            f"The HTTPS connection to {endpoint} failed: {cause}. If the server has no HTTPS, use http://."
        )
    advice = "Check that the server is running, and that the URL has its host and port."
    if endpoint.proxy:
        advice += " The request went through a proxy. To connect directly, add the host to NO_PROXY."
    return InputError(f"Nothing answers at {endpoint}: {cause}. {advice}")


@contextmanager
def _probing() -> Iterator[None]:
    try:
        yield
    except TransientError as error:
        raise RunInterrupted(f"The model does not answer: {error}") from None


def _within_file_limit(limits: ClientLimits) -> ClientLimits:
    """Each request in flight holds a socket. A server that we start inherits the raised limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = limits.concurrency + _FILES_BESIDE_SOCKETS
    allowed = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    if allowed == needed:
        return limits
    concurrency = min(limits.concurrency, max(allowed // 2, allowed - _FILES_BESIDE_SOCKETS))
    if concurrency < limits.concurrency:
        say(f"Concurrency is lowered to {concurrency:,}, since `ulimit -Hn` allows {hard:,} open files.")
    return replace(limits, concurrency=concurrency)

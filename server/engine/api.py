"""The HTTP routes."""

import hmac
import json
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, aclosing, contextmanager, suppress
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from .engine import Engine
from .protocol import ChatBody, CompletionBody, Json, Reply, error_body
from .request import RequestError, Update

MAX_BODY_BYTES = 2 << 20
MAX_QUEUED_BYTES = 128 << 20


@dataclass(frozen=True)
class Service:
    model_name: str
    server_info: Json
    max_queue: int
    api_key: str | None = field(default=None, repr=False)


class Api:
    def __init__(self, engine: Engine, service: Service) -> None:
        self._engine = engine
        self._service = service
        self._started = int(time.time())
        self._queued = 0
        self._queued_bytes = 0

    def application(self) -> web.Application:
        app = web.Application(middlewares=[_errors_as_json, self._authorize], client_max_size=MAX_BODY_BYTES)
        app.router.add_get("/health", self._health)
        app.router.add_get("/server_info", self._server_info)
        app.router.add_get("/v1/models", self._models)
        app.router.add_post("/v1/chat/completions", self._chat)
        app.router.add_post("/v1/completions", self._completion)
        return app

    @web.middleware
    async def _authorize(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if self._service.api_key and request.path != "/health":
            offered = request.headers.get("Authorization", "").encode(errors="replace")
            if not hmac.compare_digest(offered, f"Bearer {self._service.api_key}".encode()):
                raise web.HTTPUnauthorized(text="The API key is missing or wrong.")
        return await handler(request)

    async def _health(self, _: web.Request) -> web.Response:
        return web.Response()

    async def _server_info(self, _: web.Request) -> web.Response:
        return web.json_response(self._service.server_info)

    async def _models(self, _: web.Request) -> web.Response:
        card = {
            "id": self._service.model_name,
            "object": "model",
            "created": self._started,
            "owned_by": "slotbench",
            "root": self._service.model_name,
            "parent": None,
            "max_model_len": self._engine.model.context_length,
        }
        return web.json_response({"object": "list", "data": [card]})

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        return await self._answer(request, ChatBody)

    async def _completion(self, request: web.Request) -> web.StreamResponse:
        return await self._answer(request, CompletionBody)

    async def _answer(
        self, request: web.Request, kind: type[ChatBody | CompletionBody]
    ) -> web.StreamResponse:
        name = self._service.model_name
        with self._place_in_queue(min(request.content_length or MAX_BODY_BYTES, MAX_BODY_BYTES)):
            body = kind.model_validate_json(await request.read())
            if body.model not in (None, name):
                raise web.HTTPNotFound(text=f"The model {body.model!r} is not served here; {name!r} is.")
            # This request is already admitted. Its extra choices count toward the limit for later ones.
            with self._counted((body.n or 1) - 1, 0):
                return await self._respond(request, body)

    async def _respond(self, request: web.Request, body: ChatBody | CompletionBody) -> web.StreamResponse:
        reply = Reply(self._service.model_name, chat=isinstance(body, ChatBody))
        async with aclosing(self._engine.generate(body.request())) as updates:
            if not body.stream:
                return web.json_response(reply.complete([update async for update in updates]))
            # Awaited before any header is sent, so that a refused stream gets its true status.
            first = await anext(updates)
            with_usage = bool(body.stream_options and body.stream_options.include_usage)
            return await _send_events(request, _chunks(reply, first, updates, with_usage))

    def _place_in_queue(self, size: int) -> AbstractContextManager[None]:
        if self._queued >= self._service.max_queue or self._queued_bytes + size > MAX_QUEUED_BYTES:
            raise web.HTTPServiceUnavailable(text="The request queue is full.")
        return self._counted(1, size)

    @contextmanager
    def _counted(self, places: int, size: int) -> Iterator[None]:
        self._queued += places
        self._queued_bytes += size
        try:
            yield
        finally:
            self._queued -= places
            self._queued_bytes -= size


async def _chunks(
    reply: Reply, first: Update, later: AsyncIterator[Update], with_usage: bool
) -> AsyncIterator[Json]:
    yield reply.chunk(first)
    try:
        async for update in later:
            yield reply.chunk(update)
    except Exception as error:
        yield {"error": error_body(*_describe(error))}
    else:
        if with_usage:
            yield reply.usage_chunk()


async def _send_events(request: web.Request, chunks: AsyncIterator[Json]) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream; charset=utf-8"})
    with suppress(ConnectionError):
        await response.prepare(request)
        async for chunk in chunks:
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())
        await response.write(b"data: [DONE]\n\n")
    return response


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Exception as error:
        status, message = _describe(error)
        return web.json_response(error_body(status, message), status=status)


def _describe(error: Exception) -> tuple[int, str]:
    match error:
        case web.HTTPException():
            return error.status, error.text or error.reason
        case ValidationError():
            fault = error.errors()[0]
            return 400, f"{'.'.join(map(str, fault['loc'])) or 'body'}: {fault['msg']}"
        case RequestError() | web.RequestPayloadError():
            return 400, str(error)
        case _:
            return 500, f"{type(error).__name__}: {error}"

"""The HTTP routes of `serve`. The extractor works on another thread, so a rejection never waits for it."""

import asyncio
import hmac
import time
import traceback
from collections import Counter as Tally
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from ..errors import SlotbenchError
from ..extraction.documents import Document
from ..extraction.outputs.rasa import parse_result
from ..extraction.result import Extraction
from ..extraction.session import ExtractorSession
from ..progress import say
from .settings import ServiceSettings

_LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)
_SECONDS_FOR_A_BODY = 30
_BODY_HINT = 'Send {"texts": ["...", "..."]}, or {"texts": [{"id": 1, "text": "..."}]}.'
_MESSAGE_HINT = 'Send {"text": "..."}.'
_SECONDS_FOR_HEALTH = 5
# The queue is limited in bytes too, since each of its texts may be as long as a body.
_MAX_QUEUED_BODIES = 64
_MIN_QUEUE_BYTES = 64_000_000
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Service:
    def __init__(self, session: ExtractorSession, settings: ServiceSettings) -> None:
        self._session, self._settings = session, settings
        self._metrics = Metrics()
        self._queue_limit = {
            "texts": settings.max_queue,
            "bytes": max(_MAX_QUEUED_BODIES * settings.max_body, _MIN_QUEUE_BYTES),
        }
        self._queued = dict.fromkeys(self._queue_limit, 0)
        self._metrics.queue.set_function(lambda: self.pending_texts)

    @property
    def pending_texts(self) -> int:
        return self._queued["texts"]

    def application(self) -> web.Application:
        # aiohttp refuses a body that reaches its limit, or in some releases passes it.
        app = web.Application(client_max_size=self._settings.max_body + 1, middlewares=[self._errors_as_json])
        app.add_routes(
            [
                web.post("/extract", self._extract),
                web.post("/model/parse", self._parse),
                web.get("/health", self._health),
                web.get("/metrics", self._scrape),
            ]
        )
        return app

    @web.middleware
    async def _errors_as_json(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            response = await handler(request)
        except Rejection as rejection:
            response = _json(rejection.status, error=str(rejection))
        except web.HTTPException as error:
            response = _json(
                error.status,
                error="The routes are POST /extract, POST /model/parse, GET /health and GET /metrics.",
            )
        except Exception as error:
            # Without its message, which may quote a text.
            say(f"{''.join(traceback.format_tb(error.__traceback__))}{type(error).__name__}")
            response = _json(
                500, error=f"The service failed with {type(error).__name__}. Its log says where."
            )
        if request.path in ("/extract", "/model/parse"):
            self._metrics.requests.labels(response.status).inc()
        return response

    async def _extract(self, request: web.Request) -> web.Response:
        _check_caller(request, self._settings.key)
        found = await self._label(request, _documents)
        return _json(200, results=[each.to_dict() for each in found])

    async def _parse(self, request: web.Request) -> web.Response:
        """Rasa's route. Its clients send the key as `?token=`."""
        _check_caller(request, self._settings.key, request.query.get("token"))
        [found] = await self._label(request, _message)
        if found.transient:  # An application would take the empty result for an answer.
            raise Rejection(503, f"The model did not answer: {found.error}")
        return _json(200, **parse_result(found))

    async def _label(
        self, request: web.Request, documents_in: Callable[[object], list[Document]]
    ) -> list[Extraction]:
        began, settings = time.monotonic(), self._settings
        _check_size(request, settings)
        plain = request.content_length is not None and "Content-Encoding" not in request.headers
        with self._queueing("bytes", (request.content_length or 0) if plain else settings.max_body):
            documents = documents_in(await _read_body(request, settings))
            if len(documents) > settings.max_queue:
                raise Rejection(
                    413, f"The request holds more than the limit of {settings.max_queue:,} texts."
                )
            with self._queueing("texts", len(documents)):
                try:
                    found = await self._session.run_async(self._session.label(documents))
                except SlotbenchError as error:
                    raise Rejection(503, str(error)) from None
        if found and all(each.transient for each in found) and not await self._model_answers():
            raise Rejection(503, f"The model does not answer: {found[0].error}")
        self._metrics.add(found)
        self._metrics.seconds.observe(time.monotonic() - began)
        return found

    async def _health(self, request: web.Request) -> web.Response:
        """Needs no key, so it gives no details."""
        return _json(200, status="ok") if await self._model_answers() else _json(503, status="unavailable")

    async def _scrape(self, request: web.Request) -> web.Response:
        _check_caller(request, self._settings.key)
        body = generate_latest(self._metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _model_answers(self) -> bool:
        if self._session.connection.has_ready_tagger:
            return True
        try:
            async with asyncio.timeout(_SECONDS_FOR_HEALTH):
                await self._session.run_async(self._session.connection.ready(check=True))
        except (SlotbenchError, TimeoutError):
            return False
        return True

    @contextmanager
    def _queueing(self, unit: str, amount: int) -> Iterator[None]:
        if self._queued[unit] + amount > self._queue_limit[unit]:
            raise Rejection(
                503, f"The queue is at its limit of {self._queue_limit[unit]:,} {unit}. Try again shortly."
            )
        self._queued[unit] += amount
        try:
            yield
        finally:
            self._queued[unit] -= amount


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("slotbench_requests", "Requests for labels.", ["status"], registry=registry)
        self.seconds = Histogram(
            "slotbench_request_seconds",
            "Latency of the requests that were answered.",
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self.queue = Gauge("slotbench_queue_texts", "Texts waiting or being labelled.", registry=registry)
        self._texts = Counter("slotbench_texts", "Texts answered.", ["outcome"], registry=registry)
        self._spans = Counter("slotbench_spans", "Spans found.", ["label"], registry=registry)

    def add(self, found: Sequence[Extraction]) -> None:
        for outcome, count in Tally("error" if each.error else "ok" for each in found).items():
            self._texts.labels(outcome).inc(count)
        for label, count in Tally(span.label for each in found for span in each.spans).items():
            self._spans.labels(label).inc(count)


class Rejection(Exception):
    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


def _check_caller(request: web.Request, key: str | None, token: str | None = None) -> None:
    if key:
        header = f"Bearer {token}" if token else request.headers.get("Authorization", "")
        scheme, _, offered = header.partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(
            offered.encode(errors="replace"), key.encode()
        ):
            raise Rejection(401, "Send the key as `Authorization: Bearer KEY`.")
    # Any page that the user has open can reach loopback, and spend their tokens.
    elif "Origin" in request.headers:
        raise Rejection(403, "Requests from a web page are accepted only if the service has an API key.")


def _check_size(request: web.Request, settings: ServiceSettings) -> None:
    if (request.content_length or 0) > settings.max_body:
        raise _too_large(settings)


async def _read_body(request: web.Request, settings: ServiceSettings) -> object:
    try:
        async with asyncio.timeout(_SECONDS_FOR_A_BODY):
            return orjson.loads(await request.read())
    except web.HTTPRequestEntityTooLarge:
        raise _too_large(settings) from None
    except TimeoutError:
        raise Rejection(408, f"The body did not arrive within {_SECONDS_FOR_A_BODY} s.") from None
    except web.RequestPayloadError:
        raise Rejection(400, "The body is cut off, or does not have the encoding that it states.") from None
    except orjson.JSONDecodeError as error:
        hint = _BODY_HINT if request.path == "/extract" else _MESSAGE_HINT
        raise Rejection(400, f"The body is not JSON: {error}. {hint}") from None


def _message(body: object) -> list[Document]:
    """Rasa's other keys, such as `message_id`, are ignored."""
    if not (isinstance(body, dict) and isinstance(body.get("text"), str)):
        raise Rejection(400, f"The body has no text. {_MESSAGE_HINT}")
    return [Document(body["text"])]


def _documents(body: object) -> list[Document]:
    if not (isinstance(body, dict) and isinstance(texts := body.get("texts"), list)):
        raise Rejection(400, f"The body has no list named texts. {_BODY_HINT}")
    if len(body) > 1:
        raise Rejection(400, f"The body has keys other than texts. {_BODY_HINT}")
    return [_document(each, number) for number, each in enumerate(texts)]


def _document(item: object, number: int) -> Document:
    match item:
        case str():
            return Document(item)
        # orjson reads a whole number of over 64 bits as a float, which would come back changed.
        case {"text": str(), "id": float() | list() | dict()}:
            raise Rejection(400, f"The id of texts[{number}] must be a string, or an integer of 64 bits.")
        case {"text": str(text)} if isinstance(item, dict):
            try:
                orjson.dumps([[item]])  # as deep as it will be in the answer
            except orjson.JSONEncodeError:
                raise Rejection(400, f"texts[{number}] is nested too deeply.") from None
            return Document(text, item)
    raise Rejection(400, f"texts[{number}] is not a string, or a record with a text. {_BODY_HINT}")


def _too_large(settings: ServiceSettings) -> Rejection:
    return Rejection(413, f"The body is larger than the limit of {settings.max_body:,} bytes.")


def _json(code: int, /, **content: object) -> web.Response:
    body = orjson.dumps(content)
    return web.Response(status=code, body=body, content_type="application/json", headers=_HEADERS.get(code))

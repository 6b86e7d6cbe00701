"""Posting to one plain HTTP address, for a fraction of the CPU time that aiohttp takes for a request.

That is what limits the rate at which one process can feed a node of GPUs. TLS and proxies are aiohttp's.
"""

import asyncio
import time
import zlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

import httptools
from yarl import URL

# SGLang closes a connection that is idle for 5 s.
IDLE_SECONDS, CONNECTING_SECONDS = 3, 30
_GZIP_OR_DEFLATE = 32 + zlib.MAX_WBITS


class Response(NamedTuple):
    status: int
    content: bytes
    retry_after: str | None


class DirectPoster:
    def __init__(self, url: URL, headers: Mapping[str, str], on_connecting: Callable[[], None]) -> None:
        self._url = url
        self._on_connecting = on_connecting
        self._idle: list[tuple[float, _Socket]] = []
        usual = {"Host": url.host_port_subcomponent, "Accept": "*/*", "User-Agent": "slotbench"}
        lines = {name.lower(): f"{name}: {value}\r\n" for name, value in (usual | {**headers}).items()}
        lines["content-length"] = ""
        self._head = f"POST {url.raw_path_qs} HTTP/1.1\r\n{''.join(lines.values())}Content-Length: ".encode()

    async def post(self, body: bytes) -> Response:
        """Raises OSError unless a whole response comes."""
        socket = self._reused() or await self._opened()
        try:
            response = await socket.send(b"%b%d\r\n\r\n%b" % (self._head, len(body), body))
        except BaseException:
            socket.transport.abort()
            raise
        self._idle.append((time.monotonic(), socket))
        return response

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].transport.abort()

    def _reused(self) -> "_Socket | None":
        while self._idle:
            since, socket = self._idle.pop()
            if not socket.transport.is_closing() and time.monotonic() - since < IDLE_SECONDS:
                return socket
            socket.transport.abort()
        return None

    async def _opened(self) -> "_Socket":
        self._on_connecting()
        async with asyncio.timeout(CONNECTING_SECONDS):
            _, socket = await asyncio.get_running_loop().create_connection(
                _Socket, self._url.raw_host or "", self._url.port or 80, happy_eyeballs_delay=0.25
            )
        return socket


class _Socket(asyncio.BufferedProtocol):
    """One request at a time. The methods named `on_` are the parser's callbacks."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._buffer = memoryview(bytearray(1 << 14))
        self._response: asyncio.Future[Response] | None = None
        self._headers: dict[bytes, bytes] = {}
        self._parts: list[bytes] = []

    def send(self, request: bytes) -> asyncio.Future[Response]:
        self._response = asyncio.get_running_loop().create_future()
        self.transport.write(request)
        return self._response

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.transport = transport

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        try:
            self._parser.feed_data(self._buffer[:nbytes])
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._fail("The response is not valid HTTP")

    def connection_lost(self, error: Exception | None) -> None:
        ends_by_closing = not self._headers.keys() & {b"content-length", b"transfer-encoding"}
        if self._parts and ends_by_closing and not error:
            self.on_message_complete()
        self._fail(f"Server disconnected: {error}" if error else "Server disconnected")

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_body(self, part: bytes) -> None:
        self._parts.append(part)

    def on_message_complete(self) -> None:
        status, headers, content = self._parser.get_status_code(), self._headers, b"".join(self._parts)
        self._headers, self._parts = {}, []
        if status < 200:  # the real response is still to come
            return
        if self._response is None or self._response.done():
            self.transport.abort()
            return
        if not self._parser.should_keep_alive():
            self.transport.close()
        if headers.get(b"content-encoding") in (b"gzip", b"deflate"):
            try:
                content = zlib.decompress(content, _GZIP_OR_DEFLATE)
            except zlib.error:
                self._fail("The response cannot be decompressed")
                return
        retry_after = headers.get(b"retry-after")
        self._response.set_result(
            Response(status, content, retry_after.decode("latin-1") if retry_after else None)
        )

    def _fail(self, cause: str) -> None:
        self.transport.abort()
        if self._response and not self._response.done():
            self._response.set_exception(ConnectionError(cause))

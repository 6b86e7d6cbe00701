"""Plain HTTP, against a server that writes its responses byte by byte."""

import asyncio
import gzip
from contextlib import asynccontextmanager, closing

import pytest
from yarl import URL

from slotbench.client.backends.direct import DirectPoster

OK = b"HTTP/1.1 200 OK\r\n"
WHOLE = OK + b"Content-Length: 5\r\n\r\nhello"
ZIPPED = gzip.compress(b"hello")


@asynccontextmanager
async def answering(*responses, hangs_up=False, headers=None):
    """The poster, the heads that the server has read, and an item for each connection."""
    left, heads, connections = iter(responses), [], []

    async def serve(reader, writer):
        with closing(writer):
            while head := await reader.read(4096):
                heads.append(head.decode())
                for byte in next(left):
                    writer.write(bytes([byte]))
                    await asyncio.sleep(0)
                if hangs_up:
                    return

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = URL(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1/é?a=b c")
        with closing(DirectPoster(url, headers or {}, lambda: connections.append(1))) as poster:
            yield poster, heads, connections


@pytest.mark.parametrize(
    ("response", "hangs_up"),
    [
        (WHOLE, False),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + WHOLE, False),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n", False),
        (OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(ZIPPED), ZIPPED), False),
        (OK + b"Connection: close\r\nContent-Length: 5\r\n\r\nhello", True),
        (b"HTTP/1.0 200 OK\r\n\r\nhello", True),
    ],
)
async def test_each_way_to_frame_a_response_is_read_and_a_socket_is_kept_if_it_may_be(response, hangs_up):
    async with answering(response, response, hangs_up=hangs_up) as (poster, _, connections):
        assert [await poster.post(b"{}") for _ in range(2)] == 2 * [(200, b"hello", None)]
    assert len(connections) == 1 + hangs_up


@pytest.mark.parametrize(
    "response",
    [
        b"",
        WHOLE[:-1],
        OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n",
        OK + b"Content-Encoding: gzip\r\nContent-Length: 1\r\n\r\nx",
        b"?",
    ],
)
async def test_a_broken_response_is_an_error_and_spoils_no_other(response):
    async with answering(response, WHOLE, hangs_up=True) as (poster, _, _):
        with pytest.raises(ConnectionError):
            await poster.post(b"{}")
        assert (await poster.post(b"{}")).content == b"hello"


async def test_the_socket_of_a_request_that_is_given_up_is_not_used_again():
    async with answering(b"", WHOLE) as (poster, heads, connections):
        first = asyncio.create_task(poster.post(b"{}"))
        while not heads:
            await asyncio.sleep(0)
        first.cancel()
        await asyncio.wait([first])
        assert ((await poster.post(b"{}")).content, len(connections)) == (b"hello", 2)


async def test_the_address_is_escaped_and_a_users_header_replaces_ours():
    async with answering(WHOLE, headers={"host": "models.example"}) as (poster, heads, _):
        await poster.post(b"{}")
    assert heads[0].startswith("POST /v1/%C3%A9?a=b+c HTTP/1.1\r\nhost: models.example\r\n")
    assert (heads[0].lower().count("host:"), heads[0].endswith("Content-Length: 2\r\n\r\n{}")) == (1, True)

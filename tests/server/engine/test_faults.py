"""Bad, excess and abandoned requests get a clear answer, and harm no other request."""

import asyncio
import io
import json
from pathlib import Path

import openai
import pytest

from slotbench.server.engine import api
from slotbench.server.engine.packed import PackedBackend
from slotbench.server.engine.sampler import Sampler

CHAT = {"messages": [{"role": "user", "content": "fly"}], "max_tokens": 2}
ENDLESS = {"max_tokens": 900, "extra_body": {"regex": "[0-9]{2000}"}}


async def refusal(reply):
    body = await reply.json()
    assert (body["object"], body["code"]) == ("error", reply.status)
    return reply.status, body["message"]


async def test_an_api_key(start_server):
    server = await start_server(api_key="open-sesame")
    assert (await server.chat()).choices
    assert (await server.http.get("/health")).status == 200
    with pytest.raises(openai.AuthenticationError):
        await server.sdk.with_options(api_key="open-sesam").models.list()
    for route in ("GET /server_info", "GET /v1/models", "POST /v1/completions", "POST /v1/chat/completions"):
        for headers in ({}, {"Authorization": "open-sesame"}, {"Authorization": "Bearer é"}):
            reply = await server.http.request(*route.split(), headers=headers)
            assert await refusal(reply) == (401, "The API key is missing or wrong.")


async def test_an_unknown_model_route_or_method(server):
    with pytest.raises(openai.NotFoundError, match="'tiny' is"):
        await server.chat(model="other")
    assert (await refusal(await server.http.post("/chat/completions", json=CHAT)))[0] == 404
    assert (await refusal(await server.http.get("/v1/chat/completions")))[0] == 405


async def test_a_prompt_is_never_cut_to_fit(server):
    async def complete(tokens, max_tokens):
        return await server.sdk.completions.create(model="tiny", prompt=[5] * tokens, max_tokens=max_tokens)

    assert (await complete(1023, 1)).usage.prompt_tokens == 1023
    with pytest.raises(openai.BadRequestError, match="1023 in the prompt and 2 for the completion"):
        await complete(1023, 2)
    for stream in (False, True):
        with pytest.raises(openai.BadRequestError, match=r"longer than the model's context length \(1024"):
            await server.chat("#" * 1024, stream=stream)


async def test_a_body_that_is_not_a_json_object(server):
    for body in (b"", b"{", b"[]", b"\xff", b'{"prompt": "\\ud800"}', b"[" * 100_000):
        status, message = await refusal(await server.http.post("/v1/completions", data=body))
        assert (status, message[:5]) == (400, "body:"), body[:30]
    reply = await server.http.post("/v1/completions", data=b"{}", headers={"Content-Encoding": "gzip"})
    assert reply.status == 400


async def test_a_bad_or_unsupported_field_is_named(server):
    for field, value in [
        ("messages", []),
        ("messages", [{"role": "tool", "content": "x"}]),
        ("messages", [{"role": "user", "content": None}]),
        ("messages", [{"role": "user", "content": [{"type": "input_audio"}]}]),
        ("max_tokens", 0),
        ("temperature", -1),
        ("temperature", float("nan")),
        ("top_p", 0),
        ("repetition_penalty", 1e-300),
        ("stop", ["x"] * 33),
        ("regex", 5),
        ("n", 0),
        ("top_logprobs", 21),
        ("presence_penalty", 0.5),
        ("logit_bias", {"5": 1}),
        ("tools", [{"type": "function"}]),
    ]:
        reply = await server.http.post("/v1/chat/completions", json=CHAT | {field: value})
        assert reply.status == 400, (field, value)
        assert (await refusal(reply))[1].startswith(field)


async def test_a_prompt_that_the_model_cannot_read(server):
    for prompt in ("", [], [-1], [10**6], [10**30], ["one", "two"]):
        status, message = await refusal(await server.http.post("/v1/completions", json={"prompt": prompt}))
        assert (status, "prompt" in message) == (400, True), prompt


async def test_a_request_cannot_bring_its_own_template(server):
    with pytest.raises(openai.BadRequestError, match="chat_template"):
        await server.chat(extra_body={"chat_template_kwargs": {"chat_template": "{{ 6 * 7 }}"}})


async def test_a_model_without_a_chat_template_only_completes(start_server, tiny_model):
    path = tiny_model()
    Path(path, "chat_template.jinja").unlink()
    server = await start_server(path)
    with pytest.raises(openai.BadRequestError, match="no chat template"):
        await server.chat()
    assert (await server.sdk.completions.create(model="tiny", prompt="fly")).usage.completion_tokens


async def test_an_oversized_body(server):
    body = json.dumps({"prompt": "x" * api.MAX_BODY_BYTES}).encode()
    for sending in ({}, {"chunked": True}, {"compress": "deflate"}):
        reply = await server.http.post("/v1/completions", data=io.BytesIO(body), **sending)
        assert (await refusal(reply))[0] == 413
    assert (await server.chat()).choices


async def test_a_full_queue(start_server, gate):
    server = await start_server(max_queue=2)
    queued = asyncio.gather(server.text(), server.text())
    await gate.until(lambda: len(gate.generations) == 2)
    reply = await server.http.post("/v1/chat/completions", json=CHAT)
    assert await refusal(reply) == (503, "The request queue is full.")
    assert (await server.http.get("/health")).status == 200
    gate.open()
    assert await queued == [await server.text()] * 2


async def test_the_queue_is_also_bounded_in_bytes(server, gate, monkeypatch):
    monkeypatch.setattr(api, "MAX_QUEUED_BYTES", 1000)
    queued = asyncio.ensure_future(server.text("#" * 600))
    await gate.until(lambda: gate.generations)
    with pytest.raises(openai.InternalServerError, match="queue is full"):
        await server.text("#" * 600)
    gate.open()
    assert await queued == await server.text("#" * 600)


@pytest.mark.parametrize("architecture", ["llama", "gemma2"], ids=["batched", "unbatched"])
@pytest.mark.parametrize("stream", [False, True])
async def test_an_abandoned_request_stops(start_server, tiny_model, gate, architecture, stream):
    server = await start_server(tiny_model(architecture, head_dim=8), max_queue=1)
    request = asyncio.ensure_future(server.chat(stream=stream, **ENDLESS))
    await gate.until(lambda: gate.generations)
    [abandoned] = gate.generations
    if stream:
        gate.passes.release()
        await (await request).close()
    else:
        request.cancel()
    await gate.until(lambda: abandoned.done)
    gate.open()
    assert (await server.chat()).choices
    assert len(abandoned.tokens) - abandoned.prompt_length < 10


async def test_a_body_that_never_arrives_gives_its_place_back(start_server):
    server = await start_server(max_queue=1)

    async def until_status(status):
        async with asyncio.timeout(60):
            while (await server.http.post("/v1/completions", json={})).status != status:
                await asyncio.sleep(0.005)

    _, writer = await asyncio.open_connection("127.0.0.1", server.port)
    writer.write(b'POST /v1/completions HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{"prompt"')
    await until_status(503)
    writer.close()
    await until_status(400)
    assert (await server.chat()).choices


async def test_the_engine_outlives_a_failed_pass(server, monkeypatch):
    expected = await server.text()

    def out_of_memory(*_):
        raise MemoryError("no room")

    with monkeypatch.context() as patch:
        patch.setattr(PackedBackend, "_forward", out_of_memory)
        for _ in range(3):
            with pytest.raises(openai.InternalServerError, match="MemoryError: no room"):
                await server.text()
    assert await server.text() == expected


async def test_a_failed_request_spares_the_rest_of_its_batch(server, gate, monkeypatch):
    def broken(*_):
        raise FloatingPointError

    monkeypatch.setattr(Sampler, "_draw", broken)
    # The first two hold the lanes, so that the others share a pass.
    requests = []
    for temperature in (0, 0, 0, 1, 0):
        requests.append(asyncio.ensure_future(server.text("fly", temperature=temperature)))
        await gate.until(lambda: len(gate.generations) == len(requests))
    gate.open()
    replies = await asyncio.gather(*requests, return_exceptions=True)
    assert isinstance(replies.pop(3), openai.InternalServerError)
    assert replies == [await server.text("fly")] * 4

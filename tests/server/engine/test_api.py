"""The routes, as the openai SDK sees them."""

import asyncio
import re

import pytest
from openai.types import Completion, Model
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from slotbench.server.engine.request import Chat, Request

LETTERS = {"regex": "[a-z]{200}"}


def conforms(reply, kind):
    """The SDK builds its objects without checking them."""
    return kind.model_validate(reply.to_dict(), strict=True)


async def test_health_and_models(server):
    assert (await server.http.get("/health")).status == 200
    [card] = (await server.sdk.models.list()).data
    assert (conforms(card, Model).id, card.max_model_len) == ("tiny", 1024)


async def test_a_chat_is_the_completion_of_its_template(server, tokenizer):
    prompt = "user: fly to Paris\nassistant:"
    chat = conforms(await server.chat(), ChatCompletion)
    [choice] = chat.choices
    assert (chat.model, choice.message.role, choice.finish_reason) == ("tiny", "assistant", "length")
    tokens = tokenizer.encode(prompt)
    assert (chat.usage.prompt_tokens, chat.usage.completion_tokens) == (len(tokens), 12)
    assert chat.usage.total_tokens == len(tokens) + 12
    for form in (prompt, tokens):
        reply = await server.sdk.completions.create(model="tiny", prompt=form, temperature=0, max_tokens=12)
        assert conforms(reply, Completion).choices[0].text == choice.message.content


async def test_other_ways_to_write_a_chat(server):
    plain = [{"role": "system", "content": "fly to Paris"}]
    parts = [{"role": "developer", "content": [{"type": "text", "text": t} for t in ("fly ", "to Paris")]}]
    assert await server.text(messages=parts) == await server.text(messages=plain)
    bannered = await server.chat(extra_body={"chat_template_kwargs": {"banner": "##"}, "unknown": 1})
    assert bannered.usage.prompt_tokens == (await server.chat()).usage.prompt_tokens + 2


async def test_a_template_is_always_told_the_same_date(tiny_model, start_engine, ask):
    engine = start_engine(tiny_model())
    engine.model.tokenizer.chat_template = "{{ '#' * (date_string[-2:] | int) }}"
    [reply] = await ask(engine, [Request(Chat([{"role": "user", "content": ""}], {}), 1)])
    assert reply.ending.prompt_tokens == 24


async def test_reply_lengths(server):
    newer = await server.chat(max_tokens=None, max_completion_tokens=3, extra_body=LETTERS)
    default = await server.sdk.completions.create(model="tiny", prompt="fly", extra_body=LETTERS)
    assert (newer.usage.completion_tokens, default.usage.completion_tokens) == (3, 16)
    unlimited = await server.chat("#" * 1000, max_tokens=None, extra_body=LETTERS)
    assert (unlimited.usage.total_tokens, unlimited.choices[0].finish_reason) == (1024, "length")


async def test_usage_counts_cached_tokens(server, tokenizer):
    usages = [(await server.chat("#" * 50 + ending)).usage for ending in ("12", "34", "34")]
    shared = len(tokenizer.encode("user: " + "#" * 50))
    cached = [usage.prompt_tokens_details.cached_tokens for usage in usages]
    assert cached == [0, shared, usages[2].prompt_tokens - 1]


async def test_each_of_many_requests_gets_its_own_reply(server):
    contents = [f"flight {number}" for number in range(24)]
    together = await asyncio.gather(*(server.text(content, max_tokens=6) for content in contents))
    assert together == [await server.text(content, max_tokens=6) for content in contents]
    assert len(set(together)) > 12


async def test_sampling(server):
    greedy, first = await server.text(), await server.text(temperature=2, seed=1)
    assert greedy != first == await server.text(temperature=2, seed=1)
    assert first != await server.text(temperature=2, seed=-1)
    assert await server.text(temperature=2, top_p=1e-6) == greedy
    assert await server.text(temperature=2, extra_body={"top_k": 1}) == greedy


@pytest.mark.parametrize("constraint", [{}, {"regex": "[é東👩]{40}"}], ids=["any bytes", "split characters"])
async def test_a_stream_adds_up_to_the_whole_reply(server, constraint):
    settings = {"max_tokens": 41, "extra_body": constraint}
    whole = await server.chat(**settings)
    stream = await server.chat(stream=True, stream_options={"include_usage": True}, **settings)
    *chunks, last = [conforms(chunk, ChatCompletionChunk) async for chunk in stream]
    choices = [chunk.choices[0] for chunk in chunks]
    assert len(choices) > 2
    assert "".join(choice.delta.content for choice in choices) == whole.choices[0].message.content
    assert choices[0].delta.role == "assistant"
    assert [choice.finish_reason for choice in choices] == [None] * (len(choices) - 1) + ["length"]
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)
    assert {chunk.id for chunk in chunks} == {last.id}


async def test_a_streamed_completion(server):
    settings = {"model": "tiny", "prompt": "fly to", "temperature": 0}
    whole = await server.sdk.completions.create(**settings)
    chunks = [chunk async for chunk in await server.sdk.completions.create(stream=True, **settings)]
    assert "".join(chunk.choices[0].text for chunk in chunks) == whole.choices[0].text
    raw = await server.http.post("/v1/completions", json=settings | {"stream": True})
    assert raw.content_type == "text/event-stream"
    assert (await raw.text()).endswith("}\n\ndata: [DONE]\n\n")


async def test_a_stop_string_is_never_sent(server):
    settings = {"stop": ["##!", ""], "max_tokens": 60, "extra_body": {"regex": "[0-9]#[0-9]###![0-9]{9}"}}
    [choice] = (await server.chat(**settings)).choices
    assert re.fullmatch("[0-9]#[0-9]#", choice.message.content)
    assert (choice.finish_reason, choice.matched_stop) == ("stop", "##!")
    pieces = [chunk.choices[0].delta.content async for chunk in await server.chat(stream=True, **settings)]
    assert "".join(pieces) == choice.message.content


async def test_a_model_that_cannot_take_the_fast_path(start_server, tiny_model, caplog):
    server = await start_server(tiny_model("mamba", state_size=4))
    assert "one request at a time: mamba models are not batched" in caplog.text
    held = {"extra_body": {"ebnf": 'root ::= "city: " [0-9]{3}'}}
    first, second = await asyncio.gather(server.text(**held), server.text(**held))
    pieces = [chunk.choices[0].delta.content async for chunk in await server.chat(stream=True, **held)]
    assert first == second == "".join(pieces)
    assert re.fullmatch("city: [0-9]{3}", first)

"""Log probabilities and several choices, as the openai SDK sees them."""

import math
import re

import openai
import pytest
import torch
from openai.types import Completion
from openai.types.chat import ChatCompletion
from transformers import AutoModelForCausalLM

from slotbench.server.engine.packed import PackedBackend

PROMPT = "user: fly to Paris\nassistant:"


def spelled(entries):
    return b"".join(bytes(entry.bytes) for entry in entries).decode(errors="replace")


@pytest.mark.parametrize("allowed", [None, "0123456789"], ids=["free", "digits"])
async def test_they_are_the_models_among_the_allowed_tokens(server, llama, tokenizer, allowed):
    held = {"extra_body": {"regex": "[0-9]{40}"} if allowed else {}}
    reply = await server.chat(logprobs=True, top_logprobs=12, **held)
    [choice] = ChatCompletion.model_validate(reply.to_dict(), strict=True).choices
    assert spelled(choice.logprobs.content) == choice.message.content == await server.text(**held)
    network, tokens = AutoModelForCausalLM.from_pretrained(llama), tokenizer.encode(PROMPT)
    among = tokenizer.convert_tokens_to_ids(list(allowed)) if allowed else range(network.config.vocab_size)
    assert len(choice.logprobs.content) == 12
    for entry in choice.logprobs.content:
        best = network(torch.tensor([tokens])).logits[0, -1, among].log_softmax(0).sort(descending=True)
        assert [each.logprob for each in entry.top_logprobs] == pytest.approx(
            best.values[:12].tolist(), abs=1e-3
        )
        assert (entry.bytes, entry.logprob) == (entry.top_logprobs[0].bytes, entry.top_logprobs[0].logprob)
        tokens.append(among[best.indices[0]])


async def test_temperature_leaves_them_as_they_are(server):
    cold, hot = [
        (await server.chat(temperature=each, logprobs=True, top_logprobs=3)).choices[0].logprobs.content[0]
        for each in (0, 2)
    ]
    assert [each.logprob for each in hot.top_logprobs] == pytest.approx(
        [each.logprob for each in cold.top_logprobs], abs=1e-4
    )
    assert (await server.chat()).choices[0].logprobs is None


@pytest.mark.parametrize("kind", ["llama", "t5", "unbatched"])
async def test_forced_and_split_characters_are_listed(start_server, llama, tiny_t5, tiny_model, kind):
    path = {"llama": llama, "t5": tiny_t5}.get(kind) or tiny_model("mamba", state_size=4)
    server = await start_server(path)
    settings = {"logprobs": True, "max_tokens": 40, "extra_body": {"regex": "[ab]: 東[0-9]é"}}
    [choice] = (await server.chat(**settings)).choices
    entries = choice.logprobs.content
    assert re.fullmatch("[ab]: 東[0-9]é", choice.message.content)
    assert spelled(entries) == choice.message.content
    assert (entries[-1].logprob, entries[-1].top_logprobs) == (0, [])
    assert -math.inf < min(entry.logprob for entry in entries) < 0
    chunks = [chunk.choices[0] async for chunk in await server.chat(stream=True, **settings)]
    assert [entry.bytes for chunk in chunks for entry in chunk.logprobs.content] == [e.bytes for e in entries]


async def test_a_completion_has_them_in_its_own_shape(server):
    held = {"extra_body": {"regex": "é[0-9]{3}"}}
    reply = await server.sdk.completions.create(
        model="tiny", prompt=PROMPT, temperature=0, logprobs=1, **held
    )
    ours = Completion.model_validate(reply.to_dict(), strict=True).choices[0].logprobs
    entries = (await server.chat(logprobs=True, **held)).choices[0].logprobs.content
    assert ours.tokens == [entry.token for entry in entries]
    assert ours.token_logprobs == pytest.approx([entry.logprob for entry in entries], abs=1e-4)
    assert ours.top_logprobs == [dict([pair]) for pair in zip(ours.tokens, ours.token_logprobs, strict=True)]
    assert ours.text_offset == [0, 1, 1, 2, 3]


async def test_choices_are_seeded_in_turn_and_share_their_prompt(server, monkeypatch):
    computed, forward = [], PackedBackend._forward

    def counted(self, batch):
        computed.extend(token for step in batch for token in step.tokens)
        return forward(self, batch)

    monkeypatch.setattr(PackedBackend, "_forward", counted)
    settings = {
        "content": "#" * 600,
        "temperature": 1.5,
        "max_tokens": 6,
        "extra_body": {"regex": "[a-z]{99}"},
    }
    reply = await server.chat(n=4, seed=7, **settings)
    assert len(computed) < 1.25 * reply.usage.prompt_tokens
    assert (reply.usage.completion_tokens, reply.usage.prompt_tokens_details.cached_tokens) == (24, 0)
    texts = {choice.index: choice.message.content for choice in reply.choices}
    assert list(texts.items()) == [(at, await server.text(seed=7 + at, **settings)) for at in range(4)]
    assert len(set(texts.values())) == 4

    stream = await server.chat(n=4, seed=7, stream=True, stream_options={"include_usage": True}, **settings)
    *chunks, last = [chunk async for chunk in stream]
    for at, text in texts.items():
        own = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == at]
        assert "".join(each.delta.content for each in own) == text
        assert (own[0].delta.role, own[-1].finish_reason) == ("assistant", "length")
    assert last.usage.total_tokens == reply.usage.total_tokens


async def test_alternatives_alone_are_refused(server):
    with pytest.raises(openai.BadRequestError, match="top_logprobs needs logprobs"):
        await server.chat(top_logprobs=2)

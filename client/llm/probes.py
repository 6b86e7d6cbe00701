"""A few small requests that show what a server accepts, enforces and cuts, before thousands are sent."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace

import orjson

from ...grammars.json_format import one_key_schema
from ...grammars.rules import ENDS_REPLY, Rules, literal
from ..errors import InputError, RunInterrupted, SlotbenchError
from .dialects import Notation
from .handshake import ServedModel
from .messages import Message, Reply, Request, Sampling, TransientError
from .requests import RequestBuilder

Ask = Callable[[Request], Awaitable[Reply]]

MESSAGES: list[Message] = [
    {"role": "system", "content": "Repeat the user's word."},
    {"role": "user", "content": "one"},
    {"role": "assistant", "content": "one"},
    {"role": "user", "content": "two"},
]
# No model writes this unless it is made to.
_FORCED_REPLY = "zq7"
_PROBE_GRAMMARS: dict[Notation, object] = {
    "regex": _FORCED_REPLY,
    "gbnf": Rules(literal(_FORCED_REPLY)).gbnf(),
    "recursive gbnf": Rules(literal(_FORCED_REPLY) + ENDS_REPLY).gbnf(),
    "lark": Rules(literal(_FORCED_REPLY)).lark(),
    "schema": one_key_schema("word", {"type": "string", "enum": [_FORCED_REPLY]}),
}
_PADDING, _BRIEF = 24, 16  # tokens


async def adapt(ask: Ask, model: ServedModel, samplings: Iterable[Sampling]) -> RequestBuilder:
    """Finds the form of request that the server accepts, for each way of sampling."""
    builder = RequestBuilder(model)
    for sampling in {builder.request(MESSAGES, each, {}).key: each for each in samplings}.values():
        while refusal := await _refusal(ask, builder, sampling):
            adapted = builder.adapted_to(str(refusal), sampling) or await _adapt_by_elimination(
                ask, builder, sampling, refusal
            )
            if adapted is None:
                raise refusal
            builder = adapted
    return builder


async def _adapt_by_elimination(
    ask: Ask, builder: RequestBuilder, sampling: Sampling, refusal: SlotbenchError
) -> RequestBuilder | None:
    """Servers refuse `n` or a system turn in any words, so each is left out to see if that helps."""
    if not (trials := builder.without_each_option(sampling)):
        return None
    if not await _refusal(ask, builder, sampling):  # the refusal was a one-off
        return builder
    for trial in trials:
        if str(await _refusal(ask, trial, sampling)) != str(refusal):
            return trial
    return None


async def _refusal(ask: Ask, builder: RequestBuilder, sampling: Sampling) -> SlotbenchError | None:
    try:
        reply = await ask(builder.request(MESSAGES, sampling, {}))
    except TransientError as error:
        # A chat template that raises is a 500 on some servers.
        if not str(error).startswith("HTTP 500"):
            raise
        return RunInterrupted(f"The model does not answer: {error}")
    return (
        InputError(f"The model refuses even a short request: {reply.text}")
        if reply.outcome == "rejected"
        else None
    )


async def why_not_enforced(
    ask: Ask, builder: RequestBuilder, sampling: Sampling, notation: Notation
) -> str | None:
    """Sends a grammar that allows only one string. None if the reply has that string."""
    constraint = builder.model.dialect.constraints[notation](_PROBE_GRAMMARS[notation])
    reply = await ask(builder.request(MESSAGES, sampling, constraint))
    field = next(iter(constraint))
    if reply.outcome == "rejected":
        return f"the server refuses the field `{field}` ({reply.text})"
    if _FORCED_REPLY in reply.text:
        return None
    if reply.outcome == "truncated" and not reply.text:
        return "reasoning used up --max-tokens before a probe could show that the grammar is obeyed"
    dialect = builder.model.dialect.name
    return f"the server ignored the grammar in the field `{field}` (is --dialect {dialect} right?)"


class TruncationCheck:
    """Lengthens one turn of a prompt. If the token count does not grow, the server dropped that turn."""

    def __init__(
        self, ask: Ask, builder: RequestBuilder, sampling: Sampling, probe_tokens: int | None
    ) -> None:
        self._ask = ask
        self._builder = builder
        self._sampling = replace(sampling, max_tokens=min(sampling.max_tokens, _BRIEF), choices=1)
        self._probe_tokens = probe_tokens
        self._counts_are_real: bool | None = None
        self._longest_whole = 0
        self._lock = asyncio.Lock()

    async def drops_system_turn(self) -> bool:
        if self._probe_tokens is None or self._builder == self._builder.without_system_turn:
            return False
        if (grew := await self._grows(MESSAGES, 0, self._probe_tokens)) is not False:
            self._counts_are_real = grew
            return False
        self._counts_are_real = await self._grows(MESSAGES, 1, self._probe_tokens)
        return bool(self._counts_are_real)

    async def check_whole(self, request: Request, reply: Reply) -> None:
        """Raises if the server cut the prompt. A prompt is tested only if no longer one has passed."""
        uncounted = self._counts_are_real is False or reply.prompt_tokens == self._probe_tokens
        if uncounted or not reply.prompt_tokens or len(request.body) <= self._longest_whole:
            return
        # Each word takes at least one token.
        too_few = reply.prompt_tokens < sum(turn.count(" ") for turn in request.turns)
        if not (too_few or self._builder.model.cuts_prompts):
            return
        async with self._lock:
            if self._counts_are_real is None and self._probe_tokens:
                self._counts_are_real = bool(await self._grows(MESSAGES, 1, self._probe_tokens))
            if self._counts_are_real and len(request.body) > self._longest_whole:
                chat = orjson.loads(request.body)["messages"]
                # Ollama keeps the system turn and the last one, and drops the oldest of the others.
                oldest = next(at for at, turn in enumerate(chat) if turn["role"] != "system")
                if await self._grows(chat, oldest, reply.prompt_tokens) is False:
                    raise RunInterrupted(
                        f"The server cut a prompt to {reply.prompt_tokens:,} tokens, so its reply was not "
                        "stored. Give it a longer context (OLLAMA_CONTEXT_LENGTH), or use fewer --shots."
                    )
                self._longest_whole = len(request.body)

    async def _grows(self, chat: Sequence[Message], at: int, usual: int) -> bool | None:
        longer = [
            *chat[:at],
            chat[at] | {"content": chat[at]["content"] + " word" * _PADDING},
            *chat[at + 1 :],
        ]
        tokens = (await self._ask(self._builder.request(longer, self._sampling, {}))).prompt_tokens
        return None if tokens is None else tokens - usual >= _PADDING * 0.8

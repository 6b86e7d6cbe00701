"""Noticing, from its token counts, that a server leaves out part of a prompt and still answers 200."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

import orjson

from ..errors import RunInterrupted
from .bodies import Bodies
from .messages import Message, Reply, Request, Sampling
from .probes import MESSAGES, Ask

_PADDING, _BRIEF = 24, 16  # tokens


class Omissions:
    """A turn is lengthened. If the count does not grow with it, the model never saw that turn."""

    def __init__(self, ask: Ask, bodies: Bodies, sampling: Sampling, probe_tokens: int | None) -> None:
        self._ask = ask
        self._bodies = bodies
        self._sampling = replace(sampling, max_tokens=min(sampling.max_tokens, _BRIEF), choices=1)
        self._probe_tokens = probe_tokens
        self._counts_are_real: bool | None = None
        self._longest_whole = 0
        self._one_at_a_time = asyncio.Lock()

    async def drops_system_turn(self) -> bool:
        if self._probe_tokens is None or self._bodies == self._bodies.without_system_turn:
            return False
        if (grew := await self._grows(MESSAGES, 0, self._probe_tokens)) is not False:
            self._counts_are_real = grew
            return False
        self._counts_are_real = await self._grows(MESSAGES, 1, self._probe_tokens)
        return bool(self._counts_are_real)

    async def check_whole(self, request: Request, reply: Reply) -> None:
        """Raises if the prompt was cut. Only one that is longer than any known to be whole is tested."""
        uncounted = self._counts_are_real is False or reply.prompt_tokens == self._probe_tokens
        if uncounted or not reply.prompt_tokens or len(request.body) <= self._longest_whole:
            return
        # A word takes a token at the least.
        too_few = reply.prompt_tokens < sum(turn.count(" ") for turn in request.turns)
        if not (too_few or self._bodies.model.cuts_prompts):
            return
        async with self._one_at_a_time:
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
        tokens = (await self._ask(self._bodies.request(longer, self._sampling, {}))).prompt_tokens
        return None if tokens is None else tokens - usual >= _PADDING * 0.8

"""Checks and tokenises requests, hands them to a backend and relays its updates to the event loop."""

import asyncio
import logging
import threading
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from .backend import Backend, PlainBackend
from .constraint import STACK_BYTES, GrammarCompiler
from .generation import Generation
from .model import Model, render_chat
from .packed import PackedBackend, unsupported_reason
from .request import Chat, Request, RequestError, Update
from .sampler import Logprobs
from .seq2seq import Seq2SeqBackend


class Engine:
    def __init__(self, model: Model, memory_bytes: int, threads: int) -> None:
        threading.stack_size(STACK_BYTES)
        self._backend: Backend
        if model.is_encoder_decoder:
            self._backend = Seq2SeqBackend(model, threads)
        elif reason := unsupported_reason(model):
            if model.int8:
                raise ValueError(f"int8 is only for models that are batched, and this one is not: {reason}")
            logging.getLogger(__name__).warning("Serving one request at a time: %s.", reason)
            self._backend = PlainBackend(model, threads)
        else:
            self._backend = PackedBackend(model, memory_bytes, threads)
        self.model = self._backend.model
        self._grammars = GrammarCompiler(model)
        # One thread, so that requests reach the backend in the order in which they came.
        self._preparer = ThreadPoolExecutor(1)

    async def generate(self, request: Request) -> AsyncGenerator[Update]:
        """Closing the generator abandons the request."""
        loop = asyncio.get_running_loop()
        updates: asyncio.Queue[Update | Exception] = asyncio.Queue()

        def notify(choice: int, update: Update | Exception) -> None:
            numbered = replace(update, choice=choice) if isinstance(update, Update) else update
            loop.call_soon_threadsafe(updates.put_nowait, numbered)

        generations = await loop.run_in_executor(self._preparer, self._prepare, request, notify)
        try:
            for generation in generations:
                self._backend.submit(generation)
            unfinished = len(generations)
            while unfinished:
                update = await updates.get()
                if isinstance(update, Exception):
                    raise update
                yield update
                unfinished -= update.ending is not None
        finally:
            for generation in generations:
                generation.cancel()

    def close(self) -> None:
        self._preparer.shutdown()
        self._backend.close()

    def _prepare(
        self, request: Request, notify: Callable[[int, Update | Exception], None]
    ) -> list[Generation]:
        """A generation for each choice. The backends compute a prompt once for all that have it."""
        prompt = self._tokenize(request.prompt)
        if self.model.is_encoder_decoder:
            # Prompt and reply each have the whole context. The decoder opens with up to two tokens.
            self._check_length(len(prompt), None)
            room = self.model.context_length - 2
            request = replace(request, max_tokens=min(request.max_tokens or room, room))
        else:
            self._check_length(len(prompt), request.max_tokens)
        if not 0 <= min(prompt) <= max(prompt) < self.model.vocabulary_size:
            raise RequestError("The prompt holds a token that is not in the model's vocabulary.")
        return [self._start(request, prompt, at, partial(notify, at)) for at in range(request.choices)]

    def _start(
        self, request: Request, prompt: list[int], choice: int, notify: Callable[[Update | Exception], None]
    ) -> Generation:
        if (seed := request.sampling.seed) is not None:
            request = replace(request, sampling=replace(request.sampling, seed=seed + choice))
        constraint = self._grammars.start(request.grammar) if request.grammar else None
        logprobs = None
        if request.top_logprobs is not None:
            logprobs = Logprobs(self.model.reply_tokenizer, self._grammars.vocabulary, request.top_logprobs)
        return Generation(self.model, request, prompt, constraint, logprobs, notify)

    def _tokenize(self, prompt: Chat | str | list[int]) -> list[int]:
        if isinstance(prompt, list):
            return prompt
        text = self._render(prompt) if isinstance(prompt, Chat) else prompt
        # A chat model's template writes its special tokens. Unlike `encode`, this call releases the GIL.
        [encoding] = self.model.tokenizer.backend_tokenizer.encode_batch_fast(
            [text], add_special_tokens=isinstance(prompt, str) or self.model.is_encoder_decoder
        )
        return list(encoding.ids)

    def _render(self, chat: Chat) -> str:
        if not self.model.tokenizer.chat_template:
            raise RequestError("This model has no chat template. Use /v1/completions, or a chat model.")
        try:
            return render_chat(self.model.tokenizer, chat.messages, **chat.template_arguments)
        except Exception as error:  # A template is a program, and may raise anything.
            raise RequestError(f"The model's chat template refused the messages: {error}") from error

    def _check_length(self, prompt: int, max_tokens: int | None) -> None:
        limit = self.model.context_length
        if not prompt:
            raise RequestError("The prompt is empty.")
        if prompt >= limit:
            raise RequestError(
                f"The input ({prompt} tokens) is longer than the model's context length ({limit} tokens)."
            )
        if max_tokens and prompt + max_tokens > limit:
            raise RequestError(
                f"Requested token count exceeds the model's maximum context length of {limit} tokens: "
                f"{prompt} in the prompt and {max_tokens} for the completion. Shorten one of them."
            )

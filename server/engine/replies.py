"""The reply bodies of OpenAI's API, as SGLang fills them in."""

import time
import uuid
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import accumulate

from .request import Ending, TokenLogprob, Update

Json = dict[str, object]


@dataclass(frozen=True)
class Reply:
    model: str
    chat: bool
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    created: int = field(default_factory=lambda: int(time.time()))
    # Of each choice, what has been sent.
    _endings: dict[int, Ending] = field(default_factory=dict)
    _characters: dict[int, int] = field(default_factory=dict)

    def whole(self, updates: list[Update]) -> Json:
        choices = [
            self._choice(update, {"message": {"role": "assistant", "content": update.text}})
            for update in sorted(updates, key=lambda update: update.choice)
        ]
        return self._envelope("chat.completion", choices) | {"usage": self._usage()}

    def chunk(self, update: Update) -> Json:
        role = {} if update.choice in self._characters else {"role": "assistant"}
        choice = self._choice(update, {"delta": role | {"content": update.text}})
        return self._envelope("chat.completion.chunk", [choice])

    def usage_chunk(self) -> Json:
        return self._envelope("chat.completion.chunk", []) | {"usage": self._usage()}

    def _choice(self, update: Update, chat_content: Json) -> Json:
        if ending := update.ending:
            self._endings[update.choice] = ending
        logprobs: Json | None = None
        start = self._characters.setdefault(update.choice, 0)
        if (entries := update.logprobs) is not None:
            logprobs = _chat_logprobs(entries) if self.chat else _completion_logprobs(entries, start)
            self._characters[update.choice] += sum(map(_characters_begun, entries))
        return {
            "index": update.choice,
            **(chat_content if self.chat else {"text": update.text}),
            "logprobs": logprobs,
            "finish_reason": ending and ending.reason,
            "matched_stop": ending and ending.matched_stop,
        }

    def _usage(self) -> Json:
        """The prompt counts once, however many choices share it."""
        endings = self._endings.values()
        prompt, completion = self._endings[0].prompt_tokens, sum(each.completion_tokens for each in endings)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "prompt_tokens_details": {"cached_tokens": min(each.cached_tokens for each in endings)},
        }

    def _envelope(self, chat_kind: str, choices: list[Json]) -> Json:
        kind = chat_kind if self.chat else "text_completion"
        return {
            "id": self.id,
            "object": kind,
            "created": self.created,
            "model": self.model,
            "choices": choices,
        }


def error_body(status: int, message: str) -> Json:
    kind = HTTPStatus(status).phrase.replace(" ", "").removesuffix("Error") + "Error"
    return {"object": "error", "message": message, "type": kind, "param": None, "code": status}


def _chat_logprobs(entries: tuple[TokenLogprob, ...]) -> Json:
    def plain(entry: TokenLogprob) -> Json:
        return {"token": entry.token, "logprob": entry.logprob, "bytes": list(entry.data)}

    return {"content": [plain(entry) | {"top_logprobs": list(map(plain, entry.top))} for entry in entries]}


def _completion_logprobs(entries: tuple[TokenLogprob, ...], start: int) -> Json:
    return {
        "tokens": [entry.token for entry in entries],
        "token_logprobs": [entry.logprob for entry in entries],
        "top_logprobs": [{each.token: each.logprob for each in reversed(entry.top)} for entry in entries],
        "text_offset": list(accumulate(map(_characters_begun, entries), initial=start))[:-1],
    }


def _characters_begun(entry: TokenLogprob) -> int:
    return sum(byte & 0xC0 != 0x80 for byte in entry.data)

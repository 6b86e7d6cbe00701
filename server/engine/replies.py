"""The reply bodies of OpenAI's API, as SGLang fills them in."""

import time
import uuid
from dataclasses import dataclass, field
from http import HTTPStatus

from .request import Ending, Update

Json = dict[str, object]


@dataclass(frozen=True)
class Reply:
    model: str
    chat: bool
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    created: int = field(default_factory=lambda: int(time.time()))

    def whole(self, text: str, ending: Ending) -> Json:
        content: Json = {"message": {"role": "assistant", "content": text}} if self.chat else {"text": text}
        return self._envelope("chat.completion", [_choice(content, ending)]) | {"usage": _usage(ending)}

    def chunk(self, update: Update, first: bool) -> Json:
        delta = {"role": "assistant", "content": update.text} if first else {"content": update.text}
        content: Json = {"delta": delta} if self.chat else {"text": update.text}
        return self._envelope("chat.completion.chunk", [_choice(content, update.ending)])

    def usage_chunk(self, ending: Ending) -> Json:
        return self._envelope("chat.completion.chunk", []) | {"usage": _usage(ending)}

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


def _choice(content: Json, ending: Ending | None) -> Json:
    return {
        "index": 0,
        **content,
        "logprobs": None,
        "finish_reason": ending and ending.reason,
        "matched_stop": ending and ending.matched_stop,
    }


def _usage(ending: Ending) -> Json:
    return {
        "prompt_tokens": ending.prompt_tokens,
        "completion_tokens": ending.completion_tokens,
        "total_tokens": ending.prompt_tokens + ending.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": ending.cached_tokens},
    }

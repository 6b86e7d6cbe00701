"""Request bodies as one server takes them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import orjson

from ..config.recipe import Recipe
from ..digest import digest_bytes
from .dialects import Fields
from .handshake import ServedModel
from .messages import Request

if TYPE_CHECKING:
    from openai.types.chat import ChatCompletionMessageParam as Message

_SYSTEM = "system"


@dataclass(frozen=True)
class Bodies:
    model: ServedModel
    refused: frozenset[str] = frozenset()
    """Fields, and perhaps the system turn, that the server does not take."""

    def request(
        self, messages: "Sequence[Message]", recipe: Recipe, constraint: Fields, *, own_grammar: bool = False
    ) -> Request:
        turns: list[Any] = list(messages)
        if _SYSTEM in self.refused and turns[0]["role"] == _SYSTEM:
            turns[:2] = [{"role": "user", "content": f"{turns[0]['content']}\n\n{turns[1]['content']}"}]
        fields = {name: value for name, value in self._sampling(recipe).items() if name not in self.refused}
        if "max_tokens" in self.refused:
            fields["max_completion_tokens"] = recipe.max_tokens
        body = orjson.dumps(
            {"model": self.model.name, "messages": turns, **fields, **constraint}, option=orjson.OPT_SORT_KEYS
        )
        texts = [turn["content"] for turn in turns]
        # Hardly any text takes more than a token for two bytes.
        most_tokens = sum(len(text.encode()) // 2 + 8 for text in texts) + recipe.max_tokens
        return Request(digest_bytes(self.model.id.encode() + body), body, texts, most_tokens, own_grammar)

    def adapted_to(self, complaint: str, recipe: Recipe) -> "Bodies | None":
        """Leaves out what the server's complaint names. None if it names nothing that we can do without."""
        names = [name for name in (*self._sampling(recipe), _SYSTEM) if name not in self.refused]
        for name in names:
            # "max_tokens is too large" is the user's to mend, and is no refusal of the field.
            too_large = name == "max_tokens" and re.search(r"too large|context|at most|exceed", complaint)
            if re.search(rf"\b{re.escape(name)}\b", complaint, re.IGNORECASE) and not too_large:
                return replace(self, refused=self.refused | {name})
        return None

    @property
    def adaptations(self) -> list[str]:
        special = {
            _SYSTEM: "the system turn is joined to the first user turn",
            "max_tokens": "max_tokens is sent as max_completion_tokens",
            "temperature": "temperature is left out, so decoding may not be greedy",
        }
        return [special.get(name, f"{name} is left out") for name in sorted(self.refused)]

    def _sampling(self, recipe: Recipe) -> Fields:
        standard = {"max_tokens": recipe.max_tokens, "temperature": recipe.temperature}
        return standard | self.model.dialect.sampling | {**recipe.extra_body}

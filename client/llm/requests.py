"""Request bodies, as one server takes them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import orjson

from ..digest import digest_bytes
from .dialects import Fields, Notation
from .handshake import ServedModel
from .messages import Message, Request, Sampling

_SYSTEM = "system"
_OPTIONAL = ("n", "logprobs")


@dataclass(frozen=True)
class RequestBuilder:
    """Builds requests for one model, without the parts that its server has refused."""

    model: ServedModel
    refused: frozenset[str] = frozenset()
    """Fields, and perhaps the system turn, that the server does not take."""
    unenforced: frozenset[Notation] = frozenset()
    """Notations in which a probe has shown that the server does not enforce a grammar."""

    def request(
        self,
        messages: Sequence[Message],
        sampling: Sampling,
        constraint: Fields,
        *,
        own_grammar: int = 0,
        sample: tuple[int, int] = (0, 0),
    ) -> Request:
        """`sample` numbers the draw and the vote, since one body can have many sampled replies."""
        turns = list(messages)
        if _SYSTEM in self.refused and turns[0]["role"] == _SYSTEM:
            turns[:2] = [{"role": "user", "content": f"{turns[0]['content']}\n\n{turns[1]['content']}"}]
        fields = self._fields(sampling)
        for name in self.refused:
            fields.pop(name, None)
        if "max_tokens" in self.refused:
            fields["max_completion_tokens"] = sampling.max_tokens
        for name, value in constraint.items():
            # The user's extra body may have its own keys under `provider` or `structured_outputs`.
            own = fields.get(name)
            fields[name] = own | value if isinstance(own, dict) and isinstance(value, dict) else value
        body = orjson.dumps(
            {"model": self.model.name, "messages": turns, **fields}, option=orjson.OPT_SORT_KEYS
        )
        texts = [turn["content"] for turn in turns]
        # Hardly any text takes more than a token for two bytes.
        token_estimate = (
            len("".join(texts).encode()) // 2 + 8 * len(texts) + sampling.max_tokens * sampling.choices
        )
        key = digest_bytes(self.model.digest.encode() + body + (b"%d:%d" % sample if any(sample) else b""))
        return Request(key, body, texts, token_estimate, own_grammar)

    def adapted_to(self, error_message: str, sampling: Sampling) -> "RequestBuilder | None":
        """Without the field that the server's error names. None if it names no optional field."""
        names = [name for name in (*self._fields(sampling), _SYSTEM) if name not in self.refused]
        for name in names:
            # "max_tokens is too large" is for the user to fix. The server does accept the field.
            too_large = name == "max_tokens" and re.search(r"too large|context|at most|exceed", error_message)
            if re.search(rf"\b{re.escape(name)}\b", error_message, re.IGNORECASE) and not too_large:
                return replace(self, refused=self.refused | {name})
        return None

    def without_each_option(self, sampling: Sampling) -> "list[RequestBuilder]":
        """For each optional part of the request, a builder that leaves it out."""
        optional = [name for name in _OPTIONAL if name in self._fields(sampling)]
        return [
            replace(self, refused=self.refused | {name})
            for name in (*optional, _SYSTEM)
            if name not in self.refused
        ]

    def as_used_by(self, sampling: Sampling) -> "RequestBuilder":
        """Forgets refused fields that this sampling lacks, so that other recipes do not change a cell id."""
        unused = {*_OPTIONAL, *self.model.dialect.untruncated} - set(self._fields(sampling))
        return replace(self, refused=self.refused - unused)

    @property
    def without_system_turn(self) -> "RequestBuilder":
        return replace(self, refused=self.refused | {_SYSTEM})

    @property
    def adaptations(self) -> list[str]:
        special = {
            _SYSTEM: "the system turn is joined to the first user turn",
            "max_tokens": "max_tokens is sent as max_completion_tokens",
            "temperature": "temperature is left out, so decoding may not be greedy",
            "logprobs": "logprobs is left out, so spans have no confidence",
            "n": "each vote is a request of its own",
        }
        return [special.get(name, f"{name} is left out") for name in sorted(self.refused)]

    def _fields(self, sampling: Sampling) -> Fields:
        fields: Fields = {"max_tokens": sampling.max_tokens, "temperature": sampling.temperature}
        if sampling.logprobs:
            fields["logprobs"] = True
        if sampling.choices > 1:
            fields["n"] = sampling.choices
        if sampling.temperature:
            fields |= self.model.dialect.untruncated
        return fields | self.model.dialect.sampling | {**sampling.extra_body}

"""How each kind of server is told a constraint. Servers ignore one another's fields, and answer 200."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Notation = Literal["regex", "gbnf", "schema"]
Fields = dict[str, Any]


@dataclass(frozen=True)
class Dialect:
    name: str
    constraints: Mapping[Notation, Callable[[Any], Fields]]
    """The request's fields for a grammar in each notation, the preferred one first."""
    sampling: Fields = field(default_factory=dict)
    """A penalty in the model's own settings would change replies, even at temperature 0."""
    flush_route: str | None = None
    """Empties a cache of compiled grammars that would otherwise grow without bound."""


def _response_format(schema: Fields) -> Fields:
    described = {"name": "mentions", "strict": True, "schema": schema}
    return {"response_format": {"type": "json_schema", "json_schema": described}}


_SGLANG_FIELDS: Mapping[Notation, Callable[[Any], Fields]] = {
    "regex": lambda regex: {"regex": regex},
    "gbnf": lambda gbnf: {"ebnf": gbnf},
}

DIALECTS = {
    dialect.name: dialect
    for dialect in (
        Dialect("local", _SGLANG_FIELDS, {"repetition_penalty": 1.0}),
        Dialect("sglang", _SGLANG_FIELDS, {"repetition_penalty": 1.0}, flush_route="flush_cache"),
        Dialect(
            "vllm",
            {
                "regex": lambda regex: {"structured_outputs": {"regex": regex}},
                "gbnf": lambda gbnf: {"structured_outputs": {"grammar": gbnf}},
            },
            {"repetition_penalty": 1.0},
        ),
        Dialect("llama.cpp", {"gbnf": lambda gbnf: {"grammar": gbnf}}, {"repeat_penalty": 1.0}),
        Dialect("openai", {"schema": _response_format}),
    )
}

# By `owned_by` in /v1/models.
BY_OWNER = {
    "slotbench": "local",
    "sglang": "sglang",
    "local": "sglang",
    "vllm": "vllm",
    "llamacpp": "llama.cpp",
}

"""How each kind of server takes a grammar. A server silently ignores the fields of other kinds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

Notation = Literal["regex", "gbnf", "recursive gbnf", "lark", "schema"]
Fields = dict[str, Any]


@dataclass(frozen=True)
class Dialect:
    name: str
    constraints: Mapping[Notation, Callable[[Any], Fields]]
    """The request's fields for a grammar in each notation."""
    corpus_notations: tuple[Notation, ...]
    sentence_notations: tuple[Notation, ...] = ()
    """For a grammar that all requests share, and for one sentence's own. The cheapest comes first."""
    sampling: Fields = field(default_factory=dict)
    """Turns off a repetition penalty in the model's own settings, which acts even at temperature 0."""
    untruncated: Fields = field(default_factory=dict)
    """Above temperature 0, these turn off the top-k, top-p and min-p of the model's own settings."""
    hides_prompt_work: bool = False
    """With `n` above 1, it computes the prompt in a hidden request, and then reports it as cached."""
    flush_route: str | None = None
    """Empties a cache of compiled grammars that would otherwise grow without bound."""
    replicas: int = 1
    """How many such caches share the requests."""


def _response_format(schema: Fields) -> Fields:
    described = {"name": "mentions", "strict": True, "schema": schema}
    return {"response_format": {"type": "json_schema", "json_schema": described}}


def _routed_response_format(schema: Fields) -> Fields:
    # Otherwise OpenRouter may pick a provider that ignores the schema.
    return _response_format(schema) | {"provider": {"require_parameters": True}}


_SGLANG_FIELDS: Mapping[Notation, Callable[[Any], Fields]] = {
    "regex": lambda regex: {"regex": regex},
    "gbnf": lambda gbnf: {"ebnf": gbnf},
    "recursive gbnf": lambda gbnf: {"ebnf": gbnf},
    "lark": lambda lark: {"ebnf": lark},
}
_NO_PENALTY = {"repetition_penalty": 1.0}
_UNTRUNCATED = {"top_k": -1, "top_p": 1.0, "min_p": 0.0}

DIALECTS = {
    dialect.name: dialect
    for dialect in (
        Dialect("local", _SGLANG_FIELDS, ("regex",), ("gbnf",), _NO_PENALTY),
        # SGLang and vLLM default to xgrammar, which is far faster on recursive GBNF than on a regex.
        Dialect(
            "sglang",
            _SGLANG_FIELDS,
            ("recursive gbnf", "regex"),
            ("gbnf",),
            _NO_PENALTY,
            _UNTRUNCATED,
            hides_prompt_work=True,
            flush_route="flush_cache",
        ),
        Dialect(
            "vllm",
            {
                "regex": lambda regex: {"structured_outputs": {"regex": regex}},
                "gbnf": lambda gbnf: {"structured_outputs": {"grammar": gbnf}},
                "recursive gbnf": lambda gbnf: {"structured_outputs": {"grammar": gbnf}},
            },
            ("recursive gbnf", "regex"),
            ("gbnf",),
            _NO_PENALTY,
            _UNTRUNCATED,
        ),
        Dialect(
            "llama.cpp",
            {"gbnf": lambda gbnf: {"grammar": gbnf}},
            ("gbnf",),
            ("gbnf",),
            {"repeat_penalty": 1.0},
            _UNTRUNCATED | {"top_k": 0},
        ),
        Dialect("openai", {"schema": _response_format}, ("schema",)),
    )
}
OLLAMA = replace(
    DIALECTS["openai"], sampling={"repeat_penalty": 1.0}, untruncated=_UNTRUNCATED | {"top_k": 0}
)
OPENROUTER = replace(DIALECTS["openai"], constraints={"schema": _routed_response_format})

# By `owned_by` in /v1/models.
BY_OWNER = {
    "slotbench": "local",
    "sglang": "sglang",
    "local": "sglang",
    "vllm": "vllm",
    "llamacpp": "llama.cpp",
}


def sglang_dialect(facts: Mapping[str, Any], workers: int) -> Dialect:
    """The dialect of one SGLang server, from its `engine_facts`."""
    dialect = replace(DIALECTS["sglang"], replicas=workers * (facts.get("dp_size") or 1))
    backend = facts.get("grammar_backend") or ""
    if "llguidance" in backend:
        dialect = replace(dialect, sentence_notations=("lark", "gbnf"))
    if backend in ("llguidance", "outlines"):
        dialect = replace(dialect, corpus_notations=("regex",))
    if facts.get("sampling_defaults") == "openai":
        dialect = replace(dialect, untruncated={})
    if facts.get("evicts_grammars"):
        dialect = replace(dialect, flush_route=None)
    return dialect

"""A plugin that serve.sh loads into SGLang, so that a grammar for each sentence costs little.

It runs in SGLang's environment, and imports nothing of slotbench. It makes two changes:

- SGLang keeps every compiled grammar until an idle server is flushed. The plugin keeps an LRU cache.
- xgrammar compiles slowly and then computes masks fastest, which suits a grammar that many requests share.
  llguidance compiles almost nothing in advance, which suits a grammar that is used once. Unless the user has
  chosen one of them, a grammar in llguidance's Lark notation goes to llguidance, and any other to xgrammar.

It also tells clients how a tuned model was trained.
"""

import json
import logging
import os
from pathlib import Path
from typing import Any

from sglang import __version__
from sglang.srt.plugins.hook_registry import HookRegistry, HookType

_TESTED_VERSION = os.environ["SLOTBENCH_SGLANG_VERSION"]
_BOTH_BACKENDS = os.environ["SLOTBENCH_GRAMMAR_BACKEND"] == "auto"
_CACHED_GRAMMARS = 256
_XGRAMMAR_CACHE_BYTES = 256 << 20
_LARK_HEADER = "%llguidance"
_BASE = "sglang.srt.constrained.base_grammar_backend.BaseGrammarBackend"
_XGRAMMAR = "sglang.srt.constrained.xgrammar_backend.XGrammarGrammarBackend"

_facts: dict[str, object] = {}
"""What clients read at /server_info, under `internal_states`."""


def register() -> None:
    # The hooks name SGLang's internals. With another release, clients find no facts and flush instead.
    if __version__ == _TESTED_VERSION:
        HookRegistry.register(f"{_BASE}.get_cached_or_future_value", _mark_used, HookType.BEFORE)
        HookRegistry.register(f"{_BASE}.set_cache", _evict, HookType.AFTER)
        HookRegistry.register(f"{_XGRAMMAR}.__init__", _set_up_xgrammar, HookType.AFTER)
        _facts["evicts_grammars"] = True
    if record := os.environ.get("SLOTBENCH_TUNING"):
        _facts["tuning"] = json.loads(Path(record).read_bytes())
    if _facts:
        HookRegistry.register("sglang.srt.managers.scheduler.Scheduler.get_internal_state", _add_facts)


def _mark_used(backend: Any, key: object, *_: object, **__: object) -> None:
    if key in backend.cache:
        backend.cache[key] = backend.cache.pop(key)


def _evict(_result: None, backend: Any, *_: object, **__: object) -> None:
    while len(backend.cache) > _CACHED_GRAMMARS:
        del backend.cache[next(iter(backend.cache))]


def _set_up_xgrammar(_result: None, backend: Any, tokenizer: Any, **options: Any) -> None:
    from xgrammar import GrammarCompiler

    # xgrammar has a cache of its own behind SGLang's.
    backend.grammar_compiler = GrammarCompiler(
        backend._tokenizer_info, cache_limit_bytes=_XGRAMMAR_CACHE_BYTES
    )
    if _BOTH_BACKENDS:
        try:
            _add_llguidance(backend, tokenizer, options["vocab_size"], options["model_eos_token_ids"])
        except Exception:  # Its Rust core raises several kinds.
            logging.getLogger(__name__).exception(
                "llguidance cannot use this tokenizer. xgrammar serves alone."
            )


def _add_llguidance(backend: Any, tokenizer: Any, vocabulary_size: int, end_tokens: list[int] | None) -> None:
    from sglang.srt.constrained.llguidance_backend import GuidanceBackend

    # A batch may then hold grammars of both kinds. Their masks have one layout, so either kernel applies all.
    llguidance = GuidanceBackend(tokenizer, n_vocab=vocabulary_size, eos_token_ids=end_tokens)
    with_xgrammar = backend.dispatch_ebnf

    def dispatch_ebnf(grammar: str) -> Any:
        return (
            llguidance.dispatch_ebnf(grammar) if grammar.startswith(_LARK_HEADER) else with_xgrammar(grammar)
        )

    backend.dispatch_ebnf = dispatch_ebnf
    _facts["grammar_backend"] = "xgrammar+llguidance"


def _add_facts(result: Any, *_: object, **__: object) -> None:
    result.internal_state["slotbench"] = _facts
